"""Metrics of ranked lists, under the names of keras-rs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, NamedTuple

from attrs import field
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._base.stateful import UNBOUNDED
from streammetrics._config.fields import configured, option
from streammetrics._config.options import Ignored, Names, integer_from, one_of, one_or_list
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import ranking
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.outcomes import mean_of_ratios
from streammetrics._formulas.ranking import Cutoffs, Gain, Lists, Ratios
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import with_score_rows
from streammetrics._inputs.rules import NOT_NAN, Rule, rankable
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec, length_of
from streammetrics._state import statistics
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable
from streammetrics.metrics.base import Result
from streammetrics.metrics.streaming import StreamingMetric

_MOST_PLACES = 1 << 16
"""How many places NumPy scores at once. Each takes about ten float64 values while it does."""

_GAINS: dict[str, Gain] = {"exponential": ranking.exponential_gain, "linear": ranking.linear_gain}
_RELEVANCE_RULES: dict[Gain, Rule] = {
    ranking.binary_gain: NOT_NAN["y_true"],
    ranking.linear_gain: Rule(
        "y_true", "hold a relevance of at most 1e30", "Scale it down.", Bounds(high=1e30)
    ),
    ranking.exponential_gain: Rule(
        "y_true",
        "hold a relevance of at most 100, whose gain is 2^relevance - 1",
        'Scale it down, or pass gain="linear".',
        Bounds(high=100),
    ),
}


def _beyond_list(xp: Backend, y: Array, p: Array) -> Array:
    return xp.where(y >= xp.width(p), y, xp.zeros_like(y))


def _position_rules(length: int) -> tuple[Rule, ...]:
    """The length stays out of the bounds, so that one compiled loop serves every length."""
    expected = f"hold whole positions from 0 to {length - 1}"
    return (
        Rule("y_true", expected, "ids", Bounds(0, whole=True)),
        Rule("y_true", expected, "ids", Bounds(0, 0), _beyond_list),
    )


class _Scoring(NamedTuple):
    formula: Callable[[Lists], Ratios]
    cutoffs: Cutoffs
    gain: Gain
    weighs_items: bool
    zero_division: float | None


def _mean_scores(samples: Samples, scoring: _Scoring) -> Statistic:
    """The weighted total of the scores at each cutoff, and the weight of the lists."""
    return statistics.joined([_scored(piece, scoring) for piece in _pieces(samples, scoring)])


def _pieces(samples: Samples, scoring: _Scoring) -> list[Samples]:
    """A NumPy block in pieces that bound the memory, which goes by the places that count."""
    y, p, weights = samples.y, samples.p, samples.weights
    if not isinstance(p, ndarray) or p.size <= _MOST_PLACES:
        return [samples]
    step = max(_MOST_PLACES // ranking.depth_of(scoring.cutoffs, p.shape[1]), 1)
    slices = (slice(start, start + step) for start in range(0, len(p), step))
    return [samples.changed(y[x], p[x], None if weights is None else weights[x]) for x in slices]


def _scored(samples: Samples, scoring: _Scoring) -> Statistic:
    xp, weights, list_weights = samples.xp, samples.weights, samples.row_weights()
    is_real = xp.nonzero(weights) if weights is not None and weights.ndim == 2 else None
    lists = Lists(xp, samples.y, samples.p, is_real, scoring.cutoffs, scoring.gain)
    if scoring.weighs_items:
        list_weights = lists.weigh_items(weights, list_weights)
    samples = samples.changed(samples.y, samples.p, list_weights)
    means = [mean_of_ratios(samples, *x, scoring.zero_division) for x in scoring.formula(lists)]
    totals, counts = zip(*means, strict=True)
    return totals, counts[0]  # Which lists count does not depend on the cutoff.


def _for_one_cutoff(xp: Backend, statistic: tuple[Sequence[Array], Array]) -> tuple[Array, Array]:
    (total,), count = statistic
    return total, count


def _for_each_cutoff(xp: Backend, statistic: tuple[Sequence[Array], Array]) -> tuple[Array, Array]:
    totals, count = statistic
    return xp.stack(totals), count


@configured
class RankingMetric(StreamingMetric):
    """The weighted mean, over lists, of a formula of their order."""

    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1
    _formula: ClassVar[Callable[[Lists], Ratios]]
    _pads_negative = True
    _advice = {
        "binary": "A row is one list: pass scores of shape (lists, items).",
        "ids": "One label per list is the position of that list's relevant item. "
        "For a row per item, use ByQuery.",
    }

    k: int | Sequence[int] | None = option(one_or_list(integer_from(1)), default=None)
    name: str | None = None
    dtype: str | None = None
    zero_division: float = field(default=0.0, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    @property
    def _cutoffs(self) -> Cutoffs:
        return tuple(self.k) if isinstance(self.k, Sequence) else (self.k,)

    @property
    def _gain(self) -> Gain:
        return ranking.binary_gain

    @property
    def _relevance_rule(self) -> Rule:
        return _RELEVANCE_RULES[self._gain]

    def _state(self) -> Sequence[Variable]:
        if len(set(self._cutoffs)) < len(self._cutoffs):
            raise InputError(f"k must be a list without repeats; received {self.k}")
        self.total = Variable("total", (len(self.k),) if isinstance(self.k, Sequence) else ())
        self.count = Variable("count")
        return self.total, self.count

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout = with_score_rows(self._layout, spec, splits_rows=True)
        length, is_signed = length_of(spec.p.shape, self.axis), spec.y.type_name[0] not in "but"
        layout = layout._replace(
            pads_negative=is_signed,
            by_entry=layout.by_entry or (is_signed and layout.true_rows),
            min_classes=1 if length == 1 else layout.min_classes,  # A list may hold one item.
        )
        labels = (self._relevance_rule,) if layout.true_rows else _position_rules(length)
        scoring = _Scoring(
            type(self)._formula,
            self._cutoffs,
            self._gain,
            _has_item_weights(spec, self.axis),
            None if math.isnan(self.zero_division) else self.zero_division,
        )
        share = _for_each_cutoff if isinstance(self.k, Sequence) else _for_one_cutoff
        rules = *labels, rankable(spec.p)
        return Recipe(layout, rules, Measure(_mean_scores, (scoring,)), share=share)

    def result(self) -> Result:
        undefined = self.zero_division if self._has_data() else 0.0
        return ratio(self.total.value, self.count.raw, undefined)

    def _class_names(self, given: Sequence[object] | None) -> Sequence[object] | None:
        return self._cutoffs


def _has_item_weights(spec: BatchSpec, axis: int) -> bool:
    """Whether the items of one list can have different weights, other than 0 for padding."""
    weights = spec.weights
    if weights is None or weights.type_name == "bool":
        return False
    return len(weights.shape) == len(spec.p.shape) and length_of(weights.shape, axis) > 1


@configured
class _Graded(RankingMetric):
    gain: Literal["exponential", "linear"] = option(
        one_of(*_GAINS), default="exponential", kw_only=True
    )

    @property
    def _gain(self) -> Gain:
        return _GAINS[self.gain]


@configured
class NDCG(_Graded):
    """Normalised discounted cumulative gain: how near each list's order is to the best one.

    A list scores `DCG / ideal DCG`, where the ideal is the `DCG` of its items sorted by relevance.

    All ranking metrics read their input in this way. A row of `y_pred` scores the items of one
    list, and lists may differ in length. `y_true` holds a relevance for each item, or the position
    of each list's one relevant item. An item with a negative label or a weight of 0 is padding. An
    item scored -inf is never retrieved, but still counts among the relevant ones. Tied scores earn
    their expectation over all orders.

    Weights are for each list or for each item. As in keras-rs, an item's weight multiplies its
    gain in `NDCG`, `DCG` and `MeanAveragePrecision`, and in every ranking metric a list weighs the
    mean weight of its items, each counted by its gain.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries,
            which `scalars()` names as in `ndcg_10`.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.
        gain: What an item is worth: `"exponential"` for `2 ** relevance - 1`, as in keras-rs, or
            `"linear"` for the relevance itself, as in scikit-learn.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> NDCG(k=2)([[0, 1, 0]], [[0.9, 0.5, 0.1]])
        0.6309
        >>> NDCG(k=[1, 2], gain="linear")([[1, 2, 0]], [[0.9, 0.5, 0.1]]).tolist()
        [0.5, 0.8597]
    """

    _formula = ranking.ndcg


@configured
class DCG(_Graded):
    """Discounted cumulative gain: how much relevance each list puts near its top.

    A list scores the sum of `gain / log2(1 + place)` over its first `k` places.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.
        gain: What an item is worth: `"exponential"` for `2 ** relevance - 1`, or `"linear"` for the
            relevance itself.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> DCG()([[2, 0, 1]], [[0.9, 0.5, 0.1]])
        3.5
    """

    _formula = ranking.dcg
    result_range = UNBOUNDED


@configured
class MeanReciprocalRank(RankingMetric):
    """The mean reciprocal rank (MRR): how early the first relevant item comes in each list.

    A list scores `1 / place` for that item, or 0 if it is not in the first `k` places. An item is
    relevant from a label of 1 up.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> MeanReciprocalRank()([1], [[0.9, 0.5, 0.1]])
        0.5
    """

    _formula = ranking.reciprocal_rank


@configured
class MeanAveragePrecision(RankingMetric):
    """The mean average precision (MAP): how early all the relevant items come in each list.

    A list scores the sum of the precision at each of its first `k` places that holds a relevant
    item, divided by the number of all its relevant items. An item is relevant from a label of 1 up.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> MeanAveragePrecision()([[1, 0, 1]], [[0.9, 0.5, 0.1]])
        0.8333
    """

    _formula = ranking.average_precision


@configured
class PrecisionAtK(RankingMetric):
    """The share of the first `k` places that hold a relevant item.

    A list scores `hits / k`. If fewer than `k` items were retrieved, it divides by their number. An
    item is relevant from a label of 1 up.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> PrecisionAtK(2)([[1, 0, 1]], [[0.9, 0.5, 0.1]])
        0.5
    """

    _formula = ranking.precision


@configured
class RecallAtK(RankingMetric):
    """The share of the relevant items that are in the first `k` places.

    A list scores `hits / relevant items`. An item is relevant from a label of 1 up.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> RecallAtK(1)([[1, 0, 1]], [[0.9, 0.5, 0.1]])
        0.5
    """

    _formula = ranking.recall


@configured
class HitRate(RankingMetric):
    """How often any of the first `k` places holds a relevant item.

    A list scores 1 if one does, and otherwise 0. An item is relevant from a label of 1 up.

    A row of `y_pred` scores the items of one list. `y_true` holds a relevance for each item, or the
    position of each list's one relevant item. `NDCG` describes padding, ties and weights.

    Args:
        k: How many places count; by default, all. A list gives a result for each of its entries.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.
        axis: The axis that holds the items of each list.

    Returns:
        The weighted mean over the lists, or an array of them if `k` is a list.

    Example:
        >>> HitRate(1)([0], [[0.5, 0.5, 0.1]])
        0.5
    """

    _formula = ranking.hit_rate
