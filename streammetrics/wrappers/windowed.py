"""`Windowed`: a result over the most recent batches."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._engine.stateful import Stateful
from streammetrics._state.variable import State, require_room
from streammetrics.wrappers.rows import shapes_of
from streammetrics.wrappers.wrapper import TEMPLATE, Wrapper, loaded_copy, merged_copy


class _Window(State):
    """A clone of the template for each batch, newest first."""

    raw: tuple[Stateful, ...]

    def __init__(self, template: Stateful, length: int) -> None:
        super().__init__("window", ())
        self.template, self.length = template, length

    def merge(self, others: Sequence[Self]) -> None:
        steps = itertools.zip_longest(self.raw, *(other.raw for other in others))
        self.set(
            tuple(merged_copy(self.template, (x for x in step if x is not None)) for step in steps)
        )

    def dump(self) -> Any:
        return [part._dump() for part in self.raw]

    def load(self, dumped: Any) -> None:
        if len(dumped) > self.length:
            raise ValueError(f"its window has {len(dumped)} batches")
        self.set(tuple(loaded_copy(self.template, part) for part in dumped))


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
        require_room(self.batches * self.metric._declared_bytes(), f"{self.batches} batches")
        self._window = self._track(_Window(self.metric, self.batches))
        self._row_shapes: list[tuple[int, ...]] = []

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """The wrapped metric's arguments. An empty batch takes no place in the window."""
        newest = self.metric.clone()
        newest.update_state(*args, **kwargs)
        shapes = shapes_of([*args, *kwargs.values()])
        if shapes and 0 in shapes[0]:
            return
        if (row_shapes := [shape[1:] for shape in shapes]) != self._row_shapes:
            # Refuse a batch that cannot be merged now, not in every result() to come.
            merged_copy(self.metric, [*self._window.raw[:1], newest])
            self._row_shapes = row_shapes
        self._window.set((newest, *self._window.raw[: self.batches - 1]))

    def result(self) -> Any:
        return self.merged().result()

    def _parts(self) -> Iterable[Stateful]:
        return reversed(self._window.raw)
