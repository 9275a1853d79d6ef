"""The primitives that losses need on TensorFlow tensors. Metrics read them on the host."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy import ndarray

from streammetrics._backends.base import (
    Array,
    Backend,
    Bounds,
    DType,
    Shape,
    Unreadable,
)
from streammetrics._backends.numpy_types import plain
from streammetrics._backends.versions import require_version

require_version("tensorflow")


class _Unknown(int):
    """A length that only the running step knows. It may be anything but 0 or 1."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int) and int(other) > 1

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return "None"

    __hash__ = int.__hash__


_UNKNOWN = _Unknown(1 << 20)


class TensorFlow(Backend):
    log, log1p, expm1 = map(staticmethod, (tf.math.log, tf.math.log1p, tf.math.expm1))
    isnan, isinf = map(staticmethod, (tf.math.is_nan, tf.math.is_inf))

    def logaddexp(self, a: Array, b: Array) -> Array:
        return tf.reduce_logsumexp(tf.stack([a, b]), 0)

    def where(self, condition: Array, a: Array, b: Array) -> Array:
        dtype = a.dtype if tf.is_tensor(a) else b.dtype
        a, b = (x if tf.is_tensor(x) else tf.constant(x, dtype) for x in (a, b))
        return tf.where(condition, a, b)

    def moveaxis(self, x: Array, source: int, destination: int) -> Array:
        order = list(range(x.ndim))
        order.insert(destination % x.ndim, order.pop(source))
        return tf.transpose(x, order)

    def replicas(self) -> int:
        """How many replicas of a strategy run this call. The optimizer sums their gradients."""
        context = tf.distribute.get_replica_context()
        return 1 if context is None else int(context.num_replicas_in_sync)

    def is_on_device(self, x: Array) -> bool:
        return False

    def is_traced(self, x: Array) -> bool:
        return not tf.executing_eagerly()

    def is_compiling(self) -> bool:
        return not tf.executing_eagerly()

    def is_differentiable(self, x: Array) -> bool:
        # No public function tells whether a tape is watching.
        from tensorflow.python.eager import record

        return bool(x.dtype.is_floating and record.should_record_backprop([x]))

    def detached(self, x: Array) -> Array:
        return tf.stop_gradient(x)

    def dense(self, x: Array) -> Array:
        if isinstance(x, tf.RaggedTensor):
            raise Unreadable("a ragged tensor", "Pad it with to_tensor(), and give that weight 0.")
        if isinstance(x, tf.SparseTensor):
            raise Unreadable("a sparse tensor", "Pass tf.sparse.to_dense() of it.")
        if x.shape.rank is None:
            raise Unreadable("a tensor of unknown rank", "State it with tf.ensure_shape.")
        return tf.convert_to_tensor(x)

    def to_host(self, x: Array) -> ndarray:
        if tf.is_symbolic_tensor(x):
            raise Unreadable("a tensor without values", "Make this call outside tf.function.")
        return np.asarray(x) if x.dtype == tf.string else plain(np.asarray(x))

    def device(self, x: Array) -> None:
        """TensorFlow places each operation itself."""

    def beside(self, x: Array, like: Array) -> Array:
        return x

    def constant(self, values: Any, like: Array, dtype: DType = None) -> Array:
        tensor = tf.constant(np.asarray(values))
        return tensor if dtype is None else tf.cast(tensor, dtype)

    def full(self, value: float, like: Array) -> Array:
        return tf.constant(value, tf.float64)

    def on_whole_arrays(self, function: Callable[..., Any], *arrays: Any) -> Any:
        return tf.autograph.experimental.do_not_convert(function)(*arrays)

    def shape(self, x: Array) -> Shape:
        return tuple(_UNKNOWN if length is None else length for length in x.shape)

    def length(self, x: Array, axis: int) -> Any:
        return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]

    def size(self, x: Array) -> Any:
        return tf.cast(tf.size(x), x.dtype)

    def width(self, rows: Array) -> Any:
        return tf.cast(self.length(rows, -1), rows.dtype)

    def spread(self, x: Array, like: Array) -> Array:
        return tf.broadcast_to(x, tf.shape(like))

    def matching(self, x: Array, like: Array) -> Array:
        if x.shape.is_fully_defined() and like.shape.is_fully_defined():
            return x
        axes = min(x.ndim, like.ndim)
        message = "y_true and y_pred must have the same samples"
        tf.debugging.assert_equal(tf.shape(x)[:axes], tf.shape(like)[:axes], message)
        return x

    def type_name(self, x: Array) -> str:
        return "text" if x.dtype == tf.string else str(x.dtype.name)

    def widest(self, like: Array) -> DType:
        return tf.float64

    def cast(self, x: Array, dtype: DType) -> Array:
        return tf.cast(x, dtype)

    def flat(self, x: Array, has_rows: bool) -> Array:
        return tf.reshape(x, (-1, self.length(x, -1)) if has_rows else (-1,))

    def positions(self, count: int, like: Array) -> Array:
        return tf.range(count)[(None,) * (like.ndim - 1)]

    def clip(self, x: Array, low: float, high: float | None = None) -> Array:
        x = self.where(x < low, low, x)  # Unlike tf.maximum, this carries NaN everywhere.
        return x if high is None else self.where(x > high, high, x)

    def take(self, table: ndarray | Sequence[float], ids: Array, dtype: DType) -> Array:
        return tf.gather(self.constant(table, ids, dtype), ids)

    def sum(self, x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return tf.reduce_sum(x, axis)

    def any(self, mask: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return tf.reduce_any(mask, axis)

    def row_max(self, x: Array) -> Array:
        return tf.reduce_max(x, -1)

    def row_argmax(self, x: Array) -> Array:
        # A row of NaN may give a position outside it.
        return tf.minimum(tf.argmax(x, -1, tf.int32), self.length(x, -1) - 1)

    def ids(self, x: Array, classes: int) -> Array:
        x = tf.cast(x, tf.int32)
        if tf.is_tensor(classes):  # No rule could know it while tracing.
            tf.debugging.assert_less(x, classes, "y_true must be below the number of classes")
        return tf.clip_by_value(x, 0, classes - 1)

    def at(self, x: Array, ids: Array) -> Array:
        ids = tf.broadcast_to(ids, tf.concat([tf.shape(x)[:-1], tf.shape(ids)[-1:]], 0))
        return tf.gather(x, ids, axis=x.ndim - 1, batch_dims=x.ndim - 1)

    def pick(self, x: Array, ids: Array) -> Array:
        return tf.reduce_sum(self.where(self.columns(x) == ids[..., None], x, 0), -1)

    def fold(self, step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
        return tf.foldl(lambda old, x: tf.ensure_shape(step(old, x), state.shape), items, state)

    def within(self, x: Array, bounds: Bounds, weights: Array | None) -> Array | bool:
        holds = super().within(x, bounds, weights)
        return holds if self.is_traced(x) else bool(holds)


TENSORFLOW = TensorFlow(tf)
