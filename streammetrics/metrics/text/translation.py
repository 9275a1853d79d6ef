"""BLEU and chrF, which score a whole corpus from its n-gram counts."""

import math
from typing import Literal

import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, POSITIVE, Check, integer_from
from streammetrics._formulas.agreement import ratio
from streammetrics.metrics.text.base import OverlapMetric
from streammetrics.metrics.text.inputs import Texts
from streammetrics.metrics.text.ngrams import count_ngrams
from streammetrics.metrics.text.tokens import (
    TOKENIZER,
    TokenIds,
    Tokenizer,
    bleu_tokens,
    chrf_words,
    custom_tokens,
)

_SMOOTHING = Check("False, True or 'exp'", lambda x: "exp" if x == "exp" else FLAG.convert(x))


@configured
class Bleu(OverlapMetric):
    """The BLEU score of a corpus of translations, as sacrebleu computes it.

    BLEU = min(1, exp(1 - r / c)) * (p_1 * ... * p_N) ** (1 / N). Here p_n is the share of the
    predicted n-grams that a reference also has, c is the number of predicted tokens, and r sums the
    length of the reference that is closest in length to each prediction. All are counted over the
    whole stream. A sample in `y_true` is one reference, or a list of any number of them.

    Args:
        tokenizer: A function from one text to its tokens, or an object with such a `tokenize`
            method. The default is the "13a" tokenizer, which suits languages that use spaces.
        max_order: N, the length of the longest n-grams.
        smooth: With `False`, an order without a match makes the score 0. `True` adds 1 to the
            matches and to the total of every order, as keras-hub does. `"exp"` is sacrebleu's
            default, which credits such orders with 1/2 of a match, then with 1/4, and so on.

    Returns:
        A float from 0 to 1. Papers report 100 times this.

    Example:
        >>> Bleu()([["a b c d", "a b c d e f g"]], ["a b c d e f"])
        0.8465
    """

    tokenizer: Tokenizer | None = option(TOKENIZER, default=None)
    max_order: int = option(integer_from(1), default=4)
    smooth: bool | Literal["exp"] = option(_SMOOTHING, default=False)

    def _declare(self) -> None:
        super()._declare()
        self.matches = self.add_variable((self.max_order,), name="matches")
        self.predicted_ngrams = self.add_variable((self.max_order,), name="predicted_ngrams")
        self.reference_length = self.add_variable(name="reference_length")

    def _add(self, texts: Texts) -> None:
        both = texts.hypotheses + texts.references
        tokens = (
            bleu_tokens(both) if self.tokenizer is None else custom_tokens(self.tokenizer, both)
        )
        orders = range(1, self.max_order + 1)
        counts = count_ngrams(
            TokenIds.of(tokens), len(texts.hypotheses), orders, texts.reference_counts
        )
        lengths = counts.in_references[0]
        excess = lengths - counts.in_hypotheses[0].repeat(texts.reference_counts)
        # Of two references that are equally close in length, the shorter is taken.
        closest = texts.best_references(-abs(excess + 0.25))
        self.matches.add(counts.matches.dot(texts.weights))
        self.predicted_ngrams.add(counts.in_hypotheses.dot(texts.weights))
        self.reference_length.add(lengths[closest].dot(texts.weights))

    def result(self) -> float:
        matches, totals = self.matches.value, self.predicted_ngrams.value
        length = totals[0]
        if self.smooth == "exp" and matches.any():
            matches = np.where(matches == 0, 0.5 ** np.cumsum(matches == 0), matches)
        elif self.smooth is True:
            matches, totals = matches + 1, totals + 1
        precisions = ratio(matches, totals)
        if length == 0 or precisions.min() <= 0:
            return 0.0
        log_brevity_penalty = min(0, 1 - float(self.reference_length) / length)
        return math.exp(log_brevity_penalty + np.log(precisions).mean())


@configured
class ChrF(OverlapMetric):
    """The character n-gram F-score of a corpus of translations, as sacrebleu computes it.

    chrF = (1 + beta^2) * P * R / (beta^2 * P + R). P and R are the precision and the recall of the
    n-grams of the whole stream, each averaged over the orders. Whitespace is left out. A sample in
    `y_true` is one reference, or a list of which the one with the best chrF counts.

    Args:
        char_order: The length of the longest character n-grams.
        word_order: The length of the longest word n-grams. 2 gives chrF++.
        beta: How many times as important recall is as precision.

    Returns:
        A float from 0 to 1. Papers report 100 times this.

    Example:
        >>> ChrF()(["the night train", "good"], ["the night train", "xyz"])
        0.8952
    """

    char_order: int = option(integer_from(1), default=6)
    word_order: int = option(integer_from(0), default=0)
    beta: float = option(POSITIVE, default=2.0)

    def _declare(self) -> None:
        super()._declare()
        # Its rows count the matching, the predicted and the true n-grams of each order.
        self.ngrams = self.add_variable((3, self.char_order + self.word_order), name="ngrams")

    def _add(self, texts: Texts) -> None:
        both = texts.in_pairs()
        characters = TokenIds.of_characters(["".join(text.split()) for text in both])
        counts = _pair_counts(characters, self.char_order)
        if self.word_order:
            words = TokenIds.of(list(map(chrf_words, both)))
            counts = np.hstack([counts, _pair_counts(words, self.word_order)])
        # sacrebleu compares percentages, whose rounding decides between references that tie.
        best = texts.best_references(100 * _f_score(counts, self.beta))
        self.ngrams.add(counts[:, :, best] @ texts.weights)

    def result(self) -> float:
        return float(_f_score(self.ngrams.value, self.beta))


def _pair_counts(pairs: TokenIds, max_order: int) -> ndarray:
    """The matching, predicted and true n-grams, by order and then by reference."""
    matches, predicted, true = count_ngrams(pairs, len(pairs.lengths) // 2, range(1, max_order + 1))
    # A hypothesis is not blamed for n-grams that are longer than its reference.
    return np.array([matches, predicted * (true > 0), true])


def _f_score(counts: ndarray, beta: float) -> ndarray:
    matches, predicted, true = counts
    orders = np.count_nonzero(predicted, axis=0)
    precision = ratio(ratio(matches, predicted).sum(0), orders)
    recall = ratio(ratio(matches, true).sum(0), orders)
    return np.asarray(ratio((1 + beta**2) * precision * recall, beta**2 * precision + recall))
