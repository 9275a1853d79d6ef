"""Running a `Formula` as a loss: by the short cut, in NumPy blocks, or on whole tensors."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._engine import blocks
from streammetrics._formulas.formula import Formula, Settings
from streammetrics._inputs.convert import Masked, unmasked
from streammetrics._inputs.layout import Arranged, Layout, product
from streammetrics._inputs.rules import FINITE_WEIGHTS, BrokenRule
from streammetrics._losses.batch import Batch
from streammetrics._losses.masking import located, masked_terms, unchecked
from streammetrics._losses.terms import MEANS, Terms

T = TypeVar("T")

_MOST_PLANS = 1024
_ONE_BLOCK = NUMPY.block_elements


class LossPlan:
    """A formula with its options, lined up with all batches that have one signature."""

    def __init__(
        self, formula: Formula, settings: Settings, batch: Batch, reduces_vectors: bool = False
    ) -> None:
        xp, spec = batch.xp, batch.spec
        self.bound = bound = formula.bind(settings, spec)
        has_no_sample = spec.y.shape == spec.p.shape == (0,)  # An empty list fits every layout.
        self.layout = layout = Layout() if has_no_sample else bound.layout
        if layout.by_entry:  # The formula needs whole rows, but its samples are still the elements.
            self.layout = layout = layout._replace(true_rows=False, pred_rows=False, by_entry=False)
        self.alignment = layout.align(spec)
        self.sample_axes = len(self.alignment.positions)
        least_axes = 1 if reduces_vectors else 2
        has_elements = formula.averages_last_axis and not layout.pred_rows
        self.averages_last_axis = has_elements and self.sample_axes >= least_axes
        axes = len(spec.p.shape)
        starts_with_classes = layout.axis in (0, -axes) if axes > 1 else bound.layout.pred_rows
        self.serves_any_rows = not (starts_with_classes or 0 in self.alignment.p_view.added)
        # Beside weights, the gradient of a tensor needs the samples of weight 0 to be masked.
        needs_masks = layout.ignored or (batch.weights is not None and xp is not NUMPY)
        arrays = [x for x in (batch.y, batch.p, batch.weights) if x is not None]
        is_plain = not xp.is_compiling() and all(xp.is_ready(x, x) for x in arrays)
        self.has_short_cut = is_plain and not (needs_masks or bound.class_weight)

    def loss(self, batch: Batch, reduction: str | None) -> Array:
        """Choose how the batch runs, and give its reduced loss."""
        xp = batch.xp
        may_cut = self.has_short_cut and (xp is not NUMPY or 0 < batch.p.size <= _ONE_BLOCK)
        if may_cut and (loss := self._short_cut(batch, reduction)) is not None:
            return loss
        if xp is NUMPY and reduction in MEANS:  # This needs no array of every sample's loss.
            parts = list(self._in_blocks(batch, lambda x: x.total_and_divisor(xp, reduction)))
            divisor = sum(divisor for _, divisor in parts)
            return sum(total for total, _ in parts) / divisor if divisor else 0.0
        return batch.run(lambda whole: self.terms(whole).reduced(xp, reduction))

    def terms(self, batch: Batch) -> Terms:
        if batch.xp is NUMPY:
            terms = _joined(list(self._in_blocks(batch, lambda x: x)), self._positions(batch))
        else:
            try:
                terms = self._masked(batch.xp, self.alignment.arrange(*batch))
            except BrokenRule as broken:
                raise located(broken, self.layout, batch) from None
        return terms._replace(averages_last_axis=self.averages_last_axis)

    def _masked(self, xp: Backend, arrays: Sequence[Array]) -> Terms:
        bound, arranged = self.bound, Arranged(*arrays)
        compute = functools.partial(bound.values, xp)
        terms = masked_terms(xp, self.layout, compute, bound.rules, arranged)
        if not bound.class_weight:
            return terms
        of_classes = bound.weights(xp, xp.widened(arranged.y), terms.values)
        return terms._replace(weights=product(xp, terms.weights, of_classes))

    def _positions(self, batch: Batch) -> tuple[int, ...]:
        """The shape of this batch's samples. The alignment has that of the plan's first batch."""
        return tuple(self.alignment.p_view.of(NUMPY, unmasked(batch.p)).shape[: self.sample_axes])

    def _in_blocks(self, batch: Batch, finish: Callable[[Terms], T]) -> Iterator[T]:
        """Yield `finish(terms)` for each block. Blocks keep NumPy's temporaries in the cache."""
        y, p, *masks = self.alignment.arrange(*batch)
        layout, shape = self.bound.layout, p.shape[: self.sample_axes]
        masks = [x if x is None or x.shape == shape else np.broadcast_to(x, shape) for x in masks]

        def of_block(index: blocks.Index) -> T:
            flat = [
                *layout.flat(NUMPY, y[index], p[index]),
                *[x if x is None else NUMPY.flat(x[index], layout.by_entry) for x in masks],
            ]
            return blocks.in_safe_precision(lambda *x: finish(self._masked(*x)), NUMPY, flat)

        places: Sequence[blocks.Index] = [(...,)] if p.size else []
        if p.size > _ONE_BLOCK:
            places = blocks.for_numpy(layout.align(batch.spec), batch.spec)
        try:
            yield from blocks.each_block(NUMPY, of_block, places)
        except BrokenRule as broken:
            raise located(broken, self.layout, batch) from None

    def _short_cut(self, batch: Batch, reduction: str | None) -> Array | None:
        """Compute the loss of a batch that has nothing to mask, with as few calls as possible.

        It gives None if the batch needs more after all, as when a value breaks a rule.
        """
        xp, alignment = batch.xp, self.alignment
        y, p = alignment.y_view.of(xp, batch.y), alignment.p_view.of(xp, batch.p)
        try:
            if xp is not NUMPY:
                return self._unmasked(xp, (y, p, batch, reduction))
            arguments = *self.bound.layout.flat(xp, y, p), batch, reduction
            return blocks.in_safe_precision(self._unmasked, xp, arguments)
        except BrokenRule:
            return None

    def _unmasked(self, xp: Backend, arguments: Sequence[Any]) -> Array | None:
        y, p, batch, reduction = arguments
        y, p, weights = xp.widened(y), xp.widened(p), None
        if self.bound.rules and unchecked(xp, self.bound.rules, y, p, None):
            return None
        values = xp.floats(self.bound.values(xp, y, p))
        if batch.weights is None and reduction in MEANS:
            return xp.mean_of_all(values)
        if xp is NUMPY:
            values = xp.wide(values).reshape(self._positions(batch))
        if self.alignment.weight_view is not None:
            weights = xp.wide(self.alignment.weight_view.of(xp, xp.widened(batch.weights)))
            unchecked(xp, [FINITE_WEIGHTS], y, p, weights)
            if not math.isfinite(xp.mean_of_all(values)):  # A weight of 0 may have to hide it.
                return None
        return Terms(values, weights, None, self.averages_last_axis).reduced(xp, reduction)


def _joined(parts: Sequence[Terms], shape: tuple[int, ...]) -> Terms:
    """The terms of a batch, from those of its blocks."""
    if not parts:
        return Terms(np.zeros(shape))

    def joined(arrays: Sequence[Array], dtype: type) -> Array | None:
        return None if arrays[0] is None else np.concatenate(arrays, dtype=dtype).reshape(shape)

    values, weights, is_counted, *_ = zip(*parts, strict=True)
    return Terms(joined(values, float), joined(weights, float), joined(is_counted, bool))


def plan_for(
    plans: dict[Hashable, LossPlan],
    options: Hashable,
    batch: Batch,
    make: Callable[[Batch], LossPlan],
) -> LossPlan:
    """The plan in `plans` for these options and the batch's signature, or else `make(batch)`.

    A signature holds the types and shapes, but not the number of rows, which often changes.
    """
    xp, y, p, weights = batch
    if xp.is_compiling():  # A compiler's shapes may be symbols.
        return make(batch)
    if isinstance(y, Masked) or isinstance(p, Masked) or isinstance(weights, Masked):
        key: Hashable = options, xp, batch.spec
        rows = None
    else:
        # Shapes line up in other ways where a length is 0 or 1, so those stay in the signature.
        rows = p.shape[0] if p.ndim and p.shape[0] not in (0, 1) else None
        of_weights = None if weights is None else _signature(weights, rows)
        key = options, xp, _signature(y, rows), _signature(p, rows), of_weights
    plan = plans.get(key) or plans.get((key, rows))
    if plan is None:
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plan = make(batch)
        plans[key if plan.serves_any_rows else (key, rows)] = plan
    return plan


def _signature(x: Array, rows: int | None) -> Hashable:
    shape = tuple(x.shape)
    return (x.dtype, "rows", shape[1:]) if shape and shape[0] == rows else (x.dtype, shape)
