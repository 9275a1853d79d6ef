"""Writes the nodes of one graph as LLVM instructions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils

from streammetrics._backends.loops import rows
from streammetrics._backends.loops.graph import BOOL, FLOAT64, LONG, UNROLLED, Node

Value = Any
Memo = dict[int, Value]

INDEX, FLAG, DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()
TILE = 256
"""So many samples at a time go through what does not vectorise: a transposition, or a scatter."""
_LANES = 16
# Never "nnan", under which the checks would vanish; and "reassoc" only for running sums.
_FLAGS = ("contract",)
_FLOAT_OPS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INT_OPS = {"+": "add", "-": "sub", "*": "mul", "&": "and_", "|": "or_", "^": "xor"}
_INT_OPS |= {"<<": "shl", ">>": "ashr"}


def ir_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return DOUBLE if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def reachable(roots: Iterable[Node]) -> list[Node]:
    """Inputs before what uses them."""
    found, pending = {}, list(roots)
    while pending:
        if (node := pending.pop()).number not in found:
            found[node.number] = node
            pending += node.inputs
    return [found[number] for number in sorted(found)]


def is_arithmetic(roots: Iterable[Node]) -> bool:
    """Whether they need no function of a whole row, and write none to memory."""
    return not any(x.width and x.op in ("row", "scatter", "list") for x in reachable(roots))


class Emitter:
    """Values of the current sample are remembered in `memo`, and those of an entry by its loop."""

    def __init__(
        self, context: Any, builder: Any, arrays: list[Value], width: tuple[int, Value]
    ) -> None:
        self.context, self.b, self.arrays = context, builder, arrays
        self.traced_width, self.width = width
        self.stored: dict[int, list[Value]] = {}
        """For a node that is read from memory, the arrays whose sum it is."""
        self.tiles: dict[int, Value] = {}
        self.sample: Value = None
        self.in_tile: Value = None
        self.memo: Memo = {}

    def length(self, width: int) -> Value:
        return self.width if width == self.traced_width > UNROLLED else INDEX(width)

    def entries(self, width: int | None, in_lanes: bool = False) -> Iterator[tuple[Value, Memo]]:
        """Whatever the caller writes for each is written once for every entry of a row."""
        if width is None or width <= UNROLLED:
            yield from ((INDEX(position), {}) for position in range(width or 1))
            return
        with self.loop(self.length(width), in_lanes and width >= LONG) as position:
            yield position, {}

    @contextmanager
    def loop(self, count: Value, in_lanes: bool) -> Iterator[Value]:
        """`in_lanes` asks for all lanes, which LLVM would halve if any value had 64 bits.

        Ask only if the body is plain arithmetic: where LLVM cannot comply, it prints a remark.
        """
        with cgutils.for_range(self.b, count) as loop:
            yield loop.index
            last, module = self.b.block, self.b.module
        if in_lanes:
            hints = {"llvm.loop.vectorize.width": _LANES, "llvm.loop.interleave.count": 1}
            hinted = [module.add_metadata([name, FLAG(value)]) for name, value in hints.items()]
            identity = ir.MDValue(module, [], str(len(module.metadata)))
            identity.operands = identity, *hinted  # A loop's metadata must begin with itself.
            last.terminator.set_metadata("llvm.loop", identity)

    def at(self, array: Value, index: Value | int) -> Value:
        return self.b.gep(array, [INDEX(index) if isinstance(index, int) else index], inbounds=True)

    def variable(self, initial: Value) -> Value:
        pointer = cgutils.alloca_once(self.b, initial.type)
        self.b.store(initial, pointer)
        return pointer

    def accumulate(
        self, pointer: Value, op: str, value: Value, flags: tuple[str, ...] = ("reassoc",)
    ) -> None:
        old, is_float = self.b.load(pointer), not isinstance(value.type, ir.IntType)
        if op in "<>":
            new = self.b.select(self.compare(op, value, old, is_float), value, old)
        else:
            new = (
                self.b.fadd(old, value, flags=flags)
                if is_float
                else getattr(self.b, _INT_OPS[op])(old, value)
            )
        self.b.store(new, pointer)

    def compare(self, op: str, a: Value, b: Value, is_float: bool) -> Value:
        if not is_float:
            return (self.b.icmp_unsigned if a.type.width == 1 else self.b.icmp_signed)(op, a, b)
        return (self.b.fcmp_unordered if op == "!=" else self.b.fcmp_ordered)(op, a, b)

    def begin(self, sample: Value, in_tile: Value = None) -> None:
        self.sample, self.in_tile, self.memo = sample, in_tile, {}

    def prepare(self, nodes: Iterable[Node]) -> None:
        """Work out what rows need of their sample, ahead of the loop over their entries."""
        for node in reachable(nodes):
            if node.width is None:
                self.value(node)

    def reduce_rows(self, roots: Iterable[Node]) -> None:
        """Run every pass over the sample's rows. Independent ones share a loop."""
        depth: dict[int, int] = {}
        passes = defaultdict(list)
        for node in reachable(roots):
            depth[node.number] = max((depth[x.number] for x in node.inputs), default=0)
            if node.op in ("reduce", "row"):
                passes[depth[node.number], node.inputs[0].width or 1].append(node)
                depth[node.number] += 1
        for (_, width), nodes in sorted(passes.items()):
            self.prepare(node.inputs[0] for node in nodes)
            totals = {x.number: self.variable(_neutral(x)) for x in nodes if x.op == "reduce"}
            are_wide_sums = all((x.detail, x.dtype) == ("+", FLOAT64) for x in nodes)
            for position, memo in self.entries(width, are_wide_sums and is_arithmetic(nodes)):
                for node in nodes:
                    value = self.value(node.inputs[0], position, memo)
                    if node.op == "reduce":
                        self.accumulate(totals[node.number], node.detail, value)
                    else:
                        self.b.store(value, self.at(self._row_input(node), position))
            for node in nodes:
                if node.op == "reduce":
                    self.memo[node.number] = self.b.load(totals[node.number])
                else:
                    self._call_row(node, width)

    def _row_input(self, node: Node) -> Value:
        return self.at(self.stored[node.number][0], self.width)

    def _call_row(self, node: Node, width: int) -> None:
        row, size = types.CPointer(types.float64), types.int64
        out = self.stored[node.number][0], self.length(node.width or 1)
        arguments = self._row_input(node), self.length(width), *out
        function = getattr(rows, node.detail)
        self.context.compile_internal(self.b, function, types.none(row, size, row, size), arguments)

    def value(self, node: Node, position: Value = None, memo: Memo | None = None) -> Value:
        memo = self.memo if node.width is None or memo is None else memo
        if node.number not in memo:
            memo[node.number] = self._new(node, position if node.width else INDEX(0), memo)
        return memo[node.number]

    def _new(self, node: Node, position: Value, memo: Memo) -> Value:
        b, op, kind = self.b, node.op, ir_type(node.dtype)
        if node.number in self.stored:
            first, *others = (b.load(self.at(x, position)) for x in self.stored[node.number])
            return b.fadd(first, others[0]) if others else first
        if op == "constant":
            return kind(node.detail)
        if op == "width":
            return self.width
        if op == "position":
            return b.trunc(position, kind)
        if op == "load":
            return self._load(node, position)
        if op == "at":
            return self._entry(
                node.inputs[0], b.sext(self.value(node.inputs[1], position, memo), INDEX)
            )
        values = [self.value(x, position, memo) for x in node.inputs]
        if op == "take":
            table = np.array(node.detail, node.dtype)
            array_type = types.Array(from_dtype(node.dtype), 1, "C", readonly=True)
            array = self.context.make_constant_array(b, array_type, table)
            data = self.context.make_array(array_type)(self.context, b, array).data
            return b.load(self.at(data, b.sext(values[0], INDEX)))
        if op == "cast":
            return self.cast(values[0], node.inputs[0].dtype, node.dtype)
        if op == "bits":
            return b.bitcast(values[0], kind)
        if op == "where":
            return b.select(*values)
        if op == "call":
            return b.call(b.module.declare_intrinsic(f"llvm.{node.detail}", [kind]), values)
        is_float = node.inputs[0].dtype.kind == "f"
        if is_float and op in _FLOAT_OPS:
            return getattr(b, _FLOAT_OPS[op])(*values, flags=_FLAGS)
        return (
            getattr(b, _INT_OPS[op])(*values)
            if op in _INT_OPS
            else self.compare(op, values[0], values[1], is_float)
        )

    def _load(self, node: Node, position: Value) -> Value:
        b, kind, (number, stored) = self.b, ir_type(node.dtype), node.detail
        if self.in_tile is not None and number in self.tiles:
            pointer = self.at(self.tiles[number], b.add(b.mul(position, INDEX(TILE)), self.in_tile))
        else:
            first = b.mul(self.sample, self.length(node.width or 1), flags=["nsw"])
            pointer = self.at(self.arrays[number], b.add(first, position, flags=["nsw"]))
        value = b.load(pointer, align=1)
        return (
            value if value.type == kind else (b.zext if stored.isupper() else b.sext)(value, kind)
        )

    def _entry(self, row: Node, index: Value) -> Value:
        """No label, however wild, reads beyond its row."""
        b, width = self.b, row.width or 1
        if width > UNROLLED or row.number in self.stored:
            is_inside = b.icmp_unsigned("<", index, self.length(width))
            return self.value(row, b.select(is_inside, index, INDEX(0)), {})
        # Choosing among a few values vectorises, where looking one up would not.
        first, *others = (self.value(row, position, memo) for position, memo in self.entries(width))
        index = b.trunc(index, ir.IntType(32))
        for position, value in enumerate(others, 1):
            first = b.select(b.icmp_signed("==", index, index.type(position)), value, first)
        return first

    def transpose(self, node: Node, start: Value, samples: Value) -> None:
        """Copy a tile of an input's short rows, so that each column lies in one piece."""
        b, number, width = self.b, node.detail[0], node.width or 1
        source = self.at(self.arrays[number], b.mul(start, INDEX(width)))
        kind, index = source.type.pointee, ir.VectorType(ir.IntType(32), _LANES)
        tile = self.tiles[number] = cgutils.alloca_once(b, kind, width * TILE)
        whole = b.and_(samples, INDEX(-_LANES))
        with cgutils.for_range_slice(b, INDEX(0), whole, INDEX(_LANES)) as (first, _):
            pointer = self.at(source, b.mul(first, INDEX(width)))
            block = b.load(
                b.bitcast(pointer, ir.VectorType(kind, width * _LANES).as_pointer()), align=1
            )
            for column in range(width):
                lanes = b.shuffle_vector(
                    block, block, index(list(range(column, width * _LANES, width)))
                )
                target = self.at(tile, b.add(first, INDEX(column * TILE)))
                b.store(lanes, b.bitcast(target, lanes.type.as_pointer()), align=1)
        with cgutils.for_range(b, samples, whole) as rest:
            for column in range(width):
                value = b.load(
                    self.at(source, b.add(b.mul(rest.index, INDEX(width)), INDEX(column))), align=1
                )
                b.store(value, self.at(tile, b.add(rest.index, INDEX(column * TILE))))

    def cast(self, value: Value, old: np.dtype[Any], new: np.dtype[Any]) -> Value:
        b, kind = self.b, ir_type(new)
        if old == new:
            return value
        if new == BOOL:
            return self.compare("!=", value, value.type(0), old.kind == "f")
        if old.kind == "f" == new.kind:
            return (b.fpext if new.itemsize > old.itemsize else b.fptrunc)(value, kind)
        if (
            old.kind == "f"
        ):  # LLVM leaves the conversion of NaN, and of what is too large, undefined.
            for op, bound in ((">", -(2.0**30)), ("<", 2.0**30)):
                value = b.select(
                    b.fcmp_ordered(op, value, value.type(bound)), value, value.type(bound)
                )
            return b.fptosi(value, kind)
        if new.kind == "f":
            return (b.uitofp if old == BOOL else b.sitofp)(value, kind)
        return (b.zext if old == BOOL else b.sext if new.itemsize > old.itemsize else b.trunc)(
            value, kind
        )


def _neutral(node: Node) -> Value:
    if node.detail not in "<>":
        return ir_type(node.dtype)(0)
    if node.dtype.kind == "f":
        return ir_type(node.dtype)(-np.inf)
    info = np.iinfo(node.dtype)
    return ir_type(node.dtype)(info.min if node.detail == ">" else info.max)
