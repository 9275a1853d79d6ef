"""What a metric must know about the Lightning checkpoint into which it is being saved."""

import sys
import traceback
from collections.abc import Iterable
from typing import Any


def saving_trainer() -> Any:
    """The trainer whose `save_checkpoint` is running, or None. It runs on every rank."""
    # Lightning calls hooks on its own modules only, so a metric can learn this in no other way.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "save_checkpoint":
            owner = frame.f_locals.get("self")
            if hasattr(owner, "fit_loop"):
                return owner
    return None


def is_about_to_reset(trainer: Any, metrics: Iterable[object]) -> bool:
    """Whether one of the metrics was logged in an epoch that has seen its last batch.

    Lightning resets such a metric just after it has saved the checkpoint, and not when it resumes.
    """
    training = trainer.fit_loop.epoch_loop
    loops = [training.val_loop, training] if trainer.is_last_batch else [training.val_loop]
    # What has been logged is private. Without it, the metric is saved as it is.
    logged = {id(x.value) for loop in loops for x in getattr(loop, "_results", {}).values()}
    return any(id(metric) in logged for metric in metrics)
