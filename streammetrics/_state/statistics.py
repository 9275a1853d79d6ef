"""What measuring a block gives: tuples of sums, and of the few kinds that are not summed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streammetrics._backends.base import Backend, Cells
from streammetrics._formulas.moments import Moments
from streammetrics._state.accumulators import Largest
from streammetrics._state.sketch import ScoredRows

Statistic = Any


def joined(statistics: Sequence[Statistic]) -> Statistic:
    """The statistic of several blocks, which were measured alike, as that of one."""
    first = statistics[0]
    if len(statistics) == 1 or first is None:
        return first
    if isinstance(first, Cells | ScoredRows):
        return type(first)(*map(concatenated, zip(*statistics, strict=True)))
    if isinstance(first, Moments):
        return Moments.joined(statistics)
    if isinstance(first, Largest):
        return Largest(np.max(statistics))
    if isinstance(first, tuple):
        return tuple(map(joined, zip(*statistics, strict=True)))
    return (
        np.add.reduce(statistics, dtype=float)
        if isinstance(first, np.ndarray)
        else float(sum(statistics))
    )


def concatenated(arrays: Sequence[Any]) -> Any:
    return None if arrays[0] is None else np.concatenate(arrays)


def dense(xp: Backend, table: Statistic, size: int) -> Any:
    """A table as an array, if it came as cells."""
    return xp.scatter_add(table.places, table.amounts, size) if isinstance(table, Cells) else table


def leaves(statistic: Statistic) -> Iterator[Any]:
    if isinstance(statistic, tuple):
        for item in statistic:
            yield from leaves(item)
    elif statistic is not None:
        yield statistic


def mapped(change: Callable[[Any], Any], statistic: Statistic) -> Statistic:
    if not isinstance(statistic, tuple):
        return None if statistic is None else change(statistic)
    items = [mapped(change, item) for item in statistic]
    return tuple(items) if type(statistic) is tuple else type(statistic)(*items)
