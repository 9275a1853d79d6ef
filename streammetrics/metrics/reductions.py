"""Metrics of plain values, such as a loss that the training step has computed."""

import math
from typing import Any

import numpy as np

from streammetrics._config.fields import configured
from streammetrics._core import driver, ops, sums
from streammetrics._core.batch import Block, is_masked
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._core.layout import elements
from streammetrics._engine.stateful import Feeding
from streammetrics.metrics.block import BlockMetric
from streammetrics.metrics.means import WeightedMean


class _OfValues(BlockMetric):
    def _prepare(self) -> None:
        self._layout = elements()

    def update_state(self, values: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        """Take in a value or an array of them. A refused call changes nothing."""
        try:
            if type(values) is not float:
                array = as_numpy(values, "values")
                if array.dtype.kind in "US":
                    raise InputError(f"values must be numbers; received type {array.dtype}")
                if not is_masked(values):
                    values = array if array.ndim else float(array)
            weight = 1.0 if sample_weight is None else sample_weight
            if type(values) is float and type(weight) in (float, int) and 0 < weight < 1e38:
                self._fold(self._measure_one(values, weight))
            else:
                driver.update((self,), values, values, sample_weight)
        except InputError as error:
            raise self._blame(error) from None

    def _measure_one(self, value: float, weight: float) -> Any:
        """`_measure` for the single number that a training step gives."""
        raise NotImplementedError


@np.errstate(invalid="ignore")
def _weighted_total(block: Block) -> float:
    # Values of both signs may cancel, so float32 is not enough.
    return sums.total(ops.cast(block.y_pred, np.float64), block.weights)


@configured
class Mean(_OfValues, WeightedMean):
    """The weighted mean of all values. Lower is better if the name ends in "loss".

    >>> Mean()([1, 3, 8], sample_weight=[1, 1, 0])
    2.0
    """

    name: str = "mean"
    dtype: str | None = None

    def _prepare(self) -> None:
        super()._prepare()
        if type(self).direction is None:
            self.direction = "min" if self.name.endswith("loss") else None

    def _measure(self, block: Block) -> tuple[float, float]:
        weights = block.weights
        return _weighted_total(block), block.size if weights is None else sums.total(weights)

    def _measure_one(self, value: float, weight: float) -> tuple[float, float]:
        return value * weight, weight

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(averages_values=feeding.takes_values)


@configured
class Sum(_OfValues):
    """The weighted sum of all values.

    >>> Sum()([1, 3, 8], sample_weight=[1, 1, 0])
    4.0
    """

    name: str = "sum"
    dtype: str | None = None

    def _declare(self) -> None:
        self.total = self._variable("total")

    def _measure(self, block: Block) -> float:
        return _weighted_total(block)

    def _measure_one(self, value: float, weight: float) -> float:
        return value * weight

    def _fold(self, statistic: float) -> None:
        self.total.add(statistic)

    def result(self) -> Any:
        return self.total.raw


class _Extreme(_OfValues):
    _aggregation: str

    def _declare(self) -> None:
        initial = math.inf if self._aggregation == "min" else -math.inf
        self.extreme = self._variable("extreme", initial=initial, aggregation=self._aggregation)
        self.count = self._variable("count")

    def _measure(self, block: Block) -> tuple[float, int]:
        find = ops.smallest if self._aggregation == "min" else ops.largest
        return float(find(block.y_pred)), block.size

    def _measure_one(self, value: float, weight: float) -> tuple[float, int]:
        return value, 1

    def _fold(self, statistic: tuple[float, int]) -> None:
        keep, new = min if self._aggregation == "min" else max, statistic[0]
        self.extreme.set(new if math.isnan(new) else keep(self.extreme.raw, new))
        self.count.add(statistic[1])

    def result(self) -> Any:
        return self.extreme.raw if self.count.raw else 0.0


@configured
class Min(_Extreme):
    """The smallest value whose weight is not 0. A NaN carries through.

    >>> Min()([4, 2, 1], sample_weight=[1, 1, 0])
    2.0
    """

    _aggregation = "min"

    name: str = "min"
    dtype: str | None = None


@configured
class Max(_Extreme):
    """The largest value whose weight is not 0. A NaN carries through.

    >>> Max()([-4, -2])
    -2.0
    """

    _aggregation = "max"

    name: str = "max"
    dtype: str | None = None
