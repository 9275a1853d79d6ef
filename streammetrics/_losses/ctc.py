"""The CTC loss, whose samples are whole sequences."""

import functools
import math

from streammetrics._backends import Array, Backend, Shape
from streammetrics._backends.base import Bounds
from streammetrics._formulas.ctc import blanks_before_labels, ctc
from streammetrics._inputs.convert import Masked, Padded, placed
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import WHOLE_ITEMS, Layout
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
    """The recursion as one shared function. Eager JAX would compile each new one again."""
    return xp.staged(functools.partial(ctc, xp))


def _logit_shape(batch: Batch) -> Shape:
    y, p = batch.spec.y.shape, batch.spec.p.shape
    if len(y) != 2 or len(p) != 3 or y[0] != p[0] or not y[1] or p[2] < 2:
        problem = "y_true must have shape (batch, label length) and y_pred (batch, time, classes)"
        raise InputError(f"{problem}; received {y} and {p}", _PAD)
    return p


def with_blank_padding(batch: Batch, logit_length: object) -> Batch:
    """Make the blank certain in each frame beyond a sequence's length, so that it adds no loss."""
    xp, (sequences, frames, _) = batch.xp, _logit_shape(batch)
    logits = batch.floats(batch.p, "y_pred")
    lengths = batch.numbers(placed(xp, logit_length, logits, "logit_length"), "logit_length")
    if xp.shape(lengths) not in ((sequences,), (sequences, 1)):
        problem = f"logit_length must have one entry for each sequence, so shape ({sequences},)"
        raise InputError(f"{problem}; received shape {xp.shape(lengths)}")
    lengths = xp.reshape(lengths, (-1,))
    expected = f"hold whole numbers from 0 to {frames}, the number of frames"
    rule = Rule("logit_length", expected, "", Bounds(0, frames, whole=True))
    # This makes a length 0 at weight 0, and NaN if it is not valid and that cannot be raised.
    of_lengths = Batch(xp, lengths, lengths, batch.weights)
    lengths = batch_terms(of_lengths, Layout(), lambda _, x: x, [rule]).values[:, None, None]
    zeros = xp.zeros_like(logits[:, :1])
    blank = xp.where(xp.isnan(lengths), math.nan, xp.where(xp.columns(zeros) > 0, -math.inf, zeros))
    is_real = xp.cast(xp.columns(logits[..., 0]), lengths.dtype)[..., None] < lengths
    logits = xp.where(is_real, logits, blank)
    if isinstance(batch.p, Masked):
        is_kept = batch.p.is_kept if isinstance(batch.p, Padded) else batch.p.is_kept | ~is_real
        logits = type(batch.p)(logits, is_kept)
    return batch._replace(p=logits)


def ctc_terms(batch: Batch) -> Terms:
    """The recursion is a Python loop over time, so it takes all sequences at once, not blocks."""
    xp, (sequences, _, classes) = batch.xp, _logit_shape(batch)
    if not sequences:
        return Terms(xp.reshape(batch.floats(batch.p, "y_pred"), (0,)))
    recursion = functools.partial(ctc, xp) if xp.is_compiling() else _staged(xp)

    def compute(labels: Array, logits: Array) -> Array:
        return recursion(xp.ids(labels, logits.shape[2]), batch.floats(logits, "y_pred"))

    rules = class_ids(classes)._replace(fix=_PAD), _BLANKS_LAST
    return batch_terms(batch, WHOLE_ITEMS, compute, rules)
