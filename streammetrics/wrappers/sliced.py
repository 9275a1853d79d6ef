"""`Sliced`: one result per group."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured, option
from streammetrics._core import ops
from streammetrics._core.convert import as_numpy, widened
from streammetrics._core.errors import InputError
from streammetrics._engine.stateful import Feeding, Scalar, Stateful
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.transaction import Transaction, on_rollback
from streammetrics.wrappers.rows import Rows, rows_by_code
from streammetrics.wrappers.wrapper import TEMPLATE, Parts, Wrapper

Group = int | str
MOST_GROUPS = 100_000
_MIXED_GROUPS = "groups must be all integers or all strings; received a mix", "Name missing values."


class _Groups(Parts):
    """Parts that also know their support."""

    def support(self, key: Group) -> float:
        return float(getattr(self.by_key[key], "_support", 0.0))

    def add_support(self, key: Group, weight: float) -> None:
        part, before = self.by_key[key], self.support(key)
        on_rollback(partial(setattr, part, "_support", before))
        vars(part)["_support"] = before + weight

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
                self.add_support(key, other.support(key))

    def dump(self) -> Any:
        supports = np.array([self.support(key) for key in self.by_key], float)
        return {"parts": super().dump(), "support": encode_array(supports)}

    def load(self, dumped: Any) -> None:
        super().load(dumped["parts"])
        for key, support in zip(self.by_key, decode_array(dumped["support"]).tolist(), strict=True):
            self.add_support(key, support)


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
            places = dict(rows_by_code(codes))
            if (weights := rows.weights()) is None:
                supports = {code: float(len(index)) for code, index in places.items()}
            else:
                totals = np.bincount(codes, weights).tolist()
                # A group whose rows all have weight 0 was not there.
                present = np.bincount(codes, weights != 0).nonzero()[0].tolist()
                supports = {code: totals[code] for code in present}
            self._groups.require_room(keys[code] for code in supports)
        except InputError as error:
            raise self._blame(error) from None
        with Transaction():
            self._groups.update(rows, ((keys[code], places[code]) for code in supports))
            for code, support in supports.items():
                self._groups.add_support(keys[code], support)

    def _keys(self) -> list[Group]:
        return sorted(self._groups.by_key, key=lambda key: (isinstance(key, str), key))

    def result(self) -> dict[Group, Any]:
        """The result of each group that has had data, in sorted order."""
        return {key: self[key].result() for key in self._keys()}

    def support(self) -> dict[Group, float]:
        """Each group's total sample weight, which without weights is its number of rows."""
        return {key: self._groups.support(key) for key in self._keys()}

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


def _factorized(groups: Any, rows: int) -> tuple[Sequence[Group], ndarray]:
    """Distinct groups, and each row's position among them."""
    if groups is None:
        raise InputError("groups is missing", "Pass groups= with an integer or a string per row.")
    try:
        array = as_numpy(groups, "groups")
    except InputError:
        raise InputError(*_MIXED_GROUPS) from None
    if array.shape not in ((rows,), (rows, 1)) and not array.size == rows == 1:
        raise InputError(
            f"groups must have one entry for each of {rows} rows; received shape {array.shape}"
        )
    array = array.ravel()
    if array.dtype.kind in "US":
        if isinstance(groups, list | tuple) and {int, float, bool} & set(map(type, groups)):
            raise InputError(*_MIXED_GROUPS)
        # Hashing strings is several times faster than sorting them.
        names = array.astype(str, copy=False).tolist()
        code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
        return list(code_of), np.fromiter(map(code_of.get, names), np.min_scalar_type(len(code_of)))
    if array.dtype.kind not in "biu":
        is_whole = np.isfinite(array) & (np.floor(array) == array)
        if not is_whole.all():
            problem = f"groups must hold integers or strings; received {array[~is_whole][0]}"
            raise InputError(problem, "Put a continuous column into bins, and name missing values.")
        array = array.astype(np.int64)
    if rows and array.dtype.kind != "b" and ops.is_between_zero_and(widened(array), 255):
        return range(256), array.astype(np.uint8)
    distinct, codes = np.unique(array, return_inverse=True)
    return distinct.tolist(), codes.astype(np.min_scalar_type(len(distinct)))
