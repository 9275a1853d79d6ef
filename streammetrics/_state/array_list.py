"""State that grows with the data."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from numpy.typing import DTypeLike

from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._state.storage import StoredArray, decode_array, encode_array
from streammetrics._state.variable import State, require_within_limit

_OVERHEAD_BYTES = 128
"""About what an array takes beside its values."""


class _Chunks(NamedTuple):
    """The first `used` arrays of a list, none of which is empty.

    An append adds to `arrays` in place, so that it costs the same however long the list is. An
    earlier snapshot shares `arrays`, and stays right because it looks only at its own `used`.
    """

    arrays: list[ndarray]
    used: int = 0
    rows: int = 0
    dtype: np.dtype[np.generic] = np.dtype(np.float64)
    """The type that the arrays have once they are joined."""
    size: int = 0
    """The number of values in all rows."""

    @property
    def own(self) -> list[ndarray]:
        return self.arrays[: self.used]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize + self.used * _OVERHEAD_BYTES

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle leaves out the rows that were rolled back."""
        return type(self), (self.own, *self[1:])


class ArrayList(State):
    """Rows that are kept until the next reset, as `Metric.add_list` returns them.

    All rows have one shape, and are either all numbers or all text. Half precision is kept as
    float32, and rows of different types are joined in a type that holds both.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name, _Chunks([]))

    def append(self, rows: object) -> None:
        """Keep a copy of an array, whose first axis counts rows. A single number is one row."""
        if type(rows) is not ndarray and isinstance(rows, ndarray) and np.ma.is_masked(rows):
            raise InputError(
                f"the list {self.name!r} cannot keep a mask; received an array with masked values",
                "Leave those rows out, or fill them.",
            )
        self._add(np.array(widened(as_numpy(rows, self.name)), order="C", ndmin=1))

    def _add(self, array: ndarray) -> None:
        if len(array):
            self._extend(_Chunks([array], 1, len(array), array.dtype, array.size))

    def _extend(self, new: _Chunks) -> None:
        old: _Chunks = self.raw
        # After a rollback, `arrays` goes on with rows that are no longer ours. Before the first
        # row, it belongs to every clone.
        arrays = old.arrays if 0 < old.used == len(old.arrays) else old.own
        dtype = self._joint_type(old, new) if old.used else new.dtype
        joined = _Chunks(
            arrays, old.used + new.used, old.rows + new.rows, dtype, old.size + new.size
        )
        require_within_limit(joined.nbytes, f"the list {self.name!r}", "Keep fewer rows.")
        arrays += new.own
        self.set(joined)

    def _joint_type(self, old: _Chunks, new: _Chunks) -> np.dtype[np.generic]:
        old_shape, new_shape = old.arrays[0].shape[1:], new.arrays[0].shape[1:]
        if old_shape == new_shape and old.dtype == new.dtype:
            return old.dtype
        if old_shape != new_shape or (old.dtype.kind == "U") != (new.dtype.kind == "U"):
            raise InputError(
                f"the rows of the list {self.name!r} must be alike; received {new.dtype} rows of "
                f"shape {new_shape} after {old.dtype} rows of shape {old_shape}",
                "Call reset_state() before scoring another problem.",
            )
        dtype = np.promote_types(old.dtype, new.dtype)
        if dtype.kind != "f" or {old.dtype.kind, new.dtype.kind} != {"i", "u"}:
            return dtype
        # NumPy joins uint64 and signed integers as float64, in which distinct ids would be equal.
        signed, unsigned = (old, new) if old.dtype.kind == "i" else (new, old)
        if all(array.min(initial=0) >= 0 for array in signed.own):
            return unsigned.dtype
        if all(int(array.max(initial=0)) < 1 << 63 for array in unsigned.own):
            return np.dtype(np.int64)
        raise InputError(
            f"the list {self.name!r} has no type for negative integers beside those from 2**63 up",
            "Convert them to one type.",
        )

    @property
    def value(self) -> ndarray:
        """A new array with all rows, in the order of their arrival. Without rows, shape (0,)."""
        chunks: _Chunks = self.raw
        if not chunks.used:
            return np.empty(0)
        return np.concatenate(chunks.own, dtype=chunks.dtype, casting="unsafe")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> ndarray:
        return np.asarray(self.value, dtype)

    def __len__(self) -> int:
        return int(self.raw.rows)

    def __repr__(self) -> str:
        return f"<List {self.name}: {len(self)} rows>"

    @property
    def declared_bytes(self) -> int:
        return int(self.raw.nbytes)

    def merge(self, others: Sequence[Self]) -> None:
        """The arrays are shared and not copied, since nothing writes to them."""
        for other in others:
            if (chunks := other.raw).used:
                self._extend(chunks)

    def dump(self) -> StoredArray:
        return encode_array(self.value)

    def load(self, dumped: StoredArray) -> None:
        array = decode_array(dumped)
        self.reset()
        self._add(array)
