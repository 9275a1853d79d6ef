"""Which library an array belongs to, and whether its values can be read."""

import functools
import sys
from typing import Any, TypeAlias

import numpy as np

from streammetrics._core.extras import missing, require

Array: TypeAlias = Any
"""An array of any library that follows the array API standard."""
Namespace: TypeAlias = Any
"""The module of functions for such an array, by convention called `xp`."""

TRAINABLE = ("torch", "jax", "cupy", "array_api")
_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "tensorflow": "tf", "cupy": "cupy"}


@functools.cache
def library_of(kind: type) -> str | None:
    """The tensor library that a type belongs to, found without importing any."""
    for base in kind.__mro__:
        if library := _PACKAGES.get(base.__module__.partition(".")[0]):
            return library
    if hasattr(kind, "__array_namespace__") and not issubclass(kind, np.ndarray | np.generic):
        return "array_api"
    return None


def library(values: Any) -> str | None:
    kind: Any = type(values)
    return library_of(kind)


def namespace(values: Array) -> Namespace:
    kind: Any = type(values)
    return namespace_of(kind) or values.__array_namespace__()


@functools.cache
def namespace_of(kind: type) -> Namespace | None:
    """None for a type that follows the standard itself."""
    name = library_of(kind)
    if name == "torch":
        try:  # A statement, because `torch.compile` cannot trace `require`.
            import array_api_compat.torch as xp
        except ImportError as error:
            raise missing("array_api_compat", "torch", "Computing on PyTorch tensors") from error
        return xp
    if name == "cupy":
        return require("array_api_compat.cupy", "torch", "Computing on CuPy arrays")
    return np if name is None else None


def is_on_device(values: Any) -> bool:
    """Whether these values live in memory that NumPy cannot read."""
    name = library(values)
    if name == "torch":
        return not values.is_cpu
    if name == "jax":
        values = detached(values)
        is_concrete = not isinstance(values, sys.modules["jax"].core.Tracer)
        return is_concrete and next(iter(values.devices())).platform != "cpu"
    return name in ("cupy", "array_api")


def detached(values: Array) -> Array:
    """The same values, outside any gradient computation."""
    name = library(values)
    if name == "torch":
        return values.detach()
    if name == "jax" and isinstance(values, sys.modules["jax"].core.Tracer):
        return sys.modules["jax"].lax.stop_gradient(values)
    return values


def is_traced(values: Any) -> bool:
    """Whether this is a compiler's placeholder, with a shape and no values."""
    name = library(values)
    if name == "jax":
        return isinstance(detached(values), sys.modules["jax"].core.Tracer)
    if name == "torch":
        torch = sys.modules["torch"]
        is_transformed = torch._C._functorch.is_functorch_wrapped_tensor
        return bool(torch.compiler.is_compiling() or values.is_meta or is_transformed(values))
    return name == "tf" and not sys.modules["tensorflow"].executing_eagerly()


def device_of(reference: Array) -> Any:
    # JAX moves an uncommitted array to its operands, which also works when they are sharded.
    return None if library(reference) == "jax" else reference.device


def widest_float(reference: Array) -> Any:
    """float64, or float32 on a device that lacks it."""
    xp = namespace(reference)
    if library(reference) == "torch":
        return xp.float32 if reference.is_mps else xp.float64
    info = xp.__array_namespace_info__()
    floats = info.dtypes(device=device_of(reference), kind="real floating")
    return xp.float64 if "float64" in floats else xp.float32
