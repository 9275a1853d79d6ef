"""Objects as plain data in Keras 3's format, and back.

A config only ever selects from the tables here or from the caller's `custom_objects`. Nothing that
it names is imported.
"""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from streammetrics._backends import backend_of
from streammetrics._backends.numpy_types import widened
from streammetrics._inputs.convert import as_numpy

T = TypeVar("T")
CustomObjects = Mapping[str, object] | None

# Filled by the public modules, because the core knows no metric.
CATALOGS: dict[str, dict[str, Any]] = {"metrics": {}, "losses": {}, "loop": {}}


def register(family: str, module: Mapping[str, object], names: Iterable[str]) -> None:
    """Let configs and `get` name a public module's metrics or losses."""
    others = ("get", "serialize", "deserialize", "synchronize", "Interval", "Comparison")
    CATALOGS[family] |= {name: module[name] for name in names if name not in others}


def with_defaults(class_name: str | None, config: Any) -> Any:
    """A stored config of a built-in class, with the defaults of the arguments added since."""
    config = _nested_with_defaults(config)
    found = [x[class_name] for x in CATALOGS.values() if class_name in x]
    # A metric and a loss may share a name, and only the loss has a reduction.
    for kind in found[-1:] if "reduction" in config else found[:1]:
        fields = attrs.fields(kind) if attrs.has(kind) else ()
        config = {x.alias: x.default for x in fields if x.default is not attrs.NOTHING} | config
    return config


def _nested_with_defaults(value: object) -> Any:
    if isinstance(value, list | tuple):
        return [_nested_with_defaults(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    is_ours = str(value.get("module")).startswith("streammetrics.")
    if is_ours and isinstance(value.get("config"), Mapping):
        return {**value, "config": with_defaults(value["class_name"], value["config"])}
    return {key: _nested_with_defaults(item) for key, item in value.items()}


def family_of(thing: object) -> str | None:
    """The catalog that holds this very class or function."""
    name = getattr(thing, "__name__", "")
    return next(
        (key for key in ("losses", "metrics", "loop") if CATALOGS[key].get(name) is thing), None
    )


def serialize(thing: Any) -> dict[str, Any]:
    has_config = hasattr(thing, "get_config")
    source = type(thing) if has_config else thing
    family = family_of(source)
    name = getattr(source, "__name__", type(source).__name__)
    return {
        "module": f"streammetrics.{family}" if family else getattr(source, "__module__", None),
        "class_name": name if has_config else "function",
        "config": encode(thing.get_config()) if has_config else name,
        "registered_name": None if family else name,
    }


def encode(value: object) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if backend_of(value):
        return widened(as_numpy(value, "an argument")).tolist()
    return serialize(value) if callable(value) and not isinstance(value, type) else value


def decode(value: object, custom_objects: CustomObjects = None, family: str = "metrics") -> Any:
    if isinstance(value, list | tuple):
        return [decode(item, custom_objects, family) for item in value]
    if not isinstance(value, dict):
        return value
    if not ("class_name" in value and "config" in value):
        return {key: decode(item, custom_objects, family) for key, item in value.items()}
    kind, config = value["class_name"], value["config"]
    if kind in ("__tensor__", "__numpy__", "__tuple__"):
        return decode(config["value"], custom_objects, family)
    if kind in ("DTypePolicy", "FloatDTypePolicy"):
        return config["name"]
    target = _resolve(config if kind == "function" else kind, value, custom_objects or {}, family)
    return target if kind == "function" else target.from_config(decode(config, custom_objects))


def _resolve(
    name: object, spec: dict[str, object], custom: Mapping[str, object], family: str
) -> Any:
    for key in (spec.get("registered_name"), name):
        if isinstance(key, str) and key in custom:
            return custom[key]
    # A user's class or function may share its name with one of ours, and must not turn into it.
    # Keras writes None or "builtins" as its module.
    package, _, rest = str(spec.get("module", "keras")).partition(".")
    if package in ("keras", "streammetrics") and isinstance(name, str):
        stated = [key for key in CATALOGS if key in rest.split(".")]
        for key in (*stated, family, "loop"):
            if name in CATALOGS[key]:
                return CATALOGS[key][name]
    raise ValueError(
        f"The config names {name!r:.80} from {spec.get('module')!r:.80}, which streammetrics does "
        "not have and will not import. Pass it to deserialize() in custom_objects."
    )


def find(name: str, names: Mapping[str, T], noun: str) -> T:
    """Look up a name that a user typed: exactly, or else without regard to case and underscores."""
    if name in names:
        return names[name]
    loose = {key.lower().replace("_", ""): key for key in names}
    wanted = name.lower().replace("_", "")
    if wanted in loose:
        return names[loose[wanted]]
    nearest = difflib.get_close_matches(wanted, loose, n=1, cutoff=0.75)
    hint = f"Did you mean {loose[nearest[0]]!r}?" if nearest else "The reference lists them all."
    raise ValueError(f"There is no {noun} called {name!r:.80}. {hint}")


def build(
    identifier: object, names: Mapping[str, object], family: str, custom: CustomObjects
) -> Any:
    """What `get` and `deserialize` do for both metrics and losses."""
    noun = "metric" if family == "metrics" else "loss"
    if isinstance(identifier, dict):
        identifier = decode(identifier, custom, family)
    elif isinstance(identifier, str):
        identifier = find(identifier, {**names, **(custom or {})}, noun)
    if isinstance(identifier, type):
        try:
            return identifier()
        except TypeError as error:
            raise ValueError(f"{identifier.__name__} needs arguments: {error}.") from None
    if identifier is None or callable(identifier):
        return identifier
    raise ValueError(
        f"A {noun} must be given as a name, a config, a class or a callable; "
        f"received {identifier!r:.200}."
    )
