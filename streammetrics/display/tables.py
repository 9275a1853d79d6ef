"""Tables that print as aligned text and display as HTML."""

import html
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeVar

from streammetrics.display.text import number, printable, shortened

T = TypeVar("T")

_MOST_ROWS = 60
_MOST_COLUMNS = 16
_MOST_CHARACTERS = 60
_GAP = "..."


class ResultTable(str):
    """A table of results, which is also the string that holds its aligned text.

    `print(table)` and every string method see the whole table. At the prompt and in a notebook,
    where it displays as HTML, it shows at most 60 rows and 16 columns, taken from both ends.

    Args:
        header: The name of each column. The first column holds the names of the rows.
        rows: The cells of each row. None leaves a cell empty.
        summary: Rows that come last and are always shown, such as averages.
        has_support: Whether the last column holds counts, which are printed without padding zeros.

    Example:
        >>> table = ResultTable(["model", "auc"], [["old", 0.75], ["new", 0.8]])
        >>> table
        model     auc
        old    0.7500
        new    0.8000
        >>> table.splitlines()[1]
        'old    0.7500'
    """

    _header: tuple[str, ...]
    _rows: list[tuple[Any, ...]]
    _summary: list[tuple[Any, ...]]
    _has_support: bool

    def __new__(
        cls,
        header: Sequence[str],
        rows: Iterable[Sequence[object]],
        summary: Iterable[Sequence[object]] = (),
        has_support: bool = False,
    ) -> Self:
        body, last = list(map(tuple, rows)), list(map(tuple, summary))
        cells = [_as_text(row, has_support) for row in (header, *body, *last)]
        self = super().__new__(cls, _aligned(cells))
        self._header, self._rows, self._summary = tuple(header), body, last
        self._has_support = has_support
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._header, self._rows, self._summary, self._has_support)

    def to_dict(self) -> dict[Any, Any]:
        """Give the whole table as plain data, with the numbers at full precision.

        Returns:
            For the name of each row, a dict of its cells by column. Empty cells are left out.

        Raises:
            ValueError: If two rows or two columns have the same name.

        Example:
            >>> ResultTable(["model", "auc"], [["old", 0.75]]).to_dict()
            {'old': {'auc': 0.75}}
        """
        rows, columns = self._rows + self._summary, self._header[1:]
        for kind, names in (("rows", [row[0] for row in rows]), ("columns", columns)):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(
                    f"Two {kind} are called {repeated[0]!r:.80}, so a dict would lose one. "
                    "Rename the class or metric."
                )
        return {
            name: {key: cell for key, cell in zip(columns, cells, strict=True) if cell is not None}
            for name, *cells in rows
        }

    def _excerpt(self) -> tuple[list[list[str]], str]:
        """The cells to display, header first, and the full size if any were left out."""
        gap = (_GAP,) * len(self._header)
        rows = [self._header, *_both_ends(self._rows, _MOST_ROWS, gap), *self._summary]
        cells = [_both_ends(_as_text(row, self._has_support), _MOST_COLUMNS, _GAP) for row in rows]
        is_whole = len(self._rows) <= _MOST_ROWS and len(self._header) <= _MOST_COLUMNS
        size = f"{len(self._rows) + len(self._summary):,} rows, {len(self._header):,} columns"
        cells = [[shortened(cell, _MOST_CHARACTERS) for cell in row] for row in cells]
        return cells, "" if is_whole else size

    def __repr__(self) -> str:
        cells, size = self._excerpt()
        return _aligned(cells) + (size and f"\n[{size}]")

    def _repr_html_(self) -> str:
        (header, *rows), size = self._excerpt()
        body = "".join(_html_row(row, "td") for row in rows)
        # The classes keep MathJax 2 and 3 from setting a name such as "$5-$10" as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            + (size and f'<caption style="caption-side: bottom">{size}</caption>')
            + f"<thead>{_html_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
        )


class ClassificationReport(ResultTable):
    """The `ResultTable` that `ConfusionMatrix.report()` returns.

    It has a row for each class, and then the rows "accuracy", "macro avg" and "weighted avg".

    Args:
        header: "class", "precision", "recall", "f1" and "support".
        rows: The cells of each class.
        summary: The three last rows. The accuracy stands in the "f1" column.
        has_support: Whether the last column holds counts.

    Example:
        >>> from streammetrics import ConfusionMatrix
        >>> matrix = ConfusionMatrix(class_names=["cat", "dog"])
        >>> matrix.update_state([0, 0, 1, 1], [0, 1, 1, 1])
        >>> matrix.report().to_dict()["cat"]["recall"]
        0.5
    """

    def to_dict(self) -> dict[Any, Any]:
        """Give the report as plain data, laid out as scikit-learn's `output_dict=True` is.

        Returns:
            For each class and average, a dict with "precision", "recall", "f1" and "support".
            (scikit-learn calls the third "f1-score".) Under "accuracy" is a single float.

        Raises:
            ValueError: If a class has the name of one of the last three rows.

        Example:
            >>> from streammetrics import ConfusionMatrix
            >>> matrix = ConfusionMatrix(2)
            >>> matrix.update_state([0, 0, 1, 1], [0, 1, 1, 1])
            >>> matrix.report().to_dict()["accuracy"]
            0.75
        """
        rows = super().to_dict()
        return rows | {"accuracy": rows["accuracy"]["f1"]}


def _both_ends(items: Sequence[T], most: int, gap: T) -> list[T]:
    if len(items) <= most:
        return list(items)
    return [*items[: most // 2], gap, *items[1 - most // 2 :]]


def _as_text(row: Sequence[Any], has_support: bool) -> list[str]:
    name, *values = row
    cells = [
        "" if x is None else number(x) if isinstance(x, float) else printable(x) for x in values
    ]
    if has_support and isinstance(values[-1], float):
        cells[-1] = f"{values[-1]:.12g}"
    return [printable(name), *cells]


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _aligned(cells: list[list[str]]) -> str:
    """The first column goes to the left, and the others to the right."""
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        return "  ".join([row[0] + gaps[0], *rest]).rstrip()

    return "\n".join(map(line, cells))


def _html_row(cells: list[str], tag: str) -> str:
    name, *values = map(html.escape, cells)
    rest = "".join(f'<{tag} style="text-align: right">{value}</{tag}>' for value in values)
    return f'<tr><th style="text-align: left">{name}</th>{rest}</tr>'
