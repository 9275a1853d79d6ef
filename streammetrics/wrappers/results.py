"""The numbers in a metric's result, as one vector and back."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Stateful

Result: TypeAlias = Any
"""A float, an array, or a dict of results."""


def padded(result: Result, shape: tuple[int, ...]) -> ndarray:
    """Fill a result out with NaN, since one per class may end at the highest class that it saw."""
    numbers = np.full(shape, np.nan)
    if result is not None and np.ndim(result) == len(shape):
        numbers[tuple(slice(length) for length in np.shape(result))] = result
    return numbers


def flatten(result: Result, like: Result) -> ndarray:
    """The numbers of `result` in the order of those of `like`, with NaN for any that it lacks."""
    if isinstance(like, dict):
        items = [flatten(result and result.get(key), item) for key, item in like.items()]
        return np.concatenate([np.empty(0), *items])
    return padded(result, np.shape(like)).ravel()


def unflatten(numbers: ndarray, like: Result) -> Result:
    """The reverse of `flatten`."""
    taken = 0

    def fill(item: Result) -> Result:
        nonlocal taken
        if isinstance(item, dict):
            return {key: fill(x) for key, x in item.items()}
        start, taken = taken, taken + np.size(item)
        array = numbers[start:taken].reshape(np.shape(item))
        return array if array.ndim else float(array)

    return fill(like)


def covering(first: Result, second: Result) -> Result:
    """A result that has every entry of both. Only its structure has a meaning."""
    if isinstance(first, dict):
        both = first | second
        return {key: covering(first.get(key, x), second.get(key, x)) for key, x in both.items()}
    return np.zeros(max(np.shape(first), np.shape(second)))


class Ranges(NamedTuple):
    """What a metric states about each number of its flattened result."""

    lowest: ndarray
    highest: ndarray
    weight: ndarray
    """The sample weight that a rate rests on, such as that of the positives for a recall."""

    @classmethod
    def of(cls, metric: Stateful, result: Result) -> Self:
        size = len(flatten(result, result))
        table = np.tile([-np.inf, np.inf, 0], (size, 1))
        # Each number is replaced by its position, which the metric then reports as the value.
        for scalar in metric._scalars(unflatten(np.arange(size), result), None):
            table[int(scalar.value)] = *scalar.result_range, scalar.trials
        return cls(*table.T)

    def is_rate(self, values: ndarray) -> ndarray:
        """False for NaN too, and for a value that negative weights have taken out of range."""
        return np.asarray((self.lowest == 0) & (self.highest == 1) & (values >= 0) & (values <= 1))
