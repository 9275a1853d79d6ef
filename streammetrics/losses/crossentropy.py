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
    """Cross-entropy for binary or multi-label targets, which may be soft.

    Each element's loss is `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`.

    Args:
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along `axis`.

    Returns:
        The reduced loss. A sample's loss is the mean over `axis`.

    >>> print(BinaryCrossentropy()([[0, 1], [0, 0]], [[0.6, 0.4], [0.4, 0.6]]))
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
    """Cross-entropy for one-hot or soft label rows.

    >>> print(CategoricalCrossentropy()([[0, 1]], [[0.5, 0.5]]))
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
    """Cross-entropy for class ids. Samples labelled `ignore_class` leave the mean.

    >>> print(SparseCategoricalCrossentropy(ignore_class=-1)([1, -1], [[0.5, 0.5], [1, 0]]))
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
    """Binary cross-entropy times `(1 - p) ** gamma`, where `p` is the label's probability.

    With `apply_class_balancing`, positives weigh `alpha` and negatives `1 - alpha`.

    Args:
        apply_class_balancing: Whether `alpha` applies.
        alpha: The weight of the positives.
        gamma: The higher it is, the less the easy samples count.
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along `axis`.

    Returns:
        The reduced loss. A sample's loss is the mean over `axis`.

    >>> print(BinaryFocalCrossentropy()([1], [0.5]))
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
    """Cross-entropy times `alpha * (1 - p) ** gamma`. `alpha` may have an entry per class.

    >>> print(CategoricalFocalCrossentropy()([[0, 1]], [[0.5, 0.5]]))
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
    """`CategoricalFocalCrossentropy` for class ids.

    >>> print(SparseCategoricalFocalCrossentropy()([1], [[0.5, 0.5]]))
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
    """`(1 - p ** q) / q` of the true class's probability, which tolerates noisy class ids.

    >>> print(CategoricalGeneralizedCrossEntropy(q=0.5)([0], [[0.25, 0.75]]))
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
    """The sum of `y_true * log(y_true / y_pred)` over the last axis.

    >>> print(KLDivergence()([[1, 0]], [[0.5, 0.5]]))
    0.6931
    """

    formula = crossentropy.kl_divergence

    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "kl_divergence"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
