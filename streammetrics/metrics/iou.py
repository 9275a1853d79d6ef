"""Intersection over union, for segmentation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import agreement, outcomes
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.outcomes import Classes
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs import rules
from streammetrics._inputs.errors import CHANNELS_FIRST, Advice
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.variable import Variable
from streammetrics.metrics.confusion import MatrixMetric
from streammetrics.metrics.counting import require_targets
from streammetrics.metrics.streaming import require_columns


@configured
class _IoU(MatrixMetric):
    direction = "max"
    result_range = 0, 1

    class_names: Names | None = field(default=None, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        require_targets(self._settings["target_class_ids"], self._classes)
        return super()._state()

    @property
    def _rows(self) -> tuple[bool, bool]:
        """Whether labels have a class axis, and whether predictions do."""
        return not getattr(self, "sparse_y_true", True), not getattr(self, "sparse_y_pred", True)

    @property
    def _advice(self) -> Advice:
        true_rows, pred_rows = self._rows
        scores = (
            "For predicted class ids, pass sparse_y_pred=True."
            if pred_rows
            else ("For rows of scores, pass sparse_y_pred=False.")
        )
        labels = "" if true_rows else " For one-hot labels, pass sparse_y_true=False."
        return {
            "predicted_ids": "For scores, use BinaryIoU, or for rows of them sparse_y_pred=False.",
            "shapes": scores + labels,
            "rows": scores,
            "sparse": "For class ids as labels, use MeanIoU or IoU with sparse_y_true=True.",
            "dense": scores + labels,
            "binary": "For one score per pixel, use BinaryIoU. " + scores * pred_rows,
            "multi_label": f"{CHANNELS_FIRST} For multi-label masks, use BinaryIoU.",
        }

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        (true_rows, pred_rows), classes = self._rows, self._classes
        layout = self._elements
        if true_rows or pred_rows:
            layout = self._layout._replace(true_rows=true_rows, pred_rows=pred_rows)
            require_columns("num_classes", classes, layout.align(spec).width)
        labels = rules.BEST_LABEL if true_rows else (rules.class_ids(classes),)
        scores = rules.ANY_SCORES if pred_rows else rules.class_ids(classes, "y_pred")
        return Recipe(layout, (*labels, scores), Measure(outcomes.confusion, (Classes(classes),)))

    @reads_state
    def per_class(self) -> ndarray:
        """The IoU of each class, whether or not it is among `target_class_ids`.

        Returns:
            An array by class id. It is NaN for a class that is ignored or has not occurred.

        Example:
            >>> iou = MeanIoU(3)
            >>> iou.update_state([0, 0, 1, 1], [0, 1, 1, 1])
            >>> iou.per_class()
            array([0.5   , 0.6667,    nan])
        """
        counts = agreement.outcomes(self.total_cm.view)
        is_defined = agreement.is_defined(counts, self._layout.ignored)
        return np.where(is_defined, ratio(*agreement.jaccard(*counts)), np.nan)

    def result(self) -> float:
        scores = agreement.targeted(self.per_class(), self._settings["target_class_ids"])
        return agreement.mean_where_defined(scores)


@configured
class IoU(_IoU):
    """How well predicted regions overlap the true ones, for chosen classes of a segmentation.

    The intersection over union of a class is `tp / (tp + fp + fn)`, and the result is its mean.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        target_class_ids: The classes to average over. The default is all of them. A class that is
            neither a label nor a prediction is left out.
        sparse_y_true: Whether the labels are class ids, rather than one-hot rows.
        sparse_y_pred: Whether the predictions are class ids, rather than rows of scores.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> IoU(2, target_class_ids=[0])([0, 0, 1, 1], [0, 1, 1, 1])
        0.5
    """

    num_classes: int | None = None
    target_class_ids: Sequence[int] | None = None
    name: str | None = None
    dtype: str | None = None
    ignore_class: Ignored | None = None
    sparse_y_true: bool = True
    sparse_y_pred: bool = True
    axis: int = -1


@configured
class MeanIoU(_IoU):
    """The mean over all classes of the intersection over union, `tp / (tp + fp + fn)`.

    This is the usual score of a semantic segmentation.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        target_class_ids: The classes to average over. The default is all of them. A class that is
            neither a label nor a prediction is left out.
        sparse_y_true: Whether the labels are class ids, rather than one-hot rows.
        sparse_y_pred: Whether the predictions are class ids, rather than rows of scores.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> MeanIoU(2)([0, 0, 1, 1], [0, 1, 1, 1])
        0.5833
    """

    num_classes: int | None = None
    name: str | None = None
    dtype: str | None = None
    ignore_class: Ignored | None = None
    sparse_y_true: bool = True
    sparse_y_pred: bool = True
    axis: int = -1
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)


@configured
class OneHotIoU(_IoU):
    """`IoU`, the mean of `tp / (tp + fp + fn)`, for one-hot labels and rows of scores.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        target_class_ids: The classes to average over. The default is all of them. A class that is
            neither a label nor a prediction is left out.
        sparse_y_pred: Whether the predictions are class ids, rather than rows of scores.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> OneHotIoU(2, target_class_ids=[1])([[1, 0], [0, 1]], [[0.4, 0.6], [0.1, 0.9]])
        0.5
    """

    sparse_y_true = False

    num_classes: int | None = None
    target_class_ids: Sequence[int] | None = None
    name: str | None = None
    dtype: str | None = None
    ignore_class: Ignored | None = None
    sparse_y_pred: bool = False
    axis: int = -1


@configured
class OneHotMeanIoU(_IoU):
    """`MeanIoU`, the mean of `tp / (tp + fp + fn)`, for one-hot labels and rows of scores.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        target_class_ids: The classes to average over. The default is all of them. A class that is
            neither a label nor a prediction is left out.
        sparse_y_pred: Whether the predictions are class ids, rather than rows of scores.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> OneHotMeanIoU(2)([[1, 0], [0, 1]], [[0.4, 0.6], [0.1, 0.9]])
        0.25
    """

    sparse_y_true = False

    num_classes: int | None = None
    name: str | None = None
    dtype: str | None = None
    ignore_class: Ignored | None = None
    sparse_y_pred: bool = False
    axis: int = -1
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)


@configured
class BinaryIoU(_IoU):
    """`IoU`, the mean of `tp / (tp + fp + fn)`, for a binary mask with one score per pixel.

    Args:
        target_class_ids: The classes to average over. Pass `[1]` to score only the foreground.
        threshold: A score at or above it predicts class 1.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> BinaryIoU(target_class_ids=[1])([0, 0, 1], [0.1, 0.5, 0.9])
        0.5
    """

    num_classes = 2
    _advice = {"rows": "For rows of scores, use MeanIoU with sparse_y_pred=False."}

    target_class_ids: Sequence[int] = (0, 1)
    threshold: float = 0.5
    name: str | None = None
    dtype: str | None = None
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        cutoffs = Cutoffs((self.threshold,), self.from_logits, spec.p.type_name)

        def share(xp: Backend, counts: Sequence[Array]) -> tuple[Array]:
            tp, fp, fn, tn = counts
            return (xp.stack([tn, fp, fn, tp]),)

        measure = Measure(outcomes.at_or_above, (cutoffs,))
        return Recipe(self._elements, (rules.BINARY_LABELS, cutoffs.rule), measure, share=share)
