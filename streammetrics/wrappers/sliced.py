"""`Sliced`: one result per group."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

from streammetrics._base.stateful import Feeding, Scalar, Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from, optional
from streammetrics._engine.host_calls import reads_state
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.groups import Key, as_column, factorized, key_of, sort_key
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics.display import ResultTable
from streammetrics.display.canvas import Axes
from streammetrics.display.groups import group_bars, group_table
from streammetrics.metrics.template import TEMPLATE
from streammetrics.wrappers.compared import Comparison
from streammetrics.wrappers.interval import Interval
from streammetrics.wrappers.parts import Contents, Parts, Routed
from streammetrics.wrappers.results import Result, padded
from streammetrics.wrappers.traits import Traits, plain_metrics
from streammetrics.wrappers.wrapper import Wrapper


@attrs.define(eq=False)
class _GroupContents(Contents):
    support: dict[Key, float] = attrs.Factory(dict)
    is_lent: bool = False
    """Whether a user holds one of the parts, which must then get each batch at once."""


class _Groups(Parts[_GroupContents]):
    """A part for each group."""

    empty = _GroupContents
    advice = "Use fewer groups."

    def __init__(self, template: Stateful, traits: Traits, max_groups: int | None) -> None:
        super().__init__("parts", template, traits)
        self.max_groups = max_groups or math.inf

    def add_by_group(self, batch: Routed) -> None:
        self._require_capacity_for(batch.keys)
        # Checking a batch for the queue takes one update, which only pays if it saves several.
        may_queue = self.traits.ignores_batching and len(batch.keys) > 1
        self.add(batch, may_queue and not self.contents.is_lent)
        totals = np.bincount(batch.codes, batch.rows.row_weights(self.traits.padding_metric))
        self._add_support(zip(batch.keys, totals.tolist(), strict=False))

    def lend(self, key: Key) -> Stateful:
        contents = self.flushed()
        part = contents.by_key[key]
        contents.is_lent = True
        return part

    def _require_capacity_for(self, keys: Collection[Key]) -> None:
        known = self.contents.by_key
        if len(known) + len(keys) <= self.max_groups:
            return
        count = len(known) + sum(key not in known for key in keys)
        if count > max(self.max_groups, len(known)):
            raise InputError(
                f"groups must have at most {self.max_groups:,} distinct values; received {count:,}",
                "If a group for each id is what you want, raise max_groups.",
            )

    def _add_support(self, weights: Iterable[tuple[Key, float]]) -> None:
        contents = self.opened()
        support, before = contents.support, dict[Key, float]()
        on_rollback(partial(support.update, before))
        for key, weight in weights:
            if key in contents.by_key:
                before[key] = support.get(key, 0.0)
                support[key] = before[key] + weight

    def merge(self, others: Sequence[Self]) -> None:
        self.flushed()
        sources = [other.flushed() for other in others]
        self._require_capacity_for({key for source in sources for key in source.by_key})
        self.merge_parts(item for source in sources for item in source.by_key.items())
        for source in sources:
            self._add_support((key, source.support[key]) for key in source.by_key)

    def dump(self) -> dict[str, object]:
        contents = self.flushed()
        support = np.array([contents.support[key] for key in contents.by_key], float)
        return {"parts": self.dump_parts(contents.by_key), "support": encode_array(support)}

    def load(self, dumped: Any) -> None:
        support = decode_array(dumped["support"]).tolist()
        contents = self.load_parts(dumped["parts"], len(support))
        contents.support = dict(zip(contents.by_key, support, strict=True))


@configured
class Sliced(Wrapper):
    """A metric or collection for each group of rows, such as a country or a device.

    Each group gets its own copy of the metric, which sees only that group's rows.

    Args:
        metric: A metric, a collection, or anything that a collection takes as a member. It is
            cloned, and stays unchanged.
        name: The name in results and errors. By default, that of `metric`.
        max_groups: A batch that would bring more groups than this is refused. None allows any
            number.

    Returns:
        A dict with the result of each group in which something has counted, in sorted order.

    Example:
        >>> by_country = Sliced("mae")
        >>> by_country([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
        {'de': 0.5, 'fr': 2.0}
    """

    metric: Any = option(TEMPLATE)
    name: str | None = None
    max_groups: int | None = option(optional(integer_from(1)), default=100_000, kw_only=True)

    def _declare(self) -> None:
        self._parts: _Groups = self._track(_Groups(self.metric, self._traits, self.max_groups))
        members = plain_metrics(self.metric)
        self._passes_groups_on = any("groups" in x._feeding().keywords for x in members)

    def update_state(self, *args: object, groups: object = None, **kwargs: object) -> None:
        """Take in one batch. A refused batch changes nothing.

        Args:
            *args: The wrapped metric's arguments, each with an entry for every row.
            groups: The group of each row: an integer, a string, a date or a bin of `pandas.cut`.
                A wrapped metric that needs `groups` itself, as `ByQuery` does, gets them too.
            **kwargs: The wrapped metric's keyword arguments, which are split by row too.
        """
        atomically(partial(self._update, args, kwargs, groups))

    def _update(self, args: Sequence[object], kwargs: Mapping[str, object], groups: object) -> None:
        column = as_column(groups)
        if self._passes_groups_on:
            kwargs = {**kwargs, "groups": column}
        rows = self._read_rows(args, kwargs, may_be_one_row=column.size == 1)
        if column.size != rows.length or column.shape[:1] not in ((), (rows.length,)):
            raise InputError(
                f"groups must have one entry for each of {rows.length} rows; "
                f"received shape {column.shape}"
            )
        keys, codes = factorized(column, rows.has_weight())
        self._parts.add_by_group(Routed(rows, codes, keys))

    def result(self) -> dict[Key, Result]:
        """Return the result of each group in which something has counted, in sorted order."""
        return {key: part.result() for key, part in self._sorted_parts().items()}

    def _sorted_parts(self) -> dict[Key, Stateful]:
        by_key = self._parts.flushed().by_key
        return {key: by_key[key] for key in sorted(by_key, key=sort_key)}

    @reads_state
    def support(self) -> dict[Key, float]:
        """Tell how much data each group has had.

        Returns:
            Each group's total sample weight, which without weights is its number of rows. Rows
            that are wholly masked or ignored add nothing.

        Example:
            >>> by_country = Sliced("mae")
            >>> by_country.update_state([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
            >>> by_country.support()
            {'de': 2.0, 'fr': 1.0}
        """
        support = self._parts.contents.support
        return {key: support[key] for key in self._sorted_parts()}

    @reads_state
    def mean(self, weighted: bool = True) -> Result:
        """Average the results of the groups, leaving out any that is NaN.

        Args:
            weighted: Whether each group counts by its support, and not equally.

        Returns:
            A float, an array or a dict, like the result of one group. For an `Interval` it is the
            mean of `value`, and for a `Comparison` that of `difference`.

        Example:
            >>> by_country = Sliced("mae")
            >>> by_country.update_state([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
            >>> by_country.mean(), by_country.mean(weighted=False)
            (1.0, 1.25)
        """
        contents = self._parts.flushed()
        results = [part.result() for part in contents.by_key.values()]
        weights = [contents.support[key] if weighted else 1.0 for key in contents.by_key]
        return _mean(results, weights) if results else _mean([self.metric.result()], [1.0])

    @reads_state
    def report(self) -> ResultTable:
        """Make a table with a row for each group, which is also what `print` and a notebook show.

        Returns:
            A string that displays as HTML in a notebook, and has `to_dict()`.

        Example:
            >>> by_country = Sliced("mae")
            >>> by_country.update_state([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
            >>> by_country.report().to_dict()["fr"]
            {'mae': 2.0, 'support': 1.0}
        """
        return group_table(self._scalars_by_group(), self.support())

    @reads_state
    def plot(self, ax: Axes = None, *, names: Sequence[str] | None = None) -> Axes:
        """Draw a bar for each group, with its interval if it has one. Needs the `plot` extra.

        Each number of a group's result gets a panel. Of more than 40 groups, the 20 lowest and the
        20 highest are drawn.

        Args:
            ax: The matplotlib axes to draw on, or a sequence with one for each panel. By default,
                a new figure is made.
            names: Which numbers to draw, by their column names in `report()`. By default, all.

        Returns:
            The axes of the first panel.

        Example:
            >>> by_country = Sliced("mae")
            >>> by_country.update_state([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
            >>> by_country.plot().figure.savefig("by_country.png")  # doctest: +SKIP
        """
        return group_bars(ax, self._scalars_by_group(), names)

    def _scalars_by_group(self) -> dict[Key, dict[str, float]]:
        return {key: part.scalars() for key, part in self._sorted_parts().items()}

    def __str__(self) -> str:
        return repr(self.report())  # Unlike the table itself, its repr has a bounded length.

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    def __getitem__(self, group: object) -> Any:
        """Return that group's own metric, which goes on receiving the group's rows."""
        with self._stream.lock:
            return self._parts.lend(key_of(group))

    def _scalars(self, result: Result, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        contents = self._parts.contents
        for group, own in result.items():
            # In another wrapper this object is the empty template, and the result is a copy's.
            part = contents.by_key.get(group, self.metric)
            support = contents.support.get(group, math.inf)
            for scalar in part._scalars(own, class_names):
                path = scalar.path[0], str(group), *scalar.path[1:]
                yield scalar._replace(path=path, trials=min(scalar.trials, support))

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(keywords=feeding.keywords | {"groups"})


def _mean(results: Sequence[Result], weights: Sequence[float]) -> Result:
    if isinstance(results[0], Interval | Comparison):
        return _mean([estimate for estimate, *_ in results], weights)
    if isinstance(results[0], dict):
        columns: dict[object, list[tuple[Result, float]]] = {}
        for result, weight in zip(results, weights, strict=True):
            for key, item in result.items():
                columns.setdefault(key, []).append((item, weight))
        return {key: _mean(*zip(*column, strict=True)) for key, column in columns.items()}
    shape = max(map(np.shape, results))
    values = np.array([padded(result, shape) for result in results])
    shares = np.where(np.isnan(values).T, 0, weights).T
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(shares != 0, values * shares, 0).sum(0) / shares.sum(0)
    return mean if mean.ndim else float(mean)
