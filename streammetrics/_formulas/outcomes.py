"""Measures that count right and wrong predictions: at thresholds, by class and by sample."""

import math
from typing import NamedTuple

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds, Cells
from streammetrics._formulas.thresholds import Cutoffs, log_odds
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.samples import Samples

MOST_CLASSES = (1 << 30) // 24
"""The number of classes whose three counts fill the 1 GiB that a state may take."""


class Classes(NamedTuple):
    """How samples name one true and one predicted class."""

    size: int | None
    """The number of classes, or None if it follows from the largest id."""
    cutoffs: Cutoffs | None = None
    """Applies to one score per sample. Without it, a prediction is a class id or a row."""
    may_be_ids: bool = False
    """Whether a prediction beyond 1 is a class id all the same."""

    def of(self, samples: Samples) -> tuple[Array, Array]:
        xp, y, p = samples.xp, samples.y, samples.p
        limit = self.size or MOST_CLASSES
        actual = xp.row_argmax(y) if y.ndim == 2 else xp.ids(y, limit)
        if p.ndim == 2:
            return actual, xp.row_argmax(p)
        if self.cutoffs is None:
            return actual, xp.ids(p, limit)
        is_above = xp.ids(self.cutoffs.above(xp, p), 2)
        return actual, xp.where(p >= 2, xp.ids(p, limit), is_above) if self.may_be_ids else is_above


def confusion(samples: Samples, classes: Classes) -> tuple[Array | Cells, ...]:
    """A flat table with a row per true class."""
    assert classes.size is not None
    actual, predicted = classes.of(samples)
    return (samples.table(actual * classes.size + predicted, classes.size**2),)


def pair_outcomes(samples: Samples, classes: Classes) -> tuple[Array | Cells, ...]:
    """True positives, false positives and false negatives of each class."""
    actual, predicted = classes.of(samples)
    is_miss, size = actual != predicted, classes.size
    return tuple(
        samples.table(places, size, amounts)
        for places, amounts in ((actual, ~is_miss), (predicted, is_miss), (actual, is_miss))
    )


def as_columns(samples: Samples, is_softmax: bool) -> Samples:
    """Each class against the rest: labels as bools, in rows like the scores."""
    xp, y, p = samples.xp, samples.y, samples.p
    if y.ndim == p.ndim:
        return samples.changed(xp.is_one(y), p, samples.weights)
    is_actual = xp.columns(p) == xp.ids(y, p.shape[-1])[..., None]
    scores = log_odds(xp, _without_masked(samples, p)) if is_softmax else p
    return samples.changed(is_actual, scores, samples.weights)


def one_column(samples: Samples, class_id: int | None, is_softmax: bool) -> Samples:
    """One class against the rest, or without a `class_id` all elements."""
    xp, weights = samples.xp, samples.weights
    if class_id is None or samples.y.ndim == 2 or is_softmax:
        samples = as_columns(samples, is_softmax)
    if class_id is None:
        return samples
    y = samples.y == class_id if samples.y.ndim == 1 else xp.column(samples.y, class_id)
    if weights is not None and weights.ndim == 2:
        weights = xp.column(weights, class_id)
    return samples.changed(y, xp.column(samples.p, class_id), weights)


def _without_masked(samples: Samples, scores: Array) -> Array:
    xp, weights = samples.xp, samples.weights
    if weights is None or weights.ndim == 1:
        return scores
    return xp.where(xp.nonzero(weights), xp.floats(scores), -math.inf)


def at_thresholds(
    samples: Samples, cutoffs: Cutoffs, class_id: int | None = None, is_softmax: bool = False
) -> tuple[Array, ...]:
    """True positives, false positives, false negatives and true negatives at one threshold."""
    xp, samples = samples.xp, one_column(samples, class_id, is_softmax)
    return xp.crosstab(samples.y, cutoffs.above(xp, samples.p), samples.weights)


def at_or_above(samples: Samples, cutoffs: Cutoffs) -> tuple[Array, ...]:
    xp = samples.xp
    return xp.crosstab(xp.is_one(samples.y), cutoffs.above(xp, samples.p, True), samples.weights)


def between_thresholds(
    samples: Samples, cutoffs: Cutoffs, by_column: bool = False
) -> Array | Cells:
    """The weight of negatives and positives in each bin: a flat (columns, bins, 2) table."""
    xp, size = samples.xp, 2 * len(cutoffs.thresholds) + 2
    bins = cutoffs.bins(xp, samples.p)
    places = bins + bins + xp.cast(samples.y, bins.dtype)
    if by_column and places.ndim == 2:
        places, size = places + xp.columns(places) * size, size * places.shape[-1]
    return samples.table(places, size)


class Selection(NamedTuple):
    """Which classes a row of scores predicts: those among its best `k` that also pass `cutoffs`.

    With neither it predicts its best class or, beside label rows, the 1s of a row of 0s and 1s.
    """

    k: int | None = None
    cutoffs: Cutoffs | None = None
    is_softmax: bool = False
    counts_negatives: bool = False
    """Whether `outcomes` gives the true negatives too."""

    @property
    def takes_best(self) -> bool:
        return self.k is None and self.cutoffs is None

    def outcomes(self, samples: Samples) -> list[Array]:
        """Rows of bools that mark the true positives, false positives and false negatives."""
        is_actual, is_predicted = self.of(samples)
        masks = [is_actual & is_predicted, ~is_actual & is_predicted, is_actual & ~is_predicted]
        return [*masks, ~(is_actual | is_predicted)] if self.counts_negatives else masks

    def of(self, samples: Samples) -> tuple[Array, Array]:
        """Rows of bools: the actual classes, and the predicted ones."""
        xp, scores = samples.xp, _without_masked(samples, samples.p)
        columns = as_columns(samples, self.is_softmax)
        is_predicted = None if self.cutoffs is None else self.cutoffs.above(xp, columns.p)
        if self.k is not None or is_predicted is None:
            is_top = _is_among_top(xp, scores, min(self.k or 1, scores.shape[-1]))
            is_predicted = is_top if is_predicted is None else is_predicted & is_top
        if self.takes_best and samples.y.ndim == 2:
            is_set = _is_set(xp, scores)[..., None]
            is_predicted = (is_set & (scores == 1)) | (~is_set & is_predicted)
        return columns.y, is_predicted


def _is_among_top(xp: Backend, scores: Array, k: int) -> Array:
    """Ties go to the lowest index."""
    if k == 1:
        return xp.columns(scores) == xp.row_argmax(scores)[..., None]
    scores = xp.floats(scores)
    return xp.is_among_top(scores, xp.column(xp.top_values(scores, k), k - 1)[..., None], k)


def _is_set(xp: Backend, scores: Array) -> Array:
    return xp.row_count((scores != 0) & (scores != 1) & (xp.floats(scores) != -math.inf)) == 0


def _labels_beside_scores(xp: Backend, y: Array, p: Array) -> Array:
    return xp.where(_is_set(xp, p), 1, xp.row_count(y == 1))


ONE_LABEL_BESIDE_SCORES = Rule(
    "y_true",
    "mark exactly one class in each row, since a row of scores predicts only its best class",
    "one_label",
    Bounds(1, 1),
    _labels_beside_scores,
    "row{s} with {values} ones",
)


def _stray_scores(xp: Backend, y: Array, p: Array) -> Array:
    """0 for a class id, and for a probability beside a binary label; else the score itself."""
    is_fine = ((xp.floor(p) == p) & (p >= 0)) | ((p > -1e-5) & (p < 1 + 1e-5) & (y <= 1))
    return xp.where(is_fine, 0.0, p)


IDS_OR_PROBABILITIES = Rule(
    "y_pred",
    "hold class ids, or for two classes lie in [0, 1]",
    "logits",
    Bounds(0, 0),
    _stray_scores,
)


def column_outcomes(samples: Samples, selection: Selection) -> tuple[Array, ...]:
    """True positives, false positives and false negatives of each column."""
    return tuple(map(samples.total, selection.outcomes(samples)))


def row_outcomes(samples: Samples, selection: Selection) -> list[Array]:
    """True positives, false positives and false negatives of each row."""
    xp, masks = samples.xp, selection.outcomes(samples)
    if samples.weights is not None and samples.weights.ndim == 2:
        is_kept = xp.nonzero(samples.weights)
        masks = [mask & is_kept for mask in masks]
    return [xp.wide(xp.row_count(mask)) for mask in masks]


def mean_of_ratios(
    samples: Samples, numerators: Array, denominators: Array, zero_division: float | None
) -> tuple[Array, Array]:
    """The weighted sum of the samples' ratios, and the sum of their weights.

    A ratio whose denominator is 0 counts as `zero_division`, or is skipped if that is None.
    """
    xp, weights, is_defined = samples.xp, samples.row_weights(), denominators != 0
    ratios = xp.where(is_defined, xp.ratio(numerators, denominators), zero_division or 0.0)
    if zero_division is None:
        return xp.total(ratios, weights), xp.total(is_defined, weights)
    return xp.total(ratios, weights), samples.changed(samples.y, samples.p, weights).weight()
