"""From what a user lists in a collection to named metrics."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from streammetrics._base.stateful import Stateful
from streammetrics._config.fields import is_built_in
from streammetrics._config.serialization import family_of
from streammetrics._formulas.crossentropy import binary_crossentropy, binary_focal_crossentropy
from streammetrics._formulas.formula import FORMULAS, Formula
from streammetrics._inputs.errors import InputError
from streammetrics.losses.base import Loss
from streammetrics.metrics.inferred import KINDS, Inferred
from streammetrics.metrics.lookup import get
from streammetrics.metrics.parameters import parameters_of
from streammetrics.metrics.user_code import function_name, require_stateless
from streammetrics.metrics.wrapped import MeanMetricWrapper

Members = Iterable[object] | Mapping[str, object]


def as_member(item: object) -> Stateful:
    """A metric from a metric, a string, a config, a class, a loss object or a function."""
    if isinstance(item, str) and item in KINDS:
        return Inferred(KINDS[item], item)
    found = get(item) if isinstance(item, str | dict | type) else item
    if isinstance(found, Stateful):
        member = found
    elif isinstance(found, Loss):
        member = MeanMetricWrapper(found, found.name)
    else:
        require_stateless(found, "a member must extend streammetrics.Metric")
        member = MeanMetricWrapper(get(found), function_name(found))
        member._is_bare = True
    if isinstance(item, str) and item != type(member).__name__:
        member.name = item
    return member


def as_template(item: object) -> Stateful:
    """An empty copy of a member, for a wrapper that will give it parts of each batch."""
    template = as_member(item).clone()
    inside = [template]
    for metric in inside:
        inside += metric._nested().values()
        if isinstance(metric, MeanMetricWrapper):
            metric._is_in_wrapper = True
    return template


def optional_keywords(member: Stateful) -> frozenset[str]:
    """The further keywords that a member's `update_state` takes, but does not need."""
    found = parameters_of(type(member).update_state)
    optional = found.optional
    if found.takes_any_keyword and is_built_in(type(member).update_state):
        # A wrapper or a collection passes them on to what it holds.
        inner = getattr(member, "metric", None)
        for held in member._nested().values() if inner is None else [inner]:
            optional |= optional_keywords(held)
    return optional


def named_members(items: Members) -> dict[str, Stateful]:
    """The members by name. In a list, repeated names get `_1`, `_2` and so on by position."""
    if isinstance(items, Mapping):
        if not all(isinstance(key, str) and key for key in items):
            raise InputError(f"metrics must be keyed by names; received keys {list(items)!r:.200}")
        return dict(zip(map(str, items), _in_agreement(list(items.values())), strict=True))
    is_one = isinstance(items, str) or callable(items) or not isinstance(items, Iterable)
    members = _in_agreement([items] if is_one else list(items))
    given, named = {member.name for member in members}, {}
    for member in members:
        name, repeat = member.name, 0
        while name in named or (repeat and name in given):
            repeat += 1
            name = f"{member.name}_{repeat}"
        named[name] = member
    return named


def agreed(members: Iterable[Stateful], argument: str, default: object = None) -> Any:
    """The value of an argument if all members that set it agree on it, or else `default`."""
    found = [_settings_of(member).get(argument, default) for member in members]
    found = [value for value in found if value not in (default, None)]
    # The order of ignored labels means nothing.
    comparable = (
        [sorted(np.ravel(np.array(x, object)), key=str) for x in found]
        if argument == "ignore_class"
        else found
    )
    return found[0] if found and all(x == comparable[0] for x in comparable) else default


def _settings_of(member: Stateful) -> dict[str, Any]:
    """The arguments of a metric, or of the one in a wrapper. `axis` must be a class axis."""
    while isinstance(inner := getattr(member, "metric", None), Stateful):
        member = inner
    settings = member._settings
    return settings if _has_class_axis(member) else settings | {"axis": -1}


def _formula_of(member: Stateful) -> Formula | None:
    source = member.fn if isinstance(member, MeanMetricWrapper) else member
    name = getattr(source, "__name__", "")
    return getattr(source, "formula", FORMULAS.get(name) if family_of(source) else None)


def _has_class_axis(member: Stateful) -> bool:
    of_classes = getattr(_formula_of(member), "samples", "").startswith("class")
    return of_classes or isinstance(member, Inferred) or "class_names" in member._checks


def _in_agreement(items: list[object]) -> list[Stateful]:
    """A string cannot be given options, so it takes those that the other members agree on."""
    members = [as_member(item) for item in items]
    options = {key: agreed(members, key) for key in ("ignore_class", "class_names")}
    options["axis"] = agreed(members, "axis", -1)
    # A binary cross-entropy shows that rows are multi-label, and whether they are logits.
    binary = (
        x for x in members if _formula_of(x) in (binary_crossentropy, binary_focal_crossentropy)
    )
    if (loss := next(binary, None)) is not None:
        of_loss = {"has_binary_loss": True, "from_logits": loss._settings.get("from_logits", False)}
    for index, (item, member) in enumerate(zip(items, members, strict=True)):
        if isinstance(item, str) and attrs.has(type(member)):
            own = {key: x for key, x in options.items() if key in member._checks}
            if not _has_class_axis(member):
                own.pop("axis", None)
            own |= of_loss if loss is not None and isinstance(member, Inferred) else {}
            members[index] = type(member)(**member._arguments() | own)
    return members
