"""Quantiles of the scores in a sketch."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from streammetrics._formulas.sketch import Histogram

_ROUNDING = 2.0**-35
"""The relative error of a sum of 131,072 weights, which is as many as a histogram has points."""


def quantile(histogram: Histogram, q: float | Sequence[float] | ndarray) -> float | ndarray:
    """NumPy's `averaged_inverted_cdf`, with weights as repeats. NaN without any weight."""
    shares = np.asarray(q, np.float64)
    scores = np.minimum(histogram.scores, histogram.high)
    values = _weighted_quantiles(scores, histogram.weights.sum(axis=0), shares.reshape(-1))
    if values is None:
        return np.full(shares.shape, np.nan) if shares.ndim else np.nan
    values = values.reshape(shares.shape)
    values[shares == 0], values[shares == 1] = histogram.low.min(), histogram.high.max()
    return values if shares.ndim else float(values)


def _weighted_quantiles(scores: ndarray, weights: ndarray, shares: ndarray) -> ndarray | None:
    """The quantiles of ascending scores, or None unless their weights have a positive sum."""
    magnitude = np.abs(weights).sum()
    is_sum_exact = magnitude < 2**53 and (weights == np.rint(weights)).all()
    # Scaling by a power of two is exact, and keeps the targets of tiny weights from underflowing.
    through = np.ldexp(weights, -np.frexp(magnitude)[1]).cumsum()
    if not (len(through) and through[-1] > 0):
        return None
    targets = shares * through[-1]
    through = np.maximum.accumulate(through)  # Negative weights make the sum dip.
    # `first` and `last` differ where a target falls on the step from one score to the next.
    slack = 0 if is_sum_exact else targets * _ROUNDING
    first = through.searchsorted(targets - slack, "left")
    last = through.searchsorted(targets + slack, "right")
    last = np.where(last < len(scores), last, first)
    below, above = scores.take(first), scores.take(last)
    with np.errstate(invalid="ignore"):
        values: ndarray = np.where(below == above, below, below / 2 + above / 2)
    # Scores on that step have weights too small to show in the sum. Since the weight around them
    # is in balance, the quantile is their own.
    for i in np.flatnonzero(last - first > 1):
        inner = slice(first[i] + 1, last[i])
        found = _weighted_quantiles(scores[inner], weights[inner], shares[i : i + 1])
        values[i] = values[i] if found is None else found[0]
    return values
