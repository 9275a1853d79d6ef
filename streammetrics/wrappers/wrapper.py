"""What the wrappers have in common: they keep their state in clones of one metric."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import Feeding, Scalar, Stateful
from streammetrics._config.options import Check
from streammetrics._engine.host_calls import on_host, reads_state
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.spec import spec_of
from streammetrics._state.transaction import atomically
from streammetrics.metrics.members import agreed, as_member
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.wrappers.parts import Parts
from streammetrics.wrappers.rows import RowBatch


def _template(metric: Any) -> Stateful:
    return as_member(metric).clone()


TEMPLATE = Check("a metric or a collection", _template)


class Wrapper(Stateful):
    """Keeps its state in clones of `metric`, which itself stays empty."""

    metric: Any
    _parts: Parts[Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "update_state" in vars(cls):
            cls.update_state = on_host(cls.update_state)  # type: ignore[method-assign]

    def __attrs_post_init__(self) -> None:
        self._is_group = self.metric._is_group
        self._takes_values = self.metric._feeding().takes_values
        self._padding_metric = _metric_that_knows_padding(self.metric)
        self.name = self.name or self.metric.name
        super().__attrs_post_init__()
        self._pass_name_on()

    def __setattr__(self, attribute: str, value: Any) -> None:
        super().__setattr__(attribute, value)
        if attribute == "name" and "_parts" in vars(self):
            self._pass_name_on()

    def _pass_name_on(self) -> None:
        """A name labels scalars and errors, and can set a direction."""
        if not self._is_group and self.metric.name != self.name:
            # Clones of this wrapper share the template.
            vars(self)["metric"] = self._parts.template = _template(self.metric)
            for part in self._parts.parts():
                part.name = self.name

    @property
    def direction(self) -> str | None:
        return getattr(self.metric, "direction", None)

    @property
    def dtype(self) -> str | None:
        return getattr(self.metric, "dtype", None)

    @reads_state
    def merged(self) -> Any:
        """A plain metric with all that this wrapper holds, for methods such as `plot`."""
        return self._parts.merged(self._parts.in_order())

    def _apply(self, update: Callable[[], object]) -> None:
        try:
            atomically(update)
        except InputError as error:
            raise self._blame(error) from None

    def _rows(self, args: Sequence[Any], kwargs: Mapping[str, Any], may_be_one: bool) -> RowBatch:
        """`may_be_one` lets a batch that is shaped like a row of the latest one be such a row."""
        rows = RowBatch.read(args, kwargs, self._takes_values)
        known = self._parts.contents.row_shapes
        if rows.is_squeezed:
            return rows
        if may_be_one and rows.shapes == known and rows.length:
            return rows.as_one()
        is_unusual = rows.row_shapes() != known and len(rows.args) == 2
        if is_unusual and _is_one_sample(self._parts.blank(), *rows.args):
            return rows.as_one()
        rows.require_aligned()
        return rows

    def _has_data(self) -> bool:
        return bool(self._parts.contents.by_key)

    def _spans_batch(self) -> bool:
        return self._parts.template._spans_batch()

    def _adopt_schema(self, other: Self) -> None:
        self._parts.adopt_schema(other._parts)

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        return self._parts.template._scalars(result, class_names)

    def _feeding(self) -> Feeding:
        return self._parts.template._feeding()


def _members(metric: Stateful) -> Iterator[Stateful]:
    """The plain metrics inside any collections and wrappers."""
    if isinstance(metric, Wrapper):
        yield from _members(metric._parts.blank())
    elif metric._is_group:
        for member in metric._nested().values():
            yield from _members(member)
    else:
        yield metric


def _metric_that_knows_padding(metric: Stateful) -> StreamingMetric | None:
    """A member that takes some labels for padding, if all that ignore any agree on them."""
    members = [x for x in _members(metric) if isinstance(x, StreamingMetric)]
    ignored = agreed(members, "ignore_class")
    found = (x for x in members if x._pads_negative or (ignored is not None and x._layout.ignored))
    return next(found, None)


def _is_one_sample(blank: Stateful, y_true: object, y_pred: object) -> bool:
    """Whether a vector of predictions is read as the classes of one sample, and must stay whole."""
    if not (isinstance(y_true, np.ndarray) and isinstance(y_pred, np.ndarray)):
        return False
    if y_pred.ndim != 1 or len(y_pred) < 2:
        return False
    spec = spec_of(NUMPY, y_true, y_pred, None)
    members = (x for x in _members(blank) if isinstance(x, StreamingMetric) and x._is_routed)
    return any(
        alignment and not alignment.positions for alignment in (x._alignment(spec) for x in members)
    )
