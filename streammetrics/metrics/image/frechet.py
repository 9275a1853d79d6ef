"""`FrechetDistance`, which compares two sets of feature vectors by their means and covariances."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._backends.base import Bounds
from streammetrics._config.fields import configured
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics._inputs.layout import weight_view
from streammetrics._inputs.rules import FINITE_WEIGHTS, Rule
from streammetrics._inputs.schema import START_AGAIN
from streammetrics._state.variable import require_within_limit
from streammetrics.metrics.base import Metric
from streammetrics.metrics.image import covariance
from streammetrics.metrics.streaming import Input

# A larger batch is taken in this many rows at a time, which bounds its copies in float64.
_MOST_ROWS = 4096
_WEIGHTS = Rule(
    "sample_weight",
    "be finite and not negative",
    FINITE_WEIGHTS.fix,
    Bounds(0, FINITE_WEIGHTS.bounds.high),
)


class _Features(NamedTuple):
    """The rows of one argument that count, and their weights, which are all above 0."""

    rows: ndarray
    weights: ndarray


@configured
class FrechetDistance(Metric):
    """How far generated samples are from real ones, judged by a network's features of both.

    On the features of Inception v3 it is the Fréchet inception distance (FID). With the means `m`
    and the covariance matrices `C` of the two sets of features, it is

        |m_real - m_generated| ** 2 + trace(C_real + C_generated - 2 * sqrtm(C_real @ C_generated))

    Covariances divide by n - 1. A whole weight counts a row that many times. In general the divisor
    is `sum(w) - min(1, sum(w ** 2) / sum(w))`, so weights that are scaled to sum to 1 work too.

    Returns:
        The distance, which is 0 for equal sets. It is NaN while either set has under two rows.

    Example:
        >>> metric = FrechetDistance()
        >>> metric.update_state([[0, 0], [2, 0], [0, 2], [2, 2]], None)
        >>> metric.update_state(None, [[1, 1], [5, 1], [1, 3], [5, 7]])
        >>> metric.result()
        12.3933
    """

    direction = "min"
    result_range = 0, math.inf

    name: str = "frechet_distance"
    dtype: str | None = None

    def _declare(self) -> None:
        self.real, self.generated = (
            self.add_variable((None, None), aggregation=covariance.merged, name=name)
            for name in ("real", "generated")
        )

    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        """Take in rows of features. A refused batch changes nothing.

        Args:
            y_true: The features of real samples, of shape `(rows, features)`, or None.
            y_pred: Those of generated samples, or None. The numbers of rows need not be equal.
            sample_weight: A scalar, or a weight for each row of each argument that is given.
        """
        if y_true is None and y_pred is None:
            raise InputError("y_true or y_pred is needed; received None for both")
        sides = ("y_true", y_true, self.real), ("y_pred", y_pred, self.generated)
        for argument, given, moments in sides:
            if given is None:
                continue
            rows, weights = _read(argument, given, sample_weight, self._columns())
            for start in range(0, len(rows), _MOST_ROWS):
                part = slice(start, start + _MOST_ROWS)
                moments.assign(covariance.with_rows(moments.view, rows[part], weights[part]))

    def _columns(self) -> int:
        """The number of features, or 0 before the first batch."""
        return max(self.real.shape[0], self.generated.shape[0])

    def _merge(self, others: list[FrechetDistance]) -> None:
        if len(seen := {metric._columns() for metric in (self, *others)} - {0}) > 1:
            raise InputError(f"the states must have one number of columns; received {sorted(seen)}")
        super()._merge(others)

    def result(self) -> float:
        if not self._columns():
            return 0.0
        return covariance.frechet_distance(self.real.view, self.generated.view)


def _read(argument: str, given: Input, sample_weight: Input, columns: int) -> _Features:
    rows = _as_rows(argument, _numbers(argument, given), columns)
    weights = np.ones(len(rows))
    if sample_weight is not None:
        stated = np.where(np.ma.getmask(sample_weight), 0, _numbers("sample_weight", sample_weight))
        _require(_WEIGHTS, stated)
        weights *= weight_view(stated.shape, weights.shape).of(NUMPY, stated)
    if np.ma.is_masked(given):
        weights[np.ma.getmaskarray(np.asanyarray(given)).reshape(rows.shape).any(1)] = 0
    is_kept = weights > 0
    fix = "Look for what produced it, or give those rows weight 0."
    _require(FINITE_WEIGHTS._replace(argument=argument, fix=fix), rows, is_kept[:, None])
    return _Features(rows, weights) if is_kept.all() else _Features(rows[is_kept], weights[is_kept])


def _numbers(argument: str, given: Input) -> ndarray:
    array = as_numpy(given, argument)
    if array.dtype.kind == "U":
        raise InputError(f"{argument} must hold numbers; received text")
    return NUMPY.widened(array)


def _as_rows(argument: str, array: ndarray, columns: int) -> ndarray:
    """Also from `(rows, features, 1, 1)`, as pooling gives, and from a squeezed last row."""
    shape = array.shape
    if shape[:1] == (0,):
        return np.zeros((0, columns))
    if shape == (columns,):
        return array[None]
    if len(shape) < 2 or not shape[1] or math.prod(shape[2:]) != 1:
        raise InputError(
            f"{argument} must have the shape (rows, features); received {shape}",
            "Pass a network's features of each sample, not the image itself.",
        )
    if columns not in (0, shape[1]):
        problem = f"{argument} must keep the number of columns; received {shape[1]} after {columns}"
        raise InputError(problem, START_AGAIN)
    cause = f"the covariances of {shape[1]} features"
    require_within_limit(2 * 8 * shape[1] ** 2, cause, "Use fewer features.")
    return array.reshape(shape[:2])


def _require(rule: Rule, values: ndarray, is_kept: ndarray | None = None) -> None:
    if not NUMPY.within(values, rule.bounds, is_kept):
        is_broken = NUMPY.broken(values, rule.bounds) & (True if is_kept is None else is_kept)
        error = rule.located(values, np.asarray(is_broken))
        raise BadValues(error.problem, error.fix)
