"""Three ways to count true positives, false positives and false negatives, for any rate of them."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._backends import Backend
from streammetrics._backends.base import Bounds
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
from streammetrics._state.statistics import dense
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable, require_within_limit
from streammetrics.metrics.streaming import require_class_names, require_columns

_COUNTS = "true_positives", "false_positives", "false_negatives"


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
            "One score per sample needs no class_id.",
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
) -> tuple[Layout, tuple[Rule, ...], Classes]:
    """One true and one predicted class per sample. One score per sample makes two classes."""
    if schema.kind != ELEMENTS:
        if schema.kind == ROWS:
            layout = with_score_rows(layout, spec)
        else:
            layout = layout._replace(true_rows=True)
        layout.align(spec)
        require_columns("num_classes", count, schema.width)
        labels = rules.ONE_HOT if layout.true_rows else (rules.class_ids(schema.width),)
        scores = rules.ANY_SCORES if layout.pred_rows else rules.class_ids(schema.width, "y_pred")
        return layout, (*labels, scores), Classes(schema.width)
    layout, limit = layout._replace(axis=-1), count or outcomes.MOST_CLASSES
    if count in (None, 2) and not spec.p.is_text and (are_scores or (spec.p.is_float and count)):
        return (
            layout,
            (rules.class_ids(2)._replace(fix="labels"), cutoffs.rule),
            Classes(count, cutoffs),
        )
    if count is None and spec.p.is_float:
        strays = outcomes.IDS_OR_PROBABILITIES
        bounded = Rule("y_pred", strays.expected, strays.fix, Bounds(-1, limit - 1))
        checks = rules.class_ids(limit), bounded, strays
        return layout, checks, Classes(None, cutoffs, may_be_ids=True)
    return layout, (rules.class_ids(limit), rules.class_ids(limit, "y_pred")), Classes(count)


@attrs.frozen
class Counting:
    """The settings of a metric. Each kind has `state`, `recipe`, and `rates` of that state."""

    layout: Layout
    thresholds: tuple[float, ...] = ()
    from_logits: bool = False
    top_k: int | None = None
    class_id: int | None = None
    average: str | None = None
    num_classes: int | None = None
    class_names: Sequence[str] = ()
    zero_division: float = 0.0
    rate: Rate = agreement.f_beta
    scores_positives: bool = False
    """Whether one score per sample concerns the positive class alone, as in Keras' F-scores."""
    is_single_label: bool = False

    def state(self) -> Sequence[Variable]:
        raise NotImplementedError

    def recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        raise NotImplementedError

    def result(self, state: Sequence[Variable], schema: Schema) -> Any:
        raise NotImplementedError

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        return math.inf

    def _cutoffs(self, spec: BatchSpec, thresholds: Sequence[float] | None = None) -> Cutoffs:
        given = self.thresholds or (0.5,) if thresholds is None else thresholds
        return Cutoffs(tuple(sorted(set(given))), self.from_logits, spec.p.type_name)

    def _selection(self, layout: Layout, spec: BatchSpec, threshold: float | None) -> Selection:
        cutoffs = None if threshold is None else self._cutoffs(spec, [threshold])
        softmax = cutoffs is not None and is_softmax(layout, cutoffs)
        return Selection(
            self.top_k, cutoffs and (cutoffs.widened() if softmax else cutoffs), softmax
        )

    def _rows(self, spec: BatchSpec) -> tuple[Layout, tuple[Rule, ...], Selection]:
        layout = with_score_rows(self.layout, spec, splits_rows=True)
        selection = self._selection(layout, spec, self.thresholds[0] if self.thresholds else None)
        checks = [
            label_rule(layout, spec),
            selection.cutoffs.rule if selection.cutoffs else rules.ANY_SCORES,
        ]
        if layout.true_rows and selection == Selection():
            checks.append(outcomes.ONE_LABEL_BESIDE_SCORES)
        return layout, tuple(checks), selection


def _binned(samples: Samples, cutoffs: Cutoffs, class_id: int | None, softmax: bool) -> Any:
    return outcomes.between_thresholds(outcomes.one_column(samples, class_id, softmax), cutoffs)


def _among_top(samples: Samples, selections: tuple[Selection, ...]) -> tuple[Any, ...]:
    return tuple(outcomes.column_outcomes(samples, selection) for selection in selections)


class ByThreshold(Counting):
    """One count of each kind for each threshold, as in Keras. Its amounts end in true negatives."""

    def state(self) -> Sequence[Variable]:
        return [Variable(name, (len(self.thresholds) or 1,)) for name in _COUNTS]

    def recipe(self, spec: BatchSpec, settled: Schema, chosen: slice = slice(3)) -> Recipe:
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

        def share(xp: Backend, table: Any) -> Any:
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

        def share(xp: Backend, found: Any) -> list[Any]:
            return [
                xp.stack([x.sum() if class_id is None else x[class_id] for x in counts])
                for counts in zip(*found, strict=True)
            ]

        return Recipe(layout, checks, Measure(_among_top, (selections,)), schema, share)

    def result(self, state: Sequence[Variable], schema: Schema) -> Any:
        counts = [count.view if len(self.thresholds) > 1 else float(count) for count in state]
        return ratio(*self.rate(*counts), self.zero_division)

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        return self.rate(*(count.view for count in state))[1]


class ByClass(Counting):
    """Three counts for each class, so that memory is linear in the classes."""

    def state(self) -> Sequence[Variable]:
        require_class_names(self.class_names, self.num_classes)
        require_within_limit(24 * (self.num_classes or 0), f"num_classes={self.num_classes}")
        return [Table(name, (self.num_classes,)) for name in _COUNTS]

    def recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        schema = by_shape(spec, settled, self.layout.axis, self.num_classes)
        if schema.kind == ROWS and not self.is_single_label:
            layout, checks, selection = self._rows(spec)
            if layout.true_rows or layout.by_entry or selection != Selection():
                layout.align(spec)
                require_columns("num_classes", self.num_classes, schema.width)
                return Recipe(
                    layout, checks, Measure(outcomes.column_outcomes, (selection,)), schema
                )
        cutoffs, are_scores = self._cutoffs(spec), self.from_logits or bool(self.thresholds)
        if schema.kind == ELEMENTS and self._is_binary(spec, settled, are_scores):
            measure = Measure(outcomes.at_thresholds, (cutoffs, None, False))
            layout, checks = self.layout, (rules.BINARY_LABELS, cutoffs.rule)
            return Recipe(layout, checks, measure, schema._replace(width=1), lambda xp, x: x[:3])
        count = self.num_classes or (len(self.class_names) if schema.kind == ELEMENTS else 0)
        layout, checks, classes = single_label(
            self.layout, spec, schema, count or None, cutoffs, are_scores
        )
        schema = schema._replace(width=classes.size or 0)
        return Recipe(layout, checks, Measure(outcomes.pair_outcomes, (classes,)), schema)

    def _is_binary(self, spec: BatchSpec, settled: Schema, are_scores: bool) -> bool:
        if not self.scores_positives or (self.num_classes or 1) > 1 or spec.p.is_text:
            return False
        if settled.kind == ELEMENTS:
            return settled.width == 1
        return are_scores or self.average is None or spec.p.is_float

    def counts(self, state: Sequence[Variable], schema: Schema) -> list[ndarray]:
        counts = [count.value for count in state]
        known = max(map(len, counts))
        # Class ids alone tell only that there are at least two classes.
        classes = schema.width or max(known, len(self.class_names), 2 * bool(known))
        return [padded(count, classes) for count in counts]

    def result(self, state: Sequence[Variable], schema: Schema) -> Any:
        counts = self.counts(state, schema)
        if len(counts[0]) < 2:  # No data yet, or one score per sample.
            return ratio(*self.rate(*(float(x.sum()) for x in counts)), self.zero_division)
        if self.average in (None, "none"):
            return ratio(*self.rate(*counts), self.zero_division)
        ignored = self.layout.ignored
        return agreement.averaged(self.rate, counts, str(self.average), ignored, self.zero_division)

    def trials(self, state: Sequence[Variable], schema: Schema) -> Any:
        trials = self.rate(*self.counts(state, schema))[1]
        return trials if self.average in (None, "none") else trials.sum()


def _mean_rate(
    samples: Samples, selection: Selection, rate: Rate, zero_division: float | None
) -> Any:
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

    def result(self, state: Sequence[Variable], schema: Schema) -> Any:
        return ratio(state[0].raw, state[1].raw, self.zero_division)
