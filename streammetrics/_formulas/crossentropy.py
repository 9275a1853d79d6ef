"""Cross-entropies and their relatives."""

import math

from streammetrics._core import ops
from streammetrics._core.errors import InputError, twins
from streammetrics._core.libraries import Array, Namespace, device_of
from streammetrics._core.ops import cast, clip, pick
from streammetrics._core.rules import NOT_NEGATIVE, PROBABILITIES_OR_NAN, SOFT_LABELS
from streammetrics._core.sums import row_dot, row_sum
from streammetrics._formulas.formula import ALMOST_ONE, EPSILON, formula

Alpha = float | tuple[float, ...]

_LOG_BOUNDS = math.log(EPSILON), math.log(ALMOST_ONE)
# Keeps a logarithm, and the gradient of a root, finite at 0.
_TINY = 1e-30
_SOFTMAX_FIRST = {"logits": "If these are logits or log-probabilities, apply a softmax first."}


def _smoothed(y: Array, smoothing: float, classes: int) -> Array:
    return y * (1 - smoothing) + smoothing / classes if smoothing else y


def _binary_terms(xp: Namespace, y: Array, p: Array, from_logits: bool) -> Array:
    if from_logits:
        # A constant step in place of abs() and max(), whose gradients are wrong at a logit of 0.
        step = cast(p > 0, p.dtype)
        return p * (step - y) + xp.log1p(xp.exp(p * (1 - 2 * step)))
    p = clip(p, EPSILON, ALMOST_ONE)
    return (y - 1) * xp.log1p(-p) - y * xp.log(p)


@formula(
    "elements",
    labels=SOFT_LABELS,
    scores=PROBABILITIES_OR_NAN,
    small_labels=True,
    advice={
        "shapes": "For class ids beside rows of scores, use SparseCategoricalCrossentropy.",
        "labels": "Map the labels to 0 and 1, and give padding weight 0.",
    },
)
def binary_crossentropy(
    xp: Namespace, y: Array, p: Array, from_logits: bool = False, label_smoothing: float = 0.0
) -> Array:
    return _binary_terms(xp, _smoothed(y, label_smoothing, 2), p, from_logits)


@formula(
    "elements",
    labels=SOFT_LABELS,
    scores=PROBABILITIES_OR_NAN,
    small_labels=True,
    advice=binary_crossentropy.advice,
)
def binary_focal_crossentropy(
    xp: Namespace,
    y: Array,
    p: Array,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Array:
    y = _smoothed(y, label_smoothing, 2)
    if from_logits:
        yes, no = (xp.exp(-_binary_terms(xp, label, p, True)) for label in (1.0, 0.0))
    else:
        yes, no = p, 1 - p
    terms = clip(y * no + (1 - y) * yes, _TINY) ** gamma * _binary_terms(xp, y, p, from_logits)
    return terms * (y * alpha + (1 - y) * (1 - alpha)) if apply_class_balancing else terms


def _log_probabilities(xp: Namespace, p: Array, from_logits: bool) -> Array:
    if from_logits:
        # A class masked with -inf must add 0, not NaN, where its label is 0.
        return clip(ops.log_softmax(p), float(xp.finfo(p.dtype).min))
    # Measured against the top class, whose log-probability then keeps its digits near 0.
    top = ops.row_argmax(p)
    relative = p / pick(p, top)[..., None]
    logs = xp.log(clip(relative, _TINY))
    return clip(logs - xp.log1p(ops.sum_of_others(relative, top))[..., None], *_LOG_BOUNDS)


def _surprise_at(xp: Namespace, ids: Array, p: Array, from_logits: bool) -> Array:
    """Minus the log-probability of each row's class."""
    if from_logits:
        return ops.surprise_at(p, ids)
    own, others = pick(p, ids), ops.sum_of_others(1 * p, ids)
    odds_against = others / xp.maximum(own, (own + others) * EPSILON**2)
    return clip(xp.log1p(odds_against), -_LOG_BOUNDS[1], -_LOG_BOUNDS[0])


@formula(
    "class rows",
    scores=NOT_NEGATIVE,
    small_labels=True,
    advice=twins(sparse="SparseCategoricalCrossentropy", binary="BinaryCrossentropy"),
)
def categorical_crossentropy(
    xp: Namespace, y: Array, p: Array, from_logits: bool = False, label_smoothing: float = 0.0
) -> Array:
    y = _smoothed(y, label_smoothing, p.shape[-1])
    return -row_dot(y, _log_probabilities(xp, p, from_logits))


@formula(
    "class ids",
    scores=NOT_NEGATIVE,
    advice=twins(dense="CategoricalCrossentropy", binary="BinaryCrossentropy"),
)
def sparse_categorical_crossentropy(
    xp: Namespace, ids: Array, p: Array, from_logits: bool = False, label_smoothing: float = 0.0
) -> Array:
    if not label_smoothing:
        return _surprise_at(xp, ids, p, from_logits)
    logs = _log_probabilities(xp, p, from_logits)
    return (label_smoothing - 1) * pick(logs, ids) - label_smoothing / p.shape[-1] * row_sum(logs)


def _focal(xp: Namespace, log_probability: Array, gamma: float) -> Array:
    return clip(-xp.expm1(log_probability), _TINY) ** gamma * -log_probability


def _per_class(xp: Namespace, alpha: Alpha, p: Array) -> Array:
    if isinstance(alpha, tuple) and len(alpha) != p.shape[-1]:
        raise InputError(
            f"alpha must have one entry for each of y_pred's {p.shape[-1]} classes; "
            f"received {len(alpha)}"
        )
    return xp.asarray(alpha, dtype=p.dtype, device=device_of(p))


@formula(
    "class rows",
    scores=NOT_NEGATIVE,
    small_labels=True,
    advice=twins(sparse="SparseCategoricalFocalCrossentropy", binary="BinaryFocalCrossentropy"),
)
def categorical_focal_crossentropy(
    xp: Namespace,
    y: Array,
    p: Array,
    alpha: Alpha = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Array:
    weights = _smoothed(y, label_smoothing, p.shape[-1]) * _per_class(xp, alpha, p)
    return row_dot(weights, _focal(xp, _log_probabilities(xp, p, from_logits), gamma))


@formula(
    "class ids",
    scores=NOT_NEGATIVE,
    advice=twins(dense="CategoricalFocalCrossentropy", binary="BinaryFocalCrossentropy"),
)
def sparse_categorical_focal_crossentropy(
    xp: Namespace,
    ids: Array,
    p: Array,
    alpha: Alpha = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
) -> Array:
    terms = _focal(xp, -_surprise_at(xp, ids, p, from_logits), gamma)
    if not isinstance(alpha, tuple):
        return alpha * terms
    return xp.reshape(xp.take(_per_class(xp, alpha, p), xp.reshape(ids, (-1,))), ids.shape) * terms


@formula("class ids", scores=PROBABILITIES_OR_NAN, advice=_SOFTMAX_FIRST)
def categorical_generalized_cross_entropy(
    xp: Namespace, ids: Array, p: Array, q: float = 0.5
) -> Array:
    return -xp.expm1(q * xp.log(clip(pick(p, ids), _TINY))) / q


@formula("vectors", scores=NOT_NEGATIVE, float64=True, advice=_SOFTMAX_FIRST)
def kl_divergence(xp: Namespace, y: Array, p: Array) -> Array:
    y = clip(y, EPSILON, 1.0)
    return row_dot(y, xp.log(y / clip(p, EPSILON, 1.0)))
