"""Methods that act on state on the host. In a compiled function they run at each step, or raise."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from streammetrics._backends import Compiler, Unreadable, active_compiler, without_autograph
from streammetrics._engine.completeness import report_deferred_error
from streammetrics._engine.stream import HasState
from streammetrics._inputs.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])

_PUBLIC_NAMES = {"_enter_epoch": "epoch", "_end_epoch": "epoch"}


@without_autograph
def compiled_call(
    compiler: Compiler, owner: HasState, method: str, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Have the compiler that is tracing this call repeat it at each step of its function."""
    try:
        return compiler.run(owner, method, args, kwargs)
    except Unreadable as error:
        problem, fix = error.args
        problem = problem.replace(method, _PUBLIC_NAMES.get(method, method))
        raise owner._blame(InputError(problem, fix)) from None


def on_host(method: F, is_read: bool = False) -> F:
    """Run a method under its object's lock, and make its `InputError` name the object."""
    name = method.__name__

    @without_autograph
    @functools.wraps(method)
    def guarded(self: HasState, *args: Any, **kwargs: Any) -> Any:
        if (compiler := active_compiler()) is not None:
            return compiled_call(compiler, self, name, args, kwargs)
        stream = self._stream
        try:
            with stream.lock:
                if is_read:
                    report_deferred_error(self)
                    stream.was_just_read = True
                return method(self, *args, **kwargs)
        except InputError as error:
            raise self._blame(error) from None

    return guarded  # type: ignore[return-value]


def reads_state(method: F) -> F:
    """As `on_host`, but it first raises the error of any batch that was left out."""
    return on_host(method, is_read=True)
