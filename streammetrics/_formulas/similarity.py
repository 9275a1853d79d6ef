"""How alike two vectors are."""

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import EPSILON, formula


def _cosine(xp: Backend, y: Array, p: Array) -> Array:
    y_norm, p_norm = (xp.sqrt(xp.clip(xp.row_dot(x, x), EPSILON**2)) for x in (y, p))
    return xp.row_dot(y, p) / (y_norm * p_norm)


cosine = formula("vectors", types="float64")(_cosine)


@formula("vectors", types="float64")
def cosine_similarity(xp: Backend, y: Array, p: Array) -> Array:
    """Minus the cosine of the angle between two vectors, so that training lowers it."""
    return -_cosine(xp, y, p)


def pearson(
    xp: Backend, y_variance: Array, p_variance: Array, covariance: Array, mean_gap: Array
) -> Array:
    return covariance / (xp.sqrt(y_variance) * xp.sqrt(p_variance))


def concordance(
    xp: Backend, y_variance: Array, p_variance: Array, covariance: Array, mean_gap: Array
) -> Array:
    return xp.ratio(2 * covariance, y_variance + p_variance + mean_gap * mean_gap)


def _row_moments(xp: Backend, y: Array, p: Array) -> tuple[Array, Array, Array, Array]:
    n = xp.width(p)
    y_mean, p_mean = xp.row_sum(y) / n, xp.row_sum(p) / n
    y, p = y - y_mean[..., None], p - p_mean[..., None]
    return xp.row_dot(y, y) / n, xp.row_dot(p, p) / n, xp.row_dot(y, p) / n, y_mean - p_mean


@formula("vectors", types="float64")
def pearson_correlation(xp: Backend, y: Array, p: Array) -> Array:
    return pearson(xp, *_row_moments(xp, y, p))


@formula("vectors", types="float64")
def concordance_correlation(xp: Backend, y: Array, p: Array) -> Array:
    y_variance, *others = _row_moments(xp, y, p)
    return concordance(xp, y_variance + EPSILON, *others)
