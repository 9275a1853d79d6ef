"""What all plots share: new figures, panels, legends, and names that stay plain text.

matplotlib is optional, so its objects are typed as `Any`.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from streammetrics._backends.extras import require
from streammetrics._inputs.errors import InputError
from streammetrics.display.text import shortened

Axes = Any

PLAIN = {"parse_math": False, "usetex": False}
"""Text properties that keep a name such as "$5-$10" from being set as mathematics."""
NAMED = "streammetrics"
"""Begins the `gid` of our lines that belong in the legend, even if their name begins with "_"."""
LINE_STYLES = "-", "--", "-.", ":"
MOST_LEGEND_ENTRIES = 16
MOST_PANELS = 24
_MOST_CHARACTERS = 32


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", "plot", "plot()")


def short(name: object) -> str:
    """A name that leaves room for the plot beside it."""
    return shortened(name, _MOST_CHARACTERS)


def new_axes(width: float, height: float) -> Axes:
    """The axes of a new figure, whose size is in inches."""
    return matplotlib("pyplot").subplots(figsize=(width, height), layout="constrained")[1]


def panels(ax: Axes, titles: Collection[str], width: float, height: float) -> list[Axes]:
    """Axes for each title: the user's own, or else a new grid with panels of this size."""
    if ax is not None:
        given = list(np.ravel(ax))
        if len(given) < len(titles):
            raise InputError(
                f"ax must have axes for each of {list(titles)!r:.200}; received {len(given)}",
                "Choose what to draw with names=, or leave ax out.",
            )
        return given
    if len(titles) > MOST_PANELS:
        raise InputError(
            f"{len(titles):,} panels are too many for one figure: {list(titles)!r:.200}",
            f"Choose at most {MOST_PANELS} with names=.",
        )
    count = max(len(titles), 1)
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = matplotlib("pyplot").figure(
        figsize=(width * columns, height * rows), layout="constrained"
    )
    figure.get_layout_engine().set(wspace=0.06, hspace=0.06)
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def size_in_points(ax: Axes) -> tuple[float, float]:
    """The width and height of the axes, before any layout engine has moved them."""
    box = ax.get_window_extent()
    return box.width * 72 / ax.figure.dpi, box.height * 72 / ax.figure.dpi


def add_grid(ax: Axes, axis: str = "both") -> None:
    ax.grid(axis=axis, color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)


def add_legend(ax: Axes, location: str = "best", **placement: object) -> None:
    """List the named lines of this call, of earlier calls and of the user, if they are few."""
    lines = [
        line
        for line in ax.get_lines()
        if (line.get_gid() or "").startswith(NAMED) or not line.get_label().startswith("_")
    ]
    if 0 < len(lines) <= MOST_LEGEND_ENTRIES:
        size = "small" if len(lines) <= 6 else "x-small"
        style = {"loc": location, "fontsize": size, "edgecolor": "0.9", **placement}
        legend = ax.legend(lines, [""] * len(lines), **style)
        for text, line in zip(legend.get_texts(), lines, strict=True):
            text.set(text=line.get_label(), **PLAIN)
    elif ax.get_legend():
        ax.get_legend().remove()


def line_id(ax: Axes) -> str:
    """A `gid` for the next named line. In an SVG file it becomes an id, so no two may be equal."""
    return f"{NAMED}-{sum(len(other.get_lines()) for other in ax.figure.axes)}"


def interval_bounds(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """For each name that has an interval, the names of its bounds, as `scalars()` gives them."""
    known = set(names)
    bounds = {name: (f"{name}_low", f"{name}_high") for name in known}
    return {name: pair for name, pair in bounds.items() if known.issuperset(pair)}


def count(value: float) -> str:
    """A count in about four characters, such as 950, 1234, 12k or 1.2M."""
    for limit, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if 0.9995 * limit <= abs(value) < 1e12:
            scaled = value / unit
            return f"{scaled:.{1 if abs(scaled) < 9.95 else 0}f}{suffix}"
    return f"{value:.0f}" if 100 <= abs(value) < 1e4 else f"{value:.3g}"
