"""The passing state of a metric or collection: its queues, its lock and its deferred error."""

import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol, Self

import attrs

from streammetrics._engine.plan import Targets
from streammetrics._engine.runners.base import Queue, Runner
from streammetrics._engine.signatures import BySignature
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.schema import Schema
from streammetrics._state.accumulators import Status
from streammetrics._state.transaction import independently, on_rollback
from streammetrics._state.variable import State, Variable


@attrs.define(eq=False)
class DeferredError:
    """Batches that broke a rule on a device or in a compiled step, where nothing could raise."""

    message: str
    batches: int
    """How many were left out."""
    is_reported: bool = False

    @property
    def is_about_checkpoint(self) -> bool:
        """`load_state_dict` defers an error, about no batches, for the state of another worker."""
        return self.batches == 0

    def report(self) -> None:
        """Raise, but only the first time."""
        if self.is_reported:
            return
        self.is_reported, message = True, self.message
        if self.batches:
            count = "1 batch was" if self.batches == 1 else f"{self.batches} batches were"
            message += f" {count} left out; read again for the result of the others."
        raise InputError.complete(message)


class _Attachment:
    """The variables that queued batches are bound for, and the streams that share their errors.

    Each variable refers to the stream, so that reading it can fold the queues first. The
    references back are weak, or a dropped metric would live on until the cycle collector runs.
    """

    def __init__(self, targets: Sequence[Targets], nested: Sequence["Stream"]) -> None:
        self.nested = nested
        self._references = [
            [weakref.ref(x) for x in (status, *accumulators) if x is not None]
            for status, accumulators in targets
        ]

    def targets(self) -> list[Targets]:
        return [Targets(status(), [x() for x in others]) for status, *others in self._references]

    def variables(self) -> Iterator[Variable]:
        for references in self._references:
            yield from (x for reference in references if (x := reference()) is not None)


class Stream:
    """All that belongs to the batches of one object, and that its clones do not share."""

    queues: Mapping[Runner, Queue] = {}
    """Batches that have been taken in but not yet folded into the variables."""
    runners: BySignature[Runner] = BySignature()
    """While there are queues: the runners for batches that may join them."""
    deferred_error: DeferredError | None = None
    was_just_read = False
    """Whether a result was read after the latest batch. Queueing the next would save nothing."""
    was_fed = False
    """Whether a metric that does not use the engine has had a sample since its last reset."""
    is_synchronized = False
    """Whether the state holds the data of every worker, as `synchronize` returns it."""
    error_in_values: object = None
    """The deferred error that the values of the `stateless_*` methods last brought along."""
    _attachment = _Attachment([], [])

    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Lets another thread read a result while this one updates."""

    def __reduce__(self) -> tuple[type[Self], tuple[()], dict[str, object]]:
        self.flush()
        return type(self), (), {"deferred_error": self.deferred_error, "was_fed": self.was_fed}

    def queued_schemas(self) -> Sequence[Schema] | None:
        """What the members will have settled once the queues are folded; None without queues."""
        return list(self.queues)[-1].plan.schemas if self.queues else None

    def attach(self, targets: Sequence[Targets], nested: Sequence["Stream"]) -> None:
        """Call this before the first queue is added."""
        self._attachment = _Attachment(targets, nested)
        for variable in self._attachment.variables():
            if (other := variable.pending) is not None and other is not self:
                other.flush()  # A member of a collection was also updated on its own.
            variable.pending = self

    def flush(self) -> None:
        """Fold every queue into the variables."""
        with self.lock:
            if self.queues:
                # Those batches were taken for good, so a refusal of a later one cannot undo this.
                independently(self._fold)
                self._detach()

    def _detach(self) -> None:
        for variable in self._attachment.variables():
            variable.pending = None

    def _fold(self) -> None:
        queues, targets = self.queues, self._attachment.targets()
        on_rollback(partial(setattr, self, "queues", queues))
        self.queues = {}
        for runner, queue in queues.items():
            found, errors = queue.totals()
            if found is not None:
                runner.plan.fold(targets, found)
            if errors:
                self.leave_out(errors, self._attachment.nested)

    def discard(self) -> None:
        """Drop the queues, for a reset.

        A member given as "accuracy" picks its formula from the first batch, and keeps it for good.
        That batch may still be queued, so its choice is written to the member's status first.
        """
        with self.lock:
            if (schemas := self.queued_schemas()) is not None:
                self.queues = {}
                for (status, _), schema in zip(self._attachment.targets(), schemas, strict=True):
                    if status is not None:
                        status.add(Status(Schema(choice=schema.choice)))
                self._detach()

    def leave_out(self, errors: Counter[str], nested: Sequence["Stream"]) -> None:
        """Note batches that were left out, so that the next read raises the first one's error."""
        # Streams that shared an error go on sharing one, so that it is raised only once.
        successors: dict[DeferredError | None, DeferredError] = {}
        for stream in (self, *nested):
            known = stream.deferred_error
            known = None if known is None or known.is_reported else known
            message, earlier = (known.message, known.batches) if known else (next(iter(errors)), 0)
            error = DeferredError(message, earlier + errors.total())
            stream.defer(successors.setdefault(known, error))

    def defer(self, error: DeferredError | None) -> None:
        if error is not self.deferred_error:
            on_rollback(partial(setattr, self, "deferred_error", self.deferred_error))
            self.deferred_error = error


class HasState(Protocol):
    """A metric, a collection or a wrapper."""

    _stream: Stream
    _declared: list[State]
    _undeclared: frozenset[str]

    def _nested(self) -> Mapping[str, "HasState"]: ...
    def _blame(self, error: InputError) -> InputError: ...


def nested_streams(owner: HasState) -> list[Stream]:
    """The streams of the metrics that `owner` holds, at any depth."""
    children = owner._nested().values()
    return [stream for child in children for stream in (child._stream, *nested_streams(child))]


def defer(owner: HasState, error: DeferredError | None) -> None:
    """Set or clear the error that a read of `owner`, or of any metric in it, raises."""
    for stream in (owner._stream, *nested_streams(owner)):
        stream.defer(error)
