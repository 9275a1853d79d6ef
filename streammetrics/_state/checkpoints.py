"""The format of `state_dict()`, and the migration of older formats.

Tools such as `torch.distributed.checkpoint` load into the keys of a fresh object, so the keys do
not depend on the data: the whole state is one string.
"""

import json
import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streammetrics._inputs.errors import InputError
from streammetrics._inputs.schema import CHOICES, ELEMENTS, ROWS, Schema
from streammetrics._state.sketch import migrate_format_1
from streammetrics._state.storage import decode_array, encode_array
from streammetrics._state.table import Table
from streammetrics._state.variable import Variable, require_within_limit

FORMAT_VERSION = 2
EVERY_WORKER = "all"


def sealed(contents: Mapping[str, object]) -> str:
    """JSON, after eight hexadecimal digits of its checksum."""
    text = json.dumps(contents, separators=(",", ":"), allow_nan=False)
    return f"{zlib.crc32(text.encode()):08x}{text}"


def opened(state: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The worker that wrote a checkpoint of any version, and its contents in today's format."""
    version = state["format_version"]
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version is {version!r}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"the state has format version {version}; this release reads {FORMAT_VERSION}",
            "Upgrade streammetrics.",
        )
    if version == 1:
        return EVERY_WORKER, {"dump": _marked(state["state"]), "is_shared": True}
    ((worker, text),) = state["state"].items()
    if int(text[:8], 16) != zlib.crc32(text[8:].encode()):
        raise ValueError("it fails its checksum")
    return worker, json.loads(text[8:])


def require_consistent(accumulators: Sequence[Variable], schema: Schema) -> None:
    """Check that the loaded parts of a built-in metric agree on the number of columns.

    Each part has checked itself. But a result pads the tables to the schema's width, and a table
    may declare any length, so a few damaged bytes could otherwise ask for gigabytes.
    """
    longest, bytes_per_column = schema.width, 0
    for variable in accumulators:
        declared, is_table = variable.declared_shape, isinstance(variable, Table)
        columns = variable.shape[declared.index(None)] if None in declared else 0
        # A table may be shorter than the width, and other parts may pool all columns into one.
        agrees = columns <= schema.width if is_table else columns in (0, 1, schema.width)
        if schema.width and not agrees:
            raise ValueError(f"{variable.name!r} has {columns} columns, and not {schema.width}")
        if is_table and (None in declared or len(declared) == 1):
            longest = max(longest, columns)
            bytes_per_column += 8 * math.prod(variable.shape[1:])
    fix = "Pass what state_dict() returned."
    require_within_limit(longest * bytes_per_column, f"{longest} columns", fix)


def _marked(node: object) -> object:
    """Each metric in a state of format 1, marked for `upgraded` to find when it is loaded."""
    if isinstance(node, list):
        return [_marked(item) for item in node]
    if not isinstance(node, Mapping):
        return node
    marks = {"is_format_1": True} if isinstance(node.get("variables"), list) else {}
    return {key: _marked(item) for key, item in node.items()} | marks


def upgraded(variables: list[list[Any]], names: list[str], has_sketch: bool) -> list[list[Any]]:
    """A built-in metric's variables of format 1, as those called `names` today.

    Format 1 had no schema (the variable "reading"). It kept a width beside per-class counts, held
    the metric that a string had chosen as a part of its own, and put a curve's scores in buckets.
    """
    own = names[: names.index("reading")]
    old: dict[str, Any] = dict(variables[: len(own)])
    schema = Schema()
    if "choice" in old:
        chosen = old.pop("choice")
        old = (
            dict(chosen[1]["variables"])
            if chosen
            else dict.fromkeys(own, encode_array(np.zeros(())))
        )
        schema, variables = Schema(choice=CHOICES.index(chosen[0]) + 1 if chosen else 0), []
    others = variables[len(own) :]
    if others and others[0][0] == "width":
        width = decode_array(others.pop(0)[1]).item()
        # A subclass's unnamed variables are numbered by position, which the width took one of.
        others = [
            [today if name == f"variable_{index}" else name, stored]
            for index, ((name, stored), today) in enumerate(
                zip(others, names[len(own) + 1 :], strict=False), len(own) + 1
            )
        ]
        predicted = (decode_array(old[name]) for name in ("true_positives", "false_positives"))
        has_ids = not width and any(counts.any() for counts in predicted)
        schema = Schema(ELEMENTS if has_ids else 0, width)
    arrays = {name: decode_array(stored) for name, stored in old.items()}
    if has_sketch:
        arrays["histogram"] = migrate_format_1(arrays["histogram"])
    if "moments" in arrays and (columns := arrays["moments"].shape[1]):
        schema = Schema(ELEMENTS if columns == 1 else ROWS, columns)
    elif "moments" in arrays and arrays.get("count"):
        schema = Schema(ROWS)
    elif "histogram" in arrays and len(arrays["histogram"]) > 1:
        schema = Schema(width=len(arrays["histogram"]))
    has_data = any(np.nan_to_num(x, nan=1, posinf=0, neginf=0).any() for x in arrays.values())
    arrays["reading"] = np.array([*schema, has_data], float)
    return [[name, encode_array(array)] for name, array in arrays.items()] + others


def as_far_as_stored(config: object, stored: object, is_member: bool = False) -> Any:
    """Today's configuration, as format 1 would have had it.

    Format 1 lacks the newer arguments. Also, a member of a collection that was given as a string
    did not yet take `ignore_class` and `axis` from the other members.
    """
    if isinstance(config, list) and isinstance(stored, list) and len(config) == len(stored):
        return [as_far_as_stored(a, b, is_member) for a, b in zip(config, stored, strict=True)]
    if not (isinstance(config, dict) and isinstance(stored, dict)):
        return config
    defaults = {"ignore_class": None, "axis": -1} if is_member else {}
    return {
        key: stored[key]
        if key in defaults and stored[key] == defaults[key]
        else as_far_as_stored(value, stored[key], is_member or key == "metrics")
        for key, value in config.items()
        if key in stored
    }
