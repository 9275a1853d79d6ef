"""How often predictions are right."""

import warnings
from typing import Any

import attrs

from streammetrics._config.fields import configured
from streammetrics._core.batch import Batch, Block
from streammetrics._core.layout import Layout
from streammetrics._core.thresholds import Outcomes
from streammetrics._formulas import accuracy
from streammetrics.metrics.means import MeanOfFormula


@configured
class Accuracy(MeanOfFormula):
    """How often predicted labels, not scores, equal the true ones. Labels may be strings.

    >>> Accuracy()(["cat", "dog"], ["cat", "cat"])
    0.5
    """

    formula = accuracy.accuracy
    direction = "max"

    name: str = "accuracy"
    dtype: str | None = None
    ignore_class: int | None = attrs.field(default=None, kw_only=True)


@configured
class BinaryAccuracy(MeanOfFormula):
    """How often `y_pred > threshold` agrees with labels of 0 and 1.

    >>> BinaryAccuracy()([0, 1, 1, 0], [0.3, 0.7, 0.6, 0.9])
    0.75
    """

    formula = accuracy.binary_accuracy
    direction = "max"
    _block_scale = 2

    name: str = "binary_accuracy"
    dtype: str | None = None
    threshold: float = 0.5
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    _derived = (*MeanOfFormula._derived, "_outcomes")

    def _prepare(self) -> None:
        super()._prepare()
        self._outcomes = Outcomes((self.threshold,), self.from_logits)
        self._reduces_elements = True

    def _measure(self, block: Block) -> Any:
        # Precision, recall and the counts in a collection need the same four numbers.
        tp, fp, fn, tn = block[self._outcomes]
        return tp + tn, tp + tn + fp + fn


@configured
class CategoricalAccuracy(MeanOfFormula):
    """How often a row's highest score is at its highest label.

    >>> CategoricalAccuracy()([[0, 1], [1, 0]], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    formula = accuracy.categorical_accuracy
    direction = "max"

    name: str = "categorical_accuracy"
    dtype: str | None = None


@configured
class SparseCategoricalAccuracy(MeanOfFormula):
    """How often a row's highest score is at its class id.

    >>> SparseCategoricalAccuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    formula = accuracy.sparse_categorical_accuracy
    direction = "max"
    _block_scale = 2

    name: str = "sparse_categorical_accuracy"
    dtype: str | None = None
    ignore_class: int | None = attrs.field(default=None, kw_only=True)


class _TopK(MeanOfFormula):
    k: int
    from_sorted_ids: bool = False
    _has_warned = False

    def _layout_for(self, batch: Batch) -> Layout:
        classes = batch.y_pred.shape[-1] if batch.y_pred.ndim else 0
        if 1 < classes <= self.k and not (self._has_warned or self.from_sorted_ids):
            message = f"{self.name} cannot fall below 1: k={self.k} covers all {classes} classes."
            warnings.warn(message, stacklevel=5)
            self._has_warned = True
        return self._layout


@configured
class TopKCategoricalAccuracy(_TopK):
    """How often the one-hot label is among the `k` highest scores.

    >>> TopKCategoricalAccuracy(k=2)([[0, 1, 0], [0, 0, 1]], [[0.5, 0.3, 0.2]] * 2)
    0.5
    """

    formula = accuracy.top_k_categorical_accuracy
    direction = "max"

    k: int = 5
    name: str = "top_k_categorical_accuracy"
    dtype: str | None = None


@configured
class SparseTopKCategoricalAccuracy(_TopK):
    """How often the class id is among the `k` highest scores.

    With `from_sorted_ids`, `y_pred` lists class ids, best first, in place of scores.

    >>> SparseTopKCategoricalAccuracy(k=2)([1, 2], [[0.5, 0.3, 0.2]] * 2)
    0.5
    """

    formula = accuracy.sparse_top_k_categorical_accuracy
    direction = "max"
    _block_scale = 2

    k: int = 5
    name: str = "sparse_top_k_categorical_accuracy"
    dtype: str | None = None
    from_sorted_ids: bool = False
    ignore_class: int | None = attrs.field(default=None, kw_only=True)
