"""Which framework, if any, is tracing the current call.

Every update asks, whatever its input is. So this code is quick, imports no framework, and works
beside any release of one. Only a call that is being traced needs a supported release.
"""

import functools
import importlib
from collections.abc import Callable
from sys import modules
from typing import Any, TypeVar, cast

from streammetrics._backends.base import Compiler

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Probe = Callable[[], Compiler | None]
"""Returns one framework's compiler while that is tracing, and otherwise None."""


def without_autograph(entry: T) -> T:
    """Keep `tf.function` from rewriting a function, or a class's calls, and all that it calls."""
    entry.autograph_info__ = None  # type: ignore[attr-defined]
    return entry


@without_autograph
def active_compiler() -> Compiler | None:
    """The compiler that is tracing this call, which would otherwise run only once."""
    if "torch" in modules:
        # Dynamo traces these lines, and would compile again if they read a cache that then changed.
        try:
            is_traced = modules["torch"].compiler.is_dynamo_compiling()
        except AttributeError:  # PyTorch before 2.3, or one whose import is blocked or under way.
            is_traced = False
        if is_traced:
            return _dynamo()
        if compiler := _probes["torch"]():
            return compiler
    if "tensorflow" in modules and (compiler := _probes["tensorflow"]()):
        return compiler
    return _probes["jax"]() if "jax" in modules else None


def outside_old_dynamo(loss: F) -> F:
    """Run a loss between two graphs, if the Dynamo that is compiling it is too old to trace it."""

    @without_autograph
    @functools.wraps(loss)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in modules and (found := active_compiler()) and not found.has_frames:
            import streammetrics._backends.torch_graph_breaks as breaks

            if breaks.IS_NEEDED:
                return breaks.fullgraph_needs_torch_2_11(loss, *args, **kwargs)
        return loss(*args, **kwargs)

    return cast(F, call)


def _dynamo() -> Compiler:
    import streammetrics._backends.torch_graph_breaks as breaks

    if breaks.IS_NEEDED:
        return breaks.GRAPH_BREAK
    from streammetrics._backends.torch_compile import DYNAMO

    return DYNAMO


def _torch_probe(torch: Any) -> Probe:
    from streammetrics._backends.torch_recorders import CUDA_GRAPH, JIT_TRACE

    # Dynamo skips some frames, but its hook still traces those below them. No public function tells
    # that. The private getter is no use either: in PyTorch 2.6 it corrupts reference counts.
    swap_frame_hook = _function(torch, "_C._dynamo.eval_frame.set_eval_frame")
    is_jit_tracing = _function(torch, "jit.is_tracing")
    has_cuda, cuda = torch.backends.cuda.is_built(), torch.cuda

    def probe() -> Compiler | None:
        if (hook := swap_frame_hook(None)) is not None:
            swap_frame_hook(hook)
            if hook:
                return _dynamo()
        if is_jit_tracing():
            return JIT_TRACE
        if has_cuda and cuda.is_initialized() and cuda.is_current_stream_capturing():
            return CUDA_GRAPH
        return None

    return probe


def _tensorflow_probe(tf: Any) -> Probe:
    is_eager = tf.executing_eagerly

    def probe() -> Compiler | None:
        # After `disable_eager_execution()` nothing is eager, although nothing is being traced.
        if is_eager() or not tf.inside_function():
            return None
        from streammetrics._backends.tf_function import TF_FUNCTION

        return TF_FUNCTION

    return probe


def _jax_probe(_: Any) -> Probe:
    from streammetrics._backends.jax_jit import active_jit

    return active_jit


def _function(module: Any, path: str) -> Callable[..., object]:
    """The function at a dotted path or, in a release that lacks it, one that returns None."""
    for name in path.split("."):
        module = getattr(module, name, None)
    return module or (lambda *_: None)


class _Probes(dict[str, Probe]):
    """By package name. Each probe is made on first use, so that it looks its functions up once."""

    def __missing__(self, package: str) -> Probe:
        if modules[package] is None:  # This is how a program blocks an import.
            return lambda: None
        make = {"torch": _torch_probe, "tensorflow": _tensorflow_probe, "jax": _jax_probe}[package]
        # If another thread is still importing the package, `import_module` waits for it.
        self[package] = make(importlib.import_module(package))
        return self[package]


_probes = _Probes()
