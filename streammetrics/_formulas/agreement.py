"""Scores that are read from per-class counts or from a confusion matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core.ops import ratio

Score = Callable[[Any, Any, Any], Any]
"""A function of true positives, false positives and false negatives."""


def precision(tp: Any, fp: Any, fn: Any) -> Any:
    return ratio(tp, tp + fp)


def recall(tp: Any, fp: Any, fn: Any) -> Any:
    return ratio(tp, tp + fn)


def f_beta(tp: Any, fp: Any, fn: Any, beta: float = 1.0) -> Any:
    return ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)


def jaccard(tp: Any, fp: Any, fn: Any) -> Any:
    return ratio(tp, tp + fp + fn)


def outcomes(matrix: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """True positives, false positives and false negatives of each class. Rows are true classes."""
    tp = matrix.diagonal()
    return tp, matrix.sum(0) - tp, matrix.sum(1) - tp


def is_defined(tp: ndarray, fp: ndarray, fn: ndarray, ignore_class: int | None) -> ndarray:
    """The classes that occur as a label or as a prediction, and are not ignored."""
    defined: ndarray = (tp != 0) | (fp != 0) | (fn != 0)
    if ignore_class is not None and 0 <= ignore_class < len(defined):
        defined[ignore_class] = False
    return defined


def averaged(
    score: Score, tp: ndarray, fp: ndarray, fn: ndarray, average: str, ignore_class: int | None
) -> float:
    defined = is_defined(tp, fp, fn, ignore_class)
    tp, fp, fn = tp[defined], fp[defined], fn[defined]
    if average == "micro":
        return float(score(tp.sum(), fp.sum(), fn.sum()))
    weights = tp + fn if average == "weighted" else np.ones(len(tp))
    return float(ratio((score(tp, fp, fn) * weights).sum(), weights.sum()))


def matthews_correlation(tp: ndarray, fp: ndarray, fn: ndarray) -> float:
    actual, predicted = tp + fn, tp + fp
    # Each class against the rest, which cancels less than squares of the total do.
    other_actual, other_predicted = actual.sum() - actual, predicted.sum() - predicted
    covariance = (tp * other_actual - fp * actual).sum()
    variances = (actual * other_actual).sum() * (predicted * other_predicted).sum()
    return float(covariance / np.sqrt(variances)) if variances > 0 else 0.0


def cohen_kappa(matrix: ndarray, weights: str | None) -> float:
    if not matrix.sum():
        return 0.0
    classes = np.arange(len(matrix))
    gap = abs(classes[:, None] - classes)
    cost = {None: gap > 0, "linear": gap, "quadratic": gap**2}[weights]
    by_chance = np.einsum("i,ij,j", matrix.sum(1), cost, matrix.sum(0)) / matrix.sum()
    return float(ratio(by_chance - (cost * matrix).sum(), by_chance))
