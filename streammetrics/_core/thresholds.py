"""Shared steps that compare scores with fixed thresholds."""

from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._core import ops
from streammetrics._core.batch import Block
from streammetrics._core.convert import rounded, to_host, widened
from streammetrics._core.libraries import Array
from streammetrics._core.rules import NOT_NAN, PROBABILITIES, Rule, positives
from streammetrics._core.shared import Shared, shared
from streammetrics._core.sums import bin_totals, total
from streammetrics._core.tallies import Cells, tally


def sigmoid(logits: ndarray) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


@shared
class Cuts(Shared):
    """Ascending thresholds, applied with `>` in the scores' own scale and type."""

    thresholds: tuple[float, ...] | range
    from_logits: bool = False
    steps: int = 0
    """For an even grid, its number of steps from 0 to 1. `thresholds` then holds numerators."""

    values: ndarray = attrs.field(init=False)
    rule: Rule = attrs.field(init=False)
    _by_type: dict[Any, tuple[ndarray, ndarray, bool]] = attrs.field(init=False, factory=dict)

    def __attrs_post_init__(self) -> None:
        if self.steps:
            values = (np.arange(len(self.thresholds)) + self._first_step) / self.steps
        else:
            values = np.array(self.thresholds, np.float64)
        are_probabilities = bool(self.steps or ((values > 0) & (values < 1)).any())
        if are_probabilities and self.from_logits:
            # Moving the thresholds is exact, where a sigmoid of the scores would saturate.
            with np.errstate(divide="ignore"):
                values = np.log(values.clip(0, 1)) - np.log(1 - values.clip(0, 1))
        is_bounded = are_probabilities and not self.from_logits
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "rule", PROBABILITIES if is_bounded else NOT_NAN["y_pred"])

    @property
    def _first_step(self) -> float:
        return self.thresholds[0] if self.thresholds else 0

    def _typed(self, score_type: Any) -> tuple[ndarray, ndarray, bool]:
        """The cuts; the first as a 0-d array, which is fastest; whether the type is 16 bits."""
        if (typed := self._by_type.get(score_type)) is None:
            cuts = widened(rounded(self.values, str(score_type)))
            first = np.asarray(cuts[0] if len(cuts) else 0)
            typed = self._by_type[score_type] = cuts, first, "16" in str(score_type)
        return typed

    def above(self, block: Block, scores: Array = None, or_equal: bool = False) -> Array:
        """Whether the block's scores, or some of them, pass the first threshold."""
        block[self.rule]
        scores = block.y_pred if scores is None else scores
        cut: Any = self._typed(block.batch.score_type)[1]
        if type(scores) is not ndarray:
            scores, cut = ops.cast(scores, block.batch.widest), float(cut)
        return scores >= cut if or_equal else scores > cut

    def __call__(self, block: Block) -> Array:
        block[self.rule]
        return self.bins(block.y_pred, block.batch.score_type)

    def bins(self, scores: ndarray, score_type: Any) -> Array:
        """How many thresholds lie below each score."""
        cuts, _, is_half = self._typed(score_type)
        if scores.size < 256:
            return cuts.searchsorted(scores)
        if len(cuts) <= 48:
            bins = np.zeros_like(scores, np.uint8)
            for cut in cuts:
                bins += (scores > cut).view(np.uint8)
            return bins
        if is_half or scores.dtype.kind != "f" or not 0 < self.steps <= 1 << 16:
            return cuts.searchsorted(scores)
        return self._even_bins(scores, cuts)

    def _even_bins(self, scores: ndarray, cuts: ndarray) -> Array:
        """Find the nearest threshold by arithmetic; one comparison with it then decides."""
        first, steps = int(self._first_step), self.steps
        nearest = (sigmoid(scores) if self.from_logits else scores) * steps
        np.rint(nearest, out=nearest).clip(first, steps - first, out=nearest)
        bins = nearest.astype(np.int16 if steps < 1 << 13 else np.int32)
        bins -= first
        cut = cuts.take(bins) if self.from_logits else np.divide(nearest, steps, out=nearest)
        bins += scores > cut
        return bins


def binned_labels(block: Block, cuts: Cuts) -> Array:
    """Each element's cell in a table of shape (bins, 2), with negatives in column 0."""
    bins = block[cuts]
    return bins + bins + block[positives]


@shared
class GridTally(Shared):
    """The weight of negatives and positives between thresholds: (labels, bins, 2), flattened."""

    cuts: Cuts

    def __call__(self, block: Block) -> ndarray | Cells:
        cells, weights = binned_labels(block, self.cuts), block.weights
        size = 2 * len(self.cuts.values) + 2
        if cells.ndim == 1:
            return tally(cells, weights, size)
        labels = cells.shape[1]
        cells = (cells + np.arange(0, labels * size, size)).ravel()
        return tally(cells, None if weights is None else weights.ravel(), labels * size)


@shared
class Outcomes(Shared):
    """True positives, false positives, false negatives and true negatives at each threshold."""

    thresholds: tuple[float, ...]
    from_logits: bool = False

    cuts: Cuts = attrs.field(init=False)
    _places: ndarray = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        ascending, places = np.unique(self.thresholds, return_inverse=True)
        object.__setattr__(self, "cuts", Cuts(tuple(ascending.tolist()), self.from_logits))
        object.__setattr__(self, "_places", places)

    def __call__(self, block: Block) -> tuple[Any, Any, Any, Any]:
        if len(self.thresholds) > 1:
            cells, size = binned_labels(block, self.cuts), 2 * len(self.cuts.values) + 2
            table = bin_totals(cells, block.weights, size).reshape(-1, 2)
            tn, fn = table.cumsum(0)[self._places].T
            fp, tp = table[::-1].cumsum(0)[-2 - self._places].T
            return tp, fp, fn, tn
        return four_counts(block, self.cuts.above(block))


def four_counts(block: Block, predicted: Array) -> tuple[Any, Any, Any, Any]:
    """True positives, false positives, false negatives and true negatives."""
    actual = block[positives]
    if block.weights is not None:
        bits = to_host(predicted).view(np.uint8)
        cells = bits + bits + to_host(actual).view(np.uint8)
        tn, fn, fp, tp = bin_totals(cells, block.weights, 4).tolist()
        return tp, fp, fn, tn
    count: Any = np.count_nonzero if type(actual) is ndarray else total
    tp = int(count(actual & predicted))
    fp, fn = int(count(predicted)) - tp, int(count(actual)) - tp
    return tp, fp, fn, block.size - tp - fp - fn
