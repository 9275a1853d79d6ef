"""Cutting the arguments of any `update_state` by row."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray
from numpy.ma import MaskedArray

from streammetrics._backends import NUMPY
from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.samples import position_weights
from streammetrics._inputs.spec import spec_of
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.wrappers.groups import as_column

Shapes = list[tuple[int, ...]]


class RowBatch(NamedTuple):
    """The arguments of one `update_state` on the host: each an array, a dict of them, or None."""

    args: list[Any]
    kwargs: dict[str, Any]
    length: int
    shapes: Shapes
    """Of each array but the weights."""
    is_squeezed: bool = False
    """Whether it is a single row that lacks the first axis."""

    @classmethod
    def read(cls, args: Sequence[Any], kwargs: Mapping[str, Any], takes_values: bool) -> Self:
        named = dict(kwargs)
        given = [*args, *(named.pop(key) for key in ("y_true", "y_pred") if key in named)]
        if len(given) == (2 if takes_values else 3):
            named["sample_weight"] = given.pop()
        names = ("values",) if takes_values else ("y_true", "y_pred")
        arrays = [_on_host(x, names[min(i, len(names) - 1)]) for i, x in enumerate(given)]
        named = {key: _on_host(x, key) for key, x in named.items() if x is not None}
        inputs = [*arrays, *(x for key, x in named.items() if key != "sample_weight")]
        shapes = [x.shape for x in leaves(inputs)]
        if not (shapes and shapes[0]):
            return cls(arrays, named, 1, shapes, True)
        return cls(arrays, named, shapes[0][0], shapes)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """Batches of one `signature`, end to end."""
        args = [np.concatenate(x) for x in zip(*(batch.args for batch in batches), strict=True)]
        kwargs = {
            k: np.concatenate([batch.kwargs[k] for batch in batches]) for k in batches[0].kwargs
        }
        length = sum(batch.length for batch in batches)
        return cls(args, kwargs, length, [(length, *shape[1:]) for shape in batches[0].shapes])

    def as_one(self) -> Self:
        return self._replace(length=1, is_squeezed=True)

    def require_aligned(self) -> None:
        if self.is_squeezed:
            return
        weights = [x.shape for x in leaves([self.kwargs.get("sample_weight")])]
        wanted = (self.length,)
        if any(shape[:1] != wanted for shape in self.shapes) or any(
            shape[:1] not in ((), (1,), wanted) for shape in weights
        ):
            raise InputError(
                "inputs and sample_weight must have one entry per row; "
                f"received shapes {self.shapes + weights}",
                "A single value for the batch cannot be split: pass a loss with reduction='none'.",
            )

    def row_shapes(self) -> Shapes:
        return self.shapes if self.is_squeezed else [shape[1:] for shape in self.shapes]

    def nbytes(self) -> int:
        return sum(x.nbytes for x in leaves([*self.args, *self.kwargs.values()]))

    def signature(self) -> list[object] | None:
        """What batches must share to be joined, or None for one that cannot be."""
        arrays = [*self.args, *self.kwargs.values()]
        if self.is_squeezed or any(
            type(x) is not ndarray or x.shape[:1] != (self.length,) for x in arrays
        ):
            return None
        return [*self.kwargs, *((x.shape[1:], x.dtype) for x in arrays)]

    def mapped(self, change: Callable[[ndarray], ndarray]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with `change` applied to each array that has an entry per row."""
        args = [_changed(x, self.length, change) for x in self.args]
        return args, {key: _changed(x, self.length, change) for key, x in self.kwargs.items()}

    def copied(self) -> Self:
        args, kwargs = self.mapped(ndarray.copy)
        return self._replace(args=args, kwargs=kwargs)

    def split(self, codes: ndarray) -> Iterator[tuple[int, list[Any], dict[str, Any]]]:
        """Each small integer that occurs in `codes`, with the arguments for its rows."""
        counts = np.bincount(codes)
        present = counts.nonzero()[0]
        if len(present) == 1:
            yield int(present[0]), self.args, self.kwargs
            return
        order = codes.argsort(kind="stable")
        args, kwargs = self.mapped(lambda x: x.take(order, 0))
        ordered = RowBatch(args, kwargs, self.length, self.shapes)
        ends = counts[present].cumsum().tolist()
        for code, start, end in zip(present.tolist(), [0, *ends], ends, strict=False):
            yield code, *ordered.mapped(itemgetter(slice(start, end)))

    def are_weighted(self) -> ndarray | None:
        """For each row, whether any of its weights is not 0. None without weights."""
        if (weights := self._weights()) is None:
            return None
        return np.broadcast_to((weights != 0).any(tuple(range(1, weights.ndim))), self.length)

    def totals(self, padding_metric: StreamingMetric | None) -> ndarray | None:
        """The total weight of each row, less what is masked or ignored. None stands for 1 each."""
        weights = self._weights()
        for padding in self._padding(padding_metric):
            weights = np.ones(1) if weights is None else weights
            is_padding = np.asarray(padding.all(tuple(range(weights.ndim, padding.ndim))))
            lengths = zip(is_padding.shape, weights.shape, strict=False)
            if all(mine == theirs or 1 in (mine, theirs) for mine, theirs in lengths):
                weights = np.where(_leading(is_padding, weights.ndim), 0, weights)
        if weights is None:
            return None
        return np.broadcast_to(weights.sum(tuple(range(1, weights.ndim))), self.length)

    def _weights(self) -> ndarray | None:
        """With an axis of rows, whose length may be 1."""
        given = self.kwargs.get("sample_weight")
        if not isinstance(given, ndarray):
            return None
        if given.dtype.kind in "US":
            raise InputError(f"sample_weight must hold numbers; received type {given.dtype}")
        weights: ndarray = np.where(np.ma.getmask(given), 0.0, widened(np.asarray(given)))
        return weights[None] if self.is_squeezed or not weights.ndim else weights

    def _padding(self, padding_metric: StreamingMetric | None) -> list[ndarray]:
        masks = [np.ma.getmaskarray(x) for x in self.args if isinstance(x, MaskedArray)]
        if padding_metric is not None and [isinstance(x, ndarray) for x in self.args] == [
            True,
            True,
        ]:
            y, p = map(np.asarray, self.args)
            alignment = padding_metric._alignment(spec_of(NUMPY, y, p, None))
            if (
                alignment is not None
                and (is_kept := position_weights(NUMPY, alignment, y, p, None)) is not None
            ):
                masks.append(~is_kept)
        return [mask[None] for mask in masks] if self.is_squeezed else masks


def _on_host(values: Any, argument: str) -> Any:
    if values is None or isinstance(values, MaskedArray):
        return values
    if argument == "groups":
        return as_column(values)
    if type(values) is not ndarray and isinstance(values, Mapping):
        return {key: _on_host(item, argument) for key, item in values.items()}
    array = as_numpy(values, argument)
    if (kept := getattr(values, "_keras_mask", None)) is None:
        return array
    # A Keras mask is an attribute, which slicing would lose.
    is_padding = _leading(as_numpy(kept, f"the mask of {argument}") == 0, array.ndim)
    return MaskedArray(array, np.broadcast_to(is_padding, array.shape))


def _changed(values: Any, rows: int, change: Callable[[ndarray], ndarray]) -> Any:
    if isinstance(values, ndarray):
        return change(values) if values.ndim and len(values) == rows else values
    return values and {key: _changed(item, rows, change) for key, item in values.items()}


def _leading(array: ndarray, ndim: int) -> ndarray:
    """Lined up with the first axes of an array that has `ndim`."""
    return array.reshape(array.shape + (1,) * (ndim - array.ndim))


def leaves(values: Iterable[Any]) -> Iterator[Any]:
    for item in values:
        if type(item) is not ndarray and isinstance(item, Mapping):
            yield from leaves(item.values())
        elif item is not None:
            yield item
