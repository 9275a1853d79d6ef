"""Metrics of plain values, such as a loss that the training step has computed."""

import math
from typing import Any

import numpy as np

from streammetrics._core import driver, ops
from streammetrics._core.batch import Batch, Block
from streammetrics._core.config import configured
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._core.layout import elements
from streammetrics._core.stateful import Feeding
from streammetrics.metrics.base import BlockMetric
from streammetrics.metrics.means import WeightedMean


class _OfValues(BlockMetric):
    def _prepare(self) -> None:
        self._layout = elements()

    def update_state(self, values: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        """Take in a value or an array of them. A refused call changes nothing."""
        try:
            array = as_numpy(values, "values")
            if array.dtype.kind in "US":
                raise InputError(f"values must be numbers; received type {array.dtype}")
            array = values if isinstance(values, np.ndarray) else array
            batch = Batch.for_metric(array, array, sample_weight)
        except InputError as error:
            raise self._blame(error) from None
        driver.update((self,), batch)


def _weighted_total(block: Block) -> float:
    if block.weights is None:
        return float(np.add.reduce(block.y_pred, dtype=np.float64))
    return ops.total(block.y_pred, block.weights)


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
        return _weighted_total(block), block.size if weights is None else ops.total(weights)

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

    def _fold(self, statistic: tuple[float, int]) -> None:
        keep = np.minimum if self._aggregation == "min" else np.maximum
        self.extreme.set(float(keep(self.extreme.raw, statistic[0])))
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
