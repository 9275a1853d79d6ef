"""The primitives that need a whole row at once. Each reads `n` numbers, and writes `k`."""

from typing import Any

from numba.extending import register_jitable


@register_jitable  # type: ignore[untyped-decorator]
def _sink(values: Any, ids: Any, place: int, size: int, value: float, identity: float) -> None:
    """Put an item into a heap whose root is its lowest, from a vacant `place` down."""
    while 2 * place + 1 < size:
        left = 2 * place + 1
        child = left + int((left + 1 < size) & (values[left + 1] < values[left]))
        if not values[child] < value:
            break
        values[place], ids[place] = values[child], ids[child]
        place = child
    values[place], ids[place] = value, identity


def top_ids(row: Any, n: int, ids: Any, k: int) -> None:
    """The row's first `k` places serve as the heap."""
    for place in range(k):
        ids[place] = place
    for place in range(k // 2 - 1, -1, -1):
        _sink(row, ids, place, k, row[place], ids[place])
    lowest = row[0]
    for place in range(k, n):
        if row[place] > lowest:
            _sink(row, ids, 0, k, row[place], float(place))
            lowest = row[0]
    for size in range(k - 1, 0, -1):
        value, identity = row[size], ids[size]
        ids[size] = ids[0]
        _sink(row, ids, 0, size, value, identity)


def cumsum(row: Any, n: int, out: Any, k: int) -> None:
    total = 0.0
    for place in range(n):
        total += row[place]
        out[place] = total


def products_before(row: Any, n: int, out: Any, k: int) -> None:
    product = 1.0
    for place in range(n):
        out[place] = product
        product *= row[place]


def run_starts(row: Any, n: int, out: Any, k: int) -> None:
    out[0] = 0
    for place in range(1, n):
        out[place] = out[place - 1] if row[place] == row[place - 1] else place


def run_ends(row: Any, n: int, out: Any, k: int) -> None:
    out[n - 1] = n - 1
    for place in range(n - 2, -1, -1):
        out[place] = out[place + 1] if row[place] == row[place + 1] else place
