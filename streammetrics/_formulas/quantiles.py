"""Quantiles of the scores in a sketch."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from streammetrics._formulas.sketch import Histogram

_EPSILON = float(np.finfo(np.float64).eps)


def quantile(table: Histogram, q: float | Sequence[float]) -> float | ndarray:
    """NumPy's `averaged_inverted_cdf`, with weights as repeats. NaN without any weight."""
    shares = np.asarray(q, np.float64)
    through = table.weights.sum(axis=0).cumsum()
    if not (len(through) and through[-1] > 0):
        return np.full(shares.shape, np.nan) if shares.ndim else np.nan
    targets = shares * through[-1]
    through = np.maximum.accumulate(through)  # Negative weights make it dip.
    # The two differ only where a target falls on the step from one score to the next.
    # A running sum of fractions blurs that step, the more the longer it is.
    is_whole = (through == np.rint(through)).all()
    rounding = 0 if is_whole else targets * (_EPSILON * (len(through) + 4))
    first = through.searchsorted(targets - rounding, "left")
    last = through.searchsorted(targets + rounding, "right")
    scores = np.minimum(table.scores, table.high)
    below, above = scores.take(first, mode="clip"), scores.take(last, mode="clip")
    with np.errstate(invalid="ignore"):
        values = np.where(below == above, below, below / 2 + above / 2)
    values = np.where(shares == 0, table.low.min(), np.where(shares == 1, table.high.max(), values))
    return values if shares.ndim else float(values)
