"""`synchronize`: the state of every worker, merged."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from streammetrics._core.errors import InputError
from streammetrics._engine.stateful import Stateful, _without_labels

S = TypeVar("S", bound=Stateful)
Message = dict[str, Any]


def synchronize(
    metric_or_collection: S,
    all_gather: Callable[[Any], Iterable[Any]] | None = None,
    *,
    group: object = None,
) -> S:
    """A copy that holds the data of all workers. The local state does not change.

    Every worker must call it at the same point. The workers are those of `torch.distributed` or
    else of `jax.distributed`, if one is initialised; otherwise there is only this process. With
    NCCL, each worker must have called `torch.cuda.set_device`.

    Args:
        metric_or_collection: This worker's metric, collection or wrapper.
        all_gather: For another engine: takes this worker's object and returns every worker's, as
            mpi4py's `comm.allgather` does.
        group: A `torch.distributed` process group, to gather from its members alone.

    >>> from streammetrics import Sum
    >>> local = Sum()
    >>> local.update_state(2)
    >>> synchronize(local, all_gather=lambda state: [state, state]).result()
    4.0
    """
    local, merged = metric_or_collection, metric_or_collection.clone()
    config = _without_labels(local._plain_config())
    try:
        if all_gather is not None and group is not None:
            raise InputError("group has no effect beside all_gather", "Pass only one of them.")
        messages = all_gather(_message(local)) if all_gather else _gathered(_message(local), group)
        # One shard at a time, so that memory does not grow with the workers.
        for worker, message in enumerate(messages):
            if "error" in message:
                raise ValueError(f"On worker {worker}, {message['error']}")
            local._require_same(message["class_name"], _without_labels(message["config"]), config)
            shard = local.clone()
            shard._load(message["state"])
            merged.merge_state([shard])
    except InputError as error:
        raise local._blame(error) from None
    return merged


def _message(local: Stateful) -> Message:
    try:
        local._require_sound()
        state = local._dump()
    except ValueError as error:
        # Raising before the others have heard would leave them waiting for ever.
        return {"error": str(local._blame(error) if isinstance(error, InputError) else error)}
    return {"class_name": type(local).__name__, "config": local._plain_config(), "state": state}


def _gathered(message: Message, group: object) -> Iterable[Message]:
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        if torch.get_rank(group) < 0:
            problem = f"group must include this worker, rank {torch.get_rank()}"
            raise InputError(problem, "Call synchronize only on the members of the group.")
        texts: list[Any] = [None] * torch.get_world_size(group)
        torch.all_gather_object(texts, json.dumps(message), group)
        return map(json.loads, texts)
    if group is not None:
        problem = "group needs torch.distributed, which is not initialised"
        raise InputError(problem, "Call init_process_group first, or leave group out.")
    jax = sys.modules.get("jax")
    return _across_jax(message) if jax and jax.distributed.is_initialized() else [message]


def _across_jax(message: Message) -> Iterator[Message]:
    """JAX gathers only arrays of one shape, so the messages go as padded bytes."""
    from jax.experimental.multihost_utils import process_allgather

    text = json.dumps(message).encode()
    length = int(process_allgather(np.array(len(text))).max())
    gathered = process_allgather(np.frombuffer(text.ljust(length), np.uint8))
    return (json.loads(row.tobytes()) for row in gathered)
