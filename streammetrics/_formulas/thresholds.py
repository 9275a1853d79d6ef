"""Comparing scores with fixed thresholds."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Grid
from streammetrics._backends.numpy_types import rounded, widened
from streammetrics._inputs.rules import ANY_SCORES, PROBABILITIES, Rule


class Cutoffs(NamedTuple):
    """Ascending thresholds, applied with `>` in the scores' own scale and type."""

    thresholds: tuple[float, ...] | range
    from_logits: bool = False
    score_type: str = "float64"
    steps: int = 0
    """For an even grid, its number of steps from 0 to 1. `thresholds` then holds numerators."""

    @property
    def are_probabilities(self) -> bool:
        return bool(self.steps) or any(0 < threshold < 1 for threshold in self.thresholds)

    @property
    def rule(self) -> Rule:
        return PROBABILITIES if self.are_probabilities and not self.from_logits else ANY_SCORES

    @property
    def values(self) -> ndarray:
        """The thresholds in the scale of the scores, so as logits if the scores are logits."""
        values = np.array(self.thresholds, np.float64) / (self.steps or 1)
        if not (self.are_probabilities and self.from_logits):
            return values
        # Moving the thresholds is exact, where a sigmoid of the scores would saturate.
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(values.clip(0, 1)) - np.log(1 - values.clip(0, 1)))

    def widened(self) -> "Cutoffs":
        """The same thresholds, to be compared with scores in float64."""
        return self._replace(score_type="float64")

    def above(self, xp: Backend, scores: Array, or_equal: bool = False) -> Array:
        """Whether each score passes the first threshold."""
        cut, scores = _grid(self)[1], xp.floats(scores)
        return scores >= cut if or_equal else scores > cut

    def bins(self, xp: Backend, scores: Array) -> Array:
        """How many thresholds lie below each score."""
        return xp.bins(xp.floats(scores), _grid(self)[0])


@functools.lru_cache(maxsize=256)
def _grid(cutoffs: Cutoffs) -> tuple[Grid, float]:
    """The thresholds rounded to the scores' type, as a grid, and the first of them as a float."""
    values = widened(rounded(cutoffs.values, cutoffs.score_type))
    first = float(values[0]) if len(values) else math.inf
    # Half precision moves neighbouring thresholds together, so they are no longer even.
    if "16" in cutoffs.score_type or not 0 < cutoffs.steps <= 1 << 16 or not len(values):
        return Grid(values), first
    return Grid(values, int(cutoffs.thresholds[0]), cutoffs.steps, cutoffs.from_logits), first


def log_odds(xp: Backend, logits: Array) -> Array:
    """The logit of each class's softmax probability, which unlike that does not saturate."""
    best = xp.row_argmax(logits)
    is_best = xp.columns(logits) == best[..., None]
    logits = xp.wide(logits)
    shifted = xp.shifted(logits)
    powers = xp.exp(shifted)
    others = xp.log(xp.clip(xp.row_sum(powers)[..., None] - powers, 1.0))
    # The best class is measured against the runner-up, beside which the rest cannot underflow.
    rest = xp.where(is_best, -math.inf, logits)
    lead = xp.row_max(logits) - xp.row_max(rest) - xp.log(xp.row_sum(xp.exp(xp.shifted(rest))))
    return xp.where(is_best, xp.where(xp.isnan(lead), math.inf, lead)[..., None], shifted - others)
