"""The CTC loss, whose samples are whole sequences."""

import functools

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._formulas.ctc import blanks_before_labels, ctc
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import WHOLE_ITEMS
from streammetrics._inputs.rules import Rule, class_ids
from streammetrics._losses.batch import Batch
from streammetrics._losses.masking import Compute, batch_terms
from streammetrics._losses.terms import Terms

_PAD = "Pad the labels with 0, the blank class."
_BLANKS_LAST = Rule(
    "y_true",
    "hold the blank class 0 only as padding at the end",
    "Number the real classes from 1.",
    Bounds(0, 0),
    blanks_before_labels,
    "row{s} with a label after a blank",
)


@functools.cache
def _staged(xp: Backend) -> Compute:
    """One function for all calls, since eager JAX would compile the recursion of each new one."""
    return xp.staged(functools.partial(ctc, xp))


def ctc_terms(batch: Batch) -> Terms:
    """The recursion is a Python loop over time, so it takes all sequences at once, not blocks."""
    xp, y, p = batch.xp, batch.spec.y.shape, batch.spec.p.shape
    if len(y) != 2 or len(p) != 3 or y[0] != p[0] or not y[1] or p[2] < 2:
        problem = "y_true must have shape (batch, label length) and y_pred (batch, time, classes)"
        raise InputError(f"{problem}; received {y} and {p}", _PAD)
    if not y[0]:
        return Terms(xp.reshape(batch.floats(batch.p, "y_pred"), (0,)))
    recursion = functools.partial(ctc, xp) if xp.is_compiling() else _staged(xp)

    def compute(labels: Array, logits: Array) -> Array:
        return recursion(xp.ids(labels, logits.shape[2]), batch.floats(logits, "y_pred"))

    rules = class_ids(p[2])._replace(fix=_PAD), _BLANKS_LAST
    return batch_terms(batch, WHOLE_ITEMS, compute, rules)
