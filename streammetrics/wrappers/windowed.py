"""`Windowed`: a result over the most recent batches."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import attrs

from streammetrics._base.stateful import Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._engine.completeness import require_whole
from streammetrics._state.transaction import on_rollback
from streammetrics._state.variable import require_within_limit
from streammetrics.wrappers.memory import fixed_bytes, held_bytes
from streammetrics.wrappers.parts import Contents, Parts, change
from streammetrics.wrappers.rows import leaves
from streammetrics.wrappers.wrapper import TEMPLATE, Wrapper

_BRANCHING = 4
# A curve's rows take several times the room once `result()` has sorted them into buckets.
_GROWTH_WHEN_READ = 8


@attrs.define(eq=False)
class _Numbered(Contents):
    """A batch's key is its place in the stream. Its part never changes."""

    seen: int = 0
    runs: dict[range, tuple[Stateful, Stateful]] = attrs.Factory(dict)
    """For runs of batches that the latest result used: the last one's part, and their merge."""


class _Window(Parts[_Numbered]):
    empty = _Numbered
    advice = "Use fewer batches."

    def __init__(self, template: Stateful, length: int) -> None:
        super().__init__("window", template)
        self.length = length

    def _places(self) -> range:
        return range(self.contents.seen - len(self.contents.by_key), self.contents.seen)

    def _newest_first(self) -> list[Stateful]:
        return [self.contents.by_key[place] for place in reversed(self._places())]

    def example(self) -> Stateful | None:
        return self.contents.by_key.get(self.contents.seen - 1, self.contents.adopted)

    def parts(self) -> Iterator[Stateful]:
        yield from super().parts()
        yield from (merged for _, merged in self.contents.runs.values())

    def append(self, part: Stateful) -> None:
        contents = self.opened()
        self.insert(contents.seen, part)
        if (oldest := contents.seen - self.length) in contents.by_key:
            on_rollback(partial(contents.by_key.update, {oldest: contents.by_key[oldest]}))
            del contents.by_key[oldest]
        change(contents, "seen", contents.seen + 1)
        self.require_within_limit(_GROWTH_WHEN_READ * held_bytes([part]))

    def in_order(self) -> list[Stateful]:
        """A few merged runs, most of which the previous call has made."""
        contents, runs = self.contents, {}
        for run in _aligned_runs(self._places()):
            last, known = contents.by_key[run[-1]], contents.runs.get(run)
            if known is None or known[0] is not last:  # It differs after a rollback.
                known = last, self.merged(contents.by_key[i] for i in run) if run[1:] else last
            runs[run] = known
        contents.runs = runs
        return [merged for _, merged in runs.values()]

    def merge(self, others: Sequence[Self]) -> None:
        windows = [window._newest_first() for window in (self, *others)]
        steps = [
            self.merged(part for part in step if part is not None)
            for step in itertools.zip_longest(*windows)
        ]
        if steps:
            self.set(_Numbered(dict(enumerate(reversed(steps))), seen=len(steps)))

    def dump(self) -> Any:
        return {"parts": self.dump_parts(self._places()), "seen": self.contents.seen}

    def load(self, dumped: Any) -> None:
        if isinstance(dumped, list):  # Format 1 has only the batches, newest first.
            dumped = {"parts": enumerate(dumped[::-1]), "seen": len(dumped)}
        contents = self.load_parts(dumped["parts"], min(dumped["seen"], self.length))
        contents.seen = dumped["seen"]
        if contents.by_key.keys() != set(self._places()):
            raise ValueError("its batches are not the latest")


def _aligned_runs(places: range) -> Iterator[range]:
    """The fewest runs that each begin at a multiple of their length, a power of the branching."""
    start = places.start
    while start < places.stop:
        length = 1
        while not start % (longer := length * _BRANCHING) and start + longer <= places.stop:
            length = longer
        yield range(start, start + length)
        start += length


@configured
class Windowed(Wrapper):
    """A metric or collection over exactly the last `batches` batches.

    Merging treats the shards as workers in step: it joins their newest batches, and so on back.

    >>> recent = Windowed("mae", batches=2)
    >>> [recent([0], [error]) for error in (9, 1, 3)]
    [9.0, 5.0, 2.0]
    """

    metric: Any = option(TEMPLATE)
    batches: int = option(integer_from(1))
    name: str | None = None

    def _declare(self) -> None:
        require_within_limit(self.batches * fixed_bytes(self.metric), f"{self.batches} batches")
        self._parts: _Window = self._track(_Window(self.metric, self.batches))

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """The wrapped metric's arguments. A batch in which nothing counts takes no place."""
        self._apply(partial(self._update, args, kwargs))

    def _update(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        window = self._parts
        newest = window.blank()
        newest.update_state(*args, **kwargs)
        require_whole(newest)
        if not newest._has_data():
            return
        row_shapes = [_shape(x)[1:] for x in leaves([*args, *kwargs.values()])]
        if row_shapes != window.contents.row_shapes:
            # Refuse a batch that cannot be merged now, not in every result() to come.
            if (previous := window.example()) is not None:
                window.merged([previous, newest])
            change(window.opened(), "row_shapes", row_shapes)
        window.append(newest)

    def result(self) -> Any:
        return self.merged().result()

    def _spans_batch(self) -> bool:
        return True


def _shape(values: object) -> tuple[int, ...]:
    """Of a list, only the first item is looked into."""
    if isinstance(values, list | tuple):
        return (len(values), *(_shape(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))
