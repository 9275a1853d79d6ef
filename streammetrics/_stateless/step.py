"""Folding inside a JAX step: from packed values and a batch to the next packed values."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import Array, Shape
from streammetrics._backends.base import Bounds, Cells, both
from streammetrics._backends.jax import JAX as xp
from streammetrics._backends.jax import JointChecks
from streammetrics._engine.groups import ComputeGroup, Measured
from streammetrics._engine.plan import Plan
from streammetrics._engine.recipe import Measurable, Member
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.rules import FINITE_WEIGHTS
from streammetrics._inputs.samples import Samples
from streammetrics._inputs.schema import START_AGAIN, Schema, require_same_width
from streammetrics._state.statistics import Statistic
from streammetrics._state.variable import Variable
from streammetrics._stateless import packing
from streammetrics._stateless.packing import HEADER_SIZE, Header, Open, Sketched, Slots, Sums, split

_EXACT_IN_FLOAT32 = 1 << 24
_MOST_JOINT_CHECKS = 31
# Sums of larger weights, and of their products with squared errors, could overflow in float32.
_FLOAT32_WEIGHTS = FINITE_WEIGHTS._replace(
    expected="be finite (not NaN) and, since JAX sums in float32, within 1e20",
    fix="Scale the weights down, or enable jax_enable_x64.",
    bounds=Bounds(-1e20, 1e20),
)


class _Check(NamedTuple):
    holds: Array
    message: str


class _Change(NamedTuple):
    """What the entries of one variable gain or, where `is_replaced`, what they become."""

    amounts: Array
    is_replaced: bool | ndarray = False
    cells: Array | None = None
    """Which entries of a large table, if not all. A cell that repeats has one amount throughout."""


def updated(
    members: Sequence[Member], slots: Slots, values: Sequence[Array], inputs: Sequence[Array]
) -> list[Array]:
    """The values after a batch. If it breaks a rule, only their header changes."""
    # The values, not the metrics, know how the stream has been read.
    schemas = [Schema(choice=x.metric._status.schema.choice) for x in members]
    plan = Plan(xp, members, inputs, schemas)
    if not plan.groups:
        return list(values)
    can_grow = not any(map(xp.is_in_loop, values))

    def advance(values: Sequence[Array], inputs: Sequence[Array]) -> list[Array]:
        return _Step(plan, members, inputs, can_grow).after(slots, values)

    return list(xp.on_whole_arrays(advance, [xp.lib.asarray(x) for x in values], inputs))


class _Step:
    """One measured batch. Its dicts go by the `id` of a variable or a metric."""

    def __init__(
        self, plan: Plan, members: Sequence[Member], inputs: Sequence[Array], can_grow: bool
    ) -> None:
        self.can_grow = can_grow
        sizes = (math.prod(x.alignment.positions) * x.alignment.width for x in plan.groups)
        self.is_huge = max(sizes) > _EXACT_IN_FLOAT32
        self.checks: list[_Check] = []
        self.amounts: dict[int, Any] = {}
        self.schemas: dict[int, Schema] = {}
        found = [self._measured(group, members, inputs) for group in plan.groups]
        for assignment in plan.assignments:
            metric, measured = members[assignment.member].metric, found[assignment.group]
            amounts = assignment.amounts(xp, measured)
            self._assign(metric, amounts, assignment.recipe.schema, measured.counted)

    def _measured(
        self, group: ComputeGroup, members: Sequence[Member], inputs: Sequence[Array]
    ) -> Measured:
        """Measure the batch for one compute group, and note the checks of its rules."""
        if xp.widest(None) == xp.float32:
            rules = group.rules.items()
            group.rules = {_FLOAT32_WEIGHTS if x is FINITE_WEIGHTS else x: i for x, i in rules}
        joint = JointChecks()
        block = group.with_items(xp, group.arranged(xp, inputs)).flat(joint, group.layout)
        samples = Samples(xp, group.layout, block)
        y, p, weights = samples.y, samples.p, samples.weights
        joined = [rule for rule in group.rules if rule.provided is None][:_MOST_JOINT_CHECKS]
        for rule in joined:
            values = rule.values(xp, y, p, weights)
            counts = None if weights is None or values is weights else xp.nonzero(weights)
            joint.check_later(both(xp.broken(values, rule.bounds), counts))
        measured = group.scored(joint, group.measure(joint, block, is_checked=True))
        assert measured is not None  # A plan has no group for an empty batch.
        verdicts = dict(zip(joined, joint.verdicts(), strict=True))
        for rule in group.rules:
            holds = verdicts[rule] if rule in verdicts else rule.holds(xp, y, p, weights)
            self.checks.append(_Check(holds, str(group.error(rule, members))))
        return measured

    def _assign(
        self, metric: Measurable, amounts: Sequence[Statistic], schema: Schema, count: Array
    ) -> None:
        for variable, amount in zip(metric._accumulators, amounts, strict=True):
            if isinstance(amount, Cells) and packing.is_open(variable) and not schema.width:
                problem = "under jax.jit, the shapes alone must tell how many classes there are"
                raise metric._blame(InputError(problem, "Pass num_classes."))
            self.amounts[id(variable)] = amount
        self.amounts[id(metric._status)] = schema, count
        self.schemas[id(metric)] = schema

    def after(self, slots: Slots, values: Sequence[Array]) -> list[Array]:
        checks = [*self.checks, *self._schema_checks(slots.sums, values[0][0])]
        is_accepted = xp.full(True, None)
        for check in checks:
            is_accepted &= check.holds
        found = [self._next_sums(slots.sums, values[0], checks, is_accepted)]
        for slot, value in zip(slots.unsized, values[1:], strict=True):
            try:
                if id(slot.owner) not in self.schemas:
                    found.append(value)
                elif isinstance(slot, Open):
                    found.append(self._next_columns(slot, value, is_accepted))
                else:
                    found.append(self._next_words(slot, value, is_accepted))
            except InputError as error:
                raise slot.owner._blame(error) from None
        return found

    def _schema_checks(self, sums: Sums, high: Array) -> Iterator[_Check]:
        error = InputError("y_pred must keep its number of columns and their meaning", START_AGAIN)
        _, *statuses = split(high, sums.shapes[: 1 + len(sums.metrics)])
        for metric, status in zip(sums.metrics, statuses, strict=True):
            schema = self.schemas.get(id(metric), Schema())._replace(is_sequence=0)
            for place, wanted in enumerate(schema):
                if wanted:
                    holds = (status[place] == 0) | (status[place] == wanted)
                    yield _Check(holds, str(metric._blame(error)))

    def _next_sums(
        self, sums: Sums, value: Array, checks: Sequence[_Check], is_accepted: Array
    ) -> Array:
        left_out, code, copies = value[0, :HEADER_SIZE]
        for holds, message in reversed(checks):
            code = xp.where(holds, code, packing.code_of(message))
        header = Header(left_out + ~is_accepted, code, xp.maximum(copies, 1))
        others = self._changes(sums.variables, split(value, sums.shapes)[1:])
        changes = [_Change(xp.stack(header), is_replaced=True), *others]
        return self._changed(value, sums.shapes, changes, is_accepted, HEADER_SIZE)

    def _next_columns(self, slot: Open, value: Array, is_accepted: Array) -> Array:
        known, width = value.shape[1] // slot.per_column, self.schemas[id(slot.owner)].width or 1
        if known != width:
            self._require_growth(slot.owner, known, width)
            value = _widened(slot, value, width)
        shapes = slot.shapes(width)
        changes = list(self._changes(slot.variables, split(value, shapes)))
        return self._changed(value, shapes, changes, is_accepted)

    def _next_words(self, slot: Sketched, words: Array, is_accepted: Array) -> Array:
        scores, labels, weights = self.amounts[id(slot.sketch)]
        columns = math.prod(scores.shape[1:])
        if len(words) != Sketched.size_for(columns):
            if len(words) != Sketched.size_for(1):
                problem = f"y_pred must keep its number of columns; received {columns}"
                raise InputError(problem, START_AGAIN)
            self._require_growth(slot.owner, 1, columns)
            words = xp.lib.zeros(Sketched.size_for(columns), words.dtype).at[1].set(columns)
        weights = xp.where(is_accepted, 1.0 if weights is None else xp.wide(weights), 0)
        labels = False if labels is None else labels
        rows = [xp.broadcast_to(x, scores.shape) for x in (scores, labels, weights)]
        return xp.buffered(words, rows, Sketched.buffer_size(columns), Sketched.folded)

    def _require_growth(self, metric: Measurable, known: int, width: int) -> None:
        require_same_width(known if known > 1 else 0, width)
        if not self.can_grow:
            raise InputError(
                "the state of lax.scan cannot change its shape, and only a batch tells how many "
                "columns there are",
                f"Pass {getattr(metric, '_size_argument', 'num_classes')}={width}.",
            )

    def _changes(self, variables: Sequence[Variable], pairs: Sequence[Array]) -> Iterator[_Change]:
        for variable, (high, low) in zip(variables, pairs, strict=True):
            if (amount := self.amounts.get(id(variable))) is None:
                yield _Change(xp.zeros_like(high))
            elif isinstance(amount, Cells):
                yield _Change(xp.cell_totals(amount), cells=xp.ids(amount.places, high.size))
            else:
                yield _Change(variable.step(xp, high, low, amount), variable.is_replaced())

    def _changed(
        self,
        value: Array,
        shapes: Sequence[Shape],
        changes: Sequence[_Change],
        is_accepted: Array,
        always: int = 0,
    ) -> Array:
        """The first `always` entries change even if the batch is left out."""

        def advanced(old: Array) -> Array:
            is_taken = is_accepted | (np.arange(old.shape[1])[None] < always)
            return xp.where(is_taken, self._added(old, changes), old)

        if all(change.cells is None for change in changes):
            return advanced(value)
        places = split(np.arange(value.shape[1]), shapes)
        pieces = [
            own.ravel() if cells is None else own.ravel()[0] + cells.ravel()
            for own, (_, _, cells) in zip(places, changes, strict=True)
        ]
        entries = value.at[:, xp.concat(pieces, 0)]
        return entries.set(advanced(entries.get()))

    def _added(self, value: Array, changes: Sequence[_Change]) -> Array:
        def joined(arrays: Iterator[Array]) -> Array:
            return xp.concat([xp.cast(x.ravel(), value.dtype) for x in arrays], 0)

        new = joined(change.amounts for change in changes)
        high, error = _two_sum(value[0], new)
        if self.is_huge:
            error += joined(_rounded_off(change.amounts, value) for change in changes)
        high, low = _two_sum(high, value[1] + error)
        masks = [np.broadcast_to(is_replaced, x.shape).ravel() for x, is_replaced, _ in changes]
        pick = functools.partial(xp.where, np.concatenate(masks))
        return xp.stack([pick(new, high), pick(0, low)])


def _widened(slot: Open, value: Array, width: int) -> Array:
    """Pad the variables from one column to `width`."""
    pieces = []
    for piece, shape in zip(split(value, slot.shapes(1)), slot.shapes(width), strict=True):
        gaps = np.subtract((2, *shape), piece.shape)
        pieces.append(xp.lib.pad(piece, [(0, gap) for gap in gaps]).reshape(2, -1))
    return xp.concat(pieces, 1)


def _rounded_off(amounts: Array, like: Array) -> Array:
    """What counts lose when they become floats."""
    if xp.is_float(amounts):
        return xp.zeros_like(amounts)
    return amounts - amounts.astype(like.dtype).astype(amounts.dtype)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """A rounded sum, and exactly what the rounding took."""
    total = a + b
    b_part = total - a
    error = (a - (total - b_part)) + (b - b_part)
    return total, xp.where(xp.lib.isfinite(total), error, 0)
