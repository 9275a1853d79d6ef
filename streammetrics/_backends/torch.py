"""The primitives on PyTorch tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy import from_dlpack, ndarray
from torch import Tensor, to_dlpack
from torch.nn import functional

from streammetrics._backends.base import (
    Array,
    Backend,
    Bounds,
    Cells,
    DType,
    Grid,
    Unreadable,
    lined_up,
)
from streammetrics._backends.numpy import NUMPY
from streammetrics._backends.numpy_types import BFLOAT16, widened
from streammetrics._backends.versions import is_older, require_version

require_version("torch")

_SMALL = 1 << 14
_NUMPY_TYPES = {torch.float16, torch.float32, torch.float64, torch.bool}
_NUMPY_TYPES |= {torch.uint8, torch.int32, torch.int64}


def _is_transformed(x: Tensor) -> bool:
    """Whether it belongs to a transformation of `torch.func`, and so has no memory of its own."""
    return torch.func.debug_unwrap(x, recurse=False) is not x


if is_older("torch", "2.7"):  # It has no public way to tell.
    _is_transformed = torch._C._functorch.is_functorch_wrapped_tensor


class _Exported:
    """Lends a tensor's memory to NumPy. `Tensor.numpy()` would leave it unable to resize."""

    __slots__ = ("capsule",)
    capsule: object

    def __dlpack__(
        self,
        stream: None = None,
        max_version: object = None,
        dl_device: None = None,
        copy: None = None,
    ) -> Any:
        return self.capsule


def _is_finite(x: Tensor) -> bool:
    return math.isfinite(x.detach().sum().item())


def _has_channels_first(rows: Tensor) -> bool:
    """Whether the last axis is axis 1 in memory. Making rows of it would then copy the tensor."""
    return bool(rows.ndim > 2 and rows.movedim(-1, 1).is_contiguous())


class Torch(Backend):
    """Its fused cross-entropies give NaN for infinite logits, so their results are looked at."""

    def is_on_device(self, x: Tensor) -> bool:
        return not x.is_cpu

    def is_traced(self, x: Tensor) -> bool:
        return bool(torch.compiler.is_compiling() or x.is_meta or _is_transformed(x))

    def is_compiling(self) -> bool:
        return bool(torch.compiler.is_compiling())

    def is_differentiable(self, x: Tensor) -> bool:
        return bool(x.requires_grad)

    def detached(self, x: Tensor) -> Tensor:
        return x.detach()

    def is_ready(self, x: Any, like: Tensor) -> bool:
        return (
            type(x) is Tensor
            and x.layout is torch.strided
            and not (x.is_nested or hasattr(x, "_keras_mask"))
            and (x is like or x.device == like.device)
        )

    def is_known_finite(self, x: Tensor) -> bool:
        return self._may_read(x) and _is_finite(x)

    def _may_read(self, x: Tensor) -> bool:
        """Only a loss may. A metric never waits for its device, and keeps a small loss's digits."""
        return (x.requires_grad or not self.is_on_device(x)) and not self.is_traced(x)

    def dense(self, x: Any) -> Array:
        if x.is_nested:
            raise Unreadable("a nested tensor", "Pad it, and give the padding weight 0.")
        if x.layout is not torch.strided:
            raise Unreadable("a sparse tensor", "Pass its to_dense().")
        if type(x) is not Tensor:
            x = x.full_tensor() if hasattr(x, "full_tensor") else x  # A DTensor.
            x = x.wait() if hasattr(x, "wait") else x  # The outcome of a collective.
        return x

    def to_host(self, x: Tensor) -> ndarray:
        if _is_transformed(x) or torch.jit.is_tracing():
            raise Unreadable(
                "a tensor without values, inside torch.func or torch.jit.trace",
                "Return it from that function, and make this call outside or under torch.compile.",
            )
        x = x if x.is_cpu and not x.is_neg() else x.detach().cpu().resolve_neg()
        if x.itemsize < 4 and x.is_floating_point() and x.dtype is not torch.float16:
            if x.dtype is torch.bfloat16:
                return self.to_host(x.detach().view(torch.uint16)).view(BFLOAT16)
            x = x.float()
        exported = _Exported()
        exported.capsule = to_dlpack(x)
        return from_dlpack(exported)

    def viewed(self, x: Tensor) -> ndarray | None:
        """A quicker `to_host` for an ordinary tensor on a CPU. It gives None for any other."""
        if self.is_on_device(x) or x.__dict__ or x.is_neg():  # An attribute may be a Keras mask.
            return None
        exported = _Exported()
        try:
            if x.dtype not in _NUMPY_TYPES:
                return self.to_host(x) if x.dtype is torch.bfloat16 else None
            exported.capsule = to_dlpack(x)
        except (RuntimeError, BufferError, Unreadable):  # It is sparse, nested or without values.
            return None
        return from_dlpack(exported)

    def _vectors_to_host(self, vectors: Sequence[Tensor]) -> list[ndarray]:
        """As bytes, so that all types share one transfer."""
        data = self.to_host(torch.cat([x.view(torch.uint8) for x in vectors]))
        pieces = np.split(data, np.cumsum([x.nbytes for x in vectors[:-1]], dtype=int))
        return [a.copy().view(self.type_name(x)) for a, x in zip(pieces, vectors, strict=True)]

    def beside(self, x: Tensor, like: Tensor) -> Tensor:
        if like.is_mps and x.dtype is torch.float64:
            x = x.float()
        # Only CUDA takes its own copy of unpinned memory before it returns. Other copies read the
        # memory later, by when the caller may have overwritten or freed it.
        may_go_on = like.is_cuda and x.is_cpu and not self._is_pinned(x)
        return x.to(like.device, non_blocking=may_go_on)

    def _is_pinned(self, x: Tensor) -> bool:
        return not self.is_traced(x) and x.is_pinned()

    def constant(self, values: Any, like: Tensor, dtype: DType = None) -> Tensor:
        tensor = torch.from_numpy(np.array(values))
        dtype = self.widest(like) if dtype is None and tensor.dtype == torch.float64 else dtype
        return tensor.to(dtype=dtype).to(like.device, non_blocking=like.is_cuda)

    def full(self, value: float, like: Tensor) -> Tensor:
        return like.new_full((), value, dtype=self.widest(like))

    def widest(self, like: Tensor) -> DType:
        return torch.float32 if like.is_mps else torch.float64

    def is_float(self, x: Tensor) -> bool:
        return bool(x.is_floating_point())

    def is_bool(self, x: Tensor) -> bool:
        return x.dtype is torch.bool

    def ids(self, x: Tensor, classes: int) -> Tensor:
        return self.cast(x, torch.int64).clamp(0, classes - 1)

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x if x.dtype is dtype else x.to(dtype)

    def widened(self, x: Tensor) -> Array:
        return x if x.dtype is torch.float32 or x.dtype is torch.int64 else super().widened(x)

    def concat(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(arrays), axis)

    def stack(self, arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
        return torch.stack(list(arrays), axis)

    def squared_gap(self, a: Tensor, b: Tensor) -> Tensor:
        return functional.mse_loss(a, b, reduction="none")

    def huber_gap(self, a: Tensor, b: Tensor, delta: float) -> Tensor:
        return functional.huber_loss(a, b, reduction="none", delta=delta)

    def times(self, factor: Tensor, x: Tensor) -> Array:
        return factor * x if self.is_known_finite(x) else super().times(factor, x)

    def logistic_loss(self, labels: Tensor, logits: Tensor) -> Array:
        if self._may_read(logits):
            fused = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
            if _is_finite(fused):
                return fused
        return super().logistic_loss(labels, logits)

    def take(self, table: ndarray | Sequence[float], ids: Tensor, dtype: DType) -> Tensor:
        return self.constant(table, ids, dtype)[ids]

    def bins(self, scores: Tensor, grid: Grid) -> Tensor:
        return torch.bucketize(
            scores.contiguous(), self.constant(grid.cutoffs, scores, scores.dtype)
        )

    def sum(self, x: Tensor, axis: int | tuple[int, ...] | None = None) -> Tensor:
        return x.sum() if axis is None else x.sum(axis)

    def any(self, mask: Tensor, axis: int | tuple[int, ...] | None = None) -> Tensor:
        return mask.any() if axis is None else mask.any(axis)

    def mean_of_all(self, x: Tensor) -> Array:
        # `mean` saves a call, but its gradient fills a whole tensor where that of `sum` is a view.
        is_small = not self.is_compiling() and 0 < x.numel() < _SMALL
        return x.mean() if is_small else super().mean_of_all(x)

    def row_count(self, mask: Tensor) -> Tensor:
        return mask.sum(-1, dtype=torch.int32)

    def row_max(self, x: Tensor) -> Tensor:
        return x.amax(-1)

    def row_argmax(self, x: Tensor) -> Tensor:
        return x.argmax(-1)

    def row_cumsum(self, x: Tensor) -> Tensor:
        return x.cumsum(-1)

    def row_cummax(self, x: Tensor) -> Tensor:
        return x.cummax(-1).values

    def row_products_before(self, x: Tensor) -> Tensor:
        return functional.pad(x[..., :-1], (1, 0), value=1).cumprod(-1)

    def at(self, x: Tensor, ids: Tensor) -> Tensor:
        return x.gather(-1, ids.long().expand(*x.shape[:-1], -1))

    def pick(self, x: Tensor, ids: Tensor) -> Array:
        if not (self.is_compiling() and x.requires_grad):
            return super().pick(x, ids)
        # The gradient of `gather` puts the classes last in memory. After a convolution whose image
        # size changes, that crashes Inductor. It fuses this sum, which keeps the layout.
        return self.where(self.columns(x) == ids[..., None], x, 0.0).sum(-1)

    def top_ids(self, x: Tensor, k: int) -> Tensor:
        return x.topk(k).indices

    def log_softmax(self, logits: Tensor) -> Array:
        if self._may_read(logits):
            if _has_channels_first(logits):
                fused = logits.movedim(-1, 1).log_softmax(1).movedim(1, -1)
            else:
                fused = logits.log_softmax(-1)
            if _is_finite(fused[..., 0]):
                return fused
        return super().log_softmax(logits)

    def sparse_cross_entropy(self, logits: Tensor, ids: Tensor) -> Array:
        if self._may_read(logits):
            if logits.ndim == 2:  # Even a needless reshape is a step of the backward pass.
                fused = functional.cross_entropy(logits, ids, reduction="none")
            elif _has_channels_first(logits):
                fused = functional.cross_entropy(logits.movedim(-1, 1), ids, reduction="none")
            else:
                flat = self.flat(logits, True), self.flat(ids, False)
                fused = functional.cross_entropy(*flat, reduction="none").reshape(ids.shape)
            if _is_finite(fused):
                return fused
        return super().sparse_cross_entropy(logits, ids)

    def inner_products(self, a: Tensor, b: Tensor) -> Tensor:
        with torch.autocast("cpu" if a.is_meta else a.device.type, enabled=False):
            return a @ b.T

    def broken(self, x: Tensor, bounds: Bounds) -> Array:
        return x.isnan() if bounds == Bounds() else super().broken(x, bounds)

    def within(self, x: Tensor, bounds: Bounds, weights: Tensor | None) -> Array | bool:
        if not (self.is_on_device(x) or self.is_traced(x) or self._has_no_values(weights)):
            host = weights if weights is None else widened(self.to_host(weights))
            return NUMPY.within(widened(self.to_host(x)), bounds, host)
        if bounds == Bounds() and x.ndim == 2 and (weights is None or weights.ndim == 1):
            x = x.amax(-1)  # It keeps any NaN, and needs no mask as large as the scores.
        return super().within(x, bounds, weights)

    def _has_no_values(self, x: Tensor | None) -> bool:
        return x is not None and self.is_traced(x)

    def listed(self, x: Tensor) -> Tensor:
        return x.clone()

    def is_worth_building(self, size: int, samples: int) -> bool:
        return size <= max(samples, 1 << 12)

    def scatter_add(self, places: Tensor, amounts: Tensor | None, size: int) -> Tensor | Cells:
        if places.is_mps:  # It has no float64 to sum in.
            return self.cells(places, amounts)
        table = places.new_zeros(size, dtype=torch.float64)
        places, amounts = lined_up(places, table.new_ones(1) if amounts is None else amounts)
        return table.index_add_(0, places.flatten(), amounts.double().expand_as(places).flatten())


TORCH = Torch(torch)
