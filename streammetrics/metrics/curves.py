"""The base of the metrics that look at every threshold, and the areas under their curves."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import NUMBER, integer_from, list_of, one_of
from streammetrics._core.batch import Batch, Block
from streammetrics._core.columns import (
    OneColumn,
    WeightedColumns,
    all_columns,
    require_columns,
    require_labels,
)
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, elements, scores_by_shape
from streammetrics._core.rules import NOT_NAN, PROBABILITIES, positives
from streammetrics._core.shapes import has_rows
from streammetrics._core.tallies import Tally
from streammetrics._core.thresholds import Cuts, GridTally
from streammetrics._display import plots
from streammetrics._formulas import curves
from streammetrics._formulas.curves import Bins, Counts, Points
from streammetrics._formulas.formula import EPSILON
from streammetrics._formulas.sketch import EMPTY_TABLE
from streammetrics._state.sketch import Rows, Sketch, require_room_for
from streammetrics._state.variable import require_room, require_same_width
from streammetrics.metrics.block import BlockMetric

_NO_BINS = Bins.of_table(EMPTY_TABLE)


def copy_rows(block: Block) -> Rows:
    is_positive = block[positives]
    block[NOT_NAN["y_pred"]]
    scores, weights = block.y_pred, block.weights
    return Rows(
        np.array(scores, scores.dtype if scores.dtype.kind == "f" else np.float64),
        np.array(is_positive),
        None if weights is None else np.array(weights, np.float64),
    )


class CurveMetric(BlockMetric):
    """A histogram of scores: adaptive, or on Keras' grid if `num_thresholds` asks for one."""

    direction = "max"
    num_thresholds: int | None = None
    class_id: int | None = None
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: list[float] | None = None
    from_logits: bool = False
    ignore_class: int | None = None
    _plotted = "ROC"
    _advice = {"shapes": "For class ids beside rows of scores, pass multi_label=True or class_id."}
    _derived = ("_layout", "_cuts", "_problem", "_tally")

    def _grid(self, num_thresholds: int, from_logits: bool) -> Cuts:
        """The thresholds between the bins."""
        return Cuts(range(1, num_thresholds - 1), from_logits, num_thresholds - 1)

    def _declare(self) -> None:
        if self.num_labels and not self.multi_label:
            raise InputError(
                f"num_labels needs multi_label=True; received {self.num_labels} without"
            )
        if self.num_labels and self.label_weights:
            require_labels("label_weights", len(self.label_weights), self.num_labels)
        labels = self.num_labels or 1
        self.histogram: Any
        if self.num_thresholds is None:
            require_room_for(labels)
            self.histogram = self._track(Sketch("histogram", labels))
            return
        require_room(16 * labels * self.num_thresholds, f"num_thresholds={self.num_thresholds}")
        bins = len(self._grid(self.num_thresholds, self.from_logits).values) + 1
        shape = self.num_labels if self.multi_label else 1, bins, 2
        self.histogram = self._track(Tally("histogram", shape))

    def _prepare(self) -> None:
        self._layout = elements(self.ignore_class)
        count = self.num_thresholds
        self._cuts = None if count is None else self._grid(count, self.from_logits)
        self._tally: Any = copy_rows if self._cuts is None else GridTally(self._cuts)
        # These keep a copy of each score, or a cell for it, until the block is folded.
        self._block_scale = 0.25 if self._cuts is None or self.multi_label else 1
        self._problem: Callable[[Block], Block] | None = None
        if self.multi_label:
            self._problem = all_columns
        elif self.label_weights:
            self._problem = WeightedColumns(tuple(self.label_weights))
        elif self.class_id is not None:
            self._problem = OneColumn(self.class_id)

    def _layout_for(self, batch: Batch) -> Layout:
        if self._problem is None or (self.class_id is None and not has_rows(batch.y_pred)):
            return self._layout
        require_columns(batch)
        return scores_by_shape(batch, self.ignore_class, True, 1 if self.class_id == 0 else 2)

    def _measure(self, block: Block) -> Any:
        if self._problem is None:
            return 1, block[self._tally]
        block = block[self._problem]
        labels = block.y_pred.shape[1] if self.multi_label else 1
        if self.multi_label:
            require_labels("num_labels", self.num_labels or labels, labels)
            require_labels("label_weights", len(self.label_weights or ()) or labels, labels)
            if self._cuts is None:
                require_same_width(self.histogram.columns, labels)
                require_room_for(labels)
            else:
                require_same_width(self.histogram.shape[0], labels)
                require_room(16 * labels * (len(self._cuts.values) + 1), f"{labels} labels")
        return labels, block[self._tally]

    def _fold(self, statistic: Any) -> None:
        labels, counts = statistic
        if self._cuts is None:
            self.histogram.add(counts)
        else:
            self.histogram.add_tally(counts, (labels, *self.histogram.declared_shape[1:]))

    def _all_bins(self) -> list[Bins]:
        """One histogram per label."""
        if self._cuts is None:
            return [Bins.of_table(table) for table in self.histogram.tables()]
        is_bounded = self._cuts.rule is PROBABILITIES
        floor, top = (-EPSILON, 1 + EPSILON) if is_bounded else (-np.inf, np.inf)
        edges = np.concatenate([[floor], self._cuts.values, [top]])
        return [Bins.of_grid(weights, edges) for weights in self.histogram.view]

    def _curve(self, label: int | None = None) -> tuple[ndarray, Counts]:
        """Thresholds in the scores' own scale, and the counts at each."""
        found = self._all_bins() or [_NO_BINS]
        if (label is None and len(found) > 1) or not 0 <= (label or 0) < len(found):
            problem = f"label must choose one of the {len(found)} curves; received {label}"
            raise self._blame(InputError(problem))
        bins = found[label or 0]
        return bins.thresholds, bins.counts()

    def _mean_over_labels(self, area: Callable[[Bins], float], undefined: float) -> float:
        weights = self.label_weights if self.multi_label else None
        return curves.mean_area(self._all_bins(), area, undefined, weights)

    def points(self, label: int | None = None) -> Points:
        """The curve, by ascending threshold. With `multi_label`, `label` chooses a column."""
        thresholds, counts = self._curve(label)
        return Points(thresholds, counts.fpr, counts.recall, counts.precision, counts.recall)

    def best_threshold(self, criterion: str = "f1", label: int | None = None) -> float:
        """The `t` for which `y_pred > t` has the highest `"f1"` or `"youden"` (TPR - FPR)."""
        try:
            criterion = one_of("f1", "youden").apply("criterion", criterion)
        except InputError as error:
            raise self._blame(error) from None
        thresholds, counts = self._curve(label)
        if not (counts.tp + counts.fn).any():
            raise self._blame(
                InputError("there is no best threshold before a positive label is seen")
            )
        return curves.best_threshold(thresholds, counts, criterion)

    def error_bound(self) -> float:
        """How far the ROC AUC can be from the exact one, for weights that are not negative.

        It is 0 while every distinct score is kept.
        """
        method = getattr(self, "summation_method", "interpolation")
        return self._mean_over_labels(lambda bins: curves.roc_error_bound(bins, method), 0.0)

    def plot(self, ax: Any = None) -> Any:
        """Draw the ROC or precision-recall curve of each label, and return the axes."""
        count = len(self._all_bins())
        names = [f"{self.name} {i}" for i in range(count)] if count > 1 else [self.name]
        lines = {name: self.points(i) for i, name in enumerate(names)}
        title = f"{self.name} = {self.result():.4f}"
        if self._plotted == "ROC":
            return plots.roc(ax, title, {name: (c.fpr, c.tpr) for name, c in lines.items()})
        return plots.precision_recall(
            ax, title, {n: (c.recall, c.precision) for n, c in lines.items()}
        )

    @property
    def thresholds(self) -> list[Any]:
        """Keras' grid, or the sketch's current thresholds (a list per label)."""
        if self.num_thresholds is not None:
            return [-EPSILON, *self._grid(self.num_thresholds, False).values.tolist(), 1 + EPSILON]
        per_label = [bins.thresholds.tolist() for bins in self._all_bins() or [_NO_BINS]]
        return per_label if self.multi_label else list(per_label[0])

    def _count(self, outcome: int) -> Any:
        if not self.multi_label:
            return self._curve()[1][outcome]
        per_label = [bins.counts()[outcome] for bins in self._all_bins()]
        return per_label if self._cuts is None else np.array(per_label).T

    true_positives = property(lambda self: self._count(0), doc="At each of `thresholds`.")
    false_positives = property(lambda self: self._count(1), doc="At each of `thresholds`.")
    false_negatives = property(lambda self: self._count(2), doc="At each of `thresholds`.")
    true_negatives = property(lambda self: self._count(3), doc="At each of `thresholds`.")


@configured
class AUC(CurveMetric):
    """The area under the ROC curve, or under another `curve`.

    By default it keeps a sketch of the scores, which may be any real numbers. The result is
    exact up to 131,072 distinct scores, and `error_bound()` bounds it beyond that.

    Args:
        num_thresholds: Asks for Keras' even grid over [0, 1], and so for Keras' number.
        curve: `"ROC"`, `"PR"` (precision against recall) or `"PRGAIN"`.
        summation_method: `"interpolation"`, or `"minoring"` or `"majoring"` for a lower or an
            upper sum.
        thresholds: Asks for a grid of these thresholds.
        multi_label: Average one curve per column, where otherwise all elements make one curve.
            Labels may then be class ids, each class against the rest.
        num_labels: The number of columns to expect.
        label_weights: A weight per column.
        from_logits: Whether scores are logits. Only a grid needs to know.

    >>> AUC()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """

    num_thresholds: int | None = option(integer_from(2), default=None)
    curve: str = "ROC"
    summation_method: str = "interpolation"
    name: str | None = None
    dtype: str | None = None
    _thresholds: list[float] | None = option(
        list_of(NUMBER, may_be_empty=True), default=None, alias="thresholds"
    )
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: list[float] | None = None
    from_logits: bool = False
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        if self._thresholds is not None:
            self._thresholds = sorted(self._thresholds)
            self.num_thresholds = len(self._thresholds) + 2
        super()._declare()

    def _prepare(self) -> None:
        super()._prepare()
        self._plotted = self.curve

    def _grid(self, num_thresholds: int, from_logits: bool) -> Cuts:
        if self._thresholds is None:
            return super()._grid(num_thresholds, from_logits)
        return Cuts(tuple(self._thresholds), from_logits)

    def result(self) -> Any:
        area = {"ROC": curves.roc_area, "PR": curves.pr_area, "PRGAIN": curves.prgain_area}
        return self._mean_over_labels(
            lambda bins: area[self.curve](bins, self.summation_method),
            np.nan if self.curve == "ROC" else 0.0,
        )

    def interpolate_pr_auc(self) -> float:
        """The interpolated area under the precision-recall curve, whatever `curve` is."""
        return self._mean_over_labels(lambda bins: curves.pr_area(bins, "interpolation"), 0.0)


@configured
class AveragePrecision(CurveMetric):
    """The mean of the precision at each positive's own score, as scikit-learn defines it.

    Unlike `AUC(curve="PR")` it does not interpolate. It takes the other arguments of `AUC`.

    >>> AveragePrecision()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.8333
    """

    _plotted = "PR"

    num_thresholds: int | None = option(integer_from(2), default=None)
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: list[float] | None = None
    from_logits: bool = False
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        if self.class_id is not None and (self.multi_label or self.label_weights):
            raise InputError("class_id cannot be combined with multi_label or label_weights")
        super()._declare()

    def result(self) -> Any:
        return self._mean_over_labels(curves.average_precision, 0.0)
