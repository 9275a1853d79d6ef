"""Losses on real-valued targets."""

from __future__ import annotations

from streammetrics._config.fields import configured
from streammetrics._config.options import Numbers, Reduction
from streammetrics._formulas import pinball, regression, similarity
from streammetrics.losses.base import FormulaLoss


@configured
class MeanSquaredError(FormulaLoss):
    """The mean of `(y_pred - y_true) ** 2`.

    >>> print(MeanSquaredError()([0, 0], [1, 3]))
    5.0
    """

    formula = regression.mean_squared_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_squared_error"
    dtype: str | None = None


@configured
class MeanAbsoluteError(FormulaLoss):
    """The mean of `abs(y_pred - y_true)`.

    >>> print(MeanAbsoluteError()([0, 0], [1, 3]))
    2.0
    """

    formula = regression.mean_absolute_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_absolute_error"
    dtype: str | None = None


@configured
class MeanAbsolutePercentageError(FormulaLoss):
    """The mean of `100 * abs((y_pred - y_true) / y_true)`.

    >>> print(MeanAbsolutePercentageError()([2, 4], [3, 4]))
    25.0
    """

    formula = regression.mean_absolute_percentage_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_absolute_percentage_error"
    dtype: str | None = None


@configured
class MeanSquaredLogarithmicError(FormulaLoss):
    """The mean of `(log(1 + y_pred) - log(1 + y_true)) ** 2`, with negative values raised to 0.

    >>> print(MeanSquaredLogarithmicError()([1], [3]))
    0.4805
    """

    formula = regression.mean_squared_logarithmic_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_squared_logarithmic_error"
    dtype: str | None = None


@configured
class Huber(FormulaLoss):
    """Half the squared error up to `delta`, and a straight line beyond it.

    >>> print(Huber(delta=1.0)([0, 0], [1, 3]))
    1.5
    """

    formula = regression.huber

    delta: float = 1.0
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "huber_loss"
    dtype: str | None = None


@configured
class LogCosh(FormulaLoss):
    """The mean of `log(cosh(y_pred - y_true))`.

    >>> print(LogCosh()([0], [1]))
    0.4338
    """

    formula = regression.log_cosh

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "log_cosh"
    dtype: str | None = None


@configured
class Pinball(FormulaLoss):
    """`quantile` times a shortfall of `y_pred`, and `1 - quantile` times an excess.

    It is lowest for predictions of that quantile.

    Args:
        quantile: The quantile to predict. With a list, the last axis of `y_pred` has a column for
            each, and `y_true` needs only one target for each row.

    Returns:
        The reduced loss. A sample's loss is the mean over the last axis.

    >>> print(Pinball(0.75)([4, 0], [0, 0]))
    1.5
    >>> print(Pinball([0.25, 0.75])([4], [[0, 2]]))
    1.25
    """

    formula = pinball.pinball

    quantile: float | Numbers = 0.5
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "pinball"
    dtype: str | None = None


@configured
class Poisson(FormulaLoss):
    """The mean of `y_pred - y_true * log(y_pred)`, for predicted rates.

    >>> print(Poisson()([1], [2]))
    1.3069
    """

    formula = regression.poisson

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "poisson"
    dtype: str | None = None


@configured
class CosineSimilarity(FormulaLoss):
    """Minus the cosine between vectors along `axis`, so that -1 is best.

    >>> print(CosineSimilarity()([[1, 0]], [[3, 4]]))
    -0.600
    """

    formula = similarity.cosine_similarity

    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "cosine_similarity"
    dtype: str | None = None
