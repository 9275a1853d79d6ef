"""All-or-nothing changes to state."""

from collections.abc import Callable, Hashable
from contextvars import Context, ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")


class Transaction:
    """How to undo each change so far."""

    __slots__ = ("cells", "undos")

    def __init__(self) -> None:
        self.undos: dict[Hashable, Callable[[], object]] = {}
        self.cells = 0
        """How many single cells of large arrays `undos` holds."""

    def run(self, action: Callable[[], T]) -> T:
        _current.set(self)
        return action()

    def roll_back(self) -> None:
        while self.undos:
            self.undos.popitem()[1]()


_current: ContextVar[Transaction | None] = ContextVar("transaction", default=None)
current_transaction = _current.get


def atomically(action: Callable[[], T], is_kept: bool = True) -> T:
    """Run `action`, and undo its changes to declared state if it raises or is not to be kept.

    Transactions nest. This is no context manager, because an interrupt can skip an `__exit__`.
    """
    transaction, outer = Transaction(), current_transaction()
    try:
        outcome = copy_context().run(transaction.run, action)
        if not is_kept:
            transaction.roll_back()
        elif outer is not None:
            outer.cells += transaction.cells
            for key, undo in transaction.undos.items():
                outer.undos.setdefault(key, undo)
    except BaseException:
        transaction.roll_back()
        raise
    return outcome


def independently(action: Callable[[], object]) -> None:
    """`atomically`, but no transaction around this call can undo it."""
    Context().run(atomically, action)


def on_rollback(undo: Callable[[], object]) -> None:
    """Call this before the change, with an `undo` that does no harm if that never happens."""
    if (transaction := current_transaction()) is not None:
        transaction.undos[object()] = undo
