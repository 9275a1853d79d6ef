"""`RowBatch`: the arguments of any `update_state`, which can be split by row and joined again."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from numpy.ma import MaskedArray

from streammetrics._backends import NUMPY, Shape
from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.groups import as_column
from streammetrics._inputs.samples import position_weights
from streammetrics._inputs.spec import spec_of
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.wrappers.columns import (
    Column,
    bytes_in,
    is_ragged,
    leaves,
    read_column,
    select,
    shape_of,
    with_ndim,
)
from streammetrics.wrappers.traits import Traits

Arguments = tuple[list[Column], dict[str, Column]]

# Rows are copied out of a large batch in pieces of about this size.
_PIECE_BYTES = 1 << 22


class RowBatch(NamedTuple):
    """The arguments of one call, on the host. The inputs are in `args`, the rest in `kwargs`."""

    args: list[Column]
    kwargs: dict[str, Column]
    length: int
    """The number of rows."""
    shapes: list[Shape]
    """The shape of every column but the weights."""
    nbytes: int
    is_ragged: bool = False
    """Whether any column holds Python objects, such as texts, dicts or unequal lists."""
    is_squeezed: bool = False
    """Whether the batch is a single row that lacks the first axis."""

    @classmethod
    def read(cls, args: Sequence[object], kwargs: Mapping[str, object], traits: Traits) -> Self:
        inputs, keywords = _by_role(args, kwargs, traits)
        names = itertools.chain(traits.inputs, itertools.repeat("an argument"))
        columns = list(map(read_column, inputs, names))
        weights = keywords.pop("sample_weight", None)
        named = {
            key: as_column(x) if key == "groups" else read_column(x, key)
            for key, x in keywords.items()
        }
        found = list(leaves([*columns, *named.values()]))
        if weights is not None:
            named["sample_weight"] = read_column(weights, "sample_weight")
        shapes = list(map(shape_of, found))
        nbytes, has_objects = sum(map(bytes_in, found)), any(map(is_ragged, found))
        if shapes and shapes[0]:
            return cls(columns, named, shapes[0][0], shapes, nbytes, has_objects)
        return cls(columns, named, 1, shapes, nbytes, has_objects, is_squeezed=True)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        """Batches with the same `signature`, end to end."""
        first = batches[0]
        args = list(map(_joined, zip(*(batch.args for batch in batches), strict=True)))
        kwargs = {key: _joined([batch.kwargs[key] for batch in batches]) for key in first.kwargs}
        length, nbytes = sum(x.length for x in batches), sum(x.nbytes for x in batches)
        shapes = [(length, *shape[1:]) for shape in first.shapes]
        return cls(args, kwargs, length, shapes, nbytes, first.is_ragged)

    def as_one_row(self) -> Self:
        return self._replace(length=1, is_squeezed=True)

    def require_aligned(self) -> None:
        """Raise unless every column has an entry for each row. One weight may serve all rows."""
        weights = list(map(shape_of, leaves([self.kwargs.get("sample_weight")])))
        lengths = {shape[:1] for shape in self.shapes}
        lengths.update([shape[:1] for shape in weights if shape[:1] not in ((), (1,))])
        if len(lengths) > 1:
            raise InputError(
                "inputs and sample_weight must have one entry per row; "
                f"received shapes {self.shapes + weights}",
                "A single value for the batch cannot be split: pass a loss with reduction='none', "
                "and repeat a setting for each row.",
            )

    def row_shapes(self) -> list[Shape]:
        return self.shapes if self.is_squeezed else [shape[1:] for shape in self.shapes]

    def signature(self) -> list[object] | None:
        """What batches must have in common to be joined. None if this one cannot be."""
        if self.is_squeezed:
            return None
        signature: list[object] = list(self.kwargs)
        for column in (*self.args, *self.kwargs.values()):
            if type(column) is ndarray and column.shape[:1] == (self.length,):
                if column.dtype == object:
                    return None  # A copy would still share its rows with the caller.
                signature += column.shape[1:], str if column.dtype.kind == "U" else column.dtype
            elif type(column) is list and set(map(type, column)) == {str}:
                signature.append(list)
            else:
                return None
        return signature

    def copied(self) -> Self:
        """A batch that the caller cannot overwrite. It must have a `signature`."""
        kwargs = {key: column.copy() for key, column in self.kwargs.items()}
        return type(self)([column.copy() for column in self.args], kwargs, *self[2:])

    def split(self, codes: ndarray, in_pieces: bool) -> Iterator[tuple[int, Arguments]]:
        """Each code that occurs, with the arguments for the rows that have it.

        Args:
            codes: A small integer for each row.
            in_pieces: Whether a code may come several times, so that no copy is large.
        """
        counts = np.bincount(codes)
        present = counts.nonzero()[0].tolist()
        if len(present) == 1:
            yield present[0], (self.args, self.kwargs)
            return
        order = codes.argsort(kind="stable")
        ends = counts[present].cumsum().tolist()
        spans = zip(present, [0, *ends], ends, strict=False)
        if self.nbytes <= _PIECE_BYTES:  # One sorted copy is quicker than a copy for each code.
            args, kwargs = self._at(order)
            ordered = self._replace(args=args, kwargs=kwargs)
            for code, start, end in spans:
                yield code, ordered._at(slice(start, end))
            return
        step = max(self.length * _PIECE_BYTES // self.nbytes, 1) if in_pieces else self.length
        for code, start, end in spans:
            for first in range(start, end, step):
                yield code, self._at(order[first : min(first + step, end)])

    def _at(self, index: ndarray | slice) -> Arguments:
        args = [select(column, index, self.length) for column in self.args]
        if not self.kwargs:
            return args, self.kwargs
        return args, {key: select(x, index, self.length) for key, x in self.kwargs.items()}

    def has_weight(self) -> ndarray | None:
        """For each row, whether any of its weights is not 0. None without weights."""
        if (weights := self._weights()) is None:
            return None
        return np.broadcast_to((weights != 0).any(tuple(range(1, weights.ndim))), self.length)

    def row_weights(self, padding_metric: StreamingMetric | None) -> ndarray | None:
        """The total weight of each row, without what is masked or ignored. None means 1 each."""
        weights = self._weights()
        for padding in self._padding(padding_metric):
            weights = np.ones(1) if weights is None else weights
            is_padding = np.asarray(padding.all(tuple(range(weights.ndim, padding.ndim))))
            lengths = zip(is_padding.shape, weights.shape, strict=False)
            if all(mine == theirs or 1 in (mine, theirs) for mine, theirs in lengths):
                weights = np.where(with_ndim(is_padding, weights.ndim), 0, weights)
        if weights is None:
            return None
        return np.broadcast_to(weights.sum(tuple(range(1, weights.ndim))), self.length)

    def _weights(self) -> ndarray | None:
        """The weights as floats, with a first axis for the rows, whose length may be 1."""
        given = self.kwargs.get("sample_weight")
        if given is None or isinstance(given, dict):
            return None
        if is_ragged(given) and len(given) and all(isinstance(row, ndarray) for row in given):
            # Each list becomes two sums, so that weights which cancel do not look like none.
            rows = map(_as_weights, given)
            return np.array([(row[row > 0].sum(), row[~(row > 0)].sum()) for row in rows])
        weights = _as_weights(given)
        return weights[None] if self.is_squeezed or not weights.ndim else weights

    def _padding(self, padding_metric: StreamingMetric | None) -> list[ndarray]:
        """Masks that are true for the positions that do not count."""
        masks = [np.ma.getmaskarray(x) for x in self.args if isinstance(x, MaskedArray)]
        if padding_metric is not None and (is_kept := self._unignored(padding_metric)) is not None:
            masks.append(~is_kept)
        return [mask[None] for mask in masks] if self.is_squeezed else masks

    def _unignored(self, metric: StreamingMetric) -> ndarray | None:
        """Which positions have a label that the metric counts. None if that cannot be told."""
        if len(self.args) != 2:
            return None
        try:
            y, p = as_numpy(self.args[0], "y_true"), as_numpy(self.args[1], "y_pred")
        except InputError:
            return None  # Rows of unequal length need no padding.
        alignment = metric._alignment(spec_of(NUMPY, y, p, None))
        return None if alignment is None else position_weights(NUMPY, alignment, y, p, None)


def _by_role(
    args: Sequence[object], kwargs: Mapping[str, object], traits: Traits
) -> tuple[list[object], dict[str, object]]:
    """The inputs by position, and every other argument by name, however each was passed."""
    inputs, keywords = list(args), dict(kwargs)
    count = len(traits.inputs)
    if count < len(args) <= count + len(traits.extras):
        inputs = inputs[:count]
        for name, value in zip(traits.extras, args[count:], strict=False):
            if name in keywords:
                raise TypeError(f"update_state() got multiple values for argument {name!r}")
            keywords[name] = value
    for name in traits.inputs[len(inputs) :]:
        if name not in keywords:
            break
        inputs.append(keywords.pop(name))
    return inputs, keywords


def _joined(columns: Sequence[Column]) -> Column:
    if isinstance(columns[0], list):
        return list(itertools.chain.from_iterable(columns))
    return np.concatenate(columns)


def _as_weights(given: Column) -> ndarray:
    array = as_numpy(given, "sample_weight")
    if array.dtype.kind == "U":
        raise InputError(f"sample_weight must hold numbers; received type {array.dtype}")
    return np.where(np.ma.getmask(given), 0.0, widened(array))
