"""Whether the state of one object means the same in another, as their configurations tell."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from streammetrics._inputs.errors import InputError

# Arguments that have no bearing on what the state means.
_LABELS = ("name", "dtype", "prefix", "class_names", "max_groups", "module", "registered_name")


def plain(config: object, drop: tuple[str, ...] = ()) -> Any:
    """A configuration in types that JSON can hold, without the keys in `drop`."""
    if config is None or type(config) in (bool, int, str):
        return config
    if isinstance(config, float):
        return float(config) if math.isfinite(config) else str(config)
    if isinstance(config, Mapping):
        return {str(key): plain(x, drop) for key, x in config.items() if key not in drop}
    if isinstance(config, list | tuple):
        return [plain(item, drop) for item in config]
    return plain(config.tolist(), drop) if hasattr(config, "tolist") else type(config).__name__


def identity(config: object) -> dict[str, object]:
    """The part of a configuration that decides what the state means."""
    return dict(plain(config, _LABELS))


def require_same_class(mine: str, theirs: str) -> None:
    if theirs != mine:
        raise InputError(f"the state must come from the same class; received {theirs}'s")


def require_same_identity(mine: Mapping[str, object], theirs: Mapping[str, object]) -> None:
    if theirs != mine:
        keys = [key for key in {**mine, **theirs} if mine.get(key, ...) != theirs.get(key, ...)]
        listed = "; ".join(f"{x}={theirs.get(x)!r:.300}, not {mine.get(x)!r:.300}" for x in keys)
        raise InputError(f"the state comes from another configuration, with {listed}")


def require_same_class_order(mine: Sequence[str] | None, theirs: Sequence[str] | None) -> None:
    """Allow classes to be renamed, but raise if one name has different ids in the two lists."""
    ids = {name: position for position, name in enumerate(mine or ())}
    if any(ids.get(name, position) != position for position, name in enumerate(theirs or ())):
        problem = f"the state has its classes in another order: {theirs!r:.200}, not {mine!r:.200}"
        raise InputError(problem, "Give every metric the same class_names.")


def require_same_class_orders(mine: object, theirs: object) -> None:
    """`require_same_class_order` for every `class_names` in two configurations."""
    if isinstance(mine, dict) and isinstance(theirs, Mapping):
        require_same_class_order(mine.get("class_names"), theirs.get("class_names"))
        mine, theirs = list(mine.values()), [theirs.get(key) for key in mine]
    if isinstance(mine, list) and isinstance(theirs, list | tuple):
        for pair in zip(mine, theirs, strict=False):
            require_same_class_orders(*pair)
