"""Checks around a user's function or `update_state`, whose errors say what to do instead."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from streammetrics._backends import Array
from streammetrics._inputs.errors import InputError
from streammetrics.metrics.rows import count_rows, first_column, take_rows

T = TypeVar("T")
Function = Callable[[Array, Array], object]

# What Python says when code for tensors meets an array. The last is for `x.size(0)`.
_EXPECTED_A_TENSOR = re.compile(
    r"numpy\.|ndarray|Tensor|'(keep)?dim'|'torch\.|'int' object is not callable"
)
_STATE_CHANGERS = "update", "reset", "add_batch"
_STATE_READERS = "compute", "aggregate", "accumulate", "result", "get"


def function_name(fn: object) -> str:
    source = fn.func if isinstance(fn, functools.partial) else fn
    return getattr(source, "__name__", type(source).__name__).strip("<>")


def require_stateless(fn: object, argument: str) -> None:
    """Refuse a metric object of Keras, torchmetrics or the like, though it can be called."""
    source = fn.func if isinstance(fn, functools.partial) else fn
    source = source.__self__ if inspect.ismethod(source) else source

    def has_any(*names: str) -> bool:
        return any(callable(getattr(source, name, None)) for name in names)

    if has_any("update_state") or (has_any(*_STATE_CHANGERS) and has_any(*_STATE_READERS)):
        raise InputError(
            f"{argument}; received {fn!r:.80}, a metric with a state of its own",
            "Use the streammetrics class for it, or extend streammetrics.Metric.",
        )


def call_with_numpy(what: str, function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call a user's code and, if it fails because it expected tensors, say so."""
    try:
        return function(*args, **kwargs)
    except (TypeError, AttributeError) as error:
        if not _EXPECTED_A_TENSOR.search(str(error)):
            raise
        first_line = str(error).partition("\n")[0]
        raise InputError(
            f"{what} receives NumPy arrays, even for tensors, and failed on them "
            f"({type(error).__name__}: {first_line:.200})",
            "Write it with NumPy, or convert its arguments, as with torch.as_tensor. You can also "
            "work the values out yourself, and give them to a Mean.",
        ).with_traceback(error.__traceback__) from None


def values_per_sample(fn: Function, y_true: Array, y_pred: Array, is_part: bool) -> object:
    """Call `fn`, and refuse what it returns unless that is a value for each sample.

    Args:
        fn: A function that was listed as a metric, without a word on how its values combine.
        y_true: Its first argument.
        y_pred: Its second argument.
        is_part: Whether a wrapper has cut these rows from a batch that may have had more.
    """
    labels = y_pred if y_true is None else y_true
    labels = first_column(labels[0] if type(labels) is tuple else labels)
    values, rows = fn(y_true, y_pred), count_rows(labels)
    shape = _shape(values)
    if rows == 1 and not shape:
        # With one row, the value of a sample looks like that of a batch. Two rows tell them apart.
        if is_part and _shape(labels):
            twice = np.zeros(2, int)
            values_per_sample(fn, _rows_at(y_true, twice), _rows_at(y_pred, twice), False)
        return values
    if shape[:1] == (rows,) or (shape and shape[0] in _position_counts(y_true, y_pred)):
        return values
    if not shape and getattr(y_true, "ndim", 0) == 1 == getattr(y_pred, "ndim", 0):
        # A function in Keras' style averages the last axis, so each sample needs such an axis.
        with suppress(Exception):
            if _shape(values := fn(y_true[:, None], y_pred[:, None]))[:1] == (rows,):
                return values
    found = "one value" if math.prod(shape) == 1 else f"shape {shape}"
    raise InputError(
        f"the function must return a value for each sample; received {found} for {rows} rows",
        "For its true value over all rows, use EpochMetric(fn). For the mean of its values on "
        "batches, as in Keras, use MeanMetricWrapper(fn).",
    )


def _shape(values: object) -> tuple[int, ...]:
    """Of a list, only the length. A named tuple, such as a SciPy test returns, is one value."""
    if isinstance(values, list) or type(values) is tuple:
        return (len(values),)
    return tuple(getattr(values, "shape", ()))


def _rows_at(argument: object, indices: np.ndarray) -> object:
    if type(argument) is tuple:  # It holds an array for each output of a model.
        return tuple(take_rows(x, indices) for x in argument)
    return take_rows(argument, indices)


def _position_counts(*arguments: object) -> set[int]:
    """How many samples there are if a function flattens the leading axes, or reads a tuple."""
    shapes = [_shape(first_column(x)) for x in arguments]
    flattened = {math.prod(shape[:axes]) for shape in shapes for axes in range(2, len(shape) + 1)}
    return flattened | {len(x) for x in arguments if type(x) is tuple and len(x) > 1}
