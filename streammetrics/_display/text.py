"""Results as text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_MOST_SHOWN = 16


def printable(name: Any) -> str:
    """A user's name on one line, with control characters spelt out for the terminal's sake."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def number(value: float) -> str:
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


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [
        [number(cell) if isinstance(cell, float) else printable(cell) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    return "\n".join(map(line, cells))
