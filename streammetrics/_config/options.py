"""What each configuration argument may be. An argument has one meaning in every class."""

import math
import numbers
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError

# What the arguments may be, for a user's type checker.
Average = Literal["micro", "macro", "weighted", "samples", "none"]
Reduction = Literal["sum_over_batch_size", "sum", "mean", "mean_with_sample_weight", "none", "auto"]
Multioutput = Literal["uniform_average", "raw_values"]
Numbers = Sequence[float] | ndarray
Names = Sequence[str] | ndarray
Ignored = int | str | Sequence[int | str]
ClassWeight = Numbers | Mapping[int, float]

T = TypeVar("T")

FLOAT_TYPES = ("float64", "float32", "float16", "bfloat16")


class Check(NamedTuple):
    """`convert` gives the value in built-in types, or raises TypeError or ValueError."""

    expected: str
    convert: Callable[[Any], Any]

    def apply(self, argument: str, value: object) -> Any:
        try:
            return self.convert(value)
        except (TypeError, ValueError, KeyError):
            raise InputError(
                f"{argument} must be {self.expected}; received {value!r:.200}"
            ) from None


def _where(expected: str, convert: Callable[[Any], T], is_valid: Callable[[T], object]) -> Check:
    def converted(value: object) -> object:
        if not is_valid(found := convert(value)):
            raise ValueError
        return found

    return Check(expected, converted)


def _integer(value: Any) -> int:
    if isinstance(value, bool):
        raise TypeError
    return int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not (isinstance(value, numbers.Real) or np.ndim(value) == 0):
        raise TypeError
    if isinstance(value, str) or not -math.inf < float(value) < math.inf:
        raise ValueError
    return float(value)


def _flag(value: Any) -> bool:
    return {False: False, True: True}[value]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError
    return str(value)


def _dtype(value: object) -> str:
    if isinstance(value, dict):  # A Keras dtype policy.
        value = value["config"]["name"]
    name = str(np.dtype(value) if isinstance(value, type) else getattr(value, "name", value))
    name = name.removeprefix("torch.").removeprefix("mixed_")
    if name in FLOAT_TYPES:
        return name
    if np.dtype(name).kind not in "iuf":
        raise TypeError
    # Keras writes an integer type into IoU configurations, whose results are fractions.
    return np.dtype(name).name if np.dtype(name).name in FLOAT_TYPES else "float64"


def integer_from(low: int) -> Check:
    return _where(f"an integer of at least {low}", _integer, lambda value: value >= low)


def one_of(*choices: str | None, **aliases: str) -> Check:
    spellings = {choice and choice.lower(): choice for choice in choices} | aliases
    return Check(
        "one of " + ", ".join(map(repr, choices)),
        lambda value: spellings[value.lower() if isinstance(value, str) else value],
    )


def optional(check: Check) -> Check:
    return Check(check.expected, lambda value: None if value is None else check.convert(value))


def list_of(check: Check, may_be_empty: bool = False) -> Check:
    def convert(values: Any) -> list[object]:
        if isinstance(values, str):
            raise TypeError
        items = as_numpy(values, "the list") if hasattr(values, "shape") else values
        return [check.convert(item) for item in items]

    if may_be_empty:
        return Check(f"a list, each item {check.expected}", convert)
    return _where(f"a non-empty list, each item {check.expected}", convert, len)


def one_or_list(check: Check, many: Check | None = None) -> Check:
    """Accept one value or a list. `many` checks a list; by default, `check` does item by item."""
    return Check(
        f"{check.expected}, or a non-empty list of them",
        lambda value: ((many or list_of(check)) if _is_many(value) else check).convert(value),
    )


def _is_many(value: Any) -> bool:
    if isinstance(value, (int, float)):  # `torch.compile` cannot trace `np.ndim`.
        return False
    return isinstance(value, (list, tuple, set, frozenset, range)) or np.ndim(value) > 0


def _label(value: object) -> int | str:
    return str(value) if isinstance(value, str) else _integer(value)


def _zero_division(value: Any) -> float:
    # A config that has been through a checkpoint holds NaN as text.
    if value == "nan" or value != value:
        return math.nan
    return {0: 0.0, 1: 1.0}[value]


def _by_class_id(value: Any, check: Check) -> dict[int, object]:
    """Check the entries of a dict or a pandas Series, and key them by class id."""
    # JSON turns the keys into text, and `value_counts()` of binary labels may give bools.
    ids = [int(key) if isinstance(key, str | bool | np.bool_) else key for key, _ in value.items()]
    entries = [check.convert(x) for _, x in value.items()]
    found = dict(zip(map(integer_from(0).convert, ids), entries, strict=True))
    if len(found) != len(ids):
        raise ValueError
    return found


def _class_weight(value: object) -> object:
    if hasattr(value, "items"):
        return _by_class_id(value, NOT_NEGATIVE)
    return list_of(NOT_NEGATIVE).convert(value)


def per_class(check: Check, may_be_named: bool = False) -> Check:
    """A list with an entry for each class or label. A dict or Series is ordered by its ids.

    With `may_be_named`, a Series whose index is text, such as the column names of multi-label data,
    keeps its order.
    """

    def convert(value: object) -> object:
        if hasattr(value, "items") and not (may_be_named and _has_text_index(value)):
            by_id = _by_class_id(value, check)
            value = [by_id[label] for label in range(len(by_id))]
        return list_of(check).convert(value)

    return Check(f"{list_of(check).expected}, or a dict or Series of them by class id", convert)


def _has_text_index(value: object) -> bool:
    return hasattr(value, "index") and all(isinstance(key, str) for key in value.index)


def _pos_weight(value: object) -> object:
    found = one_or_list(NOT_NEGATIVE, per_class(NOT_NEGATIVE, may_be_named=True)).convert(value)
    # PyTorch's users write the weight of a single label as a list of one.
    return found[0] if isinstance(found, list) and len(found) == 1 else found


INTEGER = Check("an integer", _integer)
NUMBER = Check("a finite number", _number)
FLAG = Check("True or False", _flag)
TEXT = Check("a string", _text)
FRACTION = _where("a number in [0, 1]", _number, lambda value: 0 <= value <= 1)
OPEN_FRACTION = _where("a number between 0 and 1", _number, lambda value: 0 < value < 1)
POSITIVE = _where("a number above 0", _number, lambda value: value > 0)
NOT_NEGATIVE = _where("a number of at least 0", _number, lambda value: value >= 0)
CLASS_BALANCE = one_or_list(NUMBER, per_class(NUMBER))
REDUCTIONS = ("sum_over_batch_size", "sum", "mean", "mean_with_sample_weight", "none", None)

CHECKS = {
    "alpha": NUMBER,
    "apply_class_balancing": FLAG,
    "average": one_of(None, "none", "micro", "macro", "weighted", "samples"),
    "axis": INTEGER,
    "beta": NUMBER,
    "class_aggregation": one_of(None, "uniform_average", "variance_weighted_average"),
    "class_id": integer_from(0),
    "class_names": _where(
        "a list of distinct names",
        list_of(Check("", str)).convert,
        lambda names: len(set(names)) == len(names),
    ),
    "class_weight": Check(
        "a list of weights, or a dict or Series of them by class id", _class_weight
    ),
    "confidence": OPEN_FRACTION,
    "curve": one_of("ROC", "PR", "PRGAIN"),
    "delta": POSITIVE,
    "dtype": optional(Check("None or a float type such as 'float32'", _dtype)),
    "from_logits": FLAG,
    "from_sorted_ids": FLAG,
    "gamma": NOT_NEGATIVE,
    "ignore_class": optional(one_or_list(Check("a class id or name", _label))),
    "k": integer_from(1),
    "label_smoothing": FRACTION,
    "label_weights": per_class(NOT_NEGATIVE, may_be_named=True),
    "margin": NUMBER,
    "multi_label": FLAG,
    "multioutput": one_of("uniform_average", "raw_values"),
    "name": optional(TEXT),
    "num_bins": integer_from(1),
    "num_classes": integer_from(1),
    "num_labels": integer_from(1),
    "num_outputs": integer_from(1),
    "num_regressors": integer_from(0),
    "num_thresholds": integer_from(1),
    "per_image": FLAG,
    "pos_weight": optional(Check("a number of at least 0, or a list of them", _pos_weight)),
    "q": OPEN_FRACTION,
    "quantile": one_or_list(FRACTION),
    "reduction": one_of(*REDUCTIONS, auto="sum_over_batch_size"),
    "remove_diagonal": FLAG,
    "sparse_y_pred": FLAG,
    "sparse_y_true": FLAG,
    "summation_method": one_of("interpolation", "minoring", "majoring"),
    "target_class_ids": list_of(integer_from(0)),
    "threshold": NUMBER,
    "thresholds": one_or_list(NUMBER),
    "top_k": integer_from(1),
    "zero_division": Check("0, 1 or NaN", _zero_division),
}
_OF_FUNCTIONS = CHECKS | {"alpha": CLASS_BALANCE, "axis": optional(one_or_list(INTEGER))}


def checked(options: Mapping[str, object]) -> dict[str, Any]:
    """Check and convert the options of a loss or metric function."""
    return {
        key: _OF_FUNCTIONS[key].apply(key, value) for key, value in options.items() if key in CHECKS
    }
