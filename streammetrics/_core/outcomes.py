"""Shared steps that count true positives, false positives and false negatives per class."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._core import ops, sums
from streammetrics._core.batch import Block
from streammetrics._core.classes import (
    ClassPairs,
    one_hot_labels,
    predicted_class,
    top_classes,
    true_class,
)
from streammetrics._core.convert import placed, to_host
from streammetrics._core.libraries import Array
from streammetrics._core.rules import NOT_NAN, positives
from streammetrics._core.shapes import has_rows
from streammetrics._core.shared import Shared, shared
from streammetrics._core.tallies import tally
from streammetrics._core.thresholds import Cuts
from streammetrics._state.variable import MAX_STATE_BYTES

MOST_CLASSES = MAX_STATE_BYTES // 24


class ClassOutcomes(NamedTuple):
    classes: int
    tp: Any
    fp: Any
    fn: Any


@shared
class SingleLabelPairs(Shared):
    """One true and one predicted class per sample. One score per sample makes two classes."""

    classes: int | None
    cuts: Cuts
    takes_only_scores: bool = False

    def __call__(self, block: Block) -> tuple[ndarray, ndarray]:
        p = block.y_pred
        may_be_score = p.ndim == 1 == block.y_true.ndim and self.classes in (None, 2)
        if may_be_score and (self.takes_only_scores or _holds_fractions(block)):
            return block[positives].astype(np.intp), self.cuts.above(block).astype(np.intp)
        block[one_hot_labels]
        return block[ClassPairs(self.classes or width_of(block) or MOST_CLASSES)]


def _holds_fractions(block: Block) -> bool:
    # Scores of exactly 0 and 1 name the same class either way, so no result hangs on this test.
    p = block.y_pred
    is_single = p.dtype.kind == "f" and not has_rows(block.batch.y_pred)
    return is_single and bool(np.count_nonzero(np.floor(p) < p))


def width_of(block: Block) -> int:
    """The length of the class axis; 0 if there is none."""
    rows = block.y_pred if block.y_pred.ndim == 2 else block.y_true
    return int(rows.shape[1]) if rows.ndim == 2 else 0


@shared
class PairOutcomes(Shared):
    pairs: SingleLabelPairs

    def __call__(self, block: Block) -> ClassOutcomes:
        actual, predicted = block[self.pairs]
        is_miss = actual != predicted
        if block.weights is None:
            misses, hits = is_miss.astype(np.float64), (~is_miss).astype(np.float64)
        else:
            hits = block.weights - (misses := block.weights * is_miss)
        classes = self.pairs.classes or width_of(block)
        classes = classes or max(ops.largest(actual), ops.largest(predicted), 1) + 1
        tp, fp = tally(actual, hits, classes), tally(predicted, misses, classes)
        return ClassOutcomes(classes, tp, fp, tally(actual, misses, classes))


@shared
class RowOutcomes(Shared):
    """From rows of scores, predicting the classes in the top `k` that also pass `cuts`."""

    k: int | None
    cuts: Cuts | None

    def __call__(self, block: Block) -> ClassOutcomes:
        classes = block.y_pred.shape[1]
        if self.k is None:
            assert self.cuts is not None
            is_predicted = self.cuts.above(block)
            tp = _positives_in(block, is_predicted)
            predicted = sums.column_totals(is_predicted, block.weights)
        else:
            tp, predicted = self._among_top(block, self.k)
        return ClassOutcomes(classes, tp, predicted - tp, block[_positives_per_class] - tp)

    def _among_top(self, block: Block, k: int) -> tuple[ndarray, ndarray]:
        xp, scores, weights = block.batch.xp, block.y_pred, block.weights
        if k == 1 and (weights is None or weights.ndim == 1):
            top = block[predicted_class][:, None]
        else:
            block[NOT_NAN["y_pred"]]
            if weights is not None and weights.ndim == 2:
                scores = xp.where(placed(weights != 0, scores), scores, -np.inf)
            top = top_classes(scores, k)
        if block.y_true.ndim == 1:
            is_hit = to_host(ops.cast(top, block[true_class].dtype) == block[true_class][:, None])
        else:
            is_hit = to_host(xp.take_along_axis(block[positives], top, axis=1))
        ids = to_host(top)
        amounts = np.ones(ids.shape) if weights is None else _weights_at(weights, ids)
        if self.cuts is not None:
            amounts = amounts * to_host(
                self.cuts.above(block, xp.take_along_axis(scores, top, axis=1))
            )
        tp, predicted = (
            np.bincount(ids.ravel(), x.ravel(), scores.shape[1])
            for x in (amounts * is_hit, amounts)
        )
        return tp, predicted


def _weights_at(weights: ndarray, ids: ndarray) -> ndarray:
    if weights.ndim == 1:
        return np.broadcast_to(weights[:, None], ids.shape)
    return np.take_along_axis(weights, ids, 1)


def _positives_per_class(block: Block) -> Array:
    return _positives_in(block, None)


def _positives_in(block: Block, mask: Array | None) -> Array:
    """Each class's weight of positive labels, in all entries or in those that `mask` marks."""
    if block.y_true.ndim == 2:
        is_positive = block[positives]
        return sums.column_totals(
            is_positive if mask is None else is_positive & mask, block.weights
        )
    ids = to_host(block[true_class])
    amounts = 1.0 if block.weights is None else _weights_at(block.weights, ids[:, None])[:, 0]
    marked = True if mask is None else to_host(ops.pick(mask, block[true_class]))
    return np.bincount(ids, np.broadcast_to(amounts * marked, ids.shape), block.y_pred.shape[1])
