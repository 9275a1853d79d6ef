"""Whether predicted probabilities mean what they say."""

from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured
from streammetrics._core import ops, sums
from streammetrics._core.batch import Batch, Block
from streammetrics._core.classes import one_hot_labels, predicted_class, true_class
from streammetrics._core.convert import to_host
from streammetrics._core.layout import Layout, elements, scores_by_shape
from streammetrics._core.rules import NOT_NAN, PROBABILITIES, PROBABILITIES_OR_NAN, positives
from streammetrics._core.shapes import has_rows
from streammetrics._core.thresholds import Cuts, sigmoid
from streammetrics._display import plots
from streammetrics._formulas import brier
from streammetrics.metrics.block import BlockMetric
from streammetrics.metrics.means import WeightedMean


@configured
class _OfProbabilities(BlockMetric):
    from_logits: bool = attrs.field(default=False, kw_only=True)
    ignore_class: int | None = attrs.field(default=None, kw_only=True)

    _advice = {"multi_label": "For multi-label data, flatten both arrays."}

    def _layout_for(self, batch: Batch) -> Layout:
        is_one_row = batch.y_true.ndim == 0 and batch.y_pred.shape[:1] > (1,)
        if is_one_row or has_rows(batch.y_pred):
            return scores_by_shape(batch, self.ignore_class)
        return elements(self.ignore_class)


@configured
class BrierScore(_OfProbabilities, WeightedMean):
    """The mean squared error of probabilities.

    Rows of class probabilities are summed over the classes. Two classes give half of that sum,
    which is the score of either column alone, as in scikit-learn.

    >>> BrierScore()([0, 1], [0.5, 1.0])
    0.125
    """

    direction = "min"
    _reduces_elements = True

    name: str = "brier_score"
    dtype: str | None = None

    def _measure(self, block: Block) -> Any:
        if block.y_pred.ndim == 1:
            formula = brier.binary_brier
        else:
            block[one_hot_labels]
            formula = brier.categorical_brier if block.y_true.ndim == 2 else brier.sparse_brier
        return formula.bind(from_logits=self.from_logits).totals(block)


@configured
class CalibrationError(_OfProbabilities):
    """The expected calibration error: the mean gap between confidence and frequency.

    One score per sample is the probability of label 1. In a row of scores only the top class
    counts: its probability is compared with how often it is right. Samples fall into `num_bins`
    equal bins, each of which includes its upper edge.

    >>> CalibrationError()([0, 1, 1, 1], [0.5, 0.5, 0.5, 0.5])
    0.25
    """

    direction = "min"

    num_bins: int = 15
    name: str = "calibration_error"
    dtype: str | None = None

    def _declare(self) -> None:
        self.bins = self._variable("bins", (3, self.num_bins))
        """Per bin: the weight, the summed confidence and the weight of hits."""

    def _confidence_and_hits(self, block: Block) -> tuple[ndarray, ndarray]:
        block[NOT_NAN["y_pred"] if self.from_logits else PROBABILITIES]
        p = block.y_pred
        if p.ndim == 1:
            return sigmoid(p.astype(float)) if self.from_logits else p, block[positives]
        block[one_hot_labels]
        top, is_wide = block[predicted_class], p.dtype == block.batch.xp.float64
        p = p if is_wide else ops.cast(p, block.batch.xp.float32)
        confidence = to_host(ops.surprise_at(p, top) if self.from_logits else ops.pick(p, top))
        hits = to_host(top) == to_host(block[true_class])
        return np.exp(-confidence) if self.from_logits else confidence, hits

    def _measure(self, block: Block) -> ndarray:
        confidence, hits = self._confidence_and_hits(block)
        edges = Cuts(range(1, self.num_bins), False, self.num_bins)
        bins = edges.bins(confidence, confidence.dtype).astype(np.intp)
        if (weights := block.weights) is not None:
            confidence, hits = weights * confidence, weights * hits
        confidence, hits = ops.cast(confidence, float), ops.cast(hits, float)
        return np.array(
            [sums.bin_totals(bins, x, self.num_bins) for x in (weights, confidence, hits)]
        )

    def _fold(self, statistic: ndarray) -> None:
        self.bins.add(statistic)

    def result(self) -> Any:
        weight, confidence, hits = self.bins.view
        return ops.ratio(abs(confidence - hits).sum(), weight.sum())

    def plot(self, ax: Any = None) -> Any:
        """Draw the reliability diagram, and return the axes."""
        weight, confidence, hits = self.bins.view[:, self.bins.view[0] != 0]
        title = f"{self.name} = {self.result():.4f}"
        return plots.reliability(ax, title, self.name, confidence / weight, hits / weight)


@configured
class CalibrationRatio(_OfProbabilities):
    """Predicted positives over observed positives. 1 is best, so it has no direction.

    >>> CalibrationRatio()([0, 1], [0.5, 1.0])
    1.5
    """

    name: str = "calibration_ratio"
    dtype: str | None = None

    def _declare(self) -> None:
        self.predicted = self._variable("predicted")
        self.observed = self._variable("observed")

    def _layout_for(self, batch: Batch) -> Layout:
        return elements(self.ignore_class)

    def _measure(self, block: Block) -> tuple[float, float]:
        if not self.from_logits:
            block[PROBABILITIES_OR_NAN]
        p = block.y_pred if ops.is_float(block.y_pred) else block.y_pred.astype(float)
        predicted = sums.total(sigmoid(p) if self.from_logits else p, block.weights)
        return predicted, sums.total(block[positives], block.weights)

    def _fold(self, statistic: tuple[float, float]) -> None:
        self.predicted.add(statistic[0])
        self.observed.add(statistic[1])

    def result(self) -> Any:
        return ops.ratio(self.predicted.raw, self.observed.raw)
