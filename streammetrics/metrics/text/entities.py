"""The F1 score of the spans that a tagger marks."""

from typing import Any, ClassVar, Literal

import numpy as np
from attrs import field
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._config.options import FLAG, Ignored, Names, one_of
from streammetrics._engine.host_calls import reads_state
from streammetrics._formulas import agreement
from streammetrics.metrics.text.base import TextMetric
from streammetrics.metrics.text.tags import CLOSES, OPENS, TYPE_SHIFT, Tagged, TagReader

_AVERAGES = one_of("micro", "macro", "weighted")
_MOST_ROWS = 512
"""When more rows of counts than this have gathered, those of one type are added up."""


@configured
class EntityF1Score(TextMetric):
    """The F1 score of named entities or other tagged spans, as seqeval computes it.

    F1 = 2 * correct / (true + predicted entities). A predicted entity is correct if a true one has
    the same type, start and end. A sample is a sentence: a row of BIO tags such as "B-PER", "I-PER"
    and "O". Rows may be ragged or padded, and a flat list is one sentence. `sample_weight` has a
    weight for each sentence, or else a 0 or 1 for each position.

    Args:
        class_names: The tag of each class id. With it, both arguments may hold ids, and `y_pred`
            may hold a row of scores for each position.
        average: `"micro"` pools all entities. `"macro"` averages the F1 of each type that has
            occurred, and `"weighted"` weights that by the type's true entities.
        strict: Whether an entity must begin with a B- tag (IOB2). By default an I- tag that
            continues nothing begins one too, and the E- and S- tags of IOBES are understood.
        ignore_class: A true id or tag, or a list of them, whose positions are dropped before the
            spans are found, such as the -100 of padding and of subwords.

    Returns:
        A float from 0 to 1.

    Example:
        >>> true, predicted = [["B-PER", "I-PER", "O", "B-LOC"]], [["B-PER", "I-LOC", "O", "B-LOC"]]
        >>> EntityF1Score()(true, predicted), EntityF1Score(strict=True)(true, predicted)
        (0.4, 0.5)
    """

    direction = "max"
    result_range: ClassVar[tuple[float, float]] = 0, 1

    class_names: Names | None = None
    average: Literal["micro", "macro", "weighted"] = option(
        _AVERAGES, default="micro", kw_only=True
    )
    strict: bool = option(FLAG, default=False, kw_only=True)
    ignore_class: Ignored | None = field(default=None, kw_only=True)

    def _declare(self) -> None:
        super()._declare()
        self._reader = TagReader(self.class_names, self.ignore_class, self.strict)
        # Workers may meet different types, so each row of counts is kept beside its type's name.
        self.types = self.add_list(name="types")
        self.counts = self.add_list(name="counts")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in a batch of sentences. A refused batch changes nothing.

        Args:
            y_true: A row of true tags for each sentence, or with `class_names` a row of ids.
            y_pred: The predicted tags or ids, or with `class_names` a row of scores for each
                position.
            sample_weight: One number, a weight for each sentence, or a 0 or 1 for each position.
        """
        tagged = self._reader.read(y_true, y_pred, sample_weight)
        self.samples.add(np.count_nonzero(tagged.lengths))
        counts = _outcomes(tagged, self.strict)
        has_occurred = counts.any(axis=1)
        self.types.append(tagged.type_names.compress(has_occurred))
        self.counts.append(counts.compress(has_occurred, axis=0))
        if len(self.types) > _MOST_ROWS:
            types, counts = self._totals()
            self.types.reset()
            self.counts.reset()
            self.types.append(types)
            self.counts.append(counts)

    def _totals(self) -> tuple[ndarray, ndarray]:
        """Each type once, with its true positives, false positives and false negatives."""
        types, indices = np.unique(self.types.value, return_inverse=True)
        totals = np.zeros((len(types), 3))
        np.add.at(totals, indices, self.counts.value.reshape(-1, 3))
        return types, totals

    @reads_state
    def per_class(self) -> dict[str, float]:
        """The F1 score of each type of entity.

        Returns:
            A dict by the type's name, in alphabetical order. A type in `class_names` that has been
            neither true nor predicted has NaN.

        Example:
            >>> f1 = EntityF1Score()
            >>> f1.update_state([["B-PER", "O", "B-LOC"]], [["B-PER", "O", "O"]])
            >>> f1.per_class()
            {'LOC': 0.0, 'PER': 1.0}
        """
        scores = dict.fromkeys(self._reader.type_names.tolist(), np.nan)
        for name, counts in zip(*self._totals(), strict=True):
            if counts.any():
                scores[str(name)] = float(agreement.ratio(*agreement.f_beta(*counts)))
        return dict(sorted(scores.items()))

    def result(self) -> float:
        return agreement.averaged(agreement.f_beta, list(self._totals()[1].T), self.average, ())


def _outcomes(tagged: Tagged, strict: bool) -> ndarray:
    """A row of true positives, false positives and false negatives for each type."""
    codes, size = tagged.codes.ravel(), tagged.codes.shape[1]
    # A span is a run of tags that continue each other. Those of type 0 are no entities. The masked
    # codes differ if the types do, if the later tag opens a span, or if the earlier one closes it.
    is_start = np.empty(len(codes) + 1, bool)
    is_start[0] = is_start[-1] = True
    np.not_equal(codes[1:] & ~CLOSES, codes[:-1] & ~OPENS, out=is_start[1:-1])
    sentence_ends = tagged.lengths.cumsum()
    is_start[sentence_ends] = is_start[size + sentence_ends] = True
    bounds = is_start.nonzero()[0]
    starts = bounds[:-1]
    firsts = codes[starts]
    types = (firsts >> TYPE_SHIFT) * (firsts & OPENS) if strict else firsts >> TYPE_SHIFT

    # A span is correct if the other row has one of the same length and type at the same start.
    # Subtracting `size` leads from either row to the other, since a negative index wraps around.
    width = len(tagged.type_names) + 1
    spans = np.zeros(len(codes), np.int64)
    spans[starts] = own = (bounds[1:] - starts) * width + types
    is_correct = spans[starts - size] == own

    is_true = starts < size
    weights = tagged.weights.repeat(tagged.lengths).take(starts, mode="wrap")
    # The columns are the false and the correct predicted spans, and then the same for true spans.
    table = np.bincount(4 * types + 2 * is_true + is_correct, weights, 4 * width).reshape(-1, 4)
    return table[1:].take([1, 0, 2], 1).astype(float, copy=False)
