"""Keras' `stateless_*` methods: the same updates, on values that the caller keeps."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from streammetrics._backends import Array, active_compiler, backend_of, make_traceable, unwrapped
from streammetrics._engine.completeness import require_whole
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.stream import defer, nested_streams
from streammetrics._engine.update import Owner as EngineOwner
from streammetrics._inputs.convert import as_numpy, for_metrics, leaves
from streammetrics._inputs.errors import InputError
from streammetrics._state.array_list import ArrayList
from streammetrics._state.transaction import atomically
from streammetrics._state.variable import Variable
from streammetrics._stateless.packing import Packed, Slots

T = TypeVar("T")


class Owner(EngineOwner, Protocol):
    """The metric or collection whose method was called."""

    _is_group: bool

    @property
    def variables(self) -> Sequence[Packed | Variable]: ...
    def update_state(self, *args: Any, **kwargs: Any) -> None: ...
    def result(self) -> Any: ...
    def clone(self) -> Self: ...
    def merge_state(self, others: Sequence[Self]) -> None: ...
    def _nested(self) -> Mapping[str, "Owner"]: ...
    def _inputs(self, *args: Any, **kwargs: Any) -> Sequence[object] | None: ...


def variables_of(owner: Owner) -> list[Packed | Variable]:
    """The packed state of its built-in metrics, then its own variables, then its children's."""
    if any(isinstance(x, ArrayList) or list(x.parts()) for x in owner._declared):
        problem = "its state grows with its data, so it has no variables and no stateless form"
        fix = "Call update_state, and inside jax.jit do so through jax.debug.callback."
        raise owner._blame(InputError(problem, fix))
    metrics: list[Any] = [member.metric for member in owner._members]
    found: list[Packed | Variable] = list(map(Packed, Slots.of(owner).all)) if metrics else []
    taken = {id(x) for metric in metrics for x in (metric._status, *metric._accumulators)}
    if not owner._is_group:
        found += [x for x in owner._declared if isinstance(x, Variable) and id(x) not in taken]
    for child in owner._nested().values():
        found += [] if any(child is metric for metric in metrics) else child.variables
    make_traceable(Packed)
    return found


def initial(owner: Owner) -> list[Array]:
    variables = owner.clone().variables
    return [x.unchecked_value() if isinstance(x, Packed) else x.value for x in variables]


def assign(owner: Owner, values: Sequence[Array]) -> None:
    variables = variables_of(owner)
    _require_count(owner, values, variables)
    values = [x.value if isinstance(x, Packed | Variable) else x for x in values]

    def assign_all() -> None:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)

    atomically(assign_all)


def merged(owner: Owner, values: Sequence[Array]) -> list[Array]:
    """One set of values for several, which lie along the leading axes of each array."""
    if active_compiler() is not None:
        problem = "stateless_merge() runs on the host, which a compiled step cannot"
        raise InputError(problem, "Return each device's values from the step, and merge outside.")
    variables = variables_of(owner)
    _require_count(owner, values, variables)
    arrays = [as_numpy(x.value if isinstance(x, Packed) else x, "values") for x in values]
    leading = {
        x.shape[: max(x.ndim - len(variable.shape), 0)]
        for x, variable in zip(arrays, variables, strict=True)
    }
    if len(leading) > 1:
        problem = f"all values must have the same leading axes; received {sorted(leading)}"
        raise InputError(problem, "Give each array one entry for each device.")
    total, parts, errors = owner.clone(), [], Counter[str]()
    for index in np.ndindex(*leading):
        parts.append(part := owner.clone())
        assign(part, [x[index] for x in arrays])
        if (error := part._stream.deferred_error) is not None:
            errors[error.message] += error.batches
            defer(part, None)  # The merged values carry it on to their first read.
    total.merge_state(parts)
    if errors:
        total._stream.leave_out(errors, nested_streams(total))
    return [variable.value for variable in variables_of(total)]


def result(owner: Owner, values: Sequence[Array]) -> Any:
    if (compiler := active_compiler()) is not None:
        problem = "stateless_result() gives a number on the host, which a compiled step cannot"
        fix = "Return the values from the step, and read them outside it or in jax.pure_callback."
        if compiler.is_functional:
            raise owner._blame(InputError(problem, fix))
        return compiled_call(compiler, owner, "stateless_result", (values,), {})
    return _supposing(owner, values, owner.result)


def updated(
    owner: Owner, values: Sequence[Array], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    compiler = active_compiler()
    if compiler is not None and not compiler.is_functional:
        return compiled_call(compiler, owner, "stateless_update_state", (values, *args), kwargs)
    arrays = [x.held if isinstance(x, Packed) else x for x in values]
    if compiler is not None or any(map(_stays_in_jax, [*arrays, *args, *kwargs.values()])):
        return _traced(owner, values, args, kwargs)

    def update() -> list[Array]:
        error = owner._stream.deferred_error
        owner.update_state(*args, **kwargs)
        defer(owner, None)  # An error that the values brought along waits for a read.
        require_whole(owner)
        defer(owner, error)
        return [variable.value for variable in owner.variables]

    return _supposing(owner, values, update)


def _stays_in_jax(argument: object) -> bool:
    found = ((backend_of(x), x) for x in leaves(argument))
    return any(xp and xp.is_functional and xp.is_on_device(x) for xp, x in found)


def _require_count(owner: Owner, values: Sequence[Array], variables: Sequence[object]) -> None:
    if len(values) != len(variables):
        problem = f"metric_variables must have {len(variables)} items; received {len(values)}"
        raise owner._blame(InputError(problem, "Start from stateless_reset_state()."))


def _supposing(owner: Owner, values: Sequence[Array], action: Callable[[], T]) -> T:
    """What `action` gives while `owner` holds these values. Its own state is then put back."""

    def run() -> T:
        assign(owner, values)
        return action()

    try:
        with owner._stream.lock:
            return atomically(run, is_kept=False)
    except InputError as error:
        raise owner._blame(error) from None


def _traced(
    owner: Owner, values: Sequence[Array], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """The update in JAX's own operations, for a compiled step or for arrays on an accelerator."""
    from streammetrics._backends.jax import JAX
    from streammetrics._stateless import step

    if (inputs := owner._inputs(*args, **kwargs)) is None:
        problem = "it runs on the host, as wrappers, metrics that keep rows, and your own code do"
        fix = "Inside jax.jit, call its update_state through jax.debug.callback."
        raise owner._blame(InputError(problem, fix))
    slots = Slots.of(owner)
    _require_count(owner, values, slots.all)
    try:
        arrays = [x.value if isinstance(x, Packed) else unwrapped(x) for x in values]
        for slot, array in zip(slots.all, arrays, strict=True):
            slot.require_fit(array)
        inputs = for_metrics(inputs, owner._input_names, JAX)[1]
    except InputError as error:
        raise owner._blame(error) from None
    found = step.updated(owner._members, slots, arrays, inputs)
    # The state of `lax.scan` must come back in the form that it went in.
    return [
        Packed(None, new) if isinstance(old, Packed) else new
        for old, new in zip(values, found, strict=True)
    ]
