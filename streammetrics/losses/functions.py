"""The losses as functions. Each reduces the last axis, or `axis`, and takes no weights."""

from typing import Any

from streammetrics._core.batch import Batch
from streammetrics._core.libraries import Array
from streammetrics._formulas import crossentropy, margins, regression, similarity
from streammetrics._formulas.evaluate import run


def mean_squared_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `(y_pred - y_true) ** 2`.

    >>> mean_squared_error([[0, 0]], [[1, 3]])
    array([5.])
    """
    return run(regression.mean_squared_error, Batch.for_loss, y_true, y_pred)


def mean_absolute_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `abs(y_pred - y_true)`.

    >>> mean_absolute_error([[0, 0]], [[1, 3]])
    array([2.])
    """
    return run(regression.mean_absolute_error, Batch.for_loss, y_true, y_pred)


def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `100 * abs((y_pred - y_true) / y_true)`.

    >>> mean_absolute_percentage_error([[2, 4]], [[3, 4]])
    array([25.])
    """
    return run(regression.mean_absolute_percentage_error, Batch.for_loss, y_true, y_pred)


def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `(log(1 + y_pred) - log(1 + y_true)) ** 2`.

    >>> mean_squared_logarithmic_error([[1]], [[3]])
    array([0.4805])
    """
    return run(regression.mean_squared_logarithmic_error, Batch.for_loss, y_true, y_pred)


def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Array:
    """Half the squared error up to `delta`, and a straight line beyond it.

    >>> huber([[0, 0]], [[1, 3]])
    array([1.5])
    """
    return run(regression.huber, Batch.for_loss, y_true, y_pred, delta=delta)


def log_cosh(y_true: Any, y_pred: Any) -> Array:
    """The mean of `log(cosh(y_pred - y_true))`.

    >>> log_cosh([[0]], [[1]])
    array([0.4338])
    """
    return run(regression.log_cosh, Batch.for_loss, y_true, y_pred)


def poisson(y_true: Any, y_pred: Any) -> Array:
    """The mean of `y_pred - y_true * log(y_pred)`.

    >>> poisson([[1]], [[2]])
    array([1.3069])
    """
    return run(regression.poisson, Batch.for_loss, y_true, y_pred)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    """Minus the cosine between two vectors.

    >>> cosine_similarity([[1, 0]], [[3, 4]])
    array([-0.6])
    """
    return run(similarity.cosine_similarity, Batch.for_loss, y_true, y_pred, axis=axis)


def hinge(y_true: Any, y_pred: Any) -> Array:
    """The mean of `max(0, 1 - y_true * y_pred)`, where a label of 0 means -1.

    >>> hinge([[0, 1]], [[0.5, 2.0]])
    array([0.75])
    """
    return run(margins.hinge, Batch.for_loss, y_true, y_pred)


def squared_hinge(y_true: Any, y_pred: Any) -> Array:
    """The mean of `max(0, 1 - y_true * y_pred) ** 2`, where a label of 0 means -1.

    >>> squared_hinge([[0, 1]], [[0.5, 2.0]])
    array([1.125])
    """
    return run(margins.squared_hinge, Batch.for_loss, y_true, y_pred)


def categorical_hinge(y_true: Any, y_pred: Any) -> Array:
    """How far the true class falls short of leading the others by 1.

    >>> categorical_hinge([[0, 1]], [[0.25, 0.75]])
    array([0.5])
    """
    return run(margins.categorical_hinge, Batch.for_loss, y_true, y_pred)


def kl_divergence(y_true: Any, y_pred: Any) -> Array:
    """The sum of `y_true * log(y_true / y_pred)`.

    >>> kl_divergence([[1, 0]], [[0.5, 0.5]])
    array([0.6931])
    """
    return run(crossentropy.kl_divergence, Batch.for_loss, y_true, y_pred)


def binary_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """Cross-entropy for binary or multi-label targets.

    >>> binary_crossentropy([[1]], [[0.5]])
    array([0.6931])
    """
    return run(
        crossentropy.binary_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
    )


def categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """Cross-entropy for one-hot or soft label rows.

    >>> categorical_crossentropy([[0, 1]], [[0.5, 0.5]])
    array([0.6931])
    """
    return run(
        crossentropy.categorical_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
    )


def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Array:
    """Cross-entropy for class ids; 0 where the label is `ignore_class`.

    >>> sparse_categorical_crossentropy([1], [[0.5, 0.5]])
    array([0.6931])
    """
    return run(
        crossentropy.sparse_categorical_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
        label_smoothing=label_smoothing,
    )


def binary_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """Binary cross-entropy times `(1 - p) ** gamma`, where `p` is the label's probability.

    >>> binary_focal_crossentropy([[1]], [[0.5]])
    array([0.1733])
    """
    return run(
        crossentropy.binary_focal_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        apply_class_balancing=apply_class_balancing,
        alpha=alpha,
        gamma=gamma,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
    )


def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: float | list[float] = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """Cross-entropy times `alpha * (1 - p) ** gamma`, for label rows.

    >>> categorical_focal_crossentropy([[0, 1]], [[0.5, 0.5]])
    array([0.0433])
    """
    return run(
        crossentropy.categorical_focal_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        alpha=alpha,
        gamma=gamma,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
    )


def sparse_categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: float | list[float] = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Array:
    """Cross-entropy times `alpha * (1 - p) ** gamma`, for class ids.

    >>> sparse_categorical_focal_crossentropy([1], [[0.5, 0.5]])
    array([0.0433])
    """
    return run(
        crossentropy.sparse_categorical_focal_crossentropy,
        Batch.for_loss,
        y_true,
        y_pred,
        alpha=alpha,
        gamma=gamma,
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
    )


def categorical_generalized_cross_entropy(
    y_true: Any, y_pred: Any, q: float, *, ignore_class: int | None = None
) -> Array:
    """`(1 - p ** q) / q` of the true class's probability, for class ids.

    >>> categorical_generalized_cross_entropy([0], [[0.25, 0.75]], q=0.5)
    array([1.])
    """
    return run(
        crossentropy.categorical_generalized_cross_entropy,
        Batch.for_loss,
        y_true,
        y_pred,
        q=q,
        ignore_class=ignore_class,
    )
