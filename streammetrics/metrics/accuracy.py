"""How often predictions are right."""

from __future__ import annotations

import warnings
from typing import Any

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
from streammetrics.metrics.means import MeanOfFormula, WeightedMean, mean_recipe


class _Accuracy(MeanOfFormula):
    direction = "max"
    result_range = 0, 1


@configured
class Accuracy(_Accuracy):
    """How often predicted labels, not scores, equal the true ones. Labels may be strings.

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
    """How often `y_pred > threshold` agrees with labels of 0 and 1.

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
    """How often a row's highest score is at its highest label.

    >>> CategoricalAccuracy()([[0, 1], [1, 0]], [[0.2, 0.8], [0.4, 0.6]])
    0.5
    """

    formula = accuracy.categorical_accuracy

    name: str = "categorical_accuracy"
    dtype: str | None = None
    axis: int = field(default=-1, kw_only=True)


@configured
class SparseCategoricalAccuracy(_Accuracy):
    """How often a row's highest score is at its class id.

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
    """How often the one-hot label is among the `k` highest scores.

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
    """How often the class id is among the `k` highest scores.

    With `from_sorted_ids`, `y_pred` lists class ids, best first, in place of scores.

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


def _all_right(samples: Samples, cutoffs: Cutoffs) -> tuple[Any, ...]:
    _, fp, fn = outcomes.row_outcomes(samples, outcomes.Selection(None, cutoffs))
    rows = samples.changed(samples.y, samples.p, samples.row_weights())
    return rows.total(fp + fn == 0), rows.weight()


@configured
class SubsetAccuracy(WeightedMean):
    """How often `y_pred > threshold` agrees with all of a row's labels.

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
