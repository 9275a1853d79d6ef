"""One compiled function for the loops of a call, and the memory that it writes to.

It sums into scratch space, and only if nothing was declined adds that to its buffer.
"""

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
from streammetrics._backends.loops.graph import BOOL, Node, Unsupported
from streammetrics._backends.loops.primitives import Loop

_MOST_BATCHES = 1 << 12
"""For one buffer. Moments keep their first pivot for that long."""
_kernels: dict[Hashable, "Kernel"] = {}


def kernel_for(loops: Sequence[Loop], may_compile: bool) -> "Kernel":
    """Loops that do the same share one kernel in the whole process."""
    key = tuple((*loop.graph.nodes, *loop.effects) for loop in loops)
    if key not in _kernels:
        if numba.config.DISABLE_JIT or not may_compile:
            raise Unsupported("another compilation")
        _kernels[key] = Kernel(loops)
    return _kernels[key]


def _size(effect: Node) -> int:
    """How many numbers of the buffer it takes."""
    if effect.op in ("list", "decline"):
        return 0
    return int(effect.detail or 1) * (2 if effect.op == "first" else 1)


class Kernel:
    """`run(buffer, sizes, arrays)` takes a batch in, or gives False and changes nothing.

    `buffer` holds the number of batches so far, each loop's number of samples, and then the sums.
    `sizes` holds the length of the scratch space, and each loop's width and capacity in samples.
    `arrays` holds each loop's flat inputs, and then the lists that the loops write to.
    """

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops = loops
        effects = [(i, x) for i, loop in enumerate(loops) for x in loop.effects.values()]
        self.lists = [(i, x) for i, x in effects if x.op == "list"]
        self.offsets, self.size = {}, 1 + len(loops)
        for position, effect in effects:
            self.offsets[position, effect.number] = self.size
            self.size += _size(effect)
        self.offsets |= {(i, x.number): index for index, (i, x) in enumerate(self.lists)}
        empty = [[np.empty(0, dtype) for dtype in loop.arrays] for loop in loops]
        self._idle = [([*chain(*empty[:i])], [*chain(*empty[i + 1 :])]) for i in range(len(loops))]
        """Empty inputs for the loops before and after each one."""
        self.blank = np.zeros(self.size)
        self.blank[[self.offsets[i, x.number] for i, x in effects if x.op == "largest"]] = -math.inf
        self.rows = [[x for x in loop.graph.nodes.values() if x.op == "row"] for loop in loops]

        stored = [dtype for loop in loops for dtype in loop.arrays]
        stored += [np.dtype("u1") if x.dtype == BOOL else x.dtype for _, x in self.lists]
        arrays = [types.Array(numba.from_dtype(dtype), 1, "C", readonly=True) for dtype in stored]
        sizes = types.UniTuple(types.int64, 1 + 2 * len(loops))
        signature = types.boolean(types.float64[::1], sizes, types.BaseTuple.from_types(arrays))
        body = intrinsic(lambda typing, buffer, sizes, arrays: (signature, self._write))
        function = numba.njit(nogil=True)(lambda buffer, sizes, arrays: body(buffer, sizes, arrays))
        # The entry point skips Numba's dispatch on types, which a plan has done already.
        self.run: Callable[..., bool] = function.compile(signature)
        self._function = function  # It owns the machine code.

    def storage(self, widths: Sequence[int], samples: Sequence[int]) -> "Storage":
        """Empty outputs, whose lists have room for so many samples of each loop."""
        lists, capacities = [], [1 << 62] * len(widths)
        for i, effect in self.lists:
            lists.append(np.empty(samples[i] * (widths[i] if effect.width else 1), effect.dtype))
            capacities[i] = samples[i]
        row_space = max([2 * n * len(rows) for n, rows in zip(widths, self.rows, strict=True)])
        return Storage(
            self, self.blank.copy(), (self.size + row_space, *widths, *capacities), lists
        )

    def run_one(self, position: int, storage: "Storage", arrays: Sequence[ndarray]) -> bool:
        """`run`, with samples for only one of the loops."""
        before, after = self._idle[position]
        return self.run(storage.buffer, storage.sizes, (*before, *arrays, *after, *storage.lists))

    def _write(self, context: Any, b: Any, signature: Any, arguments: Any) -> Value:
        """The body of `run`. `b` is the builder of instructions."""
        buffer = context.make_array(signature.args[0])(context, b, arguments[0]).data
        length, *sizes = cgutils.unpack_tuple(b, arguments[1])
        widths, capacities = sizes[: len(self.loops)], sizes[len(self.loops) :]
        pairs = zip(signature.args[2], cgutils.unpack_tuple(b, arguments[2]), strict=True)
        arrays = [context.make_array(kind)(context, b, array) for kind, array in pairs]
        lists = [x.data for x in arrays[len(arrays) - len(self.lists) :]]
        memory = context.nrt.allocate(b, b.mul(length, INDEX(8)))
        cgutils.memset(b, memory, INDEX(8 * self.size), 0)
        scratch = b.bitcast(memory, DOUBLE.as_pointer())
        is_full = b.fcmp_ordered(">=", b.load(buffer), DOUBLE(_MOST_BATCHES))
        declines = cgutils.alloca_once_value(b, b.zext(is_full, FLAG))
        commits: list[Callable[[], None]] = []
        for position, loop in enumerate(self.loops):
            inputs, arrays = arrays[: len(loop.arrays)], arrays[len(loop.arrays) :]
            width = widths[position]
            e = Emitter(context, b, [x.data for x in inputs], (loop.graph.row_width, width))
            count = b.sdiv(inputs[0].nitems, width) if loop.have_rows[0] else inputs[0].nitems
            earlier = b.fptosi(b.load(e.at(buffer, 1 + position)), INDEX)
            overflows = b.icmp_signed(">", b.add(earlier, count), capacities[position])
            e.accumulate(declines, "|", b.zext(overflows, FLAG))
            count = b.select(b.or_(is_full, overflows), INDEX(0), count)
            b.store(b.sitofp(count, DOUBLE), e.at(scratch, 1 + position))
            for index, node in enumerate(self.rows[position]):
                start = b.add(b.mul(width, INDEX(2 * index)), INDEX(self.size))
                e.stored[node.number] = [e.at(scratch, start)]
            effects = list(loop.effects.values())
            writer = LoopWriter(e, effects, count, declines, earlier)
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
    """What a kernel has taken in so far."""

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
        samples, width = int(self.buffer[1 + position]), self.sizes[1 + position]
        shape = (samples, width) if effect.width else (samples,)
        return self.lists[start][: math.prod(shape)].reshape(shape)
