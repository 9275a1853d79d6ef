"""Hands one call's arguments to the members of a collection, each in the way that it wants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import Feeding, Stateful
from streammetrics._engine.keywords import Weigher
from streammetrics._engine.recipe import InputMap
from streammetrics._inputs.convert import Padded, as_numpy, converted
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import ignored_ids
from streammetrics._inputs.spec import spec_of
from streammetrics.metrics.members import agreed
from streammetrics.metrics.wrapped import MeanMetricWrapper


class Feed:
    """The inputs of a call are three for each output, then keywords' and functions' values."""

    def __init__(self, outputs: Mapping[str | None, Mapping[str, Stateful]]) -> None:
        self.outputs = list(outputs)
        self.names = ["y_true", "y_pred", "sample_weight"] * len(outputs)
        self.routed: list[tuple[Any, InputMap]] = []
        """The built-in metrics, which the engine takes together."""
        self.called: list[tuple[str, Stateful, Feeding, InputMap]] = []
        self.keywords: set[str] = set()
        self._extras: list[tuple[Any, InputMap]] = []
        """What gives each further input: a keyword, or a member's function, which gives two."""
        for position, members in enumerate(outputs.values()):
            labels = InputMap(3 * position, 3 * position + 1, 3 * position + 2)
            given = {"ignore_class": agreed(members.values(), "ignore_class")}
            ignored = ignored_ids(given | {"class_names": agreed(members.values(), "class_names")})
            for name, member in members.items():
                self._add(name, member, labels, ignored)
        scored = {i for _, source in self.routed if source.values is None for i in source[:3]}
        beside = [source for _, source in self.routed if source.values is not None]
        self._only_counted = {source.y for source in beside} - scored
        read = scored | {i for source in beside for i in (source.y, source.weights, source.values)}
        self._unread = set(range(len(self.names))) - read
        self.scorers = [metric for metric, source in self.routed if source.values is None]
        self.is_direct = self.outputs == [None] and not (self.called or self._extras)

    def _add(self, name: str, member: Stateful, labels: InputMap, ignored: Any) -> None:
        feeding, place = member._feeding(), len(self.names)
        source = labels
        if feeding.takes_values:
            source = labels._replace(
                values=place, averages=feeding.averages_values, ignored=ignored
            )
            self.names.append(name)
            self._extras.append((name, labels))
        self.keywords |= feeding.keywords | ({name} if feeding.takes_values else set())
        if not getattr(member, "_is_routed", False):
            self.called.append((name, member, feeding, source))
            return
        if isinstance(member, MeanMetricWrapper) and not member._is_formula:
            source = InputMap(place, place, place + 1)
            self.names += member._input_names
            self._extras.append((member, labels))
        self.routed.append((member, source))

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
                found += extra._prepared(*(found[i] for i in labels[:3]), is_traced)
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
        for name, member, feeding, source in self.called:
            *arguments, weights = (inputs[i] for i in source[:3])
            keywords = {key: values[key] for key in feeding.keywords}
            if source.values is not None:
                weigher, host = self._weigher(source, inputs, values[name], name)
                arguments, weights = [values[name]], weigher(NUMPY, host)[1]
                if weigher.is_scalar and weights is not None:
                    if not weights:
                        continue
                    weights = float(weights) if source.averages else None
            if weights is not None:
                keywords["sample_weight"] = weights
            member.update_state(*arguments, **keywords)

    def _weigher(self, source: InputMap, inputs: Sequence[Any], value: Any, name: str) -> Any:
        """And its inputs on the host. Of the predictions, only their shape and mask matter."""
        y, p, weights = (inputs[i] for i in source[:3])
        given = {"y_true": _first_array(y), "sample_weight": weights, name: value}
        y, weights, value = (
            x if x is None else converted(NUMPY, x, None, n) for n, x in given.items()
        )
        scorers = [
            metric
            for metric, own in self.routed
            if own == InputMap(source.y, source.p, source.weights)
        ]
        scorers.sort(key=lambda metric: not metric._layout.ignored)
        alignment = None
        blank: Any = None
        if scorers:
            blank = np.broadcast_to(
                np.float32(0), tuple(p.shape) if hasattr(p, "shape") else np.shape(p)
            )
            if (mask := getattr(p, "_keras_mask", None)) is not None:
                blank = Padded(blank, as_numpy(mask, "the mask of y_pred") != 0)
            alignment = scorers[0]._alignment(spec_of(NUMPY, y, blank, weights))
        host = [y, blank, weights, value]
        return Weigher(NUMPY, source._replace(y=0, p=1, weights=2, values=3), host, alignment), host


def _first_array(labels: Any) -> Any:
    """Where labels serve only to count the rows."""
    while isinstance(labels, Mapping):
        labels = next(iter(labels.values()), None)
    return labels
