"""Losses by name and from configs."""

from typing import Any

from streammetrics._config import serialization
from streammetrics._config.serialization import CATALOGS, CustomObjects

SHORT_NAMES = {
    "bce": "binary_crossentropy",
    "kld": "kl_divergence",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "mse": "mean_squared_error",
    "msle": "mean_squared_logarithmic_error",
}


def get(identifier: Any) -> Any:
    """A loss from a name, a config or a class. A class name gives an object, others a function.

    >>> get("Huber"), get("mse").__name__
    (<Huber name='huber_loss'>, 'mean_squared_error')
    """
    return deserialize(identifier)


def serialize(loss: Any) -> Any:
    """A loss object or function as plain data.

    >>> serialize(get("Huber"))["config"]["delta"]
    1.0
    """
    return serialization.encode(loss)


def deserialize(name: Any, custom_objects: CustomObjects = None) -> Any:
    """Rebuild what `serialize` or Keras 3 wrote. Your own classes go in `custom_objects`.

    >>> deserialize({"class_name": "Huber", "config": {"delta": 2.0}}).delta
    2.0
    """
    known = CATALOGS["losses"]
    names = known | {short: known[full] for short, full in SHORT_NAMES.items()}
    return serialization.build(name, names, "losses", custom_objects)
