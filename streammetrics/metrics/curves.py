"""The base of the metrics that look at every threshold, and the areas under their curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Cells
from streammetrics._config.fields import blamed, configured, option, snake_case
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
from streammetrics.display.canvas import Axes
from streammetrics.display.curves import Curve, draw_curves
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


def _binned(
    samples: Samples, cutoffs: Cutoffs, by_column: bool, *options: Any
) -> tuple[Array | Cells]:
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
    """The base of the metrics that look at every threshold.

    It keeps a histogram of the scores of positives and of negatives. By default that is a sketch,
    whose bins follow the scores. `num_thresholds` asks for Keras' fixed grid instead.
    """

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

    def _curve_of(self, bins: Bins) -> tuple[ndarray, Counts]:
        """Thresholds in the scores' own scale, and the counts at each."""
        return bins.thresholds, bins.counts()

    def _curve_names(self, count: int) -> list[str]:
        """The class of each curve. A curve that is not about one column has no name."""
        if not self.multi_label and self.class_id is None:
            return [""]
        ids = range(count) if self.class_id is None else [self.class_id]
        names = self.class_names or ()
        return [str(names[i]) if i < len(names) else f"class {i}" for i in ids]

    def _index_of(self, label: int | str | None, count: int) -> int:
        """Which of `count` curves a user's `label` chooses."""
        if isinstance(label, str):
            names = self._curve_names(count) if self.class_names else []
            if label and label in names:
                return names.index(label)
            raise InputError(
                f"label must name one of the curves {[x for x in names if x]!r:.200}; "
                f"received {label!r:.80}",
                "A curve has a name if the metric has class_names, and multi_label or class_id.",
            )
        if label is None and count == 1:
            return 0
        if not isinstance(label, int | np.integer) or not 0 <= label < count:
            raise InputError(f"label must choose one of the {count} curves; received {label!r:.80}")
        return int(label)

    @blamed
    def _curve(self, label: int | str | None = None) -> tuple[ndarray, Counts]:
        found = self._all_bins() or [_NO_BINS]
        return self._curve_of(found[self._index_of(label, len(found))])

    def _mean_over_labels(self, area: Callable[[Bins], float], undefined: float) -> float:
        found, weights = self._all_bins(), self.label_weights if self.multi_label else None
        if self.target_class_ids:
            chosen = [label for label in self.target_class_ids if label < len(found)]
            found, weights = [found[i] for i in chosen], weights and [weights[i] for i in chosen]
        return curves.mean_area(found, area, undefined, weights)

    @reads_state
    def points(self, label: int | str | None = None) -> Points:
        """Give the points of the ROC and precision-recall curves.

        Args:
            label: With `multi_label`, the curve to use: a class id or one of `class_names`.

        Returns:
            A named tuple of arrays: the ascending `thresholds`, and the `fpr`, `tpr`, `precision`
            and `recall` of predicting `y_pred > threshold` at each.

        Example:
            >>> metric = AUC()
            >>> metric.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> metric.points().tpr
            array([1. , 1. , 0.5, 0.5, 0. ])
        """
        thresholds, counts = self._curve(label)
        return Points(thresholds, counts.fpr, counts.recall, counts.precision, counts.recall)

    @reads_state
    @blamed
    def best_threshold(
        self, criterion: Literal["f1", "youden"] = "f1", label: int | str | None = None
    ) -> float:
        """Find the threshold that best turns scores into decisions.

        Args:
            criterion: What to maximize: `"f1"`, or `"youden"` for `tpr - fpr`.
            label: With `multi_label`, the curve to use: a class id or one of `class_names`.

        Returns:
            The lowest `t` for which `y_pred > t` is best, in the scale of your scores.

        Example:
            >>> metric = AUC()
            >>> metric.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> metric.best_threshold("f1")
            0.1
        """
        criterion = one_of("f1", "youden").apply("criterion", criterion)
        thresholds, counts = self._curve(label)
        if not (counts.tp + counts.fn).any():
            raise InputError("there is no best threshold before a positive label is seen")
        return curves.best_threshold(thresholds, counts, criterion)

    @reads_state
    def error_bound(self) -> float:
        """Tell how far the ROC AUC can be from the exact one, because scores share bins.

        The bound holds on a grid too, provided that no weight is negative.

        Returns:
            The largest possible error. It is 0 while every distinct score is kept.

        Example:
            >>> metric = AUC()
            >>> metric.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> metric.error_bound()
            0.0
        """
        method = getattr(self, "summation_method", "interpolation")
        return self._mean_over_labels(lambda bins: curves.roc_error_bound(bins, method), 0.0)

    @property
    def _legend_term(self) -> str:
        """What a legend calls the number that `_value_of` gives."""
        raise NotImplementedError

    def _value_of(self, bins: Bins) -> float:
        """The result for one curve, or NaN if that is undefined."""
        raise NotImplementedError

    def _drawn(self, name: str, bins: Bins) -> Curve:
        _, counts = self._curve_of(bins)
        if self._plotted == "ROC":
            return Curve(name, counts.fpr, counts.recall, self._value_of(bins))
        return Curve(name, counts.recall, counts.precision, self._value_of(bins))

    @reads_state
    @blamed
    def plot(
        self,
        ax: Axes = None,
        *,
        label: int | str | Sequence[int | str] | None = None,
        name: str | None = None,
    ) -> Axes:
        """Draw the ROC or precision-recall curve. It needs the `plot` extra.

        With `multi_label`, up to 8 classes get a curve each. More are drawn as their mean curve, in
        a band from the 10th to the 90th percentile. The legend gives each class and its area. A
        metric such as `PrecisionAtRecall` marks its point on the curve.

        Args:
            ax: The matplotlib axes to draw on, which may hold the curves of another model. By
                default a new figure is made.
            label: With `multi_label`, the class to draw or a list of them, by id or by name. The
                default is `target_class_ids`, or else all.
            name: The model's name in the legend. The default is the metric's, if you gave it one.

        Returns:
            The axes.

        Example:
            >>> metric = AUC()
            >>> metric.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
            >>> metric.plot(name="forest").get_legend().get_texts()[0].get_text()
            'forest (AUC = 0.750)'
        """
        found = self._all_bins() or [_NO_BINS]
        if label is None:
            chosen = [i for i in self.target_class_ids or range(len(found)) if i < len(found)]
        else:
            labels = [label] if isinstance(label, str) or not isinstance(label, Iterable) else label
            chosen = [self._index_of(one, len(found)) for one in labels]
            if not chosen:
                raise InputError("label must choose at least one curve; received none")
        names = self._curve_names(len(found))
        weights = self.label_weights or [1.0] * len(found)
        drawn = [self._drawn(names[i], found[i])._replace(weight=weights[i]) for i in chosen or [0]]
        if name is None:
            name = "" if self.name == snake_case(type(self).__name__) else self.name
        return draw_curves(ax, self._plotted == "ROC", name, self._legend_term, drawn)

    @property
    def thresholds(self) -> list[Any]:
        """The ascending thresholds: those of the grid, or else those that the scores give.

        With `multi_label` and no grid, there is a list for each label.
        """
        if self.num_thresholds is not None:
            return [-EPSILON, *self._grid(self.num_thresholds, False).values.tolist(), 1 + EPSILON]
        per_label = [bins.thresholds.tolist() for bins in self._all_bins() or [_NO_BINS]]
        return per_label if self.multi_label else list(per_label[0])

    def _count(self, outcome: int) -> Any:
        if not self.multi_label:
            return self._curve()[1][outcome]
        per_label = [bins.counts()[outcome] for bins in self._all_bins()]
        return per_label if self._cutoffs is None else np.array(per_label).T

    @property
    def true_positives(self) -> Any:
        """The weight of the positives above each of `thresholds`."""
        return self._count(0)

    @property
    def false_positives(self) -> Any:
        """The weight of the negatives above each of `thresholds`."""
        return self._count(1)

    @property
    def false_negatives(self) -> Any:
        """The weight of the positives at or below each of `thresholds`."""
        return self._count(2)

    @property
    def true_negatives(self) -> Any:
        """The weight of the negatives at or below each of `thresholds`."""
        return self._count(3)


@configured
class AUC(CurveMetric):
    """The area under the ROC curve, or under another `curve`.

    The area under the ROC curve is the chance that a random positive sample scores higher than a
    random negative one. Scores may be any real numbers, except that rows of scores beside class
    ids must be probabilities, or logits with `from_logits=True`.

    By default every score is a threshold. One curve is exact up to 131,072 distinct scores, and
    each of more than 23 curves up to fewer. Beyond that, neighbouring scores are grouped so that
    memory stays bounded, and `error_bound()` tells how far off the result can be.

    Args:
        num_thresholds: Counts the scores on Keras' even grid of this many thresholds over [0, 1],
            which gives Keras' number.
        curve: `"ROC"` for the true against the false positive rate, `"PR"` for precision against
            recall, or `"PRGAIN"` for precision gain against recall gain.
        summation_method: How the area between two points is measured. `"interpolation"` follows
            the curve, `"minoring"` takes the lower point's height, and `"majoring"` the higher's.
        thresholds: Counts the scores on a grid of these thresholds, in place of an even one.
        multi_label: Whether each column has a curve of its own, and the result is their mean.
            Labels may then be class ids, and each class is scored against the rest. Otherwise
            all elements make one curve.
        num_labels: With `multi_label`, the number of columns. By default the first batch sets it.
        label_weights: A weight for each column. With `multi_label` it weighs the column's area in
            the mean, and otherwise it weighs the column's elements.
        class_id: Scores only this column of `y_pred`, against all other classes.
        target_class_ids: With `multi_label`, the columns to average over. The default is all.

    Returns:
        A float. The ROC area is 0.5 for random scores and 1 for perfect ones. It is NaN if only
        positive or only negative labels have been seen.

    Example:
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

    @property
    def _legend_term(self) -> str:
        return "PR-gain AUC" if self.curve == "PRGAIN" else "AUC"

    def _value_of(self, bins: Bins) -> float:
        area = {"ROC": curves.roc_area, "PR": curves.pr_area, "PRGAIN": curves.prgain_area}
        return area[self.curve](bins, self.summation_method)

    def result(self) -> float:
        """Return the area, or with `multi_label` the mean of the areas that are defined."""
        return self._mean_over_labels(self._value_of, np.nan if self.curve == "ROC" else 0.0)

    @reads_state
    def per_class(self) -> ndarray:
        """Give the area under the curve of each class.

        Returns:
            An array with an entry for each curve, which is NaN where the area is undefined.

        Example:
            >>> metric = AUC(multi_label=True)
            >>> metric.update_state([[0, 1], [1, 0]], [[0.2, 0.5], [0.9, 0.5]])
            >>> metric.per_class()
            array([1. , 0.5])
        """
        return curves.areas(self._all_bins(), self._value_of)

    @reads_state
    def interpolate_pr_auc(self) -> float:
        """Give the area under the precision-recall curve, whatever `curve` is.

        Between two points the counts are interpolated, and not the precision itself.

        Returns:
            What `AUC(curve="PR")` would give.

        Example:
            >>> metric = AUC()
            >>> metric.update_state([0, 1], [0.2, 0.9])
            >>> metric.interpolate_pr_auc()
            1.0
        """
        return self._mean_over_labels(lambda bins: curves.pr_area(bins, "interpolation"), 0.0)


@configured
class AveragePrecision(CurveMetric):
    """The mean of the precision at each positive's own score, as scikit-learn defines it.

    It sums up the precision-recall curve, and suits rare positives. It is the sum over the
    thresholds of `precision * gain in recall`. Unlike `AUC(curve="PR")`, it does not interpolate.
    It takes the same input as `AUC`, and is exact up to the same number of scores.

    Args:
        num_thresholds: Counts the scores on an even grid of this many thresholds over [0, 1]. By
            default every score is a threshold.
        multi_label: Whether each column has a curve of its own, and the result is their mean.
            Labels may then be class ids, and each class is scored against the rest. Otherwise
            all elements make one curve.
        num_labels: With `multi_label`, the number of columns. By default the first batch sets it.
        label_weights: A weight for each column. With `multi_label` it weighs the column's area in
            the mean, and otherwise it weighs the column's elements.
        class_id: Scores only this column of `y_pred`, against all other classes.
        target_class_ids: With `multi_label`, the columns to average over. The default is all.

    Returns:
        A float from 0 to 1. Random scores give about the share of positives.

    Example:
        >>> AveragePrecision()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        0.8333
    """

    _plotted, _legend_term = "PR", "AP"

    num_thresholds: int | None = option(integer_from(2), default=None)
    class_id: int | None = None
    name: str | None = None
    dtype: str | None = None
    multi_label: bool = False
    num_labels: int | None = None
    label_weights: Numbers | None = None
    from_logits: bool = False
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)

    def _value_of(self, bins: Bins) -> float:
        return curves.average_precision(bins)

    def result(self) -> float:
        """Return the average precision, or its mean over the labels that have a positive."""
        return self._mean_over_labels(self._value_of, 0.0)

    @reads_state
    def per_class(self) -> ndarray:
        """Give the average precision of each class.

        Returns:
            An array with an entry for each curve, which is NaN for a class without positives.

        Example:
            >>> metric = AveragePrecision(multi_label=True)
            >>> metric.update_state([[0, 1], [1, 0]], [[0.2, 0.5], [0.9, 0.5]])
            >>> metric.per_class()
            array([1. , 0.5])
        """
        return curves.areas(self._all_bins(), self._value_of)
