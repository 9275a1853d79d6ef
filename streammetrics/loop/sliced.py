"""`Sliced`: one result per group."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy import ndarray

from streammetrics._core.config import configured, option
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._core.stateful import Feeding, Scalar, Stateful
from streammetrics._core.storage import decode_array, encode_array
from streammetrics._core.transaction import Transaction
from streammetrics._core.variable import Variable
from streammetrics.loop.rows import Rows, rows_by_code
from streammetrics.loop.wrapper import TEMPLATE, Parts, Wrapper

Group = int | str
MOST_GROUPS = 100_000


class _Groups(Parts):
    """Parts that also know their support."""

    def part(self, key: Any) -> Stateful:
        part = super().part(key)
        if "_support" not in vars(part):
            vars(part)["_support"] = Variable("support")
        return part

    def support(self, key: Group) -> Variable:
        support: Variable = vars(self.part(key))["_support"]
        return support

    def require_room(self, keys: Iterable[Group]) -> None:
        known = self.by_key
        if (count := len(known) + sum(key not in known for key in keys)) > MOST_GROUPS:
            raise InputError(
                f"groups must have at most {MOST_GROUPS:,} distinct values; received {count:,}",
                "Is it a column of ids?",
            )

    def merge(self, others: Sequence[Self]) -> None:
        self.require_room({key for other in others for key in other.by_key})
        super().merge(others)
        for other in others:
            for key in other.by_key:
                self.support(key).add(other.support(key).raw)

    def dump(self) -> Any:
        supports = np.array([self.support(key).raw for key in self.by_key], float)
        return {"parts": super().dump(), "support": encode_array(supports)}

    def load(self, dumped: Any) -> None:
        super().load(dumped["parts"])
        for key, support in zip(self.by_key, decode_array(dumped["support"]).tolist(), strict=True):
            self.support(key).set(support)


@configured
class Sliced(Wrapper):
    """A metric or collection for each group of rows, such as a country or a device.

    >>> by_country = Sliced("mae")
    >>> by_country([1, 2, 3], [1, 4, 4], groups=["de", "fr", "de"])
    {'de': 0.5, 'fr': 2.0}
    >>> by_country.support()
    {'de': 2.0, 'fr': 1.0}
    """

    metric: Any = option(TEMPLATE)
    name: str | None = None

    def _declare(self) -> None:
        self._groups = self._track(_Groups(self.metric))

    def update_state(self, *args: Any, groups: Any = None, **kwargs: Any) -> None:
        """The wrapped metric's arguments, and `groups`: an integer or a string for each row."""
        try:
            rows = Rows(args, kwargs, self.metric._feeding().takes_values)
            keys, codes = _factorized(groups, rows.count)
            weights = rows.weights()
            supports = np.bincount(codes, weights, len(keys)).tolist()
            # A group whose rows all have weight 0 was not there.
            is_present = np.bincount(codes, weights != 0, len(keys)).tolist()
            self._groups.require_room(key for key, n in zip(keys, is_present, strict=True) if n)
        except InputError as error:
            raise self._blame(error) from None
        places = [(code, index) for code, index in rows_by_code(codes) if is_present[code]]
        with Transaction():
            self._groups.update(rows, ((keys[code], index) for code, index in places))
            for code, _ in places:
                self._groups.support(keys[code]).add(supports[code])

    def _keys(self) -> list[Group]:
        return sorted(self._groups.by_key, key=lambda key: (isinstance(key, str), key))

    def result(self) -> dict[Group, Any]:
        """The result of each group that has had data, in sorted order."""
        return {key: self[key].result() for key in self._keys()}

    def support(self) -> dict[Group, float]:
        """Each group's total sample weight, which without weights is its number of rows."""
        return {key: self._groups.support(key).raw for key in self._keys()}

    def __getitem__(self, group: Group) -> Any:
        """That group's own metric."""
        return self._groups.by_key[group]

    def _parts(self) -> Iterable[Stateful]:
        return self._groups.by_key.values()

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        for group, own in result.items():
            for scalar in super()._scalars(own, class_names):
                yield scalar._replace(path=(scalar.path[0], str(group), *scalar.path[1:]))

    def _feeding(self) -> Feeding:
        feeding = super()._feeding()
        return feeding._replace(keywords=feeding.keywords | {"groups"})


def _factorized(groups: Any, rows: int) -> tuple[list[Group], ndarray]:
    """The distinct groups, and each row's position among them."""
    if groups is None:
        raise InputError("groups is missing", "Pass groups= with an integer or a string per row.")
    array = as_numpy(groups, "groups")
    if array.shape not in ((rows,), (rows, 1)) and not array.size == rows == 1:
        raise InputError(
            f"groups must have one entry for each of {rows} rows; received shape {array.shape}"
        )
    is_text = array.dtype.kind in "US"
    if (
        is_text
        and isinstance(groups, list | tuple)
        and any(isinstance(x, int | float) for x in groups)
    ):
        raise InputError("groups must be all integers or all strings; received both")
    distinct, codes = np.unique(array.ravel(), return_inverse=True)
    if is_text:
        return distinct.astype(str).tolist(), codes
    if array.dtype.kind not in "biu":
        is_whole = np.isfinite(distinct) & (np.floor(distinct) == distinct)
        if not is_whole.all():
            problem = f"groups must hold integers or strings; received {distinct[~is_whole][0]}"
            raise InputError(problem, "Put a continuous column into bins, and name missing values.")
        distinct = distinct.astype(np.int64)
    return distinct.tolist(), codes.astype(np.min_scalar_type(len(distinct)))
