"""Scores of ranked lists. Tied items earn their expectation over all of their orders.

Each formula gives a numerator and a denominator, which is 0 for a list with nothing relevant.
"""

import math
from typing import NamedTuple

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import both


class Ties(NamedTuple):
    """For each of a list's first places, the run of equal scores that it lies in."""

    ahead: Array
    """How many items have a higher score."""
    size: Array
    gain_ahead: Array
    gain: Array
    """Summed over the run."""


class Lists:
    """A block of lists. `y` holds a relevance for each item, or the id of the one relevant item."""

    def __init__(
        self, xp: Backend, y: Array, p: Array, is_real: Array | None, k: int | None
    ) -> None:
        self.xp, self.has_ids, self.is_real = xp, y.ndim == 1, is_real
        self.scores = p = xp.floats(p)
        if is_real is not None:  # Padding goes below even a score of -inf.
            self.scores = xp.where(is_real, xp.clip(p, xp.lowest(p)), -math.inf)
        self.y = xp.ids(y, p.shape[-1]) if self.has_ids else y
        self.k = p.shape[-1] if k is None else min(k, p.shape[-1])
        self.places = xp.wide(xp.positions(self.k, p))

    def relevance(self) -> Array:
        """Whether each item is relevant, or for ids whether the one item is real."""
        if not self.has_ids:
            return self.y >= 1
        return self.y >= 0 if self.is_real is None else self.xp.pick(self.is_real, self.y)

    def relevant_items(self) -> Array:
        is_relevant = self.relevance()
        return self.xp.wide(is_relevant if self.has_ids else self.xp.row_count(is_relevant))

    def best_run(self) -> Ties:
        """The run of the relevant item with the highest score, with the number of such items."""
        xp, scores = self.xp, self.scores
        if self.has_ids:
            best, gain = xp.pick(scores, self.y)[..., None], self.relevance()
        else:
            best = xp.row_max(xp.where(self.relevance(), scores, -math.inf))[..., None]
            gain = xp.row_count(both(self.relevance(), scores == best))
        counts = xp.row_count(scores > best), xp.row_count(scores == best), gain
        ahead, size, gain = (xp.wide(count)[..., None] for count in counts)
        return Ties(ahead, size, 0.0, gain)

    def ties(self, is_graded: bool = False) -> Ties:
        """The gain of an item is whether it is relevant or, if graded, 2^relevance - 1."""
        xp, scores, places = self.xp, self.scores, self.places
        if self.has_ids:
            run = self.best_run()
            is_inside = (places >= run.ahead) & (places < run.ahead + run.size)
            return run._replace(gain=xp.where(is_inside, run.gain, 0.0))
        labels = self.y if is_graded else self.relevance()
        ids = xp.top_ids(scores, self.k)
        top, gains = xp.at(scores, ids), self.gains(xp.at(labels, ids))
        start, end = xp.runs(top)
        through = xp.row_cumsum(gains)
        gain_ahead = xp.at(through - gains, start)
        # The last run may go on beyond the first k places.
        last = xp.column(top, self.k - 1)[..., None]
        is_tied = scores == last
        size, gain = xp.row_count(is_tied), xp.row_sum_where(is_tied, self.gains, labels)
        return Ties(
            xp.wide(start),
            xp.wide(xp.where(top == last, size[..., None], end - start + 1)),
            gain_ahead,
            xp.where(top == last, gain[..., None], xp.at(through, end) - gain_ahead),
        )

    def gains(self, labels: Array) -> Array:
        xp = self.xp
        return xp.wide(labels) if xp.is_bool(labels) else xp.expm1(xp.wide(labels) * math.log(2))

    def discounted(self, gains: Array) -> Array:
        return self.xp.row_sum(gains * (math.log(2) / self.xp.log(self.places + 2)))

    def first_hit(self) -> Array:
        """For each place, the chance that it holds the first relevant item."""
        xp, (ahead, size, _, relevant) = self.xp, self.best_run()
        left = size - (self.places - ahead)
        hazard = xp.where(
            (self.places >= ahead) & (left >= relevant), xp.ratio(relevant, left), 0.0
        )
        return hazard * xp.row_products_before(1 - hazard)


def dcg(lists: Lists) -> tuple[Array, Array]:
    xp, ties = lists.xp, lists.ties(is_graded=True)
    has_gain = lists.relevance() if lists.has_ids else xp.row_count(lists.y > 0) > 0
    return lists.discounted(xp.ratio(ties.gain, ties.size)), xp.wide(has_gain)


def ndcg(lists: Lists) -> tuple[Array, Array]:
    found, ideal = dcg(lists)
    if not lists.has_ids:
        ideal = lists.discounted(
            lists.gains(lists.xp.top_values(lists.xp.floats(lists.y), lists.k))
        )
    return found, ideal


def _hits(lists: Lists) -> Array:
    ties = lists.ties()
    return lists.xp.row_sum(lists.xp.ratio(ties.gain, ties.size))


def recall(lists: Lists) -> tuple[Array, Array]:
    return _hits(lists), lists.relevant_items()


def precision(lists: Lists) -> tuple[Array, Array]:
    """Out of `k`, or out of a shorter list's length."""
    xp, has_relevant = lists.xp, lists.xp.wide(lists.relevant_items() > 0)
    if lists.is_real is None:
        return _hits(lists), has_relevant * lists.k
    return _hits(lists), has_relevant * xp.wide(xp.clip(xp.row_count(lists.is_real), 0, lists.k))


def average_precision(lists: Lists) -> tuple[Array, Array]:
    xp, (ahead, size, gain_ahead, gain) = lists.xp, lists.ties()
    # If a place's item is relevant, each earlier place of its run holds one of the others or not.
    hits = gain_ahead + 1 + (lists.places - ahead) * xp.ratio(gain - 1, size - 1)
    return xp.row_sum(xp.ratio(gain, size) * hits / (lists.places + 1)), lists.relevant_items()


def reciprocal_rank(lists: Lists) -> tuple[Array, Array]:
    expected = lists.xp.row_sum(lists.first_hit() / (lists.places + 1))
    return expected, lists.xp.wide(lists.relevant_items() > 0)


def hit_rate(lists: Lists) -> tuple[Array, Array]:
    return lists.xp.row_sum(lists.first_hit()), lists.xp.wide(lists.relevant_items() > 0)
