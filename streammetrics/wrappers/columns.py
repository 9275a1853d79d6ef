"""Columns: the arguments of `update_state`, in a form that can be split by row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.ma import MaskedArray

from streammetrics._backends import Shape
from streammetrics._backends.cpu_views import VIEWERS
from streammetrics._inputs.convert import as_numpy, for_user_code, is_column_of_objects
from streammetrics._inputs.errors import InputError

Column: TypeAlias = Any
"""An array, a list or tuple of rows, a dict of columns, a Python scalar, or None."""

_SCALARS = bool, int, float, str, bytes


def read_column(values: object, argument: str) -> Column:
    """Move an argument to the host.

    A list is converted as a whole, by the rule for a user's metric. Its pieces then all have the
    same type, even if one of them happens to hold rows of equal length.
    """
    if values is None or isinstance(values, ndarray) or type(values) in _SCALARS:
        return values
    if (view := VIEWERS[type(values)](values)) is not None:
        return view
    if isinstance(values, Mapping):
        return {key: read_column(item, argument) for key, item in values.items()}
    if type(values) in (list, tuple) or is_column_of_objects(values):
        return for_user_code(values, argument)
    try:
        array = as_numpy(values, argument)
    except InputError:
        if isinstance(values, tuple) or not isinstance(values, Sequence):
            raise
        return for_user_code(list(values), argument)
    if (keras_mask := getattr(values, "_keras_mask", None)) is None:
        return array
    # A Keras mask is an attribute of the tensor, which splitting would lose.
    is_padding = with_ndim(as_numpy(keras_mask, f"the mask of {argument}") == 0, array.ndim)
    return MaskedArray(array, np.broadcast_to(is_padding, array.shape))


def select(column: Column, index: ndarray | slice, length: int) -> Column:
    """The rows at `index`. A column that lacks `length` rows, such as one weight, stays whole."""
    if isinstance(column, ndarray):
        if not column.ndim or len(column) != length:
            return column
        if isinstance(index, slice):
            return column[index]
        if len(index) == 1:  # A single row may be large, and a slice does not copy it.
            return column[index[0] : index[0] + 1]
        # `take` is quicker, but would first copy the whole of an array that is not contiguous.
        return column.take(index, 0) if column.flags.c_contiguous else column[index]
    if isinstance(column, dict):
        return {key: select(item, index, length) for key, item in column.items()}
    if isinstance(column, list | tuple) and len(column) == length:
        if isinstance(index, slice):
            return column[index]
        return type(column)([column[row] for row in index.tolist()])
    return column


def leaves(columns: Iterable[Column]) -> Iterator[Column]:
    """The columns, with each dict replaced by its entries, and without any None."""
    for column in columns:
        if type(column) is not ndarray and isinstance(column, Mapping):
            yield from leaves(column.values())
        elif column is not None:
            yield column


def shape_of(column: Column) -> Shape:
    """A list has one axis, whatever its rows hold."""
    if isinstance(column, list | tuple):
        return (len(column),)
    return tuple(getattr(column, "shape", ()))


def is_ragged(column: Column) -> bool:
    """Whether its rows are Python objects, which need not have one shape."""
    return column.dtype == object if isinstance(column, ndarray) else type(column) in (list, tuple)


def bytes_in(values: object) -> int:
    """Roughly how much data a column holds."""
    if isinstance(values, ndarray):
        return sum(map(bytes_in, values.flat)) if values.dtype == object else values.nbytes
    if isinstance(values, str | bytes):
        return len(values) + 8
    if isinstance(values, dict):
        values = list(values.values())
    return sum(map(bytes_in, values)) if isinstance(values, list | tuple) else 8


def with_ndim(array: ndarray, ndim: int) -> ndarray:
    """Add axes of length 1 at the end, so that it lines up with the first axes of another array."""
    return array.reshape(array.shape + (1,) * (ndim - array.ndim))
