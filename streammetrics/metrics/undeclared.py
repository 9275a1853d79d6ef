"""Noticing that a user's metric keeps state outside its variables."""

import inspect
import itertools
import zlib
from collections import deque
from collections.abc import Hashable

import numpy as np

from streammetrics._base.stateful import Stateful
from streammetrics._state.variable import State

_BASE_ATTRIBUTES = frozenset(
    name for base in Stateful.__mro__ for name in inspect.get_annotations(base) if name[0] == "_"
)
_MOST_ITEMS, _MOST_BYTES, _DEPTH = 256, 1 << 20, 3


def fingerprints(metric: object) -> dict[str, Hashable]:
    """For each attribute that is not declared state, something that changes when it does."""
    own = (name for name in vars(metric) if name not in _BASE_ATTRIBUTES)
    found = {name: _fingerprint(vars(metric)[name], _DEPTH) for name in own}
    return {name: mark for name, mark in found.items() if mark is not None}


def _fingerprint(value: object, depth: int) -> Hashable:
    """A value that changes when `value` does, or None for declared state.

    It reads only a part of a large value, so that the check stays cheap.
    """
    if isinstance(value, State | Stateful | None):
        return None
    if isinstance(value, bool | int | str | float | np.generic):
        return repr(value)
    if isinstance(value, np.ndarray):
        part = value.ravel()[:: 1 + value.nbytes // _MOST_BYTES]
        return value.shape, zlib.crc32(part.tobytes())
    if depth and isinstance(value, list | tuple | deque | set | dict):
        items = itertools.islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS)
        marks = tuple(_fingerprint(item, depth - 1) for item in items)
        return None if marks and not any(marks) else (len(value), marks)
    return id(value)
