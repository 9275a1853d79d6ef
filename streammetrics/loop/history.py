"""`History`: results by epoch, the best epoch, and early stopping."""

import math
import weakref
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammetrics._base.checkpointed import Checkpointed
from streammetrics._base.stateful import Scalar
from streammetrics._config.fields import blamed, configured
from streammetrics._config.options import NOT_NEGATIVE, TEXT, integer_from, one_of
from streammetrics._inputs.errors import InputError
from streammetrics._state.storage import StoredArray, decode_array, encode_array
from streammetrics.display import ResultTable
from streammetrics.display.canvas import Axes
from streammetrics.display.epochs import Series, draw_epochs

_DIRECTION = one_of(None, "min", "max")
_COUNT = integer_from(0)
_USE_A_PREFIX = 'Give each collection its own prefix, as in train.clone(prefix="val_").'


class _Origin(NamedTuple):
    """The metric that a series comes from, and whether it should rise or fall."""

    metric: str
    direction: str | None


class _Result(NamedTuple):
    """Stands for all series of one metric, whose groups or classes may change between epochs."""

    metric: str
    is_single: bool
    """Whether the metric gives one number, which then has the metric's own name."""


def _result_of(name: str, metric: str) -> _Result:
    return _Result(metric, name == metric)


class _Progress(NamedTuple):
    """What early stopping knows after reading the first `epochs` entries of a series."""

    epochs: int = 0
    best_epoch: int | None = None
    best_gain: float = -math.inf
    """The best value, with the sign that makes higher better."""
    waited: int = 0
    """How many measurements in a row have failed to improve on the best."""


class _Run:
    """What holds only while this program runs. Checkpoints, pickles and copies leave it out."""

    def __init__(self) -> None:
        self.loop: object = None
        """Identifies the `epochs()` loop that is running, if one is."""
        self.epoch = 0
        """The index that this loop yielded last."""
        self.loaded_epochs = 0
        """How many epochs a checkpoint has brought."""
        self.forget_records()

    def forget_records(self) -> None:
        self.latest_source: dict[_Result, weakref.ref[object]] = {}
        self.sources: dict[_Result, weakref.WeakSet[object]] = {}
        self.progress: dict[tuple[str, str, float], _Progress] = {}
        """By name, direction and `min_delta`, so that no epoch need be read twice."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def take_turn(self, results: set[_Result], source: object) -> None:
        """A collection may replace another, but the one that was replaced may not come back."""
        shared = sorted(
            result.metric
            for result in results
            if source in self.sources.get(result, ()) and self.latest_source[result]() is not source
        )
        if shared:
            problem = f"two collections take turns to record {shared}, so epochs would be mixed up"
            raise InputError(problem, _USE_A_PREFIX)
        for result in results:
            self.latest_source[result] = weakref.ref(source)
            self.sources.setdefault(result, weakref.WeakSet()).add(source)


@configured
class History(Checkpointed):
    """One float for each name and epoch, as `MetricCollection.epoch` records them.

    Epochs count from 0, and a series is NaN in an epoch in which it was not measured. Inside a
    loop over `epochs()`, a value goes to the epoch that the loop yielded. Elsewhere a new epoch
    begins when a name is recorded again, or when a name is recorded that in earlier epochs came
    before one that this epoch already has.

    `history[name]` is a series as a list, `len(history)` is the number of epochs, and iterating
    gives the names. A history prints and displays as a table.

    Attributes:
        history: Every series by name, as in the object that Keras' `fit` returns.

    Example:
        >>> history = History()
        >>> for epoch in history.epochs(3):
        ...     history.record({"loss": [0.9, 0.5, 0.6][epoch]})
        >>> history.best("loss"), history.should_stop("loss", patience=1)
        ((1, 0.5), True)
    """

    name = "history"

    def _declare(self) -> None:
        self.history: dict[str, list[float]] = {}
        self._length = 0
        self._origins: dict[str, _Origin] = {}
        self._unmeasured: dict[str, set[int]] = {}
        """For each name, the epochs in which its NaN is only padding."""
        self._followers: dict[_Result, set[_Result]] = {}
        """For each result, those that were recorded after it when they last shared an epoch."""
        self._run = _Run()

    @blamed
    def epochs(self, n: int) -> Iterator[int]:
        """Loop until the history holds `n` epochs, and record under the index that is yielded.

        An epoch is held once it has recorded something or the loop has moved past it. So after
        a `break` or a checkpoint, a new loop repeats the last epoch only if that had recorded
        nothing. If it had recorded its training but not its validation, run the validation before
        the new loop: it then joins that epoch. Each name can be recorded once in an epoch.

        Args:
            n: The number of epochs in all, including those that the history already holds.

        Returns:
            An iterator over the indices from `len(history)` to `n - 1`.

        Example:
            >>> history = History()
            >>> list(history.epochs(2)), list(history.epochs(5))
            ([0, 1], [2, 3, 4])
        """
        return self._loop(_COUNT.apply("n", n))

    def _loop(self, n: int) -> Iterator[int]:
        run, this_loop = self._run, object()
        try:
            while (epoch := len(self)) < n:
                run.loop, run.epoch = this_loop, epoch
                yield epoch
                self._pad(epoch + 1)
        finally:
            if run.loop is this_loop:  # An abandoned loop may be closed while a newer one runs.
                run.loop = None

    @property
    def _latest_epoch(self) -> int:
        """The epoch under way in a loop, and otherwise the last one held, or -1."""
        return max(len(self) - 1, self._run.epoch if self._run.loop else -1)

    @blamed
    def record(self, values: Mapping[str, float]) -> None:
        """Add figures of your own to the epoch, such as a learning rate.

        Args:
            values: Numbers by name. For a name that ends in "loss", lower is better.

        Example:
            >>> history = History()
            >>> history.record({"learning_rate": 0.1})
            >>> history["learning_rate"]
            [0.1]
        """
        names = [TEXT.apply("each name", name) for name in values]
        scalars = {
            name: Scalar((name,), float(value), "min" if name.endswith("loss") else None)
            for name, value in zip(names, values.values(), strict=True)
        }
        self._record(scalars, None)

    @blamed
    def _record(self, scalars: Mapping[str, Scalar], source: object) -> None:
        """`source` is the collection that gave the scalars, or None."""
        if not scalars:
            return
        results = {_result_of(str(name), str(x.path[0])) for name, x in scalars.items()}
        epoch = self._latest_epoch
        names = {name for name in self.history if self._is_measured(name, epoch)}
        earlier = {_result_of(name, self._origin(name).metric) for name in names}
        repeated = sorted(names.intersection(scalars))
        if self._run.loop:
            if repeated:
                raise InputError(
                    f"epoch {epoch} has already recorded {repeated}",
                    f"Inside epochs(), record each name once in an epoch. {_USE_A_PREFIX}",
                )
        elif epoch < 0 or repeated or self._is_next_epoch(results, earlier):
            epoch, earlier = epoch + 1, set()
        if source is not None:
            self._run.take_turn(results, source)
        self._note_order(earlier, results)
        self._store(scalars, epoch)

    def _has_moved_past(self, metrics: Container[str]) -> bool:
        """Whether a new epoch has records, although the last loaded one still lacks these."""
        last = self._run.loaded_epochs - 1
        names = [name for name in self.history if self._origin(name).metric in metrics]
        return 0 <= last < len(self) - 1 and not any(self._is_measured(x, last) for x in names)

    def _is_next_epoch(self, results: set[_Result], earlier: set[_Result]) -> bool:
        """Whether one of `results` repeats one of this epoch's, or used to come before one."""
        return any(
            result in earlier or not earlier.isdisjoint(self._followers.get(result, set()))
            for result in results
        )

    def _note_order(self, earlier: set[_Result], later: set[_Result]) -> None:
        for result in earlier:
            self._followers.setdefault(result, set()).update(later)
        for result in later:
            self._followers.get(result, set()).difference_update(earlier)

    def _store(self, scalars: Mapping[str, Scalar], epoch: int) -> None:
        for name, scalar in scalars.items():
            self.history.setdefault(key := str(name), [])
            direction = scalar.direction or self._origin(key).direction
            self._origins[key] = _Origin(str(scalar.path[0]), direction)
        self._pad(epoch + 1)
        for name, scalar in scalars.items():
            self.history[name][epoch] = float(scalar.value)
            self._unmeasured[name].discard(epoch)

    def _pad(self, epochs: int) -> None:
        self._length = max(self._length, epochs)
        for name, values in self.history.items():
            self._unmeasured.setdefault(name, set()).update(range(len(values), epochs))
            values += [math.nan] * (epochs - len(values))

    def _origin(self, name: str) -> _Origin:
        return self._origins.get(name, _Origin(name, None))

    def _series(self, name: str) -> list[float]:
        if name not in self.history:
            raise KeyError(f"Nothing was recorded as {name!r}; there are {list(self.history)}.")
        return self.history[name]

    def _is_measured(self, name: str, epoch: int) -> bool:
        return 0 <= epoch < len(self.history[name]) and epoch not in self._unmeasured.get(name, ())

    def _measurements(self, name: str) -> dict[int, float]:
        return {i: value for i, value in enumerate(self[name]) if self._is_measured(name, i)}

    def __getitem__(self, name: str) -> list[float]:
        return list(self._series(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.history)

    def __len__(self) -> int:
        """The number of epochs."""
        return max([self._length, *map(len, self.history.values())])

    def _progress(self, name: str, mode: str | None, min_delta: float = 0.0) -> _Progress:
        """Read a series to its end, from where the last such call left off."""
        values = self._series(name)
        direction = _DIRECTION.apply("mode", mode) or self._origin(name).direction
        if direction is None:
            problem = f"it is not known whether {name!r} should rise or fall"
            raise InputError(problem, 'Pass mode="max" or mode="min".')
        key = name, direction, min_delta
        start, best_epoch, best_gain, waited = self._run.progress.get(key, _Progress())
        for epoch in range(start, len(values)):
            if epoch == len(values) - 1:  # The last epoch may yet be measured, so it is read again.
                self._run.progress[key] = _Progress(epoch, best_epoch, best_gain, waited)
            if not self._is_measured(name, epoch):
                continue
            gain = values[epoch] if direction == "max" else -values[epoch]
            if gain - min_delta > best_gain:
                best_epoch, best_gain, waited = epoch, gain, 0
            else:
                waited += 1
                if best_epoch is None and not math.isnan(gain):
                    best_epoch = epoch  # An infinite loss is no progress, but it is the best yet.
        return _Progress(len(values), best_epoch, best_gain, waited)

    @blamed
    def best(self, name: str, mode: str | None = None) -> tuple[int, float]:
        """Find the first epoch with the best value of a series. NaN is never best.

        Args:
            name: The series.
            mode: "min" or "max". By default it is the direction of the metric.

        Returns:
            The epoch and its value.

        Example:
            >>> history = History()
            >>> for rate in (0.2, 0.7, 0.7):
            ...     history.record({"rate": rate})
            >>> history.best("rate", mode="max")
            (1, 0.7)
        """
        epoch = self._progress(name, mode).best_epoch
        if epoch is None:
            raise InputError(f"{name!r} has no best epoch, because it was NaN in every one")
        return epoch, self.history[name][epoch]

    @blamed
    def is_best(self, name: str, mode: str | None = None) -> bool:
        """Tell whether the latest epoch is the best so far, and so the one whose model to keep.

        Args:
            name: The series. If others have been recorded and it has not, that is a `KeyError`.
            mode: "min" or "max". By default it is the direction of the metric.

        Returns:
            Whether `best` gives the latest epoch. It does not if that epoch only equals an earlier
            one, is NaN, or has not measured `name`.

        Example:
            >>> history = History()
            >>> for loss in (0.9, 0.5, 0.5):
            ...     history.record({"loss": loss})
            ...     print(history.is_best("loss"))
            True
            True
            False
        """
        return bool(self.history) and self._progress(name, mode).best_epoch == self._latest_epoch

    @blamed
    def should_stop(
        self, name: str, patience: int = 0, min_delta: float = 0.0, mode: str | None = None
    ) -> bool:
        """Tell whether a series has stopped improving, as Keras' `EarlyStopping` does.

        Args:
            name: The series. If others have been recorded and it has not, that is a `KeyError`.
            patience: How many measurements in a row may fail to improve. 0 acts as 1.
            min_delta: A measurement improves if it beats the best by more than this.
            mode: "min" or "max". By default it is the direction of the metric.

        Returns:
            Whether the last `patience` measurements all failed to improve.

        Example:
            >>> history = History()
            >>> for loss in (0.5, 0.49, 0.6):
            ...     history.record({"loss": loss})
            >>> history.should_stop("loss", 2), history.should_stop("loss", 2, min_delta=0.1)
            (False, True)
        """
        patience = _COUNT.apply("patience", patience)
        min_delta = NOT_NEGATIVE.apply("min_delta", min_delta)
        if not self.history:
            return False
        return self._progress(name, mode, min_delta).waited >= max(patience, 1)

    def report(self) -> ResultTable:
        """Give the history as a table, with a row for each epoch and a column for each series.

        Returns:
            A `ResultTable`, in which a cell is empty if the series was not measured in that epoch.
            `print(history)` prints all of it. The prompt and notebooks show at most 60 epochs.

        Example:
            >>> history = History()
            >>> history.record({"loss": 0.5})
            >>> history.report().to_dict()
            {0: {'loss': 0.5}}
        """
        columns = [self._measurements(name) for name in self.history]
        rows = ([epoch, *(x.get(epoch) for x in columns)] for epoch in range(len(self)))
        return ResultTable(["epoch", *self.history], rows)

    @blamed
    def plot(self, ax: Axes = None, *, names: Sequence[str] | None = None) -> Axes:
        """Draw the series by epoch, with a panel for each metric. It needs the `plot` extra.

        Names that differ only in a prefix such as "train_", "val_" or "test_" share a panel, and so
        do the classes or groups of one metric. An interval becomes a band. If it is known whether a
        metric should rise or fall, a star marks its best epoch on the held-out data.

        Args:
            ax: A sequence of matplotlib axes, one for each panel, or a single one to draw every
                series on. By default a new figure is made; above 24 metrics it has a single panel.
            names: The series to draw. The default is all.

        Returns:
            The axes of the first panel. Its `figure` holds them all.

        Example:
            >>> history = History()
            >>> for loss in (0.9, 0.5, 0.6):
            ...     history.record({"loss": loss, "val_loss": loss + 0.1, "learning_rate": 0.01})
            >>> figure = history.plot().figure
            >>> [panel.get_ylabel() for panel in figure.axes]
            ['loss', 'learning_rate']
        """
        series = []
        for name in [names] if isinstance(names, str) else names or self.history:
            metric, direction = self._origin(name)
            has_best = direction is not None and name == metric
            best_epoch = self._progress(name, None).best_epoch if has_best else None
            series.append(Series(name, metric, self._measurements(name), best_epoch))
        return draw_epochs(ax, series)

    def _dump(self) -> dict[str, object]:
        series, empty = [], set(range(len(self)))
        for name in self.history:
            measured = self._measurements(name)
            empty -= measured.keys()
            values, epochs = np.array([*measured.values()], float), np.array([*measured], np.int64)
            series.append(
                [str(name), *self._origin(name), encode_array(values), encode_array(epochs)]
            )
        order = [[result, sorted(later)] for result, later in sorted(self._followers.items())]
        return {"count": len(series), "measured": series, "empty": sorted(empty), "order": order}

    def _load(self, dumped: Mapping[str, Any]) -> None:
        if "series" in dumped:  # Format 1 has no epochs: each series begins at the first.
            series = [
                [*entry, encode_array(np.arange(decode_array(entry[3]).size, dtype=np.int64))]
                for entry in dumped["series"]
            ]
            dumped = {"count": len(series), "measured": series}
        measured, origins = {}, {}
        for name, metric, direction, values, epochs in dumped["measured"]:
            measured[TEXT.convert(name)] = _decoded_series(epochs, values)
            origins[str(name)] = _Origin(TEXT.convert(metric), _DIRECTION.convert(direction))
        if len(measured) != dumped["count"]:
            raise ValueError(f"it has {len(measured)} of its {dumped['count']} series")
        # Release 0.2.0 stored neither empty epochs nor the order of results.
        epochs = set(dumped.get("empty", ())).union(*measured.values())
        followers = {
            _decoded_result(result): set(map(_decoded_result, later))
            for result, later in dumped.get("order", ())
        }
        indices = range(len(epochs))
        if epochs != set(indices):
            raise ValueError(f"its {len(epochs)} epochs are not numbered from 0 without a gap")
        self.history = {name: [x.get(i, math.nan) for i in indices] for name, x in measured.items()}
        self._unmeasured = {name: set(indices) - x.keys() for name, x in measured.items()}
        self._length, self._origins, self._followers = len(indices), origins, followers
        self._run.forget_records()
        self._run.loaded_epochs = len(indices)

    def __str__(self) -> str:
        return str(self.report())

    def __repr__(self) -> str:
        return repr(self.report()) if len(self) else "History()"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def _decoded_series(stored_epochs: StoredArray, stored_values: StoredArray) -> dict[int, float]:
    epochs, values = decode_array(stored_epochs), decode_array(stored_values)
    is_list = epochs.shape == values.shape == (values.size,)
    if not (is_list and epochs.dtype == np.int64 and values.dtype == np.float64):
        raise ValueError(f"a series has {values.dtype} values of shape {values.shape}")
    if (np.diff(epochs) <= 0).any():
        raise ValueError("a series has its epochs out of order")
    return dict(zip(epochs.tolist(), values.tolist(), strict=True))


def _decoded_result(stored: Sequence[Any]) -> _Result:
    metric, is_single = stored
    return _Result(TEXT.convert(metric), bool(is_single))
