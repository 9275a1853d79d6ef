"""A loss as a Keras loss."""

from typing import Any, Self

import attrs
import keras

from streammetrics import losses
from streammetrics._backends import Array, without_autograph
from streammetrics._backends.keras_tensors import logits_behind

# Those that Keras computes from the logits, where TensorFlow can find them.
_TAKE_LOGITS = (
    losses.BinaryCrossentropy,
    losses.BinaryFocalCrossentropy,
    losses.CategoricalCrossentropy,
    losses.SparseCategoricalCrossentropy,
)


@keras.saving.register_keras_serializable("streammetrics")
class KerasLoss(keras.losses.Loss):
    """What `as_keras` returns for a loss. The attribute `loss` holds that loss."""

    def __init__(self, loss: losses.Loss, name: str | None = None) -> None:
        super().__init__(name=name or loss.name, reduction=loss.reduction, dtype=loss.dtype)
        self.loss = loss
        self._of_logits = None
        takes_logits = keras.backend.backend() == "tensorflow" and type(loss) in _TAKE_LOGITS
        if takes_logits and not loss.get_config()["from_logits"]:
            self._of_logits = attrs.evolve(loss, from_logits=True)  # type: ignore[misc]

    @without_autograph
    def __call__(self, y_true: Array, y_pred: Array, sample_weight: Array = None) -> Array:
        # Keras' own method would cast class ids to floats, and would multiply by the weights only
        # afterwards, when it is too late for weight 0 to remove a NaN.
        if self._of_logits is not None and (logits := logits_behind(y_pred)) is not None:
            return self._of_logits(y_true, logits, sample_weight)
        return _as_tensor(self.loss(y_true, y_pred, sample_weight), self.dtype)

    def call(self, y_true: Array, y_pred: Array) -> Array:
        return _as_tensor(self.loss.call(y_true, y_pred), self.dtype)

    def get_config(self) -> dict[str, Any]:
        return {"loss": losses.serialize(self.loss), "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        loss = losses.deserialize(config["loss"], registered_objects(config["loss"]))
        return cls(loss, config["name"])


def registered_objects(config: Any) -> dict[str, object]:
    """The user's classes and functions that a config names, as far as Keras has been given them."""
    # `register_keras_serializable` files a class under "package>name", and a config has the name.
    by_name = {key.rpartition(">")[2]: x for key, x in keras.saving.get_custom_objects().items()}
    found: dict[str, object] = {}
    for key, value in config.items() if isinstance(config, dict) else enumerate(config):
        if isinstance(value, dict | list | tuple):
            found |= registered_objects(value)
        elif key == "registered_name" and value is not None:
            found[value] = keras.saving.get_registered_object(value) or by_name.get(value)
    return {name: x for name, x in found.items() if x is not None}


def _as_tensor(values: Array, dtype: str) -> Array:
    return values if keras.ops.is_tensor(values) else keras.ops.convert_to_tensor(values, dtype)
