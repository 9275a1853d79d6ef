"""Hands one call's arguments to the members of a collection, each in the way that it wants."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import Feeding, Stateful
from streammetrics._engine.keywords import KeywordWeights
from streammetrics._engine.recipe import InputMap, Keyword, Member
from streammetrics._inputs.convert import Padded, as_numpy, converted
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import ignored_ids
from streammetrics._inputs.spec import spec_of
from streammetrics.metrics.members import agreed
from streammetrics.metrics.wrapped import MeanMetricWrapper


class _Called(NamedTuple):
    """A member whose own `update_state` must be called, because the engine cannot do its work."""

    name: str
    metric: Stateful
    feeding: Feeding
    labels: InputMap
    keyword: Keyword | None


class Feed:
    """The inputs of a call are three for each output, then keywords' and functions' values."""

    def __init__(self, outputs: Mapping[str | None, Mapping[str, Stateful]]) -> None:
        self.outputs = list(outputs)
        self.names = ["y_true", "y_pred", "sample_weight"] * len(outputs)
        self.routed: list[Member] = []
        """The built-in metrics, which the engine takes together."""
        self.called: list[_Called] = []
        self.keywords: set[str] = set()
        self._extras: list[tuple[Any, InputMap]] = []
        """What gives each further input: a keyword, or a member's function, which gives two."""
        for position, members in enumerate(outputs.values()):
            labels = InputMap(3 * position, 3 * position + 1, 3 * position + 2)
            given = {"ignore_class": agreed(members.values(), "ignore_class")}
            ignored = ignored_ids(given | {"class_names": agreed(members.values(), "class_names")})
            for name, member in members.items():
                self._add(name, member, labels, ignored)
        scored = {i for x in self.routed if x.keyword is None for i in x.inputs}
        beside = [(x.inputs, x.keyword) for x in self.routed if x.keyword is not None]
        self._only_counted = {labels.y for labels, _ in beside} - scored
        read = scored | {i for x, keyword in beside for i in (x.y, x.weights, keyword.position)}
        self._unread = set(range(len(self.names))) - read
        self.scorers: list[Any] = [x.metric for x in self.routed if x.keyword is None]
        self.is_direct = self.outputs == [None] and not (self.called or self._extras)

    def _add(self, name: str, member: Any, labels: InputMap, ignored: Any) -> None:
        feeding, place, keyword = member._feeding(), len(self.names), None
        if feeding.takes_values:
            keyword = Keyword(place, feeding.averages_values, *ignored)
            self.names.append(name)
            self._extras.append((name, labels))
        self.keywords |= feeding.keywords | ({name} if feeding.takes_values else set())
        if not getattr(member, "_is_routed", False):
            self.called.append(_Called(name, member, feeding, labels, keyword))
            return
        if isinstance(member, MeanMetricWrapper) and not member._is_formula:
            self.names += member._input_names
            self._extras.append((member, labels))
            labels = InputMap(place, place, place + 1)
        self.routed.append(Member(member, labels, keyword))

    def inputs(
        self,
        y_true: Any,
        y_pred: Any,
        weights: Any,
        values: Mapping[str, Any],
        is_traced: bool = False,
    ) -> list[Any]:
        if values.keys() != self.keywords:
            raise InputError(
                f"the keywords must be {sorted(self.keywords)}; received {sorted(values)}",
                "A member of values, such as a Mean, is fed by its name without the prefix.",
            )
        found = (
            [y_true, y_pred, weights]
            if self.outputs == [None]
            else self._by_output(y_true, y_pred, weights)
        )
        for extra, labels in self._extras:
            if isinstance(extra, str):
                if values[extra] is None:
                    raise InputError(f"{extra} must be a number; received None")
                found.append(values[extra])
            else:
                found += extra._prepared(*labels.pick(found), is_traced)
        return found

    def _by_output(self, y_true: Any, y_pred: Any, weights: Any) -> list[Any]:
        outputs = self.outputs
        for argument, given in (("y_true", y_true), ("y_pred", y_pred)):
            if not (isinstance(given, Mapping) and given.keys() >= set(outputs)):
                found = list(given) if isinstance(given, Mapping) else type(given).__name__
                raise InputError(f"{argument} must be a dict with keys {outputs}; received {found}")
        if not isinstance(weights, Mapping):
            weights = dict.fromkeys(outputs, weights)
        elif not weights.keys() <= y_true.keys():
            raise InputError(
                f"sample_weight must have keys from {outputs}; received {list(weights)}"
            )
        return [
            x for output in outputs for x in (y_true[output], y_pred[output], weights.get(output))
        ]

    def for_route(self, inputs: Sequence[Any]) -> list[Any]:
        """Without what only other members read, which may be anything."""
        found = list(inputs)
        for position in self._unread:
            found[position] = None
        for position in self._only_counted:
            found[position] = _first_array(found[position])
        return found

    def call(self, inputs: Sequence[Any], values: Mapping[str, Any]) -> None:
        """Update the members that the engine does not."""
        for name, member, feeding, labels, keyword in self.called:
            *arguments, weights = (inputs[position] for position in labels)
            keywords = {key: values[key] for key in feeding.keywords}
            if keyword is not None:
                is_scalar, weights = self._keyword_weights(name, labels, keyword, inputs)
                arguments = [values[name]]
                if is_scalar and weights is not None:
                    if not weights:
                        continue
                    weights = float(weights) if keyword.is_averaged else None
            if weights is not None:
                keywords["sample_weight"] = weights
            member.update_state(*arguments, **keywords)

    def _keyword_weights(
        self, name: str, labels: InputMap, keyword: Keyword, inputs: Sequence[Any]
    ) -> tuple[bool, Any]:
        """Whether a keyword's value stands for the whole batch, and its weights on the host."""
        y, p, weights = (inputs[position] for position in labels)
        given = {
            "y_true": _first_array(y),
            "sample_weight": weights,
            name: inputs[keyword.position],
        }
        y, weights, value = (
            x if x is None else converted(NUMPY, x, None, n) for n, x in given.items()
        )
        scorers: list[Any] = [x.metric for x in self.routed if x[1:] == (labels, None)]
        scorers.sort(key=lambda metric: not metric._layout.ignored)
        alignment = None
        blank: Any = None
        if scorers:  # Of the predictions only their shape and mask matter, so they stay put.
            shape = tuple(p.shape) if hasattr(p, "shape") else np.shape(p)
            blank = np.broadcast_to(np.float32(0), shape)
            if (mask := getattr(p, "_keras_mask", None)) is not None:
                blank = Padded(blank, as_numpy(mask, "the mask of y_pred") != 0)
            alignment = scorers[0]._alignment(spec_of(NUMPY, y, blank, weights))
        host = [y, blank, weights, value]
        weigh = KeywordWeights(NUMPY, InputMap(), keyword._replace(position=3), host, alignment)
        return weigh.is_scalar, weigh(NUMPY, host)[1]


def _first_array(labels: Any) -> Any:
    """Where labels serve only to count the rows."""
    while isinstance(labels, Mapping):
        labels = next(iter(labels.values()), None)
    return labels
