"""Metrics of plain values, such as a loss that the training step has computed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from streammetrics._backends import Array, active_compiler
from streammetrics._base.stateful import Feeding, Stateful
from streammetrics._config.fields import configured
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.recipe import InputMap, Measure, Recipe
from streammetrics._engine.update import update
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.accumulators import Extreme, Largest
from streammetrics._state.variable import Variable
from streammetrics.metrics.means import WeightedMean
from streammetrics.metrics.streaming import StreamingMetric


class OfValues(StreamingMetric):
    """A metric of one argument of values. A collection feeds it by keyword, under its name."""

    _input_map = InputMap(0, 0, 1)
    _takes: ClassVar[Recipe]
    """How the engine takes in its values, whatever their shape."""

    def update_state(self, values: Input, sample_weight: Input = None) -> None:  # type: ignore[override]
        """Take in one batch of values. A refused call changes nothing.

        Args:
            values: A number, or an array or tensor of any shape.
        """
        if (compiler := active_compiler()) is None:
            update(self, (values, sample_weight))
        else:
            compiled_call(compiler, self, "update_state", (values, sample_weight), {})

    def _inputs(self, values: Input, sample_weight: Input = None) -> Sequence[Input] | None:  # type: ignore[override]
        return (values, sample_weight) if self._is_routed else None

    @property
    def _input_names(self) -> Sequence[str]:
        return "values", "sample_weight"

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        if spec.p.is_text:
            raise InputError("values must be numbers; received text")
        return self._takes


def _total(samples: Samples) -> tuple[Array, ...]:
    # Values of both signs may cancel, so float32 is not enough.
    return (samples.total(samples.xp.wide(samples.p)),)


def _total_and_weight(samples: Samples) -> tuple[Array, ...]:
    return *_total(samples), samples.weight()


def _extreme(samples: Samples, sign: int) -> tuple[Array, ...]:
    values = samples.xp.floats(samples.p)
    largest = samples.xp.largest(values if sign > 0 else -values, samples.weights)
    return Largest(largest), samples.count()


MEAN_OF_VALUES = Recipe(Layout(), (), Measure(_total_and_weight))


class _DirectionByName:
    """`"min"` for a name that ends in "loss". Unlike a property, an assignment overrides it."""

    def __get__(self, metric: Stateful | None, owner: type | None = None) -> Any:
        return "min" if metric is not None and metric.name.endswith("loss") else None


@configured
class Mean(OfValues, WeightedMean):
    """The weighted mean of all values: `sum(sample_weight * values) / sum(sample_weight)`.

    Use it for a figure that your step has already worked out, such as the loss. In a collection,
    a single value is weighted by the samples of its batch, so a short batch counts for less. If
    the name ends in "loss", `History` knows that lower is better.

    Returns:
        A float, which is 0 before any data, and NaN if a value that counts was NaN.

    Example:
        >>> Mean()([1, 3, 8], sample_weight=[1, 1, 0])
        2.0
    """

    direction = _DirectionByName()
    _takes = MEAN_OF_VALUES

    name: str = "mean"
    dtype: str | None = None

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(averages_values=feeding.takes_values)


@configured
class Sum(OfValues):
    """The weighted sum of all values, such as a count of tokens: `sum(sample_weight * values)`.

    Returns:
        A float, which is 0 before any data, and NaN if a value that counts was NaN.

    Example:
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
        """The sum since the last reset."""
        return float(self.total.raw)


class _Extreme(OfValues):
    extreme: Extreme
    count: Variable
    _sign: ClassVar[int]

    def _state(self) -> Sequence[Variable]:
        return Extreme("extreme", self._sign), Variable("count")

    def result(self) -> float:
        """The most extreme value since the last reset."""
        return float(self.extreme.raw) if self.count.raw else 0.0


@configured
class Min(_Extreme):
    """The smallest value whose weight is not 0.

    Returns:
        A float, which is 0 before any data, and NaN if a value that counts was NaN.

    Example:
        >>> Min()([4, 2, 1], sample_weight=[1, 1, 0])
        2.0
    """

    _sign = -1
    _takes = Recipe(Layout(), (), Measure(_extreme, (_sign,)))

    name: str = "min"
    dtype: str | None = None


@configured
class Max(_Extreme):
    """The largest value whose weight is not 0.

    Returns:
        A float, which is 0 before any data, and NaN if a value that counts was NaN.

    Example:
        >>> Max()([-4, -2])
        -2.0
    """

    _sign = 1
    _takes = Recipe(Layout(), (), Measure(_extreme, (_sign,)))

    name: str = "max"
    dtype: str | None = None
