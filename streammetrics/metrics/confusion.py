"""Metrics that keep a whole confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from attrs import field
from numpy import ndarray

from streammetrics._config.fields import blamed, configured, option
from streammetrics._config.options import Ignored, Names, one_of
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, Recipe
from streammetrics._formulas import agreement, outcomes
from streammetrics._formulas.agreement import ratio
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs.errors import Advice, InputError, with_sparse_y_pred
from streammetrics._inputs.schema import Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.table import Table
from streammetrics._state.variable import Variable
from streammetrics.display import plots
from streammetrics.display.tables import ResultTable
from streammetrics.metrics.counting import class_count, single_label
from streammetrics.metrics.streaming import StreamingMetric, require_class_names


class MatrixMetric(StreamingMetric):
    """`total_cm[i, j]` is the weight of samples of class `i` that were predicted as `j`."""

    num_classes: int | None
    total_cm: Table

    @property
    def _classes(self) -> int:
        return class_count(self.num_classes, self._settings["class_names"])

    def _state(self) -> Sequence[Variable]:
        # The config must hold the number, since checkpoints are compared without class names.
        self.num_classes = self._classes
        return (Table("total_cm", (self._classes, self._classes)),)


@configured
class _OfAnyClassInput(MatrixMetric):
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)
    sparse_y_pred: bool = field(default=False, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        if self.sparse_y_pred and self.from_logits:
            raise InputError(
                "sparse_y_pred cannot be combined with from_logits, which needs scores"
            )
        return super()._state()

    @property
    def _advice(self) -> Advice:
        return with_sparse_y_pred({}, self.sparse_y_pred)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        schema = by_shape(spec, settled, self.axis, self.num_classes, self.sparse_y_pred)
        cutoffs = Cutoffs((0.5,), self.from_logits, spec.p.type_name)
        layout, checks, classes = single_label(
            self._layout, spec, schema, self._classes, cutoffs, self.from_logits, self.sparse_y_pred
        )
        return Recipe(layout, checks, Measure(outcomes.confusion, (classes,)), schema)


@configured
class ConfusionMatrix(_OfAnyClassInput):
    """Which classes are mistaken for which: how often each true class got each prediction.

    Labels are class ids or one-hot rows. Predictions are class ids, rows of scores or, for two
    classes, one score per sample, which is cut at 0.5.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        sparse_y_pred: Says that the predictions are class ids. Without it, labels and predictions
            of shape `(batch, num_classes)` are read as rows with a column per class.

    Returns:
        An array whose entry `[i, j]` is the weight of the samples of class `i` predicted as `j`.

    >>> ConfusionMatrix(2)([0, 0, 1], [0, 1, 1])
    array([[1., 1.],
           [0., 1.]])
    """

    num_classes: int | None = None
    name: str = "confusion_matrix"
    dtype: str | None = None

    def result(self) -> ndarray:
        return self.total_cm.view

    @blamed
    def _names(self, class_names: Sequence[object] | None) -> list[str]:
        given = self.class_names if class_names is None else class_names
        names = [str(name) for name in (range(self._classes) if given is None else given)]
        require_class_names(names, self.num_classes)
        return names

    @reads_state
    def report(self, class_names: Sequence[object] | None = None) -> str:
        """A table of each class's precision, recall, F1 and support, and of their averages.

        >>> matrix = ConfusionMatrix(2)
        >>> matrix.update_state([0, 0, 1], [0, 1, 1])
        >>> print(matrix.report(["cat", "dog"]))
        class         precision  recall      f1  support
        cat              1.0000  0.5000  0.6667        2
        dog              0.5000  1.0000  0.6667        1
        macro avg        0.7500  0.7500  0.6667        3
        weighted avg     0.8333  0.6667  0.6667        3
        """
        counts = agreement.outcomes(self.total_cm.view)
        scores = agreement.precision, agreement.recall, agreement.f_beta
        support = counts[0] + counts[2]
        columns = [ratio(*score(*counts)) for score in scores]
        rows = [
            [name, *(column[i] for column in columns), f"{support[i]:.12g}"]
            for i, name in enumerate(self._names(class_names))
            if i not in self._layout.ignored
        ]
        for average in ("macro", "weighted"):
            means = [agreement.averaged(s, counts, average, self._layout.ignored) for s in scores]
            rows.append([f"{average} avg", *means, f"{support.sum():.12g}"])
        return str(ResultTable(["class", "precision", "recall", "f1", "support"], rows))

    @reads_state
    def plot(self, ax: Any = None, *, class_names: Sequence[object] | None = None) -> Any:
        """Draw the matrix as a heat map, and return the axes."""
        return plots.heat_map(ax, self.name, self.total_cm.value, self._names(class_names))


@configured
class CohenKappa(_OfAnyClassInput):
    """How much labels and predictions agree beyond chance: `1 - errors / errors_by_chance`.

    It takes the same input as `ConfusionMatrix`.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        weights: For ordered classes, `"linear"` or `"quadratic"` makes a far miss cost more.
        sparse_y_pred: Says that the predictions are class ids, whatever their shape and type.

    Returns:
        A float of at most 1, or NaN if all labels and predictions are the same class.

    >>> CohenKappa(2)([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    direction = "max"

    num_classes: int | None = None
    weights: Literal["linear", "quadratic"] | None = option(
        one_of(None, "linear", "quadratic"), default=None
    )
    name: str = "cohen_kappa"
    dtype: str | None = None

    def result(self) -> float:
        return agreement.cohen_kappa(self.total_cm.view, self.weights)
