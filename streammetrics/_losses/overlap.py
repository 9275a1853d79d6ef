"""Dice and Tversky, whose samples are sums over some axes of the masks."""

from collections.abc import Callable, Sequence

from streammetrics._backends import Array, Shape
from streammetrics._backends.base import both
from streammetrics._formulas.formula import Settings
from streammetrics._formulas.overlap import overlap, smoothed_dice, softmax
from streammetrics._inputs.convert import Masked, Padded
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Arranged, Layout, labelled, product, weight_view
from streammetrics._inputs.rules import PROBABILITIES_OR_NAN, SOFT_LABELS, class_ids
from streammetrics._losses.batch import Batch
from streammetrics._losses.masking import batch_terms, overwritten
from streammetrics._losses.terms import Terms

_LABELS = SOFT_LABELS._replace(fix="Scale the mask to 0 and 1, as in mask / 255.")
_SCORES = PROBABILITIES_OR_NAN._replace(
    fix="If these are logits, apply a sigmoid or a softmax first."
)


def overlap_terms(
    score: Callable[..., Array], batch: Batch, axis: int | Sequence[int] | None
) -> Terms:
    """`score(tp, fp, fn)` of the sums over `axis`.

    Weights with the shape of the result scale it, as in Keras. Weights with more detail than that
    apply to the elements inside the sums.
    """
    xp, (y, p, is_unmasked, is_real) = batch.xp, _arranged(batch)
    shape = xp.shape(p)
    axes = range(len(shape)) if axis is None else (axis,) if isinstance(axis, int) else axis
    if not all(-len(shape) <= a < len(shape) for a in axes):
        raise InputError(f"axis={axis} must fit the arrays; received shape {shape}")
    summed = tuple(sorted({a % len(shape) for a in axes}))
    weights = of_result = of_elements = None
    if batch.weights is not None:
        try:
            of_result = _weights(batch, tuple(n for a, n in enumerate(shape) if a not in summed))
            with_summed_axes = [None if a in summed else slice(None) for a in range(len(shape))]
            weights = of_result[(*with_summed_axes, ...)]
        except InputError:
            weights = _weights(batch, shape)
            of_result, of_elements = (weights, None) if axis is None else (None, weights)
    y, p, is_kept = batch.floats(y, "y_true"), batch.floats(p, "y_pred"), both(is_unmasked, is_real)
    elements = Batch(xp, y, p if is_kept is None else Padded(p, is_kept), weights)
    y = batch_terms(elements, Layout(), lambda y, _: y, [_LABELS]).values
    p = batch_terms(elements, Layout(), lambda _, p: p, [_SCORES]).values
    if weights is not None and weights is of_result:  # Weight 0 takes a row out of the one sum.
        y, p = (overwritten(xp, x, xp.nonzero(weights)) for x in (y, p))
    of_elements = None if of_elements is None else xp.cast(of_elements, p.dtype)
    values = score(*overlap(xp, y, p, of_elements, summed))
    if of_result is not None and of_result.ndim > values.ndim:  # Each row gets the pooled loss.
        added_axes = of_result.ndim - batch.numbers(batch.weights, "sample_weight").ndim
        of_result = of_result[(..., *(0,) * added_axes)]
        values = xp.spread(values[(None,) * of_result.ndim + (...,)], of_result)
    is_unmasked, is_real = (
        x if x is None else xp.any(xp.spread(x, p), summed) for x in (is_unmasked, is_real)
    )
    return Terms(values, product(xp, of_result, is_unmasked), is_real)


def sparse_dice_terms(batch: Batch, settings: Settings) -> Terms:
    """Each item's mean over the classes. Weights act as in `overlap_terms`."""
    xp, spec = batch.xp, batch.spec
    if spec.is_empty:
        return Terms(xp.reshape(batch.floats(batch.p, "y_pred"), (0,)))
    layout = labelled(Layout(pred_rows=True), settings)
    if len(spec.p.shape) < 3 or layout.axis in (0, -len(spec.p.shape)):
        problem = (
            "y_pred must have a first axis of items, an axis of classes, and at least one more"
        )
        raise InputError(
            f"{problem}; received shape {spec.p.shape} with axis={layout.axis}",
            "To score flat rows as one item, add a first axis to both arrays.",
        )
    alignment = layout.align(spec)
    is_scored = _scored_classes(settings["target_class_ids"], layout.ignored, alignment.width)

    def one_unless_nan(_: Array, p: Array) -> Array:
        top = batch.floats(xp.row_max(xp.detached(p)), "y_pred")
        return xp.where(xp.isnan(top), top, xp.zeros_like(top) + 1)

    # Each position's share in the sums: 1 if it counts, 0 if not, and NaN if it is not valid.
    rules = [
        class_ids(alignment.width),
        *([] if settings["from_logits"] else [PROBABILITIES_OR_NAN]),
    ]
    positions = batch_terms(batch, layout, one_unless_nan, rules)
    shares, of_items, is_counted = positions.values, None, positions.is_counted
    y, p, *_ = alignment.arrange(*batch)
    y, p, within_item = xp.widened(y), batch.floats(p, "y_pred"), tuple(range(1, shares.ndim))
    if positions.weights is not None or is_counted is not None:
        is_kept = shares != 0
        y, p = overwritten(xp, y, is_kept), overwritten(xp, p, is_kept)
        of_items = xp.any(is_kept, within_item)
    if spec.weights is not None and all(n == 1 for n in spec.weights.shape[1:]):
        of_items = product(xp, _weights(batch, spec.p.shape[:1]), of_items)
    elif spec.weights is not None:
        shares = shares * xp.cast(positions.weights, shares.dtype)
    if is_counted is not None:
        is_counted = xp.any(xp.spread(is_counted, shares), within_item)
    p = softmax(xp, p) if settings["from_logits"] else p
    one_hot = xp.cast(xp.columns(p) == xp.ids(y, alignment.width)[..., None], p.dtype)
    tp, fp, fn = overlap(xp, one_hot, p, shares[..., None], within_item)
    by_class = smoothed_dice(xp, tp, fp, fn, settings["smooth"])
    scored = xp.take(is_scored, xp.columns(by_class), p.dtype)
    return Terms(xp.row_sum(by_class * scored) / sum(is_scored), of_items, is_counted)


def _scored_classes(targets: list[int] | None, ignored: Sequence[int], classes: int) -> list[float]:
    """1 for each class in the mean, and 0 for the others."""
    chosen = [x for x in (range(classes) if targets is None else targets) if x not in ignored]
    if not chosen or max(chosen) >= classes:
        problem = (
            f"target_class_ids must name some of y_pred's {classes} classes that are not ignored"
        )
        raise InputError(f"{problem}; received {targets}")
    return [float(label in chosen) for label in range(classes)]


def _arranged(batch: Batch) -> Arranged:
    """The arrays and their masks in the longer of the two shapes, whose axes `axis` counts."""
    alignment = Layout().align(batch.spec._replace(weights=None))
    arranged = alignment.arrange(batch.xp, batch.y, batch.p, None)
    if dropped := (*alignment.y_view.dropped, *alignment.p_view.dropped):
        index = (*(slice(None),) * dropped[0], None)
        return Arranged(*[x if x is None else x[index] for x in arranged])
    return arranged


def _weights(batch: Batch, shape: Shape) -> Array:
    """The batch's weights, lined up with the leading axes of `shape`."""
    xp, weights = batch.xp, batch.numbers(batch.weights, "sample_weight")
    if isinstance(batch.weights, Masked):
        weights = product(xp, weights, batch.weights.is_kept)
    return weight_view(xp.shape(weights), shape).of(xp, weights)
