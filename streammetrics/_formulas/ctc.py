"""Connectionist temporal classification (Graves et al., 2006), with class 0 as the blank."""

from streammetrics._core.libraries import Array, Namespace, device_of
from streammetrics._core.ops import cast, fold

# Stands for log 0, so that a label too long for its input has a finite loss and gradient.
_IMPOSSIBLE = -1e5


def ctc(xp: Namespace, labels: Array, log_probabilities: Array) -> Array:
    """From padded labels (batch, length) and log-probabilities (batch, time, classes)."""
    batch, length = labels.shape
    # The states of the forward recursion: blank, first label, blank, second label, ..., blank.
    woven = xp.reshape(xp.stack([xp.zeros_like(labels), labels], axis=-1), (batch, 2 * length))
    states = xp.concat([woven, woven[:, :1]], axis=1)
    emissions = xp.take_along_axis(log_probabilities, states[:, None, :], axis=-1)
    dtype, position = emissions.dtype, xp.arange(2 * length + 1, device=device_of(labels))

    # A path may skip the blank between two labels only if they differ.
    may_skip = (position % 2 == 1) & (states != xp.roll(states, 2, axis=1))
    skip_cost = _IMPOSSIBLE * cast(~may_skip, dtype)
    wall = xp.full((batch, 2), 2 * _IMPOSSIBLE, dtype=dtype, device=device_of(emissions))

    def advance(alpha: Array, emission: Array) -> Array:
        padded = xp.concat([wall, alpha], axis=1)
        arrivals = xp.logaddexp(padded[:, 1:-1], padded[:, :-2] + skip_cost)
        return xp.logaddexp(alpha, arrivals) + emission

    start = xp.broadcast_to(_IMPOSSIBLE * cast(position > 0, dtype), states.shape)
    alpha = fold(advance, start, xp.permute_dims(emissions, (1, 0, 2)))
    end = 2 * xp.sum(cast(labels != 0, labels.dtype), axis=1)
    # A path ends on the last label or on the blank after it.
    ends = xp.stack([end + 1, end + 2], axis=1)
    last = xp.take_along_axis(xp.concat([wall, alpha], axis=1), ends, axis=1)
    return -xp.logaddexp(last[:, 0], last[:, 1])
