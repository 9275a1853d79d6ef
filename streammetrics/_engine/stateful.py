"""Reset, merge, clone and checkpoint, all derived from declared state."""

import copy
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from streammetrics._config.fields import Configured, is_built_in
from streammetrics._core.errors import InputError
from streammetrics._state.transaction import Transaction, on_rollback
from streammetrics._state.variable import State

S = TypeVar("S", bound=State)

FORMAT_VERSION = 1
# Arguments that label a result, and have no bearing on what the state means.
_LABELS = ("name", "dtype", "prefix", "class_names", "max_groups", "module", "registered_name")


class Checkpointed(Configured):
    """Anything that has declared state, of its own or in the objects that it holds."""

    _declared: list[State]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls, *args, **kwargs)
        vars(self)["_declared"] = []
        return self

    def _track(self, state: S) -> S:
        self._declared.append(state)
        on_rollback(self._declared.pop)
        return state

    def _nested(self) -> dict[str, "Stateful"]:
        return {}

    def _identity(self) -> Any:
        """What two objects must have in common for one's state to mean the same in the other."""
        identity = vars(self).get("_known_identity")
        if identity is None:
            identity = _without_labels(self._plain_config())
            if is_built_in(type(self)):  # A user's `get_config` may read any attribute.
                vars(self)["_known_identity"] = identity
        return identity

    def _plain_config(self) -> Any:
        return _plain(self.get_config())

    def state_dict(self) -> dict[str, Any]:
        """The configuration and the whole state, in types that JSON can hold."""
        return {
            "format_version": FORMAT_VERSION,
            "class_name": type(self).__name__,
            "config": self._plain_config(),
            "state": self._dump(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the state with what `state_dict` gave. A refused state changes nothing."""
        try:
            with Transaction():
                self._require_compatible(state)
                self._load(state["state"])
        except InputError as error:
            raise self._blame(error) from None
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            problem = f"the state is damaged ({type(error).__name__}: {error})"
            raise self._blame(InputError(problem, "Pass what state_dict() returned.")) from None

    def _require_compatible(self, state: Mapping[str, Any]) -> None:
        version = state["format_version"]
        if type(version) is not int or version < 1:
            raise ValueError(f"its format version is {version!r}")
        if version > FORMAT_VERSION:
            raise InputError(
                f"the state has format version {version}; this release reads {FORMAT_VERSION}",
                "Upgrade streammetrics.",
            )
        mine = _without_labels(self._plain_config())
        self._require_same(state["class_name"], _without_labels(state["config"]), mine)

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
        nested = self._nested()
        self._require_same_parts([name for name, _ in dumped["variables"]], dumped["nested"])
        for state, (_, value) in zip(self._declared, dumped["variables"], strict=True):
            state.load(value)
        for key, child in nested.items():
            child._load(dumped["nested"][key])

    def _require_same_parts(self, variables: list[str], nested: Iterable[str]) -> None:
        mine = [state.name for state in self._declared] + sorted(self._nested())
        if (theirs := variables + sorted(nested)) != mine:
            raise InputError(
                f"the state must have the parts {mine}; received {theirs}",
                "If it is not damaged, declare all variables in __init__.",
            )


class Scalar(NamedTuple):
    """One number of a result. `path` tells it from the others."""

    path: tuple[str, ...]
    value: float
    direction: str | None
    is_rate: bool = False
    """Whether it lies in [0, 1]."""
    trials: float = math.inf
    """The weight that a rate rests on, if that is less than all: the positives, for a recall."""


class Stateful(Checkpointed):
    """What every metric, collection and wrapper can do."""

    _is_group = False
    """Whether its results go by the names of its members, not by its own."""

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Take in one batch. A refused batch changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define update_state().")

    def result(self) -> Any:
        """The value over all batches since the last reset. Changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define result().")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.update_state(*args, **kwargs)
        return self.result()

    def reset_state(self) -> None:
        """Return every variable to its initial value."""
        for state in self._declared:
            state.reset()
        for child in self._nested().values():
            child.reset_state()

    def clone(self) -> Self:
        """The same configuration, with no state."""
        # A built-in's attributes are configuration, which two objects can share.
        copier = _copy_shallow if is_built_in(type(self)) else copy.deepcopy
        twin: Self = copier(self, self._empty_parts())
        if not is_built_in(type(self)):
            twin.reset_state()  # It may know of state that was never declared.
        return twin

    def _empty_parts(self) -> dict[int, Any]:
        """A `deepcopy` memo that swaps each holder of state for an empty one."""
        memo: dict[int, Any] = {id(state): state.fresh() for state in self._declared}
        return memo | {id(child): child.clone() for child in self._nested().values()}

    def merge_state(self, others: Iterable[Self]) -> None:
        """Add the state of others of the same configuration, which stay as they are."""
        sources = [others] if isinstance(others, Stateful) else list(others)
        try:
            identity = self._identity()
            for other in sources:
                if other is self or not isinstance(other, Stateful):
                    raise InputError(f"others must be other metrics; received {other!r:.80}")
                self._require_same(type(other).__name__, other._identity(), identity)
            with Transaction():
                self._merge(sources)
        except InputError as error:
            raise self._blame(error) from None

    def _merge(self, others: list[Any]) -> None:
        for other in others:
            self._require_same_parts([state.name for state in other._declared], other._nested())
        for position, state in enumerate(self._declared):
            state.merge([other._declared[position] for other in others])
        for key, child in self._nested().items():
            child.merge_state([other._nested()[key] for other in others])

    def _has_data(self) -> bool:
        """Whether any sample has counted."""
        return any(state.raw is not state.initial for state in self._declared) or any(
            child._has_data() for child in self._nested().values()
        )

    def _require_sound(self) -> None:
        """Raise if a batch was left out, or if there is state that was never declared."""

    def _spans_batch(self) -> bool:
        """Whether it is defined on whole batches, so that splitting one changes the result."""
        return any(child._spans_batch() for child in self._nested().values())

    def _adopt_reading(self, other: Self) -> None:
        """Make this empty clone read shapes as `other` has settled them."""

    def _declared_bytes(self) -> int:
        """How large the state is known to get."""
        own = sum(state.declared_bytes for state in self._declared)
        return own + sum(child._declared_bytes() for child in self._nested().values())

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        """Every number in a result of this object."""
        raise NotImplementedError

    def _feeding(self) -> "Feeding":
        """Which arguments `update_state` wants."""
        raise NotImplementedError

    def scalars(self, class_names: Sequence[Any] | None = None) -> dict[str, float]:
        """`result()` as a flat dict of Python floats, for loggers.

        An array gives `name_0`, `name_1` and so on. A per-class result takes the `class_names` of
        its metric, or else those given here.
        """
        return {key: scalar.value for key, scalar in self._named_scalars(class_names).items()}

    def _named_scalars(self, class_names: Sequence[Any] | None) -> dict[str, Scalar]:
        scalars = list(self._scalars(self.result(), class_names))
        # Single results keep their plain names, even beside `f1_score`'s class 1.
        taken = {scalar.path[0] for scalar in scalars if len(scalar.path) == 1}
        clashing = {s.path[0] for s in scalars if len(s.path) > 1 and "_".join(s.path) in taken}
        named: dict[str, Scalar] = {}
        for scalar in scalars:
            key = ("__" if scalar.path[0] in clashing else "_").join(scalar.path)
            while key in named:
                key += "_"
            named[key] = scalar
        return named


class Feeding(NamedTuple):
    """How a collection must call a member."""

    takes_values: bool = False
    """One argument of values, in place of labels and predictions."""
    averages_values: bool = False
    keywords: frozenset[str] = frozenset()


def _copy_shallow(source: Any, memo: dict[int, Any]) -> Any:
    twin = object.__new__(type(source))
    vars(twin).update({key: memo.get(id(value), value) for key, value in vars(source).items()})
    vars(twin)["_declared"] = [memo[id(state)] for state in source._declared]
    return twin


def _map_plain(value: Any, drop: tuple[str, ...]) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if value - value == 0 else str(value)
    if isinstance(value, Mapping):
        return {str(key): _map_plain(x, drop) for key, x in value.items() if key not in drop}
    if isinstance(value, list | tuple):
        return [_map_plain(item, drop) for item in value]
    return _map_plain(value.tolist(), drop) if hasattr(value, "tolist") else type(value).__name__


_plain = functools.partial(_map_plain, drop=())
_without_labels = functools.partial(_map_plain, drop=_LABELS)
