"""From what a user hands to an adapter to the empty metric that it works on."""

from collections.abc import Callable

from streammetrics._base.stateful import Stateful
from streammetrics.metrics.members import as_member

Template = Stateful | str | Callable[..., object]


def empty_clone(metric: Template, adapter: str) -> Stateful:
    if not (isinstance(metric, str) or callable(metric)):
        raise ValueError(
            f"{adapter}: metric must be one metric, name or collection; received {metric!r:.80}. "
            "Put several in a MetricCollection."
        )
    return as_member(metric).clone()
