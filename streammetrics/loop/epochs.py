"""The state that lets a collection continue an epoch from a checkpoint."""

from collections.abc import Sequence
from typing import Self

from streammetrics._state.variable import State


class OpenEpoch(State):
    """Whether an epoch has begun and not ended. A checkpoint or a pickle stores that as a bool."""

    is_running = False
    """Whether the program is inside `with collection.epoch()`."""
    was_cut_short = False
    """Whether an exception ended the latest epoch.

    A checkpoint that is saved in the handler continues that epoch. This object starts a new one.
    """

    @property
    def should_resume(self) -> bool:
        """Whether it was loaded from an open epoch, so that the next entry must not reset."""
        return bool(self.raw)

    def reset(self) -> None:
        super().reset()
        self.was_cut_short = False

    def fresh(self) -> Self:
        return type(self)(self.name, False)

    def merge(self, others: Sequence[Self]) -> None:
        """Where the others stand in their loops says nothing about this one."""

    def dump(self) -> bool:
        return self.should_resume or self.is_running or self.was_cut_short

    def load(self, dumped: object) -> None:
        if dumped not in (False, True):
            raise ValueError(f"{self.name} is {dumped!r:.80}")
        self.was_cut_short = False
        self.set(bool(dumped))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_raw": self.dump(), "is_running": False, "was_cut_short": False}
