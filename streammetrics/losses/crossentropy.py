"""Losses on predicted probabilities or logits."""

from __future__ import annotations

from attrs import field

from streammetrics._config.fields import configured, option
from streammetrics._config.options import (
    NUMBER,
    ClassWeight,
    Ignored,
    Numbers,
    Reduction,
    one_or_list,
)
from streammetrics._formulas import crossentropy
from streammetrics.losses.base import FormulaLoss


@configured
class BinaryCrossentropy(FormulaLoss):
    """Cross-entropy for binary or multi-label targets, which may be soft.

    >>> print(BinaryCrossentropy()([[0, 1], [0, 0]], [[0.6, 0.4], [0.4, 0.6]]))
    0.8149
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


@configured
class CategoricalFocalCrossentropy(FormulaLoss):
    """Cross-entropy times `alpha * (1 - p) ** gamma`. `alpha` may have an entry per class.

    >>> print(CategoricalFocalCrossentropy()([[0, 1]], [[0.5, 0.5]]))
    0.0433
    """

    formula = crossentropy.categorical_focal_crossentropy

    alpha: float | Numbers = option(one_or_list(NUMBER), default=0.25)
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

    alpha: float | Numbers = option(one_or_list(NUMBER), default=0.25)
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
