"""Circle loss (Sun et al., 2020), on pairs of embeddings."""

from streammetrics._backends import Array, Backend


def _log_sum_exp(xp: Backend, x: Array, is_counted: Array) -> Array:
    # A finite filler: -inf would give a row without any pair a NaN gradient.
    x = xp.where(is_counted, x, -1e30)
    top = xp.row_max(x)
    return top + xp.log(xp.sum(xp.exp(x - top[:, None]), -1))


def circle(
    xp: Backend,
    anchors: Array,
    references: Array,
    is_positive: Array,
    is_negative: Array,
    gamma: float,
    margin: float,
) -> Array:
    """The loss of each anchor. It is 0 for one that lacks a positive or a negative pair."""
    distance = xp.clip(1 - xp.inner_products(anchors, references), 0.0)
    pull = gamma * xp.clip(distance + margin, 0.0) * (distance - margin)
    push = gamma * xp.clip(1 + margin - distance, 0.0) * (1 - margin - distance)
    exponent = _log_sum_exp(xp, pull, is_positive) + _log_sum_exp(xp, push, is_negative)
    return xp.logaddexp(exponent, xp.zeros_like(exponent))
