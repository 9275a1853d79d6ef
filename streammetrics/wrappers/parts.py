"""The state of a wrapper: its parts, which are clones of one template metric, by key."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import Context
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._backends import Shape
from streammetrics._base.stateful import Stateful
from streammetrics._engine.completeness import require_whole
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.groups import Key
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics._state.variable import MAX_STATE_BYTES, State
from streammetrics.wrappers.memory import GROWTH_PER_INPUT_BYTE, held_bytes
from streammetrics.wrappers.rows import RowBatch
from streammetrics.wrappers.traits import Traits

_MOST_QUEUED_BATCHES = 128
_MOST_QUEUED_BYTES = 1 << 18
# With many parts the queue may be longer, so that each part still gets many rows at once.
_QUEUED_BYTES_PER_PART = 1 << 10


class Routed(NamedTuple):
    """A batch in which row `i` is for the part `keys[codes[i]]`, or for none if that is beyond."""

    rows: RowBatch
    codes: ndarray
    keys: Sequence[Key]

    @classmethod
    def joined(cls, batches: Sequence["Routed"]) -> "Routed":
        keys = list(dict.fromkeys(key for batch in batches for key in batch.keys))
        code_of, code_type = {key: i for i, key in enumerate(keys)}, np.min_scalar_type(len(keys))
        codes = [
            np.array([*map(code_of.get, batch.keys), len(keys)], code_type).take(batch.codes)
            for batch in batches
        ]
        return cls(RowBatch.joined([batch.rows for batch in batches]), np.concatenate(codes), keys)


@attrs.define(eq=False)
class Contents:
    """What a wrapper holds. It changes in place, since a copy would take time for every key."""

    by_key: dict[Key, Stateful] = attrs.Factory(dict)
    adopted: Stateful | None = None
    """In a wrapper inside another: an empty part that reads shapes as the outer one's parts do."""
    row_shapes: list[Shape] | None = None
    """The shapes of a row of the latest batch."""
    headroom: float = 0
    """How many bytes the parts may gain before they are counted again."""
    queue: tuple[Routed, ...] = ()
    """Small batches that will be split together, which saves an update of each part for each."""
    queued_bytes: int = 0
    signature: list[object] | None = None
    """The signature that a batch must have to join the queue."""
    checker: Stateful | None = None
    """Takes each batch that joins the queue, so that a bad one is refused at once."""

    def change(self, **values: object) -> None:
        """Set fields in a way that a rollback undoes."""
        on_rollback(partial(self._set, {field: getattr(self, field) for field in values}))
        self._set(values)

    def _set(self, values: dict[str, object]) -> None:
        for field, value in values.items():
            setattr(self, field, value)


C = TypeVar("C", bound=Contents)


class Parts(State, Generic[C]):
    """A part is made when it first gets data. Methods that change parts need a transaction."""

    empty: Callable[[], C]
    advice: str
    """What to tell a user whose parts take too much memory."""

    def __init__(self, name: str, template: Stateful, traits: Traits) -> None:
        super().__init__(name, None)
        self.template, self.traits = template, traits

    @property
    def contents(self) -> C:
        """The contents, for reading. The parts may still lack the batches in the queue."""
        contents: C = self.raw or self.empty()
        return contents

    def opened(self) -> C:
        """The contents, for changing."""
        if self.raw is None:
            self.set(self.empty())
        contents: C = self.raw
        return contents

    def flushed(self) -> C:
        """The contents, once the parts have taken the batches in the queue."""
        contents = self.contents
        if contents.queue:
            atomically(self._flush)
        # If a result is read after every batch, queueing the next one would only add work.
        contents.signature = None
        return contents

    def parts(self) -> Iterator[Stateful]:
        """Every metric that is held, the template included."""
        contents = self.contents
        yield self.template
        yield from contents.by_key.values()
        yield from (x for x in (contents.adopted, contents.checker) if x is not None)

    def with_data(self) -> list[Stateful]:
        """Parts that hold all the data between them."""
        return list(self.flushed().by_key.values())

    def example(self) -> Stateful | None:
        """A part that knows what the shapes of this stream mean."""
        contents = self.contents
        return next(reversed(contents.by_key.values()), contents.adopted)

    def blank(self, example: Stateful | None = None) -> Stateful:
        """A new part that reads shapes as the others do."""
        part = self.template.clone()
        if (example := self.example() if example is None else example) is not None:
            part._adopt_schema(example)
        return part

    def adopt_schema(self, other: "Parts[C]") -> None:
        if (example := other.example()) is not None:
            self.opened().change(adopted=self.blank(example), row_shapes=other.contents.row_shapes)

    def merged(self, parts: Iterable[Stateful]) -> Stateful:
        merged = self.template.clone()
        merged.merge_state(parts)
        return merged

    def insert(self, key: Key, part: Stateful) -> None:
        by_key = self.opened().by_key
        on_rollback(partial(by_key.pop, key, None))
        by_key[key] = part

    def feed(self, part: Stateful, args: Sequence[object], kwargs: dict[str, object]) -> None:
        """Update a part, and refuse a user's metric whose state a merge would lose."""
        part.update_state(*args, **kwargs)
        if not self.traits.is_formula:
            require_whole(part)

    def add(self, batch: Routed, may_queue: bool) -> None:
        """Give each row to its part, either now or together with later batches."""
        contents, rows = self.opened(), batch.rows
        most_bytes = _MOST_QUEUED_BYTES + _QUEUED_BYTES_PER_PART * len(contents.by_key)
        signature = rows.signature() if may_queue and rows.nbytes <= most_bytes / 2 else None
        is_like_the_last = signature is not None and signature == contents.signature
        # A new part could be refused, for the sake of memory, and that must not come later.
        if is_like_the_last and all(map(contents.by_key.__contains__, batch.keys)):
            checker = self.blank() if contents.checker is None else contents.checker
            if self.traits.is_formula:
                # Its state is never read, and the engine is quicker outside a transaction.
                Context().run(self.feed, checker, rows.args, rows.kwargs)
            else:
                self.feed(checker, rows.args, rows.kwargs)
            contents.change(
                checker=checker,
                queue=(*contents.queue, Routed(rows.copied(), batch.codes, batch.keys)),
                queued_bytes=contents.queued_bytes + rows.nbytes,
            )
            if contents.queued_bytes > most_bytes or len(contents.queue) == _MOST_QUEUED_BATCHES:
                self._flush()
        else:
            if rows.is_ragged and self.traits.is_formula:
                # Unequal rows that the metric refuses must not pass by landing in different parts.
                self.blank().update_state(*rows.args, **rows.kwargs)
            self._flush()
            self._distribute(batch)
            contents.change(signature=signature, row_shapes=rows.row_shapes())
        self.require_within_limit(GROWTH_PER_INPUT_BYTE * rows.nbytes)

    def _flush(self) -> None:
        if (contents := self.opened()).queue:
            self._distribute(Routed.joined(contents.queue))
            contents.change(queue=(), queued_bytes=0, checker=None)

    def _distribute(self, batch: Routed) -> None:
        (rows, codes, keys), by_key = batch, self.opened().by_key
        try:
            for code, (args, kwargs) in rows.split(codes, self.traits.ignores_batching):
                if code >= len(keys):
                    continue
                if (part := by_key.get(keys[code])) is not None:
                    self.feed(part, args, kwargs)
                    continue
                self.feed(part := self.blank(), args, kwargs)
                if part._has_data():
                    self.insert(keys[code], part)
                    self.require_within_limit(held_bytes([part]))
        except ValueError as error:
            is_from_a_part = not isinstance(error, InputError) or error.is_complete
            if is_from_a_part:
                # The whole batch raises the error again, with the user's own shapes and positions.
                self.blank().update_state(*rows.args, **rows.kwargs)
            raise

    def require_within_limit(self, most_gained: int) -> None:
        """Raise if the parts are too large, which is checked only once they may have become so."""
        contents, limit = self.opened(), MAX_STATE_BYTES
        contents.headroom -= most_gained
        if contents.headroom < 0:
            held = held_bytes(self.parts())
            if held > limit:
                raise InputError(
                    f"its {len(contents.by_key):,} parts would hold {held / (1 << 30):.3g} GiB "
                    "of state, over the 1 GiB limit",
                    f"{self.advice} A curve with num_thresholds has a fixed size.",
                )
            contents.headroom = max(limit - held, limit / 16)

    def merge_parts(self, sources: Iterable[tuple[Key, Stateful]]) -> None:
        """Merge each source into the part of its key."""
        grouped = defaultdict(list)
        for key, source in sources:
            grouped[key].append(source)
        for key, group in grouped.items():
            contents = self.opened()
            contents.headroom = 0
            if key not in contents.by_key:
                self.insert(key, self.blank())
            contents.by_key[key].merge_state(group)

    def dump_parts(self, keys: Iterable[Key]) -> list[list[object]]:
        by_key = self.contents.by_key
        return [[key, by_key[key]._dump()] for key in keys]

    def load_parts(self, keyed: Iterable[Sequence[Any]], count: int) -> C:
        contents = self.empty()
        for key, dumped in keyed:
            if not isinstance(key, Key):
                raise ValueError(f"a part has the key {key!r:.80}")
            contents.by_key[key] = self.template.clone()
            contents.by_key[key]._load(dumped)
        if len(contents.by_key) != count:
            raise ValueError(f"it has {len(contents.by_key)} of its {count} parts")
        self.set(contents)
        return contents
