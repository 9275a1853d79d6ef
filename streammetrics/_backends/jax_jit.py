"""Calls on a metric inside `jax.jit`, which are refused: its state must pass through the step.

An update loads this file as soon as JAX is imported, so it must work with any release of JAX.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax

from streammetrics._backends.base import Compiler, Unreadable

USE_STATELESS = (
    "Inside jax.jit, use the stateless_* methods of a built-in metric or a collection, or make "
    "this call through jax.debug.callback."
)


class Jit(Compiler):
    is_functional = True

    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise Unreadable(f"{method}() would run only once, when JAX traces it", USE_STATELESS)


JIT = Jit()


def _trace_finder() -> tuple[Callable[[tuple[()]], object], object]:
    """A quick function, and the object that it returns whenever no transformation is active."""
    # `vars` leaves out the deprecated names, which would warn.
    names = dict(vars(jax.core))
    if "trace_state_clean" in names:  # JAX before 0.4.36.
        return lambda _: names["trace_state_clean"](), True
    with contextlib.suppress(ImportError):  # JAX 0.10 moved the function here.
        names |= vars(importlib.import_module("jax.extend.core"))
    if "find_top_trace" not in names:  # Beside such a release, every call takes the slow test.
        return lambda _: False, True
    with jax.ensure_compile_time_eval():
        return names["find_top_trace"], names["find_top_trace"](())


_find_trace, _NO_TRACE = _trace_finder()


def active_jit() -> Jit | None:
    """`JIT` if operations are being staged. Under `jax.grad` alone they still run one by one."""
    if _find_trace(()) is _NO_TRACE:
        return None
    return JIT if isinstance(jax.lax.add(1, 1), jax.core.Tracer) else None


@functools.cache
def register(kind: Any) -> None:
    jax.tree_util.register_pytree_node(kind, lambda x: ([x.value], None), kind.holding)
