"""Statistics of the whole stream."""

import numpy as np

from .common import mean, spread
from .formulas import EPSILON, crossentropy, metric, squared_error


def total(values, w):
    return (values * spread(w, values.shape)).sum()


def smallest(values, w):
    return values[w != 0].min()


def largest(values, w):
    return values[w != 0].max()


def quantile(values, w, q):
    """Midway between the first value that reaches the share `q`, and the first that passes it."""
    w = spread(w, values.shape)
    values, w = values[w != 0], w[w != 0]
    order = values.argsort()
    reached = w[order].cumsum()
    ends = [reached.searchsorted(np.multiply(q, reached[-1]), side) for side in ("left", "right")]
    return values[order][np.minimum(ends, len(order) - 1)].mean(0)


def absolute_error_quantile(y, p, w, q=0.5):
    return quantile(abs(p - y), w, q)


def root_mean_squared_error(y, p, w, **options):
    return np.sqrt(metric(squared_error)(y, p, w, **options))


def perplexity(y, p, w, **options):
    return np.exp(metric(crossentropy)(y, p, w, **options))


def symmetric_percentage(y, p):
    return 100 * abs(p - y) / ((abs(y) + abs(p)) / 2)


def explained_variance(y, p, w, **options):
    """R² of the predictions, once their bias is taken out."""
    return r2_score(y, p - mean(p - y, w, 0), w, **options)


def r2_score(y, p, w, class_aggregation="uniform_average", num_regressors=0, multioutput=None):
    variance = mean((y - mean(y, w, 0)) ** 2, w, 0)
    scores = 1 - mean((y - p) ** 2, w, 0) / variance
    if class_aggregation is None or multioutput == "raw_values":
        return np.atleast_1d(scores)
    score = np.average(scores, weights=variance if "variance" in class_aggregation else None)
    samples = np.count_nonzero(w)
    return 1 - (1 - score) * (samples - 1) / (samples - num_regressors - 1)


def _correlation(of_moments):
    def down_columns(y, p, w, epsilon=0.0):
        y_mean, p_mean = mean(y, w, 0), mean(p, w, 0)
        y, p = y - y_mean, p - p_mean
        moments = (mean(x, w, 0) for x in (y * y, p * p, y * p))
        return of_moments(*moments, (y_mean - p_mean) ** 2 + epsilon)

    def reference(y, p, w, axis=-1, multioutput=None):
        if multioutput == "raw_values":
            return down_columns(y, p, w)
        if y.ndim == 1 or axis == 0:
            return down_columns(y, p, w).mean()
        return mean(down_columns(y.T, p.T, np.ones(y.shape[1]), EPSILON), w)

    return reference


pearson = _correlation(lambda yy, pp, yp, gap: yp / np.sqrt(yy * pp))
concordance = _correlation(lambda yy, pp, yp, gap: 2 * yp / (yy + pp + gap))
