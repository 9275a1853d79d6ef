"""A history as a panel for each metric, with training beside validation."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streammetrics.display import canvas
from streammetrics.display.canvas import PLAIN, Axes

_SPLIT = re.compile(r"(train|training|val|valid|validation|dev|eval|test)[_/. -](?=.)", re.I)
_MOST_DOTS = 40
_MOST_ENTRIES_INSIDE = 4


class Series(NamedTuple):
    """The measurements under one name."""

    name: str
    metric: str
    """The name of its metric, which may give several series, such as one for each class."""
    by_epoch: Mapping[int, float]
    best_epoch: int | None


def draw_epochs(ax: Axes, series: Sequence[Series]) -> Axes:
    """Draw on a panel for each metric, or all on `ax` if that is one axes. Return the first."""
    by_metric: dict[str, list[Series]] = {}
    for one in series:
        by_metric.setdefault(_split(one.metric)[1], []).append(one)
    if ax is None and len(by_metric) > canvas.MOST_PANELS:
        ax = canvas.new_axes(6.4, 4.8)
    if hasattr(ax, "plot") and len(by_metric) > 1:
        _draw_panel(ax, "Value", series)
        canvas.add_legend(ax)
        return ax
    axes = canvas.panels(ax, by_metric, 4.4, 3.4)
    for panel, (metric, own) in zip(axes, by_metric.items(), strict=False):
        _draw_panel(panel, metric, own)
        # A long legend would hide the lines. Only our own layout is sure to make room above.
        if ax is None and len(panel.get_lines()) > _MOST_ENTRIES_INSIDE:
            above = {"bbox_to_anchor": (0.5, 1), "ncols": 2, "fontsize": "xx-small"}
            canvas.add_legend(panel, "lower center", frameon=False, **above)
        else:
            canvas.add_legend(panel)
    return axes[0]


def _split(name: str) -> tuple[str, str]:
    """The data that a name refers to, and the rest: "val_loss" gives "val" and "loss"."""
    found = _SPLIT.match(name)
    split = found[1].lower() if found else "train"
    return "train" if split == "training" else split, name[found.end() if found else 0 :]


def _draw_panel(ax: Axes, title: str, series: Sequence[Series]) -> None:
    by_name = {one.name: one for one in series}
    bounds = canvas.interval_bounds(by_name)
    in_bands = {name for pair in bounds.values() for name in pair}
    lines = [one for one in series if one.name not in in_bands]
    splits = sorted({_split(one.name)[0] for one in lines}, key=lambda x: (x != "train", x))
    kinds = {kind: i for i, kind in enumerate(dict.fromkeys(_split(x.name)[1] for x in lines))}
    # A second run on the same axes takes the next colours.
    used = len({line.get_color() for line in ax.get_lines() if line.get_gid()})
    for one in lines:
        split, kind = _split(one.name)
        style: dict[str, object] = {"marker": "." if len(one.by_epoch) <= _MOST_DOTS else ""}
        if len(kinds) > 1:  # The colour tells the class or metric, and the dashes tell the data.
            style["linestyle"] = canvas.LINE_STYLES[splits.index(split) % len(canvas.LINE_STYLES)]
        style["color"] = f"C{used + (kinds[kind] if len(kinds) > 1 else splits.index(split))}"
        # Models are chosen on held-out data, so training is marked only where it stands alone.
        is_marked = (split != "train" or len(splits) == 1) and one.best_epoch is not None
        label = canvas.short(one.name) + (f" (best: epoch {one.best_epoch})" if is_marked else "")
        x, y = list(one.by_epoch), list(one.by_epoch.values())
        (line,) = ax.plot(x, y, label=label, gid=canvas.line_id(ax), **style)
        if one.name in bounds:
            low, high = (
                [by_name[name].by_epoch.get(i, one.by_epoch[i]) for i in x]
                for name in bounds[one.name]
            )
            ax.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
        if is_marked and one.best_epoch is not None:
            star = {"marker": "*", "s": 130, "edgecolors": "black", "linewidths": 0.6, "zorder": 3}
            ax.scatter(one.best_epoch, one.by_epoch[one.best_epoch], color=line.get_color(), **star)
    ax.set_xlabel("Epoch")
    ax.set_ylabel(canvas.short(title), **PLAIN)
    canvas.add_grid(ax)
    # Fixed ticks and log axes have locators of their own, which stay as they are.
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, canvas.matplotlib("ticker").MaxNLocator):
        locator.set_params(integer=True, min_n_ticks=1)
