"""Tables of counts that cost by what is added to them, however large they are."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._core.shapes import Shape
from streammetrics._core.sums import bin_totals
from streammetrics._state.transaction import current_transaction
from streammetrics._state.variable import Variable, require_same_width

_MOST_LISTED_CELLS = 1 << 14
_MOST_UNDO_CELLS = 1 << 19


class Cells(NamedTuple):
    """Amounts to add at flat positions of an array that is too large to build for one batch."""

    places: ndarray
    amounts: ndarray | None


def tally(places: ndarray, weights: ndarray | None, size: int) -> ndarray | Cells:
    """The weight at each of `size` positions, in the form that costs less."""
    if size <= 128 or size <= len(places):
        return bin_totals(places, weights, size)
    return Cells(places, weights)


class _Listed(NamedTuple):
    """A table that has had few entries, as the list of them."""

    shape: Shape
    places: ndarray = np.empty(0, np.intp)
    amounts: ndarray = np.empty(0)


class Tally(Variable):
    """A table of sums. A wrapper keeps many, so one that is nearly empty takes little memory."""

    @property
    def shape(self) -> Shape:
        return self.raw.shape if isinstance(self.raw, _Listed) else super().shape

    @property
    def value(self) -> ndarray:
        if not isinstance(self.raw, _Listed):
            return super().value
        shape, places, amounts = self.raw
        return np.asarray(np.bincount(places, amounts, math.prod(shape)), float).reshape(shape)

    def add_tally(self, counts: ndarray | Cells, shape: Shape) -> None:
        """Add what `tally` gave. `Cells` go in place, so that they cost by their number."""
        if isinstance(counts, ndarray):
            if type(self.raw) is _Listed:
                self.set(self.value)
            self.add(counts if len(shape) == 1 else counts.reshape(shape))
        elif type(self.raw) is ndarray:
            self._add_in_place(counts)
        else:
            self._add_to_list(counts, shape)

    def _add_to_list(self, cells: Cells, shape: Shape) -> None:
        _, places, amounts = self.raw if isinstance(self.raw, _Listed) else _Listed(shape)
        added = np.ones(len(cells.places)) if cells.amounts is None else cells.amounts
        self.set(_Listed(shape, np.append(places, cells.places), np.append(amounts, added)))
        if len(self.raw.places) > min(math.prod(shape) // 2, _MOST_LISTED_CELLS):
            self.set(self.value)

    def _add_in_place(self, cells: Cells) -> None:
        transaction = current_transaction()
        if transaction is not None and id(self) not in transaction.undos:
            transaction.cells += len(cells.places)
            if transaction.cells > min(self.raw.size, _MOST_UNDO_CELLS):
                self.set(self.raw.copy())
            else:
                old = self.raw.take(cells.places)
                transaction.undos[object()] = partial(self.raw.put, cells.places.copy(), old)
        amounts = 1.0 if cells.amounts is None else cells.amounts
        np.add.at(self.raw.reshape(-1), cells.places, amounts)

    def assign(self, value: object) -> Self:
        super().assign(value)
        if isinstance(self.raw, ndarray):
            self.raw = np.ascontiguousarray(self.raw)
        elif self.raw:
            self.raw = self.value
        return self

    def merge(self, others: Sequence[Self]) -> None:
        for other in others:
            if isinstance(raw := other.raw, _Listed | ndarray):
                self._require_mergeable(other.shape)
                self.add_tally(raw if isinstance(raw, ndarray) else Cells(*raw[1:]), other.shape)

    def _require_mergeable(self, shape: Shape) -> None:
        require_same_width(self.shape[0], shape[0])


class GrowingTally(Tally):
    """A count per class id, which grows with the ids that it sees."""

    def add_tally(self, counts: ndarray | Cells, shape: Shape) -> None:
        if type(self.raw) is not ndarray or self.raw.shape != shape:
            shape = max(self.shape, shape)
            if isinstance(self.raw, _Listed):
                self.set(self.raw._replace(shape=shape))
            elif isinstance(self.raw, ndarray) and len(self.raw) < shape[0]:
                self.set(padded(self.raw, shape[0]))
            counts = counts if isinstance(counts, Cells) else padded(counts, shape[0])
        super().add_tally(counts, shape)

    def _require_mergeable(self, shape: Shape) -> None:
        pass


def padded(counts: ndarray, length: int) -> ndarray:
    return counts if len(counts) == length else np.append(counts, np.zeros(length - len(counts)))
