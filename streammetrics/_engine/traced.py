"""Folding inside a JAX step: from packed values and a batch to the next packed values."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streammetrics._backends import Array
from streammetrics._backends.base import Cells
from streammetrics._backends.jax import JAX as xp
from streammetrics._engine import packing
from streammetrics._engine.packing import HEADER, Open, Sketched, Slot, Sums, shape_for
from streammetrics._engine.plan import Members, Plan
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.reading import START_AGAIN, Reading, require_same_width
from streammetrics._state.sketch import Rows
from streammetrics._state.variable import Variable

Pair = tuple[Array, Array]


def updated(
    members: Members, slots: Sequence[Slot], values: Sequence[Array], inputs: Sequence[Any]
) -> list[Array]:
    metrics = [metric for metric, _ in members]
    plan = Plan(
        xp, members, inputs, [Reading(choice=x._reading.raw.reading.choice) for x in metrics]
    )
    if not plan.parts:
        return list(values)
    step = functools.partial(_step, plan, members, slots, any(map(xp.is_in_loop, values)))
    return list(xp.on_whole_arrays(step, [xp.lib.asarray(x) for x in values], inputs))


def _step(
    plan: Plan, members: Members, slots: Sequence[Slot], is_in_loop: bool, values: Any, inputs: Any
) -> list[Array]:
    found, checks = [], []
    for part in plan.parts:
        statistic = part.finished(xp, part.measure(xp, part.flat(xp, part.arranged(xp, inputs))))
        errors = (str(part.error(members, rule, None)) for rule in part.rules)
        checks += zip(statistic[0], errors, strict=True)
        found.append(statistic)

    amounts: dict[int, Any] = {}
    widths: dict[int, int] = {}
    for index, position, measure, recipe in plan.routes:
        metric, statistic = members[index][0], found[position]
        own = statistic[2 + measure]
        own = own if recipe.share is None else recipe.share(xp, own)
        if any(isinstance(amount, Cells) for amount in own):
            problem = "under jax.jit, class ids do not tell how many classes there are"
            raise metric._blame(InputError(problem, "Pass num_classes."))
        amounts |= dict(zip(map(id, metric._accumulators), own, strict=True))
        amounts[id(metric._reading)] = recipe.reading, statistic[1]
        widths[id(metric)] = recipe.reading.width or 1

    sums, *others = slots
    assert isinstance(sums, Sums)
    checks += _reading_checks(sums, values[0][0], amounts)
    is_accepted = functools.reduce(
        xp.lib.logical_and, (holds for holds, _ in checks), xp.full(True, None)
    )
    is_huge = max(part.size * part.fit.width for part in plan.parts) > 1 << 24
    outputs = [_next_sums(sums, values[0], amounts, checks, is_accepted, is_huge)]
    for slot, value in zip(others, values[1:], strict=True):
        assert isinstance(slot, Open | Sketched)
        try:
            if id(slot.metric) in widths and isinstance(slot, Open):
                value = _widened(slot, value, widths[id(slot.metric)], is_in_loop)
                shapes = [shape_for(x, widths[id(slot.metric)]) for x in slot.variables]
                value = _added(
                    value, _changes(slot.variables, shapes, value, amounts), is_accepted, is_huge
                )
            elif id(slot.metric) in widths and isinstance(slot, Sketched):
                value = _next_words(slot, value, amounts[id(slot.sketch)], is_accepted, is_in_loop)
        except InputError as error:
            raise slot.metric._blame(error) from None
        outputs.append(value)
    return outputs


def _reading_checks(sums: Sums, high: Array, amounts: dict[int, Any]) -> list[tuple[Array, str]]:
    """Only the values know how the stream has been read so far."""
    checks = []
    error = InputError("y_pred must keep its number of columns and their meaning", START_AGAIN)
    for position, metric in enumerate(sums.metrics):
        reading = amounts.get(id(metric._reading), (Reading(),))[0]._replace(is_sequence=0)
        for field, wanted in enumerate(reading):
            if wanted:
                known = high[HEADER + 5 * position + field]
                checks.append(((known == 0) | (known == wanted), str(metric._blame(error))))
    return checks


def _next_sums(
    sums: Sums,
    value: Array,
    amounts: dict[int, Any],
    checks: Any,
    is_accepted: Array,
    is_huge: bool,
) -> Array:
    code = value[0, 1]
    for holds, message in reversed(checks):
        code = xp.where(holds | (value[0, 0] > 0), code, packing.code_of(message))
    header = xp.stack([value[0, 0] + ~is_accepted, code, xp.where(is_accepted, value[0, 2] + 1, 0)])
    shapes = [x.shape for x in sums.variables]
    changes = [(header, True), *_changes(sums.variables, shapes, value[:, HEADER:], amounts)]
    is_taken = is_accepted | (np.arange(value.shape[1]) < HEADER)
    return _added(value, changes, is_taken, is_huge)


def _changes(
    variables: Sequence[Variable], shapes: Sequence[Any], value: Array, amounts: dict[int, Any]
) -> list[tuple[Array, Any]]:
    """For each variable, what its entries gain or become, and which of the two that is."""
    changes, start = [], 0
    for variable, shape in zip(variables, shapes, strict=True):
        high, low = (half[start : start + math.prod(shape)].reshape(shape) for half in value)
        start += math.prod(shape)
        if (amount := amounts.get(id(variable))) is None:
            changes.append((xp.zeros_like(high), False))
        else:
            changes.append((variable.step(xp, high, low, amount), variable.is_replaced()))
    return changes


def _added(value: Array, changes: list[tuple[Array, Any]], is_taken: Array, is_huge: bool) -> Array:
    flat = [change.ravel() for change, _ in changes]
    new = xp.concat([x.astype(value.dtype) for x in flat], 0)
    is_replaced = np.concatenate([np.broadcast_to(mask, x.shape).ravel() for x, mask in changes])
    high, error = _two_sum(value[0], new)
    if is_huge:  # A count of one batch may then have more digits than float32.
        rests = [
            x * 0 if xp.is_float(x) else x - x.astype(value.dtype).astype(x.dtype) for x in flat
        ]
        error += xp.concat([x.astype(value.dtype) for x in rests], 0)
    high, low = _two_sum(high, value[1] + error)
    pair = xp.stack([xp.where(is_replaced, new, high), xp.where(is_replaced, 0, low)])
    return xp.where(xp.lib.atleast_2d(is_taken), pair, value)


def _two_sum(a: Array, b: Array) -> Pair:
    """A rounded sum, and exactly what the rounding took."""
    total = a + b
    b_part = total - a
    error = (a - (total - b_part)) + (b - b_part)
    return total, xp.where(xp.lib.isfinite(total), error, 0)


def _require_growth(metric: Any, known: int, width: int, is_in_loop: bool) -> None:
    require_same_width(known if known > 1 else 0, width)
    if is_in_loop:
        raise InputError(
            "the state of lax.scan cannot change its shape, and only a batch tells how many "
            "columns there are",
            f"Pass {metric._size_argument}={width}.",
        )


def _widened(slot: Open, value: Array, width: int, is_in_loop: bool) -> Array:
    known = value.shape[1] // slot.per_column
    if known == width:
        return value
    _require_growth(slot.metric, known, width, is_in_loop)
    pieces, start = [], 0
    for variable in slot.variables:
        old, new = shape_for(variable, 1), shape_for(variable, width)
        piece = value[:, start : start + math.prod(old)].reshape(2, *old)
        widths = [(0, 0), *((0, b - a) for a, b in zip(old, new, strict=True))]
        pieces.append(xp.lib.pad(piece, widths).reshape(2, -1))
        start += math.prod(old)
    return xp.concat(pieces, 1)


def _next_words(
    slot: Sketched, words: Array, rows: Rows, is_accepted: Array, is_in_loop: bool
) -> Array:
    scores = rows.scores
    columns = math.prod(scores.shape[1:])
    if len(words) != Sketched.size_for(columns):
        is_unsized = len(words) == Sketched.size_for(1)
        _require_growth(slot.metric, 1 if is_unsized else columns + 1, columns, is_in_loop)
        words = xp.lib.zeros(Sketched.size_for(columns), words.dtype).at[1].set(columns)
    labels, weights = (xp.broadcast_to(1.0 if x is None else x, scores.shape) for x in rows[1:])
    labels = xp.zeros_like(labels) if rows.is_positive is None else labels
    arrays = scores, labels, xp.where(is_accepted, xp.wide(weights), 0)
    return xp.buffered(words, arrays, Sketched.room(columns), Sketched.folded)
