"""The best value of one rate among the thresholds at which another reaches a target."""

from __future__ import annotations

from typing import ClassVar

from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import FRACTION
from streammetrics._engine.host_calls import reads_state
from streammetrics._formulas.curves import Bins, Counts, operating_point
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics.display.curves import Curve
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
        """The ascending thresholds: those of the grid, or else those that the scores give."""
        return super().thresholds[slice(None) if self._cutoffs is None else slice(1, -1)]

    def _curve_of(self, bins: Bins) -> tuple[ndarray, Counts]:
        thresholds, counts = super()._curve_of(bins)
        if self._cutoffs is None:
            return thresholds, counts
        # Keras' grid for these metrics has no point beyond its first and last threshold.
        return thresholds[1:-1], Counts(*(count[1:-1] for count in counts))

    def _best(self) -> tuple[float, float]:
        """The best value, and its threshold."""
        thresholds, counts = self._curve()
        rates = getattr(counts, self._maximised), getattr(counts, self._constrained)
        return operating_point(thresholds, *rates, getattr(self, self._constrained))

    @property
    def _legend_term(self) -> str:
        return f"at {self._constrained} ≥ {getattr(self, self._constrained):g}, {self._maximised}"

    def _value_of(self, bins: Bins) -> float:
        return self.result()

    def _drawn(self, name: str, bins: Bins) -> Curve:
        (chosen,) = (self._curve_of(bins)[0] == self._best()[1]).nonzero()
        return super()._drawn(name, bins)._replace(marked=int(chosen[0]) if len(chosen) else None)

    def result(self) -> float:
        """Return the best rate at which the target is met, or 0 if no threshold meets it."""
        return self._best()[0]

    @reads_state
    def threshold(self) -> float:
        """Find the threshold behind `result()`, to use when the model is deployed.

        Of several equally good thresholds, it takes the one that beats the target by most.

        Returns:
            The `t` for which `y_pred > t` gives `result()`, in the scale of your scores. It is
            infinity if no threshold meets the target.

        Example:
            >>> metric = PrecisionAtRecall(1.0)
            >>> metric.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> metric.threshold()
            0.1
        """
        return self._best()[1]


@configured
class PrecisionAtRecall(_OperatingPoint):
    """The highest precision at a recall of at least the target.

    It tells how many alarms are true if a given share of the positives must be found. It is the
    highest `tp / (tp + fp)` among the thresholds at which `tp / (tp + fn) >= recall`.

    Args:
        recall: The share of the positives that must be found, from 0 to 1.
        num_thresholds: Counts the scores on Keras' even grid of this many thresholds over [0, 1],
            which gives Keras' number. By default every score is a threshold, as in `AUC`.
        class_id: Scores only this column of `y_pred`, against all other classes.

    Returns:
        A float from 0 to 1, which is 0 if no threshold meets the target. `threshold()` gives the
        threshold at which this precision is reached.

    Example:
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

    It tells how many positives can be found if a given share of the alarms must be true. It is the
    highest `tp / (tp + fn)` among the thresholds at which `tp / (tp + fp) >= precision`.

    Args:
        precision: The share of the predicted positives that must be right, from 0 to 1.
        num_thresholds: Counts the scores on Keras' even grid of this many thresholds over [0, 1],
            which gives Keras' number. By default every score is a threshold, as in `AUC`.
        class_id: Scores only this column of `y_pred`, against all other classes.

    Returns:
        A float from 0 to 1, which is 0 if no threshold meets the target. `threshold()` gives the
        threshold at which this recall is reached.

    Example:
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

    It tells how many positives can be found within a limit on false alarms. It is the highest
    `tp / (tp + fn)` among the thresholds at which `tn / (tn + fp) >= specificity`.

    Args:
        specificity: The share of the negatives that must be rejected, from 0 to 1.
        num_thresholds: Counts the scores on Keras' even grid of this many thresholds over [0, 1],
            which gives Keras' number. By default every score is a threshold, as in `AUC`.
        class_id: Scores only this column of `y_pred`, against all other classes.

    Returns:
        A float from 0 to 1, which is 0 if no threshold meets the target. `threshold()` gives the
        threshold at which this sensitivity is reached.

    Example:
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

    It tells how many negatives can be rejected if a given share of the positives must be found. It
    is the highest `tn / (tn + fp)` among the thresholds at which `tp / (tp + fn) >= sensitivity`.

    Args:
        sensitivity: The share of the positives that must be found, from 0 to 1.
        num_thresholds: Counts the scores on Keras' even grid of this many thresholds over [0, 1],
            which gives Keras' number. By default every score is a threshold, as in `AUC`.
        class_id: Scores only this column of `y_pred`, against all other classes.

    Returns:
        A float from 0 to 1, which is 0 if no threshold meets the target. `threshold()` gives the
        threshold at which this specificity is reached.

    Example:
        >>> SpecificityAtSensitivity(0.9)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        0.5
    """

    _maximised, _constrained, _plotted = "specificity", "sensitivity", "ROC"

    sensitivity: float = option(FRACTION)
    num_thresholds: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
