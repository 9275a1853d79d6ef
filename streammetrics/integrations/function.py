"""A metric as a function without state."""

from typing import Any

from streammetrics._base.stateful import Stateful


class MetricFunction:
    """Not a closure, so that an estimator that holds it can be pickled."""

    def __init__(self, template: Stateful) -> None:
        self.__name__: str = template.name
        if template._feeding().takes_values:
            raise ValueError(
                f"as_function: metric must take labels and predictions; received {template!r}, "
                "which takes values. Use MeanMetricWrapper(fn) for the mean of fn(y_true, y_pred)."
            )
        self._template = template

    def __call__(
        self, y_true: object, y_pred: object, sample_weight: object = None, **keywords: object
    ) -> Any:
        if sample_weight is not None:  # A user's metric need not take weights.
            keywords["sample_weight"] = sample_weight
        return self._template.clone()(y_true, y_pred, **keywords)

    def __repr__(self) -> str:
        return f"as_function({self._template!r})"
