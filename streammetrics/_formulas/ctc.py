"""Connectionist temporal classification (Graves et al., 2006), with class 0 as the blank."""

import math

from streammetrics._backends import Array, Backend

# Stands for log 0, whose gradient would be NaN.
_IMPOSSIBLE = -1e30


def ctc(xp: Backend, labels: Array, logits: Array) -> Array:
    """Each sequence's loss, from padded labels (batch, length) and logits (batch, time, classes).

    A label that its frames cannot spell has an infinite loss.
    """
    rows = xp.log_softmax(xp.flat(logits, True))
    logs = xp.reshape(rows, tuple(xp.length(logits, axis) for axis in range(3)))
    # The states of the forward recursion: blank, first label, blank, second label, ..., blank.
    woven = xp.stack([xp.zeros_like(labels), labels], -1)
    woven = xp.reshape(woven, (xp.length(labels, 0), 2 * xp.length(labels, 1)))
    states = xp.concat([woven, woven[:, :1]], 1)
    emissions = xp.clip(xp.at(logs, states[:, None, :]), _IMPOSSIBLE)
    wall = xp.cast(xp.zeros_like(states[:, :2]), logs.dtype) + _IMPOSSIBLE

    # A path may skip the blank between two labels only if they differ.
    may_skip = (states != 0) & (states != xp.concat([states[:, :2], states[:, :-2]], 1))

    def advance(alpha: Array, emission: Array) -> Array:
        padded = xp.concat([wall, alpha], 1)
        arrivals = xp.logaddexp(padded[:, 1:-1], xp.where(may_skip, padded[:, :-2], _IMPOSSIBLE))
        return xp.logaddexp(alpha, arrivals) + emission

    start = xp.where(
        xp.columns(states) > 0, _IMPOSSIBLE, xp.cast(xp.zeros_like(states), logs.dtype)
    )
    alpha = xp.concat([wall, xp.fold(advance, start, xp.moveaxis(emissions, 1, 0))], 1)
    # A path ends on the last label or on the blank after it.
    end = 2 * xp.row_count(labels != 0)
    loss = -xp.logaddexp(xp.pick(alpha, end + 1), xp.pick(alpha, end + 2))
    return xp.where(loss > -0.5 * _IMPOSSIBLE, math.inf, loss)


def blanks_before_labels(xp: Backend, labels: Array, logits: Array) -> Array:
    return xp.row_count((labels[:, :-1] == 0) & (labels[:, 1:] != 0))
