"""Metrics that average one value per sample."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from streammetrics._config.serialization import family_of
from streammetrics._core.batch import Batch, Block
from streammetrics._core.errors import InputError
from streammetrics._core.ops import ratio
from streammetrics._core.sums import total
from streammetrics._formulas.evaluate import Terms
from streammetrics._formulas.formula import FORMULAS, Formula, Measure
from streammetrics._formulas.whole_batch import user_terms
from streammetrics.losses.base import FormulaLoss, Loss
from streammetrics.metrics.block import BlockMetric


class WeightedMean(BlockMetric):
    """Its statistic is a weighted total and the sum of the weights."""

    def _declare(self) -> None:
        self.total = self._variable("total")
        self.count = self._variable("count")

    def _fold(self, statistic: tuple[float, float]) -> None:
        self.total.add(statistic[0])
        self.count.add(statistic[1])

    def result(self) -> Any:
        return ratio(self.total.raw, self.count.raw)


class MeanOfFormula(WeightedMean):
    """The mean of `formula`, whose options are the fields of the same name."""

    formula: ClassVar[Formula]
    _derived: ClassVar[tuple[str, ...]] = ("_layout", "_totals_of", "_advice")

    def _prepare(self) -> None:
        self._use(self.formula, self.formula.bind_to(self))

    def _use(self, formula: Formula, measure: Measure) -> None:
        self._layout, self._advice = measure.layout, formula.advice
        self._totals_of = measure.totals
        self._reduces_elements = measure.averages_last_axis

    def _measure(self, block: Block) -> Any:
        return block[self._totals_of]


class MeanMetricWrapper(MeanOfFormula):
    """The weighted mean of `fn(y_true, y_pred, **kwargs)`, or of a loss object's per-sample loss.

    `fn` gets NumPy arrays and returns a value per sample. A single value stands for each sample of
    the batch, so a short batch counts for less.

    >>> MeanMetricWrapper(lambda y_true, y_pred: y_pred > y_true)([1, 2], [0, 3])
    0.5
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        dtype: str | None = None,
        **kwargs: Any,
    ) -> None:
        if not callable(fn) or isinstance(fn, type) or hasattr(fn, "update_state"):
            problem = f"fn must be a function or a loss object; received {fn!r:.80}"
            raise InputError(problem).blame(type(self).__name__)
        self._fn, self._fn_kwargs = fn, kwargs
        if isinstance(fn, Loss) or family_of(fn) == "losses":
            self.direction = "min"
        elif family_of(fn) == "metrics":
            self.direction = "max"
        super().__init__(dtype=dtype, name=name)

    def _prepare(self) -> None:
        found = self._own_formula()
        self._is_formula = found is not None
        if found is not None:
            self._use(*found)

    def _own_formula(self) -> tuple[Formula, Measure] | None:
        """Our own functions and losses run block by block, as their metric classes do."""
        fn: Any = self._fn
        if isinstance(fn, FormulaLoss) and fn._is_unmodified and type(fn).__call__ is Loss.__call__:
            return fn.formula, fn._measure
        if not (family_of(fn) and fn.__name__ in FORMULAS):
            return None
        try:
            inspect.signature(fn).bind(None, None, **self._fn_kwargs)
        except TypeError as error:
            raise InputError(f"the keyword arguments do not fit {fn.__name__}: {error}") from None
        return FORMULAS[fn.__name__], FORMULAS[fn.__name__].bind(**self._fn_kwargs)

    @property
    def _shares_blocks(self) -> bool:
        return self._is_formula and type(self).update_state is MeanMetricWrapper.update_state

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if self._is_formula:
            return super().update_state(y_true, y_pred, sample_weight)
        try:
            batch = Batch.for_metric(y_true, y_pred, sample_weight)
            batch = _without_unweighted_rows(batch if batch.xp is np else batch.on_host())
            if not batch.is_empty:
                self._fold(self._totals(batch))
        except InputError as error:
            raise self._blame(error) from None
        return None

    def _totals(self, batch: Batch) -> tuple[float, float]:
        found = self._terms(batch)
        values, weights = found.values, found.counted_weights()
        if not values.ndim:
            weight = (len(batch.y_pred) if batch.y_pred.ndim else 1) * (
                1 if weights is None else weights
            )
            return float(values * weight), float(weight)
        if weights is None:
            return total(values.ravel()), values.size
        is_one_value = values.size > 1 and found.is_broadcast
        if is_one_value and not isinstance(self._fn, Loss) and weights.min() != weights.max():
            raise InputError(
                "fn must return a value per sample for sample_weight to apply; received one value",
                "Do not reduce over the first axis.",
            )
        return total(values.ravel(), weights.ravel()), total(weights.ravel())

    def _terms(self, batch: Batch) -> Terms:
        fn = self._fn
        if isinstance(fn, Loss) and type(fn).__call__ is Loss.__call__:
            return fn._terms(batch)
        if isinstance(fn, Loss):
            fn = copy.copy(fn)
            fn.reduction = None
        return user_terms(functools.partial(fn, **self._fn_kwargs), batch, as_floats=False)


def _without_unweighted_rows(batch: Batch) -> Batch:
    """So that a user's function never sees a row that does not count."""
    y, p, weights = batch.y_true, batch.y_pred, batch.weights
    if weights is None or weights.all() or batch.masks is not None or not p.ndim:
        return batch
    if weights.size == 1:
        return Batch(np.empty(0), np.empty(0), None, batch.score_type)
    if not weights.shape[:1] == y.shape[:1] == p.shape[:1]:
        return batch
    kept = weights.reshape(len(weights), -1).any(1)
    return Batch(y[kept], p[kept], weights[kept], batch.score_type)
