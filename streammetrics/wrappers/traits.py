"""What a wrapper must know about the metric that it holds."""

import inspect
from collections.abc import Iterator
from typing import NamedTuple, Self

from numpy import ndarray

from streammetrics._backends import NUMPY
from streammetrics._base.stateful import Stateful
from streammetrics._config.fields import is_built_in
from streammetrics._inputs.spec import spec_of
from streammetrics.metrics.members import agreed
from streammetrics.metrics.streaming import StreamingMetric
from streammetrics.metrics.wrapped import MeanMetricWrapper


class HoldsMetric(Stateful):
    """An object that passes its batches on to clones of `metric`, and leaves that one empty."""

    metric: Stateful

    def _blank(self) -> Stateful:
        """Hook: an empty clone of `metric` that reads shapes as this object's stream does."""
        raise NotImplementedError


class Traits(NamedTuple):
    """Facts that follow from a metric's configuration."""

    inputs: tuple[str, ...]
    """The names of its one or two inputs, such as `y_true` and `y_pred`."""
    extras: tuple[str, ...]
    """The names of the arguments that may follow them by position, such as `sample_weight`."""
    is_formula: bool
    """Whether every metric in it is a built-in formula, so that no user's code sees a batch."""
    ignores_batching: bool
    """Whether batches may be joined or cut up, because nothing could tell the difference."""
    padding_metric: StreamingMetric | None
    """A member that takes some labels for padding, if all that ignore labels agree on them."""

    @classmethod
    def of(cls, metric: Stateful) -> Self:
        members = list(plain_metrics(metric))
        is_formula = all(map(_is_formula, members))
        streaming = [x for x in members if isinstance(x, StreamingMetric)]
        is_agreed = agreed(streaming, "ignore_class") is not None
        padding = (x for x in streaming if x._pads_negative or (is_agreed and x._layout.ignored))
        ignores_batching = is_formula and not metric._spans_batch()
        return cls(*_argument_names(metric), is_formula, ignores_batching, next(padding, None))


def plain_metrics(metric: Stateful) -> Iterator[Stateful]:
    """The metrics inside any collections and wrappers."""
    if isinstance(metric, HoldsMetric):
        yield from plain_metrics(metric._blank())
    elif metric._is_group and metric._nested():
        for member in metric._nested().values():
            yield from plain_metrics(member)
    else:
        yield metric


def _is_formula(metric: Stateful) -> bool:
    if isinstance(metric, MeanMetricWrapper) and metric._calls_function:
        return False
    return isinstance(metric, StreamingMetric) and is_built_in(type(metric))


def _argument_names(metric: Stateful) -> tuple[tuple[str, ...], tuple[str, ...]]:
    while isinstance(metric, HoldsMetric):
        metric = metric.metric
    parameters = inspect.signature(metric.update_state).parameters.values()
    if any(x.kind in (x.VAR_POSITIONAL, x.POSITIONAL_ONLY) for x in parameters):
        inputs = ("values",) if metric._feeding().takes_values else ("y_true", "y_pred")
        return inputs, ("sample_weight",)
    names = tuple(x.name for x in parameters if x.kind is x.POSITIONAL_OR_KEYWORD)
    count = sum(name != "sample_weight" for name in names[:2])
    return names[:count], names[count:]


def is_one_sample(metric: Stateful, y_true: object, y_pred: object) -> bool:
    """Whether the metric reads a vector of predictions as the classes of a single sample."""
    if not (isinstance(y_true, ndarray) and isinstance(y_pred, ndarray)):
        return False
    if y_pred.ndim != 1 or len(y_pred) < 2:
        return False
    spec = spec_of(NUMPY, y_true, y_pred, None)
    members = (x for x in plain_metrics(metric) if isinstance(x, StreamingMetric) and x._is_routed)
    alignments = (member._alignment(spec) for member in members)
    return any(alignment and not alignment.positions for alignment in alignments)
