"""Mean errors of real-valued predictions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import field

from streammetrics._config.fields import configured
from streammetrics._config.options import Multioutput
from streammetrics._engine.recipe import Recipe
from streammetrics._formulas import regression, similarity
from streammetrics._formulas.agreement import ratio
from streammetrics._inputs.layout import Layout, with_score_rows
from streammetrics._inputs.schema import ELEMENTS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.accumulators import PerOutput
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.means import MeanOfFormula
from streammetrics.metrics.streaming import require_columns


def per_output(
    spec: BatchSpec, settled: Schema, stated: int | None, axis: int = -1
) -> tuple[Layout, Schema]:
    """A column for each output. One value per sample is one output."""
    schema = by_shape(spec, settled, axis)
    if schema.kind == ROWS and spec.y.shape == spec.p.shape:
        layout = with_score_rows(Layout(axis=axis), spec, splits_rows=True)
    else:
        layout, schema = Layout(), Schema(ELEMENTS, 1)
    layout.align(spec)
    require_columns("num_outputs", stated, schema.width)
    return layout, schema


@configured
class _Error(MeanOfFormula):
    direction = "min"
    _size_argument = "num_outputs"

    multioutput: Multioutput = field(default="uniform_average", kw_only=True)
    num_outputs: int | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        if self.multioutput != "raw_values":
            return super()._state()
        return PerOutput("total", self.num_outputs), PerOutput("count", self.num_outputs)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        recipe = super()._recipe(spec, settled)
        if self.multioutput != "raw_values":
            return recipe
        layout, schema = per_output(spec, settled, self.num_outputs)
        zeros = np.zeros(schema.width)
        return Recipe(
            layout,
            recipe.rules,
            recipe.measure,
            schema,
            lambda xp, sums: (sums[0], sums[1] + zeros),
        )

    def _means(self) -> Result:
        if self.multioutput != "raw_values":
            return ratio(self.total.raw, self.count.raw)
        return ratio(self.total.value, self.count.value)

    def result(self) -> Result:
        return self._means()


@configured
class MeanSquaredError(_Error):
    """The mean squared error (MSE), in which large errors count the most.

    It is the mean of `(y_pred - y_true) ** 2`. Both arguments hold numbers in the same shape.

    Returns:
        The weighted mean over all elements, or with `multioutput="raw_values"` an array with an
        entry for each output.

    Example:
        >>> MeanSquaredError()([0, 0], [1, 3])
        5.0
    """

    formula = regression.mean_squared_error

    name: str = "mean_squared_error"
    dtype: str | None = None


@configured
class RootMeanSquaredError(_Error):
    """The root mean squared error (RMSE), which has the unit of the targets.

    It is `sqrt(mean((y_pred - y_true) ** 2))`. The root is taken once, of the mean over the whole
    stream and all outputs, so it is not the mean of the batches' or the outputs' RMSEs. Both
    arguments hold numbers in the same shape.

    Returns:
        A float of at least 0, or with `multioutput="raw_values"` an array with an entry for each
        output.

    Example:
        >>> RootMeanSquaredError()([0, 0], [1, 7])
        5.0
    """

    formula = regression.mean_squared_error

    name: str = "root_mean_squared_error"
    dtype: str | None = None

    def result(self) -> Result:
        return np.sqrt(self._means())


@configured
class MeanAbsoluteError(_Error):
    """The mean absolute error (MAE), which outliers move less than they move the squared error.

    It is the mean of `abs(y_pred - y_true)`. Both arguments hold numbers in the same shape.

    Returns:
        The weighted mean over all elements, or with `multioutput="raw_values"` an array with an
        entry for each output.

    Example:
        >>> MeanAbsoluteError()([0, 0], [1, 3])
        2.0
    """

    formula = regression.mean_absolute_error

    name: str = "mean_absolute_error"
    dtype: str | None = None


@configured
class MeanAbsolutePercentageError(_Error):
    """The mean absolute percentage error (MAPE), which measures each error against its target.

    It is the mean of `100 * abs(y_pred - y_true) / max(abs(y_true),
    1e-7)`. A target near 0 makes it huge; `SymmetricMeanAbsolutePercentageError` stays bounded.
    Both arguments hold numbers in the same shape.

    Returns:
        A percentage, or with `multioutput="raw_values"` an array with an entry for each output.

    Example:
        >>> MeanAbsolutePercentageError()([2, 4], [3, 4])
        25.0
    """

    formula = regression.mean_absolute_percentage_error

    name: str = "mean_absolute_percentage_error"
    dtype: str | None = None


@configured
class SymmetricMeanAbsolutePercentageError(_Error):
    """The symmetric mean absolute percentage error (sMAPE), which stays bounded for targets near 0.

    It is the mean of `200 * abs(y_pred - y_true) / (abs(y_true) + abs(y_pred))`. An element whose
    target and prediction are both 0 has no error. Both arguments hold numbers in the same shape.

    Returns:
        A percentage from 0 to 200, or with `multioutput="raw_values"` an array with an entry for
        each output.

    Example:
        >>> SymmetricMeanAbsolutePercentageError()([1, 0], [3, 0])
        50.0
    """

    formula = regression.symmetric_mean_absolute_percentage_error
    result_range = 0, 200

    name: str = "symmetric_mean_absolute_percentage_error"
    dtype: str | None = None


@configured
class MeanSquaredLogarithmicError(_Error):
    """The mean squared logarithmic error (MSLE), for targets that span orders of magnitude.

    It is the mean of `(log(1 + y_pred) - log(1 + y_true)) ** 2`. Values below 1e-7, negative ones
    included, are raised to that first. Both arguments hold numbers in the same shape.

    Returns:
        The weighted mean over all elements, or with `multioutput="raw_values"` an array with an
        entry for each output.

    Example:
        >>> MeanSquaredLogarithmicError()([1], [3])
        0.4805
    """

    formula = regression.mean_squared_logarithmic_error

    name: str = "mean_squared_logarithmic_error"
    dtype: str | None = None


@configured
class LogCoshError(_Error):
    """The mean log-cosh error, which is quadratic for small errors and linear for large ones.

    It is the mean of `log(cosh(y_pred - y_true))`. Both arguments hold numbers in the same shape.

    Returns:
        The weighted mean over all elements, or with `multioutput="raw_values"` an array with an
        entry for each output.

    Example:
        >>> LogCoshError()([0], [1])
        0.4338
    """

    formula = regression.log_cosh

    name: str = "logcosh"
    dtype: str | None = None


@configured
class Poisson(_Error):
    """The mean Poisson loss, for predicted rates of counted events.

    It is the mean of `y_pred - y_true * log(y_pred + 1e-7)`, the negative log-likelihood without
    the term that depends only on the counts, so it may be negative. The predictions are rates, not
    their logarithms. Both arguments hold numbers in the same shape.

    Returns:
        The weighted mean over all elements, or with `multioutput="raw_values"` an array with an
        entry for each output.

    Example:
        >>> Poisson()([1], [2])
        1.3069
    """

    formula = regression.poisson

    name: str = "poisson"
    dtype: str | None = None


@configured
class CosineSimilarity(MeanOfFormula):
    """How closely predicted vectors point in the direction of the true ones.

    Each sample's value is `sum(y_true * y_pred) / (norm(y_true) * norm(y_pred))`, which is 0 if
    either vector is all zeros. Both arguments have the shape `(..., dimensions)`. Unlike the loss
    of the same name, it is not negated.

    Args:
        axis: The axis that holds the entries of each vector.

    Returns:
        The weighted mean over the vectors, as a float from -1 to 1.

    Example:
        >>> CosineSimilarity()([[1, 0]], [[3, 4]])
        0.600
    """

    formula = similarity.cosine
    direction = "max"

    name: str = "cosine_similarity"
    dtype: str | None = None
    axis: int = -1
