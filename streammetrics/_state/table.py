"""Tables of sums. An update takes time by the number of cells that it adds, not by the size."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends import Shape
from streammetrics._backends.base import Cells
from streammetrics._state.storage import decode_array, decode_shape, encode_array
from streammetrics._state.transaction import current_transaction
from streammetrics._state.variable import Variable

_MOST_LISTED_CELLS = 1 << 14
"""With more entries than this, a table is kept as an array."""
_MOST_UNDO_CELLS = 1 << 19
"""A transaction that changes more cells than this copies the table instead of noting each one."""


class _Listed(NamedTuple):
    """A table that has had few entries, as the list of them."""

    shape: Shape
    places: ndarray = np.empty(0, np.int64)
    amounts: ndarray = np.empty(0)


class Table(Variable):
    """An array of sums, such as a confusion matrix.

    While it is nearly empty it keeps only a list of its entries, since a wrapper may hold many
    tables. A first axis of length None grows with what is added.
    """

    @property
    def shape(self) -> Shape:
        return self.raw.shape if isinstance(self.raw, _Listed) else super().shape

    @property
    def value(self) -> ndarray:
        if not isinstance(self.raw, _Listed):
            return super().value
        shape, places, amounts = self.raw
        return np.asarray(np.bincount(places, amounts, math.prod(shape)), float).reshape(shape)

    def add(self, amount: ndarray | Cells | float) -> None:
        """Add a whole table, flat or not, or some cells, in time that depends on their number."""
        if isinstance(amount, Cells):
            self._add_cells(*amount)
            return
        table = np.reshape(amount, (-1, *self.shape[1:]))
        self.grow(len(table))
        current = self.value if isinstance(self.raw, _Listed) else self.raw
        self.set(current + padded(table, self.shape[0]).astype(float, copy=False))

    def grow(self, length: int) -> None:
        if length > (shape := self.shape)[0]:
            raw = self.raw
            if isinstance(raw, ndarray):
                self.set(padded(raw, length))
            else:
                self.set(_Listed((length, *shape[1:]), *(raw[1:] if raw else ())))

    def _add_cells(self, places: ndarray, amounts: ndarray | None) -> None:
        places = places.ravel()
        if amounts is not None:
            kept = np.flatnonzero(amounts)
            places, amounts = places.take(kept), amounts.take(kept).astype(float, copy=False)
        if not len(places):
            return
        if self.declared_shape[0] is None:
            self.grow(int(places.max()) // math.prod(self.shape[1:]) + 1)
        if isinstance(raw := self.raw, ndarray):
            self._add_in_place(places, 1.0 if amounts is None else amounts)
            return
        shape, old_places, old_amounts = raw if isinstance(raw, _Listed) else _Listed(self.shape)
        amounts = np.ones(len(places)) if amounts is None else amounts
        self.set(_Listed(shape, np.append(old_places, places), np.append(old_amounts, amounts)))
        if len(self.raw.places) > min(math.prod(shape) // 2, _MOST_LISTED_CELLS):
            self.set(self.value)

    def _add_in_place(self, places: ndarray, amounts: ndarray | float) -> None:
        transaction = current_transaction()
        if transaction is not None and id(self) not in transaction.undos:
            transaction.cells += len(places)
            if transaction.cells > min(self.raw.size, _MOST_UNDO_CELLS):
                self.set(self.raw.copy())
            else:
                old = self.raw.take(places)
                transaction.undos[object()] = partial(self.raw.put, places.copy(), old)
        np.add.at(self.raw.reshape(-1), places.astype(np.intp, copy=False), amounts)

    def assign(self, value: object) -> Self:
        super().assign(value)
        if isinstance(self.raw, ndarray) or self.raw:
            self.set(np.ascontiguousarray(self.view))
        return self

    def merge(self, others: Sequence[Self]) -> None:
        for other in others:
            if isinstance(raw := other.raw, _Listed | ndarray):
                self.grow(raw.shape[0])
                self.add(raw if isinstance(raw, ndarray) else Cells(*raw[1:]))

    def dump(self) -> object:
        raw = self.raw
        if isinstance(raw, ndarray) and 4 * np.count_nonzero(raw) > raw.size:
            return super().dump()
        if isinstance(raw, ndarray):
            raw = _Listed(raw.shape, places := np.flatnonzero(raw), raw.take(places))
        shape, places, amounts = raw or _Listed(self.shape)
        cells = [encode_array(places.astype(np.int64)), encode_array(amounts)]
        return {"shape": list(shape), "cells": cells}

    def load(self, dumped: Any) -> None:
        if "cells" not in dumped:
            return super().load(dumped)
        shape, (places, amounts) = decode_shape(dumped["shape"]), map(decode_array, dumped["cells"])
        is_list = places.shape == amounts.shape == (places.size,)
        if not (is_list and places.dtype == np.int64 and amounts.dtype == np.float64):
            raise ValueError(f"{self.name!r} must have a list of cells, and a number for each")
        if not self._allows_shape(shape) or ((places < 0) | (places >= math.prod(shape))).any():
            raise ValueError(f"{self.name!r} has cells outside its shape {shape}")
        self.reset()
        self.grow(shape[0])
        return self.add(Cells(places, amounts))


def padded(table: ndarray, length: int, axis: int = 0) -> ndarray:
    if table.shape[axis] >= length:
        return table
    widths = [(0, (length - n) * (i == axis)) for i, n in enumerate(table.shape)]
    return np.pad(table, widths)
