"""`WithInterval`: a confidence interval for any metric, in one pass."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streammetrics._base.stateful import Scalar
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from
from streammetrics._state.transaction import atomically
from streammetrics.metrics.template import TEMPLATE
from streammetrics.wrappers import bounds
from streammetrics.wrappers.jackknife import Jackknife, result_table
from streammetrics.wrappers.results import Ranges, Result, flatten, unflatten


class Interval(NamedTuple):
    """The result of `WithInterval`.

    Each field is a float, an array or a dict, like the result of the wrapped metric.

    Args:
        value: The result of the wrapped metric on all rows.
        low: The lower bound of the confidence interval.
        high: Its upper bound.

    Example:
        >>> value, low, high = WithInterval("accuracy")([1] * 20, [1] * 20)
        >>> low
        0.839
    """

    value: Result
    low: Result
    high: Result


@configured
class WithInterval(Jackknife):
    """A metric or collection with a confidence interval, for rows that are independent.

    Each row goes at random to one of 20 copies of the metric. The variance is the jackknife's:
    19 times the variance of the 20 results that each leave out one copy. A rate, which is a result
    between 0 and 1, gets Wilson's interval for as many trials as would give that variance. Any
    other result gets `value +- t * sqrt(variance)` with Student's `t`, cut off at the metric's
    `result_range`.

    Args:
        metric: A metric, a collection, or anything that a collection takes as a member. It is
            cloned, and stays unchanged.
        confidence: The probability that the interval covers the true value.
        seed: Decides which rows share a copy. All workers can use the same one.
        name: The name in results and errors. By default, that of `metric`.

    Returns:
        An `Interval` of `value`, `low` and `high`. `scalars()` gives the bounds under the metric's
        name with `_low` and `_high`.

    Example:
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

    def update_state(self, *args: object, **kwargs: object) -> None:
        """Take in one batch. A refused batch changes nothing.

        Args:
            *args: The wrapped metric's arguments, each with an entry for every row.
            **kwargs: Its keyword arguments, which are split by row too.
        """
        atomically(partial(self._update, args, kwargs))

    def result(self) -> Interval:
        """Return the result on all rows since the last reset, with its bounds."""
        parts = self._parts.with_data()
        whole = self._parts.merged(parts)
        result = whole.result()
        value, ranges = flatten(result, result), Ranges.of(whole, result)
        is_rate = ranges.is_rate(value)
        variance = self._variance(partial(result_table, like=result), value, is_rate.all())
        t = bounds.t_quantile(self.confidence, max(len(parts) - 1, 1))
        with np.errstate(invalid="ignore"):
            margin = t * np.sqrt(variance)
            low = np.minimum(np.maximum(value - margin, ranges.lowest), value)
            high = np.maximum(np.minimum(value + margin, ranges.highest), value)

        rate, variance = value[is_rate], variance[is_rate]
        # Where the parts all agree, as when every row was right, the number of rows must decide.
        has_spread = bounds.has_spread(variance) & ~bounds.is_extreme(rate)
        trials = self._parts.effective_rows(ranges.weight[is_rate])
        if not has_spread.all():
            of_each_part = result_table(parts, result)[:, is_rate]
            trials = np.minimum(trials, bounds.trials_shown_by_parts(of_each_part, rate))
        np.divide(rate * (1 - rate), variance, out=trials, where=has_spread)
        quantile = np.where(has_spread, t, bounds.normal_quantile(self.confidence))
        low[is_rate], high[is_rate] = bounds.wilson(rate, trials, quantile)
        return Interval(result, unflatten(low, result), unflatten(high, result))

    def _scalars(self, result: Interval, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        for suffix, own in zip(((), ("low",), ("high",)), result, strict=True):
            for scalar in super()._scalars(own, class_names):
                yield scalar._replace(path=(*scalar.path, *suffix))
