"""Metrics that keep a whole confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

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
from streammetrics.display import ClassificationReport
from streammetrics.display.canvas import Axes
from streammetrics.display.matrix import draw_matrix
from streammetrics.metrics.counting import class_count, single_label
from streammetrics.metrics.streaming import StreamingMetric, require_class_names

_SUMMED_AXIS = {"true": 1, "pred": 0, "all": None}


class MatrixMetric(StreamingMetric):
    """The base of the metrics that keep a confusion matrix.

    Attributes:
        total_cm: Entry `[i, j]` is the weight of the samples of class `i` predicted as `j`.
    """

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
        sparse_y_pred: Whether the predictions are class ids. Without it, labels and predictions
            of shape `(batch, num_classes)` are read as rows with a column for each class.

    Returns:
        An array whose entry `[i, j]` is the weight of the samples of class `i` predicted as `j`.
        Without `sample_weight`, that is their number.

    Example:
        >>> ConfusionMatrix(2)([0, 0, 1], [0, 1, 1])
        array([[1., 1.],
               [0., 1.]])
    """

    num_classes: int | None = None
    name: str = "confusion_matrix"
    dtype: str | None = None

    def result(self) -> ndarray:
        """Return the matrix, with a row for each true class and a column for each prediction."""
        return self.total_cm.view

    @blamed
    def _names(self, class_names: Sequence[object] | None) -> list[str]:
        given = self.class_names if class_names is None else class_names
        names = [str(name) for name in (range(self._classes) if given is None else given)]
        require_class_names(names, self.num_classes)
        return names

    @reads_state
    def report(self, class_names: Sequence[object] | None = None) -> ClassificationReport:
        """Give each class's precision, recall, F1 and support, then the accuracy and averages.

        The support of a class is the weight of its samples. "macro avg" is the plain mean over the
        classes that occur as a label or a prediction, and "weighted avg" weighs them by support.
        A rate that would be 0 / 0 is 0.

        Args:
            class_names: Names for the rows. The default is the metric's own, or else the ids.

        Returns:
            A `ClassificationReport`. It is a string, which also displays as HTML in a notebook and
            has `to_dict()`.

        Example:
            >>> matrix = ConfusionMatrix(class_names=["cat", "dog"])
            >>> matrix.update_state([0, 0, 1], [0, 1, 1])
            >>> print(matrix.report())
            class         precision  recall      f1  support
            cat              1.0000  0.5000  0.6667        2
            dog              0.5000  1.0000  0.6667        1
            accuracy                         0.6667        3
            macro avg        0.7500  0.7500  0.6667        3
            weighted avg     0.8333  0.6667  0.6667        3
        """
        counts, ignored = agreement.outcomes(self.total_cm.view), self._layout.ignored
        scores = agreement.precision, agreement.recall, agreement.f_beta
        support = counts[0] + counts[2]
        columns = [ratio(*score(*counts)).tolist() for score in scores]
        rows = zip(self._names(class_names), *columns, support.tolist(), strict=True)
        total = float(support.sum())
        summary = [["accuracy", None, None, ratio(float(counts[0].sum()), total), total]]
        for average in ("macro", "weighted"):
            means = [agreement.averaged(score, counts, average, ignored) for score in scores]
            summary.append([f"{average} avg", *means, total])
        return ClassificationReport(
            ["class", "precision", "recall", "f1", "support"],
            [row for label, row in enumerate(rows) if label not in ignored],
            summary,
            has_support=True,
        )

    @reads_state
    @blamed
    def plot(
        self,
        ax: Axes = None,
        *,
        class_names: Sequence[object] | None = None,
        normalize: Literal["true", "pred", "all"] | None = None,
    ) -> Axes:
        """Draw the matrix as a heat map. It needs the `plot` extra.

        Up to 60 classes are all named, and each cell shows its number if that fits.

        Args:
            ax: The matplotlib axes to draw on. By default a figure is made to suit the classes.
            class_names: Names for the ticks. The default is the metric's own, or else the ids.
            normalize: `"true"` divides each row by its sum, so that the diagonal is the recall.
                `"pred"` divides each column, so that it is the precision. `"all"` divides by the
                total. By default the counts are drawn.

        Returns:
            The axes.

        Example:
            >>> matrix = ConfusionMatrix(class_names=["cat", "dog"])
            >>> matrix.update_state([0, 0, 1], [0, 1, 1])
            >>> [cell.get_text() for cell in matrix.plot(normalize="true").texts]
            ['0.50', '0.50', '0', '1.00']
        """
        normalize = one_of(None, *_SUMMED_AXIS).apply("normalize", normalize)
        matrix = self.total_cm.value
        if normalize is not None:
            matrix = ratio(matrix, matrix.sum(_SUMMED_AXIS[normalize], keepdims=True))
        return draw_matrix(ax, matrix, self._names(class_names), normalize)


@configured
class CohenKappa(_OfAnyClassInput):
    """How much labels and predictions agree beyond chance: `1 - errors / errors_by_chance`.

    `errors_by_chance` is what a predictor would make that gives each class as often as this one
    does, but at random. It takes the same input as `ConfusionMatrix`.

    Args:
        num_classes: The number of classes. It may be left out if `class_names` is given.
        weights: For ordered classes, mistaking class `i` for `j` counts as `|i - j|` errors with
            `"linear"`, and as `(i - j)**2` with `"quadratic"`. By default it counts as one.

    Returns:
        A float that is 1 for full agreement and 0 for chance. It is NaN if all labels and
        predictions are the same class.

    Example:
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
        """Return kappa over all samples so far, or 0 before the first."""
        return agreement.cohen_kappa(self.total_cm.view, self.weights)
