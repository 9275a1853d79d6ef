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


def get(identifier: object) -> Any:
    """Look up a loss by its name, or build it from a config.

    The name of a class, such as `"Huber"`, gives a new object with default arguments. The name of a
    function, such as `"huber"`, or a short name such as `"mse"`, gives the function.

    Args:
        identifier: A name, a config from `serialize`, or a loss class. A loss object or a function
            is returned as it is.

    Returns:
        A loss object or a loss function.

    Example:
        >>> get("Huber").delta, get("mse").__name__
        (1.0, 'mean_squared_error')
    """
    return deserialize(identifier)


def serialize(loss: object) -> Any:
    """Describe a loss in plain data, which can be stored as JSON.

    Args:
        loss: A loss object or a loss function.

    Returns:
        What `deserialize` needs to rebuild it: the class and its arguments, or the name of the
        function.

    Example:
        >>> serialize(get("Huber"))["config"]["delta"]
        1.0
    """
    return serialization.encode(loss)


def deserialize(name: object, custom_objects: CustomObjects = None) -> Any:
    """Rebuild a loss from what `serialize` or Keras 3 wrote.

    It builds only this package's losses and those in `custom_objects`, and imports nothing.

    Args:
        name: The config, or the name of a loss.
        custom_objects: Your own classes and functions that the config mentions, by name.

    Returns:
        A loss object or a loss function.

    Example:
        >>> deserialize({"class_name": "Huber", "config": {"delta": 2.0}}).delta
        2.0
    """
    known = CATALOGS["losses"]
    names = known | {short: known[full] for short, full in SHORT_NAMES.items()}
    return serialization.build(name, names, "losses", custom_objects)
