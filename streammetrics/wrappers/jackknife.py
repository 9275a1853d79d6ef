"""The base of `WithInterval` and `Compared`."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._inputs.errors import InputError
from streammetrics._state.variable import Variable, require_within_limit
from streammetrics.wrappers import bounds
from streammetrics.wrappers.memory import fixed_bytes
from streammetrics.wrappers.partials import PARTS, Partials
from streammetrics.wrappers.results import Result, flatten
from streammetrics.wrappers.wrapper import Wrapper

# From this many rows on, the parts are of nearly one size, and the jackknife's merges take long.
_MANY_ROWS = 100_000


class Jackknife(Wrapper):
    """Assigns each row to a random part. Leaving out each part in turn then gives a variance."""

    seed: int
    _parts: Partials

    def _declare(self) -> None:
        if self.metric._spans_batch():
            raise InputError(
                f"metric must be defined row by row; received {self.metric!r}, which is defined "
                "on whole batches",
                f"Put a window outside, as in Windowed({type(self).__name__}(...)); give Dice and "
                "Tversky an axis; in place of ByQuery, give its metric a list for each query; "
                "leave Circle out.",
            )
        template = self._part_template()
        require_within_limit(PARTS * fixed_bytes(template), f"its {PARTS} partial states")
        self._parts = self._track(Partials(template, self._traits, self.seed))
        self._rows_seen = self._track(Variable("rows_seen", (), 0, "int64"))

    def _update(self, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        rows = self._read_rows(args, kwargs, may_be_one_row=True)
        if rows.length:
            first_row = int(self._rows_seen.raw)
            self._parts.add_at_random(rows, first_row)
            self._rows_seen.set(first_row + rows.length)

    def _variance(
        self, table: Callable[[Iterable[Stateful]], ndarray], value: ndarray, is_of_rates: np.bool
    ) -> ndarray:
        """The variance of `value`. `table` gives a row of the same figures for each metric."""
        parts = self._parts.with_data()
        if not parts:
            return np.zeros(len(value))
        if is_of_rates and self._parts.effective_rows() >= _MANY_ROWS:
            variance = bounds.variance_if_linear(table(parts), value)
            if variance is not None:
                return variance
        return bounds.jackknife_variance(table(self._parts.without_each()))


def result_table(metrics: Iterable[Stateful], like: Result) -> ndarray:
    """A row for each metric, with the numbers of its result in the order of those of `like`."""
    rows = [flatten(metric.result(), like) for metric in metrics]
    return np.reshape(rows, (len(rows), len(flatten(like, like))))
