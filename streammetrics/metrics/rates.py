"""Precision, recall and the F-scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._base.stateful import UNBOUNDED
from streammetrics._config.fields import configured, derived, option
from streammetrics._config.options import POSITIVE, Average, Ignored, Names, Numbers
from streammetrics._engine.recipe import Recipe
from streammetrics._formulas import agreement
from streammetrics._inputs.errors import Advice, InputError
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.counting import ByClass, BySample, ByThreshold, Counting
from streammetrics.metrics.streaming import StreamingMetric


@configured
class RateMetric(StreamingMetric):
    """A rate of counts, which its `Counting` keeps."""

    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1

    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    @property
    def _counting(self) -> Counting:
        raise NotImplementedError

    def _counted(self, kind: type[Counting], **settings: Any) -> Any:
        """With each of its settings that this metric has as an argument."""
        own = {key: x for key, x in self._settings.items() if key in _SETTINGS and x is not None}
        return kind(self._layout, **own | settings)

    def _state(self) -> Sequence[Variable]:
        return self._counting.state()

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        return self._counting.recipe(spec, settled)

    def result(self) -> Result:
        counting = self._counting
        if not self._has_data():
            counting = attrs.evolve(counting, zero_division=0.0)
        return counting.result(self._accumulators, self._status.schema)

    def _trials(self) -> Any:
        return self._counting.trials(self._accumulators, self._status.schema)

    def _class_names(self, given: Sequence[object] | None) -> Sequence[object] | None:
        return None if isinstance(self._counting, ByThreshold) else super()._class_names(given)


_SETTINGS = frozenset(attrs.fields_dict(Counting))


@configured
class _Share(RateMetric):
    _advice = {
        "rows": 'For class ids beside rows of scores, pass average="macro" or a class_id.',
        "labels": "Map the labels to 0 and 1, or for class ids pass average= and num_classes=.",
        "one_label": "For multi-label data, pass thresholds=0.5. If the classes lie along axis 1, "
        "pass axis=1. Give a padded row weight 0.",
    }

    _thresholds: float | Numbers | None = field(default=None, alias="thresholds")
    top_k: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
    average: Average | None = field(default=None, kw_only=True)
    num_classes: int | None = field(default=None, kw_only=True)
    zero_division: float = field(default=0.0, kw_only=True)

    @property
    def thresholds(self) -> list[float]:
        return list(self._counting.thresholds or [0.5])

    def _sharing(self, rate: agreement.Rate) -> Counting:
        kind = {None: ByThreshold, "samples": BySample}.get(self.average, ByClass)
        given = () if self._thresholds is None else np.atleast_1d(self._thresholds).tolist()
        return self._counted(kind, thresholds=tuple(given), rate=rate)  # type: ignore[no-any-return]

    def _state(self) -> Sequence[Variable]:
        if not self.average and self.num_classes:
            raise InputError("num_classes needs an average; received average=None")
        if self.average and (self.class_id is not None or len(self.thresholds) > 1):
            raise InputError("average cannot be combined with class_id or with several thresholds")
        return super()._state()


@configured
class Precision(_Share):
    """The share of positive predictions that are right.

    Args:
        thresholds: One threshold or a list, for a result each. By default 0.5, or none with
            `top_k` or `average`.
        top_k: Only the `top_k` highest scores of a row can be positive.
        class_id: Score only this column.
        average: Makes the metric multi-class: `"macro"`, `"micro"`, `"weighted"`, `"samples"`, or
            `"none"` for a result per class. Labels are class ids or rows of 0 and 1, and
            predictions scores or ids.
        num_classes: Tells sequences of predicted ids from rows of scores, and bounds the ids.
        zero_division: The result where nothing is predicted: 0, 1, or NaN to leave it out.
        from_logits: Whether scores are logits: of a softmax beside class ids, else of a sigmoid.
        ignore_class: A label, or a list of them, that does not count.
        class_names: The name of each class, for labels that are text and for `scalars()`.
        axis: The class axis.

    >>> Precision()([0, 1, 1], [0.9, 0.8, 0.1])
    0.5
    >>> Precision(average="none")([0, 1, 2, 2], [0, 2, 2, 2])
    array([1.    , 0.    , 0.6667])
    """

    @derived
    def _counting(self) -> Counting:
        return self._sharing(agreement.precision)


@configured
class Recall(_Share):
    """The share of positive labels that are found. Takes the arguments of `Precision`.

    >>> Recall()([0, 1, 1], [0.9, 0.8, 0.1])
    0.5
    >>> Recall(average="macro")([0, 1, 2, 2], [0, 2, 2, 2])
    0.6667
    """

    @derived
    def _counting(self) -> Counting:
        return self._sharing(agreement.recall)


@configured
class _FScore(RateMetric):
    num_classes: int | None = field(default=None, kw_only=True)
    zero_division: float = field(default=0.0, kw_only=True)

    @property
    def _advice(self) -> Advice:
        ids = "" if self.num_classes else " Beside predicted class ids, pass num_classes."
        return {
            "labels": f"Map the labels to 0 and 1.{ids}",
            "logits": f"If these are logits, pass from_logits=True.{ids}",
            "one_label": _Share._advice["one_label"].replace("thresholds", "threshold"),
        }

    @derived
    def _counting(self) -> Counting:
        settings = self._settings
        return self._counted(  # type: ignore[no-any-return]
            BySample if settings["average"] == "samples" else ByClass,
            thresholds=() if settings["threshold"] is None else (settings["threshold"],),
            rate=agreement.f_score(settings.get("beta", 1.0)),
            scores_positives=True,
        )

    @property
    def intermediate_weights(self) -> ndarray:
        """The support of each class."""
        tp, _, fn = self._counted(ByClass).counts(self._accumulators, self._status.schema)
        return np.asarray(tp + fn)


@configured
class FBetaScore(_FScore):
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    Labels are 0/1 rows or class ids. One score per sample gives the score of the positive class.
    The keyword-only arguments are those of `Precision`.

    Args:
        average: `None` for a score per class, or `"micro"`, `"macro"`, `"weighted"` or `"samples"`.
        threshold: Predict every class above it. By default a row of scores predicts its best class,
            a row of 0s and 1s its 1s, and a single score is cut at 0.5.
        num_classes: Says that one value per sample is a predicted class id. Integer or bool
            predictions with an `average` are taken that way without it.

    >>> FBetaScore(beta=2.0)([0, 1, 1], [0.1, 0.2, 0.9])
    0.5556
    """

    average: Average | None = None
    beta: float = option(POSITIVE, default=1.0)
    threshold: float | None = None
    name: str = "fbeta_score"
    dtype: str | None = None


@configured
class F1Score(_FScore):
    """`FBetaScore` with `beta=1`, which weighs precision and recall equally.

    >>> F1Score()([0, 1, 1], [[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]])
    array([0.6667, 0.6667])
    """

    beta = 1.0

    average: Average | None = None
    threshold: float | None = None
    name: str = "f1_score"
    dtype: str | None = None


@configured
class _OfSingleLabels(RateMetric):
    num_classes: int

    @derived
    def _counting(self) -> ByClass:
        return self._counted(ByClass, is_single_label=True, average="macro")  # type: ignore[no-any-return]

    def _counts(self) -> list[ndarray]:
        return self._counting.counts(self._accumulators, self._status.schema)


@configured
class BalancedAccuracy(_OfSingleLabels):
    """The mean recall of the classes that occur as labels.

    >>> BalancedAccuracy(2)([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    name: str = "balanced_accuracy"
    dtype: str | None = None

    def result(self) -> float:
        return agreement.mean_where_defined(
            agreement.ratio(*agreement.recall(*self._counts()), np.nan)
        )


@configured
class MatthewsCorrelation(_OfSingleLabels):
    """The correlation between true and predicted classes, from -1 to 1.

    >>> MatthewsCorrelation(2)([0, 0, 1, 1], [0, 1, 1, 1])
    0.5774
    """

    result_range = UNBOUNDED

    name: str = "matthews_correlation"
    dtype: str | None = None

    def result(self) -> float:
        return agreement.matthews_correlation(*self._counts())
