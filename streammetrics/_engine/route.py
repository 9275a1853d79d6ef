"""The one way of a batch: read its signature, measure its blocks, and fold the statistics."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

from numpy import ndarray

from streammetrics._backends import NUMPY, Backend
from streammetrics._backends.numpy_types import PLAIN_TYPES
from streammetrics._engine.blocks import Index, each_block
from streammetrics._engine.piles import CopyPile, DevicePile, Pile, checked
from streammetrics._engine.plan import Members, Part, Plan
from streammetrics._inputs.convert import Masked, for_metrics
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import array_spec
from streammetrics._state import statistics
from streammetrics._state.accumulators import Status
from streammetrics._state.statistics import Statistic
from streammetrics._state.transaction import (
    atomically,
    current_transaction,
    independently,
    on_rollback,
)

_MOST_PLANS = 1024
_MOST_PILES = 32


class Owner(Protocol):
    """A metric or collection whose `update_state` was called."""

    _backlog: "Backlog | None"
    _cache: dict[Any, Any]
    _is_compiled: bool
    _was_just_read: bool

    @property
    def _lock(self) -> Any: ...
    @property
    def _members(self) -> Members: ...
    @property
    def _input_names(self) -> Sequence[str]: ...
    def _blame(self, error: InputError) -> InputError: ...
    def _leave_out(self, errors: Counter[str]) -> None: ...


def update(owner: Owner, inputs: Sequence[Any]) -> None:
    """Give a batch to all of the owner's members or, if one refuses it, to none."""
    xp: Backend = NUMPY
    signature: Any = []
    for x in inputs:
        if type(x) is ndarray and x.dtype in PLAIN_TYPES:
            signature += x.shape, x.dtype
        elif x is None:
            signature.append(None)
        else:
            xp, inputs, signature = _converted(owner, inputs)
            break
    signature, backlog = tuple(signature), owner._backlog
    is_outermost = current_transaction() is None
    if is_outermost and backlog is not None and (pile := backlog.piles.get(signature)) is not None:
        with backlog.lock:
            if backlog.piles and pile.take(inputs):
                return
            backlog.drain()
    if is_outermost:
        with owner._lock:
            _start(owner, xp, inputs, signature, True)
    else:
        _start(owner, xp, inputs, signature, False)


def _start(
    owner: Owner, xp: Backend, inputs: Sequence[Any], signature: Any, is_outermost: bool
) -> None:
    """Take in a batch for which no pile has room."""
    members = owner._members
    plan = _plan(owner, members, xp, inputs, signature)
    # Waiting saves nothing where a read follows every batch, though a device must always wait.
    may_wait = is_outermost and plan.is_small and (xp is not NUMPY or not owner._was_just_read)
    if owner._was_just_read:
        vars(owner)["_was_just_read"] = False
    if not plan.parts or (may_wait and _waits(owner, plan, signature, inputs)):
        return
    if not (plan.is_small and xp is NUMPY):
        atomically(partial(_fold_now, plan, members, inputs))
        return
    found = [_measured(plan, part, members, inputs) for part in plan.parts]
    if is_outermost:
        atomically(partial(plan.fold, members, found))
    else:
        plan.fold(members, found)


def _converted(owner: Owner, inputs: Sequence[Any]) -> tuple[Backend, list[Any], list[Any]]:
    try:
        xp, arrays = for_metrics(inputs, owner._input_names)
    except InputError as error:
        raise owner._blame(error) from None
    signature: list[Any] = []
    for x in arrays:
        if type(x) is ndarray and x.dtype.kind != "U":
            signature += x.shape, x.dtype
        else:
            data = x.values if isinstance(x, Masked) else x
            signature.append(
                None if x is None else (array_spec(xp, x), str(getattr(data, "device", "")))
            )
    return xp, arrays, signature


def _plan(
    owner: Owner, members: Members, xp: Backend, inputs: Sequence[Any], signature: Any
) -> Plan:
    backlog = owner._backlog
    if backlog is not None and backlog.piles:
        schemas: Sequence[Schema] = next(reversed(backlog.piles.values())).plan.schemas
    else:
        schemas = [metric._status.schema for metric, _ in members]
    key = signature, tuple(schemas), owner._is_compiled
    plan: Plan | None = owner._cache.get(key)
    if plan is None:
        plan = Plan(xp, members, inputs, schemas)
        can_fuse = not any(part.layout.whole_items for part in plan.parts)
        if owner._is_compiled and xp is NUMPY and plan.parts and can_fuse:
            from streammetrics._engine import compiled

            if not (fused := compiled.Fused(plan, inputs)).sorts_many:
                plan.loop = fused
                plan.is_small = all(len(x.places(fused)) == 1 for x in plan.parts)
        if xp is NUMPY:
            plan.is_small &= not any(part.needs_items for part in plan.parts)
        else:
            plan.is_small = True
        if len(owner._cache) >= _MOST_PLANS:
            owner._cache.clear()
        owner._cache[key] = plan
    return plan


def _kind_of_pile(plan: Plan) -> type[Pile]:
    if plan.xp is not NUMPY:
        return DevicePile
    if plan.loop is not None:
        from streammetrics._engine.compiled import LoopPile

        return LoopPile
    return CopyPile if CopyPile.suits(plan) else Pile


def _waits(owner: Owner, plan: Plan, signature: Any, inputs: Sequence[Any]) -> bool:
    """Start a pile with this batch, unless a compiled loop declines it."""
    if owner._backlog is None:
        owner._backlog = Backlog(owner)
    backlog = owner._backlog
    pile = _kind_of_pile(plan)(plan, backlog.members)
    with backlog.lock:
        if len(backlog.piles) >= _MOST_PILES:
            backlog.drain()
        if not pile.take(inputs):
            return False
        if not backlog.piles:
            backlog.attach()
        backlog.piles[signature] = pile
        if pile.room < 1:
            backlog.drain()
    return True


def _fold_now(plan: Plan, members: Members, inputs: Sequence[Any]) -> None:
    if plan.xp is not NUMPY:
        pile = DevicePile(plan, members)
        pile.take(inputs)
        found, errors = pile.settled()
        if found is None:
            raise ValueError(*errors)
        plan.fold(members, found)
        return
    for position, part in enumerate(plan.parts):
        found = _block_statistics(plan, part, members, inputs)
        if part.needs_items and (counted := [x for x in found if x is not None]):
            found = [part.finished(NUMPY, statistics.joined(counted))]
        # Holding every block's statistic until the end would take memory by the batch.
        for statistic in found:
            plan.fold(
                members, [statistic if i == position else None for i in range(len(plan.parts))]
            )


def _block_statistics(plan: Plan, part: Part, members: Members, inputs: Sequence[Any]) -> Any:
    arrays = part.arranged(NUMPY, inputs)

    def measure(index: Index) -> Statistic:
        return _measured(
            plan, part, members, inputs, [x if x is None else x[index] for x in arrays]
        )

    return each_block(NUMPY, measure, part.places(plan.loop or NUMPY))


def _measured(
    plan: Plan, part: Part, members: Members, inputs: Sequence[Any], block: Any = None
) -> Statistic:
    """Of one block of NumPy inputs, or of all."""
    if plan.loop is not None and (found := plan.loop.block(part, block or part.whole(inputs))):
        return found
    # If a loop has declined, this says what is wrong, or has the precision that the loop lacked.
    flat = part.block(inputs) if block is None else part.flat(NUMPY, block)
    return checked(part.measure, part, members, inputs, flat)


class Backlog:
    """The piles of one owner. Any look at a member's state drains them first."""

    def __init__(self, owner: Owner) -> None:
        self.members, self.leave_out = owner._members, owner._leave_out
        self.states = [state for metric, _ in self.members for state in metric._declared]
        self.piles: dict[Any, Pile] = {}
        self.lock = owner._lock

    def attach(self) -> None:
        for state in self.states:
            if state.backlog not in (None, self):
                state.backlog.drain()
            state.backlog = self

    def drain(self) -> None:
        with self.lock:
            if self.piles:
                independently(self._fold)
                for state in self.states:  # Reads are faster that way.
                    state.backlog = None

    def discard(self) -> None:
        """For a reset, which keeps only what a string such as "accuracy" has chosen."""
        with self.lock:
            piles, self.piles = self.piles, {}
            for pile in piles.values():
                for (metric, _), schema in zip(self.members, pile.plan.schemas, strict=True):
                    metric._status.add(Status(Schema(choice=schema.choice)))

    def _fold(self) -> None:
        piles = self.piles
        on_rollback(partial(setattr, self, "piles", piles))
        self.piles = {}
        for pile in piles.values():
            found, errors = pile.settled()
            if found is not None:
                pile.plan.fold(self.members, found)
            if errors:
                self.leave_out(errors)
