"""Calls on a metric inside `tf.function`: callbacks that the step runs, in program order."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy import ndarray

from streammetrics._backends.base import Array, Compiler, DType, Unreadable
from streammetrics._backends.tensorflow import TENSORFLOW


@functools.cache
def _token() -> Array:
    """The handle of a variable that every callback writes to, before and after it runs.

    TensorFlow orders a loop or a nested function only against operations on the same variables.
    This is no `tf.Variable`, because a strategy would mirror that, and a second trace refuse it.
    """
    with tf.init_scope(), tf.device("CPU:0"):
        return tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=(), shared_name="streammetrics")


def call_back(
    action: Callable[..., Sequence[ndarray]], tensors: Sequence[Array], types: Sequence[DType]
) -> list[Array]:
    """Call `action` on the tensors' values at each step, after all callbacks that precede it."""

    def on_host(*arrays: ndarray) -> list[Any]:
        return [np.float32(0), *action(*arrays)]

    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=_token(), value=0.0)]):
        found = tf.numpy_function(on_host, list(tensors), [tf.float32, *types])
    outputs: list[Array]
    done, *outputs = tf.nest.flatten(found)
    tf.raw_ops.AssignVariableOp(resource=_token(), value=done)
    return outputs


def is_under_xla() -> bool:
    """Whether the step has `jit_compile=True`, and so cannot call the host."""
    # Only this private function tells. Without it, XLA itself refuses the callback, less clearly.
    enclosing = getattr(tf.__internal__, "get_enclosing_xla_context", None)
    return enclosing is not None and enclosing() is not None


class Function(Compiler):
    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return tf.autograph.experimental.do_not_convert(self._run)(owner, method, args, kwargs)

    def _run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if method not in ("update_state", "reset_state", "result"):
            problem = f"{method}() would run only once, when tf.function traces it"
            raise Unreadable(problem, "Make this call outside the step.")
        if is_under_xla():
            problem = f"{method}() runs on the host, which a step with jit_compile=True cannot call"
            raise Unreadable(problem, "Pass jit_compile=False, or make this call outside the step.")
        if method == "result":
            return _result_at_each_step(owner)
        arguments = _Arguments(args, kwargs)
        if method == "update_state" and all(x.shape.is_fully_defined() for x in arguments.tensors):
            blanks = [np.zeros(x.shape, x.dtype.as_numpy_dtype) for x in arguments.tensors]
            with tf.init_scope(), contextlib.suppress(ArithmeticError):
                owner._require_shapes(*arguments.holding(blanks))

        def on_host(*arrays: Any) -> list[ndarray]:
            owner._at_run_time(method, *arguments.holding(arrays))
            return []

        call_back(on_host, arguments.tensors, [])
        return None


def _result_at_each_step(owner: Any) -> Any:
    with tf.init_scope():
        like = owner.clone().result()
    if _has_open_keys(like):
        problem = "result() has keys that depend on the data, which tf.function cannot return"
        raise Unreadable(problem, "Make this call outside the step.")

    def on_host() -> list[ndarray]:
        return [np.asarray(x, float) for x in tf.nest.flatten(owner.result())]

    found = call_back(on_host, [], [tf.float64] * len(tf.nest.flatten(like)))
    return with_static_shapes(owner, tf.nest.pack_sequence_as(like, found), like)


def with_static_shapes(metric: Any, result: Any, empty: Any) -> Any:
    """Give each tensor of a result the shape that it has in `empty`, the result of no data."""
    while hasattr(getattr(metric, "metric", None), "_is_group"):  # It is a wrapper.
        metric = metric.metric
    if metric._is_group:
        pairs = zip(metric._nested().values(), empty, strict=True)
        return {key: with_static_shapes(member, result[key], empty[key]) for member, key in pairs}

    def shaped(tensor: Array, like: float | ndarray) -> Array:
        return tensor if _may_grow(metric, like) else tf.ensure_shape(tensor, np.shape(like))

    return tf.nest.map_structure(shaped, result, empty)


def _may_grow(metric: Any, empty: float | ndarray) -> bool:
    """Whether a result has an entry for each class or output, and only the data tells how many."""
    is_per_column = (
        np.ndim(empty) > 0
        or getattr(metric, "average", "") in (None, "none")
        or getattr(metric, "multioutput", "") == "raw_values"
        or getattr(metric, "class_aggregation", "") is None
    )
    shapes = (getattr(state, "declared_shape", ()) for state in metric._declared)
    return is_per_column and any(None in shape for shape in shapes)


def _has_open_keys(result: Any) -> bool:
    return isinstance(result, dict) and (not result or any(map(_has_open_keys, result.values())))


class _Arguments:
    """Those of a call, whose tensors and Keras masks come back as arrays at each step."""

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self.structure = args, kwargs
        self.leaves = tf.nest.flatten(self.structure)
        self.masks = [getattr(x, "_keras_mask", None) for x in self.leaves]
        self.tensors = [TENSORFLOW.dense(x) for x in self.leaves + self.masks if tf.is_tensor(x)]

    def holding(self, arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        values: list[Any] = [np.asarray(next(given)) if tf.is_tensor(x) else x for x in self.leaves]
        for index, mask in enumerate(self.masks):
            if tf.is_tensor(mask):
                masked = values[index] = values[index].view(_WithKerasMask)
                masked._keras_mask = next(given)
        return tf.nest.pack_sequence_as(self.structure, values)


class _WithKerasMask(ndarray):
    """An array that can have attributes."""

    _keras_mask: ndarray


TF_FUNCTION = Function()
