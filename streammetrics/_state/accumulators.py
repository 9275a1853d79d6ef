"""The small accumulators. A plain sum is a `Variable`; tables and sketches have their own files."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._formulas.moments import Moments
from streammetrics._inputs.convert import Input
from streammetrics._inputs.schema import CHOICES, COLUMNS, Schema, require_same_width
from streammetrics._state.storage import MOST_ENTRIES, StoredArray, decode_array
from streammetrics._state.variable import Variable


class PerOutput(Variable):
    """A sum for each output. The first batch tells how many there are; a scalar is one output."""

    def __init__(self, name: str, outputs: int | None = None) -> None:
        super().__init__(name, (outputs,))

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(np.size(self.raw), self.declared_shape[0] or 1),)

    def step(self, xp: Backend, high: Array, low: Array, amount: Array) -> Array:
        return xp.zeros_like(high) + xp.reshape(xp.constant(0, high) + amount, (-1,))

    def _combine(self, mine: float | ndarray, theirs: float | ndarray) -> float | ndarray:
        return mine + theirs

    def load(self, dumped: StoredArray) -> None:
        if 0 in dumped["shape"]:
            raise ValueError(f"{self.name!r} has no outputs")
        super().load(dumped)


class Largest(NamedTuple):
    """The statistic of an `Extreme`. For a minimum it is that of the negated values."""

    value: Array


class Extreme(Variable):
    """The maximum (`sign` 1) or minimum (`sign` -1) so far. After a NaN it stays NaN."""

    def __init__(self, name: str, sign: int) -> None:
        super().__init__(name, (), -sign * math.inf, aggregation="max" if sign > 0 else "min")
        self.sign = sign

    def add(self, amount: Largest) -> None:
        self.set(float(self._combine(self.raw, self.sign * amount.value)))

    def is_replaced(self) -> bool:
        return True

    def step(self, xp: Backend, high: Array, low: Array, amount: Largest) -> Array:
        return self.sign * xp.maximum(self.sign * high, xp.cast(amount.value, high.dtype))


class RunningMoments(Variable):
    """The `Moments` of all samples so far. As an array, its fields have shape (8, columns)."""

    def __init__(self, name: str, columns: int | None = None) -> None:
        super().__init__(name, (8, columns), None)

    @property
    def shape(self) -> tuple[int, ...]:
        return 8, self.declared_shape[1] or (0 if self.raw is None else np.size(self.raw.x))

    @property
    def value(self) -> ndarray:
        if self.raw is None:
            return np.zeros(self.shape)
        return Moments.stacked([self.raw]).reshape(self.shape)

    def assign(self, value: Input) -> Self:
        array = np.array(value, float).reshape(8, -1)
        self.set(Moments(*array) if array.any() else None)
        return self

    def add(self, amount: Moments) -> None:
        self.set(self._combine(self.raw, amount))

    def is_replaced(self) -> ndarray:
        return np.array([[field.endswith("centre")] for field in Moments._fields])

    def step(self, xp: Backend, high: Array, low: Array, amount: Moments) -> Array:
        zeros = xp.zeros_like(high[0])
        amount = Moments(*(zeros + xp.reshape(zeros[0] + field, (-1,)) for field in amount))
        return xp.stack(Moments(*high).step(xp, amount, (low[1], low[2])))

    def _combine(self, mine: Moments | None, theirs: Moments) -> Moments:
        theirs = Moments(*Moments.stacked([theirs])[:, 0])
        if mine is None:
            return theirs
        require_same_width(np.size(mine.x), np.size(theirs.x))
        return Moments.joined([mine, theirs])


class Status(NamedTuple):
    schema: Schema = Schema()
    has_data: bool = False


class StatusVariable(Variable):
    """A metric's schema, and whether any sample has counted.

    A reset keeps only `Schema.choice`, which says what metric a string such as "accuracy" became.
    """

    def __init__(self) -> None:
        super().__init__("reading", (5,), Status())  # Checkpoints store it under this name.

    @property
    def schema(self) -> Schema:
        schema: Schema = self.raw.schema
        return schema

    @property
    def has_data(self) -> bool:
        return bool(self.raw.has_data)

    @property
    def shape(self) -> tuple[int, ...]:
        return (5,)

    @property
    def value(self) -> ndarray:
        return np.array([*self.raw.schema, self.raw.has_data], float)

    def assign(self, value: Input) -> Self:
        *schema, has_data = map(int, np.broadcast_to(value, 5))
        self.set(Status(Schema(*schema), bool(has_data)))
        return self

    def load(self, dumped: StoredArray) -> None:
        numbers = decode_array(dumped).tolist()
        largest = *Schema(COLUMNS, MOST_ENTRIES, True, len(CHOICES)), True
        if not all(
            0 <= x <= most and x == int(x) for x, most in zip(numbers, largest, strict=True)
        ):
            raise ValueError(f"its {self.name!r} is {numbers}")
        super().load(dumped)

    def reset(self) -> None:
        choice = self.raw.schema.choice
        self.set(Status(Schema(choice=choice)) if choice else self.initial)

    def add(self, amount: Status) -> None:
        if amount != self.raw:
            self.set(self._combine(self.raw, amount))

    def is_replaced(self) -> bool:
        return True

    def step(self, xp: Backend, high: Array, low: Array, amount: tuple[Schema, Array]) -> Array:
        schema, counted = amount
        is_last = np.arange(5) == 4
        return xp.maximum(high, xp.where(is_last, counted > 0, np.array([*schema, 0], np.float32)))

    def _combine(self, mine: Status, theirs: Status) -> Status:
        joined = Status(mine.schema.joined(theirs.schema), mine.has_data or theirs.has_data)
        return theirs if joined == theirs else joined  # So that many parts share one value.
