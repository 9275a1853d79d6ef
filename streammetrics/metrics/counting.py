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
from streammetrics._formulas.thresholds import Cuts
from streammetrics._inputs import rules
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, with_score_rows
from streammetrics._inputs.outline import Outline, length_of
from streammetrics._inputs.reading import ELEMENTS, LABEL_ROWS, ROWS, Reading, by_shape
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.samples import Samples
from streammetrics._state.statistics import dense
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable, require_room
from streammetrics.metrics.streaming import require_class_names, require_columns

_COUNTS = "true_positives", "false_positives", "false_negatives"


def label_rule(layout: Layout, outline: Outline) -> Rule:
    """For labels that say yes or no, or class ids beside rows of scores."""
    if layout.pred_rows and not layout.true_rows:
        return rules.class_ids(length_of(outline.p.shape, layout.axis))
    return rules.BINARY_LABELS


def is_softmax(layout: Layout, cuts: Cuts) -> bool:
    """Class ids say that the classes compete."""
    return layout.pred_rows and not layout.true_rows and cuts.from_logits and cuts.are_probabilities


def one_class_of(
    layout: Layout, outline: Outline, settled: Reading, class_id: int
) -> tuple[Layout, Reading]:
    width = length_of(outline.p.shape, layout.axis)
    if (
        len(outline.p.shape) == 1
        and outline.y.shape
        and (settled.kind, settled.width) != (ROWS, width)
    ):
        raise InputError(
            "y_pred must have a column per class for class_id to choose from; "
            f"received shape {outline.p.shape}",
            "One score per sample needs no class_id.",
        )
    layout = with_score_rows(layout._replace(min_classes=1), outline, splits_rows=True)
    layout.fit(outline)
    if class_id >= width:
        problem = f"y_pred must have a column for class_id={class_id}; received {width} columns"
        raise InputError(problem, "Class ids count from 0.")
    return layout, Reading(ROWS, width)


def single_label(
    layout: Layout,
    outline: Outline,
    reading: Reading,
    count: int | None,
    cuts: Cuts,
    are_scores: bool,
) -> tuple[Layout, tuple[Rule, ...], Classes]:
    """One true and one predicted class per sample. One score per sample makes two classes."""
    if reading.kind != ELEMENTS:
        if reading.kind == ROWS:
            layout = with_score_rows(layout, outline)
        else:
            layout = layout._replace(true_rows=True)
        layout.fit(outline)
        require_columns("num_classes", count, reading.width)
        labels = rules.ONE_HOT if layout.true_rows else (rules.class_ids(reading.width),)
        scores = rules.ANY_SCORES if layout.pred_rows else rules.class_ids(reading.width, "y_pred")
        return layout, (*labels, scores), Classes(reading.width)
    layout, limit = layout._replace(axis=-1), count or outcomes.MOST_CLASSES
    if (
        count in (None, 2)
        and not outline.p.is_text
        and (are_scores or (outline.p.is_float and count))
    ):
        return layout, (rules.class_ids(2)._replace(fix="labels"), cuts.rule), Classes(count, cuts)
    if count is None and outline.p.is_float:
        strays = outcomes.IDS_OR_PROBABILITIES
        bounded = Rule("y_pred", strays.expected, strays.fix, Bounds(-1, limit - 1))
        checks = rules.class_ids(limit), bounded, strays
        return layout, checks, Classes(None, cuts, may_be_ids=True)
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

    def recipe(self, outline: Outline, settled: Reading) -> Recipe:
        raise NotImplementedError

    def result(self, state: Sequence[Variable], reading: Reading) -> Any:
        raise NotImplementedError

    def trials(self, state: Sequence[Variable], reading: Reading) -> Any:
        return math.inf

    def _cuts(self, outline: Outline, thresholds: Sequence[float] | None = None) -> Cuts:
        given = self.thresholds or (0.5,) if thresholds is None else thresholds
        return Cuts(tuple(sorted(set(given))), self.from_logits, outline.p.type_name)

    def _selection(self, layout: Layout, outline: Outline, threshold: float | None) -> Selection:
        cuts = None if threshold is None else self._cuts(outline, [threshold])
        softmax = cuts is not None and is_softmax(layout, cuts)
        return Selection(self.top_k, cuts and (cuts.widened() if softmax else cuts), softmax)

    def _rows(self, outline: Outline) -> tuple[Layout, tuple[Rule, ...], Selection]:
        layout = with_score_rows(self.layout, outline, splits_rows=True)
        selection = self._selection(
            layout, outline, self.thresholds[0] if self.thresholds else None
        )
        checks = [
            label_rule(layout, outline),
            selection.cuts.rule if selection.cuts else rules.ANY_SCORES,
        ]
        if layout.true_rows and selection == Selection():
            checks.append(outcomes.ONE_LABEL_BESIDE_SCORES)
        return layout, tuple(checks), selection


def _binned(samples: Samples, cuts: Cuts, class_id: int | None, softmax: bool) -> Any:
    return outcomes.between_thresholds(outcomes.one_column(samples, class_id, softmax), cuts)


def _among_top(samples: Samples, selections: tuple[Selection, ...]) -> tuple[Any, ...]:
    return tuple(outcomes.column_outcomes(samples, selection) for selection in selections)


class ByThreshold(Counting):
    """One count of each kind for each threshold, as in Keras. Its amounts end in true negatives."""

    def state(self) -> Sequence[Variable]:
        return [Variable(name, (len(self.thresholds) or 1,)) for name in _COUNTS]

    def recipe(self, outline: Outline, settled: Reading, chosen: slice = slice(3)) -> Recipe:
        layout, reading, cuts = self.layout, Reading(), self._cuts(outline)
        if self.top_k:
            return self._top_k_recipe(outline, settled)
        if self.class_id is not None:
            layout, reading = one_class_of(self.layout, outline, settled, self.class_id)
        checks, softmax = (label_rule(layout, outline), cuts.rule), is_softmax(layout, cuts)
        options = cuts.widened() if softmax else cuts, self.class_id, softmax
        if len(self.thresholds) < 2:
            measure = Measure(outcomes.at_thresholds, options)
            return Recipe(layout, checks, measure, reading, lambda xp, counts: counts[chosen])
        places = np.searchsorted(cuts.thresholds, self.thresholds)

        def share(xp: Backend, table: Any) -> Any:
            table = dense(xp, table, 2 * len(cuts.thresholds) + 2).reshape(-1, 2)
            below, above = table.cumsum(0)[places], table[::-1].cumsum(0)[-2 - places]
            return (above[:, 1], above[:, 0], below[:, 1], below[:, 0])[chosen]

        return Recipe(layout, checks, Measure(_binned, options), reading, share)

    def _top_k_recipe(self, outline: Outline, settled: Reading) -> Recipe:
        layout, checks, _ = self._rows(outline)
        reading, class_id = Reading(), self.class_id
        if class_id is not None:
            reading = one_class_of(self.layout, outline, settled, class_id)[1]
        selections = tuple(self._selection(layout, outline, x) for x in self.thresholds or [None])
        checks = (checks[0], self._cuts(outline).rule) if self.thresholds else checks

        def share(xp: Backend, found: Any) -> list[Any]:
            return [
                xp.stack([x.sum() if class_id is None else x[class_id] for x in counts])
                for counts in zip(*found, strict=True)
            ]

        return Recipe(layout, checks, Measure(_among_top, (selections,)), reading, share)

    def result(self, state: Sequence[Variable], reading: Reading) -> Any:
        counts = [count.view if len(self.thresholds) > 1 else float(count) for count in state]
        return ratio(*self.rate(*counts), self.zero_division)

    def trials(self, state: Sequence[Variable], reading: Reading) -> Any:
        return self.rate(*(count.view for count in state))[1]


class ByClass(Counting):
    """Three counts for each class, so that memory is linear in the classes."""

    def state(self) -> Sequence[Variable]:
        require_class_names(self.class_names, self.num_classes)
        require_room(24 * (self.num_classes or 0), f"num_classes={self.num_classes}")
        return [Table(name, (self.num_classes,)) for name in _COUNTS]

    def recipe(self, outline: Outline, settled: Reading) -> Recipe:
        reading = by_shape(outline, settled, self.layout.axis, self.num_classes)
        if reading.kind == ROWS and not self.is_single_label:
            layout, checks, selection = self._rows(outline)
            if layout.true_rows or layout.by_entry or selection != Selection():
                layout.fit(outline)
                require_columns("num_classes", self.num_classes, reading.width)
                return Recipe(
                    layout, checks, Measure(outcomes.column_outcomes, (selection,)), reading
                )
        cuts, are_scores = self._cuts(outline), self.from_logits or bool(self.thresholds)
        if reading.kind == ELEMENTS and self._is_binary(outline, settled, are_scores):
            measure = Measure(outcomes.at_thresholds, (cuts, None, False))
            layout, checks = self.layout, (rules.BINARY_LABELS, cuts.rule)
            return Recipe(layout, checks, measure, reading._replace(width=1), lambda xp, x: x[:3])
        count = self.num_classes or (len(self.class_names) if reading.kind == ELEMENTS else 0)
        layout, checks, classes = single_label(
            self.layout, outline, reading, count or None, cuts, are_scores
        )
        reading = reading._replace(width=classes.size or 0)
        return Recipe(layout, checks, Measure(outcomes.pair_outcomes, (classes,)), reading)

    def _is_binary(self, outline: Outline, settled: Reading, are_scores: bool) -> bool:
        if not self.scores_positives or (self.num_classes or 1) > 1 or outline.p.is_text:
            return False
        if settled.kind == ELEMENTS:
            return settled.width == 1
        return are_scores or self.average is None or outline.p.is_float

    def counts(self, state: Sequence[Variable], reading: Reading) -> list[ndarray]:
        counts = [count.value for count in state]
        known = max(map(len, counts))
        # Class ids alone tell only that there are at least two classes.
        classes = reading.width or max(known, len(self.class_names), 2 * bool(known))
        return [padded(count, classes) for count in counts]

    def result(self, state: Sequence[Variable], reading: Reading) -> Any:
        counts = self.counts(state, reading)
        if len(counts[0]) < 2:  # No data yet, or one score per sample.
            return ratio(*self.rate(*(float(x.sum()) for x in counts)), self.zero_division)
        if self.average in (None, "none"):
            return ratio(*self.rate(*counts), self.zero_division)
        ignored = self.layout.ignored
        return agreement.averaged(self.rate, counts, str(self.average), ignored, self.zero_division)

    def trials(self, state: Sequence[Variable], reading: Reading) -> Any:
        trials = self.rate(*self.counts(state, reading))[1]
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

    def recipe(self, outline: Outline, settled: Reading) -> Recipe:
        reading = by_shape(outline, settled, self.layout.axis)
        if reading.kind in (ELEMENTS, LABEL_ROWS):
            self.layout._replace(axis=-1, true_rows=reading.kind == LABEL_ROWS).fit(outline)
            problem = (
                f'average="samples" needs rows of predictions; received shape {outline.p.shape}'
            )
            raise InputError(problem, 'For one prediction per sample, pass average="micro".')
        layout, checks, selection = self._rows(outline)
        require_columns("num_classes", self.num_classes, reading.width)
        undefined = None if math.isnan(self.zero_division) else self.zero_division
        return Recipe(
            layout, checks, Measure(_mean_rate, (selection, self.rate, undefined)), reading
        )

    def result(self, state: Sequence[Variable], reading: Reading) -> Any:
        return ratio(state[0].raw, state[1].raw, self.zero_division)
