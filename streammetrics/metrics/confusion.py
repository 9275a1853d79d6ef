"""Metrics that keep a whole confusion matrix."""

from collections.abc import Sequence
from typing import Any

import attrs
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import one_of
from streammetrics._core.batch import Batch, Block
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout, classes_by_shape
from streammetrics._core.outcomes import SingleLabelPairs
from streammetrics._core.tallies import Cells, Tally, tally
from streammetrics._core.thresholds import Cuts
from streammetrics._display import plots
from streammetrics._display.text import table
from streammetrics._formulas import agreement
from streammetrics.metrics.block import BlockMetric
from streammetrics.metrics.per_class import require_class_names


class MatrixMetric(BlockMetric):
    """`total_cm[i, j]` is the weight of samples of class `i` that were predicted as `j`."""

    num_classes: Any
    ignore_class: int | None = None

    def _declare(self) -> None:
        self.total_cm = self._track_array(Tally("total_cm", (self.num_classes, self.num_classes)))

    def _pairs_of(self, block: Block) -> tuple[ndarray, ndarray]:
        raise NotImplementedError

    def _measure(self, block: Block) -> Any:
        actual, predicted = self._pairs_of(block)
        cells = actual * self.num_classes
        cells += predicted
        return tally(cells, block.weights, self.num_classes**2)

    def _fold(self, statistic: ndarray | Cells) -> None:
        self.total_cm.add_tally(statistic, (self.num_classes, self.num_classes))


@configured
class _OfAnyClassInput(MatrixMetric):
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    _derived = ("_pairs",)

    def _prepare(self) -> None:
        cuts = Cuts((0.5,), self.from_logits)
        self._pairs = SingleLabelPairs(self.num_classes, cuts, self.from_logits)

    def _layout_for(self, batch: Batch) -> Layout:
        return classes_by_shape(batch, self.num_classes, self.ignore_class)

    def _pairs_of(self, block: Block) -> tuple[ndarray, ndarray]:
        return block[self._pairs]


@configured
class ConfusionMatrix(_OfAnyClassInput):
    """A row per true class and a column per predicted class.

    Labels are class ids or one-hot rows. Predictions are class ids, rows of scores or, for two
    classes, one score per sample, which is cut at 0.5.

    >>> ConfusionMatrix(2)([0, 0, 1], [0, 1, 1])
    array([[1., 1.],
           [0., 1.]])
    """

    num_classes: int
    name: str = "confusion_matrix"
    dtype: str | None = None
    class_names: list[str] | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        require_class_names(self.class_names, self.num_classes)
        super()._declare()

    def result(self) -> Any:
        return self.total_cm

    def _names(self, class_names: Sequence[Any] | None) -> list[str]:
        given = self.class_names if class_names is None else class_names
        names = [str(name) for name in (range(self.num_classes) if given is None else given)]
        try:
            require_class_names(names, self.num_classes)
        except InputError as error:
            raise self._blame(error) from None
        return names

    def report(self, class_names: Sequence[Any] | None = None) -> str:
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
        columns = [score(*counts) for score in scores]
        rows = [
            [name, *(column[i] for column in columns), f"{support[i]:.12g}"]
            for i, name in enumerate(self._names(class_names))
            if i != self.ignore_class
        ]
        for average in ("macro", "weighted"):
            means = [agreement.averaged(s, *counts, average, self.ignore_class) for s in scores]
            rows.append([f"{average} avg", *means, f"{support.sum():.12g}"])
        return table(["class", "precision", "recall", "f1", "support"], rows)

    def plot(self, ax: Any = None, *, class_names: Sequence[Any] | None = None) -> Any:
        """Draw the matrix as a heat map, and return the axes."""
        return plots.heat_map(ax, self.name, self.total_cm.value, self._names(class_names))


@configured
class CohenKappa(_OfAnyClassInput):
    """Agreement beyond chance. Takes the input of `ConfusionMatrix`.

    For ordered classes, `weights="linear"` or `"quadratic"` makes a far miss cost more.

    >>> CohenKappa(2)([0, 0, 1, 1], [0, 1, 1, 1])
    0.5
    """

    direction = "max"

    num_classes: int
    weights: str | None = option(one_of(None, "linear", "quadratic"), default=None)
    name: str = "cohen_kappa"
    dtype: str | None = None

    def result(self) -> Any:
        return agreement.cohen_kappa(self.total_cm.view, self.weights)
