"""The strings "accuracy" and "crossentropy", which pick a metric from the first batch."""

from __future__ import annotations

from typing import Literal

from attrs import field

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import UNBOUNDED
from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, Ignored, Names, one_of
from streammetrics._engine.recipe import Recipe
from streammetrics._engine.stream import Stream
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.schema import CHOICES, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics.metrics import accuracy, crossentropy
from streammetrics.metrics.means import MeanOfFormula, WeightedMean

KINDS = {
    "accuracy": "accuracy",
    "acc": "accuracy",
    "accuracy_score": "accuracy",
    "crossentropy": "crossentropy",
    "ce": "crossentropy",
    "log_loss": "crossentropy",
}
_CANDIDATES: dict[str, dict[str, type[MeanOfFormula]]] = {
    "accuracy": {
        "labels": accuracy.Accuracy,
        "binary": accuracy.BinaryAccuracy,
        "sparse": accuracy.SparseCategoricalAccuracy,
        "dense": accuracy.CategoricalAccuracy,
    },
    "crossentropy": {
        "binary": crossentropy.BinaryCrossentropy,
        "sparse": crossentropy.SparseCategoricalCrossentropy,
        "dense": crossentropy.CategoricalCrossentropy,
    },
}


@configured
class Inferred(WeightedMean):
    """The accuracy or cross-entropy that fits the shapes and types of the first batch.

    A collection makes one for the strings `"accuracy"` and `"crossentropy"`. It picks the binary,
    sparse or categorical class, or `Accuracy` for predicted labels, and keeps that choice even
    after a reset.

    Args:
        kind: `"accuracy"` or `"crossentropy"`.
        has_binary_loss: Whether the collection holds a binary cross-entropy. Rows of scores
            beside rows of labels are then multi-label data, and not one-hot.
        from_logits: Whether the predictions are logits, if the binary class is picked.

    Returns:
        The result of the class that was picked, or 0 before any data.

    Example:
        >>> metric = Inferred("accuracy")
        >>> metric([0, 2], [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])
        0.5
        >>> type(metric.chosen).__name__
        'SparseCategoricalAccuracy'
    """

    kind: str = option(one_of("accuracy", "crossentropy"))
    name: str | None = None
    has_binary_loss: bool = option(FLAG, default=False)
    from_logits: bool = False
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    @property
    def direction(self) -> Literal["max", "min"]:  # type: ignore[override]
        """Higher is better for an accuracy, and lower for a cross-entropy."""
        return "max" if self.kind == "accuracy" else "min"

    @property
    def result_range(self) -> tuple[float, float]:  # type: ignore[override]
        """The lowest and the highest possible result."""
        return (0, 1) if self.kind == "accuracy" else UNBOUNDED

    def _candidate(self, choice: int) -> MeanOfFormula:
        data = CHOICES[choice - 1]
        kind = _CANDIDATES[self.kind][data]
        options = {
            key: getattr(self, key) for key in ("ignore_class", "class_names", "axis", "name")
        }
        options |= {"from_logits": self.from_logits} if data == "binary" else {}
        return kind(**{key: x for key, x in options.items() if key in kind._checks})

    @property
    def chosen(self) -> MeanOfFormula | None:
        """The metric that was picked, which shares this one's state. None before any batch."""
        if not (choice := self._status.schema.choice):
            return None
        metric = self._candidate(choice)
        vars(metric).update(
            {key: vars(self)[key] for key in ("_declared", "_status", "_stream", "total", "count")}
        )
        return metric

    def _choose(self, spec: BatchSpec) -> str:
        if not spec.p.is_float:
            if self.kind != "accuracy":
                raise InputError(
                    f"y_pred must hold probabilities; received type {spec.p.type_name}"
                )
            return "labels"
        if by_shape(spec, Schema(), self.axis).kind != ROWS:
            return "binary"
        if spec.y.shape != spec.p.shape:
            return "sparse"
        return "binary" if self.has_binary_loss else "dense"

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        choice = settled.choice or CHOICES.index(self._choose(spec)) + 1
        return self._candidate(choice)._recipe(spec, settled)._replace(schema=Schema(choice=choice))

    def __repr__(self) -> str:
        is_a_string = self.name is not None and KINDS.get(self.name) == self.kind
        return repr(self.name) if is_a_string else super().__repr__()

    def _has_batches_on_device(self) -> bool:
        stream = self._status.pending
        return isinstance(stream, Stream) and any(x.plan.xp is not NUMPY for x in stream.queues)

    def _blame(self, error: InputError) -> InputError:
        # Messages for batches on a device are made in advance, which must not wait for it.
        chosen = self.chosen if self._is_set_up and not self._has_batches_on_device() else None
        name = "Accuracy" if self.kind == "accuracy" else "Crossentropy"
        binary, sparse = f'use "binary_{self.kind}"', f"SparseCategorical{name}"
        advice = {
            **(chosen._advice if chosen else {}),
            "multi_label": f"For multi-label data, {binary}. If the classes lie along axis 1, use "
            f"Categorical{name}(axis=1).",
            "no_label": f"Give a padded row weight 0. For multi-label data, {binary}.",
            "axis": f"These shapes would fit {sparse}(axis=1).",
            "logits": f"For logits, use a class such as Binary{name}, with from_logits=True.",
            "ids": f"If such a label marks padding, use {sparse} with it as ignore_class.",
        }
        return error.blame(f"{type(chosen).__name__ if chosen else name} {self.name!r}", advice)
