"""The squared error of probabilities."""

from streammetrics._core import ops, sums
from streammetrics._core.libraries import Array, Namespace
from streammetrics._core.rules import PROBABILITIES_OR_NAN, SOFT_LABELS
from streammetrics._formulas.formula import formula


@formula("elements", labels=SOFT_LABELS, scores=PROBABILITIES_OR_NAN, float64=True)
def binary_brier(xp: Namespace, y: Array, p: Array, from_logits: bool = False) -> Array:
    return xp.square((0.5 + 0.5 * xp.tanh(0.5 * p) if from_logits else p) - y)


def _scale(p: Array) -> float:
    """Two columns give the score of one."""
    return 0.5 if p.shape[-1] == 2 else 1.0


@formula("class rows", scores=PROBABILITIES_OR_NAN, float64=True)
def categorical_brier(xp: Namespace, y: Array, p: Array, from_logits: bool = False) -> Array:
    error = (xp.exp(ops.log_softmax(p)) if from_logits else p) - y
    return _scale(p) * sums.row_dot(error, error)


@formula("class ids", scores=PROBABILITIES_OR_NAN)
def sparse_brier(xp: Namespace, ids: Array, p: Array, from_logits: bool = False) -> Array:
    if from_logits:
        logs = ops.log_softmax(p)
        p, shortfall = xp.exp(logs), xp.expm1(ops.pick(logs, ids))
    else:
        shortfall = 1 - ops.pick(p, ids)
    return _scale(p) * (ops.sum_of_others(p * p, ids) + xp.square(shortfall))
