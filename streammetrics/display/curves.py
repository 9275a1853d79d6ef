"""ROC curves, precision-recall curves and reliability diagrams."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics.display import canvas
from streammetrics.display.canvas import Axes

_MOST_CURVES = 8
_MEAN_GRID = np.linspace(0, 1, 501)
_MARGIN = 0.02
_STRIP_HEIGHT = 0.24
_MOST_COUNTS = 30
_PLOT = f"{canvas.NAMED}-plot"
"""Begins the `gid` of the first line of each call, so that a later call can look different."""


class Curve(NamedTuple):
    """The points of one curve by ascending threshold, along which `x` falls."""

    name: str
    x: ndarray
    y: ndarray
    value: float
    """The number for the legend. It is NaN if the curve is undefined, which is then not drawn."""
    weight: float = 1.0
    """Its weight in the mean of many curves."""
    marked: int | None = None
    """The index of a point to highlight."""


def draw_curves(ax: Axes, is_roc: bool, model: str, measure: str, curves: Sequence[Curve]) -> Axes:
    """Draw each curve, or the mean of many. `model` goes before their names in the legend."""
    ax = canvas.new_axes(4.8, 4.6) if ax is None else ax
    first, earlier = len(ax.get_lines()), _earlier_plots(ax)
    style: dict[str, object] = {"linestyle": canvas.LINE_STYLES[earlier % len(canvas.LINE_STYLES)]}
    if not is_roc:
        curves = [_from_recall_zero(curve) for curve in curves]
    if len(curves) > _MOST_CURVES:
        _draw_mean(ax, is_roc, model, measure, curves, style)
    else:
        for index, curve in enumerate(curves):
            color = {"color": f"C{index}"} if len(curves) > 1 else {}  # The same for every model.
            steps = {} if is_roc else {"drawstyle": "steps-post"}
            _draw_curve(ax, model, measure, curve, style | color | steps)
    ax.get_lines()[first].set_gid(f"{_PLOT}-{canvas.line_id(ax)}")
    if is_roc:
        _unit_square(ax, "False positive rate", "True positive rate")
        _draw_diagonal(ax)
    else:
        _unit_square(ax, "Recall", "Precision")
    canvas.add_legend(ax, "lower right" if is_roc else "best")
    return ax


def draw_reliability(
    ax: Axes, name: str, error: float, weight: ndarray, confidence: ndarray, hits: ndarray
) -> Axes:
    """From the sums in each bin. Each call adds a strip with its counts below the diagram."""
    ax = canvas.new_axes(4.8, 5.4) if ax is None else ax
    earlier, used = _earlier_plots(ax), weight != 0
    (line,) = ax.plot(
        confidence[used] / weight[used],
        hits[used] / weight[used],
        marker="osD^"[earlier % 4],
        markersize=4.5 if len(weight) <= _MOST_COUNTS else 2.5,
        label=_entry(name, "", "ECE", error),
        gid=f"{_PLOT}-{canvas.line_id(ax)}",
    )
    _draw_diagonal(ax)
    _unit_square(ax, "Predicted probability", "Observed frequency")
    # The strips are part of the same axes, so they fit in whatever layout the caller has.
    floors = [-_MARGIN - _STRIP_HEIGHT * (strip + 1) for strip in range(earlier + 1)]
    _draw_counts(ax, weight, floors[-1], line.get_color())
    ticks = np.linspace(0, 1, 6)
    ax.set_yticks(ticks)
    ax.set_yticks([x + _STRIP_HEIGHT / 2 for x in floors], ["Count"] * len(floors), minor=True)
    ax.tick_params(axis="y", which="minor", length=0, labelsize="small")
    ax.set_ylim(floors[-1], 1 + _MARGIN)
    ax.set_ylabel("Observed frequency", y=(0.5 - floors[-1]) / (1 + _MARGIN - floors[-1]))
    canvas.add_legend(ax, "upper left")
    return ax


def _earlier_plots(ax: Axes) -> int:
    return sum((line.get_gid() or "").startswith(_PLOT) for line in ax.get_lines())


def _entry(model: str, name: str, measure: str, value: float) -> str:
    names = ": ".join(canvas.short(part) for part in (model, name) if part)
    figure = f"{measure} undefined" if math.isnan(value) else f"{measure} = {value:.3f}"
    return f"{names} ({figure})" if names else figure


def _from_recall_zero(curve: Curve) -> Curve:
    """Precision is undefined while nothing is found, so the first step reaches back to 0."""
    found = curve.x > 0
    x, y = curve.x[found], curve.y[found]
    marked = curve.marked if curve.marked is not None and found[curve.marked] else None
    return curve._replace(x=np.append(x, 0 * x[-1:]), y=np.append(y, y[-1:]), marked=marked)


def _draw_curve(ax: Axes, model: str, measure: str, curve: Curve, style: dict[str, object]) -> None:
    x, y = ([], []) if math.isnan(curve.value) else (curve.x, curve.y)
    if curve.marked is not None:
        style = style | {"marker": "o", "markevery": [curve.marked]}
    label = _entry(model, curve.name, measure, curve.value)
    ax.plot(x, y, label=label, gid=canvas.line_id(ax), **style)


def _draw_mean(
    ax: Axes,
    is_roc: bool,
    model: str,
    measure: str,
    curves: Sequence[Curve],
    style: dict[str, object],
) -> None:
    """The mean height at each `x`, in a band from the 10th to the 90th percentile."""
    defined = [x for x in curves if x.weight and len(x.x) and not math.isnan(x.value)]
    if not defined:
        _draw_curve(ax, model, measure, curves[0]._replace(name="mean", value=math.nan), style)
        return
    heights = np.array([_on_grid(curve, is_roc) for curve in defined])
    weights = [curve.weight for curve in defined]
    x, y = _MEAN_GRID, np.average(heights, axis=0, weights=weights)
    if is_roc:
        x, y = np.append(0, x), np.append(0, y)
    value = float(np.average([curve.value for curve in defined], weights=weights))
    mean = Curve(f"mean of {len(defined):,} classes", x, y, value)
    _draw_curve(ax, model, measure, mean, style | {"linewidth": 2})
    color = ax.get_lines()[-1].get_color()
    low, high = np.percentile(heights, [10, 90], axis=0)
    ax.fill_between(_MEAN_GRID, low, high, color=color, alpha=0.18, linewidth=0)
    # A band is no line, so an empty line stands for it in the legend.
    band = {"color": color, "alpha": 0.18, "linewidth": 7, "solid_capstyle": "butt"}
    ax.plot([], [], label="10th to 90th percentile", gid=canvas.line_id(ax), **band)


def _on_grid(curve: Curve, is_roc: bool) -> ndarray:
    x, y = curve.x[::-1], curve.y[::-1]
    if is_roc:
        return np.asarray(np.interp(_MEAN_GRID, x, y))
    return np.asarray(y[x.searchsorted(_MEAN_GRID).clip(max=len(x) - 1)])


def _draw_counts(ax: Axes, weight: ndarray, floor: float, color: object) -> None:
    width = 1 / len(weight)
    centres = (np.arange(len(weight)) + 0.5) * width
    heights = weight.clip(0) / (weight.max() if weight.max() > 0 else 1) * _STRIP_HEIGHT * 0.55
    ax.bar(centres, heights, width * 0.9, bottom=floor, color=color, alpha=0.5)
    ax.axhline(floor + _STRIP_HEIGHT, color="black", linewidth=0.8)
    labelled = np.flatnonzero(weight) if len(weight) <= _MOST_COUNTS else [weight.argmax()]
    # A count has up to four characters, which must fit in the width of a bin.
    size = min(8, canvas.size_in_points(ax)[0] * width / 2.9) if len(labelled) > 1 else 8
    style = {"ha": "center", "va": "bottom", "fontsize": size, "color": "0.2"}
    for index in labelled:
        top = floor + heights[index] + 0.008
        ax.text(centres[index], top, canvas.count(weight[index]), **style)


def _draw_diagonal(ax: Axes) -> None:
    ax.plot([0, 1], [0, 1], color="0.65", linestyle=(0, (2, 3)), linewidth=1, zorder=1.5)


def _unit_square(ax: Axes, x_label: str, y_label: str) -> None:
    limits = -_MARGIN, 1 + _MARGIN
    ax.set(xlim=limits, ylim=limits, xlabel=x_label, ylabel=y_label)
    canvas.add_grid(ax)
