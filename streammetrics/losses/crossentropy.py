"""Losses on predicted probabilities or logits."""

from __future__ import annotations

from attrs import field

from streammetrics._config.fields import configured, option
from streammetrics._config.options import (
    CLASS_BALANCE,
    ClassWeight,
    Ignored,
    Numbers,
    Reduction,
)
from streammetrics._formulas import crossentropy
from streammetrics.losses.base import FormulaLoss


@configured
class BinaryCrossentropy(FormulaLoss):
    """The usual loss for two classes, and for samples that can have several labels.

    With the label `y` and the probability `p`, each element's loss is
    `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`. Probabilities are clipped to stay about 1e-7
    away from 0 and 1. Logits need no clipping, so prefer them for training.

    `y_true` holds labels of 0 and 1, or soft labels between them, and `y_pred` holds the
    probability of a 1, or its logit, in the same shape.

    Args:
        axis: The axis that holds a sample's labels, over which their losses are averaged.
        pos_weight: A factor for the term of the positives, as in PyTorch. It is one number, or a
            list with one for each label along `axis`.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over
        `axis`.

    Example:
        >>> loss = BinaryCrossentropy()
        >>> print(loss([[0, 1], [0, 0]], [[0.6, 0.4], [0.4, 0.6]]))
        0.8149
        >>> print(BinaryCrossentropy(pos_weight=[3, 1])([[1, 1]], [[0.5, 0.5]]))
        1.3863
    """

    formula = crossentropy.binary_crossentropy

    from_logits: bool = False
    label_smoothing: float = 0.0
    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "binary_crossentropy"
    dtype: str | None = None
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_weight: ClassWeight | None = field(default=None, kw_only=True)
    pos_weight: float | Numbers | None = field(default=None, kw_only=True)


@configured
class CategoricalCrossentropy(FormulaLoss):
    """The usual loss for several classes, if the labels are one-hot.

    With the probabilities `p`, a sample's loss is `-sum(y_true * log(p))` over the classes. A row
    of probabilities is first divided by its sum. Probabilities are clipped to stay about 1e-7 away
    from 0 and 1. Logits need no clipping, so prefer them for training. For class ids, use
    `SparseCategoricalCrossentropy`.

    `y_true` holds one-hot rows, or rows of soft labels, and `y_pred` holds a row of probabilities
    or logits for each sample.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = CategoricalCrossentropy()
        >>> print(loss([[0, 1]], [[0.5, 0.5]]))
        0.6931
    """

    formula = crossentropy.categorical_crossentropy

    from_logits: bool = False
    label_smoothing: float = 0.0
    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "categorical_crossentropy"
    dtype: str | None = None
    class_weight: ClassWeight | None = field(default=None, kw_only=True)


@configured
class SparseCategoricalCrossentropy(FormulaLoss):
    """The usual loss for several classes, if the labels are class ids.

    A sample's loss is `-log(p)`, where `p` is the probability of its true class. A row of
    probabilities is first divided by its sum. Probabilities are clipped to stay about 1e-7 away
    from 0 and 1. Logits need no clipping, so prefer them for training. For one-hot labels, use
    `CategoricalCrossentropy`.

    `y_true` holds class ids, and `y_pred` holds a row of probabilities or logits for each sample.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = SparseCategoricalCrossentropy(ignore_class=-1)
        >>> print(loss([1, -1], [[0.5, 0.5], [1, 0]]))
        0.6931
    """

    formula = crossentropy.sparse_categorical_crossentropy

    from_logits: bool = False
    ignore_class: Ignored | None = None
    reduction: Reduction | None = "sum_over_batch_size"
    axis: int = -1
    label_smoothing: float = 0.0
    name: str = "sparse_categorical_crossentropy"
    dtype: str | None = None
    class_weight: ClassWeight | None = field(default=None, kw_only=True)


@configured
class BinaryFocalCrossentropy(FormulaLoss):
    """Binary cross-entropy that concentrates on the hard samples, as when positives are rare.

    Each element's loss is its binary cross-entropy times `(1 - p) ** gamma`, where `p` is the
    probability that the model gives to the true label.

    `y_true` holds labels of 0 and 1, or soft labels between them, and `y_pred` holds the
    probability of a 1, or its logit, in the same shape.

    Args:
        apply_class_balancing: Whether to weigh the positives by `alpha`, and the negatives by
            `1 - alpha`.
        alpha: The weight of the positives. It has no effect without `apply_class_balancing`.
        gamma: How strongly the samples that are already right are played down. With 0, none are.
        axis: The axis that holds a sample's labels, over which their losses are averaged.
        pos_weight: A factor for the term of the positives, as in PyTorch. It is one number, or a
            list with one for each label along `axis`.

    Returns:
        The loss of the batch, combined as `reduction` says. A sample's loss is the mean over
        `axis`.

    Example:
        >>> loss = BinaryFocalCrossentropy()
        >>> print(loss([[1]], [[0.5]]))
        0.1733
    """

    formula = crossentropy.binary_focal_crossentropy

    apply_class_balancing: bool = False
    alpha: float = 0.25
    gamma: float = 2.0
    from_logits: bool = False
    label_smoothing: float = 0.0
    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "binary_focal_crossentropy"
    dtype: str | None = None
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_weight: ClassWeight | None = field(default=None, kw_only=True)
    pos_weight: float | Numbers | None = field(default=None, kw_only=True)


@configured
class CategoricalFocalCrossentropy(FormulaLoss):
    """Cross-entropy that concentrates on the hard samples, if the labels are one-hot.

    With the probabilities `p`, a sample's loss is
    `-sum(alpha * (1 - p) ** gamma * y_true * log(p))` over the classes.

    `y_true` holds one-hot rows, or rows of soft labels, and `y_pred` holds a row of probabilities
    or logits for each sample.

    Args:
        alpha: A factor for the loss: one number, or a list with one for each class.
        gamma: How strongly the samples that are already right are played down. With 0, none are.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = CategoricalFocalCrossentropy()
        >>> print(loss([[0, 1]], [[0.5, 0.5]]))
        0.0433
    """

    formula = crossentropy.categorical_focal_crossentropy

    alpha: float | Numbers = option(CLASS_BALANCE, default=0.25)
    gamma: float = 2.0
    from_logits: bool = False
    label_smoothing: float = 0.0
    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "categorical_focal_crossentropy"
    dtype: str | None = None
    class_weight: ClassWeight | None = field(default=None, kw_only=True)


@configured
class SparseCategoricalFocalCrossentropy(FormulaLoss):
    """Cross-entropy that concentrates on the hard samples, if the labels are class ids.

    A sample's loss is `-alpha * (1 - p) ** gamma * log(p)`, where `p` is the probability of its
    true class.

    `y_true` holds class ids, and `y_pred` holds a row of probabilities or logits for each sample.

    Args:
        alpha: A factor for the loss: one number, or a list with one for each class.
        gamma: How strongly the samples that are already right are played down. With 0, none are.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = SparseCategoricalFocalCrossentropy()
        >>> print(loss([1], [[0.5, 0.5]]))
        0.0433
    """

    formula = crossentropy.sparse_categorical_focal_crossentropy

    alpha: float | Numbers = option(CLASS_BALANCE, default=0.25)
    gamma: float = 2.0
    from_logits: bool = False
    ignore_class: Ignored | None = None
    axis: int = -1
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "sparse_categorical_focal_crossentropy"
    dtype: str | None = None
    class_weight: ClassWeight | None = field(default=None, kw_only=True)


@configured
class CategoricalGeneralizedCrossEntropy(FormulaLoss):
    """A loss for several classes that tolerates some wrong labels.

    A sample's loss is `(1 - p ** q) / q`, where `p` is the probability of its true class.

    `y_true` holds class ids, and `y_pred` holds a row of probabilities for each sample, not logits.

    Args:
        q: A number between 0 and 1. Near 0 the loss acts like cross-entropy. Near 1 it acts like
            the absolute error, which wrong labels sway less.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = CategoricalGeneralizedCrossEntropy(q=0.5)
        >>> print(loss([0], [[0.25, 0.75]]))
        1.000
    """

    formula = crossentropy.categorical_generalized_cross_entropy

    q: float = 0.5
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "categorical_generalized_cross_entropy"
    dtype: str | None = None
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)
    class_weight: ClassWeight | None = field(default=None, kw_only=True)


@configured
class KLDivergence(FormulaLoss):
    """How far a predicted distribution is from a target one, as in knowledge distillation.

    A sample's loss is `sum(y_true * log(y_true / y_pred))` over the classes. Both arguments are
    first clipped to [1e-7, 1].

    `y_true` holds a row of probabilities for each sample, and `y_pred` holds the predicted
    probabilities, not their logarithms.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> loss = KLDivergence()
        >>> print(loss([[1, 0]], [[0.5, 0.5]]))
        0.6931
    """

    formula = crossentropy.kl_divergence

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "kl_divergence"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
