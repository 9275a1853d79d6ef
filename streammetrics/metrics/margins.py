"""Mean margin losses."""

from __future__ import annotations

from attrs import field

from streammetrics._config.fields import configured
from streammetrics._formulas import margins
from streammetrics.metrics.means import MeanOfFormula


@configured
class Hinge(MeanOfFormula):
    """The mean hinge loss, which tells how far scores fall short of a margin of 1.

    Each element's value is `max(0, 1 - y_true * y_pred)`. The labels are -1 and 1, and a label of 0
    is read as -1. `y_pred` has a raw score for each label, whose sign is the predicted class.

    Returns:
        The weighted mean over all elements, as a float of at least 0.

    Example:
        >>> Hinge()([0, 1], [0.5, 2.0])
        0.75
    """

    formula = margins.hinge
    direction = "min"

    name: str = "hinge"
    dtype: str | None = None


@configured
class SquaredHinge(MeanOfFormula):
    """The mean squared hinge loss, which counts large misses of the margin more than `Hinge` does.

    Each element's value is `max(0, 1 - y_true * y_pred) ** 2`. The labels are -1 and 1, and a label
    of 0 is read as -1. `y_pred` has a raw score for each label, whose sign is the predicted class.

    Returns:
        The weighted mean over all elements, as a float of at least 0.

    Example:
        >>> SquaredHinge()([0, 1], [0.5, 2.0])
        1.125
    """

    formula = margins.squared_hinge
    direction = "min"

    name: str = "squared_hinge"
    dtype: str | None = None


@configured
class CategoricalHinge(MeanOfFormula):
    """How far the score of the true class falls short of leading all others by 1.

    Each sample's value is `max(0, 1 + max((1 - y_true) * y_pred) - sum(y_true * y_pred))`. The
    labels are one-hot, and both arguments have the shape `(..., classes)`.

    Returns:
        The weighted mean over the samples, as a float of at least 0.

    Example:
        >>> CategoricalHinge()([[0, 1]], [[0.25, 0.75]])
        0.5
    """

    formula = margins.categorical_hinge
    direction = "min"

    name: str = "categorical_hinge"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)
