"""Lists of unequal length, for the metrics that can leave padding out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy, is_column_of_objects
from streammetrics._inputs.errors import InputError


def padded_rows(inputs: Sequence[Any], names: Sequence[str]) -> list[object]:
    """The inputs, with each list of unequal rows as an array in which the padding is masked."""
    found = list(inputs)
    known: dict[str, list[int]] = {}
    for position, (rows, name) in enumerate(zip(inputs, names, strict=True)):
        if name == "y_true":  # The arguments of another output begin.
            known = {}
        if (lengths := _lengths(rows)) is None:
            continue
        known[name] = lengths
        if len(set(lengths)) > 1:
            found[position] = _padded(list(rows), lengths, name)
        is_ragged = any(len(set(x)) > 1 for x in known.values())
        if is_ragged and any(x != lengths for x in known.values()):
            shown = "; ".join(f"{key} {x!r:.80}" for key, x in known.items())
            raise InputError(f"each list must have one length in all arguments; received {shown}")
    return found


def _lengths(rows: Any) -> list[int] | None:
    """The length of each row of a list or a column; None for anything else."""
    if not (isinstance(rows, list | tuple) or is_column_of_objects(rows)):
        return None
    items = list(rows)
    are_rows = all(isinstance(x, list | tuple) or getattr(x, "shape", ()) for x in items)
    return [len(x) for x in items] if are_rows and items else None


def _padded(rows: Sequence[object], lengths: Sequence[int], name: str) -> object:
    arrays = [widened(as_numpy(row, name)) for row, n in zip(rows, lengths, strict=True) if n]
    if any(array.ndim > 1 for array in arrays):
        raise InputError(f"{name} must hold one list for each row; received lists of lists")
    values = np.concatenate(arrays)
    is_kept = np.arange(max(lengths)) < np.array(lengths)[:, None]
    array = np.zeros(is_kept.shape, values.dtype)
    array[is_kept] = values
    return np.ma.array(array, mask=~is_kept)
