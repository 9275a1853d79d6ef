"""The accumulators of built-in metrics as a few arrays, which a compiled step can carry.

Each number is a pair of float32: its rounded value, and the rounding error. So JAX keeps 48 bits of
it without float64. Every further array slows the dispatch of a step, so all accumulators of known
size share the first one.
"""

import contextlib
import math
import weakref
import zlib
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Shape, active_compiler
from streammetrics._backends.numpy_types import widened
from streammetrics._engine.recipe import Measurable
from streammetrics._engine.stream import DeferredError, defer
from streammetrics._engine.update import Owner
from streammetrics._formulas.sketch import FIELDS
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._state.sketch import ScoredRows, Sketch, capacity
from streammetrics._state.table import padded
from streammetrics._state.transaction import atomically
from streammetrics._state.variable import Variable

_START_AFRESH = "Start from this object's stateless_reset_state()."
_USE_MERGE = "Keep each device's values apart, and join them with stateless_merge(values)."
_messages: dict[int, str] = {}
_errors_in_arrays: dict[tuple[int, int, int], DeferredError] = {}
"""An array cannot note that its error was reported, so this does while the array lives."""


class Header(NamedTuple):
    """The first numbers of the first array."""

    left_out: Array = 0
    """How many batches broke a rule."""
    error_code: Array = 0
    """`code_of` the message for the latest of them."""
    copies: Array = 1
    """It is 1, unless the values of several devices were added up, as by `psum`."""


HEADER_SIZE = len(Header._fields)


def code_of(message: str) -> int:
    """A number for an error, which float32 holds exactly."""
    code = zlib.crc32(message.encode()) >> 8
    _messages[code] = message
    return code


def as_pairs(values: ndarray) -> ndarray:
    """Two rows that add up to the values: each rounded to float32, and its rounding error."""
    with np.errstate(over="ignore", invalid="ignore"):
        high = values.astype(np.float32)
        is_finite = np.isfinite(high)
        return np.stack([np.where(is_finite, high, values), np.where(is_finite, values - high, 0)])


def split(array: Array, shapes: Sequence[Shape]) -> list[Array]:
    """Cut the last axis into consecutive pieces of these shapes."""
    starts = accumulate(map(math.prod, shapes), initial=0)
    return [
        array[..., start : start + math.prod(shape)].reshape((*array.shape[:-1], *shape))
        for start, shape in zip(starts, shapes, strict=False)
    ]


class Slot:
    """What one array holds."""

    name: str
    owner: Owner | Measurable
    """The metric or collection that errors name."""
    ndim = 2

    @property
    def value(self) -> ndarray:
        raise NotImplementedError

    def unpack(self, array: ndarray, given: object) -> None:
        """Set the accumulators from an array that fits, and that the caller knows as `given`."""
        raise NotImplementedError

    def fits(self, shape: Shape) -> bool:
        raise NotImplementedError

    def require_host(self, action: str) -> None:
        if (compiler := active_compiler()) is not None and compiler.is_functional:
            problem = f"{action} the variable {self.name!r} would happen only once, as JAX traces"
            fix = "Pass the variables to the step, and return what stateless_update_state gives."
            raise self.owner._blame(InputError(problem, fix))

    def require_fit(self, array: Array) -> None:
        if not self.fits(shape := np.shape(array)):
            problem = f"the variable {self.name!r} cannot take a value of shape {shape}"
            is_stacked = self.fits(shape[-self.ndim :])
            raise self.owner._blame(
                InputError(problem, _USE_MERGE if is_stacked else _START_AFRESH)
            )


class Packed:
    """The variable of a slot. It can be passed to `jax.jit`, inside which it holds a mere array."""

    def __init__(self, slot: Slot | None, held: Array = None) -> None:
        self._slot, self.held = slot, held
        self.name = "values" if slot is None else slot.name

    @classmethod
    def holding(cls, _: None, values: Sequence[Array]) -> "Packed":
        return cls(None, values[0])

    @property
    def value(self) -> Array:
        if self._slot is not None:
            self._slot.require_host("reading")
        return self.unchecked_value()

    def assign(self, value: Array) -> "Packed":
        value = value.value if isinstance(value, Packed) else value
        if self._slot is None:
            self.held = value
            return self
        self._slot.require_host("assigning")
        array = widened(as_numpy(value, self.name))
        self._slot.require_fit(array)
        atomically(partial(self._slot.unpack, array, value))
        return self

    def unchecked_value(self) -> Array:
        """For a variable that is known never to change, which a step may hold as a constant."""
        return self.held if self._slot is None else self._slot.value

    def numpy(self) -> ndarray:
        return np.asarray(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> ndarray:
        return np.asarray(self.value, dtype)

    @property
    def shape(self) -> Shape:
        return tuple(self.value.shape)

    @property
    def dtype(self) -> Any:
        return self.value.dtype

    def __repr__(self) -> str:
        return f"<Variable {self.name}>"


def is_open(variable: Variable) -> bool:
    """Whether only the first batch tells its size."""
    return None in variable.declared_shape


def shape_for(variable: Variable, width: int) -> Shape:
    return tuple(width if length is None else length for length in variable.declared_shape)


class Sums(Slot):
    """The header, each member's status, and every accumulator of known size."""

    name = "sums"
    owner: Owner

    def __init__(self, owner: Owner, metrics: Sequence[Measurable]) -> None:
        self.owner, self.metrics = owner, metrics
        self.variables: list[Variable] = [x._status for x in metrics]
        self.variables += [x for metric in metrics for x in metric._accumulators if not is_open(x)]
        self.shapes = [(HEADER_SIZE,), *(variable.shape for variable in self.variables)]

    def fits(self, shape: Shape) -> bool:
        return shape == (2, sum(map(math.prod, self.shapes)))

    @property
    def value(self) -> ndarray:
        values = [variable.value.ravel() for variable in self.variables]
        header, error = Header(), self.owner._stream.deferred_error
        if error is not None and not error.is_reported:
            header = Header(error.batches, code_of(error.message))
        return as_pairs(np.concatenate([header, *values], dtype=float))

    def unpack(self, array: ndarray, given: object) -> None:
        first, *pieces = split(array.sum(0, float), self.shapes)
        header = Header(*first)
        if header.copies > 1:
            problem = "the values of several devices were added up, as by psum, which spoils them"
            raise self.owner._blame(InputError(problem, _USE_MERGE))
        for variable, piece in zip(self.variables, pieces, strict=True):
            variable.assign(piece)
        defer(self.owner, self._error_in(header, given) if header.left_out else None)

    def _error_in(self, header: Header, given: object) -> DeferredError:
        """The same error for the same array, so that only its first read raises."""
        batches, code = math.ceil(header.left_out), int(header.error_code)
        if (key := (id(given), batches, code)) in _errors_in_arrays:
            return _errors_in_arrays[key]
        message = _messages.get(code, f"{self.owner!r}: a batch held values that it cannot take.")
        error = DeferredError(message, batches)
        with contextlib.suppress(TypeError):  # A list cannot be referred to weakly.
            weakref.finalize(given, _errors_in_arrays.pop, key, None)
            _errors_in_arrays[key] = error
        return error


class Open(Slot):
    """A metric's accumulators whose number of columns the first batch tells. Until then it is 1."""

    owner: Measurable

    def __init__(self, metric: Measurable, variables: Sequence[Variable]) -> None:
        self.name, self.owner, self.variables = (
            f"{getattr(metric, 'name', 'metric')}_columns",
            metric,
            variables,
        )
        self.per_column = sum(map(math.prod, self.shapes(1)))

    def shapes(self, width: int) -> list[Shape]:
        return [shape_for(variable, width) for variable in self.variables]

    def fits(self, shape: Shape) -> bool:
        return shape[:-1] == (2,) and not shape[1] % self.per_column

    @property
    def value(self) -> ndarray:
        values = [(x.value, x.declared_shape.index(None)) for x in self.variables]
        width = max(1, self.owner._status.schema.width, *(x.shape[axis] for x, axis in values))
        return as_pairs(np.concatenate([padded(x, width, axis).ravel() for x, axis in values]))

    def unpack(self, array: ndarray, given: object) -> None:
        width, settled = array.shape[1] // self.per_column, self.owner._status.schema.width
        pieces = split(array.sum(0, float), self.shapes(width))
        for variable, piece in zip(self.variables, pieces, strict=True):
            # A batch that was left out may still have widened the array.
            piece = piece[tuple(map(slice, shape_for(variable, settled or width)))]
            if piece.any() or (settled or width) > 1:
                variable.assign(piece)
            else:
                variable.reset()


class Sketched(Slot):
    """A sketch as 32-bit words: rows that wait for the host to fold them, and then its tables.

    The words are the number of waiting scores, the number of columns, `buffer_size` scores, as many
    labels and as many weights, and the bits of the float64 tables.
    """

    owner: Measurable
    ndim = 1

    def __init__(self, metric: Measurable, sketch: Sketch) -> None:
        self.name = f"{getattr(metric, 'name', 'metric')}_sketch"
        self.owner, self.sketch = metric, sketch

    @staticmethod
    def buffer_size(columns: int) -> int:
        """How many scores may wait. It is a whole number of rows."""
        return max(1 << 16, 256 * columns) // columns * columns

    @classmethod
    def size_for(cls, columns: int) -> int:
        return 2 + 3 * cls.buffer_size(columns) + 2 * columns * FIELDS * capacity(columns)

    @classmethod
    def words_of(cls, sketch: Sketch, columns: int) -> ndarray:
        words = np.zeros(cls.size_for(columns), np.uint32)
        value, words[1] = sketch.value, columns
        if value.size:
            tables = np.full((columns, FIELDS, capacity(columns)), np.nan)
            tables[:, :, : value.shape[2]] = value
            words[2 + 3 * cls.buffer_size(columns) :] = tables.reshape(-1).view(np.uint32)
        return words

    @classmethod
    def read(cls, words: ndarray, sketch: Sketch) -> None:
        waiting, columns = int(words[0]), int(words[1])
        room = cls.buffer_size(columns)
        tables = words[2 + 3 * room :].copy().view(np.float64).reshape(columns, FIELDS, -1)
        if tables[:, :, :2].any():
            sketch.assign(tables)
        else:
            sketch.reset()
        rows = words[2 : 2 + 3 * room].view(np.float32).reshape(3, room)[:, :waiting]
        cls.add(sketch, *rows.reshape(3, -1, columns))

    @staticmethod
    def add(sketch: Sketch, scores: ndarray, labels: ndarray, weights: ndarray) -> None:
        if weights.any():
            kept = None if (weights == 1).all() else weights.astype(float)
            sketch.add(ScoredRows(scores.copy(), labels != 0, kept))

    @classmethod
    def folded(cls, words: ndarray, *rows: ndarray) -> ndarray:
        """What a step calls when the buffer is full, or with `rows` that it cannot hold."""
        sketch = Sketch("")
        cls.read(words, sketch)
        if rows:
            cls.add(sketch, *rows)
        return cls.words_of(sketch, int(words[1]))

    @property
    def value(self) -> ndarray:
        return self.words_of(self.sketch, self.sketch.expected_columns)

    def unpack(self, array: ndarray, given: object) -> None:
        if array.dtype != np.uint32 or len(array) != self.size_for(int(array[1]) or 1):
            problem = f"the variable {self.name!r} cannot take this value of type {array.dtype}"
            raise self.owner._blame(InputError(problem, _START_AFRESH))
        self.read(array, self.sketch)

    def fits(self, shape: Shape) -> bool:
        return len(shape) == 1 and shape[0] > 3 * self.buffer_size(1)


class Slots(NamedTuple):
    """The slots of a metric or collection, in the order of its variables."""

    sums: Sums
    unsized: list[Open | Sketched]

    @classmethod
    def of(cls, owner: Owner) -> "Slots":
        metrics = [member.metric for member in owner._members]
        unsized: list[Open | Sketched] = []
        for metric in metrics:
            found = [x for x in metric._accumulators if is_open(x)]
            if found and isinstance(found[0], Sketch):
                unsized.append(Sketched(metric, found[0]))
            elif found:
                unsized.append(Open(metric, found))
        return cls(Sums(owner, metrics), unsized)

    @property
    def all(self) -> list[Slot]:
        return [self.sums, *self.unsized]
