"""A metric as a Keras metric. Importing this module lets Keras load models that hold one.

The state stays on the host, and a compiled step calls back to it. That serves every metric and
wrapper, at float64, and sizes that only the first batch tells.
"""

import contextlib
import threading
from typing import Any, Self

import keras
import numpy as np
from keras.src.backend.common.masking import get_keras_mask
from keras.src.backend.common.symbolic_scope import in_symbolic_scope

from streammetrics import metrics
from streammetrics._base.stateful import Stateful
from streammetrics.integrations.keras_hosts import HOSTS, Logs
from streammetrics.loop import MetricCollection

_LOCK = threading.Lock()  # The replicas of a TensorFlow strategy call back on several threads.


@keras.saving.register_keras_serializable("streammetrics")
class KerasMetric(keras.metrics.Metric):
    """`metric` holds the data since Keras last reset it."""

    def __init__(self, metric: Stateful, name: str | None = None) -> None:
        super().__init__(name=name or metric.name)
        feeding = metric._feeding()
        if feeding.takes_values or feeding.keywords:
            raise ValueError(
                f"as_keras: {self.name!r} needs {sorted(feeding.keywords) or 'values'}, and Keras "
                "gives only labels, predictions and weights. Update it in a callback instead."
            )
        if (backend := keras.backend.backend()) not in HOSTS:
            raise ValueError(
                f"as_keras: the backend must be one of {list(HOSTS)}; received {backend!r}. "
                "Set KERAS_BACKEND before importing Keras."
            )
        self.metric = metric
        self._host = HOSTS[backend](self)
        self._trial = metric.clone()
        self._refusal: ValueError | None = None
        if direction := getattr(metric, "direction", None):
            self._direction = {"max": "up", "min": "down"}[direction]  # For mode="auto".

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if in_symbolic_scope():  # Keras is building the model, on data that is made up.
            return
        if (count := self._host.count_processes()) > 1:
            raise ValueError(
                f"as_keras: {self.name!r} would see one process of {count}. Update the "
                "streammetrics metric in a callback instead, and read synchronize(metric)."
            )
        batch = y_true, y_pred, _masked(sample_weight, get_keras_mask(y_pred))
        if not self._host.is_tracing():
            self._host.now(_update, self.metric, *batch)
            return
        if self._host.needs_shapes:
            with self._host.untraced():
                self._trial = _tried_on_zeros(self.metric, y_true, y_pred)
        self._host.at_each_step(self._update_in_step, *batch)

    def _update_in_step(self, *batch: Any) -> None:
        # An error that crosses a compiled step loses its type, and under JAX the model's weights.
        try:
            with _LOCK:
                _update(self.metric, *batch)
        except ValueError as error:
            self._refusal = self._refusal or error

    def result(self) -> Any:
        if in_symbolic_scope():
            return keras.ops.zeros(())
        if self._host.is_tracing():
            with self._host.untraced():
                like = _logs(self._trial)
            return self._host.read_at_each_step(self._logs_in_step, like)
        return self._host.now(self._read)

    def _logs_in_step(self) -> Logs:
        with _LOCK:
            logs = _logs(self.metric)
        return keras.tree.map_structure(lambda x: x * np.nan, logs) if self._refusal else logs

    def _read(self) -> Any:
        refusal, self._refusal = self._refusal, None
        if refusal:
            raise refusal
        return keras.tree.map_structure(keras.ops.convert_to_tensor, _logs(self.metric))

    def reset_state(self) -> None:
        if self._host.is_tracing():
            self._host.at_each_step(self._reset)
        else:
            self._host.now(self._reset)

    def _reset(self) -> None:
        self._refusal = None
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        return {"metric": metrics.serialize(self.metric), "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        words = [x for x in keras.tree.flatten(config["metric"]) if isinstance(x, str)]
        custom = {word: x for word in words if (x := keras.saving.get_registered_object(word))}
        return cls(metrics.deserialize(config["metric"], custom), config["name"])


KerasMetrics = KerasMetric | list[KerasMetric] | dict[str, list[KerasMetric]]


def adapt(metric: Stateful) -> KerasMetrics:
    if not isinstance(metric, MetricCollection):
        return KerasMetric(metric)
    # Keras names results, and finds their directions, one metric at a time.
    by_output: dict[Any, list[KerasMetric]] = {}
    for output, name, _ in metric.get_config()["metrics"]:
        member = metric[name if output is None else f"{output}_{name}"]
        by_output.setdefault(output, []).append(KerasMetric(member, metric.prefix + name))
    return by_output.get(None, by_output)


def _masked(weights: Any, mask: Any) -> Any:
    if weights is None or mask is None:
        return mask if weights is None else weights
    # A row's weight covers all of its positions.
    rank = max(len(weights.shape), len(mask.shape))
    weights, mask = (x[(..., *[None] * (rank - len(x.shape)))] for x in (weights, mask))
    return keras.ops.multiply(weights, keras.ops.cast(mask, weights.dtype))


def _update(metric: Stateful, y_true: object, y_pred: object, weights: object) -> None:
    keywords = {} if weights is None else {"sample_weight": weights}
    metric.update_state(y_true, y_pred, **keywords)


def _tried_on_zeros(metric: Stateful, *tensors: Any) -> Stateful:
    """A clone whose result has the shape that a batch like this one gives it."""
    trial = metric.clone()
    with contextlib.suppress(ValueError):  # Only the real batch can tell what is wrong.
        trial.update_state(*(np.zeros(x.shape, x.dtype) for x in tensors))
    return trial


def _logs(metric: Stateful) -> Logs:
    result = metric.result()
    if isinstance(result, float | np.ndarray):
        return np.asarray(result, np.float32)
    return {name: np.asarray(value, np.float32) for name, value in metric.scalars().items()}
