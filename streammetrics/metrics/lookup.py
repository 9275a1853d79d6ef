"""Metrics by name and from configs."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from streammetrics._config import serialization
from streammetrics._config.fields import snake_case
from streammetrics._config.serialization import CATALOGS, CustomObjects
from streammetrics._inputs.errors import InputError
from streammetrics.losses.lookup import SHORT_NAMES
from streammetrics.metrics.inferred import KINDS, Inferred


class _Preset(NamedTuple):
    """A class, with the arguments that a string gives it."""

    cls: type
    arguments: Mapping[str, object] = {}

    def make(self, name: str) -> object:
        """A new metric. The error for a class that needs more arguments shows how to call it."""
        parameters = inspect.signature(self.cls).parameters.values()
        named = (x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD))
        missing = [x.name for x in named if x.default is x.empty and x.name not in self.arguments]
        if missing:
            advice = f"Pass {self.cls.__name__}({', '.join(f'{x}=...' for x in missing)}) instead."
        else:
            try:
                return self.cls(**self.arguments)
            except InputError as error:  # It needs one of several, such as num_classes or names.
                advice = f"Pass {self.cls.__name__}(...) instead. {error}"
        raise ValueError(
            f"The metric {name!r} needs arguments, which a string cannot give. {advice}"
        )

    def __str__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        return f"{self.cls.__name__}({arguments})"


_SPELLINGS = {"io_u": "iou", "chr_f": "chrf", "f_beta": "fbeta"}

# A name of scikit-learn or torchmetrics is here only if it means the same there.
_OTHER_NAMES = {
    "AbsoluteErrorQuantile": ("median_absolute_error",),
    "AveragePrecision": ("ap",),
    "BalancedAccuracy": ("balanced_accuracy_score",),
    "BoxCOCOMetrics": ("coco",),
    "BrierScore": ("brier",),
    "CalibrationError": ("ece",),
    "CharacterErrorRate": ("cer", "char_error_rate"),
    "CohenKappa": ("kappa", "cohen_kappa_score"),
    "DiceScore": ("dice",),
    "EntityF1Score": ("entity_f1",),
    "ExplainedVariance": ("explained_variance_score",),
    "F1Score": ("f1",),
    "FrechetDistance": ("fid",),
    "LogCoshError": ("logcosh",),
    "MatthewsCorrelation": ("mcc", "matthews_corrcoef"),
    "MeanIoU": ("miou",),
    "MeanReciprocalRank": ("mrr",),
    "MeanSquaredLogarithmicError": ("mean_squared_log_error",),
    "MultiScaleSSIM": ("ms_ssim",),
    "PearsonCorrelation": ("pearson",),
    "Perplexity": ("ppl",),
    "Precision": ("precision_score",),
    "R2Score": ("r2",),
    "Recall": ("recall_score", "sensitivity"),
    "RootMeanSquaredError": ("rmse",),
    "SpearmanCorrelation": ("spearman", "spearman_corrcoef"),
    "SymmetricMeanAbsolutePercentageError": ("smape",),
    "WordErrorRate": ("wer",),
}
_NAMES_WITH_ARGUMENTS: dict[str, tuple[str, dict[str, object]]] = {
    # Those libraries average over the columns of 2-D scores, which Keras' "auc" pools.
    **dict.fromkeys(
        ("roc_auc", "roc_auc_score", "roc_auc_ovr", "auroc"), ("AUC", {"multi_label": True})
    ),
    "average_precision_score": ("AveragePrecision", {"multi_label": True}),
    **{
        f"{name}_{average}": (cls, {"average": average})
        for name, cls in (("f1", "F1Score"), ("precision", "Precision"), ("recall", "Recall"))
        for average in ("micro", "macro", "weighted")
    },
    "rouge1": ("RougeN", {"order": 1}),
    "rouge2": ("RougeN", {"order": 2}),
    "rouge_lsum": ("RougeL", {"summary_level": True}),
}


@functools.cache
def _by_name() -> dict[str, object]:
    """The function or `_Preset` for each string. It waits until all metrics are registered."""
    catalog = CATALOGS["metrics"]
    names = {name: _Preset(x) if isinstance(x, type) else x for name, x in catalog.items()}
    # Where a class and a function share a name, the name means the class, as in Keras.
    for class_name in [name for name, x in catalog.items() if isinstance(x, type)]:
        name = snake_case(class_name)
        for split, whole in _SPELLINGS.items():
            name = name.replace(split, whole)
        names |= dict.fromkeys((name, *_OTHER_NAMES.get(class_name, ())), names[class_name])
    names |= {short: names[full] for short, full in SHORT_NAMES.items()}
    for name, (class_name, arguments) in _NAMES_WITH_ARGUMENTS.items():
        names[name] = _Preset(catalog[class_name], arguments)
    for name, kind in KINDS.items():  # Outside a collection, "accuracy" is Keras' `Accuracy`.
        names.setdefault(name, _Preset(Inferred, {"kind": kind, "name": name}))
    return names


def string_names() -> dict[str, str]:
    """List the strings that stand for a metric in a collection or a wrapper.

    Case and underscores do not matter, so the name of each class works too. A class that needs an
    argument, such as `Quantile`, is not listed, because a string cannot give one.

    Returns:
        For each string, in alphabetical order, the code that it is short for.

    Example:
        >>> string_names()["f1_macro"]
        "F1Score(average='macro')"
    """
    table = {}
    for name, found in sorted(_by_name().items()):
        if name in KINDS:
            table[name] = f"the {KINDS[name]} that fits the first batch"
        elif not isinstance(found, _Preset):
            table[name] = f"MeanMetricWrapper({name})"
        elif name.islower() and name != "metric":
            with contextlib.suppress(ValueError):
                found.make(name)
                table[name] = str(found)
    return table


def get(identifier: object) -> Any:
    """Make a metric from a string, a config or a class.

    Args:
        identifier: A string such as `"auc"` or `"f1_macro"`, in any case and with or without its
            underscores; a dict from `serialize`; or a class that needs no arguments. A metric, a
            function or None is returned as it is.

    Returns:
        A new metric, or a function for the few names that have no class.

    Example:
        >>> get("mse"), get("f1_macro")
        (MeanSquaredError(), F1Score(average='macro'))
    """
    return deserialize(identifier)


def serialize(metric: object) -> Any:
    """Describe a metric in types that JSON can hold, without its state.

    Args:
        metric: A metric, a collection, a wrapper or a function.

    Returns:
        A dict with the name of its class and its configuration, in the format of Keras 3.

    Example:
        >>> serialize(get("AUC"))["config"]["curve"]
        'ROC'
    """
    return serialization.encode(metric)


def deserialize(config: object, custom_objects: CustomObjects = None) -> Any:
    """Rebuild a metric from what `serialize` or Keras 3 wrote.

    Args:
        config: That dict, or anything else that `get` takes.
        custom_objects: Your own classes and functions that the config names, by name. Nothing
            that a config names is ever imported.

    Returns:
        A new metric with no data, or a function.

    Example:
        >>> deserialize({"class_name": "AUC", "config": {"curve": "PR"}}).curve
        'PR'
    """
    if not isinstance(config, str):
        return serialization.build(config, {}, "metrics", custom_objects)
    found = serialization.find(config, {**_by_name(), **(custom_objects or {})}, "metric")
    if isinstance(found, _Preset):
        return found.make(config)
    return serialization.build(found, {}, "metrics", custom_objects)
