"""Precision, recall, specificity, the F-scores and other rates of right and wrong predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import attrs
import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._base.stateful import UNBOUNDED
from streammetrics._config.fields import configured, derived, option
from streammetrics._config.options import POSITIVE, Average, Ignored, Names, Numbers
from streammetrics._engine.recipe import Recipe
from streammetrics._formulas import agreement
from streammetrics._inputs.errors import Advice, InputError, with_sparse_y_pred
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.counting import ByClass, BySample, ByThreshold, Counting, class_count
from streammetrics.metrics.streaming import StreamingMetric

C = TypeVar("C", bound=Counting)


@configured
class RateMetric(StreamingMetric):
    """A rate of counts, which its `Counting` keeps."""

    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1

    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)
    sparse_y_pred: bool = field(default=False, kw_only=True)

    @property
    def _counting(self) -> Counting:
        raise NotImplementedError

    def _counted(self, kind: type[C], **settings: Any) -> C:
        """Make a counting from `settings`, and from this metric's arguments that it shares."""
        own = {key: x for key, x in self._settings.items() if key in _SETTINGS and x is not None}
        return kind(self._layout, **own | settings)

    def _state(self) -> Sequence[Variable]:
        counting = self._counting
        needs_scores = self.from_logits or counting.thresholds or counting.top_k
        if self.sparse_y_pred and (needs_scores or counting.average == "samples"):
            raise InputError(
                "sparse_y_pred cannot be combined with from_logits, a threshold, top_k or "
                'average="samples", which need scores'
            )
        if counting.target_class_ids and counting.average not in ("macro", "micro", "weighted"):
            raise InputError(
                "target_class_ids needs an average over classes; "
                f"received average={counting.average!r}",
                'Pass average="macro", "micro" or "weighted".',
            )
        return counting.state()

    @property
    def _advice(self) -> Advice:
        return with_sparse_y_pred({}, self.sparse_y_pred)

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
_ONE_LABEL = (
    "For multi-label data, pass {}=0.5. If the classes lie along axis 1, pass axis=1. "
    "Give a padded row weight 0."
)


@configured
class _Share(RateMetric):
    _thresholds: float | Numbers | None = field(default=None, alias="thresholds")
    top_k: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
    average: Average | None = field(default=None, kw_only=True)
    num_classes: int | None = field(default=None, kw_only=True)
    zero_division: float = field(default=0.0, kw_only=True)
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    @property
    def thresholds(self) -> list[float]:
        return list(self._counting.thresholds or [0.5])

    @property
    def _advice(self) -> Advice:
        if self.average:
            advice = {"one_label": _ONE_LABEL.format("thresholds")}
            return with_sparse_y_pred(advice, self.sparse_y_pred)
        return {
            "rows": 'For class ids beside rows of scores, pass average="macro" or a class_id.',
            "labels": "Map the labels to 0 and 1, or for class ids pass average= and num_classes=.",
        }

    def _sharing(self, rate: agreement.Rate, counts_negatives: bool = False) -> Counting:
        kinds: dict[str | None, type[Counting]] = {None: ByThreshold, "samples": BySample}
        kind = kinds.get(self.average, ByClass)
        given = () if self._thresholds is None else np.atleast_1d(self._thresholds).tolist()
        return self._counted(
            kind, thresholds=tuple(given), rate=rate, counts_negatives=counts_negatives
        )

    def _state(self) -> Sequence[Variable]:
        for argument in ("num_classes", "sparse_y_pred"):
            if not self.average and getattr(self, argument):
                raise InputError(f"{argument} needs an average; received average=None")
        if self.average and (self.class_id is not None or len(self.thresholds) > 1):
            raise InputError("average cannot be combined with class_id or with several thresholds")
        return super()._state()


@configured
class Precision(_Share):
    """The share of positive predictions that are right.

    It is `tp / (tp + fp)`, from the true and false positives. Use it when a false alarm is costly.
    By default the labels are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: A score above the threshold is a positive prediction. A list gives a result for
            each. The default is 0.5, or no threshold if there is a `top_k` or an `average`.
        top_k: Only the `top_k` highest scores of a row can be positive predictions.
        class_id: Score only this column of `y_pred`.
        average: Makes the metric multi-class. `"macro"` is the mean over the classes that occur,
            `"weighted"` weights them by their number of labels, `"micro"` pools their counts,
            `"samples"` averages over rows, and `"none"` gives a result for each class. Labels are
            then class ids or rows of 0s and 1s, and predictions are scores or class ids.
            Multi-label scores need `thresholds` too.
        num_classes: The number of classes, which class ids must stay below. It needs an `average`.

    Returns:
        A float from 0 to 1, or an array with an entry for each threshold or class.

    Example:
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
    """The share of positive labels that are found, also called sensitivity.

    It is `tp / (tp + fn)`, from the true positives and false negatives. Use it when a miss is
    costly. By default the labels are 0 and 1, and `y_pred` has a score for each of them.

    Args:
        thresholds: A score above the threshold is a positive prediction. A list gives a result for
            each. The default is 0.5, or no threshold if there is a `top_k` or an `average`.
        top_k: Only the `top_k` highest scores of a row can be positive predictions.
        class_id: Score only this column of `y_pred`.
        average: Makes the metric multi-class. `"macro"` is the mean over the classes that occur,
            `"weighted"` weights them by their number of labels, `"micro"` pools their counts,
            `"samples"` averages over rows, and `"none"` gives a result for each class. Labels are
            then class ids or rows of 0s and 1s, and predictions are scores or class ids.
            Multi-label scores need `thresholds` too.
        num_classes: The number of classes, which class ids must stay below. It needs an `average`.

    Returns:
        A float from 0 to 1, or an array with an entry for each threshold or class.

    Example:
        >>> Recall()([0, 1, 1], [0.9, 0.8, 0.1])
        0.5
        >>> Recall(average="macro")([0, 1, 2, 2], [0, 2, 2, 2])
        0.6667
    """

    @derived
    def _counting(self) -> Counting:
        return self._sharing(agreement.recall)


@configured
class Specificity(_Share):
    """The share of negative labels that are predicted as negative.

    It is `tn / (tn + fp)`, which is 1 minus the false positive rate. By default the labels are 0
    and 1, and `y_pred` has a score for each of them. With an `average`, the negatives of a class
    are the samples of all other classes.

    Args:
        thresholds: A score above the threshold is a positive prediction. A list gives a result for
            each. The default is 0.5, or no threshold if there is a `top_k` or an `average`.
        top_k: Only the `top_k` highest scores of a row can be positive predictions.
        class_id: Score only this column of `y_pred`.
        average: Makes the metric multi-class. `"macro"` is the mean over the classes that occur,
            `"weighted"` weights them by their number of labels, `"micro"` pools their counts,
            `"samples"` averages over rows, and `"none"` gives a result for each class. Labels are
            then class ids or rows of 0s and 1s, and predictions are scores or class ids.
            Multi-label scores need `thresholds` too.
        num_classes: The number of classes, which class ids must stay below. It needs an `average`.

    Returns:
        A float from 0 to 1, or an array with an entry for each threshold or class.

    Example:
        >>> Specificity()([0, 0, 0, 0, 1], [0.1, 0.2, 0.3, 0.9, 0.8])
        0.75
        >>> Specificity(average="none")([0, 1, 2, 2], [0, 2, 2, 2])
        array([1. , 1. , 0.5])
    """

    @derived
    def _counting(self) -> Counting:
        return self._sharing(agreement.specificity, counts_negatives=True)


@configured
class _FScore(RateMetric):
    num_classes: int | None = field(default=None, kw_only=True)
    zero_division: float = field(default=0.0, kw_only=True)
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    @property
    def _advice(self) -> Advice:
        ids = "" if self.num_classes else " Beside predicted class ids, pass num_classes."
        advice = {
            "labels": "Map the labels to 0 and 1.",
            "logits": f"If these are logits, pass from_logits=True.{ids}",
            "one_label": _ONE_LABEL.format("threshold"),
        }
        return with_sparse_y_pred(advice, self.sparse_y_pred)

    @derived
    def _counting(self) -> Counting:
        settings = self._settings
        kind: type[Counting] = BySample if settings["average"] == "samples" else ByClass
        return self._counted(
            kind,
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

    It is `(1 + beta**2) * tp / ((1 + beta**2) * tp + beta**2 * fn + fp)`. Labels are class ids, or
    rows of 0s and 1s. Predictions are class ids, rows of scores, or one score for each sample,
    which gives the score of the positive class.

    Args:
        average: `None` gives a score for each class. `"macro"` is the mean over the classes that
            occur, `"weighted"` weights them by their number of labels, `"micro"` pools their
            counts, and `"samples"` averages over rows. With one score for each sample, an average
            needs `num_classes=2`, which averages both classes, or a `threshold`, which scores the
            positive class alone as Keras does.
        beta: How many times as important recall is as precision.
        threshold: Predict every class whose score is above it, as multi-label data needs. By
            default a row of scores predicts its best class, a row of 0s and 1s predicts its 1s, and
            a single score is cut at 0.5.
        num_classes: The number of classes, which class ids must stay below. Each class is then
            scored, even if there is one prediction for each sample.

    Returns:
        A float from 0 to 1, or without an `average` an array with an entry for each class.

    Example:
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
    """The harmonic mean of precision and recall, which is high only if both are.

    It is `2 * tp / (2 * tp + fp + fn)`. Labels are class ids, or rows of 0s and 1s. Predictions are
    class ids, rows of scores, or one score for each sample, which gives the score of the positive
    class.

    Args:
        average: `None` gives a score for each class. `"macro"` is the mean over the classes that
            occur, `"weighted"` weights them by their number of labels, `"micro"` pools their
            counts, and `"samples"` averages over rows. With one score for each sample, an average
            needs `num_classes=2`, which averages both classes, or a `threshold`, which scores the
            positive class alone as Keras does.
        threshold: Predict every class whose score is above it, as multi-label data needs. By
            default a row of scores predicts its best class, a row of 0s and 1s predicts its 1s, and
            a single score is cut at 0.5.
        num_classes: The number of classes, which class ids must stay below. Each class is then
            scored, even if there is one prediction for each sample.

    Returns:
        A float from 0 to 1, or without an `average` an array with an entry for each class.

    Example:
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
    num_classes: int | None = None

    def _declare(self) -> None:
        self.num_classes = class_count(self.num_classes, self._settings["class_names"])
        super()._declare()

    @derived
    def _counting(self) -> ByClass:
        return self._counted(ByClass, is_single_label=True, average="macro")

    def _counts(self) -> list[ndarray]:
        return self._counting.counts(self._accumulators, self._status.schema)


@configured
class BalancedAccuracy(_OfSingleLabels):
    """The mean recall, `tp / (tp + fn)`, of the classes that occur as labels.

    Unlike plain accuracy, it is not raised by always predicting the most common class. It takes
    the same input as `ConfusionMatrix`.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        target_class_ids: The classes to average over. The default is all of them.
        sparse_y_pred: Says that the predictions are class ids, whatever their shape and type.

    Returns:
        A float from 0 to 1.

    Example:
        >>> BalancedAccuracy(2)([0, 0, 0, 1], [0, 0, 0, 0])
        0.5
    """

    name: str = "balanced_accuracy"
    dtype: str | None = None
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    def result(self) -> float:
        recalls = agreement.ratio(*agreement.recall(*self._counts()), np.nan)
        return agreement.mean_where_defined(agreement.targeted(recalls, self.target_class_ids))


@configured
class MatthewsCorrelation(_OfSingleLabels):
    """The correlation between true and predicted classes, which suits classes of unequal size.

    For two classes it is `(tp * tn - fp * fn) / sqrt((tp + fp) * (tp + fn) * (tn + fp) *
    (tn + fn))`. It takes the same input as `ConfusionMatrix`.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        sparse_y_pred: Says that the predictions are class ids, whatever their shape and type.

    Returns:
        A float from -1 to 1. It is 0 if the labels or the predictions are all one class.

    Example:
        >>> MatthewsCorrelation(2)([0, 0, 1, 1], [0, 1, 1, 1])
        0.5774
    """

    result_range = UNBOUNDED

    name: str = "matthews_correlation"
    dtype: str | None = None

    def result(self) -> float:
        return agreement.matthews_correlation(*self._counts())
