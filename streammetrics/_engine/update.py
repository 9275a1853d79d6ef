"""The way of a batch: find the runner for its signature, then queue it or fold it at once."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

from numpy import ndarray

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._backends.cpu_views import VIEWERS
from streammetrics._backends.numpy_types import PLAIN_TYPES
from streammetrics._engine.plan import Plan, targets_of
from streammetrics._engine.recipe import Member
from streammetrics._engine.runners.base import Runner
from streammetrics._engine.runners.device import DeviceRunner
from streammetrics._engine.runners.host import HostRunner
from streammetrics._engine.signatures import ABSENT, BySignature, Signature, signature_of
from streammetrics._engine.stream import HasState, nested_streams
from streammetrics._inputs.convert import for_metrics
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.ragged import padded_rows
from streammetrics._inputs.schema import Schema
from streammetrics._state.transaction import atomically, current_transaction

_MOST_QUEUES = 16


class Owner(HasState, Protocol):
    """The metric or collection whose `update_state` was called."""

    _cache: dict[Hashable, Any]
    _is_compiled: bool

    @property
    def _members(self) -> Sequence[Member]: ...
    @property
    def _input_names(self) -> Sequence[str]: ...


def update(owner: Owner, given: Sequence[object]) -> None:
    """Give a batch to all of the owner's members or, if one refuses it, to none."""
    # Most batches are plain arrays or CPU tensors that can join the queue of earlier ones. Python's
    # own overhead is then most of the cost, so that case is written out here, without calls.
    xp: Backend = NUMPY
    inputs: list[Array] = []
    signature: Signature = ()
    for x in given:
        if x is None:
            signature += ABSENT
        elif (type(x) is ndarray and x.dtype in PLAIN_TYPES) or (
            x := VIEWERS[type(x)](x)  # It gives None for a type that it does not know.
        ) is not None:
            signature += x.shape, x.dtype
        else:
            xp, inputs = _converted(owner, given)
            signature = signature_of(xp, inputs)
            break
        inputs.append(x)
    stream = owner._stream
    if current_transaction() is not None:
        # A wrapper or a user's metric is calling, under its own lock. It may yet undo the batch,
        # so nothing may wait in a queue.
        members = owner._members
        atomically(partial(_runner(owner, members, xp, inputs, signature).run, members, inputs))
        return
    with stream.lock:
        # First, the queue that earlier batches of this kind have opened.
        if stream.queues:
            known = stream.runners.entries.get(signature) or stream.runners.get(signature)
            queue = stream.queues.get(known)  # type: ignore[arg-type]
            if queue is not None:
                if queue.take(inputs):
                    return
                stream.flush()
        # Second, a new queue.
        members = owner._members
        runner = _runner(owner, members, xp, inputs, signature)
        should_queue = runner.always_queues or not stream.was_just_read
        stream.was_just_read = False
        if should_queue and _open_queue(owner, runner, inputs):
            return
        # Last, no queue. A batch that breaks a rule on the host ends up here too, and raises.
        atomically(partial(runner.run, members, inputs))


def _converted(owner: Owner, given: Sequence[object]) -> tuple[Backend, list[Array]]:
    """Inputs of any kind as arrays of one library."""
    try:
        if all(member.metric._pads_negative or member.keyword for member in owner._members):
            given = padded_rows(given, owner._input_names)
        return for_metrics(given, owner._input_names)
    except InputError as error:
        raise owner._blame(error) from None


def _runner(
    owner: Owner, members: Sequence[Member], xp: Backend, inputs: list[Array], signature: Signature
) -> Runner:
    """The runner for a batch. If none is known for its signature, one is planned now."""
    schemas = owner._stream.queued_schemas() or [x.metric._status.schema for x in members]
    runners = _runners(owner, schemas)
    if (runner := runners.get(signature)) is None:
        plan = Plan(xp, members, inputs, schemas)
        runner = _choose_runner(owner, plan, inputs)
        # Until the schema is settled, any length may decide what the shapes mean, so such a plan
        # serves only its exact shapes. For `F1Score(num_classes=3)`, labels and predictions of
        # shape (8, 5) are sequences of class ids, whereas (8, 3) would be rows of scores.
        runners.put(signature, runner, plan.widths if plan.schemas == schemas else None)
    return runner


def _runners(owner: Owner, schemas: Sequence[Schema]) -> BySignature[Runner]:
    """The runners for streams that have settled these schemas. Clones share them by `_cache`."""
    key = owner._is_compiled, *schemas
    runners: BySignature[Runner] | None = owner._cache.get(key)
    if runners is None:
        runners = owner._cache[key] = BySignature()
    return runners


def _choose_runner(owner: Owner, plan: Plan, inputs: Sequence[Array]) -> Runner:
    """The one place that decides how a batch runs."""
    if plan.xp is not NUMPY:
        return DeviceRunner(plan)
    if owner._is_compiled and plan.groups:
        from streammetrics._engine.runners.fused import FusedRunner, Unsupported

        with suppress(Unsupported):
            return FusedRunner(plan, inputs, owner._cache.setdefault("kernels", set()))
    return HostRunner(plan)


def _open_queue(owner: Owner, runner: Runner, inputs: Sequence[Array]) -> bool:
    """Open a queue with this batch in it. False if the batch is too large or breaks a rule."""
    stream, members = owner._stream, owner._members
    if len(stream.queues) >= _MOST_QUEUES:
        stream.flush()
    queue = runner.new_queue(members, inputs) if runner.plan.groups else None
    if queue is None or not queue.take(inputs):
        return False
    if not stream.queues:
        stream.attach(targets_of(members), nested_streams(owner))
    stream.runners = _runners(owner, runner.plan.schemas)
    stream.queues = {**stream.queues, runner: queue}
    return True
