"""Keras' `stateless_*` methods: the same updates, on values that the caller keeps."""

from collections.abc import Callable, Sequence
from typing import Any

from streammetrics._backends import active_compiler, backend_of, make_traceable, unwrapped
from streammetrics._engine.completeness import require_whole
from streammetrics._engine.host_calls import compiled_call
from streammetrics._engine.stream import defer
from streammetrics._inputs.convert import for_metrics, leaves
from streammetrics._inputs.errors import InputError
from streammetrics._state.transaction import atomically
from streammetrics._state.variable import Variable
from streammetrics._stateless.packing import Packed, Slots


def variables_of(owner: Any) -> list[Any]:
    metrics = [member.metric for member in owner._members]
    if any(True for state in owner._declared for _ in state.parts()):
        problem = "a wrapper's state grows with its data, so it has no variables"
        fix = "Call update_state, and inside jax.jit do so through jax.debug.callback."
        raise owner._blame(InputError(problem, fix))
    found: list[Any] = list(map(Packed, Slots.of(owner).all)) if metrics else []
    taken = {id(x) for metric in metrics for x in (metric._status, *metric._accumulators)}
    if not owner._is_group:
        found += [x for x in owner._declared if isinstance(x, Variable) and id(x) not in taken]
    for child in owner._nested().values():
        found += [] if any(child is metric for metric in metrics) else child.variables
    make_traceable(Packed)
    return found


def initial(owner: Any) -> list[Any]:
    owner._stream.error_in_values = None
    variables = owner.clone().variables
    return [x.unchecked_value() if isinstance(x, Packed) else x.value for x in variables]


def result(owner: Any, values: Sequence[Any]) -> Any:
    if (compiler := active_compiler()) is not None:
        problem = "stateless_result() gives a number on the host, which a compiled step cannot"
        fix = "Return the values from the step, and read them outside it or in jax.pure_callback."
        if compiler.is_functional:
            raise owner._blame(InputError(problem, fix))
        return compiled_call(compiler, owner, "stateless_result", (values,), {})
    return _supposing(owner, values, owner.result)


def updated(owner: Any, values: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    compiler = active_compiler()
    if compiler is not None and not compiler.is_functional:
        return compiled_call(compiler, owner, "stateless_update_state", (values, *args), kwargs)
    arrays = [x.held if isinstance(x, Packed) else x for x in values]
    if compiler is not None or any(map(_stays_in_jax, [*arrays, *args, *kwargs.values()])):
        return _traced(owner, values, args, kwargs)

    def update() -> list[Any]:
        error = owner._stream.deferred_error
        owner.update_state(*args, **kwargs)
        defer(owner, None)  # An error that the values brought along waits for a read.
        require_whole(owner)
        defer(owner, error)
        return [variable.value for variable in owner.variables]

    return _supposing(owner, values, update)


def _stays_in_jax(argument: Any) -> bool:
    found = ((backend_of(x), x) for x in leaves(argument))
    return any(xp and xp.is_functional and xp.is_on_device(x) for xp, x in found)


def _require_count(owner: Any, values: Sequence[Any], variables: Sequence[Any]) -> None:
    if len(values) != len(variables):
        problem = f"metric_variables must have {len(variables)} items; received {len(values)}"
        raise owner._blame(InputError(problem, "Start from stateless_reset_state()."))


def _supposing(owner: Any, values: Sequence[Any], action: Callable[[], Any]) -> Any:
    variables = owner.variables
    _require_count(owner, values, variables)
    values = [x.value if isinstance(x, Packed | Variable) else x for x in values]

    def run() -> Any:
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return action()

    try:
        return atomically(run, is_kept=False)
    except InputError as error:
        raise owner._blame(error) from None


def _traced(owner: Any, values: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    from streammetrics._backends.jax import JAX
    from streammetrics._stateless import step

    if (inputs := owner._inputs(*args, **kwargs)) is None:
        problem = "it runs on the host, as wrappers and your own metrics and functions do"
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
