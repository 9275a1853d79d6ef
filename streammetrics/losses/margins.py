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
    """The loss of a support vector machine, for two classes.

    Each element's loss is `max(0, 1 - y_true * y_pred)`. It is 0 once the score has the right sign
    and a size of at least 1.

    `y_true` holds labels of -1 and 1, where 0 also means -1, and `y_pred` holds raw scores of the
    same shape, positive for the class 1.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = Hinge()
        >>> print(loss([[0, 1]], [[0.5, 2.0]]))
        0.75
    """

    formula = margins.hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "hinge"
    dtype: str | None = None


@configured
class SquaredHinge(FormulaLoss):
    """The square of the hinge loss, which is smooth and punishes large mistakes more.

    Each element's loss is `max(0, 1 - y_true * y_pred) ** 2`.

    `y_true` holds labels of -1 and 1, where 0 also means -1, and `y_pred` holds raw scores of the
    same shape, positive for the class 1.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = SquaredHinge()
        >>> print(loss([[0, 1]], [[0.5, 2.0]]))
        1.125
    """

    formula = margins.squared_hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "squared_hinge"
    dtype: str | None = None


@configured
class CategoricalHinge(FormulaLoss):
    """The hinge loss for several classes, which wants the true class to lead by 1.

    A sample's loss is `max(0, 1 + wrong - right)`. Here `right = sum(y_true * y_pred)` is the score
    of the true class, and `wrong = max((1 - y_true) * y_pred)` is the highest other score, or 0 if
    that is higher.

    `y_true` holds one-hot rows, and `y_pred` holds a row of raw scores for each sample.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = CategoricalHinge()
        >>> print(loss([[0, 1]], [[0.25, 0.75]]))
        0.5
    """

    formula = margins.categorical_hinge

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "categorical_hinge"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
