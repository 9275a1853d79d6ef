"""Metrics that keep three counts per class, so that memory is linear in the classes."""

import functools
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import POSITIVE
from streammetrics._core import ops
from streammetrics._core.batch import Batch, Block
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, classes_by_shape
from streammetrics._core.libraries import Array
from streammetrics._core.outcomes import (
    ClassOutcomes,
    PairOutcomes,
    RowOutcomes,
    SingleLabelPairs,
    width_of,
)
from streammetrics._core.tallies import GrowingTally, padded
from streammetrics._core.thresholds import Cuts, Outcomes
from streammetrics._formulas import agreement
from streammetrics._state.variable import Variable, require_room, require_same_width
from streammetrics.metrics.block import BlockMetric


class _Width(Variable):
    """The length of the class axis, which all batches and shards must share. 0 until known."""

    def _combine(self, mine: Any, theirs: Any) -> Any:
        require_same_width(mine, theirs)
        return mine or theirs


def require_class_names(class_names: list[str] | None, classes: int | None) -> None:
    if class_names and classes and len(class_names) != classes:
        problem = f"class_names must name all {classes} classes; received {len(class_names)} names"
        raise InputError(problem)


class ClassCounts(BlockMetric):
    """True positives, false positives and false negatives of each class."""

    direction = "max"
    num_classes: Any = None
    ignore_class: int | None = None
    class_names: list[str] | None = None
    from_logits: bool = False
    average: str | None = None
    _derived: ClassVar[tuple[str, ...]] = ("_pairs", "_rows")

    def _declare(self) -> None:
        require_class_names(self.class_names, self.num_classes)
        require_room(24 * (self.num_classes or 0), f"num_classes={self.num_classes}")
        shape = (self.num_classes,)
        self.true_positives: Any = self._track(GrowingTally("true_positives", shape))
        self.false_positives: Any = self._track(GrowingTally("false_positives", shape))
        self.false_negatives: Any = self._track(GrowingTally("false_negatives", shape))
        self._width = self._track(_Width("width", (), 0, "int64"))

    def _prepare(self, threshold: float | None = None, top_k: int | None = None) -> None:
        cuts = Cuts((0.5 if threshold is None else threshold,), self.from_logits)
        takes_only_scores = self.from_logits or threshold is not None
        self._pairs = PairOutcomes(SingleLabelPairs(self.num_classes, cuts, takes_only_scores))
        # Without either option, each sample predicts one class.
        is_single = threshold is None and top_k is None
        self._rows = None if is_single else RowOutcomes(top_k, None if threshold is None else cuts)

    def _layout_for(self, batch: Batch) -> Layout:
        return classes_by_shape(batch, self.num_classes, self.ignore_class, self._rows is not None)

    def _outcomes_of(self, block: Block) -> ClassOutcomes:
        return block[self._rows if self._rows and block.y_pred.ndim == 2 else self._pairs]

    def _measure(self, block: Block) -> Any:
        found = self._outcomes_of(block)
        if found.classes == self._width.raw:
            return found, False
        # Class ids alone give only a lower bound on the number of classes.
        is_exact = bool(self.num_classes or width_of(block) or found.classes == 1)
        if is_exact:
            require_same_width(self.num_classes or self._width.raw, found.classes)
            require_same_width(max(self.true_positives.shape[0], found.classes), found.classes)
            require_class_names(self.class_names, found.classes if found.classes > 1 else None)
        elif found.classes > self._width.raw:
            require_same_width(self._width.raw, found.classes)
        return found, is_exact

    def _fold(self, statistic: Any) -> None:
        (classes, tp, fp, fn), sets_width = statistic
        self.true_positives.add_tally(tp, (classes,))
        self.false_positives.add_tally(fp, (classes,))
        self.false_negatives.add_tally(fn, (classes,))
        if sets_width:
            self._width.set(classes)

    def _counts(self) -> tuple[ndarray, ndarray, ndarray]:
        counts = self.true_positives, self.false_positives, self.false_negatives
        tp, fp, fn = (variable.value for variable in counts)
        if self.class_names and not self._width.raw and len(tp) < len(self.class_names):
            tp, fp, fn = (padded(x, len(self.class_names)) for x in (tp, fp, fn))
        return tp, fp, fn

    def _averaged(self, score: agreement.Score) -> Any:
        tp, fp, fn = self._counts()
        if len(tp) < 2:  # No data yet, or one score per sample.
            return score(tp.sum(), fp.sum(), fn.sum())
        if self.average in (None, "none"):
            return score(tp, fp, fn)
        return agreement.averaged(score, tp, fp, fn, str(self.average), self.ignore_class)


@configured
class _FScore(ClassCounts):
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)
    num_classes: int | None = attrs.field(default=None, kw_only=True)
    class_names: list[str] | None = attrs.field(default=None, kw_only=True)

    _advice = {
        "labels": "Labels are 0/1 or class ids; beside predicted class ids, pass num_classes.",
        "logits": "If these are logits, pass from_logits=True; if class ids, num_classes.",
    }
    _derived = (*ClassCounts._derived, "_single")

    def _prepare(self, threshold: float | None = None, top_k: int | None = None) -> None:
        threshold = vars(self)["threshold"]
        super()._prepare(threshold)
        self._single = Outcomes((0.5 if threshold is None else threshold,), self.from_logits)

    def _layout_for(self, batch: Batch) -> Layout:
        return classes_by_shape(batch, self.num_classes, self.ignore_class, per_class=True)

    def _outcomes_of(self, block: Block) -> ClassOutcomes:
        y, p, weights = block.y_true, block.y_pred, block.weights
        is_by_entry = y.ndim == 2 or (weights is not None and weights.ndim == 2)
        if p.ndim == 2 and self._rows is None and is_by_entry:
            return block[RowOutcomes(1, None)]  # As in Keras, a row may have several labels.
        if p.ndim == 2 or y.ndim == 2 or (self.num_classes or 1) > 1 or self._is_id(p):
            return super()._outcomes_of(block)
        return ClassOutcomes(1, *np.array(block[self._single][:3], float)[:, None])

    def _is_id(self, predictions: ndarray) -> bool:
        is_plain = self._rows is None and not self.from_logits
        return is_plain and self.average is not None and predictions.dtype.kind in "iu"

    @property
    def intermediate_weights(self) -> Array:
        """The support of each class."""
        return self.true_positives.value + self.false_negatives.value

    def result(self) -> Any:
        return self._averaged(functools.partial(agreement.f_beta, beta=getattr(self, "beta", 1.0)))


@configured
class FBetaScore(_FScore):
    """The harmonic mean of precision and recall, with recall `beta` times as important.

    Labels are 0/1 rows or class ids. One score per sample gives the score of the positive class.

    Args:
        average: `None` for a score per class, or `"micro"`, `"macro"` or `"weighted"`.
        threshold: Predict every class above it. By default a row predicts its best class, and a
            single score is cut at 0.5.
        num_classes: Says that one value per sample is a predicted class id. Integer predictions
            with an `average` are taken that way without it.
        class_names: Labels for per-class results in `scalars()`.

    >>> FBetaScore(beta=2.0)([0, 1, 1], [0.1, 0.2, 0.9])
    0.5556
    """

    average: str | None = None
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

    average: str | None = None
    threshold: float | None = None
    name: str = "f1_score"
    dtype: str | None = None


@configured
class BalancedAccuracy(ClassCounts):
    """The mean recall of the classes that occur as labels.

    >>> BalancedAccuracy(2)([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    num_classes: int = attrs.field()
    name: str = "balanced_accuracy"
    dtype: str | None = None
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def result(self) -> Any:
        tp, fp, fn = self._counts()
        return ops.ratio(agreement.recall(tp, fp, fn).sum(), int(np.count_nonzero(tp + fn)))


@configured
class MatthewsCorrelation(ClassCounts):
    """The correlation between true and predicted classes, from -1 to 1.

    >>> MatthewsCorrelation(2)([0, 0, 1, 1], [0, 1, 1, 1])
    0.5774
    """

    num_classes: int = attrs.field()
    name: str = "matthews_correlation"
    dtype: str | None = None
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def result(self) -> Any:
        return agreement.matthews_correlation(*self._counts())
