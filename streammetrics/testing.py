"""The contract that every metric keeps, as a check that you can run on your own."""

import contextlib
import copy
import inspect
import json
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._base.stateful import Stateful
from streammetrics._config.serialization import decode
from streammetrics._inputs.convert import for_user_code
from streammetrics._inputs.errors import InputError
from streammetrics.loop.collection import MetricCollection
from streammetrics.metrics.rows import count_rows, take_rows

__all__ = ["check_metric"]


def check_metric(
    metric: Stateful | Callable[[], Stateful],
    *inputs: object,
    rtol: float = 1e-6,
    skip: Iterable[str] = (),
    **keywords: object,
) -> None:
    """Check that a metric resets, merges, saves and batches as the built-in metrics do.

    Args:
        metric: A metric, collection or wrapper, or a callable that makes one. It is not changed.
        *inputs: One batch of what `update_state` takes. Each argument is an array, a list of rows
            of any kind, or a dict of those. More rows make the checks stricter. By default they
            are 40 binary labels and probabilities.
        rtol: The relative tolerance between results.
        skip: Checks to leave out, from `"result"`, `"reset"`, `"batching"`, `"merge"`,
            `"weights"`, `"refusal"`, `"inputs"`, `"config"`, `"copies"`, `"checkpoint"` and
            `"collection"`.
        **keywords: Further arguments of `update_state`, with an entry for each row.

    Raises:
        AssertionError: If a check fails. The message names the check and what it requires.

    Example:
        >>> from streammetrics import AUC, Bleu
        >>> check_metric(AUC())
        >>> check_metric(Bleu(), ["the cat sat down", "good day"], ["the cat sat down", "hello"])
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    if unknown := sorted(skipped - _CHECKS.keys()):
        raise ValueError(f"skip must name checks from {list(_CHECKS)}; received {unknown}.")
    trial = _Trial(metric if isinstance(metric, Stateful) else metric(), inputs, keywords, rtol)
    for name, check in _CHECKS.items():
        if name not in skipped:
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
        self, metric: Stateful, inputs: tuple[object, ...], keywords: dict[str, object], rtol: float
    ) -> None:
        self.template, self.rtol, self.random = metric, rtol, np.random.default_rng(0)
        self.takes_values = metric._feeding().takes_values
        if not inputs:
            labels, scores = self.random.integers(2, size=40), self.random.random(40)
            inputs = (scores,) if self.takes_values else (labels, scores)
        self.inputs = [_as_rows(x) for x in inputs]
        self.keywords = {key: _as_rows(x) for key, x in keywords.items()}
        self.rows = np.arange(count_rows(next((x for x in self.inputs if x is not None), [])))
        if not len(self.rows):
            raise ValueError("check_metric needs inputs with at least one row; received none.")
        self.expected = copy.deepcopy(self.fed().result())

    def batch(self, rows: ndarray) -> tuple[list[Any], dict[str, Any]]:
        """A copy of those rows of the arguments, which the metric may do anything with."""
        inputs = [take_rows(x, rows) for x in self.inputs]
        keywords = {key: take_rows(x, rows) for key, x in self.keywords.items()}
        return copy.deepcopy((inputs, keywords))

    def fed(
        self, rows: ndarray | None = None, metric: Stateful | None = None, **extra: object
    ) -> Stateful:
        """`metric`, or else a new one, after it has taken in those rows, or else all."""
        metric = self.template.clone() if metric is None else metric
        inputs, keywords = self.batch(self.rows if rows is None else rows)
        metric.update_state(*inputs, **{**keywords, **extra})
        return metric

    def splits(self) -> Iterator[list[ndarray]]:
        """Ways to cut the rows: with a single row at each end, and then at random places."""
        places = self.rows[1:]
        yield np.split(self.rows, sorted({*places[:1], *places[-1:]}))
        for _ in range(3):
            yield np.split(self.rows, np.sort(self.random.permutation(places)[:3]))

    def require(self, found: Any, expected: Any = None) -> None:
        """Raise unless `found` is close to `expected`, or else to the result of the whole batch."""
        expected = self.expected if expected is None else expected
        if hasattr(expected, "low") and hasattr(expected, "high"):
            # The bounds of an interval depend on a random assignment, so only its value must agree.
            self.require(found[0], expected[0])
        elif isinstance(expected, dict):
            np.testing.assert_equal(sorted(found, key=str), sorted(expected, key=str))
            for key, item in expected.items():
                self.require(found[key], item)
        else:
            np.testing.assert_allclose(found, expected, self.rtol, atol=1e-12)


def _as_rows(argument: object) -> object:
    """An argument as an array, a list of rows or a dict of those, so that rows can be picked."""
    if isinstance(argument, Mapping):
        return {key: _as_rows(column) for key, column in argument.items()}
    if isinstance(argument, ndarray) and argument.dtype != object:
        return argument
    rows = for_user_code(argument, "an input")
    is_ragged = isinstance(rows, tuple) or (isinstance(rows, ndarray) and rows.dtype == object)
    return list(rows) if is_ragged else rows


def _overwrite(argument: object) -> None:
    """Change every array and list in an argument, as a loader that reuses its buffers does."""
    if isinstance(argument, ndarray):
        argument[...] = np.zeros_like(argument)
    elif isinstance(argument, list | dict):
        for item in argument.values() if isinstance(argument, dict) else argument:
            _overwrite(item)
        argument.clear()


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
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        return
    if "sample_weight" in trial.keywords:  # A repeated row then repeats its own weight.
        given = np.asarray(trial.keywords["sample_weight"])
    else:
        given = np.ones(len(trial.rows))
    repeats = trial.random.permutation(np.resize([2, 0, 1], len(trial.rows)))
    try:
        weighted = trial.fed(sample_weight=(given.T * repeats).T)
    except InputError:  # For some metrics, only the weights 0 and 1 have a meaning.
        repeats = np.minimum(repeats, 1)
        weighted = trial.fed(sample_weight=(given.T * repeats).T)
    trial.require(weighted.result(), trial.fed(trial.rows.repeat(repeats)).result())


def _refusal(trial: _Trial) -> None:
    """A refused batch changes nothing."""
    inputs, keywords = trial.batch(trial.rows)
    one_row_short = [take_rows(inputs[0], trial.rows[:-1]), *inputs[1:]]
    nan_weight = {"sample_weight": np.where(trial.rows == trial.rows[-1], np.nan, 1)}
    for args, extra in ((one_row_short, {}), (inputs, nan_weight)):
        metric = trial.fed()
        try:
            metric.update_state(*args, **{**keywords, **extra})
        except Exception:
            trial.require(metric.result())


def _inputs(trial: _Trial) -> None:
    """Inputs are neither written to nor kept."""
    metric = trial.template.clone()
    inputs, keywords = trial.batch(trial.rows)
    metric.update_state(*inputs, **keywords)
    np.testing.assert_equal((inputs, keywords), trial.batch(trial.rows))
    _overwrite([inputs, keywords])
    trial.require(metric.result())


def _custom_objects(value: object) -> Iterator[tuple[str, object]]:
    """The classes and functions that a metric's configuration names."""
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
    copies: list[Stateful | bytes] = [copy.deepcopy(original)]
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
    "result": _result,
    "reset": _reset,
    "batching": _batching,
    "merge": _merge,
    "weights": _weights,
    "refusal": _refusal,
    "inputs": _inputs,
    "config": _config,
    "copies": _copies,
    "checkpoint": _checkpoint,
    "collection": _collection,
}
