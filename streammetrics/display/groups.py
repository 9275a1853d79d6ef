"""Results by group, as a table and as bars."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streammetrics._inputs.errors import InputError
from streammetrics.display import canvas
from streammetrics.display.canvas import PLAIN, Axes
from streammetrics.display.tables import ResultTable

ScalarsByGroup = Mapping[Any, Mapping[str, float]]
"""For each group, what `scalars()` of its own metric gives."""

_MOST_BARS = 40


def group_table(scalars: ScalarsByGroup, support: Mapping[Any, float]) -> ResultTable:
    """A row for each group, with a column for each scalar and one for the support."""
    names = _names(scalars)
    rows = ([group, *map(own.get, names), support[group]] for group, own in scalars.items())
    return ResultTable(["group", *names, "support"], rows, has_support=True)


def group_bars(ax: Axes, scalars: ScalarsByGroup, names: Sequence[str] | None = None) -> Axes:
    """Draw a panel for each scalar, with a bar for each group, and return the first panel."""
    known = _names(scalars)
    bounds = canvas.interval_bounds(known)
    if names is None:
        drawn_as_intervals = {bound for pair in bounds.values() for bound in pair}
        names = [name for name in known if name not in drawn_as_intervals]
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"names must be among {known!r:.200}; received {unknown!r:.200}")
    longest = max((len(canvas.short(group)) for group in scalars), default=0)
    height = 1.2 + 0.24 * max(min(len(scalars), _MOST_BARS), 3)
    axes = canvas.panels(ax, names, 4 + 0.08 * longest, height)
    for panel, name in zip(axes, names, strict=False):
        columns = name, *bounds.get(name, ())
        values = np.array([[own.get(x, math.nan) for x in columns] for own in scalars.values()])
        _draw_bars(panel, name, list(scalars), values)
    return axes[0]


def _names(scalars: ScalarsByGroup) -> list[str]:
    return list(dict.fromkeys(name for own in scalars.values() for name in own))


def _draw_bars(ax: Axes, name: str, groups: Sequence[object], values: np.ndarray) -> None:
    """`values` has a row for each group: the value, and then the bounds if there are any."""
    places = np.arange(len(groups))
    if len(groups) > _MOST_BARS:
        order = values[:, 0].argsort(kind="stable")  # NaN comes last.
        order = order[: max(np.count_nonzero(~np.isnan(values[:, 0])), _MOST_BARS)]
        half = _MOST_BARS // 2
        ax.set_title(f"The {half} lowest and {half} highest of {len(groups):,}", fontsize="medium")
        order = np.concatenate([order[:half], order[-half:]])
        groups, values = [groups[i] for i in order], values[order]
        places = np.delete(np.arange(_MOST_BARS + 1), half)
        ax.axhline(half, color="0.6", linestyle=":", linewidth=1)
    finite = np.where(np.isfinite(values), values, np.nan)
    ax.barh(places, np.nan_to_num(finite[:, 0]), height=0.7, color="C0", alpha=0.75)
    if values.shape[1] > 1:
        low, high = finite[:, 1], finite[:, 2]
        style = {"fmt": "none", "color": "0.15", "linewidth": 1, "capsize": 2.5}
        ax.errorbar((low + high) / 2, places, xerr=abs(high - low) / 2, **style)
    size = min(9, 0.8 * canvas.size_in_points(ax)[1] / len(places))
    # The values form a column to the right of the axes, where no bar or interval can hide them.
    beside = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
    for place, value in zip(places, values[:, 0], strict=True):
        text = f"{value:.3f}" if 0.01 <= abs(value) < 100 else f"{value:.4g}"
        ax.annotate(text, (1, place), (4, 0), va="center", fontsize=size, color="0.25", **beside)
    ax.set_yticks(places, list(map(canvas.short, groups)), fontsize=size, **PLAIN)
    ax.set_ylim(places[-1] + 0.6, -0.6)
    ax.set_xlabel(canvas.short(name), **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right"]].set_visible(False)
    canvas.add_grid(ax, "x")
