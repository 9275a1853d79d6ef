"""What every metric, collection and wrapper can do, derived from its declared state."""

import contextlib
import copy
import math
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from streammetrics._backends import active_compiler, without_autograph
from streammetrics._backends.extras import require
from streammetrics._base.checkpointed import Checkpointed, require_same_order
from streammetrics._config.fields import is_built_in
from streammetrics._engine import route
from streammetrics._engine.host_calls import DeferredError, on_host, reads_state
from streammetrics._engine.plan import Members
from streammetrics._inputs.errors import BadValues, InputError
from streammetrics._state.checkpoints import EVERY_WORKER
from streammetrics._state.transaction import atomically, current_transaction, on_rollback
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
    """The base of metrics, collections and wrappers."""

    _is_group = False
    """Whether its results go by the names of its members, not by its own."""
    _is_shared = False
    _is_compiled = False
    _was_just_read = False
    _backlog: route.Backlog | None = None
    _refusal: DeferredError | None = None
    _latest_values: Any = None
    """For `stateless`: the refusal that values last brought along."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "result" in vars(cls):
            cls.result = reads_state(cls.result)  # type: ignore[method-assign]
        if "update_state" in vars(cls):
            without_autograph(cls.update_state)
        if "reset_state" in vars(cls):
            cls.reset_state = on_host(cls.reset_state)  # type: ignore[method-assign]

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Take in one batch. A refused batch changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define update_state().")

    def result(self) -> Any:
        """The value over all batches since the last reset. Changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define result().")

    def __call__(self: _HasResult[R_co], *args: Any, **kwargs: Any) -> R_co:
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
        self._require_resettable()
        if self._backlog is not None and current_transaction() is None:
            self._backlog.discard()
        for state in self._declared:
            state.reset()
        for child in self._nested().values():
            child.reset_state()
        self._set_refusal(None)

    def compile(self) -> Self:
        """From now on, take in batches on a CPU with fused loops. Needs the `fast` extra.

        A loop is compiled when a new type of input first arrives, and serves the whole process.
        """
        require("numba", "fast", "compile()")
        if self._backlog is not None:
            self._backlog.drain()
        self._is_compiled = True
        for child in (*self._nested().values(), *(x for s in self._declared for x in s.parts())):
            child.compile()
        return self

    def clone(self) -> Self:
        """The same configuration, with no state."""
        memo: dict[int, Any] = {id(state): state.fresh() for state in self._declared}
        memo |= {id(child): child.clone() for child in self._nested().values()}
        if not is_built_in(type(self)):
            twin = copy.deepcopy(self, memo)
            twin._forget()
            return twin
        # A built-in's attributes are configuration, which two objects can share.
        twin = object.__new__(type(self))
        for key, value in vars(self).items():
            if key not in _PASSING:
                object.__setattr__(twin, key, memo.get(id(value), value))
        twin._declared = [memo[id(state)] for state in self._declared]
        vars(twin).pop("_was_fed", None)
        return twin

    def _forget(self) -> None:
        """Empty a deep copy, which may know of state that was never declared."""
        self.reset_state()

    def __getstate__(self) -> dict[str, Any]:
        if self._backlog is not None:
            self._backlog.drain()
        return {
            k: x for k, x in super().__getstate__().items() if k == "_refusal" or k not in _PASSING
        }

    @on_host
    def merge_state(self, others: Iterable[Self]) -> None:
        """Add the state of others of the same configuration, which stay as they are."""
        sources = (
            list(others)
            if isinstance(others, Iterable) and not isinstance(others, Stateful)
            else [others]
        )
        try:
            identity = self._identity()
            for other in sources:
                if other is self or not isinstance(other, Stateful):
                    raise InputError(f"others must be other metrics; received {other!r:.80}")
                self._require_same(type(other).__name__, other._identity(), identity)
                if (names := getattr(self, "class_names", None)) is not None:
                    require_same_order(names, getattr(other, "class_names", None))
                other._require_sound("merge_state")
            atomically(partial(self._merge, sources))
        except InputError as error:
            raise self._blame(error) from None

    def _merge(self, others: list[Any]) -> None:
        for other in others:
            self._require_same_parts([state.name for state in other._declared], other._nested())
        for position, state in enumerate(self._declared):
            state.merge([other._declared[position] for other in others])
        for key, child in self._nested().items():
            child.merge_state([other._nested()[key] for other in others])

    def scalars(self, class_names: Sequence[object] | None = None) -> dict[str, float]:
        """`result()` as a flat dict of Python floats, for loggers.

        An array gives `name_0`, `name_1` and so on. A per-class result takes the `class_names` of
        its metric, or else those given here.
        """
        return {key: scalar.value for key, scalar in self._named_scalars(class_names).items()}

    @on_host
    def _named_scalars(self, class_names: Sequence[object] | None) -> dict[str, Scalar]:
        scalars = list(self._scalars(self.result(), class_names))
        # Single results keep their plain names, even beside `f1_score`'s class 1.
        taken = {scalar.path[0] for scalar in scalars if len(scalar.path) == 1}
        clashing = {s.path[0] for s in scalars if len(s.path) > 1 and "_".join(s.path) in taken}
        named: dict[str, Scalar] = {}
        for scalar in scalars:
            key = ("__" if scalar.path[0] in clashing else "_").join(scalar.path)
            while key in named:
                key += "_"
            named[key] = scalar
        return named

    # Keras' way of keeping state outside the metric, for `jax.jit`.

    @property
    def variables(self) -> list[Any]:
        """The state as arrays, each with `value` and `assign`. Built-in metrics pack theirs."""
        return stateless.variables_of(self)

    def stateless_update_state(
        self, metric_variables: Sequence[Any], *args: Any, **kwargs: Any
    ) -> list[Any]:
        """The values that the variables would have after this batch. The metric does not change."""
        return list(stateless.updated(self, metric_variables, args, kwargs))

    def stateless_result(self: _HasResult[R_co], metric_variables: Sequence[Any]) -> R_co:
        """The result for these values of the variables. Call it outside a compiled step."""
        return stateless.result(self, metric_variables)  # type: ignore[no-any-return]

    def stateless_reset_state(self) -> list[Any]:
        """The initial values of the variables."""
        return stateless.initial(self)

    # For the engine.

    @property
    def _members(self) -> Members:
        """The built-in metrics whose batches this object takes along the engine's route."""
        return ()

    @property
    def _input_names(self) -> Sequence[str]:
        return "y_true", "y_pred", "sample_weight"

    def _inputs(self, *args: Any, **kwargs: Any) -> Sequence[Any] | None:
        """The arguments of `update_state` as the route takes them; None if it cannot do it all."""
        return None

    def _at_run_time(self, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """A call from a compiled step, which bad values must not stop."""
        try:
            return getattr(self, method)(*args, **kwargs)
        except BadValues as error:
            return self._leave_out(Counter([str(error)]))

    def _require_shapes(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """Raise now what a compiled step would raise for any batch of these shapes."""
        if self._members:
            with contextlib.suppress(BadValues):
                self.clone().update_state(*args, **kwargs)

    def _leave_out(self, errors: Counter[str]) -> None:
        known = self._refusal
        refusal = DeferredError(next(iter(errors)), errors.total())
        if known is not None and not known.is_reported:
            refusal = DeferredError(known.message, known.batches + refusal.batches)
        self._set_refusal(refusal)

    def _set_refusal(self, refusal: DeferredError | None) -> None:
        """For this object and all that it holds, so that a read of any of them reports it."""
        if refusal is not self._refusal:
            on_rollback(partial(setattr, self, "_refusal", self._refusal))
            self._refusal = refusal
        for child in self._nested().values():
            child._set_refusal(refusal)

    def _report(self) -> None:
        for state in self._declared[:1]:
            state.raw  # noqa: B018  Drains whatever waits for it.
        if self._backlog is not None:
            self._backlog.drain()
            vars(self)["_was_just_read"] = True
        if self._refusal is not None:
            self._refusal.report()

    def _require_sound(self, purpose: str = "") -> None:
        is_merging = purpose == "merge_state"
        if not (is_merging and self._refusal is not None and not self._refusal.batches):
            self._report()
        for child in self._nested().values():
            child._require_sound(purpose * is_merging)

    def _require_resettable(self) -> None:
        for child in self._nested().values():
            child._require_resettable()

    def _take_over(self, worker: str, is_shared: bool) -> None:
        """Another worker's state may be merged or reset. To go on from it is a mistake."""
        if is_shared or worker == self._worker() or not self._has_data():
            self._set_refusal(None)
            return
        saver, loader = (
            "a single process" if x == EVERY_WORKER else x for x in (worker, self._worker())
        )
        error = InputError(
            f"its state was saved by {saver} and loaded by {loader}, so that data may be missing "
            "or count twice",
            "Save a state for each worker, or that of synchronize(). A second read works.",
        )
        self._set_refusal(DeferredError(str(self._blame(error)), 0))

    # For collections and wrappers.

    def _has_data(self) -> bool:
        """Whether any sample has counted."""
        raise NotImplementedError

    def _spans_batch(self) -> bool:
        """Whether it is defined on whole batches, so that splitting one changes the result."""
        return any(child._spans_batch() for child in self._nested().values())

    def _adopt_schema(self, other: Self) -> None:
        """Make this empty clone read shapes as `other` has settled them."""
        for child, known in zip(self._nested().values(), other._nested().values(), strict=False):
            child._adopt_schema(known)

    def _scalars(self, result: Any, class_names: Sequence[object] | None) -> Iterator[Scalar]:
        """Every number in a result of this object."""
        raise NotImplementedError

    def _feeding(self) -> Feeding:
        """Which arguments `update_state` wants."""
        raise NotImplementedError


def _is_called_by_keras() -> bool:
    compiler = active_compiler()
    if compiler is not None and not compiler.has_frames:
        return False  # Keras has made the same call before, to build the model.
    return str(sys._getframe(2).f_globals.get("__name__")).startswith("keras.src.m")


_PASSING = frozenset(
    {"_backlog", "_refusal", "_latest_values", "_is_shared", "_was_just_read", "_own_lock"}
)
"""Attributes that belong to one object's stream, and not to its clones."""
