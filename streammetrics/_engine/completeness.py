"""Checks that an object's state is complete, before it is read, saved, merged or reset."""

from streammetrics._config.fields import is_built_in
from streammetrics._engine.stream import HasState
from streammetrics._inputs.errors import InputError


def report_deferred_error(owner: HasState) -> None:
    """Fold the queues, which may bring a bad batch to light, and raise any unreported error."""
    stream = owner._stream
    if stream.queues:
        stream.flush()
    if owner._declared and (pending := owner._declared[0].pending) is not None:
        pending.flush()  # A member's batches wait in the stream of its collection.
    if stream.deferred_error is not None:
        stream.deferred_error.report()


def require_whole(owner: HasState, method: str | None = None) -> None:
    """Raise if a batch was left out, or if a user's metric keeps state that would be lost.

    Args:
        owner: The object whose state is about to be used, with that of the metrics in it.
        method: The public method that will use it, if there is one.
    """
    _require_declared(owner, method)
    error = owner._stream.deferred_error
    # Going on from another worker's checkpoint would count its data twice. Merging it is fine.
    if not (method == "merge_state" and error is not None and error.is_about_checkpoint):
        report_deferred_error(owner)
    for child in owner._nested().values():
        # A merge calls the children's own method, and a checkpoint does not.
        require_whole(child, method if method == "merge_state" else None)


def require_resettable(owner: HasState) -> None:
    _require_declared(owner, "reset_state")
    for child in owner._nested().values():
        require_resettable(child)


def _require_declared(owner: HasState, method: str | None) -> None:
    """A user who has overridden `method` may look after undeclared state there."""
    if owner._undeclared and (method is None or is_built_in(getattr(type(owner), method))):
        names = ", ".join(f"self.{name}" for name in sorted(owner._undeclared))
        problem = f"update_state changes {names}, which {method or 'this'} would lose"
        fix = "Keep all state in variables from add_variable, or in lists from add_list."
        raise owner._blame(InputError(problem, fix))
