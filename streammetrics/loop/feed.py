"""Hands one batch to the members of a collection, each in the way that it wants."""

import functools
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from streammetrics._core import driver
from streammetrics._core.batch import Batch, host_weights
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._core.stateful import Feeding, Stateful
from streammetrics._core.transaction import Transaction
from streammetrics.loop.inferred import Inferred


class Feed:
    """Members that get the same labels, predictions and weights."""

    def __init__(self, members: Mapping[str, Stateful]) -> None:
        self._sharing: list[Any] = []
        self._inferred: list[Inferred] = []
        self._called: list[tuple[str, Stateful, Feeding]] = []
        self.keywords: set[str] = set()
        for name, member in members.items():
            if isinstance(member, Inferred):
                self._inferred.append(member)
            elif getattr(member, "_shares_blocks", False):
                self._sharing.append(member)
            else:
                feeding = member._feeding()
                self._called.append((name, member, feeding))
                self.keywords |= feeding.keywords | ({name} if feeding.takes_values else set())
        self._readers = None if self._inferred else self._sharing

    def update(self, y_true: Any, y_pred: Any, weights: Any, values: Mapping[str, Any]) -> None:
        """All or nothing."""
        call_others = None
        if self._called:
            call_others = functools.partial(self._call, y_true, y_pred, weights, values)
        if not (self._sharing or self._inferred):
            self._call(y_true, y_pred, weights, values)
            return
        if y_true is None or y_pred is None:
            raise InputError("y_true and y_pred are both needed; received None")
        readers = self._readers or [x.chosen for x in self._inferred] + self._sharing
        if None not in readers:
            driver.update(readers, y_true, y_pred, weights, call_others)
            return
        batch = Batch.for_metric(y_true, y_pred, weights)
        with Transaction():
            chosen = [x.chosen or x.choose(batch) for x in self._inferred if not batch.is_empty]
            driver.update(chosen + self._sharing, y_true, y_pred, weights, call_others)

    def _call(self, y_true: Any, y_pred: Any, weights: Any, values: Mapping[str, Any]) -> None:
        weights = None if weights is None else host_weights(weights)
        rows = _count_rows(y_true)
        with Transaction():
            for name, member, feeding in self._called:
                keywords = (
                    {key: values[key] for key in feeding.keywords} if feeding.keywords else {}
                )
                inputs: tuple[Any, ...] = y_true, y_pred
                weight = weights
                if feeding.takes_values:
                    value, weight = _weighted(name, values[name], feeding, weights, rows)
                    if type(value) is float and (rows == 0 or not has_data(None, weights)):
                        continue
                    inputs = (value,)
                if weight is not None:
                    keywords["sample_weight"] = weight
                member.update_state(*inputs, **keywords)


def has_data(y_true: Any, weights: Any) -> bool:
    if y_true is None and weights is None:
        return True
    if isinstance(y_true, Mapping):
        is_by_output = isinstance(weights, Mapping)
        return any(
            has_data(y, weights.get(k) if is_by_output else weights) for k, y in y_true.items()
        )
    return _count_rows(y_true) != 0 and (weights is None or bool(host_weights(weights).any()))


def _count_rows(y_true: Any) -> int | None:
    if shape := getattr(y_true, "shape", None):
        return int(shape[0])
    if isinstance(y_true, Mapping):
        return _count_rows(next(iter(y_true.values()), None))
    if y_true is None:
        return None
    return (
        len(y_true)
        if isinstance(y_true, Sized) and not isinstance(y_true, str) and shape is None
        else 1
    )


def _weighted(
    name: str, value: Any, feeding: Feeding, weights: Any, rows: int | None
) -> tuple[Any, Any]:
    """A keyword's value, with the weight that it should have."""
    if type(value) is not float:
        array = as_numpy(value, name)
        if array.size != 1 or (array.ndim and rows == 1):
            if feeding.averages_values and np.ndim(weights) > array.ndim:
                # A row's value stands for all of the row's positions.
                weights = weights.sum(tuple(range(array.ndim, weights.ndim)))
            return value, weights
        value = float(array.item()) if array.dtype.kind not in "US" else array
    if not feeding.averages_values:
        return value, None
    if weights is None:
        return value, rows
    repeats = rows or 1 if weights.shape[:1] in ((), (1,)) else 1
    return value, float(weights.sum(dtype=float)) * repeats
