"""Where every loss applies its masks and checks its values."""

import math
from collections.abc import Callable, Sequence

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._backends.base import both, lined_up
from streammetrics._inputs import samples
from streammetrics._inputs.convert import Masked, as_numpy
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Arranged, Layout
from streammetrics._inputs.rules import FINITE_WEIGHTS, BrokenRule, Rule
from streammetrics._losses.batch import Batch
from streammetrics._losses.terms import Terms

Compute = Callable[[Array, Array], Array]
"""From labels and predictions to one value per sample."""


def masked_terms(
    xp: Backend, layout: Layout, compute: Compute, rules: Sequence[Rule], arranged: Arranged
) -> Terms:
    """Give `compute(y, p)` for the samples that count. Raise `BrokenRule` for bad values.

    Samples that do not count are overwritten first, so that no NaN in them reaches a gradient.
    Where values cannot be read, as under `jax.jit`, a sample that breaks a rule gives NaN.
    """
    y, p, weights, is_counted = arranged
    y, p = xp.widened(y), xp.widened(p)
    y = y if layout.whole_items and y.ndim != p.ndim else xp.matching(y, p)
    if layout.ignored:
        is_counted = both(is_counted, samples.not_ignored(xp, layout, y))
    sample_axes = 1 if layout.whole_items else p.ndim - layout.pred_rows
    is_kept, is_valid = is_counted, None
    if weights is not None:
        weights = weights if xp.is_bool(weights) else xp.widened(weights)
        if xp.is_float(weights) and unchecked(xp, [FINITE_WEIGHTS], y, p, weights):
            is_valid = ~xp.broken(weights, FINITE_WEIGHTS.bounds)
        is_weighted = xp.nonzero(weights)
        if xp.is_differentiable(weights):
            # The gradient of a weight is its sample's loss, at 0 too if there is such a loss.
            loss = compute(xp.detached(y), xp.detached(p))
            is_finite = ~(xp.isnan(loss) | xp.isinf(loss))
            is_weighted = is_weighted | both(is_finite, _is_valid(xp, rules, y, p, sample_axes))
        is_kept = both(is_kept, is_weighted)
    if is_kept is not None:
        y = overwritten(xp, y, is_kept)
        # NumPy has no gradient to protect, and finite logits are not worth a copy.
        has_logits = layout.pred_rows and all(rule.argument != "y_pred" for rule in rules)
        if not (xp is NUMPY or (has_logits and xp.is_known_finite(p))):
            p = overwritten(xp, p, is_kept, int(layout.pred_rows))  # A row of 0s has no logarithm.
    is_valid = both(is_valid, _is_valid(xp, unchecked(xp, rules, y, p, is_kept), y, p, sample_axes))
    values = xp.floats(compute(y, p))
    if is_valid is not None:
        # The product makes the gradient NaN too. The sum is for XLA, which may take 0 * NaN for 0.
        nan_or_zero = xp.where(is_valid, xp.zeros_like(values), math.nan)
        values = values * (1 + nan_or_zero) + nan_or_zero
    return Terms(values if is_kept is None else xp.where(is_kept, values, 0.0), weights, is_counted)


def unchecked(
    xp: Backend, rules: Sequence[Rule], y: Array, p: Array, weights: Array | None
) -> list[Rule]:
    """Raise if a rule is broken, and return those that cannot be checked for lack of values."""
    left = []
    for rule in rules:
        holds = rule.holds(xp, y, p, weights)
        if not isinstance(holds, bool) and xp.is_traced(holds):
            left.append(rule)
        elif not holds:
            raise BrokenRule(rule)
    return left


def _is_valid(xp: Backend, rules: Sequence[Rule], y: Array, p: Array, axes: int) -> Array | None:
    """Whether each sample, along that many leading axes, keeps all the rules."""
    is_valid = None
    for rule in rules:
        is_broken = xp.broken(rule.values(xp, y, p, None), rule.bounds)
        is_valid = both(is_valid, all_within(xp, ~is_broken, axes))
    return is_valid


def all_within(xp: Backend, mask: Array, axes: int) -> Array:
    """Reduce a mask to that many leading axes. A sample is True if all its entries are."""
    return ~xp.any(~mask, tuple(range(axes, mask.ndim))) if mask.ndim > axes else mask


def overwritten(xp: Backend, x: Array, is_kept: Array | None, filler: int = 0) -> Array:
    filler = bool(filler) if xp.is_bool(x) else filler
    return x if is_kept is None else xp.where(lined_up(is_kept, x)[0], x, filler)


def located(broken: BrokenRule, layout: Layout, batch: Batch) -> InputError:
    """The error for the user, which says where in the batch the rule is broken."""

    def on_host(x: Array) -> Array:
        if isinstance(x, Masked):
            return type(x)(*map(on_host, x))
        return x if x is None else as_numpy(x, "each input")

    arrays = [on_host(x) for x in (batch.y, batch.p, batch.weights)]
    return samples.located(broken.args[0], layout.align(batch.spec), arrays)


def batch_terms(batch: Batch, layout: Layout, compute: Compute, rules: Sequence[Rule]) -> Terms:
    """`masked_terms` of a whole batch at once, for the losses that are no `Formula`."""
    try:
        arranged = layout.align(batch.spec).arrange(*batch)
        return masked_terms(batch.xp, layout, compute, rules, arranged)
    except BrokenRule as broken:
        raise located(broken, layout, batch) from None
