"""From the results of a jackknife to the bounds of an interval."""

import functools
from statistics import NormalDist

import numpy as np
from numpy import ndarray

_ROUNDING = 1e-12


def jackknife_variance(without_one: ndarray) -> ndarray:
    """Of a result, from its values with each part left out in turn along the first axis."""
    if len(without_one) < 2:
        return np.full(without_one.shape[1:], np.nan)
    with np.errstate(invalid="ignore"):
        return np.asarray((len(without_one) - 1) * without_one.var(0))


def variance_if_linear(alone: ndarray, rate: ndarray) -> ndarray | None:
    """What the jackknife would give, without its merges, from the rate in each part alone.

    That holds if the whole is the mean of the parts, to a tenth of its standard error.
    """
    variance = alone.var(0) / max(len(alone) - 1, 1)
    gap = np.abs(alone.mean(0) - rate)
    return variance if (gap <= np.sqrt(variance) / 10 + _ROUNDING).all() else None


@functools.lru_cache(maxsize=64)
def t_quantile(confidence: float, degrees: int) -> float:
    """The `t` that holds `confidence` of Student's distribution within [-t, t]."""
    # With t = sqrt(degrees) * tan(angle), the density of the angle is a power of its cosine.
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.append(0, np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1)))
    return float(np.sqrt(degrees) * np.tan(np.interp(confidence * mass[-1], mass, edges)))


def shows_spread(rate: ndarray, variance: ndarray) -> ndarray:
    """False where the parts cannot show how uncertain a rate is, as when all were right."""
    return np.asarray((variance > _ROUNDING**2) & (rate * (1 - rate) > _ROUNDING))


def wilson(rate: ndarray, trials: ndarray, quantile: ndarray | float) -> tuple[ndarray, ndarray]:
    """The rates from which `rate` is within `quantile` standard deviations in so many trials."""
    square = np.square(quantile)
    centre = (trials * rate + square / 2) / (trials + square)
    margin = quantile * np.sqrt(trials * rate * (1 - rate) + square / 4) / (trials + square)
    return np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)


def normal_quantile(confidence: float) -> float:
    return NormalDist().inv_cdf((1 + confidence) / 2)
