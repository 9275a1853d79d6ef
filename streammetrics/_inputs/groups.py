"""From a column of groups, however it is stored, to keys that are integers or strings."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from streammetrics._backends.cpu_views import VIEWERS
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError

Key = int | str

_BIN = re.compile(r"[(\[](-?(?:inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)), .*[)\]]")


def as_column(groups: object) -> ndarray:
    """The groups as an array, in a type that keeps distinct ids apart."""
    if groups is None:
        raise InputError("groups is missing", "Pass groups= with an integer or a string per row.")
    if isinstance(groups, ndarray):
        return groups
    if (view := VIEWERS[type(groups)](groups)) is not None:
        return view
    if hasattr(groups, "shape") and not isinstance(groups, np.generic):
        return np.asarray(groups) if hasattr(groups, "to_numpy") else as_numpy(groups, "groups")
    if isinstance(groups, list | tuple) and set(map(type, groups)) == {int}:
        integers = np.array(groups)
        if integers.dtype.kind in "iu":
            return integers
    # Left to itself, NumPy makes floats of large integers, and text of integers beside text.
    return np.array(groups, object)


def factorized(column: ndarray, is_kept: ndarray | None) -> tuple[Sequence[Key], ndarray]:
    """The distinct groups, and each row's code, which is its group's position among them.

    A row that is masked or not kept may have any group, and gets a code past the last.
    """
    if isinstance(column, np.ma.MaskedArray):
        is_given = ~np.ma.getmaskarray(column).ravel()
        is_kept = is_given if is_kept is None else is_given & is_kept
    values = np.asarray(column).ravel()
    if is_kept is None or is_kept.all():
        keys, codes = _factorized(values)
    else:
        keys, kept_codes = _factorized(values[is_kept])
        codes = np.full(len(values), len(keys))
        codes[is_kept] = kept_codes
    # Narrow integers sort in linear time.
    return keys, codes.astype(np.min_scalar_type(len(keys)), copy=False)


def _factorized(column: ndarray) -> tuple[Sequence[Key], ndarray]:
    if column.dtype.kind in "OSUT":
        return _factorized_objects(column.tolist())
    if column.dtype.kind in "iu" and len(column) and 0 <= np.bitwise_or.reduce(column) < 256:
        # All ids are from 0 to 255, so counting them is quicker than sorting.
        present = np.bincount(small := column.astype(np.intp, copy=False)).nonzero()[0]
        code_of = np.zeros(256, np.uint8)
        code_of[present] = np.arange(len(present))
        return present.tolist(), code_of.take(small)
    distinct, codes = np.unique(column, return_inverse=True)
    return distinct.tolist() if column.dtype.kind in "biu" else list(map(key_of, distinct)), codes


def _factorized_objects(values: list[object]) -> tuple[list[Key], ndarray]:
    try:
        # Hashing is several times faster than sorting.
        key_of_value = {value: key_of(value) for value in dict.fromkeys(values)}
    except TypeError:
        raise _not_a_group(values[0]) from None
    code_of_key = {key: code for code, key in enumerate(dict.fromkeys(key_of_value.values()))}
    if len({isinstance(key, str) for key in code_of_key}) > 1:
        problem = "groups must be all integers or all strings; received a mix"
        raise InputError(problem, "Convert them all to strings.")
    code_of = {value: code_of_key[key] for value, key in key_of_value.items()}
    return list(code_of_key), np.fromiter(map(code_of.get, values), np.intp, len(values))


def key_of(group: object) -> Key:
    """The key of a group. Dates and bins become text, which is the same in every library."""
    if isinstance(group, str):
        return str.__str__(group)
    if isinstance(group, bytes):
        return group.decode(errors="surrogateescape")
    if isinstance(group, bool | np.bool_):
        return bool(group)
    if isinstance(group, np.timedelta64):
        raise _not_a_group(group)
    if isinstance(group, int | np.integer):
        return int(group)
    if isinstance(group, datetime.date | np.datetime64) and group == group:
        return _date_text(group)
    if type(group).__name__ in ("Interval", "Period"):
        return str(group)
    if isinstance(group, float) or getattr(group, "shape", None) == ():
        return _whole(group) if isinstance(group, float | np.generic) else _of_tensor(group)
    raise _not_a_group(group)


def _of_tensor(group: object) -> Key:
    return key_of(as_numpy(group, "groups")[()])


def _whole(number: Any) -> int:
    """A float as an integer, unless it is so large that neighbouring ids would round to it."""
    if np.asarray(number).dtype.kind not in "fV" or not float(number).is_integer():
        raise _not_a_group(number)
    size, one = abs(number), type(number)(1)
    if size + one - size != one:
        raise InputError(
            f"groups holds {number}, where {type(number).__name__} cannot tell integers apart",
            "Keep ids as integers or strings from the start.",
        )
    return int(number)


def _date_text(moment: Any) -> str:
    if getattr(moment, "tzinfo", None):
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    # A pandas Timestamp has nanoseconds that only its own conversion keeps.
    exact = moment.to_datetime64() if hasattr(moment, "to_datetime64") else np.datetime64(moment)
    return str(np.datetime_as_string(exact, unit="auto"))


def _not_a_group(value: object) -> InputError:
    return InputError(
        f"groups must hold integers or strings, or dates or bins; received {value!s:.80}",
        "Put a continuous column into bins, and name missing values.",
    )


def sort_key(key: Key) -> tuple[int, float, str]:
    """Integers, then bins such as "(5, 10]" by their lower edge, then other text."""
    if isinstance(key, int):
        return 0, key, ""
    return (1, float(found[1]), key) if (found := _BIN.fullmatch(key)) else (2, 0, key)
