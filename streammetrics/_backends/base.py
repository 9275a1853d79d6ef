"""The primitives, spelt in the array API standard. A library overrides what it spells otherwise.

A "row" is the last axis. Weights are None, bools or floats, for each sample or for each entry of a
row, and whatever has weight 0 must leave no trace, even if it is NaN.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy import ndarray

Array: TypeAlias = Any
"""An array of any library, or a value inside a compiled loop."""
DType: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]


class Unreadable(Exception):
    """A tensor has no values that NumPy could hold. The arguments are what it is, and the fix."""


class Bounds(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    allows_nan: bool = False


class Grid(NamedTuple):
    """Ascending thresholds. If they are even, they are `(first + i) / steps`, or its logit."""

    cutoffs: ndarray
    first: int = 0
    steps: int = 0
    is_logit: bool = False


class Cells(NamedTuple):
    """Amounts for flat places in a table that is too large to build for one batch."""

    places: Array
    amounts: Array | None


class Compiler:
    """Makes a call on a host object happen at every step of a compiled function."""

    is_functional = False
    """Whether state must pass through the step as values."""
    has_frames = True
    """Whether the code that it traces runs in Python's own frames."""

    def is_active(self) -> bool:
        return True

    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Arrange for `owner._at_run_time(method, args, kwargs)`, or raise `Unreadable`."""
        raise NotImplementedError


class Backend:
    """By convention called `xp`."""

    block_elements = 1 << 26
    """How much of a batch to measure at once."""
    is_functional = False
    """Whether its steps can carry a metric's state as values."""

    exp: Callable[[Array], Array]
    expm1: Callable[[Array], Array]
    log: Callable[[Array], Array]
    log1p: Callable[[Array], Array]
    sqrt: Callable[[Array], Array]
    square: Callable[[Array], Array]
    floor: Callable[[Array], Array]
    isnan: Callable[[Array], Array]
    isinf: Callable[[Array], Array]
    zeros_like: Callable[[Array], Array]
    minimum: Callable[[Array, Array], Array]
    maximum: Callable[[Array, Array], Array]
    logaddexp: Callable[[Array, Array], Array]
    where: Callable[[Array, Array, Array], Array]
    reshape: Callable[[Array, Shape], Array]
    broadcast_to: Callable[[Array, Shape], Array]
    moveaxis: Callable[[Array, int, int], Array]
    float32: DType
    float64: DType
    int32: DType

    def __init__(self, lib: Any) -> None:
        self.lib = lib
        for name in Backend.__annotations__:
            if not hasattr(self, name):
                setattr(self, name, getattr(lib, name))

    def remembering(self) -> Self:
        """For one block, whose rules and measures may ask for the same again."""
        return self

    # Where values are, and how they move.

    def is_on_device(self, x: Array) -> bool:
        """Whether reading it would mean waiting for an accelerator."""
        return True

    def is_traced(self, x: Array) -> bool:
        """Whether it has a shape and no values."""
        return False

    def is_compiling(self) -> bool:
        """Whether shapes may be symbolic, so that nothing may be remembered by them."""
        return False

    def replicas(self) -> int:
        """How many copies of the running step will have their losses and gradients added up."""
        return 1

    def is_differentiable(self, x: Array) -> bool:
        return False

    def detached(self, x: Array) -> Array:
        return x

    def is_ready(self, x: Any, like: Array) -> bool:
        """A quick test: whether it is a plain tensor beside `like`, with nothing to convert."""
        return False

    def is_known_finite(self, x: Array) -> bool:
        """For a loss, which may read its values. False is always safe."""
        return False

    def dense(self, x: Array) -> Array:
        """A plain tensor for any of the library's special kinds, or `Unreadable`."""
        return x

    def to_host(self, x: Array) -> ndarray:
        return np.asarray(x.to_device(self.lib.__array_namespace_info__().default_device()))

    def fetch(self, arrays: Sequence[Array]) -> list[ndarray]:
        """Many small arrays, in few transfers."""
        by_type: dict[DType, list[int]] = {}
        for index, x in enumerate(arrays):
            by_type.setdefault(x.dtype, []).append(index)
        groups = list(by_type.values())
        vectors = [self.concat([self.reshape(arrays[i], (-1,)) for i in x], 0) for x in groups]
        found: list[Any] = [None] * len(arrays)
        for chosen, flat in zip(groups, self._vectors_to_host(vectors), strict=True):
            ends = np.cumsum([math.prod(arrays[i].shape) for i in chosen])
            for i, piece in zip(chosen, np.split(flat, ends[:-1]), strict=True):
                found[i] = piece.reshape(tuple(arrays[i].shape))
        return found

    def _vectors_to_host(self, vectors: Sequence[Array]) -> list[ndarray]:
        return [self.to_host(x) for x in vectors]

    def device(self, x: Array) -> Any:
        return x.device

    def beside(self, x: Array, like: Array) -> Array:
        """One of this library's tensors, on the device of another."""
        return x.to_device(like.device)

    def constant(self, values: Any, like: Array, dtype: DType = None) -> Array:
        """Host values, on the device of `like`."""
        array = np.array(values)
        dtype = self.widest(like) if dtype is None and array.dtype == np.float64 else dtype
        return self.lib.asarray(array, dtype=dtype, device=self.device(like))

    def full(self, value: float, like: Array) -> Array:
        """One number, beside `like`."""
        return self.constant(value, like)

    def staged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of fixed shapes, in the form that runs best on an accelerator."""
        return function

    def on_whole_arrays(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """Call `function`, which knows nothing of how the arrays are sharded."""
        return function(*arrays)

    # Types and shapes.

    def shape(self, x: Array) -> Shape:
        return tuple(x.shape)

    def length(self, x: Array, axis: int) -> Any:
        """Of one axis, even if it is known only when the step runs."""
        return x.shape[axis]

    def size(self, x: Array) -> Any:
        """The number of floats, to compute with."""
        return math.prod(x.shape)

    def width(self, rows: Array) -> Any:
        """The length of a row of floats, to compute with."""
        return rows.shape[-1]

    def spread(self, x: Array, like: Array) -> Array:
        """`x`, which has as many axes as `like`, in its shape."""
        return self.broadcast_to(x, like.shape)

    def matching(self, x: Array, like: Array) -> Array:
        """`x`, whose leading axes are known to match those of `like`, or will be checked."""
        return x

    def type_name(self, x: Array) -> str:
        return str(x.dtype).rpartition(".")[2]

    def is_float(self, x: Array) -> bool:
        return "float" in self.type_name(x)

    def is_bool(self, x: Array) -> bool:
        return self.type_name(x) == "bool"

    def widest(self, like: Array) -> DType:
        """float64, or float32 where there is none."""
        info = self.lib.__array_namespace_info__()
        floats = info.dtypes(device=self.device(like), kind="real floating")
        return self.float64 if "float64" in floats else self.float32

    def cast(self, x: Array, dtype: DType) -> Array:
        return x if x.dtype == dtype else self.lib.astype(x, dtype)

    def wide(self, x: Array) -> Array:
        return self.cast(x, self.widest(x))

    def as_result(self, x: Array, dtype: str | None) -> Array:
        """A loss in the float type of that name."""
        return x if dtype is None else self.cast(x, getattr(self.lib, dtype))

    def floats(self, x: Array) -> Array:
        return x if self.is_float(x) else self.wide(x)

    def widened(self, x: Array) -> Array:
        """In a type that is safe to compute in, and to compare with any integer."""
        name = self.type_name(x)
        if name in ("float32", "float64", "int32", "int64"):
            return x
        if name in ("uint32", "uint64"):
            return self.wide(x)
        return self.cast(x, self.float32 if "float" in name else self.int32)

    def flat(self, x: Array, has_rows: bool) -> Array:
        """One sample after another."""
        return self.reshape(x, (-1, x.shape[-1]) if has_rows else (-1,))

    def ids(self, x: Array, classes: int) -> Array:
        """Class ids to index with. One that breaks its rule still lands inside the row."""
        return self.clip(self.cast(x, self.int32), 0, classes - 1)

    def positions(self, count: int, like: Array) -> Array:
        """0, 1, 2 and so on, as a row that broadcasts against `like`."""
        numbers = self.lib.arange(count, dtype=self.int32, device=self.device(like))
        return numbers[(None,) * (like.ndim - 1) + (...,)]

    def columns(self, rows: Array) -> Array:
        return self.positions(self.length(rows, -1), rows)

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.lib.concat(arrays, axis=axis)

    def stack(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        return self.lib.stack(arrays, axis=axis)

    # Element by element.

    def clip(self, x: Array, low: float, high: float | None = None) -> Array:
        return self.lib.clip(x, low, high)

    def magnitude(self, scratch: Array) -> Array:
        """|x|, with gradient 0 at 0. May overwrite `scratch`."""
        return abs(scratch)

    def squared(self, scratch: Array) -> Array:
        """May overwrite `scratch`."""
        return self.square(scratch)

    def squared_gap(self, a: Array, b: Array) -> Array:
        return self.squared(a - b)

    def huber_gap(self, a: Array, b: Array, delta: float) -> Array:
        """Half the squared gap, continued as a straight line beyond `delta`."""
        gap = a - b
        bounded = self.clip(gap, -delta, delta)
        return bounded * (gap - 0.5 * bounded)

    def equal(self, a: Array, b: Array) -> Array:
        if self.is_float(a) != self.is_float(b):
            return self.wide(a) == self.wide(b)
        return a == b

    def is_one(self, labels: Array) -> Array:
        """Labels that are known to be 0 or 1, as bools."""
        return labels == 1

    def ratio(self, numerator: Array, denominator: Array) -> Array:
        """0 where there is nothing to divide by."""
        if isinstance(denominator, int | float):
            return numerator / denominator if denominator else numerator * 0.0
        is_empty = denominator == 0
        return self.where(is_empty, 0.0, numerator / self.where(is_empty, 1.0, denominator))

    def times(self, factor: Array, x: Array) -> Array:
        """A product in which 0 times an infinite `x` is 0."""
        return factor * self.where((factor == 0) & self.isinf(x), 0.0, x)

    def sigmoid(self, x: Array) -> Array:
        return 1 / (1 + self.exp(self.clip(-x, -1e4, 88.0 if x.dtype == self.float32 else 709.0)))

    def logistic_loss(self, labels: Array, logits: Array) -> Array:
        # A constant step in place of abs() and max(), whose gradients are wrong at a logit of 0.
        step = self.cast(logits > 0, logits.dtype)
        return self.times(step - labels, logits) + self.log1p(self.exp(logits * (1 - 2 * step)))

    def take(self, table: ndarray | Sequence[float], ids: Array, dtype: DType) -> Array:
        """Look ids up in a table of the host."""
        found = self.lib.take(self.constant(table, ids, dtype), self.reshape(ids, (-1,)))
        return self.reshape(found, ids.shape)

    def bins(self, scores: Array, grid: Grid) -> Array:
        """How many of the grid's thresholds lie below each score."""
        cutoffs, count = grid.cutoffs, len(grid.cutoffs)
        if grid.steps and count:
            # Arithmetic finds the nearest threshold, and one comparison with it decides.
            near = (self.sigmoid(scores) if grid.is_logit else scores) * grid.steps
            below = self.clip(self.cast(near + (0.5 - grid.first), self.int32), 0, count - 1)
            return below + self.cast(scores > self.take(cutoffs, below, scores.dtype), self.int32)
        below = self.cast(scores > math.inf, self.int32)
        if count <= 16:
            return sum((self.cast(scores > cut, self.int32) for cut in cutoffs.tolist()), below)
        cutoffs = np.append(cutoffs, np.full(count, np.inf, cutoffs.dtype))
        for step in (1 << bit for bit in reversed(range(count.bit_length()))):
            is_above = scores > self.take(cutoffs, below + (step - 1), scores.dtype)
            below = self.where(is_above, below + step, below)
        return below

    # Along rows, or other axes.

    def sum(self, x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return self.lib.sum(x, axis=axis, dtype=x.dtype)

    def any(self, mask: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return self.lib.any(mask, axis=axis)

    def row_sum(self, x: Array) -> Array:
        return self.sum(x, -1)

    def row_mean(self, x: Array) -> Array:
        return self.sum(x, -1) / (self.width(x) if x.shape[-1] != 0 else 1)

    def sum_of_all(self, x: Array, factor: Array | None = None) -> Array:
        return self.sum(x if factor is None else x * factor)

    def mean_of_all(self, x: Array) -> Array:
        """0 if it is empty."""
        return self.ratio(self.sum_of_all(x), self.size(x))

    def row_dot(self, a: Array, b: Array) -> Array:
        return self.row_sum(a * b)

    def row_count(self, mask: Array) -> Array:
        return self.sum(self.cast(mask, self.int32), -1)

    def row_max(self, x: Array) -> Array:
        return self.lib.max(x, axis=-1)

    def row_argmax(self, x: Array) -> Array:
        """The first position of each row's maximum."""
        return self.cast(self.lib.argmax(x, axis=-1), self.int32)

    def row_cumsum(self, x: Array) -> Array:
        return self._scan(x, lambda a, b: a + b)

    def row_products_before(self, x: Array) -> Array:
        """For each entry, the product of those before it."""
        ones = self.zeros_like(x[..., :1]) + 1
        return self._scan(self.concat([ones, x[..., :-1]], -1), lambda a, b: a * b)

    def runs(self, x: Array) -> tuple[Array, Array]:
        """For each entry of sorted rows, the first and the last position that has its value."""
        differs = x[..., 1:] != x[..., :-1]
        edge, last = x[..., :1] == x[..., :1], x.shape[-1] - 1
        columns = self.spread(self.columns(x), x)
        is_start, is_end = self.concat([edge, differs], -1), self.concat([differs, edge], -1)
        from_end = self.row_cummax(self.where(self.at(is_end, last - columns), columns, 0))
        start = self.row_cummax(self.where(is_start, columns, 0))
        return start, last - self.at(from_end, last - columns)

    def row_sum_where(self, mask: Array, term: Callable[[Array], Array], x: Array) -> Array:
        """The sum of `term(x)` over the few entries of each row that `mask` marks."""
        return self.row_sum(self.where(mask, term(x), 0.0))

    def row_cummax(self, x: Array) -> Array:
        return self._scan(x, self.maximum)

    def _scan(self, x: Array, combine: Callable[[Array, Array], Array]) -> Array:
        for step in (1 << bit for bit in range((x.shape[-1] - 1).bit_length())):
            x = self.concat([x[..., :step], combine(x[..., step:], x[..., :-step])], -1)
        return x

    def at(self, x: Array, ids: Array) -> Array:
        """Each row's entries at a row of positions."""
        return self.lib.take_along_axis(x, ids, axis=-1)

    def pick(self, x: Array, ids: Array) -> Array:
        """One entry of each row."""
        return self.at(x, ids[..., None])[..., 0]

    def column(self, x: Array, position: int) -> Array:
        return x[..., position]

    def sum_of_others(self, scratch: Array, ids: Array) -> Array:
        """Each row's sum without one entry. May overwrite `scratch`."""
        return self.row_sum(self.where(self.columns(scratch) == ids[..., None], 0.0, scratch))

    def rank(self, x: Array, ids: Array) -> Array:
        """How many entries come before one of each row. Ties go to the lowest position."""
        own = self.pick(x, ids)[..., None]
        return self.row_count((x > own) | ((x == own) & (self.columns(x) < ids[..., None])))

    def top_ids(self, x: Array, k: int) -> Array:
        """The positions of each row's `k` highest floats, highest first; ties in any order."""
        return self.cast(self.lib.argsort(-x, axis=-1)[..., :k], self.int32)

    def top_values(self, x: Array, k: int) -> Array:
        return self.at(x, self.top_ids(x, k))

    def is_among_top(self, x: Array, kth: Array, k: int) -> Array:
        """Given each row's `k`-th highest value. Ties go to the lowest position."""
        room = k - self.row_count(x > kth)[..., None]
        ties = self.row_cumsum(self.cast(x == kth, self.int32))
        return (x > kth) | ((x == kth) & (ties <= room))

    def shifted(self, logits: Array) -> Array:
        """Less each row's maximum. The shift changes no softmax, so it needs no gradient."""
        top = self.row_max(self.detached(logits))[..., None]
        return self.where(logits == math.inf, 0.0, logits - top)

    def _excess(self, shifted: Array, ids: Array) -> Array:
        """The log-sum-exp. Summing the entries beside `ids` keeps a confident row's digits."""
        own = self.expm1(self.pick(shifted, ids))
        return self.log1p(self.sum_of_others(self.exp(shifted), ids) + own)

    def log_softmax(self, logits: Array) -> Array:
        shifted = self.shifted(logits)
        return shifted - self._excess(shifted, self.row_argmax(logits))[..., None]

    def sparse_cross_entropy(self, logits: Array, ids: Array) -> Array:
        """Minus the log-softmax, at one entry of each row."""
        shifted = self.shifted(logits)
        return self._excess(shifted, ids) - self.pick(shifted, ids)

    def inner_products(self, a: Array, b: Array) -> Array:
        """Every row of `a` with every row of `b`, in their own precision."""
        return a @ self.moveaxis(b, 0, 1)

    def fold(self, step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
        """Reduce over the first axis of `items`."""
        for index in range(items.shape[0]):
            state = step(state, items[index, ...])
        return state

    # Over the samples of a block, which lie along the first axis.

    def broken(self, x: Array, bounds: Bounds) -> Array:
        """Which values are out of bounds."""
        low, high, whole, allows_nan = bounds
        if not self.is_float(x):
            limit = (1 << (31 if x.dtype == self.int32 else 63)) - 1
            return (x < math.ceil(max(low, -limit - 1))) | (x > math.floor(min(high, limit)))
        found = (x < low) | (x > high) if allows_nan else ~((x >= low) & (x <= high))
        return found | (self.floor(x) < x) if whole else found

    def within(self, x: Array, bounds: Bounds, weights: Array | None) -> Array | bool:
        """Whether all values that count are in bounds: a bool where that is known at once."""
        broken = self.broken(x, bounds)
        return ~self.any(broken if weights is None else both(broken, self.nonzero(weights)))

    def nonzero(self, weights: Array) -> Array:
        return weights if self.is_bool(weights) else weights != 0

    def counted(self, arrays: list[Array], weights: Array) -> tuple[list[Array], Array | None]:
        """The arrays and their weights, from which samples of weight 0 may have been dropped."""
        return arrays, weights

    def _weighted(self, x: Array, weights: Array | None) -> Array:
        if weights is None:
            return x
        x, weights = lined_up(x, weights)
        if self.is_bool(weights):
            return x & weights if self.is_bool(x) else self.where(weights, x, 0.0)
        return self.where(weights != 0, self.wide(x), 0.0) * self.wide(weights)

    def count(self, x: Array) -> Any:
        """The number of samples."""
        return x.shape[0]

    def total(self, x: Array, weights: Array | None, factor: Array | None = None) -> Array:
        """The weighted sum of `x`, or of `x * factor`. Rows give a sum for each column."""
        x = self._weighted(x if factor is None else x * factor, weights)
        return self.sum(self.cast(x, self.int32) if self.is_bool(x) else self.wide(x), 0)

    def crosstab(self, a: Array, b: Array, weights: Array | None) -> tuple[Array, ...]:
        """The weight where both hold, only `b`, only `a`, and neither."""
        return tuple(self.total(x, weights) for x in (a & b, ~a & b, a & ~b, ~(a | b)))

    def largest(self, x: Array, weights: Array | None) -> Array:
        x = self.floats(x)
        return self.row_max(x if weights is None else self.where(weights != 0, x, -math.inf))

    def pivot(self, x: Array, weights: Array | None) -> Array:
        """A value to take deviations from, for each column: itself, if they are all the same.

        It must lie among the samples that carry the weight, or the variance loses its digits.
        """
        x = self.moveaxis(self.wide(x), 0, -1)
        sizes = abs(self.wide(x == x if weights is None else self.moveaxis(weights, 0, -1)))
        sizes = self.spread(sizes[None, ...] if sizes.ndim < x.ndim else sizes, x)
        x = self.where(sizes != 0, x, 0.0)
        heaviest = self.row_argmax(sizes)
        shares = self.ratio(sizes, self.pick(sizes, heaviest)[..., None])
        start = self.pick(x, heaviest)
        return start + self.ratio(self.row_dot(shares, x - start[..., None]), self.row_sum(shares))

    def deviations(self, x: Array, centre: Array) -> Array:
        return self.wide(x) - centre[None, ...]

    def difference(self, a: Array, b: Array) -> Array:
        """In the widest type."""
        return self.wide(a) - self.wide(b)

    def listed(self, x: Array) -> Array:
        """Each sample's value, in memory that the caller's input does not share."""
        return self.lib.asarray(x, copy=True)

    def most_samples(self, samples: int) -> int:
        """The size of a block. A compiled loop is traced on one sample, and then runs many."""
        return samples

    def is_worth_building(self, size: int, samples: int) -> bool:
        """Whether a table of that size costs less than a list of the cells of these samples."""
        return size <= max(samples, 128)

    def scatter_add(self, places: Array, amounts: Array | None, size: int) -> Array | Cells:
        """The amounts summed at each of `size` places. None stands for amounts of 1."""
        return self.cells(places, amounts)  # The standard has no scatter, so the host does it.

    def cells(self, places: Array, amounts: Array | None) -> Cells:
        if amounts is None:
            return Cells(self.listed(places), None)
        places, amounts = lined_up(places, amounts)
        return Cells(self.listed(places), self.listed(self.spread(amounts, places)))


def lined_up(a: Array, b: Array) -> tuple[Array, Array]:
    """Add trailing axes to the one that has fewer, so that a sample's value meets its whole row."""
    if a.ndim == b.ndim:
        return a, b
    added = (..., *(None,) * abs(a.ndim - b.ndim))
    return (a[added], b) if a.ndim < b.ndim else (a, b[added])


def both(a: Array | None, b: Array | None) -> Array:
    """Two masks as one. None keeps everything."""
    if a is None or b is None:
        return b if a is None else a
    a, b = lined_up(a, b)
    return a & b
