"""What measuring a block gives: tuples of sums, and of the few kinds that are not summed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy import ndarray

from streammetrics._backends.base import Array, Backend, Cells
from streammetrics._formulas.moments import Moments
from streammetrics._state.accumulators import Largest
from streammetrics._state.sketch import ScoredRows

Statistic: TypeAlias = (
    "float | Array | Cells | ScoredRows | Moments | Largest | tuple[Statistic, ...] | None"
)
"""Numbers and arrays are sums over samples. A tuple holds a statistic for each accumulator."""
T = TypeVar("T")


def joined(statistics: Sequence[Statistic]) -> Statistic:
    """The statistics that one measure gave for several blocks, as that of one block."""
    given: Sequence[Any] = statistics
    first = given[0]
    if len(given) == 1 or first is None:
        return first
    if isinstance(first, Cells | ndarray):
        return _joined_tables(given)
    if isinstance(first, ScoredRows):
        return ScoredRows(*map(_concatenated, zip(*given, strict=True)))
    if isinstance(first, Moments):
        return Moments.joined(given)
    if isinstance(first, Largest):
        return Largest(np.max(given))
    if isinstance(first, tuple):
        return tuple(map(joined, zip(*given, strict=True)))
    return float(sum(given))


def _joined_tables(tables: Sequence[Cells | ndarray]) -> Cells | ndarray:
    """A table comes whole from a block that has enough samples, and as cells from a smaller one."""
    listed = [x for x in tables if isinstance(x, Cells)]
    cells = Cells(*map(_concatenated, zip(*listed, strict=True))) if listed else None
    if cells is not None and len(listed) == len(tables):
        return cells
    total = np.asarray(np.add.reduce([x for x in tables if not isinstance(x, Cells)], dtype=float))
    if cells is not None:
        np.add.at(total, cells.places, 1.0 if cells.amounts is None else cells.amounts)
    return total


def _concatenated(arrays: Sequence[Array]) -> Array:
    return None if arrays[0] is None else np.concatenate(arrays)


def dense(xp: Backend, table: Array | Cells, size: int) -> Array:
    """A table as an array, if it came as cells."""
    return xp.scatter_add(table.places, table.amounts, size) if isinstance(table, Cells) else table


def leaves(statistic: Statistic) -> Iterator[Array]:
    """The numbers and arrays in it."""
    if isinstance(statistic, tuple):
        for item in statistic:
            yield from leaves(item)
    elif statistic is not None:
        yield statistic


def size(statistic: Statistic) -> int:
    """How many numbers it holds."""
    return sum(math.prod(getattr(x, "shape", ())) for x in leaves(statistic))


def mapped(change: Callable[[Array], Array], statistic: T) -> T:
    """The same structure, with `change` applied to each number and array."""
    found: Any
    if not isinstance(statistic, tuple):
        found = None if statistic is None else change(statistic)
    else:
        items = [mapped(change, item) for item in statistic]
        found = tuple(items) if type(statistic) is tuple else type(statistic)(*items)
    return found  # type: ignore[no-any-return]
