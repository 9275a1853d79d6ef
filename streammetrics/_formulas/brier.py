"""The squared error of probabilities."""

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import formula
from streammetrics._inputs.rules import ONE_HOT, PROBABILITIES_OR_NAN, SOFT_LABELS


@formula("elements", labels=(SOFT_LABELS,), scores=PROBABILITIES_OR_NAN, types="float64")
def binary_brier(xp: Backend, y: Array, p: Array, from_logits: bool = False) -> Array:
    return xp.square((xp.sigmoid(p) if from_logits else p) - y)


def _scale(p: Array) -> float:
    """Halve the score of two classes, so that it equals the binary score of one column."""
    return 0.5 if p.shape[-1] == 2 else 1.0


@formula("class rows", labels=ONE_HOT, scores=PROBABILITIES_OR_NAN, types="float64")
def categorical_brier(xp: Backend, y: Array, p: Array, from_logits: bool = False) -> Array:
    error = (xp.exp(xp.log_softmax(p)) if from_logits else p) - y
    return _scale(p) * xp.row_dot(error, error)


@formula("class ids", scores=PROBABILITIES_OR_NAN)
def sparse_brier(xp: Backend, ids: Array, p: Array, from_logits: bool = False) -> Array:
    if from_logits:
        logs = xp.log_softmax(p)
        p, shortfall = xp.exp(logs), xp.expm1(xp.pick(logs, ids))
    else:
        shortfall = 1 - xp.pick(p, ids)
    return _scale(p) * (xp.sum_of_others(p * p, ids) + xp.square(shortfall))
