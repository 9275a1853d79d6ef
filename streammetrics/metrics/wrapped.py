"""`MeanMetricWrapper`: the mean of a function or of a loss object."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streammetrics._backends import NUMPY, Array, active_compiler
from streammetrics._config.options import checked
from streammetrics._config.serialization import family_of
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.recipe import InputMap, Member, Recipe
from streammetrics._engine.update import update
from streammetrics._formulas.formula import FORMULAS, Formula, Settings
from streammetrics._inputs.errors import NO_ADVICE, Advice, InputError
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._losses.batch import Batch
from streammetrics._losses.terms import Terms
from streammetrics._losses.user import user_terms
from streammetrics.losses.base import FormulaLoss, Loss
from streammetrics.metrics.means import WeightedMean, mean_recipe
from streammetrics.metrics.reductions import MEAN_OF_VALUES
from streammetrics.metrics.streaming import Input


class MeanMetricWrapper(WeightedMean):
    """The weighted mean of `fn(y_true, y_pred, **kwargs)`, or of a loss object's per-sample loss.

    `fn` gets NumPy arrays, or under `jax.jit` JAX's, and returns a value per sample. A single value
    stands for each sample of the batch, so a short batch counts for less.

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

    @property
    def fn(self) -> Callable[..., Any]:
        return self._fn

    def _declare(self) -> None:
        super()._declare()
        self._is_formula = self._formula() is not None

    def _formula(self) -> tuple[Formula, Settings] | None:
        """Our own functions and losses take the route of their metric classes."""
        fn: Any = self._fn
        if isinstance(fn, FormulaLoss) and fn._is_unmodified and type(fn).__call__ is Loss.__call__:
            return fn.formula, fn._settings
        if not (family_of(fn) and fn.__name__ in FORMULAS):
            return None
        try:
            inspect.signature(fn).bind(None, None, **self._fn_kwargs)
        except TypeError as error:
            raise InputError(f"the keyword arguments do not fit {fn.__name__}: {error}") from None
        settings = checked(self._fn_kwargs)
        return FORMULAS[
            "top_k_of_sorted_ids" if settings.get("from_sorted_ids") else fn.__name__
        ], settings

    @property
    def _settings(self) -> dict[str, Any]:
        if isinstance(self._fn, Loss):
            return self._fn._settings
        return checked(self._fn_kwargs) if family_of(self._fn) else {}

    @property
    def _advice(self) -> Advice:
        return found[0].advice if self._is_set_up and (found := self._formula()) else NO_ADVICE

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        found = self._formula()
        return MEAN_OF_VALUES if found is None else mean_recipe(found[0].bind(found[1], spec))

    @property
    def _members(self) -> Sequence[Member]:
        return (Member(self, InputMap() if self._is_formula else InputMap(0, 0, 1)),)

    @property
    def _input_names(self) -> Sequence[str]:
        return super()._input_names if self._is_formula else ("the returned value", "sample_weight")

    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        if (compiler := active_compiler()) is None:
            update(self, self._prepared(y_true, y_pred, sample_weight))
        else:
            compiled_call(compiler, self, "update_state", (y_true, y_pred, sample_weight), {})

    def _inputs(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> Any:
        return self._prepared(y_true, y_pred, sample_weight, True) if self._is_routed else None

    def _prepared(
        self, y: Input, p: Input, weights: Input, is_traced: bool = False
    ) -> Sequence[Any]:
        """The route's inputs: the batch for a formula, or else the values and their weights."""
        if self._is_formula:
            return y, p, weights
        try:
            if is_traced:
                return self._traced_values(Batch.of(y, p, weights, keeps=(tuple, dict)))
            batch = Batch.on_host_of(y, p, weights)
            batch = _without_unweighted_rows(batch)
            is_empty = all(getattr(x, "size", 1) == 0 for x in batch[1:3])
            return (np.empty(0), None) if is_empty else self._values(batch)
        except InputError as error:
            raise self._blame(error) from None

    def _traced_values(self, batch: Batch) -> tuple[Array, Array | None]:
        try:
            return self._values(batch)
        except TypeError as error:
            problem = f"fn cannot be traced ({str(error).partition(chr(10))[0]:.200})"
            fix = "Write it with jax.numpy, or call update_state through jax.debug.callback."
            raise InputError(problem, fix) from None

    def _values(self, batch: Batch) -> tuple[Array, Array | None]:
        xp, found = batch.xp, self._terms(batch)
        values, weights = found.values, found.counted_weights(xp)
        if not values.ndim:
            rows = (*getattr(batch.p, "shape", ()), 1)[0]
            return values, xp.full(float(rows), values) * (1 if weights is None else weights)
        is_one_value = found.is_broadcast and not isinstance(self._fn, Loss) and weights is not None
        if is_one_value and (xp is not NUMPY or np.ptp(np.asarray(weights))):
            raise InputError(
                "fn must return a value per sample for sample_weight to apply; received one value",
                "Do not reduce over the first axis.",
            )
        return values, weights

    def _terms(self, batch: Batch) -> Terms:
        fn = self._fn
        if isinstance(fn, Loss) and type(fn).__call__ is Loss.__call__:
            return fn._terms(batch)
        if isinstance(fn, Loss):
            fn = copy.copy(fn)
            fn.reduction = None
        return user_terms(functools.partial(fn, **self._fn_kwargs), batch, as_floats=False)

    def _spans_batch(self) -> bool:
        name = getattr(self._fn, "__name__", type(self._fn).__name__).lower()
        axis = self._settings.get("axis")
        if family_of(self._fn) is None and family_of(type(self._fn)) is None:
            return False
        is_pooled = name in ("dice", "tversky") and axis is None
        return name == "circle" or is_pooled or 0 in np.atleast_1d(-1 if axis is None else axis)


def _without_unweighted_rows(batch: Batch) -> Batch:
    """So that a user's function never sees a row that does not count."""
    xp, y, p, weights = batch
    if not all(isinstance(x, np.ndarray) for x in batch[1:]) or not p.ndim:
        return batch
    is_kept = xp.widened(weights) != 0 if weights.dtype.kind != "U" else np.True_
    if is_kept.all():
        return batch
    if weights.size == 1:
        return Batch(xp, np.empty(0), np.empty(0))
    if not weights.shape[:1] == y.shape[:1] == p.shape[:1]:
        return batch
    kept = is_kept.reshape(len(weights), -1).any(1)
    return Batch(xp, y[kept], p[kept], weights[kept])
