"""Per-sample values of a whole batch, in the caller's library, for the losses and functions."""

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend, backend_of
from streammetrics._backends.base import both
from streammetrics._engine import blocks
from streammetrics._formulas.formula import BoundFormula, Formula, Settings
from streammetrics._inputs.convert import Masked, as_numpy, converted, for_user_code, leaves
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, product
from streammetrics._inputs.rules import FINITE_WEIGHTS, BrokenRule, Rule
from streammetrics._inputs.samples import located, not_ignored
from streammetrics._inputs.spec import BatchSpec, spec_of

T = TypeVar("T")

UNDIVIDED = None, "none", "sum"
"""The reductions that take no mean."""
_MOST_SIGNATURES = 256
_ARGUMENTS = "y_true", "y_pred", "sample_weight"


class Batch(NamedTuple):
    """Arguments in one library, so that gradients can flow. Each may be `Masked`."""

    xp: Backend
    y: Any
    p: Any
    weights: Any = None

    @classmethod
    def of(
        cls,
        y_true: Any,
        y_pred: Any,
        sample_weight: Any = None,
        keeps: Any = (),
        stays_on_host: bool = False,
    ) -> "Batch":
        """Arguments of a type in `keeps` that hold arrays stay as they are."""
        xp = backend_of(y_pred) or NUMPY
        if (xp is NUMPY or not stays_on_host) and are_ready(xp, y_true, y_pred, sample_weight):
            return cls(xp, y_true, y_pred, sample_weight)
        xp, like = library_for([y_pred, y_true, sample_weight])
        if stays_on_host and like is not None and not (xp.is_on_device(like) or xp.is_traced(like)):
            xp, like = NUMPY, None
        return cls.beside(xp, like, y_true, y_pred, sample_weight, keeps=keeps)

    @classmethod
    def beside(cls, xp: Backend, like: Array, *arguments: Any, keeps: Any = ()) -> "Batch":
        given = list(arguments)
        float_type = None if like is None or like.dtype == xp.float64 else xp.float32
        for index, values in enumerate(given):
            if not (_is_structure(values, keeps) or (values is None and index == 2)):
                given[index] = converted(xp, values, like, _ARGUMENTS[index], float_type)
        return cls(xp, *given)

    @classmethod
    def on_host_of(cls, *given: Any) -> "Batch":
        """For a user's function, which gets NumPy, also inside dicts and tuples of arrays."""

        def moved(values: Any, argument: str) -> Any:
            if not _is_structure(values, (dict, tuple)):
                return values if values is None else converted(NUMPY, values, None, argument)
            if isinstance(values, dict):
                return for_user_code(values, argument)
            return tuple(for_user_code(item, argument) for item in values)

        return cls(NUMPY, *map(moved, given, _ARGUMENTS))

    @property
    def spec(self) -> BatchSpec:
        return spec_of(*self)

    def run(self, function: Callable[..., Any]) -> Any:
        """`function(xp, y, p, weights)`."""
        return self.xp.on_whole_arrays(functools.partial(function, self.xp), *self[1:])

    def on_host(self) -> list[Any]:
        def moved(x: Any) -> Any:
            if isinstance(x, Masked):
                return type(x)(*map(moved, x))
            return x if x is None else as_numpy(x, "each input")

        return [moved(x) for x in self[1:]]


def are_ready(xp: Backend, y: Any, p: Any, weights: Any) -> bool:
    is_ready = xp.is_ready
    return is_ready(p, p) and is_ready(y, p) and (weights is None or is_ready(weights, p))


def signature_of(xp: Backend, y: Any, p: Any, weights: Any) -> Hashable:
    """Batches of one signature have one batch spec, which takes longer to work out."""
    if isinstance(y, Masked) or isinstance(p, Masked) or isinstance(weights, Masked):
        return xp, spec_of(xp, y, p, weights)
    of_weights = None if weights is None else (weights.shape, weights.dtype)
    return xp, y.shape, y.dtype, p.shape, p.dtype, of_weights


def as_result(xp: Backend, values: Array, p: Any, dtype: str | None = None) -> Array:
    """By default a tensor is no wider than its predictions, whatever it was computed in."""
    if dtype is None and xp is not NUMPY and values.dtype != xp.float32:
        p = p.values if isinstance(p, Masked) else p
        is_narrow = hasattr(p, "dtype") and xp.is_float(p) and p.dtype != xp.float64
        dtype = "float32" if is_narrow else None
    return xp.as_result(values, dtype)


def _is_structure(values: Any, kinds: Any) -> bool:
    if not isinstance(values, kinds):
        return False
    return isinstance(values, dict) or hasattr(next(leaves(values), None), "ndim")


def library_for(arguments: Sequence[Any]) -> tuple[Backend, Array]:
    """The first library among the arguments that a gradient could need, and one of its tensors."""
    given = [(backend_of(x), x) for values in arguments for x in leaves(values)]
    found = [(xp, x) for xp, x in given if xp is not None]
    if not found:
        return NUMPY, None
    if any(xp is not found[0][0] for xp, _ in found):
        found = [(xp, x) for xp, x in found if xp.is_differentiable(x)] or found[:1]
        if any(xp is not found[0][0] for xp, _ in found):
            problem = "arguments that need a gradient must come from one library; received two"
            raise InputError(problem, "Convert one of them.")
    return found[0]


class Terms(NamedTuple):
    """Unweighted values, finite wherever they do not count. The masks broadcast to them."""

    values: Array
    weights: Array | None = None
    is_counted: Array | None = None
    """False for positions that are left out of a mean's divisor too."""
    averages_last_axis: bool = False
    is_broadcast: bool = False
    """Whether `values` repeats one value for the whole batch."""

    def counted_weights(self, xp: Backend) -> Array | None:
        weights = product(xp, self.weights, self.is_counted)
        return None if weights is None else self._spread(xp, weights)

    def _spread(self, xp: Backend, x: Array) -> Array:
        x = xp.cast(x, self.values.dtype)
        is_whole = not xp.is_compiling() and x.shape == self.values.shape
        return x if is_whole else xp.spread(x, self.values)

    def per_sample(self, xp: Backend) -> Array:
        weights = self.counted_weights(xp)
        values = self.values if weights is None else self.values * weights
        if not self.averages_last_axis:
            return values
        if self.is_counted is None:
            return xp.row_mean(values)
        return xp.ratio(xp.sum(values, -1), xp.sum(xp.cast(self.is_counted, values.dtype), -1))

    def mean_parts(self, xp: Backend, by_weight: bool) -> tuple[Array, Array]:
        """The weighted total, and the number of samples or else their weight."""
        if self.weights is None:  # Values that do not count are 0 already.
            total, weights = xp.sum_of_all(self.values), None
        else:
            weights = self.counted_weights(xp)
            total = xp.sum_of_all(self.values, weights)
        if by_weight and weights is not None:
            return total, xp.sum_of_all(weights)
        if self.is_counted is None:
            return total, xp.size(self.values)
        return total, xp.sum_of_all(self._spread(xp, self.is_counted))

    def mean(self, xp: Backend, by_weight: bool) -> Array:
        if self.weights is None and self.is_counted is None:
            return xp.mean_of_all(self.values)
        return xp.ratio(*self.mean_parts(xp, by_weight))

    def reduced(self, xp: Backend, reduction: str | None) -> Array:
        if reduction not in UNDIVIDED:
            return self.mean(xp, reduction == "mean_with_sample_weight")
        return xp.sum_of_all(self.per_sample(xp)) if reduction == "sum" else self.per_sample(xp)


def guarded(
    xp: Backend,
    compute: Callable[[Array, Array], Array],
    rules: Sequence[Rule],
    arrays: Sequence[Array],
    axes: int,
    has_rows: bool = False,
) -> Array:
    """`compute(y, p)`, for samples along `axes` leading axes, that are checked and masked first.

    `arrays` holds labels, predictions, weights and which samples count. Those that do not are
    overwritten, so that no NaN reaches a gradient. Where values cannot be read, a sample that
    breaks a rule gives NaN.
    """
    y, p, weights, is_kept = arrays
    is_sound = None
    if weights is not None:
        if xp.is_float(weights) and _must_wait(xp, FINITE_WEIGHTS, y, p, weights):
            is_sound = ~xp.broken(weights, FINITE_WEIGHTS.bounds)
        is_weighted = xp.nonzero(weights)
        if xp.is_differentiable(weights):
            # The gradient of a weight is its sample's loss, at 0 too if there is such a loss.
            value = compute(xp.detached(y), xp.detached(p))
            is_harmless = both(~(xp.isnan(value) | xp.isinf(value)), _sound(xp, rules, y, p, axes))
            is_weighted = is_weighted | is_harmless
        is_kept = both(is_kept, is_weighted)
    if is_kept is not None:
        y = without(xp, y, is_kept)
        # NumPy has no gradient to protect, and finite logits are not worth a copy.
        has_logits = has_rows and all(rule.argument != "y_pred" for rule in rules)
        if not (xp is NUMPY or (has_logits and xp.is_known_finite(p))):
            p = without(xp, p, is_kept, int(has_rows))
    waiting = [rule for rule in rules if _must_wait(xp, rule, y, p, is_kept)]
    values = xp.floats(compute(y, p))
    if (is_sound := both(is_sound, _sound(xp, waiting, y, p, axes))) is not None:
        # The product spoils the gradient. XLA takes 0 * NaN for 0 if the 0 was a bool, so add too.
        spoiler = xp.where(is_sound, xp.zeros_like(values), math.nan)
        values = values * (1 + spoiler) + spoiler
    return values if is_kept is None else xp.where(is_kept, values, 0.0)


def _must_wait(xp: Backend, rule: Rule, y: Array, p: Array, weights: Array | None) -> bool:
    """Raise if the rule is broken, unless there are no values to tell."""
    holds = rule.holds(xp, y, p, weights)
    if not isinstance(holds, bool) and xp.is_traced(holds):
        return True
    if not holds:
        raise BrokenRule(rule)
    return False


def _sound(xp: Backend, rules: Sequence[Rule], y: Array, p: Array, axes: int) -> Array | None:
    is_sound = None
    for rule in rules:
        is_broken = xp.broken(rule.values(xp, y, p, None), rule.bounds)
        if is_broken.ndim > axes:
            is_broken = xp.any(is_broken, tuple(range(axes, is_broken.ndim)))
        is_sound = both(is_sound, ~is_broken)
    return is_sound


def without(xp: Backend, x: Array, is_kept: Array | None, filler: int = 0) -> Array:
    if is_kept is None:
        return x
    if x.ndim > is_kept.ndim:
        is_kept = is_kept[(..., *(None,) * (x.ndim - is_kept.ndim))]
    return xp.where(is_kept, x, bool(filler) if xp.is_bool(x) else filler)


def _terms(bound: BoundFormula, xp: Backend, arrays: Sequence[Array]) -> Terms:
    """Of arranged arrays, or a flat block of them."""
    y, p, weights, is_real = arrays
    layout = bound.layout
    y, p = xp.widened(y), xp.widened(p)
    if weights is not None and not xp.is_bool(weights):
        weights = xp.widened(weights)
    is_counted = both(is_real, not_ignored(xp, layout, y)) if layout.ignored else is_real
    compute = functools.partial(bound.values, xp)
    axes = 1 if layout.whole_items else p.ndim - layout.pred_rows
    arrays = xp.matching(y, p), p, weights, is_counted
    values = guarded(xp, compute, bound.rules, arrays, axes, layout.pred_rows)
    if bound.class_weight:
        weights = product(xp, weights, bound.weights(xp, y, values))
    return Terms(values, weights, is_counted)


class Evaluation:
    """A formula, on batches of one batch spec."""

    def __init__(
        self, formula: Formula, settings: Settings, batch: Batch, reduces_vectors: bool = False
    ) -> None:
        spec = batch.spec
        bound = formula.bind(settings, spec)
        if spec.y.shape == spec.p.shape == (0,):  # No sample, whatever the layout.
            bound = bound._replace(layout=Layout())
        self.xp, self.bound, self.alignment = batch.xp, bound, bound.layout.align(spec)
        self.places = blocks.on_host(self.alignment, spec) if batch.xp is NUMPY else [(...,)]
        least_axes = 1 if reduces_vectors else 2
        self.averages_last_axis = (
            formula.averages_last_axis and len(self.alignment.positions) >= least_axes
        )
        # Beside weights, a tensor's gradient needs the mask.
        is_masked = bound.layout.ignored or (batch.weights is not None and batch.xp is not NUMPY)
        self.is_bare = len(self.places) == 1 and not (is_masked or bound.class_weight)

    def terms(self, batch: Batch) -> Terms:
        positions, averages = self.alignment.positions, self.averages_last_axis
        if self.xp is not NUMPY:
            return self._of_tensors(batch)._replace(averages_last_axis=averages)
        whole: list[Any] = [np.zeros(positions), None, None]
        for index, found in zip(self.places, self._of_blocks(batch, lambda x: x), strict=True):
            for field, part in enumerate(found[:3]):
                if part is not None:
                    if whole[field] is None:
                        whole[field] = np.zeros(positions, bool if field == 2 else float)
                    whole[field][index] = part.reshape(whole[field][index].shape)
        return Terms(whole[0], whole[1], whole[2], averages)

    def mean(self, batch: Batch, by_weight: bool) -> Array:
        """As `Terms.mean`, without a NumPy array of every sample's value."""
        if self.xp is not NUMPY:
            return self._of_tensors(batch).mean(self.xp, by_weight)
        total = divisor = 0.0
        for found in self._of_blocks(batch, lambda terms: terms.mean_parts(NUMPY, by_weight)):
            total, divisor = total + found[0], divisor + found[1]
        return total / divisor if divisor else 0.0

    def if_bare(self, y: Array, p: Array, weights: Array | None, reduction: str | None) -> Array:
        """A short cut for plain arrays with nothing to mask. None if the batch needs more."""
        xp, alignment = self.xp, self.alignment
        if not self.is_bare:
            return None
        y, p = alignment.y_view.of(xp, y), alignment.p_view.of(xp, p)
        try:
            if xp is not NUMPY:
                return self._unmasked(xp, (y, p, None, reduction))
            y, p = alignment.layout.flat(xp, y, p)
            return blocks.in_safe_precision(self._unmasked, xp, (y, p, weights, reduction))
        except BrokenRule:
            return None

    def _unmasked(self, xp: Backend, arguments: Sequence[Any]) -> Array:
        y, p, weights, reduction = arguments
        y, p = xp.widened(y), xp.widened(p)
        for rule in self.bound.rules:
            if _must_wait(xp, rule, y, p, None):
                return None
        values = xp.floats(self.bound.values(xp, y, p))
        if weights is None and reduction not in UNDIVIDED:
            return xp.mean_of_all(values)
        if xp is NUMPY:
            values = values.astype(float, copy=False).reshape(self.alignment.positions)
        if weights is not None and self.alignment.weight_view is not None:
            weights = self.alignment.weight_view.of(xp, xp.widened(weights)).astype(
                float, copy=False
            )
            _must_wait(xp, FINITE_WEIGHTS, y, p, weights)
            if not math.isfinite(xp.mean_of_all(values)):  # Weight 0 may have to hide it.
                return None
        return Terms(values, weights, None, self.averages_last_axis).reduced(xp, reduction)

    def _of_tensors(self, batch: Batch) -> Terms:
        """All at once, in their own shape."""
        try:
            return _terms(self.bound, self.xp, self.alignment.arrange(*batch))
        except BrokenRule as broken:
            raise located(broken.args[0], self.alignment, batch.on_host()) from None

    def _of_blocks(self, batch: Batch, finish: Callable[[Terms], T]) -> Iterator[T]:
        """NumPy goes block by block, which keeps its temporary arrays in the cache."""
        alignment = self.alignment
        y, p, *masks = alignment.arrange(*batch)
        masks = [
            x
            if x is None or x.shape == alignment.positions
            else np.broadcast_to(x, alignment.positions)
            for x in masks
        ]

        def measure(xp: Backend, arrays: Sequence[Array]) -> T:
            return finish(_terms(self.bound, xp, arrays))

        def of_block(index: blocks.Index) -> T:
            flat = [
                *alignment.layout.flat(NUMPY, y[index], p[index]),
                *[x if x is None else NUMPY.flat(x[index], False) for x in masks],
            ]
            return blocks.in_safe_precision(measure, NUMPY, flat)

        try:
            yield from blocks.each_block(NUMPY, of_block, self.places)
        except BrokenRule as broken:
            raise located(broken.args[0], alignment, batch.on_host()) from None


def remembered(
    cache: dict[Any, Any], key: Hashable, batch: Batch, make: Callable[[], Evaluation]
) -> Evaluation:
    """What `make` gives for batches of this signature. A compiler's shapes may be symbols."""
    if batch.xp.is_compiling():
        return make()
    key = key, signature_of(*batch)
    known: Evaluation | None = cache.get(key)
    if known is None:
        if len(cache) >= _MOST_SIGNATURES:
            cache.clear()
        known = cache[key] = make()
    return known
