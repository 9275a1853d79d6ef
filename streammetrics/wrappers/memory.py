"""Estimates of the memory that the parts of a wrapper take."""

from collections.abc import Iterable

import attrs
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._state.variable import Variable

# State is assumed to grow by at most this many bytes for each byte of input.
GROWTH_PER_INPUT_BYTE = 64
_OBJECT_BYTES = 128


def fixed_bytes(metric: Stateful) -> int:
    """The size of a metric's variables, without those whose shape depends on the data."""
    variables = [state for state in metric._declared if isinstance(state, Variable)]
    own = sum(x.declared_bytes for x in variables if None not in x.declared_shape)
    return own + sum(map(fixed_bytes, metric._nested().values()))


def held_bytes(parts: Iterable[Stateful]) -> int:
    """The size of the parts' state now. An array that several parts share counts once."""
    total, seen = 0, set()
    pending: list[object] = list(parts)
    while pending:
        item = pending.pop()
        if item is None or isinstance(item, float | int | str) or id(item) in seen:
            continue
        seen.add(id(item))
        total += _OBJECT_BYTES
        if isinstance(item, ndarray):
            total += item.nbytes
        elif isinstance(item, bytes):
            total += len(item)
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, Stateful):
            pending += [state.raw for state in item._declared if state.raw is not state.initial]
            pending += item._nested().values()
        elif attrs.has(kind := type(item)):
            pending += [getattr(item, field.name) for field in attrs.fields(kind)]
    return total
