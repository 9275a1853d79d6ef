"""Scores of ranked lists. Tied items earn their expectation over all of their orders.

Each formula gives, for each cutoff, a numerator and a denominator for every list. The denominator
is 0 for a list with nothing relevant.

A formula must not use the length of a list as a number, or `compile()` would need a new loop for
each length.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from streammetrics._backends import Array, Backend

Cutoffs = tuple[int | None, ...]
"""How many places count, for each result. None stands for all of them."""
Ratios = list[tuple[Array, Array]]
Gain = Callable[[Backend, Array], Array]
"""What an item is worth, from its label. It never falls as the label rises, and is 0 at 0."""


def binary_gain(xp: Backend, labels: Array) -> Array:
    return xp.wide(labels if xp.is_bool(labels) else labels >= 1)


def linear_gain(xp: Backend, labels: Array) -> Array:
    return xp.wide(labels)


def exponential_gain(xp: Backend, labels: Array) -> Array:
    return xp.wide(labels) if xp.is_bool(labels) else xp.expm1(xp.wide(labels) * math.log(2))


def depth_of(cutoffs: Cutoffs, length: int) -> int:
    """How many places of a list any of the cutoffs needs."""
    return min(max(k or length for k in cutoffs), length)


class Ties(NamedTuple):
    """For each of a list's first places, the run of equal scores that it lies in."""

    ahead: Array
    """How many items have a higher score."""
    size: Array
    gain_ahead: Array
    gain: Array
    """Summed over the run. It is 0 for the run at -inf, whose items are never retrieved."""


class Lists:
    """A block of lists. `y` holds a relevance for each item, or the position of the relevant one.

    `is_real` is False for padding, whose relevance must be 0 already.
    """

    def __init__(
        self, xp: Backend, y: Array, p: Array, is_real: Array | None, cutoffs: Cutoffs, gain: Gain
    ) -> None:
        self.xp, self.is_real, self.cutoffs, self.gain = xp, is_real, cutoffs, gain
        self.has_ids = y.ndim == 1
        self.y = xp.ids(y, xp.width(p)) if self.has_ids else y
        scores = _as_floats(xp, p)
        self.scores = scores if is_real is None else xp.where(is_real, scores, -math.inf)
        self.length = p.shape[-1]
        self.depth = depth_of(cutoffs, self.length)
        self.weighted_gains: Array | None = None

    def weigh_items(self, weights: Array, mean_weights: Array) -> Array:
        """Scale each gain by its item's weight, as keras-rs does, and give each list's weight.

        That is the mean weight of its items by their gains, or `mean_weights` if it has no gain.
        """
        xp, weights = self.xp, self.xp.wide(weights)
        if self.has_ids:
            return xp.where(self.relevance(), xp.pick(weights, self.y), mean_weights)
        gains = self.gain(xp, self.y)
        total, weighted = xp.row_sum(gains), gains * weights
        list_weights = xp.where(total > 0, xp.ratio(xp.row_sum(weighted), total), mean_weights)
        self.weighted_gains = xp.ratio(weighted, list_weights[..., None])
        return list_weights

    def places(self) -> Array:
        """0 for the first place, 1 for the second, and so on."""
        return self.xp.wide(self.xp.positions(self.depth, self.scores))

    def totals(self, terms: Array) -> list[Array]:
        """For each cutoff, the sum over the places within it."""
        xp = self.xp
        return [
            xp.row_sum(xp.where(self.places() < k, terms, 0.0) if k and k < self.depth else terms)
            for k in self.cutoffs
        ]

    def relevance(self) -> Array:
        """Whether each item is relevant, or for ids whether the one item is real."""
        if not self.has_ids:
            return self.y >= 1
        return self.y >= 0 if self.is_real is None else self.xp.pick(self.is_real, self.y)

    def relevant_items(self) -> Array:
        is_relevant = self.relevance()
        return self.xp.wide(is_relevant if self.has_ids else self.xp.row_count(is_relevant))

    def has_relevant(self) -> Array:
        return self.xp.wide(self.relevant_items() > 0)

    def best_run(self) -> Ties:
        """The run of the relevant item with the highest score, with the number of such items."""
        xp, scores = self.xp, self.scores
        if self.has_ids:
            best = xp.pick(scores, self.y)
            relevant = best > -math.inf
        else:
            of_relevant = xp.where(self.relevance(), scores, -math.inf)
            best = xp.row_max(of_relevant)
            relevant = xp.where(best > -math.inf, xp.row_count(of_relevant == best[..., None]), 0)
        best = best[..., None]
        counts = xp.row_count(scores > best), xp.row_count(scores == best), relevant
        ahead, size, gain = (xp.wide(count)[..., None] for count in counts)
        return Ties(ahead, size, 0.0, gain)

    def ties(self, is_weighted: bool = False) -> Ties:
        """The run of equal scores at each place. With `is_weighted`, gains carry item weights."""
        if self.has_ids:
            run, places = self.best_run(), self.places()
            is_inside = (places >= run.ahead) & (places < run.ahead + run.size)
            return run._replace(gain=self.xp.where(is_inside, run.gain, 0.0))
        if is_weighted and self.weighted_gains is not None:
            return self._sorted_ties(self.weighted_gains, linear_gain)
        return self._sorted_ties(self.y, self.gain)

    def _sorted_ties(self, labels: Array, gain_of: Gain) -> Ties:
        # Names are reused so that each array is freed early: a list may have millions of items.
        xp = self.xp
        ids = xp.top_ids(self.scores, self.depth)
        top, gain = xp.at(self.scores, ids), gain_of(xp, xp.at(labels, ids))
        del ids
        start, end = xp.runs(top)
        through = xp.row_cumsum(gain)
        gain = through - gain
        gain_ahead = xp.at(gain, start)
        gain = xp.at(through, end)
        del through
        gain, size = gain - gain_ahead, end - start + 1
        del end
        if self.depth < self.length:  # The last run may go on beyond the places that count.
            last = xp.column(top, self.depth - 1)[..., None]
            is_tied, is_last = self.scores == last, top == last
            of_tied = xp.row_sum_where(is_tied, lambda x: gain_of(xp, x), labels)
            size = xp.where(is_last, xp.row_count(is_tied)[..., None], size)
            gain = xp.where(is_last, of_tied[..., None], gain)
        gain = xp.where(top > -math.inf, gain, 0.0)
        return Ties(xp.wide(start), xp.wide(size), gain_ahead, gain)

    def expected_gains(self, is_weighted: bool = False) -> Array:
        """For each place, the mean gain of the items that may stand there."""
        ties = self.ties(is_weighted)
        return ties.gain / self.xp.clip(ties.size, 1.0)

    def ideal_gains(self) -> Array:
        """For each place, its gain in the best order."""
        xp = self.xp
        if self.weighted_gains is not None:
            return xp.top_values(self.weighted_gains, self.depth)
        return self.gain(xp, xp.top_values(xp.floats(self.y), self.depth))

    def discounts(self) -> Array:
        return math.log(2) / self.xp.log(self.places() + 2)

    def first_hit(self) -> Array:
        """For each place, the chance that it holds the first relevant item."""
        xp, places, (ahead, size, _, relevant) = self.xp, self.places(), self.best_run()
        left = size - (places - ahead)
        hazard = xp.where((places >= ahead) & (left >= relevant), xp.ratio(relevant, left), 0.0)
        return hazard * xp.row_products_before(1 - hazard)


def _as_floats(xp: Backend, scores: Array) -> Array:
    """Floats that have the order and the ties of the scores."""
    if xp.is_float(scores) or xp.widest(scores) != xp.float32:
        return xp.floats(scores)
    # float32 cannot tell large integers apart, so each item gets minus its rank instead.
    order = xp.top_ids(scores, scores.shape[-1])
    ranks, _ = xp.runs(xp.at(scores, order))
    return -xp.wide(xp.at(ranks, xp.top_ids(-order, scores.shape[-1])))


def _over(numerators: list[Array], denominator: Array) -> Ratios:
    return [(numerator, denominator) for numerator in numerators]


def dcg(lists: Lists) -> Ratios:
    xp = lists.xp
    has_gain = lists.relevance() if lists.has_ids else xp.row_count(lists.y > 0) > 0
    found = lists.totals(lists.expected_gains(is_weighted=True) * lists.discounts())
    return _over(found, xp.wide(has_gain))


def ndcg(lists: Lists) -> Ratios:
    if lists.has_ids:  # The one relevant item would earn 1 in the first place.
        return dcg(lists)
    gains, discounts = lists.expected_gains(is_weighted=True), lists.discounts()
    found, ideal = lists.totals(gains * discounts), lists.totals(lists.ideal_gains() * discounts)
    return list(zip(found, ideal, strict=True))


def recall(lists: Lists) -> Ratios:
    return _over(lists.totals(lists.expected_gains()), lists.relevant_items())


def precision(lists: Lists) -> Ratios:
    """The relevant share of the first `k` items, or of all retrieved items if those are fewer."""
    xp, has_relevant = lists.xp, lists.has_relevant()
    retrieved = xp.wide(xp.row_count(lists.scores > -math.inf))
    hits = lists.totals(lists.expected_gains())
    return [
        (found, has_relevant * xp.clip(retrieved, 1, k))
        for found, k in zip(hits, lists.cutoffs, strict=True)
    ]


def average_precision(lists: Lists) -> Ratios:
    xp, (ahead, size, gain_ahead, gain) = lists.xp, lists.ties()
    # If a place's item is relevant, each earlier place of its run holds one of the others or not.
    hits = (gain - 1) / xp.clip(size - 1, 1.0) * (lists.places() - ahead) + gain_ahead + 1
    if lists.weighted_gains is not None:
        gain = lists.ties(is_weighted=True).gain
    terms = gain / xp.clip(size, 1.0) * hits / (lists.places() + 1)
    return _over(lists.totals(terms), lists.relevant_items())


def reciprocal_rank(lists: Lists) -> Ratios:
    return _over(lists.totals(lists.first_hit() / (lists.places() + 1)), lists.has_relevant())


def hit_rate(lists: Lists) -> Ratios:
    return _over(lists.totals(lists.first_hit()), lists.has_relevant())
