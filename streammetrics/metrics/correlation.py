"""Metrics that compare errors with the spread of the data."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._config.fields import configured
from streammetrics._config.options import Multioutput
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import similarity
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.moments import Moments
from streammetrics._inputs.layout import WHOLE_ITEMS, Layout
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import COLUMNS, ELEMENTS, ROWS, Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.accumulators import PerOutput, RunningMoments
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.means import MeanOfFormula
from streammetrics.metrics.regression import per_output
from streammetrics.metrics.streaming import StreamingMetric, require_columns

Aggregation = Literal["uniform_average", "variance_weighted_average"]


def _residuals(samples: Samples) -> tuple[Statistic, ...]:
    errors = samples.xp.difference(samples.p, samples.y)
    return Moments.of(samples, samples.y, samples.y), samples.total(errors, errors), samples.count()


def _labels_and_errors(samples: Samples) -> tuple[Moments]:
    return (Moments.of(samples, samples.y, samples.xp.difference(samples.p, samples.y)),)


def _explained(moments: Moments, unexplained: ndarray, aggregation: str | None) -> Result:
    """The share of the labels' spread that is explained, combined over outputs by `aggregation`."""
    spread, is_seen = moments.xx, moments.weight != 0
    # A constant target scores 1 if nothing is left unexplained, and otherwise 0.
    scores = np.where(spread == 0, 1 - np.sign(abs(unexplained)), 1 - ratio(unexplained, spread))
    if aggregation is None:
        return np.where(is_seen, scores, 0)
    by_variance = aggregation == "variance_weighted_average" and spread.any()
    weights = spread if by_variance else is_seen.astype(float)
    return ratio((scores * weights).sum(), weights.sum())


def _moments(samples: Samples) -> tuple[Statistic, ...]:
    y, p = samples.y, samples.p
    if p.ndim > 2:  # Each value of a whole item is a column.
        y, p = (samples.xp.reshape(x, (x.shape[0], -1)) for x in (y, p))
    return None, None, Moments.of(samples, y, p)


@configured
class R2Score(StreamingMetric):
    """The coefficient of determination: the share of the targets' variance that is explained.

    For each output it is `1 - sum((y_true - y_pred) ** 2) / sum((y_true - mean(y_true)) ** 2)` over
    the whole stream. Both arguments have the shape `(samples,)` or `(..., outputs)`. An output
    whose target is constant scores 1 if it is predicted exactly, and otherwise 0.

    Args:
        class_aggregation: How the outputs' scores are combined. `"uniform_average"` takes their
            mean, `"variance_weighted_average"` weights each by the variance of its targets, and
            `None` gives an array of them.
        num_regressors: If it is not 0, the score is adjusted for that many input variables, to `1 -
            (1 - r2) * (n - 1) / (n - num_regressors - 1)` for `n` samples.
        multioutput: `"raw_values"` is the same as `class_aggregation=None`.

    Returns:
        A float of at most 1, or an array with one for each output. It is 0 for a model that always
        predicts the mean, and negative for a worse one.

    Example:
        >>> R2Score()([1, 2, 3], [1, 2, 4])
        0.500
    """

    direction = "max"
    _size_argument = "num_outputs"

    class_aggregation: Aggregation | None = "uniform_average"
    num_regressors: int = 0
    name: str = "r2_score"
    dtype: str | None = None
    multioutput: Multioutput = field(default="uniform_average", kw_only=True)
    num_outputs: int | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        self.moments = RunningMoments("moments", self.num_outputs)
        self.squared_error = PerOutput("squared_error", self.num_outputs)
        self.num_samples = Variable("num_samples")
        return self.moments, self.squared_error, self.num_samples

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, schema = per_output(spec, settled, self.num_outputs)
        return Recipe(layout, (), Measure(_residuals), schema)

    @np.errstate(invalid="ignore", over="ignore")
    def result(self) -> Result:
        if self.moments.raw is None:
            return 0.0
        moments = self.moments.raw.centred()
        aggregation = None if self.multioutput == "raw_values" else self.class_aggregation
        return self._adjusted(_explained(moments, self.squared_error.value, aggregation))

    def _adjusted(self, score: Result) -> Result:
        if not self.num_regressors:
            return score
        samples = self.num_samples.raw
        if samples <= self.num_regressors + 1:
            message = f"{self.name} is not adjusted: {samples:g} samples are too few for it."
            warnings.warn(message, stacklevel=7)
            return score
        return 1 - (1 - score) * (samples - 1) / (samples - self.num_regressors - 1)


@configured
class ExplainedVariance(StreamingMetric):
    """The share of the targets' variance that is explained, apart from a constant offset.

    For each output it is `1 - var(y_true - y_pred) / var(y_true)` over the whole stream. Unlike
    `R2Score`, it is not lowered by a bias. Both arguments have the shape `(samples,)` or
    `(..., outputs)`.

    Args:
        class_aggregation: How the outputs' scores are combined. `"uniform_average"` takes their
            mean, `"variance_weighted_average"` weights each by the variance of its targets, and
            `None` gives an array of them.
        multioutput: `"raw_values"` is the same as `class_aggregation=None`.

    Returns:
        A float of at most 1, or an array with one for each output.

    Example:
        >>> ExplainedVariance()([1, 2, 3], [11, 12, 13])
        1.0
    """

    direction = "max"
    _size_argument = "num_outputs"

    class_aggregation: Aggregation | None = "uniform_average"
    name: str = "explained_variance"
    dtype: str | None = None
    multioutput: Multioutput = field(default="uniform_average", kw_only=True)
    num_outputs: int | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        self.moments = RunningMoments("moments", self.num_outputs)
        return (self.moments,)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, schema = per_output(spec, settled, self.num_outputs)
        return Recipe(layout, (), Measure(_labels_and_errors), schema)

    @np.errstate(invalid="ignore", over="ignore")
    def result(self) -> Result:
        if self.moments.raw is None:
            return 0.0
        moments = self.moments.raw.centred()
        aggregation = None if self.multioutput == "raw_values" else self.class_aggregation
        return _explained(moments, moments.yy, aggregation)


@configured
class _Correlation(MeanOfFormula):
    """The correlation of each column over the whole stream, or else its mean over the rows."""

    _of_moments: ClassVar[Callable[..., ndarray]]
    _size_argument = "num_outputs"

    multioutput: Multioutput = field(default="uniform_average", kw_only=True)
    num_outputs: int | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        self.moments = RunningMoments("moments", self.num_outputs)
        return *super()._state(), self.moments

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        shape, axis = spec.p.shape, self._layout.axis
        is_along_stream = axis == 0 or axis == -len(shape) < -1
        if is_along_stream or self.multioutput == "raw_values":
            known = settled._replace(kind=ROWS) if settled.kind == COLUMNS else settled
            layout, schema = per_output(spec, known, None, -1 if is_along_stream else axis)
            if is_along_stream and len(shape) > 2 and spec.y.shape == shape:
                layout, schema = (
                    WHOLE_ITEMS,
                    Schema(ROWS, math.prod(shape[1:])),
                )
            schema = schema._replace(kind=COLUMNS if schema.kind == ROWS else ELEMENTS)
        elif (len(shape) < 2 and settled.kind != ROWS) or (
            shape[-1] == 1 and (len(shape) == 2 or axis in (-1, len(shape) - 1))
        ):
            layout, schema = Layout(), Schema(ELEMENTS, 1)
        else:
            recipe = super()._recipe(spec, settled)
            return recipe._replace(schema=Schema(ROWS), share=lambda xp, sums: (*sums, None))
        require_columns("num_outputs", self.num_outputs, schema.width)
        return Recipe(layout, (), Measure(_moments), schema)

    @np.errstate(all="ignore")
    def result(self) -> Result:
        if self.moments.raw is None or not (is_seen := self.moments.raw.weight != 0).any():
            return super().result()
        m = self.moments.raw.centred()
        variances = np.array([m.xx, m.yy, m.xy]) / m.weight
        scores = type(self)._of_moments(NUMPY, *variances, m.x_centre - m.y_centre)
        return (
            np.where(is_seen, scores, 0)
            if self.multioutput == "raw_values"
            else scores[is_seen].mean()
        )

    def _spans_batch(self) -> bool:
        return False


@configured
class PearsonCorrelation(_Correlation):
    """Pearson's correlation, which tells how close targets and predictions lie to a straight line.

    It is `cov(y_true, y_pred) / (std(y_true) * std(y_pred))`, which ignores bias and scale. Input
    of the shape `(samples,)` or `(samples, 1)` is correlated over the whole stream. In wider input
    each row is correlated on its own, as in Keras, and the result is the mean over the rows.

    Args:
        axis: The axis along which values are correlated. With 0, each column is correlated over the
            whole stream, and the result is the mean over the columns.
        multioutput: `"raw_values"` correlates each column over the whole stream, and gives an array
            of the results.

    Returns:
        A float from -1 to 1, or with `multioutput="raw_values"` an array with one for each column.

    Example:
        >>> PearsonCorrelation()([1, 2, 3, 4], [2, 1, 4, 3])
        0.600
    """

    formula = similarity.pearson_correlation
    _of_moments = similarity.pearson
    direction = "max"

    name: str = "pearson_correlation"
    dtype: str | None = None
    axis: int = -1


@configured
class ConcordanceCorrelation(_Correlation):
    """Lin's concordance correlation, which unlike Pearson's also falls with bias and wrong scale.

    It is `2 * cov(y, p) / (var(y) + var(p) + (mean(y) - mean(p)) **
    2)` for targets `y` and predictions `p`. Input of the shape `(samples,)` or `(samples, 1)` is
    correlated over the whole stream. In wider input each row is correlated on its own, as in Keras,
    and the result is the mean over the rows.

    Args:
        axis: The axis along which values are correlated. With 0, each column is correlated over the
            whole stream, and the result is the mean over the columns.
        multioutput: `"raw_values"` correlates each column over the whole stream, and gives an array
            of the results.

    Returns:
        A float from -1 to 1, or with `multioutput="raw_values"` an array with one for each column.

    Example:
        >>> ConcordanceCorrelation()([1, 3], [2, 4])
        0.6667
    """

    formula = similarity.concordance_correlation
    _of_moments = similarity.concordance
    direction = "max"

    name: str = "concordance_correlation"
    dtype: str | None = None
    axis: int = -1
