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
from streammetrics._inputs.convert import (
    Input,
    as_numpy,
    converted,
    for_user_code,
    is_column_of_objects,
    leaves,
    unmasked,
)
from streammetrics._inputs.errors import NO_ADVICE, Advice, InputError
from streammetrics._inputs.schema import Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics._losses.batch import Batch
from streammetrics._losses.terms import Terms
from streammetrics._losses.user import user_terms
from streammetrics.losses.base import FormulaLoss, Loss
from streammetrics.metrics.means import WeightedMean, mean_recipe
from streammetrics.metrics.reductions import MEAN_OF_VALUES
from streammetrics.metrics.rows import count_rows, take_rows
from streammetrics.metrics.user_code import (
    Function,
    call_with_numpy,
    require_stateless,
    values_per_sample,
)


class MeanMetricWrapper(WeightedMean):
    """The weighted mean of a function's values, or of a loss object's loss for each sample.

    The result is `sum(sample_weight * fn(y_true, y_pred, **kwargs)) / sum(sample_weight)`.

    `fn` receives NumPy arrays, or JAX arrays under `jax.jit`. Rows of unequal length arrive as an
    array that holds an array for each row, and a list of dicts stays a list. If `fn` returns one
    value for a whole batch, that value stands for each of its samples. The result is then a mean
    over batches, which for a function such as an AUC is not its value on all the data: use
    `EpochMetric` for that.

    Args:
        fn: A function `fn(y_true, y_pred)`, or a loss object.
        **kwargs: Further arguments for `fn`.

    Returns:
        A float, which is 0 before any data.

    Example:
        >>> MeanMetricWrapper(lambda y_true, y_pred: y_pred > y_true)([1, 2], [0, 3])
        0.5
    """

    _is_bare = False
    """Whether a user listed `fn` itself as a metric, and so has not asked for a mean of batches."""
    _is_in_wrapper = False
    """Whether it receives parts of the user's batches."""

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        dtype: str | None = None,
        **kwargs: object,
    ) -> None:
        try:
            require_stateless(fn, "fn must be a function or a loss object")
            if not callable(fn) or isinstance(fn, type):
                raise InputError(f"fn must be a function or a loss object; received {fn!r:.80}")
        except InputError as error:
            raise error.blame(type(self).__name__) from None
        self._fn, self._fn_kwargs = fn, kwargs
        if isinstance(fn, Loss) or family_of(fn) == "losses":
            self.direction = "min"
        elif family_of(fn) == "metrics":
            self.direction = "max"
        super().__init__(dtype=dtype, name=name)

    @property
    def fn(self) -> Callable[..., Any]:
        """The function or loss object whose values are averaged."""
        return self._fn

    def _declare(self) -> None:
        super()._declare()
        self._calls_function = self._formula() is None

    def _formula(self) -> tuple[Formula, Settings] | None:
        """The formula of a built-in function or loss, which the engine works out itself."""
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
        name = "top_k_of_sorted_ids" if settings.get("from_sorted_ids") else fn.__name__
        return FORMULAS[name], settings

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
        return (Member(self, InputMap(0, 0, 1) if self._calls_function else InputMap()),)

    @property
    def _input_names(self) -> Sequence[str]:
        if self._calls_function:
            return "the returned value", "sample_weight"
        return super()._input_names

    def update_state(self, y_true: Input, y_pred: Input, sample_weight: Input = None) -> None:
        """Take in the values of `fn` on one batch. A refused batch changes nothing."""
        if (compiler := active_compiler()) is None:
            update(self, self._engine_inputs(y_true, y_pred, sample_weight))
        else:
            compiled_call(compiler, self, "update_state", (y_true, y_pred, sample_weight), {})

    def _inputs(
        self, y_true: Input, y_pred: Input, sample_weight: Input = None
    ) -> Sequence[object] | None:
        return self._engine_inputs(y_true, y_pred, sample_weight, True) if self._is_routed else None

    def _engine_inputs(
        self, y: Input, p: Input, weights: Input, is_traced: bool = False
    ) -> Sequence[Input]:
        """The batch itself for a formula, or else the function's values and their weights."""
        if not self._calls_function:
            return y, p, weights
        try:
            if is_traced:
                return self._traced_values(Batch.of(y, p, weights, keeps=(tuple, dict)))
            batch = _without_unweighted_rows(_on_host(y, p, weights))
            if all(getattr(x, "size", 1) == 0 for x in (batch.y, batch.p)):
                return np.empty(0), None
            return call_with_numpy("the function", self._values, batch)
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
        function: Function = functools.partial(fn, **self._fn_kwargs)
        if self._is_bare:
            function = functools.partial(values_per_sample, function, is_part=self._is_in_wrapper)
        if _is_ragged(batch.y) or _is_ragged(batch.p):
            # Such rows have no shapes to line up, so only the returned values meet the weights.
            values = function(*(for_user_code(unmasked(x), "an input") for x in (batch.y, batch.p)))
            returned = as_numpy(values, "the returned value")
            rows = np.empty(count_rows(unmasked(batch.p)))
            return user_terms(lambda *_: returned, batch._replace(y=rows, p=rows), as_floats=False)
        return user_terms(function, batch, as_floats=False)

    def _spans_batch(self) -> bool:
        name = getattr(self._fn, "__name__", type(self._fn).__name__).lower()
        axis = self._settings.get("axis")
        if family_of(self._fn) is None and family_of(type(self._fn)) is None:
            return False
        is_pooled = name in ("dice", "tversky") and axis is None
        return name == "circle" or is_pooled or 0 in np.atleast_1d(-1 if axis is None else axis)


def _on_host(y: Input, p: Input, weights: Input) -> Batch:
    """The arguments as NumPy arrays or, where their rows are unequal, as sequences of rows."""

    def moved(values: Input, argument: str) -> Any:
        if isinstance(values, dict):
            return for_user_code(values, argument)
        if isinstance(values, tuple) and values and hasattr(next(leaves(values), None), "ndim"):
            return tuple(for_user_code(output, argument) for output in values)
        try:
            return None if values is None else converted(NUMPY, values, None, argument)
        except InputError:
            if not (isinstance(values, list | tuple) or is_column_of_objects(values)):
                raise
        rows = for_user_code(values, argument)
        if all(isinstance(row, list | tuple) for row in rows):
            # Lists of texts of equal length give an array, so unequal ones do too.
            return np.fromiter(map(np.array, rows), object, len(rows))
        return list(rows) if isinstance(rows, tuple) else rows

    weights = None if weights is None else converted(NUMPY, weights, None, "sample_weight")
    return Batch(NUMPY, moved(y, "y_true"), moved(p, "y_pred"), weights)


def _is_ragged(values: object) -> bool:
    return isinstance(values, list) or (isinstance(values, np.ndarray) and values.dtype == object)


def _without_unweighted_rows(batch: Batch) -> Batch:
    """Leave out the rows of weight 0, so that a user's function never sees them."""
    xp, y, p, weights = batch
    have_rows = all(isinstance(x, list) or (isinstance(x, np.ndarray) and x.ndim) for x in (y, p))
    if not (have_rows and isinstance(weights, np.ndarray)) or weights.dtype.kind == "U":
        return batch
    is_kept = xp.widened(weights) != 0
    if is_kept.all():
        return batch
    if weights.size == 1:
        return Batch(xp, np.empty(0), np.empty(0))
    if not len(weights) == len(y) == len(p):
        return batch
    kept = np.flatnonzero(is_kept.reshape(len(weights), -1).any(1))
    if not len(kept):
        return Batch(xp, np.empty(0), np.empty(0))
    return Batch(xp, *(take_rows(x, kept) for x in (y, p, weights)))
