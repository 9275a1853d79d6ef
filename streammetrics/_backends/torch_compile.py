"""Calls on a metric inside `torch.compile`: an operator that the compiled step runs."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streammetrics._backends.base import Compiler

_SEPARATOR = "\x1f"
_owners: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
# Claiming to write to this keeps the compiler from dropping or reordering the calls.
_TOKEN = torch.zeros(())


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register(owner: Any) -> bool:
    _owners[id(owner)] = owner
    return True


@torch.library.custom_op(
    "streammetrics::call", mutates_args=["token"], tags=(torch.Tag.cudagraph_unsafe,)
)
def _call(token: Tensor, owner: int, method: str, paths: str, tensors: list[Tensor]) -> None:
    """Each path names an argument, and after a colon its key if that is a dict."""
    given: dict[str, Any] = {}
    for path, tensor in zip(paths.split(_SEPARATOR), tensors, strict=False):
        argument, is_dict, key = path.partition(":")
        if is_dict:
            given.setdefault(argument, {})[key] = tensor
        else:
            given[argument] = tensor
    count = max((int(name) + 1 for name in given if name.isdigit()), default=0)
    args = [given.pop(str(position), None) for position in range(count)]
    _owners[owner]._at_run_time(method, args, given)


_call.register_fake(lambda *_: None)


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    reason="streammetrics reads state, and text, on the host: make this call outside the step."
)
def _between_graphs(owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return owner._at_run_time(method, args, kwargs)


class Dynamo(Compiler):
    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        leaves = []
        for name, value in [*((str(i), x) for i, x in enumerate(args)), *kwargs.items()]:
            if isinstance(value, dict) and all(isinstance(key, str) for key in value):
                leaves += [(f"{name}:{key}", x) for key, x in value.items()]
            elif value is not None:
                leaves.append((name, value))
        are_numbers = all(isinstance(x, Tensor | np.ndarray | int | float) for _, x in leaves)
        if method not in ("update_state", "reset_state") or not are_numbers:
            return _between_graphs(owner, method, args, kwargs)
        _register(owner)
        tensors = [
            torch.ones((), dtype=torch.float64) * x
            if isinstance(x, int | float)
            else torch.as_tensor(x).detach()
            for _, x in leaves
        ]
        return _call(_TOKEN, id(owner), method, _SEPARATOR.join(p for p, _ in leaves), tensors)


DYNAMO = Dynamo()
