"""`compile()`: a plan's rules and measures, run once on stand-ins to give one fused loop."""

import functools
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._backends.loops.graph import UNROLLED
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
_MOST_SORTED = 32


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

    def __init__(self, plan: Plan, inputs: Sequence[Any]) -> None:
        # Short rows cost more for each entry, so a second thread pays sooner.
        has_short_rows = any(1 < part.alignment.width <= UNROLLED for part in plan.parts)
        self.block_elements = 1 << (19 if has_short_rows else 20)
        outlines = []
        for part in plan.parts:
            arrays = part.arranged(NUMPY, inputs)
            types = tuple(None if x is None else NUMPY.type_name(x) for x in arrays)
            room = 1 << (min(part.size, self.block_elements) - 1).bit_length()
            known = part.layout, tuple(part.rules), tuple(part.measures)
            outlines.append(_Outline(*known, types, part.alignment.width, room))
        self.parts = plan.parts
        self.kernel, self.targets = _traced(tuple(outlines))
        self.shapes = tuple((part.size, part.alignment.width) for part in plan.parts)
        sorts = (x for x in chain(*self.kernel.rows) if x.detail == "top_ids")
        self.sorts_many = any((x.width or 0) > _MOST_SORTED for x in sorts)
        """Then NumPy's vectorised sort beats the loop's heap by more than fusing saves."""
        self.direct = None
        """Where the loop's arrays stand among the inputs, if they need no arranging."""
        if all(part.is_plain and part.weigher is None for part in plan.parts):
            self.direct = [i for x in plan.parts for i in x.source[:3] if inputs[i] is not None]

    def block(self, part: Part, arrays: Sequence[ndarray | None]) -> Statistic:
        """The statistic of one block of one part; None if it must take the plain route."""
        position, kernel = self.parts.index(part), self.kernel
        given = [x.ravel() for x in arrays if x is not None]
        samples = len(given[1]) // (part.alignment.width if part.layout.pred_rows else 1)
        shapes = [(0, width) for _, width in self.shapes]
        shapes[position] = samples, part.alignment.width
        storage = kernel.storage(tuple(shapes), 1)
        before, after = kernel.idle[position]
        if not kernel.run(storage.buffer, storage.sizes, (*before, *given, *after, *storage.lists)):
            return None
        return statistics.mapped(functools.partial(storage.read, position), self.targets[position])


class LoopPile(Pile):
    """The loop adds each batch to a buffer of its own, as its last act."""

    def __init__(self, plan: Plan, members: Members) -> None:
        super().__init__(plan, members)
        fused: Fused = plan.loop
        listed = sum(fused.kernel.needs(fused.shapes)[1])
        room = min(max(_MOST_LISTED_VALUES // (listed + 1), 1), _MOST_BATCHES)
        self.storage = storage = fused.kernel.storage(fused.shapes, room)
        self.run = functools.partial(fused.kernel.run, storage.buffer, storage.sizes)
        self.direct, self.lists = fused.direct, storage.lists

    def take(self, inputs: Sequence[Any]) -> bool:
        arrays = []
        if self.direct is not None:
            for position in self.direct:
                arrays.append(inputs[position].ravel())
        else:
            for part in self.plan.parts:
                arrays += [x.ravel() for x in part.whole(inputs) if x is not None]
        return self.run((*arrays, *self.lists))

    def settled(self) -> tuple[list[Statistic] | None, Counter[str]]:
        found = [
            statistics.mapped(functools.partial(self.storage.read, position), target)
            for position, target in enumerate(self.plan.loop.targets)
        ]
        return found, Counter()
