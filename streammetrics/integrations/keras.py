"""A metric as a Keras metric. Importing this module lets Keras load models that hold an adapter.

The state stays on the host, and a compiled step calls back to it. That serves every metric and
wrapper, at float64, and sizes that only the first batch tells.
"""

import contextlib
import logging
import threading
import weakref
from typing import Any, Self

import keras
import numpy as np

from streammetrics import metrics
from streammetrics._backends import Array
from streammetrics._backends.keras_tensors import keras_mask
from streammetrics._backends.versions import require_version
from streammetrics._base.stateful import Stateful
from streammetrics.integrations.keras_hosts import HOSTS, Logs
from streammetrics.integrations.keras_loss import registered_objects
from streammetrics.loop import MetricCollection

require_version("keras")

_LOCK = threading.Lock()  # The replicas of a TensorFlow strategy call back on several threads.
_with_unraised_errors: "weakref.WeakSet[KerasMetric]" = weakref.WeakSet()


@keras.saving.register_keras_serializable("streammetrics")
class KerasMetric(keras.metrics.Metric):
    """What `as_keras` returns for a metric. `metric` holds the data since Keras last reset it."""

    def __init__(self, metric: Stateful, name: str | None = None) -> None:
        super().__init__(name=name or metric.name)
        feeding = metric._feeding()
        if feeding.keywords:
            raise ValueError(
                f"as_keras: {self.name!r} needs {sorted(feeding.keywords)}, and Keras gives only "
                "labels, predictions and weights. Update it in a callback instead."
            )
        if (backend := keras.backend.backend()) not in HOSTS:
            raise ValueError(
                f"as_keras: the backend must be one of {list(HOSTS)}; received {backend!r}. "
                "Set KERAS_BACKEND before importing Keras."
            )
        self.metric = metric
        self._host = HOSTS[backend](self)
        self._trial = metric.clone()
        self._deferred_error: ValueError | None = None
        if direction := getattr(metric, "direction", None):
            self._direction = {"max": "up", "min": "down"}[direction]  # For mode="auto".

    def update_state(self, y_true: Array, y_pred: Array, sample_weight: Array = None) -> None:
        self._feed([y_true, y_pred], sample_weight)

    def _feed(self, inputs: list[Array], sample_weight: Array) -> None:
        if _is_building():
            return
        if (count := self._host.count_processes()) > 1:
            raise ValueError(
                f"as_keras: {self.name!r} would see one process of {count}. Update the "
                "streammetrics metric in a callback instead, and read synchronize(metric)."
            )
        batch = *inputs, _masked(sample_weight, keras_mask(inputs[-1]))
        if not self._host.is_tracing():
            self._host.now(_update, self.metric, *batch)
            return
        batch = tuple(x if x is None else _constant(x) for x in batch)
        if self._host.needs_shapes:
            with self._host.untraced():
                self._trial = _tried_on_zeros(self.metric, *batch[:-1])
        self._host.at_each_step(self._update_in_step, *batch)

    def _update_in_step(self, *batch: object) -> None:
        # An error that crosses a compiled step loses its type, and under JAX the model's weights.
        try:
            with _LOCK:
                _update(self.metric, *batch)
        except ValueError as error:
            if self._deferred_error is None:
                # After `train_on_batch` no further call may come that could raise it.
                logging.getLogger("streammetrics").error("as_keras left a batch out. %s", error)
                error.add_note("That batch came in an earlier step, and the metric left it out.")
                self._deferred_error = error
                _with_unraised_errors.add(self)

    def _raise_deferred_error(self) -> None:
        error, self._deferred_error = self._deferred_error, None
        if error:
            # One error is enough for a batch that several metrics refused. All were logged.
            _with_unraised_errors.clear()
            raise error

    def result(self) -> Array | dict[str, Array]:
        if _is_building():
            return keras.ops.zeros(())
        if self._host.is_tracing():
            with self._host.untraced():
                like = _logs(self._trial)
            return self._host.read_at_each_step(self._logs_in_step, like)
        return self._host.now(self._read)

    def _logs_in_step(self) -> Logs:
        with _LOCK:
            logs = _logs(self.metric)
        return (
            keras.tree.map_structure(lambda x: x * np.nan, logs) if self._deferred_error else logs
        )

    def _read(self) -> Array | dict[str, Array]:
        self._raise_deferred_error()
        return keras.tree.map_structure(keras.ops.convert_to_tensor, _logs(self.metric))

    def reset_state(self) -> None:
        if self._host.is_tracing():
            self._host.at_each_step(self.metric.reset_state)
        else:
            self._host.now(self._reset)

    def _reset(self) -> None:
        self.metric.reset_state()
        if self in _with_unraised_errors:
            self._raise_deferred_error()
        self._deferred_error = None

    def get_config(self) -> dict[str, Any]:
        return {"metric": metrics.serialize(self.metric), "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        metric = metrics.deserialize(config["metric"], registered_objects(config["metric"]))
        return cls(metric, config["name"])


@keras.saving.register_keras_serializable("streammetrics")
class KerasTracker(KerasMetric):
    """What `as_keras` returns for a metric of values, which a custom `train_step` updates."""

    def update_state(self, values: Array, *weights: Array, **keywords: Array) -> None:  # type: ignore[override]
        """Take in `values, sample_weight=None`."""
        if len(weights) + len(keywords) > 1 or keywords.keys() - {"sample_weight"}:
            raise ValueError(
                f"as_keras: {self.name!r} takes only values and sample_weight, so it cannot be "
                "among the metrics of compile(). Update it in your own train_step."
            )
        self._feed([values], next(iter([*weights, *keywords.values()]), None))


KerasMetrics = KerasMetric | list[KerasMetric] | dict[str, list[KerasMetric]]


def adapt(metric: Stateful) -> KerasMetrics:
    if not isinstance(metric, MetricCollection):
        return _adapter(metric, metric.name)
    # Keras names results, and finds their directions, one metric at a time.
    by_output: dict[Any, list[KerasMetric]] = {}
    for output, name, _ in metric.get_config()["metrics"]:
        member = metric[name if output is None else f"{output}_{name}"]
        by_output.setdefault(output, []).append(_adapter(member, metric.prefix + name))
    return by_output.get(None, by_output)


def _adapter(metric: Stateful, name: str) -> KerasMetric:
    return (KerasTracker if metric._feeding().takes_values else KerasMetric)(metric, name)


def _is_building() -> bool:
    """Whether Keras is running the model on made-up data, to learn its shapes."""
    # No public function tells. It is imported here so that losses do not depend on it.
    from keras.src.backend.common.symbolic_scope import in_symbolic_scope

    return bool(in_symbolic_scope())


def _constant(values: Array) -> Array:
    """JAX cannot differentiate a call to the host, even one whose outcome the loss ignores."""
    return keras.ops.stop_gradient(keras.ops.convert_to_tensor(values))


def _masked(weights: Array, mask: Array) -> Array:
    if weights is None or mask is None:
        return mask if weights is None else weights
    weights = keras.ops.convert_to_tensor(weights)
    # A row's weight covers all of its positions.
    rank = max(len(weights.shape), len(mask.shape))
    weights, mask = (x[(..., *[None] * (rank - len(x.shape)))] for x in (weights, mask))
    return keras.ops.multiply(weights, keras.ops.cast(mask, weights.dtype))


def _update(metric: Stateful, *batch: object) -> None:
    *inputs, weights = batch
    keywords = {} if weights is None else {"sample_weight": weights}
    metric.update_state(*inputs, **keywords)


def _tried_on_zeros(metric: Stateful, *tensors: Array) -> Stateful:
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
