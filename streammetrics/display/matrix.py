"""The confusion matrix as a heat map."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from streammetrics.display import canvas
from streammetrics.display.canvas import PLAIN, Axes

_MOST_NAMES = 60
_TICKS_OF_MANY_CLASSES = 25
_MOST_WRITTEN_CLASSES = 30
_SMALLEST_FONT = 5
_SCALE_LABELS = {
    None: "Count",
    "true": "Share of the true class",
    "pred": "Share of the predicted class",
    "all": "Share of all samples",
}


def draw_matrix(ax: Axes, matrix: ndarray, names: Sequence[str], normalize: str | None) -> Axes:
    """`matrix` has a row for each true class, and is already normalized as `normalize` says."""
    step = 1 if len(names) <= _MOST_NAMES else -(-len(names) // _TICKS_OF_MANY_CLASSES)
    ticks = range(0, len(names), step)
    labels = [canvas.short(names[tick]) for tick in ticks]
    longest = max(map(len, labels))
    if ax is None:
        side = float(np.interp(len(ticks) if step == 1 else 12, [3, 20, 60], [2.8, 7, 9]))
        ax = canvas.new_axes(side + 1.6 + 0.07 * longest, side + 0.6 + 0.055 * longest)
    cell = min(canvas.size_in_points(ax)) * 0.9 / len(names)
    top = 1 if normalize in ("true", "pred") else matrix.max() if matrix.max() > 0 else 1
    image = ax.imshow(matrix, cmap="Blues", vmin=min(0, matrix.min()), vmax=top)
    # As an inset, the colour bar is as tall as the matrix in any layout.
    scale = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(image, cax=scale, label=_SCALE_LABELS[normalize])
    size = min(10, 0.8 * cell * step)
    slant = {}
    if 0.65 * size * longest > cell * step:
        angle = 45 if cell * step > 1.7 * size else 90
        slant = {"rotation": angle, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, labels, fontsize=size, **slant, **PLAIN)
    ax.set_yticks(ticks, labels, fontsize=size, **PLAIN)
    ax.set(xlabel="Predicted class", ylabel="True class")
    if len(names) <= _MOST_WRITTEN_CLASSES:
        _write_cells(ax, matrix, top, cell, is_share=normalize is not None)
    return ax


def _write_cells(ax: Axes, matrix: ndarray, top: float, cell: float, is_share: bool) -> None:
    """Write the numbers in full if they fit in `cell` points, or else shortened, or not at all."""
    for spell in [_share] if is_share else [_whole, canvas.count]:
        texts = list(map(spell, matrix.flat))
        size = min(10, cell / 2, 1.35 * cell / max(map(len, texts)))
        if size >= _SMALLEST_FONT:
            for ((row, column), value), text in zip(np.ndenumerate(matrix), texts, strict=True):
                color = "white" if value > 0.6 * top else "black" if value else "0.65"
                ax.text(column, row, text, ha="center", va="center", color=color, fontsize=size)
            return


def _share(value: float) -> str:
    return f"{value:.2f}" if value else "0"


def _whole(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
