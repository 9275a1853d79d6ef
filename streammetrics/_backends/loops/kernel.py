"""One compiled function for the loops of a call, and the memory that it writes to.

It sums into scratch space, and only if nothing was declined adds that to its buffer.
"""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import ndarray

from streammetrics._backends.loops.effects import LoopWriter
from streammetrics._backends.loops.emit import DOUBLE, FLAG, INDEX, Emitter, Value
from streammetrics._backends.loops.graph import BOOL, Node
from streammetrics._backends.loops.primitives import Loop

Shapes = tuple[tuple[int, int], ...]
"""Each loop's number of samples, and the width of its rows."""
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
        self.offsets |= {(i, x.number): index for index, (i, x) in enumerate(self.lists)}
        self.needs = functools.lru_cache(maxsize=256)(self._needs)
        empty = [[np.empty(0, dtype) for dtype in loop.arrays] for loop in loops]
        self.idle = [([*chain(*empty[:i])], [*chain(*empty[i + 1 :])]) for i in range(len(loops))]
        """The inputs of the loops before and after each one, for when only that has samples."""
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

    def _needs(self, shapes: Shapes) -> tuple[int, list[int]]:
        """The length of the scratch space, and that of each list for one batch."""
        rows = max(
            2 * width * len(rows) for (_, width), rows in zip(shapes, self.rows, strict=True)
        )
        return self.size + rows, [
            math.prod(shapes[i][: 2 if x.width else 1]) for i, x in self.lists
        ]

    def storage(self, shapes: Shapes, batches: int) -> "Storage":
        scratch, lengths = self.needs(shapes)
        lists = [
            np.empty(batches * n, x.dtype) for n, (_, x) in zip(lengths, self.lists, strict=True)
        ]
        return Storage(self, self.blank.copy(), sum(shapes, (scratch, batches)), lists)

    def _write(self, context: Any, b: Any, signature: Any, arguments: Any) -> Value:
        """The body of `run`. `b` is the builder of instructions."""

        def data(kind: Any, array: Value) -> Value:
            return context.make_array(kind)(context, b, array).data

        buffer = data(signature.args[0], arguments[0])
        length, most_batches, *shapes = cgutils.unpack_tuple(b, arguments[1])
        arrays = list(map(data, signature.args[2], cgutils.unpack_tuple(b, arguments[2])))
        lists = arrays[len(arrays) - len(self.lists) :]
        memory = context.nrt.allocate(b, b.mul(length, INDEX(8)))
        cgutils.memset(b, memory, INDEX(8 * self.size), 0)
        scratch, batches = b.bitcast(memory, DOUBLE.as_pointer()), b.fptosi(b.load(buffer), INDEX)
        is_full = b.icmp_signed(">=", batches, most_batches)
        declines = cgutils.alloca_once_value(b, b.zext(is_full, FLAG))
        commits: list[Callable[[], None]] = []
        for position, loop in enumerate(self.loops):
            count, width = (
                b.select(is_full, INDEX(0), shapes[2 * position]),
                shapes[2 * position + 1],
            )
            e = Emitter(context, b, arrays[: len(loop.arrays)], (loop.graph.row_width, width))
            arrays = arrays[len(loop.arrays) :]
            for index, node in enumerate(self.rows[position]):
                start = b.add(b.mul(width, INDEX(2 * index)), INDEX(self.size))
                e.stored[node.number] = [e.at(scratch, start)]
            effects = list(loop.effects.values())
            writer = LoopWriter(e, effects, count, declines, b.mul(batches, count))
            for effect in effects:
                offset = self.offsets[position, effect.number]
                out = lists[offset] if effect.op == "list" else e.at(scratch, offset)
                writer.place(effect, e.at(buffer, offset), out)
            commits += writer.write()
        is_taken = self._write_commit(e, buffer, scratch, declines, commits)
        context.nrt.free(b, memory)
        return is_taken

    def _write_commit(
        self,
        e: Emitter,
        buffer: Value,
        scratch: Value,
        declines: Value,
        commits: Sequence[Callable[[], None]],
    ) -> Value:
        b = e.b
        b.store(DOUBLE(1), scratch)
        with cgutils.for_range(b, INDEX(self.size)) as each:  # float64 may yet mend an overflow.
            value = b.load(e.at(scratch, each.index))
            is_finite = b.fcmp_ordered("==", b.fsub(value, value), DOUBLE(0))
            e.accumulate(declines, "|", b.zext(b.not_(is_finite), FLAG))
        is_taken = b.icmp_signed("==", b.load(declines), FLAG(0))
        with b.if_then(is_taken):
            with cgutils.for_range(b, INDEX(self.size)) as each:
                e.accumulate(e.at(buffer, each.index), "+", b.load(e.at(scratch, each.index)), ())
            for commit in commits:
                commit()
        return is_taken


class Storage(NamedTuple):
    """What a kernel has taken in, over batches of one size."""

    kernel: Kernel
    buffer: ndarray
    sizes: tuple[int, ...]
    lists: list[ndarray]

    def read(self, position: int, number: int) -> Any:
        """The outcome of one loop's effect."""
        effect = self.kernel.loops[position].effects[number]
        start = self.kernel.offsets[position, number]
        if effect.op != "list":
            return (
                self.buffer[start : start + effect.detail]
                if effect.detail
                else self.buffer.item(start)
            )
        samples, width = self.sizes[2 + 2 * position : 4 + 2 * position]
        shape = (int(self.buffer[0]) * samples, width)[: 2 if effect.width else 1]
        return self.lists[start][: math.prod(shape)].reshape(shape)
