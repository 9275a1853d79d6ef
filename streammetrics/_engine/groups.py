"""Compute groups: metrics that check and measure a batch together."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._engine.keywords import KeywordWeights
from streammetrics._engine.recipe import Measure, Member, PerItem, Recipe
from streammetrics._inputs.errors import BadValues
from streammetrics._inputs.layout import Alignment
from streammetrics._inputs.rules import FINITE_WEIGHTS, Rule
from streammetrics._inputs.samples import Block, Samples, all_weights, located
from streammetrics._inputs.spec import BatchSpec
from streammetrics._state.statistics import Statistic

_LARGE_BLOCK = 1 << 17


class Measured(NamedTuple):
    """What a compute group has found in some samples."""

    verdicts: tuple[Array, ...]
    """Whether each rule holds. It is empty on the host, where a broken rule raises at once."""
    counted: Array
    """The number of samples whose weight is not 0."""
    statistics: tuple[Statistic, ...]
    """One for each measure."""


class ComputeGroup:
    """Members that line the same inputs up in the same way, and so share rules and measures."""

    def __init__(
        self,
        first: Member,
        spec: BatchSpec,
        alignment: Alignment,
        keyword_weights: KeywordWeights | None,
    ) -> None:
        self.input_map, self.keyword = first.inputs, first.keyword
        self.keyword_weights = keyword_weights
        self.spec, self.alignment, self.layout = spec, alignment, alignment.layout
        self.is_plain = alignment.is_plain(spec)
        """Whether the inputs need no arranging: no axis to move, no mask and no text."""
        self.rules: dict[Rule, int] = {}
        """Each rule, with the index of the member that an error names."""
        self.measures: list[Measure] = []
        self.per_item: PerItem | None = None

    def add(self, index: int, recipe: Recipe) -> int:
        """Take in the recipe of the member at `index`, and return the index of its measure."""
        has_float_weights = self.spec.weights is not None and self.spec.weights.is_float
        for rule in (FINITE_WEIGHTS, *recipe.rules) if has_float_weights else recipe.rules:
            if not any(known.implies(rule) for known in self.rules):
                self.rules = {x: owner for x, owner in self.rules.items() if not rule.implies(x)}
                self.rules[rule] = index
        if recipe.measure not in self.measures:
            self.measures.append(recipe.measure)
        if recipe.measure.per_item is not None:
            self.per_item, self.is_plain = recipe.measure.per_item, False
        return self.measures.index(recipe.measure)

    def arguments(self, xp: Backend, inputs: Sequence[Array]) -> tuple[Array, Array, Array]:
        """Its labels, predictions and weights. A keyword's values serve as both of the first."""
        if self.keyword_weights is None:
            y, p, weights = self.input_map
            return inputs[y], inputs[p], inputs[weights]
        values, their_weights = self.keyword_weights(xp, inputs)
        return values, values, their_weights

    def arranged(self, xp: Backend, inputs: Sequence[Array]) -> Block:
        """A whole batch, with any class axis last and all masks taken into the weights."""
        arranged = self.alignment.arrange(xp, *self.arguments(xp, inputs))
        return Block(arranged.y, arranged.p, all_weights(xp, self.layout, arranged))

    def with_items(self, xp: Backend, block: Block) -> Block:
        """Number the items of an arranged block, if the measures want that."""
        if self.per_item is None:
            return block
        positions = self.layout.positions(block.p)
        count = positions[0] if positions and self.per_item.has_item_axis else 1
        items = xp.constant(np.arange(count, dtype=np.int32), block.p)
        items = xp.reshape(items, (count, *[1] * len(positions[1:])) if positions else ())
        return block._replace(items=xp.broadcast_to(items, positions), item_count=count)

    def measure(self, xp: Backend, block: Block, is_checked: bool = False) -> Measured | None:
        """Check and measure a flat block. On the host, a broken rule raises `BrokenRule`.

        Returns None if no sample of the block counts.
        """
        samples = Samples(xp, self.layout, block)
        if not samples.size:
            return None
        if self.layout.pred_rows and (
            len(self.measures) > 1 or math.prod(samples.p.shape) > _LARGE_BLOCK
        ):
            samples.xp = xp.remembering()  # Rules and measures then share each row's argmax.
        verdicts = () if is_checked else samples.check(self.rules)
        found = [function(samples, *options) for function, options, _ in self.measures]
        return Measured(verdicts, samples.count(), tuple(found))

    def scored(self, xp: Backend, measured: Measured | None) -> Measured | None:
        """Turn the sums of complete items into their scores. Other statistics stay as they are."""
        if measured is None or self.per_item is None:
            return measured
        pairs = zip(self.measures, measured.statistics, strict=True)
        found = (x.per_item.score(xp, sums, *x.options) for x, sums in pairs if x.per_item)
        return measured._replace(statistics=tuple(found))

    def error(
        self, rule: Rule, members: Sequence[Member], inputs: Sequence[Array] | None = None
    ) -> BadValues:
        """The error for a broken rule. Given the NumPy inputs, it says which values break it."""
        if inputs is None:
            error = rule.error()
        else:
            error = located(rule, self.alignment, self.arguments(NUMPY, inputs))
        return BadValues.complete(str(members[self.rules[rule]].metric._blame(error)))
