"""An operation that has the host fold a sketch's buffer in the middle of a JAX step on a CPU.

It rests on JAX's lowering interface, which changes often, so only a step with a sketch imports it.
"""

import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpy import ndarray


def _lower_host_fold(context: Any, *arrays: Any, fold: Callable[..., ndarray]) -> Any:
    types = context.avals_in, context.avals_out
    return mlir.emit_python_callback(
        context, lambda *x: (fold(*x),), None, arrays, *types, has_side_effect=False
    )[0]


# `jax.pure_callback` copies its arguments with the threads that run the devices, and so hangs when
# several CPU devices wait for it. This hands over NumPy arrays, on every device.
HOST_FOLD = Primitive("streammetrics_fold")
HOST_FOLD.def_impl(lambda *arrays, fold: jnp.asarray(fold(*map(np.asarray, arrays))))
HOST_FOLD.def_abstract_eval(lambda words, *rows, fold: words)
# Each callback needs a lowering of its own. Older releases cache none, and lack the option.
_can_cache = "cacheable" in inspect.signature(mlir.register_lowering).parameters
mlir.register_lowering(HOST_FOLD, _lower_host_fold, **({"cacheable": False} if _can_cache else {}))
