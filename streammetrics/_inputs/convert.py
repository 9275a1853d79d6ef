"""From whatever a user holds to arrays of one library."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from streammetrics._backends import NUMPY, Array, Backend, Unreadable, backend_of, unwrapped
from streammetrics._backends.base import DType
from streammetrics._backends.keras_tensors import keras_mask
from streammetrics._backends.numpy_types import PLAIN_TYPES, plain, widened
from streammetrics._inputs.errors import InputError

Input = ArrayLike | Any
"""Numbers in a list, an array, a column or a tensor of any library."""

MISSING_NAME = "\0missing"
"""Stands for a missing value in a column of text."""
_SAFE_TYPES = frozenset(map(np.dtype, ("float32", "float64", "int64")))


class Masked(NamedTuple):
    """Values of which only some count."""

    values: Array
    is_kept: Array

    @property
    def size(self) -> int:
        return int(self.values.size)


class Padded(Masked):
    """Values with a Keras mask, which covers their leading axes.

    Unlike a sample of weight 0, a padded position does not count towards a loss's mean.
    """


def unmasked(x: Array) -> Array:
    return x.values if isinstance(x, Masked) else x


def as_numpy(values: object, argument: str) -> ndarray:
    """Convert to an array of text or of one of `PLAIN_TYPES`. Any mask is dropped."""
    if type(values) is ndarray and values.dtype in PLAIN_TYPES:
        return values
    try:
        xp = backend_of(values := unwrapped(values))
        array = _from_container(values) if xp is None else xp.to_host(xp.dense(values))
        if array.dtype in PLAIN_TYPES:
            return array
        array = _from_objects(array) if array.dtype.kind in "OTS" else array
    except Unreadable as error:
        raise _unreadable(argument, error) from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{argument} must be a rectangular array of numbers; "
            f"received a {type(values).__name__} that is not ({error})",
            "Pad ragged rows and fill missing values, and give both weight 0.",
        ) from None
    if array.dtype.kind in "cmM" or array.dtype.names:
        raise InputError(f"{argument} must hold real numbers; received type {array.dtype}")
    return array if array.dtype.kind == "U" else plain(array)


def _unreadable(argument: str, error: Unreadable) -> InputError:
    return InputError(f"{argument} must be a dense array; received {error.args[0]}", error.args[1])


def _from_container(values: object) -> ndarray:
    if isinstance(values, Mapping):
        raise Unreadable(
            f"a dict with keys {list(values)!r:.80}",
            "Pass one of its entries, or use MetricCollection.by_output.",
        )
    if isinstance(values, tuple) and hasattr(values, "indices") and hasattr(values, "values"):
        raise Unreadable(
            "the tuple of values and indices from max() or topk()", "Pass its .indices."
        )
    if hasattr(values, "toarray"):
        raise Unreadable("a sparse matrix", "Pass its toarray().")
    if isinstance(values, list | tuple) and values and backend_of(unwrapped(values[0])):
        values = [widened(as_numpy(item, "each item")) for item in values]
    array = np.asarray(values)
    # NumPy takes a generator, a set or a data loader for one object, and does not look inside.
    if array.dtype == object and array.shape == () and _is_lazy(values):
        raise Unreadable(
            f"a {type(values).__name__}",
            "If it yields batches, pass them one at a time. If it yields samples, pass a list.",
        )
    return array


def _is_lazy(values: object) -> bool:
    return isinstance(values, Iterable) and not hasattr(values, "shape")


def _from_objects(array: ndarray) -> ndarray:
    """Data frames hand over strings, nullable numbers and list columns as Python objects."""
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    missing = {type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    if any(issubclass(kind, str | bytes) for kind in kinds):
        names = [
            MISSING_NAME if type(x) in missing or x != x else x.decode() if type(x) is bytes else x
            for x in items
        ]
        if not all(isinstance(name, str) for name in names):
            raise TypeError("it mixes text and numbers")
        return np.array(names, str).reshape(array.shape)
    if array.ndim == 0:
        raise TypeError(f"it is {items[0]!r:.60}")
    if kinds & missing:
        items = [np.nan if type(x) in missing else x for x in items]
    inferred = np.asarray(items)
    inferred = inferred if inferred.dtype.kind in "biuf" else np.asarray(items, np.float64)
    return inferred.reshape(array.shape + inferred.shape[1:])


def mask_of(values: object) -> tuple[Array, type[Masked]] | None:
    """Which values count, and what kind of mask says so; None if there is no mask."""
    if (padding := keras_mask(values)) is not None:
        return padding, Padded
    # Naming np.ma in an isinstance test would import it for everyone.
    if isinstance(values, ndarray) and hasattr(values, "mask"):
        return ~np.broadcast_to(values.mask, values.shape), Masked
    return None


def leaves(values: object) -> Iterator[Array]:
    """Each array or other value inside nested dicts, and inside lists and tuples of arrays."""
    if isinstance(values, Mapping):
        values = list(values.values())
    elif not (isinstance(values, list | tuple) and values and _holds_arrays(values[0])):
        yield unwrapped(values)
        return
    for item in values:
        yield from leaves(item)


def _holds_arrays(item: object) -> bool:
    return any(hasattr(x, "ndim") and not isinstance(x, np.generic) for x in leaves(item))


def placed(
    xp: Backend, values: object, like: Array, argument: str, float_type: DType = None
) -> Array:
    """Convert values to the library `xp`, on the device of `like`. Text stays on the host.

    Python floats and float64 arrays of another library become `float_type`, if that is given.
    """
    if xp is NUMPY:
        return as_numpy(values, argument)
    values = unwrapped(values)
    if backend_of(values) is xp:
        try:
            values = xp.dense(values)
        except Unreadable as error:
            raise _unreadable(argument, error) from None
        return xp.beside(values, like)
    if type(values) in (int, float) and xp.is_compiling():  # Dynamo cannot trace `as_numpy`.
        return xp.cast(xp.full(values, like), float_type or xp.widest(like))
    is_sequence = type(values) in (list, tuple)
    if is_sequence and any(backend_of(x) is xp for x in leaves(values)):
        return xp.stack([placed(xp, item, like, argument, float_type) for item in values])
    array = as_numpy(values, argument)
    if array.dtype.kind == "U":
        return array
    array = array.astype(np.int64) if array.dtype.kind == "u" else widened(array)
    return xp.constant(array, like, float_type if array.dtype == np.float64 else None)


def converted(
    xp: Backend, values: object, like: Array, argument: str, float_type: DType = None
) -> Array | Masked:
    """Convert as `placed` does, but give a `Masked` if the values carry a mask."""
    if xp is NUMPY and type(values) is float:
        return np.array(values)
    array = placed(xp, values, like, argument, float_type)
    if (mask := mask_of(values)) is None:
        return array
    is_kept = placed(xp, mask[0], like, f"the mask of {argument}")
    return mask[1](array, xp.nonzero(xp.widened(is_kept)))


def for_metrics(
    inputs: Sequence[object], names: Sequence[str], xp: Backend = NUMPY
) -> tuple[Backend, list[Array | Masked | None]]:
    """If any input is on an accelerator, all join it there; otherwise all are read as NumPy."""
    like = None
    for values in inputs if xp is NUMPY else ():
        if (found := backend_of(values)) is not None and found.is_on_device(values):
            xp, like = found, placed(found, values, values, "each input")
            break
    arrays = [
        x if x is None else converted(xp, x, like, n) for x, n in zip(inputs, names, strict=True)
    ]
    return xp, arrays if xp is NUMPY else [_detached(xp, x) for x in arrays]


def _detached(xp: Backend, values: Array | Masked | None) -> Array | Masked | None:
    if isinstance(values, Masked):
        return values._replace(values=_detached(xp, values.values))
    return values if values is None or isinstance(values, ndarray) else xp.detached(values)


def for_user_code(values: Any, argument: str) -> Any:
    """Numbers as NumPy arrays that are safe to compute in, also inside dicts and lists.

    The type never depends on lengths: a list of numbers, or of rows of them, gives an array, which
    holds an array for each row if the rows are unequal. A list of anything else stays a list.
    """
    if type(values) is ndarray and values.dtype in _SAFE_TYPES:
        return values
    if isinstance(values, dict):
        return _dict_for_user_code(values, argument)
    if isinstance(values, list | tuple):
        return _list_for_user_code(values, argument)
    if not (hasattr(values, "__array__") or backend_of(values := unwrapped(values))):
        return values
    if is_column_of_objects(values):
        items = list(values)  # A column of a data frame may hold lists or dicts.
        if items and np.iterable(items[0]) and not isinstance(items[0], str | bytes):
            if type(values) is ndarray and isinstance(items[0], ndarray):
                return np.fromiter([for_user_code(x, argument) for x in items], object, len(items))
            return _list_for_user_code(items, argument)
    array = values if isinstance(values, ndarray) else as_numpy(values, argument)
    if array.dtype.kind in "iu":
        is_in_range = array.dtype != np.uint64 or array.max(initial=0) < 1 << 63
        return array.astype(np.int64, copy=False) if is_in_range else array
    if array.dtype.kind not in "bfV" or (array.dtype.names and array.dtype not in PLAIN_TYPES):
        return array
    if hasattr(array, "mask"):
        return np.ma.array(widened(np.asarray(array)), mask=np.ma.getmask(array))
    return widened(array)


def _dict_for_user_code(values: dict[Hashable, Input], argument: str) -> dict[Hashable, Input]:
    """A batch may have a dict for each sample, so the usual entries are passed without a call."""
    found = dict(values)
    for key, x in found.items():
        if not (x.dtype in _SAFE_TYPES if type(x) is ndarray else type(x) in (int, float, str)):
            found[key] = for_user_code(x, argument)
    return found


def _list_for_user_code(values: Sequence[object], argument: str) -> Sequence[object] | ndarray:
    first = _first_leaf(values)
    if isinstance(first, str | bytes):
        return values
    if isinstance(first, dict):
        return [
            _dict_for_user_code(x, argument) if type(x) is dict else for_user_code(x, argument)
            for x in values
        ]
    try:
        array = as_numpy(values, argument)
    except InputError:
        items = [for_user_code(item, argument) for item in values]
        are_rows = all(isinstance(item, ndarray) for item in items)
        return np.fromiter(items, object, len(items)) if are_rows else items
    return values if array.dtype.kind == "U" else for_user_code(array, argument)


def _first_leaf(values: object) -> object:
    """The first item in nested lists that is not a list itself; None if there is none."""
    if not isinstance(values, list | tuple):
        return values
    return next((leaf for item in values if (leaf := _first_leaf(item)) is not None), None)


def is_column_of_objects(values: Any) -> bool:
    """Whether it is a vector of NumPy, pandas or Polars whose entries may be lists or dicts."""
    has_objects = str(getattr(values, "dtype", "")).startswith(("object", "List"))
    return has_objects and len(values.shape) == 1
