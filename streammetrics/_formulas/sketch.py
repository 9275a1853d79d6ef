"""A summary of weighted scores whose error depends on their ranks alone.

A `Histogram` has a point for each distinct score, with the weight of either label there, until it
has more points than its capacity. Then neighbouring points are joined into groups, each of which
holds a sliver of either label's weight; `_scale` says how thin a sliver, where. A group does not
take in later rows just because they lie in its range. They join as new points, so that a crowd of
scores that comes late is resolved as finely as one that comes early.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

FIELDS = 5
"""A point has a score, the weights of labels 0 and 1, and its lowest and highest score."""
_SCORE, _WEIGHTS, _LOW, _HIGH = 0, slice(1, 3), 3, 4
_EXACT_FIELDS = 3
"""While no point is a group, the lowest and highest scores are left out."""
_COMBINERS: tuple[np.ufunc, ...] = np.minimum, np.add, np.add, np.minimum, np.maximum
"""How each field of two points becomes that of one."""
_FEW_ROWS = 512
"""Up to this many rows, fewer NumPy calls matter more than a faster sort."""
_CAPACITIES_JOINED_AT_ONCE = 8
_TOP_EMPHASIS = 0.15
"""The factor of the logarithm in `_scale`. More of it favours precision over the ROC AUC."""
_FINEST_TOP_SHARE = 1e-6
"""Within this share of the top, groups of negatives stop getting smaller."""


class Histogram(NamedTuple):
    """Points by strictly ascending score. Neither a histogram nor its array is ever changed."""

    fields: ndarray
    """Of shape (FIELDS, points), or (_EXACT_FIELDS, points) while every point is one score."""

    @property
    def size(self) -> int:
        return int(self.fields.shape[1])

    @property
    def is_exact(self) -> bool:
        return len(self.fields) == _EXACT_FIELDS

    @property
    def scores(self) -> ndarray:
        return self.fields[_SCORE, :]

    @property
    def weights(self) -> ndarray:
        """The weights of labels 0 and 1, of shape (2, points). Rows without a label count as 0."""
        return self.fields[_WEIGHTS]

    @property
    def low(self) -> ndarray:
        """The lowest score that each point stands for. The ranges of points may overlap."""
        return self.fields[_SCORE if self.is_exact else _LOW, :]

    @property
    def high(self) -> ndarray:
        return self.fields[_SCORE if self.is_exact else _HIGH, :]

    def all_fields(self) -> ndarray:
        """The fields in shape (FIELDS, points), even if the histogram stores only the first 3."""
        return self.fields[[0, 1, 2, _SCORE, _SCORE]] if self.is_exact else self.fields


EMPTY_HISTOGRAM = Histogram(np.empty((_EXACT_FIELDS, 0)))


def from_fields(fields: ndarray) -> Histogram:
    """A histogram from a copy of what `all_fields` gave."""
    scores, _, _, low, high = fields
    if not ((scores[:-1] < scores[1:]).all() and (low <= high).all()):
        raise ValueError("a sketch's scores are out of order")
    is_exact = (low == scores).all() and (high == scores).all()
    return Histogram(np.array(fields[: _EXACT_FIELDS if is_exact else FIELDS], order="C"))


def from_buckets(low: ndarray, high: ndarray, negatives: ndarray, positives: ndarray) -> Histogram:
    """A histogram from ascending buckets that do not overlap, as checkpoints of format 1 hold."""
    if not (high[:-1] < low[1:]).all():
        raise ValueError("a histogram's scores are out of order")
    with np.errstate(over="ignore", invalid="ignore"):
        # A score serves as a threshold, so it must survive a comparison in float32.
        middle = (low / 2 + high / 2).astype(np.float32)
    fields = np.array([np.fmin(np.fmax(middle, low), high), negatives, positives, low, high])
    _set_groups_apart(fields)
    return from_fields(fields)


def with_rows(
    histograms: Sequence[Histogram],
    scores: ndarray,
    labels: ndarray | None,
    weights: ndarray | None,
    capacity: int,
) -> Histogram:
    """The union of some histograms and rows. `labels` are booleans. Rows of weight 0 stay out."""
    if weights is not None and np.count_nonzero(weights) < len(weights):
        kept = weights.nonzero()[0]
        scores, weights = scores.take(kept), weights.take(kept)
        labels = None if labels is None else labels.take(kept)
    if len(scores) > _FEW_ROWS:
        may_be_exact = all(histogram.is_exact for histogram in histograms)
        added = _of_many_rows(scores, labels, weights, capacity, may_be_exact)
        return merged([*histograms, *added], capacity)
    fields = np.zeros((_EXACT_FIELDS, len(scores)))
    fields[_SCORE] = scores
    fields[1] = 1 if weights is None else weights
    if labels is not None:
        np.multiply(fields[1], labels, out=fields[2])
        fields[1] -= fields[2]
    return merged([*histograms, _in_order(fields, fields[_SCORE].argsort())], capacity)


def merged(histograms: Iterable[Histogram], capacity: int) -> Histogram:
    """The union of any number of histograms, which is exact if they are and it fits `capacity`."""
    union = EMPTY_HISTOGRAM
    for chunk in _in_chunks(histograms, _CAPACITIES_JOINED_AT_ONCE * capacity):
        union = _joined([union, *chunk] if union.size else chunk)
        # Once it is no longer exact it shrinks earlier, because a smaller one is faster to read.
        if union.size > (capacity if union.is_exact else capacity * 3 // 4):
            labels = sum(bool(weights.any()) for weights in union.weights)
            if labels > 1 or union.size > capacity:
                union = _regrouped(union, _groups(capacity, labels))
    return union


def _groups(capacity: int, labels: int) -> int:
    """How many points a full histogram shrinks to, if it holds this many of the two labels.

    One label alone keeps more, since all rows of the other may yet arrive inside a single group.
    """
    return capacity // 2 if labels > 1 else capacity * 7 // 8


def _in_chunks(histograms: Iterable[Histogram], points: int) -> Iterator[list[Histogram]]:
    """Lists of about `points` points. Joining one at a time bounds the memory of a merge."""
    chunk, size = [], 0
    for histogram in histograms:
        if added := histogram.size:
            chunk.append(histogram)
            size += added
        if size > points:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _joined(histograms: list[Histogram]) -> Histogram:
    """All their points in one histogram, without any grouping."""
    if len(histograms) == 1:
        return histograms[0]
    *others, largest = sorted(histograms, key=lambda histogram: histogram.size)
    if largest.size > _FEW_ROWS + 4 * sum(histogram.size for histogram in others):
        return _inserted(largest, _joined(others))
    is_exact = all(histogram.is_exact for histogram in histograms)
    fields = np.concatenate([x.fields if is_exact else x.all_fields() for x in histograms], axis=1)
    # NumPy's stable sort is fast on runs that are already in order.
    return _in_order(fields, fields[_SCORE].argsort(kind="stable"))


def _inserted(large: Histogram, small: Histogram) -> Histogram:
    """As `_joined`, but it copies `large` only once. That speeds up a result after every batch."""
    is_exact = large.is_exact and small.is_exact
    old, new = (x.fields if is_exact else x.all_fields() for x in (large, small))
    places = large.scores.searchsorted(small.scores)
    is_new = large.scores.take(places, mode="clip") != small.scores
    places += is_new.cumsum() - is_new  # Each new point moves the later ones up by one.
    is_old = np.ones(large.size + np.count_nonzero(is_new), bool)
    is_old[places.compress(is_new)] = False
    repeats = (~is_new).nonzero()[0]
    repeat_places = places.take(repeats)
    fields = np.empty((len(old), len(is_old)))
    for into, kept, added, combine in zip(fields, old, new, _COMBINERS, strict=False):
        into[is_old] = kept
        combined = combine(into.take(repeat_places), added.take(repeats))
        into[places] = added
        into[repeat_places] = combined
    return Histogram(fields)


def _in_order(fields: ndarray, order: ndarray) -> Histogram:
    """Sort points, and make one of those that have the same score."""
    scores = fields[_SCORE].take(order)
    is_repeat = scores[1:] == scores[:-1]
    if not np.count_nonzero(is_repeat):
        return Histogram(fields.take(order, axis=1))
    return Histogram(_combined(fields, order, is_repeat))


def _combined(fields: ndarray, order: ndarray, joins_previous: ndarray) -> ndarray:
    """The points in `order`, where each that `joins_previous` is added to the one before it.

    `joins_previous` begins at the second point. A joint point has the score of its first member.
    """
    followers = joins_previous.nonzero()[0]
    kept: ndarray = fields.take(order[np.concatenate([[True], ~joins_previous])], axis=1)
    added = fields[1:].take(order[1:].take(followers), axis=1)
    places = followers - np.arange(len(followers))
    for combine, into, values in zip(_COMBINERS[1:], kept[1:], added, strict=False):
        combine.at(into, places, values)  # On short runs this is much faster than reduceat.
    return kept


class _SortedRows(NamedTuple):
    """The rows of one label, by ascending score."""

    scores: ndarray
    weights: ndarray | None

    @classmethod
    def where(cls, mask: ndarray, scores: ndarray, weights: ndarray | None) -> Self:
        scores = scores.compress(mask)
        if weights is None:  # Sorting values alone is several times faster than an argsort.
            return cls(np.sort(scores), None)
        order = scores.argsort()
        return cls(scores.take(order), weights.compress(mask).take(order))

    def scores_at(self, shares: ndarray) -> ndarray:
        """The scores below which these shares of the weight lie."""
        if self.weights is None:
            ranks = (shares * len(self.scores)).astype(np.intp)
        else:
            through = np.abs(self.weights).cumsum()
            ranks = through.searchsorted(shares * through[-1])
        found: ndarray = self.scores.take(ranks)
        return found

    def weights_between(self, edges: ndarray) -> ndarray:
        """The weight of the rows from each index in `edges` to the next. The last is the end."""
        sums = np.diff(edges).astype(np.float64)
        if self.weights is not None:
            filled = sums.nonzero()[0]
            sums[filled] = np.add.reduceat(self.weights, edges.take(filled))
        return sums


def _of_many_rows(
    scores: ndarray,
    labels: ndarray | None,
    weights: ndarray | None,
    capacity: int,
    may_be_exact: bool,
) -> list[Histogram]:
    """An exact histogram for each label, or one of groups if `merged` would group them anyway."""
    masks = [np.ones(len(scores), bool)] if labels is None else [~labels, labels]
    by_label = [_SortedRows.where(mask, scores, weights) for mask in masks]
    edges_by_label = [_is_edge(rows.scores) for rows in by_label]
    distinct = [np.count_nonzero(is_edge) - 1 for is_edge in edges_by_label]
    if not may_be_exact:
        are_too_many = sum(distinct) > _groups(capacity, sum(map(bool, distinct)))
    elif max(distinct) <= capacity < sum(distinct):  # The labels may have scores in common.
        are_too_many = np.count_nonzero(_is_edge(np.sort(scores))) - 1 > capacity
    else:
        are_too_many = sum(distinct) > capacity
    if are_too_many:
        return [_grouped_rows(by_label, capacity)]
    histograms = []
    for label, (rows, is_edge) in enumerate(zip(by_label, edges_by_label, strict=True)):
        edges = is_edge.nonzero()[0]
        fields = np.zeros((_EXACT_FIELDS, len(edges) - 1))
        fields[_SCORE], fields[1 + label] = (
            rows.scores.take(edges[:-1]),
            rows.weights_between(edges),
        )
        histograms.append(Histogram(fields))
    return histograms


def _is_edge(ascending: ndarray) -> ndarray:
    """True where a run of equal values begins, and at the end."""
    is_edge = np.ones(len(ascending) + 1, bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_edge[1:-1])
    return is_edge


def _grouped_rows(by_label: list[_SortedRows], capacity: int) -> Histogram:
    """About what `_regrouped` would make of the rows, in time that depends only on the groups."""
    present = {label: rows for label, rows in enumerate(by_label) if len(rows.scores)}
    groups = _groups(capacity, len(present))
    steps = dict.fromkeys(present, groups // len(present))
    if len(present) > 1:
        # A row needs at most two cuts to stand alone, so a rare label leaves groups to the other.
        rare = min(present, key=lambda label: len(present[label].scores))
        steps[1 - rare] = groups - min(steps[rare], 2 * len(present[rare].scores))
    found = [rows.scores_at(_even_steps(steps[label], label)) for label, rows in present.items()]
    # Cuts fall below and above the scores found, in turn. Always cutting below would put a rare
    # label at the bottom of its groups, which is a bias. A score found twice stands alone.
    with np.errstate(over="ignore"):
        for scores in found:
            scores[1::2] = np.nextafter(scores[1::2], np.inf)
    cutoffs = np.sort(np.concatenate(found))
    cutoffs = cutoffs.compress(_is_edge(cutoffs)[:-1])
    fields = np.zeros((FIELDS, len(cutoffs)))
    fields[_LOW], fields[_HIGH] = np.inf, -np.inf
    largest_shares = np.zeros(len(cutoffs))
    for label, rows in present.items():
        edges = np.append(rows.scores.searchsorted(cutoffs), len(rows.scores))
        fields[1 + label] = rows.weights_between(edges)
        row_shares = np.diff(edges) / len(rows.scores)
        firsts, lasts = rows.scores.take(edges[:-1], mode="clip"), rows.scores.take(edges[1:] - 1)
        np.minimum(fields[_LOW], np.where(row_shares, firsts, np.inf), out=fields[_LOW])
        np.maximum(fields[_HIGH], np.where(row_shares, lasts, -np.inf), out=fields[_HIGH])
        # A group's score is the middle one of the label that has the larger share of its rows here.
        middles = (edges[:-1] + edges[1:] - _turns(len(cutoffs))) >> 1
        is_larger = row_shares > largest_shares
        np.copyto(fields[_SCORE], rows.scores.take(middles, mode="clip"), where=is_larger)
        largest_shares = row_shares
    has_rows = fields[_LOW] <= fields[_HIGH]
    fields = fields.compress(has_rows, axis=1)
    _set_groups_apart(fields)
    return Histogram(fields)


def _turns(groups: int) -> ndarray:
    """0 and 1 in turn, to choose between two middle members without a bias."""
    return np.arange(groups) & 1


def _scale(shares: ndarray, label: int) -> ndarray:
    """Map the share of a label's weight that lies below a score to a scale that rises from 0.

    Groups are equally wide on this scale. Its square roots make them smaller in both tails. For the
    negatives, a logarithm also keeps each group to a small fraction of those above it. Where
    positives are rare, precision depends on the exact number of the few highest negatives.
    """
    above = 1 - shares
    scale: ndarray = np.sqrt(shares) - np.sqrt(above) + 1
    if label == 0:
        scale -= _TOP_EMPHASIS * np.log((above + _FINEST_TOP_SHARE) / (1 + _FINEST_TOP_SHARE))
    return scale


@functools.cache
def _tabulated_scale(label: int) -> tuple[ndarray, ndarray]:
    """Values of `_scale` and their shares, so that interpolation can invert it."""
    tail = np.geomspace(1e-12, 0.5, 1000, endpoint=False)
    shares = np.concatenate([[0], tail, [0.5], 1 - tail[::-1], [1]])
    return _scale(shares, label), shares


def _even_steps(steps: int, label: int) -> ndarray:
    """The shares at which each of `steps` equal parts of the scale begins."""
    scale, shares = _tabulated_scale(label)
    found: ndarray = np.interp(np.arange(steps) * (scale[-1] / steps), scale, shares)
    return found


def _regrouped(histogram: Histogram, groups: int) -> Histogram:
    """At most `groups` points, about equally wide on the sum of the two labels' scales."""
    bounds = np.zeros(histogram.size + 1)  # Point i reaches from bounds[i] to bounds[i + 1].
    for label, weights in enumerate(histogram.weights):
        through = np.abs(weights).cumsum()
        if through[-1]:
            bounds[1:] += _scale(through / through[-1], label)
    group_ids = _group_ids((bounds[2:] - bounds[:-2]) / 2, groups)
    fields = _combined(
        histogram.all_fields(), np.arange(histogram.size), group_ids[1:] == group_ids[:-1]
    )

    # A group of several points takes the score of its middle one. Aiming a little below and above
    # the middle in turn avoids a bias where two points meet there.
    edges = _is_edge(group_ids).nonzero()[0]
    shared = (np.diff(edges) > 1).nonzero()[0]
    starts, ends = edges.take(shared), edges.take(shared + 1)
    lowest, aim = bounds.take(starts), 0.45 + 0.1 * _turns(len(starts))
    middles = bounds.searchsorted(lowest + aim * (bounds.take(ends) - lowest)) - 1
    fields[_SCORE, shared] = histogram.scores.take(middles.clip(starts, ends - 1))
    _set_groups_apart(fields)
    return Histogram(fields)


def _group_ids(gaps: ndarray, groups: int) -> ndarray:
    """Give each point the number of its group, from the gaps between the centres of neighbours.

    A gap that is wider than a group separates two groups, however wide it is. So a heavy tie, or a
    row of a rare label, stands alone, and the groups that it would have spanned go to the others.
    """
    width = gaps.sum() / (groups - 1) or 1.0
    for _ in range(3):  # Each round comes closer to using all the groups, and never uses more.
        left = groups - 1 - np.count_nonzero(gaps >= width)
        if left > 0:
            width = np.einsum("i,i", gaps, gaps < width) / left or width
    # Integers add up exactly, so that a wide gap always reaches the next group.
    fractions = (np.minimum(gaps, width) / width * (1 << 30)).astype(np.int64)
    return np.concatenate([[0], fractions.cumsum() >> 30])


def _set_groups_apart(fields: ndarray) -> None:
    """Raise each group's score by the least step, in place.

    If many rows later tie at the score of one of its members, they then get a point of their own.
    The step goes up, because rounding to float32 must not carry a threshold past that tie.
    """
    scores = fields[_SCORE]
    with np.errstate(over="ignore"):
        raised = np.nextafter(scores, np.inf)
    may_rise = fields[_LOW] != fields[_HIGH]
    may_rise[:-1] &= raised[:-1] < scores[1:]
    np.copyto(scores, raised, where=may_rise)
