"""Counting the n-grams that hypotheses share with their references."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics.metrics.text.tokens import TokenIds


class NgramCounts(NamedTuple):
    """Each array has a row for each order."""

    matches: ndarray
    """For each hypothesis. An n-gram counts at most as often as any one reference has it."""
    in_hypotheses: ndarray
    in_references: ndarray


def count_ngrams(
    texts: TokenIds, size: int, orders: range, reference_counts: Sequence[int] | int = 1
) -> NgramCounts:
    """The first `size` texts are hypotheses, and their references follow in the same order.

    Each n-gram becomes one integer, whose digits are its sample and then its tokens. One sort for
    each order then brings the equal n-grams of a sample together.
    """
    lengths = texts.lengths
    totals = np.maximum(lengths - np.array(orders)[:, None] + 1, 0)
    ids = _with_end_marks(texts, size)
    base, text_bits = int(ids.max()) + 1, (len(lengths) - 1).bit_length()

    samples = np.arange(size)
    samples = np.concatenate([samples, samples.repeat(reference_counts)])
    text_indices = np.arange(len(lengths), dtype=np.int32).repeat(lengths + 1)
    ngrams, limit = samples.repeat(lengths + 1), size
    matches = np.zeros((len(orders), size))
    for order in range(1, min(orders[-1], int(lengths.max())) + 1):
        if (limit * base) << text_bits >= 1 << 63:
            # Another digit would overflow, so replace the integers by their ranks.
            ngrams, limit = np.unique(ngrams, return_inverse=True)[1], len(ngrams)
        count = len(ids) - order + 1
        ngrams, limit = ngrams[:count] * base + ids[order - 1 :], limit * base
        if order in orders:
            keys = ngrams << text_bits | text_indices[:count]
            find = _matches_in_pairs if len(lengths) == 2 * size else _matches
            matches[orders.index(order)] = find(keys, text_bits, size)
    return NgramCounts(matches, totals[:, :size], totals[:, size:])


def _with_end_marks(texts: TokenIds, size: int) -> ndarray:
    """The ids of all tokens from 2 up, with a 0 after each hypothesis and a 1 after each reference.

    An n-gram that runs over the end of its text holds that mark, and so it matches nothing.
    """
    ends = (texts.lengths + 1).cumsum() - 1
    is_token = np.ones(ends[-1] + 1, bool)
    is_token[ends] = False
    marked = np.zeros(len(is_token), np.int32)
    marked[is_token] = texts.ids + 2
    marked[ends[size:]] = 1
    return marked


def _matches(keys: ndarray, text_bits: int, size: int) -> ndarray:
    """A key is an n-gram followed by the index of its text. Indices below `size` are hypotheses."""
    keys, repeats = np.unique(keys, return_counts=True)
    ngrams, texts = keys >> text_bits, keys & (1 << text_bits) - 1
    # Among the texts that have an n-gram, the hypothesis sorts first.
    firsts = np.concatenate([[True], ngrams[1:] != ngrams[:-1]]).nonzero()[0]
    in_references = repeats * (texts >= size)
    shared = np.minimum(repeats[firsts], np.maximum.reduceat(in_references, firsts))
    return np.bincount(texts[firsts], shared, size)[:size]


def _matches_in_pairs(keys: ndarray, text_bits: int, size: int) -> ndarray:
    """As `_matches`, but faster, for hypotheses that have one reference each. It sorts `keys`."""
    keys.sort()
    is_edge = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    repeats, keys = edges[1:] - edges[:-1], keys[edges[:-1]]
    # Two neighbours with one n-gram are a hypothesis and its reference.
    pairs = (keys[1:] ^ keys[:-1] < 1 << text_bits).nonzero()[0]
    shared = np.minimum(repeats[pairs], repeats[pairs + 1])
    return np.bincount(keys[pairs] & (1 << text_bits) - 1, shared, size)
