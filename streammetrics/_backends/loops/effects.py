"""Writes the loop over a part's samples, with what it sums, counts and lists."""

from collections.abc import Callable
from functools import partial

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from streammetrics._backends.loops.emit import (
    DOUBLE,
    FLAG,
    INDEX,
    TILE,
    Emitter,
    Value,
    ir_type,
    is_arithmetic,
    reachable,
)
from streammetrics._backends.loops.graph import BOOL, FLOAT64, UNROLLED, Node


class LoopWriter:
    """The loop over one part's samples, and what each effect does before, in and after it."""

    def __init__(
        self, e: Emitter, effects: list[Node], count: Value, declines: Value, first: Value
    ) -> None:
        self.e, self.b, self.effects, self.count = e, e.b, effects, count
        self.declines, self.first_listed = declines, first
        self.kept: dict[int, Value] = {}
        """Each effect's place in the buffer."""
        self.out: dict[int, Value] = {}
        """Each effect's place in the scratch space, or its list."""
        self.locals: dict[int, list[Value]] = {}
        """Running sums that stay in registers, or the tile that waits for a scatter."""

    def place(self, effect: Node, kept: Value, out: Value) -> None:
        e, number = self.e, effect.number
        self.kept[number], self.out[number] = kept, out
        if effect.op == "sum" and (effect.width or 1) <= UNROLLED:
            self.locals[number] = [
                e.variable(ir_type(effect.dtype)(0)) for _ in range(effect.width or 1)
            ]
        elif effect.op == "largest":
            self.locals[number] = [e.variable(INDEX(np.iinfo(np.int64).min))]
        elif effect.op == "scatter" and not effect.width:
            self.locals[number] = [
                cgutils.alloca_once(self.b, ir_type(x.dtype), TILE) for x in effect.inputs
            ]
        elif effect.op == "count":
            self.b.store(self.b.sitofp(self.count, DOUBLE), out)
        elif effect.op == "first":
            self._find_first(effect, kept, out)
            e.stored[number] = [kept, out]

    def _find_first(self, effect: Node, kept: Value, out: Value) -> None:
        """The first value of each column that counts, unless an earlier batch gave one."""
        e, b, width = self.e, self.b, effect.width or 1
        with cgutils.for_range(b, INDEX(width)) as column:
            flag = b.add(column.index, INDEX(width))
            is_known = b.fcmp_ordered("!=", b.load(e.at(kept, flag)), DOUBLE(0))
            with cgutils.for_range(b, b.select(is_known, INDEX(0), self.count)) as sample:
                e.begin(sample.index)
                value, counts = (e.value(x, column.index, {}) for x in effect.inputs)
                with b.if_then(counts):
                    b.store(value, e.at(out, column.index))
                    b.store(DOUBLE(1), e.at(out, flag))
                    sample.do_break()

    def write(self) -> list[Callable[[], None]]:
        """Returns what remains to be done if the batch is taken."""
        e, b = self.e, self.b
        effects = [x for x in self.effects if x.op not in ("count", "first")]
        scatters = [x for x in effects if x.op == "scatter" and not x.width]
        short_rows = [
            x for x in reachable(effects) if x.op == "load" and 0 < (x.width or 0) <= UNROLLED
        ]
        is_unrolled = all((x.width or 0) <= UNROLLED for x in reachable(effects))
        in_lanes = is_unrolled and is_arithmetic(effects)
        tile = INDEX(TILE if scatters or short_rows else 1 << 40)
        with cgutils.for_range_slice(b, INDEX(0), self.count, tile) as (start, _):
            left = b.sub(self.count, start)
            length = b.select(b.icmp_signed("<", left, tile), left, tile)
            for node in short_rows:
                e.transpose(node, start, length)
            with e.loop(length, in_lanes) as index:
                e.begin(b.add(start, index, flags=["nsw"]), index)
                self._write_sample(effects)
            with cgutils.for_range(b, length) as each:
                for effect in scatters:
                    place, amount = (
                        b.load(e.at(x, each.index)) for x in self.locals[effect.number]
                    )
                    is_fixed = effect.inputs[1].op == "constant"
                    self._scatter(
                        effect, place, DOUBLE(effect.inputs[1].detail) if is_fixed else amount
                    )
        for effect in (x for x in effects if x.op == "sum"):
            for position, total in enumerate(self.locals.get(effect.number, ())):
                total = e.cast(b.load(total), effect.dtype, FLOAT64)
                b.store(total, e.at(self.out[effect.number], position))
        return [partial(self._keep_largest, x) for x in effects if x.op == "largest"]

    def _write_sample(self, effects: list[Node]) -> None:
        e, inputs = self.e, [x for effect in effects for x in effect.inputs]
        e.reduce_rows(inputs)
        e.prepare(inputs)
        # A scatter gets a loop of its own, so that the others vectorise.
        for width, is_scatter in dict.fromkeys((x.width, x.op == "scatter") for x in effects):
            group = [x for x in effects if (x.width, x.op == "scatter") == (width, is_scatter)]
            for position, memo in e.entries(width):
                for effect in group:
                    self._apply(
                        effect, [e.value(x, position, memo) for x in effect.inputs], position
                    )

    def _apply(self, effect: Node, values: list[Value], position: Value) -> None:
        e, b, own, out = self.e, self.b, self.locals.get(effect.number), self.out[effect.number]
        if effect.op == "decline":
            e.accumulate(self.declines, "|", b.zext(values[0], FLAG))
        elif effect.op == "list":
            index = b.add(self.first_listed, e.sample)
            index = b.add(b.mul(index, e.length(effect.width)), position) if effect.width else index
            b.store(
                b.zext(values[0], ir.IntType(8)) if effect.dtype == BOOL else values[0],
                e.at(out, index),
            )
        elif effect.op == "scatter" and own:
            for value, tile in zip(values, own, strict=True):
                b.store(value, e.at(tile, e.in_tile))
        elif effect.op == "scatter":
            self._scatter(effect, *values)
        elif own:
            e.accumulate(own[position.constant], "+" if effect.op == "sum" else ">", values[0])
        else:
            e.accumulate(e.at(out, position), "+", e.cast(values[0], effect.dtype, FLOAT64), ())

    def _scatter(self, effect: Node, place: Value, amount: Value) -> None:
        self.e.accumulate(
            self.e.at(self.out[effect.number], self.b.sext(place, INDEX)), "+", amount, ()
        )

    def _keep_largest(self, effect: Node) -> None:
        b, bits = self.b, self.b.load(self.locals[effect.number][0])
        bits = b.xor(bits, b.and_(b.ashr(bits, INDEX(63)), INDEX((1 << 63) - 1)))
        self.e.accumulate(self.kept[effect.number], ">", b.bitcast(bits, DOUBLE))
