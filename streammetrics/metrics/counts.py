"""Counts of outcomes at fixed thresholds, and the rates between them."""

from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np

from streammetrics._config.fields import configured
from streammetrics._core.batch import Batch, Block
from streammetrics._core.columns import OneColumn, require_class, require_columns
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, elements, scores_by_shape
from streammetrics._core.outcomes import RowOutcomes
from streammetrics._core.thresholds import Cuts, Outcomes
from streammetrics._formulas import agreement
from streammetrics.metrics.block import BlockMetric
from streammetrics.metrics.per_class import ClassCounts

Thresholds = float | list[float] | None


class _AtThresholds(BlockMetric):
    _thresholds: Thresholds
    from_logits: bool
    ignore_class: int | None
    _advice = {"shapes": "Class ids beside rows of scores need Precision or Recall with average=."}
    _derived: ClassVar[tuple[str, ...]] = ("_layout", "_outcomes")

    @property
    def thresholds(self) -> list[float]:
        given = 0.5 if self._thresholds is None else self._thresholds
        return list(given) if isinstance(given, list) else [given]

    def _prepare(self) -> None:
        self._layout = elements(self.ignore_class)
        self._outcomes = Outcomes(tuple(self.thresholds), self.from_logits)
        is_one_cut = len(self.thresholds) == 1 and not getattr(self, "average", None)
        self._reduces_elements, self._block_scale = is_one_cut, 2 if is_one_cut else 1

    def _per_threshold(self, value: Any) -> Any:
        if (count := len(self._outcomes.thresholds)) > 1:
            return np.broadcast_to(value, count)
        return value[0] if isinstance(value, np.ndarray) else value


@configured
class _Count(_AtThresholds):
    _outcome: ClassVar[int]

    _thresholds: Thresholds = attrs.field(default=None, alias="thresholds")
    name: str | None = None
    dtype: str | None = None
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        self.accumulator = self._variable("accumulator", (len(self.thresholds),))

    def _measure(self, block: Block) -> Any:
        return block[self._outcomes][self._outcome]

    def _fold(self, statistic: Any) -> None:
        self.accumulator.add(statistic)

    def result(self) -> Any:
        return self._per_threshold(self.accumulator.raw)


class TruePositives(_Count):
    """The weight of samples labelled 1 whose score is above each threshold (by default 0.5).

    >>> TruePositives([0.2, 0.5])([1, 1, 0], [0.3, 0.9, 0.9])
    array([2., 1.])
    """

    direction = "max"
    _outcome = 0


class FalsePositives(_Count):
    """The weight of samples labelled 0 whose score is above each threshold (by default 0.5).

    >>> FalsePositives()([1, 1, 0], [0.3, 0.9, 0.9])
    1.0
    """

    direction = "min"
    _outcome = 1


class FalseNegatives(_Count):
    """The weight of samples labelled 1 whose score is not above each threshold (by default 0.5).

    >>> FalseNegatives()([1, 1, 0], [0.3, 0.9, 0.9])
    1.0
    """

    direction = "min"
    _outcome = 2


class TrueNegatives(_Count):
    """The weight of samples labelled 0 whose score is not above each threshold (by default 0.5).

    >>> TrueNegatives()([1, 0, 0], [0.3, 0.1, 0.9])
    1.0
    """

    direction = "max"
    _outcome = 3


@configured
class _Rate(_AtThresholds, ClassCounts):
    """Counts per threshold, as in Keras, or with `average` per class."""

    _score: ClassVar[Callable[..., Any]]
    _advice = {
        "shapes": 'For class ids beside rows of scores, pass average="macro" or a class_id.',
        "labels": "Map the labels to 0 and 1, or for class ids pass average= and num_classes=.",
        "multi_label": "For multi-label data, pass thresholds=0.5.",
    }
    _derived = (*_AtThresholds._derived, *ClassCounts._derived, "_column", "_among_top")

    _thresholds: Thresholds = attrs.field(default=None, alias="thresholds")
    top_k: int | None = None
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
    average: str | None = attrs.field(default=None, kw_only=True)
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)
    num_classes: int | None = attrs.field(default=None, kw_only=True)
    class_names: list[str] | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        if not self.average and (self.num_classes or self.class_names):
            raise InputError("num_classes and class_names need an average; received average=None")
        if self.average and (self.class_id is not None or len(self.thresholds) > 1):
            raise InputError("average cannot be combined with class_id or with several thresholds")
        if self.average:
            ClassCounts._declare(self)
            return
        shape = (len(self.thresholds),)
        self.true_positives = self._variable("true_positives", shape)
        self.false_positives = self._variable("false_positives", shape)
        self.false_negatives = self._variable("false_negatives", shape)

    def _prepare(self, threshold: float | None = None, top_k: int | None = None) -> None:
        _AtThresholds._prepare(self)
        given = [None] if self._thresholds is None else self.thresholds
        ClassCounts._prepare(self, given[0], self.top_k)
        self._column = None if self.class_id is None else OneColumn(self.class_id)
        self._among_top = [
            RowOutcomes(self.top_k, None if cut is None else Cuts((cut,), self.from_logits))
            for cut in (given if self.top_k else ())
        ]

    def _layout_for(self, batch: Batch) -> Layout:
        if self.top_k or self._column:
            if self._column:
                require_columns(batch)
            return scores_by_shape(batch, self.ignore_class, True, 2 if self.top_k else 1)
        return ClassCounts._layout_for(self, batch) if self.average else self._layout

    def _measure(self, block: Block) -> Any:
        if self.average:
            return ClassCounts._measure(self, block)
        if not self.top_k:
            return (block[self._column] if self._column else block)[self._outcomes]
        counts = np.array([block[step][1:] for step in self._among_top], float)
        if self.class_id is None:
            return counts.sum(2).T
        require_class(self.class_id, block)
        return counts[:, :, self.class_id].T

    def _fold(self, statistic: Any) -> None:
        if self.average:
            ClassCounts._fold(self, statistic)
            return
        self.true_positives.add(statistic[0])
        self.false_positives.add(statistic[1])
        self.false_negatives.add(statistic[2])

    def result(self) -> Any:
        score = type(self)._score
        if self.average:
            return self._averaged(score)
        counts = self.true_positives.raw, self.false_positives.raw, self.false_negatives.raw
        return self._per_threshold(score(*counts))


class Precision(_Rate):
    """The share of positive predictions that are right.

    Args:
        thresholds: One threshold or a list, for a result each. By default 0.5, or none with
            `top_k` or `average`.
        top_k: Only the `top_k` highest scores of a row can be positive.
        class_id: Score only this column.
        average: Makes the metric multi-class: `"macro"`, `"micro"`, `"weighted"`, or `"none"` for
            a result per class. Labels are class ids or one-hot, and predictions scores or ids.
        num_classes: Tells sequences of predicted ids from rows of scores, and bounds the ids.
        class_names: Labels for per-class results in `scalars()`.

    >>> Precision()([0, 1, 1], [0.9, 0.8, 0.1])
    0.5
    >>> Precision(average="none")([0, 1, 2, 2], [0, 2, 2, 2])
    array([1.    , 0.    , 0.6667])
    """

    _score = agreement.precision


class Recall(_Rate):
    """The share of positive labels that are found. Takes the arguments of `Precision`.

    >>> Recall()([0, 1, 1], [0.9, 0.8, 0.1])
    0.5
    >>> Recall(average="macro")([0, 1, 2, 2], [0, 2, 2, 2])
    0.6667
    """

    _score = agreement.recall
