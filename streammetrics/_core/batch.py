"""The arguments of one call, converted once, and the blocks that they are cut into."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._core import convert, libraries
from streammetrics._core.convert import as_numpy, placed
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, Namespace, library

T = TypeVar("T")


@attrs.define(eq=False)
class Batch:
    """Labels and predictions in one library and on one device, in the shapes the user gave."""

    y_true: Array
    y_pred: Array
    weights: Array | None
    score_type: Any
    """The type that predictions arrived in, which is the type that thresholds are compared in."""
    xp: Namespace = np
    widest: Any = np.float64
    """The type for formulas that float32 would spoil."""
    masks: tuple[ndarray, ndarray] | None = None

    @classmethod
    def for_metric(cls, y_true: Any, y_pred: Any, sample_weight: Any) -> Self:
        """Predictions on an accelerator stay there; everything else is read as NumPy."""
        if sample_weight is not None:
            sample_weight = host_weights(sample_weight)
        if type(y_true) is ndarray is type(y_pred) and (
            y_true.dtype in convert.READY_TYPES and y_pred.dtype in convert.READY_TYPES
        ):
            return cls(y_true, y_pred, sample_weight, y_pred.dtype)
        if not libraries.is_on_device(y_pred):
            return cls._on_host(y_true, y_pred, sample_weight)
        scores = libraries.detached(y_pred)
        labels = libraries.detached(y_true) if library(y_true) else as_numpy(y_true, "y_true")
        xp, widest = libraries.namespace(scores), libraries.widest_float(scores)
        masks = _masks(y_true, y_pred)
        labels = placed(labels, scores)
        return cls(labels, scores, sample_weight, str(scores.dtype), xp, widest, masks)

    @classmethod
    def for_loss(cls, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Self:
        """Everything joins the library of the predictions, so that gradients can flow."""
        reference = y_pred if library(y_pred) in libraries.TRAINABLE else y_true
        if library(reference) not in libraries.TRAINABLE:
            return cls.for_metric(y_true, y_pred, sample_weight)
        xp = libraries.namespace(reference)
        float_type = xp.float64 if reference.dtype == xp.float64 else xp.float32

        def join(values: Any, argument: str) -> Array:
            if library(values) != library(reference):
                values = as_numpy(values, argument)
            return placed(values, reference, float_type)

        if sample_weight is not None:
            weights = sample_weight if library(sample_weight) else host_weights(sample_weight)
            sample_weight = xp.astype(join(weights, "sample_weight"), float_type)
        labels, scores = join(y_true, "y_true"), join(y_pred, "y_pred")
        masks = _masks(y_true, y_pred)
        return cls(labels, scores, sample_weight, scores.dtype, xp, float_type, masks)

    @classmethod
    def _on_host(cls, y_true: Any, y_pred: Any, weights: ndarray | None) -> Self:
        labels, scores = as_numpy(y_true, "y_true"), as_numpy(y_pred, "y_pred")
        score_type = y_pred.dtype if library(y_pred) == "torch" else scores.dtype
        return cls(labels, scores, weights, score_type, masks=_masks(y_true, y_pred))

    @property
    def is_empty(self) -> bool:
        return 0 in self.y_true.shape and 0 in self.y_pred.shape

    def on_host(self) -> Self:
        return self.beside(convert.to_host(self.y_true), convert.to_host(self.y_pred))

    def beside(self, y_true: ndarray, y_pred: ndarray) -> Self:
        """This batch's weights and score type, with other arrays that are on the host."""
        return type(self)(y_true, y_pred, self.weights, self.score_type, masks=self.masks)


def host_weights(sample_weight: Any) -> Array:
    if type(sample_weight) is ndarray and sample_weight.dtype in convert.READY_TYPES:
        return sample_weight
    weights = convert.widened(as_numpy(sample_weight, "sample_weight"))
    if weights.dtype.kind in "US":
        raise InputError(f"sample_weight must hold numbers; received type {weights.dtype}")
    return np.where(sample_weight.mask, 0, weights) if is_masked(sample_weight) else weights


def is_masked(values: Any) -> bool:
    # Naming np.ma in an isinstance test would import it for everyone.
    return isinstance(values, ndarray) and hasattr(values, "mask")


def _masks(y_true: Any, y_pred: Any) -> tuple[ndarray, ndarray] | None:
    if not (is_masked(y_true) or is_masked(y_pred)):
        return None
    true_mask, pred_mask = (
        np.broadcast_to(x.mask if is_masked(x) else False, np.shape(x)) for x in (y_true, y_pred)
    )
    return true_mask, pred_mask


class Block:
    """A run of samples, flattened, and the cache of what has been computed from them.

    A step is a hashable function of a block, and `block[step]` runs it at most once. That is how
    the members of a collection share work.

    `y_true` and `y_pred` are `(samples,)` or `(samples, classes)`. Samples of weight 0 have been
    dropped or, where shapes must not change, overwritten with harmless values. `batch` tells the
    library, shapes and types of the whole; its values must not be read.
    """

    __slots__ = ("_done", "batch", "kept", "size", "weights", "y_pred", "y_true")

    def __init__(
        self, batch: Batch, y_true: Array, y_pred: Array, weights: Array | None, kept: Any = None
    ) -> None:
        self.batch = batch
        self.y_true = y_true
        self.y_pred = y_pred
        self.weights = weights
        self.kept = kept
        self.size: int = y_pred.shape[0] if y_pred.ndim else 1
        self._done: dict[Any, Any] = {}

    def __getitem__(self, step: Callable[[Self], T]) -> T:
        value: T
        if step in self._done:
            value = self._done[step]
        else:
            value = self._done[step] = step(self)
        return value

    def __contains__(self, step: object) -> bool:
        return step in self._done
