"""How labels, predictions and weights line up, and how they become a block."""

from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core import ops
from streammetrics._core.batch import Batch, Block
from streammetrics._core.convert import READY_TYPES, placed, to_host, widened
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, namespace
from streammetrics._core.rules import FINITE_WEIGHTS, BrokenRule
from streammetrics._core.shapes import Shape, align_weights, drop_trailing_one, has_rows
from streammetrics._core.shared import Shared, shared

SHORT_ROW = 64
_MANY_ROWS = 256


@shared
class Layout(Shared):
    """Which of the two arguments has a class axis ("rows"), and which labels do not count."""

    true_rows: bool = False
    pred_rows: bool = False
    axis: int = -1
    ignore_class: int | None = None
    min_classes: int = 2
    class_weights: bool = False
    """Whether each entry of a row has a weight of its own."""
    allows_text: bool = False

    def arrange(self, batch: Batch) -> tuple[Array, Array, Array | None]:
        """Check the shapes, and give views with any class axis last and a weight per sample."""
        y, p, weights = batch.y_true, batch.y_pred, batch.weights
        if self.true_rows or self.pred_rows or y.shape != p.shape or self.axis != -1:
            y, p = self.align(y, p)
        if weights is not None:
            weights = align_weights(weights, self.positions(p, self.class_weights))
        if batch.masks is not None:
            is_kept = self._unmasked(*batch.masks)
            weights = is_kept if weights is None else weights * placed(is_kept, weights)
        return y, p, weights

    def positions(self, y_pred: Array, with_classes: bool = False) -> Shape:
        return tuple(y_pred.shape[:-1] if self.pred_rows and not with_classes else y_pred.shape)

    def align(self, y: Array, p: Array) -> tuple[Array, Array]:
        if self.true_rows == self.pred_rows:
            if y.shape != p.shape:
                y, p = self._same_shape(y, p)
            if self.pred_rows or self.axis != -1:
                p = self._classes_last(p, "y_pred")
                return y if self.axis == -1 else self._classes_last(y, "y_true"), p
            return y, p
        if self.pred_rows:
            rows = self._classes_last(p, "y_pred")
            return self._ids_beside(y, rows, "y_true", p.shape), rows
        rows = self._classes_last(y, "y_true")
        return rows, self._ids_beside(p, rows, "y_pred", y.shape)

    def _same_shape(self, y: Array, p: Array) -> tuple[Array, Array]:
        if (pair := drop_trailing_one(y, p)) is not None:
            return pair
        holds_ids = p.ndim > 0 and tuple(y.shape) in (p.shape[:-1], (*p.shape[:-1], 1))
        raise InputError(
            "y_true and y_pred must have the same shape; "
            f"received {tuple(y.shape)} and {tuple(p.shape)}",
            "sparse" if holds_ids and self.pred_rows else "shapes",
        )

    def _classes_last(self, x: Array, argument: str) -> Array:
        if not -x.ndim <= self.axis < x.ndim or x.shape[self.axis] < self.min_classes:
            raise InputError(
                f"{argument} must have at least {self.min_classes} "
                f"{'classes' if self.min_classes > 1 else 'entry'} on axis {self.axis}; "
                f"received shape {tuple(x.shape)}",
                "binary" if self.min_classes > 1 else "",
            )
        return x if self.axis == -1 else namespace(x).moveaxis(x, self.axis, -1)

    def _ids_beside(self, ids: Array, rows: Array, argument: str, given: Shape) -> Array:
        wanted = rows.shape[:-1]
        if ids.shape == wanted:
            return ids
        if ids.ndim == rows.ndim:
            for axis in (self.axis, -1):
                if (
                    ids.shape[axis] == 1
                    and (bare := namespace(ids).squeeze(ids, axis)).shape == wanted
                ):
                    return bare
        raise InputError(
            f"{argument} must hold one class id per row of scores, so shape {tuple(wanted)}; "
            f"received shape {tuple(ids.shape)} beside {tuple(given)}",
            "shapes" if ids.shape != given else "dense" if rows.ndim > 1 else "binary",
        )

    def _unmasked(self, true_mask: ndarray, pred_mask: ndarray) -> Array:
        true_mask, pred_mask = self.align(true_mask, pred_mask)
        if self.class_weights:
            return ~(pred_mask | (true_mask if self.true_rows else true_mask[..., None]))
        true_mask = true_mask.any(-1) if self.true_rows else true_mask
        return np.asarray(~(true_mask | (pred_mask.any(-1) if self.pred_rows else pred_mask)))

    def not_ignored(self, y: Array) -> Array | None:
        """Where the label is not `ignore_class`; None if there is no such class."""
        if self.ignore_class is None:
            return None
        xp = namespace(y)
        ids = xp.argmax(y, axis=-1) if self.true_rows else y
        if xp is not np and xp.isdtype(ids.dtype, ("bool", xp.uint8, xp.int8)):
            ids = xp.astype(ids, xp.int32)  # Tensor libraries would wrap -1 round to 255.
        return ids != self.ignore_class

    def is_block(self, y: ndarray, p: ndarray) -> bool:
        """Whether arranged arrays without weights would come through `block` as they are."""
        return (
            (y.ndim, p.ndim) == (1 + self.true_rows, 1 + self.pred_rows)
            and {y.dtype, p.dtype} <= READY_TYPES
            and self.ignore_class is None
            and (y.ndim == p.ndim == 1 or len(p) < _MANY_ROWS)
        )

    def block(self, batch: Batch, y: Array, p: Array, weights: Array | None) -> Block:
        """Flatten arranged arrays, or any part of them, and remove what has weight 0."""
        if batch.xp is not np:
            return self._device_block(batch, y, p, weights)
        if y.dtype not in READY_TYPES or p.dtype not in READY_TYPES:
            y, p = self._numeric(y, "y_true"), self._numeric(p, "y_pred")
        if self.true_rows:
            y = _flat_rows(y)
        elif y.ndim != 1:
            y = y.reshape(-1)
        if self.pred_rows:
            p = _flat_rows(p)
        elif p.ndim != 1:
            p = p.reshape(-1)
        if weights is None and self.ignore_class is None:
            return Block(batch, y, p, None)

        weights, is_kept = self._kept(y, weights)
        if is_kept is None:
            return Block(batch, y, p, weights)
        if is_kept.ndim == 2:
            y, p = self.blank(y, p, is_kept)
            is_kept = is_kept.any(-1)
        kept = is_kept.nonzero()[0]
        weights = None if weights is None else weights.take(kept, 0)
        return Block(batch, _take_rows(y, kept), _take_rows(p, kept), weights, kept)

    def _device_block(self, batch: Batch, y: Array, p: Array, weights: Array | None) -> Block:
        xp = batch.xp
        y = xp.reshape(y, (-1, y.shape[-1]) if self.true_rows else (-1,))
        p = xp.reshape(p, (-1, p.shape[-1]) if self.pred_rows else (-1,))
        weights, is_kept = self._kept(y, weights)
        if is_kept is not None:
            y, p = self.blank(y, p, placed(is_kept, p))
            weights = is_kept.astype(np.float64) if weights is None else weights * is_kept
        return Block(batch, y, p, weights)

    def _kept(self, y: Array, weights: Array | None) -> tuple[Array | None, Array | None]:
        """Flat float64 weights, and which positions count; None if they all do."""
        is_kept = None if self.ignore_class is None else to_host(self.not_ignored(y))
        if weights is not None:
            weights = weights.reshape((y.shape[0], -1) if self.class_weights else -1)
            lowest = ops.smallest(weights)
            if not FINITE_WEIGHTS.low <= lowest <= ops.largest(weights) <= FINITE_WEIGHTS.high:
                raise BrokenRule(FINITE_WEIGHTS)
            if is_kept is not None:
                is_kept = (weights != 0) & (is_kept[:, None] if self.class_weights else is_kept)
            elif lowest <= 0:
                is_kept = weights.astype(bool)
            is_mask = weights.dtype.kind == "b" and not self.class_weights
            weights = None if is_mask else np.ascontiguousarray(weights, np.float64)
        if is_kept is None or np.count_nonzero(is_kept) == is_kept.size:
            return weights, None
        return weights, is_kept

    def blank(self, y: Array, p: Array, is_kept: Array) -> tuple[Array, Array]:
        """Overwrite what does not count with values that pass every rule and give no NaN."""
        xp = namespace(p)

        def overwrite(x: Array, filler: int) -> Array:
            keep = is_kept[..., None] if x.ndim > is_kept.ndim else is_kept
            keep = xp.any(keep, axis=-1) if x.ndim < keep.ndim else keep
            blanked = xp.where(keep, x, bool(filler) if x.dtype == xp.bool else filler)
            return np.ascontiguousarray(blanked) if xp is np and x.ndim else blanked

        return overwrite(y, 0), overwrite(p, int(self.pred_rows))

    def _numeric(self, x: ndarray, argument: str) -> Array:
        if x.dtype.kind in "US" and not self.allows_text:
            raise InputError(
                f"{argument} must hold numbers; received text such as {x.flat[0].item()!r:.40}",
                "Map class names to ids first.",
            )
        return widened(x)

    def explain(self, error: InputError, batch: Batch) -> InputError:
        """Give a broken rule the count and position that it has in the whole batch."""
        if not isinstance(error, BrokenRule):
            return error
        if error.rule.argument == "weights":
            return error.locate(batch.weights)
        y, p, weights = self.arrange(batch)
        values = y if error.rule.argument == "y_true" else p
        is_counted: Any = True
        for keep in (self.not_ignored(y), None if weights is None else weights != 0):
            if keep is not None:
                keep = to_host(keep)
                keep = keep.any(-1) if keep.ndim > values.ndim else keep
                is_counted &= keep[..., None] if keep.ndim < values.ndim else keep
        return error.locate(values, is_counted)


def elements(ignore_class: int | None = None) -> Layout:
    """Each element of two arrays of one shape is a sample."""
    return Layout(False, False, -1, ignore_class)


def rows(axis: int = -1, ignore_class: int | None = None, min_classes: int = 2) -> Layout:
    """Both arrays have a class axis."""
    return Layout(True, True, axis, ignore_class, min_classes)


def ids_and_rows(axis: int = -1, ignore_class: int | None = None, min_classes: int = 2) -> Layout:
    """Labels are class ids, and predictions have a class axis."""
    return Layout(False, True, axis, ignore_class, min_classes)


def scores_by_shape(
    batch: Batch, ignore_class: int | None, per_class: bool = False, min_classes: int = 2
) -> Layout:
    """Rows of scores, with class ids or label rows as the shapes tell.

    With `per_class`, weights and masks may single out entries of a row.
    """
    y, p, weights = batch.y_true, batch.y_pred, batch.weights
    true_rows = y.shape == p.shape
    by_entry = weights is not None and weights.ndim == p.ndim > 0 and weights.shape[-1] > 1
    if per_class and (by_entry or batch.masks is not None):
        return Layout(true_rows, True, -1, ignore_class, min_classes, True)
    return Layout(true_rows, True, -1, ignore_class, min_classes)


def classes_by_shape(
    batch: Batch, classes: int | None, ignore_class: int | None, per_class: bool = False
) -> Layout:
    """Class ids or rows on either side. Equal shapes are rows unless `classes` rules that out."""

    def is_rows(x: Array, other: Array) -> bool:
        if x.ndim > other.ndim:
            return bool(x.shape[-1] != 1)
        is_as_wide = x.ndim == other.ndim and has_rows(x)
        return is_as_wide and (other.shape[-1] == 1 or classes in (None, x.shape[-1]))

    if is_rows(batch.y_pred, batch.y_true):
        return scores_by_shape(batch, ignore_class, per_class)
    if is_rows(batch.y_true, batch.y_pred):
        return Layout(True, False, -1, ignore_class, 2)
    return elements(ignore_class)


def _flat_rows(x: ndarray) -> ndarray:
    """Two-dimensional and contiguous, in the order that is faster to reduce (see `ops`)."""
    width = x.shape[-1]
    if x.size >= _MANY_ROWS * width and (width < SHORT_ROW or x.strides[-1] > x.strides[-2]):
        return np.ascontiguousarray(x.transpose(-1, *range(x.ndim - 1))).reshape(width, -1).T
    return np.ascontiguousarray(x if x.ndim == 2 else x.reshape(-1, width))


def _take_rows(x: ndarray, kept: ndarray) -> ndarray:
    return x.take(kept, 0) if x.ndim == 1 or x.flags.c_contiguous else x.T.take(kept, 1).T
