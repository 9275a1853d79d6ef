"""Losses on real-valued targets."""

from __future__ import annotations

from streammetrics._config.fields import configured
from streammetrics._config.options import Numbers, Reduction
from streammetrics._formulas import pinball, regression, similarity
from streammetrics.losses.base import FormulaLoss


@configured
class MeanSquaredError(FormulaLoss):
    """The usual loss for regression, which punishes large errors most.

    Each element's loss is `(y_pred - y_true) ** 2`. It is lowest for a model that predicts the mean
    of the target.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = MeanSquaredError()
        >>> print(loss([[0, 0], [1, 1]], [[1, 3], [1, 2]]))
        2.75
    """

    formula = regression.mean_squared_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_squared_error"
    dtype: str | None = None


@configured
class MeanAbsoluteError(FormulaLoss):
    """A loss for regression that outliers sway less than they do the squared error.

    Each element's loss is `abs(y_pred - y_true)`. It is lowest for a model that predicts the median
    of the target.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = MeanAbsoluteError()
        >>> print(loss([[0, 0], [1, 1]], [[1, 3], [1, 2]]))
        1.25
    """

    formula = regression.mean_absolute_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_absolute_error"
    dtype: str | None = None


@configured
class MeanAbsolutePercentageError(FormulaLoss):
    """A loss for regression that measures each error in percent of its target.

    Each element's loss is `100 * abs(y_pred - y_true) / max(abs(y_true), 1e-7)`. A target near 0
    therefore gives a huge loss.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = MeanAbsolutePercentageError()
        >>> print(loss([[2, 4]], [[3, 4]]))
        25.0
    """

    formula = regression.mean_absolute_percentage_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_absolute_percentage_error"
    dtype: str | None = None


@configured
class MeanSquaredLogarithmicError(FormulaLoss):
    """A loss for targets that are not negative and span several orders of magnitude.

    Each element's loss is `(log(1 + y_pred) - log(1 + y_true)) ** 2`. Values below 1e-7, negative
    ones included, are first raised to 1e-7.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = MeanSquaredLogarithmicError()
        >>> print(loss([[1]], [[3]]))
        0.4805
    """

    formula = regression.mean_squared_logarithmic_error

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "mean_squared_logarithmic_error"
    dtype: str | None = None


@configured
class Huber(FormulaLoss):
    """A loss for regression that is quadratic for small errors and linear for large ones.

    With `e = abs(y_pred - y_true)`, each element's loss is `e ** 2 / 2` if `e <= delta`, and
    `delta * (e - delta / 2)` otherwise. Outliers therefore sway it less than they do the squared
    error.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Args:
        delta: The size of error at which the loss turns from quadratic to linear. It is above 0.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = Huber(delta=1.0)
        >>> print(loss([[0, 0]], [[1, 3]]))
        1.5
    """

    formula = regression.huber

    delta: float = 1.0
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "huber_loss"
    dtype: str | None = None


@configured
class LogCosh(FormulaLoss):
    """A smooth loss for regression that outliers sway less than they do the squared error.

    Each element's loss is `log(cosh(y_pred - y_true))`. That is about half the squared error for
    small errors, and grows like the absolute error for large ones.

    `y_true` holds the targets, and `y_pred` holds the predictions, in the same shape.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = LogCosh()
        >>> print(loss([[0]], [[1]]))
        0.4338
    """

    formula = regression.log_cosh

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "log_cosh"
    dtype: str | None = None


@configured
class Pinball(FormulaLoss):
    """The loss for quantile regression, which is lowest for predictions of that quantile.

    With `e = y_true - y_pred`, each element's loss is `max(quantile * e, (quantile - 1) * e)`. For
    the quantile 0.9, a prediction that is too low costs nine times as much as one that is too high.

    `y_true` holds the targets, and `y_pred` holds the predicted quantiles.

    Args:
        quantile: The quantile to predict, in [0, 1]. With a list, the last axis of `y_pred` has a
            column for each quantile, and `y_true` needs only one target for each row.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = Pinball(quantile=0.75)
        >>> print(loss([[4, 0]], [[0, 0]]))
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
    """The loss for a model that predicts how often something happens.

    Each element's loss is `y_pred - y_true * log(y_pred + 1e-7)`. This is the negative
    log-likelihood of a Poisson distribution without its constant term, so it can be below 0.

    `y_true` holds the observed counts, and `y_pred` holds the predicted rates, not their
    logarithms.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over the
        last axis.

    Example:
        >>> loss = Poisson()
        >>> print(loss([[1]], [[2]]))
        1.3069
    """

    formula = regression.poisson

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "poisson"
    dtype: str | None = None


@configured
class CosineSimilarity(FormulaLoss):
    """A loss that turns predicted vectors towards their targets, whatever their length.

    A sample's loss is `-sum(y_true * y_pred) / (norm(y_true) * norm(y_pred))`, which is minus the
    cosine. It is -1 for vectors that point the same way, 1 for opposite ones, and 0 if either is
    all zeros. The metric of the same name has the opposite sign.

    `y_true` holds the target vectors, and `y_pred` holds the predicted vectors, in the same shape.

    Args:
        axis: The axis along which the entries of a vector lie.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = CosineSimilarity()
        >>> print(loss([[1, 0]], [[3, 4]]))
        -0.600
    """

    formula = similarity.cosine_similarity

    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "cosine_similarity"
    dtype: str | None = None
