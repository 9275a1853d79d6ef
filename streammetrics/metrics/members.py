"""From what a user lists in a collection to named metrics."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from streammetrics._config.serialization import family_of
from streammetrics._core.errors import InputError
from streammetrics._engine.stateful import Stateful
from streammetrics._formulas.crossentropy import binary_crossentropy, binary_focal_crossentropy
from streammetrics._formulas.formula import FORMULAS
from streammetrics.losses.base import Loss
from streammetrics.metrics.inferred import KINDS, Inferred
from streammetrics.metrics.lookup import get
from streammetrics.metrics.means import MeanMetricWrapper

Members = Iterable[Any] | Mapping[str, Any]


def as_member(item: Any) -> Stateful:
    """A metric from a metric, a Keras string or config, a loss object or a function."""
    if isinstance(item, str) and item in KINDS:
        return Inferred(KINDS[item], item)
    found = get(item)
    if isinstance(found, Loss):
        found = MeanMetricWrapper(found, found.name)
    elif hasattr(found, "update_state") and not isinstance(found, Stateful):
        problem = f"a member must extend streammetrics.Metric; received {found!r:.80}"
        raise InputError(problem, "Use the streammetrics class of the same name.")
    elif not isinstance(found, Stateful):
        source = found.func if isinstance(found, functools.partial) else found
        found = MeanMetricWrapper(
            found, getattr(source, "__name__", type(source).__name__).strip("<>")
        )
    if isinstance(item, str) and item != type(found).__name__:
        found.name = item
    member: Stateful = found
    return member


def named_members(items: Members) -> dict[str, Stateful]:
    """Repeated names get `_1`, `_2` by position."""
    if isinstance(items, Mapping):
        if not all(isinstance(key, str) and key for key in items):
            raise InputError(f"metrics must be keyed by names; received keys {list(items)!r:.200}")
        named = {key: as_member(item) for key, item in items.items()}
    else:
        members = [
            as_member(x) for x in ([items] if isinstance(items, str) or callable(items) else items)
        ]
        given, named = {member.name for member in members}, {}
        for member in members:
            name, repeat = member.name, 0
            while name in named or (repeat and name in given):
                repeat += 1
                name = f"{member.name}_{repeat}"
            named[name] = member
    _tell_inferred_about_loss(list(named.values()))
    return named


def _tell_inferred_about_loss(members: list[Any]) -> None:
    """A binary cross-entropy shows that rows are multi-label, and whether they are logits."""
    for member in members:
        source = getattr(member, "_fn", member)
        name = getattr(source, "__name__", "")
        formula = getattr(source, "formula", FORMULAS.get(name) if family_of(source) else None)
        if formula in (binary_crossentropy, binary_focal_crossentropy):
            options = getattr(member, "_fn_kwargs", None) or vars(source)
            for inferred in (x for x in members if isinstance(x, Inferred)):
                inferred.has_binary_loss = True
                inferred.from_logits = options.get("from_logits", False)
            return
