"""Names and numbers as text."""

from typing import Any

import numpy as np

_MOST_SHOWN = 16


def printable(name: object) -> str:
    """A user's name on one line, with control characters spelt out for the terminal's sake."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def shortened(name: object, most: int) -> str:
    """A printable name of at most `most` characters. Both ends stay, since either may differ."""
    text = printable(name)
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def number(value: float) -> str:
    """Four decimals, or an exponent where those would hide the value."""
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"


def shown(result: Any) -> str:
    """A result on one line. A large one shows only its size."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, dict):
        items = (f"{printable(key)}: {shown(item)}" for key, item in result.items())
        return f"{{{', '.join(items) if len(result) <= _MOST_SHOWN else f'{len(result)} items'}}}"
    if np.size(result) > _MOST_SHOWN:
        return f"array of shape {np.shape(result)}"
    return f"[{', '.join(map(shown, result))}]" if np.ndim(result) else number(result)
