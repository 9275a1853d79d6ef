"""`synchronize`: the state of every worker, merged."""

import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from streammetrics._backends import workers
from streammetrics._base.stateful import Stateful
from streammetrics._inputs.errors import InputError

S = TypeVar("S", bound=Stateful)
Message = dict[str, Any]


def synchronize(
    metric_or_collection: S,
    all_gather: Callable[[Message], Iterable[Message]] | None = None,
    *,
    group: object = None,
) -> S:
    """Merge the data of all workers into a new object. The local state does not change.

    Every worker must call it at the same point. The workers are those of `torch.distributed` or
    else of `jax.distributed`, if one is initialised; otherwise there is only this process. With
    NCCL, each worker must have called `torch.cuda.set_device`.

    Args:
        metric_or_collection: This worker's metric, collection or wrapper.
        all_gather: For any other way of running workers, a function that takes this worker's
            object and returns a list of every worker's, as mpi4py's `comm.allgather` does.
        group: A `torch.distributed` process group, to gather from its members alone.

    Returns:
        A copy of `metric_or_collection` that holds the data of every worker.

    Example:
        >>> from streammetrics import Sum
        >>> local = Sum()
        >>> local.update_state(2)
        >>> synchronize(local, all_gather=lambda state: [state, state]).result()
        4.0
    """
    local = metric_or_collection
    try:
        if all_gather is not None and group is not None:
            raise InputError("group has no effect beside all_gather", "Pass only one of them.")
        messages = all_gather(_message(local)) if all_gather else _gathered(_message(local), group)
        merged = local.clone()  # It may raise, so it waits until the other workers have heard.
        # The states are loaded one at a time, so that memory does not grow with the workers.
        for worker, message in enumerate(messages):
            if "error" in message:
                raise InputError.complete(f"On worker {worker}, {message['error']}")
            shard = local.clone()
            shard.load_state_dict(message)
            merged.merge_state([shard])
    except InputError as error:
        raise local._blame(error) from None
    merged._stream.is_synchronized = True
    return merged


def _message(local: Stateful) -> Message:
    try:
        return local.state_dict()
    except ValueError as error:
        # Raising before the others have heard would leave them waiting for ever.
        return {"error": str(error)}


def _gathered(message: Message, group: object) -> Iterable[Message]:
    is_member = True if group is None else workers.is_in(group)
    if is_member is None:
        problem = "group needs torch.distributed, which is not initialised"
        raise InputError(problem, "Call init_process_group first, or leave group out.")
    if not is_member:
        problem = f"group must include this worker, rank {workers.rank_and_size()[0]}"
        raise InputError(problem, "Call synchronize only on the members of the group.")
    return map(json.loads, workers.gathered(json.dumps(message), group))
