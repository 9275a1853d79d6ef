"""The losses as functions. Each reduces the last axis, or `axis`, and takes no weights."""

from typing import Any

from streammetrics._backends import Array, Backend, without_autograph
from streammetrics._config.options import Ignored, Numbers, checked
from streammetrics._formulas import crossentropy, margins, regression, similarity
from streammetrics._formulas.formula import Formula
from streammetrics._inputs.errors import InputError
from streammetrics._losses.evaluate import Batch, Evaluation, are_ready, as_result, remembered

_SCALARS = frozenset({bool, int, float, type(None)})
_evaluations: dict[Any, Any] = {}


@without_autograph
def run(formula: Formula, y_true: Any, y_pred: Any, **options: Any) -> Array:
    """The body of a public function."""

    def evaluate(xp: Backend, *arrays: Any) -> Array:
        batch = Batch(xp, *arrays)
        found = _evaluation(formula, options, batch).terms(batch)
        return as_result(xp, found.per_sample(xp), batch.p)

    try:
        # Only a differentiable formula has to compute in the caller's library.
        batch = Batch.of(y_true, y_pred, stays_on_host=formula.types == "any")
        xp = batch.xp
        if not xp.is_compiling() and are_ready(*batch):
            values = _evaluation(formula, options, batch).if_bare(batch.y, batch.p, None, None)
            if values is not None:
                return as_result(xp, values, batch.p)
        return batch.run(evaluate)
    except InputError as error:
        raise error.blame(formula.compute.__name__, formula.advice) from None


def _evaluation(formula: Formula, options: dict[str, Any], batch: Batch) -> Evaluation:
    def make() -> Evaluation:
        # As in Keras, a function reduces the last axis even of a vector.
        return Evaluation(formula, checked(options), batch, reduces_vectors=True)

    kinds = [type(x) for x in options.values()]
    if batch.xp.is_compiling() or not _SCALARS.issuperset(kinds):
        return make()
    return remembered(_evaluations, (formula, *options.items(), *kinds), batch, make)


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


def pinball(y_true: Any, y_pred: Any, quantile: float = 0.5) -> Array:
    """The mean of `quantile` times a shortfall of `y_pred`, and `1 - quantile` times an excess.

    >>> pinball([[4, 0]], [[0, 0]], quantile=0.75)
    array([1.5])
    """
    return run(regression.pinball, y_true, y_pred, quantile=quantile)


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
) -> Array:
    """Cross-entropy for binary or multi-label targets.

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
) -> Array:
    """Binary cross-entropy times `(1 - p) ** gamma`, where `p` is the label's probability.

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
