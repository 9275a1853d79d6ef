"""A metric as a `torchmetrics.Metric`. The state stays in the metric, not in tensors."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torchmetrics

from streammetrics._base.stateful import Stateful
from streammetrics.integrations.lightning import is_about_to_reset, saving_trainer
from streammetrics.loop import MetricCollection, synchronize


def adapt(metric: Stateful, **options: object) -> "TorchMetric":
    if isinstance(metric, MetricCollection):
        return TorchCollection(metric, **options)
    return TorchMetric(metric, **options)


class TorchMetric(torchmetrics.Metric):
    """Results are float64 tensors on the CPU. `metric` holds this process's data."""

    is_differentiable = False

    def __init__(self, metric: Stateful, **options: object) -> None:
        super().__init__(**options)
        self.metric = metric
        self._takes_values = metric._feeding().takes_values
        self._is_persistent = False

    @property
    def higher_is_better(self) -> bool | None:
        return {"max": True, "min": False}.get(getattr(self.metric, "direction", ""))

    def _wrap_update(self, update: Callable[..., None]) -> Callable[..., None]:
        """torchmetrics counts updates here, and `torch.compile` would compile for each count."""
        counted = super()._wrap_update(update)

        @functools.wraps(update)
        def call(*inputs: object, **keywords: object) -> None:
            if torch.compiler.is_compiling():
                self._computed, self._update_count = None, 1
                update(*inputs, **keywords)
            else:
                counted(*inputs, **keywords)

        return call

    def _feed(
        self,
        metric: Stateful,
        preds: object = None,
        target: object = None,
        sample_weight: object = None,
        **keywords: object,
    ) -> None:
        inputs = (preds, target) if self._takes_values else (target, preds)
        if sample_weight is not None:  # A user's metric need not take weights.
            keywords["sample_weight"] = sample_weight
        metric.update_state(*(x for x in inputs if x is not None), **keywords)

    def update(self, *inputs: object, **keywords: object) -> None:
        """Take in `preds, target, sample_weight=None`, and any keywords that the metric wants."""
        self._feed(self.metric, *inputs, **keywords)

    def forward(self, *inputs: object, **keywords: object) -> Any:
        """`update`, and return the result for this batch alone."""
        self.update(*inputs, **keywords)
        return self._of_batch(*inputs, **keywords)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _of_batch(self, *inputs: object, **keywords: object) -> Any:
        """It runs between graphs, because each batch's clone would be compiled anew."""
        batch = self.metric.clone()
        self._feed(batch, *inputs, **keywords)
        self._forward_cache = _as_tensors(self._gathered(batch, self.dist_sync_on_step).result())
        return self._forward_cache

    def compute(self) -> Any:
        return _as_tensors(self.synchronized().result())

    def synchronized(self) -> Stateful:
        """The metric with the data of all processes, for methods such as `scalars` and `plot`."""
        return self._gathered(self.metric, self.sync_on_compute)

    def _gathered(self, metric: Stateful, is_wanted: bool) -> Stateful:
        if is_wanted and self.distributed_available_fn():
            return synchronize(metric, group=self.process_group)
        return metric

    def reset(self) -> None:
        super().reset()
        self.metric.reset_state()

    def merge_state(self, incoming_state: "TorchMetric") -> None:
        self.metric.merge_state([incoming_state.metric])
        self._computed = None

    def persistent(self, mode: bool = False) -> None:
        """Whether `state_dict` holds the state. As in torchmetrics, at first it does not."""
        self._is_persistent = mode

    def _save_to_state_dict(self, destination: dict[str, object], prefix: str, *_: object) -> None:
        if not self._is_persistent:
            return
        # A rank of None stands for the data of all ranks.
        rank: int | None = _rank()
        metric, trainer = self.metric, saving_trainer()
        if trainer is not None and is_about_to_reset(trainer, self.modules()):
            rank, metric = None, metric.clone()
        elif trainer is not None and self.sync_on_compute and self.process_group is None:
            # Lightning keeps only the checkpoint of rank 0, but all ranks come here.
            rank, metric = None, self.synchronized()
        destination[prefix + "metric"] = {"rank": rank, "state": metric.state_dict()}

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *_: object) -> None:
        if (saved := state.get(prefix + "metric")) is None:
            return
        # The data of all ranks goes to rank 0, so that it counts once.
        is_mine = (saved["rank"] or 0) == _rank()
        if not is_mine and saved["rank"] is not None and self._holds_data(saved["state"]):
            raise ValueError(
                f"as_torchmetric: the state of {self.metric.name!r} is that of rank "
                f"{saved['rank']}, and would count again on rank {_rank()}. Save one checkpoint "
                f"per rank, or delete {prefix + 'metric'!r} from it and leave persistent() off."
            )
        self.metric.load_state_dict(saved["state"])
        if not is_mine:
            self.metric.reset_state()
        self._computed = None

    def _holds_data(self, state: dict[str, Any]) -> bool:
        trial = self.metric.clone()
        trial.load_state_dict(state)
        return trial._has_data()


class TorchCollection(TorchMetric):
    """One update for all members. Lightning's `log_dict` finds them through `items`."""

    def __init__(self, metric: MetricCollection, **options: object) -> None:
        super().__init__(metric, **options)
        self.members = torch.nn.ModuleList(_Member(self, metric.prefix + name) for name in metric)

    def items(self) -> Iterator[tuple[str, torchmetrics.Metric]]:
        for member in self.members:
            # Lightning reads these two attributes for a step's value, and to see that data came.
            member._forward_cache = self._forward_cache and member.among(self._forward_cache)
            member._update_count = self._update_count
            yield member.name, member

    def __getitem__(self, name: str) -> torchmetrics.Metric:
        return dict(self.items())[name]


class _Member(torchmetrics.Metric):
    """One of a collection's results. The collection caches them all, and gathers only once."""

    def __init__(self, collection: TorchCollection, name: str) -> None:
        super().__init__(sync_on_compute=False, compute_with_cache=False)
        self.name = name
        self.__dict__["collection"] = collection  # As a submodule it would make a cycle.

    def among(self, results: dict[str, Any]) -> torch.Tensor:
        result = results[self.name]
        if not (isinstance(result, torch.Tensor) and result.numel() == 1):
            raise ValueError(
                f"as_torchmetric: Lightning logs single numbers, and {self.name!r} gives several. "
                "At the end of the epoch, pass synchronized().scalars() to log_dict, then reset()."
            )
        return result

    def update(self, *inputs: object, **keywords: object) -> None:
        raise ValueError(f"as_torchmetric: {self.name!r} is a member. Update its collection.")

    def compute(self) -> torch.Tensor:
        return self.among(self.collection.compute())

    def reset(self) -> None:
        super().reset()
        self.collection.reset()


def _rank() -> int:
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    return int(torch.distributed.get_rank()) if is_distributed else 0


def _as_tensors(result: object) -> Any:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, dict):
        return {key: _as_tensors(item) for key, item in result.items()}
    return torch.tensor(result, dtype=torch.float64, device="cpu")
