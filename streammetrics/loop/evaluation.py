"""From the batches that `MetricCollection.evaluate` is given to arguments of `update_state`."""

import math
from collections.abc import Callable, Mapping, Sequence

from streammetrics._backends import Array
from streammetrics._inputs.convert import Input
from streammetrics._inputs.errors import InputError
from streammetrics.loop.keywords import Keywords
from streammetrics.losses.base import Loss
from streammetrics.metrics.rows import count_rows
from streammetrics.metrics.wrapped import MeanMetricWrapper

Batch = Sequence[Input] | Mapping[str, Input]
BatchFunction = Callable[[Array, Array], Input]


def require_functions(functions: Mapping[str, object]) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise InputError(
                f"{name} must be a function of y_true and y_pred; received {function!r:.80}",
                "To pass values of your own, make each batch a dict.",
            )
        if str(getattr(function, "__module__", "")).startswith("torch.nn."):
            raise InputError(
                f"{name} must take the labels first, and PyTorch's losses take them second",
                f"Pass {name}=lambda y_true, y_pred: criterion(y_pred, y_true).",
            )


def arguments_of(
    batch: Batch,
    model: Callable[[Array], Input] | None,
    functions: Mapping[str, BatchFunction],
    keywords: Keywords,
) -> dict[str, Input]:
    """Name the parts of a batch, and add the model's predictions and the functions' values."""
    arguments = _named(batch, model is not None)
    if missing := sorted(keywords.required - arguments.keys() - functions.keys()):
        raise InputError(
            f"evaluate has no value for {missing[0]}",
            f"Pass a function of y_true and y_pred as evaluate(..., {missing[0]}=fn), or make each "
            f"batch a dict with the key {missing[0]!r}.",
        )
    if model is not None:
        arguments["y_pred"] = model(arguments.pop("x"))
    y_true, y_pred, weights = map(arguments.get, ("y_true", "y_pred", "sample_weight"))
    for name, function in functions.items():
        if name in arguments:
            raise InputError(f"{name} is both a function and a part of the batch", "Drop one.")
        arguments[name] = _value(name, function, y_true, y_pred, weights)
    return arguments


def _named(batch: Batch, has_model: bool) -> dict[str, Input]:
    names = ("x", "y_true") if has_model else ("y_true", "y_pred")
    if isinstance(batch, Mapping) and ("x" in batch) == has_model:
        return dict(batch)
    if isinstance(batch, tuple | list) and len(batch) in (2, 3):
        return dict(zip((*names, "sample_weight"), batch, strict=False))
    found = f"a dict with keys {list(batch)}" if isinstance(batch, Mapping) else repr(batch)
    raise InputError(
        f"each batch must be a tuple ({', '.join(names)}[, sample_weight]), or a dict with those "
        f"keys; received {found:.80}"
    )


def _value(
    name: str, function: BatchFunction, y_true: Input, y_pred: Input, weights: Input
) -> Input:
    """The function's value for a batch. A single value must take any weights into account."""
    value = function(y_true, y_pred)
    if weights is None or count_rows(y_true) == 1 or not _is_single(value):
        return value
    if isinstance(function, Loss):
        return MeanMetricWrapper(function, name)(y_true, y_pred, weights)
    raise InputError(
        f"{name} must return a value per sample for sample_weight to apply; received one value",
        "Do not reduce over the first axis.",
    )


def _is_single(value: Input) -> bool:
    return not isinstance(value, list | tuple) and math.prod(getattr(value, "shape", ())) == 1
