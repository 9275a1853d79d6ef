"""Reading: all that the shapes and types of a call decide, worked out once for its signature."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._engine import blocks
from streammetrics._engine.keywords import Weigher
from streammetrics._engine.recipe import InputMap, Measure, Recipe
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics._inputs.layout import Alignment
from streammetrics._inputs.rules import FINITE_WEIGHTS, Rule
from streammetrics._inputs.samples import Samples, all_weights, located
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec, spec_of
from streammetrics._state.accumulators import Status, StatusVariable
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable


class Streaming(Protocol):
    """A built-in metric, as the engine sees it."""

    _status: StatusVariable
    _accumulators: list[Variable]

    def _checked_recipe(self, spec: BatchSpec, settled: Schema) -> Recipe: ...
    def _blame(self, error: InputError) -> InputError: ...


Members = Sequence[tuple[Any, InputMap]]
"""Each is `Streaming`."""


class Part:
    """The members that line the same inputs up in the same way, and so share rules and measures."""

    def __init__(
        self, source: InputMap, alignment: Alignment, spec: BatchSpec, weigher: Weigher | None
    ) -> None:
        self.source, self.alignment, self.layout, self.weigher = (
            source,
            alignment,
            alignment.layout,
            weigher,
        )
        self.size, self.spec = math.prod(alignment.positions), spec
        self.is_large = self.size * alignment.width > 1 << 17
        self.is_plain = alignment.is_plain(spec)
        axes = [len(form.shape) for form in spec if form is not None]
        self.is_flat = (
            self.is_plain
            and set(axes) == {1}
            and not (self.layout.true_rows or self.layout.pred_rows)
        )
        self.rules: list[Rule] = []
        self.askers: dict[Rule, int] = {}
        """For each rule, the first member that has it."""
        self.measures: list[Measure] = []
        self.needs_items = False
        self.has_float_weights = spec.weights is not None and spec.weights.is_float

    def join(self, member: int, recipe: Recipe) -> int:
        """Add a member, and give the position of its measure."""
        for rule in (*[FINITE_WEIGHTS] * self.has_float_weights, *recipe.rules):
            if not any(known.implies(rule) for known in self.rules):
                self.rules = [known for known in self.rules if not rule.implies(known)] + [rule]
                self.askers[rule] = member
        if recipe.measure not in self.measures:
            self.measures.append(recipe.measure)
            self.needs_items |= recipe.measure.finish is not None
            self.is_plain &= not self.needs_items
        return self.measures.index(recipe.measure)

    def inputs(self, xp: Backend, inputs: Sequence[Any]) -> tuple[Any, Any, Any]:
        if self.weigher is None:
            return inputs[self.source.y], inputs[self.source.p], inputs[self.source.weights]
        values, weights = self.weigher(xp, inputs)
        return values, values, weights

    def arranged(self, xp: Backend, inputs: Sequence[Any]) -> list[Array]:
        """Labels, predictions, weights and items, each with the batch's positions as first axes."""
        alignment = self.alignment
        arranged = alignment.arrange(xp, *self.inputs(xp, inputs))
        items = None
        if self.needs_items:
            first_axis = (*alignment.positions[:1], *[1] * (len(alignment.positions) - 1))
            items = xp.constant(np.arange(math.prod(first_axis), dtype=np.int32), arranged.p)
            items = xp.broadcast_to(xp.reshape(items, first_axis), alignment.positions)
        return [arranged.y, arranged.p, all_weights(xp, alignment, arranged), items]

    def flat(self, xp: Backend, arrays: Sequence[Array]) -> list[Array]:
        y, p, weights, items = arrays
        layout = self.layout
        return [
            *layout.flat(xp, y, p),
            None if weights is None else xp.flat(weights, layout.by_entry),
            None if items is None else xp.flat(items, False),
        ]

    def places(self, runner: Any) -> list[blocks.Index]:
        """The blocks for a backend, or for a compiled loop."""
        if runner is NUMPY:
            return blocks.on_host(self.alignment, self.spec)
        return blocks.of_at_most(runner.block_elements, self.alignment)

    def whole(self, inputs: Sequence[Any]) -> list[Array]:
        """As `arranged` for NumPy, but only in the right order, and not in the right shape."""
        return (
            [*self.inputs(NUMPY, inputs), None] if self.is_plain else self.arranged(NUMPY, inputs)
        )

    def block(self, inputs: Sequence[Any]) -> list[Array]:
        """A whole NumPy batch, flat."""
        return self.whole(inputs) if self.is_flat else self.flat(NUMPY, self.whole(inputs))

    def check(self, xp: Backend, arrays: Sequence[Array]) -> None:
        """Raise `BrokenRule` for a flat block on the host."""
        Samples(xp, self.layout, arrays, self.size).check(self.rules)

    def measure(self, xp: Backend, arrays: Sequence[Array], is_checked: bool = False) -> Statistic:
        """Of a flat block: whether each rule holds, how many samples count, and each measure.

        On the host a broken rule raises, and a block in which nothing counts gives None.
        """
        samples = Samples(
            xp, self.layout, arrays, max(self.size, len(arrays[1])) if is_checked else self.size
        )
        if not samples.size:
            return None
        if self.layout.pred_rows and (len(self.measures) > 1 or self.is_large):
            samples.xp = xp.remembering()
        found = [() if is_checked else samples.check(self.rules), samples.count()]
        for function, options, _ in self.measures:
            found.append(function(samples, *options))
        return tuple(found)

    def finished(self, xp: Backend, statistic: Statistic) -> Statistic:
        if statistic is None or not self.needs_items:
            return statistic
        found = zip(self.measures, statistic[2:], strict=True)
        return *statistic[:2], *[m.finish(xp, x, *m.options) if m.finish else x for m, x in found]

    def error(self, members: Members, rule: Rule, inputs: Sequence[Any] | None) -> ValueError:
        """Located in `inputs`, if these are at hand on the host."""
        error = (
            rule.error()
            if inputs is None
            else located(rule, self.alignment, self.inputs(NUMPY, inputs))
        )
        return BadValues.complete(str(members[self.askers[rule]][0]._blame(error)))


class Plan:
    """Holds no metric and no values, so that clones can share it."""

    def __init__(
        self, xp: Backend, members: Members, inputs: Sequence[Any], settled: Sequence[Schema]
    ) -> None:
        self.xp = xp
        self.parts: list[Part] = []
        self.routes: list[tuple[int, int, int, Recipe]] = []
        """For each member that has a batch: its position, its part's, its measure's, its recipe."""
        self.schemas = list(settled)
        self.loop: Any = None
        # Values come last, because their weights depend on how the labels are read.
        for index in sorted(range(len(members)), key=lambda i: members[i][1].values is not None):
            metric, source = members[index]
            try:
                self._route(index, metric, source, inputs)
            except InputError as error:
                raise metric._blame(error) from None
        self.is_small = all(len(part.places(xp)) == 1 for part in self.parts)

    def _route(
        self, index: int, metric: Streaming, source: InputMap, inputs: Sequence[Any]
    ) -> None:
        xp, weigher = self.xp, None
        y, p, weights = inputs[source.y], inputs[source.p], inputs[source.weights]
        if source.values is not None:
            weigher = Weigher(xp, source, inputs, self._fit_for(source))
            p, weights = weigher(xp, inputs)
            y = p
        elif y is None or p is None:
            needed = "values are" if source.y == source.p else "y_true and y_pred are both"
            raise InputError(f"{needed} needed; received None")
        spec = spec_of(xp, y, p, weights)
        if spec.is_empty:
            return
        recipe = metric._checked_recipe(spec, self.schemas[index])
        alignment = recipe.layout.align(spec)
        self.schemas[index] = self.schemas[index].joined(recipe.schema)
        known = [(part.source, part.layout) for part in self.parts]
        if (source, alignment.layout) not in known:
            known.append((source, alignment.layout))
            self.parts.append(Part(source, alignment, spec, weigher))
        position = known.index((source, alignment.layout))
        self.routes.append((index, position, self.parts[position].join(index, recipe), recipe))

    def _fit_for(self, source: InputMap) -> Alignment | None:
        """How the labels beside a keyword's values are read."""
        fits = [x.alignment for x in self.parts if x.source[:3] == source[:3] and x.weigher is None]
        agreeing = [
            alignment for alignment in fits if source.ignored[0] and alignment.layout.ignored
        ]
        others = [
            alignment for alignment in fits if not (source.ignored[0] or alignment.layout.ignored)
        ]
        return next(iter(agreeing + others), None)

    def fold(self, members: Members, statistics: Sequence[Statistic]) -> None:
        """Add each part's statistic, if it has one, to its members' accumulators."""
        for index, position, measure, recipe in self.routes:
            metric, statistic = members[index][0], statistics[position]
            has_data = statistic is not None and bool(statistic[1])
            metric._status.add(Status(recipe.schema, has_data))
            if has_data:
                amounts = statistic[2 + measure]
                amounts = amounts if recipe.share is None else recipe.share(NUMPY, amounts)
                for accumulator, amount in zip(metric._accumulators, amounts, strict=True):
                    if amount is not None:
                        accumulator.add(amount)
