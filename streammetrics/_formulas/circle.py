"""Circle loss (Sun et al., 2020), on pairs of embeddings."""

from streammetrics._core.libraries import Array, Namespace
from streammetrics._core.ops import clip, inner_products


def _log_sum_exp(xp: Namespace, x: Array, is_counted: Array) -> Array:
    # A finite filler: -inf would give a row without any pair a NaN gradient.
    x = xp.where(is_counted, x, -1e30)
    top = xp.max(x, axis=-1, keepdims=True)
    return top[:, 0] + xp.log(xp.sum(xp.exp(x - top), axis=-1))


def circle(
    xp: Namespace,
    anchors: Array,
    references: Array,
    is_positive: Array,
    is_negative: Array,
    gamma: float,
    margin: float,
) -> Array:
    """The loss of each anchor. It is 0 for one that lacks a positive or a negative pair."""
    distance = clip(1 - inner_products(anchors, references), 0.0)
    pull = gamma * clip(distance + margin, 0.0) * (distance - margin)
    push = gamma * clip(1 + margin - distance, 0.0) * (1 - margin - distance)
    exponent = _log_sum_exp(xp, pull, is_positive) + _log_sum_exp(xp, push, is_negative)
    return xp.logaddexp(exponent, xp.zeros_like(exponent))
