"""The runner for NumPy arrays, which tensors on a CPU are read as."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from streammetrics._backends import NUMPY, Array
from streammetrics._backends.numpy_types import widened
from streammetrics._engine import blocks
from streammetrics._engine.blocks import in_safe_precision
from streammetrics._engine.groups import ComputeGroup, Measured
from streammetrics._engine.plan import Plan, targets_of
from streammetrics._engine.recipe import Member
from streammetrics._engine.runners.base import (
    MOST_QUEUED_BATCHES,
    Queue,
    Runner,
    Totals,
    joined,
    joined_by_group,
)
from streammetrics._inputs.rules import BrokenRule
from streammetrics._inputs.samples import Block, Samples
from streammetrics._state import statistics

_SMALL_BATCH = 1 << 13
"""Up to this many values, copying a batch costs less than the NumPy calls that measure it."""
_MOST_QUEUED_VALUES = 1 << 17
_BATCH_OVERHEAD = _MOST_QUEUED_VALUES // MOST_QUEUED_BATCHES
"""Each batch counts as this many more values, which bounds the number of tiny ones in a queue."""


class HostRunner(Runner):
    """Measures a batch in blocks that stay in the cache, on several threads if it is large."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.sized_inputs = [_largest_input(group) for group in plan.groups]
        """The positions of the inputs that tell how many values a batch has."""
        self.block_samples = {group: self._samples_per_block(group) for group in plan.groups}
        sizes = [n * group.alignment.width for group, n in self.block_samples.items()]
        self.block_values = min(sizes, default=0)
        """A batch with no more values than this is a single block."""
        if any(group.per_item for group in plan.groups):
            self.block_values = 0  # Even a small batch may have too many items.

    def _samples_per_block(self, group: ComputeGroup) -> int:
        return blocks.samples_on_host(group.alignment, group.spec)

    def values_in(self, inputs: Sequence[Array]) -> int:
        values = 0
        for position in self.sized_inputs:
            values += inputs[position].size
        return values

    def new_queue(self, members: Sequence[Member], inputs: Sequence[Array]) -> Queue | None:
        return HostQueue(self) if self.values_in(inputs) <= self.block_values else None

    def run(self, members: Sequence[Member], inputs: Sequence[Array]) -> None:
        plan, targets = self.plan, targets_of(members)
        found: list[Measured | None] = []
        try:
            if self.values_in(inputs) <= self.block_values:
                for group in plan.groups:
                    found.append(self.measure(group, in_order(group, inputs)))
                plan.fold(targets, found)
                return
            for group in plan.groups:
                each = self._each_block(group, group.arranged(NUMPY, inputs))
                for measured in _joined_while_small(each):
                    plan.fold(targets, [measured if x is group else None for x in plan.groups])
        except BrokenRule as broken:
            raise group.error(broken.args[0], members, inputs) from None

    def measure(self, group: ComputeGroup, block: Block) -> Measured | None:
        """Check and measure one block, whose samples are in order but may lie along many axes."""
        return in_safe_precision(group.measure, NUMPY, block.flat(NUMPY, group.layout))

    def _each_block(self, group: ComputeGroup, batch: Block) -> Iterator[Measured | None]:
        if group.per_item is None:
            yield from self._in_threads(group, batch)
            return
        items = len(batch.p) if group.per_item.has_item_axis and batch.p.ndim else 1
        for start in range(0, items, step := group.per_item.most_items):
            some = batch if items == 1 else batch.at((slice(start, start + step),))
            sums = None
            for measured in self._in_threads(group, group.with_items(NUMPY, some)):
                sums = joined([sums, measured])
            yield group.scored(NUMPY, sums)

    def _in_threads(self, group: ComputeGroup, batch: Block) -> Iterator[Measured | None]:
        indices = blocks.cut(group.layout.positions(batch.p), self.block_samples[group])
        return blocks.each_block(NUMPY, lambda i: self.measure(group, batch.at(i)), indices)


def _joined_while_small(found: Iterator[Measured | None]) -> Iterator[Measured | None]:
    """Join the findings of blocks, since each fold takes time.

    Large ones, such as a curve's scores, are passed on at once, to bound the memory.
    """
    held: list[Measured | None] = []
    size = 0
    for measured in found:
        held.append(measured)
        size += statistics.size(measured)
        if size > _SMALL_BATCH:
            yield joined(held)
            held, size = [], 0
    yield joined(held)


def _largest_input(group: ComputeGroup) -> int:
    if group.keyword is not None:
        return group.keyword.position
    has_only_label_rows = group.layout.true_rows and not group.layout.pred_rows
    return group.input_map.y if has_only_label_rows else group.input_map.p


def in_order(group: ComputeGroup, inputs: Sequence[Array]) -> Block:
    """`group.arranged`, which is skipped if flattening the inputs would give the same samples."""
    # With `by_entry`, each entry of a row has a weight, and the weights need the rows' shape.
    if not group.is_plain or group.layout.by_entry:
        return group.arranged(NUMPY, inputs)
    return Block(*group.arguments(NUMPY, inputs))


class HostQueue(Queue):
    """Keeps a copy of a small batch, to measure many at once, or the statistics of a larger one.

    Either is checked at once. A bad batch is turned away, so that its own update raises.
    """

    def __init__(self, runner: HostRunner) -> None:
        self.runner, self.groups = runner, runner.plan.groups
        self.copiers = [_Copier(group) for group in self.groups]
        can_copy = not any(group.layout.whole_items for group in self.groups)
        self.most_copied = _SMALL_BATCH if can_copy else 0
        self.copies: list[list[_Copy]] = []
        self.measured: list[list[Measured | None]] = []
        self.held_values = 0.0
        self.held_per_value: float | None = None
        """The size of a batch's statistics for each of its values, judging by the first batch."""

    def take(self, inputs: Sequence[Array]) -> bool:
        values = self.runner.values_in(inputs)
        if self.held_values > _MOST_QUEUED_VALUES or values > self.runner.block_values:
            return False
        try:
            if values <= self.most_copied:
                self.held_values += values + _BATCH_OVERHEAD
                self.copies.append([copier.checked_copy(inputs) for copier in self.copiers])
                return True
            found = [self.runner.measure(x, in_order(x, inputs)) for x in self.groups]
        except BrokenRule:
            return False
        if self.held_per_value is None:
            self.held_per_value = statistics.size(tuple(found)) / values
        self.held_values += self.held_per_value * values + _BATCH_OVERHEAD
        self.measured.append(found)
        return True

    def totals(self) -> Totals:
        batches = list(self.measured)
        if self.copies:
            by_group = zip(self.copiers, zip(*self.copies, strict=True), strict=True)
            batches.append([copier.measure(copies) for copier, copies in by_group])
        return Totals(joined_by_group(batches), Counter())


_Copy = tuple[bytes, bytes, bytes]
"""The labels, predictions and weights of a batch. Bytes are the quickest to copy and to join."""


class _Copier:
    """Checks and copies the small batches of one compute group, and later measures them all."""

    def __init__(self, group: ComputeGroup) -> None:
        self.group, layout = group, group.layout
        self.is_direct = group.is_plain and not layout.by_entry
        self.types: list[np.dtype[np.generic] | None] = []
        is_simple = not (layout.ignored or layout.pads_negative)
        # A rule with `of` bounds a derived quantity, and one with `provided` has a condition.
        is_simple &= all(rule.of is None and rule.provided is None for rule in group.rules)
        places = {"y_true": 0, "sample_weight": 2}
        self.bounds = [(places.get(x.argument, 1), x.bounds) for x in group.rules]
        self.has_only_bounds = is_simple
        """Whether a batch is sure to be right if each of its arrays lies within `bounds`."""

    def checked_copy(self, inputs: Sequence[Array]) -> _Copy:
        group = self.group
        if self.is_direct:
            arrays = y, p, weights = group.arguments(NUMPY, inputs)
        else:
            arrays = y, p, weights = group.arranged(NUMPY, inputs)[:3]
        if self.has_only_bounds:
            for place, bounds in self.bounds:
                if not NUMPY.within(widened(arrays[place]), bounds, None):
                    self._check(Block(*arrays))  # The offending values may all have weight 0.
                    break
        else:
            self._check(Block(*arrays))
        if not self.types:
            self.types = [None if x is None else x.dtype for x in arrays]
        return y.tobytes(), p.tobytes(), b"" if weights is None else weights.tobytes()

    @np.errstate(all="ignore")
    def _check(self, block: Block) -> None:
        layout = self.group.layout
        Samples(NUMPY, layout, block.flat(NUMPY, layout)).check(self.group.rules)

    def measure(self, copies: Sequence[_Copy]) -> Measured | None:
        layout, width = self.group.layout, self.group.alignment.width
        has_rows = layout.true_rows, layout.pred_rows, layout.by_entry
        arrays: list[Array] = []
        for pieces, dtype, rows in zip(
            zip(*copies, strict=True), self.types, has_rows, strict=True
        ):
            shape = (-1, width) if rows else (-1,)
            array = None if dtype is None else np.frombuffer(b"".join(pieces), dtype).reshape(shape)
            arrays.append(array)
        measure = partial(self.group.measure, is_checked=True)
        return in_safe_precision(measure, NUMPY, Block(*arrays).flat(NUMPY, layout))
