"""Reprs that read like the call that makes the object."""

import inspect
from collections.abc import Iterable, Mapping

import numpy as np

from streammetrics.display.text import shortened

_MOST_ITEMS = 12
_MOST_CHARACTERS = 80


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


def is_default(value: object, default: object) -> bool:
    """Compare without asking an array or a tensor for its truth."""
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return len(value) == len(default) and all(map(is_default, value, default))
    plain = str | int | float
    are_plain = isinstance(value, plain) and isinstance(default, plain)
    return value is default or (are_plain and value == default)


def _first(items: Iterable[str], count: int) -> str:
    shown = [item for _, item in zip(range(_MOST_ITEMS), items, strict=False)]
    return ", ".join(shown) + (f", ... {count - len(shown):,} more" if count > len(shown) else "")
