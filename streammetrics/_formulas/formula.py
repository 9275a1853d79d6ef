"""What turns a pure function into something that can be run on a checked block."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Literal

import attrs
import numpy as np

from streammetrics._config.options import CHECKS, NUMBER, one_or_list
from streammetrics._core import ops
from streammetrics._core.batch import Block
from streammetrics._core.classes import true_class
from streammetrics._core.errors import NO_ADVICE, Advice, InputError
from streammetrics._core.layout import Layout
from streammetrics._core.libraries import Array
from streammetrics._core.rules import Rule
from streammetrics._core.sums import total

EPSILON = 1e-7
# Keras clips in float32, where 1 - 1e-7 rounds to this. Every type uses it, so that all agree.
ALMOST_ONE = 1 - 2**-23

Function = Callable[..., Array]


@attrs.frozen(eq=False)
class Measure:
    """A formula with its options set."""

    layout: Layout
    values: Callable[[Block], Array]
    """One value per sample of a block."""
    averages_last_axis: bool = False
    """Whether samples are elements, which a loss or a function averages over the last axis."""
    guarded_total: Callable[[Block], float] | None = None
    """The weighted sum of `values`, for those that could overflow on the way to it."""

    def totals(self, block: Block) -> tuple[float, float]:
        """The weighted sum of a block's values, and the sum of its weights."""
        weight = block.size if block.weights is None else total(block.weights)
        if self.guarded_total is None:
            return total(self.values(block), block.weights), weight
        return self.guarded_total(block), weight


@attrs.frozen(eq=False)
class Formula:
    _make: Callable[..., Measure]
    options: tuple[str, ...]
    advice: Advice = NO_ADVICE

    def bind(self, **options: Any) -> Measure:
        if "alpha" in options:  # The one option that may be a list, which cannot be hashed.
            alpha = one_or_list(NUMBER).apply("alpha", options["alpha"])
            options["alpha"] = tuple(alpha) if isinstance(alpha, list) else alpha
        try:
            return self._bind(**options)
        except TypeError:
            raise InputError(f"the options must be plain numbers; received {options}") from None

    @functools.lru_cache(maxsize=256, typed=True)  # noqa: B019
    def _bind(self, **options: Any) -> Measure:
        checked = {
            key: value if key == "alpha" else CHECKS[key].apply(key, value)
            for key, value in options.items()
        }
        return self._make(**checked)

    def bind_to(self, owner: Any) -> Measure:
        """Take the options from the fields of a metric or loss."""
        return self.bind(
            **{key: getattr(owner, key) for key in self.options if key in owner._checks}
        )


FORMULAS: dict[str, Formula] = {}
"""By the name of the public function that runs it."""


def measure(advice: Advice = NO_ADVICE) -> Callable[[Callable[..., Measure]], Formula]:
    """Declare a formula by the function that builds its `Measure` from its options."""

    def declare(make: Callable[..., Measure]) -> Formula:
        FORMULAS[make.__name__] = Formula(make, tuple(inspect.signature(make).parameters), advice)
        return FORMULAS[make.__name__]

    return declare


def formula(
    samples: Literal["elements", "vectors", "class rows", "class ids"],
    *,
    labels: Rule | None = None,
    scores: Rule | None = None,
    small_labels: bool = False,
    float64: bool = False,
    advice: Advice = NO_ADVICE,
) -> Callable[[Function], Formula]:
    """Declare `compute(xp, y_true, y_pred, **options)`, which gives one value per sample.

    Args:
        samples: What one sample is. Rows and vectors lie along the last axis.
        labels: The rule for `y_true`.
        scores: The rule for `y_pred`, unless the option `from_logits` is set.
        small_labels: Integer labels are so small that float32 holds them exactly.
        float64: Terms cancel, so float32 would not keep six digits of the result.
        advice: Fixes for this formula's errors.
    """
    has_rows, has_ids = samples != "elements", samples == "class ids"
    min_classes = 1 if samples == "vectors" else 2

    def declare(compute: Function) -> Formula:
        def make(axis: int = -1, ignore_class: int | None = None, **options: Any) -> Measure:
            rules = [labels, None if options.get("from_logits") else scores]
            step = _Evaluation(
                functools.partial(compute, **options) if options else compute,
                tuple(filter(None, rules)),
                has_ids,
                small_labels,
                float64,
            )
            if not has_rows:
                layout = Layout(False, False, axis, ignore_class, *(() if axis == -1 else (1,)))
            else:
                layout = Layout(not has_ids, True, axis, ignore_class, min_classes)
            return Measure(layout, step.run, not has_rows, step.total)

        own = tuple(inspect.signature(compute).parameters)[3:]
        FORMULAS[compute.__name__] = Formula(make, ("axis", "ignore_class", *own), advice)
        return FORMULAS[compute.__name__]

    return declare


@attrs.frozen(eq=False)
class _Evaluation:
    """Checks a block, brings it to one float type, and runs the function on it."""

    compute: Function
    rules: tuple[Rule, ...]
    has_ids: bool
    small_labels: bool
    float64: bool

    def total(self, block: Block) -> Any:
        return self.run(block, is_summed=True)

    def run(self, block: Block, is_summed: bool = False) -> Array:
        for rule in self.rules:
            block[rule]
        y, p, xp = block[true_class] if self.has_ids else block.y_true, block.y_pred, block.batch.xp
        if self.float64 or not (p.dtype is _FLOAT32 and (self.has_ids or y.dtype is _FLOAT32)):
            y, p = self._in_one_type(xp, y, p, block.batch.widest)
        if xp is not np:
            return self._on(xp, y, p, block.weights, is_summed)
        try:
            found = _without_overflow(self, np, y, p, block.weights, is_summed)
            if not (is_summed and math.isinf(found)):  # NumPy 2.0's `dot` overflows in silence.
                return found
        except FloatingPointError:
            pass
        with np.errstate(all="ignore"):
            y = y if self.has_ids else y.astype(float)
            return self._on(np, y, p.astype(float), block.weights, is_summed)

    def _on(self, xp: Any, y: Array, p: Array, weights: Array | None, is_summed: bool) -> Array:
        values = self.compute(xp, y, p)
        return total(values, weights) if is_summed else values

    def _in_one_type(self, xp: Any, y: Array, p: Array, widest: Any) -> tuple[Array, Array]:
        are_small = self.has_ids or (self.small_labels and not ops.is_float(y))
        is_narrow = not self.float64 and _is_narrow(xp, p) and (are_small or _is_narrow(xp, y))
        dtype = xp.float32 if is_narrow else widest
        return y if self.has_ids else ops.cast(y, dtype), ops.cast(p, dtype)


_without_overflow = np.errstate(all="ignore", over="raise")(_Evaluation._on)
_FLOAT32 = np.dtype(np.float32)


def _is_narrow(xp: Any, x: Array) -> bool:
    if xp is np:
        return bool(x.dtype == _FLOAT32)
    return ops.is_float(x) and xp.finfo(x.dtype).bits <= 32
