"""Per-sample values of a whole batch, in the caller's library, for the losses and functions."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend, backend_of
from streammetrics._backends.base import both
from streammetrics._engine import blocks
from streammetrics._formulas.formula import Bound, Formula, Settings
from streammetrics._inputs.convert import Masked, as_numpy, converted, for_user_code, leaves
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Fit, Layout, product
from streammetrics._inputs.outline import Outline, outline_of
from streammetrics._inputs.rules import FINITE_WEIGHTS, BrokenRule, Rule
from streammetrics._inputs.samples import located, not_ignored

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
    def outline(self) -> Outline:
        return outline_of(*self)

    def run(self, function: Callable[..., Any]) -> Any:
        """`function(xp, y, p, weights)`."""
        return self.xp.on_whole_arrays(functools.partial(function, self.xp), *self[1:])

    def on_host(self) -> list[Any]:
        def moved(x: Any) -> Any:
            if isinstance(x, Masked):
                return type(x)(*map(moved, x))
            return x if x is None else as_numpy(x, "each input")

        return [moved(x) for x in self[1:]]


def _is_structure(values: Any, kinds: Any) -> bool:
    if not isinstance(values, kinds):
        return False
    return isinstance(values, dict) or hasattr(next(leaves(values), None), "ndim")


def library_for(arguments: Sequence[Any]) -> tuple[Backend, Array]:
    """The first library among the arguments that a gradient could need, and one of its tensors."""
    found = [(xp, x) for values in arguments for x in leaves(values) if (xp := backend_of(x))]
    if not found:
        return NUMPY, None
    if any(xp is not found[0][0] for xp, _ in found):
        found = [(xp, x) for xp, x in found if xp.is_differentiable(x)] or found[:1]
        if any(xp is not found[0][0] for xp, _ in found):
            problem = "arguments that need a gradient must come from one library; received two"
            raise InputError(problem, "Convert one of them.")
    return found[0]


class Terms(NamedTuple):
    """Unweighted values, which are finite wherever they do not count. The masks broadcast to them."""

    values: Array
    weights: Array | None = None
    is_counted: Array | None = None
    """False for positions that are left out of a mean's divisor too."""
    averages_last_axis: bool = False
    is_broadcast: bool = False
    """Whether `values` repeats one value for the whole batch."""

    def counted_weights(self, xp: Backend) -> Array | None:
        weights = product(xp, self.weights, self.is_counted)
        return (
            None if weights is None else xp.spread(xp.cast(weights, self.values.dtype), self.values)
        )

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
        values, weights = self.values, self.counted_weights(xp)
        total = xp.sum_of_all(values, weights)
        if by_weight and weights is not None:
            return total, xp.sum_of_all(weights)
        if self.is_counted is None:
            return total, xp.size(values)
        return total, xp.sum_of_all(xp.spread(xp.cast(self.is_counted, values.dtype), values))


def guarded(
    xp: Backend,
    compute: Callable[[Array, Array], Array],
    rules: Sequence[Rule],
    arrays: Sequence[Array],
    axes: int,
    filler: int = 0,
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
        y, p = without(xp, y, is_kept), without(xp, p, is_kept, filler)
    waiting = [rule for rule in rules if _must_wait(xp, rule, y, p, is_kept)]
    values = compute(y, p)
    values = values if xp.is_float(values) else xp.wide(values)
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
    is_kept = is_kept[(..., *(None,) * (x.ndim - is_kept.ndim))]
    return xp.where(is_kept, x, bool(filler) if xp.is_bool(x) else filler)


def _terms(bound: Bound, xp: Backend, arrays: Sequence[Array]) -> Terms:
    """Of arranged arrays, or a flat block of them."""
    y, p, weights, is_real = arrays
    layout = bound.layout
    y, p = xp.widened(y), xp.widened(p)
    if weights is not None and not xp.is_bool(weights):
        weights = xp.widened(weights)
    is_counted = both(is_real, not_ignored(xp, layout, y))
    compute, axes = functools.partial(bound.values, xp), p.ndim - layout.pred_rows
    arrays = xp.matching(y, p), p, weights, is_counted
    values = guarded(xp, compute, bound.rules, arrays, axes, int(layout.pred_rows))
    return Terms(values, product(xp, weights, bound.weights(xp, y, values)), is_counted)


class Evaluation(NamedTuple):
    """A formula on one batch."""

    bound: Bound
    fit: Fit
    batch: Batch

    @classmethod
    def of(cls, formula: Formula, settings: Settings, batch: Batch) -> "Evaluation":
        outline = batch.outline
        bound = formula.bind(settings, outline)
        if outline.y.shape == outline.p.shape == (0,):  # No sample, whatever the layout.
            bound = bound._replace(layout=Layout())
        return cls(bound, bound.layout.fit(outline), batch)

    def _each(self, finish: Callable[[Terms], Any]) -> Iterator[tuple[blocks.Index, Any]]:
        """NumPy goes block by block; a tensor is one block, in its own shape."""
        bound, fit, (xp, *inputs) = self
        arrays = fit.arrange(xp, *inputs)
        has_rows = fit.layout.true_rows, fit.layout.pred_rows, False, False

        def of_block(index: blocks.Index) -> tuple[blocks.Index, Any]:
            flat = [
                x if x is None else xp.flat(x[index], rows)
                for x, rows in zip(spread, has_rows, strict=True)
            ]
            return index, blocks.in_safe_precision(
                lambda xp, x: finish(_terms(bound, xp, x)), xp, flat
            )

        try:
            if xp is not NUMPY:
                yield (...,), finish(_terms(bound, xp, arrays))
                return
            spread = [
                *arrays[:2],
                *(x if x is None else np.broadcast_to(x, fit.positions) for x in arrays[2:]),
            ]
            samples = max(xp.block_elements // max(fit.width, 2), 1)
            yield from blocks.each_block(xp, of_block, blocks.cut(fit.positions, samples))
        except BrokenRule as broken:
            raise located(broken.args[0], fit, self.batch.on_host()) from None

    def terms(self) -> Terms:
        positions = self.fit.positions
        averages = self.bound.formula.averages_last_axis and len(positions) > 1
        if self.batch.xp is not NUMPY:
            ((_, found),) = self._each(lambda terms: terms)
            return found._replace(averages_last_axis=averages)  # type: ignore[no-any-return]
        whole: list[Any] = [np.zeros(positions), None, None]
        for index, found in self._each(lambda terms: terms):
            for field, part in enumerate(found[:3]):
                if part is not None:
                    if whole[field] is None:
                        whole[field] = np.zeros(positions, bool if field == 2 else float)
                    whole[field][index] = part.reshape(whole[field][index].shape)
        return Terms(*whole, averages)

    def mean_parts(self, by_weight: bool) -> tuple[Array, Array]:
        """As `Terms.mean_parts`, without an array of every sample's value."""
        xp = self.batch.xp
        parts = [found for _, found in self._each(lambda terms: terms.mean_parts(xp, by_weight))]
        if len(parts) == 1:
            return parts[0]  # type: ignore[no-any-return]
        return sum(total for total, _ in parts), sum(divisor for _, divisor in parts)
