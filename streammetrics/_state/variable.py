"""Declared state: values that know how to reset, merge, be stored and be rolled back."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from numpy import ndarray
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from streammetrics._backends import Array, Backend
from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.schema import require_same_width
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.transaction import current_transaction

MAX_STATE_BYTES = 1 << 30
Aggregation = str | Callable[[ndarray, ndarray], ndarray]


class Pending(Protocol):
    def flush(self) -> None: ...


class State:
    """One piece of state. `raw` is replaced, never changed, so that a reference is a snapshot."""

    pending: Pending | None = None
    """The stream whose queued batches have yet to reach this state. Any access folds them."""

    def __init__(self, name: str, initial: object) -> None:
        self.name = name
        self.initial: Any = initial
        self._raw = initial

    @property
    def raw(self) -> Any:
        if (pending := self.pending) is not None:
            pending.flush()
        return self._raw

    def set(self, raw: object) -> None:
        if (pending := self.pending) is not None:
            pending.flush()
        transaction = current_transaction()
        if transaction is not None and id(self) not in transaction.undos:
            transaction.undos[id(self)] = partial(setattr, self, "_raw", self._raw)
        self._raw = raw

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_raw": self.raw, "pending": None}

    def parts(self) -> Iterable[Any]:
        """The metrics that it holds."""
        return ()

    def reset(self) -> None:
        self.set(self.initial)

    def fresh(self) -> Self:
        """The same declaration, with nothing in it."""
        twin = object.__new__(type(self))
        for name, value in vars(self).items():  # One by one, so that clones share their keys.
            if name != "pending":
                setattr(twin, name, value)
        twin._raw = self.initial
        return twin

    @property
    def declared_bytes(self) -> int:
        return 0

    def merge(self, others: Sequence[Self]) -> None:
        raise NotImplementedError

    def dump(self) -> object:
        """The value, in built-in types."""
        raise NotImplementedError

    def load(self, dumped: Any) -> None:
        raise NotImplementedError


class Variable(State, NDArrayOperatorsMixin):
    """An array of state, as `Metric.add_variable` returns it.

    It reads like a NumPy array, and changes only through `assign`, `assign_add` and `assign_sub`.
    Inside, a Python number stands for an array filled with it, which is faster and takes no
    memory. An axis of length None takes its length from the first batch.
    """

    def __init__(
        self,
        name: str,
        shape: tuple[int | None, ...] = (),
        initial: object = 0.0,
        dtype: str = "float64",
        aggregation: Aggregation = "sum",
    ) -> None:
        super().__init__(name, initial)
        self.declared_shape = shape
        self.dtype = np.dtype(dtype)
        self.aggregation = aggregation

    @property
    def shape(self) -> tuple[int, ...]:
        if isinstance(self.raw, ndarray):
            return tuple(self.raw.shape)
        return tuple(length or 0 for length in self.declared_shape)

    @property
    def value(self) -> ndarray:
        """A copy of the state."""
        return np.full(self.shape, self.raw, self.dtype)

    @property
    def view(self) -> ndarray:
        """The state for reading, without a copy of a large array."""
        return self.raw if isinstance(self.raw, ndarray) else self.value

    def numpy(self) -> ndarray:
        return self.value

    def assign(self, value: object) -> Self:
        array = widened(as_numpy(value, self.name)).astype(self.dtype)
        if array.ndim:
            self._require_shape(array.shape)
        self.set(
            array if array.ndim and array.size else array.item() if array.size else self.initial
        )
        return self

    def _allows_shape(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.declared_shape) and all(
            wanted in (None, found)
            for wanted, found in zip(self.declared_shape, shape, strict=True)
        )

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if not self._allows_shape(shape):
            raise ValueError(
                f"the variable {self.name!r} has shape {self.declared_shape}; "
                f"received shape {shape}"
            )

    def assign_add(self, value: object) -> Self:
        return self._assign_with(np.add, value)

    def assign_sub(self, value: object) -> Self:
        return self._assign_with(np.subtract, value)

    def _assign_with(self, combine: np.ufunc, value: object) -> Self:
        current = self.raw if np.isscalar(self.raw) else self.view
        return self.assign(combine(current, widened(as_numpy(value, self.name)).astype(self.dtype)))

    def add(self, amount: Any) -> None:
        """Add a statistic from the engine, which needs no check of its shape."""
        self.set(self.raw + amount)

    def is_replaced(self) -> bool | ndarray:
        """True for the entries of which `step` gives the new value, and not an increment."""
        return False

    def step(self, xp: Backend, high: Array, low: Array, amount: Any) -> Array:
        """The change that `add` would make, computed inside a compiled step.

        The step holds the current value as the sum `high + low`, to keep more digits.
        """
        amount = xp.constant(amount, high, high.dtype) if np.isscalar(amount) else amount
        return xp.reshape(amount, high.shape)

    def merge(self, others: Sequence[Self]) -> None:
        merged = self.raw
        for other in others:
            if other.raw is not other.initial:
                merged = self._combine(merged, other.raw)
        if merged is not self.raw:
            self.set(merged)

    def _combine(self, mine: Any, theirs: Any) -> Any:
        if np.ndim(mine) and np.ndim(theirs):
            require_same_width(len(mine), len(theirs))
        if callable(self.aggregation):
            return theirs if mine is self.initial else self.aggregation(mine, theirs)
        if self.aggregation == "sum":
            # Each side began at the initial value, which must count once.
            return mine + (theirs - self.initial)
        if self.aggregation in ("max", "min"):
            return (np.maximum if self.aggregation == "max" else np.minimum)(mine, theirs)
        raise InputError(
            f"the variable {self.name!r} has aggregation={self.aggregation!r}, so it cannot merge",
            "Keep a sum and a count, or declare 'max' or 'min'.",
        )

    def dump(self) -> object:
        return encode_array(self.value)

    def load(self, dumped: Any) -> None:
        array = decode_array(dumped)
        if array.dtype != self.dtype or not self._allows_shape(array.shape):
            raise ValueError(f"{self.name!r} has type {array.dtype} and shape {array.shape}")
        self.assign(array)

    @property
    def declared_bytes(self) -> int:
        return 8 * math.prod(length or 1 for length in self.declared_shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> ndarray:
        return np.asarray(self.value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        arrays = [x.value if isinstance(x, Variable) else x for x in inputs]
        if method == "at" and isinstance(inputs[0], Variable):
            ufunc.at(*arrays)
            inputs[0].assign(arrays[0])
            return None
        if isinstance(target := kwargs.get("out", (None,))[0], Variable):  # As in `total += 1`.
            return target.assign(getattr(ufunc, method)(*arrays))
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self.value[index]

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        array = self.value
        array[index] = value
        self.assign(array)

    def __len__(self) -> int:
        return len(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(raw if isinstance(raw := self.raw, float | int) else self.value.item())

    def __int__(self) -> int:
        return int(self.value.item())

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self.value}>"


def require_within_limit(
    state_bytes: float, cause: str, fix: str = "Use fewer classes, labels, thresholds or batches."
) -> None:
    if state_bytes > MAX_STATE_BYTES:
        size = f"{state_bytes / (1 << 30):.3g} GiB"
        raise InputError(f"{cause} would need {size} of state, over the 1 GiB limit", fix)
