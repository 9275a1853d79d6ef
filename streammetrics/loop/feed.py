"""Hands one batch to the members of a collection, each in the way that it wants."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streammetrics._core import driver
from streammetrics._core.batch import Batch, host_weights
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._core.stateful import Feeding, Stateful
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

    def is_one_step(self) -> bool:
        """Whether `update` is all or nothing without a transaction."""
        return not self._called and (not self._inferred or all(x.chosen for x in self._inferred))

    def update(self, y_true: Any, y_pred: Any, weights: Any, values: Mapping[str, Any]) -> bool:
        """Returns whether the batch held any data."""
        weights = None if weights is None else host_weights(weights)
        if self._sharing or self._inferred:
            if y_true is None or y_pred is None:
                raise InputError("y_true and y_pred are both needed; received None")
            batch = Batch.for_metric(y_true, y_pred, weights)
            readers = self._sharing
            if self._inferred and not driver.is_empty(batch):
                readers = [x.chosen or x.choose(batch) for x in self._inferred] + readers
            driver.update(readers, batch)
            rows = batch.y_true.shape[0] if batch.y_true.ndim else 1
        else:
            rows = _count_rows(y_true)
        has_data = rows != 0 and (weights is None or bool(np.count_nonzero(weights)))
        for name, member, feeding in self._called:
            keywords = {key: values[key] for key in feeding.keywords}
            inputs, weight = (y_true, y_pred), weights
            if feeding.takes_values:
                value, weight = _weighted(name, values[name], feeding, weights, rows)
                if not has_data and not np.ndim(value):
                    continue
                inputs = (value,)  # type: ignore[assignment]
            if weight is not None:
                keywords["sample_weight"] = weight
            member.update_state(*inputs, **keywords)
        return has_data


def _count_rows(y_true: Any) -> int | None:
    if isinstance(y_true, Mapping):
        return _count_rows(next(iter(y_true.values()), None))
    if y_true is None:
        return None
    return len(y_true) if isinstance(y_true, list | tuple) else (*np.shape(y_true), 1)[0]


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
        value = array.reshape(())
    if not feeding.averages_values:
        return value, None
    if weights is None:
        return value, rows
    repeats = rows or 1 if weights.shape[:1] in ((), (1,)) else 1
    return value, float(weights.sum(dtype=float)) * repeats
