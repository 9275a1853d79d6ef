"""One compiled function for the loops of a call, and the memory that it writes to.

It sums into scratch space, and only if nothing was declined adds that to its buffer.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from streammetrics._backends.loops.emit import DOUBLE, INDEX, Emitter, Value, ir_type
from streammetrics._backends.loops.graph import BOOL, FLOAT64, UNROLLED, Node
from streammetrics._backends.loops.primitives import Loop

# A scatter does not vectorise, so it waits for a tile of samples whose arithmetic does.
_TILE = 512
_kernels: dict[Hashable, "Kernel"] = {}


def kernel_for(loops: Sequence[Loop]) -> "Kernel":
    key = tuple((*loop.graph.nodes, *loop.effects) for loop in loops)
    if key not in _kernels:
        _kernels[key] = Kernel(loops)
    return _kernels[key]


def _size(effect: Node) -> int:
    """How many numbers of the buffer it takes."""
    if effect.op in ("list", "decline"):
        return 0
    return int(effect.detail or 1) * (2 if effect.op == "first" else 1)


class Kernel:
    """`run(buffer, sizes, arrays)` takes a batch in, or gives False and changes nothing.

    `sizes` holds the length of the scratch space, the most batches, and each loop's samples and
    width. `arrays` holds each loop's inputs, and then the lists that the loops write to.
    """

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops = loops
        effects = [(i, x) for i, loop in enumerate(loops) for x in loop.effects.values()]
        self.lists = [(i, x) for i, x in effects if x.op == "list"]
        self.offsets, self.size = {}, 1  # The first number counts the batches.
        for position, effect in effects:
            self.offsets[position, effect.number] = self.size
            self.size += _size(effect)
        self.blank = np.zeros(self.size)
        self.blank[[self.offsets[i, x.number] for i, x in effects if x.op == "largest"]] = -math.inf
        self.rows = [[x for x in loop.graph.nodes.values() if x.op == "row"] for loop in loops]

        stored = [dtype for loop in loops for dtype in loop.arrays]
        stored += [np.dtype("u1") if x.dtype == BOOL else x.dtype for _, x in self.lists]
        arrays = [types.Array(numba.from_dtype(dtype), 1, "C", readonly=True) for dtype in stored]
        sizes = types.UniTuple(types.int64, 2 + 2 * len(loops))
        signature = types.boolean(types.float64[::1], sizes, types.BaseTuple.from_types(arrays))
        body = intrinsic(lambda typing, buffer, sizes, arrays: (signature, self._write))
        function = numba.njit(nogil=True)(lambda buffer, sizes, arrays: body(buffer, sizes, arrays))
        # The entry point skips Numba's dispatch on types, which a plan has done already.
        self.run: Callable[..., bool] = function.compile(signature)
        self._owner = function

    def listed_values(self, counts: Sequence[int], widths: Sequence[int]) -> int:
        return sum(self._list_sizes(counts, widths))

    def _list_sizes(self, counts: Sequence[int], widths: Sequence[int]) -> list[int]:
        return [counts[i] * (widths[i] if x.width else 1) for i, x in self.lists]

    def storage(self, counts: Sequence[int], widths: Sequence[int], batches: int) -> "Storage":
        scratch = self.size + max(
            2 * width * len(rows) for width, rows in zip(widths, self.rows, strict=True)
        )
        sizes = (scratch, batches, *(n for pair in zip(counts, widths, strict=True) for n in pair))
        pairs = zip(self._list_sizes(counts, widths), self.lists, strict=True)
        return Storage(self, sizes, [np.empty(batches * size, x.dtype) for size, (_, x) in pairs])

    def idle_around(self, position: int, given: Sequence[ndarray]) -> list[ndarray]:
        """The inputs of all loops, where only one has samples."""
        idle = [[np.empty(0, dtype) for dtype in loop.arrays] for loop in self.loops]
        return [x for i, arrays in enumerate(idle) for x in (given if i == position else arrays)]

    def _write(self, context: Any, b: Any, signature: Any, arguments: Any) -> Value:
        def data(kind: Any, array: Value) -> Value:
            return context.make_array(kind)(context, b, array).data

        buffer = data(signature.args[0], arguments[0])
        length, most_batches, *sizes = cgutils.unpack_tuple(b, arguments[1])
        arrays = list(map(data, signature.args[2], cgutils.unpack_tuple(b, arguments[2])))
        memory = context.nrt.allocate(b, b.mul(length, INDEX(8)))
        cgutils.memset(b, memory, INDEX(8 * self.size), 0)
        scratch, batches = b.bitcast(memory, DOUBLE.as_pointer()), b.fptosi(b.load(buffer), INDEX)
        is_full = b.icmp_signed(">=", batches, most_batches)
        declines = cgutils.alloca_once_value(b, b.zext(is_full, ir.IntType(32)))
        lists = dict(
            zip(
                ((i, x.number) for i, x in self.lists),
                arrays[len(arrays) - len(self.lists) :],
                strict=True,
            )
        )
        commits: list[Callable[[], None]] = []
        for position, loop in enumerate(self.loops):
            count, width = b.select(is_full, INDEX(0), sizes[2 * position]), sizes[2 * position + 1]
            e = Emitter(context, b, arrays[: len(loop.arrays)], (loop.graph.row_width, width))
            arrays = arrays[len(loop.arrays) :]
            for index, node in enumerate(self.rows[position]):
                e.stored[node.number] = [
                    e.at(scratch, b.add(b.mul(width, INDEX(2 * index)), INDEX(self.size)))
                ]
            writer = _LoopWriter(
                e, list(loop.effects.values()), count, declines, b.mul(batches, count)
            )
            for effect in loop.effects.values():
                offset = self.offsets[position, effect.number]
                writer.place(
                    effect,
                    e.at(buffer, offset),
                    lists.get((position, effect.number), e.at(scratch, offset)),
                )
            commits += writer.write()
        b.store(DOUBLE(1), scratch)
        with cgutils.for_range(b, INDEX(self.size)) as each:  # float64 may yet mend an overflow.
            value = b.load(e.at(scratch, each.index))
            is_finite = b.fcmp_ordered("==", b.fsub(value, value), DOUBLE(0))
            e.accumulate(declines, "|", b.zext(b.not_(is_finite), ir.IntType(32)))
        is_taken = b.icmp_signed("==", b.load(declines), ir.IntType(32)(0))
        with b.if_then(is_taken):
            with cgutils.for_range(b, INDEX(self.size)) as each:
                e.accumulate(e.at(buffer, each.index), "+", b.load(e.at(scratch, each.index)), ())
            for commit in commits:
                commit()
        context.nrt.free(b, memory)
        return is_taken


class _LoopWriter:
    """The loop over one part's samples, and what each effect does before, in and after it."""

    def __init__(
        self, e: Emitter, effects: list[Node], count: Value, declines: Value, first: Value
    ) -> None:
        self.e, self.b, self.effects, self.count = e, e.b, effects, count
        self.declines, self.first_listed = declines, first
        self.kept: dict[int, Value] = {}
        """Each effect's place in the buffer."""
        self.out: dict[int, Value] = {}
        """Each effect's place in the scratch space, or its list."""
        self.locals: dict[int, list[Value]] = {}
        """Running sums that stay in registers, or the tile that waits for a scatter."""

    def place(self, effect: Node, kept: Value, out: Value) -> None:
        e, number = self.e, effect.number
        self.kept[number], self.out[number] = kept, out
        if effect.op == "sum" and (effect.width or 1) <= UNROLLED:
            self.locals[number] = [
                e.variable(ir_type(effect.dtype)(0)) for _ in range(effect.width or 1)
            ]
        elif effect.op == "largest":
            self.locals[number] = [e.variable(INDEX(np.iinfo(np.int64).min))]
        elif effect.op == "scatter" and not effect.width:
            self.locals[number] = [
                cgutils.alloca_once(self.b, ir_type(x.dtype), _TILE) for x in effect.inputs
            ]
        elif effect.op == "count":
            self.b.store(self.b.sitofp(self.count, DOUBLE), out)
        elif effect.op == "first":
            self._find_first(effect, kept, out)
            e.stored[number] = [kept, out]

    def _find_first(self, effect: Node, kept: Value, out: Value) -> None:
        """The first value of each column that counts, unless an earlier batch gave one."""
        e, b, width = self.e, self.b, effect.width or 1
        with cgutils.for_range(b, INDEX(width)) as column:
            flag = b.add(column.index, INDEX(width))
            is_known = b.fcmp_ordered("!=", b.load(e.at(kept, flag)), DOUBLE(0))
            with (
                cgutils.for_range(b, b.select(is_known, INDEX(0), self.count)) as sample,
                e.of_sample(sample.index),
            ):
                value, counts = (e.value(x, column.index, {}) for x in effect.inputs)
                with b.if_then(counts):
                    b.store(value, e.at(out, column.index))
                    b.store(DOUBLE(1), e.at(out, flag))
                    sample.do_break()

    def write(self) -> list[Callable[[], None]]:
        """Returns what remains to be done if the batch is taken."""
        e, b = self.e, self.b
        effects = [x for x in self.effects if x.op not in ("count", "first")]
        tiled = [x for x in effects if x.op == "scatter" and not x.width]
        tile = INDEX(_TILE if tiled else 1 << 40)
        with cgutils.for_range_slice(b, INDEX(0), self.count, tile) as (start, _):
            left = b.sub(self.count, start)
            length = b.select(b.icmp_signed("<", left, tile), left, tile)
            with (
                cgutils.for_range(b, length) as each,
                e.of_sample(b.add(start, each.index, flags=["nsw"])),
            ):
                inputs = [x for effect in effects for x in effect.inputs]
                e.reduce_rows(inputs)
                e.prepare(inputs)
                for width, is_scatter in dict.fromkeys(
                    (x.width, x.op == "scatter") for x in effects
                ):
                    group = [
                        x for x in effects if (x.width, x.op == "scatter") == (width, is_scatter)
                    ]
                    for position, memo in e.entries(width):
                        for effect in group:
                            values = [e.value(x, position, memo) for x in effect.inputs]
                            self._apply(effect, values, each.index, position)
            if tiled:
                with cgutils.for_range(b, length) as each:
                    for effect in tiled:
                        place, amount = (
                            b.load(e.at(x, each.index)) for x in self.locals[effect.number]
                        )
                        is_fixed = effect.inputs[1].op == "constant"
                        self._scatter(
                            effect, place, DOUBLE(effect.inputs[1].detail) if is_fixed else amount
                        )
        for effect in (x for x in effects if x.op == "sum"):
            for position, total in enumerate(self.locals.get(effect.number, ())):
                b.store(
                    e.cast(b.load(total), effect.dtype, FLOAT64),
                    e.at(self.out[effect.number], position),
                )
        return [lambda x=x: self._keep_largest(x) for x in effects if x.op == "largest"]  # type: ignore[misc]

    def _apply(self, effect: Node, values: list[Value], in_tile: Value, position: Value) -> None:
        e, b, own, out = self.e, self.b, self.locals.get(effect.number), self.out[effect.number]
        if effect.op == "decline":
            e.accumulate(self.declines, "|", b.zext(values[0], ir.IntType(32)))
        elif effect.op == "list":
            index = b.add(self.first_listed, e.sample)
            index = b.add(b.mul(index, e.length(effect.width)), position) if effect.width else index
            b.store(
                b.zext(values[0], ir.IntType(8)) if effect.dtype == BOOL else values[0],
                e.at(out, index),
            )
        elif effect.op == "scatter" and own:
            for value, tile in zip(values, own, strict=True):
                b.store(value, e.at(tile, in_tile))
        elif effect.op == "scatter":
            self._scatter(effect, *values)
        elif own:
            e.accumulate(own[position.constant], "+" if effect.op == "sum" else ">", values[0])
        else:
            e.accumulate(e.at(out, position), "+", e.cast(values[0], effect.dtype, FLOAT64), ())

    def _scatter(self, effect: Node, place: Value, amount: Value) -> None:
        self.e.accumulate(
            self.e.at(self.out[effect.number], self.b.sext(place, INDEX)), "+", amount, ()
        )

    def _keep_largest(self, effect: Node) -> None:
        b, bits = self.b, self.b.load(self.locals[effect.number][0])
        bits = b.xor(bits, b.and_(b.ashr(bits, INDEX(63)), INDEX((1 << 63) - 1)))
        self.e.accumulate(self.kept[effect.number], ">", b.bitcast(bits, DOUBLE))


class Storage:
    """What a kernel has taken in, over batches of one size."""

    def __init__(self, kernel: Kernel, sizes: tuple[int, ...], lists: list[ndarray]) -> None:
        self.kernel, self.lists = kernel, tuple(lists)
        self.buffer, self.sizes = kernel.blank.copy(), sizes

    @property
    def batches(self) -> int:
        return int(self.buffer[0])

    def reader(self, position: int) -> Callable[[int], Any]:
        """From the number of one loop's effect to its outcome."""
        kernel, (count, width) = self.kernel, self.sizes[2 + 2 * position : 4 + 2 * position]

        def read(number: int) -> Any:
            effect = kernel.loops[position].effects[number]
            if effect.op == "list":
                whole = self.lists[
                    [(i, x.number) for i, x in kernel.lists].index((position, number))
                ]
                shape = (self.batches * count, width) if effect.width else (self.batches * count,)
                return whole[: math.prod(shape)].reshape(shape)
            start = kernel.offsets[position, number]
            return (
                self.buffer[start : start + effect.detail]
                if effect.detail
                else self.buffer.item(start)
            )

        return read
