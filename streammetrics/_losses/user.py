"""A user's own loss or function, whose samples are whatever it returns."""

from collections.abc import Callable

from streammetrics._backends import NUMPY, Array, backend_of
from streammetrics._inputs.convert import Masked, for_user_code, leaves, placed, unmasked
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, weight_view
from streammetrics._losses.batch import Batch
from streammetrics._losses.masking import all_within, batch_terms
from streammetrics._losses.terms import Terms


def user_terms(function: Callable[[Array, Array], object], batch: Batch, as_floats: bool) -> Terms:
    """Call a user's `function(y_true, y_pred)`, and line the weights up with what it returns."""
    xp, weights = batch.xp, unmasked(batch.weights)

    def prepared(x: Array, argument: str) -> Array:
        if isinstance(x, dict | tuple) and not isinstance(x, Masked):
            return x
        if as_floats:
            return batch.floats(x, argument)
        return for_user_code(unmasked(x), argument) if xp is NUMPY else batch.numbers(x, argument)

    def values_of(y: Array, p: Array) -> Array:
        values = function(y, p)
        tensors = [x for x in leaves({0: p, 1: y}) if backend_of(x) is xp]
        if backend_of(values) is not xp and any(map(xp.is_differentiable, tensors)):
            problem = "call() must return a tensor to carry a gradient"
            fix = "Write it with the operations of the tensors' library."
            raise InputError(f"{problem}; received {type(values).__name__}", fix)
        like = tensors[0] if tensors else weights
        return batch.floats(placed(xp, values, like, "the returned value"), "the returned value")

    y, p = prepared(batch.y, "y_true"), prepared(batch.p, "y_pred")
    are_arrays = hasattr(y, "ndim") and hasattr(p, "ndim")
    if are_arrays and (*xp.shape(y), 1) == xp.shape(p):
        y = y[..., None]
    elif are_arrays and xp.shape(y) == (*xp.shape(p), 1):
        p = p[..., None]
    values, has_masks = values_of(y, p), isinstance(batch.y, Masked) or isinstance(batch.p, Masked)
    varies_by_row = has_masks or (weights is not None and weights.ndim > 0)
    if values.ndim == 0 and varies_by_row and are_arrays and y.ndim == 1 == p.ndim:
        # It averaged the last axis, which the weights show to be the samples.
        values = values_of(y[:, None], p[:, None])
    if is_broadcast := values.ndim == 0 and varies_by_row:
        rows = p[(slice(None), *(0,) * (p.ndim - 1))] if weights is None else weights
        values = xp.spread(values[(None,) * rows.ndim + (...,)], rows)

    def with_mask_of(x: Array) -> Array:
        if not isinstance(x, Masked):
            return values
        mask, shape = all_within(xp, x.is_kept, values.ndim), xp.shape(values)
        return type(x)(values, weight_view(xp.shape(mask), shape, "a mask").of(xp, mask))

    returned = batch._replace(y=with_mask_of(batch.y), p=with_mask_of(batch.p))
    return batch_terms(returned, Layout(), lambda _, x: x, ())._replace(is_broadcast=is_broadcast)
