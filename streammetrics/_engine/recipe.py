"""What a metric tells the engine, and what the engine needs of it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from streammetrics._backends import Backend
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import Rule
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.accumulators import StatusVariable
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable


class PerItem(NamedTuple):
    """For a score of each item, such as an image, that is worked out from sums over its samples.

    An item may be larger than a block. So the measure only sums, with `samples.items` telling
    which item each sample belongs to, and the scores follow once the items are complete.
    """

    score: Callable[..., Statistic]
    """`score(xp, sums, *options)` gives the statistic of complete items."""
    most_items: int
    """How many items' sums to hold at a time."""
    has_item_axis: bool = True
    """False if the whole batch is a single item."""


class Measure(NamedTuple):
    """`function(samples, *options)` gives a block's statistic. Equal measures run only once."""

    function: Callable[..., Statistic]
    options: tuple[Hashable, ...] = ()
    per_item: PerItem | None = None


class Recipe(NamedTuple):
    """How one metric takes in batches of certain types, axes and row widths."""

    layout: Layout
    rules: tuple[Rule, ...]
    measure: Measure
    schema: Schema = Schema()
    share: Callable[[Backend, Any], Statistic] | None = None
    """Turns the statistic into one amount for each accumulator, if it is not that already."""


class InputMap(NamedTuple):
    """The positions of a metric's arguments in the list of inputs that the engine is given."""

    y: int = 0
    p: int = 1
    weights: int = 2

    def pick(self, inputs: Sequence[object]) -> tuple[object, object, object]:
        return inputs[self.y], inputs[self.p], inputs[self.weights]


class Keyword(NamedTuple):
    """A value that a collection is given by name, such as `loss=`, beside the labels."""

    position: int
    is_averaged: bool = False
    """Whether it is weighted by the samples that it stands for, as in a mean."""
    ignored: tuple[int, ...] = ()
    """The labels whose samples do not count towards that weight."""
    class_names: tuple[str, ...] = ()


class Measurable(Protocol):
    """A built-in metric."""

    _status: StatusVariable
    _pads_negative: bool
    """Whether a negative label marks padding, as in a ranked list."""

    @property
    def _accumulators(self) -> list[Variable]:
        """The variables that its `_state` hook made."""

    def _checked_recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        """What its `_recipe` hook gives, after the checks that all metrics share."""

    def _blame(self, error: InputError) -> InputError:
        """The same error, with this metric's name and its own advice in the message."""


class Member(NamedTuple):
    """One of the metrics that a call updates. A metric that is called alone is the only member."""

    metric: Measurable
    inputs: InputMap = InputMap()
    keyword: Keyword | None = None
    """Set if the metric takes a keyword's value. The labels then only give the value a weight."""
