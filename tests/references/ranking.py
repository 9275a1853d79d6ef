"""Scores of ranked lists. Ties go by position; `test_ranking.py` averages over their orders."""

import numpy as np

from .common import as_rows, descending, divide, mean_of_defined


def _over_lists(score):
    """`score` gets the labels in the order of the ranking, the cut, and each list's length."""

    def reference(y, p, w, k=None, zero_division=0.0):
        y = as_rows(y, p).astype(float)
        length = (y >= 0).sum(-1)
        ranked = np.take_along_axis(y.clip(0), descending(np.where(y < 0, -np.inf, p)), -1)
        scores = np.where(ranked.any(-1), score(ranked, k, length), zero_division)
        return mean_of_defined(scores, w * (length > 0))

    return reference


def _ranks(labels):
    return np.arange(1, labels.shape[-1] + 1)


def _gain(labels):
    return ((2**labels - 1) / np.log2(_ranks(labels) + 1)).sum(-1)


@_over_lists
def dcg(ranked, k, length):
    return _gain(ranked[:, :k])


@_over_lists
def ndcg(ranked, k, length):
    return divide(_gain(ranked[:, :k]), _gain(-np.sort(-ranked)[:, :k]))


@_over_lists
def reciprocal_rank(ranked, k, length):
    return ((ranked >= 1) / _ranks(ranked))[:, :k].max(-1)


@_over_lists
def average_precision(ranked, k, length):
    hits = ranked >= 1
    return divide((hits * hits.cumsum(-1) / _ranks(hits))[:, :k].sum(-1), hits.sum(-1))


@_over_lists
def precision(ranked, k, length):
    return divide((ranked[:, :k] >= 1).sum(-1), length.clip(0, k))


@_over_lists
def recall(ranked, k, length):
    return divide((ranked[:, :k] >= 1).sum(-1), (ranked >= 1).sum(-1))


@_over_lists
def hit_rate(ranked, k, length):
    return (ranked[:, :k] >= 1).any(-1)
