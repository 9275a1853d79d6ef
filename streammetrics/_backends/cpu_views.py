"""The quick way to read the most common inputs as NumPy arrays, without a copy.

A viewer returns None for whatever is unusual, which `_inputs.convert` then reads with full care.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends import backend_of

Viewer = Callable[[Any], ndarray | None]


class _Exported:
    """Lends a tensor's memory to NumPy. `Tensor.numpy()` would leave it unable to resize."""

    __slots__ = ("capsule",)
    capsule: object

    def __dlpack__(self, **_: object) -> Any:
        return self.capsule


def _torch_viewer(torch: Any) -> Viewer:
    xp, to_dlpack, from_dlpack = backend_of(torch.empty(0)), torch.to_dlpack, np.from_dlpack
    is_tracing = torch.jit.is_tracing
    names = "float32", "float64", "float16", "int64", "int32", "uint8", "bool"
    types = {getattr(torch, name) for name in names}
    assert xp is not None

    def view(x: Any) -> ndarray | None:
        # An attribute may be a Keras mask.
        if x.dtype not in types or xp.is_on_device(x) or x.__dict__ or x.is_neg() or is_tracing():
            return None
        exported = _Exported()
        try:
            exported.capsule = to_dlpack(x)
        except (RuntimeError, BufferError):  # It is sparse or nested, or has no values.
            return None
        return from_dlpack(exported)

    return view


class _Viewers(dict[type, Viewer]):
    def __missing__(self, kind: type) -> Viewer:
        torch = sys.modules.get("torch")
        is_tensor = torch is not None and kind is getattr(torch, "Tensor", None)
        self[kind] = _torch_viewer(torch) if is_tensor else lambda x: None
        return self[kind]


VIEWERS = _Viewers({float: np.array})
"""By the exact type of an input."""
