"""Sums and counts, each in the spelling that is fastest for its size.

BLAS sums several times faster than NumPy does, but not pairwise. It gets runs of at most `RUN`
numbers: few enough for float32 to keep six digits, and for BLAS to stay on one thread.
"""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core.convert import placed, to_host
from streammetrics._core.libraries import Array, namespace

RUN = 1024
# Below this many elements a NumPy call costs more than the work that it does.
SHORT = 2048


@functools.cache
def _longest_ones(dtype: Any) -> ndarray:
    return np.ones(8 * RUN, dtype)


@functools.lru_cache(maxsize=256)
def _ones(length: int, dtype: Any) -> ndarray:
    """A view, so that batches of many lengths do not each leave an array behind."""
    return _longest_ones(dtype)[:length]


def dot(a: ndarray, b: ndarray | None = None) -> float:
    """The sum of a float vector, or of its products with another."""
    length = len(a)
    if length <= (RUN if a.itemsize < 8 else 8 * RUN):
        return float(a.dot(_ones(length, a.dtype) if b is None else b))
    if b is None and length <= 8 * RUN:
        return float(np.add.reduce(a))
    even = length - length % RUN
    partner = _ones(RUN, a.dtype) if b is None else b[:even].reshape(-1, RUN)
    runs = np.vecdot(a[:even].reshape(-1, RUN), partner)
    return float(np.add.reduce(runs, dtype=float)) + dot(a[even:], b if b is None else b[even:])


def total(values: Array, weights: ndarray | None = None) -> float:
    """The sum of a vector, under float64 weights if there are any."""
    if type(values) is not ndarray:
        if weights is not None:
            return total(np.where(weights == 0, 0, to_host(values)), weights)
        xp = namespace(values)
        is_float = xp.isdtype(values.dtype, "real floating")
        return float(xp.sum(values if is_float else xp.astype(values, xp.int32)))
    if weights is not None:
        return dot(weights, values)
    kind = values.dtype.kind
    if kind == "b":
        return float(np.count_nonzero(values))
    return dot(values if kind == "f" else values.astype(float))


def bin_totals(places: ndarray, weights: ndarray | None, size: int) -> ndarray:
    """The weight at each of `size` places."""
    if len(places) < SHORT:
        return np.bincount(places, weights, size)
    totals = np.zeros(size)
    np.add.at(totals, places.astype(np.intp, copy=False), 1.0 if weights is None else weights)
    return totals


def column_totals(mask: Array, weights: ndarray | None) -> Array:
    """The weight of the true entries in each column. Weights are per row or per entry."""
    if type(mask) is ndarray and weights is not None:
        return np.einsum("i,ij->j" if weights.ndim == 1 else "ij,ij->j", weights, mask)
    if type(mask) is ndarray:
        return np.add.reduce(mask.view(np.uint8), 0, np.min_scalar_type(len(mask))).astype(float)
    xp = namespace(mask)
    if weights is None:
        return to_host(xp.sum(xp.astype(mask, xp.int32), axis=0))
    spread = placed(weights.reshape(len(weights), -1), mask)
    return to_host(xp.sum(spread * xp.astype(mask, spread.dtype), axis=0))


def row_sum(x: Array) -> Array:
    if type(x) is not ndarray:
        return namespace(x).sum(x, axis=-1)
    rows, width = x.shape
    if x.size < 4 * SHORT and width <= RUN:
        return x.dot(_ones(width, x.dtype))
    if x.flags.fnc:
        return np.add.reduce(x, -1)
    if width <= RUN:
        return np.vecdot(x, _ones(width, x.dtype))
    even = width - width % RUN
    runs = np.vecdot(x[:, :even].reshape(rows, -1, RUN), _ones(RUN, x.dtype))
    return np.add.reduce(runs, -1) + np.add.reduce(x[:, even:], -1)


def row_dot(a: Array, b: Array) -> Array:
    if type(a) is ndarray and a.dtype == b.dtype:
        if a.flags.fnc:
            return np.einsum("ij,ij->i", a, b)
        if a.shape[1] <= (RUN if a.itemsize < 8 else 8 * RUN):
            return np.vecdot(a, b)
    return row_sum(a * b)


def row_count(mask: Array) -> Array:
    if type(mask) is not ndarray:
        xp = namespace(mask)
        return xp.sum(xp.astype(mask, xp.int32), axis=-1, dtype=xp.int32)
    if mask.size < SHORT:
        return mask.dot(_ones(mask.shape[1], np.float32))
    # The narrowest counter that cannot overflow is the fastest.
    return np.add.reduce(mask.view(np.uint8), -1, np.min_scalar_type(mask.shape[-1]))
