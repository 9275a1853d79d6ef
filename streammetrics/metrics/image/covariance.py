"""The mean and covariance of a stream of rows, held in one array, and the distance between two.

The array has a row for each feature, and is empty before any data. `Moments` names its columns.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

_FIELDS_BEFORE_SCATTER = 4


class Moments(NamedTuple):
    weight: float
    mean_weight: float
    """The weighted mean of the weights themselves."""
    pivot: ndarray
    offset: ndarray
    """The mean is `pivot + offset`. One float would lose the digits of data that lie far from 0."""
    scatter: ndarray
    """The weighted sum of the outer products of the deviations from the mean."""

    @classmethod
    def of(cls, state: ndarray) -> Self:
        """Views of the array, in which the two weights each fill a column."""
        weights, mean_weights, pivot, offset = state[:, :_FIELDS_BEFORE_SCATTER].T
        return cls(weights[0], mean_weights[0], pivot, offset, state[:, _FIELDS_BEFORE_SCATTER:])

    @property
    def divisor(self) -> float:
        """n - 1, if the weights are counts. For weights below 1 their scale does not matter."""
        return self.weight - min(self.mean_weight, 1)


def with_rows(state: ndarray, rows: ndarray, weights: ndarray) -> ndarray:
    """The state after these rows, whose weights are above 0."""
    return _pooled([Moments.of(state)] if state.size else [], rows, weights)


def merged(first: ndarray, second: ndarray) -> ndarray:
    if not (np.ndim(first) and np.ndim(second)):  # An empty variable holds a plain 0.
        return first if np.ndim(first) else second
    return _pooled([Moments.of(first), Moments.of(second)], np.zeros((0, len(first))), np.zeros(0))


def _pooled(groups: Sequence[Moments], rows: ndarray, row_weights: ndarray) -> ndarray:
    """The scatter of all is that between the means of the groups and the rows, plus that within."""
    weights = np.append([group.weight for group in groups], row_weights)
    shares = weights / weights.sum()
    mean_weight = shares @ np.append([group.mean_weight for group in groups], row_weights)

    deviations = np.vstack([*(group.pivot for group in groups), rows], dtype=float)
    pivot = shares @ deviations
    deviations -= pivot
    for index, group in enumerate(groups):
        deviations[index] += group.offset
    offset = shares @ deviations
    deviations -= offset
    deviations *= np.sqrt(weights)[:, None]

    state = np.empty((len(pivot), _FIELDS_BEFORE_SCATTER + len(pivot)))
    fields = np.broadcast_arrays(weights.sum(), mean_weight, pivot, offset)
    state[:, :_FIELDS_BEFORE_SCATTER] = np.transpose(fields)
    scatter = np.matmul(deviations.T, deviations, out=Moments.of(state).scatter)
    for group in groups:
        scatter += group.scatter
    return state


def frechet_distance(first: ndarray, second: ndarray) -> float:
    """Between the normal distributions with these moments. NaN if one has no covariance yet."""
    if not (first.size and second.size):
        return math.nan
    a, b = Moments.of(first), Moments.of(second)
    if min(a.divisor, b.divisor) <= 0:
        return math.nan
    gap = (a.pivot - b.pivot) + (a.offset - b.offset)
    a_factor, b_factor = (_factor(x.scatter / x.divisor) for x in (a, b))
    # The singular values of A.T @ B are the eigenvalues of the square root of A @ A.T @ B @ B.T.
    # Unlike a general matrix root, they stay real and accurate when the covariances are singular.
    trace_of_root = np.linalg.svdvals(a_factor.T @ b_factor).sum()
    traces = np.square(a_factor).sum() + np.square(b_factor).sum()
    return float(gap @ gap + max(traces - 2 * trace_of_root, 0))


def _factor(covariance: ndarray) -> ndarray:
    """A matrix `A` with `A @ A.T == covariance`, and as many columns as that has rank."""
    values, vectors = np.linalg.eigh(covariance)
    # An eigenvalue that is only a rounding error of 1e-16 would have a square root of 1e-8.
    is_kept = values > values[-1] * math.sqrt(len(values)) * 2 * np.finfo(float).eps
    factor: ndarray = vectors[:, is_kept] * np.sqrt(values[is_kept])
    return factor
