"""`Sliced`: one result per group."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self

import attrs
import numpy as np

from streammetrics._base.stateful import Feeding, Scalar, Stateful
from streammetrics._config.fields import configured, option
from streammetrics._config.options import integer_from, optional
from streammetrics._engine.host_calls import reads_state
from streammetrics._inputs.errors import InputError
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.transaction import on_rollback
from streammetrics.wrappers.groups import Key, as_column, factorized, key_of, sort_key
from streammetrics.wrappers.interval import Interval
from streammetrics.wrappers.memory import GROWTH_PER_INPUT_BYTE
from streammetrics.wrappers.parts import Contents, Parts
from streammetrics.wrappers.results import padded
from streammetrics.wrappers.wrapper import TEMPLATE, Wrapper


@attrs.define(eq=False)
class _Supported(Contents):
    support: dict[Key, float] = attrs.Factory(dict)


class _Groups(Parts[_Supported]):
    empty = _Supported
    advice = "Use fewer groups."

    def __init__(self, template: Stateful, most: int | None) -> None:
        super().__init__("parts", template)
        self.most = most or math.inf

    def require_few(self, keys: Iterable[Key]) -> None:
        known = self.contents.by_key
        added = sum(key not in known for key in keys)
        if added and len(known) + added > self.most:
            raise InputError(
                f"groups must have at most {self.most:,} distinct values; "
                f"received {len(known) + added:,}",
                "If a group for each id is what you want, raise max_groups.",
            )

    def add_support(self, weights: Iterable[tuple[Key, float]]) -> None:
        contents = self.opened()
        added = {key: weight for key, weight in weights if key in contents.by_key}
        before = {key: contents.support.get(key, 0.0) for key in added}
        on_rollback(partial(contents.support.update, before))
        contents.support.update({key: before[key] + weight for key, weight in added.items()})

    def merge(self, others: Sequence[Self]) -> None:
        sources = [other.contents for other in others]
        self.require_few({key for source in sources for key in source.by_key})
        self.take_in(item for source in sources for item in source.by_key.items())
        for source in sources:
            self.add_support((key, source.support[key]) for key in source.by_key)

    def dump(self) -> Any:
        support = np.array([self.contents.support[key] for key in self.contents.by_key], float)
        return {"parts": self.dump_parts(self.contents.by_key), "support": encode_array(support)}

    def load(self, dumped: Any) -> None:
        support = decode_array(dumped["support"]).tolist()
        contents = self.load_parts(dumped["parts"], len(support))
        contents.support = dict(zip(contents.by_key, support, strict=True))


@configured
class Sliced(Wrapper):
    """A metric or collection for each group of rows, such as a country or a device.

    Args:
        metric: What to work out for each group.
        name: By default, that of `metric`.
        max_groups: More groups than this are refused. None allows any number.

    >>> by_country = Sliced("mae")
    >>> by_country([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
    {'de': 0.5, 'fr': 2.0}
    >>> by_country.support()
    {'de': 2.0, 'fr': 1.0}
    >>> by_country.mean(), by_country.mean(weighted=False)
    (1.0, 1.25)
    """

    metric: Any = option(TEMPLATE)
    name: str | None = None
    max_groups: int | None = option(optional(integer_from(1)), default=100_000, kw_only=True)

    def _declare(self) -> None:
        self._parts: _Groups = self._track(_Groups(self.metric, self.max_groups))

    def update_state(self, *args: Any, groups: Any = None, **kwargs: Any) -> None:
        """The wrapped metric's arguments, and `groups`: an integer, string, date or bin per row."""
        self._apply(partial(self._update, args, kwargs, groups))

    def _update(self, args: Sequence[Any], kwargs: Mapping[str, Any], groups: object) -> None:
        column = as_column(groups)
        rows = self._rows(args, kwargs, may_be_one=column.size == 1)
        if column.size != rows.length or column.shape[:1] not in ((), (rows.length,)):
            raise InputError(
                f"groups must have one entry for each of {rows.length} rows; "
                f"received shape {column.shape}"
            )
        keys, codes = factorized(column, rows.are_weighted())
        self._parts.require_few(keys)
        self._parts.deal(rows, codes, keys)
        totals = np.bincount(codes, rows.totals(self._padding_metric)).tolist()
        self._parts.add_support(zip(keys, totals, strict=False))
        self._parts.require_within_limit(GROWTH_PER_INPUT_BYTE * rows.nbytes())

    def result(self) -> dict[Key, Any]:
        """The result of each group in which something has counted, in sorted order."""
        by_key = self._parts.contents.by_key
        return {key: by_key[key].result() for key in sorted(by_key, key=sort_key)}

    @reads_state
    def support(self) -> dict[Key, float]:
        """Each group's total sample weight, which without weights is its number of rows."""
        contents = self._parts.contents
        return {key: contents.support[key] for key in sorted(contents.by_key, key=sort_key)}

    @reads_state
    def mean(self, weighted: bool = True) -> Any:
        """The mean over the groups whose result is not NaN, by their support or else equally.

        It has the form of one group's result, and is NaN where no group's is defined.
        """
        contents = self._parts.contents
        results = [part.result() for part in contents.by_key.values()]
        weights = [contents.support[key] if weighted else 1.0 for key in contents.by_key]
        return _mean(results, weights) if results else _mean([self.metric.result()], [1.0])

    def __getitem__(self, group: object) -> Any:
        """That group's own metric."""
        return self._parts.contents.by_key[key_of(group)]

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        contents = self._parts.contents
        for group, own in result.items():
            # Inside another wrapper, the result is that of a merged copy.
            part = contents.by_key.get(group, self.metric)
            support = contents.support.get(group, math.inf)
            for scalar in part._scalars(own, class_names):
                path = scalar.path[0], str(group), *scalar.path[1:]
                yield scalar._replace(path=path, trials=min(scalar.trials, support))

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(keywords=feeding.keywords | {"groups"})


def _mean(results: Sequence[Any], weights: Sequence[float]) -> Any:
    if isinstance(results[0], Interval):
        return _mean([result.value for result in results], weights)
    if isinstance(results[0], dict):
        columns: dict[object, list[tuple[Any, float]]] = {}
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
