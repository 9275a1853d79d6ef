"""Batches as sequences of rows of any kind: numbers, texts, lists, images or dicts."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
from numpy import ndarray


def first_column(batch: object) -> object:
    """The batch itself or, for a dict of columns, its first column."""
    while isinstance(batch, Mapping):
        batch = next(iter(batch.values()), None)
    return batch


def count_rows(batch: object) -> int:
    """The length of the first axis. A single number or text is one row."""
    column = first_column(batch)
    if (shape := getattr(column, "shape", None)) is not None:
        return int(shape[0]) if len(shape) else 1
    return len(column) if isinstance(column, Sized) and not isinstance(column, str | bytes) else 1


def take_rows(batch: Any, indices: ndarray) -> Any:
    """Those rows of an array, a list or a dict of them. Anything else applies to every row."""
    if isinstance(batch, Mapping):
        return {key: take_rows(column, indices) for key, column in batch.items()}
    if isinstance(batch, list | tuple):
        return [batch[index] for index in indices]
    return batch[indices] if np.ndim(batch) else batch
