"""From whatever a user holds to a NumPy array, or to a tensor that stays where it is."""

import functools
from typing import Any

import numpy as np

from streammetrics._core.errors import InputError
from streammetrics._core.libraries import (
    Array,
    detached,
    device_of,
    is_on_device,
    is_traced,
    library,
    namespace,
    widest_float,
)

READY_TYPES = frozenset(map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split()))  # noqa: SIM905


def readable(values: Array) -> Array:
    """A tensor's values for checking: as NumPy if that needs no transfer, else detached."""
    return detached(values) if is_on_device(values) else widened(to_host(values))


def to_host(values: Array) -> Array:
    """A tensor as a NumPy array, without a copy where its device and type allow."""
    if type(values) is np.ndarray:
        return values
    name = library(values)
    if name == "torch":
        if values.itemsize < 4 and values.is_floating_point():
            # NumPy has no bfloat16, and PyTorch widens float16 much faster than NumPy does.
            values = values.detach().cpu().float()
        return values.numpy(force=True)
    if name == "cupy":
        return values.get()
    if name == "array_api":
        host = namespace(values).__array_namespace_info__().default_device()
        return np.asarray(values.to_device(host))
    return np.asarray(detached(values))


def as_numpy(values: Any, argument: str) -> Array:
    """Any user input as a NumPy array. A masked array gives its data."""
    name = library(values)
    if name in ("jax", "tf") and is_traced(values):
        raise InputError(
            f"{argument} has no values yet, because this call is inside jax.jit or tf.function",
            "Return the predictions from the compiled step, and make this call outside it.",
        )
    try:
        array = to_host(values) if name else _from_container(values)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{argument} must be a rectangular array of numbers; "
            f"received a {type(values).__name__} that is not ({error})",
            "Pad ragged rows and fill missing values, and give both weight 0.",
        ) from None
    if array.dtype not in READY_TYPES and (array.dtype.kind in "cmM" or array.dtype.names):
        raise InputError(f"{argument} must hold real numbers; received type {array.dtype}")
    return array


def _from_container(values: Any) -> Array:
    if isinstance(values, list | tuple) and values and library(values[0]):
        values = [to_host(item) for item in values]
    array = np.asarray(values)
    if array.dtype.kind not in "OT":
        return array
    if array.ndim == 0:
        raise TypeError(f"it is {values!r:.60}")
    # Data frames hand over strings, nullable numbers and list columns as Python objects.
    if all(issubclass(kind, str) for kind in set(map(type, array.flat))):
        return array.astype(object).astype(str)
    inferred = np.asarray(array.tolist())
    return inferred if inferred.dtype.kind in "biuf" else np.asarray(array.tolist(), np.float64)


def widened(array: Array) -> Array:
    """A NumPy array in a native type that is safe to compute in: half precision becomes float32."""
    if array.dtype in READY_TYPES or array.dtype.kind in "US":
        return array
    if array.dtype.kind in "iu":
        return array.astype(array.dtype.newbyteorder("="))
    if array.dtype == np.float16 and array.size > 1000:
        return _every_float16().take(array.view(np.uint16))  # Twice as fast as NumPy's cast.
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64)


@functools.cache
def _every_float16() -> Array:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def placed(values: Array, reference: Array, float_type: Any = None) -> Array:
    """An array in the library and on the device of `reference`.

    Floats that come from another library are held to `float_type`, if there is one.
    """
    name = library(reference)
    if name is None:
        return to_host(values)
    if library(values) == name:
        if name == "torch":
            return values.to(reference.device)
        return values.to_device(reference.device) if name == "array_api" else values
    # A copy, because PyTorch refuses read-only memory and negative strides.
    array = widened(to_host(values)).copy()
    if array.dtype.kind == "u":
        array = array.astype(np.int64)
    dtype = (float_type or widest_float(reference)) if array.dtype == np.float64 else None
    return namespace(reference).asarray(array, dtype=dtype, device=device_of(reference))


def rounded(values: Array, float_type: str) -> Array:
    """NumPy values in the float type of that name. bfloat16 values are held in float32."""
    if "bfloat16" in float_type:
        bits = np.asarray(values, np.float32).view(np.uint32)
        nearest = np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
        return np.where(np.isnan(values), np.float32(np.nan), nearest)
    dtype = next((name for name in ("float16", "float32") if name in float_type), "float64")
    with np.errstate(over="ignore"):
        return np.array(values, dtype)


def as_result_type(values: Array, dtype: str | None) -> Array:
    """A loss in the type that the user asked for."""
    if library(values) is None:
        return (np.asarray(values, np.float64) if dtype is None else rounded(values, dtype))[()]
    xp = namespace(values)
    return values if dtype is None else xp.astype(values, getattr(xp, dtype))


def for_user_code(values: Any, argument: str) -> Any:
    """Array-like input as NumPy that is safe to compute in; anything else as it is."""
    if isinstance(values, dict):
        return {key: for_user_code(item, argument) for key, item in values.items()}
    if isinstance(values, list | tuple):
        try:
            array = _from_container(values)
        except (TypeError, ValueError):
            return values
        return for_user_code(array, argument) if array.dtype.kind not in "US" else values
    if not (hasattr(values, "__array__") or library(values)):
        return values
    array = values if isinstance(values, np.ndarray) else as_numpy(values, argument)
    if array.dtype.kind in "iu":
        return array.astype(np.int64) if array.itemsize < 4 else array
    return widened(array) if array.dtype.kind in "fV" else array
