"""Reading a tagger's labels and predictions, as text, ids or scores.

Each tag becomes one integer code. Its two lowest bits are `OPENS` and `CLOSES`, and the others
number its type of entity from 1. The code of "O" is 0.
"""

import functools
import operator
import re
import struct
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._config.options import Ignored, Names
from streammetrics._inputs.errors import InputError
from streammetrics.metrics.text.inputs import (
    MASKED,
    as_row,
    decoded,
    ignored_labels,
    is_missing,
    read_rows,
    read_weights,
    unpacked,
)

OPENS, CLOSES, TYPE_SHIFT = 1, 2, 2
_PREFIXES = {"B": OPENS, "I": 0, "E": CLOSES, "S": OPENS | CLOSES}
_STRICT_PREFIXES = {"B": OPENS, "I": 0}
# A bad label gets a code too, since it is an error only at a position that counts.
_IGNORED, _MASKED, _BAD = -1, -2, -3
_FURTHER_TAG = re.compile(r"\s(O(\s|$)|[BIES]-)")
"""Finds a sentence of tags that was never split, though a type's name may hold spaces."""
_ROWS_FIX = "Pass a list of tags for each sentence."
_NAMES_FIX = "Pass class_names, with the tag of each class id."


class Tagged(NamedTuple):
    """A batch of sentences, each with a length and a weight."""

    codes: ndarray
    """A row of true tags and a row of predicted ones, each with all sentences end to end."""
    lengths: ndarray
    weights: ndarray
    type_names: ndarray
    """In the order of their numbers. Some may not occur in this batch."""


class _Codes(dict[Any, int]):
    """The code of each label. With `prefixes`, an unknown text is parsed when it is looked up."""

    def __init__(self, known: dict[Any, int], prefixes: dict[str, int], type_names: list[str]):
        super().__init__(known)
        self.prefixes = prefixes
        self.type_numbers = {name: number for number, name in enumerate(type_names, 1)}

    def __missing__(self, label: Any) -> int:
        code = _BAD
        if isinstance(label, bytes):
            code = self[decoded(label)]
        elif isinstance(label, str) and self.prefixes:
            prefix, _, name = label.partition("-")
            if label == "O":
                code = 0
            elif prefix in self.prefixes and not _FURTHER_TAG.search(name):
                # The type of a bare "B" or "I" is called "_", as in seqeval.
                number = self.type_numbers.setdefault(name or "_", len(self.type_numbers) + 1)
                code = number << TYPE_SHIFT | self.prefixes[prefix]
        self[label] = code
        return code


class TagReader:
    """Knows what the labels of one metric mean."""

    def __init__(self, class_names: Names | None, ignore_class: Ignored | None, strict: bool):
        self.prefixes = _STRICT_PREFIXES if strict else _PREFIXES
        self.class_names = [] if class_names is None else list(class_names)
        ignored = dict.fromkeys(ignored_labels(ignore_class) - {MASKED}, _IGNORED)
        codes = _Codes(ignored, self.prefixes, [])
        for index, name in enumerate(self.class_names):
            codes[index] = codes[name] = _IGNORED if index in ignored else codes[name]
            if codes[name] == _BAD:
                raise self._bad_tag(name, "class_names")
        self.known = dict(codes)
        self.type_names = np.array(list(codes.type_numbers), str)
        self._met = self.known, self.type_names
        """The good labels and the types of all batches so far, which need not be parsed again."""

    def read(self, y_true: Any, y_pred: Any, sample_weight: Any) -> Tagged:
        """The positions that count."""
        is_one_sentence = _is_one_sentence(y_true)
        y_pred = self._without_scores(y_pred, is_one_sentence)
        if is_one_sentence:
            y_true, y_pred = [unpacked(y_true)], [unpacked(y_pred)]
            if isinstance(sample_weight, ndarray):
                sample_weight = sample_weight[None]
        position_weights = sample_weight if _is_per_position(sample_weight) else None
        read = self._read_ids if _are_ids(y_true, y_pred) else self._read_lists
        tagged, labels = read(y_true, y_pred, sample_weight if position_weights is None else None)
        true, predicted = codes = tagged.codes
        if position_weights is not None:
            true[~_are_counted(position_weights, tagged.lengths)] = _IGNORED
        if codes.min(initial=0) >= 0:
            return tagged

        counts = (true != _IGNORED) & (true != _MASKED) & (predicted != _MASKED)
        if (is_bad := (codes == _BAD) & counts).any():
            first = int(is_bad.argmax())
            raise self._bad_label(labels[first], "y_true" if first < len(true) else "y_pred")
        sentences = np.arange(len(tagged.lengths)).repeat(tagged.lengths)
        return tagged._replace(
            # A model may predict the ignored tag, which then marks no entity.
            codes=np.maximum(codes.compress(counts, 1), 0),
            lengths=np.bincount(sentences[counts], minlength=len(tagged.lengths)),
        )

    def _read_ids(self, true: ndarray, predicted: ndarray, weights: Any) -> tuple[Tagged, Any]:
        """What `_read_lists` gives, without a Python object for each position."""
        weights = read_weights(weights, len(true))
        ids = np.array([true, predicted]).compress(weights, 1).ravel()
        size = len(self.class_names)
        table = np.array([_BAD, *map(self.known.get, range(size)), _BAD])
        codes = table.take(ids + 1, mode="clip")
        for label, code in self.known.items():
            if code == _IGNORED and isinstance(label, int):
                codes[ids == label] = _IGNORED
        weights = weights.compress(weights)
        lengths = np.full(len(weights), true.shape[1])
        return Tagged(codes.reshape(2, -1), lengths, weights, self.type_names), ids

    def _read_lists(self, y_true: Any, y_pred: Any, weights: Any) -> tuple[Tagged, Any]:
        """All positions of the sentences whose weight is not 0, and the label behind each code."""
        true, predicted, weights = read_rows(unpacked(y_true), unpacked(y_pred), weights, _ROWS_FIX)
        lengths = list(map(len, true))
        if lengths != list(map(len, predicted)):
            pairs = zip(lengths, map(len, predicted), strict=True)
            one, other = next(pair for pair in pairs if pair[0] != pair[1])
            raise InputError(
                "y_true and y_pred must have as many positions in each sentence; "
                f"received {one} and {other}",
                "Pad both alike, and put the scores of the classes on the last axis.",
            )
        labels: list[Any] = functools.reduce(operator.iadd, true + predicted, [])
        try:
            codes, type_names = self._codes_of(labels)
        except TypeError:
            problem = "each position must hold one tag or id; received a list"
            raise InputError(problem, "Pass the argmax of one-hot labels.") from None
        return Tagged(codes.reshape(2, -1), np.array(lengths, int), weights, type_names), labels

    def _codes_of(self, labels: list[Any]) -> tuple[ndarray, ndarray]:
        """The code of each label, and the names of the types that the codes number."""
        met, type_names = self._met
        try:
            return _looked_up(met, labels), type_names
        except KeyError:
            prefixes = {} if self.class_names else self.prefixes
            lookup = _Codes(met | {MASKED: _MASKED}, prefixes, type_names.tolist())
        codes, type_names = _looked_up(lookup, labels), np.array(list(lookup.type_numbers), str)
        self._met = {label: code for label, code in lookup.items() if code != _BAD}, type_names
        return codes, type_names

    def _without_scores(self, y_pred: Any, is_one_sentence: bool) -> Any:
        """The predictions, with the best class in place of each row of scores."""
        is_ragged = isinstance(y_pred, list) or _is_column_of_objects(y_pred)
        if is_ragged and not is_one_sentence and ndarray in set(map(type, y_pred)):
            return [self._without_scores(row, True) for row in y_pred]
        if not isinstance(y_pred, ndarray):
            return y_pred
        if y_pred.dtype.kind not in "biuf" or y_pred.ndim != (2 if is_one_sentence else 3):
            return y_pred
        if not 0 < y_pred.shape[-1] == len(self.class_names):
            raise InputError(
                f"y_pred must have a score for each of the {len(self.class_names)} class_names on "
                f"its last axis; received shape {y_pred.shape}",
                _NAMES_FIX,
            )
        scores = np.asarray(y_pred)
        best = scores.argmax(-1)
        if (is_nan := np.isnan(scores)).any():
            best = np.where(is_nan.any(-1), np.nan, best)
        if hasattr(y_pred, "mask"):
            return np.ma.array(best, mask=np.ma.getmaskarray(y_pred).any(-1))
        return best

    def _bad_label(self, label: Any, argument: str) -> InputError:
        label = decoded(unpacked(label))
        if is_missing(label):
            return InputError(
                f"{argument} must not hold NaN or a missing value",
                "Give such positions weight 0, or the label ignore_class.",
            )
        if self.class_names:
            return InputError(
                f"{argument} must hold class_names or their ids from 0 to "
                f"{len(self.class_names) - 1}; received {label!r:.60}",
                "If such a label marks padding, pass it as ignore_class.",
            )
        if isinstance(label, str):
            return self._bad_tag(label, argument)
        return InputError(f"{argument} must hold tags as text; received {label!r:.60}", _NAMES_FIX)

    def _bad_tag(self, name: str, argument: str) -> InputError:
        if _FURTHER_TAG.search(name):
            return InputError(f"{argument} must hold single tags; received {name!r:.60}", _ROWS_FIX)
        listed = ", ".join(f"{prefix}-" for prefix in self.prefixes)
        return InputError(
            f"each tag in {argument} must be 'O' or begin with one of {listed}; "
            f"received {name!r:.60}",
            "If it marks padding, pass it as ignore_class. Tags that mark no spans need F1Score.",
        )


def _looked_up(codes: dict[Any, int], labels: list[Any]) -> ndarray:
    """On a plain dict, `itemgetter` and `struct` take half the time of `np.fromiter` and `map`."""
    if len(labels) < 2:  # `itemgetter` gives a tuple only for two keys or more.
        return np.array([codes[label] for label in labels], np.int64)
    packed = struct.Struct(f"{len(labels)}q").pack(*operator.itemgetter(*labels)(codes))
    return np.frombuffer(bytearray(packed), np.int64)


def _is_column_of_objects(values: Any) -> bool:
    return isinstance(values, ndarray) and values.dtype == object and values.ndim == 1


def _is_one_sentence(y_true: Any) -> bool:
    if isinstance(y_true, ndarray) and not _is_column_of_objects(y_true):
        return y_true.ndim == 1 and len(y_true) > 0
    if not isinstance(y_true, list | tuple | ndarray):
        return False
    first = next((item for item in y_true if not is_missing(item)), None)
    return isinstance(first, str | bytes | int)


def _are_ids(y_true: Any, y_pred: Any) -> bool:
    arrays = type(y_true) is ndarray and type(y_pred) is ndarray
    if not (arrays and y_true.dtype.kind == y_pred.dtype.kind == "i"):
        return False
    return bool(y_true.ndim == 2 and y_true.shape == y_pred.shape)


def _is_per_position(weights: Any) -> bool:
    if _is_column_of_objects(weights):
        return any(isinstance(row, ndarray) for row in weights)
    return isinstance(weights, ndarray) and weights.ndim == 2 and weights.shape[1] != 1


def _are_counted(weights: ndarray, lengths: ndarray) -> ndarray:
    """Whether each position has weight 1."""
    rows = [as_row(row, "sample_weight", index, "") for index, row in enumerate(weights)]
    if list(map(len, rows)) != lengths.tolist():
        raise InputError("sample_weight must have a weight for each sentence or for each position")
    flat = list(chain.from_iterable(rows))
    if others := [weight for weight in flat if weight not in (0, 1, MASKED)]:
        raise InputError(
            f"weights of single positions must be 0 or 1; received {others[0]!r:.60}",
            "An entity spans positions, so pass one weight for each sentence.",
        )
    return np.array([weight == 1 for weight in flat], bool)
