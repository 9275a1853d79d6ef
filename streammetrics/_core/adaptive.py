"""The state behind the default curves: a score table per label, and rows that wait to join it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._core.batch import Block
from streammetrics._core.rules import NOT_NAN, positives
from streammetrics._core.score_table import EMPTY_TABLE, ScoreTable
from streammetrics._state.variable import Variable, require_room, require_same_width

# A bucket takes 32 bytes. With the waiting rows, one label stays under 8 MiB, and 1,000 under 128.
MOST_BUCKETS = 1 << 17
FEWEST_BUCKETS = 3072
_SHARED_BUCKETS = 1000 * FEWEST_BUCKETS
_WAITING_BYTES_PER_BUCKET = 8
_EXTRA_WAITING_BYTES = 1 << 19
_CHUNK_OVERHEAD_BYTES = 700


def capacity(labels: int) -> int:
    return min(max(_SHARED_BUCKETS // labels, FEWEST_BUCKETS), MOST_BUCKETS)


def require_room_for(labels: int) -> None:
    require_room(labels * capacity(labels) * (32 + _WAITING_BYTES_PER_BUCKET), f"{labels} labels")


@attrs.define(eq=False)
class Chunk:
    """A copy of one block's rows, each array of shape (labels, samples)."""

    scores: ndarray
    is_positive: ndarray
    weights: ndarray | None
    last_fold: tuple[list[ScoreTable], list["Chunk"], list[ScoreTable]] | None = None
    """Tables, earlier chunks and the outcome: curves in a collection would all sort the same."""


def copy_rows(block: Block) -> Chunk:
    is_positive = block[positives]
    block[NOT_NAN["y_pred"]]
    scores, weights = block.y_pred, block.weights
    dtype = scores.dtype if scores.dtype.kind == "f" else np.float64
    return Chunk(
        np.array(scores.T, dtype, order="C", ndmin=2),
        np.array(is_positive.T, order="C", ndmin=2),
        None if weights is None else np.array(weights.T, order="C", ndmin=2),
    )


class _Contents(NamedTuple):
    tables: list[ScoreTable]
    chunks: list[Chunk]
    waiting: int
    """How many of `chunks` belong to this value. Later values append to the same list."""
    waiting_bytes: int


class AdaptiveHistogram(Variable):
    """As an array it has shape (labels, 4, buckets), padded with NaN."""

    raw: _Contents

    def __init__(self, name: str) -> None:
        super().__init__(name, (None, 4, None), _Contents([], [], 0, 0))

    def require_labels(self, labels: int) -> None:
        if labels != len(self.raw.tables):
            require_same_width(len(self.raw.tables), labels)
            require_room_for(labels)

    def add_rows(self, chunk: Chunk) -> None:
        tables, chunks, waiting, size = self.raw
        if not waiting or len(chunks) > waiting:  # The list has rows that were rolled back.
            chunks = chunks[:waiting]
        chunks.append(chunk)
        labels = len(chunk.scores)
        size += chunk.scores.size * (chunk.scores.itemsize + (1 if chunk.weights is None else 9))
        size += _CHUNK_OVERHEAD_BYTES
        self.set(_Contents(tables or [EMPTY_TABLE] * labels, chunks, waiting + 1, size))
        if size > _EXTRA_WAITING_BYTES and (
            size > _EXTRA_WAITING_BYTES + labels * capacity(labels) * _WAITING_BYTES_PER_BUCKET
        ):
            self.tables()

    def tables(self) -> list[ScoreTable]:
        """The table of each label, with every waiting row in it."""
        tables, chunks, waiting, _ = self.raw
        if waiting:
            *earlier, newest = chunks[:waiting]
            done = newest.last_fold
            if not (done and done[1] == earlier and _same_tables(done[0], tables)):
                done = newest.last_fold = tables, earlier, _fold(tables, chunks[:waiting])
            self.set(_Contents(done[2], [], 0, 0))
        return self.raw.tables

    def merge(self, others: Sequence[Self]) -> None:
        merged = self.tables()
        for tables in filter(None, (other.tables() for other in others)):
            require_same_width(len(merged), len(tables))
            pairs = zip(merged or [EMPTY_TABLE] * len(tables), tables, strict=True)
            merged = [mine.merged(theirs, capacity(len(tables))) for mine, theirs in pairs]
        self.set(_Contents(merged, [], 0, 0))

    @property
    def shape(self) -> tuple[int, ...]:
        tables = self.tables()
        return len(tables), 4, max((len(table.low) for table in tables), default=0)

    @property
    def value(self) -> ndarray:
        array = np.full(self.shape, np.nan)
        for columns, table in zip(array, self.tables(), strict=True):
            columns[:, : len(table.low)] = table[:4]
        return array

    def assign(self, value: Any) -> Self:
        tables = [ScoreTable.from_columns(x[:, ~np.isnan(x[0])]) for x in np.asarray(value, float)]
        self.set(_Contents(tables, [], 0, 0))
        return self


def _same_tables(a: list[ScoreTable], b: list[ScoreTable]) -> bool:
    return all(x is y for x, y in zip(a, b, strict=True))


def _fold(tables: list[ScoreTable], chunks: list[Chunk]) -> list[ScoreTable]:
    scores = np.concatenate([chunk.scores for chunk in chunks], axis=1)
    is_positive = np.concatenate([chunk.is_positive for chunk in chunks], axis=1)
    weights: Any = [None] * len(tables)
    if any(chunk.weights is not None for chunk in chunks):
        parts = [np.ones(c.scores.shape) if c.weights is None else c.weights for c in chunks]
        weights = np.concatenate(parts, axis=1)
    return [
        table.with_rows(*rows, capacity(len(tables)))  # type: ignore[call-arg]
        for table, *rows in zip(tables, scores, is_positive, weights, strict=True)
    ]
