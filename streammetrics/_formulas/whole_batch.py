"""Runs the formulas that cannot be cut into blocks: users' own, and those that span samples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streammetrics._core import ops
from streammetrics._core.batch import Batch
from streammetrics._core.classes import checked_ids
from streammetrics._core.convert import as_numpy, for_user_code, placed
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, device_of, library
from streammetrics._core.rules import BrokenRule, Rule
from streammetrics._core.shapes import Shape, add_trailing_one, align_weights, fit_weights
from streammetrics._formulas import circle, ctc
from streammetrics._formulas.evaluate import Terms, both, nonzero
from streammetrics._formulas.overlap import Axes

_WHOLE_LABELS = Rule("y_true", "hold whole class labels", "", whole=True)


def _weights_for(batch: Batch, shape: Shape) -> Array | None:
    """The weights and NumPy masks of a batch, for values that have its leading axes."""
    weights = None if batch.weights is None else align_weights(batch.weights, shape)
    for mask in batch.masks or ():
        is_kept = placed(np.asarray(~mask.any(tuple(range(len(shape), mask.ndim)))), batch.y_pred)
        is_kept = align_weights(ops.cast(is_kept, batch.widest), shape)
        weights = is_kept if weights is None else weights * is_kept
    return weights


def _without(batch: Batch, x: Array, is_kept: Array | None) -> Array:
    if is_kept is None:
        return x
    is_kept = batch.xp.reshape(is_kept, (*is_kept.shape, *(1,) * (x.ndim - is_kept.ndim)))
    return batch.xp.where(is_kept, x, False if x.dtype == batch.xp.bool else 0)


def _floats(batch: Batch, x: Array, argument: str) -> Array:
    if batch.xp is np and x.dtype.kind in "US":
        raise InputError(f"{argument} must hold numbers; received type {x.dtype}")
    return ops.cast(x, batch.widest)


def _located(check: Callable[[Array], Array], values: Array) -> Array:
    try:
        return check(values)
    except BrokenRule as error:
        raise error.locate(values) from None


def _kept(weights: Array | None) -> Array | None:
    return _located(nonzero, weights)


def user_terms(function: Callable[[Any, Any], Any], batch: Batch, as_floats: bool) -> Terms:
    """Call a user's `function(y_true, y_pred)`, and line the weights up with what it returns."""
    y, p = add_trailing_one(batch.y_true, batch.y_pred)
    if as_floats:
        y, p = _floats(batch, y, "y_true"), _floats(batch, p, "y_pred")
    else:
        y, p = for_user_code(y, "y_true"), for_user_code(p, "y_pred")

    def values_of(y: Array, p: Array) -> Array:
        values = function(y, p)
        if library(values) != library(p) or batch.xp is np:
            values = placed(as_numpy(values, "the returned value"), p, batch.widest)
        return _floats(batch, values, "the returned value")

    values = values_of(y, p)
    varies_by_row = batch.masks is not None or (batch.weights is not None and batch.weights.ndim)
    if values.ndim == 0 and varies_by_row and y.ndim == 1 == p.ndim:
        # It averaged the last axis, which the weights show to be the samples.
        values = values_of(y[:, None], p[:, None])
    if is_broadcast := bool(values.ndim == 0 and varies_by_row):
        shape = p.shape[:1] if batch.weights is None else batch.weights.shape
        values = batch.xp.broadcast_to(values, shape)
    weights = _weights_for(batch, values.shape)
    return Terms(_without(batch, values, _kept(weights)), weights, is_broadcast=is_broadcast)


def overlap_terms(compute: Callable[..., Array], batch: Batch, axis: Axes, **options: Any) -> Terms:
    """Weights that fit the result scale it, as in Keras; finer ones weigh the sums."""
    xp = batch.xp
    y, p = add_trailing_one(batch.y_true, batch.y_pred)
    axes = range(p.ndim) if axis is None else (axis,) if isinstance(axis, int) else axis
    if y.shape != p.shape or not all(-p.ndim <= a < p.ndim for a in axes):
        raise InputError(
            f"y_true and y_pred must have the same shape, and axis={axis} must fit it; "
            f"received {tuple(y.shape)} and {tuple(p.shape)}",
            "shapes",
        )
    summed = {a % p.ndim for a in axes}
    shape = tuple(n for a, n in enumerate(p.shape) if a not in summed)
    given = batch.weights
    _kept(given)
    outer = inner = None
    if given is not None and fit_weights(given, shape) is not None:
        outer = align_weights(given, shape)
        spread = tuple(1 if a in summed else n for a, n in enumerate(p.shape))
        inner = xp.reshape(outer != 0, spread)
    elif given is not None and axis is None:
        outer, inner = given, align_weights(given, p.shape) != 0
    elif given is not None:
        inner = align_weights(given, p.shape)
    inner = None if inner is None else ops.cast(inner, batch.widest)
    if batch.masks is not None:
        is_kept = ~np.logical_or(*add_trailing_one(*batch.masks))
        inner = ops.cast(placed(is_kept, p), batch.widest) * (1 if inner is None else inner)
    y, p = (
        _without(batch, _floats(batch, x, argument), nonzero(inner))
        for x, argument in ((y, "y_true"), (p, "y_pred"))
    )
    values = compute(xp, y, p, inner, axis if axis is None else tuple(summed), **options)
    return Terms(values if outer is None else xp.broadcast_to(values, outer.shape), outer)


def _embeddings(batch: Batch, is_kept: Array | None) -> tuple[Array, Array]:
    y, p = batch.y_true, batch.y_pred
    if p.ndim != 2 or tuple(y.shape) not in (p.shape[:1], (p.shape[0], 1)):
        raise InputError(
            "y_true must hold one class label per row of embeddings; "
            f"received shapes {tuple(y.shape)} and {tuple(p.shape)}",
            "dense",
        )
    embeddings = _without(batch, _floats(batch, p, "y_pred"), is_kept)
    labels = _without(batch, batch.xp.reshape(y, (-1,)), is_kept)
    _located(_WHOLE_LABELS.enforce, _floats(batch, labels, "y_true"))
    return labels, embeddings


def circle_terms(
    batch: Batch, references: Batch, remove_diagonal: bool, gamma: float, margin: float
) -> Terms:
    xp = batch.xp
    if 0 in batch.y_pred.shape:
        return Terms(xp.reshape(_floats(batch, batch.y_pred, "y_pred"), (0,)))
    weights = _weights_for(batch, batch.y_pred.shape[:1])
    is_kept = _kept(weights)
    labels, anchors = _embeddings(batch, is_kept)
    others, embeddings = (labels, anchors) if references is batch else _embeddings(references, None)
    is_positive = labels[:, None] == placed(others, anchors)[None, :]
    is_negative = ~is_positive
    if remove_diagonal:
        rows, columns = (xp.arange(n, device=device_of(anchors)) for n in is_positive.shape)
        is_positive = is_positive & (rows[:, None] != columns)
    if is_kept is not None and references is batch:
        is_positive, is_negative = is_positive & is_kept, is_negative & is_kept
    embeddings = ops.cast(placed(embeddings, anchors), anchors.dtype)
    values = circle.circle(xp, anchors, embeddings, is_positive, is_negative, gamma, margin)
    has_pairs = xp.any(is_positive, axis=1) & xp.any(is_negative, axis=1)
    return Terms(_without(batch, values, both(has_pairs, is_kept)), weights, has_pairs)


def ctc_terms(batch: Batch) -> Terms:
    xp, y, p = batch.xp, batch.y_true, batch.y_pred
    if y.ndim != 2 or p.ndim != 3 or y.shape[0] != p.shape[0] or not y.shape[1] or p.shape[2] < 2:
        raise InputError(
            "y_true must have shape (batch, label length) and y_pred (batch, time, classes); "
            f"received {tuple(y.shape)} and {tuple(p.shape)}",
            "Pad the labels with 0, the blank class.",
        )
    if not y.shape[0]:
        return Terms(xp.reshape(_floats(batch, p, "y_pred"), (0,)))
    weights = _weights_for(batch, p.shape[:1])
    is_kept = _kept(weights)
    labels = _without(batch, y if xp is not np else for_user_code(y, "y_true"), is_kept)
    labels = _located(lambda ids: checked_ids(ids, "y_true", p.shape[2]), labels)
    logits = xp.reshape(_without(batch, _floats(batch, p, "y_pred"), is_kept), (-1, p.shape[2]))
    logs = ops.log_softmax(np.ascontiguousarray(logits) if xp is np else logits)
    return Terms(_without(batch, ctc.ctc(xp, labels, xp.reshape(logs, p.shape)), is_kept), weights)
