"""The circle loss, in which each sample is paired with the others."""

from streammetrics._backends import Array
from streammetrics._backends.base import Bounds, both
from streammetrics._formulas.circle import circle
from streammetrics._inputs.convert import placed
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Arranged, Layout
from streammetrics._inputs.rules import Rule
from streammetrics._losses.batch import Batch
from streammetrics._losses.masking import batch_terms, overwritten
from streammetrics._losses.terms import Terms

_EMBEDDINGS = Layout(pred_rows=True, min_classes=1)
_WHOLE_LABELS = Rule("y_true", "hold whole class labels", "", Bounds(whole=True))
_DISTINCT_LABELS = _WHOLE_LABELS._replace(
    expected="hold whole class labels below 2^24, which float32 can tell apart",
    fix="Number the classes from 0.",
    bounds=Bounds(1 - 2**24, 2**24 - 1, whole=True),
)


def _arranged(batch: Batch) -> Arranged:
    xp, spec = batch.xp, batch.spec
    if len(spec.p.shape) != 2 or spec.y.shape not in (spec.p.shape[:1], (spec.p.shape[0], 1)):
        problem = "y_true must hold one class label per row of embeddings"
        raise InputError(f"{problem}; received shapes {spec.y.shape} and {spec.p.shape}", "dense")
    y, p, weights, is_real = _EMBEDDINGS.align(spec).arrange(*batch)
    return Arranged(xp.widened(xp.matching(y, p)), batch.floats(p, "y_pred"), weights, is_real)


def circle_terms(
    batch: Batch, references: Batch | None, remove_diagonal: bool, gamma: float, margin: float
) -> Terms:
    """Each row is an anchor, paired with `references` or else with the rows that count."""
    xp = batch.xp
    if 0 in batch.spec.p.shape:
        return Terms(xp.reshape(batch.floats(batch.p, "y_pred"), (0,)))
    labels, anchors, weights, is_real = _arranged(batch)
    if references is None:
        is_kept = both(is_real, None if weights is None else xp.nonzero(xp.widened(weights)))
        others, embeddings = labels, overwritten(xp, anchors, is_kept)
    else:
        is_kept, given = None, _arranged(references)
        others, embeddings = (placed(xp, x, anchors, "the references") for x in (given.y, given.p))
    is_same = xp.equal(labels[:, None], others[None, :])
    is_positive, is_negative = is_same, ~is_same
    if remove_diagonal:
        own = xp.positions(xp.length(labels, 0), labels)[:, None]
        is_positive = is_positive & (own != xp.columns(is_same))
    if is_kept is not None:
        is_positive, is_negative = is_positive & is_kept[None, :], is_negative & is_kept[None, :]
    has_pairs = both(xp.any(is_positive, 1) & xp.any(is_negative, 1), is_real)

    def compute(_: Array, p: Array) -> Array:
        p = xp.cast(p, anchors.dtype)
        pairs = xp.cast(embeddings, p.dtype), is_positive, is_negative
        return xp.where(has_pairs, circle(xp, p, *pairs, gamma, margin), 0.0)

    rule = _DISTINCT_LABELS if labels.dtype == xp.float32 else _WHOLE_LABELS
    return batch_terms(batch, _EMBEDDINGS, compute, [rule])._replace(is_counted=has_pairs)
