"""What the values in a batch must be, and how to say that they are not."""

import math
from typing import Any

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._core import ops
from streammetrics._core.batch import Block
from streammetrics._core.convert import readable, to_host, widened
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, is_traced, namespace

# How far a probability may stray outside [0, 1] through rounding.
ROUNDING = 1e-5


@attrs.define(eq=False)  # `torch.compile` cannot build a frozen one.
class Rule:
    """Bounds on one argument. As a step, it checks that argument of a block."""

    argument: str
    expected: str
    fix: str
    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    allows_nan: bool = False
    unless: Any = None
    """A stricter step. If another metric has run it on the block, this rule holds too."""

    def __call__(self, block: Block) -> None:
        if self.unless is None or self.unless not in block:
            self.enforce(getattr(block, self.argument))

    def enforce(self, values: Array) -> None:
        """Raise `BrokenRule` unless the values comply, or cannot be read."""
        if type(values) is not ndarray:
            if is_traced(values):
                return
            if type(values := readable(values)) is not ndarray:
                if not self._bounds_hold(values):
                    self._look_closely(values)
                return
        if not values.size:  # Every sample of a column may have weight 0.
            return
        if self.low > -math.inf:
            in_bounds = ops.is_between_zero_and(values, self.high)
        else:
            in_bounds = ops.largest(values) <= self.high
        if not in_bounds or (self.whole and values.dtype.kind == "f" and _fractions(values)):
            self._look_closely(values)

    def _look_closely(self, values: Array) -> None:
        xp = namespace(values)
        if not self.allows_nan and ops.is_float(values) and xp.any(xp.isnan(values)):
            raise BrokenRule(NOT_NAN[self.argument])
        if xp.any(self.broken_by(values)):
            raise BrokenRule(self)

    def _bounds_hold(self, tensor: Array) -> bool:
        xp = namespace(tensor)
        if tensor.dtype == xp.bool or 0 in tensor.shape:
            return True
        if self.whole and ops.is_float(tensor):
            return False
        return (self.low == -math.inf or float(xp.min(tensor)) >= self.low) and (
            (self.high == math.inf and self.low > -math.inf) or float(xp.max(tensor)) <= self.high
        )

    def broken_by(self, values: Array) -> Array:
        xp = namespace(values)
        if not ops.is_float(values):
            values = ops.cast(values, np.float64 if xp is np else xp.float32)
        broken = (values < self.low) | (values > self.high)
        if self.whole:
            broken = broken | (xp.floor(values) < values)
        return broken if self.allows_nan else broken | xp.isnan(values)


def _fractions(values: ndarray) -> int:
    return int(np.count_nonzero(np.floor(values) != values))


class BrokenRule(InputError):
    """Raised from one block, and then located in the whole batch."""

    def __init__(self, rule: Rule) -> None:
        super().__init__(f"{_public(rule.argument)} must {rule.expected}", rule.fix)
        self.rule = rule

    def locate(self, values: Array, is_counted: Any = True) -> InputError:
        """Say how many of the counted values break the rule, which, and where the first is."""
        values = widened(to_host(values))
        broken = self.rule.broken_by(values) & is_counted
        if not broken.any():
            return InputError(self.problem, self.fix)
        values = np.broadcast_to(values, broken.shape)
        first = [int(index) for index in np.unravel_index(broken.argmax(), broken.shape)]
        found = np.unique(values[broken][:1000])
        listed = ", ".join(map(str, found[:5])) + (", ..." if len(found) > 5 else "")
        count = int(broken.sum())
        return InputError(
            f"{self.problem}; received {count} offending value{'s' * (count != 1)} ({listed}), "
            f"the first at index {first[0] if len(first) == 1 else tuple(first)}",
            self.fix,
        )


def _public(argument: str) -> str:
    return "sample_weight" if argument == "weights" else argument


_NAN_FIX = "Look for what produced it, or give those positions weight 0."
_LARGEST = float(np.finfo(np.float32).max)
FINITE_WEIGHTS = Rule(
    "weights",
    "be finite (not NaN, and within 3e38)",
    "Weight 0 leaves a sample out.",
    -_LARGEST,
    _LARGEST,
)
NOT_NAN = {
    "y_true": Rule("y_true", "not hold NaN", _NAN_FIX),
    "y_pred": Rule("y_pred", "not hold NaN", _NAN_FIX),
    "weights": FINITE_WEIGHTS,
}
BINARY_LABELS = Rule("y_true", "hold only 0 and 1", "labels", 0, 1, whole=True)
PROBABILITIES = Rule("y_pred", "lie in [0, 1]", "logits", -ROUNDING, 1 + ROUNDING)
PROBABILITIES_OR_NAN = attrs.evolve(PROBABILITIES, allows_nan=True, unless=PROBABILITIES)
NOT_NEGATIVE = Rule("y_pred", "not be negative", "logits", -ROUNDING, allows_nan=True)


def positives(block: Block) -> Array:
    """Checked binary labels, as bools."""
    y = block.y_true
    if type(y) is not ndarray:
        BINARY_LABELS.enforce(y)
        return ops.cast(y, namespace(y).bool)
    if y.dtype.kind == "b":
        return y
    if y.dtype.kind != "f":
        BINARY_LABELS.enforce(y)
        return y.astype(bool)
    is_positive = y == 1
    if np.count_nonzero(y != is_positive):
        BINARY_LABELS.enforce(y)
    return is_positive


SOFT_LABELS = Rule(
    "y_true", "lie in [0, 1]", "labels", -ROUNDING, 1 + ROUNDING, allows_nan=True, unless=positives
)
