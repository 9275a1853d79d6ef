"""Metrics and losses inside `torch.compile` before PyTorch 2.11, where they run between graphs.

An older Dynamo can neither hand a metric to an operator nor trace the losses' named tuples.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from streammetrics._backends.base import Compiler
from streammetrics._backends.versions import is_older, require_version

require_version("torch", purpose="a call inside torch.compile")

IS_NEEDED = is_older("torch", "2.11")
_REASON = f"streammetrics needs torch 2.11 or newer for fullgraph=True; found {torch.__version__}."


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    **({} if is_older("torch", "2.8") else {"reason": _REASON})
)
def fullgraph_needs_torch_2_11(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function between two graphs. Before 2.8, Dynamo's error shows only this name."""
    return function(*args, **kwargs)


class GraphBreak(Compiler):
    has_frames = False

    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return fullgraph_needs_torch_2_11(owner._at_run_time, method, args, kwargs)


GRAPH_BREAK = GraphBreak()
