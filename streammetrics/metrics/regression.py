"""Mean errors of real-valued predictions."""

from typing import Any

import numpy as np

from streammetrics._config.fields import configured
from streammetrics._core.ops import ratio
from streammetrics._formulas import regression, similarity
from streammetrics.metrics.means import MeanOfFormula


@configured
class MeanSquaredError(MeanOfFormula):
    """The mean of `(y_pred - y_true) ** 2`.

    >>> MeanSquaredError()([0, 0], [1, 3])
    5.0
    """

    formula = regression.mean_squared_error
    direction = "min"
    _block_scale = 2

    name: str = "mean_squared_error"
    dtype: str | None = None


@configured
class RootMeanSquaredError(MeanOfFormula):
    """The square root of the mean squared error.

    >>> RootMeanSquaredError()([0, 0], [1, 7])
    5.0
    """

    formula = regression.mean_squared_error
    direction = "min"
    _block_scale = 2

    name: str = "root_mean_squared_error"
    dtype: str | None = None

    def result(self) -> Any:
        return np.sqrt(ratio(self.total.raw, self.count.raw))


@configured
class MeanAbsoluteError(MeanOfFormula):
    """The mean of `abs(y_pred - y_true)`.

    >>> MeanAbsoluteError()([0, 0], [1, 3])
    2.0
    """

    formula = regression.mean_absolute_error
    direction = "min"
    _block_scale = 2

    name: str = "mean_absolute_error"
    dtype: str | None = None


@configured
class MeanAbsolutePercentageError(MeanOfFormula):
    """The mean of `100 * abs((y_pred - y_true) / y_true)`.

    >>> MeanAbsolutePercentageError()([2, 4], [3, 4])
    25.0
    """

    formula = regression.mean_absolute_percentage_error
    direction = "min"

    name: str = "mean_absolute_percentage_error"
    dtype: str | None = None


@configured
class MeanSquaredLogarithmicError(MeanOfFormula):
    """The mean of `(log(1 + y_pred) - log(1 + y_true)) ** 2`, with negative values raised to 0.

    >>> MeanSquaredLogarithmicError()([1], [3])
    0.4805
    """

    formula = regression.mean_squared_logarithmic_error
    direction = "min"

    name: str = "mean_squared_logarithmic_error"
    dtype: str | None = None


@configured
class LogCoshError(MeanOfFormula):
    """The mean of `log(cosh(y_pred - y_true))`.

    >>> LogCoshError()([0], [1])
    0.4338
    """

    formula = regression.log_cosh
    direction = "min"

    name: str = "logcosh"
    dtype: str | None = None


@configured
class Poisson(MeanOfFormula):
    """The mean of `y_pred - y_true * log(y_pred)`, for predicted rates.

    >>> Poisson()([1], [2])
    1.3069
    """

    formula = regression.poisson
    direction = "min"

    name: str = "poisson"
    dtype: str | None = None


@configured
class CosineSimilarity(MeanOfFormula):
    """The mean cosine between vectors along `axis`.

    >>> CosineSimilarity()([[1, 0]], [[3, 4]])
    0.600
    """

    formula = similarity.cosine
    direction = "max"

    name: str = "cosine_similarity"
    dtype: str | None = None
    axis: int = -1
