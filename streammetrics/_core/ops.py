"""Primitives that the array API standard lacks, or that one library spells much faster.

A "row" is the last axis. NumPy rows come from a block: two-dimensional, and contiguous in C order
or, when rows are short, in Fortran order, which turns a reduction over them into a few long passes.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core.convert import Array, device_of, library, namespace, placed, to_host

# Below this many elements a NumPy call costs more than the work that it does.
SHORT = 2048
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def cast(x: Array, dtype: Any) -> Array:
    if x.dtype == dtype:
        return x
    return x.astype(dtype) if type(x) is ndarray else namespace(x).astype(x, dtype)


def is_float(x: Array) -> bool:
    if type(x) is ndarray:
        return x.dtype.kind in "fV"
    return bool(namespace(x).isdtype(x.dtype, "real floating"))


def clip(x: Array, low: float, high: float = np.inf) -> Array:
    return x.clip(low, high) if type(x) is ndarray else namespace(x).clip(x, low, high)


def magnitude(x: Array) -> Array:
    """|x|, with gradient 0 at 0 in every library."""
    return x * namespace(x).sign(x) if library(x) == "jax" else abs(x)


def largest(x: ndarray) -> Any:
    """The maximum as a Python number; NaN if there is one."""
    return x.item(x.argmax()) if x.size < SHORT else np.maximum.reduce(x, None).item()


def smallest(x: ndarray) -> Any:
    return x.item(x.argmin()) if x.size < SHORT else np.minimum.reduce(x, None).item()


def is_between_zero_and(x: ndarray, high: float) -> bool:
    """A one-pass test. True proves the claim; -0.0 is a false alarm."""
    # Read as unsigned integers, negative numbers and NaN lie above every other number.
    bits = x.view(_BITS[x.itemsize])
    if x.size < SHORT:
        index = bits.argmax()
        return bool(0 < x.item(index) <= high or not bits.item(index))
    top = np.maximum.reduce(bits, None)
    return bool(0 < top.view(x.dtype).item() <= high or not top)


def total(values: Array, weights: ndarray | None = None) -> float:
    """The weighted sum of a vector, as a Python float."""
    if type(values) is not ndarray:
        if weights is not None:
            return total(np.where(weights == 0, 0, to_host(values)), weights)
        xp = namespace(values)
        return float(xp.sum(values if is_float(values) else xp.astype(values, xp.int32)))
    if weights is not None:
        # A long BLAS product would start threads, and its rounding would depend on their number.
        long = values.size >= SHORT
        return float(
            np.einsum("i,i", weights, cast(values, float)) if long else weights.dot(values)
        )
    if values.dtype.kind == "b":
        return float(np.count_nonzero(values))
    return float(np.add.reduce(values))


def column_totals(mask: Array, weights: ndarray | None) -> Array:
    """The weight of the true entries in each column. Weights are per row or per entry."""
    if type(mask) is ndarray and weights is not None:
        return np.einsum("i,ij->j" if weights.ndim == 1 else "ij,ij->j", weights, mask)
    if type(mask) is ndarray:
        return np.add.reduce(mask, 0, np.int32)
    xp = namespace(mask)
    if weights is None:
        return to_host(xp.sum(xp.astype(mask, xp.int32), axis=0))
    spread = placed(weights.reshape(len(weights), -1), mask)
    return to_host(xp.sum(spread * xp.astype(mask, spread.dtype), axis=0))


def row_sum(x: Array) -> Array:
    return np.add.reduce(x, -1) if type(x) is ndarray else namespace(x).sum(x, axis=-1)


def row_dot(a: Array, b: Array) -> Array:
    if type(a) is ndarray and a.size >= SHORT and a.dtype == np.float64:
        return np.einsum("ij,ij->i", a, b)
    return row_sum(a * b)


def row_count(mask: Array) -> Array:
    if type(mask) is not ndarray:
        xp = namespace(mask)
        return xp.sum(xp.astype(mask, xp.int32), axis=-1)
    # The narrowest counter that cannot overflow is the fastest.
    return np.add.reduce(mask.view(np.uint8), -1, np.min_scalar_type(mask.shape[-1]))


def row_max(x: Array) -> Array:
    if type(x) is not ndarray:
        return namespace(x).max(x, axis=-1)
    return pick(x, x.argmax(-1)) if x.flags.c_contiguous else np.maximum.reduce(x, -1)


def row_argmax(x: Array) -> Array:
    """The first position of each row's maximum."""
    if type(x) is not ndarray:
        xp = namespace(x)
        return xp.argmax(xp.astype(x, xp.int8) if x.dtype == xp.bool else x, axis=-1)
    if x.flags.c_contiguous:
        return x.argmax(-1)
    last = x.shape[-1] - 1
    countdown = np.arange(last, -1, -1, dtype=np.min_scalar_type(last))
    at_maximum = (x == row_max(x)[:, None]).view(np.uint8)
    return (last - np.maximum.reduce(at_maximum * countdown, -1)).astype(np.intp)


def _offsets(x: ndarray, ids: ndarray) -> Array:
    rows, width = x.shape
    if x.flags.c_contiguous:
        return ids + np.arange(0, rows * width, width)
    return ids * rows + np.arange(rows)


def pick(x: Array, ids: Array) -> Array:
    """One entry of each row."""
    if type(x) is ndarray:
        return x.ravel("K").take(_offsets(x, ids))
    return namespace(x).take_along_axis(x, ids[..., None], axis=-1)[..., 0]


def class_range(x: Array, ids: Array) -> Array:
    return namespace(x).arange(x.shape[-1], dtype=ids.dtype, device=device_of(x))


def sum_of_others(scratch: Array, ids: Array) -> Array:
    """Each row's sum without one entry. May overwrite `scratch`."""
    if type(scratch) is ndarray:
        scratch.ravel("K")[_offsets(scratch, ids)] = 0
        return row_sum(scratch)
    is_left_out = class_range(scratch, ids) == ids[..., None]
    return row_sum(namespace(scratch).where(is_left_out, 0.0, scratch))


def _has_fused_log_softmax(x: Array) -> bool:
    # A metric's GPU tensors are excluded: that kernel rounds a loss below 1e-7 to zero.
    return library(x) == "torch" and (x.requires_grad or x.is_cpu)


def _log_normalizer(logits: Array, ids: Array) -> tuple[Array, Array]:
    """The row maximum, and the log-sum-exp less that maximum.

    Summing the entries other than `ids` lets `log1p` keep the digits of a confident prediction.
    """
    xp = namespace(logits)
    top = row_max(logits)
    shifted = logits - top[..., None]
    chosen = xp.expm1(pick(shifted, ids))
    powers = np.exp(shifted, out=shifted) if xp is np else xp.exp(shifted)
    return top, xp.log1p(sum_of_others(powers, ids) + chosen)


def log_softmax(logits: Array) -> Array:
    if _has_fused_log_softmax(logits):
        return logits.log_softmax(-1)
    top, excess = _log_normalizer(logits, row_argmax(logits))
    return logits - top[..., None] - excess[..., None]


def log_softmax_at(logits: Array, ids: Array) -> Array:
    if _has_fused_log_softmax(logits):
        return pick(logits.log_softmax(-1), ids)
    top, excess = _log_normalizer(logits, ids)
    return pick(logits, ids) - top - excess


def inner_products(a: Array, b: Array) -> Array:
    """Every row of `a` with every row of `b`, in their own type even under autocast."""
    if library(a) == "torch":
        with sys.modules["torch"].autocast(a.device.type, enabled=False):
            return a @ b.T
    return a @ b.T


def fold(step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
    """Reduce over the first axis of `items`. JAX would compile a Python loop once per item."""
    if library(items) == "jax":
        return sys.modules["jax"].lax.scan(lambda s, item: (step(s, item), None), state, items)[0]
    for item in namespace(items).unstack(items):
        state = step(state, item)
    return state


def ratio(numerator: Any, denominator: Any) -> Any:
    """A quotient that is 0 where there is nothing to divide by. Takes numbers or arrays."""
    if isinstance(denominator, float | int):
        return numerator / denominator if denominator else numerator * 0.0
    xp = namespace(denominator)
    is_empty = denominator == 0
    if xp is np and not is_empty.any():
        return numerator / denominator
    return xp.where(is_empty, 0.0, numerator / xp.where(is_empty, 1.0, denominator))
