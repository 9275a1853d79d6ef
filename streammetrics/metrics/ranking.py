"""Metrics of ranked lists, under the names of keras-rs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

from attrs import field

from streammetrics._backends import Array
from streammetrics._backends.base import Bounds
from streammetrics._base.stateful import UNBOUNDED
from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import ranking
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.outcomes import mean_of_ratios
from streammetrics._formulas.ranking import Lists
from streammetrics._inputs.layout import with_score_rows
from streammetrics._inputs.rules import NOT_NAN, Rule, class_ids, rankable
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec, length_of
from streammetrics.metrics.means import WeightedMean

Score = Callable[[Lists], tuple[Array, Array]]
_GRADES = Rule(
    "y_true",
    "hold a relevance of at most 100, whose gain is 2^relevance - 1",
    "Scale it down.",
    Bounds(high=100),
)


def _mean_score(samples: Samples, score: Score, k: int | None, zero_division: float | None) -> Any:
    xp, weights = samples.xp, samples.weights
    is_real = xp.nonzero(weights) if weights is not None and weights.ndim == 2 else None
    lists = Lists(xp, samples.y, samples.p, is_real, k)
    return mean_of_ratios(samples, *score(lists), zero_division)


@configured
class _Ranking(WeightedMean):
    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1
    _score: ClassVar[Score]
    _is_graded = False
    _pads_negative = True
    _advice = {
        "binary": "A row is one list: pass scores of shape (lists, items).",
        "ids": "One label per list is the position of that list's relevant item.",
    }

    k: int | None = None
    name: str | None = None
    dtype: str | None = None
    zero_division: float = field(default=0.0, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout = with_score_rows(self._layout, spec, splits_rows=True)
        is_signed = spec.y.type_name[0] not in "but"
        layout = layout._replace(
            pads_negative=is_signed, by_entry=layout.by_entry or (is_signed and layout.true_rows)
        )
        if layout.true_rows:
            labels = _GRADES if self._is_graded else NOT_NAN["y_true"]
        else:
            labels = class_ids(length_of(spec.p.shape, self.axis))
        undefined = None if math.isnan(self.zero_division) else self.zero_division
        measure = Measure(_mean_score, (type(self)._score, self.k, undefined))
        return Recipe(layout, (labels, rankable(spec.p)), measure)

    def result(self) -> float:
        return float(
            ratio(self.total.raw, self.count.raw, self.zero_division if self._has_data() else 0.0)
        )


@configured
class NDCG(_Ranking):
    """`DCG` over that of the best order.

    A row of `y_pred` scores the items of one list. Tied scores earn their expectation over all
    orders. The other ranking metrics take the same input and arguments.

    Args:
        k: How many places count. By default, all.
        zero_division: The score of a list with nothing relevant: 0, 1, or NaN to leave it out.

    `y_true` holds a relevance for each item, or the position of each list's one relevant item. A
    negative label is padding. Weights are per list; a weight of 0 for an item is padding too.

    >>> NDCG(k=2)([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    0.6309
    """

    _score, _is_graded = ranking.ndcg, True


@configured
class DCG(_Ranking):
    """The sum of `(2 ** relevance - 1) / log2(1 + place)` over the first `k` places. See `NDCG`.

    >>> DCG()([[2, 0, 1]], [[0.9, 0.5, 0.1]])
    3.5
    """

    _score, _is_graded = ranking.dcg, True
    result_range = UNBOUNDED


@configured
class MeanReciprocalRank(_Ranking):
    """One over the place of the first item with a relevance of at least 1. See `NDCG`.

    >>> MeanReciprocalRank()([1], [[0.9, 0.5, 0.1]])
    0.5
    """

    _score = ranking.reciprocal_rank


@configured
class MeanAveragePrecision(_Ranking):
    """The precision at each relevant place up to `k`, over all relevant items. See `NDCG`.

    >>> MeanAveragePrecision()([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    0.8333
    """

    _score = ranking.average_precision


@configured
class PrecisionAtK(_Ranking):
    """The share of the first `k` places that hold a relevant item. See `NDCG`.

    >>> PrecisionAtK(2)([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    0.5
    """

    _score = ranking.precision


@configured
class RecallAtK(_Ranking):
    """The share of the relevant items that are in the first `k` places. See `NDCG`.

    >>> RecallAtK(1)([[1, 0, 1]], [[0.9, 0.5, 0.1]])
    0.5
    """

    _score = ranking.recall


@configured
class HitRate(_Ranking):
    """How often any of the first `k` places holds a relevant item. See `NDCG`.

    >>> HitRate(1)([0], [[0.5, 0.5, 0.1]])
    0.5
    """

    _score = ranking.hit_rate
