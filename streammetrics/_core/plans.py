"""What the shapes and types of a small batch decide, worked out once for all batches like it."""

import functools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core import blocks
from streammetrics._core.batch import Batch, Block
from streammetrics._core.convert import READY_TYPES
from streammetrics._core.layout import Layout
from streammetrics._core.shapes import Shape, align_weights


@functools.lru_cache(maxsize=512)
def outline_of(
    true_shape: Shape,
    pred_shape: Shape,
    true_type: Any,
    pred_type: Any,
    weight_shape: Shape | None = None,
    score_type: Any = None,
) -> Batch | None:
    """A batch without values that stands for all like it; None unless they make one block.

    Without a `score_type` the arrays have not been converted, and must not need it.
    """
    if score_type is None and not {true_type, pred_type} <= READY_TYPES:
        return None
    if not all(0 < math.prod(shape) <= blocks.BLOCK_SAMPLES for shape in (true_shape, pred_shape)):
        return None
    y, p = _blank(true_shape, true_type), _blank(pred_shape, pred_type)
    weights = None if weight_shape is None else _blank(weight_shape, np.dtype(float))
    return Batch(y, p, weights, pred_type if score_type is None else score_type)


def outline_of_batch(batch: Batch) -> Batch | None:
    if batch.xp is not np or batch.masks is not None:
        return None
    y, p, weights = batch.y_true, batch.y_pred, batch.weights
    weight_shape = None if weights is None else weights.shape
    return outline_of(y.shape, p.shape, y.dtype, p.dtype, weight_shape, batch.score_type)


def _blank(shape: Shape, dtype: Any) -> ndarray:
    return ndarray(shape, dtype, bytes(dtype.itemsize), 0, (0,) * len(shape))


class Plan:
    """How arrays like those of `outline` become a block. Making one checks the shapes."""

    __slots__ = ("_is_aligned", "_is_block", "_layout", "_outline", "_positions")

    def __init__(self, layout: Layout, outline: Batch) -> None:
        y, p, weights = layout.arrange(outline)
        given = outline.y_true.shape, outline.y_pred.shape
        self._layout, self._outline = layout, outline
        self._positions = layout.positions(p, layout.class_weights)
        self._is_aligned = layout.axis == -1 and (y.shape, p.shape) == given
        self._is_block = self._is_aligned and weights is None and layout.is_block(y, p)

    def block(self, y: ndarray, p: ndarray, weights: ndarray | None) -> Block:
        if self._is_block:
            return Block(self._outline, y, p, None)
        if not self._is_aligned:
            y, p = self._layout.align(y, p)
        if weights is not None:
            weights = align_weights(weights, self._positions)
        return self._layout.block(self._outline, y, p, weights)


plan_for = functools.lru_cache(maxsize=1024)(Plan)
