"""Objects with declared state, and their checkpoints."""

import functools
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from streammetrics._backends import workers
from streammetrics._config.fields import Configured, is_built_in
from streammetrics._config.serialization import with_defaults
from streammetrics._engine.host_calls import on_host
from streammetrics._inputs.errors import InputError
from streammetrics._state import checkpoints
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics._state.variable import State

if TYPE_CHECKING:
    from streammetrics._base.stateful import Stateful

S = TypeVar("S", bound=State)

# Arguments that have no bearing on what the state means.
_LABELS = ("name", "dtype", "prefix", "class_names", "max_groups", "module", "registered_name")


class Checkpointed(Configured):
    """Anything that has declared state, of its own or in the objects that it holds."""

    _declared: list[State]
    _is_shared = True
    """Whether every worker of a job has this same state."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls, *args, **kwargs)
        self._declared = []
        return self

    @property
    def _lock(self) -> Any:
        """Lets another thread read a result while this one updates. Made on first use."""
        return vars(self).get("_own_lock") or vars(self).setdefault("_own_lock", threading.RLock())

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_own_lock"}

    def _track(self, state: S) -> S:
        on_rollback(functools.partial(self._declared.__delitem__, slice(len(self._declared), None)))
        self._declared.append(state)
        return state

    def _nested(self) -> "dict[str, Stateful]":
        return {}

    def _identity(self) -> Any:
        """What two objects must have in common for one's state to mean the same in the other."""
        identity = self._cache.get("identity")
        if identity is None:
            identity = without_labels(self._plain_config())
            if is_built_in(type(self)):  # A user's `get_config` may read any attribute.
                self._cache["identity"] = identity
        return identity

    def _plain_config(self) -> Any:
        return _plain(self.get_config(), ())

    def _require_sound(self, purpose: str = "") -> None:
        """Raise if the state is not all there. `purpose` is the method that wants it."""

    def _take_over(self, worker: str, is_shared: bool) -> None:
        """Note whose state has just been loaded."""

    def _worker(self) -> str:
        """The key of this process's state, under which checkpoint tools keep it apart."""
        rank, size = workers.rank_and_size()
        is_common = size == 1 or type(self)._is_shared
        return checkpoints.EVERY_WORKER if is_common else f"rank_{rank}_of_{size}"

    @on_host
    def state_dict(self) -> dict[str, Any]:
        """The configuration and the whole state, in types that JSON can hold."""
        self._require_sound("state_dict")
        contents = {"dump": self._dump(), "is_shared": self._is_shared}
        return {
            "format_version": checkpoints.FORMAT_VERSION,
            "class_name": type(self).__name__,
            "config": self._plain_config(),
            "state": {self._worker(): checkpoints.sealed(contents)},
        }

    @on_host
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the state with what `state_dict` gave. A refused state changes nothing."""
        try:
            worker, contents = checkpoints.opened(state)
            stored = state["config"]
            if state["format_version"] > 1:
                stored = with_defaults(
                    state["class_name"] if is_built_in(type(self)) else "", stored
                )
            mine, theirs = without_labels(self._plain_config()), without_labels(stored)
            if state["format_version"] == 1 and state["class_name"] == type(self).__name__:
                mine = checkpoints.as_far_as_stored(mine, theirs)
            self._require_same(state["class_name"], theirs, mine)
            _require_same_orders(self._plain_config(), state["config"])
            atomically(lambda: self._load(contents["dump"]))
            self._take_over(worker, contents["is_shared"])
        except InputError as error:
            raise self._blame(error) from None
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            problem = f"the state is damaged ({type(error).__name__}: {error})"
            raise self._blame(InputError(problem, "Pass what state_dict() returned.")) from None

    def _require_same(self, class_name: str, theirs: Any, mine: Any) -> None:
        if class_name != type(self).__name__:
            raise InputError(f"the state must come from the same class; received {class_name}'s")
        if theirs != mine:
            keys = [key for key in {**mine, **theirs} if mine.get(key, ...) != theirs.get(key, ...)]
            listed = "; ".join(
                f"{key}={theirs.get(key)!r:.300}, not {mine.get(key)!r:.300}" for key in keys
            )
            raise InputError(f"the state comes from another configuration, with {listed}")

    def _dump(self) -> dict[str, Any]:
        return {
            "variables": [[state.name, state.dump()] for state in self._declared],
            "nested": {key: child._dump() for key, child in self._nested().items()},
        }

    def _load(self, dumped: Mapping[str, Any]) -> None:
        nested, variables = self._nested(), dumped["variables"]
        variables = self._upgraded(variables) if "is_format_1" in dumped else variables
        self._require_same_parts([name for name, _ in variables], dumped["nested"])
        for state, (_, value) in zip(self._declared, variables, strict=True):
            state.load(value)
        for key, child in nested.items():
            child._load(dumped["nested"][key])

    def _upgraded(self, variables: list[list[Any]]) -> list[list[Any]]:
        """Variables of format 1, as they are stored today."""
        return variables

    def _require_same_parts(self, variables: list[str], nested: Iterable[str]) -> None:
        mine = [state.name for state in self._declared] + sorted(self._nested())
        if (theirs := variables + sorted(nested)) != mine:
            raise InputError(
                f"the state must have the parts {mine}; received {theirs}",
                "If it is not damaged, declare all variables in __init__.",
            )


def require_same_order(mine: Sequence[str] | None, theirs: Sequence[str] | None) -> None:
    """Classes may be renamed, but a name at another id means that text was read otherwise."""
    ids = {name: position for position, name in enumerate(mine or ())}
    if any(ids.get(name, position) != position for position, name in enumerate(theirs or ())):
        problem = f"the state has its classes in another order: {theirs!r:.200}, not {mine!r:.200}"
        raise InputError(problem, "Give every metric the same class_names.")


def _require_same_orders(mine: Any, theirs: Any) -> None:
    """Anywhere in two configurations of one form."""
    if isinstance(mine, dict) and isinstance(theirs, Mapping):
        require_same_order(mine.get("class_names"), theirs.get("class_names"))
        mine, theirs = list(mine.values()), [theirs.get(key) for key in mine]
    if isinstance(mine, list) and isinstance(theirs, list | tuple):
        for pair in zip(mine, theirs, strict=False):
            _require_same_orders(*pair)


def _plain(value: Any, drop: tuple[str, ...]) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(x, drop) for key, x in value.items() if key not in drop}
    if isinstance(value, list | tuple):
        return [_plain(item, drop) for item in value]
    return _plain(value.tolist(), drop) if hasattr(value, "tolist") else type(value).__name__


without_labels = functools.partial(_plain, drop=_LABELS)
