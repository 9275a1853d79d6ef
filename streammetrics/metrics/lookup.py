"""Metrics by name and from configs."""

import functools
from typing import Any

from streammetrics._config import serialization
from streammetrics._config.fields import snake_case
from streammetrics._config.serialization import CATALOGS, CustomObjects
from streammetrics.losses.lookup import SHORT_NAMES


@functools.cache
def _names() -> dict[str, Any]:
    known = CATALOGS["metrics"]
    classes = {snake_case(name): item for name, item in known.items() if isinstance(item, type)}
    short = SHORT_NAMES | {"rmse": "root_mean_squared_error", "logcosh": "log_cosh_error"}
    short |= {"mrr": "mean_reciprocal_rank"}
    # Where a class and a function share a name, the name means the class, as in Keras.
    return known | classes | {name: classes[full] for name, full in short.items()}


def get(identifier: Any) -> Any:
    """A metric from a name, a config or a class.

    >>> get("AUC"), get("mse")
    (<AUC name='auc'>, <MeanSquaredError name='mean_squared_error'>)
    """
    return deserialize(identifier)


def serialize(metric: Any) -> Any:
    """A metric's class and configuration, or a function's name, as plain data.

    >>> serialize(get("AUC"))["config"]["curve"]
    'ROC'
    """
    return serialization.encode(metric)


def deserialize(config: Any, custom_objects: CustomObjects = None) -> Any:
    """Rebuild what `serialize` or Keras 3 wrote. Your own classes go in `custom_objects`.

    >>> deserialize({"class_name": "AUC", "config": {"curve": "PR"}}).curve
    'PR'
    """
    return serialization.build(config, _names(), "metrics", custom_objects)
