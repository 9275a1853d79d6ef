"""Sums, each in the spelling that is fastest for its size.

BLAS sums several times faster than NumPy does, but not pairwise. It gets runs of at most `RUN`
numbers: few enough for float32 to keep six digits, and for BLAS to stay on one thread.
"""

import functools
from typing import Any

import numpy as np
from numpy import ndarray

RUN = 1024
SHORT = 2048
"""Below this many elements a NumPy call costs more than the work that it does."""


@functools.lru_cache(maxsize=256)
def ones(length: int, dtype: Any) -> ndarray:
    return np.ones(length, dtype)


def dot(a: ndarray, b: ndarray | None = None) -> float:
    """The sum of a float vector, or of its products with another."""
    length = len(a)
    if length <= RUN or (b is not None and a.itemsize == 8 and length <= 8 * RUN):
        return float(a.dot(ones(length, a.dtype) if b is None else b))
    if b is None and length <= 8 * RUN:
        return float(np.add.reduce(a))
    even = length - length % RUN
    partner = ones(RUN, a.dtype) if b is None else b[:even].reshape(-1, RUN)
    runs = np.vecdot(a[:even].reshape(-1, RUN), partner)
    return float(np.add.reduce(runs, dtype=float)) + dot(a[even:], b if b is None else b[even:])


def row_sum(x: ndarray) -> Any:
    rows, width = x.shape
    if x.size < 4 * SHORT and width <= RUN:
        return x.dot(ones(width, x.dtype))
    if x.flags.fnc:
        return np.add.reduce(x, -1, None if width <= 64 else float).astype(x.dtype, copy=False)
    if width <= RUN:
        return np.vecdot(x, ones(width, x.dtype))
    even = width - width % RUN
    runs = np.vecdot(x[:, :even].reshape(rows, -1, RUN), ones(RUN, x.dtype))
    return np.add.reduce(runs, -1) + np.add.reduce(x[:, even:], -1)


def row_dot(a: ndarray, b: ndarray) -> Any:
    if a.dtype == b.dtype and a.shape == b.shape and a.shape[1] <= RUN:
        return np.einsum("ij,ij->i", a, b) if a.flags.fnc else np.vecdot(a, b)
    return row_sum(a * b)


def count(mask: ndarray, axis: int) -> Any:
    if mask.size < SHORT:
        return np.add.reduce(mask, axis)
    # The narrowest counter that cannot overflow is the fastest.
    counter = np.min_scalar_type(mask.shape[axis])
    return np.add.reduce(mask.view(np.uint8), axis, counter).astype(np.intp)
