"""The metrics that Keras also has as functions. Each gives one value per sample."""

import numpy as np

from streammetrics._backends import Array
from streammetrics._config.options import Ignored
from streammetrics._formulas import accuracy, similarity
from streammetrics._inputs.convert import Input
from streammetrics.losses.functions import run


def binary_accuracy(
    y_true: Input,
    y_pred: Input,
    threshold: float = 0.5,
    *,
    from_logits: bool = False,
    ignore_class: Ignored | None = None,
) -> Array:
    """Tell for each yes-or-no prediction whether it is right.

    An element is right if `(y_pred > threshold) == y_true`. To accumulate over batches, use the
    class `BinaryAccuracy`.

    Args:
        y_true: Labels of 0 and 1.
        y_pred: The probability of a 1, or its logit, in the same shape.
        threshold: The probability above which a 1 is predicted.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        1.0 for each element that is right, and 0.0 for each that is wrong.

    Example:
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


def categorical_accuracy(y_true: Input, y_pred: Input, *, axis: int = -1) -> Array:
    """Tell for each one-hot label whether its class has the highest score.

    A sample is right if `argmax(y_pred) == argmax(y_true)`. Among equal scores, the lowest class id
    comes first. To accumulate over batches, use the class `CategoricalAccuracy`.

    Args:
        y_true: One-hot rows.
        y_pred: A row of scores for each sample. They may be probabilities or logits.

    Returns:
        1.0 for each sample that is right, and 0.0 for each that is wrong.

    Example:
        >>> categorical_accuracy([[0, 1]], [[0.3, 0.7]])
        array([1.])
    """
    return run(accuracy.categorical_accuracy, y_true, y_pred, axis=axis)


def sparse_categorical_accuracy(
    y_true: Input, y_pred: Input, *, ignore_class: Ignored | None = None, axis: int = -1
) -> Array:
    """Tell for each class id whether that class has the highest score.

    A sample is right if `argmax(y_pred) == y_true`. Among equal scores, the lowest class id comes
    first. To accumulate over batches, use the class `SparseCategoricalAccuracy`.

    Args:
        y_true: Class ids.
        y_pred: A row of scores for each sample. They may be probabilities or logits.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        1.0 for each sample that is right, and 0.0 for each that is wrong.

    Example:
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


def top_k_categorical_accuracy(
    y_true: Input, y_pred: Input, k: int = 5, *, axis: int = -1
) -> Array:
    """Tell for each one-hot label whether its class is among the `k` highest scores.

    Among equal scores, the lowest class id comes first. To accumulate over batches, use the class
    `TopKCategoricalAccuracy`.

    Args:
        y_true: One-hot rows.
        y_pred: A row of scores for each sample. They may be probabilities or logits.
        k: How many of the highest scores count as a hit.

    Returns:
        1.0 for each sample that is right, and 0.0 for each that is wrong.

    Example:
        >>> top_k_categorical_accuracy([[0, 1, 0]], [[0.5, 0.3, 0.2]], k=2)
        array([1.])
    """
    return run(accuracy.top_k_categorical_accuracy, y_true, y_pred, k=k, axis=axis)


def sparse_top_k_categorical_accuracy(
    y_true: Input,
    y_pred: Input,
    k: int = 5,
    from_sorted_ids: bool = False,
    *,
    axis: int = -1,
    ignore_class: Ignored | None = None,
) -> Array:
    """Tell for each class id whether that class is among the `k` highest scores.

    Among equal scores, the lowest class id comes first. To accumulate over batches, use the class
    `SparseTopKCategoricalAccuracy`.

    Args:
        y_true: Class ids.
        y_pred: A row of scores for each sample. They may be probabilities or logits.
        k: How many of the highest scores count as a hit.
        from_sorted_ids: Whether each row of `y_pred` holds class ids, best first, instead of
            scores.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        1.0 for each sample that is right, and 0.0 for each that is wrong.

    Example:
        >>> sparse_top_k_categorical_accuracy([2], [[0.5, 0.3, 0.2]], k=2)
        array([0.])
    """
    formula = accuracy.sparse_top_k_categorical_accuracy
    formula = accuracy.top_k_of_sorted_ids if from_sorted_ids else formula
    hits = run(formula, y_true, y_pred, k=k, ignore_class=ignore_class, axis=axis)
    # As in Keras, a trailing 1 on the labels stays.
    return hits[..., None] if len(np.shape(y_true)) > hits.ndim and axis == -1 else hits


def pearson_correlation(y_true: Input, y_pred: Input, axis: int = -1) -> Array:
    """Measure how closely each pair of vectors follows a straight line.

    Pearson's correlation is `cov(y_true, y_pred) / (std(y_true) * std(y_pred))`. To accumulate over
    batches, use the class `PearsonCorrelation`.

    Args:
        y_true: The target vectors.
        y_pred: The predicted vectors, in the same shape.
        axis: The axis along which the entries of a vector lie.

    Returns:
        A number in [-1, 1] for each pair of vectors, or NaN if either is constant.

    Example:
        >>> pearson_correlation([[1, 2, 3, 4]], [[2, 1, 4, 3]])
        array([0.6])
    """
    return run(similarity.pearson_correlation, y_true, y_pred, axis=axis)


def concordance_correlation(y_true: Input, y_pred: Input, axis: int = -1) -> Array:
    """Measure how closely each pair of vectors agrees, in level and scale as well as shape.

    Lin's concordance is `2 * cov(y, p) / (var(y) + var(p) + (mean(y) - mean(p)) ** 2)`, for the
    targets `y` and the predictions `p`. Unlike Pearson's correlation, it falls if the predictions
    are shifted or scaled. To accumulate over batches, use the class `ConcordanceCorrelation`.

    Args:
        y_true: The target vectors.
        y_pred: The predicted vectors, in the same shape.
        axis: The axis along which the entries of a vector lie.

    Returns:
        A number in [-1, 1] for each pair of vectors.

    Example:
        >>> concordance_correlation([[1, 3]], [[2, 4]])
        array([0.6667])
    """
    return run(similarity.concordance_correlation, y_true, y_pred, axis=axis)
