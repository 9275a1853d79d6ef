"""All that differs between array libraries. No other folder asks which one is in use."""

from sys import modules
from typing import Any

import numpy as np

from streammetrics._backends.base import Array, Backend, Compiler, Shape, Unreadable
from streammetrics._backends.compilers import active_compiler, outside_old_dynamo, without_autograph
from streammetrics._backends.extras import require
from streammetrics._backends.numpy import NUMPY

__all__ = [
    "NUMPY",
    "Array",
    "Backend",
    "Compiler",
    "Shape",
    "Unreadable",
    "active_compiler",
    "backend_of",
    "make_traceable",
    "outside_old_dynamo",
    "unwrapped",
    "without_autograph",
]

_ON_HOST = np.ndarray, float, int, type(None), list, np.generic
_by_type: dict[type, Backend | None] = {}


def backend_of(values: Any) -> Backend | None:
    """The backend of a tensor. None for anything else, NumPy's own arrays included."""
    if type(values) is np.ndarray:
        return None
    if "torch" in modules and isinstance(values, getattr(modules["torch"], "Tensor", ())):
        # Not cached, because `torch.compile` would guard on the cache.
        import streammetrics._backends.torch as module

        return module.TORCH
    if isinstance(values, _ON_HOST):
        return None
    if type(values) not in _by_type:
        _by_type[type(values)] = _find(values)
    return _by_type[type(values)]


def _find(values: Any) -> Backend | None:
    packages = {base.__module__.partition(".")[0] for base in type(values).__mro__}
    if packages & {"jax", "jaxlib"}:
        from streammetrics._backends.jax import JAX

        return JAX
    if "tensorflow" in packages:
        from streammetrics._backends.tensorflow import TENSORFLOW

        return TENSORFLOW
    if packages & {"cupy", "mlx"}:
        from streammetrics._backends.others import CuPy, Mlx

        if "mlx" in packages:
            return Mlx(modules["mlx.core"])
        return CuPy(require("array_api_compat.cupy", "cupy", "Computing on CuPy arrays"))
    if "dask" in packages:  # It is lazy, and may not know its shape, so NumPy computes it at once.
        return None
    if hasattr(type(values), "__array_namespace__") and hasattr(values, "to_device"):
        return Backend(values.__array_namespace__())
    return None


def unwrapped(values: Any) -> Any:
    """The tensor inside a Flax or Keras variable; anything else as it is."""
    kind = type(values)
    if hasattr(kind, "__jax_array__") and backend_of(values) is None:
        return values.value if kind.__module__.startswith("keras") else values.__jax_array__()
    return values


def make_traceable(kind: type) -> None:
    """Let instances be arguments of `jax.jit`: `value` goes in, and `holding` rebuilds one."""
    if modules.get("jax"):
        from streammetrics._backends.jax_jit import register

        register(kind)
