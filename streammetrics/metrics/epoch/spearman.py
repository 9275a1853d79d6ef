"""`SpearmanCorrelation`, and the ranks that it rests on."""

from __future__ import annotations

import math

import numpy as np
from numpy import ndarray

from streammetrics._config.fields import blamed, configured
from streammetrics._engine.host_calls import on_host
from streammetrics._inputs.rules import NOT_NAN
from streammetrics.metrics.epoch.rows import KeepsRows, Rows
from streammetrics.metrics.streaming import Input


@configured
class SpearmanCorrelation(KeepsRows):
    """How well the order of the predictions follows the order of the labels, over all rows.

    It is Pearson's correlation of `rank(y_true)` and `rank(y_pred)`, where tied values share the
    mean of their ranks, as in `scipy.stats.spearmanr`. Each row holds one label and one prediction,
    and a weight acts as that many repeats of its row. The rows are kept until the next reset.

    Returns:
        A number from -1 to 1. It is NaN if all labels or all predictions are equal, and 0 before
        any data.

    Example:
        >>> SpearmanCorrelation()([1, 2, 3, 4], [1, 30, 20, 400])
        0.800
    """

    direction = "max"
    result_range = -1, 1

    name: str | None = None
    dtype: str | None = None

    @on_host
    @blamed
    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        """Keep a copy of one batch. A refused batch changes nothing.

        Args:
            y_true: One target for each sample.
            y_pred: One prediction for each sample.
            sample_weight: One number, or a weight for each sample. A sample of weight 0 is skipped.
        """
        rows = Rows.read(y_true, y_pred, sample_weight)
        rows.require_numbers()
        for rule in NOT_NAN.values():
            rows.require(rule)
        self._keep(rows)

    def result(self) -> float:
        if not len(self.y_true):
            return 0.0
        rows = self._kept()
        # The sums below hold the cube of the weights' scale, which could underflow.
        weights = rows.weights / abs(rows.weights).max() if rows.is_weighted else None
        a, b = _centred_ranks(rows.y_true, weights), _centred_ranks(rows.y_pred, weights)
        weighted_a, weighted_b = (a, b) if weights is None else (weights * a, weights * b)
        spread = float(weighted_a @ a) * float(weighted_b @ b)
        if not spread > 0:
            return math.nan
        return min(max(float(weighted_a @ b) / math.sqrt(spread), -1.0), 1.0)


def _centred_ranks(values: ndarray, weights: ndarray | None) -> ndarray:
    """For each value, the weight below it less the weight above it.

    That is twice the distance of its rank from the mean rank, with ties sharing their ranks.
    """
    order = _argsort(values)
    ascending = values.take(order)
    edges = np.flatnonzero(np.concatenate([[True], ascending[1:] != ascending[:-1], [True]]))
    below = edges if weights is None else np.append(0, weights.take(order).cumsum()).take(edges)
    of_runs = np.subtract(below[:-1], below[-1] - below[1:], dtype=float)
    ranks = np.empty(len(values))
    ranks[order] = of_runs if len(of_runs) == len(values) else of_runs.repeat(np.diff(edges))
    return ranks


def _argsort(values: ndarray) -> ndarray:
    if values.dtype != np.float32:
        return values.argsort()
    # Sorting integers is several times faster than `argsort`. So each float becomes the high half
    # of an integer that has the same order, and its position becomes the low half.
    bits = values.view(np.int32)
    keys: ndarray = np.left_shift(bits ^ (bits >> 31 & 0x7FFFFFFF), 32, dtype=np.int64)
    keys |= np.arange(len(values))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys
