"""Whether each sample is right."""

from streammetrics._backends import Array, Backend
from streammetrics._backends.base import Bounds
from streammetrics._formulas.formula import Settings, formula
from streammetrics._formulas.thresholds import Cutoffs
from streammetrics._inputs.errors import twins
from streammetrics._inputs.rules import ANY_SCORES, BEST_LABEL, BINARY_LABELS, NOT_NAN, Rule

_USE_SCORES = (
    "For scores, use BinaryAccuracy or SparseCategoricalAccuracy; in a collection, the string "
    '"accuracy" picks the right one.'
)
_WHOLE = Bounds(whole=True)
_WHOLE_LABELS = Rule("y_true", "hold whole class ids", "Scores need from_sorted_ids=False.", _WHOLE)
_WHOLE_BESIDE_WHOLE = Rule(
    "y_pred", "be whole numbers, as the labels are", _USE_SCORES, _WHOLE, provided=_WHOLE_LABELS
)

_WHOLE_PREDICTIONS = _WHOLE_LABELS._replace(argument="y_pred")
_NOT_SWAPPED = Rule(
    "y_true",
    "be whole numbers, as the predictions are",
    "swapped",
    _WHOLE,
    provided=_WHOLE_PREDICTIONS,
)


def _at_threshold(settings: Settings) -> Rule:
    return Cutoffs((settings["threshold"],), settings["from_logits"]).rule


@formula(
    "labels",
    labels=(*NOT_NAN.values(), _WHOLE_BESIDE_WHOLE),
    types="any",
    advice={"rows": _USE_SCORES},
    batch_rules=lambda settings, spec: (_NOT_SWAPPED,) if spec.y.is_float else (),
)
def accuracy(xp: Backend, y: Array, p: Array) -> Array:
    return xp.equal(y, p)


@formula(
    "elements",
    labels=(BINARY_LABELS,),
    scores=_at_threshold,
    types="any",
    advice={"rows": "For class ids beside rows of scores, use SparseCategoricalAccuracy."},
)
def binary_accuracy(
    xp: Backend,
    y: Array,
    p: Array,
    score_type: str,
    threshold: float = 0.5,
    from_logits: bool = False,
) -> Array:
    return xp.is_one(y) == Cutoffs((threshold,), from_logits, score_type).above(xp, p)


@formula(
    "class rows",
    labels=BEST_LABEL,
    scores=ANY_SCORES,
    types="any",
    advice=twins(sparse="SparseCategoricalAccuracy", binary="BinaryAccuracy"),
)
def categorical_accuracy(xp: Backend, y: Array, p: Array) -> Array:
    return xp.row_argmax(p) == xp.row_argmax(y)


@formula(
    "class ids",
    scores=ANY_SCORES,
    types="any",
    advice=twins(dense="CategoricalAccuracy", binary="BinaryAccuracy"),
)
def sparse_categorical_accuracy(xp: Backend, ids: Array, p: Array) -> Array:
    return xp.row_argmax(p) == ids


@formula(
    "class rows",
    labels=BEST_LABEL,
    scores=ANY_SCORES,
    types="any",
    advice=twins(sparse="SparseTopKCategoricalAccuracy", binary="BinaryAccuracy"),
)
def top_k_categorical_accuracy(xp: Backend, y: Array, p: Array, k: int = 5) -> Array:
    return xp.rank(p, xp.row_argmax(y)) < min(k, p.shape[-1])


@formula(
    "class ids",
    scores=ANY_SCORES,
    types="any",
    advice=twins(dense="TopKCategoricalAccuracy", binary="BinaryAccuracy"),
)
def sparse_top_k_categorical_accuracy(xp: Backend, ids: Array, p: Array, k: int = 5) -> Array:
    return xp.rank(p, ids) < min(k, p.shape[-1])


@formula(
    "id lists",
    labels=(_WHOLE_LABELS, _WHOLE_PREDICTIONS),
    types="any",
    advice=sparse_top_k_categorical_accuracy.advice,
)
def top_k_of_sorted_ids(xp: Backend, ids: Array, listed: Array, k: int = 5) -> Array:
    is_early = xp.columns(listed) < min(k, listed.shape[-1])
    return xp.row_count(xp.equal(listed, ids[..., None]) & is_early) > 0
