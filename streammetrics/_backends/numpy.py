"""The primitives on NumPy blocks, whose values can be read and have been checked.

Blocks have one or two axes. Many short rows are held in Fortran order, which turns an operation
along them into a few long passes.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends import numpy_sums as sums
from streammetrics._backends.base import Array, Backend, Bounds, Cells, DType, Grid, lined_up
from streammetrics._backends.numpy_sums import SHORT
from streammetrics._backends.numpy_types import BFLOAT16, PLAIN_TYPES, rounded, widened

SHORT_ROW, LONG_ROW, MANY_ROWS = 32, 512, 256
# Within this of 0, a logit's exponential is far from both ends of float32.
_MODERATE_LOGIT = 40
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def _largest(x: ndarray) -> Any:
    """NaN if there is one. `argmax` starts three times as fast as `max`."""
    return x.item(x.argmax()) if x.size < 4 * SHORT else np.maximum.reduce(x, None).item()


def _as_writable(x: ndarray) -> ndarray:
    """A view for `argmax`, which would copy a read-only array, such as the view of a tensor."""
    interface = x.__array_interface__
    interface["data"] = interface["data"][0], False
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=x))


def _is_from_zero_to(x: ndarray, high: float) -> bool:
    """A one-pass test. True proves the claim; -0.0 is a false alarm."""
    # Read as unsigned integers, negative numbers and NaN lie above every other number.
    bits = x.view(_UNSIGNED[x.itemsize])
    if x.size < 4 * SHORT:
        index = bits.argmax()
        return 0 < x.item(index) <= high or not bits.item(index)
    top = np.maximum.reduce(bits, None)
    return bool(0 < top.view(x.dtype).item() <= high or not top)


@functools.lru_cache(maxsize=16)
def _multiples(count: int, step: int) -> ndarray:
    return np.arange(0, count * step, step)


def _in_memory(x: ndarray, ids: ndarray) -> tuple[ndarray, ndarray]:
    """The entries in memory order, and the place among them of one from each row."""
    rows, width = x.shape
    if x.flags.fnc:
        return x.ravel("F"), ids * rows + _multiples(rows, 1)
    return x.ravel(), ids + _multiples(rows, width)


def _even_bins(scores: ndarray, grid: Grid) -> Array:
    """As `Backend.bins`, but a division gives the nearest threshold faster than a look-up."""
    nearest = scores * grid.steps
    np.rint(nearest, out=nearest).clip(grid.first, grid.steps - grid.first, out=nearest)
    below = nearest.astype(np.int32)
    below += scores > np.divide(nearest, grid.steps, out=nearest)
    below -= grid.first
    return below.clip(0, len(grid.cutoffs), out=below)  # A NaN of weight 0 needs some bin too.


class NumPy(Backend):
    block_elements = 1 << 18
    float32, float64, int32 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.intp)
    _best: dict[int, tuple[ndarray, ndarray]] | None = None

    def remembering(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _best={})
        return twin

    def is_on_device(self, x: ndarray) -> bool:
        return False

    def to_host(self, x: ndarray) -> ndarray:
        return x

    def is_ready(self, x: Any, like: ndarray) -> bool:
        return type(x) is ndarray and x.dtype in PLAIN_TYPES

    def beside(self, x: ndarray, like: ndarray) -> ndarray:
        return x

    def constant(self, values: Any, like: ndarray, dtype: DType = None) -> ndarray:
        return np.asarray(values, dtype)

    @np.errstate(all="ignore")
    def on_whole_arrays(self, function: Callable[..., Any], *arrays: Any) -> Any:
        return function(*arrays)

    def type_name(self, x: ndarray) -> str:
        return (
            "bfloat16" if x.dtype == BFLOAT16 else "text" if x.dtype.kind == "U" else x.dtype.name
        )

    def is_float(self, x: ndarray) -> bool:
        return x.dtype.kind in "fV"

    def is_bool(self, x: ndarray) -> bool:
        return x.dtype.kind == "b"

    def widest(self, like: ndarray) -> DType:
        return self.float64

    def cast(self, x: ndarray, dtype: DType) -> ndarray:
        return x if x.dtype is dtype else x.astype(dtype, copy=False)

    def as_result(self, x: Array, dtype: str | None) -> Array:
        return (np.asarray(x, float) if dtype is None else rounded(x, dtype))[()]

    widened = staticmethod(widened)  # type: ignore[assignment]

    def flat(self, x: ndarray, has_rows: bool) -> ndarray:
        if not has_rows:
            return x if x.ndim == 1 else x.reshape(-1)
        width = x.shape[-1]
        if x.size >= MANY_ROWS * width and width < SHORT_ROW:
            return np.ascontiguousarray(x.transpose(-1, *range(x.ndim - 1))).reshape(width, -1).T
        return np.ascontiguousarray(x if x.ndim == 2 else x.reshape(-1, width))

    def ids(self, x: ndarray, classes: int) -> ndarray:
        return x.astype(np.intp, copy=False)

    def positions(self, count: int, like: ndarray) -> ndarray:
        return _multiples(count, 1)[(None,) * (like.ndim - 1)]

    def spread(self, x: Array, like: ndarray) -> Array:
        return x if np.shape(x) == like.shape else np.broadcast_to(x, like.shape)

    def clip(self, x: Array, low: float, high: float | None = None) -> Array:
        if high is None:
            return np.maximum(x, low)
        return np.minimum(np.maximum(x, low), high) if x.size < SHORT else x.clip(low, high)

    def magnitude(self, scratch: ndarray) -> Array:
        return np.abs(scratch, scratch)

    def squared(self, scratch: ndarray) -> Array:
        return np.square(scratch, scratch)

    def log1p(self, x: Array) -> Array:
        """Without AVX-512, NumPy's own is not vectorised and takes ten times as long as `log`."""
        if np.size(x) < SHORT // 4 or x.dtype != self.float32:
            return np.log1p(x)
        shifted = x + 1
        rounding = shifted - 1
        rounding -= x
        rounding /= shifted  # This is what the rounding of 1 + x adds to the logarithm.
        found = np.log(shifted, shifted)
        found -= rounding
        return np.log1p(x) if math.isnan(_largest(found)) else found

    def equal(self, a: ndarray, b: ndarray) -> Array:
        return a == b

    def is_one(self, labels: ndarray) -> Array:
        return labels == 1 if labels.dtype.kind == "f" else labels.astype(bool, copy=False)

    def times(self, factor: ndarray, x: ndarray) -> Array:
        product = factor * x
        return super().times(factor, x) if math.isnan(_largest(product)) else product

    def take(self, table: ndarray | Sequence[float], ids: ndarray, dtype: DType) -> Array:
        return np.asarray(table, dtype).take(ids, mode="clip")

    def bins(self, scores: ndarray, grid: Grid) -> Array:
        if scores.size < 512 or (len(grid.cutoffs) > 48 and not grid.steps):
            return grid.cutoffs.searchsorted(scores)
        if len(grid.cutoffs) > 16 and grid.steps:
            return super().bins(scores, grid) if grid.is_logit else _even_bins(scores, grid)
        below = np.zeros_like(scores, np.uint8)
        for cut in grid.cutoffs:
            below += (scores > cut).view(np.uint8)
        return below.astype(np.intp)

    def sum(self, x: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return np.asarray(np.add.reduce(x, axis))

    def any(self, mask: Array, axis: int | tuple[int, ...] | None = None) -> Array:
        return np.asarray(mask.any(axis))

    def row_sum(self, x: ndarray) -> Array:
        return sums.row_sum(x)

    def row_mean(self, x: ndarray) -> Array:
        return np.einsum("...i->...", x) / max(x.shape[-1], 1)  # `mean` is slow along a short axis.

    def sum_of_all(self, x: ndarray, factor: ndarray | None = None) -> Any:
        return self.total(x.ravel(), None, None if factor is None else factor.ravel())

    def mean_of_all(self, x: ndarray) -> Any:
        return self.total(x.ravel(), None) / max(x.size, 1)

    def row_dot(self, a: ndarray, b: ndarray) -> Array:
        return sums.row_dot(a, b)

    def row_count(self, mask: ndarray) -> Array:
        return sums.count(mask, -1)

    def row_max(self, x: ndarray) -> Array:
        return np.maximum.reduce(x, -1)

    def row_argmax(self, x: ndarray) -> Array:
        if self._best is None:
            return self._argmax(x)
        if id(x) not in self._best:
            self._best[id(x)] = x, self._argmax(x)  # Holding `x` keeps its id from being reused.
        return self._best[id(x)][1]

    def _top(self, x: ndarray) -> Any:
        """The largest entry. On long rows, one pass serves the check and most measures."""
        if self._best is None or x.ndim != 2 or x.shape[1] < LONG_ROW:
            return _largest(x)
        return _largest(self.pick(x, self.row_argmax(x)))

    def _argmax(self, x: ndarray) -> Array:
        if not (x.flags.fnc and x.shape[-1] < SHORT_ROW):
            return (x if x.flags.writeable or x.size < 32 * SHORT else _as_writable(x)).argmax(-1)
        last = x.shape[-1] - 1
        at_maximum = (x == self.row_max(x)[:, None]).view(np.uint8)
        countdown = np.arange(last, -1, -1, dtype=np.uint8)
        return (last - np.maximum.reduce(at_maximum * countdown, -1)).astype(np.intp)

    def row_cumsum(self, x: ndarray) -> Array:
        return x.cumsum(-1)

    def row_sum_where(self, mask: ndarray, term: Callable[[Array], Array], x: ndarray) -> Array:
        places = np.flatnonzero(mask)
        return np.bincount(places // x.shape[1], term(x.ravel().take(places)), len(x))

    def row_cummax(self, x: ndarray) -> Array:
        return np.maximum.accumulate(x, -1)

    def at(self, x: ndarray, ids: ndarray) -> Array:
        if x.ndim != 2:
            return np.take_along_axis(x, ids, -1)
        return x.ravel().take(ids + _multiples(*x.shape)[:, None])

    def pick(self, x: ndarray, ids: ndarray) -> Array:
        entries, places = _in_memory(x, ids)
        return entries[places]

    def sum_of_others(self, scratch: ndarray, ids: ndarray) -> Array:
        entries, places = _in_memory(scratch, ids)
        entries[places] = 0
        return sums.row_sum(entries.reshape(scratch.shape, order="F" if scratch.flags.fnc else "C"))

    def rank(self, x: ndarray, ids: ndarray) -> Array:
        own = self.pick(x, ids)[:, None]
        has_ties = np.count_nonzero(x == own) > len(x)
        return super().rank(x, ids) if has_ties else self.row_count(x > own)

    def top_ids(self, x: ndarray, k: int) -> Array:
        x = np.ascontiguousarray(x)
        if 4 * k > x.shape[1]:
            return x.argsort(-1)[:, : -k - 1 : -1]
        best = x.argpartition(-k, -1)[:, -k:]
        return self.at(best, self.at(x, best).argsort(-1)[:, ::-1])

    def top_values(self, x: ndarray, k: int) -> Array:
        x = np.array(x, order="C")
        if x.shape[1] > max(256, 4 * k):
            x.partition(-k, -1)
            x = x[:, -k:]
        x.sort(-1)
        return np.ascontiguousarray(x[:, : -k - 1 : -1])

    def is_among_top(self, x: ndarray, kth: ndarray, k: int) -> Array:
        has_ties = np.count_nonzero(found := x >= kth) > k * len(x)
        return super().is_among_top(x, kth, k) if has_ties else found

    def shifted(self, logits: ndarray) -> Array:
        top = self.row_max(logits)
        return logits - top[:, None] if _largest(top) < math.inf else super().shifted(logits)

    def sparse_cross_entropy(self, logits: ndarray, ids: ndarray) -> Array:
        own = self.pick(logits, ids)
        if self._top(logits) < _MODERATE_LOGIT > _largest(-own):
            # Finding and subtracting each row's maximum would double the cost.
            others = self.sum_of_others(np.exp(logits), ids)
            return self.log1p(others / np.exp(own))
        return super().sparse_cross_entropy(logits, ids)

    def broken(self, x: ndarray, bounds: Bounds) -> Array:
        return super().broken(x if x.dtype.kind in "if" else x.astype(float), bounds)

    def within(self, x: ndarray, bounds: Bounds, weights: ndarray | None) -> bool:
        low, high, whole, _ = bounds
        if not x.size:
            return True
        if low == -math.inf:
            passes = self._top(x) <= high
        else:
            passes = low <= 0 and _is_from_zero_to(x, high)
            passes = passes or low <= x.min() <= _largest(x) <= high
        if passes and not (whole and x.dtype.kind == "f" and np.count_nonzero(np.floor(x) != x)):
            return True
        return bool(super().within(x, bounds, weights))

    def counted(self, arrays: list[ndarray], weights: ndarray) -> tuple[list[Any], ndarray | None]:
        # Whether weights remain must not depend on values, since batches' statistics are joined.
        is_mask = weights.dtype.kind == "b" and weights.ndim == 1
        if np.count_nonzero(is_kept := weights.astype(bool, copy=False)) < weights.size:
            kept = np.flatnonzero(is_kept if weights.ndim == 1 else is_kept.any(-1))
            if len(kept) < len(weights):
                arrays = [x.T.take(kept, -1).T if x.flags.fnc else x.take(kept, 0) for x in arrays]
                weights = weights.take(kept, 0)
        return arrays, None if is_mask else weights.astype(float, copy=False)

    def total(self, x: ndarray, weights: ndarray | None, factor: ndarray | None = None) -> Any:
        if x.dtype.kind == "b" and weights is None:
            return np.count_nonzero(x) if x.ndim == 1 else sums.count(x, 0)
        if weights is not None:
            x, weights = lined_up(x if factor is None else x * factor, weights)
            if x.ndim == 1:
                return sums.dot(weights, x)
            return np.add.reduce(np.where(weights != 0, x, 0) * weights, 0)
        if x.ndim == 2:
            return np.add.reduce(x if factor is None else x * factor, 0, float)
        found = sums.dot(x if x.dtype.kind == "f" else x.astype(float), factor)
        if x.itemsize == 4 and math.isinf(found):  # NumPy 2.0's `dot` overflows in silence.
            raise FloatingPointError
        return found

    def crosstab(self, a: ndarray, b: ndarray, weights: ndarray | None) -> tuple[Any, ...]:
        if a.ndim == 2 or weights is not None:
            return super().crosstab(a, b, weights)
        shared = np.count_nonzero(a & b)
        only_a, only_b = np.count_nonzero(a) - shared, np.count_nonzero(b) - shared
        return shared, only_b, only_a, len(a) - shared - only_a - only_b

    def largest(self, x: ndarray, weights: ndarray | None) -> float:
        return float(_largest(x))

    def pivot(self, x: ndarray, weights: ndarray | None) -> Any:
        heaviest = 0 if weights is None else abs(weights).argmax(0)
        if x.ndim == 1:
            return float(x[heaviest])
        centre = x[heaviest, np.arange(x.shape[1])].astype(float)
        if weights is None or weights.ndim == 1:
            return centre
        return np.where((weights != 0).any(0), centre, 0)

    def deviations(self, x: ndarray, centre: Array) -> Array:
        if x.dtype == self.float64:
            return x - centre
        # NumPy is slow at casting while it subtracts, so this casts first.
        deviations = x.astype(float)
        deviations -= centre
        return deviations

    difference = deviations  # type: ignore[assignment]

    def listed(self, x: ndarray) -> ndarray:
        return x.copy()

    def scatter_add(self, places: ndarray, amounts: ndarray | None, size: int) -> Array | Cells:
        if places.ndim == 2:
            amounts = (
                None
                if amounts is None
                else self.spread(lined_up(amounts, places)[0], places).ravel()
            )
            places = places.ravel()
        if len(places) < SHORT:
            return np.bincount(places, amounts, size)
        table = np.zeros(size)
        np.add.at(
            table,
            places.astype(np.intp, copy=False),
            1.0 if amounts is None else self.wide(amounts),
        )
        return table


NUMPY = NumPy(np)
