"""Losses that cannot be cut into blocks: users' own, and those that span samples."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from streammetrics._backends import NUMPY, Array, Backend, Shape, backend_of
from streammetrics._backends.base import Bounds, both
from streammetrics._formulas import circle, ctc, overlap
from streammetrics._inputs.convert import Masked, Padded, as_numpy, for_user_code, leaves, placed
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout, product, weight_view
from streammetrics._inputs.rules import (
    FINITE_WEIGHTS,
    PROBABILITIES_OR_NAN,
    SOFT_LABELS,
    BrokenRule,
    Rule,
    class_ids,
)
from streammetrics._inputs.spec import array_spec
from streammetrics._losses.evaluate import Batch, Terms, guarded, without

Axes = int | Sequence[int] | None

_WHOLE_LABELS = Rule("y_true", "hold whole class labels", "", Bounds(whole=True))
_DISTINCT_LABELS = Rule(
    "y_true",
    "hold whole class labels below 2^24, which float32 can tell apart",
    "Number the classes from 0.",
    Bounds(1 - 2**24, 2**24 - 1, whole=True),
)
_MASKS = (
    SOFT_LABELS._replace(fix="Scale the mask to 0 and 1, as in mask / 255."),
    PROBABILITIES_OR_NAN._replace(fix="If these are logits, apply a sigmoid or a softmax first."),
)
_BLANKS_LAST = Rule(
    "y_true",
    "hold the blank class 0 only as padding at the end",
    "Number the real classes from 1.",
    Bounds(0, 0),
    ctc.blanks_before_labels,
    "row{s} with a label after a blank",
)


def _data(x: Any) -> Array:
    return x.values if isinstance(x, Masked) else x


def _numbers(xp: Backend, x: Any, argument: str) -> Array:
    if array_spec(xp, x).is_text:
        raise InputError(f"{argument} must hold numbers; received text")
    return xp.widened(_data(x))


def _floats(batch: Batch, x: Any, argument: str) -> Array:
    """In float64, or in float32 beside tensors that are narrower."""
    xp, like = batch.xp, next(leaves(_data(batch.p)))
    is_wide = xp is NUMPY or getattr(like, "dtype", None) == xp.float64
    return xp.cast(_numbers(xp, x, argument), xp.float64 if is_wide else xp.float32)


def _weights_for(batch: Batch, shape: Shape) -> tuple[Array | None, Array | None]:
    """The weights and NumPy masks, and any Keras mask, for values with the batch's leading axes."""
    xp, weights, is_real = batch.xp, batch.weights, None
    if weights is not None:
        given = _numbers(xp, weights, "sample_weight")
        given = product(xp, given, weights.is_kept if isinstance(weights, Masked) else None)
        weights = weight_view(xp.shape(given), shape).of(xp, given)
    for x in (batch.y, batch.p):
        if isinstance(x, Masked):
            extra = tuple(range(len(shape), x.is_kept.ndim))
            mask = ~xp.any(~x.is_kept, extra) if extra else x.is_kept
            mask = weight_view(xp.shape(mask), shape, "a mask").of(xp, mask)
            if isinstance(x, Padded):
                is_real = both(is_real, mask)
            else:
                weights = product(xp, weights, mask)
    return weights, is_real


@contextlib.contextmanager
def _locating(xp: Backend, y: Array, p: Array, weights: Array | None) -> Iterator[None]:
    try:
        yield
    except BrokenRule as broken:
        rule = broken.args[0]
        y, p, weights = (
            x if x is None else NUMPY.widened(as_numpy(x, "")) for x in (y, p, weights)
        )
        values = rule.values(NUMPY, y, p, weights)
        is_kept = None if weights is None or rule is FINITE_WEIGHTS else weights != 0
        raise rule.located(
            values, without(NUMPY, NUMPY.broken(values, rule.bounds), is_kept)
        ) from None


def user_terms(function: Callable[[Any, Any], Any], batch: Batch, as_floats: bool) -> Terms:
    """Call a user's `function(y_true, y_pred)`, and line the weights up with what it returns."""
    xp = batch.xp

    def prepared(x: Any, argument: str) -> Any:
        if isinstance(x, dict | tuple) and not isinstance(x, Masked):
            return x
        if as_floats:
            return _floats(batch, x, argument)
        return for_user_code(_data(x), argument) if xp is NUMPY else _numbers(xp, x, argument)

    y, p = prepared(batch.y, "y_true"), prepared(batch.p, "y_pred")
    are_arrays = hasattr(y, "ndim") and hasattr(p, "ndim")
    if are_arrays and (*xp.shape(y), 1) == xp.shape(p):
        y = y[..., None]
    elif are_arrays and xp.shape(y) == (*xp.shape(p), 1):
        p = p[..., None]
    tensors = [x for x in leaves({0: p, 1: y, 2: _data(batch.weights)}) if backend_of(x) is xp]
    like = tensors[0] if tensors else None

    def values_of(y: Any, p: Any) -> Array:
        values = function(y, p)
        inputs = (x for x in leaves({0: p, 1: y}) if backend_of(x) is xp)
        if backend_of(values) is not xp and any(map(xp.is_differentiable, inputs)):
            problem = (
                f"call() must return a tensor to carry a gradient; received {type(values).__name__}"
            )
            raise InputError(problem, "Write it with the operations of the tensors' library.")
        return _floats(batch, placed(xp, values, like, "the returned value"), "the returned value")

    values, has_masks = values_of(y, p), isinstance(batch.y, Masked) or isinstance(batch.p, Masked)
    varies_by_row = has_masks or (batch.weights is not None and _data(batch.weights).ndim > 0)
    if values.ndim == 0 and varies_by_row and are_arrays and y.ndim == 1 == p.ndim:
        # It averaged the last axis, which the weights show to be the samples.
        values = values_of(y[:, None], p[:, None])
    if is_broadcast := values.ndim == 0 and varies_by_row:
        rows = (
            _data(batch.weights)
            if batch.weights is not None
            else p[(slice(None), *(0,) * (p.ndim - 1))]
        )
        values = xp.spread(values[(None,) * rows.ndim + (...,)], rows)
    weights, is_real = _weights_for(batch, xp.shape(values))
    with _locating(xp, None, None, weights):
        arrays = values, values, weights, is_real
        values = guarded(xp, lambda _, x: x, (), arrays, values.ndim)
    return Terms(values, weights, is_real, is_broadcast=is_broadcast)


def overlap_terms(score: Callable[..., Array], batch: Batch, axis: Axes) -> Terms:
    """Weights that fit the result scale it, as in Keras; finer ones weigh the sums."""
    xp, spec = batch.xp, batch.spec
    alignment = Layout().align(spec._replace(weights=None))
    y, p, is_unmasked, is_real = alignment.arrange(xp, batch.y, batch.p, None)
    dropped = (*alignment.y_view.dropped, *alignment.p_view.dropped)
    if dropped:  # `axis` counts the axes of the longer shape.
        index = (*(slice(None),) * dropped[0], None)
        y, p, is_unmasked, is_real = (
            x if x is None else x[index] for x in (y, p, is_unmasked, is_real)
        )
    shape = xp.shape(p)
    axes = range(len(shape)) if axis is None else (axis,) if isinstance(axis, int) else axis
    if not all(-len(shape) <= a < len(shape) for a in axes):
        raise InputError(f"axis={axis} must fit the arrays; received shape {shape}")
    summed = tuple(sorted({a % len(shape) for a in axes}))
    kept_shape = tuple(length for a, length in enumerate(shape) if a not in summed)
    unmasked = batch._replace(y=y, p=p)
    outer = inner = gate = None
    if batch.weights is not None:
        try:
            outer = _weights_for(unmasked, kept_shape)[0]
            spaced = [None if a in summed else slice(None) for a in range(len(shape))]
            gate = outer[(*spaced, ...)]  # type: ignore[index]
        except InputError:
            gate = _weights_for(unmasked, shape)[0]
            outer, inner = (gate, None) if axis is None else (None, gate)
    y, p = _floats(batch, xp.matching(y, p), "y_true"), _floats(batch, p, "y_pred")
    arrays = y, p, gate, both(is_unmasked, is_real)
    with _locating(xp, y, p, product(xp, gate, arrays[3])):
        y, p = (
            guarded(xp, pick, _MASKS, arrays, len(shape))
            for pick in (lambda y, _: y, lambda _, p: p)
        )
    if axis is None and gate is not None and gate is outer:  # Weight 0 leaves the sums for good.
        y, p = (without(xp, x, xp.nonzero(gate)) for x in (y, p))
    values = score(
        *overlap.overlap(xp, y, p, inner if inner is None else xp.cast(inner, p.dtype), summed)
    )
    if outer is not None and outer.ndim > values.ndim:
        outer = outer[(..., *(0,) * (outer.ndim - _data(batch.weights).ndim))]
        values = xp.spread(values[(None,) * outer.ndim + (...,)], outer)
    is_unmasked, is_real = (
        x if x is None else xp.any(xp.spread(x, p), summed) for x in (is_unmasked, is_real)
    )
    return Terms(values, product(xp, outer, is_unmasked), is_real)


def _embeddings(batch: Batch) -> tuple[Array, Array]:
    xp = batch.xp
    y, p = _numbers(xp, batch.y, "y_true"), _floats(batch, batch.p, "y_pred")
    if p.ndim != 2 or xp.shape(y) not in (xp.shape(p)[:1], (xp.shape(p)[0], 1)):
        raise InputError(
            "y_true must hold one class label per row of embeddings; "
            f"received shapes {xp.shape(y)} and {xp.shape(p)}",
            "dense",
        )
    return xp.matching(xp.reshape(y, (-1,)), p), p


def circle_terms(
    batch: Batch, references: Batch | None, remove_diagonal: bool, gamma: float, margin: float
) -> Terms:
    xp = batch.xp
    if 0 in array_spec(xp, batch.p).shape:
        return Terms(xp.reshape(_floats(batch, batch.p, "y_pred"), (0,)))
    labels, anchors = _embeddings(batch)
    weights, is_real = _weights_for(batch, xp.shape(labels))
    is_kept = both(is_real, None if weights is None else xp.nonzero(weights))
    if references is None:
        others, embeddings = labels, without(xp, anchors, is_kept)
    else:
        (others, embeddings), is_kept = _embeddings(references), None
        others, embeddings = (
            placed(xp, x, anchors, "the references") for x in (others, embeddings)
        )
    is_same = xp.equal(labels[:, None], others[None, :])
    is_positive, is_negative = is_same, ~is_same
    if remove_diagonal:
        own = xp.positions(xp.length(labels, 0), labels)[:, None]
        is_positive = is_positive & (own != xp.columns(is_same))
    if is_kept is not None:
        is_positive, is_negative = is_positive & is_kept[None, :], is_negative & is_kept[None, :]
    has_pairs = both(xp.any(is_positive, 1) & xp.any(is_negative, 1), is_real)

    def compute(_: Array, x: Array) -> Array:
        pairs = xp.cast(embeddings, x.dtype), is_positive, is_negative
        return xp.where(has_pairs, circle.circle(xp, x, *pairs, gamma, margin), 0.0)

    rule = _DISTINCT_LABELS if labels.dtype == xp.float32 else _WHOLE_LABELS
    with _locating(xp, labels, anchors, weights):
        values = guarded(xp, compute, [rule], (labels, anchors, weights, is_real), 1)
    return Terms(values, weights, has_pairs)


_ctc_by_backend: dict[Backend, Callable[[Array, Array], Array]] = {}


def _ctc_for(xp: Backend) -> Callable[[Array, Array], Array]:
    """Eager JAX would compile the recursion of a new function at every call."""

    def compute(y: Array, p: Array) -> Array:
        return ctc.ctc(xp, xp.ids(y, p.shape[2]), p)

    return compute if xp.is_compiling() else _ctc_by_backend.setdefault(xp, xp.staged(compute))


def ctc_terms(batch: Batch) -> Terms:
    xp = batch.xp
    labels, logits = _numbers(xp, batch.y, "y_true"), _floats(batch, batch.p, "y_pred")
    y, p = xp.shape(labels), xp.shape(logits)
    if len(y) != 2 or len(p) != 3 or y[0] != p[0] or not y[1] or p[2] < 2:
        raise InputError(
            "y_true must have shape (batch, label length) and y_pred (batch, time, classes); "
            f"received {y} and {p}",
            "Pad the labels with 0, the blank class.",
        )
    if not y[0]:
        return Terms(xp.reshape(logits, (0,)))
    weights, is_real = _weights_for(batch, p[:1])
    rules = class_ids(p[2])._replace(fix="Pad the labels with 0, the blank class."), _BLANKS_LAST
    with _locating(xp, labels, logits, weights):
        arrays = labels, logits, weights, is_real
        values = guarded(xp, _ctc_for(xp), rules, arrays, 1)
    return Terms(values, weights, is_real)
