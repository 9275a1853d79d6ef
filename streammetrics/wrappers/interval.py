"""`WithInterval`: a confidence interval for any metric, in one pass."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array
from streammetrics._engine.stateful import Scalar, Stateful
from streammetrics._state.transaction import Transaction
from streammetrics._state.variable import Variable, require_room
from streammetrics.wrappers.rows import Rows, rows_by_code
from streammetrics.wrappers.wrapper import TEMPLATE, Parts, Wrapper, merged_copy

PARTS = 20


class Interval(NamedTuple):
    """Each field has the form of the wrapped metric's result."""

    value: Any
    low: Any
    high: Any


@configured
class WithInterval(Wrapper):
    """A metric or collection with a confidence interval, for rows that are independent.

    Each row goes to one of 20 partial states at random. The interval is Student's t on the
    jackknife over those states, so it is symmetric and may reach beyond the metric's range.

    >>> value, low, high = WithInterval("mae")(np.zeros(100), np.arange(100))
    >>> value, low < value < high
    (49.5, True)
    """

    metric: Any = option(TEMPLATE)
    confidence: float = 0.95
    seed: int = option(integer_from(0), default=0)
    name: str | None = None

    def _declare(self) -> None:
        require_room(PARTS * self.metric._declared_bytes(), f"its {PARTS} partial states")
        self._partials = self._track(Parts(self.metric))
        self._rows_seen = self._track(Variable("rows_seen", (), 0, "int64"))

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """The wrapped metric's arguments, each with one entry per row."""
        try:
            rows = Rows(args, kwargs, self.metric._feeding().takes_values)
        except InputError as error:
            raise self._blame(error) from None
        with Transaction():
            codes = _random_parts(self.seed, self._rows_seen.raw, rows.count)
            self._partials.update(rows, rows_by_code(codes))
            self._rows_seen.add(rows.count)

    def result(self) -> Interval:
        parts = list(self._parts())

        def joined(*sources: Stateful) -> Any:
            return merged_copy(self.metric, sources)

        # Running merges from both ends give every leave-one-out state in linear time.
        before = list(itertools.accumulate(parts, joined, initial=self.metric))
        after = list(itertools.accumulate(parts[:0:-1], joined, initial=self.metric))[::-1]
        value = before[-1].result()
        if not parts:
            return Interval(value, value, value)
        without_one = [joined(a, b).result() for a, b in zip(before, after, strict=False)]
        return Interval(value, *_bounds(value, without_one, self.confidence))

    def _parts(self) -> Iterable[Stateful]:
        return [part for _, part in sorted(self._partials.by_key.items())]

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        for suffix, own in zip(((), ("low",), ("high",)), result, strict=True):
            for scalar in super()._scalars(own, class_names):
                yield scalar._replace(path=(*scalar.path, *suffix))


def _random_parts(seed: int, first_row: int, rows: int) -> Array:
    """Each row's part depends on its place in the stream, and so not on the batching."""
    bits = np.random.PCG64(seed).advance(first_row).random_raw(rows)
    return ((bits >> 32) * PARTS >> 32).astype(np.uint8)


def _bounds(value: Any, without_one: list[Any], confidence: float) -> tuple[Any, Any]:
    if isinstance(value, dict):
        pairs = {
            key: _bounds(item, [other[key] for other in without_one if key in other], confidence)
            for key, item in value.items()
        }
        return {key: x[0] for key, x in pairs.items()}, {key: x[1] for key, x in pairs.items()}
    samples = np.array([x for x in without_one if np.shape(x) == np.shape(value)], float)
    count = len(samples)
    margin = np.nan
    if count > 1:
        with np.errstate(invalid="ignore"):
            margin = _t_quantile(confidence, count - 1) * np.sqrt((count - 1) * samples.var(0))
    low, high = np.subtract(value, margin), np.add(value, margin)
    return (low, high) if np.ndim(value) else (float(low), float(high))


@functools.lru_cache(maxsize=64)
def _t_quantile(confidence: float, degrees: int) -> float:
    """The `t` that holds `confidence` of Student's distribution within [-t, t]."""
    # With t = sqrt(degrees) * tan(angle), the density of the angle is a power of its cosine.
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.append(0, np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1)))
    return float(np.sqrt(degrees) * np.tan(np.interp(confidence * mass[-1], mass, edges)))
