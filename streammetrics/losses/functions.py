"""The losses as functions. Each reduces the last axis, or `axis`, and takes no weights."""

from typing import Any

from streammetrics._backends import NUMPY, Array, without_autograph
from streammetrics._config.options import Ignored, Numbers, checked
from streammetrics._formulas import crossentropy, margins, regression, similarity
from streammetrics._formulas.formula import Formula
from streammetrics._formulas.pinball import pinball as pinball_formula
from streammetrics._inputs.errors import InputError
from streammetrics._losses.batch import Batch, library_for
from streammetrics._losses.formulas import LossPlan, plan_for

_SCALARS = frozenset({bool, int, float, type(None)})
_plans: dict[Any, Any] = {}


@without_autograph
def run(formula: Formula, y_true: Any, y_pred: Any, **options: Any) -> Array:
    """The body of a public function."""

    def new_plan(batch: Batch) -> LossPlan:
        # As in Keras, a function reduces the last axis even of a vector.
        return LossPlan(formula, checked(options), batch, reduces_vectors=True)

    try:
        batch = (_for_metric if formula.types == "any" else Batch.of)(y_true, y_pred)
        kinds = [type(x) for x in options.values()]  # They tell True from 1, which are equal keys.
        if batch.xp.is_compiling() or not _SCALARS.issuperset(kinds):
            plan = new_plan(batch)
        else:
            plan = plan_for(_plans, (formula, *options.items(), *kinds), batch, new_plan)
        return batch.as_result(plan.loss(batch, None))
    except InputError as error:
        raise error.blame(formula.compute.__name__, formula.advice) from None


def _for_metric(y_true: Any, y_pred: Any) -> Batch:
    """A formula without a gradient runs in NumPy, unless its tensors cannot be read for free."""
    if NUMPY.is_ready(y_true, y_pred) and NUMPY.is_ready(y_pred, y_pred):
        return Batch(NUMPY, y_true, y_pred)
    xp, like = library_for([y_pred, y_true])
    if like is not None and not (xp.is_on_device(like) or xp.is_traced(like)):
        xp, like = NUMPY, None
    return Batch.beside(xp, like, y_true, y_pred, None)


def mean_squared_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `(y_pred - y_true) ** 2`.

    >>> mean_squared_error([[0, 0]], [[1, 3]])
    array([5.])
    """
    return run(regression.mean_squared_error, y_true, y_pred)


def mean_absolute_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `abs(y_pred - y_true)`.

    >>> mean_absolute_error([[0, 0]], [[1, 3]])
    array([2.])
    """
    return run(regression.mean_absolute_error, y_true, y_pred)


def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `100 * abs((y_pred - y_true) / y_true)`.

    >>> mean_absolute_percentage_error([[2, 4]], [[3, 4]])
    array([25.])
    """
    return run(regression.mean_absolute_percentage_error, y_true, y_pred)


def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Array:
    """The mean of `(log(1 + y_pred) - log(1 + y_true)) ** 2`.

    >>> mean_squared_logarithmic_error([[1]], [[3]])
    array([0.4805])
    """
    return run(regression.mean_squared_logarithmic_error, y_true, y_pred)


def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Array:
    """Half the squared error up to `delta`, and a straight line beyond it.

    >>> huber([[0, 0]], [[1, 3]])
    array([1.5])
    """
    return run(regression.huber, y_true, y_pred, delta=delta)


def log_cosh(y_true: Any, y_pred: Any) -> Array:
    """The mean of `log(cosh(y_pred - y_true))`.

    >>> log_cosh([[0]], [[1]])
    array([0.4338])
    """
    return run(regression.log_cosh, y_true, y_pred)


def pinball(y_true: Any, y_pred: Any, quantile: float | Numbers = 0.5) -> Array:
    """The mean of `quantile` times a shortfall of `y_pred`, and `1 - quantile` times an excess.

    Args:
        quantile: The quantile to predict. With a list, the last axis of `y_pred` has a column for
            each, and `y_true` needs only one target for each row.

    Returns:
        The mean over the last axis.

    >>> pinball([[4, 0]], [[0, 0]], quantile=0.75)
    array([1.5])
    """
    return run(pinball_formula, y_true, y_pred, quantile=quantile)


def poisson(y_true: Any, y_pred: Any) -> Array:
    """The mean of `y_pred - y_true * log(y_pred)`.

    >>> poisson([[1]], [[2]])
    array([1.3069])
    """
    return run(regression.poisson, y_true, y_pred)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Array:
    """Minus the cosine between two vectors.

    >>> cosine_similarity([[1, 0]], [[3, 4]])
    array([-0.6])
    """
    return run(similarity.cosine_similarity, y_true, y_pred, axis=axis)


def hinge(y_true: Any, y_pred: Any) -> Array:
    """The mean of `max(0, 1 - y_true * y_pred)`, where a label of 0 means -1.

    >>> hinge([[0, 1]], [[0.5, 2.0]])
    array([0.75])
    """
    return run(margins.hinge, y_true, y_pred)


def squared_hinge(y_true: Any, y_pred: Any) -> Array:
    """The mean of `max(0, 1 - y_true * y_pred) ** 2`, where a label of 0 means -1.

    >>> squared_hinge([[0, 1]], [[0.5, 2.0]])
    array([1.125])
    """
    return run(margins.squared_hinge, y_true, y_pred)


def categorical_hinge(y_true: Any, y_pred: Any, *, axis: int = -1) -> Array:
    """How far the true class falls short of leading the others by 1.

    >>> categorical_hinge([[0, 1]], [[0.25, 0.75]])
    array([0.5])
    """
    return run(margins.categorical_hinge, y_true, y_pred, axis=axis)


def kl_divergence(y_true: Any, y_pred: Any, *, axis: int = -1) -> Array:
    """The sum of `y_true * log(y_true / y_pred)`.

    >>> kl_divergence([[1, 0]], [[0.5, 0.5]])
    array([0.6931])
    """
    return run(crossentropy.kl_divergence, y_true, y_pred, axis=axis)


def binary_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
    *,
    ignore_class: Ignored | None = None,
    pos_weight: float | Numbers | None = None,
) -> Array:
    """Cross-entropy for binary or multi-label targets.

    Each element's loss is `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`.

    Args:
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along `axis`.

    Returns:
        The mean over `axis`.

    >>> binary_crossentropy([[1]], [[0.5]])
    array([0.6931])
    """
    return run(
        crossentropy.binary_crossentropy,
        y_true,
        y_pred,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
        ignore_class=ignore_class,
        pos_weight=pos_weight,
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
    ignore_class: Ignored | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Array:
    """Cross-entropy for class ids; 0 where the label is `ignore_class`.

    >>> sparse_categorical_crossentropy([1], [[0.5, 0.5]])
    array([0.6931])
    """
    return run(
        crossentropy.sparse_categorical_crossentropy,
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
    *,
    ignore_class: Ignored | None = None,
    pos_weight: float | Numbers | None = None,
) -> Array:
    """Binary cross-entropy times `(1 - p) ** gamma`, where `p` is the label's probability.

    Args:
        apply_class_balancing: Whether positives weigh `alpha`, and negatives `1 - alpha`.
        alpha: The weight of the positives.
        gamma: The higher it is, the less the easy samples count.
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along `axis`.

    Returns:
        The mean over `axis`.

    >>> binary_focal_crossentropy([[1]], [[0.5]])
    array([0.1733])
    """
    return run(
        crossentropy.binary_focal_crossentropy,
        y_true,
        y_pred,
        apply_class_balancing=apply_class_balancing,
        alpha=alpha,
        gamma=gamma,
        from_logits=from_logits,
        label_smoothing=label_smoothing,
        axis=axis,
        ignore_class=ignore_class,
        pos_weight=pos_weight,
    )


def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: float | Numbers = 0.25,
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
    alpha: float | Numbers = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: Ignored | None = None,
    axis: int = -1,
) -> Array:
    """Cross-entropy times `alpha * (1 - p) ** gamma`, for class ids.

    >>> sparse_categorical_focal_crossentropy([1], [[0.5, 0.5]])
    array([0.0433])
    """
    return run(
        crossentropy.sparse_categorical_focal_crossentropy,
        y_true,
        y_pred,
        alpha=alpha,
        gamma=gamma,
        from_logits=from_logits,
        ignore_class=ignore_class,
        axis=axis,
    )


def categorical_generalized_cross_entropy(
    y_true: Any, y_pred: Any, q: float, *, ignore_class: Ignored | None = None, axis: int = -1
) -> Array:
    """`(1 - p ** q) / q` of the true class's probability, for class ids.

    >>> categorical_generalized_cross_entropy([0], [[0.25, 0.75]], q=0.5)
    array([1.])
    """
    return run(
        crossentropy.categorical_generalized_cross_entropy,
        y_true,
        y_pred,
        q=q,
        axis=axis,
        ignore_class=ignore_class,
    )
