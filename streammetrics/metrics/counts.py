"""Counts of outcomes at fixed thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from attrs import field

from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names, Numbers
from streammetrics._engine.recipe import Recipe
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.counting import ByThreshold
from streammetrics.metrics.streaming import StreamingMetric


@configured
class _Count(StreamingMetric):
    _outcome: ClassVar[int]
    _advice = {"rows": "Class ids beside rows of scores need Precision or Recall with average=."}

    _thresholds: float | Numbers | None = field(default=None, alias="thresholds")
    name: str | None = None
    dtype: str | None = None
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)

    @property
    def thresholds(self) -> list[float]:
        return np.atleast_1d(0.5 if self._thresholds is None else self._thresholds).tolist()  # type: ignore[no-any-return]

    def _state(self) -> Sequence[Variable]:
        self.accumulator = Variable("accumulator", (len(self.thresholds),))
        return (self.accumulator,)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        counting = ByThreshold(self._layout, tuple(self.thresholds), self.from_logits)
        return counting.recipe(spec, settled, slice(self._outcome, self._outcome + 1))

    def result(self) -> Result:
        counts = self.accumulator.value
        return counts if len(counts) > 1 else counts[0]

    def _class_names(self, given: Sequence[object] | None) -> None:
        return None


@configured
class TruePositives(_Count):
    """The number of positive samples that are predicted as positive.

    It is the total weight of the samples with `y_true == 1` and `y_pred > threshold`. The labels
    are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: The probability above which a 1 is predicted, or a list of them. The default is
            0.5. If none lies between 0 and 1, they are compared with the raw scores.

    Returns:
        A float, or for several thresholds an array with an entry for each.

    Example:
        >>> TruePositives([0.2, 0.5])([1, 1, 0], [0.3, 0.9, 0.9])
        array([2., 1.])
    """

    direction = "max"
    _outcome = 0


@configured
class FalsePositives(_Count):
    """The number of negative samples that are predicted as positive.

    It is the total weight of the samples with `y_true == 0` and `y_pred > threshold`. The labels
    are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: The probability above which a 1 is predicted, or a list of them. The default is
            0.5. If none lies between 0 and 1, they are compared with the raw scores.

    Returns:
        A float, or for several thresholds an array with an entry for each.

    Example:
        >>> FalsePositives()([1, 1, 0], [0.3, 0.9, 0.9])
        1.0
    """

    direction = "min"
    _outcome = 1


@configured
class FalseNegatives(_Count):
    """The number of positive samples that are predicted as negative.

    It is the total weight of the samples with `y_true == 1` and `y_pred <= threshold`. The labels
    are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: The probability above which a 1 is predicted, or a list of them. The default is
            0.5. If none lies between 0 and 1, they are compared with the raw scores.

    Returns:
        A float, or for several thresholds an array with an entry for each.

    Example:
        >>> FalseNegatives()([1, 1, 0], [0.3, 0.9, 0.9])
        1.0
    """

    direction = "min"
    _outcome = 2


@configured
class TrueNegatives(_Count):
    """The number of negative samples that are predicted as negative.

    It is the total weight of the samples with `y_true == 0` and `y_pred <= threshold`. The labels
    are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: The probability above which a 1 is predicted, or a list of them. The default is
            0.5. If none lies between 0 and 1, they are compared with the raw scores.

    Returns:
        A float, or for several thresholds an array with an entry for each.

    Example:
        >>> TrueNegatives()([1, 0, 0], [0.3, 0.1, 0.9])
        1.0
    """

    direction = "max"
    _outcome = 3
