"""Hands one call's arguments to the members of a collection, each in the way that it wants."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from streammetrics._backends import NUMPY, Array, backend_of
from streammetrics._base.stateful import Stateful
from streammetrics._engine.keywords import KeywordWeights
from streammetrics._engine.recipe import InputMap, Keyword, Member
from streammetrics._inputs.convert import Input, Padded, as_numpy, converted
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import ignored_ids
from streammetrics._inputs.ragged import padded_rows
from streammetrics._inputs.spec import spec_of
from streammetrics.loop.keywords import Keywords
from streammetrics.metrics.members import agreed, optional_keywords
from streammetrics.metrics.rows import count_rows, first_column
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.metrics.wrapped import MeanMetricWrapper

_ARGUMENTS = "y_true", "y_pred", "sample_weight"


class CalledMember(NamedTuple):
    """A member whose own `update_state` must be called, because the engine cannot do its work."""

    name: str
    metric: Stateful
    output: InputMap
    """Where the labels, predictions and weights of its output stand among the inputs."""
    keywords: frozenset[str]
    """The further keywords that it declares."""
    value: Keyword | None
    """Set if it takes the value that is given under its name, as a `Mean` does."""


class Feed:
    """Sorts the members into those that the engine updates together and those that are called.

    The arguments of a call become one list of inputs. It starts with the labels, predictions and
    weights of each output. Then come, in the order of the members, one entry for each value that is
    given by keyword, and two for each function: the values that it returned, and their weights.
    """

    def __init__(self, outputs: Mapping[str | None, Mapping[str, Stateful]]) -> None:
        self.outputs = list(outputs)
        self.names = [*_ARGUMENTS] * len(outputs)
        """What errors call each input."""
        self.engine_members: list[Member] = []
        self.called_members: list[CalledMember] = []
        self.keywords = Keywords()
        self.scorers: list[StreamingMetric] = []
        """The engine's members that are not fed by keyword."""
        self._sources: list[tuple[str | MeanMetricWrapper, InputMap]] = []
        """The keyword or function behind each further input, and the output that it belongs to."""
        self._readers: dict[InputMap, list[StreamingMetric]] = {}
        """For each output, the members for which the engine reads its labels and predictions."""
        self._values: dict[InputMap, Keyword] = {}
        """For each output, one of the keyword values that the engine weighs by its labels."""
        for index, members in enumerate(outputs.values()):
            output = InputMap(3 * index, 3 * index + 1, 3 * index + 2)
            self._readers[output] = []
            shared = {key: agreed(members.values(), key) for key in ("ignore_class", "class_names")}
            for name, member in members.items():
                self._add(name, member, output, shared)
        self.is_direct = self.outputs == [None] and not (self.called_members or self._sources)
        """Whether the engine can take the arguments as they are."""

    def _add(
        self, name: str, member: Stateful, output: InputMap, shared: dict[str, object]
    ) -> None:
        feeding, optional = member._feeding(), optional_keywords(member)
        required, position, value = feeding.keywords, len(self.names), None
        if feeding.takes_values:
            value = Keyword(position, feeding.averages_values, *ignored_ids(shared))
            required |= {name}
            self.names.append(name)
            self._sources.append((name, output))
        self.keywords = Keywords(
            self.keywords.required | required, self.keywords.optional | optional
        )
        if not (isinstance(member, StreamingMetric) and member._is_routed):
            declared = feeding.keywords | optional
            self.called_members.append(CalledMember(name, member, output, declared, value))
            return
        inputs = output
        if value is not None:
            self._values[output] = value
        elif isinstance(member, MeanMetricWrapper) and member._calls_function:
            self.names += member._input_names
            self._sources.append((member, output))
            inputs = InputMap(position, position, position + 1)
        else:
            self._readers[output].append(member)
        if value is None:
            self.scorers.append(member)
        self.engine_members.append(Member(member, inputs, value))

    def inputs(
        self,
        y_true: Input,
        y_pred: Input,
        weights: Input,
        values: Mapping[str, Input],
        is_traced: bool = False,
    ) -> list[Input]:
        """The list of inputs for one call. This is where the members' functions run."""
        if values.keys() != self.keywords.required:
            self.keywords.require_match(values)
        if self.outputs == [None]:
            inputs = [y_true, y_pred, weights]
        else:
            inputs = _by_output(self.outputs, y_true, y_pred, weights)
        for source, output in self._sources:
            if not isinstance(source, str):
                inputs += source._engine_inputs(*output.pick(inputs), is_traced)
            elif values[source] is None:
                raise InputError(f"{source} must be a number; received None")
            else:
                inputs.append(values[source])
        return inputs

    def for_engine(self, inputs: Sequence[Input]) -> list[Input]:
        """The inputs as the engine can read them, without those that only other members take."""
        found = list(inputs)
        for output, readers in self._readers.items():
            if not readers or readers[0]._pads_negative:  # Otherwise they stay as they are.
                arguments = _rectangular(output.pick(inputs), readers, self._values.get(output))
                found[output.y], found[output.p], found[output.weights] = arguments
        return found

    def call_members(self, inputs: Sequence[Input], values: Mapping[str, Input]) -> None:
        """Update the members that the engine does not."""
        for name, metric, output, declared, value in self.called_members:
            y_true, y_pred, weights = output.pick(inputs)
            arguments = (y_true, y_pred) if value is None else (values[name],)
            if value is not None:
                is_scalar, weights = self._weights_of_value(name, output, value, inputs)
                if is_scalar and weights is not None:
                    if not weights:  # No sample of this batch counts.
                        continue
                    weights = float(weights) if value.is_averaged else None
            keywords = {key: values[key] for key in declared if key in values}
            if weights is not None:  # A user's metric need not take weights.
                keywords["sample_weight"] = weights
            metric.update_state(*arguments, **keywords)

    def _weights_of_value(
        self, name: str, output: InputMap, value: Keyword, inputs: Sequence[Input]
    ) -> tuple[bool, Array | None]:
        """Whether a keyword's value stands for the whole batch, and its weights on the host."""
        readers = self._readers[output]
        y, p, weights = _rectangular(output.pick(inputs), readers, value)
        given = {"y_true": y, "sample_weight": weights, name: inputs[value.position]}
        y, weights, values = (
            None if x is None else converted(NUMPY, x, None, key) for key, x in given.items()
        )
        alignment = None
        if readers:
            p = _shape_and_mask_of(p)
            # A member that ignores labels knows best which positions count.
            reader = next((x for x in readers if x._layout.ignored), readers[0])
            alignment = reader._alignment(spec_of(NUMPY, y, p, weights))
        on_host = [y, p, weights, values]
        weigh = KeywordWeights(NUMPY, InputMap(), value._replace(position=3), on_host, alignment)
        return weigh.is_scalar, weigh(NUMPY, on_host)[1]


def _by_output(
    outputs: Sequence[str | None], y_true: Any, y_pred: Any, weights: Any
) -> list[Input]:
    for argument, given in (("y_true", y_true), ("y_pred", y_pred)):
        if not (isinstance(given, Mapping) and given.keys() >= set(outputs)):
            found = list(given) if isinstance(given, Mapping) else type(given).__name__
            raise InputError(f"{argument} must be a dict with keys {outputs}; received {found}")
    if not isinstance(weights, Mapping):
        weights = dict.fromkeys(outputs, weights)
    elif not weights.keys() <= y_true.keys():
        raise InputError(f"sample_weight must have keys from {outputs}; received {list(weights)}")
    return [x for output in outputs for x in (y_true[output], y_pred[output], weights.get(output))]


def _rectangular(
    arguments: Sequence[Input], readers: Sequence[StreamingMetric], value: Keyword | None
) -> Sequence[Input]:
    """What the engine needs of one output's labels, predictions and weights.

    Args:
        arguments: The three as they were given, which may be any sequences of rows.
        readers: The members for which the engine reads them.
        value: A keyword's value that the labels and weights must give a weight, if there is one.
    """
    if readers:
        can_pad = all(reader._pads_negative for reader in readers)
        return padded_rows(arguments, _ARGUMENTS) if can_pad else arguments
    if value is None:
        return None, None, None
    y_true, _, weights = arguments
    return _countable(y_true, value), None, *padded_rows([weights], _ARGUMENTS[2:])


def _countable(y_true: Input, value: Keyword) -> Input:
    """An array with as many samples as labels of any kind have, to weigh a keyword's value by."""
    labels = first_column(y_true)
    is_numeric = isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf"
    if labels is None or is_numeric or backend_of(labels):
        return labels
    if value.ignored:  # Each position counts, unless its label is ignored.
        with suppress(InputError):
            (padded,) = padded_rows([labels], _ARGUMENTS[:1])
            if as_numpy(padded, "y_true").dtype.kind != "U" or value.class_names:
                return padded
    return np.full(count_rows(labels), max(value.ignored, default=0) + 1)


def _shape_and_mask_of(y_pred: Input) -> Array:
    """Zeros in place of the predictions, which then need not leave their device."""
    shape = tuple(y_pred.shape) if hasattr(y_pred, "shape") else np.shape(y_pred)
    zeros = np.broadcast_to(np.float32(0), shape)
    mask = getattr(y_pred, "_keras_mask", None)
    return zeros if mask is None else Padded(zeros, as_numpy(mask, "the mask of y_pred") != 0)
