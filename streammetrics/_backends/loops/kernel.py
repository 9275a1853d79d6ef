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

from streammetrics._backends.loops.effects import LoopWriter
from streammetrics._backends.loops.emit import DOUBLE, INDEX, Emitter, Value
from streammetrics._backends.loops.graph import BOOL, Node
from streammetrics._backends.loops.primitives import Loop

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
            writer = LoopWriter(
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
