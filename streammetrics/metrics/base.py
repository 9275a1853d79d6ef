"""`Metric`, as users subclass it."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy import ndarray

from streammetrics._backends import backend_of
from streammetrics._backends.numpy_types import rounded, widened
from streammetrics._base.stateful import UNBOUNDED, Feeding, Scalar, Stateful
from streammetrics._config.fields import is_built_in
from streammetrics._config.options import CHECKS, one_of
from streammetrics._engine.host_calls import on_host
from streammetrics._inputs.convert import as_numpy, for_user_code
from streammetrics._inputs.errors import InputError
from streammetrics._state.accumulators import StatusVariable
from streammetrics._state.array_list import ArrayList
from streammetrics._state.transaction import atomically, on_rollback
from streammetrics._state.variable import Aggregation, State, Variable, require_within_limit
from streammetrics.metrics.parameters import parameters_of
from streammetrics.metrics.undeclared import fingerprints
from streammetrics.metrics.user_code import call_with_numpy

V = TypeVar("V", bound=Variable)
Result = float | Any
"""A float, or an array where the configuration asks for one."""

_AGGREGATIONS = one_of("sum", "max", "min", "mean", "none", "only_first_replica", None)
_INITIAL_VALUES = one_of("zeros", "ones", None, zero="zeros", one="ones")


class Metric(Stateful):
    """The base of all metrics. Extend it to write your own.

    A subclass declares its state with `add_variable` and `add_list`, and defines `update_state`
    and `result`. Reset, merge, checkpoints and rollback then follow from that state, and from any
    metrics that it holds as attributes.

    Tensors and lists of numbers reach `update_state` as NumPy arrays, also inside dicts. Rows of
    unequal length arrive as an array that holds an array for each row. A list of texts or of
    dicts stays a list.

    A subclass may set `direction` to `"max"` or `"min"` to say which is better, and `result_range`
    to the lowest and the highest possible result.

    Example:
        >>> class WorstError(Metric):
        ...     def __init__(self, name="worst_error", **kwargs):
        ...         super().__init__(name=name, **kwargs)
        ...         self.worst = self.add_variable(aggregation="max")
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
    dtype: str | None = None
    direction: Literal["max", "min"] | None = None
    """`"max"` if higher is better, `"min"` if lower is, or `None`."""
    result_range: ClassVar[tuple[float, float]] = UNBOUNDED
    """The lowest and the highest possible result. A confidence interval stays between them."""
    _checks = {key: CHECKS[key] for key in ("name", "dtype")}
    _common_arguments = ("name", "dtype")

    def __init__(self, dtype: str | None = None, name: str | None = None) -> None:
        self.dtype, self.name = dtype, name
        self.__attrs_post_init__()

    def __attrs_post_init__(self) -> None:
        self.dtype = self.dtype or "float64"
        super().__attrs_post_init__()

    def __init_subclass__(cls, **kwargs: object) -> None:
        if "result" in vars(cls):
            cls.result = _returning_snapshots(cls.result)  # type: ignore[method-assign]
        super().__init_subclass__(**kwargs)
        # `update_state` may come from a mixin that is no metric, and so has not been wrapped yet.
        source = next(base for base in cls.__mro__ if "update_state" in vars(base))
        if cls._runs_on_host(source) and (source is cls or not issubclass(source, Metric)):
            cls.update_state = on_host(_guarded(cls.update_state))  # type: ignore[method-assign]

    @classmethod
    def _runs_on_host(cls, author: type) -> bool:
        """Whether the `update_state` that `author` defines computes with NumPy on its own."""
        return True

    def __setattr__(self, attribute: str, value: object) -> None:
        known = self.__dict__.get(attribute) if self._is_set_up else None
        if isinstance(known, Variable) and not isinstance(value, Variable | None):
            known.assign(value)  # As in `self.total = self.total + x`.
        else:
            super().__setattr__(attribute, value)

    def add_variable(
        self,
        shape: Sequence[int | None] = (),
        initializer: object = "zeros",
        dtype: object = None,
        aggregation: Aggregation = "sum",
        name: str | None = None,
    ) -> Variable:
        """Declare an array of state.

        Args:
            shape: Its shape. An axis of length None has length 0 until an `assign` gives it one.
            initializer: `"zeros"`, `"ones"`, a number, an array, or `f(shape, dtype)`.
            dtype: Any integer type gives int64, and any other float64.
            aggregation: How shards combine: `"sum"`, `"max"`, `"min"`, or a function that takes
                the values of two shards that have data, and returns their joint value.
            name: Its name in checkpoints.

        Returns:
            A variable. It reads like a NumPy array, and changes through `assign`, `assign_add`
            and `assign_sub`.

        Example:
            >>> counts = Metric().add_variable(shape=(2,), dtype="int64")
            >>> _ = counts.assign_add([1, 2])
            >>> counts.value
            array([1, 2])
        """
        shape = tuple(n if n is None else int(n) for n in np.ravel(np.array(shape, object)))
        dtype = "int64" if any(kind in str(dtype) for kind in ("int", "bool")) else "float64"
        try:
            if initializer is None or isinstance(initializer, str):
                initializer = _INITIAL_VALUES.apply("initializer", initializer) == "ones"
            if not callable(aggregation):
                aggregation = _AGGREGATIONS.apply("aggregation", aggregation)
            # Checkpoints hold these names, and the status of a built-in base was never counted.
            number = sum(not isinstance(x, StatusVariable) for x in self._declared)
            name = name or f"variable_{number}"
            variable = self._track_array(Variable(name, shape, 0.0, dtype, aggregation))
        except InputError as error:
            raise self._blame(error) from None
        variable.assign(initializer(shape, dtype) if callable(initializer) else initializer)
        variable.initial = variable.raw
        return variable

    def add_weight(
        self,
        shape: Sequence[int] = (),
        initializer: object = None,
        dtype: object = None,
        name: str | None = None,
        *,
        aggregation: str = "sum",
    ) -> Variable:
        """Declare an array of state. This is the older Keras name of `add_variable`.

        Args:
            shape: Its shape.
            initializer: As for `add_variable`. None gives zeros.
            dtype: Any integer type gives int64, and any other float64.
            name: Its name in checkpoints.
            aggregation: How shards combine: `"sum"`, `"max"` or `"min"`.

        Returns:
            A variable.

        Example:
            >>> float(Metric().add_weight(initializer="ones"))
            1.0
        """
        return self.add_variable(shape, initializer, dtype, aggregation, name)

    def add_list(self, name: str | None = None) -> ArrayList:
        """Declare state that grows with the data, up to 1 GiB.

        Args:
            name: Its name in checkpoints.

        Returns:
            A list of rows that all have one shape. `append` keeps a copy of an array of rows,
            `value` joins all rows on the first axis, and `len` counts them.

        Example:
            >>> rows = Metric().add_list("errors")
            >>> rows.append([1, 2])
            >>> rows.append([3])
            >>> rows.value
            array([1, 2, 3])
        """
        return self._track(ArrayList(name or f"list_{len(self._declared)}"))

    def _merge(self, others: list[Self]) -> None:
        super()._merge(others)
        self._require_lists_within_limit()

    def _require_lists_within_limit(self) -> None:
        if any(isinstance(state, ArrayList) for state in self._declared):
            held = sum(state.declared_bytes for state in self._declared)
            require_within_limit(held, "its rows", "Keep fewer rows or columns, or narrower types.")

    def _track_array(self, variable: V) -> V:
        taken = sum(state.declared_bytes for state in self._declared)
        cause = f"{variable.name} of shape {variable.declared_shape}"
        require_within_limit(taken + variable.declared_bytes, cause)
        return self._track(variable)

    def _nested(self) -> dict[str, Stateful]:
        if is_built_in(type(self)):
            return {}
        own = {key: x for key, x in vars(self).items() if key not in ("_init_arguments", "_cache")}
        # A metric that two attributes refer to must be reset, merged and saved only once.
        by_id = {id(child): (path, child) for path, child in _held("", own)}
        return dict(by_id.values())

    def _has_data(self) -> bool:
        return (
            self._stream.was_fed
            or any(map(_has_changed, self._declared))
            or any(child._has_data() for child in self._nested().values())
        )

    def _class_names(self, given: Sequence[object] | None) -> Sequence[object] | None:
        """Hook: the names for the entries of an array result."""
        return getattr(self, "class_names", None) or given

    def _trials(self) -> float | ndarray:
        """Hook: the `Scalar.trials` of the result, or of each of its entries."""
        return math.inf

    def _scalars(self, result: object, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        names = self._class_names(class_names)
        found = list(_flattened(result, [] if names is None else list(map(str, names))))
        trials = np.ravel(self._trials()).tolist()
        for index, (path, value) in enumerate(found):
            own = trials[index] if len(trials) == len(found) else math.inf
            yield Scalar((self.name, *path), value, self.direction, self.result_range, own)

    def _feeding(self) -> Feeding:
        parameters = parameters_of(type(self).update_state)
        return Feeding(takes_values=parameters.inputs == 1, keywords=parameters.required)


def _has_changed(state: State) -> bool:
    if isinstance(state, Variable) and state.raw is not state.initial:
        return not np.array_equal(state.value, state.fresh().value)
    return isinstance(state, ArrayList) and len(state) > 0


def _held(path: str, value: object) -> Iterator[tuple[str, Stateful]]:
    """The metrics inside lists, tuples and dicts, each with the keys that lead to it."""
    if isinstance(value, Stateful):
        yield path, value
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(f"{path}/{key}" if path else str(key), item)


def _flattened(result: object, names: list[str]) -> Iterator[tuple[tuple[str, ...], float]]:
    """Each number in a result, with the keys and the class names or indices that lead to it."""
    if isinstance(result, dict):
        for key, item in result.items():
            yield from (((str(key), *path), value) for path, value in _flattened(item, names))
        return
    array = np.asarray(result, float)
    for index in np.ndindex(array.shape):
        labels = zip(index, array.shape, strict=True)
        path = tuple(names[i] if len(names) == n else str(i) for i, n in labels)
        yield path, float(array[index])


def _snapshot(value: object, dtype: str | None) -> object:
    """A result as Python floats or new arrays, which later updates cannot change."""
    if isinstance(value, float) and dtype == "float64":
        return float(value)
    if isinstance(value, dict):
        return {key: _snapshot(item, dtype) for key, item in value.items()}
    if not (
        isinstance(value, Variable | np.ndarray | np.generic | float | int) or backend_of(value)
    ):
        return value
    array = rounded(widened(as_numpy(value, "the result")), dtype or "float64")
    return array if array.ndim else float(array)


def _returning_snapshots(result: Callable[..., object]) -> Callable[..., Any]:
    @functools.wraps(result)
    def wrapper(self: Metric, *args: object, **kwargs: object) -> object:
        return _snapshot(result(self, *args, **kwargs), self.dtype)

    return wrapper


def _guarded(update_state: Callable[..., object]) -> Callable[..., Any]:
    """Give a user's `update_state` NumPy, watch what it changes, and undo that if it raises."""

    @functools.wraps(update_state)
    def wrapper(self: Metric, *args: object, **kwargs: object) -> object:
        inputs = [for_user_code(x, f"argument {i}") for i, x in enumerate(args, 1)]
        keywords = {key: for_user_code(x, key) for key, x in kwargs.items()}

        def update() -> object:
            on_rollback(functools.partial(object.__setattr__, self, "__dict__", vars(self).copy()))
            is_watched = not is_built_in(type(self))  # Built-in metrics declare all their state.
            before = fingerprints(self) if is_watched else {}
            outcome = call_with_numpy("update_state", update_state, self, *inputs, **keywords)
            self._require_lists_within_limit()
            after = fingerprints(self) if is_watched else {}
            if after != before:
                changed = {name for name in after if after[name] != before.get(name, ())}
                self._undeclared |= changed
            if not self._stream.was_fed and _has_samples(inputs, keywords):
                on_rollback(functools.partial(setattr, self._stream, "was_fed", False))
                self._stream.was_fed = True
            return outcome

        return atomically(update)

    return wrapper


def _has_samples(inputs: list[Any], keywords: dict[str, object]) -> bool:
    """Whether a batch has any row whose weight is not 0."""
    weights = keywords.get("sample_weight", inputs[2] if len(inputs) == 3 else None)
    # A sample may have empty parts, as an image without boxes has, so only the first axis counts.
    given = [
        x for values in inputs for x in (values.values() if type(values) is dict else [values])
    ]
    is_empty = any(
        len(x) == 0 for x in given if isinstance(x, list) or getattr(x, "shape", ()) != ()
    )
    return not is_empty and (
        not isinstance(weights, np.ndarray | float | int) or bool(np.any(weights))
    )
