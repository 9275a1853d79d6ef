"""Whether predicted probabilities mean what they say."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import field

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Cells
from streammetrics._config.fields import configured, snake_case
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import brier
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.outcomes import Classes
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs import rules
from streammetrics._inputs.errors import CHANNELS_FIRST
from streammetrics._inputs.layout import Layout, with_score_rows
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.statistics import Statistic, dense
from streammetrics._state.variable import Variable
from streammetrics.display.canvas import Axes
from streammetrics.display.curves import draw_reliability
from streammetrics.metrics.counting import label_rule
from streammetrics.metrics.means import WeightedMean, mean_recipe
from streammetrics.metrics.streaming import StreamingMetric


@configured
class _OfProbabilities(StreamingMetric):
    _advice = {"multi_label": f"For multi-label data, flatten both arrays. {CHANNELS_FIRST}"}

    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    def _read(self, spec: BatchSpec, settled: Schema) -> tuple[Layout, Schema]:
        # Only one value per sample is binary here, so wide input is rows whatever came before.
        schema = by_shape(spec, settled._replace(is_sequence=0), self.axis)
        if schema.kind == ROWS:
            return with_score_rows(self._layout, spec), schema
        return self._elements, Schema(ELEMENTS)


@configured
class BrierScore(_OfProbabilities, WeightedMean):
    """The mean squared error of probabilities: `mean((y_pred - y_true)**2)`.

    It rewards probabilities that are both confident and right. Pass one probability of label 1 for
    each sample, or rows of class probabilities beside class ids or one-hot rows. The squared errors
    in a row are summed. Two classes give half of that sum, which is the score of either column
    alone, as in scikit-learn.

    Returns:
        A float from 0, which is best, to 1, or to 2 for more than two classes.

    Example:
        >>> BrierScore()([0, 1], [0.5, 1.0])
        0.125
    """

    direction = "min"

    name: str = "brier_score"
    dtype: str | None = None

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, schema = self._read(spec, settled)
        formula = brier.categorical_brier if layout.true_rows else brier.sparse_brier
        formula = formula if layout.pred_rows else brier.binary_brier
        return mean_recipe(formula.bind(self._settings | {"axis": layout.axis}, spec), schema)


def _reliability(samples: Samples, num_bins: int, from_logits: bool) -> tuple[Statistic, ...]:
    """For each bin: the weight, the summed confidence and the weight of hits."""
    xp, y, p = samples.xp, samples.y, samples.xp.floats(samples.p)
    if p.ndim == 1:
        confidence, hits = xp.sigmoid(xp.wide(p)) if from_logits else p, xp.is_one(y)
    else:
        actual, top = Classes(p.shape[-1]).of(samples)
        confidence = xp.exp(-xp.sparse_cross_entropy(p, top)) if from_logits else xp.pick(p, top)
        hits = actual == top
    edges = Cutoffs(range(1, num_bins), False, xp.type_name(confidence), num_bins)
    bins = edges.bins(xp, confidence)
    return tuple(samples.table(bins, num_bins, amounts) for amounts in (None, confidence, hits))


def _positives(samples: Samples, from_logits: bool) -> tuple[Statistic, ...]:
    xp, p = samples.xp, samples.xp.floats(samples.p)
    return samples.total(xp.sigmoid(p) if from_logits else p), samples.total(xp.is_one(samples.y))


@configured
class CalibrationError(_OfProbabilities):
    """The expected calibration error (ECE): how far probabilities are from frequencies.

    Samples are put in bins by their predicted probability. The result is the sum over the bins of
    `share of the samples * |mean probability - observed frequency|`.

    One score for each sample is the probability of label 1. In a row of scores only the top class
    counts: its probability is compared with how often it is right.

    Args:
        num_bins: The number of equal bins from 0 to 1. Each includes its upper edge.

    Returns:
        A float from 0, which is best, to 1.

    Example:
        >>> CalibrationError()([0, 1, 1, 1], [0.5, 0.5, 0.5, 0.5])
        0.25
    """

    direction = "min"

    num_bins: int = 15
    name: str = "calibration_error"
    dtype: str | None = None

    def _state(self) -> Sequence[Variable]:
        self.bins = Variable("bins", (3, self.num_bins))
        return (self.bins,)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, schema = self._read(spec, settled)
        labels = rules.ONE_HOT if layout.true_rows else (label_rule(layout, spec),)
        scores = rules.ANY_SCORES if self.from_logits else rules.PROBABILITIES
        measure, size = Measure(_reliability, (self.num_bins, self.from_logits)), self.num_bins

        def share(xp: Backend, tables: tuple[Array | Cells, ...]) -> tuple[Array]:
            return (xp.stack([xp.wide(dense(xp, table, size)) for table in tables]),)

        return Recipe(layout, (*labels, scores), measure, schema, share)

    def result(self) -> float:
        """Return the calibration error over all samples so far, or 0 before the first."""
        weight, confidence, hits = self.bins.view
        return float(ratio(abs(confidence - hits).sum(), weight.sum()))

    @reads_state
    def plot(self, ax: Axes = None, *, name: str | None = None) -> Axes:
        """Draw the reliability diagram. It needs the `plot` extra.

        Each bin that has samples is a point, at its mean probability and observed frequency. A
        calibrated model follows the diagonal. Bars below the diagram give the count in each bin.

        Args:
            ax: The matplotlib axes to draw on, which may hold another model's diagram. By default
                a new figure is made.
            name: The model's name in the legend. The default is the metric's, if you gave it one.

        Returns:
            The axes.

        Example:
            >>> metric = CalibrationError()
            >>> metric.update_state([0, 1, 1, 1], [0.5, 0.5, 0.5, 0.5])
            >>> metric.plot(name="forest").get_legend().get_texts()[0].get_text()
            'forest (ECE = 0.250)'
        """
        if name is None:
            name = "" if self.name == snake_case(type(self).__name__) else self.name
        return draw_reliability(ax, name, self.result(), *self.bins.view)


@configured
class CalibrationRatio(_OfProbabilities):
    """Predicted positives over observed positives: `sum(y_pred) / sum(y_true)`.

    It tells whether a binary model predicts too many events or too few, all in all. Since 1 is
    best, the metric has no `direction`.

    Returns:
        A float that is above 1 if the probabilities are too high on average. It is 0 until a
        positive label has been seen.

    Example:
        >>> CalibrationRatio()([0, 1], [0.5, 1.0])
        1.5
    """

    name: str = "calibration_ratio"
    dtype: str | None = None

    def _state(self) -> Sequence[Variable]:
        self.predicted, self.observed = Variable("predicted"), Variable("observed")
        return self.predicted, self.observed

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        checks = rules.BINARY_LABELS, *[rules.PROBABILITIES_OR_NAN] * (not self.from_logits)
        return Recipe(self._layout, checks, Measure(_positives, (self.from_logits,)))

    def result(self) -> float:
        """Return the ratio over all samples so far."""
        return float(ratio(self.predicted.raw, self.observed.raw))
