"""The accumulator of ranked scores: a histogram for each column, and a buffer of new rows.

Sorting rows into a histogram costs by the size of the histogram, so rows wait in the buffer until
it is full or someone reads the sketch.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._formulas import sketch
from streammetrics._formulas.sketch import FIELDS, Histogram
from streammetrics._inputs.schema import require_same_width
from streammetrics._state.variable import Variable, require_within_limit

MOST_POINTS = 1 << 17
FEWEST_POINTS = 3072
_POINTS_OF_ALL_COLUMNS = 1000 * FEWEST_POINTS
# The histograms and the buffer share a budget: under 8 MiB for a column, under 128 MiB for 1,000.
_BYTES_PER_POINT = 8 * FIELDS + 2
_SPARE_BYTES = 1 << 21

# Three arrays take more memory than a few rows do, so a small batch is packed into bytes.
_ARRAYS_OVERHEAD_BYTES = 500
_PACKED_ROW = np.dtype([("score", "f8"), ("is_positive", "?"), ("weight", "f8")])
_MOST_SCORES_TO_PACK = 64
_MOST_PACKED_BYTES = 1 << 14


class ScoredRows(NamedTuple):
    """Arrays of one shape, (samples,) or (samples, columns), that nobody changes afterwards."""

    scores: ndarray
    is_positive: ndarray | None
    weights: ndarray | None


def capacity(columns: int) -> int:
    """How many distinct scores a column keeps exactly."""
    return min(max(_POINTS_OF_ALL_COLUMNS // columns, FEWEST_POINTS), MOST_POINTS)


def most_bytes(columns: int) -> int:
    return columns * capacity(columns) * _BYTES_PER_POINT + _SPARE_BYTES


def require_sketch_within_limit(columns: int) -> None:
    require_within_limit(most_bytes(columns), f"{columns} labels")


def migrate_format_1(buckets: ndarray) -> ndarray:
    """A sketch's value from the buckets of format 1: (columns, 4, buckets), padded with NaN."""
    if buckets.ndim != 3 or buckets.shape[1] != 4:
        raise ValueError(f"a histogram has shape {buckets.shape}")
    require_sketch_within_limit(len(buckets) or 1)
    return _padded([sketch.from_buckets(*_unpadded(column)) for column in buckets])


class _Contents(NamedTuple):
    columns: int = 0
    histograms: tuple[Histogram, ...] = ()
    """One for each column, or none before the buffer is first emptied."""
    batches: tuple[ScoredRows, ...] = ()
    """The part of the buffer that is kept as arrays."""
    packed: bytes = b""
    """The rest of the buffer: the latest small batches, as `_PACKED_ROW`."""
    free_bytes: int = 0
    """How much more the buffer may take."""


_EMPTY = _Contents()


class Sketch(Variable):
    """Weighted scores in bounded memory.

    Its value, which checkpoints store, has shape (columns, FIELDS, points) and is padded with NaN.
    """

    def __init__(self, name: str, columns: int = 1) -> None:
        """`columns` sizes the sketch until the first rows tell how many there are."""
        super().__init__(name, (None, FIELDS, None), _EMPTY)
        self._expected_columns = columns

    @property
    def columns(self) -> int:
        """How many columns the rows have had, or 0 before the first."""
        return int(self.raw.columns)

    @property
    def expected_columns(self) -> int:
        return self.columns or self._expected_columns

    @property
    def declared_bytes(self) -> int:
        """The most that it can come to keep. A sketch of few rows keeps far less."""
        return most_bytes(self.expected_columns)

    def add(self, rows: ScoredRows) -> None:
        if not rows.scores.size:
            return
        if rows.scores.dtype.kind != "f":
            rows = rows._replace(scores=rows.scores.astype(float))
        if rows.weights is not None:
            rows = rows._replace(weights=rows.weights.astype(float, copy=False))
        columns, histograms, batches, packed, free_bytes = self.raw
        received = rows.scores.size // len(rows.scores)
        if received != columns:
            require_same_width(columns, received)
            require_sketch_within_limit(received)
            columns, free_bytes = received, _buffer_bytes(received, ())
        if rows.scores.size <= _MOST_SCORES_TO_PACK:
            packed += _pack(rows)
            free_bytes -= rows.scores.size * _PACKED_ROW.itemsize
            if len(packed) > _MOST_PACKED_BYTES:
                batches, packed = (*batches, _unpack(packed, columns)), b""
                free_bytes -= _ARRAYS_OVERHEAD_BYTES
        else:
            batches = (*batches, ScoredRows._make(map(_detached, rows)))
            free_bytes -= _ARRAYS_OVERHEAD_BYTES + sum(x.nbytes for x in rows if x is not None)
        contents = _Contents(columns, histograms, batches, packed, free_bytes)
        self.set(contents if free_bytes >= 0 else _union([contents]))

    def tables(self) -> tuple[Histogram, ...]:
        """The histogram of each column, with all rows so far in it."""
        if self.raw.batches or self.raw.packed:
            self.set(_union([self.raw]))
        return tuple(self.raw.histograms)

    def merge(self, others: Sequence[Self]) -> None:
        parts = [part.raw for part in (self, *others) if part.raw.columns]
        for part in parts:
            require_same_width(parts[0].columns, part.columns)
        if parts:
            self.set(_union(parts) if len(parts) > 1 else parts[0])

    @property
    def shape(self) -> tuple[int, ...]:
        return _shape(self.tables())

    @property
    def value(self) -> ndarray:
        return _padded(self.tables())

    def assign(self, value: object) -> Self:
        array = np.asarray(value, np.float64)
        self._require_shape(array.shape)
        require_sketch_within_limit(len(array) or 1)
        histograms = tuple(sketch.from_fields(_unpadded(column)) for column in array)
        self.set(_with_empty_buffer(histograms) if histograms else _EMPTY)
        return self


def _buffer_bytes(columns: int, histograms: Sequence[Histogram]) -> int:
    """What is left of the budget, but half at most: sorting rows takes several times their size."""
    budget = most_bytes(columns)
    return min(budget - sum(histogram.fields.nbytes for histogram in histograms), budget // 2)


def _with_empty_buffer(histograms: tuple[Histogram, ...]) -> _Contents:
    columns = len(histograms)
    return _Contents(columns, histograms, free_bytes=_buffer_bytes(columns, histograms))


def _detached(array: ndarray | None) -> ndarray | None:
    """Copy a slice, which would otherwise keep all of a larger array alive."""
    if array is not None and getattr(array.base, "nbytes", 0) > array.nbytes:
        return array.copy()
    return array


def _union(parts: list[_Contents]) -> _Contents:
    """The histograms and buffers of all parts, as one histogram for each column."""
    columns = parts[0].columns
    batches = [rows for part in parts for rows in part.batches]
    packed = b"".join([part.packed for part in parts])
    if packed or not batches:
        batches.append(_unpack(packed, columns))
    arrays = batches[0] if len(batches) == 1 else _concatenated(batches)
    scores, labels, weights = (x if x is None else x.reshape(-1, columns).T for x in arrays)
    assert scores is not None
    histograms = (
        sketch.with_rows(
            [part.histograms[column] for part in parts if part.histograms],
            scores[column],
            None if labels is None else labels[column],
            None if weights is None else weights[column],
            capacity(columns),
        )
        for column in range(columns)
    )
    return _with_empty_buffer(tuple(histograms))


def _concatenated(batches: list[ScoredRows]) -> ScoredRows:
    """Flat arrays. If only some batches have labels or weights, the others get 0 and 1."""

    def joined(arrays: list[ndarray | None], default: float) -> ndarray | None:
        if all(array is None for array in arrays):
            return None
        pairs = zip(arrays, batches, strict=True)
        filled = [np.full(rows.scores.shape, default) if x is None else x for x, rows in pairs]
        return np.concatenate(filled, axis=None)

    return ScoredRows(
        np.concatenate([rows.scores for rows in batches], axis=None),
        joined([rows.is_positive for rows in batches], False),
        joined([rows.weights for rows in batches], 1.0),
    )


def _pack(rows: ScoredRows) -> bytes:
    packed = np.empty(rows.scores.shape, _PACKED_ROW)
    packed["score"] = rows.scores
    packed["is_positive"] = False if rows.is_positive is None else rows.is_positive
    packed["weight"] = 1.0 if rows.weights is None else rows.weights
    return packed.tobytes()


def _unpack(packed: bytes, columns: int) -> ScoredRows:
    rows = np.frombuffer(packed, _PACKED_ROW).reshape(-1, columns)
    weights = rows["weight"]
    is_weighted = np.count_nonzero(weights != 1)
    return ScoredRows(rows["score"], rows["is_positive"], weights if is_weighted else None)


def _shape(histograms: Sequence[Histogram]) -> tuple[int, int, int]:
    return len(histograms), FIELDS, max((histogram.size for histogram in histograms), default=0)


def _padded(histograms: Sequence[Histogram]) -> ndarray:
    array = np.full(_shape(histograms), np.nan)
    for column, histogram in zip(array, histograms, strict=True):
        column[:, : histogram.size] = histogram.all_fields()
    return array


def _unpadded(fields: ndarray) -> ndarray:
    return fields.compress(~np.isnan(fields[0]), axis=1)
