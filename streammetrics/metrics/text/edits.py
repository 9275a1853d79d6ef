"""Error rates that count insertions, deletions and substitutions."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._backends.extras import require
from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, Ignored
from streammetrics._inputs.errors import InputError
from streammetrics.metrics.text.base import TextMetric
from streammetrics.metrics.text.inputs import (
    decoded,
    ignored_labels,
    is_missing,
    read_rows,
    read_texts,
    shown,
    unpacked,
)
from streammetrics.metrics.text.tokens import Tokens, new_vocabulary


class _EditRate(TextMetric):
    direction = "min"
    result_range: ClassVar[tuple[float, float]] = 0, math.inf

    def _declare(self) -> None:
        super()._declare()
        self.edits = self.add_variable(name="edits")
        self.divisor = self.add_variable(name="divisor")

    def _add(
        self,
        references: Iterable[Tokens],
        hypotheses: Iterable[Tokens],
        weights: ndarray,
        per_token: bool = True,
    ) -> None:
        distance = require("rapidfuzz.distance", "text", type(self).__name__).Levenshtein.distance
        edits = tokens = 0.0
        for true, predicted, weight in zip(references, hypotheses, weights.tolist(), strict=True):
            edits += weight * distance(true, predicted)
            tokens += weight * len(true)
        self.samples.add(len(weights))
        self.edits.add(edits)
        self.divisor.add(tokens if per_token else weights.sum())

    def result(self) -> float:
        # Words heard in silence are errors, so empty references must not give the best score of 0.
        return float(self.edits) / (float(self.divisor) or 1)


class _TranscriptErrorRate(_EditRate):
    _tokens: ClassVar[Any]
    """Cuts one text into the units that are edited."""

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in a batch of transcripts. A refused batch changes nothing.

        Args:
            y_true: The true text of each sample, as a list, an array or a column of strings.
            y_pred: The predicted text of each sample.
            sample_weight: One number, or a weight for each sample. A sample of weight 0 is skipped.
        """
        texts, tokens = read_texts(y_true, y_pred, sample_weight), type(self)._tokens
        if len(texts.references) > len(texts.hypotheses):
            raise InputError(
                "y_true must hold one text for each sample; "
                f"received a sample with {max(texts.reference_counts)}",
                "For rows of tokens, use EditDistance.",
            )
        self._add(map(tokens, texts.references), map(tokens, texts.hypotheses), texts.weights)


@configured
class WordErrorRate(_TranscriptErrorRate):
    """The word error rate (WER) of transcripts, as jiwer computes it. Needs the `text` extra.

    WER = (substitutions + deletions + insertions) / words in the references, where both are summed
    over all samples. Words are split at any whitespace. Case and punctuation count.

    Returns:
        A float from 0, which insertions can take above 1. If every reference is empty, it is the
        number of inserted words.

    Example:
        >>> WordErrorRate()(["we ship on friday", "no"], ["we shop friday", "no no no"])
        0.8
    """

    _tokens = str.split


@configured
class CharacterErrorRate(_TranscriptErrorRate):
    """The character error rate (CER) of transcripts, as jiwer computes it. Needs the `text` extra.

    CER = (substitutions + deletions + insertions) / characters in the references, where both are
    summed over all samples. A character is a Unicode code point. Whitespace counts, except at the
    two ends of a text.

    Returns:
        A float from 0, which insertions can take above 1. If every reference is empty, it is the
        number of inserted characters.

    Example:
        >>> CharacterErrorRate()(["we ship on friday", "no"], ["we shop friday", "no no no"])
        0.5263
    """

    _tokens = str.strip


@configured
class EditDistance(_EditRate):
    """The Levenshtein distance between rows of tokens or ids. Needs the `text` extra.

    The distance of a sample is the least number of substitutions, deletions and insertions that
    turn one row into the other. Rows may be ragged or padded. A flat list of ids is one sample.

    Args:
        normalize: Whether to divide the sum of the distances by the number of true tokens. If not,
            it is divided by the number of samples.
        ignore_class: The padding token, or a list of them, to drop from the rows of both `y_true`
            and `y_pred`. Without it, id 0 is a token like any other.

    Returns:
        A float from 0. If every true row is empty, `normalize` divides by 1.

    Example:
        >>> EditDistance()([[0, 1, 2]], [[1, 2, 0]])
        0.6667
        >>> EditDistance(normalize=False, ignore_class=-1)([[7, 8], [7, -1]], [[7], [9, 9, 9]])
        2.0
    """

    normalize: bool = option(FLAG, default=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in a batch of rows. A refused batch changes nothing.

        Args:
            y_true: A row of true tokens or ids for each sample. The rows may differ in length.
            y_pred: A row of predicted tokens or ids for each sample.
            sample_weight: One number, or a weight for each row. A row of weight 0 is skipped.
        """
        true, predicted = unpacked(y_true), unpacked(y_pred)
        if _is_row_of_ids(y_true) and _is_row_of_ids(y_pred) and (true or predicted):
            true, predicted = [true], [predicted]
        fix = "For whole texts, use WordErrorRate or CharacterErrorRate."
        rows = read_rows(true, predicted, sample_weight, fix)
        # rapidfuzz compares hashes, which differ for small ids but not for all integers.
        vocabulary = new_vocabulary()
        references = self._as_ids(rows.true, vocabulary, "y_true")
        hypotheses = self._as_ids(rows.predicted, vocabulary, "y_pred")
        if len({isinstance(token, str) for token in vocabulary}) > 1:
            raise InputError(
                "tokens must be all text or all ids; received both",
                "Encode y_true and y_pred in the same way.",
            )
        self._add(references, hypotheses, rows.weights, self.normalize)

    def _as_ids(
        self, rows: list[Sequence[Any]], vocabulary: dict[Any, int], argument: str
    ) -> list[list[int]]:
        ignored = ignored_labels(self.ignore_class)
        ids = {}
        for given in _distinct_tokens(rows, argument):
            token = decoded(given)
            if token in ignored:
                continue
            is_id = isinstance(token, int | np.integer | float) and token % 1 == 0
            if is_missing(token) or not (is_id or isinstance(token, str)):
                raise InputError(
                    f"{argument} must hold tokens or whole ids; received {shown(token)}",
                    "Take the argmax of scores, and pass the padding token as ignore_class.",
                )
            ids[given] = vocabulary[token]
        return [[ids[token] for token in row if token in ids] for row in rows]


def _distinct_tokens(rows: list[Sequence[Any]], argument: str) -> set[Any]:
    try:
        return set().union(*rows)
    except TypeError:
        raise InputError(
            f"{argument} must hold rows of tokens; received rows of rows",
            "Take the argmax of scores first.",
        ) from None


def _is_row_of_ids(values: Any) -> bool:
    return isinstance(values, ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"
