"""The metrics that Keras also has as functions. Each gives one value per sample."""

from typing import Any

import numpy as np

from streammetrics._backends import Array
from streammetrics._config.options import Ignored
from streammetrics._formulas import accuracy, similarity
from streammetrics.losses.functions import run


def binary_accuracy(
    y_true: Any,
    y_pred: Any,
    threshold: float = 0.5,
    *,
    from_logits: bool = False,
    ignore_class: Ignored | None = None,
) -> Array:
    """1 for each element where `y_pred > threshold` agrees with the label.

    >>> binary_accuracy([0, 1], [0.3, 0.4])
    array([1., 0.])
    """
    return run(
        accuracy.binary_accuracy,
        y_true,
        y_pred,
        threshold=threshold,
        from_logits=from_logits,
        ignore_class=ignore_class,
    )


def categorical_accuracy(y_true: Any, y_pred: Any, *, axis: int = -1) -> Array:
    """1 for each row whose highest score is at the highest label.

    >>> categorical_accuracy([[0, 1]], [[0.3, 0.7]])
    array([1.])
    """
    return run(accuracy.categorical_accuracy, y_true, y_pred, axis=axis)


def sparse_categorical_accuracy(
    y_true: Any, y_pred: Any, *, ignore_class: Ignored | None = None, axis: int = -1
) -> Array:
    """1 for each row whose highest score is at the class id.

    >>> sparse_categorical_accuracy([1], [[0.3, 0.7]])
    array([1.])
    """
    return run(
        accuracy.sparse_categorical_accuracy,
        y_true,
        y_pred,
        ignore_class=ignore_class,
        axis=axis,
    )


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5, *, axis: int = -1) -> Array:
    """1 for each row whose one-hot label is among the `k` highest scores.

    >>> top_k_categorical_accuracy([[0, 1, 0]], [[0.5, 0.3, 0.2]], k=2)
    array([1.])
    """
    return run(accuracy.top_k_categorical_accuracy, y_true, y_pred, k=k, axis=axis)


def sparse_top_k_categorical_accuracy(
    y_true: Any,
    y_pred: Any,
    k: int = 5,
    from_sorted_ids: bool = False,
    *,
    axis: int = -1,
    ignore_class: Ignored | None = None,
) -> Array:
    """1 for each row whose class id is among the `k` highest scores.

    >>> sparse_top_k_categorical_accuracy([2], [[0.5, 0.3, 0.2]], k=2)
    array([0.])
    """
    formula = accuracy.sparse_top_k_categorical_accuracy
    formula = accuracy.top_k_of_sorted_ids if from_sorted_ids else formula
    hits = run(formula, y_true, y_pred, k=k, ignore_class=ignore_class, axis=axis)
    # As in Keras, a trailing 1 on the labels stays.
    return hits[..., None] if len(np.shape(y_true)) > hits.ndim and axis == -1 else hits


def pearson_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    """Pearson's correlation along `axis`.

    >>> pearson_correlation([[1, 2, 3, 4]], [[2, 1, 4, 3]])
    array([0.6])
    """
    return run(similarity.pearson_correlation, y_true, y_pred, axis=axis)


def concordance_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    """Lin's concordance along `axis`, which unlike Pearson's also falls with bias and scale.

    >>> concordance_correlation([[1, 3]], [[2, 4]])
    array([0.6667])
    """
    return run(similarity.concordance_correlation, y_true, y_pred, axis=axis)
