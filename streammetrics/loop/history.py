"""`History`: results by epoch, the best epoch, and early stopping."""

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammetrics._base.checkpointed import Checkpointed
from streammetrics._base.stateful import Scalar
from streammetrics._config.fields import configured
from streammetrics._config.options import NOT_NEGATIVE, TEXT, integer_from, one_of
from streammetrics._display import plots
from streammetrics._display.text import table
from streammetrics._inputs.errors import InputError
from streammetrics._state.storage import decode_array, encode_array

_DIRECTION = one_of(None, "min", "max")


class _Origin(NamedTuple):
    """Where a series comes from."""

    metric: str
    direction: str | None


class _Turns:
    """Which collections have recorded each result. It is not saved, and keeps none alive."""

    def __init__(self) -> None:
        self.latest: dict[object, weakref.ref[object]] = {}
        self.all: dict[object, weakref.WeakSet[object]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def is_return(self, result: object, source: object) -> bool:
        """Whether `source` had handed over to another. A successor that stays is no mistake."""
        return source in self.all.get(result, ()) and self.latest[result]() is not source

    def take(self, result: object, source: object) -> None:
        self.latest[result] = weakref.ref(source)
        self.all.setdefault(result, weakref.WeakSet()).add(source)


def _result_of(name: str, metric: str) -> tuple[str, bool]:
    """The same for all groups or classes of one result, which may differ from epoch to epoch."""
    return metric, name == metric


@configured
class History(Checkpointed):
    """One float per name and epoch, as `MetricCollection.epoch` records them. Epochs count from 0.

    A new epoch begins when a name is recorded again. A series is NaN where it was not measured.

    >>> history = History()
    >>> for loss in (0.9, 0.5, 0.6):
    ...     history.record({"loss": loss})
    >>> history.best("loss"), history.should_stop("loss", patience=1)
    ((1, 0.5), True)
    """

    name = "history"

    def _declare(self) -> None:
        self.history: dict[str, list[float]] = {}
        self._origins: dict[str, _Origin] = {}
        self._unmeasured: dict[str, set[int]] = {}
        """For each name, the epochs in which its NaN is only padding."""
        self._turns = _Turns()

    def record(self, values: Mapping[str, float]) -> None:
        """Add an epoch's own figures, such as a learning rate. A "...loss" should fall."""
        try:
            names = [TEXT.apply("each name", name) for name in values]
        except InputError as error:
            raise self._blame(error) from None
        scalars = {
            name: Scalar((name,), float(value), "min" if name.endswith("loss") else None)
            for name, value in zip(names, values.values(), strict=True)
        }
        self._record(scalars, None)

    def _record(self, scalars: Mapping[str, Scalar], source: object) -> None:
        """`source` is the collection that gave them, if one did."""
        results = {_result_of(name, scalar.path[0]) for name, scalar in scalars.items()}
        if source is not None:
            self._take_turn(results, source)
        latest = len(self) - 1
        is_repeat = any(
            name in scalars or _result_of(name, self._origin(name).metric) in results
            for name in self.history
            if self._is_measured(name, latest)
        )
        epoch = max(latest + is_repeat, 0)
        for name, scalar in scalars.items():
            self.history.setdefault(key := str(name), [])
            direction = scalar.direction or self._origin(key).direction
            self._origins[key] = _Origin(str(scalar.path[0]), direction)
        self._pad(epoch + 1)
        for name, scalar in scalars.items():
            self.history[name][epoch] = float(scalar.value)
            self._unmeasured[name].discard(epoch)

    def _take_turn(self, results: set[tuple[str, bool]], source: object) -> None:
        if shared := sorted(x[0] for x in results if self._turns.is_return(x, source)):
            problem = f"two collections take turns to record {shared}, so epochs would be mixed up"
            fix = 'Give each its own prefix, as in train.clone(prefix="val_").'
            raise self._blame(InputError(problem, fix))
        for result in results:
            self._turns.take(result, source)

    def _pad(self, epochs: int) -> None:
        for name, values in self.history.items():
            self._unmeasured.setdefault(name, set()).update(range(len(values), epochs))
            values += [math.nan] * (epochs - len(values))

    def _origin(self, name: str) -> _Origin:
        return self._origins.get(name, _Origin(name, None))

    def _is_measured(self, name: str, epoch: int) -> bool:
        return epoch < len(self.history[name]) and epoch not in self._unmeasured.get(name, ())

    def _measurements(self, name: str) -> dict[int, float]:
        return {i: value for i, value in enumerate(self[name]) if self._is_measured(name, i)}

    def __getitem__(self, name: str) -> list[float]:
        if name not in self.history:
            raise KeyError(f"Nothing was recorded as {name!r}; there are {list(self.history)}.")
        return list(self.history[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.history)

    def __len__(self) -> int:
        """The number of epochs."""
        return max(map(len, self.history.values()), default=0)

    def _gains(self, name: str, mode: str | None) -> dict[int, float]:
        """The measurements by epoch, signed so that higher is better."""
        values = self._measurements(name)
        direction = _DIRECTION.apply("mode", mode) or self._origin(name).direction
        if direction is None:
            problem = f"it is not known whether {name!r} should rise or fall"
            raise InputError(problem, 'Pass mode="max" or mode="min".')
        return values if direction == "max" else {i: -value for i, value in values.items()}

    def best(self, name: str, mode: str | None = None) -> tuple[int, float]:
        """The first epoch with the best value, and that value. NaN is never best."""
        try:
            gains = self._gains(name, mode)
            epochs = [epoch for epoch, gain in gains.items() if not math.isnan(gain)]
            if not epochs:
                raise InputError(f"{name!r} has no best epoch, because it was NaN in every one")
        except InputError as error:
            raise self._blame(error) from None
        epoch = max(epochs, key=gains.__getitem__)
        return epoch, self.history[name][epoch]

    def should_stop(
        self, name: str, patience: int = 0, min_delta: float = 0.0, mode: str | None = None
    ) -> bool:
        """Whether the last `patience` measurements all failed to beat the best by over `min_delta`.

        As in Keras, a patience of 0 also stops at the first that fails.
        """
        try:
            patience = integer_from(0).apply("patience", patience)
            min_delta = NOT_NEGATIVE.apply("min_delta", min_delta)
            gains = self._gains(name, mode) if self.history else {}
        except InputError as error:
            raise self._blame(error) from None
        best, waited = -math.inf, 0
        for gain in gains.values():
            best, waited = (gain, 0) if gain - min_delta > best else (best, waited + 1)
        return waited >= max(patience, 1)

    def plot(self, ax: Any = None, *, names: Sequence[str] | None = None) -> Any:
        """Draw every series, or those in `names`, by epoch, and return the axes."""
        return plots.epochs(ax, {name: self._measurements(name) for name in names or self.history})

    def _dump(self) -> dict[str, Any]:
        series = []
        for name in self.history:
            measured = self._measurements(name)
            values, epochs = np.array([*measured.values()], float), np.array([*measured], np.int64)
            series.append(
                [str(name), *self._origin(name), encode_array(values), encode_array(epochs)]
            )
        return {"count": len(series), "measured": series}

    def _load(self, dumped: Mapping[str, Any]) -> None:
        if "series" in dumped:  # Format 1 has no epochs: each series begins at the first.
            series = [
                [*entry, encode_array(np.arange(len(decode_array(entry[3])), dtype=np.int64))]
                for entry in dumped["series"]
            ]
            dumped = {"count": len(series), "measured": series}
        measured, origins = {}, {}
        for name, metric, direction, values, epochs in dumped["measured"]:
            pairs = zip(decode_array(epochs).tolist(), decode_array(values).tolist(), strict=True)
            measured[TEXT.convert(name)] = dict(pairs)
            origins[str(name)] = _Origin(TEXT.convert(metric), _DIRECTION.convert(direction))
        if len(measured) != dumped["count"]:
            raise ValueError(f"it has {len(measured)} of its {dumped['count']} series")
        epochs = range(1 + max((max(x, default=-1) for x in measured.values()), default=-1))
        self.history = {name: [x.get(i, math.nan) for i in epochs] for name, x in measured.items()}
        self._unmeasured = {name: set(epochs) - x.keys() for name, x in measured.items()}
        self._origins, self._turns = origins, _Turns()

    def __str__(self) -> str:
        columns = [self._measurements(name) for name in self.history]
        rows = [[epoch, *(x.get(epoch, "") for x in columns)] for epoch in range(len(self))]
        return table(["epoch", *self.history], rows)

    def __repr__(self) -> str:
        return f"<History of {list(self.history)} over {len(self)} epochs>"
