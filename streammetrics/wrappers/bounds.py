"""The statistics behind intervals and p-values."""

import functools
from statistics import NormalDist

import numpy as np
from numpy import ndarray

from streammetrics.wrappers.partials import PARTS

_ROUNDING = 1e-12


def jackknife_variance(without_each: ndarray) -> ndarray:
    """The variance of a result, from its values with each part left out, along the first axis."""
    if len(without_each) < 2:
        return np.full(without_each.shape[1:], np.nan)
    with np.errstate(invalid="ignore"):
        return np.asarray((len(without_each) - 1) * without_each.var(0))


def variance_if_linear(of_each_part: ndarray, rate: ndarray) -> ndarray | None:
    """The jackknife's variance without its merges, if the rate is the mean of the parts' rates.

    Returns None unless that holds to within a tenth of the standard error.
    """
    variance = of_each_part.var(0) / max(len(of_each_part) - 1, 1)
    gap = np.abs(of_each_part.mean(0) - rate)
    return variance if (gap <= np.sqrt(variance) / 10 + _ROUNDING).all() else None


def t_tails(t: ndarray, degrees: int) -> ndarray:
    """The probability that Student's distribution gives a value outside [-t, t]."""
    # With t = sqrt(degrees) / tan(angle), the angle's density is sin(angle) ** (degrees - 1).
    nodes, weights = _quadrature()

    def mass_up_to(angle: ndarray | float) -> ndarray:
        terms = (
            w * np.sin(x * angle) ** (degrees - 1) for x, w in zip(nodes, weights, strict=True)
        )
        return np.asarray(angle * sum(terms))

    tails = mass_up_to(np.arctan2(np.sqrt(degrees), abs(t))) / mass_up_to(np.pi / 2)
    return np.asarray(np.minimum(tails, 1))


@functools.cache
def _quadrature() -> tuple[list[float], list[float]]:
    """Gauss-Legendre nodes and weights for integrals from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(24)
    return ((nodes + 1) / 2).tolist(), (weights / 2).tolist()


@functools.lru_cache(maxsize=64)
def t_quantile(confidence: float, degrees: int) -> float:
    """The `t` for which [-t, t] holds `confidence` of Student's distribution."""
    # With t = sqrt(degrees) * tan(angle), the angle's density is cos(angle) ** (degrees - 1).
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.append(0, np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1)))
    return float(np.sqrt(degrees) * np.tan(np.interp(confidence * mass[-1], mass, edges)))


def normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)


def has_spread(variance: ndarray) -> ndarray:
    """Whether the parts' rates differ by more than rounding. False for NaN."""
    return np.asarray(variance > _ROUNDING**2)


def is_extreme(rate: ndarray) -> ndarray:
    """Whether a rate is 0 or 1, but for rounding."""
    return np.asarray(rate * (1 - rate) <= _ROUNDING)


def wilson(rate: ndarray, trials: ndarray, quantile: ndarray | float) -> tuple[ndarray, ndarray]:
    """Wilson's score interval for a rate that was observed in so many trials."""
    square = np.square(quantile)
    centre = (trials * rate + square / 2) / (trials + square)
    margin = quantile * np.sqrt(trials * rate * (1 - rate) + square / 4) / (trials + square)
    return np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)


def unanimous_difference(
    difference: ndarray, trials: ndarray, confidence: float
) -> tuple[ndarray, ndarray, ndarray]:
    """The bounds and the p-value for a difference of rates that was the same in every trial.

    By Wilson's interval for 0 of n, a share of `z**2 / (n + z**2)` of all rows could still give
    another difference, which lies between -1 and 1. For hits and misses this is Tango's score
    interval, and the p-value is McNemar's.
    """
    square = normal_quantile(confidence) ** 2
    unseen = square / (trials + square)
    low, high = difference - unseen * (1 + difference), difference + unseen * (1 - difference)
    p_values = [2 * NormalDist().cdf(-z) for z in np.sqrt(trials * abs(difference)).tolist()]
    return low, high, np.array(p_values)


def trials_shown_by_parts(of_each_part: ndarray, rate: ndarray) -> ndarray:
    """Estimate how many rows a rate rests on, from the number of parts that have any such row.

    A perfect recall of three positives shows in at most three parts, however many rows there are.
    In the others it is 0 or NaN. If it shows in every part, the estimate is infinite.
    """
    if not len(of_each_part):
        return np.zeros_like(rate)
    empty = np.count_nonzero(np.isnan(of_each_part) | ((of_each_part == 0) & (rate > 0)), axis=0)
    filled = np.clip(len(of_each_part) - empty, 1, PARTS - 1)
    # On average, n rows leave a share of (1 - 1 / PARTS) ** n of the parts empty.
    return np.where(empty > 0, np.log1p(-filled / PARTS) / np.log1p(-1 / PARTS), np.inf)
