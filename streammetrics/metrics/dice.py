"""The Dice score of segmentation masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Backend
from streammetrics._backends.base import Cells
from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, PerItem, Recipe
from streammetrics._formulas import agreement, outcomes
from streammetrics._formulas.outcomes import Classes
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs.rules import BINARY_LABELS
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.statistics import dense
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable
from streammetrics.metrics.counting import single_label
from streammetrics.metrics.streaming import StreamingMetric, require_class_names

_MOST_CELLS = 1 << 13
"""How many pairs of an image and a class to count at a time."""


def _overlaps(samples: Samples, classes: Classes, scored: tuple[bool, ...]) -> Any:
    """By image and class, the weight of hits, labels and predictions; and each image's size."""
    xp, count, images = samples.xp, len(scored), samples.item_count
    actual, predicted = classes.of(samples)
    actual = xp.ids(actual, count)  # An ignored label is out of range, and a device keeps it.
    items = xp.ids(samples.items, images)
    first = xp.cast(items, actual.dtype) * count
    is_kept = None if samples.weights is None else xp.nonzero(samples.weights)
    return (
        samples.table(first + actual, images * count, actual == predicted),
        samples.table(first + actual, images * count),
        samples.table(first + predicted, images * count),
        samples.changed(samples.y, samples.p, is_kept).table(items, images),
    )


def _by_image(xp: Backend, found: Any, classes: Classes, scored: tuple[bool, ...]) -> Any:
    """The total and weight of the images' scores, and the same for each class."""
    sizes = found[3]
    images = int(sizes.places.max()) + 1 if isinstance(sizes, Cells) else len(sizes)
    hits, actual, predicted = (
        xp.wide(dense(xp, x, images * len(scored))).reshape(images, -1) for x in found[:3]
    )
    weights = xp.ratio(actual.sum(1), xp.wide(dense(xp, sizes, images)))
    is_present = (actual + predicted != 0) & np.array([scored])
    scores = xp.where(is_present, xp.ratio(2 * hits, actual + predicted), 0.0)
    means, shown = (
        xp.ratio(scores.sum(1), xp.wide(is_present.sum(1))),
        slice(-(classes.size or 1), None),
    )
    by_class = [(x * weights[:, None]).sum(0)[shown] for x in (scores, is_present)]
    return (means * weights).sum(), (is_present.any(1) * weights).sum(), *by_class


@configured
class DiceScore(StreamingMetric):
    """Twice the overlap of labels and predictions, over their sum: the mean over the classes.

    Args:
        num_classes: Without it, arrays of one shape are binary masks, of which the foreground is
            scored. With it they are class ids or one-hot rows. Class ids beside rows of scores
            need none.
        per_image: Score each item of the first axis on its own, and average those that have a
            class in their labels or predictions. By default all pixels are pooled.
        threshold: For the scores of a binary mask.

    >>> DiceScore()([1, 1, 0], [0.9, 0.2, 0.1])
    0.6667
    >>> DiceScore(per_image=True)([[1, 1], [1, 0], [0, 0]], [[1, 1], [0, 0], [0, 0]])
    0.5
    """

    direction = "max"
    result_range = 0, 1
    _advice = {"labels": "Map the mask to 0 and 1, or for class ids pass num_classes."}

    num_classes: int | None = None
    per_image: bool = False
    name: str = "dice_score"
    dtype: str | None = None
    threshold: float = field(default=0.5, kw_only=True)
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)

    def _state(self) -> Sequence[Variable]:
        require_class_names(self.class_names, self.num_classes)  # type: ignore[arg-type]
        if self.per_image:
            by_class = (Table(name, (self.num_classes,)) for name in ("class_total", "class_count"))
            return Variable("total"), Variable("count"), *by_class
        names = "true_positives", "false_positives", "false_negatives"
        return [Table(name, (self.num_classes,)) for name in names]

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        count = self.num_classes or (len(self.class_names or ()) if spec.p.is_text else 0)
        known = settled._replace(is_sequence=0) if settled.kind == ROWS else settled
        schema = by_shape(spec, known, self.axis, count or 1)
        cutoffs = Cutoffs((self.threshold,), self.from_logits, spec.p.type_name)
        if is_binary := schema.kind == ELEMENTS and count < 2:
            layout, classes = self._layout, Classes(None, cutoffs)
            rules: Any = BINARY_LABELS, cutoffs.rule
        else:
            found = single_label(
                self._layout, spec, schema, count or None, cutoffs, self.from_logits
            )
            layout, rules, classes = found
        schema = schema._replace(width=classes.size or 1)
        if not self.per_image and is_binary:
            measure = Measure(outcomes.at_thresholds, (cutoffs, None, False))
            return Recipe(layout, rules, measure, schema, lambda xp, counts: counts[:3])
        if not self.per_image:
            return Recipe(layout, rules, Measure(outcomes.pair_outcomes, (classes,)), schema)
        positions = layout.align(spec).positions
        # The schema keeps the number of axes of an image, by which a squeezed one is known.
        has_image_axis = len(positions) != settled.is_sequence
        schema = schema._replace(is_sequence=max(len(positions) - 1, 0))
        scored = (
            (False, True)
            if is_binary
            else tuple(i not in layout.ignored for i in range(schema.width))
        )
        per_image = PerItem(_by_image, max(_MOST_CELLS // len(scored), 1), has_image_axis)
        return Recipe(layout, rules, Measure(_overlaps, (classes, scored), per_image), schema)

    @reads_state
    def per_class(self) -> ndarray:
        """The score of each class, over the images that have it; NaN if it is ignored or absent."""
        width = self._status.schema.width
        sums = [padded(x.value, width) for x in self._accumulators if isinstance(x, Table)]
        if self.per_image:
            return np.asarray(agreement.ratio(sums[0], sums[1], np.nan))
        is_defined = agreement.is_defined(sums, self._layout.ignored if width > 1 else ())
        return np.where(is_defined, agreement.ratio(*agreement.f_score(1.0)(*sums)), np.nan)

    def result(self) -> float:
        if self.per_image:
            return float(agreement.ratio(*(x.raw for x in self._accumulators[:2])))
        return agreement.mean_where_defined(self.per_class())
