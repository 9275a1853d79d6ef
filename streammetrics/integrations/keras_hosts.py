"""How a step on each of Keras' backends reaches state that lives on the host."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streammetrics._backends import Array

T = TypeVar("T")
Logs = NDArray[np.float32] | dict[str, NDArray[np.float32]]


class Host:
    """Keras has imported its backend's library before one of these is made."""

    needs_shapes = False
    """Whether a compiled step must know the shape of a result before it has run."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def is_tracing(self) -> bool:
        """Whether a call made now would run once, while a step is compiled."""
        return False

    def untraced(self) -> contextlib.AbstractContextManager[object]:
        """In it, calls run at once although a step is being traced."""
        raise NotImplementedError

    def now(self, action: Callable[..., T], *arguments: object) -> T:
        """Act after all steps so far have finished."""
        return action(*arguments)

    def at_each_step(self, action: Callable[..., None], *tensors: Array) -> None:
        raise NotImplementedError

    def read_at_each_step(self, read: Callable[[], Logs], like: Logs) -> Array | dict[str, Array]:
        raise NotImplementedError

    def count_processes(self) -> int:
        raise NotImplementedError


class TorchHost(Host):
    def count_processes(self) -> int:
        distributed = sys.modules["torch"].distributed
        is_distributed = distributed.is_available() and distributed.is_initialized()
        return int(distributed.get_world_size()) if is_distributed else 1

    def now(self, action: Callable[..., T], *arguments: object) -> T:
        outcome: T = sys.modules["torch"].compiler.disable(action)(*arguments)
        return outcome


class TensorFlowHost(Host):
    def count_processes(self) -> int:
        resolver = sys.modules["tensorflow"].distribute.get_strategy().cluster_resolver
        return sum(map(len, resolver.cluster_spec().as_dict().values())) if resolver else 1

    def is_tracing(self) -> bool:
        return not sys.modules["tensorflow"].executing_eagerly()

    def untraced(self) -> contextlib.AbstractContextManager[object]:
        scope: contextlib.AbstractContextManager[object] = sys.modules["tensorflow"].init_scope()
        return scope

    def at_each_step(self, action: Callable[..., None], *tensors: Array) -> None:
        def call(*arrays: Array) -> list[Array]:
            given = iter(arrays)
            action(*(None if x is None else next(given) for x in tensors))
            return []

        self._call_back(call, [x for x in tensors if x is not None], 0)

    def read_at_each_step(self, read: Callable[[], Logs], like: Logs) -> Array | dict[str, Array]:
        from streammetrics._backends.tf_function import with_static_shapes

        tf = sys.modules["tensorflow"]
        nest = tf.nest
        values = self._call_back(
            lambda: nest.flatten(_with_keys_of(like, read())), [], len(nest.flatten(like))
        )
        if isinstance(like, dict):  # Each entry is a single number.
            return nest.pack_sequence_as(like, [tf.ensure_shape(x, ()) for x in values])
        return with_static_shapes(self.owner.metric, values[0], like)

    def _call_back(
        self, action: Callable[..., Sequence[np.ndarray]], tensors: list[Array], outputs: int
    ) -> list[Array]:
        from streammetrics._backends.tf_function import call_back, is_under_xla

        if is_under_xla():
            raise ValueError(
                f"as_keras: {self.owner.name!r} runs on the host, which TensorFlow cannot reach "
                "under jit_compile=True (what 'auto' means on a GPU). Pass jit_compile=False."
            )
        return call_back(action, tensors, [sys.modules["tensorflow"].float32] * outputs)


class JaxHost(Host):
    """JAX orders callbacks only by their data, so each one takes a token and hands it on."""

    needs_shapes = True

    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self.token = owner.add_variable((), "zeros", "float32", name="token")

    def count_processes(self) -> int:
        return int(sys.modules["jax"].process_count())

    def is_tracing(self) -> bool:
        jax = sys.modules["jax"]
        return isinstance(jax.lax.neg(0), jax.core.Tracer)

    def untraced(self) -> contextlib.AbstractContextManager[object]:
        jax = sys.modules["jax"]
        scope: contextlib.AbstractContextManager[object] = jax.ensure_compile_time_eval()
        return scope

    def now(self, action: Callable[..., T], *arguments: object) -> T:
        sys.modules["jax"].effects_barrier()
        return action(*arguments)

    def at_each_step(self, action: Callable[..., None], *tensors: Array) -> None:
        self._call_back(action, None, tensors)

    def read_at_each_step(self, read: Callable[[], Logs], like: Logs) -> Array | dict[str, Array]:
        def conforming_logs() -> object:
            logs = _with_keys_of(like, read())
            return sys.modules["jax"].tree.map(_with_shape_of, like, logs)

        return self._call_back(conforming_logs, like, ())

    def _call_back(
        self, action: Callable[..., object], like: Logs | None, tensors: tuple[Array, ...]
    ) -> Any:
        import jax
        from jax.experimental import io_callback

        def call(token: Array, tensors: object) -> tuple[Array, object]:
            return token, action(*jax.tree.map(np.asarray, tensors))

        token = self.token.value
        token, outcome = io_callback(call, (token, like), token, tensors)
        self.token.assign(token)
        return outcome


# A step's outputs are fixed when it is traced. What does not fit them is NaN in the step's logs;
# the epoch's figures are read outside the step, and are whole.
def _with_keys_of(like: Logs, logs: Logs) -> Logs:
    if isinstance(like, dict) and isinstance(logs, dict):
        return {key: logs.get(key, np.full_like(x, np.nan)) for key, x in like.items()}
    return logs


def _with_shape_of(like: NDArray[np.float32], found: NDArray[np.float32]) -> NDArray[np.float32]:
    return found if found.shape == like.shape else np.full_like(like, np.nan)


HOSTS: dict[str, type[Host]] = {"jax": JaxHost, "tensorflow": TensorFlowHost, "torch": TorchHost}
