"""The state for a jackknife: a stream's rows, assigned at random to 20 parts."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._state.storage import decode_array, encode_array
from streammetrics.wrappers.parts import Contents, Parts, Routed
from streammetrics.wrappers.rows import RowBatch
from streammetrics.wrappers.traits import Traits

PARTS = 20
# These keep our random numbers apart from those that a user draws with the same seed.
_ASSIGNING, _MERGING = 0x9E3779B9, 0x85EBCA6B


@attrs.define(eq=False)
class _PartialContents(Contents):
    sizes: ndarray = attrs.Factory(functools.partial(np.zeros, 3))
    """How many rows have counted, the sum of their weights, and the sum of the squared weights."""


class Partials(Parts[_PartialContents]):
    """A row's part depends on the seed and on its place in the stream, but not on the batching."""

    empty = _PartialContents
    advice = "Use fewer labels."

    def __init__(self, template: Stateful, traits: Traits, seed: int) -> None:
        super().__init__("parts", template, traits)
        self.seed = seed
        self._assigning_seed = np.random.SeedSequence(seed, spawn_key=[_ASSIGNING])

    def add_at_random(self, rows: RowBatch, first_row: int) -> None:
        bits = np.random.PCG64(self._assigning_seed).advance(first_row).random_raw(rows.length)
        codes = ((bits >> 32) * PARTS >> 32).astype(np.uint8)
        self.add(Routed(rows, codes, range(PARTS)), may_queue=True)
        sizes: ndarray | int = rows.length
        if (weights := rows.row_weights(self.traits.padding_metric)) is not None:
            sizes = np.array([np.count_nonzero(weights), abs(weights).sum(), (weights**2).sum()])
        contents = self.opened()
        contents.change(sizes=contents.sizes + sizes)

    def with_data(self) -> list[Stateful]:
        by_key = self.flushed().by_key
        return [by_key[key] for key in range(PARTS) if key in by_key]

    def without_each(self) -> Iterator[Stateful]:
        """For each part, the merge of all the others. Running merges from both ends save time."""
        parts = self.with_data()

        def joined(*sources: Stateful) -> Stateful:
            return self.merged(sources)

        after = list(itertools.accumulate(parts[:0:-1], joined, initial=self.template))
        for before in itertools.accumulate(parts[:-1], joined, initial=self.template):
            yield joined(before, after.pop())

    def effective_rows(self, weight: ndarray | float = np.inf) -> ndarray:
        """Kish's effective sample size of rows whose weights add up to `weight`, or of all rows."""
        _, total, squares = self.contents.sizes
        return np.asarray(np.clip(weight, 0, total) * (total / squares if squares else 0))

    def merge(self, others: Sequence[Self]) -> None:
        """Shards assign their rows alike, so each one's parts are shuffled before they join."""
        sizes, sources = self.flushed().sizes, []
        for other in (shard.flushed() for shard in others):
            order = list(range(PARTS))
            if sizes[0]:
                key = [_MERGING, int(sizes[0]), int(other.sizes[0])]
                source = np.random.PCG64(np.random.SeedSequence(self.seed, spawn_key=key))
                order = source.random_raw(PARTS).argsort().tolist()
            sources += [(order[int(place)], part) for place, part in other.by_key.items()]
            sizes = sizes + other.sizes
        self.merge_parts(sources)
        self.opened().change(sizes=sizes)

    def dump(self) -> dict[str, object]:
        contents = self.flushed()
        parts = self.dump_parts(contents.by_key)
        return {"parts": parts, "count": len(parts), "sizes": encode_array(contents.sizes)}

    def load(self, dumped: Any) -> None:
        if isinstance(dumped, list):  # Format 1 has only the parts, each with at least one row.
            contents = self.load_parts(dumped, len(dumped))
            contents.sizes += len(dumped)
        else:
            contents = self.load_parts(dumped["parts"], dumped["count"])
            contents.sizes = decode_array(dumped["sizes"]).reshape(3)
        if not contents.by_key.keys() <= set(range(PARTS)):
            raise ValueError(f"its parts are numbered {list(contents.by_key)}")
