"""Objects with declared state, and their checkpoints."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self, TypeVar

from streammetrics._backends import workers
from streammetrics._base import identity
from streammetrics._config.fields import Configured, is_built_in
from streammetrics._config.serialization import with_defaults
from streammetrics._engine.completeness import require_whole
from streammetrics._engine.host_calls import on_host
from streammetrics._engine.stream import DeferredError, Stream, defer
from streammetrics._inputs.errors import InputError
from streammetrics._state import checkpoints
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics._state.variable import State

S = TypeVar("S", bound=State)


class Checkpointed(Configured):
    """Anything that has declared state, of its own or in the objects that it holds."""

    _declared: list[State]
    _undeclared: frozenset[str] = frozenset()
    """Attributes that a user's `update_state` has changed, and that are not declared state."""
    _stream: Stream
    _differs_by_worker: ClassVar[bool] = False
    """Whether each worker of a job has a state of its own."""

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls, *args, **kwargs)
        vars(self).update(_declared=[], _stream=Stream())
        return self

    def _track(self, state: S) -> S:
        """Declare a piece of state, which is then reset, merged and saved with this object."""
        on_rollback(functools.partial(self._declared.__delitem__, slice(len(self._declared), None)))
        self._declared.append(state)
        return state

    def _nested(self) -> Mapping[str, "Checkpointed"]:
        """Hook: the metrics that it holds, whose state is part of its own."""
        return {}

    def _has_data(self) -> bool:
        """Hook: whether any sample has counted since the last reset."""
        return True

    @on_host
    def state_dict(self) -> dict[str, Any]:
        """The configuration and the whole state, in types that JSON can hold.

        Returns:
            A dict for `load_state_dict`. Its keys do not depend on the data.
        """
        require_whole(self, "state_dict")
        is_shared = self._stream.is_synchronized or not self._differs_by_worker
        contents = {"dump": self._dump(), "is_shared": is_shared}
        return {
            "format_version": checkpoints.FORMAT_VERSION,
            "class_name": type(self).__name__,
            "config": identity.plain(self.get_config()),
            "state": {_worker(self): checkpoints.sealed(contents)},
        }

    @on_host
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the state. A state that is damaged or does not fit is refused.

        Args:
            state: What `state_dict` returned, in this release or an earlier one.
        """
        try:
            saver, contents = checkpoints.opened(state)
            _require_same_configuration(self, state)
            is_mine = contents["is_shared"] or saver == _worker(self)
            atomically(lambda: self._load(contents["dump"]))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            if isinstance(error, InputError):
                raise
            problem = f"the state is damaged ({type(error).__name__}: {error})"
            raise InputError(problem, "Pass what state_dict() returned.") from None
        # Another worker's state may be merged or reset. To go on from it is a mistake.
        defer(self, None if is_mine or not self._has_data() else _foreign_state(self, saver))

    def _dump(self) -> dict[str, object]:
        return {
            "variables": [[state.name, state.dump()] for state in self._declared],
            "nested": {key: child._dump() for key, child in self._nested().items()},
        }

    def _load(self, dumped: Mapping[str, Any]) -> None:
        variables = dumped["variables"]
        variables = self._upgraded(variables) if "is_format_1" in dumped else variables
        require_same_parts(self, [name for name, _ in variables], dumped["nested"])
        for state, (_, value) in zip(self._declared, variables, strict=True):
            state.load(value)
        for key, child in self._nested().items():
            child._load(dumped["nested"][key])

    def _upgraded(self, variables: list[list[Any]]) -> list[list[Any]]:
        """Hook: the variables of a checkpoint of format 1, as they are stored today."""
        return variables


def require_same_parts(owner: Checkpointed, variables: list[str], nested: Iterable[str]) -> None:
    mine = [state.name for state in owner._declared] + sorted(owner._nested())
    if (theirs := variables + sorted(nested)) != mine:
        raise InputError(
            f"the state must have the parts {mine}; received {theirs}",
            "If it is not damaged, declare all variables in __init__.",
        )


def _require_same_configuration(owner: Checkpointed, state: Mapping[str, Any]) -> None:
    class_name, config = type(owner).__name__, identity.plain(owner.get_config())
    identity.require_same_class(class_name, state["class_name"])
    if state["format_version"] == 1:
        theirs = identity.identity(state["config"])
        mine = checkpoints.as_far_as_stored(identity.identity(config), theirs)
    else:
        stored = with_defaults(class_name if is_built_in(type(owner)) else None, state["config"])
        mine, theirs = identity.identity(config), identity.identity(stored)
    identity.require_same_identity(mine, theirs)
    identity.require_same_class_orders(config, state["config"])


def _worker(owner: Checkpointed) -> str:
    """The key of this process's state, under which checkpoint tools keep it apart from others."""
    rank, size = workers.rank_and_size()
    is_common = size == 1 or not owner._differs_by_worker
    return checkpoints.EVERY_WORKER if is_common else f"rank_{rank}_of_{size}"


def _foreign_state(owner: Checkpointed, saver: str) -> DeferredError:
    saver, loader = (
        "a single process" if x == checkpoints.EVERY_WORKER else x for x in (saver, _worker(owner))
    )
    error = InputError(
        f"its state was saved by {saver} and loaded by {loader}, so that data may be missing "
        "or count twice",
        "Save a state for each worker, or that of synchronize(). A second read works.",
    )
    return DeferredError(str(owner._blame(error)), 0)
