"""Cross-entropies and their relatives."""

import math

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import (
    ALMOST_ONE,
    EPSILON,
    Settings,
    formula,
    require_entry_per_column,
)
from streammetrics._inputs.errors import InputError, twins
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import NOISY_LABELS, ONE_CLASS, PROBABILITIES_OR_NAN
from streammetrics._inputs.spec import BatchSpec

PerColumn = float | tuple[float, ...]
"""An option that is one number for all classes or labels, or has an entry for each."""

_LOG_BOUNDS = math.log(EPSILON), math.log(ALMOST_ONE)
# Keeps a logarithm, and the gradient of a root, finite at 0.
_TINY = 1e-30
_SOFTMAX_FIRST = {"logits": "If these are logits or log-probabilities, apply a softmax first."}


def _smoothed(y: Array, smoothing: float, classes: float) -> Array:
    return y * (1 - smoothing) + smoothing / classes if smoothing else y


def _entries(xp: Backend, option: PerColumn, ids: Array, like: Array) -> Array:
    return xp.take(option, ids, like.dtype) if isinstance(option, tuple) else option


def _with_label_columns(layout: Layout, settings: Settings, spec: BatchSpec) -> Layout:
    """A `pos_weight` for each label needs whole rows, though each entry still counts on its own."""
    if not isinstance(settings["pos_weight"], list):
        return layout
    if spec.y.shape != spec.p.shape:
        problem = "y_true and y_pred must have the same shape"
        raise InputError(f"{problem}; received {spec.y.shape} and {spec.p.shape}")
    require_entry_per_column("pos_weight", settings, spec.p.shape, layout.axis)
    if any(0 <= label < len(settings["pos_weight"]) for label in layout.ignored):
        problem = "beside a list as pos_weight, ignore_class must not be the number of a column"
        raise InputError(f"{problem}; received {settings['ignore_class']}", "Mark padding with -1.")
    return layout._replace(true_rows=True, pred_rows=True, by_entry=True)


def _binary_terms(
    xp: Backend, y: Array, p: Array, from_logits: bool, pos_weight: PerColumn | None
) -> Array:
    if from_logits and pos_weight is None:
        return xp.logistic_loss(y, p)
    if isinstance(pos_weight, tuple):
        pos_weight = xp.take(pos_weight, xp.columns(p), p.dtype)
    positives = y if pos_weight is None else y * pos_weight
    if from_logits:
        if_positive, if_negative = (xp.logistic_loss(xp.zeros_like(p), x) for x in (-p, p))
        return xp.times(positives, if_positive) + xp.times(1 - y, if_negative)
    p = xp.clip(p, EPSILON, ALMOST_ONE)
    return (y - 1) * xp.log1p(-p) - positives * xp.log(p)


@formula(
    "elements",
    labels=(NOISY_LABELS,),
    scores=PROBABILITIES_OR_NAN,
    types="small labels",
    advice={
        "rows": "For class ids beside rows of scores, use SparseCategoricalCrossentropy.",
    },
    layout_for=_with_label_columns,
)
def binary_crossentropy(
    xp: Backend,
    y: Array,
    p: Array,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    pos_weight: PerColumn | None = None,
) -> Array:
    return _binary_terms(xp, _smoothed(y, label_smoothing, 2), p, from_logits, pos_weight)


@formula(
    "elements",
    labels=(NOISY_LABELS,),
    scores=PROBABILITIES_OR_NAN,
    types="small labels",
    advice=binary_crossentropy.advice,
    layout_for=_with_label_columns,
)
def binary_focal_crossentropy(
    xp: Backend,
    y: Array,
    p: Array,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    pos_weight: PerColumn | None = None,
) -> Array:
    y = _smoothed(y, label_smoothing, 2)
    if from_logits:
        yes, no = (xp.exp(-xp.logistic_loss(xp.zeros_like(p), x)) for x in (-p, p))
    else:
        yes, no = p, 1 - p
    focus = xp.clip(y * no + (1 - y) * yes, _TINY) ** gamma
    terms = focus * _binary_terms(xp, y, p, from_logits, pos_weight)
    return terms * (y * alpha + (1 - y) * (1 - alpha)) if apply_class_balancing else terms


def _log_probabilities(xp: Backend, p: Array, from_logits: bool) -> Array:
    if from_logits:
        return xp.log_softmax(p)
    # Measured against the top class, whose log-probability then keeps its digits near 0.
    top = xp.row_argmax(p)
    relative = p / xp.pick(p, top)[..., None]
    logs = xp.log(xp.clip(relative, _TINY))
    return xp.clip(logs - xp.log1p(xp.sum_of_others(relative, top))[..., None], *_LOG_BOUNDS)


def _sparse_cross_entropy(xp: Backend, ids: Array, p: Array, from_logits: bool) -> Array:
    """Minus the log-probability of each row's class."""
    if from_logits:
        return xp.sparse_cross_entropy(p, ids)
    own, others = xp.pick(p, ids), xp.sum_of_others(1 * p, ids)
    odds_against = others / xp.maximum(own, (own + others) * EPSILON**2)
    return xp.clip(xp.log1p(odds_against), -_LOG_BOUNDS[1], -_LOG_BOUNDS[0])


@formula(
    "class rows",
    labels=(ONE_CLASS,),
    scores=PROBABILITIES_OR_NAN,
    types="small labels",
    advice=twins(sparse="SparseCategoricalCrossentropy", binary="BinaryCrossentropy"),
)
def categorical_crossentropy(
    xp: Backend, y: Array, p: Array, from_logits: bool = False, label_smoothing: float = 0.0
) -> Array:
    y = _smoothed(y, label_smoothing, xp.width(p))
    # A class masked with -inf adds 0, not NaN, where its label is 0.
    return -xp.row_sum(xp.times(y, _log_probabilities(xp, p, from_logits)))


@formula(
    "class ids",
    scores=PROBABILITIES_OR_NAN,
    advice=twins(dense="CategoricalCrossentropy", binary="BinaryCrossentropy"),
)
def sparse_categorical_crossentropy(
    xp: Backend, ids: Array, p: Array, from_logits: bool = False, label_smoothing: float = 0.0
) -> Array:
    if not label_smoothing:
        return _sparse_cross_entropy(xp, ids, p, from_logits)
    logs = _log_probabilities(xp, p, from_logits)
    return (label_smoothing - 1) * xp.pick(logs, ids) - label_smoothing / xp.width(p) * xp.row_sum(
        logs
    )


def _focal(xp: Backend, log_probability: Array, gamma: float) -> Array:
    return xp.clip(-xp.expm1(log_probability), _TINY) ** gamma * -log_probability


@formula(
    "class rows",
    labels=(ONE_CLASS,),
    scores=PROBABILITIES_OR_NAN,
    types="small labels",
    advice=twins(sparse="SparseCategoricalFocalCrossentropy", binary="BinaryFocalCrossentropy"),
)
def categorical_focal_crossentropy(
    xp: Backend,
    y: Array,
    p: Array,
    alpha: PerColumn = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Array:
    weights = _smoothed(y, label_smoothing, xp.width(p)) * _entries(xp, alpha, xp.columns(p), p)
    return xp.row_sum(xp.times(weights, _focal(xp, _log_probabilities(xp, p, from_logits), gamma)))


@formula(
    "class ids",
    scores=PROBABILITIES_OR_NAN,
    advice=twins(dense="CategoricalFocalCrossentropy", binary="BinaryFocalCrossentropy"),
)
def sparse_categorical_focal_crossentropy(
    xp: Backend,
    ids: Array,
    p: Array,
    alpha: PerColumn = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
) -> Array:
    return _entries(xp, alpha, ids, p) * _focal(
        xp, -_sparse_cross_entropy(xp, ids, p, from_logits), gamma
    )


@formula("class ids", scores=PROBABILITIES_OR_NAN, advice=_SOFTMAX_FIRST)
def categorical_generalized_cross_entropy(
    xp: Backend, ids: Array, p: Array, q: float = 0.5
) -> Array:
    return -xp.expm1(q * xp.log(xp.clip(xp.pick(p, ids), _TINY))) / q


@formula("vectors", scores=PROBABILITIES_OR_NAN, types="float64", advice=_SOFTMAX_FIRST)
def kl_divergence(xp: Backend, y: Array, p: Array) -> Array:
    y = xp.clip(y, EPSILON, 1.0)
    return xp.row_dot(y, xp.log(y / xp.clip(p, EPSILON, 1.0)))
