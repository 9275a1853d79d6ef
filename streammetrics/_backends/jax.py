"""The primitives on JAX arrays, traced or not."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_tuple

from streammetrics._backends.base import (
    Array,
    Backend,
    Bounds,
    Cells,
    DType,
    Shape,
    Unreadable,
    both,
)
from streammetrics._backends.jax_jit import USE_STATELESS, active_jit
from streammetrics._backends.numpy import NUMPY
from streammetrics._backends.numpy_types import plain, widened
from streammetrics._backends.versions import is_older, require_version

require_version("jax")

Axes = int | tuple[int, ...] | None
Combine = Callable[[Array, Array], Array]

_SHORT_ROW = 16
_FEW_VALUES = 32
"""Up to here XLA fuses a plain reduction with what comes before and after it."""
_FEW_PLACES = 8
_LOOPS = ("scan", "fori_loop", "while_body", "while_loop")


def _axes(x: Array, axis: Axes) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)


def _filled(x: Array, value: float, shape: Shape = ()) -> Array:
    """A constant in the type of `x`. Under `shard_map`, it counts as varying where `x` does."""
    constant = lax.full_like(x, value, shape=shape)
    if is_older("jax", "0.6.1") and (axes := jax.typeof(x).vma):  # Later releases see to it.
        return lax.pvary(constant, tuple(axes))
    return constant


@functools.partial(jax.jit, static_argnums=(1, 2, 3), inline=True)
def _in_one_pass(arrays: list[Array], axes: Shape, combine: Combine, start: float) -> list[Array]:
    """Reduce arrays of one shape and type.

    On a CPU, XLA writes the operand of a plain reduction to memory and reduces it in stages. A
    reduction of several operands becomes one loop with whatever computes them, so one gets a twin.
    """
    if len(arrays) == 1:
        pair = [arrays[0], _filled(arrays[0], start, arrays[0].shape)]
        return [combine(*_in_one_pass(pair, axes, combine, start))]
    starts = [_filled(x, start) for x in arrays]
    return list(lax.reduce(arrays, starts, lambda a, b: list(map(combine, a, b)), axes))


# It adds one by one, which only a short row's digits survive.
_short_row_sum = jax.custom_jvp(lambda x: _in_one_pass([x], _axes(x, -1), lax.add, 0)[0])
_short_row_sum.defjvps(lambda tangent, *_: tangent.sum(-1))


def _on_host(fold: Callable[..., ndarray], words: Array, *rows: Array) -> Array:
    """`fold(words, *rows)` on NumPy arrays, in the middle of a step."""
    if jax.default_backend() == "cpu":
        from streammetrics._backends.jax_host_fold import HOST_FOLD

        return HOST_FOLD.bind(words, *rows, fold=fold)
    # This tells XLA on which of several devices the call runs.
    like = jax.ShapeDtypeStruct(words.shape, words.dtype)
    found = jax.pure_callback(lambda *x: fold(*map(np.asarray, x)), like, words, *rows)
    return jnp.where(True, found, words)  # Under `shard_map` it must vary by device as `words` do.


def _in_two_parts(x: Array) -> tuple[Array, Array]:
    """Two floats whose sum is exactly `x`, even for integers that float32 would round."""
    if x.dtype != jnp.int32:
        return JAX.wide(x), 0.0
    low = lax.rem(x, np.int32(256))
    return JAX.wide(x - low), JAX.wide(low)


class Jax(Backend):
    block_elements = 1 << 30
    is_functional = True

    def is_on_device(self, x: Array) -> bool:
        return self.is_traced(x) or (
            jax.default_backend() != "cpu"
            and any(d.platform != "cpu" for d in jnp.asarray(self.detached(x)).devices())
        )

    def is_traced(self, x: Array) -> bool:
        return isinstance(self.detached(x), jax.core.Tracer)

    def is_differentiable(self, x: Array) -> bool:
        return isinstance(x, jax.core.Tracer) and self.is_float(x)

    def detached(self, x: Array) -> Array:
        return lax.stop_gradient(x) if isinstance(x, jax.core.Tracer) else x

    def dense(self, x: Array) -> Array:
        if hasattr(type(x), "todense"):
            raise Unreadable("a sparse array", "Pass its todense().")
        return x

    def require_local(self, x: Array) -> None:
        if not (getattr(x, "is_fully_addressable", True) or x.is_fully_replicated):
            raise Unreadable(
                "a global array that is not fully addressable",
                "Use stateless_update_state under jax.jit, or pass this process's own rows "
                "and then synchronize().",
            )

    def to_host(self, x: Array) -> ndarray:
        if isinstance(x := self.detached(x), jax.core.Tracer):
            raise Unreadable("a traced array, which has no values yet", USE_STATELESS)
        self.require_local(x)
        return plain(np.asarray(x))

    def device(self, x: Array) -> None:
        """JAX moves an uncommitted array to its operands, which also works if they are sharded."""

    def beside(self, x: Array, like: Array) -> Array:
        return x

    def constant(self, values: Any, like: Array, dtype: DType = None) -> Array:
        array = np.asarray(values)
        if array.dtype.kind == "i" and array.size and abs(array).max() >= 1 << 31:
            dtype = dtype or (None if jax.config.jax_enable_x64 else self.float32)
        return jnp.asarray(array, dtype)

    def staged(self, function: Callable[..., Any]) -> Callable[..., Any]:
        jitted: Callable[..., Any] = jax.jit(functools.partial(self.on_whole_arrays, function))
        return jitted

    def on_whole_arrays(self, function: Callable[..., Any], *arrays: Any) -> Any:
        explicit = jax.sharding.AxisType.Explicit
        meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arrays)]
        mesh = next((mesh for mesh in meshes if explicit in mesh.axis_types), None)
        if mesh is None:
            return function(*arrays)
        require_version("jax", "0.7.2", "arrays on a mesh with explicit axes")
        whole = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(function, out_sharding=whole)(*arrays)

    def widest(self, like: Array) -> DType:
        return jax.dtypes.canonicalize_dtype(np.float64)

    def magnitude(self, scratch: Array) -> Array:
        return scratch * jnp.sign(scratch)

    def take(self, table: ndarray | Sequence[float], ids: Array, dtype: DType) -> Array:
        return jnp.take(jnp.asarray(table, dtype), ids, axis=0, mode="clip")

    def _reduced(
        self, arrays: list[Array], axes: Shape, combine: Combine = lax.add, start: int = 0
    ) -> list[Array]:
        """Reduce integer arrays of one shape."""
        return list(_in_one_pass(arrays, axes, combine, start))

    def sum(self, x: Array, axis: Axes = None) -> Array:
        if x.dtype.kind == "i" and x.size > _FEW_VALUES:
            return self._reduced([x], _axes(x, axis))[0]
        return super().sum(x, axis)

    def any(self, mask: Array, axis: Axes = None) -> Array:
        if mask.size <= _FEW_VALUES:
            return super().any(mask, axis)
        if axis is None and mask.shape[-1] <= _SHORT_ROW:
            mask = mask.ravel()
        return _in_one_pass([mask.astype(jnp.int32)], _axes(mask, axis), lax.bitwise_or, 0)[0] != 0

    def row_max(self, x: Array) -> Array:
        top = super().row_max(x)
        # This changes no value. It keeps XLA from writing the maximum out for every entry.
        return jnp.where(top != top, np.nan, top) if self.is_float(x) else top

    def row_argmax(self, x: Array) -> Array:
        if x.shape[-1] <= _SHORT_ROW:
            return super().row_argmax(x)
        # On a CPU `argmax` is not vectorised, and these two reductions are.
        last = x.shape[-1] - 1
        places = jnp.where(x == self.row_max(x)[..., None], self.columns(x), last)
        return self._reduced([places], _axes(x, -1), lax.min, last)[0]

    def sum_of_others(self, scratch: Array, ids: Array) -> Array:
        others = jnp.where(self.columns(scratch) == ids[..., None], 0.0, scratch)
        return _short_row_sum(others) if others.shape[-1] <= _SHORT_ROW else self.row_sum(others)

    def at(self, x: Array, ids: Array) -> Array:
        return jnp.take_along_axis(x, ids, -1, mode="clip")

    def top_ids(self, x: Array, k: int) -> Array:
        return lax.top_k(x, k)[1]

    def inner_products(self, a: Array, b: Array) -> Array:
        return jnp.matmul(a, b.T, precision="highest")

    def fold(self, step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
        return lax.scan(lambda state, item: (step(state, item), None), state, items)[0]

    def within(self, x: Array, bounds: Bounds, weights: Array | None) -> Array | bool:
        arrays = [array for array in (x, weights) if array is not None]
        if active_jit() or any(map(self.is_on_device, arrays)) or not x.size:
            return super().within(x, bounds, weights)
        values, *others = (widened(self.to_host(array)) for array in arrays)
        return NUMPY.within(values, bounds, others[0] if others else None)

    def crosstab(self, a: Array, b: Array, weights: Array | None) -> tuple[Array, ...]:
        if a.size <= _FEW_VALUES or not (weights is None or self.is_bool(weights)):
            return super().crosstab(a, b, weights)
        masks = [both(x, weights).astype(jnp.int32) for x in (a & b, b, a, jnp.ones_like(a))]
        joint, of_b, of_a, everything = self._reduced(masks, (0,))
        return joint, of_b - joint, of_a - joint, everything - of_a - of_b + joint

    def pivot(self, x: Array, weights: Array | None) -> Array:
        if weights is not None:
            return super().pivot(x, weights)
        first = self.wide(x[0])
        return first + self.deviations(x, first).mean(0)

    def deviations(self, x: Array, centre: Array) -> Array:
        return self.difference(x, centre[None, ...])

    def difference(self, a: Array, b: Array) -> Array:
        if jnp.int32 not in (a.dtype, b.dtype):
            return super().difference(a, b)
        (a_high, a_low), (b_high, b_low) = _in_two_parts(a), _in_two_parts(b)
        return (a_high - b_high) + (a_low - b_low)

    def equal(self, a: Array, b: Array) -> Array:
        return a == b if self.is_float(a) == self.is_float(b) else self.difference(a, b) == 0

    def listed(self, x: Array) -> Array:
        return x

    def is_worth_building(self, size: int, samples: int) -> bool:
        return size <= max(128 * samples, 1 << 14)  # Cells need a sort, at which XLA is slow.

    def cell_totals(self, cells: Cells) -> Array:
        """For each of the flat cells, the sum of all that share its place."""
        places = cells.places.ravel()
        group = jnp.searchsorted(jnp.sort(places), places).reshape(cells.places.shape)
        return self.scatter_add(group, cells.amounts, places.size)[group.ravel()]

    def _scattered(self, places: Array, size: int, amounts: Array) -> Array:
        if size <= _FEW_PLACES and amounts.dtype.kind == "i":
            shares = [jnp.where(places == place, amounts, 0) for place in range(size)]
            return jnp.stack(self._reduced(shares, _axes(places, None)))
        return jax.ops.segment_sum(amounts.ravel(), places.ravel(), size, mode="drop")

    def scatter_add(self, places: Array, amounts: Array | None, size: int) -> Array:
        places, amounts = self.cells(places, amounts)
        summed = functools.partial(self._scattered, places, size)
        if amounts is None:
            return summed(jnp.ones_like(places, jnp.int32))
        if self.is_bool(amounts):
            return summed(amounts.astype(jnp.int32))
        if (amounts := self.wide(amounts)).dtype != jnp.float32:
            return summed(amounts)
        # A scatter adds one by one, which float32 does not survive. Leading bits go in integers.
        bits = max(30 - places.size.bit_length(), 1)
        exponent = jnp.frexp(abs(amounts).max())[1]
        table = jnp.zeros(size, jnp.float32)
        for piece in range(1, 2 + (places.size.bit_length() - 4) // bits):
            unit = jnp.ldexp(jnp.float32(1), jnp.maximum(exponent - piece * bits, -126))
            whole = jnp.round(amounts / unit)
            table, amounts = table + summed(whole.astype(jnp.int32)) * unit, amounts - whole * unit
        return table + summed(amounts)

    # For state that is passed through a compiled step.

    def is_in_loop(self, x: Array) -> bool:
        """Whether it is traced for `lax.scan` or the like, whose state cannot change shape."""
        trace = getattr(x, "_trace", None)
        while trace is not None:
            info = getattr(getattr(trace, "frame", None), "debug_info", None)
            if getattr(info, "traced_for", None) in _LOOPS:
                return True
            trace = getattr(trace, "parent_trace", None)
        return False

    def buffered(
        self, words: Array, rows: Sequence[Array], length: int, fold: Callable[..., ndarray]
    ) -> Array:
        """Append float32 rows to a buffer, and have the host's `fold` empty it when it is full.

        `words` begins with how many values wait, one more word, and `length` for each of `rows`.
        """
        on_host = jax.custom_batching.sequential_vmap(functools.partial(_on_host, fold))
        count = rows[0].size
        if count > length or rows[0].dtype != jnp.float32:
            return on_host(words, *rows)
        # It runs at most once. Unlike `lax.cond`, a loop leaves donated words where they are.
        waiting, words = lax.while_loop(
            lambda state: state[0] + count > length,
            lambda state: (_filled(state[0], 0), on_host(state[1])),
            (words[0].astype(jnp.int32), words),
        )
        for index, values in enumerate(rows):
            bits = lax.bitcast_convert_type(values.ravel().astype(jnp.float32), jnp.uint32)
            words = lax.dynamic_update_slice(words, bits, [2 + index * length + waiting])
        return words.at[0].set((waiting + count).astype(words.dtype))


class JointChecks(Jax):
    """For one block of a step: checks it in the passes over memory that measure it.

    Each check is a bit, which is set for the values that break it. The bits are reduced beside the
    next integer array of their shape, and `verdicts` reduces those that met none.
    """

    def __init__(self) -> None:
        super().__init__(jnp)
        self._bits: dict[Shape, Array] = {}
        self._checks = 0

    def check_later(self, is_broken: Array) -> None:
        """Add a check. There can be 31."""
        self._keep(is_broken.astype(jnp.int32) << self._checks)
        self._checks += 1

    def verdicts(self) -> list[Array]:
        """Whether each check holds, in the order in which they were added."""
        found = jnp.int32(0)
        for bits in self._bits.values():
            bits = bits if bits.ndim > 1 and bits.shape[-1] > _SHORT_ROW else bits.ravel()
            # XLA cannot run a plain `lax.reduce` of this kind across CPU devices.
            found |= _in_one_pass([bits], _axes(bits, None), lax.bitwise_or, 0)[0]
        return [found & (1 << check) == 0 for check in range(self._checks)]

    def flat(self, x: Array, has_rows: bool) -> Array:
        found = super().flat(x, has_rows)
        if has_rows or x.shape[1:] != (1,) or x.size <= _FEW_VALUES:
            return found
        # XLA would go on computing in the shape (n, 1), whose sums it does not vectorise on a CPU.
        return lax.optimization_barrier(found)

    def _keep(self, bits: Array) -> None:
        self._bits[bits.shape] = self._bits.get(bits.shape, 0) | bits

    def _reduced(
        self, arrays: list[Array], axes: Shape, combine: Combine = lax.add, start: int = 0
    ) -> list[Array]:
        if (bits := self._bits.pop(arrays[0].shape, None)) is None:
            return super()._reduced(arrays, axes, combine, start)
        starts = [_filled(bits, 0), *(_filled(x, start) for x in arrays)]
        bits, *found = lax.reduce(
            [bits, *arrays], starts, lambda a, b: [a[0] | b[0], *map(combine, a[1:], b[1:])], axes
        )
        self._keep(bits)
        return list(found)

    def fold(self, step: Callable[[Array, Array], Array], state: Array, items: Array) -> Array:
        waiting, self._bits = self._bits, {}  # What is reduced inside a loop cannot leave it.
        found = super().fold(step, state, items)
        self._bits = waiting
        return found


JAX = Jax(jnp)
