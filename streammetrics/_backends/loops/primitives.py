"""The primitives inside a loop. What the base class composes from these needs no spelling here."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends.base import Backend, Bounds, both
from streammetrics._backends.loops import maths
from streammetrics._backends.loops.graph import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UNROLLED,
    Graph,
    Node,
    Unsupported,
    where,
)

_MOST_SORTED = 32
"""Beyond this, NumPy's vectorised sort beats the loop's heap by more than fusing saves."""
_MOST_WEIGHT_RATIO = 4096.0


class Loop(Backend):
    """Whatever a loop cannot do right, it declines, and NumPy takes the batch."""

    float32, float64, int32 = FLOAT32, FLOAT64, INT32

    def __init__(self, width: int, samples: int) -> None:
        """For rows of `width` entries, in blocks of about so many samples."""
        self._samples = samples
        self.exp, self.expm1, self.log, self.log1p = maths.exp, maths.expm1, maths.log, maths.log1p
        self.where = where
        self.graph = Graph(width, maths.power)
        self.arrays: list[np.dtype[Any]] = []
        """The type that each input is stored in."""
        self.have_rows: list[bool] = []
        self.effects: dict[int, Node] = {}
        """What the loop does with its values: the nodes that sum, list or decline."""

    def __getattr__(self, name: str) -> Any:
        """Reached for a primitive, or the library behind one, that has no spelling in a loop."""
        raise Unsupported(f"the primitive {name}")

    def input(self, type_name: str, has_rows: bool) -> Node:
        is_half = type_name in ("float16", "bfloat16")
        stored = np.dtype("u2" if is_half else "u1" if type_name == "bool" else type_name)
        self.arrays.append(stored)
        self.have_rows.append(has_rows)
        is_narrow = stored.itemsize < 4 or stored == INT32
        dtype = stored if stored.kind == "f" else INT32 if is_narrow else INT64
        detail, width = (
            (len(self.arrays) - 1, stored.char),
            self.graph.row_width if has_rows else None,
        )
        x = self.graph.node("load", dtype, detail=detail, width=width)
        if type_name == "uint64":
            self._decline_if(x < 0)
        return maths.from_half(x, type_name) if is_half else x != 0 if type_name == "bool" else x

    def _effect(self, op: str, *inputs: Node, detail: Any = None) -> Node:
        node = self.graph.node(op, inputs[0].dtype if inputs else FLOAT64, *inputs, detail=detail)
        return self.effects.setdefault(node.number, node)

    def _decline_if(self, condition: Node) -> None:
        self._effect("decline", self._reduced("|", condition) if condition.width else condition)

    # Types and shapes.

    def type_name(self, x: Node) -> str:
        return x.dtype.name

    def length(self, x: Node, axis: int) -> int:
        return x.shape[axis]

    def width(self, rows: Node) -> Any:
        if rows.width != self.graph.row_width or rows.width <= UNROLLED:
            return rows.shape[-1]
        # As a constant, it would make each length of row a loop of its own.
        return self.cast(self.graph.node("width", INT64, width=None), self.floats(rows).dtype)

    def spread(self, x: Node, like: Node) -> Node:
        return self.graph.node("cast", x.dtype, x, width=like.width) if like.width else x

    def widest(self, like: Node) -> Any:
        return FLOAT64

    def cast(self, x: Node, dtype: Any) -> Node:
        return self.graph.cast(x, dtype)

    def widened(self, x: Node) -> Node:
        return x

    def ids(self, x: Node, classes: int) -> Node:
        return self.cast(
            self.clip(self.cast(x, INT32) if x.dtype == BOOL else x, 0, classes - 1), INT32
        )

    def positions(self, count: int, like: Node) -> Node:
        return self.graph.node("position", INT32, width=count)

    # Element by element.

    def zeros_like(self, x: Node) -> Node:
        return self.graph.cast(0, x.dtype).with_axes(x.ndim)

    def square(self, x: Node) -> Node:
        return x * x

    def sqrt(self, x: Node) -> Node:
        return self.graph.node("call", x.dtype, x, detail="sqrt")

    def floor(self, x: Node) -> Node:
        return self.graph.node("call", x.dtype, x, detail="floor")

    def isnan(self, x: Node) -> Node:
        return x != x

    def isinf(self, x: Node) -> Node:
        return abs(x) == math.inf

    def minimum(self, a: Node, b: Node) -> Node:
        return where((a < b) | (a != a), a, b)

    def maximum(self, a: Node, b: Node) -> Node:
        return where((a > b) | (a != a), a, b)

    def clip(self, x: Node, low: float, high: float | None = None) -> Node:
        x = where(x < low, low, x)
        return x if high is None else where(x > high, high, x)

    def is_one(self, labels: Node) -> Node:
        return labels if labels.dtype == BOOL else labels == 1

    def take(self, table: ndarray | Sequence[float], ids: Node, dtype: Any) -> Node:
        values = tuple(np.asarray(table, dtype).tolist())
        return self.graph.node("take", dtype, self.ids(ids, len(values)), detail=values)

    # Along rows.

    def _reduced(self, op: str, x: Node) -> Node:
        return self.graph.node("reduce", x.dtype, x, detail=op, width=None)

    def _of_row(self, function: str, x: Node, dtype: Any, width: int | None = None) -> Node:
        row = self.graph.node("row", FLOAT64, self.wide(x), detail=function, width=width or x.width)
        return self.cast(row, dtype)

    def row_sum(self, x: Node) -> Node:
        is_short = (x.width or 0) <= UNROLLED
        return self.cast(self._reduced("+", x if is_short else self.wide(x)), x.dtype)

    def row_count(self, mask: Node) -> Node:
        return self._reduced("+", self.cast(mask, INT32))

    def row_max(self, x: Node) -> Node:
        x = self.cast(x, INT32) if x.dtype == BOOL else x
        if not self.is_float(x) or (x.width or 0) <= UNROLLED:
            return self._reduced(">", x)
        return maths.ordered(self._reduced(">", maths.ordered(x)))

    def row_argmax(self, x: Node) -> Node:
        places = where(x == self.row_max(x)[..., None], self.columns(x), (1 << 31) - 1)
        return self._reduced("<", places)

    def shifted(self, logits: Node) -> Node:
        top = self.row_max(logits)
        self._decline_if(top == math.inf)
        return logits - top[..., None]

    def row_cumsum(self, x: Node) -> Node:
        return self._of_row("cumsum", x, x.dtype)

    def row_products_before(self, x: Node) -> Node:
        return self._of_row("products_before", x, x.dtype)

    def runs(self, x: Node) -> tuple[Node, Node]:
        return self._of_row("run_starts", x, INT32), self._of_row("run_ends", x, INT32)

    def top_ids(self, x: Node, k: int) -> Node:
        if k > _MOST_SORTED:
            raise Unsupported("a long sort")
        return self._of_row("top_ids", x, INT32, k)

    def at(self, x: Node, ids: Node) -> Node:
        return self.graph.node("at", x.dtype, x, ids, width=ids.width)

    def pick(self, x: Node, ids: Node) -> Node:
        return self.at(x, ids)

    def column(self, x: Node, position: int) -> Node:
        return self.at(x, self.graph.cast(position, INT32))

    # Over the samples.

    def within(self, x: Node, bounds: Bounds, weights: Node | None) -> bool:
        if not self.is_float(x) and bounds.low == -math.inf and bounds.high == math.inf:
            return True
        broken = self.broken(self.cast(x, INT32) if x.dtype == BOOL else x, bounds)
        self._decline_if(both(broken, None if weights is None else self.nonzero(weights)))
        return True

    def count(self, x: Node) -> Node:
        return self._effect("count")

    def total(self, x: Node, weights: Node | None, factor: Node | None = None) -> Node:
        x = self._weighted(x if factor is None else x * factor, weights)
        return self._effect(
            "sum", self.cast(x, INT32 if x.dtype == BOOL else FLOAT64), detail=x.width
        )

    def largest(self, x: Node, weights: Node | None) -> Node:
        x = (
            self.wide(x)
            if weights is None
            else where(self.nonzero(weights), self.wide(x), -math.inf)
        )
        self._decline_if(x != x)
        return self._effect("largest", maths.ordered(x))

    def pivot(self, x: Node, weights: Node | None) -> Node:
        is_kept = self.graph.cast(True, BOOL) if weights is None else self.nonzero(weights)
        if weights is not None and self.is_float(weights):
            # The loop takes the first sample that counts, which is no centre for far heavier ones.
            size = abs(self.wide(weights))
            first_size = self._effect("first", size, is_kept, detail=size.width)
            self._decline_if(size > _MOST_WEIGHT_RATIO * first_size)
        return self._effect("first", self.wide(x), is_kept, detail=x.width)

    def deviations(self, x: Node, centre: Node) -> Node:
        return self.cast(x, FLOAT64) - centre

    def listed(self, x: Node) -> Node:
        return self._effect("list", x)

    def most_samples(self, samples: int) -> int:
        return self._samples

    def is_worth_building(self, size: int, samples: int) -> bool:
        return size <= max(samples, 1 << 12)

    def scatter_add(self, places: Node, amounts: Node | None, size: int) -> Node:
        amounts = self.graph.cast(1.0, FLOAT64) if amounts is None else self.wide(amounts)
        return self._effect("scatter", self.ids(places, size), amounts, detail=size)
