"""Sorting detections by their scores."""

import numpy as np
from numpy import ndarray

_SIGN_BIT = np.int64(-(1 << 63))


def best_first(groups: ndarray, scores: ndarray) -> ndarray:
    """The order by rising group, then by falling score, then by position.

    This equals `np.lexsort((-scores, groups))`, and is several times as fast because NumPy sorts
    plain integers with vector instructions. Each row becomes one integer that holds its group, as
    many leading bits of its score as fit, and its position.
    """
    position_bits = len(scores).bit_length()
    group_bits = int(groups.max(initial=1)).bit_length()
    keys = _falling_integers(scores)
    keys >>= group_bits + position_bits
    keys <<= position_bits
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys |= np.left_shift(groups, 64 - group_bits, dtype=np.uint64, casting="unsafe")
    keys.sort()
    order = keys.view(np.int64) & (1 << position_bits) - 1

    # Scores that differ only in the bits that did not fit are still in the order of position.
    keys >>= position_bits
    ties = (keys[1:] == keys[:-1]).nonzero()[0]
    if len(ties) and (scores[order[ties]] < scores[order[ties + 1]]).any():
        places = np.union1d(ties, ties + 1)
        rows = order[places]
        order[places] = rows[np.lexsort((-scores[rows], groups[rows]))]
    return order


def _falling_integers(scores: ndarray) -> ndarray:
    """Unsigned integers that fall as the scores rise. Both signs of zero give the same one."""
    bits: ndarray = np.subtract(0.0, scores, dtype=np.float64).view(np.int64)
    flips = bits >> 63
    flips |= _SIGN_BIT
    bits ^= flips
    return bits.view(np.uint64)
