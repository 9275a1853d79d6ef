"""Arrays as built-in types, for checkpoints."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy import ndarray


def _stored_type(name: str) -> np.dtype[Any]:
    """Little-endian numbers or text, so that a checkpoint opens on any machine."""
    if (dtype := np.dtype(name)).kind not in "biufU":
        raise ValueError(f"an array has the type {name!r:.40}")
    return dtype.newbyteorder("<")


def encode_array(array: ndarray) -> dict[str, Any]:
    """Bytes keep NaN and every digit, and load many times faster than a list of floats."""
    name = array.dtype.str if array.dtype.kind == "U" else array.dtype.name
    data = array.astype(_stored_type(name), copy=False).tobytes()
    return {
        "dtype": name,
        "shape": list(array.shape),
        "base64": base64.b64encode(data).decode(),
        "crc32": zlib.crc32(data),
    }


def decode_array(stored: dict[str, Any]) -> ndarray:
    data = base64.b64decode(stored["base64"], validate=True)
    if zlib.crc32(data) != stored["crc32"]:
        raise ValueError("an array fails its checksum")
    array = np.frombuffer(data, _stored_type(stored["dtype"])).reshape(stored["shape"])
    if list(array.shape) != list(stored["shape"]):
        raise ValueError(f"an array has shape {stored['shape']}")
    return array.astype(stored["dtype"])
