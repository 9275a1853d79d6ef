"""What every runner offers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streammetrics._backends import Array
from streammetrics._engine.groups import Measured
from streammetrics._engine.plan import Plan
from streammetrics._engine.recipe import Member
from streammetrics._state import statistics

MOST_QUEUED_BATCHES = 256


class Totals(NamedTuple):
    """All that a queue holds, in the form that `Plan.fold` takes."""

    found: Sequence[Measured | None] | None
    """An entry for each compute group. It is None if every batch was left out."""
    errors: Counter[str]
    """The messages for batches that were left out, and how many batches had each."""


class Queue:
    """Batches of one plan that have been taken in, and wait to be folded together."""

    def take(self, inputs: Sequence[Array]) -> bool:
        """Keep a batch, or return False and keep nothing of it.

        False means that the queue is full, or that the batch is too large or breaks a rule. The
        batch is kept in one last step, so that an interrupt leaves all of it or none.
        """
        raise NotImplementedError

    def totals(self) -> Totals:
        raise NotImplementedError


class Runner:
    """Carries out one plan. Like the plan, it holds no metric and no values."""

    always_queues = False
    """Whether a batch should wait in a queue even if a result is read after every batch."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def new_queue(self, members: Sequence[Member], inputs: Sequence[Array]) -> Queue | None:
        """An empty queue for batches like this one. None if they are too large to wait."""
        raise NotImplementedError

    def run(self, members: Sequence[Member], inputs: Sequence[Array]) -> None:
        """Check, measure and fold a batch now. Call it inside a transaction."""
        raise NotImplementedError


def joined(found: Sequence[Measured | None]) -> Measured | None:
    """What one compute group has found in several blocks or batches, as if they were one."""
    present = [x for x in found if x is not None]
    if len(present) < 2:
        return present[0] if present else None
    by_measure = zip(*(x.statistics for x in present), strict=True)
    return Measured((), sum(x.counted for x in present), tuple(map(statistics.joined, by_measure)))


def joined_by_group(batches: Sequence[Sequence[Measured | None]]) -> list[Measured | None] | None:
    """`joined` for batches that each have an entry for every compute group."""
    return [joined(found) for found in zip(*batches, strict=True)] if batches else None
