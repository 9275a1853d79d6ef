"""A metric as a function without state, as scikit-learn, XGBoost and LightGBM call it."""

import inspect
import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from streammetrics._base.stateful import Stateful, named_scalars
from streammetrics._inputs.convert import as_numpy
from streammetrics.metrics.ranking import RankingMetric

Direction = Literal["max", "min"]


class MetricFunction:
    """What `as_function` returns. It is no closure, so that an estimator can be pickled with it."""

    # scikit-learn looks for `sample_weight` here, and LightGBM passes one argument for each entry.
    __signature__ = inspect.signature(lambda y_true, y_pred, sample_weight=None, **keywords: None)

    def __init__(self, template: Stateful, direction: Direction | None = None) -> None:
        self.__name__: str = template.name
        if template._feeding().takes_values:
            raise ValueError(
                f"as_function: metric must take labels and predictions; received {template!r}, "
                "which takes values. Use MeanMetricWrapper(fn) for the mean of fn(y_true, y_pred)."
            )
        if direction not in (None, "max", "min"):
            raise ValueError(
                f"as_function: direction must be 'max' or 'min'; received {direction!r}."
            )
        self._template, self._direction = template, direction

    def __call__(
        self,
        y_true: object,
        y_pred: object,
        sample_weight: object = None,
        *query_sizes: Sequence[int] | None,
        pos_label: object = None,
        **keywords: object,
    ) -> Any:
        if sample_weight is not None:  # A user's metric need not take weights.
            keywords["sample_weight"] = sample_weight
        if query_sizes:  # Only LightGBM passes a fourth argument.
            return self._for_lightgbm(y_true, y_pred, query_sizes[0], keywords)
        self._require_named_columns(y_true, y_pred, pos_label)
        return self._template.clone()(y_true, y_pred, **keywords)

    def _for_lightgbm(
        self,
        y_true: object,
        y_pred: object,
        sizes: Sequence[int] | None,
        keywords: dict[str, object],
    ) -> list[tuple[str, float, bool]]:
        """The name and value of each number in the result, and whether higher is better."""
        metric = self._template.clone()
        if sizes is not None and "groups" in metric._feeding().keywords:
            keywords["groups"] = np.repeat(np.arange(len(sizes)), sizes)
        elif sizes is not None and any(isinstance(x, RankingMetric) for x in _parts(metric)):
            raise ValueError(
                f"as_function: {self.__name__!r} would take the rows of all queries for one list. "
                "Wrap it in ByQuery."
            )
        metric.update_state(y_true, y_pred, **keywords)
        found = []
        for name, scalar in named_scalars(metric, None).items():
            if (direction := self._direction or scalar.direction) is None:
                raise ValueError(
                    f"as_function: LightGBM must know whether a higher {name!r} is better. "
                    "Pass direction='max' or direction='min'."
                )
            found.append((name, scalar.value, direction == "max"))
        return found

    def _require_named_columns(self, y_true: object, y_pred: object, pos_label: object) -> None:
        """Refuse a scorer's columns if they belong to other classes than `class_names` says."""
        orders = list(_class_names(self._template.get_config()))
        if pos_label is not None:
            positives = [names[1] for names in orders if len(names) == 2]
            if any(pos_label != name for name in positives) or pos_label not in (*positives, 1):
                raise ValueError(
                    f"as_function: pos_label must be the positive class, which is 1 or the second "
                    f"of two class_names; received {pos_label!r}."
                )
            return
        names = next((names for names in orders if names != sorted(names, key=str)), None)
        if names is None or not _is_called_by_scorer() or not _is_text(y_true) or _is_text(y_pred):
            return
        fix = f"Pass pos_label={names[1]!r} to make_scorer." if len(names) == 2 else "Sort them."
        raise ValueError(
            f"as_function: scikit-learn gives the scores of the classes in sorted order, and "
            f"class_names is {names!r:.200}. {fix}"
        )

    def __repr__(self) -> str:
        return f"as_function({self._template!r})"


def _parts(metric: Stateful) -> Iterator[Stateful]:
    """The metric and all that it holds."""
    yield metric
    wrapped = getattr(metric, "metric", None)
    for child in [wrapped] if isinstance(wrapped, Stateful) else metric._nested().values():
        yield from _parts(child)


def _class_names(config: object) -> Iterator[list[object]]:
    """Every list of class names in a config, also those of members and wrapped metrics."""
    if isinstance(config, dict):
        if config.get("class_names"):
            yield list(config["class_names"])
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from _class_names(item)


def _is_text(values: object) -> bool:
    return as_numpy(values, "each input").dtype.kind == "U"


def _is_called_by_scorer() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(str(x.f_globals.get("__name__")).startswith("sklearn.metrics") for x in frames)
