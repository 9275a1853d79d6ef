"""Hands one batch to the members of a collection, each in the way that it wants."""

from collections.abc import Mapping, Sized
from functools import partial
from typing import Any

import numpy as np

from streammetrics._core import driver
from streammetrics._core.batch import Batch, host_weights
from streammetrics._core.convert import as_numpy
from streammetrics._core.errors import InputError
from streammetrics._engine.stateful import Feeding, Stateful
from streammetrics._state.transaction import Transaction
from streammetrics.metrics.inferred import Inferred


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

    def update(self, y_true: Any, y_pred: Any, weights: Any, values: Mapping[str, Any]) -> None:
        """All or nothing."""
        weights = None if weights is None else host_weights(weights)
        call = partial(self._call, y_true, y_pred, weights, values) if self._called else None
        readers = self._sharing
        if self._inferred:
            readers = [member.chosen for member in self._inferred] + readers
        if not readers:
            self._call(y_true, y_pred, weights, values)
        elif y_true is None or y_pred is None:
            raise InputError("y_true and y_pred are both needed; received None")
        elif not self._inferred or None not in readers:
            driver.update(readers, y_true, y_pred, weights, call)
        else:
            batch = Batch.for_metric(y_true, y_pred, weights)
            with Transaction():
                chosen = [x.chosen or x.choose(batch) for x in self._inferred if not batch.is_empty]
                driver.update(chosen + self._sharing, y_true, y_pred, weights, call)

    def _call(self, y_true: Any, y_pred: Any, weights: Any, values: Mapping[str, Any]) -> None:
        """Update the members that do not read blocks."""
        rows = _count_rows(y_true)
        with Transaction():
            for name, member, feeding in self._called:
                inputs: tuple[Any, ...] = y_true, y_pred
                weight = weights
                if feeding.takes_values:
                    value, weight = _weighted(name, values[name], feeding, weights, rows)
                    if type(value) is float and not _has_weight(rows, weights):
                        continue
                    inputs = (value,)
                keywords = {} if weight is None else {"sample_weight": weight}
                for key in feeding.keywords:
                    keywords[key] = values[key]
                member.update_state(*inputs, **keywords)


def has_data(y_true: Any, weights: Any) -> bool:
    if not isinstance(y_true, Mapping):
        return _has_weight(_count_rows(y_true), None if weights is None else host_weights(weights))
    by_output = weights if isinstance(weights, Mapping) else dict.fromkeys(y_true, weights)
    return any(has_data(labels, by_output.get(output)) for output, labels in y_true.items())


def _has_weight(rows: int | None, weights: Any) -> bool:
    return rows != 0 and (weights is None or bool(np.count_nonzero(weights)))


def _count_rows(y_true: Any) -> int | None:
    if hasattr(y_true, "shape"):
        return int(y_true.shape[0]) if len(y_true.shape) else 1
    if isinstance(y_true, Mapping):
        return _count_rows(next(iter(y_true.values()), None))
    if y_true is None:
        return None
    return len(y_true) if isinstance(y_true, Sized) and not isinstance(y_true, str) else 1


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
