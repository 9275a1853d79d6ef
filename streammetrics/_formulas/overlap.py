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


def smoothed_dice(xp: Backend, tp: Array, fp: Array, fn: Array, smooth: float) -> Array:
    """`1 - (2 tp + smooth) / (2 tp + fp + fn + smooth)`, written so that nothing cancels."""
    return xp.ratio(fp + fn, 2 * tp + fp + fn + smooth)


def softmax(xp: Backend, logits: Array) -> Array:
    """The softmax over the last axis of an array with any number of axes."""
    shape = tuple(xp.length(logits, axis) for axis in range(logits.ndim))
    return xp.reshape(xp.exp(xp.log_softmax(xp.flat(logits, True))), shape)


def tversky(tp: Array, fp: Array, fn: Array, alpha: float, beta: float) -> Array:
    errors = alpha * fp + beta * fn + EPSILON
    return errors / (tp + errors)
