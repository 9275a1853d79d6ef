"""The losses as functions. Each reduces the last axis, or `axis`, and takes no weights."""

from collections.abc import Hashable
from typing import Any

from streammetrics._backends import NUMPY, Array, outside_old_dynamo
from streammetrics._config.options import Ignored, Numbers, checked
from streammetrics._formulas import crossentropy, margins, regression, similarity
from streammetrics._formulas.formula import Formula
from streammetrics._formulas.pinball import pinball as pinball_formula
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import InputError
from streammetrics._losses.batch import Batch, library_for
from streammetrics._losses.formulas import LossPlan, plan_for

_SCALARS = frozenset({bool, int, float, type(None)})
_plans: dict[Hashable, LossPlan] = {}


@outside_old_dynamo
def run(formula: Formula, y_true: Input, y_pred: Input, **options: object) -> Array:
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


def mean_squared_error(y_true: Input, y_pred: Input) -> Array:
    """The usual loss for regression, which punishes large errors most.

    Each element's loss is `(y_pred - y_true) ** 2`.

    For sample weights and one number for the whole batch, use the class `MeanSquaredError`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> mean_squared_error([[0, 0], [1, 1]], [[1, 3], [1, 2]])
        array([5. , 0.5])
    """
    return run(regression.mean_squared_error, y_true, y_pred)


def mean_absolute_error(y_true: Input, y_pred: Input) -> Array:
    """A loss for regression that outliers sway less than they do the squared error.

    Each element's loss is `abs(y_pred - y_true)`.

    For sample weights and one number for the whole batch, use the class `MeanAbsoluteError`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> mean_absolute_error([[0, 0], [1, 1]], [[1, 3], [1, 2]])
        array([2. , 0.5])
    """
    return run(regression.mean_absolute_error, y_true, y_pred)


def mean_absolute_percentage_error(y_true: Input, y_pred: Input) -> Array:
    """A loss for regression that measures each error in percent of its target.

    Each element's loss is `100 * abs(y_pred - y_true) / max(abs(y_true), 1e-7)`.

    For sample weights and one number for the whole batch, use the class
    `MeanAbsolutePercentageError`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> mean_absolute_percentage_error([[2, 4]], [[3, 4]])
        array([25.])
    """
    return run(regression.mean_absolute_percentage_error, y_true, y_pred)


def mean_squared_logarithmic_error(y_true: Input, y_pred: Input) -> Array:
    """A loss for targets that are not negative and span several orders of magnitude.

    Each element's loss is `(log(1 + y_pred) - log(1 + y_true)) ** 2`. Values below 1e-7, negative
    ones included, are first raised to 1e-7.

    For sample weights and one number for the whole batch, use the class
    `MeanSquaredLogarithmicError`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> mean_squared_logarithmic_error([[1]], [[3]])
        array([0.4805])
    """
    return run(regression.mean_squared_logarithmic_error, y_true, y_pred)


def huber(y_true: Input, y_pred: Input, delta: float = 1.0) -> Array:
    """A loss for regression that is quadratic for small errors and linear for large ones.

    With `e = abs(y_pred - y_true)`, each element's loss is `e ** 2 / 2` if `e <= delta`, and
    `delta * (e - delta / 2)` otherwise.

    For sample weights and one number for the whole batch, use the class `Huber`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.
        delta: The size of error at which the loss turns from quadratic to linear. It is above 0.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> huber([[0, 0]], [[1, 3]], delta=1.0)
        array([1.5])
    """
    return run(regression.huber, y_true, y_pred, delta=delta)


def log_cosh(y_true: Input, y_pred: Input) -> Array:
    """A smooth loss for regression that outliers sway less than they do the squared error.

    Each element's loss is `log(cosh(y_pred - y_true))`.

    For sample weights and one number for the whole batch, use the class `LogCosh`.

    Args:
        y_true: The targets.
        y_pred: The predictions, in the same shape.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> log_cosh([[0]], [[1]])
        array([0.4338])
    """
    return run(regression.log_cosh, y_true, y_pred)


def pinball(y_true: Input, y_pred: Input, quantile: float | Numbers = 0.5) -> Array:
    """The loss for quantile regression, which is lowest for predictions of that quantile.

    With `e = y_true - y_pred`, each element's loss is `max(quantile * e, (quantile - 1) * e)`.

    For sample weights and one number for the whole batch, use the class `Pinball`.

    Args:
        y_true: The targets.
        y_pred: The predicted quantiles.
        quantile: The quantile to predict, in [0, 1]. With a list, the last axis of `y_pred` has a
            column for each quantile, and `y_true` needs only one target for each row.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> pinball([[4, 0]], [[0, 0]], quantile=0.75)
        array([1.5])
    """
    return run(pinball_formula, y_true, y_pred, quantile=quantile)


def poisson(y_true: Input, y_pred: Input) -> Array:
    """The loss for a model that predicts how often something happens.

    Each element's loss is `y_pred - y_true * log(y_pred + 1e-7)`.

    For sample weights and one number for the whole batch, use the class `Poisson`.

    Args:
        y_true: The observed counts.
        y_pred: The predicted rates, not their logarithms.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> poisson([[1]], [[2]])
        array([1.3069])
    """
    return run(regression.poisson, y_true, y_pred)


def cosine_similarity(y_true: Input, y_pred: Input, axis: int = -1) -> Array:
    """A loss that turns predicted vectors towards their targets, whatever their length.

    A sample's loss is `-sum(y_true * y_pred) / (norm(y_true) * norm(y_pred))`, which is minus the
    cosine. It is -1 for vectors that point the same way, 1 for opposite ones, and 0 if either is
    all zeros.

    For sample weights and one number for the whole batch, use the class `CosineSimilarity`.

    Args:
        y_true: The target vectors.
        y_pred: The predicted vectors, in the same shape.
        axis: The axis along which the entries of a vector lie.

    Returns:
        The loss of each sample.

    Example:
        >>> cosine_similarity([[1, 0]], [[3, 4]])
        array([-0.6])
    """
    return run(similarity.cosine_similarity, y_true, y_pred, axis=axis)


def hinge(y_true: Input, y_pred: Input) -> Array:
    """The loss of a support vector machine, for two classes.

    Each element's loss is `max(0, 1 - y_true * y_pred)`.

    For sample weights and one number for the whole batch, use the class `Hinge`.

    Args:
        y_true: Labels of -1 and 1, where 0 also means -1.
        y_pred: Raw scores of the same shape, positive for the class 1.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> hinge([[0, 1]], [[0.5, 2.0]])
        array([0.75])
    """
    return run(margins.hinge, y_true, y_pred)


def squared_hinge(y_true: Input, y_pred: Input) -> Array:
    """The square of the hinge loss, which is smooth and punishes large mistakes more.

    Each element's loss is `max(0, 1 - y_true * y_pred) ** 2`.

    For sample weights and one number for the whole batch, use the class `SquaredHinge`.

    Args:
        y_true: Labels of -1 and 1, where 0 also means -1.
        y_pred: Raw scores of the same shape, positive for the class 1.

    Returns:
        The loss of each sample, which is the mean over the last axis.

    Example:
        >>> squared_hinge([[0, 1]], [[0.5, 2.0]])
        array([1.125])
    """
    return run(margins.squared_hinge, y_true, y_pred)


def categorical_hinge(y_true: Input, y_pred: Input, *, axis: int = -1) -> Array:
    """The hinge loss for several classes, which wants the true class to lead by 1.

    A sample's loss is `max(0, 1 + wrong - right)`. Here `right = sum(y_true * y_pred)` is the score
    of the true class, and `wrong = max((1 - y_true) * y_pred)` is the highest other score, or 0 if
    that is higher.

    For sample weights and one number for the whole batch, use the class `CategoricalHinge`.

    Args:
        y_true: One-hot rows.
        y_pred: A row of raw scores for each sample.

    Returns:
        The loss of each sample.

    Example:
        >>> categorical_hinge([[0, 1]], [[0.25, 0.75]])
        array([0.5])
    """
    return run(margins.categorical_hinge, y_true, y_pred, axis=axis)


def kl_divergence(y_true: Input, y_pred: Input, *, axis: int = -1) -> Array:
    """How far a predicted distribution is from a target one, as in knowledge distillation.

    A sample's loss is `sum(y_true * log(y_true / y_pred))` over the classes. Both arguments are
    first clipped to [1e-7, 1].

    For sample weights and one number for the whole batch, use the class `KLDivergence`.

    Args:
        y_true: A row of probabilities for each sample.
        y_pred: The predicted probabilities, not their logarithms.

    Returns:
        The loss of each sample.

    Example:
        >>> kl_divergence([[1, 0]], [[0.5, 0.5]])
        array([0.6931])
    """
    return run(crossentropy.kl_divergence, y_true, y_pred, axis=axis)


def binary_crossentropy(
    y_true: Input,
    y_pred: Input,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
    *,
    ignore_class: Ignored | None = None,
    pos_weight: float | Numbers | None = None,
) -> Array:
    """The usual loss for two classes, and for samples that can have several labels.

    With the label `y` and the probability `p`, each element's loss is
    `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`.

    For sample weights and one number for the whole batch, use the class `BinaryCrossentropy`.

    Args:
        y_true: Labels of 0 and 1, or soft labels between them.
        y_pred: The probability of a 1, or its logit, in the same shape.
        axis: The axis that holds a sample's labels, over which their losses are averaged.
        pos_weight: A factor for the term of the positives, as in PyTorch. It is one number, or a
            list with one for each label along `axis`.

    Returns:
        The loss of each sample, which is the mean over `axis`.

    Example:
        >>> binary_crossentropy([[0, 1], [0, 0]], [[0.6, 0.4], [0.4, 0.6]])
        array([0.9163, 0.7136])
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
    y_true: Input,
    y_pred: Input,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """The usual loss for several classes, if the labels are one-hot.

    With the probabilities `p`, a sample's loss is `-sum(y_true * log(p))` over the classes.

    For sample weights and one number for the whole batch, use the class `CategoricalCrossentropy`.

    Args:
        y_true: One-hot rows, or rows of soft labels.
        y_pred: A row of probabilities or logits for each sample.

    Returns:
        The loss of each sample.

    Example:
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
    y_true: Input,
    y_pred: Input,
    from_logits: bool = False,
    ignore_class: Ignored | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Array:
    """The usual loss for several classes, if the labels are class ids.

    A sample's loss is `-log(p)`, where `p` is the probability of its true class.

    For sample weights and one number for the whole batch, use the class
    `SparseCategoricalCrossentropy`.

    Args:
        y_true: Class ids.
        y_pred: A row of probabilities or logits for each sample.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        The loss of each sample.

    Example:
        >>> sparse_categorical_crossentropy([1, -1], [[0.5, 0.5], [1, 0]], ignore_class=-1)
        array([0.6931, 0.    ])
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
    y_true: Input,
    y_pred: Input,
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
    """Binary cross-entropy that concentrates on the hard samples, as when positives are rare.

    Each element's loss is its binary cross-entropy times `(1 - p) ** gamma`, where `p` is the
    probability that the model gives to the true label.

    For sample weights and one number for the whole batch, use the class `BinaryFocalCrossentropy`.

    Args:
        y_true: Labels of 0 and 1, or soft labels between them.
        y_pred: The probability of a 1, or its logit, in the same shape.
        apply_class_balancing: Whether to weigh the positives by `alpha`, and the negatives by
            `1 - alpha`.
        alpha: The weight of the positives. It has no effect without `apply_class_balancing`.
        gamma: How strongly the samples that are already right are played down. With 0, none are.
        axis: The axis that holds a sample's labels, over which their losses are averaged.
        pos_weight: A factor for the term of the positives, as in PyTorch. It is one number, or a
            list with one for each label along `axis`.

    Returns:
        The loss of each sample, which is the mean over `axis`.

    Example:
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
    y_true: Input,
    y_pred: Input,
    alpha: float | Numbers = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Array:
    """Cross-entropy that concentrates on the hard samples, if the labels are one-hot.

    With the probabilities `p`, a sample's loss is
    `-sum(alpha * (1 - p) ** gamma * y_true * log(p))` over the classes.

    For sample weights and one number for the whole batch, use the class
    `CategoricalFocalCrossentropy`.

    Args:
        y_true: One-hot rows, or rows of soft labels.
        y_pred: A row of probabilities or logits for each sample.
        alpha: A factor for the loss: one number, or a list with one for each class.
        gamma: How strongly the samples that are already right are played down. With 0, none are.

    Returns:
        The loss of each sample.

    Example:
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
    y_true: Input,
    y_pred: Input,
    alpha: float | Numbers = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: Ignored | None = None,
    axis: int = -1,
) -> Array:
    """Cross-entropy that concentrates on the hard samples, if the labels are class ids.

    A sample's loss is `-alpha * (1 - p) ** gamma * log(p)`, where `p` is the probability of its
    true class.

    For sample weights and one number for the whole batch, use the class
    `SparseCategoricalFocalCrossentropy`.

    Args:
        y_true: Class ids.
        y_pred: A row of probabilities or logits for each sample.
        alpha: A factor for the loss: one number, or a list with one for each class.
        gamma: How strongly the samples that are already right are played down. With 0, none are.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        The loss of each sample.

    Example:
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
    y_true: Input, y_pred: Input, q: float, *, ignore_class: Ignored | None = None, axis: int = -1
) -> Array:
    """A loss for several classes that tolerates some wrong labels.

    A sample's loss is `(1 - p ** q) / q`, where `p` is the probability of its true class.

    For sample weights and one number for the whole batch, use the class
    `CategoricalGeneralizedCrossEntropy`.

    Args:
        y_true: Class ids.
        y_pred: A row of probabilities for each sample, not logits.
        q: A number between 0 and 1. Near 0 the loss acts like cross-entropy. Near 1 it acts like
            the absolute error, which wrong labels sway less.
        ignore_class: A label, or a list of labels, that marks padding. The result is 0 for such a
            sample.

    Returns:
        The loss of each sample.

    Example:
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
