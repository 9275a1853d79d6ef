"""What the wrappers have in common: they keep their state in clones of one metric."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

from numpy import ndarray

from streammetrics._config.options import Check
from streammetrics._engine.stateful import Feeding, Scalar, Stateful
from streammetrics._state.transaction import on_rollback
from streammetrics._state.variable import State
from streammetrics.metrics.members import as_member
from streammetrics.wrappers.rows import Rows


def _template(metric: Any) -> Stateful:
    template = as_member(metric).clone()
    template._identity()  # Worked out once here, it is shared by every clone.
    return template


TEMPLATE = Check("a metric or a collection", _template)


def merged_copy(template: Stateful, parts: Iterable[Stateful]) -> Any:
    merged = template.clone()
    merged.merge_state(parts)
    return merged


def loaded_copy(template: Stateful, dumped: Any) -> Stateful:
    loaded = template.clone()
    loaded._load(dumped)
    return loaded


class Wrapper(Stateful):
    """Keeps its state in clones of `metric`, which itself stays empty."""

    metric: Any

    def __attrs_post_init__(self) -> None:
        self.name = self.name or self.metric.name
        super().__attrs_post_init__()

    @property
    def direction(self) -> str | None:
        return getattr(self.metric, "direction", None)

    @property
    def dtype(self) -> str | None:
        return getattr(self.metric, "dtype", None)

    def _prepare(self) -> None:
        self._is_group = self.metric._is_group
        if not self._is_group and self.metric.name != self.name:
            # The name can set a direction, and clones of this wrapper share the template.
            vars(self)["metric"] = _template(self.metric)
            self.metric.name = self.name

    def _parts(self) -> Iterable[Stateful]:
        raise NotImplementedError

    def merged(self) -> Any:
        """A plain metric with all that this wrapper holds, for methods such as `plot`."""
        return merged_copy(self.metric, self._parts())

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        scalars: Iterator[Scalar] = self.metric._scalars(result, class_names)
        return scalars

    def _feeding(self) -> Feeding:
        feeding: Feeding = self.metric._feeding()
        return feeding


class Parts(State):
    """Clones of a template by key, each made when it first gets data."""

    raw: dict[Any, Stateful] | None

    def __init__(self, template: Stateful) -> None:
        super().__init__("parts", None)
        self.template = template

    @property
    def by_key(self) -> dict[Any, Stateful]:
        return self.raw or {}

    def part(self, key: Any) -> Stateful:
        if self.raw is None:
            self.set({})
        parts: Any = self.raw
        if key not in parts:
            # In place: a copy would cost by every key seen so far.
            parts[key] = self.template.clone()
            on_rollback(partial(parts.pop, key))
        part: Stateful = parts[key]
        return part

    def update(self, rows: Rows, places: Iterable[tuple[Any, ndarray]]) -> None:
        """Give each key's part its rows. Call this inside a transaction."""
        try:
            for key, index in places:
                args, kwargs = rows.at(index)
                self.part(key).update_state(*args, **kwargs)
        except ValueError:
            # The whole batch gives an error with the user's own shapes and positions.
            self.template.clone().update_state(*rows.args, **rows.kwargs)
            raise

    def merge(self, others: Sequence[Self]) -> None:
        for other in others:
            for key, part in other.by_key.items():
                self.part(key).merge_state([part])

    def dump(self) -> Any:
        return [[key, part._dump()] for key, part in self.by_key.items()]

    def load(self, dumped: Any) -> None:
        self.set({key: loaded_copy(self.template, part) for key, part in dumped})
