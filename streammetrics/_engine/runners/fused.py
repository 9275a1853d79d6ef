"""The runner after `compile()`: a plan's rules and measures, fused into one loop by Numba."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammetrics._backends import NUMPY, Array
from streammetrics._backends.loops.graph import UNROLLED, Unsupported
from streammetrics._backends.loops.kernel import Kernel, Storage, kernel_for
from streammetrics._backends.loops.primitives import Loop
from streammetrics._engine import blocks
from streammetrics._engine.groups import ComputeGroup, Measured
from streammetrics._engine.plan import Plan
from streammetrics._engine.recipe import Member
from streammetrics._engine.runners.base import Queue, Totals
from streammetrics._engine.runners.host import HostRunner, in_order
from streammetrics._inputs.samples import Block
from streammetrics._state import statistics

__all__ = ["FusedRunner", "Unsupported"]

_MOST_KERNELS = 8
"""For one configuration. Rows of ever new widths could otherwise compile without end."""
_LIST_CAPACITY = 1 << 16
"""How many values a queue has room for where a measure lists them, as a curve does its scores."""


class _Traced(NamedTuple):
    kernel: Kernel
    outputs: list[Measured | None]
    """Each compute group's findings, with the index of a loop's output in place of each value."""


class FusedRunner(HostRunner):
    """Cuts a batch into blocks as `HostRunner` does, and gives each block to a compiled loop.

    The loop declines a block that breaks a rule or overflows. NumPy then takes that block, which
    is why errors are the same with and without `compile()`.

    Args:
        plan: What to run.
        inputs: A batch. Only its shapes and types are used.
        kernels: The kernels that this configuration uses so far. A new one is added.

    Raises:
        Unsupported: If a loop cannot do all of the plan, or would be slower than NumPy.
    """

    def __init__(self, plan: Plan, inputs: Sequence[Array], kernels: set[Kernel]) -> None:
        # Short rows cost more for each value, so a second thread pays sooner.
        has_short_rows = any(1 < group.alignment.width <= UNROLLED for group in plan.groups)
        self._block_elements = 1 << (19 if has_short_rows else 20)
        super().__init__(plan)
        self.types = [_types(group, inputs) for group in plan.groups]
        self._kernels = kernels
        self._traced: dict[int, _Traced] = {}
        self.traced(max(inputs[position].size for position in self.sized_inputs))

    def _samples_per_block(self, group: ComputeGroup) -> int:
        return blocks.samples_in(self._block_elements, group.alignment.width)

    def traced(self, values: int) -> _Traced:
        """The kernel for blocks of about so many values. Any of them is right for any block.

        The size matters only to a measure that fills a table, such as a confusion matrix. For a
        block much smaller than the table, it is quicker to list the cells that change.
        """
        size = 16  # The next power of 16, so that few sizes are traced.
        while size <= min(values, self._block_elements):
            size *= 16
        if size not in self._traced:
            try:
                self._traced[size] = self._trace(size)
            except Unsupported:
                if not self._traced:
                    raise
                self._traced[size] = next(iter(self._traced.values()))
        return self._traced[size]

    def _trace(self, values: int) -> _Traced:
        """Run each compute group once on stand-ins, which note what is done with them."""
        loops, outputs = [], []
        for group, types in zip(self.plan.groups, self.types, strict=True):
            layout, width = group.layout, group.alignment.width
            if layout.whole_items:
                raise Unsupported("whole items")
            # `values` was rounded up by a factor from 1 to 16, so we expect a quarter of it.
            xp = Loop(width, max(values // width // 4, 1))
            has_rows = layout.true_rows, layout.pred_rows, layout.by_entry, False
            y, p, weights, items = (
                None if dtype is None else xp.input(dtype, rows)
                for dtype, rows in zip(types, has_rows, strict=True)
            )
            block = Block(y, p, weights, items, group.per_item.most_items if group.per_item else 0)
            outputs.append(statistics.mapped(lambda x: x.number, group.measure(xp, block)))
            loops.append(xp)
        kernel = kernel_for(loops, may_compile=len(self._kernels) < _MOST_KERNELS)
        self._kernels.add(kernel)
        return _Traced(kernel, outputs)

    def storage(self, kernel: Kernel, samples: Sequence[int]) -> Storage:
        """Memory for the kernel's outputs, for so many samples of each compute group."""
        return kernel.storage([group.alignment.width for group in self.plan.groups], samples)

    def new_queue(self, members: Sequence[Member], inputs: Sequence[Array]) -> Queue | None:
        if self.values_in(inputs) > self.block_values:
            return None
        return FusedQueue(self, [inputs[position].size for position in self.sized_inputs])

    def measure(self, group: ComputeGroup, block: Block) -> Measured | None:
        index, width = self.plan.groups.index(group), group.alignment.width
        arrays = [x.ravel() for x in block.arrays if x is not None]
        samples = len(arrays[1]) // (width if group.layout.pred_rows else 1)
        kernel, outputs = self.traced(samples * width)
        storage = self.storage(kernel, [samples if x is group else 0 for x in self.plan.groups])
        if kernel.run_one(index, storage, arrays):
            return statistics.mapped(functools.partial(storage.read, index), outputs[index])
        if group.per_item:  # Its sums must have the shape of the loop's, to be joined with them.
            block = block._replace(item_count=group.per_item.most_items)
        return super().measure(group, block)


def _types(group: ComputeGroup, inputs: Sequence[Array]) -> list[str | None]:
    """The type of each array that the group's loop reads."""
    arrays = in_order(group, inputs).arrays[:3]
    types = [None if x is None else NUMPY.type_name(x) for x in arrays]
    return [*types, np.dtype(np.int32).name if group.per_item else None]


class FusedQueue(Queue):
    """The loop adds each batch to a buffer of its own, as its last step."""

    def __init__(self, runner: FusedRunner, first_sizes: Sequence[int]) -> None:
        self.runner, self.groups = runner, runner.plan.groups
        kernel, self.outputs = runner.traced(max(first_sizes))
        capacities = [
            max(size, _LIST_CAPACITY) // group.alignment.width
            for size, group in zip(first_sizes, self.groups, strict=True)
        ]
        self.storage = storage = runner.storage(kernel, capacities)
        self.run = functools.partial(kernel.run, storage.buffer, storage.sizes)
        self.direct: list[int] | None = None
        """The positions of the loop's arrays among the inputs, if raveling is all they need."""
        if all(x.is_plain and x.keyword is None for x in self.groups):
            pairs = zip(self.groups, runner.types, strict=True)
            self.direct = [
                i for x, types in pairs for i, kind in zip(x.input_map, types, strict=False) if kind
            ]

    def take(self, inputs: Sequence[Array]) -> bool:
        if self.runner.values_in(inputs) > self.runner.block_values:
            return False
        arrays = []
        if self.direct is not None:
            for position in self.direct:
                arrays.append(inputs[position].ravel())
        else:
            for group in self.groups:
                arrays += [x.ravel() for x in in_order(group, inputs).arrays if x is not None]
        return self.run((*arrays, *self.storage.lists))

    def totals(self) -> Totals:
        found = [
            statistics.mapped(functools.partial(self.storage.read, index), output)
            for index, output in enumerate(self.outputs)
        ]
        return Totals(found, Counter())
