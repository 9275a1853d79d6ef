"""All-or-nothing changes to state."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from typing import Self


class Transaction:
    """Undoes every change to declared state if its block raises. Transactions nest."""

    __slots__ = ("_outer", "_token", "cells", "undos")

    def __init__(self) -> None:
        self.undos: dict[Hashable, Callable[[], object]] = {}
        self.cells = 0
        """How many single cells of large arrays `undos` holds."""

    def __enter__(self) -> Self:
        self._outer = current_transaction()
        self._token = _current.set(self)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        _current.reset(self._token)
        if error_type is not None:
            self.roll_back()
        elif self._outer is not None:
            self._outer.cells += self.cells
            for key, undo in self.undos.items():
                self._outer.undos.setdefault(key, undo)

    def roll_back(self) -> None:
        while self.undos:
            self.undos.popitem()[1]()


_current: ContextVar[Transaction | None] = ContextVar("transaction", default=None)
current_transaction = _current.get


def on_rollback(undo: Callable[[], object]) -> None:
    if (transaction := current_transaction()) is not None:
        transaction.undos[object()] = undo


def atomically(action: Callable[[], object]) -> None:
    """Run `action`, and undo its changes to declared state if it raises."""
    with Transaction():
        action()
