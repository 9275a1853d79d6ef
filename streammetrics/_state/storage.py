"""Arrays as built-in types, for checkpoints."""

import base64
import math
import zlib
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy import ndarray

MOST_ENTRIES = 1 << 27
"""As many float64 numbers as fill the 1 GiB that a state may take."""


class StoredArray(TypedDict):
    dtype: str
    shape: list[int]
    base64: str
    crc32: int


def _stored_type(name: str) -> np.dtype[np.generic]:
    """Little-endian numbers or text, so that a checkpoint opens on any machine."""
    if (dtype := np.dtype(name)).kind not in "biufU":
        raise ValueError(f"an array has the type {name!r:.40}")
    return dtype.newbyteorder("<")


def encode_array(array: ndarray) -> StoredArray:
    """Bytes keep NaN and every digit, and load many times faster than a list of floats."""
    name = array.dtype.str if array.dtype.kind == "U" else array.dtype.name
    data = array.astype(_stored_type(name), copy=False).tobytes()
    return {
        "dtype": name,
        "shape": list(array.shape),
        "base64": base64.b64encode(data).decode(),
        "crc32": zlib.crc32(data),
    }


def decode_shape(stored: Sequence[int]) -> tuple[int, ...]:
    """Check a stored shape. Even if one axis is empty, the others may not be huge."""
    are_lengths = all(type(length) is int and length >= 0 for length in stored)
    if not are_lengths or math.prod(length or 1 for length in stored) > MOST_ENTRIES:
        raise ValueError(f"an array has shape {stored!r:.80}")
    return tuple(stored)


def decode_array(stored: StoredArray) -> ndarray:
    data = base64.b64decode(stored["base64"], validate=True)
    if zlib.crc32(data) != stored["crc32"]:
        raise ValueError("an array fails its checksum")
    entries = np.frombuffer(data, _stored_type(stored["dtype"]))
    # An array that has entries cannot claim a larger shape than they fill.
    array = entries.reshape(stored["shape"] if entries.size else decode_shape(stored["shape"]))
    if list(array.shape) != list(stored["shape"]):
        raise ValueError(f"an array has shape {stored['shape']}")
    return array.astype(stored["dtype"])
