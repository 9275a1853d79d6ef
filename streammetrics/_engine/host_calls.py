"""Methods that act on host state. Under a compiler they act at every step, or raise."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import attrs

from streammetrics._backends import Compiler, Unreadable, active_compiler, without_autograph
from streammetrics._inputs.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

_PUBLIC_NAMES = {"_named_scalars": "scalars", "_enter_epoch": "epoch", "_end_epoch": "epoch"}


@attrs.define(eq=False)
class DeferredError:
    """Batches that broke a rule where nobody could be told at once."""

    message: str
    batches: int
    is_reported: bool = False

    def report(self) -> None:
        """Raise, but only the first time."""
        if not self.is_reported:
            self.is_reported = True
            count = "1 batch was" if self.batches == 1 else f"{self.batches} batches were"
            rest = f" {count} left out; read again for the result of the others."
            raise ValueError(self.message + rest * bool(self.batches))


@without_autograph
def compiled_call(
    compiler: Compiler, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    try:
        return compiler.run(owner, method, args, kwargs)
    except Unreadable as error:
        problem, fix = error.args
        problem = problem.replace(method, _PUBLIC_NAMES.get(method, method))
        raise owner._blame(InputError(problem, fix)) from None


def on_host(method: F) -> F:
    name = method.__name__

    @without_autograph
    @functools.wraps(method)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (compiler := active_compiler()) is not None:
            return compiled_call(compiler, self, name, args, kwargs)
        with self._lock:
            return method(self, *args, **kwargs)

    return guarded  # type: ignore[return-value]


def reads_state(method: F) -> F:
    """`on_host`, and it first reports any batch that was left out."""

    @functools.wraps(method)
    def checked(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._report()
        return method(self, *args, **kwargs)

    return on_host(checked)  # type: ignore[return-value]
