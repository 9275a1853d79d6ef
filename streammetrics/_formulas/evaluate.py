"""Runs a formula over a whole batch, for the functions and the losses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streammetrics._core import ops
from streammetrics._core.batch import Batch, Block
from streammetrics._core.blocks import scan
from streammetrics._core.convert import placed
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array
from streammetrics._core.rules import FINITE_WEIGHTS
from streammetrics._formulas.formula import FORMULAS, Formula, Measure


class Terms(NamedTuple):
    """Unweighted values, which are 0 wherever they do not count, with masks of the same shape."""

    values: Array
    weights: Array | None = None
    is_counted: Array | None = None
    """False for positions that are left out of a mean's divisor too."""
    averages_last_axis: bool = False
    is_broadcast: bool = False
    """Whether `values` repeats one value for the whole batch."""

    def counted_weights(self) -> Array | None:
        masks = [ops.cast(x, self.values.dtype) for x in self[1:3] if x is not None]
        return masks[0] * masks[1] if len(masks) == 2 else masks[0] if masks else None


def terms(measure: Measure, batch: Batch) -> Terms:
    layout = measure.layout
    if batch.xp is np and batch.y_true.size == batch.y_pred.size == 0 and batch.y_pred.ndim == 1:
        return Terms(np.zeros(0))
    y, p, weights = layout.arrange(batch)
    is_counted = layout.not_ignored(y)
    try:
        if batch.xp is np:
            values = _in_blocks(measure, batch, y, p, weights)
        else:
            weights = None if weights is None else placed(weights, p)
            values = _at_once(measure, batch, y, p, both(is_counted, nonzero(weights)))
    except InputError as error:
        raise layout.explain(error, batch) from None
    return Terms(values, weights, is_counted, measure.averages_last_axis and values.ndim > 1)


def _in_blocks(measure: Measure, batch: Batch, y: Array, p: Array, weights: Array) -> Array:
    values = np.zeros(measure.layout.positions(p))
    blocks = scan(measure.layout, batch, (y, p, weights), lambda b: (b.kept, measure.values(b)))
    for index, (kept, part) in blocks:
        values[index].reshape(-1)[... if kept is None else kept] = part
    return values


def _at_once(measure: Measure, batch: Batch, y: Array, p: Array, is_kept: Array | None) -> Array:
    """With fixed shapes, as gradients and compilers need them."""
    if is_kept is None:
        return measure.values(Block(batch, y, p, None))
    y, p = measure.layout.blank(y, p, is_kept)
    return batch.xp.where(is_kept, measure.values(Block(batch, y, p, None)), 0.0)


def nonzero(weights: Array | None) -> Array | None:
    """Check the weights, and tell where they are not 0."""
    if weights is None:
        return None
    FINITE_WEIGHTS.enforce(weights)
    return weights if str(weights.dtype).endswith("bool") else weights != 0


def both(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a & b


def run(formula: Formula, batch_of: Callable[..., Batch], y: Any, p: Any, **options: Any) -> Array:
    """The body of a public function."""
    try:
        measure, batch = formula.bind(**options), batch_of(y, p, None)
        values = terms(measure, batch).values
    except InputError as error:
        name = next(name for name, known in FORMULAS.items() if known is formula)
        raise error.blame(name, formula.advice) from None
    if measure.averages_last_axis and values.ndim:
        return mean_over_last_axis(batch.xp, values)
    return values[()] if batch.xp is np else values


def mean_over_last_axis(xp: Any, values: Array) -> Array:
    if xp is not np:
        return xp.mean(values, axis=-1)
    # NumPy's own mean is slow along a short axis.
    return np.einsum("...i->...", values) / max(values.shape[-1], 1)
