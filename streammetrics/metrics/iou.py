"""Intersection over union, for segmentation."""

from typing import Any, ClassVar

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured
from streammetrics._core.batch import Block
from streammetrics._core.classes import ClassPairs
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, elements
from streammetrics._core.thresholds import Cuts, four_counts
from streammetrics._formulas import agreement
from streammetrics.metrics.confusion import MatrixMetric


class _IoU(MatrixMetric):
    direction = "max"
    sparse_y_true: bool = True
    sparse_y_pred: bool = True
    axis: int = -1
    target_class_ids: Any
    _advice = {
        "predicted_ids": "For scores, use BinaryIoU, or pass sparse_y_pred=False if they are rows.",
        "shapes": "Pass sparse_y_pred=False for scores, and sparse_y_true=False for one-hot rows.",
        "sparse": "For class ids, use MeanIoU or IoU with sparse_y_pred=False.",
        "dense": "For one-hot rows on both sides, use OneHotMeanIoU or OneHotIoU.",
        "binary": "For one score per pixel, use BinaryIoU.",
    }
    _derived: ClassVar[tuple[str, ...]] = ("_layout", "_pairs")

    def _declare(self) -> None:
        super()._declare()
        if "target_class_ids" not in self._checks:
            self.target_class_ids = list(range(self.num_classes))
        elif max(self.target_class_ids) >= self.num_classes:
            raise InputError(
                f"target_class_ids must be below num_classes={self.num_classes}; "
                f"received {self.target_class_ids}"
            )

    def _prepare(self) -> None:
        rows = not self.sparse_y_true, not self.sparse_y_pred
        ignored = self.ignore_class
        self._layout = Layout(*rows, self.axis, ignored, 2) if any(rows) else elements(ignored)
        self._pairs = ClassPairs(self.num_classes)

    def _pairs_of(self, block: Block) -> tuple[ndarray, ndarray]:
        return block[self._pairs]

    def per_class(self) -> ndarray:
        """The IoU of every class; NaN for one that is ignored or has not occurred."""
        counts = agreement.outcomes(self.total_cm.view)
        is_defined = agreement.is_defined(*counts, self.ignore_class)
        return np.where(is_defined, agreement.jaccard(*counts), np.nan)

    def result(self) -> Any:
        scores = self.per_class()[self.target_class_ids]
        scores = scores[~np.isnan(scores)]
        return scores.mean() if len(scores) else 0.0


@configured
class IoU(_IoU):
    """The mean intersection over union of the target classes.

    Args:
        target_class_ids: The classes to average. One that has not occurred stays out.
        ignore_class: A label that leaves its pixel out, such as 255.
        sparse_y_true: Whether labels are class ids, not one-hot rows along `axis`.
        sparse_y_pred: Whether predictions are class ids, not scores along `axis`.

    >>> IoU(2, target_class_ids=[0])([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    num_classes: int
    target_class_ids: list[int]
    name: str | None = None
    dtype: str | None = None
    ignore_class: int | None = None
    sparse_y_true: bool = True
    sparse_y_pred: bool = True
    axis: int = -1


@configured
class MeanIoU(_IoU):
    """`IoU` over all classes.

    >>> MeanIoU(2)([0, 0, 1, 1], [0, 1, 1, 1])
    0.5833
    """

    num_classes: int
    name: str | None = None
    dtype: str | None = None
    ignore_class: int | None = None
    sparse_y_true: bool = True
    sparse_y_pred: bool = True
    axis: int = -1


@configured
class OneHotIoU(_IoU):
    """`IoU` for one-hot labels and rows of scores.

    >>> OneHotIoU(2, target_class_ids=[1])([[1, 0], [0, 1]], [[0.4, 0.6], [0.1, 0.9]])
    0.5
    """

    sparse_y_true = False

    num_classes: int
    target_class_ids: list[int]
    name: str | None = None
    dtype: str | None = None
    ignore_class: int | None = None
    sparse_y_pred: bool = False
    axis: int = -1


@configured
class OneHotMeanIoU(_IoU):
    """`MeanIoU` for one-hot labels and rows of scores.

    >>> OneHotMeanIoU(2)([[1, 0], [0, 1]], [[0.4, 0.6], [0.1, 0.9]])
    0.25
    """

    sparse_y_true = False

    num_classes: int
    name: str | None = None
    dtype: str | None = None
    ignore_class: int | None = None
    sparse_y_pred: bool = False
    axis: int = -1


@configured
class BinaryIoU(_IoU):
    """`IoU` for one score per pixel, which predicts class 1 at or above `threshold`.

    >>> BinaryIoU(target_class_ids=[1])([0, 0, 1], [0.1, 0.5, 0.9])
    0.5
    """

    num_classes = 2
    _block_scale = 2
    _reduces_elements = True
    _advice = {"shapes": "For rows of scores, use MeanIoU with sparse_y_pred=False."}
    _derived = ("_layout", "_cuts")

    target_class_ids: Any = (0, 1)
    threshold: float = 0.5
    name: str | None = None
    dtype: str | None = None
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    def _prepare(self) -> None:
        self._layout = elements(self.ignore_class)
        self._cuts = Cuts((self.threshold,), self.from_logits)

    def _measure(self, block: Block) -> Any:
        tp, fp, fn, tn = four_counts(block, self._cuts.above(block, or_equal=True))
        return np.array((tn, fp, fn, tp), float)
