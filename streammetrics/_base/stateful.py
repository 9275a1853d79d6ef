"""What every metric, collection and wrapper can do, derived from its declared state."""

import contextlib
import copy
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from streammetrics._backends import Array, active_compiler, without_autograph
from streammetrics._backends.extras import require
from streammetrics._base import identity
from streammetrics._base.checkpointed import Checkpointed, require_same_parts
from streammetrics._config.fields import blamed, is_built_in
from streammetrics._engine.completeness import require_resettable, require_whole
from streammetrics._engine.host_calls import on_host, reads_state
from streammetrics._engine.recipe import Member
from streammetrics._engine.stream import Stream, defer, nested_streams
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics._state.transaction import atomically, current_transaction
from streammetrics._stateless import methods as stateless

R_co = TypeVar("R_co", covariant=True)
UNBOUNDED = -math.inf, math.inf


class _HasResult(Protocol[R_co]):
    def update_state(self, *args: Any, **kwargs: Any) -> None: ...
    def result(self) -> R_co: ...
    def _blame(self, error: InputError) -> InputError: ...


class Scalar(NamedTuple):
    """One number of a result. `path` tells it from the others."""

    path: tuple[str, ...]
    value: float
    direction: str | None
    result_range: tuple[float, float] = UNBOUNDED
    trials: float = math.inf
    """The weight that a rate rests on, if that is less than all: the positives, for a recall."""

    @property
    def is_rate(self) -> bool:
        return self.result_range == (0, 1)


class Feeding(NamedTuple):
    """How a collection must call a member."""

    takes_values: bool = False
    """One argument of values, in place of labels and predictions."""
    averages_values: bool = False
    keywords: frozenset[str] = frozenset()


@without_autograph
class Stateful(Checkpointed):
    """The base of metrics, collections and wrappers.

    A subclass defines `update_state` and `result`, and declares its state in `_declare`. The
    methods whose docstrings begin with "Hook" are those that it may also need to define.
    """

    _differs_by_worker = True
    _is_group = False
    """Whether its results go by the names of its members, not by its own."""
    _is_compiled = False

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "result" in vars(cls):
            cls.result = reads_state(cls.result)  # type: ignore[method-assign]
        if "update_state" in vars(cls):
            without_autograph(cls.update_state)
        if "reset_state" in vars(cls):
            cls.reset_state = on_host(cls.reset_state)  # type: ignore[method-assign]

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Take in one batch. A refused batch changes nothing.

        Args:
            *args: The batch. Most metrics take `y_true`, `y_pred` and `sample_weight`.
            **kwargs: Parts of the batch that are given by name.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update_state().")

    def result(self) -> Any:
        """Compute the metric. This changes nothing.

        Returns:
            The value over all batches since the last reset.
        """
        raise NotImplementedError(f"{type(self).__name__} must define result().")

    def __call__(self: _HasResult[R_co], *args: object, **kwargs: object) -> R_co:
        """Take in one batch, and read the result.

        Args:
            *args: The batch, as for `update_state`.
            **kwargs: Parts of the batch that are given by name.

        Returns:
            The value over all batches since the last reset, this one included.
        """
        if "keras" in sys.modules and _is_called_by_keras():
            # Keras would take it for a function, average its running results and never reset it.
            problem = "Keras cannot reset it, so it does not go into model.compile as it is"
            raise self._blame(
                InputError(problem, "Pass streammetrics.integrations.as_keras(metric).")
            )
        self.update_state(*args, **kwargs)
        return self.result()

    @on_host
    def reset_state(self) -> None:
        """Return every variable to its initial value."""
        require_resettable(self)
        if current_transaction() is None:  # Otherwise the reset may yet be undone.
            self._stream.discard()
        for state in self._declared:
            state.reset()
        for child in self._nested().values():
            child.reset_state()
        self._stream.was_fed = False
        defer(self, None)

    def compile(self) -> Self:
        """From now on, take in batches on a CPU with fused loops. Needs the `fast` extra.

        A loop is compiled when a new type of input first arrives, and serves the whole process.

        Returns:
            This object.
        """
        require("numba", "fast", "compile()")
        self._stream.flush()
        self._is_compiled = True
        for child in (*self._nested().values(), *(x for s in self._declared for x in s.parts())):
            child.compile()
        return self

    def clone(self) -> Self:
        """Copy the configuration, but not the data.

        Returns:
            A new object with the same configuration and no state.
        """
        fresh: dict[int, Any] = {id(state): state.fresh() for state in self._declared}
        fresh |= {id(child): child.clone() for child in self._nested().values()}
        fresh[id(self._stream)] = Stream()
        if not is_built_in(type(self)):
            twin = copy.deepcopy(self, fresh)
            twin.reset_state()  # The copy may hold state that was never declared.
            return twin
        # The other attributes of a built-in class are configuration, which two objects can share.
        twin = object.__new__(type(self))
        for key, value in vars(self).items():
            object.__setattr__(twin, key, fresh.get(id(value), value))
        twin._declared = [fresh[id(state)] for state in self._declared]
        return twin

    @on_host
    def merge_state(self, others: Iterable[Self]) -> None:
        """Add the state of other objects to this one's.

        Args:
            others: Objects of the same class and configuration. They stay as they are.
        """
        is_many = isinstance(others, Iterable) and not isinstance(others, Stateful)
        sources: list[Any] = list(others) if is_many else [others]
        for other in sources:
            if other is self or not isinstance(other, Stateful):
                raise InputError(f"others must be other metrics; received {other!r:.80}")
            identity.require_same_class(type(self).__name__, type(other).__name__)
            identity.require_same_identity(self._identity, other._identity)
            if (names := getattr(self, "class_names", None)) is not None:
                identity.require_same_class_order(names, getattr(other, "class_names", None))
            require_whole(other, "merge_state")
            require_same_parts(self, [state.name for state in other._declared], other._nested())
        atomically(partial(self._merge, sources))

    def _merge(self, others: list[Self]) -> None:
        for position, state in enumerate(self._declared):
            state.merge([other._declared[position] for other in others])
        for key, child in self._nested().items():
            child.merge_state([other._nested()[key] for other in others])

    @on_host
    def scalars(self, class_names: Sequence[object] | None = None) -> dict[str, float]:
        """`result()` as a flat dict of Python floats, for loggers.

        An array gives `name_0`, `name_1` and so on.

        Args:
            class_names: Names for the entries of a per-class result whose metric has none.

        Returns:
            One float for each number in the result, by name.
        """
        return {key: scalar.value for key, scalar in named_scalars(self, class_names).items()}

    # Keras' way of keeping state outside the metric, for `jax.jit`.

    @property
    def variables(self) -> list[Any]:
        """The state as arrays, each with `value` and `assign`. Built-in metrics pack theirs."""
        return stateless.variables_of(self)

    def stateless_update_state(
        self, metric_variables: Sequence[Array], *args: object, **kwargs: object
    ) -> list[Array]:
        """Take a batch into values that you keep, as under `jax.jit`. The metric does not change.

        Args:
            metric_variables: The values so far, from `stateless_reset_state`, from `variables` or
                from an earlier call.
            *args: The batch, as for `update_state`.
            **kwargs: Parts of the batch that are given by name.

        Returns:
            The values after this batch.

        Example:
            >>> from streammetrics import Sum
            >>> total = Sum()
            >>> values = total.stateless_update_state(total.stateless_reset_state(), [1, 2])
            >>> total.stateless_result(values), total.result()
            (3.0, 0.0)
        """
        return list(stateless.updated(self, metric_variables, args, kwargs))

    def stateless_result(self: _HasResult[R_co], metric_variables: Sequence[Array]) -> R_co:
        """Compute the metric from values that you keep. Call it outside a compiled step.

        If a batch was left out of the values, the first read of these arrays raises its error.

        Args:
            metric_variables: What `stateless_update_state` or `stateless_merge` returned.

        Returns:
            What `result` would give if the metric held these values.
        """
        return stateless.result(self, metric_variables)  # type: ignore[arg-type, no-any-return]

    def stateless_reset_state(self) -> list[Array]:
        """Start a set of values for `stateless_update_state`. The metric does not change.

        Returns:
            The initial value of each of the `variables`.
        """
        return stateless.initial(self)

    @blamed
    def stateless_merge(self, metric_variables: Sequence[Array]) -> list[Array]:
        """Join the values of several devices. Call it outside a compiled step, in place of `psum`.

        Args:
            metric_variables: Values whose arrays have one or more leading axes, with an entry for
                each device, as `jax.pmap`, `jax.shard_map` or `jax.vmap` return them.

        Returns:
            One set of values, with the data of all.

        Example:
            >>> import numpy as np
            >>> from streammetrics import Max
            >>> top = Max()
            >>> each = [top.stateless_update_state(top.stateless_reset_state(), x) for x in (4, 7)]
            >>> top.stateless_result(top.stateless_merge([np.stack(x) for x in zip(*each)]))
            7.0
        """
        return stateless.merged(self, metric_variables)

    @on_host
    def assign(self, metric_variables: Sequence[Array]) -> None:
        """Replace the state with values that you keep, so that `epoch` and `state_dict` see them.

        Args:
            metric_variables: What `stateless_update_state` or `stateless_merge` returned. If they
                do not fit, nothing changes.

        Example:
            >>> from streammetrics import Sum
            >>> total = Sum()
            >>> total.assign(total.stateless_update_state(total.variables, [1, 2]))
            >>> total.result()
            3.0
        """
        stateless.assign(self, metric_variables)

    # What a compiled step calls.

    def _at_run_time(
        self, method: str, args: Sequence[object], kwargs: dict[str, object]
    ) -> object:
        """Make a call for a compiled step, which bad values must not stop."""
        try:
            return getattr(self, method)(*args, **kwargs)
        except BadValues as error:
            self._stream.leave_out(Counter([str(error)]), nested_streams(self))
            return None

    def _require_shapes(self, args: Sequence[object], kwargs: dict[str, object]) -> None:
        """Raise now what a compiled step would raise for any batch of these shapes."""
        if self._members:
            with contextlib.suppress(BadValues):
                self.clone().update_state(*args, **kwargs)

    # Hooks.

    def _nested(self) -> Mapping[str, "Stateful"]:
        """Hook: the metrics that it holds, by name."""
        return {}

    @property
    def _identity(self) -> Mapping[str, object]:
        """Hook: what two objects must have in common for their states to be merged."""
        known: Mapping[str, object] | None = self._cache.get("identity")
        if known is None:
            known = identity.identity(self.get_config())
            if is_built_in(type(self)):  # A user's `get_config` may read any attribute.
                self._cache["identity"] = known
        return known

    @property
    def _members(self) -> Sequence[Member]:
        """Hook: the built-in metrics that the engine updates when this object is called."""
        return ()

    def _inputs(self, *args: Any, **kwargs: Any) -> Sequence[object] | None:
        """Hook: the arguments of `update_state` as the engine's list of inputs, for `jax.jit`.

        Returns None if some of the work is not the engine's, and so needs the host.
        """
        return None

    @property
    def _input_names(self) -> Sequence[str]:
        """Hook: what errors call each of those inputs."""
        return "y_true", "y_pred", "sample_weight"

    def _feeding(self) -> Feeding:
        """Hook: which arguments a collection must pass to `update_state`."""
        raise NotImplementedError

    def _scalars(self, result: Any, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        """Hook: every number in a result of this object."""
        raise NotImplementedError

    def _spans_batch(self) -> bool:
        """Hook: whether splitting a batch would change the result."""
        return any(child._spans_batch() for child in self._nested().values())

    def _adopt_schema(self, other: Self) -> None:
        """Hook: make this empty clone read shapes as the first batch of `other` has settled."""
        for child, known in zip(self._nested().values(), other._nested().values(), strict=False):
            child._adopt_schema(known)


def named_scalars(metric: Stateful, class_names: Sequence[object] | None) -> dict[str, Scalar]:
    """Every number in a metric's result, each under a name of its own."""
    scalars = list(metric._scalars(metric.result(), class_names))
    # A single result called `f1_score_1` keeps that name, even beside class 1 of `f1_score`.
    taken = {scalar.path[0] for scalar in scalars if len(scalar.path) == 1}
    clashing = {s.path[0] for s in scalars if len(s.path) > 1 and "_".join(s.path) in taken}
    named: dict[str, Scalar] = {}
    for scalar in scalars:
        key = ("__" if scalar.path[0] in clashing else "_").join(scalar.path)
        while key in named:
            key += "_"
        named[key] = scalar
    return named


def _is_called_by_keras() -> bool:
    compiler = active_compiler()
    if compiler is not None and not compiler.has_frames:
        return False  # Keras has made the same call before, to build the model.
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("keras.src.m")
