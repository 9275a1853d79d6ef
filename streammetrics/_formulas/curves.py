"""Everything that is read from ranked scores, whether on a grid or in a sketch."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._formulas.sketch import Histogram

# Sums of weights round differently in another order, which must not decide what is best.
_SLACK = 1e-12
_CREDIT_FOR_A_TIE = {"minoring": 0.0, "interpolation": 0.5, "majoring": 1.0}


class Points(NamedTuple):
    """A curve: the rates of predicting `score > threshold`, for ascending thresholds."""

    thresholds: ndarray
    fpr: ndarray
    tpr: ndarray
    precision: ndarray
    recall: ndarray


class Counts(NamedTuple):
    tp: ndarray
    fp: ndarray
    fn: ndarray
    tn: ndarray

    @property
    def recall(self) -> ndarray:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def precision(self) -> ndarray:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def specificity(self) -> ndarray:
        return _ratio(self.tn, self.tn + self.fp)

    @property
    def fpr(self) -> ndarray:
        return _ratio(self.fp, self.fp + self.tn)

    @property
    def sensitivity(self) -> ndarray:
        return self.recall


class Bins(NamedTuple):
    """The weight of negatives and positives in ascending bins."""

    negatives: ndarray
    positives: ndarray
    low: ndarray
    high: ndarray
    """A bin holds scores from `low` to `high`. They are equal if it holds a single score."""
    scores: ndarray | None
    """What ranks a sketch's bins, whose ranges may overlap. None on a grid."""

    @classmethod
    def of_table(cls, histogram: Histogram) -> Self:
        """Make a bin of each point in one of the histograms of `Sketch.tables()`."""
        weights = histogram.weights
        return cls(weights[0], weights[1], histogram.low, histogram.high, histogram.scores)

    @classmethod
    def of_grid(cls, weights: ndarray, edges: ndarray) -> Self:
        """Make bins from weights of shape (bins, 2). The outer edges lie beyond every score."""
        return cls(weights[:, 0], weights[:, 1], edges[:-1], edges[1:], None)

    @property
    def thresholds(self) -> ndarray:
        """A threshold below all bins, one between each two neighbours, and one above all."""
        if self.scores is None:
            return np.concatenate([self.low[:1], self.high])
        tops = np.maximum(self.high, self.scores)
        # The next bin may lie inside this one's range, and must still be above the threshold.
        np.copyto(tops[:-1], self.scores[:-1], where=tops[:-1] >= self.scores[1:])
        return np.concatenate([[-np.inf], tops])

    def counts(self) -> Counts:
        """The true and false positives and negatives at each of `thresholds`."""
        negatives, positives = self.negatives, self.positives
        return Counts(_above(positives), _above(negatives), _below(positives), _below(negatives))


def _ratio(top: ndarray, bottom: ndarray) -> ndarray:
    """The quotient, or 0 where `bottom` is 0."""
    quotient: ndarray = np.divide(top, bottom, out=np.zeros(len(bottom)), where=bottom != 0)
    return quotient


def _dot(a: ndarray, b: ndarray) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would wake its threads for this.


def _below(weights: ndarray) -> ndarray:
    sums = np.zeros(len(weights) + 1)
    np.add.accumulate(weights, out=sums[1:])
    return sums


def _above(weights: ndarray) -> ndarray:
    return _below(weights[::-1])[::-1]


def _heights(y: ndarray, method: str) -> ndarray:
    if method == "interpolation":
        heights: ndarray = (y[:-1] + y[1:]) / 2
    else:
        heights = (np.minimum if method == "minoring" else np.maximum)(y[:-1], y[1:])
    return heights


def roc_area(bins: Bins, method: str) -> float:
    """The area under the ROC curve. It is NaN unless there are both negatives and positives."""
    tn, positives = _below(bins.negatives), float(bins.positives.sum())
    if not (tn[-1] and positives):
        return np.nan
    if method != "interpolation":
        recall = _above(bins.positives) / positives
        return _dot(_heights(recall, method), bins.negatives) / float(tn[-1])
    tn /= tn[-1]
    return (_dot(tn[:-1], bins.positives) + _dot(tn[1:], bins.positives)) / 2 / positives


def roc_error_bound(bins: Bins, method: str) -> float:
    """How far `roc_area` can be from that of the rows, if no weight is negative."""
    negatives, positives = float(bins.negatives.sum()), float(bins.positives.sum())
    if not (negatives and positives):
        return np.nan
    is_mixed = bins.low != bins.high
    if not is_mixed.any():
        return 0.0
    if bins.scores is None:
        # Only the pairs that share a bin can be ranked wrongly. Interpolation gives each a half.
        unordered = _dot(bins.positives * is_mixed / positives, bins.negatives) / negatives
        return unordered / (2 if method == "interpolation" else 1)

    def area_with(negatives_at: ndarray, positives_at: ndarray) -> float:
        order = negatives_at.argsort(kind="stable")
        ascending, below = negatives_at.take(order), _below(bins.negatives.take(order)) / negatives
        beaten = below.take(ascending.searchsorted(positives_at, "left"))
        tied = below.take(ascending.searchsorted(positives_at, "right")) - beaten
        return _dot(beaten + _CREDIT_FOR_A_TIE[method] * tied, bins.positives) / positives

    area = roc_area(bins, method)
    return max(area_with(bins.low, bins.high) - area, area - area_with(bins.high, bins.low), 0.0)


def pr_area(bins: Bins, method: str) -> float:
    """The area under the precision-recall curve. It is NaN without positives."""
    tp, predicted = _above(bins.positives), _above(bins.positives + bins.negatives)
    if not tp[0]:
        return np.nan
    if method != "interpolation":
        return _dot(_heights(_ratio(tp, predicted), method), bins.positives) / float(tp[0])
    # Across a bin the counts grow linearly and precision does not (Davis and Goadrich, 2006).
    width, before = (bins.positives + bins.negatives).clip(0), predicted[1:]
    slope = _ratio(bins.positives, width)
    growth = np.log1p(_ratio(width, before.clip(0)))
    area = _dot(bins.positives + (tp[1:] - slope * before) * growth, slope)
    return area / float(tp[0]) if tp[0] > 0 else 0.0


def prgain_area(bins: Bins, method: str) -> float:
    """Precision gain against recall gain (Flach and Kull, 2015). NaN without positives."""
    tp, fp, fn, _ = bins.counts()
    if not tp[0]:
        return np.nan
    odds = tp[0] / fp[0] if fp[0] else 0.0
    recall_gain = np.where(tp == 0, 0, 1 - odds * _ratio(fn, tp)).clip(0)
    return _dot(_heights(1 - odds * _ratio(fp, tp), method), -np.diff(recall_gain))


def average_precision(bins: Bins) -> float:
    """The mean, over positives, of the precision at their own score. NaN without positives.

    A grid's bin counts as a tie. A sketch's counts as its scores in random order.
    """
    weights = bins.positives + bins.negatives
    tp, predicted = _above(bins.positives)[:-1], _above(weights)[:-1]
    if not (len(tp) and (all_positives := float(tp[0]))):
        return np.nan
    is_mixed = bins.low != bins.high
    if bins.scores is not None and is_mixed.any():
        # On average, half of the other weight in a positive's bin lies below it. The weight of
        # that one positive is estimated from the positives that have a bin to themselves.
        lone = bins.positives[~is_mixed & (bins.positives > 0)]
        own = np.minimum(np.quantile(lone, 0.9) if len(lone) else 0, bins.positives)
        tp = tp - is_mixed * (bins.positives - own) / 2
        predicted = predicted - is_mixed * (weights - own) / 2
    return _dot(_ratio(tp, predicted), bins.positives) / all_positives


def areas(curves: Sequence[Bins], area: Callable[[Bins], float]) -> ndarray:
    """The area under each label's curve, or NaN where it is undefined."""
    return np.array([area(bins) for bins in curves], np.float64)


def mean_area(
    curves: Sequence[Bins],
    area: Callable[[Bins], float],
    undefined: float,
    label_weights: Sequence[float] | None = None,
) -> float:
    """The weighted mean of the labels' areas that are not NaN.

    If all are NaN, it is `undefined`, or 0 if there have been no rows.
    """
    weights = label_weights or [1.0] * len(curves)
    found = [(area(bins), weight) for bins, weight in zip(curves, weights, strict=False)]
    defined = [(value, weight) for value, weight in found if not math.isnan(value)]
    if not defined:
        return undefined if any(b.negatives.any() or b.positives.any() for b in curves) else 0.0
    total = math.fsum(weight for _, weight in defined)
    return math.fsum(value * weight for value, weight in defined) / total if total else 0.0


def best_threshold(thresholds: ndarray, counts: Counts, criterion: str) -> float:
    """The lowest threshold with the highest `"f1"` or `"youden"`."""
    tp, fp, fn, _ = counts
    merit = _ratio(2 * tp, 2 * tp + fp + fn) if criterion == "f1" else counts.recall - counts.fpr
    return float(thresholds[merit.argmax()])


def operating_point(
    thresholds: ndarray, maximised: ndarray, constrained: ndarray, target: float
) -> tuple[float, float]:
    """The highest rate where another reaches `target`, and its threshold; 0 and infinity if none.

    Of equally good points it takes the one that is best in the constrained rate.
    """
    is_feasible = constrained >= target - _SLACK
    if not is_feasible.any():
        return 0.0, np.inf
    values = np.where(is_feasible, maximised, -np.inf)
    ties = np.flatnonzero(values >= values.max() - _SLACK)
    best = ties[constrained[ties].argmax()]
    return max(float(values[best]), 0.0), float(thresholds[best])
