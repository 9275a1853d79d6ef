"""Metrics that average one value per sample."""

from collections.abc import Sequence
from typing import ClassVar

from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.formula import BoundFormula, Formula
from streammetrics._inputs.errors import Advice
from streammetrics._inputs.layout import product
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable
from streammetrics.metrics.streaming import StreamingMetric


class WeightedMean(StreamingMetric):
    """Its statistic is a weighted total and the sum of the weights."""

    total: Variable
    count: Variable

    def _state(self) -> Sequence[Variable]:
        return Variable("total"), Variable("count")

    def result(self) -> float:
        return ratio(self.total.raw, self.count.raw)  # type: ignore[no-any-return]


def mean_of(samples: Samples, bound: BoundFormula) -> tuple[Statistic, ...]:
    xp = samples.xp
    values = bound.values(xp, samples.y, samples.p)
    if bound.class_weight:
        weights = product(xp, samples.weights, bound.weights(xp, samples.y, xp.floats(values)))
        samples = samples.changed(samples.y, samples.p, weights)
    if not bound.layout.by_entry:
        return samples.total(values), samples.weight()
    # Each entry of a row is a sample of its own.
    weights = xp.zeros_like(values) + 1
    if samples.weights is not None:
        weights = xp.wide(samples.weights)
        values = xp.where(weights != 0, xp.wide(values), 0.0) * weights
    return xp.total(xp.row_sum(values), None), xp.total(xp.row_sum(weights), None)


def mean_recipe(bound: BoundFormula, schema: Schema = Schema()) -> Recipe:  # noqa: B008
    return Recipe(bound.layout, bound.rules, Measure(mean_of, (bound,)), schema)


class MeanOfFormula(WeightedMean):
    """The mean of `formula`, whose options are the fields of the same name."""

    formula: ClassVar[Formula]

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        return mean_recipe(self.formula.bind(self._settings, spec))

    @property
    def _advice(self) -> Advice:
        return self.formula.advice

    def _spans_batch(self) -> bool:
        return getattr(self, "axis", -1) == 0
