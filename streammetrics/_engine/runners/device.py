"""The runner for tensors on an accelerator, which is not waited for until a result is read."""

from collections import Counter
from collections.abc import Sequence

from streammetrics._backends import NUMPY, Array
from streammetrics._engine import blocks
from streammetrics._engine.groups import Measured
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
from streammetrics._inputs.errors import BadValues
from streammetrics._state import statistics

_MOST_VALUES_ON_DEVICE = 1 << 22

_Batch = tuple[tuple[Measured, ...], ...]
"""For each compute group, what it has found in each block of one batch."""


class DeviceRunner(Runner):
    """Measures with the tensors' own library. Each rule gives a verdict in place of an error."""

    always_queues = True

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        # JAX compiles the function for each shape. Other libraries run it as it is.
        self.measure = plan.xp.staged(lambda *inputs: _measured(plan, inputs))

    def new_queue(self, members: Sequence[Member], inputs: Sequence[Array]) -> "DeviceQueue":
        return DeviceQueue(self, members)

    def run(self, members: Sequence[Member], inputs: Sequence[Array]) -> None:
        queue = self.new_queue(members, inputs)
        queue.take(inputs)
        found, errors = queue.totals()
        if found is None:
            raise BadValues.complete(*errors)
        self.plan.fold(targets_of(members), found)


def _measured(plan: Plan, inputs: Sequence[Array]) -> _Batch:
    xp, found = plan.xp, []
    for group in plan.groups:
        batch = group.with_items(xp, group.arranged(xp, inputs))
        samples = blocks.samples_in(xp.block_elements, group.alignment.width)
        indices = blocks.cut(group.layout.positions(batch.p), samples)
        each = [group.measure(xp, batch.at(index).flat(xp, group.layout)) for index in indices]
        found.append(tuple(x for x in each if x is not None))
    return tuple(found)


class DeviceQueue(Queue):
    """Keeps each batch's verdicts and statistics on the device, and fetches them all together."""

    def __init__(self, runner: DeviceRunner, members: Sequence[Member]) -> None:
        self.runner, self.groups = runner, runner.plan.groups
        self.messages = [[str(x.error(rule, members)) for rule in x.rules] for x in self.groups]
        self.batches: list[_Batch] = []
        self.held_values = 0

    def take(self, inputs: Sequence[Array]) -> bool:
        if len(self.batches) >= MOST_QUEUED_BATCHES or self.held_values > _MOST_VALUES_ON_DEVICE:
            return False
        batch = self.runner.measure(*inputs)
        self.held_values += statistics.size(batch)
        self.batches.append(batch)
        return True

    def totals(self) -> Totals:
        accepted, errors = [], Counter[str]()
        for batch in self._fetched():
            if (message := self._first_error(batch)) is not None:
                errors[message] += 1
            else:
                pairs = zip(self.groups, batch, strict=True)
                accepted.append([group.scored(NUMPY, joined(found)) for group, found in pairs])
        return Totals(joined_by_group(accepted), errors)

    def _fetched(self) -> Sequence[_Batch]:
        """The batches as NumPy. Counts that follow from the shapes were never on the device."""
        batches = tuple(self.batches)
        on_device = [x for x in statistics.leaves(batches) if hasattr(x, "shape")]
        fetched = iter(self.runner.plan.xp.fetch(on_device) if on_device else ())
        return statistics.mapped(lambda x: next(fetched) if hasattr(x, "shape") else x, batches)

    def _first_error(self, batch: _Batch) -> str | None:
        for messages, found in zip(self.messages, batch, strict=True):
            for measured in found:
                for message, holds in zip(messages, measured.verdicts, strict=True):
                    if not holds:
                        return message
        return None
