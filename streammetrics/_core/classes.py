"""Shared steps on class ids and rows of scores. Only per-sample values leave a device."""

import functools
import math

import numpy as np
from numpy import ndarray

from streammetrics._core import ops, sums
from streammetrics._core.batch import Block
from streammetrics._core.convert import to_host
from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, device_of, namespace
from streammetrics._core.rules import NOT_NAN, Rule
from streammetrics._core.shared import Shared, shared

_ONE_HOT_ENTRIES = Rule(
    "y_true",
    "have one-hot rows, since it has the shape of the scores",
    "If its last axis holds class ids, flatten both arrays.",
    0,
    1,
)


@functools.lru_cache(maxsize=256)
def _id_rule(argument: str, classes: int) -> Rule:
    fix = "ids" if argument == "y_true" else "predicted_ids"
    expected = f"hold whole class ids from 0 to {classes - 1}"
    return Rule(argument, expected, fix, 0, classes - 1, whole=True)


def checked_ids(ids: Array, argument: str, classes: int) -> Array:
    _id_rule(argument, classes).enforce(ids)
    if type(ids) is ndarray:
        return ids.astype(np.intp, copy=False)
    xp = namespace(ids)
    if ids.dtype == xp.int64:
        return ids
    return ops.cast(ids, xp.arange(0, device=device_of(ids)).dtype)


def _argmax(rows: Array, argument: str) -> Array:
    ids = ops.row_argmax(rows)
    # A row's argmax is its first NaN, so wide rows need no second pass to find one.
    is_wide = rows.shape[-1] > 128 and math.prod(rows.shape) > 1 << 14
    NOT_NAN[argument].enforce(ops.pick(rows, ids) if is_wide else rows)
    return ids


def true_class(block: Block) -> Array:
    """Each sample's class, beside rows of scores, on their device."""
    if block.y_true.ndim == block.y_pred.ndim:
        return _argmax(block.y_true, "y_true")
    return checked_ids(block.y_true, "y_true", block.y_pred.shape[-1])


def predicted_class(block: Block) -> Array:
    return _argmax(block.y_pred, "y_pred")


@shared
class ClassPairs(Shared):
    """The true and the predicted class of each sample, from ids or rows, on the host."""

    classes: int

    def __call__(self, block: Block) -> tuple[ndarray, ndarray]:
        y, p = block.y_true, block.y_pred
        for argument, x in (("y_true", y), ("y_pred", p)):
            if x.ndim == 2 and x.shape[1] != self.classes:
                raise InputError(
                    f"{argument} must have num_classes={self.classes} entries on its class axis; "
                    f"received {x.shape[1]}",
                    "Check num_classes and axis.",
                )
        if p.ndim == 2:
            return to_host(block[true_class]), to_host(block[predicted_class])
        actual = _argmax(y, "y_true") if y.ndim == 2 else checked_ids(y, "y_true", self.classes)
        return actual, checked_ids(p, "y_pred", self.classes)


def single_label(block: Block) -> None:
    """Refuse label rows that name several classes."""
    if block.y_true.ndim == 2:
        most = ops.largest(to_host(sums.row_count(block.y_true == 1)))
        if most > 1:
            problem = f"y_true must mark one class per row; received a row with {most:g} ones"
            raise InputError(problem, "multi_label")


def one_hot_labels(block: Block) -> None:
    """Refuse label rows that are not a distribution over the classes."""
    if block.y_true.ndim == 2:
        block[_ONE_HOT_ENTRIES]
        totals = to_host(sums.row_sum(ops.cast(block.y_true, block.batch.xp.float32)))
        is_off = ~(abs(totals - 1) < 0.01) & (True if block.weights is None else block.weights != 0)
        if is_off.any():
            problem = (
                f"y_true must have one-hot rows; received one that sums to {totals[is_off][0]:g}"
            )
            raise InputError(problem, "multi_label")


def true_class_rank(block: Block) -> Array:
    """How many classes come before the true one. Ties go to the lowest index."""
    scores, ids = block.y_pred, block[true_class]
    own = ops.pick(scores, ids)[:, None]
    block[NOT_NAN["y_pred"]]
    is_ahead, is_tied = scores > own, scores == own
    if type(scores) is not ndarray or np.count_nonzero(is_tied) > block.size:
        is_ahead |= is_tied & (ops.class_range(scores, ids) < ids[:, None])
    return to_host(sums.row_count(is_ahead))


def top_classes(scores: Array, k: int) -> Array:
    """The ids of each row's `k` best scores, best first. Ties go to the lowest index."""
    xp = namespace(scores)
    if xp is np and k < min(scores.shape[1], 32):
        left = scores.astype(np.result_type(scores.dtype, np.float32), order="C")
        samples, found = np.arange(len(left)), []
        for _ in range(k):
            found.append(left.argmax(-1))
            lowest = left[samples, found[-1]]
            left[samples, found[-1]] = -np.inf
        if ops.smallest(lowest) > -np.inf:  # Otherwise a class may have been found twice.
            return np.stack(found, axis=1)
    scores = scores if ops.is_float(scores) else ops.cast(scores, xp.float32)
    return xp.argsort(-scores, axis=-1, stable=True)[:, : min(k, scores.shape[1])]
