"""Calls on a metric while PyTorch records kernels in order to replay them without Python."""

from collections.abc import Sequence
from typing import Any

from streammetrics._backends.base import Compiler, Unreadable


class Recorder(Compiler):
    """A replay cannot reach the host, where a metric's state is, so every call is refused."""

    def __init__(self, name: str) -> None:
        self.name = name

    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        raise Unreadable(
            f"{method}() would run only once, when {self.name} records it",
            "Return the tensors from the step and make this call outside it, or use torch.compile.",
        )


JIT_TRACE, CUDA_GRAPH = Recorder("torch.jit.trace"), Recorder("the capture of a CUDA graph")
