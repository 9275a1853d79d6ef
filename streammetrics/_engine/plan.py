"""A plan: all that follows from the types, axes and row widths of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._engine.groups import ComputeGroup, Measured
from streammetrics._engine.keywords import KeywordWeights
from streammetrics._engine.recipe import Member, Recipe
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Alignment
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import spec_of
from streammetrics._state.accumulators import Status
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable


class Targets(NamedTuple):
    """The variables of one member that a batch changes. None stands for one that was freed."""

    status: Variable | None
    """It holds the member's schema, and whether any sample has counted."""
    accumulators: Sequence[Variable | None]


def targets_of(members: Sequence[Member]) -> list[Targets]:
    return [Targets(x.metric._status, x.metric._accumulators) for x in members]


class Assignment(NamedTuple):
    """Which measure of which compute group gives a member its statistic. Each is an index."""

    member: int
    group: int
    measure: int
    recipe: Recipe
    statuses: tuple[Status, Status]
    """What a batch adds to the member's status: if no sample of it counts, and if some do."""

    def amounts(self, xp: Backend, measured: Measured) -> Sequence[Statistic]:
        """One for each of the member's accumulators. None leaves an accumulator as it is."""
        statistic, share = measured.statistics[self.measure], self.recipe.share
        return statistic if share is None else share(xp, statistic)  # type: ignore[return-value]


class Plan:
    """The members' recipes, joined into compute groups.

    It holds no metric and no values, so clones share it. It does not depend on the number of rows.

    Args:
        xp: The library of the inputs.
        members: The metrics to update.
        inputs: A batch. Only its shapes and types are used.
        schemas: What earlier batches have settled for each member.
    """

    def __init__(
        self,
        xp: Backend,
        members: Sequence[Member],
        inputs: Sequence[Array],
        schemas: Sequence[Schema],
    ) -> None:
        self.xp = xp
        self.groups: list[ComputeGroup] = []
        self.assignments: list[Assignment] = []
        self.schemas = list(schemas)
        """What is settled for each member once it has taken such a batch."""
        # Keywords come last, because their weights depend on how the others read the labels.
        for index in sorted(range(len(members)), key=lambda i: members[i].keyword is not None):
            try:
                self._add(index, members[index], inputs)
            except InputError as error:
                raise members[index].metric._blame(error) from None

    def _add(self, index: int, member: Member, inputs: Sequence[Array]) -> None:
        y, p, weights = member.inputs.pick(inputs)
        keyword_weights = None
        if member.keyword is not None:
            keyword_weights = KeywordWeights(
                self.xp, member.inputs, member.keyword, inputs, self._labels_beside(member)
            )
            p, weights = keyword_weights(self.xp, inputs)
            y = p
        elif y is None or p is None:
            takes_values = member.inputs.y == member.inputs.p
            needed = "values are" if takes_values else "y_true and y_pred are both"
            raise InputError(f"{needed} needed; received None")
        spec = spec_of(self.xp, y, p, weights)
        if spec.is_empty:
            return
        recipe = member.metric._checked_recipe(spec, self.schemas[index])
        alignment = recipe.layout.align(spec)
        self.schemas[index] = self.schemas[index].joined(recipe.schema)
        keys = [(x.input_map, x.keyword, x.layout, x.per_item) for x in self.groups]
        key = member.inputs, member.keyword, recipe.layout, recipe.measure.per_item
        if key not in keys:
            keys.append(key)
            self.groups.append(ComputeGroup(member, spec, alignment, keyword_weights))
        group = keys.index(key)
        measure = self.groups[group].add(index, recipe)
        statuses = Status(recipe.schema, False), Status(recipe.schema, True)
        self.assignments.append(Assignment(index, group, measure, recipe, statuses))

    def _labels_beside(self, member: Member) -> Alignment | None:
        """How a group that agrees with a keyword on ignoring labels lines those labels up."""
        ignores = bool(member.keyword and member.keyword.ignored)
        for group in self.groups:
            is_beside = group.input_map == member.inputs and group.keyword is None
            if is_beside and bool(group.layout.ignored) == ignores:
                return group.alignment
        return None

    @property
    def widths(self) -> frozenset[int]:
        """The lengths that it depends on: those of rows, and of the axes of whole items."""
        lengths: set[int] = set()
        for group in self.groups:
            lengths.add(group.alignment.width)
            if group.layout.whole_items:
                lengths.update(group.spec.y.shape[1:], group.spec.p.shape[1:])
        return frozenset(lengths)

    def fold(self, targets: Sequence[Targets], found: Sequence[Measured | None]) -> None:
        """Add what each compute group has found, if anything, to its members' variables."""
        for assignment in self.assignments:
            status, accumulators = targets[assignment.member]
            measured = found[assignment.group]
            has_data = measured is not None and bool(measured.counted)
            if status is not None:
                status.add(assignment.statuses[has_data])
            if measured is not None and has_data:
                amounts = assignment.amounts(NUMPY, measured)
                for accumulator, amount in zip(accumulators, amounts, strict=True):
                    if amount is not None and accumulator is not None:
                        accumulator.add(amount)
