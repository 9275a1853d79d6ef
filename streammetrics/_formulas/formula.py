"""A formula: a pure function of each sample, declared with the input that it takes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import attrs

from streammetrics._backends import Array, Backend, Shape
from streammetrics._inputs.errors import NO_ADVICE, Advice, InputError
from streammetrics._inputs.layout import WHOLE_ITEMS, Layout, labelled
from streammetrics._inputs.rules import Rule, class_ids
from streammetrics._inputs.spec import BatchSpec, length_of

EPSILON = 1e-7
# Keras clips in float32, where 1 - 1e-7 rounds to this. Every type uses it, so that all agree.
ALMOST_ONE = 1 - 2**-23

Function = Callable[..., Array]
Settings = Mapping[str, Any]
"""Checked options by name: the fields of a metric or loss, or the arguments of a function."""
BatchRules = Callable[[Settings, BatchSpec], Sequence[Rule]]
LayoutFor = Callable[[Layout, Settings, BatchSpec], Layout]

_LAYOUTS = {
    "elements": Layout(),
    "labels": Layout(compares_text=True),
    "vectors": Layout(True, True, min_classes=1),
    "class rows": Layout(True, True),
    "class ids": Layout(False, True),
    "id lists": Layout(False, True, min_classes=1),
    "items": WHOLE_ITEMS,
}


@attrs.frozen(eq=False)
class Formula:
    """A function of each sample, as the decorator `formula` declares and describes it."""

    compute: Function
    samples: str
    defaults: dict[str, object]
    labels: tuple[Rule, ...]
    scores: Callable[[Settings], Rule | None]
    types: str
    advice: Advice
    batch_rules: BatchRules | None
    layout_for: LayoutFor | None

    def __call__(self, *args: object, **options: object) -> Array:
        return self.compute(*args, **options)

    @property
    def averages_last_axis(self) -> bool:
        """Whether samples are elements, which a loss averages over the last axis."""
        return self.samples == "elements" and self.types != "any"

    def bind(self, settings: Settings, spec: BatchSpec) -> "BoundFormula":
        layout = labelled(_LAYOUTS[self.samples], settings)
        classes = length_of(spec.p.shape, layout.axis) if layout.pred_rows else 2
        given = {**self.defaults, **settings, "score_type": spec.p.type_name}
        options = tuple(_hashable(given[key]) for key in self.defaults)
        rules = [class_ids(classes)] if self.samples == "class ids" else list(self.labels)
        if (scores := self.scores(given)) is not None:
            rules.append(scores)
        if self.samples == "labels" and layout.names:
            rules += [class_ids(len(layout.names), argument) for argument in ("y_true", "y_pred")]
        if self.layout_for is not None and not spec.y.shape == spec.p.shape == (0,):
            layout = self.layout_for(layout, given, spec)
        if spec.is_empty:
            return BoundFormula(self, options, layout, (), ())
        if self.batch_rules is not None:
            rules += self.batch_rules(given, spec)
        alpha = given.get("alpha")
        if isinstance(alpha, list | tuple) or settings.get("class_weight") is not None:
            layout.align(spec)  # A wrong axis is the better explanation of a wrong length.
        if isinstance(alpha, list | tuple) and len(alpha) != classes:
            problem = f"alpha must have one entry for each of y_pred's {classes} classes"
            raise InputError(f"{problem}; received {len(alpha)}")
        class_weight = _class_weight(settings.get("class_weight"), classes)
        return BoundFormula(self, options, layout, tuple(rules), class_weight)


def require_entry_per_column(option: str, settings: Settings, shape: Shape, axis: int) -> None:
    """Raise unless a list option has one entry for each column of predictions of this shape."""
    if (entries := len(settings[option])) != length_of(shape, axis):
        raise InputError(
            f"{option} must have one entry for each column of y_pred, along axis {axis}; "
            f"received {entries} beside shape {shape}"
        )


def _hashable(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _class_weight(
    given: Sequence[float] | dict[int, float] | None, classes: int
) -> tuple[float, ...]:
    """As in Keras' `fit`, a class that a dict leaves out has weight 1."""
    if isinstance(given, dict) and max(given, default=0) < classes:
        return tuple(given.get(label, 1.0) for label in range(classes))
    if given is not None and (isinstance(given, dict) or len(given) != classes):
        raise InputError(f"class_weight must fit the {classes} classes; received {given!r:.200}")
    return tuple(given or ())


class BoundFormula(NamedTuple):
    """A formula with its options set, for batches of one batch spec."""

    formula: Formula
    options: tuple[object, ...]
    layout: Layout
    rules: tuple[Rule, ...]
    class_weight: tuple[float, ...]

    def values(self, xp: Backend, y: Array, p: Array) -> Array:
        """Cast the arguments as the formula asks, and compute its value for each sample."""
        formula, has_ids = self.formula, self.formula.samples == "class ids"
        if has_ids:
            y = xp.ids(y, xp.length(p, -1))
        if formula.types != "any":
            is_narrow = formula.types != "float64" and p.dtype == xp.float32
            if is_narrow and not has_ids and y.dtype != xp.float32:
                is_narrow = formula.types == "small labels" and not xp.is_float(y)
            dtype = xp.float32 if is_narrow else xp.widest(p)
            y, p = y if has_ids else xp.cast(y, dtype), xp.cast(p, dtype)
        return formula.compute(xp, y, p, *self.options)

    def weights(self, xp: Backend, y: Array, like: Array) -> Array | None:
        """The weight of each sample's class."""
        if not self.class_weight:
            return None
        if self.formula.samples == "elements":
            y = xp.floats(y) > 0.5
        elif self.layout.true_rows:
            y = xp.row_argmax(y)
        return xp.take(self.class_weight, xp.ids(y, len(self.class_weight)), like.dtype)


FORMULAS: dict[str, Formula] = {}
"""By the name of the public function that runs it."""


def formula(
    samples: Literal[
        "elements", "labels", "vectors", "class rows", "class ids", "id lists", "items"
    ],
    *,
    labels: tuple[Rule, ...] = (),
    scores: Rule | Callable[[Settings], Rule] | None = None,
    types: Literal["common", "small labels", "float64", "any"] = "common",
    advice: Advice = NO_ADVICE,
    batch_rules: BatchRules | None = None,
    layout_for: LayoutFor | None = None,
) -> Callable[[Function], Formula]:
    """Declare `compute(xp, y, p, **options)`, which gives one value per sample.

    It must not branch on values or name a library, so that every backend can run it.

    Args:
        samples: What one sample is. Rows and vectors lie along the last axis. An item keeps all
            axes but the first.
        labels: The rules for `y_true`.
        scores: The rule for `y_pred` unless `from_logits` is set, or a function that picks one.
        types: `"common"` casts both to float32 if both are, and otherwise to float64. With
            `"small labels"`, integer labels do not force float64. `"float64"` is for terms that
            cancel, and `"any"` casts nothing.
        advice: Fixes for this formula's errors.
        batch_rules: Checks the shapes of a batch, and gives rules that depend on the options.
        layout_for: Changes the layout that `samples` names, where options or shapes call for it.
    """

    def rule_for(settings: Settings) -> Rule | None:
        if callable(scores):
            return scores(settings)
        return None if settings.get("from_logits") else scores

    def declare(compute: Function) -> Formula:
        options = list(inspect.signature(compute).parameters.values())[3:]
        defaults = {option.name: option.default for option in options}
        found = Formula(
            compute, samples, defaults, labels, rule_for, types, advice, batch_rules, layout_for
        )
        FORMULAS[compute.__name__] = found
        return found

    return declare
