"""The accumulator of ranked scores: a table per column, and rows that wait to join it."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._formulas import sketch
from streammetrics._formulas.sketch import FIELDS, Histogram
from streammetrics._inputs.schema import require_same_width
from streammetrics._state.variable import Variable, require_within_limit

MOST_POINTS = 1 << 17
FEWEST_POINTS = 3072
_SHARED_POINTS = 1000 * FEWEST_POINTS
# Tables and waiting rows share one budget: under 8 MiB for a column, and under 128 for 1,000.
_BYTES_PER_POINT = 8 * FIELDS + 2
_SPARE_BYTES = 1 << 21

# Three arrays cost more than a few rows do, so those are packed into one string of bytes.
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
    return min(max(_SHARED_POINTS // columns, FEWEST_POINTS), MOST_POINTS)


def most_bytes(columns: int) -> int:
    return columns * capacity(columns) * _BYTES_PER_POINT + _SPARE_BYTES


def require_sketch_within_limit(columns: int) -> None:
    require_within_limit(most_bytes(columns), f"{columns} labels")


def migrate_format_1(buckets: ndarray) -> ndarray:
    """A sketch's value from a histogram of shape (columns, 4, buckets), padded with NaN."""
    return _padded([sketch.from_buckets(*_unpadded(column)) for column in buckets])


class _Contents(NamedTuple):
    columns: int = 0
    tables: tuple[Histogram, ...] = ()
    """One per column, or none before the first rows have joined."""
    waiting: tuple[ScoredRows, ...] = ()
    packed: bytes = b""
    room: int = 0
    """How many more bytes may wait."""


_EMPTY = _Contents()


class Sketch(Variable):
    """As an array it has shape (columns, FIELDS, points), padded with NaN."""

    def __init__(self, name: str, columns: int = 1) -> None:
        """`columns` is only what to expect until rows arrive."""
        super().__init__(name, (None, FIELDS, None), _EMPTY)
        self._expected_columns = columns

    @property
    def columns(self) -> int:
        """0 until rows arrive."""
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
        columns, tables, waiting, packed, room = self.raw
        received = rows.scores.size // len(rows.scores)
        if received != columns:
            require_same_width(columns, received)
            require_sketch_within_limit(received)
            columns, room = received, _room(received, ())
        if rows.scores.size <= _MOST_SCORES_TO_PACK:
            packed += _pack(rows)
            room -= rows.scores.size * _PACKED_ROW.itemsize
            if len(packed) > _MOST_PACKED_BYTES:
                waiting, packed = (*waiting, _unpack(packed, columns)), b""
                room -= _ARRAYS_OVERHEAD_BYTES
        else:
            waiting = (*waiting, ScoredRows._make(map(_detached, rows)))
            room -= _ARRAYS_OVERHEAD_BYTES + sum(x.nbytes for x in rows if x is not None)
        contents = _Contents(columns, tables, waiting, packed, room)
        self.set(contents if room >= 0 else _folded(contents))

    def tables(self) -> tuple[Histogram, ...]:
        """The table of each column, with every waiting row in it."""
        if self.raw.waiting or self.raw.packed:
            self.set(_folded(self.raw))
        return tuple(self.raw.tables)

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

    def assign(self, value: Any) -> Self:
        array = np.asarray(value, np.float64)
        if not self._fits(array.shape):
            raise ValueError(
                f"the variable {self.name!r} has shape {self.declared_shape}; "
                f"received shape {array.shape}"
            )
        tables = tuple(sketch.from_fields(_unpadded(column)) for column in array)
        self.set(_settled(tables) if tables else _EMPTY)
        return self


def _room(columns: int, tables: Sequence[Histogram]) -> int:
    """Half of the budget at most, because sorting the rows borrows several times their size."""
    budget = most_bytes(columns)
    return min(budget - sum(table.fields.nbytes for table in tables), budget // 2)


def _settled(tables: tuple[Histogram, ...]) -> _Contents:
    return _Contents(len(tables), tables, (), b"", _room(len(tables), tables))


def _detached(array: Any) -> Any:
    """A slice would keep all of a larger array alive."""
    is_slice = array is not None and getattr(array.base, "nbytes", 0) > array.nbytes
    return array.copy() if is_slice else array


class _Fold(NamedTuple):
    """What went into a fold and what came out, without keeping either alive."""

    inputs: list[weakref.ref[ndarray] | None]
    packed: bytes
    outputs: list[weakref.ref[ndarray]]


_last_fold = _Fold([], b"", [])


def _folded(contents: _Contents) -> _Contents:
    """Curves in a collection hold the very same arrays and fold in turn, so only one need work."""
    global _last_fold
    if not contents.waiting:
        return _union([contents])
    inputs = [table.fields for table in contents.tables], *contents.waiting
    arrays = [array for some in inputs for array in some]
    last = _last_fold
    if last.packed == contents.packed and _are_the_same(last.inputs, arrays):
        tables = tuple(Histogram(fields) for ref in last.outputs if (fields := ref()) is not None)
        if len(tables) == contents.columns:
            return _settled(tables)
    folded = _union([contents])
    _last_fold = _Fold(
        [None if array is None else weakref.ref(array) for array in arrays],
        contents.packed,
        [weakref.ref(table.fields) for table in folded.tables],
    )
    return folded


def _are_the_same(refs: list[weakref.ref[ndarray] | None], arrays: list[ndarray | None]) -> bool:
    return len(refs) == len(arrays) and all(
        ref is None if array is None else ref is not None and ref() is array
        for ref, array in zip(refs, arrays, strict=True)
    )


def _union(parts: list[_Contents]) -> _Contents:
    """The tables and waiting rows of all parts, as one table per column."""
    columns = parts[0].columns
    waiting = [rows for part in parts for rows in part.waiting]
    packed = b"".join([part.packed for part in parts])
    if packed or not waiting:
        waiting.append(_unpack(packed, columns))
    arrays = waiting[0] if len(waiting) == 1 else _concatenated(waiting, columns)
    scores, labels, weights = (x if x is None else x.reshape(-1, columns).T for x in arrays)
    assert scores is not None
    tables = (
        sketch.with_rows(
            [part.tables[column] for part in parts if part.tables],
            scores[column],
            None if labels is None else labels[column],
            None if weights is None else weights[column],
            capacity(columns),
        )
        for column in range(columns)
    )
    return _settled(tuple(tables))


def _concatenated(waiting: list[ScoredRows], columns: int) -> ScoredRows:
    def joined(arrays: list[ndarray | None], default: float) -> ndarray | None:
        if all(array is None for array in arrays):
            return None
        pairs = zip(arrays, waiting, strict=True)
        filled = [np.full(rows.scores.shape, default) if x is None else x for x, rows in pairs]
        return np.concatenate(filled, axis=None)

    return ScoredRows(
        np.concatenate([rows.scores for rows in waiting], axis=None),
        joined([rows.is_positive for rows in waiting], False),
        joined([rows.weights for rows in waiting], 1.0),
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


def _shape(tables: Sequence[Histogram]) -> tuple[int, int, int]:
    return len(tables), FIELDS, max((table.size for table in tables), default=0)


def _padded(tables: Sequence[Histogram]) -> ndarray:
    array = np.full(_shape(tables), np.nan)
    for column, table in zip(array, tables, strict=True):
        column[:, : table.size] = table.all_fields()
    return array


def _unpadded(fields: ndarray) -> ndarray:
    return fields.compress(~np.isnan(fields[0]), axis=1)
