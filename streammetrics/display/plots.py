"""Drawing, with matplotlib. Every function takes axes or None, and returns the axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends.extras import require
from streammetrics.display.text import printable

Lines = Mapping[str, tuple[Any, Any]]

# Keeps a name such as "$5-$10" from being set as mathematics.
_PLAIN = {"parse_math": False, "usetex": False}
_MOST_LEGEND_ENTRIES = 12
_MOST_TICKS = 20
_MOST_ANNOTATED_CLASSES = 15


def _axes(ax: Any, title: str, x_label: str, y_label: str) -> Any:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot", "plot()").subplots(layout="constrained")[1]
    ax.set_title(printable(title), **_PLAIN)
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def _draw(ax: Any, lines: Lines, **style: Any) -> None:
    for name, (x, y) in lines.items():
        ax.plot(x, y, label=printable(name), gid="streammetrics", **style)
    ax.grid(alpha=0.3)
    # Earlier calls may have drawn here too. Named handles keep labels that start with "_".
    drawn = [line for line in ax.get_lines() if line.get_gid() or line.get_label()[:1] != "_"]
    if 0 < len(drawn) <= _MOST_LEGEND_ENTRIES:
        legend = ax.legend(drawn, [""] * len(drawn))
        for text, line in zip(legend.get_texts(), drawn, strict=True):
            text.set(text=line.get_label(), **_PLAIN)


def _unit_square(ax: Any, with_diagonal: bool) -> Any:
    if with_diagonal:
        ax.axline((0, 0), (1, 1), color="0.6", linestyle="--", linewidth=1, zorder=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


def roc(ax: Any, title: str, lines: Lines) -> Any:
    ax = _axes(ax, title, "False positive rate", "True positive rate")
    _draw(ax, lines)
    return _unit_square(ax, with_diagonal=True)


def precision_recall(ax: Any, title: str, lines: Lines) -> Any:
    ax = _axes(ax, title, "Recall", "Precision")
    # Precision is undefined where nothing is found yet.
    _draw(
        ax, {name: (x[x > 0], y[x > 0]) for name, (x, y) in lines.items()}, drawstyle="steps-post"
    )
    return _unit_square(ax, with_diagonal=False)


def reliability(ax: Any, title: str, name: str, confidence: ndarray, frequency: ndarray) -> Any:
    ax = _axes(ax, title, "Predicted probability", "Observed frequency")
    _draw(ax, {name: (confidence, frequency)}, marker="o")
    return _unit_square(ax, with_diagonal=True)


def epochs(ax: Any, series: Mapping[str, Mapping[int, float]]) -> Any:
    ax = _axes(ax, "", "Epoch", "Value")
    _draw(ax, {name: (list(x), list(x.values())) for name, x in series.items()}, marker=".")
    # Fixed ticks and log axes have locators of their own, which stay as they are.
    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, require("matplotlib.ticker", "plot", "plot()").MaxNLocator):
        locator.set_params(integer=True)
    return ax


def heat_map(ax: Any, title: str, matrix: ndarray, names: Sequence[str]) -> Any:
    ax = _axes(ax, title, "Predicted class", "True class")
    image = ax.imshow(matrix, cmap="Blues", vmin=min(0, matrix.min()), vmax=matrix.max() or 1)
    ax.figure.colorbar(image, ax=ax)
    ticks = range(0, len(names), -(-len(names) // _MOST_TICKS))
    labels = [printable(names[tick]) for tick in ticks]
    is_crowded = sum(map(len, labels)) > 24
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(ticks, labels, **slant, **_PLAIN)
    ax.set_yticks(ticks, labels, **_PLAIN)
    if len(names) <= _MOST_ANNOTATED_CLASSES:
        for (row, column), count in np.ndenumerate(matrix):
            text = f"{count:.0f}" if count >= 100 else f"{count:.3g}"
            color = "white" if count > 0.6 * matrix.max() else "black"
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize="small")
    return ax
