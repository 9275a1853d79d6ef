"""How alike two vectors are."""

from streammetrics._core.libraries import Array, Namespace
from streammetrics._core.ops import clip, ratio
from streammetrics._core.sums import row_dot, row_sum
from streammetrics._formulas.formula import EPSILON, formula


def _cosine(xp: Namespace, y: Array, p: Array) -> Array:
    y_norm, p_norm = (xp.sqrt(clip(row_dot(x, x), EPSILON**2)) for x in (y, p))
    return row_dot(y, p) / (y_norm * p_norm)


cosine = formula("vectors", float64=True)(_cosine)


@formula("vectors", float64=True)
def cosine_similarity(xp: Namespace, y: Array, p: Array) -> Array:
    """Negated, so that training lowers it."""
    return -_cosine(xp, y, p)


def pearson(y_variance: Array, p_variance: Array, covariance: Array, mean_gap: Array) -> Array:
    return covariance / (y_variance**0.5 * p_variance**0.5)


def concordance(y_variance: Array, p_variance: Array, covariance: Array, mean_gap: Array) -> Array:
    return ratio(2 * covariance, y_variance + p_variance + mean_gap**2)


def _row_moments(y: Array, p: Array) -> tuple[Array, Array, Array, Array]:
    n = y.shape[-1]
    y_mean, p_mean = row_sum(y) / n, row_sum(p) / n
    y, p = y - y_mean[..., None], p - p_mean[..., None]
    return row_dot(y, y) / n, row_dot(p, p) / n, row_dot(y, p) / n, y_mean - p_mean


@formula("vectors", float64=True)
def pearson_correlation(xp: Namespace, y: Array, p: Array) -> Array:
    return pearson(*_row_moments(y, p))


@formula("vectors", float64=True)
def concordance_correlation(xp: Namespace, y: Array, p: Array) -> Array:
    y_variance, *others = _row_moments(y, p)
    return concordance(y_variance + EPSILON, *others)
