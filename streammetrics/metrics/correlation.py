"""Metrics that compare errors with the spread of the data."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from streammetrics._config.fields import configured
from streammetrics._core.batch import Batch, Block
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, elements, scores_by_shape
from streammetrics._core.moments import Moments, RunningMoments, sample_sum, weighted
from streammetrics._core.ops import ratio
from streammetrics._core.shapes import has_rows
from streammetrics._formulas import similarity
from streammetrics._state.variable import Variable, require_same_width
from streammetrics.metrics.block import BlockMetric
from streammetrics.metrics.means import MeanOfFormula


class _PerOutput(Variable):
    """A number stands for one output, not for none yet."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (np.size(self.raw),)

    def _combine(self, mine: Any, theirs: Any) -> Any:
        return mine + theirs


@configured
class R2Score(BlockMetric):
    """The share of each output's variance that the predictions explain.

    Args:
        class_aggregation: How outputs combine: `"uniform_average"`, `"variance_weighted_average"`,
            or `None` for a score each.
        num_regressors: If not 0, the score is adjusted for that many regressors.

    >>> R2Score()([1, 2, 3], [1, 2, 4])
    0.500
    """

    direction = "max"
    _reduces_rows = False

    class_aggregation: str | None = "uniform_average"
    num_regressors: int = 0
    name: str = "r2_score"
    dtype: str | None = None

    def _declare(self) -> None:
        self.moments = self._track(RunningMoments("moments"))
        self.squared_error = self._track(_PerOutput("squared_error", (None,)))
        self.num_samples = self._variable("num_samples")

    def _layout_for(self, batch: Batch) -> Layout:
        if has_rows(batch.y_pred) and batch.y_true.shape == batch.y_pred.shape:
            return scores_by_shape(batch, None, per_class=True)
        return elements()

    @np.errstate(invalid="ignore", over="ignore")
    def _measure(self, block: Block) -> tuple[Moments, Any, int]:
        y, weights = block.y_true, block.weights
        require_same_width(self.moments.shape[1], y.shape[1] if y.ndim == 2 else 1)
        errors = block.y_pred.astype(np.float64)
        errors -= y
        return Moments.of(y, y, weights), sample_sum(weighted(errors, weights), errors), block.size

    def _fold(self, statistic: tuple[Moments, Any, int]) -> None:
        self.moments.add(statistic[0])
        self.squared_error.add(statistic[1])
        self.num_samples.add(statistic[2])

    def result(self) -> Any:
        if self.moments.raw is None:
            return 0.0
        spread = np.atleast_1d(self.moments.raw.centred().xx)
        residual = np.atleast_1d(self.squared_error.raw)
        # A constant target scores 1 if it is met exactly, and otherwise 0.
        scores = np.where(spread == 0, 1 - np.sign(abs(residual)), 1 - ratio(residual, spread))
        is_seen = np.atleast_1d(self.moments.raw.weight) != 0
        if self.class_aggregation is None:
            return self._adjusted(np.where(is_seen, scores, 0))
        by_variance = self.class_aggregation == "variance_weighted_average" and spread.any()
        weights = spread if by_variance else is_seen.astype(float)
        return self._adjusted(ratio((scores * weights).sum(), weights.sum()))

    def _adjusted(self, score: Any) -> Any:
        if not self.num_regressors:
            return score
        samples = self.num_samples.raw
        if samples <= self.num_regressors + 1:
            message = f"{self.name} is not adjusted: {samples:g} samples are too few for it."
            warnings.warn(message, stacklevel=4)
            return score
        return 1 - (1 - score) * (samples - 1) / (samples - self.num_regressors - 1)


class _Correlation(MeanOfFormula):
    """Over the whole stream for one value per sample; otherwise the mean over rows."""

    _of_moments: ClassVar[Callable[..., Any]]

    def _declare(self) -> None:
        super()._declare()
        self.moments = self._track(RunningMoments("moments"))

    def _layout_for(self, batch: Batch) -> Layout:
        p, layout = batch.y_pred, self._layout
        is_series = p.ndim < 2 or (
            p.shape[-1] == 1 and (p.ndim == 2 or layout.axis in (-1, p.ndim - 1))
        )
        return elements() if is_series else layout

    def _measure(self, block: Block) -> Any:
        is_series = block.y_pred.ndim == 1
        if self.count.raw if is_series else self.moments.raw is not None:
            raise InputError(
                "y_pred must keep to one value per sample or to rows; "
                f"received shape {tuple(block.batch.y_pred.shape)} after the other kind",
                "Call reset_state() before scoring another problem.",
            )
        if not is_series:
            return super()._measure(block)
        with np.errstate(invalid="ignore", over="ignore"):
            return Moments.of(block.y_true, block.y_pred, block.weights)

    def _fold(self, statistic: Any) -> None:
        if isinstance(statistic, Moments):
            self.moments.add(statistic)
        else:
            super()._fold(statistic)

    def _merge(self, others: list[Any]) -> None:
        super()._merge(others)
        if self.count.raw and self.moments.raw is not None:
            raise InputError("others must all have seen one value per sample, or all rows")

    def result(self) -> Any:
        if self.moments.raw is None or not self.moments.raw.weight:
            return super().result()
        m = self.moments.raw.centred()
        variances = np.array([m.xx, m.yy, m.xy]) / m.weight
        with np.errstate(invalid="ignore", divide="ignore"):
            return type(self)._of_moments(*variances, m.x_centre - m.y_centre)


@configured
class PearsonCorrelation(_Correlation):
    """Pearson's correlation: of the whole stream for `(N,)` or `(N, 1)`, else its mean over rows.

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
    """Lin's concordance: like `PearsonCorrelation`, but it also falls with bias and scale.

    >>> ConcordanceCorrelation()([1, 3], [2, 4])
    0.6667
    """

    formula = similarity.concordance_correlation
    _of_moments = similarity.concordance
    direction = "max"

    name: str = "concordance_correlation"
    dtype: str | None = None
    axis: int = -1
