"""Scores that are read from per-class counts or from a confusion matrix."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

from streammetrics._backends import NUMPY, Array

Rate = Callable[..., tuple[Array, Array]]
"""From true positives, false positives and false negatives to a numerator and a denominator.

A rate that needs the true negatives takes them last.
"""


def ratio(numerator: float | ndarray, denominator: float | ndarray, undefined: float = 0.0) -> Any:
    """Divide numbers or NumPy arrays. Where the denominator is 0, the result is `undefined`."""
    if isinstance(denominator, float | int) and isinstance(numerator, float | int):
        return numerator / denominator if denominator else undefined
    return np.where(denominator == 0, undefined, NUMPY.ratio(numerator, np.asarray(denominator)))


def precision(tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
    return tp, tp + fp


def recall(tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
    return tp, tp + fn


def specificity(tp: Array, fp: Array, fn: Array, tn: Array) -> tuple[Array, Array]:
    return tn, tn + fp


def f_beta(tp: Array, fp: Array, fn: Array, beta: float = 1.0) -> tuple[Array, Array]:
    share = 1 / (1 + beta**2)
    return tp, tp + (1 - share) * fn + share * fp


@functools.cache
def f_score(beta: float) -> Rate:
    """One function for each `beta`, so that measures that hold it compare equal."""
    return functools.partial(f_beta, beta=beta)


def jaccard(tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
    return tp, tp + fp + fn


def outcomes(matrix: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """True positives, false positives and false negatives of each class. Rows are true classes."""
    tp = matrix.diagonal()
    return tp, matrix.sum(0) - tp, matrix.sum(1) - tp


def is_defined(counts: Sequence[ndarray], ignored: Sequence[int]) -> ndarray:
    """The classes that occur as a label or as a prediction, and are not ignored."""
    defined: ndarray = np.any(counts[:3], 0)
    defined[[label for label in ignored if 0 <= label < len(defined)]] = False
    return defined


def targeted(values: ndarray, target_class_ids: Sequence[int] | None) -> ndarray:
    """The values of the target classes that have one, or of all classes if there is no target."""
    if not target_class_ids:
        return values
    return values[[label for label in target_class_ids if label < len(values)]]


def averaged(
    rate: Rate,
    counts: Sequence[ndarray],
    average: str,
    ignored: Sequence[int],
    zero_division: float = 0.0,
    target_class_ids: Sequence[int] | None = None,
) -> float:
    """The average over the target classes that are defined, and whose rate is not NaN."""
    is_kept = targeted(is_defined(counts, ignored), target_class_ids)
    counts = [targeted(count, target_class_ids)[is_kept] for count in counts]
    if average == "micro":
        return float(ratio(*rate(*(count.sum() for count in counts)), zero_division))
    scores, (tp, _, fn, *_) = ratio(*rate(*counts), zero_division), counts
    weights = np.where(np.isnan(scores), 0, tp + fn if average == "weighted" else 1)
    return float(ratio(np.nansum(scores * weights), float(weights.sum()), zero_division))


def mean_where_defined(scores: ndarray) -> float:
    scores = scores[~np.isnan(scores)]
    return float(scores.mean()) if len(scores) else 0.0


def of_other_classes(weights: ndarray) -> ndarray:
    """For each class, the sum of all the others.

    Subtracting a class from the total would lose the others if it is far heavier than they are.
    """
    others = np.zeros(len(weights))
    others[1:] += weights[:-1].cumsum()
    others[:-1] += weights[:0:-1].cumsum()[::-1]
    return others


def matthews_correlation(tp: ndarray, fp: ndarray, fn: ndarray) -> float:
    # Products of tiny weights would underflow. Scaling by a power of 2 changes no digit.
    _, exponent = np.frexp(np.abs([tp, fp, fn]).max(initial=0))
    tp, fp, fn = (np.ldexp(count, -exponent) for count in (tp, fp, fn))
    actual, predicted = tp + fn, tp + fp
    # Each class against the rest, which cancels less than squares of the total do.
    covariance = (tp * of_other_classes(actual) - fp * actual).sum()
    of_actual, of_predicted = ((x * of_other_classes(x)).sum() for x in (actual, predicted))
    if np.sign(of_actual) * np.sign(of_predicted) <= 0:
        return 0.0
    # In this order the two variances are never multiplied, and a perfect model scores exactly 1.
    return float(covariance / abs(of_actual) * np.sqrt(of_actual / of_predicted))


def cohen_kappa(matrix: ndarray, weights: str | None) -> float:
    """Cohen's kappa of a confusion matrix. It is NaN if labels and predictions are one class."""
    if not (total := matrix.sum()):
        return 0.0
    gap = abs(np.arange(1.0 - len(matrix), len(matrix)))
    by_gap = {None: np.sign(gap), "linear": gap, "quadratic": gap**2}[weights]
    # The cost of each cell depends only on its diagonal, so a view serves and takes no memory.
    cost = sliding_window_view(by_gap, len(matrix))[::-1]
    # Dividing first keeps the product of two tiny weights from underflowing.
    by_chance = np.einsum("i,ij,j", matrix.sum(1) / total, cost, matrix.sum(0))
    return float(ratio(by_chance - np.einsum("ij,ij", cost, matrix), by_chance, np.nan))
