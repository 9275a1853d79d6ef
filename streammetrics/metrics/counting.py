"""Three ways to count true positives, false positives and false negatives, for any rate of them."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds, Cells
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import agreement, outcomes
from streammetrics._formulas.agreement import Rate, ratio
from streammetrics._formulas.outcomes import Classes, Selection
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs import rules
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, with_score_rows
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, LABEL_ROWS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec, length_of
from streammetrics._state.statistics import Statistic, dense
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable, require_within_limit
from streammetrics.metrics.base import Result
from streammetrics.metrics.streaming import require_class_names, require_columns

_COUNTS = "true_positives", "false_positives", "false_negatives", "true_negatives"


def class_count(num_classes: int | None, class_names: Sequence[object] | None) -> int:
    """The number of classes, for a metric that must know it before the first batch."""
    require_class_names(class_names, num_classes)
    if not (count := num_classes or len(class_names or ())):
        raise InputError("num_classes or class_names is needed; received neither")
    return count


def require_targets(target_class_ids: Sequence[int] | None, classes: int | None) -> None:
    if target_class_ids and classes and max(target_class_ids) >= classes:
        raise InputError(
            f"target_class_ids must be below the number of classes, {classes}; "
            f"received {target_class_ids!r:.200}",
            "Class ids count from 0.",
        )


def label_rule(layout: Layout, spec: BatchSpec) -> Rule:
    """For labels that say yes or no, or class ids beside rows of scores."""
    if layout.pred_rows and not layout.true_rows:
        return rules.class_ids(length_of(spec.p.shape, layout.axis))
    return rules.BINARY_LABELS


def is_softmax(layout: Layout, cutoffs: Cutoffs) -> bool:
    """Class ids say that the classes compete."""
    return (
        layout.pred_rows
        and not layout.true_rows
        and cutoffs.from_logits
        and cutoffs.are_probabilities
    )


def one_class_of(
    layout: Layout, spec: BatchSpec, settled: Schema, class_id: int
) -> tuple[Layout, Schema]:
    width = length_of(spec.p.shape, layout.axis)
    if len(spec.p.shape) == 1 and spec.y.shape and (settled.kind, settled.width) != (ROWS, width):
        raise InputError(
            "y_pred must have a column per class for class_id to choose from; "
            f"received shape {spec.p.shape}",
            "swapped"
            if length_of(spec.y.shape[1:], -1) > 1
            else "One score per sample needs no class_id.",
        )
    layout = with_score_rows(layout._replace(min_classes=1), spec, splits_rows=True)
    layout.align(spec)
    if class_id >= width:
        problem = f"y_pred must have a column for class_id={class_id}; received {width} columns"
        raise InputError(problem, "Class ids count from 0.")
    return layout, Schema(ROWS, width)


def single_label(
    layout: Layout,
    spec: BatchSpec,
    schema: Schema,
    count: int | None,
    cutoffs: Cutoffs,
    are_scores: bool,
    sparse_y_pred: bool = False,
) -> tuple[Layout, tuple[Rule, ...], Classes]:
    """How to read a batch in which each sample has one true and one predicted class.

    One value per sample is a class id, or the score of the second of two classes. `are_scores`
    and `sparse_y_pred` say which, if the metric's arguments tell.
    """
    if schema.kind != ELEMENTS:
        if schema.kind == ROWS:
            layout = with_score_rows(layout, spec)
        else:
            layout = layout._replace(true_rows=True)
        layout.align(spec)
        require_columns("num_classes", count, schema.width)
        labels: tuple[Rule, ...] = (rules.class_ids(schema.width),)
        if layout.true_rows:
            may_be_swapped = schema.kind == LABEL_ROWS and not sparse_y_pred
            labels = rules.ONE_HOT_BESIDE_IDS if may_be_swapped else rules.ONE_HOT
        scores = rules.ANY_SCORES if layout.pred_rows else rules.class_ids(schema.width, "y_pred")
        return layout, (*labels, scores), Classes(schema.width)
    layout, limit = layout._replace(axis=-1), count or outcomes.MOST_CLASSES
    are_ids = sparse_y_pred or spec.p.is_text
    if count in (None, 2) and not are_ids and (are_scores or (spec.p.is_float and count)):
        return (
            layout,
            (rules.class_ids(2)._replace(fix="labels"), cutoffs.rule),
            Classes(count, cutoffs),
        )
    if count is None and spec.p.is_float and not are_ids:
        strays = outcomes.IDS_OR_PROBABILITIES
        bounded = Rule("y_pred", strays.expected, strays.fix, Bounds(-1, limit - 1))
        checks = rules.class_ids(limit), bounded, strays
        return layout, checks, Classes(None, cutoffs, may_be_ids=True)
    return layout, (rules.class_ids(limit), rules.class_ids(limit, "y_pred")), Classes(count)


@attrs.frozen
class Counting:
    """A way of counting, with a metric's settings: the state, a batch's recipe and the result."""

    layout: Layout
    thresholds: tuple[float, ...] = ()
    from_logits: bool = False
    top_k: int | None = None
    class_id: int | None = None
    average: str | None = None
    num_classes: int | None = None
    class_names: Sequence[str] = ()
    target_class_ids: Sequence[int] = ()
    sparse_y_pred: bool = False
    zero_division: float = 0.0
    rate: Rate = agreement.f_beta
    scores_positives: bool = False
    """Whether one score per sample concerns the positive class alone, as in Keras' F-scores."""
    is_single_label: bool = False
    counts_negatives: bool = False
    """Whether the rate needs the true negatives, which are then the fourth count."""

    @property
    def _count_names(self) -> tuple[str, ...]:
        return _COUNTS if self.counts_negatives else _COUNTS[:3]

    def state(self) -> Sequence[Variable]:
        raise NotImplementedError

    def recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        raise NotImplementedError

    def result(self, state: Sequence[Variable], schema: Schema) -> Result:
        raise NotImplementedError

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        return math.inf

    def _cutoffs(self, spec: BatchSpec, thresholds: Sequence[float] | None = None) -> Cutoffs:
        given = self.thresholds or (0.5,) if thresholds is None else thresholds
        return Cutoffs(tuple(sorted(set(given))), self.from_logits, spec.p.type_name)

    def _selection(self, layout: Layout, spec: BatchSpec, threshold: float | None) -> Selection:
        cutoffs = None if threshold is None else self._cutoffs(spec, [threshold])
        softmax = cutoffs is not None and is_softmax(layout, cutoffs)
        cutoffs = cutoffs.widened() if cutoffs and softmax else cutoffs
        return Selection(self.top_k, cutoffs, softmax, self.counts_negatives)

    def _rows(self, spec: BatchSpec) -> tuple[Layout, tuple[Rule, ...], Selection]:
        layout = with_score_rows(self.layout, spec, splits_rows=True)
        selection = self._selection(layout, spec, self.thresholds[0] if self.thresholds else None)
        checks = [
            label_rule(layout, spec),
            selection.cutoffs.rule if selection.cutoffs else rules.ANY_SCORES,
        ]
        if layout.true_rows and selection.takes_best:
            checks.append(outcomes.ONE_LABEL_BESIDE_SCORES)
        return layout, tuple(checks), selection


def _binned(
    samples: Samples, cutoffs: Cutoffs, class_id: int | None, softmax: bool
) -> Array | Cells:
    return outcomes.between_thresholds(outcomes.one_column(samples, class_id, softmax), cutoffs)


def _among_top(samples: Samples, selections: tuple[Selection, ...]) -> tuple[Statistic, ...]:
    return tuple(outcomes.column_outcomes(samples, selection) for selection in selections)


class ByThreshold(Counting):
    """One count of each kind for each threshold, as in Keras."""

    def state(self) -> Sequence[Variable]:
        return [Variable(name, (len(self.thresholds) or 1,)) for name in self._count_names]

    def recipe(self, spec: BatchSpec, settled: Schema, chosen: slice | None = None) -> Recipe:
        """`chosen` picks among the four counts, for a metric that keeps only one of them."""
        chosen = chosen or slice(len(self._count_names))
        layout, schema, cutoffs = self.layout, Schema(), self._cutoffs(spec)
        if self.top_k:
            return self._top_k_recipe(spec, settled)
        if self.class_id is not None:
            layout, schema = one_class_of(self.layout, spec, settled, self.class_id)
        checks, softmax = (label_rule(layout, spec), cutoffs.rule), is_softmax(layout, cutoffs)
        options = cutoffs.widened() if softmax else cutoffs, self.class_id, softmax
        if len(self.thresholds) < 2:
            measure = Measure(outcomes.at_thresholds, options)
            return Recipe(layout, checks, measure, schema, lambda xp, counts: counts[chosen])
        places = np.searchsorted(cutoffs.thresholds, self.thresholds)

        def share(xp: Backend, table: Array) -> Statistic:
            table = dense(xp, table, 2 * len(cutoffs.thresholds) + 2).reshape(-1, 2)
            below, above = table.cumsum(0)[places], table[::-1].cumsum(0)[-2 - places]
            return (above[:, 1], above[:, 0], below[:, 1], below[:, 0])[chosen]

        return Recipe(layout, checks, Measure(_binned, options), schema, share)

    def _top_k_recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout, checks, _ = self._rows(spec)
        schema, class_id = Schema(), self.class_id
        if class_id is not None:
            schema = one_class_of(self.layout, spec, settled, class_id)[1]
        selections = tuple(self._selection(layout, spec, x) for x in self.thresholds or [None])
        checks = (checks[0], self._cutoffs(spec).rule) if self.thresholds else checks

        def share(xp: Backend, found: Sequence[Sequence[Array]]) -> list[Array]:
            return [
                xp.stack([x.sum() if class_id is None else x[class_id] for x in counts])
                for counts in zip(*found, strict=True)
            ]

        return Recipe(layout, checks, Measure(_among_top, (selections,)), schema, share)

    def result(self, state: Sequence[Variable], schema: Schema) -> Result:
        counts = [count.view if len(self.thresholds) > 1 else float(count) for count in state]
        return ratio(*self.rate(*counts), self.zero_division)

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        return self.rate(*(count.view for count in state))[1]


class ByClass(Counting):
    """The counts of each class, which take far less memory than a confusion matrix."""

    def state(self) -> Sequence[Variable]:
        require_class_names(self.class_names, self.num_classes)
        require_targets(self.target_class_ids, self._stated_classes)
        require_within_limit(24 * (self.num_classes or 0), f"num_classes={self.num_classes}")
        return [Table(name, (self.num_classes,)) for name in self._count_names]

    @property
    def _stated_classes(self) -> int | None:
        return self.num_classes or len(self.class_names) or None

    def recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        # Rows of floats with too few or too many names are more likely a mistake than class ids.
        stated = self.num_classes if spec.p.is_float else self._stated_classes
        schema = by_shape(spec, settled, self.layout.axis, stated, self.sparse_y_pred)
        require_targets(self.target_class_ids, schema.width)
        if schema.kind == ROWS and not self.is_single_label:
            layout, checks, selection = self._rows(spec)
            if layout.true_rows or layout.by_entry or selection != Selection():
                layout.align(spec)
                require_columns("num_classes", self.num_classes, schema.width)
                return Recipe(
                    layout, checks, Measure(outcomes.column_outcomes, (selection,)), schema
                )
        cutoffs, are_scores = self._cutoffs(spec), self.from_logits or bool(self.thresholds)
        if schema.kind == ELEMENTS and self._scores_one_label(spec, settled):
            measure = Measure(outcomes.at_thresholds, (cutoffs, None, False))
            layout, checks = self.layout, (rules.BINARY_LABELS, cutoffs.rule)
            return Recipe(layout, checks, measure, schema._replace(width=1), lambda xp, x: x[:3])
        count = self._stated_classes if schema.kind == ELEMENTS else self.num_classes
        layout, checks, classes = single_label(
            self.layout, spec, schema, count, cutoffs, are_scores, self.sparse_y_pred
        )
        schema = schema._replace(width=classes.size or 0)
        # Here the true negatives follow from the other counts, so `counts` works them out.
        share = (lambda xp, found: (*found, None)) if self.counts_negatives else None
        return Recipe(layout, checks, Measure(outcomes.pair_outcomes, (classes,)), schema, share)

    def _scores_one_label(self, spec: BatchSpec, settled: Schema) -> bool:
        """Whether one value per sample concerns the positive class alone, and not every class."""
        are_ids = self.sparse_y_pred or spec.p.is_text or (self.num_classes or 1) > 1
        if not self.scores_positives or are_ids:
            return False
        if settled.kind == ELEMENTS:
            return settled.width == 1
        if len(self.class_names) > 2:
            return False
        if self.average is None:
            return True
        if self.thresholds:
            return not self.target_class_ids
        if not (spec.p.is_float or self.from_logits):
            return False
        if self._stated_classes is None:
            ids = "" if self.from_logits else " If y_pred holds class ids, pass sparse_y_pred=True."
            raise InputError(
                f"average={self.average!r} must know what to average over; received one score per "
                "sample, and neither threshold nor num_classes",
                "Pass num_classes=2 to average both classes, or drop average to score the positive "
                f"one.{ids}",
            )
        return self._stated_classes == 1

    def counts(self, state: Sequence[Variable], schema: Schema) -> list[ndarray]:
        counts = [count.value for count in state]
        known = max(map(len, counts))
        # Class ids alone tell only that there are at least two classes.
        classes = schema.width or max(known, len(self.class_names), 2 * bool(known))
        counts = [padded(count, classes) for count in counts]
        if self.counts_negatives and schema.kind != ROWS:
            tp, fp, fn, _ = counts
            return [tp, fp, fn, agreement.of_other_classes(tp + fn) - fp]
        return counts

    def result(self, state: Sequence[Variable], schema: Schema) -> Result:
        counts = self.counts(state, schema)
        if len(counts[0]) < 2:  # No data yet, or one score per sample.
            return ratio(*self.rate(*(float(x.sum()) for x in counts)), self.zero_division)
        if self.average is None or self.average == "none":
            return ratio(*self.rate(*counts), self.zero_division)
        ignored, targets = self.layout.ignored, self.target_class_ids
        return agreement.averaged(
            self.rate, counts, self.average, ignored, self.zero_division, targets
        )

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        trials = self.rate(*self.counts(state, schema))[1]
        if self.average in (None, "none"):
            return trials
        return agreement.targeted(trials, self.target_class_ids).sum()


def _mean_rate(
    samples: Samples, selection: Selection, rate: Rate, zero_division: float | None
) -> tuple[Array, Array]:
    return outcomes.mean_of_ratios(
        samples, *rate(*outcomes.row_outcomes(samples, selection)), zero_division
    )


class BySample(Counting):
    """The rate of each row's own counts, averaged over the rows."""

    def state(self) -> Sequence[Variable]:
        return Variable("total"), Variable("count")

    def recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        schema = by_shape(spec, settled, self.layout.axis)
        if schema.kind in (ELEMENTS, LABEL_ROWS):
            self.layout._replace(axis=-1, true_rows=schema.kind == LABEL_ROWS).align(spec)
            problem = f'average="samples" needs rows of predictions; received shape {spec.p.shape}'
            raise InputError(problem, 'For one prediction per sample, pass average="micro".')
        layout, checks, selection = self._rows(spec)
        require_columns("num_classes", self.num_classes, schema.width)
        undefined = None if math.isnan(self.zero_division) else self.zero_division
        return Recipe(
            layout, checks, Measure(_mean_rate, (selection, self.rate, undefined)), schema
        )

    def result(self, state: Sequence[Variable], schema: Schema) -> Result:
        return ratio(state[0].raw, state[1].raw, self.zero_division)
