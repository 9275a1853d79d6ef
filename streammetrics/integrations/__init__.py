"""Adapters to other libraries. Each imports its library on use.

An adapter takes a metric, a wrapper, a collection, or whatever a collection accepts as a member.
It works on an empty clone, so one metric can serve as the template for several adapters.
"""

import contextlib
import importlib
import sys
from typing import TYPE_CHECKING, overload

from streammetrics._backends.extras import require
from streammetrics._backends.versions import require_version
from streammetrics.integrations.function import Direction, MetricFunction
from streammetrics.integrations.template import Template, empty_clone
from streammetrics.losses import Loss

if TYPE_CHECKING:
    from streammetrics.integrations.keras import KerasMetrics
    from streammetrics.integrations.keras_loss import KerasLoss
    from streammetrics.integrations.torchmetric import TorchMetric

__all__ = ["as_function", "as_keras", "as_torchmetric"]


def as_function(metric: Template, *, direction: Direction | None = None) -> MetricFunction:
    """Turn a metric into a function for `make_scorer`, or `eval_metric` of XGBoost or LightGBM.

    Args:
        metric: What to compute: a metric, its name, a wrapper or a collection.
        direction: `"max"` if a higher result is better, and `"min"` if a lower one is. Only
            LightGBM asks for it, and by default it gets the metric's own.

    Returns:
        A function `f(y_true, y_pred, sample_weight=None)`. Each call gives the result for its own
        data alone, which for a collection is a dict. LightGBM gets it in the form that it wants.

    Example:
        >>> auc = as_function("auc")
        >>> auc.__name__, auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
        ('auc', 0.75)
    """
    return MetricFunction(empty_clone(metric, "as_function"), direction)


@overload
def as_keras(metric: Loss) -> "KerasLoss": ...
@overload
def as_keras(metric: Template) -> "KerasMetrics": ...
def as_keras(metric: Template) -> "KerasLoss | KerasMetrics":
    """Turn a metric or a loss object into one of Keras, on JAX, TensorFlow or PyTorch.

    `load_model` needs no `custom_objects` for it, once `streammetrics.integrations.keras` has been
    imported. Calling this function imports that, as does importing this package after Keras.

    Args:
        metric: A loss object, or a metric, its name, a wrapper or a collection.

    Returns:
        For a loss object, a Keras loss for `model.compile(loss=...)`. For a metric, a Keras metric
        for `metrics=[...]` or, if it takes values as `Mean` does, for your own `train_step`. A
        collection gives a list of Keras metrics, or a dict of such lists if it is `by_output`.

    Example:
        >>> from streammetrics import AUC, losses
        >>> loss, auc = as_keras(losses.Huber()), as_keras(AUC())  # doctest: +SKIP
        >>> model.compile("adam", loss, metrics=[auc])  # doctest: +SKIP
    """
    require("keras", "keras", "as_keras")
    require_version("keras")
    from streammetrics.integrations.keras import adapt
    from streammetrics.integrations.keras_loss import KerasLoss

    return KerasLoss(metric) if isinstance(metric, Loss) else adapt(empty_clone(metric, "as_keras"))


def as_torchmetric(metric: Template, **options: object) -> "TorchMetric":
    """Turn a metric into a `torchmetrics.Metric`, such as Lightning logs.

    Args:
        metric: What to compute: a metric, its name, a wrapper or a collection.
        **options: Those of `torchmetrics.Metric`, such as `process_group` and `sync_on_compute`.

    Returns:
        A metric with that library's order of arguments: `update(preds, target, sample_weight)`. In
        Lightning, pass a metric's adapter to `self.log` and a collection's to `self.log_dict`.

    Example:
        >>> from streammetrics import MeanAbsoluteError
        >>> mae = as_torchmetric(MeanAbsoluteError())  # doctest: +SKIP
        >>> mae([1, 3], [0, 0])  # doctest: +SKIP
        tensor(2., dtype=torch.float64)
    """
    require("torchmetrics", "torchmetrics", "as_torchmetric")
    require_version("torch")
    from streammetrics.integrations.torchmetric import adapt

    return adapt(empty_clone(metric, "as_torchmetric"), **options)


if sys.modules.get("keras"):
    # This lets `load_model` find the adapters. An unsupported Keras must not break the others.
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("streammetrics.integrations.keras")
