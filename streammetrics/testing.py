"""The contract that every metric keeps, as a check that you can run on your own."""

import contextlib
import copy
import inspect
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from streammetrics._base.stateful import Stateful
from streammetrics._config.serialization import decode
from streammetrics.loop.collection import MetricCollection
from streammetrics.wrappers.interval import Interval

__all__ = ["check_metric"]


def check_metric(
    metric: Any, *inputs: Any, rtol: float = 1e-6, skip: Iterable[str] = (), **keywords: Any
) -> None:
    """Raise an `AssertionError` that names the first part of the contract that a metric breaks.

    Args:
        metric: A metric, collection or wrapper, or a callable that makes one. It is not changed.
        inputs: What `update_state` takes, with at least four rows. By default, binary labels and
            probabilities.
        rtol: The relative tolerance between results.
        skip: Checks to leave out, from `"result"`, `"reset"`, `"batching"`, `"merge"`,
            `"weights"`, `"refusal"`, `"inputs"`, `"config"`, `"copies"`, `"checkpoint"` and
            `"collection"`.
        keywords: Further arguments of `update_state`, with an entry per row.

    >>> from streammetrics import AUC
    >>> check_metric(AUC())
    """
    trial = _Trial(metric if isinstance(metric, Stateful) else metric(), inputs, keywords, rtol)
    for name, check in _CHECKS.items():
        if name not in skip:
            try:
                check(trial)
            except Exception as error:
                promise = inspect.getdoc(check)
                raise AssertionError(
                    f"{trial.template!r} fails {name!r}: {promise}\n{error}"
                ) from error


class _Trial:
    """A metric, one batch for it, and the result of that batch."""

    def __init__(
        self, metric: Stateful, inputs: Any, keywords: dict[str, Any], rtol: float
    ) -> None:
        self.template, self.rtol, self.random = metric, rtol, np.random.default_rng(0)
        self.takes_values = metric._feeding().takes_values
        if not inputs:
            inputs = (self.random.integers(2, size=40), self.random.random(40))[self.takes_values :]
        self.inputs = [np.asarray(x) for x in inputs]
        self.keywords = {key: np.asarray(x) for key, x in keywords.items()}
        self.rows = np.arange(len(self.inputs[0]))
        self.expected = copy.deepcopy(self.fed().result())

    def batch(self, rows: Any) -> tuple[list[Any], dict[str, Any]]:
        return [x[rows] for x in self.inputs], {key: x[rows] for key, x in self.keywords.items()}

    def fed(self, rows: Any = None, metric: Any = None, **extra: Any) -> Any:
        metric = self.template.clone() if metric is None else metric
        inputs, keywords = self.batch(self.rows if rows is None else rows)
        metric.update_state(*inputs, **keywords, **extra)
        return metric

    def splits(self) -> Iterator[list[Any]]:
        """Single rows at both ends, then random cuts."""
        yield np.split(self.rows, [1, len(self.rows) - 1])
        for _ in range(3):
            yield np.split(self.rows, np.sort(self.random.choice(self.rows[1:], 3, replace=False)))

    def require(self, found: Any, expected: Any = None) -> None:
        expected = self.expected if expected is None else expected
        if isinstance(expected, Interval):  # Its bounds depend on which rows share a part.
            self.require(found.value, expected.value)
        elif isinstance(expected, dict):
            np.testing.assert_equal(sorted(found, key=str), sorted(expected, key=str))
            for key, item in expected.items():
                self.require(found[key], item)
        else:
            np.testing.assert_allclose(found, expected, self.rtol, atol=1e-12)


def _result(trial: _Trial) -> None:
    """`result()` changes nothing, and returns a snapshot."""
    metric = trial.fed()
    first = metric.result()
    trial.require(metric.result())
    trial.fed(trial.rows[:2], metric)
    trial.require(first)


def _reset(trial: _Trial) -> None:
    """After `reset_state()` it behaves as a new one does."""
    metric = trial.fed(trial.rows[:3])
    metric.reset_state()
    trial.require(trial.fed(metric=metric).result())


def _batching(trial: _Trial) -> None:
    """Any split into batches gives the result of one pass, and an empty batch changes nothing."""
    for split in trial.splits():
        metric = trial.template.clone()
        for rows in (*split, trial.rows[:0]):
            trial.fed(rows, metric)
        trial.require(metric.result())


def _merge(trial: _Trial) -> None:
    """Merged shards give the result of one pass, and the sources do not change."""
    for first, *others in trial.splits():
        shards = [trial.template.clone(), *map(trial.fed, others)]
        before = [shard.state_dict() for shard in shards]
        merged = trial.template.clone()
        merged.merge_state(shards)
        trial.require(trial.fed(first, merged).result())
        np.testing.assert_equal([shard.state_dict() for shard in shards], before)


def _weights(trial: _Trial) -> None:
    """Weight 2 equals a repeated row, and weight 0 a removed one."""
    parameters = inspect.signature(trial.template.update_state).parameters.values()
    if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        weights = trial.random.permutation(trial.rows % 3)
        repeated = trial.fed(trial.rows.repeat(weights))
        trial.require(trial.fed(sample_weight=weights.astype(float)).result(), repeated.result())


def _refusal(trial: _Trial) -> None:
    """A refused batch changes nothing."""
    inputs, keywords = trial.batch(trial.rows)
    nan_weights = np.where(trial.rows == trial.rows[-1], np.nan, 1)
    for args, extra in (
        ([inputs[0][:-1], *inputs[1:]], {}),
        (inputs, {"sample_weight": nan_weights}),
    ):
        metric = trial.fed()
        try:
            metric.update_state(*args, **keywords, **extra)
        except Exception:
            trial.require(metric.result())


def _inputs(trial: _Trial) -> None:
    """Inputs are neither written to nor kept."""
    metric = trial.template.clone()
    inputs, keywords = trial.batch(trial.rows)
    metric.update_state(*inputs, **keywords)
    np.testing.assert_equal((inputs, keywords), trial.batch(trial.rows))
    for array in (*inputs, *keywords.values()):
        array[...] = array[:1]
    trial.require(metric.result())


def _custom_objects(value: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(value, "_arguments"):
        yield type(value).__name__, type(value)
        value = value._arguments()
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _custom_objects(item)
    elif callable(value):
        yield getattr(value, "__name__", type(value).__name__), value


def _config(trial: _Trial) -> None:
    """`from_config(get_config())` gives the same metric, with no state."""
    config = json.loads(json.dumps(trial.fed().get_config()))
    rebuilt = type(trial.template).from_config(
        decode(config, dict(_custom_objects(trial.template)))
    )
    np.testing.assert_equal(rebuilt.name, trial.template.name)
    trial.require(trial.fed(metric=rebuilt).result())


def _copies(trial: _Trial) -> None:
    """`copy.deepcopy` and `pickle` keep the state, and the copy is independent."""
    first, second = np.array_split(trial.rows, 2)
    original = trial.fed(first)
    copies = [copy.deepcopy(original)]
    # Python cannot pickle a lambda or a class that is defined inside a function.
    with contextlib.suppress(pickle.PicklingError, AttributeError):
        copies.append(pickle.dumps(original))
    for twin in (*copies, original):
        metric = pickle.loads(twin) if isinstance(twin, bytes) else twin
        trial.require(trial.fed(second, metric).result())


def _checkpoint(trial: _Trial) -> None:
    """A `state_dict()` that went through JSON resumes to the same result."""
    first, second = np.array_split(trial.rows, 2)
    resumed = trial.fed(first[:1])
    resumed.load_state_dict(json.loads(json.dumps(trial.fed(first).state_dict(), allow_nan=False)))
    trial.require(trial.fed(second, resumed).result())


def _collection(trial: _Trial) -> None:
    """In a collection, beside its own twin, it gives the result that it gives alone."""
    collection = MetricCollection({"one": trial.template.clone(), "two": trial.template.clone()})
    inputs, keywords = trial.batch(trial.rows)
    if trial.takes_values:
        collection.update_state(one=inputs[0], two=inputs[0], **keywords)
    else:
        collection.update_state(*inputs, **keywords)
    for result in collection.result().values():
        trial.require(result)


_CHECKS: dict[str, Callable[[_Trial], None]] = {
    check.__name__.lstrip("_"): check
    for check in (
        *(_result, _reset, _batching, _merge, _weights, _refusal),
        *(_inputs, _config, _copies, _checkpoint, _collection),
    )
}
