"""Everything that is read from a histogram of scores, whether on a grid or adaptive."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._core.libraries import Array
from streammetrics._core.ops import ratio
from streammetrics._core.sums import total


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
    def recall(self) -> Array:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def precision(self) -> Array:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def specificity(self) -> Array:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def fpr(self) -> Array:
        return ratio(self.fp, self.fp + self.tn)

    @property
    def sensitivity(self) -> Array:
        return self.recall


class Bins(NamedTuple):
    """The weight of negatives and positives in ascending bins."""

    negatives: ndarray
    positives: ndarray
    low: ndarray
    high: ndarray
    """A bin holds scores from `low` to `high`. They are equal if it holds a single score."""
    floor: float
    """A threshold below every score."""

    @property
    def thresholds(self) -> ndarray:
        """One more than there are bins: below all, between neighbours, and above all."""
        return np.concatenate([[self.floor], self.high])

    def counts(self) -> Counts:
        """At each of `thresholds`."""
        negatives, positives = self.negatives, self.positives
        return Counts(_above(positives), _above(negatives), _below(positives), _below(negatives))


def _below(weights: ndarray) -> ndarray:
    sums = np.zeros(len(weights) + 1)
    np.cumsum(weights, out=sums[1:])
    return sums


def _above(weights: ndarray) -> ndarray:
    return _below(weights[::-1])[::-1]


def _heights(y: ndarray, method: str) -> Array:
    if method == "interpolation":
        return (y[:-1] + y[1:]) / 2
    return (np.minimum if method == "minoring" else np.maximum)(y[:-1], y[1:])


def roc_area(bins: Bins, method: str) -> float:
    """NaN unless there are both negatives and positives."""
    tp, negatives = _above(bins.positives), total(bins.negatives)
    if not (tp[0] and negatives):
        return np.nan
    return total(_heights(tp / tp[0], method), bins.negatives) / negatives


def roc_error_bound(bins: Bins, method: str) -> float:
    """Only the pairs that share a bin can be ranked wrongly. Interpolation gives each a half."""
    pairs = total(bins.negatives) * total(bins.positives)
    unordered = total(bins.positives * (bins.low != bins.high), bins.negatives)
    return unordered / pairs / (2 if method == "interpolation" else 1) if pairs else np.nan


def pr_area(bins: Bins, method: str) -> float:
    """NaN without positives."""
    tp, predicted = _above(bins.positives), _above(bins.positives + bins.negatives)
    if not tp[0]:
        return np.nan
    if method != "interpolation":
        return total(_heights(ratio(tp, predicted), method), bins.positives) / float(tp[0])
    # Across a bin the counts grow linearly and precision does not (Davis and Goadrich, 2006).
    width, before = (bins.positives + bins.negatives).clip(0), predicted[1:]
    slope = ratio(bins.positives, width)
    growth = np.log1p(ratio(width, before.clip(0)))
    area = total(bins.positives + (tp[1:] - slope * before) * growth, slope)
    return area / float(tp[0]) if tp[0] > 0 else 0.0


def prgain_area(bins: Bins, method: str) -> float:
    """Precision gain against recall gain (Flach and Kull, 2015). NaN without positives."""
    tp, fp, fn, _ = bins.counts()
    if not tp[0]:
        return np.nan
    odds = ratio(float(tp[0]), float(fp[0]))
    recall_gain = np.where(tp == 0, 0, 1 - odds * ratio(fn, tp)).clip(0)
    return total(_heights(1 - odds * ratio(fp, tp), method), -np.diff(recall_gain))


def average_precision(bins: Bins, on_grid: bool) -> float:
    """The mean, over positives, of the precision at their own score. NaN without positives.

    A grid's bin counts as a tie. An adaptive bucket counts as its scores in random order.
    """
    weights = bins.positives + bins.negatives
    tp, predicted = _above(bins.positives)[:-1], _above(weights)[:-1]
    if not (len(tp) and (all_positives := float(tp[0]))):
        return np.nan
    is_mixed = bins.low != bins.high
    if not on_grid and is_mixed.any():
        # Half of a positive's bucket lies below it, itself aside. Lone scores bound its weight.
        lone = bins.positives[~is_mixed & (bins.positives > 0)]
        own = np.minimum(np.quantile(lone, 0.9) if len(lone) else 0, bins.positives)
        tp = tp - is_mixed * (bins.positives - own) / 2
        predicted = predicted - is_mixed * (weights - own) / 2
    return total(ratio(tp, predicted), bins.positives) / all_positives
