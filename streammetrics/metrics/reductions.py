"""Metrics of plain values, such as a loss that the training step has computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from streammetrics._backends import active_compiler
from streammetrics._base.stateful import Feeding
from streammetrics._config.fields import configured
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.recipe import InputMap, Measure, Recipe
from streammetrics._engine.update import update
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.accumulators import Extreme, Largest
from streammetrics._state.variable import Variable
from streammetrics.metrics.means import WeightedMean
from streammetrics.metrics.streaming import Input, StreamingMetric


class OfValues(StreamingMetric):
    """It takes one argument, which a collection feeds by keyword."""

    _input_map = InputMap(0, 0, 1)
    _takes: ClassVar[Recipe]

    def update_state(self, values: Input, sample_weight: Input = None) -> None:  # type: ignore[override]
        """Take in a value or an array of them. A refused call changes nothing."""
        if (compiler := active_compiler()) is None:
            update(self, (values, sample_weight))
        else:
            compiled_call(compiler, self, "update_state", (values, sample_weight), {})

    def _inputs(self, values: Input, sample_weight: Input = None) -> Any:  # type: ignore[override]
        return (values, sample_weight) if self._is_routed else None

    @property
    def _input_names(self) -> Sequence[str]:
        return "values", "sample_weight"

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        if spec.p.is_text:
            raise InputError("values must be numbers; received text")
        return self._takes


def _total(samples: Samples) -> tuple[Any, ...]:
    # Values of both signs may cancel, so float32 is not enough.
    return (samples.total(samples.xp.wide(samples.p)),)


def _total_and_weight(samples: Samples) -> tuple[Any, ...]:
    return *_total(samples), samples.weight()


def _extreme(samples: Samples, sign: int) -> tuple[Any, ...]:
    values = samples.xp.floats(samples.p)
    return Largest(
        samples.xp.largest(values if sign > 0 else -values, samples.weights)
    ), samples.count()


MEAN_OF_VALUES = Recipe(Layout(), (), Measure(_total_and_weight))


class _LossesFall:
    """A direction that follows the name, unless one is set."""

    def __get__(self, metric: Any, owner: type | None = None) -> Any:
        return "min" if metric is not None and metric.name.endswith("loss") else None


@configured
class Mean(OfValues, WeightedMean):
    """The weighted mean of all values. Lower is better if the name ends in "loss".

    >>> Mean()([1, 3, 8], sample_weight=[1, 1, 0])
    2.0
    """

    direction = _LossesFall()
    _takes = MEAN_OF_VALUES

    name: str = "mean"
    dtype: str | None = None

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(averages_values=feeding.takes_values)


@configured
class Sum(OfValues):
    """The weighted sum of all values.

    >>> Sum()([1, 3, 8], sample_weight=[1, 1, 0])
    4.0
    """

    _takes = Recipe(Layout(), (), Measure(_total))

    name: str = "sum"
    dtype: str | None = None

    def _state(self) -> Sequence[Variable]:
        self.total = Variable("total")
        return (self.total,)

    def result(self) -> float:
        return float(self.total.raw)


class _Extreme(OfValues):
    extreme: Extreme
    count: Variable
    _sign: ClassVar[int]

    def _state(self) -> Sequence[Variable]:
        return Extreme("extreme", self._sign), Variable("count")

    def result(self) -> float:
        return float(self.extreme.raw) if self.count.raw else 0.0


@configured
class Min(_Extreme):
    """The smallest value whose weight is not 0. A NaN carries through.

    >>> Min()([4, 2, 1], sample_weight=[1, 1, 0])
    2.0
    """

    _sign = -1
    _takes = Recipe(Layout(), (), Measure(_extreme, (_sign,)))

    name: str = "min"
    dtype: str | None = None


@configured
class Max(_Extreme):
    """The largest value whose weight is not 0. A NaN carries through.

    >>> Max()([-4, -2])
    -2.0
    """

    _sign = 1
    _takes = Recipe(Layout(), (), Measure(_extreme, (_sign,)))

    name: str = "max"
    dtype: str | None = None
