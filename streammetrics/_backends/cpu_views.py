"""The quick way to read the most common inputs as NumPy arrays, without a copy.

A viewer returns None for whatever is unusual, which `_inputs.convert` then reads with full care.
"""

import sys
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array

Viewer = Callable[[Array], ndarray | None]


class _Viewers(dict[type, Viewer]):
    def __missing__(self, kind: type) -> Viewer:
        if kind is getattr(sys.modules.get("torch"), "Tensor", None):
            from streammetrics._backends.torch import TORCH

            self[kind] = TORCH.viewed
        else:
            self[kind] = lambda x: None
        return self[kind]


VIEWERS = _Viewers({float: np.array})
"""By the exact type of an input."""
