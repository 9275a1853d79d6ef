"""The Dice score of segmentation masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds, Cells
from streammetrics._config.fields import configured
from streammetrics._config.options import Ignored, Names
from streammetrics._engine.host_calls import reads_state
from streammetrics._engine.recipe import Measure, PerItem, Recipe
from streammetrics._formulas import agreement, outcomes
from streammetrics._formulas.outcomes import Classes
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs.errors import (
    CHANNELS_FIRST,
    GENERAL_ADVICE,
    Advice,
    InputError,
    with_sparse_y_pred,
)
from streammetrics._inputs.layout import Layout, with_score_rows
from streammetrics._inputs.rules import BINARY_LABELS, Rule
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import ELEMENTS, ROWS, Schema, by_shape
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.statistics import Statistic, dense
from streammetrics._state.table import Table, padded
from streammetrics._state.variable import Variable
from streammetrics.metrics.counting import require_targets, single_label
from streammetrics.metrics.streaming import StreamingMetric, require_class_names, require_columns

_MOST_CELLS = 1 << 13
"""How many pairs of an image and a class to count at a time."""
_MULTI_LABEL = "For a channel of each class that is cut at the threshold, pass multi_label=True."
_ADVICE = {
    "labels": "Map the mask to 0 and 1, or for class ids pass num_classes.",
    "multi_label": f"{CHANNELS_FIRST} {_MULTI_LABEL}",
    "no_label": f"{GENERAL_ADVICE['no_label']} {_MULTI_LABEL}",
}
_CHANNEL_LABELS = Rule(
    "y_true", "lie in [0, 1], since it has the shape of the scores", "not_one_hot", Bounds(0, 1)
)


class _Channels(NamedTuple):
    """How a row of labels and a row of scores each name any number of classes."""

    size: int
    cutoffs: Cutoffs
    may_compete: bool
    """Whether a row that sums to 1 names only its best class."""

    def of(self, samples: Samples) -> tuple[Array, Array]:
        """Rows of bools: the actual classes, and the predicted ones."""
        xp, y, p = samples.xp, samples.y, samples.p
        is_actual = self._best_or(xp, y, y > 0.5) if xp.is_float(y) else xp.is_one(y)
        return is_actual, self._best_or(xp, p, self.cutoffs.above(xp, p))

    def _best_or(self, xp: Backend, rows: Array, is_above: Array) -> Array:
        if not self.may_compete or not xp.is_float(rows):
            return is_above
        # A softmax in half precision misses 1 by up to 1%, also after a cast to float32. Its values
        # give it away, since they have few digits.
        scaled, gap = xp.row_max(rows) * 65536.0, abs(xp.row_sum(rows) - 1)
        is_distribution = ((gap < 1e-4) | ((gap < 1e-2) & (xp.floor(scaled) == scaled)))[..., None]
        is_best = xp.columns(rows) == xp.row_argmax(rows)[..., None]
        return (is_distribution & is_best) | (~is_distribution & is_above)


class _Averaging(NamedTuple):
    """How the scores of an image's classes make up its own. The tuples have an entry for each."""

    is_scored: tuple[bool, ...]
    is_target: tuple[bool, ...]
    zero_division: float | None
    """The score of a class that the image does not have. None leaves the class out."""


def _channel_outcomes(samples: Samples, channels: _Channels) -> Statistic:
    """True positives, false positives and false negatives of each channel."""
    actual, predicted = channels.of(samples)
    masks = actual & predicted, ~actual & predicted, actual & ~predicted
    return tuple(map(samples.total, masks))


def _overlaps(samples: Samples, classes: Classes | _Channels, averaging: _Averaging) -> Statistic:
    """By image and class, the weight of hits, labels and predictions; and each image's size."""
    xp, count, images = samples.xp, len(averaging.is_scored), samples.item_count
    actual, predicted = classes.of(samples)
    items = xp.ids(samples.items, images)
    weights = samples.row_weights()
    is_kept = None if weights is None else xp.nonzero(weights)
    sizes = samples.changed(samples.y, samples.p, is_kept).table(items, images)
    if isinstance(classes, _Channels):
        places = items[..., None] * count + xp.cast(xp.columns(actual), items.dtype)
        masks = actual & predicted, actual, predicted
        tables = [samples.table(places, images * count, mask) for mask in masks]
    else:
        actual = xp.ids(actual, count)  # An ignored label is out of range, and a device keeps it.
        first = xp.cast(items, actual.dtype) * count
        tables = [
            samples.table(first + actual, images * count, actual == predicted),
            samples.table(first + actual, images * count),
            samples.table(first + predicted, images * count),
        ]
    if weights is None:
        return *tables, sizes, None
    return *tables, sizes, samples.changed(samples.y, samples.p, weights).table(items, images)


def _by_image(
    xp: Backend, found: Sequence[Array], classes: Classes | _Channels, averaging: _Averaging
) -> Statistic:
    """The total and weight of the images' scores, and the same for each class."""
    *tables, sizes, weight_sums = found
    images = int(sizes.places.max()) + 1 if isinstance(sizes, Cells) else len(sizes)
    count = len(averaging.is_scored)
    hits, actual, predicted = (
        xp.wide(dense(xp, x, images * count)).reshape(images, -1) for x in tables
    )
    sizes = xp.wide(dense(xp, sizes, images))
    # An image weighs the mean of its pixels that count.
    weights = xp.ratio(sizes if weight_sums is None else dense(xp, weight_sums, images), sizes)
    is_present = actual + predicted != 0
    scores = xp.ratio(2 * hits, actual + predicted)
    scores = xp.where(is_present, scores, averaging.zero_division or 0.0)
    counts = (is_present | (averaging.zero_division is not None)) & np.array([averaging.is_scored])
    is_averaged = counts & np.array([averaging.is_target])
    means = xp.ratio((scores * is_averaged).sum(1), xp.wide(is_averaged.sum(1)))
    shown = slice(-(classes.size or 1), None)  # Of a binary mask, only the foreground.
    by_class = [(x * weights[:, None]).sum(0)[shown] for x in (scores * counts, counts)]
    return (means * weights).sum(), (is_averaged.any(1) * weights).sum(), *by_class


@configured
class DiceScore(StreamingMetric):
    """How well predicted segmentation masks overlap the true ones.

    The score of a class is `2 * tp / (2 * tp + fp + fn)` over its pixels, and the result is the
    mean over the classes. The input is one of these:

    - A binary mask beside a score for each pixel. Only the foreground is scored.
    - Class ids beside class ids, or beside a row of scores for each pixel.
    - Masks with a channel for each class, beside probabilities of the same shape. A pixel whose
      probabilities sum to 1, as after a softmax, predicts its best class. Any other pixel, as after
      a sigmoid, predicts each class that is above `threshold`, so classes may overlap.

    Args:
        num_classes: The number of classes. Without it, two arrays of one shape are a binary mask
            and its scores. Class ids beside rows of scores do not need it.
        per_image: Whether to score each item of the first axis on its own, and average those
            scores. An image weighs the mean weight of its pixels. By default all pixels are pooled.
        threshold: A score above it is a positive prediction, in a binary mask or a sigmoid channel.
        multi_label: How to read masks that have a channel for each class. With `True` each channel
            is cut at `threshold`, which the logits of a sigmoid need. With `False` the masks must
            be one-hot, and each pixel predicts its best class. The default reads probabilities as
            described above. It acts as `False` for logits, for integers, and where axis 1 could
            hold the classes as well as the last axis.
        zero_division: The score of a class that is neither a label nor a prediction, in an image if
            `per_image` is set: 0, 1, or by default NaN, which leaves it out of the mean.
        sparse_y_pred: Says that the predictions are class ids, even if the last axis of the masks
            happens to be `num_classes` long.

    Returns:
        A float from 0 to 1. `per_class()` gives the score of each class.

    Example:
        >>> DiceScore()([1, 1, 0], [0.9, 0.2, 0.1])
        0.6667
        >>> DiceScore(per_image=True)([[1, 1], [1, 0], [0, 0]], [[1, 1], [0, 0], [0, 0]])
        0.5
        >>> DiceScore(2, axis=1)([[[1, 1], [1, 0]]], [[[0.9, 0.8], [0.7, 0.6]]])
        0.8333
    """

    direction = "max"
    result_range = 0, 1

    num_classes: int | None = None
    per_image: bool = False
    name: str = "dice_score"
    dtype: str | None = None
    threshold: float = field(default=0.5, kw_only=True)
    from_logits: bool = field(default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)
    class_names: Names | None = field(default=None, kw_only=True)
    axis: int = field(default=-1, kw_only=True)
    multi_label: bool | None = field(default=None, kw_only=True)
    zero_division: float = field(default=math.nan, kw_only=True)
    target_class_ids: Sequence[int] | None = field(default=None, kw_only=True)
    sparse_y_pred: bool = field(default=False, kw_only=True)

    @property
    def _advice(self) -> Advice:
        return with_sparse_y_pred(_ADVICE, self.sparse_y_pred)

    def _state(self) -> Sequence[Variable]:
        require_class_names(self._settings["class_names"], self.num_classes)
        require_targets(self.target_class_ids, self.num_classes)
        if self.sparse_y_pred and (self.from_logits or self.multi_label):
            raise InputError("sparse_y_pred cannot be combined with from_logits or multi_label")
        if self.per_image:
            by_class = (Table(name, (self.num_classes,)) for name in ("class_total", "class_count"))
            return Variable("total"), Variable("count"), *by_class
        names = "true_positives", "false_positives", "false_negatives"
        return [Table(name, (self.num_classes,)) for name in names]

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        are_ids = spec.p.is_text or self.sparse_y_pred
        count = self.num_classes or (len(self._settings["class_names"] or ()) if are_ids else 0)
        known = settled._replace(is_sequence=0) if settled.kind == ROWS else settled
        stated = None if self.multi_label else count or 1
        schema = by_shape(spec, known, self.axis, stated, self.sparse_y_pred)
        layout, rules, classes = self._classes(spec, schema, count)
        require_targets(self.target_class_ids, classes.size)
        schema = schema._replace(width=classes.size or 1)
        if self.per_image:
            positions = layout.align(spec).positions
            # The schema keeps the number of axes of an image, by which a squeezed one is known.
            has_image_axis = len(positions) != settled.is_sequence
            schema = schema._replace(is_sequence=max(len(positions) - 1, 0))
            averaging = self._averaging(classes.size)
            per_image = PerItem(
                _by_image, max(_MOST_CELLS // (classes.size or 2), 1), has_image_axis
            )
            measure = Measure(_overlaps, (classes, averaging), per_image)
        elif isinstance(classes, _Channels):
            measure = Measure(_channel_outcomes, (classes,))
        elif classes.size:
            measure = Measure(outcomes.pair_outcomes, (classes,))
        else:
            measure = Measure(outcomes.at_thresholds, (classes.cutoffs, None, False))
            return Recipe(layout, rules, measure, schema, lambda xp, counts: counts[:3])
        return Recipe(layout, rules, measure, schema)

    def _classes(
        self, spec: BatchSpec, schema: Schema, count: int
    ) -> tuple[Layout, tuple[Rule, ...], Classes | _Channels]:
        """How a batch names its classes. Those of a binary mask have no size."""
        cutoffs = Cutoffs((self.threshold,), self.from_logits, spec.p.type_name)
        if schema.kind == ELEMENTS and count < 2:
            if self.target_class_ids:
                problem = "target_class_ids needs several classes; received a binary mask"
                raise InputError(
                    problem, "Pass num_classes, which is 2 to score the background too."
                )
            return self._layout, (BINARY_LABELS, cutoffs.rule), Classes(None, cutoffs)
        has_channels = schema.kind == ROWS and spec.y.shape == spec.p.shape
        if self.multi_label and not has_channels:
            raise InputError(
                "with multi_label=True, y_true and y_pred must both have a channel for each class; "
                f"received shapes {spec.y.shape} and {spec.p.shape}",
                CHANNELS_FIRST,
            )
        if not (has_channels and self._may_overlap(spec)):
            return single_label(
                self._layout,
                spec,
                schema,
                count or None,
                cutoffs,
                self.from_logits,
                self.sparse_y_pred,
            )
        require_columns("num_classes", count, schema.width)
        layout = with_score_rows(self._layout, spec, splits_rows=bool(self.multi_label))
        if self.multi_label:
            return layout, (BINARY_LABELS, cutoffs.rule), _Channels(schema.width, cutoffs, False)
        return layout, (_CHANNEL_LABELS, cutoffs.rule), _Channels(schema.width, cutoffs, True)

    def _may_overlap(self, spec: BatchSpec) -> bool:
        """For masks with channels, whether a pixel may have any number of classes."""
        if self.multi_label is not None:
            return self.multi_label
        shape = spec.p.shape
        if self.axis == -1 and len(shape) > 2 and shape[1] == shape[-1]:
            # The channels may come first, which only the check for one-hot rows would notice.
            return False
        # Logits do not show whether a softmax or a sigmoid follows, and integers may be class ids.
        return (spec.p.is_float or spec.p.type_name == "bool") and not self.from_logits

    def _averaging(self, classes: int | None) -> _Averaging:
        zero_division = None if math.isnan(self.zero_division) else self.zero_division
        if classes is None:
            return _Averaging((False, True), (False, True), zero_division)
        targets = set(self.target_class_ids or range(classes))
        return _Averaging(
            tuple(label not in self._layout.ignored for label in range(classes)),
            tuple(label in targets for label in range(classes)),
            zero_division,
        )

    @reads_state
    def per_class(self) -> ndarray:
        """The score of each class, whether or not it is among `target_class_ids`.

        Returns:
            An array by class id, or with one entry for the foreground of a binary mask. With
            `per_image`, an entry is a mean over the images. It is NaN for an ignored class, and
            `zero_division` for one that has not occurred.

        Example:
            >>> dice = DiceScore(3)
            >>> dice.update_state([0, 0, 2, 2], [0, 2, 2, 2])
            >>> dice.per_class()
            array([0.6667,    nan, 0.8   ])
        """
        width = self._status.schema.width
        sums = [padded(x.value, width) for x in self._accumulators if isinstance(x, Table)]
        if self.per_image:
            return np.asarray(agreement.ratio(sums[0], sums[1], np.nan))
        undefined = self.zero_division if self._has_data() else np.nan
        scores = np.asarray(agreement.ratio(*agreement.f_score(1.0)(*sums), undefined))
        if width > 1:
            scores[[label for label in self._layout.ignored if 0 <= label < width]] = np.nan
        return scores

    def result(self) -> float:
        if self.per_image:
            return float(agreement.ratio(*(x.raw for x in self._accumulators[:2])))
        scores = agreement.targeted(self.per_class(), self.target_class_ids)
        return agreement.mean_where_defined(scores)
