"""Scores that are read from per-class counts or from a confusion matrix."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY, Array

Rate = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From true positives, false positives and false negatives to a numerator and a denominator."""


def ratio(numerator: Any, denominator: Any, undefined: float = 0.0) -> Any:
    """Of numbers or NumPy arrays."""
    if isinstance(denominator, float | int) and isinstance(numerator, float | int):
        return numerator / denominator if denominator else undefined
    return np.where(denominator == 0, undefined, NUMPY.ratio(numerator, np.asarray(denominator)))


def precision(tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
    return tp, tp + fp


def recall(tp: Array, fp: Array, fn: Array) -> tuple[Array, Array]:
    return tp, tp + fn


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
    defined: ndarray = np.any(counts, 0)
    defined[[label for label in ignored if 0 <= label < len(defined)]] = False
    return defined


def averaged(
    rate: Rate,
    counts: Sequence[ndarray],
    average: str,
    ignored: Sequence[int],
    zero_division: float = 0.0,
) -> float:
    """Over the classes that are defined, and whose rate is not NaN."""
    tp, fp, fn = (count[is_defined(counts, ignored)] for count in counts)
    if average == "micro":
        return float(ratio(*rate(tp.sum(), fp.sum(), fn.sum()), zero_division))
    scores = ratio(*rate(tp, fp, fn), zero_division)
    weights = np.where(np.isnan(scores), 0, tp + fn if average == "weighted" else 1)
    return float(ratio(np.nansum(scores * weights), float(weights.sum()), zero_division))


def mean_where_defined(scores: ndarray) -> float:
    scores = scores[~np.isnan(scores)]
    return float(scores.mean()) if len(scores) else 0.0


def matthews_correlation(tp: ndarray, fp: ndarray, fn: ndarray) -> float:
    actual, predicted = tp + fn, tp + fp
    # Each class against the rest, which cancels less than squares of the total do.
    other_actual, other_predicted = actual.sum() - actual, predicted.sum() - predicted
    covariance = (tp * other_actual - fp * actual).sum()
    variances = (actual * other_actual).sum() * (predicted * other_predicted).sum()
    return float(covariance / np.sqrt(variances)) if variances > 0 else 0.0


def cohen_kappa(matrix: ndarray, weights: str | None) -> float:
    """NaN if labels and predictions are all one class, since chance then explains everything."""
    if not matrix.sum():
        return 0.0
    classes = np.arange(len(matrix))
    gap = abs(classes[:, None] - classes)
    cost = {None: gap > 0, "linear": gap, "quadratic": gap**2}[weights]
    by_chance = np.einsum("i,ij,j", matrix.sum(1), cost, matrix.sum(0)) / matrix.sum()
    return float(ratio(by_chance - (cost * matrix).sum(), by_chance, np.nan))
