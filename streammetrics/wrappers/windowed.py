"""`Windowed`: a result over the most recent batches."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Self

import attrs

from streammetrics._backends import Shape
from streammetrics._base.stateful import Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics._state.variable import require_within_limit
from streammetrics.metrics.template import TEMPLATE
from streammetrics.wrappers.columns import leaves
from streammetrics.wrappers.memory import GROWTH_PER_INPUT_BYTE, fixed_bytes, held_bytes
from streammetrics.wrappers.parts import Contents, Parts
from streammetrics.wrappers.results import Result
from streammetrics.wrappers.traits import Traits
from streammetrics.wrappers.wrapper import Wrapper

_BRANCHING = 4
# A curve's rows take several times the memory once `result()` has sorted them into buckets.
_GROWTH_WHEN_READ = 8


@attrs.define(eq=False)
class _WindowContents(Contents):
    seen: int = 0
    """The number of batches so far."""
    runs: dict[range, Stateful] = attrs.Factory(dict)
    """The merges of consecutive batches that the latest result used, by their places."""
    spare: Stateful | None = None
    """The part that left the window last. Resetting it is quicker than making a new one."""
    part_bytes: int = 0
    """The size of the latest part that was measured."""


class _Window(Parts[_WindowContents]):
    """A part for each batch, whose key is the batch's place in the stream."""

    empty = _WindowContents
    advice = "Use fewer batches."

    def __init__(self, template: Stateful, traits: Traits, length: int) -> None:
        super().__init__("window", template, traits)
        self.length = length

    def _places(self) -> range:
        return range(self.contents.seen - len(self.contents.by_key), self.contents.seen)

    def _newest_first(self) -> list[Stateful]:
        return [self.contents.by_key[place] for place in reversed(self._places())]

    def example(self) -> Stateful | None:
        contents = self.contents
        return contents.by_key.get(contents.seen - 1, contents.adopted)

    def parts(self) -> Iterator[Stateful]:
        yield from super().parts()
        yield from self.contents.runs.values()
        if self.contents.spare is not None:
            yield self.contents.spare

    def _empty_part(self) -> Stateful:
        # A user's own reset_state might leave something behind.
        if (part := self.contents.spare) is None or not self.traits.is_formula:
            return self.blank()
        part.reset_state()
        part._adopt_schema(self.contents.by_key[self.contents.seen - 1])
        return part

    def append(self, args: Sequence[object], kwargs: dict[str, object]) -> None:
        """Make a part of a batch, and drop the oldest one if the window is full."""
        self.feed(part := self._empty_part(), args, kwargs)
        if not part._has_data():
            return
        contents = self.opened()
        shapes = list(map(_shape, leaves([*args, *kwargs.values()])))
        row_shapes = [shape[1:] for shape in shapes]
        has_new_shapes = row_shapes != contents.row_shapes
        if has_new_shapes:
            # Refuse a batch that cannot be merged now, and not in every result() to come.
            if (previous := self.example()) is not None:
                self.merged([previous, part])
            contents.change(row_shapes=row_shapes)
        place, oldest = contents.seen, contents.seen - self.length
        on_rollback(partial(self._undo_append, contents, place, contents.by_key.get(oldest)))
        contents.spare = contents.by_key.pop(oldest, None)
        contents.by_key[place] = part
        contents.seen = place + 1
        # Measuring a part takes long, and that of a formula grows only with the number of inputs.
        if has_new_shapes or not self.traits.is_formula:
            contents.part_bytes = held_bytes([part])
        growth = GROWTH_PER_INPUT_BYTE * 8 * sum(map(math.prod, shapes))
        self.require_within_limit(_GROWTH_WHEN_READ * contents.part_bytes + growth)

    def _undo_append(self, contents: _WindowContents, place: int, dropped: Stateful | None) -> None:
        contents.seen, contents.spare = place, None
        contents.runs = {}  # Another batch will take this place, so a cached merge would be stale.
        contents.by_key.pop(place, None)
        if dropped is not None:
            contents.by_key[place - self.length] = dropped

    def with_data(self) -> list[Stateful]:
        """A few merged runs of batches, most of which the previous call has already made."""
        contents, runs = self.contents, {}
        for places in _aligned_runs(self._places()):
            if places in contents.runs:
                runs[places] = contents.runs[places]
            else:
                parts = [contents.by_key[place] for place in places]
                runs[places] = self.merged(parts) if len(parts) > 1 else parts[0]
        contents.runs = runs
        return list(runs.values())

    def merge(self, others: Sequence[Self]) -> None:
        windows = [window._newest_first() for window in (self, *others)]
        steps = [
            self.merged(part for part in step if part is not None)
            for step in itertools.zip_longest(*windows)
        ]
        if steps:
            self.set(_WindowContents(dict(enumerate(reversed(steps))), seen=len(steps)))

    def dump(self) -> dict[str, object]:
        return {"parts": self.dump_parts(self._places()), "seen": self.contents.seen}

    def load(self, dumped: Any) -> None:
        if isinstance(dumped, list):  # Format 1 has only the batches, newest first.
            dumped = {"parts": enumerate(dumped[::-1]), "seen": len(dumped)}
        contents = self.load_parts(dumped["parts"], min(dumped["seen"], self.length))
        contents.seen = dumped["seen"]
        if contents.by_key.keys() != set(self._places()):
            raise ValueError("its batches are not the latest")


def _aligned_runs(places: range) -> Iterator[range]:
    """Cut a range into runs whose length is a power of 4, and which start at a multiple of it.

    Such a run stays the same while the window moves on, so its merge can be used again.
    """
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

    It keeps a copy of the metric for each batch, and merges them for a result. When windows are
    merged or synchronized, the newest batches of all workers are joined, then the ones before
    those, and so on.

    Args:
        metric: A metric, a collection, or anything that a collection takes as a member. It is
            cloned, and stays unchanged.
        batches: How many batches the window holds.
        name: The name in results and errors. By default, that of `metric`.

    Returns:
        The result that `metric` would give if it had seen only those batches.

    Example:
        >>> recent = Windowed("mae", batches=2)
        >>> [recent([0], [error]) for error in (9, 1, 3)]
        [9.0, 5.0, 2.0]
    """

    metric: Any = option(TEMPLATE)
    batches: int = option(integer_from(1))
    name: str | None = None

    def _declare(self) -> None:
        require_within_limit(self.batches * fixed_bytes(self.metric), f"{self.batches} batches")
        self._parts: _Window = self._track(_Window(self.metric, self._traits, self.batches))

    def update_state(self, *args: object, **kwargs: object) -> None:
        """Take in one batch. One that is refused, or in which nothing counts, changes nothing.

        Args:
            *args: The wrapped metric's arguments.
            **kwargs: Its keyword arguments.
        """
        atomically(partial(self._parts.append, args, kwargs))

    def result(self) -> Result:
        """Return the wrapped metric's result on the batches in the window."""
        return self._parts.merged(self._parts.with_data()).result()

    def _spans_batch(self) -> bool:
        return True


def _shape(values: object) -> Shape:
    """The shape of an array, or of nested lists judging by their first items."""
    if isinstance(values, list | tuple):
        return (len(values), *(_shape(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))
