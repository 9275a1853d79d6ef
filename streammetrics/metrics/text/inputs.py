"""From the arguments of `update_state` to checked lists of texts, or of rows of tokens."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._inputs.convert import MISSING_NAME, as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.rules import FINITE_WEIGHTS

MASKED = object()
"""Stands in a list for an entry that a NumPy mask hides."""
BLOCK_CHARACTERS = 1 << 16
"""A batch is scored in blocks of about this much text, so that its size does not cost memory."""


class Texts(NamedTuple):
    """Samples that each have one hypothesis, and one or more references."""

    hypotheses: list[str]
    references: list[str]
    """Those of all samples, end to end."""
    reference_counts: list[int]
    weights: ndarray

    def blocks(self) -> Iterator[Self]:
        """Runs of whole samples. A sample that is longer than a block is one by itself."""
        if 0 < sum(map(len, self.in_pairs())) <= BLOCK_CHARACTERS:
            yield self
            return
        start = first_reference = end_reference = size = 0
        for end, count in enumerate(self.reference_counts):
            references = self.references[end_reference : end_reference + count]
            own_size = (len(self.hypotheses[end]) + 1) * count + sum(map(len, references))
            if size and size + own_size > BLOCK_CHARACTERS:
                yield self._part(slice(start, end), slice(first_reference, end_reference))
                start, first_reference, size = end, end_reference, 0
            end_reference += count
            size += own_size
        if size:
            yield self._part(slice(start, None), slice(first_reference, None))

    def _part(self, samples: slice, references: slice) -> Self:
        return type(self)(
            self.hypotheses[samples],
            self.references[references],
            self.reference_counts[samples],
            self.weights[samples],
        )

    def in_pairs(self) -> list[str]:
        """The hypothesis of each reference, and then all the references."""
        if len(self.references) == len(self.hypotheses):
            return self.hypotheses + self.references
        repeated = map(repeat, self.hypotheses, self.reference_counts)
        return [*chain.from_iterable(repeated), *self.references]

    def best_references(self, scores: ndarray) -> ndarray | slice:
        """The index of each sample's first reference with the highest score."""
        if len(self.references) == len(self.hypotheses):
            return slice(None)
        counts = np.array(self.reference_counts)
        samples = np.repeat(np.arange(len(counts)), counts)
        best_first = np.lexsort((-scores, samples))
        return np.asarray(best_first[counts.cumsum() - counts])


class Rows(NamedTuple):
    """Samples that each have a true and a predicted row of tokens."""

    true: list[Sequence[Any]]
    predicted: list[Sequence[Any]]
    weights: ndarray


def read_texts(y_true: Any, y_pred: Any, sample_weight: Any) -> Texts:
    """The samples whose weight is not 0."""
    true, predicted = unpacked(y_true), unpacked(y_pred)
    if isinstance(predicted, str | bytes):
        true, predicted = [true], [predicted]
    weights = _weights_of_samples(true, predicted, sample_weight)
    if sample_weight is None and _are_plain_texts(true) and _are_plain_texts(predicted):
        return Texts(list(predicted), list(true), [1] * len(true), weights)

    kept, hypotheses, references = [], [], []
    for index in weights.nonzero()[0].tolist():
        given, hypothesis = _entries(true[index]), _entries(predicted[index])
        if _is_masked(given) or _is_masked(hypothesis):
            continue
        if len(hypothesis) != 1:
            raise InputError(
                f"y_pred must hold one text for each sample; received {hypothesis!r:.60} "
                f"at index {index}",
                "Decode token ids and join tokens first.",
            )
        kept.append(index)
        hypotheses += _texts(hypothesis, "y_pred", index)
        references.append(_texts(given, "y_true", index))
    counts = list(map(len, references))
    return Texts(hypotheses, list(chain.from_iterable(references)), counts, weights[kept])


def read_rows(true: Any, predicted: Any, sample_weight: Any, fix: str) -> Rows:
    """The samples whose weight is not 0, from arguments that have been `unpacked`."""
    weights = _weights_of_samples(true, predicted, sample_weight)
    if sample_weight is None and set(map(type, chain(true, predicted))) <= {list}:
        return Rows(list(true), list(predicted), weights)
    kept = weights.nonzero()[0].tolist()
    return Rows(
        [as_row(true[index], "y_true", index, fix) for index in kept],
        [as_row(predicted[index], "y_pred", index, fix) for index in kept],
        weights[kept],
    )


def read_weights(sample_weight: Any, samples: int) -> ndarray:
    """A finite weight for each sample."""
    if sample_weight is None:
        return np.ones(samples)
    weights = as_numpy(sample_weight, "sample_weight")
    if weights.dtype.kind == "U":
        raise InputError("sample_weight must hold numbers; received text")
    if weights.size != 1 and weights.shape not in ((samples,), (samples, 1)):
        raise InputError(
            f"sample_weight must be a scalar or have one weight for each of the {samples} samples; "
            f"received shape {weights.shape}"
        )
    if isinstance(sample_weight, ndarray) and hasattr(sample_weight, "mask"):
        weights = np.where(sample_weight.mask, 0, weights)
    weights = weights.astype(float).ravel()
    if not (is_finite := abs(weights) <= FINITE_WEIGHTS.bounds.high).all():
        raise FINITE_WEIGHTS.located(weights, ~is_finite)
    return np.broadcast_to(weights, samples)


def as_row(values: Any, argument: str, index: int, fix: str) -> Sequence[Any]:
    row = unpacked(values)
    if not isinstance(row, (list, tuple)):
        problem = f"{argument} must hold a row for each sample; received {shown(row)}"
        raise InputError(f"{problem} at index {index}", fix)
    return row


def unpacked(values: Any) -> Any:
    """An array as nested lists of Python values. Anything else stays as it is."""
    if not hasattr(values, "__array__"):
        return values
    if isinstance(values, ndarray) and hasattr(values, "mask"):
        masked: Any = MASKED
        return np.where(np.ma.getmaskarray(values), masked, np.asarray(values, object)).tolist()
    return np.asarray(values).tolist()


def ignored_labels(ignore_class: Any) -> set[Any]:
    """What marks a position that does not count."""
    return {MASKED, *(ignore_class if isinstance(ignore_class, list) else [ignore_class])} - {None}


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value == MISSING_NAME
    if isinstance(value, float):
        return value != value
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def decoded(value: Any) -> Any:
    """Bytes as text, since TensorFlow holds text that way."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"bytes must be UTF-8; received {value!r:.60}", "Decode them.") from None


def shown(value: Any) -> str:
    return "a missing value" if is_missing(value) else f"{value!r:.60}"


def _weights_of_samples(true: Any, predicted: Any, sample_weight: Any) -> ndarray:
    for argument, samples in (("y_true", true), ("y_pred", predicted)):
        if not isinstance(samples, (list, tuple)):
            raise InputError(
                f"{argument} must be a list, array or column of samples; received {shown(samples)}"
            )
    if len(true) != len(predicted):
        raise InputError(
            "y_true and y_pred must have the same number of samples; "
            f"received {len(true)} and {len(predicted)}",
            "The first axis of both counts samples.",
        )
    return read_weights(sample_weight, len(true))


def _are_plain_texts(samples: Sequence[Any]) -> bool:
    return set(map(type, samples)) <= {str} and MISSING_NAME not in samples


def _entries(sample: Any) -> Sequence[Any]:
    sample = unpacked(sample)
    return sample if isinstance(sample, (list, tuple)) else [sample]


def _is_masked(entries: Sequence[Any]) -> bool:
    return bool(entries) and all(entry is MASKED for entry in entries)


def _texts(entries: Sequence[Any], argument: str, index: int) -> list[str]:
    """Missing entries pad a row of references, but a sample must have at least one text."""
    texts = [decoded(unpacked(x)) for x in entries if not (x is MASKED or is_missing(x))]
    if not texts:
        raise InputError(
            f"{argument} must hold a text for each sample; received none at index {index}",
            "Give that sample weight 0, or pass '' if its text is empty.",
        )
    for text in texts:
        if not isinstance(text, str):
            raise InputError(
                f"{argument} must hold text; received {text!r:.60} at index {index}",
                "Decode token ids first.",
            )
    return texts
