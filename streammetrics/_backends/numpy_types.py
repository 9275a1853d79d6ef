"""Narrow floats in NumPy, which has no bfloat16."""

import functools

import numpy as np
from numpy import ndarray

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""Holds the bits of a bfloat16 tensor without a copy, until a block of them is widened."""
NATIVE_TYPES = frozenset(map(np.dtype, "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))  # noqa: SIM905
PLAIN_TYPES = NATIVE_TYPES | {np.dtype(bool), np.dtype(np.float16), BFLOAT16}


def plain(array: ndarray) -> ndarray:
    """Numbers of any type and byte order, in one of `PLAIN_TYPES`."""
    if array.dtype in PLAIN_TYPES:
        return array
    if array.dtype.name == "bfloat16":
        return array.view(BFLOAT16)
    if not array.dtype.isnative:
        return plain(array.astype(array.dtype.newbyteorder("=")))
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


def widened(array: ndarray) -> ndarray:
    """Half precision as float32, and bools whose bytes are 0 and 1."""
    dtype = array.dtype
    if dtype in NATIVE_TYPES:
        return array
    if dtype.kind == "b":
        return np.asarray(array.view(np.uint8).astype(bool))
    if dtype == BFLOAT16:
        return np.asarray(np.left_shift(array.view(np.uint16), 16, dtype=np.uint32)).view("f4")
    if dtype == np.float16:
        # The table is twice as fast as NumPy's cast.
        return np.asarray(_every_float16().take(array.view(np.uint16)))
    return array if dtype.kind in "US" else widened(plain(array))


@functools.cache
def _every_float16() -> ndarray:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def rounded(values: ndarray | float, float_type: str) -> ndarray:
    """In the float type of that name, or else in float64. bfloat16 is held in float32."""
    with np.errstate(over="ignore"):
        if float_type != "bfloat16":
            return np.array(values, float_type if float_type in ("float16", "float32") else float)
        bits = np.asarray(values, np.float32).view(np.uint32)
        nearest = np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
        return np.where(np.isnan(values), np.float32(np.nan), nearest)
