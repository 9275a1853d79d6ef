"""The state of `WithInterval`: a stream's rows, dealt at random into partial states."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._engine.completeness import require_whole
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.transaction import atomically
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.wrappers.parts import Contents, Parts, change
from streammetrics.wrappers.rows import RowBatch

PARTS = 20
_MOST_WAITING_BYTES = 1 << 18
_MOST_WAITING_BATCHES = 128
# These keep our random numbers apart from those that a user draws with the same seed.
_DEALING, _MERGING = 0x9E3779B9, 0x85EBCA6B


@attrs.define(eq=False)
class _Dealt(Contents):
    sizes: ndarray = attrs.Factory(partial(np.zeros, 3))
    """How many rows have counted, the sum of their weights, and the sum of the squares."""
    signature: list[object] | None = None
    waiting: tuple[RowBatch, ...] = ()
    """Small batches of that signature, which are dealt together to save an update of each part."""
    first_waiting_row: int = 0
    checker: Stateful | None = None
    """Takes each waiting batch as it comes, so that a bad one is refused at once."""


class Partials(Parts[_Dealt]):
    empty = _Dealt
    advice = "Use fewer labels."

    def __init__(
        self, template: Stateful, seed: int, padding_metric: StreamingMetric | None
    ) -> None:
        super().__init__("parts", template)
        self.seed, self.padding_metric = seed, padding_metric

    def parts(self) -> Iterator[Stateful]:
        yield from super().parts()
        if self.contents.checker is not None:
            yield self.contents.checker

    def add(self, rows: RowBatch, first_row: int) -> None:
        contents, signature, size = self.opened(), rows.signature(), rows.nbytes()
        is_usual = signature is not None and signature == contents.signature
        if not (is_usual and len(contents.by_key) == PARTS and size <= _MOST_WAITING_BYTES / 2):
            self.settle()
            self._deal_at_random(rows, first_row)
            change(contents, "signature", signature)
            return
        if (checker := contents.checker) is None:
            change(contents, "checker", checker := self.blank())
            change(contents, "first_waiting_row", first_row)
        checker.update_state(*rows.args, **rows.kwargs)
        require_whole(checker)
        change(contents, "waiting", (*contents.waiting, rows.copied()))
        waiting_rows = first_row + rows.length - contents.first_waiting_row
        is_full = waiting_rows * size > _MOST_WAITING_BYTES * rows.length
        if is_full or len(contents.waiting) == _MOST_WAITING_BATCHES:
            self.settle()

    def settle(self) -> None:
        """Deal the waiting batches."""
        if self.contents.waiting:
            atomically(self._deal_waiting)

    def _deal_waiting(self) -> None:
        contents = self.opened()
        self._deal_at_random(RowBatch.joined(contents.waiting), contents.first_waiting_row)
        change(contents, "waiting", ())
        change(contents, "checker", None)

    def _deal_at_random(self, rows: RowBatch, first_row: int) -> None:
        """A row's part depends on its place in the stream, and so not on the batching."""
        source = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=[_DEALING]))
        bits = source.advance(first_row).random_raw(rows.length)
        self.deal(rows, ((bits >> 32) * PARTS >> 32).astype(np.uint8), range(PARTS))
        sizes = np.full(3, rows.length)
        if (totals := rows.totals(self.padding_metric)) is not None:
            sizes = np.array([np.count_nonzero(totals), abs(totals).sum(), (totals**2).sum()])
        change(self.opened(), "sizes", self.contents.sizes + sizes)

    def in_order(self) -> list[Stateful]:
        self.settle()
        by_key = self.contents.by_key
        return [by_key[key] for key in range(PARTS) if key in by_key]

    def trials(self, weight: ndarray) -> ndarray:
        """How many rows of equal weight tell as much as `weight` of these does (Kish)."""
        _, total, squares = self.contents.sizes
        return np.asarray(np.clip(weight, 0, total) * (total / squares if squares else 0))

    def merge(self, others: Sequence[Self]) -> None:
        """Shards deal their rows alike, so each one's parts are shuffled before they join."""
        for shard in (self, *others):
            shard.settle()
        sizes, sources = self.contents.sizes, []
        for other in (other.contents for other in others):
            order = list(range(PARTS))
            if sizes[0]:
                key = [_MERGING, int(sizes[0]), int(other.sizes[0])]
                source = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key))
                order = source.random_raw(PARTS).argsort().tolist()
            sources += [(order[int(place)], part) for place, part in other.by_key.items()]
            sizes = sizes + other.sizes
        self.take_in(sources)
        change(self.opened(), "sizes", sizes)

    def dump(self) -> Any:
        self.settle()
        parts = self.dump_parts(self.contents.by_key)
        return {"parts": parts, "count": len(parts), "sizes": encode_array(self.contents.sizes)}

    def load(self, dumped: Any) -> None:
        if isinstance(dumped, list):  # Format 1 has only the parts, each with at least one row.
            contents = self.load_parts(dumped, len(dumped))
            contents.sizes += len(dumped)
        else:
            contents = self.load_parts(dumped["parts"], dumped["count"])
            contents.sizes = decode_array(dumped["sizes"]).reshape(3)
        if not contents.by_key.keys() <= set(range(PARTS)):
            raise ValueError(f"its parts are numbered {list(contents.by_key)}")
