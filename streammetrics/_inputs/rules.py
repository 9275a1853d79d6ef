"""What the values in a batch must be, and how to say that they are not."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._inputs.convert import MISSING_NAME
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.spec import ArraySpec

# How far a probability may stray outside [0, 1] through rounding.
ROUNDING = 1e-5
_LARGEST = float(np.finfo(np.float32).max)


class Rule(NamedTuple):
    """Bounds on an argument, or on a quantity `of(xp, y, p)` that is worked out for each sample."""

    argument: str
    expected: str
    fix: str
    bounds: Bounds
    of: Callable[[Backend, Array, Array], Array] | None = None
    found: str = "offending value{s} ({values})"
    provided: "Rule | None" = None
    """It applies only to a batch that keeps this other rule."""

    def values(self, xp: Backend, y: Array, p: Array, weights: Array | None) -> Array:
        if self.of is not None:
            return self.of(xp, y, p)
        return (
            weights if self.argument == "sample_weight" else y if self.argument == "y_true" else p
        )

    def holds(self, xp: Backend, y: Array, p: Array, weights: Array | None) -> Array | bool:
        """Whether all samples that count keep the rule: a bool, or on a device a tensor of one."""
        values = self.values(xp, y, p, weights)
        holds = xp.within(values, self.bounds, None if values is weights else weights)
        if self.provided is None or holds is True:
            return holds
        applies = self.provided.holds(xp, y, p, weights)
        return holds or not applies if isinstance(applies, bool) else holds | ~applies

    def implies(self, other: "Rule") -> bool:
        """Whether every batch that keeps this rule keeps the other, which then needs no check."""
        a, b = self.bounds, other.bounds
        if self.provided is not None or (self.argument, self.of) != (other.argument, other.of):
            return False
        is_stricter = a.whole >= b.whole and a.allows_nan <= b.allows_nan
        return is_stricter and b.low <= a.low and a.high <= b.high

    def error(self) -> InputError:
        """The error to raise if the values cannot be shown, as when they are on a device."""
        has_nan = self.bounds.allows_nan or self.of or "NaN" in self.expected
        problem = f"{self.argument} must {self.expected}{'' if has_nan else ', and not be NaN'}"
        if self._is_on_labels and self.bounds.whole:
            problem += " (it comes first, so check that the arguments are not swapped)"
        return InputError(problem, self.fix)

    @property
    def _is_on_labels(self) -> bool:
        return self.argument == "y_true" and self.of is None

    def _suggests_swap(self, offending: ndarray) -> bool:
        """Whether bad labels look like scores: fractions, or logits if soft labels are allowed."""
        if not self._is_on_labels or offending.dtype.kind != "f":
            return False
        fractions = offending[np.floor(offending) < offending]
        return bool(len(fractions) if self.bounds.whole else (fractions < 0).any())

    def located(self, values: ndarray, is_broken: ndarray) -> InputError:
        """Say how many values break the rule, which, and where the first is."""
        values, rule = np.broadcast_to(values, is_broken.shape), self
        if values.dtype.kind == "U":
            rule = self._replace(expected="hold names from class_names", fix="")
        elif self.argument in NOT_NAN and not self.bounds.allows_nan and self.of is None:
            is_nan = is_broken & np.isnan(values)
            rule, is_broken = (
                (NOT_NAN[self.argument], is_nan) if is_nan.any() else (self, is_broken)
            )
        if not (count := int(is_broken.sum())):
            return self.error()
        first = [int(index) for index in np.unravel_index(is_broken.argmax(), is_broken.shape)]
        distinct = np.unique(values[is_broken][:1000])
        listed = ", ".join(map(_shown, distinct[:5])) + (", ..." if len(distinct) > 5 else "")
        return InputError(
            f"{rule.argument} must {rule.expected}; received {count} "
            + rule.found.format(s="s" * (count != 1), values=listed)
            + f", the first at index {first[0] if len(first) == 1 else tuple(first)}",
            "swapped" if rule._suggests_swap(distinct) else rule.fix,
        )


def _shown(value: np.generic) -> str:
    if not isinstance(value, str):
        return str(value)
    return "a missing value" if value == MISSING_NAME else f"{str(value)!r:.60}"


class BrokenRule(Exception):
    """A block of samples broke the rule that is this exception's argument."""


def class_ids(classes: int, argument: str = "y_true") -> Rule:
    fix = "ids" if argument == "y_true" else "predicted_ids"
    expected = f"hold whole class ids from 0 to {classes - 1}"
    return Rule(argument, expected, fix, Bounds(0, classes - 1, whole=True))


_NAN_FIX = "Look for what produced it, or give those positions weight 0."
_UNIT = Bounds(-ROUNDING, 1 + ROUNDING)
_UNIT_OR_NAN = _UNIT._replace(allows_nan=True)

FINITE_WEIGHTS = Rule(
    "sample_weight",
    "be finite (not NaN, and within 3e38)",
    "Weight 0 leaves a sample out.",
    Bounds(-_LARGEST, _LARGEST),
)
NOT_NAN = {name: Rule(name, "not hold NaN", _NAN_FIX, Bounds()) for name in ("y_true", "y_pred")}
ANY_SCORES = NOT_NAN["y_pred"]
BINARY_LABELS = Rule("y_true", "hold only 0 and 1", "labels", Bounds(0, 1, whole=True))
SOFT_LABELS = Rule("y_true", "lie in [0, 1]", "labels", _UNIT_OR_NAN)
NOISY_LABELS = Rule("y_true", "lie within 0.5 of [0, 1]", "labels", Bounds(-0.5, 1.5, False, True))
PROBABILITIES = Rule("y_pred", "lie in [0, 1]", "logits", _UNIT)
PROBABILITIES_OR_NAN = Rule("y_pred", "lie in [0, 1]", "logits", _UNIT_OR_NAN)
EXACT_INTEGERS = Rule(
    "y_pred",
    "hold integers within 2^53, which float64 can tell apart",
    "Subtract the smallest, or pass their ranks.",
    Bounds(-(2**53), 2**53),
)


def rankable(scores: ArraySpec) -> Rule:
    return EXACT_INTEGERS if scores.type_name.endswith("int64") else ANY_SCORES


def _ones_in_row(xp: Backend, y: Array, p: Array) -> Array:
    return xp.row_count(y == 1)


def _positives_in_row(xp: Backend, y: Array, p: Array) -> Array:
    return xp.row_count(y > 0)


def _row_total(xp: Backend, y: Array, p: Array) -> Array:
    return xp.row_sum(xp.floats(y))


ONE_CLASS = Rule(
    "y_true",
    "mark one class per row",
    "multi_label",
    Bounds(0, 1),
    _ones_in_row,
    "row{s} with {values} ones",
)
SOME_CLASS = Rule(
    "y_true",
    "mark a class in each row",
    "no_label",
    Bounds(1, math.inf),
    _positives_in_row,
    "row{s} without a positive entry",
)
BEST_LABEL = (NOT_NAN["y_true"], ONE_CLASS, SOME_CLASS)
"""The rules for label rows whose largest entry names the class."""
ONE_HOT = (
    Rule(
        "y_true",
        "have one-hot rows, since it has the shape of the scores",
        "not_one_hot",
        Bounds(0, 1),
    ),
    ONE_CLASS,
    SOME_CLASS,
    Rule(
        "y_true",
        "have one-hot rows",
        "multi_label",
        Bounds(0.99, 1.01),
        _row_total,
        "row{s} with a sum of {values}",
    ),
)
"""The rules for one-hot labels, which keep class ids and multi-label rows from passing as such."""
ONE_HOT_BESIDE_IDS = (
    Rule(
        "y_true",
        "have one-hot rows, since y_pred holds class ids",
        "Pass class ids as labels, in the shape of y_pred.",
        Bounds(0, 1, whole=True),
    ),
    ONE_CLASS,
    SOME_CLASS,
)
"""Soft labels are refused here, because they cannot be told from scores that were passed first."""
