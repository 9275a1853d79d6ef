"""`compile()`: a plan's rules and measures, run once on stand-ins to give one fused loop."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._backends.loops.kernel import Kernel, kernel_for
from streammetrics._backends.loops.primitives import Loop
from streammetrics._engine.piles import Pile
from streammetrics._engine.plan import Members, Part, Plan
from streammetrics._engine.recipe import Measure
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.samples import Samples
from streammetrics._state import statistics
from streammetrics._state.statistics import Statistic

_MOST_BATCHES = 1 << 12
_MOST_LISTED_VALUES = 1 << 16


class _Outline(NamedTuple):
    """All that a part's loop depends on. The number of samples enters only as a power of 2."""

    layout: Layout
    rules: tuple[Rule, ...]
    measures: tuple[Measure, ...]
    types: tuple[Any, ...]
    width: int
    room: int


@functools.lru_cache(maxsize=1024)
def _traced(outlines: tuple[_Outline, ...]) -> tuple[Kernel, list[Statistic]]:
    """The loop, and for each part a statistic whose leaves say where the loop puts its numbers."""
    loops, found = [], []
    for layout, rules, measures, types, width, room in outlines:
        xp = Loop(width)
        has_rows = layout.true_rows, layout.pred_rows, layout.by_entry, False
        arrays = [kind and xp.input(kind, rows) for kind, rows in zip(types, has_rows, strict=True)]
        samples = Samples(xp, layout, arrays, room)
        samples.check(rules)
        found.append(((), samples.count(), *[f(samples, *options) for f, options, _ in measures]))
        loops.append(xp)
    return kernel_for(loops), [statistics.mapped(lambda x: x.number, each) for each in found]


class Fused:
    """The loop of one plan."""

    block_elements = 1 << 20

    def __init__(self, plan: Plan, inputs: Sequence[Any]) -> None:
        outlines = []
        for part in plan.parts:
            arrays = part.arranged(NUMPY, inputs)
            types = tuple(None if x is None else NUMPY.type_name(x) for x in arrays)
            room = 1 << (min(part.size, self.block_elements) - 1).bit_length()
            known = part.layout, tuple(part.rules), tuple(part.measures)
            outlines.append(_Outline(*known, types, part.fit.width, room))
        self.parts = plan.parts
        self.kernel, self.targets = _traced(tuple(outlines))
        self.widths = [part.fit.width for part in plan.parts]
        self.counts = [part.size for part in plan.parts]
        self.direct = None
        """Where the loop's arrays stand among the inputs, if they need no arranging."""
        if all(part.is_plain for part in plan.parts):
            self.direct = [
                i for part in plan.parts for i in part.source[:3] if inputs[i] is not None
            ]

    def block(self, part: Part, arrays: Sequence[ndarray | None]) -> Statistic:
        """The statistic of one block of one part; None if it must take the plain route."""
        position, kernel = self.parts.index(part), self.kernel
        given = [x.ravel() for x in arrays if x is not None]
        counts = [0] * len(self.parts)
        counts[position] = len(given[1]) // (part.fit.width if part.layout.pred_rows else 1)
        storage = kernel.storage(counts, self.widths, 1)
        if not kernel.run(
            storage.buffer, storage.sizes, (*kernel.idle_around(position, given), *storage.lists)
        ):
            return None
        return statistics.mapped(storage.reader(position), self.targets[position])


class LoopPile(Pile):
    """The loop adds each batch to a buffer of its own, as its last act."""

    def __init__(self, plan: Plan, members: Members) -> None:
        super().__init__(plan, members)
        fused: Fused = plan.loop
        listed = fused.kernel.listed_values(fused.counts, fused.widths)
        room = min(max(_MOST_LISTED_VALUES // (listed + 1), 1), _MOST_BATCHES)
        self.storage = fused.kernel.storage(fused.counts, fused.widths, room)
        self.run = functools.partial(fused.kernel.run, self.storage.buffer, self.storage.sizes)
        self.direct, self.lists = fused.direct, self.storage.lists

    def take(self, inputs: Sequence[Any]) -> bool:
        if self.direct is not None:
            arrays = [inputs[i].ravel() for i in self.direct]
        else:
            found = (part.arranged(NUMPY, inputs) for part in self.plan.parts)
            arrays = [np.ravel(x) for some in found for x in some if x is not None]
        return self.run((*arrays, *self.lists))

    def settled(self) -> tuple[list[Statistic] | None, Counter[str]]:
        targets, storage = self.plan.loop.targets, self.storage
        found = [statistics.mapped(storage.reader(i), target) for i, target in enumerate(targets)]
        return found if storage.batches else None, Counter()
