"""`ByQuery`: ranking metrics on a row for each item."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import Scalar, Stateful
from streammetrics._config.fields import blamed, configured, option
from streammetrics._engine.host_calls import on_host
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.groups import Key, as_column, factorized
from streammetrics._inputs.rules import rankable
from streammetrics._inputs.spec import array_spec
from streammetrics._state.transaction import atomically
from streammetrics.metrics.base import Result
from streammetrics.metrics.epoch.rows import KeepsRows, Rows
from streammetrics.metrics.ranking import RankingMetric
from streammetrics.metrics.streaming import Input
from streammetrics.metrics.template import TEMPLATE

_BATCH_ITEMS = 1 << 18
"""About how many items the ranking metric gets at once."""


@configured
class ByQuery(KeepsRows):
    """A ranking metric for data that has a row for each item, with the id of its query.

    The rows of a query may come in any order and in any batches. They are kept, and `result()`
    gives `metric` one list for each query. A row with a negative label is left out. A row's weight
    is its item's weight, so to weigh a query, give all of its rows that weight.

    Args:
        metric: A ranking metric such as `NDCG(10)`, or a `MetricCollection` of them.
        name: By default, that of `metric`.

    Returns:
        The result of `metric` on those lists: the mean over the queries, or a dict for a
        collection.

    Example:
        >>> by_query = ByQuery("mrr")
        >>> by_query.update_state([0, 1, 0], [0.9, 0.8, 0.3], groups=["cats", "dogs", "dogs"])
        >>> by_query([1], [0.5], groups=["cats"])
        0.75
    """

    metric: Any = option(TEMPLATE)
    name: str | None = None
    dtype: str | None = None

    def __attrs_post_init__(self) -> None:
        self.name = self.name or self.metric.name
        self.direction = getattr(self.metric, "direction", None)
        self._is_group = self.metric._is_group
        super().__attrs_post_init__()

    def _declare(self) -> None:
        super()._declare()
        self._relevance_rules = tuple(x._relevance_rule for x in _ranking_metrics(self.metric))
        self.queries = self.add_list("queries")
        # Whether any id was an integer, and whether any was text.
        self.kinds_of_ids = self.add_variable((2,), aggregation="max", name="kinds_of_ids")

    @on_host
    @blamed
    def update_state(
        self, y_true: Input, y_pred: Input, sample_weight: Input = None, *, groups: Any
    ) -> None:
        """Keep a batch with a row for each item. A refused batch changes nothing.

        Args:
            y_true: The relevance of each item. An item with a negative one is left out.
            y_pred: The score of each item.
            sample_weight: One number, or a weight for each row. A row of weight 0 is skipped.
            groups: The id of each item's query. The ids are all integers, of any size, or all text.
        """
        rows = Rows.read(y_true, y_pred, sample_weight)
        rows.require_numbers()
        column = as_column(groups)
        if column.size != len(rows.y_true) or column.shape[:1] not in ((), (column.size,)):
            raise InputError(
                f"groups must have one entry for each of {len(rows.y_true)} rows; "
                f"received shape {column.shape}"
            )
        keys, codes = factorized(column, (rows.weights != 0) & ~(rows.y_true < 0))
        is_counted = codes < len(keys)
        rows = rows._replace(weights=rows.weights * is_counted)
        for rule in (*self._relevance_rules, rankable(array_spec(NUMPY, rows.y_pred))):
            rows.require(rule)

        def append() -> None:
            self.kinds_of_ids[int(isinstance(keys[0], str))] = 1
            self._require_one_kind_of_ids()
            self.queries.append(_fixed_width(keys)[codes[is_counted]])
            self._keep(rows)

        if keys:
            atomically(append)

    def _require_one_kind_of_ids(self) -> None:
        if self.kinds_of_ids.value.all():
            problem = "groups must be all integers or all strings; received a mix"
            raise InputError(problem, "Convert them all to strings.")

    def _merge(self, others: list[Any]) -> None:
        super()._merge(others)
        self._require_one_kind_of_ids()

    def result(self) -> Result:
        metric = self.metric.clone()
        if len(self.queries):
            y, p, weights = self._kept()
            for items, is_real in _padded_lists(self.queries.value):
                metric.update_state(y[items], p[items], weights[items] * is_real)
        return metric.result()

    def _scalars(self, result: Any, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        for scalar in self.metric._scalars(result, class_names):
            yield scalar if self._is_group else scalar._replace(path=(self.name, *scalar.path[1:]))

    def _spans_batch(self) -> bool:
        """The rows of a query are not independent samples, so they cannot give an interval."""
        return True


def _ranking_metrics(metric: Stateful) -> Iterator[RankingMetric]:
    """The metric, or the members of a collection. Anything else is refused."""
    if isinstance(metric, RankingMetric):
        # To a ranking metric, a label of 0 or more in `ignore_class` is a position in the list.
        if metric.axis != -1 or any(label >= 0 for label in metric._layout.ignored):
            raise InputError(
                f"metric must not set axis or ignore_class; received {metric!r}, which does",
                "To leave a row out, give it a negative label or weight 0.",
            )
        yield metric
    elif metric._is_group and metric._nested():
        for member in metric._nested().values():
            yield from _ranking_metrics(member)
    else:
        raise InputError(
            f"metric must be a ranking metric or a collection of them; received {metric!r}",
            "For any other metric by group, use Sliced.",
        )


def _fixed_width(keys: Sequence[Key]) -> ndarray:
    """Each id in two 64-bit words, so that one long text does not widen every row of the state."""
    return np.frombuffer(b"".join(map(_sixteen_bytes, keys)), "<u8").reshape(-1, 2)


def _sixteen_bytes(key: Key) -> bytes:
    if isinstance(key, int) and key.bit_length() < 128:
        return key.to_bytes(16, "little", signed=True)
    # Among a billion ids, the chance that any two share a digest is below 1e-20.
    return hashlib.blake2b(str(key).encode(errors="surrogatepass"), digest_size=16).digest()


def _padded_lists(queries: ndarray) -> Iterator[tuple[ndarray, ndarray]]:
    """Batches with a list of row numbers for each query, and which of its entries are real.

    The lengths in a batch are within a factor of two, so padding at most doubles the work.
    """
    order = np.lexsort(queries.T)
    low, high = (word.take(order) for word in queries.T)
    starts = np.flatnonzero(np.append(True, (low[1:] != low[:-1]) | (high[1:] != high[:-1])))
    lengths = np.diff(starts, append=len(order))
    _, magnitudes = np.frexp(lengths)
    for magnitude in np.unique(magnitudes):
        alike = np.flatnonzero(magnitudes == magnitude)
        places = np.arange(lengths[alike].max())
        step = max(_BATCH_ITEMS // len(places), 1)
        for first in range(0, len(alike), step):
            chosen = alike[first : first + step, None]
            yield order.take(starts[chosen] + places, mode="clip"), places < lengths[chosen]
