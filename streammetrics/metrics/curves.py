"""The base of the metrics that look at every threshold, and the areas under their curves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Backend
from streammetrics._config.fields import blamed, configured, option
from streammetrics._config.options import (
    NUMBER,
    Ignored,
    Names,
    Numbers,
    integer_from,
    list_of,
    one_of,
)
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import curves, outcomes
from streammetrics._formulas.curves import Bins, Counts, Points
from streammetrics._formulas.formula import EPSILON
from streammetrics._formulas.sketch import EMPTY_HISTOGRAM
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs import rules
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, product, with_score_rows
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.sketch import ScoredRows, Sketch, require_sketch_within_limit
from streammetrics._state.statistics import mapped
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable, require_within_limit
from streammetrics.display import plots
from streammetrics.metrics.counting import is_softmax, label_rule, one_class_of, require_targets
from streammetrics.metrics.streaming import StreamingMetric, require_columns

_NO_BINS = Bins.of_table(EMPTY_HISTOGRAM)
# A class's logit ranks the samples differently from its probability, so it cannot stand in for it.
_CLASS_PROBABILITIES = rules.PROBABILITIES._replace(fix="class_logits")


def _scored(
    samples: Samples, class_id: int | None, softmax: bool, label_weights: tuple[float, ...]
) -> Samples:
    xp, samples = samples.xp, outcomes.one_column(samples, class_id, softmax)
    if not label_weights:
        return samples
    own = xp.take(label_weights, xp.columns(samples.p), xp.widest(samples.p))
    weights = xp.spread(product(xp, samples.weights, own), samples.p)
    return samples.changed(samples.y, samples.p, weights)


def _listed(samples: Samples, *options: Any) -> tuple[ScoredRows]:
    xp, samples = samples.xp, _scored(samples, *options)
    return (ScoredRows(xp.listed(samples.p), xp.listed(samples.y), samples.listed_weights()),)


def _binned(samples: Samples, cutoffs: Cutoffs, by_column: bool, *options: Any) -> tuple[Any]:
    return (outcomes.between_thresholds(_scored(samples, *options), cutoffs, by_column),)


def _as_one_column(xp: Backend, found: tuple[ScoredRows]) -> tuple[ScoredRows]:
    return (mapped(lambda x: x.reshape(-1), found[0]),)


class _Arguments(StreamingMetric):
    """What a curve metric that lacks one of these arguments has in its place."""

    num_thresholds: int | None = None
    class_id: int | None = None
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: Any = None
    target_class_ids: Sequence[int] | None = None


@configured
class CurveMetric(_Arguments):
    """A histogram of scores: adaptive, or on Keras' grid if `num_thresholds` asks for one."""

    direction = "max"
    result_range = 0, 1
    _size_argument = "num_labels"
    _plotted = "ROC"
    _advice = {"rows": "For class ids beside rows of scores, pass multi_label=True or class_id."}

    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    def _grid(self, num_thresholds: int, from_logits: bool) -> Cutoffs:
        """The thresholds between the bins."""
        return Cutoffs(range(1, num_thresholds - 1), from_logits, steps=num_thresholds - 1)

    @property
    def _cutoffs(self) -> Cutoffs | None:
        count = self.num_thresholds
        return None if count is None else self._grid(count, self.from_logits)

    def _require_within_limit(self, labels: int) -> None:
        if self.num_thresholds is None:
            require_sketch_within_limit(labels)
        else:
            cause = f"num_thresholds={self.num_thresholds} for {labels} labels"
            require_within_limit(16 * labels * self.num_thresholds, cause)

    def _state(self) -> Sequence[Variable]:
        for argument in ("num_labels", "target_class_ids"):
            if (value := getattr(self, argument)) and not self.multi_label:
                raise InputError(f"{argument} needs multi_label=True; received {value} without")
        require_targets(self.target_class_ids, self.num_labels)
        if self.class_id is not None and (self.multi_label or self.label_weights):
            raise InputError("class_id cannot be combined with multi_label or label_weights")
        if self.num_labels and self.label_weights:
            require_columns("label_weights", len(self.label_weights), self.num_labels)
        self._require_within_limit(labels := self.num_labels or 1)
        self.histogram: Any = Sketch("histogram", labels)
        if (cutoffs := self._cutoffs) is not None:
            shape = self.num_labels if self.multi_label else 1, len(cutoffs.thresholds) + 1, 2
            self.histogram = Table("histogram", shape)
        return (self.histogram,)

    def _read(self, spec: BatchSpec, settled: Schema) -> tuple[Layout, Schema]:
        if self.class_id is not None:
            return one_class_of(self._layout, spec, settled, self.class_id)
        if not (self.multi_label or self.label_weights):
            return self._layout, Schema()
        layout, schema = (
            self._elements,
            by_shape(spec, settled._replace(is_sequence=0), self.axis),
        )
        if schema.kind == ROWS:
            layout = with_score_rows(self._layout, spec, splits_rows=True)
        else:
            schema = Schema(ELEMENTS, 1)
        layout.align(spec)
        require_columns("num_labels", self.num_labels, schema.width)
        require_columns("label_weights", len(self.label_weights or ()), schema.width)
        require_targets(self.target_class_ids, schema.width)
        self._require_within_limit(schema.width if self.multi_label else 1)
        return layout, schema

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        (layout, schema), cutoffs = self._read(spec, settled), self._cutoffs
        softmax = is_softmax(layout, cutoffs or Cutoffs((0.5,), self.from_logits))
        pools_columns = layout.pred_rows and self.class_id is None and not self.multi_label
        options = self.class_id, softmax, tuple(self.label_weights if pools_columns else ())
        scores = cutoffs.rule if cutoffs else rules.rankable(spec.p)
        if layout.pred_rows and not layout.true_rows and not self.from_logits:
            scores = _CLASS_PROBABILITIES
        checks = label_rule(layout, spec), scores
        if cutoffs is not None:
            cutoffs = cutoffs if softmax else cutoffs._replace(score_type=spec.p.type_name)
            measure = Measure(_binned, (cutoffs, self.multi_label, *options))
            return Recipe(layout, checks, measure, schema)
        share = _as_one_column if pools_columns else None
        return Recipe(layout, checks, Measure(_listed, options), schema, share)

    def _all_bins(self) -> list[Bins]:
        """One histogram per label."""
        if (cutoffs := self._cutoffs) is None:
            return [Bins.of_table(table) for table in self.histogram.tables()]
        floor, top = (
            (-EPSILON, 1 + EPSILON) if cutoffs.rule is rules.PROBABILITIES else (-np.inf, np.inf)
        )
        edges = np.concatenate([[floor], cutoffs.values, [top]])
        labels = self._status.schema.width if self.multi_label else 1
        return [Bins.of_grid(weights, edges) for weights in padded(self.histogram.view, labels)]

    @blamed
    def _curve(self, label: int | None = None) -> tuple[ndarray, Counts]:
        """Thresholds in the scores' own scale, and the counts at each."""
        found = self._all_bins() or [_NO_BINS]
        if (label is None and len(found) > 1) or not 0 <= (label or 0) < len(found):
            problem = f"label must choose one of the {len(found)} curves; received {label}"
            raise InputError(problem)
        bins = found[label or 0]
        return bins.thresholds, bins.counts()

    def _mean_over_labels(self, area: Callable[[Bins], float], undefined: float) -> float:
        found, weights = self._all_bins(), self.label_weights if self.multi_label else None
        if self.target_class_ids:
            chosen = [label for label in self.target_class_ids if label < len(found)]
            found, weights = [found[i] for i in chosen], weights and [weights[i] for i in chosen]
        return curves.mean_area(found, area, undefined, weights)

    @reads_state
    def points(self, label: int | None = None) -> Points:
        """The curve, by ascending threshold. With `multi_label`, `label` chooses a column."""
        thresholds, counts = self._curve(label)
        return Points(thresholds, counts.fpr, counts.recall, counts.precision, counts.recall)

    @reads_state
    @blamed
    def best_threshold(
        self, criterion: Literal["f1", "youden"] = "f1", label: int | None = None
    ) -> float:
        """The `t` for which `y_pred > t` has the highest `"f1"` or `"youden"` (TPR - FPR)."""
        criterion = one_of("f1", "youden").apply("criterion", criterion)
        thresholds, counts = self._curve(label)
        if not (counts.tp + counts.fn).any():
            raise InputError("there is no best threshold before a positive label is seen")
        return curves.best_threshold(thresholds, counts, criterion)

    @reads_state
    def error_bound(self) -> float:
        """How far the ROC AUC can be from the exact one, for weights that are not negative.

        It is 0 while every distinct score is kept.
        """
        method = getattr(self, "summation_method", "interpolation")
        return self._mean_over_labels(lambda bins: curves.roc_error_bound(bins, method), 0.0)

    @reads_state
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
        return per_label if self._cutoffs is None else np.array(per_label).T

    true_positives = property(lambda self: self._count(0), doc="At each of `thresholds`.")
    false_positives = property(lambda self: self._count(1), doc="At each of `thresholds`.")
    false_negatives = property(lambda self: self._count(2), doc="At each of `thresholds`.")
    true_negatives = property(lambda self: self._count(3), doc="At each of `thresholds`.")


@configured
class AUC(CurveMetric):
    """The area under the ROC curve, or under another `curve`.

    The area under the ROC curve is the chance that a random positive sample scores higher than a
    random negative one. Scores may be any real numbers, except that rows of scores beside class
    ids must be probabilities, or logits with `from_logits=True`.

    By default it keeps a sketch of the scores. One curve is exact up to 131,072 distinct scores,
    and `error_bound()` bounds the error beyond that.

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
        from_logits: Whether scores are logits. If the labels are class ids, a softmax is applied.
        class_id: Score only this column, against the rest.
        target_class_ids: With `multi_label`, the columns to average over. The default is all.

    Returns:
        A float. The ROC area is NaN until both a positive and a negative label have been seen.

    >>> AUC()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """

    num_thresholds: int | None = option(integer_from(2), default=None)
    curve: Literal["ROC", "PR", "PRGAIN", "roc", "pr", "prgain"] = "ROC"
    summation_method: Literal["interpolation", "minoring", "majoring"] = "interpolation"
    name: str | None = None
    dtype: str | None = None
    _thresholds: Numbers | None = option(
        list_of(NUMBER, may_be_empty=True), default=None, alias="thresholds"
    )
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: Numbers | None = None
    from_logits: bool = False
    class_id: int | None = field(default=None, kw_only=True)
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        if self._thresholds is not None:
            self._thresholds = sorted(self._thresholds)
            self.num_thresholds = len(self._thresholds) + 2
        return super()._state()

    @property
    def _plotted(self) -> str:  # type: ignore[override]
        return self.curve

    def _grid(self, num_thresholds: int, from_logits: bool) -> Cutoffs:
        if self._thresholds is None:
            return super()._grid(num_thresholds, from_logits)
        return Cutoffs(tuple(self._thresholds), from_logits)

    def _area(self, bins: Bins) -> float:
        area = {"ROC": curves.roc_area, "PR": curves.pr_area, "PRGAIN": curves.prgain_area}
        return area[self.curve](bins, self.summation_method)

    def result(self) -> float:
        return self._mean_over_labels(self._area, np.nan if self.curve == "ROC" else 0.0)

    @reads_state
    def per_class(self) -> ndarray:
        """The area of each label's curve; NaN where it is undefined."""
        return curves.areas(self._all_bins(), self._area)

    @reads_state
    def interpolate_pr_auc(self) -> float:
        """The interpolated area under the precision-recall curve, whatever `curve` is."""
        return self._mean_over_labels(lambda bins: curves.pr_area(bins, "interpolation"), 0.0)


@configured
class AveragePrecision(CurveMetric):
    """The mean of the precision at each positive's own score, as scikit-learn defines it.

    Unlike `AUC(curve="PR")` it does not interpolate. It takes the other arguments of `AUC`.

    Returns:
        A float from 0 to 1. With `multi_label`, it is the mean over the labels that occur.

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
    label_weights: Numbers | None = None
    from_logits: bool = False
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    def result(self) -> float:
        return self._mean_over_labels(curves.average_precision, 0.0)

    @reads_state
    def per_class(self) -> ndarray:
        """The average precision of each label; NaN for one without positives."""
        return curves.areas(self._all_bins(), curves.average_precision)
