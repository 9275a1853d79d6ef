"""The state of a wrapper: clones of one template, by key."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import attrs
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._engine.completeness import require_whole
from streammetrics._inputs.errors import InputError
from streammetrics._state.transaction import on_rollback
from streammetrics._state.variable import MAX_STATE_BYTES, State
from streammetrics.wrappers.groups import Key
from streammetrics.wrappers.memory import held_bytes
from streammetrics.wrappers.rows import RowBatch, Shapes


@attrs.define(eq=False)
class Contents:
    """Changed in place, because a copy would cost by every key. Each change registers its undo."""

    by_key: dict[Key, Stateful] = attrs.Factory(dict)
    adopted: Stateful | None = None
    """An empty part that reads as the stream does, for a wrapper inside a wrapper."""
    row_shapes: Shapes | None = None
    """Of the latest batch."""
    headroom: float = 0
    """How many bytes the parts may gain before they are counted again."""


C = TypeVar("C", bound=Contents)


def change(contents: Contents, field: str, value: object) -> None:
    on_rollback(partial(setattr, contents, field, getattr(contents, field)))
    setattr(contents, field, value)


class Parts(State, Generic[C]):
    """A part is made when it first gets data. Call what changes them inside `atomically`."""

    empty: Callable[[], C]
    advice: str
    """How to make the parts smaller."""

    def __init__(self, name: str, template: Stateful) -> None:
        super().__init__(name, None)
        self.template = template

    @property
    def contents(self) -> C:
        """For reading."""
        contents: C = self.raw or self.empty()
        return contents

    def opened(self) -> C:
        """For changing."""
        if self.raw is None:
            self.set(self.empty())
        return self.contents

    def parts(self) -> Iterator[Stateful]:
        """Every metric that is held, the template included."""
        yield self.template
        yield from self.contents.by_key.values()
        if self.contents.adopted is not None:
            yield self.contents.adopted

    def in_order(self) -> list[Stateful]:
        """Parts that hold all the data between them."""
        return list(self.contents.by_key.values())

    def example(self) -> Stateful | None:
        """A part that has settled how the stream is read."""
        contents = self.contents
        return next(reversed(contents.by_key.values()), contents.adopted)

    def blank(self, example: Stateful | None = None) -> Stateful:
        """A new part, which reads a batch as the stream does."""
        part = self.template.clone()
        if (example := self.example() if example is None else example) is not None:
            part._adopt_schema(example)
        return part

    def adopt_schema(self, other: "Parts[C]") -> None:
        if (example := other.example()) is not None:
            change(self.opened(), "adopted", self.blank(example))
            change(self.opened(), "row_shapes", other.contents.row_shapes)

    def merged(self, parts: Iterable[Stateful]) -> Stateful:
        merged = self.template.clone()
        merged.merge_state(parts)
        return merged

    def insert(self, key: Key, part: Stateful) -> None:
        by_key = self.opened().by_key
        on_rollback(partial(by_key.pop, key, None))
        by_key[key] = part

    def deal(self, rows: RowBatch, codes: ndarray, keys: Sequence[Key]) -> None:
        """Give each row to the part `keys[code]`. A code beyond the keys leaves its rows out."""
        by_key = self.opened().by_key
        try:
            for code, args, kwargs in rows.split(codes):
                if code >= len(keys):
                    continue
                is_new = keys[code] not in by_key
                part = self.blank() if is_new else by_key[keys[code]]
                part.update_state(*args, **kwargs)
                require_whole(part)
                if is_new and part._has_data():
                    self.insert(keys[code], part)
                    self.require_within_limit(held_bytes([part]))
        except ValueError as error:
            if isinstance(error, InputError) and not error.is_complete:  # The wrapper's own.
                raise
            # The whole batch gives an error with the user's own shapes and positions.
            self.blank().update_state(*rows.args, **rows.kwargs)
            raise
        change(self.opened(), "row_shapes", rows.row_shapes())

    def require_within_limit(self, most_gained: int) -> None:
        """Counting costs by every part, so it waits until they may have outgrown the limit."""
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

    def take_in(self, sources: Iterable[tuple[Key, Stateful]]) -> None:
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

    def dump_parts(self, keys: Iterable[Key]) -> list[list[Any]]:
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
