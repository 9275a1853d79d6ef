"""Arrays as built-in types, for checkpoints."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy import ndarray

_STORED_TYPES = {"float64": "<f8", "int64": "<i8"}


def encode_array(array: ndarray) -> dict[str, Any]:
    """Bytes keep NaN and every digit, and load many times faster than a list of floats."""
    data = array.astype(_STORED_TYPES[array.dtype.name], copy=False).tobytes()
    return {
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "base64": base64.b64encode(data).decode(),
        "crc32": zlib.crc32(data),
    }


def decode_array(stored: dict[str, Any]) -> ndarray:
    data = base64.b64decode(stored["base64"], validate=True)
    if zlib.crc32(data) != stored["crc32"]:
        raise ValueError("an array fails its checksum")
    array = np.frombuffer(data, _STORED_TYPES[stored["dtype"]]).reshape(stored["shape"])
    if list(array.shape) != list(stored["shape"]):
        raise ValueError(f"an array has shape {stored['shape']}")
    return array.astype(stored["dtype"])
