"""Adapters to other libraries. Each imports its library on use.

An adapter takes a metric, a wrapper, a collection, or whatever a collection accepts as a member.
It works on an empty clone, so one metric can serve as the template for several adapters.
"""

from typing import TYPE_CHECKING, Any

from streammetrics._backends.extras import require
from streammetrics.integrations.function import MetricFunction
from streammetrics.integrations.template import Template, empty_clone

if TYPE_CHECKING:
    from streammetrics.integrations.keras import KerasMetrics
    from streammetrics.integrations.torchmetric import TorchMetric

__all__ = ["as_function", "as_keras", "as_torchmetric"]


def as_function(metric: Template) -> MetricFunction:
    """`f(y_true, y_pred, sample_weight=None)`, for `make_scorer` and XGBoost's `eval_metric`.

    Each call gives the result for its own data alone. A collection's is a dict.

    >>> auc = as_function("auc")
    >>> auc.__name__, auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    ('auc', 0.75)
    """
    return MetricFunction(empty_clone(metric, "as_function"))


def as_keras(metric: Template) -> "KerasMetrics":
    """A Keras metric for `model.compile(metrics=[...])`, on JAX, TensorFlow or PyTorch.

    A collection gives a list with one Keras metric per member, or a dict of such lists if it is
    `by_output`. To load a saved model, first import `streammetrics.integrations.keras`.
    """
    require("keras", "keras", "as_keras")
    from streammetrics.integrations.keras import adapt

    return adapt(empty_clone(metric, "as_keras"))


def as_torchmetric(metric: Template, **options: Any) -> "TorchMetric":
    """A `torchmetrics.Metric`, with that library's order: `update(preds, target, sample_weight)`.

    In Lightning, pass a metric's adapter to `self.log` and a collection's to `self.log_dict`.

    Args:
        metric: What to compute.
        **options: Those of `torchmetrics.Metric`, such as `process_group` and `sync_on_compute`.
    """
    require("torchmetrics", "torchmetrics", "as_torchmetric")
    from streammetrics.integrations.torchmetric import adapt

    return adapt(empty_clone(metric, "as_torchmetric"), **options)
