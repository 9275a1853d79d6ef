"""What a metric tells the engine."""

from collections.abc import Callable
from typing import Any, NamedTuple

from streammetrics._backends import Backend
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.schema import Schema
from streammetrics._state.statistics import Statistic


class Measure(NamedTuple):
    """`function(samples, *options)` gives a block's statistic. Equal measures run only once."""

    function: Callable[..., Statistic]
    options: tuple[Any, ...] = ()
    finish: Callable[..., Statistic] | None = None
    """`finish(xp, statistic, *options)` of a whole batch, for what is not a sum over samples.

    The samples of such a measure know their `items`.
    """


class Recipe(NamedTuple):
    """How one metric takes in batches of one batch spec."""

    layout: Layout
    rules: tuple[Rule, ...]
    measure: Measure
    schema: Schema = Schema()
    share: Callable[[Backend, Statistic], Statistic] | None = None
    """From the statistic to an amount for each accumulator, unless it is that already."""


class InputMap(NamedTuple):
    """Where a member's arguments stand among the inputs of a call."""

    y: int = 0
    p: int = 1
    weights: int = 2
    values: int | None = None
    """For a member that a collection feeds by keyword, beside those labels."""
    averages: bool = False
    ignored: tuple[tuple[int, ...], tuple[str, ...]] = ((), ())
    """The labels that do not count towards the weight of such values, and the names of labels."""
