"""`Metric`, as users subclass it."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from streammetrics._config.fields import is_built_in
from streammetrics._config.options import CHECKS, one_of
from streammetrics._core.convert import for_user_code, rounded, to_host
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import library
from streammetrics._engine.stateful import Feeding, Scalar, Stateful
from streammetrics._state.transaction import Transaction, on_rollback
from streammetrics._state.variable import Variable, require_room

V = TypeVar("V", bound=Variable)

_AGGREGATIONS = one_of("sum", "max", "min", "mean", "none", "only_first_replica", None)
_INITIAL_VALUES = one_of("zeros", "ones", None, zero="zeros", one="ones")


class Metric(Stateful):
    """The base of all metrics.

    A subclass declares its state with `add_variable`, and defines `update_state` and `result`.
    Reset, merge, checkpoints and rollback then follow from the variables, and from any metrics
    that it holds as attributes. Tensors reach `update_state` as NumPy arrays.

    Args:
        dtype: The type that results are rounded to. State is always float64 or int64.
        name: The name in a collection. By default, the class name in snake case.

    >>> class WorstError(Metric):
    ...     def __init__(self, name="worst_error", **kwargs):
    ...         super().__init__(name=name, **kwargs)
    ...         self.worst = self.add_variable(shape=(), initializer="zeros", aggregation="max")
    ...
    ...     def update_state(self, y_true, y_pred):
    ...         self.worst.assign(np.max(np.abs(y_true - y_pred), initial=float(self.worst)))
    ...
    ...     def result(self):
    ...         return self.worst
    >>> WorstError()(np.zeros(2), np.array([1, 3]))
    3.0
    """

    name: Any = None
    dtype: Any = None
    direction: Any = None
    """`"max"` if higher is better, `"min"` if lower is, or `None`."""
    _checks = {key: CHECKS[key] for key in ("name", "dtype")}
    _common_arguments = ("name", "dtype")

    def __init__(self, dtype: str | None = None, name: str | None = None) -> None:
        self.dtype, self.name = dtype, name
        self.__attrs_post_init__()

    def __attrs_post_init__(self) -> None:
        self.dtype = self.dtype or "float64"
        super().__attrs_post_init__()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "result" in vars(cls):
            cls.result = _returning_snapshots(cls.result)  # type: ignore[method-assign]
        if "update_state" in vars(cls) and not is_built_in(cls):
            cls.update_state = _guarded(cls.update_state)  # type: ignore[method-assign]

    def add_variable(
        self,
        shape: Sequence[int] = (),
        initializer: Any = "zeros",
        dtype: Any = None,
        aggregation: str = "sum",
        name: str | None = None,
    ) -> Variable:
        """Declare an array of state.

        Args:
            shape: Its shape.
            initializer: `"zeros"`, `"ones"`, a number, an array, or `f(shape, dtype)`.
            dtype: Any integer type gives int64, and any other float64.
            aggregation: How shards combine: `"sum"`, `"max"` or `"min"`.
            name: Its name in checkpoints.
        """
        shape = tuple(int(length) for length in np.atleast_1d(shape))
        dtype = "int64" if any(kind in str(dtype) for kind in ("int", "bool")) else "float64"
        try:
            if initializer is None or isinstance(initializer, str):
                initializer = _INITIAL_VALUES.apply("initializer", initializer) == "ones"
            aggregation = _AGGREGATIONS.apply("aggregation", aggregation)
            name = name or f"variable_{len(self._declared)}"
            variable = self._variable(name, shape, dtype=dtype, aggregation=aggregation)
        except InputError as error:
            raise self._blame(error) from None
        variable.assign(initializer(shape, dtype) if callable(initializer) else initializer)
        variable.initial = variable.raw
        return variable

    def add_weight(
        self,
        shape: Sequence[int] = (),
        initializer: Any = None,
        dtype: Any = None,
        name: str | None = None,
        *,
        aggregation: str = "sum",
    ) -> Variable:
        """`add_variable`, under its older Keras name."""
        return self.add_variable(shape, initializer, dtype, aggregation, name)

    def _variable(self, name: str, shape: tuple[int | None, ...] = (), **options: Any) -> Variable:
        return self._track_array(Variable(name, shape, **options))

    def _track_array(self, variable: V) -> V:
        taken = sum(state.declared_bytes for state in self._declared)
        cause = f"{variable.name} of shape {variable.declared_shape}"
        require_room(taken + variable.declared_bytes, cause)
        return self._track(variable)

    @property
    def variables(self) -> list[Variable]:
        """This metric's variables, and then those of the metrics that it holds."""
        nested = [child for child in self._nested().values() if isinstance(child, Metric)]
        own = [state for state in self._declared if isinstance(state, Variable)]
        return own + [variable for child in nested for variable in child.variables]

    def _nested(self) -> dict[str, Stateful]:
        if is_built_in(type(self)):
            return {}
        public = {key: x for key, x in vars(self).items() if key != "_init_arguments"}
        return dict({id(child): (path, child) for path, child in _held("", public)}.values())

    def stateless_update_state(
        self, metric_variables: Sequence[Any], *args: Any, **kwargs: Any
    ) -> list[Any]:
        """The values that the variables would have after this batch. The metric does not change."""
        return self._supposing(metric_variables, lambda: self.update_state(*args, **kwargs))[1]

    def stateless_result(self, metric_variables: Sequence[Any]) -> Any:
        """The result for these values of the variables."""
        return self._supposing(metric_variables, self.result)[0]

    def stateless_reset_state(self) -> list[Any]:
        """The initial values of the variables."""
        return self._supposing(self.variables, self.reset_state)[1]

    def _supposing(self, values: Sequence[Any], action: Callable[[], Any]) -> tuple[Any, list[Any]]:
        variables = self.variables
        if len(values) != len(variables):
            problem = f"metric_variables must have {len(variables)} items; received {len(values)}"
            raise self._blame(InputError(problem, "Start from stateless_reset_state()."))
        with Transaction() as transaction:
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            outcome = action(), [variable.value for variable in self.variables]
            transaction.roll_back()
        return outcome

    def _scalars(self, result: Any, class_names: Sequence[Any] | None) -> Iterator[Scalar]:
        own = getattr(self, "class_names", None)
        # A list of thresholds also gives an array, and must not get the names of classes.
        is_per_class = not isinstance(getattr(self, "_thresholds", None), list)
        names = own or (class_names if is_per_class else None)
        kind = getattr(self, "kind", type(self).__name__) if is_built_in(type(self)) else ""
        is_rate = bool(re.search("[aA]ccuracy|AUC|Precision|Recall|IoU|F1|FBeta|Specificity", kind))
        trials = np.inf
        if kind in ("Precision", "Recall") and not getattr(self, "average", None):
            misses = getattr(self, "false_negatives" if kind == "Recall" else "false_positives")
            trials = float(np.min(getattr(self, "true_positives") + misses))  # noqa: B009
        for path, value in _flattened(result, [] if names is None else list(map(str, names))):
            yield Scalar((self.name, *path), value, self.direction, is_rate, trials)

    def _has_data(self) -> bool:
        if chosen := getattr(self, "chosen", None):
            return bool(chosen._has_data())
        count = getattr(self, "count", None) if is_built_in(type(self)) else None
        return bool(count.raw) if isinstance(count, Variable) else super()._has_data()

    def _spans_batch(self) -> bool:
        fn = getattr(self, "_fn", None)
        kind = getattr(fn, "__name__", type(fn).__name__).lower() if is_built_in(fn) else ""
        axis = getattr(self, "_fn_kwargs", {}).get("axis", getattr(fn, "axis", None))
        is_pooled = kind == "circle" or (kind in ("dice", "tversky") and axis is None)
        return is_pooled or super()._spans_batch()

    def _feeding(self) -> Feeding:
        method: Any = type(self).update_state
        return _feeding_of(method)


@functools.cache
def _feeding_of(update_state: Callable[..., None]) -> Feeding:
    _, *parameters = inspect.signature(update_state).parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return Feeding()
    named = [p for p in parameters if p.kind is not p.VAR_KEYWORD and p.name != "sample_weight"]
    inputs = [p for p in named[:2] if p.kind is not p.KEYWORD_ONLY]
    required = [p.name for p in named[len(inputs) :] if p.default is p.empty]
    return Feeding(len(inputs) == 1, False, frozenset(required))


def _held(path: str, value: Any) -> Iterator[tuple[str, Stateful]]:
    if isinstance(value, Stateful):
        yield path, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(f"{path}/{key}" if path else str(key), item)


def _flattened(result: Any, names: list[str]) -> Iterator[tuple[tuple[str, ...], float]]:
    if isinstance(result, dict):
        for key, item in result.items():
            yield from (((str(key), *path), value) for path, value in _flattened(item, names))
        return
    array = np.asarray(result, float)
    for index in np.ndindex(array.shape):
        labels = zip(index, array.shape, strict=True)
        path = tuple(names[i] if len(names) == n else str(i) for i, n in labels)
        yield path, float(array[index])


def _snapshot(value: Any, dtype: str) -> Any:
    if type(value) is float and dtype == "float64":
        return value
    if isinstance(value, dict):
        return {key: _snapshot(item, dtype) for key, item in value.items()}
    if not (isinstance(value, Variable | np.ndarray | np.generic | float | int) or library(value)):
        return value
    array = rounded(to_host(value), dtype or "float64")
    return array if array.ndim else float(array)


def _returning_snapshots(result: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(result)
    def wrapper(self: Metric, *args: Any, **kwargs: Any) -> Any:
        return _snapshot(result(self, *args, **kwargs), self.dtype)

    return wrapper


def _guarded(update_state: Callable[..., Any]) -> Callable[..., Any]:
    """Give a user's `update_state` NumPy input, and undo what it did if it raises."""

    @functools.wraps(update_state)
    def wrapper(self: Metric, *args: Any, **kwargs: Any) -> Any:
        try:
            inputs = [for_user_code(x, f"argument {i}") for i, x in enumerate(args, 1)]
            keywords = {key: for_user_code(x, key) for key, x in kwargs.items()}
        except InputError as error:
            raise self._blame(error) from None
        with Transaction():
            on_rollback(functools.partial(object.__setattr__, self, "__dict__", vars(self).copy()))
            return update_state(self, *inputs, **keywords)

    return wrapper
