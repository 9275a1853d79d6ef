"""`WithInterval`: a confidence interval for any metric, in one pass."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Scalar, Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._inputs.errors import InputError
from streammetrics._state.variable import Variable, require_within_limit
from streammetrics.wrappers import bounds
from streammetrics.wrappers.memory import GROWTH_PER_INPUT_BYTE, fixed_bytes
from streammetrics.wrappers.partials import PARTS, Partials
from streammetrics.wrappers.results import flat, shaped
from streammetrics.wrappers.wrapper import TEMPLATE, Wrapper

# From here on the parts are of nearly one size, and the jackknife's merges take long.
_MANY_ROWS = 100_000


class Interval(NamedTuple):
    """Each field has the form of the wrapped metric's result."""

    value: Any
    low: Any
    high: Any


@configured
class WithInterval(Wrapper):
    """A metric or collection with a confidence interval, for rows that are independent.

    Each row goes to one of 20 partial states at random, and the jackknife over those states gives
    the variance. A rate gets Wilson's interval, which stays within [0, 1]; any other result gets
    Student's t.

    >>> value, low, high = WithInterval("mae")(np.zeros(100), np.arange(100))
    >>> value, low < value < high
    (49.5, True)
    >>> WithInterval("accuracy")([1] * 20, [1] * 20)
    Interval(value=1.0, low=0.839, high=1.0)
    """

    metric: Any = option(TEMPLATE)
    confidence: float = 0.95
    seed: int = option(integer_from(0), default=0)
    name: str | None = None

    def _declare(self) -> None:
        if self.metric._spans_batch():
            raise InputError(
                f"metric must be defined row by row; received {self.metric!r}, which is defined "
                "on whole batches",
                "Put a window outside, as in Windowed(WithInterval(...)); give Dice and Tversky "
                "an axis; leave Circle out.",
            )
        require_within_limit(PARTS * fixed_bytes(self.metric), f"its {PARTS} partial states")
        self._parts: Partials = self._track(Partials(self.metric, self.seed, self._padding_metric))
        self._rows_seen = self._track(Variable("rows_seen", (), 0, "int64"))

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """The wrapped metric's arguments, each with one entry per row."""
        self._apply(partial(self._update, args, kwargs))

    def _update(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        rows = self._rows(args, kwargs, may_be_one=True)
        if rows.length:
            first_row = int(self._rows_seen.raw)
            self._parts.add(rows, first_row)
            self._rows_seen.set(first_row + rows.length)
            self._parts.require_within_limit(GROWTH_PER_INPUT_BYTE * rows.nbytes())

    def result(self) -> Interval:
        parts = self._parts.in_order()
        whole = self._parts.merged(parts)
        result = whole.result()
        value = flat(result, result)
        is_rate, weight = _rates(whole, result, len(value))
        is_rate &= (value >= 0) & (value <= 1)  # Not so for NaN, nor always with negative weights.

        def numbers(metrics: Iterable[Stateful]) -> ndarray:
            rows = [flat(metric.result(), result) for metric in metrics]
            return np.reshape(rows, (len(rows), len(value)))

        variance = None if parts else np.zeros(len(value))
        if is_rate.all() and self._parts.trials(np.array(np.inf)) >= _MANY_ROWS:
            variance = bounds.variance_if_linear(numbers(parts), value)
        if variance is None:
            variance = bounds.jackknife_variance(numbers(self._without_each(parts)))
        t = bounds.t_quantile(self.confidence, max(len(parts) - 1, 1))
        with np.errstate(invalid="ignore"):
            low, high = value - t * np.sqrt(variance), value + t * np.sqrt(variance)

        rate, variance = value[is_rate], variance[is_rate]
        has_spread = bounds.shows_spread(rate, variance)
        trials = self._parts.trials(weight[is_rate])
        if not has_spread.all():
            trials = np.minimum(trials, _trials_in_evidence(numbers(parts)[:, is_rate], rate))
        # As many trials as would give the variance that was found.
        np.divide(rate * (1 - rate), variance, out=trials, where=has_spread)
        quantile = np.where(has_spread, t, bounds.normal_quantile(self.confidence))
        low[is_rate], high[is_rate] = bounds.wilson(rate, trials, quantile)
        return Interval(result, shaped(low, result), shaped(high, result))

    def _without_each(self, parts: list[Stateful]) -> Iterator[Stateful]:
        """Running merges from both ends give every leave-one-out state in linear time."""

        def joined(*sources: Stateful) -> Stateful:
            return self._parts.merged(sources)

        after = list(itertools.accumulate(parts[:0:-1], joined, initial=self.metric))
        for before in itertools.accumulate(parts[:-1], joined, initial=self.metric):
            yield joined(before, after.pop())

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        for suffix, own in zip(((), ("low",), ("high",)), result, strict=True):
            for scalar in super()._scalars(own, class_names):
                yield scalar._replace(path=(*scalar.path, *suffix))


def _rates(metric: Stateful, result: Any, size: int) -> tuple[ndarray, ndarray]:
    """For each number of a result, whether it is a rate, and the weight that it rests on."""
    is_rate, weight = np.zeros(size, bool), np.zeros(size)
    for scalar in metric._scalars(shaped(np.arange(size), result), None):
        is_rate[int(scalar.value)], weight[int(scalar.value)] = scalar.is_rate, scalar.trials
    return is_rate, weight


def _trials_in_evidence(alone: ndarray, rate: ndarray) -> ndarray:
    """How many rows a rate rests on, judging by the parts that have no say in it on their own.

    A perfect recall of three positives shows in at most three parts, however many rows there are.
    """
    if not len(alone):
        return np.zeros_like(rate)
    silent = np.count_nonzero(np.isnan(alone) | ((alone == 0) & (rate > 0)), axis=0)
    speaking = np.clip(len(alone) - silent, 1, PARTS - 1)
    return np.where(silent > 0, np.log1p(-speaking / PARTS) / np.log1p(-1 / PARTS), np.inf)
