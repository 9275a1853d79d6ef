"""A histogram of scores whose buckets depend only on which scores it has seen.

At level 0 every distinct score has its own bucket. Each further level drops one more low bit of an
order-preserving integer key. A table is always at the lowest level that fits its capacity, so
neither the order of the rows nor the way that they were split can change it.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._core.libraries import Array

_HALF_KEY, _ONE_KEY = (np.array([0.5, 1.0]).view(np.int64) >> 1).tolist()


def bucket_keys(ascending: ndarray, level: int) -> Array:
    """Ascending values that are equal for the scores that share a bucket."""
    if level == 0:
        return ascending
    # Float bits resolve scores near 0 finely. Mirroring about 0.5 does the same near 1.
    folded = np.abs(ascending, dtype=np.float64)
    zero, half = ascending.searchsorted(np.array([0, 0.5], ascending.dtype))
    one = ascending.searchsorted(ascending.dtype.type(1), "right")
    np.subtract(1, folded[half:one], out=folded[half:one])
    keys = folded.view(np.int64)
    keys >>= 1  # Makes room for the mirrored half.
    np.negative(keys[:zero], out=keys[:zero])
    np.subtract(2 * _HALF_KEY, keys[half:one], out=keys[half:one])
    keys[one:] += 2 * _HALF_KEY + 1 - _ONE_KEY
    keys >>= level - 1
    return keys


def _group(ascending: ndarray, level: int, capacity: int) -> tuple[ndarray, int]:
    """Where each bucket starts, at the lowest level from `level` up that fits `capacity`."""
    keys = bucket_keys(ascending, level)
    is_start = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_start[1:])
    if np.count_nonzero(is_start) > capacity:
        if level == 0:
            return _group(ascending, 1, capacity)
        # Neighbours fall together once the highest bit in which they differ is dropped.
        differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
        dropped = int(np.partition(differences, -capacity)[-capacity]).bit_length()
        np.greater_equal(differences, 1 << dropped, out=is_start[1:])
        level += dropped
    return is_start.nonzero()[0], level


def _sums(values: ndarray, starts: ndarray) -> ndarray:
    return values if len(starts) == len(values) else np.add.reduceat(values, starts)


class ScoreTable(NamedTuple):
    """Ascending buckets: the lowest and highest score in each, and the weight of each label."""

    low: ndarray
    high: ndarray
    negatives: ndarray
    positives: ndarray
    level: int = 0

    @classmethod
    def from_columns(cls, columns: ndarray) -> Self:
        """Rebuild a table from its four arrays. The level is the lowest that explains them."""
        low, high, negatives, positives = columns.copy()
        if not ((low <= high).all() and (high[:-1] < low[1:]).all()):
            raise ValueError("a histogram's scores are out of order")
        if (low == high).all():
            return cls(low, high, negatives, positives)
        spread = (bucket_keys(low, 1) ^ bucket_keys(high, 1)).view(np.uint64).max()
        return cls(low, high, negatives, positives, 1 + int(spread).bit_length())

    def with_rows(
        self, scores: ndarray, is_positive: ndarray, weights: ndarray | None, capacity: int
    ) -> "ScoreTable":
        if weights is not None and not weights.all():
            kept = weights.nonzero()[0]
            scores, is_positive, weights = scores[kept], is_positive[kept], weights[kept]
        if not len(scores):
            return self
        return self.merged(self._of_rows(scores, is_positive, weights, capacity), capacity)

    def _of_rows(
        self, scores: ndarray, is_positive: ndarray, weights: ndarray | None, capacity: int
    ) -> "ScoreTable":
        """A table of these rows alone, at least as coarse as this one."""
        # Sorting values alone is several times faster than an argsort, so only weights pay for one.
        order: Array = None if weights is None else scores.argsort()
        ascending = np.sort(scores) if order is None else scores.take(order)
        starts, level = _group(ascending, self.level, capacity)
        ends = np.append(starts[1:], len(scores))
        low, high = ascending.take(starts), ascending.take(ends - 1)
        if weights is None:
            through = np.sort(scores.compress(is_positive)).searchsorted(high, "right")
            positives = through.astype(np.float64)
            positives[1:] -= through[:-1]
            negatives = ends - starts - positives
        else:
            weights = weights.take(order)
            hits = weights * is_positive.take(order)
            negatives, positives = _sums(weights - hits, starts), _sums(hits, starts)
        return ScoreTable(low.astype(float), high.astype(float), negatives, positives, level)

    def merged(self, other: "ScoreTable", capacity: int) -> "ScoreTable":
        if not (len(self.low) and len(other.low)):
            return self if len(self.low) else other
        level = max(self.level, other.level)
        small, large = (
            table if table.level == level else table._regrouped(level, capacity)
            for table in sorted((self, other), key=lambda table: len(table.low))
        )
        table = large._joined(small)
        return table if len(table.low) <= capacity else table._regrouped(level, capacity)

    def _joined(self, other: "ScoreTable") -> "ScoreTable":
        """The union with a table of the same level."""
        mine, theirs = bucket_keys(self.low, self.level), bucket_keys(other.low, self.level)
        slots = mine.searchsorted(theirs)
        is_new = mine.take(slots, mode="clip") != theirs
        slots += is_new.cumsum() - is_new
        is_mine = np.ones(len(mine) + np.count_nonzero(is_new), bool)
        is_mine[slots.compress(is_new)] = False

        def join(old: ndarray, added: ndarray, combine: np.ufunc, neutral: float) -> ndarray:
            column = np.full(len(is_mine), neutral)
            column[is_mine] = old
            column[slots] = combine(column.take(slots), added)
            return column

        return ScoreTable(
            join(self.low, other.low, np.minimum, np.inf),
            join(self.high, other.high, np.maximum, -np.inf),
            join(self.negatives, other.negatives, np.add, 0.0),
            join(self.positives, other.positives, np.add, 0.0),
            self.level,
        )

    def _regrouped(self, level: int, capacity: int) -> "ScoreTable":
        starts, level = _group(self.low, level, capacity)
        high = self.high.take(np.append(starts[1:], len(self.low)) - 1)
        negatives, positives = _sums(self.negatives, starts), _sums(self.positives, starts)
        return ScoreTable(self.low.take(starts), high, negatives, positives, level)


EMPTY_TABLE = ScoreTable(*np.empty((4, 0)))
