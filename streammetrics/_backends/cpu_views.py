"""The quick way to read the most common inputs as NumPy arrays, without a copy.

A viewer returns None for whatever is unusual, which `_inputs.convert` then reads with full care.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.numpy_types import PLAIN_TYPES

Viewer = Callable[[Array], ndarray | None]


def _viewed_jax_array(xp: Backend, x: Array) -> ndarray | None:
    is_plain = x.is_fully_addressable and x.dtype in PLAIN_TYPES and not hasattr(x, "_keras_mask")
    return np.asarray(x) if is_plain and not xp.is_on_device(x) else None


class _Viewers(dict[type, Viewer]):
    def __missing__(self, kind: type) -> Viewer:
        name = kind.__module__.partition(".")[0], kind.__name__
        if name == ("torch", "Tensor"):
            from streammetrics._backends.torch import TORCH

            self[kind] = TORCH.viewed
        elif name == ("jaxlib", "ArrayImpl"):
            from streammetrics._backends.jax import JAX

            self[kind] = partial(_viewed_jax_array, JAX)
        else:
            self[kind] = lambda x: None
        return self[kind]


VIEWERS = _Viewers({float: np.array})
"""By the exact type of an input."""
