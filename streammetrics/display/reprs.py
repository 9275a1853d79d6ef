"""Reprs that read like the call that makes the object."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from streammetrics.display.text import shortened

_REQUIRED = inspect.Parameter.empty
_MOST_ITEMS = 12
_MOST_CHARACTERS = 80


def of_configured(kind: type, arguments: Mapping[str, Any], default_name: str) -> str:
    """The call of a metric, loss or wrapper, with the arguments that differ from their defaults."""
    defaults = _defaults(kind)
    given = {
        key: arguments[key]
        for key in {**defaults, **arguments}
        if key in arguments and not _is_default(arguments[key], defaults.get(key, _REQUIRED))
    }
    is_wrapper = next(iter(given), None) == "metric" and hasattr(given["metric"], "update_state")
    held = [given.pop("metric")] if is_wrapper else []
    # Where these two default to None, the object has filled them in.
    implied_name = held[0].name if held else default_name
    if defaults.get("name") is None and given.get("name") == implied_name:
        del given["name"]
    is_metric = hasattr(kind, "update_state")
    if is_metric and defaults.get("dtype") is None and given.get("dtype") == "float64":
        del given["dtype"]
    return call(kind.__name__, *held, **given)


def call(function: str, /, *args: object, **kwargs: object) -> str:
    """`function(args, key=value)`, in which a long list or string is cut short."""
    named = (f"{key}={argument(value)}" for key, value in kwargs.items())
    return f"{function}({', '.join([*map(argument, args), *named])})"


def argument(value: object) -> str:
    """A value as one would type it. Metrics and losses appear in full."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MOST_ITEMS:
        value = value.tolist()
    if isinstance(value, np.ndarray):
        return f"<array of shape {value.shape}>"
    if isinstance(value, Mapping):
        items = (f"{argument(key)}: {argument(item)}" for key, item in value.items())
        return f"{{{_first(items, len(value))}}}"
    if isinstance(value, list | tuple):
        return f"[{_first(map(argument, value), len(value))}]"
    if inspect.isroutine(value) or inspect.isclass(value):
        return shortened(getattr(value, "__name__", value), _MOST_CHARACTERS)
    text = repr(value)
    return text if hasattr(value, "get_config") else shortened(text, _MOST_CHARACTERS)


def _is_default(value: object, default: object) -> bool:
    """Compare without asking an array or a tensor for its truth."""
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(_is_default, value, default))
    plain = str | int | float
    are_plain = isinstance(value, plain) and isinstance(default, plain)
    return value is default or (are_plain and value == default)


def _defaults(kind: type) -> dict[str, object]:
    """In the order of the signature. Those of the bases follow, since `**kwargs` may reach them."""
    defaults: dict[str, object] = {}
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            for key, parameter in inspect.signature(vars(base)["__init__"]).parameters.items():
                defaults.setdefault(key, parameter.default)
    return defaults


def _first(items: Iterable[str], count: int) -> str:
    shown = [item for _, item in zip(range(_MOST_ITEMS), items, strict=False)]
    return ", ".join(shown) + (f", ... {count - len(shown):,} more" if count > len(shown) else "")
