"""Calls on a metric inside `torch.compile`: an operator that the compiled step runs."""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from streammetrics._backends.base import Compiler

_numbers = itertools.count()
_calls: dict[int, tuple[weakref.ref[Any], str, Any, tuple[int, ...]]] = {}
with torch.inference_mode(False):
    # Claiming to write to this keeps the compiler from dropping or reordering the calls.
    _TOKEN = torch.zeros((), device="cpu")


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _number_of(owner: Any, _: int, method: str, template: Any, masked: tuple[int, ...]) -> int:
    """Runs once, while tracing. Unlike an id, the number lets a later process reuse the graph."""
    number = next(_numbers)
    _calls[number] = weakref.ref(owner, lambda _: _calls.pop(number)), method, template, masked
    return number


@torch.library.custom_op(  # type: ignore[untyped-decorator]
    "streammetrics::call", mutates_args=["token"], tags=(torch.Tag.cudagraph_unsafe,)
)
def _call(token: Tensor, number: int, tensors: list[Tensor], masks: list[Tensor]) -> None:
    reference, method, template, masked = _calls[number]
    tensors = list(tensors)
    for position, mask in zip(masked, masks, strict=True):
        tensors[position] = tensors[position].detach()
        tensors[position]._keras_mask = mask
    owner: Any = reference()
    owner._at_run_time(method, *_filled(template, tensors))


_call.register_fake(lambda *_: None)


def _template(value: Any, found: list[Any]) -> Any:
    """`value` with each array or number moved to `found`, and its position left in its place."""
    if type(value) is dict:
        return {key: _template(item, found) for key, item in value.items()}
    if type(value) is tuple:
        return tuple([_template(item, found) for item in value])
    if value is None:
        return None
    found.append(value)
    return len(found) - 1


def _filled(template: Any, tensors: Sequence[Tensor]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(item, tensors) for key, item in template.items()}
    if isinstance(template, tuple):
        return tuple(_filled(item, tensors) for item in template)
    return None if template is None else tensors[template]


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor | np.ndarray):
        return torch.as_tensor(value).detach()
    # In a product a number can vary from step to step. `torch.tensor` would compile for each value.
    dtype = torch.float64 if isinstance(value, float) else torch.int64
    return torch.ones((), dtype=dtype, device="cpu") * value


@torch.compiler.disable(  # type: ignore[untyped-decorator]
    reason="streammetrics reads state, lists and text on the host: make this call outside the step."
)
def _between_graphs(owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return owner._at_run_time(method, args, kwargs)


class Dynamo(Compiler):
    has_frames = False

    def run(self, owner: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        is_tracing = torch.compiler.is_dynamo_compiling()
        if not is_tracing or method not in ("update_state", "reset_state"):
            return _between_graphs(owner, method, args, kwargs)
        found: list[Any] = []
        template = _template((tuple(args), kwargs), found)
        if not all(isinstance(x, Tensor | np.ndarray | int | float) for x in found):
            return _between_graphs(owner, method, args, kwargs)
        masks = {i: x._keras_mask for i, x in enumerate(found) if _has_keras_mask(x)}
        # Taking the id makes Dynamo check at each step that the owner is the same object.
        number = _number_of(owner, id(owner), method, template, tuple(masks))
        return _call(_TOKEN, number, [_as_tensor(x) for x in found], list(masks.values()))


def _has_keras_mask(value: Any) -> bool:
    return isinstance(value, Tensor) and getattr(value, "_keras_mask", None) is not None


DYNAMO = Dynamo()
