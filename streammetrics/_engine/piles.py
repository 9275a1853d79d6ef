"""Statistics of one plan that wait to be folded, which saves time on the host and on a device."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from streammetrics._backends import NUMPY, Backend
from streammetrics._engine.blocks import in_safe_precision
from streammetrics._engine.plan import Members, Part, Plan
from streammetrics._inputs.rules import BrokenRule
from streammetrics._state import statistics
from streammetrics._state.statistics import Statistic

T = TypeVar("T")

_TINY = 1 << 11
_MOST_BATCHES = 256
_MOST_VALUES = 1 << 15
_MOST_VALUES_ON_DEVICE = 1 << 22


def checked(
    step: Callable[..., T], part: Part, members: Members, inputs: Sequence[Any], block: Any
) -> T:
    """`step` of a flat NumPy block of `inputs`, which raises the user's error for a broken rule."""
    try:
        return in_safe_precision(step, NUMPY, block)
    except BrokenRule as broken:
        raise part.error(members, broken.args[0], inputs) from None


def measured_on_device(xp: Backend, plan: Plan, inputs: Sequence[Any]) -> list[list[Statistic]]:
    """For each part, a statistic for each block."""
    found = []
    for part in plan.parts:
        arrays = part.arranged(xp, inputs)
        blocks = [
            part.measure(xp, part.flat(xp, [x if x is None else x[index] for x in arrays]))
            for index in part.places(xp)
        ]
        found.append(blocks)
    return found


class Pile:
    """Of small NumPy batches."""

    most_values = _MOST_VALUES

    def __init__(self, plan: Plan, members: Members) -> None:
        self.plan, self.members = plan, members
        self.entries: list[Any] = []
        self.room = 1

    def take(self, inputs: Sequence[Any]) -> bool:
        """False if the batch must go another way. An interrupt leaves all of it or none."""
        if len(self.entries) >= self.room:
            return False
        entry = self._measured(inputs)
        if not self.entries:
            size = sum(math.prod(getattr(x, "shape", ())) for x in statistics.leaves(entry))
            self.room = min(self.most_values // (size + 1), _MOST_BATCHES)
        self.entries.append(entry)
        return True

    def _measured(self, inputs: Sequence[Any]) -> Any:
        parts, members = self.plan.parts, self.members
        return tuple([checked(x.measure, x, members, inputs, x.block(inputs)) for x in parts])

    def settled(self) -> tuple[list[Statistic] | None, Counter[str]]:
        """A statistic for each part, if any batch was taken; and the errors of those left out."""
        return _joined(self.entries), Counter()


class CopyPile(Pile):
    """Of tiny NumPy batches, which are checked at once and measured together."""

    most_values = 1 << 16

    @staticmethod
    def suits(plan: Plan) -> bool:
        """A copy pays for itself sooner if it saves the calls of several measures."""
        return all(
            x.size * x.alignment.width <= _TINY * min(len(x.measures), 2) for x in plan.parts
        )

    def _measured(self, inputs: Sequence[Any]) -> Any:
        copies = []
        for part in self.plan.parts:
            y, p, weights, _ = block = part.block(inputs)
            if part.rules:
                checked(part.check, part, self.members, inputs, block)
            copies.append(
                (y.copy(), p.copy(), weights if weights is None else weights.copy(), None)
            )
        return tuple(copies)

    def settled(self) -> tuple[list[Statistic] | None, Counter[str]]:
        found = []
        for part, blocks in zip(self.plan.parts, zip(*self.entries, strict=True), strict=True):
            arrays = part.flat(
                NUMPY, [statistics.concatenated(x) for x in zip(*blocks, strict=True)]
            )
            found.append(in_safe_precision(partial(part.measure, is_checked=True), NUMPY, arrays))
        return found, Counter()


class DevicePile(Pile):
    """Of batches on an accelerator, which is not asked for anything until all are fetched."""

    most_values = _MOST_VALUES_ON_DEVICE

    def _measured(self, inputs: Sequence[Any]) -> Any:
        plan = self.plan
        if plan.loop is None:
            plan.loop = plan.xp.staged(lambda *arrays: measured_on_device(plan.xp, plan, arrays))
        return tuple(map(tuple, plan.loop(*inputs)))

    def settled(self) -> tuple[list[Statistic] | None, Counter[str]]:
        accepted, errors = [], Counter[str]()
        for entry in self._fetched():
            if (error := self._error_of(entry)) is not None:
                errors[error] += 1
            else:
                whole = zip(self.plan.parts, map(statistics.joined, entry), strict=True)
                accepted.append([part.finished(NUMPY, statistic) for part, statistic in whole])
        return _joined(accepted), errors

    def _fetched(self) -> Statistic:
        """The entries as NumPy. Counts that follow from shapes were never on the device."""
        entries = tuple(self.entries)
        on_device = [x for x in statistics.leaves(entries) if hasattr(x, "shape")]
        fetched = iter(self.plan.xp.fetch(on_device) if on_device else ())
        return statistics.mapped(lambda x: next(fetched) if hasattr(x, "shape") else x, entries)

    def _error_of(self, entry: Statistic) -> str | None:
        """For the first rule that a batch breaks."""
        for part, blocks in zip(self.plan.parts, entry, strict=True):
            for verdicts, *_ in blocks:
                for rule, holds in zip(part.rules, verdicts, strict=True):
                    if not holds:
                        return str(part.error(self.members, rule, None))
        return None


def _joined(entries: Sequence[Sequence[Statistic]]) -> list[Statistic] | None:
    by_part = ([x for x in column if x is not None] for column in zip(*entries, strict=True))
    return [statistics.joined(found) if found else None for found in by_part] if entries else None
