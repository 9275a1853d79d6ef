"""Whether each sample is right."""

import numpy as np

from streammetrics._core import ops
from streammetrics._core.batch import Block
from streammetrics._core.classes import predicted_class, true_class, true_class_rank
from streammetrics._core.errors import InputError, twins
from streammetrics._core.layout import Layout, elements, ids_and_rows, rows
from streammetrics._core.libraries import Array
from streammetrics._core.rules import NOT_NAN, Rule, positives
from streammetrics._core.thresholds import Cuts
from streammetrics._formulas.formula import Measure, measure

_USE_SCORES = (
    "For scores, use BinaryAccuracy or SparseCategoricalAccuracy; in a collection, the string "
    '"accuracy" picks the right one.'
)
_WHOLE_PREDICTIONS = Rule("y_pred", "be whole numbers, as the labels are", _USE_SCORES, whole=True)
_WHOLE_IDS = {
    argument: Rule(
        argument, "hold whole class ids", "Scores need from_sorted_ids=False.", whole=True
    )
    for argument in ("y_true", "y_pred")
}


def _equal(block: Block) -> Array:
    y, p = block.y_true, block.y_pred
    if (y.dtype.kind in "US" or p.dtype.kind in "US") and y.dtype.kind != p.dtype.kind:
        raise InputError(
            f"y_true and y_pred must both be text or both be numbers; "
            f"received {y.dtype} and {p.dtype}",
            "Map class names to ids first.",
        )
    if y.dtype.kind == "f":
        block[NOT_NAN["y_true"]]
    if p.dtype.kind == "f":
        has_whole_labels = y.dtype.kind != "f" or not np.count_nonzero(np.floor(y) != y)
        block[_WHOLE_PREDICTIONS if has_whole_labels else NOT_NAN["y_pred"]]
    return y == p


@measure({"shapes": _USE_SCORES})
def accuracy(ignore_class: int | None = None) -> Measure:
    return Measure(Layout(ignore_class=ignore_class, allows_text=True), _equal)


@measure({"shapes": "For class ids beside rows of scores, use SparseCategoricalAccuracy."})
def binary_accuracy(
    threshold: float = 0.5, from_logits: bool = False, ignore_class: int | None = None
) -> Measure:
    cuts = Cuts((threshold,), from_logits)
    return Measure(elements(ignore_class), lambda block: block[positives] == cuts.above(block))


def _is_first(block: Block) -> Array:
    actual = block[true_class]
    return ops.cast(block[predicted_class], actual.dtype) == actual


@measure(twins(sparse="SparseCategoricalAccuracy", binary="BinaryAccuracy"))
def categorical_accuracy() -> Measure:
    return Measure(rows(), _is_first)


@measure(twins(dense="CategoricalAccuracy", binary="BinaryAccuracy"))
def sparse_categorical_accuracy(ignore_class: int | None = None) -> Measure:
    return Measure(ids_and_rows(-1, ignore_class), _is_first)


def _is_in_top(block: Block, k: int) -> Array:
    return block[true_class_rank] < min(k, block.y_pred.shape[1])


@measure(twins(sparse="SparseTopKCategoricalAccuracy", binary="BinaryAccuracy"))
def top_k_categorical_accuracy(k: int = 5) -> Measure:
    return Measure(rows(), lambda block: _is_in_top(block, k))


def _is_listed(block: Block, k: int) -> Array:
    block[_WHOLE_IDS["y_true"]], block[_WHOLE_IDS["y_pred"]]
    listed = block.y_pred[:, : min(k, block.y_pred.shape[1])]
    return block.batch.xp.any(listed == block.y_true[:, None], axis=-1)


@measure(twins(dense="TopKCategoricalAccuracy", binary="BinaryAccuracy"))
def sparse_top_k_categorical_accuracy(
    k: int = 5, from_sorted_ids: bool = False, ignore_class: int | None = None
) -> Measure:
    if from_sorted_ids:
        return Measure(ids_and_rows(-1, ignore_class, 1), lambda block: _is_listed(block, k))
    return Measure(ids_and_rows(-1, ignore_class), lambda block: _is_in_top(block, k))
