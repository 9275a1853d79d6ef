"""The best value of one rate among the thresholds at which another reaches a target."""

from __future__ import annotations

from typing import ClassVar

from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import FRACTION
from streammetrics._engine.host_calls import reads_state
from streammetrics._formulas.curves import Counts, operating_point
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics.metrics.curves import CurveMetric


class _OperatingPoint(CurveMetric):
    _maximised: ClassVar[str]
    _constrained: ClassVar[str]
    _advice = {"rows": "For class ids beside rows of scores, pass class_id."}

    def _grid(self, num_thresholds: int, from_logits: bool) -> Cutoffs:
        if num_thresholds == 1:
            return Cutoffs((0.5,), from_logits)
        return Cutoffs(range(num_thresholds), from_logits, steps=num_thresholds - 1)

    @property
    def thresholds(self) -> list[float]:
        """Keras' grid, or the sketch's current thresholds."""
        return super().thresholds[slice(None) if self._cutoffs is None else slice(1, -1)]

    def _curve(self, label: int | None = None) -> tuple[ndarray, Counts]:
        thresholds, counts = super()._curve(label)
        if self._cutoffs is None:
            return thresholds, counts
        # Keras' grid for these metrics has no point beyond its first and last threshold.
        return thresholds[1:-1], Counts(*(count[1:-1] for count in counts))

    def _best(self) -> tuple[float, float]:
        """The best value, and its threshold."""
        thresholds, counts = self._curve()
        rates = getattr(counts, self._maximised), getattr(counts, self._constrained)
        return operating_point(thresholds, *rates, getattr(self, self._constrained))

    def result(self) -> float:
        return self._best()[0]

    @reads_state
    def threshold(self) -> float:
        """The `t` for which `y_pred > t` gives `result()`; infinity if none meets the target."""
        return self._best()[1]


@configured
class PrecisionAtRecall(_OperatingPoint):
    """The highest precision at a recall of at least the target.

    >>> PrecisionAtRecall(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.6667
    """

    _maximised, _constrained, _plotted = "precision", "recall", "PR"

    recall: float = option(FRACTION)
    num_thresholds: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None


@configured
class RecallAtPrecision(_OperatingPoint):
    """The highest recall at a precision of at least the target.

    >>> RecallAtPrecision(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    _maximised, _constrained, _plotted = "recall", "precision", "PR"

    precision: float = option(FRACTION)
    num_thresholds: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None


@configured
class SensitivityAtSpecificity(_OperatingPoint):
    """The highest sensitivity at a specificity of at least the target.

    >>> SensitivityAtSpecificity(0.9)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    _maximised, _constrained, _plotted = "sensitivity", "specificity", "ROC"

    specificity: float = option(FRACTION)
    num_thresholds: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None


@configured
class SpecificityAtSensitivity(_OperatingPoint):
    """The highest specificity at a sensitivity of at least the target.

    >>> SpecificityAtSensitivity(0.9)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    _maximised, _constrained, _plotted = "specificity", "sensitivity", "ROC"

    sensitivity: float = option(FRACTION)
    num_thresholds: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
