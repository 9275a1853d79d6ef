"""How much probability the predictions give to the truth."""

from __future__ import annotations

import numpy as np
from attrs import field

from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names, Numbers
from streammetrics._formulas import crossentropy
from streammetrics.metrics.means import MeanOfFormula


@configured
class BinaryCrossentropy(MeanOfFormula):
    """Mean cross-entropy for binary or multi-label targets, which may be soft.

    Each element's value is `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`.

    Args:
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along the last axis.

    Returns:
        The weighted mean over all elements, as a float.

    >>> BinaryCrossentropy()([1], [0.5])
    0.6931
    """

    formula = crossentropy.binary_crossentropy
    direction = "min"

    name: str = "binary_crossentropy"
    dtype: str | None = None
    from_logits: bool = False
    label_smoothing: float = 0
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    pos_weight: float | Numbers | None = field(default=None, kw_only=True)


@configured
class CategoricalCrossentropy(MeanOfFormula):
    """Mean cross-entropy for one-hot or soft label rows.

    >>> CategoricalCrossentropy()([[0, 1]], [[0.5, 0.5]])
    0.6931
    """

    formula = crossentropy.categorical_crossentropy
    direction = "min"

    name: str = "categorical_crossentropy"
    dtype: str | None = None
    from_logits: bool = False
    label_smoothing: float = 0
    axis: int = -1


@configured
class SparseCategoricalCrossentropy(MeanOfFormula):
    """Mean cross-entropy for class ids.

    >>> SparseCategoricalCrossentropy(ignore_class=-1)([1, -1], [[0.5, 0.5], [1, 0]])
    0.6931
    """

    formula = crossentropy.sparse_categorical_crossentropy
    direction = "min"

    name: str = "sparse_categorical_crossentropy"
    dtype: str | None = None
    from_logits: bool = False
    ignore_class: Ignored | None = None
    axis: int = -1
    class_names: Names | None = field(default=None, kw_only=True)


@configured
class Perplexity(MeanOfFormula):
    """The exponential of the mean cross-entropy per token.

    >>> Perplexity(from_logits=True)([[0, 3]], np.zeros((1, 2, 4)))
    4.000
    """

    formula = crossentropy.sparse_categorical_crossentropy
    direction = "min"

    name: str = "perplexity"
    dtype: str | None = None
    from_logits: bool = False
    ignore_class: Ignored | None = None
    axis: int = -1
    class_names: Names | None = field(default=None, kw_only=True)

    def result(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.total.raw / self.count.raw)) if self.count.raw else 0.0


@configured
class KLDivergence(MeanOfFormula):
    """The mean over rows of `sum(y_true * log(y_true / y_pred))`.

    >>> KLDivergence()([[1, 0]], [[0.5, 0.5]])
    0.6931
    """

    formula = crossentropy.kl_divergence
    direction = "min"

    name: str = "kl_divergence"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
