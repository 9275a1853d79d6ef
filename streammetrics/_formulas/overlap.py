"""Dice and Tversky: losses on sums over whole masks."""

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import EPSILON


def overlap(
    xp: Backend, y: Array, p: Array, weights: Array | None, axes: tuple[int, ...]
) -> list[Array]:
    """The soft counts of true positives, false positives and false negatives."""
    both = y * p
    return [xp.sum(x if weights is None else x * weights, axes) for x in (both, p - both, y - both)]


def dice(tp: Array, fp: Array, fn: Array) -> Array:
    return (fp + fn + EPSILON) / (2 * tp + fp + fn + EPSILON)


def tversky(tp: Array, fp: Array, fn: Array, alpha: float, beta: float) -> Array:
    errors = alpha * fp + beta * fn + EPSILON
    return errors / (tp + errors)
