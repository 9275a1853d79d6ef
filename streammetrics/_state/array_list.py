"""State that grows with the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.variable import State, require_within_limit

_OVERHEAD_BYTES = 128
"""About what an array takes beside its values."""


class _Chunks(NamedTuple):
    """The first `used` arrays of a list. Snapshots share the list, which is only appended to."""

    arrays: list[ndarray]
    used: int = 0
    rows: int = 0
    dtype: Any = None
    """The type that the arrays have once they are joined."""


class ArrayList(State):
    """Rows that are kept until the next reset, as `Metric.add_list` returns them."""

    def __init__(self, name: str) -> None:
        super().__init__(name, _Chunks([]))

    def append(self, rows: Any) -> None:
        """Keep a copy of an array, whose first axis counts rows. A single number is one row."""
        array = np.atleast_1d(widened(as_numpy(rows, self.name)))
        self._extend([array.copy()] if len(array) else [])

    def _extend(self, new: Sequence[ndarray]) -> None:
        arrays, used, rows, dtype = self.raw
        if not new:
            return
        if not 0 < used == len(arrays):  # The list is shared, or has rows that were rolled back.
            arrays = arrays[:used]
        for array in new:
            self._require_alike(arrays[0] if arrays else new[0], array)
            dtype = array.dtype if dtype is None else np.promote_types(dtype, array.dtype)
            rows += len(array)
        arrays += new
        chunks = _Chunks(arrays, len(arrays), rows, dtype)
        require_within_limit(_size(chunks), f"the list {self.name!r}", "Keep fewer rows.")
        self.set(chunks)

    def _require_alike(self, first: ndarray, array: ndarray) -> None:
        is_text = first.dtype.kind == "U", array.dtype.kind == "U"
        if first.shape[1:] != array.shape[1:] or is_text[0] != is_text[1]:
            raise InputError(
                f"the rows of the list {self.name!r} must be alike; received {array.dtype} rows of "
                f"shape {array.shape[1:]} after {first.dtype} rows of shape {first.shape[1:]}",
                "Call reset_state() before scoring another problem.",
            )

    @property
    def value(self) -> ndarray:
        """A new array with all rows, in the order of their arrival."""
        arrays, used, *_ = self.raw
        return np.concatenate(arrays[:used]) if used else np.empty(0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        return np.asarray(self.value, dtype)

    def __len__(self) -> int:
        return int(self.raw.rows)

    def __repr__(self) -> str:
        return f"<List {self.name}: {len(self)} rows>"

    @property
    def declared_bytes(self) -> int:
        return _size(self.raw)

    def merge(self, others: Sequence[Self]) -> None:
        self._extend([array for x in others for array in x.raw.arrays[: x.raw.used]])

    def dump(self) -> Any:
        return encode_array(self.value)

    def load(self, dumped: Any) -> None:
        array = decode_array(dumped)
        self.reset()
        self._extend([array] if len(array) else [])


def _size(chunks: _Chunks) -> int:
    if not chunks.used:
        return 0
    first = chunks.arrays[0]
    row_bytes: int = first.size // len(first) * chunks.dtype.itemsize
    return chunks.rows * row_bytes + chunks.used * _OVERHEAD_BYTES
