"""Margin losses."""

from __future__ import annotations

from attrs import field

from streammetrics._config.fields import configured
from streammetrics._config.options import (
    Reduction,
)
from streammetrics._formulas import margins
from streammetrics.losses.base import FormulaLoss


@configured
class Hinge(FormulaLoss):
    """The mean of `max(0, 1 - y_true * y_pred)`. Labels are -1 and 1, or 0 and 1.

    >>> print(Hinge()([0, 1], [0.5, 2.0]))
    0.75
    """

    formula = margins.hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "hinge"
    dtype: str | None = None


@configured
class SquaredHinge(FormulaLoss):
    """The mean of `max(0, 1 - y_true * y_pred) ** 2`. Labels are -1 and 1, or 0 and 1.

    >>> print(SquaredHinge()([0, 1], [0.5, 2.0]))
    1.125
    """

    formula = margins.squared_hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "squared_hinge"
    dtype: str | None = None


@configured
class CategoricalHinge(FormulaLoss):
    """How far the true class falls short of leading the others by 1. Labels are one-hot.

    >>> print(CategoricalHinge()([[0, 1]], [[0.25, 0.75]]))
    0.5
    """

    formula = margins.categorical_hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "categorical_hinge"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
