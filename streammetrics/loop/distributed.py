"""`synchronize`: the state of every worker, merged."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from streammetrics._engine.stateful import Stateful

S = TypeVar("S", bound=Stateful)


def synchronize(
    metric_or_collection: S, all_gather: Callable[[Any], Iterable[Any]] | None = None
) -> S:
    """A copy that holds the data of all workers. The local state does not change.

    Every worker must call it at the same point.

    Args:
        metric_or_collection: This worker's metric, collection or wrapper.
        all_gather: Takes this worker's object and returns every worker's, as mpi4py's
            `comm.allgather` does. By default `torch.distributed` is used if it is initialised;
            otherwise there is only this process.

    >>> from streammetrics import Sum
    >>> local = Sum()
    >>> local.update_state(2)
    >>> synchronize(local, all_gather=lambda state: [state, state]).result()
    4.0
    """
    merged = metric_or_collection.clone()
    for state in (all_gather or _torch_all_gather)(metric_or_collection.state_dict()):
        shard = metric_or_collection.clone()
        shard.load_state_dict(state)
        merged.merge_state([shard])
    return merged


def _torch_all_gather(state: Any) -> list[Any]:
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return [state]
    states = [None] * distributed.get_world_size()
    distributed.all_gather_object(states, state)
    return states
