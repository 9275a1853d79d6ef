"""Primitives that the array API standard lacks, or that one library spells much faster.

A "row" is the last axis. NumPy rows come from a block, and so are two-dimensional. Many short rows
are in Fortran order (`flags.fnc`), which turns a reduction over them into a few long passes.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core.libraries import Array, detached, device_of, is_traced, library, namespace
from streammetrics._core.sums import SHORT, row_sum

# `argmax` starts faster than `max`, but copies an array that is read-only or not in C order.
_CACHED = 1 << 14
# Within this of 0, a logit's exponential is far from both ends of float32.
_MODERATE_LOGIT = 40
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


def magnitude(scratch: Array) -> Array:
    """|x|, with gradient 0 at 0 in every library. May overwrite `scratch`."""
    if type(scratch) is ndarray:
        return np.abs(scratch, scratch)
    return scratch * namespace(scratch).sign(scratch) if library(scratch) == "jax" else abs(scratch)


def square(scratch: Array) -> Array:
    """May overwrite `scratch`."""
    return np.square(scratch, scratch) if type(scratch) is ndarray else scratch**2


def largest(x: ndarray) -> Any:
    """The maximum as a Python number; NaN if there is one."""
    if x.size < SHORT or (x.ndim == 1 and x.size < _CACHED):
        return x.item(x.argmax())
    return np.maximum.reduce(x, None).item()


def smallest(x: ndarray) -> Any:
    if x.size < SHORT or (x.ndim == 1 and x.size < _CACHED):
        return x.item(x.argmin())
    return np.minimum.reduce(x, None).item()


def is_between_zero_and(x: ndarray, high: float) -> bool:
    """A one-pass test. True proves the claim; -0.0 is a false alarm."""
    # Read as unsigned integers, negative numbers and NaN lie above every other number.
    bits = x.view(_BITS[x.itemsize])
    if x.size < SHORT or (x.ndim == 1 and x.size < _CACHED):
        index = bits.argmax()
        return 0 < x.item(index) <= high or not bits.item(index)
    top = np.maximum.reduce(bits, None)
    return bool(0 < top.view(x.dtype).item() <= high or not top)


def row_max(x: Array) -> Array:
    if type(x) is not ndarray:
        return namespace(x).max(x, axis=-1)
    return np.maximum.reduce(x, -1) if x.flags.fnc else pick(x, x.argmax(-1))


def row_argmax(x: Array) -> Array:
    """The first position of each row's maximum."""
    if type(x) is not ndarray:
        xp = namespace(x)
        return xp.argmax(xp.astype(x, xp.int8) if x.dtype == xp.bool else x, axis=-1)
    if not x.flags.fnc:
        return x.argmax(-1)
    last = x.shape[-1] - 1
    countdown = np.arange(last, -1, -1, dtype=np.min_scalar_type(last))
    at_maximum = (x == row_max(x)[:, None]).view(np.uint8)
    return (last - np.maximum.reduce(at_maximum * countdown, -1)).astype(np.intp)


@functools.lru_cache(maxsize=16)
def _multiples(count: int, step: int) -> ndarray:
    return np.arange(0, count * step, step)


def _flat(x: ndarray, ids: ndarray) -> tuple[ndarray, ndarray]:
    """The entries in memory order, and the place among them of one from each row."""
    rows, width = x.shape
    if x.flags.fnc:
        return x.ravel("F"), ids * rows + _multiples(rows, 1)
    return x.ravel(), ids + _multiples(rows, width)


def pick(x: Array, ids: Array) -> Array:
    """One entry of each row."""
    if type(x) is ndarray:
        entries, places = _flat(x, ids)
        return entries[places]
    if library(x) == "torch":
        return x.gather(-1, ids.unsqueeze(-1)).squeeze(-1)
    return namespace(x).take_along_axis(x, ids[..., None], axis=-1)[..., 0]


def class_range(x: Array, ids: Array) -> Array:
    return namespace(x).arange(x.shape[-1], dtype=ids.dtype, device=device_of(x))


def sum_of_others(scratch: Array, ids: Array) -> Array:
    """Each row's sum without one entry. May overwrite `scratch`."""
    if type(scratch) is ndarray:
        entries, places = _flat(scratch, ids)
        entries[places] = 0
        return row_sum(scratch)
    if library(scratch) == "torch" and not scratch.requires_grad:
        return row_sum(scratch.scatter_(-1, ids.unsqueeze(-1), 0.0))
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
    top = row_max(detached(logits))  # Any shift gives the same outcome, so it needs no gradient.
    shifted = logits - top[..., None]
    chosen = xp.expm1(pick(shifted, ids))
    powers = np.exp(shifted, out=shifted) if xp is np else xp.exp(shifted)
    return top, xp.log1p(sum_of_others(powers, ids) + chosen)


def log_softmax(logits: Array) -> Array:
    if _has_fused_log_softmax(logits):
        return logits.log_softmax(-1)
    top, excess = _log_normalizer(logits, row_argmax(logits))
    return logits - top[..., None] - excess[..., None]


def surprise_at(logits: Array, ids: Array) -> Array:
    """Minus the log-softmax, at one entry of each row."""
    if type(logits) is ndarray:
        entries, places = _flat(logits, ids)
        if largest(abs(entries[places])) < _MODERATE_LOGIT:
            # Finding and subtracting each row's maximum would double the cost.
            powers = np.exp(entries)
            own = powers[places]
            powers[places] = 0
            others = row_sum(powers.reshape(logits.shape, order="F" if logits.flags.fnc else "C"))
            if largest(surprise := np.log1p(others / own)) < np.inf:
                return surprise
    elif _has_fused_log_softmax(logits):
        return -pick(logits.log_softmax(-1), ids)
    top, excess = _log_normalizer(logits, ids)
    return top - pick(logits, ids) + excess


def inner_products(a: Array, b: Array) -> Array:
    """Every row of `a` with every row of `b`, in their own precision even on an accelerator."""
    if library(a) == "torch":
        with sys.modules["torch"].autocast(a.device.type, enabled=False):
            return a @ b.T
    return namespace(a).matmul(a, b.T, precision="highest") if library(a) == "jax" else a @ b.T


def fold(step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
    """Reduce over the first axis of `items`. JAX would compile a Python loop once per item."""
    if library(items) == "jax" and is_traced(items):
        return sys.modules["jax"].lax.scan(lambda s, item: (step(s, item), None), state, items)[0]
    for item in items if type(items) is ndarray else namespace(items).unstack(items):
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
