"""Shared steps that turn rows of scores into yes-or-no problems."""

import numpy as np
from numpy import ndarray

from streammetrics._core.batch import Batch, Block
from streammetrics._core.classes import true_class
from streammetrics._core.convert import to_host, widened
from streammetrics._core.errors import InputError
from streammetrics._core.layout import elements
from streammetrics._core.shared import Shared, shared


def require_columns(batch: Batch) -> None:
    """Refuse a vector of scores, which an option about columns would read as one sample."""
    if batch.y_pred.ndim == 1 and batch.y_true.ndim:
        raise InputError(
            "y_pred must have a column per class for class_id to choose from; "
            f"received shape {tuple(batch.y_pred.shape)}",
            "One score per sample needs no class_id.",
        )


def require_class(class_id: int, block: Block) -> None:
    if class_id >= (classes := block.y_pred.shape[1]):
        raise InputError(
            f"y_pred must have a column for class_id={class_id}; received {classes} columns",
            "Class ids count from 0.",
        )


@shared
class OneColumn(Shared):
    """One class against the rest, as a block of single scores."""

    class_id: int

    def __call__(self, block: Block) -> Block:
        require_class(self.class_id, block)
        y, weights = block.y_true, block.weights
        y = y[:, self.class_id] if y.ndim == 2 else block[true_class] == self.class_id
        if weights is not None and weights.ndim == 2:
            weights = weights[:, self.class_id]
        return _flat_block(block, to_host(y), to_host(block.y_pred[:, self.class_id]), weights)


def all_columns(block: Block) -> Block:
    """Every class against the rest: labels, scores and any weights, all (samples, classes)."""
    y, p, weights = block.y_true, widened(to_host(block.y_pred)), block.weights
    if p.ndim == 1:
        y, p = y[:, None], p[:, None]
    elif y.ndim == 1:
        y = to_host(block[true_class])[:, None] == np.arange(p.shape[1])
    if weights is not None:
        weights = np.broadcast_to(weights.reshape(len(p), -1), p.shape)
    return Block(block.batch, widened(to_host(y)), p, weights)


@shared
class WeightedColumns(Shared):
    """All columns as one problem, in which each column has a weight."""

    label_weights: tuple[float, ...]

    def __call__(self, block: Block) -> Block:
        columns = block[all_columns]
        require_labels("label_weights", len(self.label_weights), columns.y_pred.shape[1])
        weights: ndarray = np.broadcast_to(self.label_weights, columns.y_pred.shape)
        if columns.weights is not None:
            weights = weights * columns.weights
        return _flat_block(block, columns.y_true, columns.y_pred, weights)


def require_labels(argument: str, stated: int, received: int) -> None:
    if stated != received:
        raise InputError(
            f"y_pred must have the {stated} columns that {argument} states; received {received}"
        )


def _flat_block(source: Block, y: ndarray, p: ndarray, weights: ndarray | None) -> Block:
    batch = source.batch
    return elements().block(batch if batch.xp is np else batch.beside(y, p), y, p, weights)
