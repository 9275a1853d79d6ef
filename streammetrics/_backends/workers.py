"""The processes of a `torch.distributed` or `jax.distributed` job."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np


def _torch() -> Any:
    torch = sys.modules.get("torch.distributed")
    return torch if torch and torch.is_available() and torch.is_initialized() else None


def _jax() -> Any:
    if not (jax := sys.modules.get("jax")):
        return None
    if hasattr(jax.distributed, "is_initialized"):
        return jax if jax.distributed.is_initialized() else None
    # Every checkpoint asks for its rank, so this must also work below the supported releases.
    return jax if jax._src.distributed.global_state.client else None


def rank_and_size() -> tuple[int, int]:
    if torch := _torch():
        return torch.get_rank(), torch.get_world_size()
    return (jax.process_index(), jax.process_count()) if (jax := _jax()) else (0, 1)


def is_in(group: object) -> bool | None:
    """Whether this worker belongs to a PyTorch process group; None outside such a job."""
    return torch.get_rank(group) >= 0 if (torch := _torch()) else None


def gathered(text: str, group: object) -> Iterable[str | bytes]:
    """Every worker's text, with spaces after it."""
    if torch := _torch():
        texts = [""] * torch.get_world_size(group)
        torch.all_gather_object(texts, text, group)
        return texts
    if not _jax():
        return [text]
    from jax.experimental.multihost_utils import process_allgather

    # JAX gathers only arrays of one shape.
    data = text.encode()
    length = int(process_allgather(np.array(len(data))).max())
    return (row.tobytes() for row in process_allgather(np.frombuffer(data.ljust(length), np.uint8)))
