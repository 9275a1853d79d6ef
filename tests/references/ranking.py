"""Scores of ranked lists. Ties go by position; `test_ranking.py` averages over their orders."""

from typing import NamedTuple

import numpy as np

from .common import as_rows, descending, divide, mean_of_defined


class Ranked(NamedTuple):
    gains: np.ndarray
    """Of the first k places, and 0 where the item was not retrieved."""
    ideal: np.ndarray
    """The gains of the first k places in the best order."""
    relevant: np.ndarray
    """How many items of each list have a gain."""
    retrieved: np.ndarray
    """How many of the first k places hold an item."""


GAINS = {"exponential": lambda y: 2**y - 1, "linear": lambda y: y, "binary": lambda y: y >= 1}


def _over_lists(default_gain):
    def with_score(score):
        def reference(y, p, w, k=None, zero_division=0.0, gain=default_gain):
            if isinstance(k, list):
                return np.array([reference(y, p, w, each, zero_division, gain) for each in k])
            y = as_rows(y, p).astype(float)
            gains, scores = GAINS[gain](y.clip(0)) * 1.0, np.where(y < 0, -np.inf, p)
            first, is_retrieved = descending(scores)[:, :k], scores > -np.inf
            ranked = Ranked(
                np.take_along_axis(gains * is_retrieved, first, -1),
                -np.sort(-gains)[:, :k],
                (gains > 0).sum(-1),
                is_retrieved.sum(-1).clip(0, k),
            )
            values = np.where(ranked.relevant > 0, score(ranked), zero_division)
            return mean_of_defined(values, w * (y >= 0).any(-1))

        return reference

    return with_score


def _ranks(gains):
    return np.arange(1, gains.shape[-1] + 1)


def _discounted(gains):
    return (gains / np.log2(_ranks(gains) + 1)).sum(-1)


@_over_lists("exponential")
def dcg(ranked):
    return _discounted(ranked.gains)


@_over_lists("exponential")
def ndcg(ranked):
    return divide(_discounted(ranked.gains), _discounted(ranked.ideal))


@_over_lists("binary")
def reciprocal_rank(ranked):
    return (ranked.gains / _ranks(ranked.gains)).max(-1)


@_over_lists("binary")
def average_precision(ranked):
    hits = ranked.gains
    return divide((hits * hits.cumsum(-1) / _ranks(hits)).sum(-1), ranked.relevant)


@_over_lists("binary")
def precision(ranked):
    return divide(ranked.gains.sum(-1), ranked.retrieved)


@_over_lists("binary")
def recall(ranked):
    return divide(ranked.gains.sum(-1), ranked.relevant)


@_over_lists("binary")
def hit_rate(ranked):
    return ranked.gains.any(-1)
