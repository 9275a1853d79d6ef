"""Stand-ins for the values of one sample, which note what is done with them."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

BOOL, INT32, INT64, FLOAT32, FLOAT64 = map(np.dtype, "? i4 i8 f4 f8".split())  # noqa: SIM905
UNROLLED = 16
"""A row up to this long is written out entry by entry, so that samples fill the vector lanes."""
LONG = 512
"""From this length on, the last entries of a row, which fill no vector, cost little."""


class Unsupported(Exception):
    """A loop lacks what a measure needs, so NumPy takes the batch."""


class Graph:
    """The nodes of one loop. Equal ones are made once, which is how members share their work."""

    def __init__(self, width: int, power: Callable[["Node", float], "Node"]) -> None:
        self.row_width, self.power = width, power
        self.nodes: dict[Hashable, Node] = {}

    def node(
        self,
        op: str,
        dtype: np.dtype[Any],
        *inputs: "Node",
        detail: Any = None,
        width: int | None = -1,
    ) -> "Node":
        """By default it is a row if any input is."""
        if width == -1:
            width = next((x.width for x in inputs if x.width), None)
        # The length of a long row is an argument of the loop, so that others can use it too.
        shown = ("any", self.row_width >= LONG) if width == self.row_width > UNROLLED else width
        key = op, dtype.char, tuple(x.number for x in inputs), repr(detail), shown
        if key not in self.nodes:
            self.nodes[key] = Node(self, len(self.nodes), op, dtype, inputs, detail, width, 1)
        has_axis = width is not None or (op in ELEMENTWISE and any(x.ndim == 2 for x in inputs))
        return self.nodes[key].with_axes(1 + has_axis)

    def cast(self, x: Any, dtype: np.dtype[Any]) -> "Node":
        if not isinstance(x, Node):
            with np.errstate(over="ignore"):
                return self.node("constant", dtype, detail=dtype.type(x).item())
        return x if x.dtype == dtype else self.node("cast", dtype, x)

    def in_one_type(self, *values: Any) -> list["Node"]:
        """As NumPy promotes them."""
        kinds = [
            x.dtype if isinstance(x, Node) else getattr(x, "item", lambda x=x: x)() for x in values
        ]
        is_huge = any(type(x) is int and not -(1 << 31) <= x < 1 << 31 for x in kinds)
        dtype = np.result_type(*kinds, *[INT64] * is_huge)
        if (
            dtype == INT64
            and not is_huge
            and INT64 not in [x for x in kinds if isinstance(x, np.dtype)]
        ):
            dtype = INT32
        return [self.cast(x, dtype) for x in values]


ELEMENTWISE = frozenset(
    "cast bits where call take + - * / & | ^ << >> < <= > >= == !=".split()  # noqa: SIM905
)


def _operator(op: str, is_reflected: bool = False) -> Callable[["Node", Any], "Node"]:
    def apply(self: "Node", other: Any) -> "Node":
        graph = self.graph
        a, b = graph.in_one_type(*((other, self) if is_reflected else (self, other)))
        if op == "/" and a.dtype.kind != "f":
            a, b = graph.cast(a, FLOAT64), graph.cast(b, FLOAT64)
        return graph.node(op, BOOL if op in ("<", "<=", ">", ">=", "==", "!=") else a.dtype, a, b)

    return apply


class Node:
    """One value of a sample or, if it has a `width`, one for each entry of a row."""

    __array_ufunc__ = None

    def __init__(
        self,
        graph: Graph,
        number: int,
        op: str,
        dtype: np.dtype[Any],
        inputs: tuple["Node", ...],
        detail: Any,
        width: int | None,
        ndim: int,
    ) -> None:
        self.graph, self.number, self.op, self.dtype = graph, number, op, dtype
        self.inputs, self.detail, self.width, self.ndim = inputs, detail, width, ndim

    def with_axes(self, ndim: int) -> "Node":
        fields = self.number, self.op, self.dtype, self.inputs, self.detail, self.width
        return self if ndim == self.ndim else Node(self.graph, *fields, ndim)

    @property
    def shape(self) -> tuple[int, ...]:
        return (1, self.width or 1)[: self.ndim]

    def __getitem__(self, index: Any) -> "Node":
        """Only `x[..., None]`, which lines a sample's value up with its row."""
        if index != (..., None):
            raise Unsupported(f"the index {index}")
        return self.with_axes(2)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Unsupported(f"the method {name}")

    def __bool__(self) -> bool:
        raise TypeError("A formula must not branch on a value.")

    def __neg__(self) -> "Node":
        return self * -1

    def __invert__(self) -> "Node":
        return self ^ True

    def __abs__(self) -> "Node":
        return self.graph.node("call", self.dtype, self, detail="fabs")

    def __pow__(self, exponent: float) -> "Node":
        return self.graph.power(self, exponent)

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]


def where(condition: Node, a: Any, b: Any) -> Node:
    a, b = condition.graph.in_one_type(a, b)
    return condition.graph.node("where", a.dtype, condition, a, b)


def reinterpreted(x: Node) -> Node:
    """A float's bits as an integer, or the reverse."""
    dtype = np.dtype(f"{'i' if x.dtype.kind == 'f' else 'f'}{x.dtype.itemsize}")
    return x.graph.node("bits", dtype, x)
