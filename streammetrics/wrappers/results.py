"""The numbers in a result, which is a float, an array, or a dict of results."""

from typing import Any

import numpy as np
from numpy import ndarray


def padded(result: Any, shape: tuple[int, ...]) -> ndarray:
    """Filled out with NaN, since a result per class may end at the highest class that it saw."""
    numbers = np.full(shape, np.nan)
    if result is not None and np.ndim(result) == len(shape):
        numbers[tuple(slice(length) for length in np.shape(result))] = result
    return numbers


def flat(result: Any, form: Any) -> ndarray:
    """The numbers of `result` in the places of those of `form`, with NaN for any that it lacks."""
    if isinstance(form, dict):
        items = [flat(result and result.get(key), item) for key, item in form.items()]
        return np.concatenate([np.empty(0), *items])
    return padded(result, np.shape(form)).ravel()


def shaped(numbers: ndarray, form: Any) -> Any:
    """The reverse of `flat`."""
    taken = 0

    def fill(item: Any) -> Any:
        nonlocal taken
        if isinstance(item, dict):
            return {key: fill(x) for key, x in item.items()}
        start, taken = taken, taken + np.size(item)
        array = numbers[start:taken].reshape(np.shape(item))
        return array if array.ndim else float(array)

    return fill(form)
