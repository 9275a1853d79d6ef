"""A summary of weighted scores whose error depends on their ranks alone.

Each distinct score is a point of its own until there are too many. Then neighbours are grouped by
weight, so that no group holds more than a sliver of either label. A group never takes in rows
just because they lie in its range: they join as new points, and a late crowd is resolved as finely
as an early one.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

FIELDS = 5
_SCORE, _WEIGHTS, _LOW, _HIGH = 0, slice(1, 3), 3, 4
_EXACT_FIELDS = 3
_COMBINERS: tuple[np.ufunc, ...] = np.minimum, np.add, np.add, np.minimum, np.maximum
# Below this, fewer calls matter more than a faster sort.
_FEW_ROWS = 512
_CAPACITIES_JOINED_AT_ONCE = 8


class Histogram(NamedTuple):
    """Points by strictly ascending score. Neither a table nor its array is ever changed."""

    fields: ndarray
    """Rows of scores, weights of label 0, weights of label 1 and, unless exact, lows and highs."""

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
        """Of shape (2, points), by label value. Rows without a label count as label 0."""
        return self.fields[_WEIGHTS]

    @property
    def low(self) -> ndarray:
        """The lowest score that each point stands for. The ranges of points may overlap."""
        return self.fields[_SCORE if self.is_exact else _LOW, :]

    @property
    def high(self) -> ndarray:
        return self.fields[_SCORE if self.is_exact else _HIGH, :]

    def all_fields(self) -> ndarray:
        """Of shape (FIELDS, points), whether exact or not."""
        return self.fields[[0, 1, 2, _SCORE, _SCORE]] if self.is_exact else self.fields


EMPTY_HISTOGRAM = Histogram(np.empty((_EXACT_FIELDS, 0)))


def from_fields(fields: ndarray) -> Histogram:
    """A table from a copy of what `all_fields` gave."""
    scores, _, _, low, high = fields
    if not ((scores[:-1] < scores[1:]).all() and (low <= high).all()):
        raise ValueError("a sketch's scores are out of order")
    is_exact = (low == scores).all() and (high == scores).all()
    return Histogram(np.array(fields[: _EXACT_FIELDS if is_exact else FIELDS], order="C"))


def from_buckets(low: ndarray, high: ndarray, negatives: ndarray, positives: ndarray) -> Histogram:
    """A table from ascending buckets that do not overlap, as checkpoints of format 1 hold."""
    if not (high[:-1] < low[1:]).all():
        raise ValueError("a histogram's scores are out of order")
    with np.errstate(over="ignore", invalid="ignore"):
        # A score serves as a threshold, so it must survive a comparison in float32.
        middle = (low / 2 + high / 2).astype(np.float32)
    fields = np.array([np.fmin(np.fmax(middle, low), high), negatives, positives, low, high])
    _set_groups_apart(fields)
    return from_fields(fields)


def with_rows(
    tables: Sequence[Histogram],
    scores: ndarray,
    labels: ndarray | None,
    weights: ndarray | None,
    capacity: int,
) -> Histogram:
    """The union of some tables and rows. `labels` are booleans. Rows of weight 0 stay out."""
    if weights is not None and np.count_nonzero(weights) < len(weights):
        kept = weights.nonzero()[0]
        scores, weights = scores.take(kept), weights.take(kept)
        labels = None if labels is None else labels.take(kept)
    if len(scores) > _FEW_ROWS:
        may_be_exact = all(table.is_exact for table in tables)
        added = _of_many_rows(scores, labels, weights, capacity, may_be_exact)
        return merged([*tables, *added], capacity)
    fields = np.zeros((_EXACT_FIELDS, len(scores)))
    fields[_SCORE] = scores
    fields[1] = 1 if weights is None else weights
    if labels is not None:
        np.multiply(fields[1], labels, out=fields[2])
        fields[1] -= fields[2]
    return merged([*tables, _in_order(fields, fields[_SCORE].argsort())], capacity)


def merged(tables: Iterable[Histogram], capacity: int) -> Histogram:
    """The union of any number of tables, which is exact if they are and it fits `capacity`."""
    union = EMPTY_HISTOGRAM
    for some in _in_lots(tables, _CAPACITIES_JOINED_AT_ONCE * capacity):
        union = _joined([union, *some] if union.size else some)
        # A smaller table is faster to read, once there is no exactness to keep.
        if union.size > (capacity if union.is_exact else _groups(capacity, 2) + capacity // 4):
            labels = sum(bool(weights.any()) for weights in union.weights)
            if labels > 1 or union.size > capacity:
                union = _regrouped(union, _groups(capacity, labels))
    return union


def _groups(capacity: int, labels: int) -> int:
    """How many points a full table shrinks to.

    One label alone keeps more, since all of the other may yet arrive inside a single group.
    """
    return capacity // 2 if labels > 1 else capacity * 7 // 8


def _in_lots(tables: Iterable[Histogram], points: int) -> Iterator[list[Histogram]]:
    """Joining a lot at a time bounds the memory that a merge borrows."""
    lot, size = [], 0
    for table in tables:
        if added := table.size:
            lot.append(table)
            size += added
        if size > points:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def _joined(tables: list[Histogram]) -> Histogram:
    if len(tables) == 1:
        return tables[0]
    *others, largest = sorted(tables, key=lambda table: table.size)
    if largest.size > _FEW_ROWS + 4 * sum(table.size for table in others):
        return _inserted(largest, _joined(others))
    is_exact = all(table.is_exact for table in tables)
    fields = np.concatenate([x.fields if is_exact else x.all_fields() for x in tables], axis=1)
    return _in_order(fields, fields[_SCORE].argsort(kind="stable"))  # It merges sorted runs.


def _inserted(large: Histogram, small: Histogram) -> Histogram:
    """A join that copies the large table only once, for a result after every batch."""
    is_exact = large.is_exact and small.is_exact
    old, new = (x.fields if is_exact else x.all_fields() for x in (large, small))
    places = large.scores.searchsorted(small.scores)
    is_new = large.scores.take(places, mode="clip") != small.scores
    places += is_new.cumsum() - is_new
    is_old = np.ones(large.size + np.count_nonzero(is_new), bool)
    is_old[places.compress(is_new)] = False
    repeats = (~is_new).nonzero()[0]
    met = places.take(repeats)
    fields = np.empty((len(old), len(is_old)))
    for into, kept, added, combine in zip(fields, old, new, _COMBINERS, strict=False):
        into[is_old] = kept
        combined = combine(into.take(met), added.take(repeats))
        into[places] = added
        into[met] = combined
    return Histogram(fields)


def _in_order(fields: ndarray, order: ndarray) -> Histogram:
    """Sort points, and make one of those that have the same score."""
    scores = fields[_SCORE].take(order)
    is_repeat = scores[1:] == scores[:-1]
    if not np.count_nonzero(is_repeat):
        return Histogram(fields.take(order, axis=1))
    return Histogram(_combined(fields, order, is_repeat))


def _combined(fields: ndarray, order: ndarray, joins_previous: ndarray) -> ndarray:
    """One point for each run of `order`, with the score of its first member."""
    followers = joins_previous.nonzero()[0]
    kept: ndarray = fields.take(order[np.concatenate([[True], ~joins_previous])], axis=1)
    added = fields[1:].take(order[1:].take(followers), axis=1)
    places = followers - np.arange(len(followers))
    for combine, into, values in zip(_COMBINERS[1:], kept[1:], added, strict=False):
        combine.at(into, places, values)  # Several times faster than reduceat on short runs.
    return kept


class _SortedRows(NamedTuple):
    """The rows of one label, by ascending score."""

    scores: ndarray
    weights: ndarray | None

    @classmethod
    def chosen(cls, mask: ndarray, scores: ndarray, weights: ndarray | None) -> Self:
        scores = scores.compress(mask)
        if weights is None:  # Sorting values alone is several times faster than an argsort.
            return cls(np.sort(scores), None)
        order = scores.argsort()
        return cls(scores.take(order), weights.compress(mask).take(order))

    def at(self, shares: ndarray) -> ndarray:
        """The score at each share of the weight."""
        if self.weights is None:
            ranks = (shares * len(self.scores)).astype(np.intp)
        else:
            through = np.abs(self.weights).cumsum()
            ranks = through.searchsorted(shares * through[-1])
        found: ndarray = self.scores.take(ranks)
        return found

    def between(self, edges: ndarray) -> ndarray:
        """The weight of the rows from each edge to the next. The last edge is the end."""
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
    """An exact table for each label, or one of groups if they would be grouped in any case."""
    masks = [np.ones(len(scores), bool)] if labels is None else [~labels, labels]
    by_label = [_SortedRows.chosen(mask, scores, weights) for mask in masks]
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
    tables = []
    for label, (rows, is_edge) in enumerate(zip(by_label, edges_by_label, strict=True)):
        edges = is_edge.nonzero()[0]
        fields = np.zeros((_EXACT_FIELDS, len(edges) - 1))
        fields[_SCORE], fields[1 + label] = rows.scores.take(edges[:-1]), rows.between(edges)
        tables.append(Histogram(fields))
    return tables


def _is_edge(ascending: ndarray) -> ndarray:
    """True where a run of equal values begins, and at the end."""
    is_edge = np.ones(len(ascending) + 1, bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_edge[1:-1])
    return is_edge


def _grouped_rows(by_label: list[_SortedRows], capacity: int) -> Histogram:
    """Much what `_regrouped` would do, at a cost by the groups and not by the rows."""
    present = {label: rows for label, rows in enumerate(by_label) if len(rows.scores)}
    steps = _groups(capacity, len(present)) // len(present)
    shares = _unstretched(np.linspace(-1, 1, steps, endpoint=False))
    found = np.array([rows.at(shares) for rows in present.values()])
    # Cuts fall below and above the scores found, in turn. Always below would put a rare label at
    # the bottom of its groups, which is a bias. And a score found twice is cut off on both sides.
    with np.errstate(over="ignore"):
        found[:, 1::2] = np.nextafter(found[:, 1::2], np.inf)
    cutoffs = np.sort(found, axis=None)
    fields = np.zeros((FIELDS, len(cutoffs)))
    fields[_LOW], fields[_HIGH] = np.inf, -np.inf
    largest_shares = np.zeros(len(cutoffs))
    for label, rows in present.items():
        edges = np.append(rows.scores.searchsorted(cutoffs), len(rows.scores))
        fields[1 + label] = rows.between(edges)
        row_shares = np.diff(edges) / len(rows.scores)
        firsts, lasts = rows.scores.take(edges[:-1], mode="clip"), rows.scores.take(edges[1:] - 1)
        np.minimum(fields[_LOW], np.where(row_shares, firsts, np.inf), out=fields[_LOW])
        np.maximum(fields[_HIGH], np.where(row_shares, lasts, -np.inf), out=fields[_HIGH])
        middles = rows.scores.take(
            (edges[:-1] + edges[1:] - _turns(len(cutoffs))) >> 1, mode="clip"
        )
        np.copyto(fields[_SCORE], middles, where=row_shares > largest_shares)
        largest_shares = row_shares
    fields = fields.compress(fields[_LOW] <= fields[_HIGH], axis=1)
    _set_groups_apart(fields)
    return Histogram(fields)


def _turns(groups: int) -> ndarray:
    """0 and 1 in turn, to choose between two middle members without a bias."""
    return np.arange(groups) & 1


def _stretched(shares: ndarray) -> ndarray:
    """Shares from 0 to 1 on a scale from -1 to 1 that is finer at both ends, for the tails."""
    scale: ndarray = np.sqrt(shares)
    scale -= np.sqrt(1 - shares)
    return scale


def _unstretched(scale: ndarray) -> ndarray:
    shares: ndarray = (1 + scale * np.sqrt(2 - scale * scale)) / 2
    return shares


def _regrouped(table: Histogram, groups: int) -> Histogram:
    """At most `groups` points, each with an equal part of the labels' stretched shares."""
    reached = np.zeros(table.size + 1)
    for weights in table.weights:
        through = np.abs(weights).cumsum()
        if through[-1]:
            through /= through[-1]
            reached[1:] += _stretched(through)
            reached[0] -= 1
    reached -= reached[0]
    # A point goes to the cell of its centre, so one that is two cells wide is always left alone.
    cells = ((reached[:-1] + reached[1:]) * ((groups - 1) / (2 * reached[-1] or 1))).astype(
        np.int32
    )
    fields = _combined(table.all_fields(), np.arange(table.size), cells[1:] == cells[:-1])

    edges = _is_edge(cells).nonzero()[0]
    shared = (np.diff(edges) > 1).nonzero()[0]
    starts, ends = edges.take(shared), edges.take(shared + 1)
    begun, part = reached.take(starts), 0.45 + 0.1 * _turns(len(starts))
    middles = reached.searchsorted(begun + part * (reached.take(ends) - begun)) - 1
    fields[_SCORE, shared] = table.scores.take(middles.clip(starts, ends - 1))
    _set_groups_apart(fields)
    return Histogram(fields)


def _set_groups_apart(fields: ndarray) -> None:
    """Raise each group's score by the least step, in place.

    A tie that comes later at the score of one of its members then gets a point of its own. Upwards,
    because rounding to float32 must not carry a threshold past that tie.
    """
    scores = fields[_SCORE]
    with np.errstate(over="ignore"):
        raised = np.nextafter(scores, np.inf)
    may_rise = fields[_LOW] != fields[_HIGH]
    may_rise[:-1] &= raised[:-1] < scores[1:]
    np.copyto(scores, raised, where=may_rise)
