"""Metrics that count decisions: at thresholds, per class, or in a confusion matrix."""

import numpy as np

from .common import (
    as_rows,
    descending,
    divide,
    mean,
    mean_of_defined,
    one_hot,
    probabilities,
    row_weights,
    spread,
)


def _decided(y, p, w, threshold, top_k=None, from_logits=False):
    """Which entries are true, which are predicted, and what each weighs."""
    w, predicted = spread(w, p.shape), np.ones(p.shape, bool)
    if threshold is not None:
        predicted &= probabilities(y, p, from_logits) > threshold
    if top_k:
        predicted &= one_hot(
            descending(np.where(w != 0, p, -np.inf))[..., :top_k], p.shape[-1]
        ).any(-2)
    return as_rows(y, p) == 1, predicted, w


def _outcomes(actual, predicted, w, axis=None):
    cells = actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted
    return [(cell * w).sum(axis) for cell in cells]


def _at_thresholds(y, p, w, thresholds=None, top_k=None, class_id=None, from_logits=False):
    cuts = [None if top_k else 0.5] if thresholds is None else np.atleast_1d(thresholds)
    column = ... if class_id is None else (..., class_id)
    decisions = (_decided(y, p, w, cut, top_k, from_logits) for cut in cuts)
    return np.squeeze([_outcomes(*(x[column] for x in each)) for each in decisions]).T


def count(outcome):
    index = ["tp", "fp", "fn", "tn"].index(outcome)
    return lambda y, p, w, **options: _at_thresholds(y, p, w, **options)[index]


def _pairs(y, p, w, from_logits=False, threshold=0.5):
    """A true class, a predicted class and a weight for each position."""
    if p.dtype.kind == "f" and p.ndim == 1:
        p = (probabilities(y, p, from_logits) > threshold).astype(int)
    elif p.dtype.kind == "f":
        p = p.argmax(-1)
    y = y.argmax(-1) if y.ndim > p.ndim else y
    return y.ravel(), p.ravel(), spread(w, p.shape).ravel()


def _per_class(fraction, y, p, w, average, threshold, top_k=None, **options):
    from_logits, undefined = options.get("from_logits"), options.get("zero_division", 0.0)
    if p.dtype.kind == "f" and p.ndim > 1:
        top_k = 1 if threshold is None and not top_k else top_k
        decisions = _decided(y, p, w, threshold, top_k, from_logits)
        actual, predicted, w = (x.reshape(-1, p.shape[-1]) for x in decisions)
    else:
        y, p, w = _pairs(y, p, w, from_logits, 0.5 if threshold is None else threshold)
        classes = options.get("num_classes") or max(y.max(), p.max(), 1) + 1
        actual, predicted, w = one_hot(y, classes), one_hot(p, classes), w[:, None]
    if average == "samples":
        scores = divide(*fraction(*_outcomes(actual, predicted, w != 0, 1)), undefined)
        return mean_of_defined(scores, row_weights(w), undefined)
    found = np.array(_outcomes(actual, predicted, w, 0))[:, options.get("target_class_ids", ...)]
    tp, fp, fn, tn = found[:, found[:3].any(0)].sum(1) if average == "micro" else found
    scores = divide(*fraction(tp, fp, fn, tn), undefined)
    if average in (None, "none", "micro"):
        return scores
    return mean_of_defined(scores, tp + fn if average == "weighted" else tp + fp + fn > 0)


def _rate(fraction):
    def reference(y, p, w, thresholds=None, average=None, zero_division=0.0, **options):
        if average:
            options["zero_division"] = zero_division
            return _per_class(fraction, y, p, w, average, thresholds, **options)
        return divide(*fraction(*_at_thresholds(y, p, w, thresholds, **options)), zero_division)

    return reference


precision = _rate(lambda tp, fp, fn, tn: (tp, tp + fp))
recall = _rate(lambda tp, fp, fn, tn: (tp, tp + fn))
specificity = _rate(lambda tp, fp, fn, tn: (tn, tn + fp))


def f_score(y, p, w, average=None, beta=1.0, threshold=None, **options):
    def fraction(tp, fp, fn, tn):
        return (1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp

    if p.dtype.kind == "f" and p.ndim == 1:
        return _per_class(fraction, y, p, w, None, threshold, **options)[1]
    return _per_class(fraction, y, p, w, average, threshold, **options)


def subset_accuracy(y, p, w, threshold=0.5, from_logits=False):
    actual, predicted, w = _decided(y, p, w, threshold, None, from_logits)
    return mean(((actual == predicted) | (w == 0)).all(-1), row_weights(w))


def confusion_matrix(y, p, w, num_classes, from_logits=False):
    y, p, w = _pairs(y, p, w, from_logits)
    matrix = np.zeros((num_classes, num_classes))
    np.add.at(matrix, (y, p), w)
    return matrix


def balanced_accuracy(y, p, w, **options):
    matrix = confusion_matrix(y, p, w, **options)
    return np.nanmean(divide(matrix.diagonal(), matrix.sum(1), np.nan))


def matthews_correlation(y, p, w, **options):
    matrix = confusion_matrix(y, p, w, **options)
    actual, predicted, total = matrix.sum(1), matrix.sum(0), matrix.sum()
    variances = (total**2 - actual @ actual) * (total**2 - predicted @ predicted)
    return (matrix.trace() * total - actual @ predicted) / np.sqrt(variances)


def cohen_kappa(y, p, w, weights=None, **options):
    matrix = confusion_matrix(y, p, w, **options)
    gap = abs(np.subtract.outer(*[np.arange(len(matrix), dtype=float)] * 2))
    cost = gap**2 if weights == "quadratic" else gap if weights else np.sign(gap)
    return 1 - np.vdot(cost, matrix) / (matrix.sum(1) @ cost @ matrix.sum(0) / matrix.sum())


def iou(y, p, w, num_classes, target_class_ids=..., sparse_y_true=True, sparse_y_pred=True):
    matrix = confusion_matrix(y, p, w, num_classes)
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return mean_of_defined(divide(matrix.diagonal(), union, np.nan)[target_class_ids], 1)


def binary_iou(y, p, w, target_class_ids=(0, 1), threshold=0.5, from_logits=False):
    predicted = (probabilities(y, p, from_logits) >= threshold).astype(int)
    return iou(y, predicted, w, 2, list(target_class_ids))


def dice_score(y, p, w, num_classes=None, per_image=False, threshold=0.5, from_logits=False):
    images = len(y)
    if num_classes:
        y, p, w = _pairs(y, p, w, from_logits, threshold)
        actual, predicted = one_hot(y, num_classes), one_hot(p, num_classes)
    else:
        actual, predicted, w = _decided(y, p, w, threshold, None, from_logits)
    w = w.reshape(images if per_image else 1, -1, 1)
    actual, predicted = (x.reshape(*w.shape[:2], -1) for x in (actual, predicted))
    tp, fp, fn, _ = _outcomes(actual, predicted, w, 1)
    scores, is_present = divide(2 * tp, 2 * tp + fp + fn), tp + fp + fn > 0
    by_image = divide(scores.sum(1), is_present.sum(1), np.nan)
    return mean_of_defined(by_image, row_weights(w[..., 0]))
