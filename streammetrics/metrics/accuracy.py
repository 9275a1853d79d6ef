"""How often predictions are right."""

from __future__ import annotations

import warnings

from attrs import field

from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import accuracy, outcomes
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs import rules
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import with_score_rows
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec, length_of
from streammetrics._state.statistics import Statistic
from streammetrics.metrics.means import MeanOfFormula, WeightedMean, mean_recipe


class _Accuracy(MeanOfFormula):
    direction = "max"
    result_range = 0, 1


@configured
class Accuracy(_Accuracy):
    """How often the predicted labels equal the true ones.

    It is the mean of `y_true == y_pred`. Both arguments hold labels, as numbers or as strings, in
    the same shape. For scores, use `BinaryAccuracy` or `SparseCategoricalAccuracy`; fractional
    predictions beside whole labels are an error.

    Returns:
        The weighted share of right labels, as a float from 0 to 1.

    Example:
        >>> Accuracy()(["cat", "dog"], ["cat", "cat"])
        0.5
    """

    formula = accuracy.accuracy

    name: str = "accuracy"
    dtype: str | None = None
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)


@configured
class BinaryAccuracy(_Accuracy):
    """How often yes-or-no predictions are right.

    It is the mean of `(y_pred > threshold) == y_true`. The labels are 0 and 1, and `y_pred` has a
    score for each of them. In multi-label data each label counts on its own; `SubsetAccuracy`
    scores whole rows.

    Args:
        threshold: The probability above which a 1 is predicted. A threshold of at most 0 or at
            least 1 is compared with the raw scores, which may then be any numbers.

    Returns:
        The weighted share of right predictions, as a float from 0 to 1.

    Example:
        >>> BinaryAccuracy()([0, 1, 1, 0], [0.3, 0.7, 0.6, 0.9])
        0.75
    """

    formula = accuracy.binary_accuracy

    name: str = "binary_accuracy"
    dtype: str | None = None
    threshold: float = 0.5
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)


@configured
class CategoricalAccuracy(_Accuracy):
    """How often the class with the highest score is the true one, for one-hot labels.

    It is the mean of `argmax(y_pred) == argmax(y_true)`. Both arguments have the shape
    `(..., classes)`, and the scores may be probabilities or logits. Among equal scores, the lowest
    class id comes first. A label row with several 1s, or without a positive entry, is an error.

    Returns:
        The weighted share of right samples, as a float from 0 to 1.

    Example:
        >>> CategoricalAccuracy()([[0, 1], [1, 0]], [[0.2, 0.8], [0.4, 0.6]])
        0.5
    """

    formula = accuracy.categorical_accuracy

    name: str = "categorical_accuracy"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)


@configured
class SparseCategoricalAccuracy(_Accuracy):
    """How often the class with the highest score is the true one, for labels that are class ids.

    It is the mean of `argmax(y_pred) == y_true`. `y_pred` has the shape `(..., classes)` and holds
    probabilities or logits, and `y_true` has the shape `(...)`. Each position of a sequence or an
    image is a sample. Among equal scores, the lowest class id comes first.

    Returns:
        The weighted share of right samples, as a float from 0 to 1.

    Example:
        >>> SparseCategoricalAccuracy()([1, 0], [[0.2, 0.8], [0.4, 0.6]])
        0.5
    """

    formula = accuracy.sparse_categorical_accuracy

    name: str = "sparse_categorical_accuracy"
    dtype: str | None = None
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)


class _TopK(_Accuracy):
    k: int
    from_sorted_ids: bool = False

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        if self.from_sorted_ids:
            return mean_recipe(accuracy.top_k_of_sorted_ids.bind(self._settings, spec))
        classes = length_of(spec.p.shape, self._layout.axis)
        if 1 < classes <= self.k and self._cache.setdefault("warned", spec) is spec:
            message = f"{self.name} cannot fall below 1: k={self.k} covers all {classes} classes."
            warnings.warn(message, stacklevel=8)
        return super()._recipe(spec, settled)


@configured
class TopKCategoricalAccuracy(_TopK):
    """How often the true class is among the `k` highest scores, for one-hot labels.

    A sample is right if fewer than `k` classes come before `argmax(y_true)` in the order of falling
    score. Both arguments have the shape `(..., classes)`. Among equal scores, the lowest class id
    comes first. So `k=1` equals `CategoricalAccuracy`.

    Args:
        k: How many of the highest scores count. If it covers all classes, the result is always 1,
            and the metric warns once.

    Returns:
        The weighted share of right samples, as a float from 0 to 1.

    Example:
        >>> TopKCategoricalAccuracy(k=2)([[0, 1, 0], [0, 0, 1]], [[0.5, 0.3, 0.2]] * 2)
        0.5
    """

    formula = accuracy.top_k_categorical_accuracy

    k: int = 5
    name: str = "top_k_categorical_accuracy"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)


@configured
class SparseTopKCategoricalAccuracy(_TopK):
    """How often the true class is among the `k` highest scores, for labels that are class ids.

    A sample is right if fewer than `k` classes come before its own in the order of falling score.
    `y_pred` has the shape `(..., classes)`, and `y_true` the shape `(...)`. Among equal scores, the
    lowest class id comes first. So `k=1` equals `SparseCategoricalAccuracy`.

    Args:
        k: How many of the highest scores count. If it covers all classes, the result is always 1,
            and the metric warns once.
        from_sorted_ids: Whether each row of `y_pred` lists class ids, best first, in place of
            scores.

    Returns:
        The weighted share of right samples, as a float from 0 to 1.

    Example:
        >>> SparseTopKCategoricalAccuracy(k=2)([1, 2], [[0.5, 0.3, 0.2]] * 2)
        0.5
    """

    formula = accuracy.sparse_top_k_categorical_accuracy

    k: int = 5
    name: str = "sparse_top_k_categorical_accuracy"
    dtype: str | None = None
    from_sorted_ids: bool = False
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)


def _all_right(samples: Samples, cutoffs: Cutoffs) -> tuple[Statistic, ...]:
    _, fp, fn = outcomes.row_outcomes(samples, outcomes.Selection(None, cutoffs))
    rows = samples.changed(samples.y, samples.p, samples.row_weights())
    return rows.total(fp + fn == 0), rows.weight()


@configured
class SubsetAccuracy(WeightedMean):
    """How often all the labels of a multi-label sample are right, also called exact match.

    It is the mean over rows of `all((y_pred > threshold) == y_true)`. Both arguments have the shape
    `(..., labels)`, and the labels are 0 and 1. An entry that is ignored or has weight 0 cannot
    make its row wrong.

    Args:
        threshold: The probability above which a label is predicted.

    Returns:
        The weighted share of right rows, as a float from 0 to 1.

    Example:
        >>> SubsetAccuracy()([[1, 0], [1, 1]], [[0.9, 0.1], [0.9, 0.1]])
        0.5
    """

    direction = "max"
    result_range = 0, 1
    _advice = {
        "sparse": "For class ids, use SparseCategoricalAccuracy.",
        "binary": "For one score per sample, use BinaryAccuracy.",
    }

    threshold: float = 0.5
    name: str = "subset_accuracy"
    dtype: str | None = None
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        layout = with_score_rows(self._layout, spec, splits_rows=True)._replace(true_rows=True)
        schema = by_shape(spec, settled, self.axis)
        if spec.y.shape == spec.p.shape and schema.kind == ELEMENTS:
            problem = f"y_pred must have a row of scores per sample; received shape {spec.p.shape}"
            raise InputError(problem, "binary")
        cutoffs = Cutoffs((self.threshold,), self.from_logits, spec.p.type_name)
        return Recipe(
            layout, (rules.BINARY_LABELS, cutoffs.rule), Measure(_all_right, (cutoffs,)), schema
        )
