"""`History`: results by epoch, the best epoch, and early stopping."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streammetrics._config.fields import configured
from streammetrics._config.options import NOT_NEGATIVE, TEXT, integer_from, one_of
from streammetrics._core.errors import InputError
from streammetrics._display import plots
from streammetrics._display.text import table
from streammetrics._engine.stateful import Checkpointed, Scalar
from streammetrics._state.storage import decode_array, encode_array

_DIRECTION = one_of(None, "min", "max")


@configured
class History(Checkpointed):
    """One float per name and epoch, as `MetricCollection.epoch` records them. Epochs count from 0.

    >>> history = History()
    >>> for loss in (0.9, 0.5, 0.6):
    ...     history.record({"loss": loss})
    >>> history.best("loss"), history.should_stop("loss", patience=1)
    ((1, 0.5), True)
    """

    name = "history"

    def _declare(self) -> None:
        self.history: dict[str, list[float]] = {}
        self._origins: dict[str, tuple[str, str | None]] = {}
        """For each name, the metric that it is a part of, and its direction."""

    def record(self, values: Mapping[str, float]) -> None:
        """Add an epoch's own figures, such as a learning rate. A "...loss" should fall."""
        self._record(
            {
                name: Scalar((name,), float(value), "min" if name.endswith("loss") else None)
                for name, value in values.items()
            }
        )

    def _record(self, scalars: Mapping[str, Scalar]) -> None:
        # A group or class may be absent from some epochs. NaN keeps its list in step.
        epochs = dict.fromkeys((scalar.path[0] for scalar in scalars.values()), 0)
        for name, (metric, _) in self._origins.items():
            if metric in epochs:
                epochs[metric] = max(epochs[metric], len(self.history[name]))
                if name not in scalars:
                    self.history[name].append(math.nan)
        for name, (path, value, direction) in scalars.items():
            self.history.setdefault(name, [math.nan] * epochs[path[0]]).append(value)
            self._origins[name] = path[0], direction or self._origins.get(name, (None, None))[1]

    def __getitem__(self, name: str) -> list[float]:
        if name not in self.history:
            raise KeyError(f"Nothing was recorded as {name!r}; there are {list(self.history)}.")
        return list(self.history[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.history)

    def __len__(self) -> int:
        """The number of epochs."""
        return max(map(len, self.history.values()), default=0)

    def _gains(self, name: str, mode: str | None) -> list[float]:
        """The values, signed so that higher is better."""
        values = self[name]
        direction = _DIRECTION.apply("mode", mode) or self._origins.get(name, (None, None))[1]
        if direction is None:
            problem = f"it is not known whether {name!r} should rise or fall"
            raise InputError(problem, 'Pass mode="max" or mode="min".')
        return values if direction == "max" else [-value for value in values]

    def best(self, name: str, mode: str | None = None) -> tuple[int, float]:
        """The first epoch with the best value, and that value. NaN is never best."""
        try:
            gains = self._gains(name, mode)
            epochs = [epoch for epoch, gain in enumerate(gains) if not math.isnan(gain)]
            if not epochs:
                raise InputError(f"{name!r} has no best epoch, because it was NaN in every one")
        except InputError as error:
            raise self._blame(error) from None
        epoch = max(epochs, key=gains.__getitem__)
        return epoch, self.history[name][epoch]

    def should_stop(
        self, name: str, patience: int = 0, min_delta: float = 0.0, mode: str | None = None
    ) -> bool:
        """Whether the last `patience` epochs all failed to beat the best by more than `min_delta`.

        As in Keras, a patience of 0 also stops at the first such epoch.
        """
        try:
            patience = integer_from(0).apply("patience", patience)
            min_delta = NOT_NEGATIVE.apply("min_delta", min_delta)
            gains = self._gains(name, mode) if self.history else []
        except InputError as error:
            raise self._blame(error) from None
        best, waited = -math.inf, 0
        for gain in gains:
            best, waited = (gain, 0) if gain - min_delta > best else (best, waited + 1)
        return waited >= max(patience, 1)

    def plot(self, ax: Any = None, *, names: Sequence[str] | None = None) -> Any:
        """Draw every series, or those in `names`, by epoch, and return the axes."""
        return plots.epochs(ax, {name: self[name] for name in names or self.history})

    def _dump(self) -> dict[str, Any]:
        return {
            "series": [
                [
                    name,
                    *self._origins.get(name, (name, None)),
                    encode_array(np.array(values, float)),
                ]
                for name, values in self.history.items()
            ]
        }

    def _load(self, dumped: Mapping[str, Any]) -> None:
        history, origins = {}, {}
        for name, metric, direction, values in dumped["series"]:
            history[TEXT.convert(name)] = list(map(float, decode_array(values)))
            origins[name] = TEXT.convert(metric), _DIRECTION.convert(direction)
        self.history, self._origins = history, origins

    def __str__(self) -> str:
        rows = [
            [
                epoch,
                *(values[epoch] if epoch < len(values) else "" for values in self.history.values()),
            ]
            for epoch in range(len(self))
        ]
        return table(["epoch", *self.history], rows)

    def __repr__(self) -> str:
        return f"<History of {list(self.history)} over {len(self)} epochs>"
