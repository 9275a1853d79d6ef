"""ROUGE, which scores each summary by itself and averages the scores."""

from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends.extras import require
from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, integer_from
from streammetrics._inputs.errors import InputError
from streammetrics.metrics.text.base import OverlapMetric
from streammetrics.metrics.text.inputs import Texts
from streammetrics.metrics.text.ngrams import count_ngrams
from streammetrics.metrics.text.tokens import (
    TOKENIZER,
    TokenIds,
    Tokenizer,
    custom_tokens,
    loses_most_letters,
    rouge_ids,
)
from streammetrics.metrics.text.union_lcs import union_lcs_length

_KEYS = "precision", "recall", "f1_score"


class _Overlap(NamedTuple):
    """Counts for each reference, and the hypothesis that it belongs to."""

    matches: ndarray
    predicted: ndarray
    true: ndarray


class _Rouge(OverlapMetric):
    use_stemmer: bool
    tokenizer: Tokenizer | None

    def _declare(self) -> None:
        if self.use_stemmer and self.tokenizer is not None:
            raise InputError(
                "use_stemmer applies only to the standard tokens; received a tokenizer too",
                "Stem the tokens inside the tokenizer.",
            )
        super()._declare()
        self.scores = self.add_variable((len(_KEYS),), name="scores")
        self.weight = self.add_variable(name="weight")

    def _add(self, texts: Texts) -> None:
        if self.tokenizer is None and (
            lost := next(filter(loses_most_letters, texts.references), "")
        ):
            raise InputError(
                "ROUGE's standard tokens keep only a-z and digits, and so would drop most of the "
                f"reference {lost!r:.60}",
                "Pass a tokenizer for its language, such as tokenizer=str.split.",
            )
        matches, predicted, true = self._overlap(texts)
        precision, recall = matches / np.maximum(predicted, 1), matches / np.maximum(true, 1)
        f1_score = 2 * precision * recall / np.where(matches, precision + recall, 1)
        scores = np.array([precision, recall, f1_score])[:, texts.best_references(f1_score)]
        self.scores.add(scores.dot(texts.weights))
        self.weight.add(texts.weights.sum())

    def _overlap(self, texts: Texts) -> _Overlap:
        raise NotImplementedError

    def _token_ids(self, texts: list[str]) -> TokenIds:
        if self.tokenizer is None:
            return rouge_ids(texts, self.use_stemmer)
        return TokenIds.of(custom_tokens(self.tokenizer, texts))

    def result(self) -> dict[str, float]:
        weight = float(self.weight)
        scores = zip(_KEYS, self.scores.value.tolist(), strict=True)
        return {key: total / weight if weight else 0.0 for key, total in scores}


@configured
class RougeN(_Rouge):
    """ROUGE-N: the n-grams that summaries share with their references, as rouge-score counts them.

    For each sample, precision = shared / predicted n-grams, recall = shared / true n-grams, and
    f1_score is their harmonic mean. A sample in `y_true` is one reference, or a list of which the
    one with the best f1_score counts.

    Args:
        order: The length of the n-grams.
        use_stemmer: Whether to reduce words of over 3 letters to their Porter stems, as most papers
            do. Needs the `stemmer` extra.
        tokenizer: A function from one text to its tokens, or an object with such a `tokenize`
            method. The standard tokens are the runs of a-z and digits in the lowered text, and a
            reference that would lose most of its letters to them is an error.

    Returns:
        A dict of `precision`, `recall` and `f1_score`, each a mean over samples from 0 to 1.

    Example:
        >>> RougeN(1)(["The red fox crossed the road."], ["the fox crossed a red road today"])
        {'precision': 0.7143, 'recall': 0.8333, 'f1_score': 0.7692}
    """

    order: int = option(integer_from(1), default=2)
    use_stemmer: bool = option(FLAG, default=False)
    tokenizer: Tokenizer | None = option(TOKENIZER, default=None, kw_only=True)

    def _overlap(self, texts: Texts) -> _Overlap:
        orders = range(self.order, self.order + 1)
        counts = count_ngrams(self._token_ids(texts.in_pairs()), len(texts.references), orders)
        return _Overlap(counts.matches[0], counts.in_hypotheses[0], counts.in_references[0])


@configured
class RougeL(_Rouge):
    """ROUGE-L: the longest common subsequence (LCS) of summaries and their references.

    For each sample, precision = LCS / predicted tokens, recall = LCS / true tokens, and f1_score is
    their harmonic mean, as in rouge-score. A sample in `y_true` is one reference, or a list of
    which the one with the best f1_score counts. Needs the `text` extra.

    Args:
        use_stemmer: Whether to reduce words of over 3 letters to their Porter stems, as most papers
            do. Needs the `stemmer` extra.
        summary_level: Whether to compute rougeLsum. Each line of a text is then a sentence, and a
            true token counts if it is in the LCS of its sentence with any predicted sentence.
        tokenizer: A function from one text to its tokens, or an object with such a `tokenize`
            method. The standard tokens are the runs of a-z and digits in the lowered text, and a
            reference that would lose most of its letters to them is an error.

    Returns:
        A dict of `precision`, `recall` and `f1_score`, each a mean over samples from 0 to 1.

    Example:
        >>> RougeL()(["The red fox crossed the road."], ["the fox crossed a red road today"])
        {'precision': 0.5714, 'recall': 0.6667, 'f1_score': 0.6154}
    """

    use_stemmer: bool = option(FLAG, default=False)
    summary_level: bool = option(FLAG, default=False, kw_only=True)
    tokenizer: Tokenizer | None = option(TOKENIZER, default=None, kw_only=True)

    def _overlap(self, texts: Texts) -> _Overlap:
        lcs_length = require("rapidfuzz.distance", "text", "RougeL").LCSseq.similarity
        summaries, size = self._sentences(texts.in_pairs()), len(texts.references)
        counts = []
        for predicted, true in zip(summaries[:size], summaries[size:], strict=True):
            if len(true) == len(predicted) == 1:
                matches = lcs_length(true[0], predicted[0])
            else:
                matches = union_lcs_length(true, predicted)
            counts.append((matches, sum(map(len, predicted)), sum(map(len, true))))
        return _Overlap(*np.array(counts).T)

    def _sentences(self, texts: list[str]) -> list[list[list[int]]]:
        """The token ids of each sentence of each text."""
        lines = [list(filter(None, x.split("\n"))) if self.summary_level else [x] for x in texts]
        rows = iter(self._token_ids(list(chain.from_iterable(lines))).rows())
        return [list(islice(rows, len(own))) for own in lines]
