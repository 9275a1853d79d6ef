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
    """The mean cross-entropy of yes-or-no predictions, also called the log loss.

    Each element's value is `-pos_weight * y * log(p) - (1 - y) * log(1 - p)`. The labels are 0 and
    1, or soft labels between them, and `y_pred` has a probability for each. Probabilities are
    clipped to about 1e-7 from 0 and 1.

    Args:
        pos_weight: Multiplies the term of the positives, as in PyTorch. It is one number, or a list
            with one for each label along the last axis.

    Returns:
        The weighted mean over all elements, in nats.

    Example:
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
    """The mean cross-entropy of predicted classes, for one-hot or soft labels.

    Each sample's value is `-sum(y_true * log(y_pred))` over the classes. Both arguments have the
    shape `(..., classes)`. Probabilities are scaled to sum to 1 and clipped to at least 1e-7.
    Without `from_logits`, a score outside [0, 1] is an error.

    Returns:
        The weighted mean over the samples, in nats.

    Example:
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
    """The mean cross-entropy of predicted classes, for labels that are class ids.

    Each sample's value is `-log(y_pred[y_true])`. `y_pred` has the shape `(..., classes)`, and
    `y_true` the shape `(...)`. Probabilities are scaled to sum to 1 and clipped to at least 1e-7.
    Without `from_logits`, a score outside [0, 1] is an error.

    Returns:
        The weighted mean over all positions that are not ignored, in nats.

    Example:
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
    """How well a language model predicts its tokens, as an effective number of choices.

    It is `exp(mean(-log(y_pred[y_true])))`, where the mean is over all tokens of the stream, so it
    does not depend on how they were batched or padded. `y_pred` has the shape `(..., vocabulary)`,
    and `y_true` holds token ids in the shape `(...)`. Shift the labels yourself, so that each row
    of scores predicts the id at the same position.

    Returns:
        A float of at least 1, which is the size of the vocabulary for a uniform guess. It is 0
        before any data.

    Example:
        >>> import numpy as np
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
    """The Kullback-Leibler divergence, which tells how far one distribution is from another.

    Each sample's value is `sum(y_true * log(y_true / y_pred))`. Both arguments hold probabilities
    in the shape `(..., classes)`, which are clipped to [1e-7, 1]. A prediction outside [0, 1] is an
    error, so apply a softmax to logits first.

    Returns:
        The weighted mean over the samples, in nats.

    Example:
        >>> KLDivergence()([[1, 0]], [[0.5, 0.5]])
        0.6931
    """

    formula = crossentropy.kl_divergence
    direction = "min"

    name: str = "kl_divergence"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
