"""Cutting the arguments of any `update_state` by row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._core import convert, libraries
from streammetrics._core.batch import host_weights
from streammetrics._core.errors import InputError


class Rows:
    """The arguments of one `update_state`, ready to be cut along their first axis."""

    def __init__(self, args: Sequence[Any], kwargs: Mapping[str, Any], takes_values: bool) -> None:
        kwargs = dict(kwargs)
        if len(args) == (2 if takes_values else 3):
            *args, kwargs["sample_weight"] = args
        self.args = [_map(partial(_indexable, "each input"), x) for x in args]
        self.kwargs = {key: _map(partial(_indexable, key), x) for key, x in kwargs.items()}
        inputs = [*self.args, *(x for key, x in self.kwargs.items() if key != "sample_weight")]
        shapes = [tuple(x.shape) for x in _leaves(inputs)]
        self.is_one_sample = not (shapes and shapes[0])
        self.count = 1 if self.is_one_sample else shapes[0][0]
        lengths = {shape[:1] for shape in shapes}
        weights = {tuple(w.shape[:1]) for w in _leaves([self.kwargs.get("sample_weight")])}
        if not self.is_one_sample and (lengths | (weights - {(), (1,)})) != {(self.count,)}:
            raise InputError(
                f"inputs and sample_weight must have one entry per row; received shapes {shapes}",
                "A single value for the batch cannot be split: pass a loss with reduction='none'.",
            )

    def at(self, index: ndarray) -> tuple[list[Any], dict[str, Any]]:
        if self.count == 1:
            return self.args, self.kwargs

        def take(x: Any) -> Any:
            if not x.ndim or x.shape[0] != self.count:
                return x
            if type(x) is ndarray and x.flags.c_contiguous:
                return x.take(index, 0)
            if isinstance(x, ndarray) or libraries.library(x) == "torch":
                return x[index]
            return libraries.namespace(x).take(x, convert.placed(index, x), axis=0)

        args = [_map(take, x) for x in self.args]
        return args, {key: _map(take, x) for key, x in self.kwargs.items()}

    def weights(self) -> ndarray | None:
        """The total weight of each row, if there are weights."""
        given = self.kwargs.get("sample_weight")
        if given is None or isinstance(given, Mapping):
            return None
        weights = host_weights(given).astype(float)
        first = 0 if self.is_one_sample else 1
        return np.broadcast_to(weights.sum(tuple(range(first, weights.ndim))), self.count)


def _indexable(argument: str, values: Any) -> Any:
    # Half-precision tensors keep their type, because thresholds are compared in it.
    is_half = libraries.library(values) == "torch" and values.itemsize == 2
    if isinstance(values, ndarray) or is_half or libraries.is_on_device(values):
        return values
    return convert.as_numpy(values, argument)


def _map(function: Any, values: Any) -> Any:
    if type(values) is not ndarray and isinstance(values, Mapping):
        return {key: _map(function, item) for key, item in values.items()}
    return None if values is None else function(values)


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for item in values:
        if isinstance(item, Mapping):
            yield from _leaves(item.values())
        elif item is not None:
            yield item


def rows_by_code(codes: ndarray) -> Iterator[tuple[int, ndarray]]:
    """Each small integer that occurs in `codes`, with its positions."""
    order, counts = codes.argsort(kind="stable"), np.bincount(codes)
    ends = counts.cumsum().tolist()
    for code, count in enumerate(counts.tolist()):
        if count:
            yield code, order[ends[code] - count : ends[code]]


def shapes_of(inputs: Iterable[Any]) -> list[tuple[int, ...]]:
    """The shape of each array among the inputs. Of a list, only its first item is looked into."""

    def shape(x: Any) -> tuple[int, ...]:
        if isinstance(x, list | tuple):
            return (len(x), *(shape(x[0]) if x else ()))
        return tuple(getattr(x, "shape", ()))

    return [shape(x) for x in _leaves(inputs)]
