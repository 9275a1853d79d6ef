"""Dice and Tversky: losses on sums over whole masks."""

from streammetrics._core.libraries import Array, Namespace
from streammetrics._formulas.formula import EPSILON

Axes = int | tuple[int, ...] | None


def _overlap(
    xp: Namespace, y: Array, p: Array, weights: Array | None, axis: Axes
) -> tuple[Array, Array, Array]:
    """The soft counts of true positives, false positives and false negatives."""
    both = y * p
    parts = both, p - both, y - both
    tp, fp, fn = (xp.sum(x if weights is None else x * weights, axis=axis) for x in parts)
    return tp, fp, fn


def dice(xp: Namespace, y: Array, p: Array, weights: Array | None, axis: Axes) -> Array:
    tp, fp, fn = _overlap(xp, y, p, weights, axis)
    return (fp + fn + EPSILON) / (2 * tp + fp + fn + EPSILON)


def tversky(
    xp: Namespace, y: Array, p: Array, weights: Array | None, axis: Axes, alpha: float, beta: float
) -> Array:
    tp, fp, fn = _overlap(xp, y, p, weights, axis)
    errors = alpha * fp + beta * fn + EPSILON
    return errors / (tp + errors)
