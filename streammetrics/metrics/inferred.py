"""The strings "accuracy" and "crossentropy", which pick a metric from the first batch."""

from collections.abc import Sequence
from typing import Any, Self

from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, one_of
from streammetrics._core import driver, ops
from streammetrics._core.batch import Batch, Block
from streammetrics._core.classes import single_label
from streammetrics._core.errors import InputError
from streammetrics._core.shapes import has_rows
from streammetrics._state.transaction import Transaction
from streammetrics._state.variable import State
from streammetrics.metrics import accuracy, crossentropy
from streammetrics.metrics.base import Metric
from streammetrics.metrics.block import BlockMetric

KINDS = {
    "accuracy": "accuracy",
    "acc": "accuracy",
    "crossentropy": "crossentropy",
    "ce": "crossentropy",
}


class CategoricalAccuracy(accuracy.CategoricalAccuracy):
    """Refuses multi-label data, which the user never said was single-label."""

    def _prepare(self) -> None:
        super()._prepare()
        self._advice = {
            **self._advice,
            "multi_label": 'For multi-label data, use "binary_accuracy".',
        }

    def _measure(self, block: Block) -> Any:
        block[single_label]
        return super()._measure(block)


_CANDIDATES: dict[str, dict[str, Any]] = {
    "accuracy": {
        "labels": accuracy.Accuracy,
        "binary": accuracy.BinaryAccuracy,
        "sparse": accuracy.SparseCategoricalAccuracy,
        "dense": CategoricalAccuracy,
    },
    "crossentropy": {
        "binary": crossentropy.BinaryCrossentropy,
        "sparse": crossentropy.SparseCategoricalCrossentropy,
        "dense": crossentropy.CategoricalCrossentropy,
    },
}


class _Choice(State):
    """The kind of data, and the metric for it. A reset empties the metric and keeps the choice."""

    raw: tuple[str, BlockMetric] | None
    metric_name = ""
    from_logits = False

    def __init__(self, kind: str) -> None:
        super().__init__("choice", None)
        self.kind = kind

    def choose(self, data: str) -> BlockMetric:
        options = {"from_logits": self.from_logits} if data == "binary" else {}
        metric: BlockMetric = _CANDIDATES[self.kind][data](name=self.metric_name, **options)
        self.set((data, metric))
        return metric

    def reset(self) -> None:
        if self.raw is not None:
            self.raw[1].reset_state()

    def merge(self, others: Sequence[Self]) -> None:
        for data, metric in filter(None, (other.raw for other in others)):
            (self.choose(data) if self.raw is None else self.raw[1]).merge_state([metric])

    def dump(self) -> Any:
        return None if self.raw is None else [self.raw[0], self.raw[1]._dump()]

    def load(self, dumped: Any) -> None:
        if dumped is None:
            self.set(None)
        else:
            self.choose(dumped[0])._load(dumped[1])


@configured
class Inferred(Metric):
    """Stands in a collection until the first batch shows which metric was meant."""

    kind: str = option(one_of("accuracy", "crossentropy"))
    name: str | None = None
    has_binary_loss: bool = option(FLAG, default=False)
    """Whether the collection holds a binary cross-entropy, which also gives `from_logits`."""
    from_logits: bool = False

    def _declare(self) -> None:
        self._choice = self._track(_Choice(self.kind))

    def _prepare(self) -> None:
        self.direction = "max" if self.kind == "accuracy" else "min"
        self._choice.metric_name, self._choice.from_logits = str(self.name), self.from_logits

    @property
    def chosen(self) -> BlockMetric | None:
        return self._choice.raw and self._choice.raw[1]

    def choose(self, batch: Batch) -> BlockMetric:
        y, p = batch.y_true, batch.y_pred
        if not ops.is_float(p):
            data = "labels"
        elif not has_rows(p) and (y.ndim or not p.ndim or p.shape[-1] == 1):
            data = "binary"
        elif y.shape != p.shape:
            data = "sparse"
        else:
            data = "binary" if self.has_binary_loss else "dense"
        if data not in _CANDIDATES[self.kind]:
            raise self._blame(
                InputError(f"y_pred must hold probabilities; received type {p.dtype}")
            )
        return self._choice.choose(data)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        try:
            batch = Batch.for_metric(y_true, y_pred, sample_weight)
        except InputError as error:
            raise self._blame(error) from None
        if not batch.is_empty:
            with Transaction():
                driver.update([self.chosen or self.choose(batch)], y_true, y_pred, sample_weight)

    def result(self) -> Any:
        return self.chosen.result() if self.chosen else 0.0
