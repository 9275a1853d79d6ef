"""Finding the pairs of boxes that may match, without looking at every pair."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

_MOST_PAIRS = 1 << 16
"""How many pairs of boxes are compared at a time, which bounds the memory for crowded images."""
_ROOM_FOR_ROUNDING = 0.01


def nearby_pairs(
    groups: ndarray, centres: ndarray, truth_groups: ndarray, corners: ndarray, lowest_iou: float
) -> Iterator[tuple[ndarray, ndarray]]:
    """Blocks of indices of detections and truths, among which are all that reach `lowest_iou`.

    At an IoU of t, a share t of the detection's width lies inside the truth, and so it does for a
    crowd. The detection is then at most 1 / t times as wide as the truth, and for a t up to 0.5 its
    centre is at most 0.5 / t - 1 times the truth's width outside it. So once the detections are
    sorted by their centres, those of each truth lie side by side.

    Args:
        groups: For each detection, a number for its image and class. They are in rising order.
        centres: The x of each detection's centre.
        truth_groups: The number for each truth's image and class.
        corners: The left, top, right and bottom of the truths, as four rows.
        lowest_iou: The lowest threshold.

    Yields:
        All pairs of a detection in one block, and after the blocks of earlier detections. Within a
        block, the truths are in rising order.
    """
    if not (len(groups) and len(truth_groups)):
        return
    lefts, rights = corners[0], corners[2]
    margins = (rights - lefts) * (max(0.5 / lowest_iou - 1, 0) + _ROOM_FOR_ROUNDING)
    first, last = centres.min(), centres.max()

    def keys(whole: ndarray, x: ndarray) -> ndarray:
        """One number that sorts by group and then by x. Rounding can only add pairs."""
        return np.asarray(whole + (x.clip(first, last) - first) / (2 * (last - first) or 1))

    lows, highs = keys(truth_groups, lefts - margins), keys(truth_groups, rights + margins)
    yield from _pairs_in_ranges(keys(groups, centres), 0, np.arange(len(lows)), lows, highs)


def _pairs_in_ranges(
    keys: ndarray, offset: int, truths: ndarray, lows: ndarray, highs: ndarray
) -> Iterator[tuple[ndarray, ndarray]]:
    """Pair each truth with the keys from its low to its high. The first key has index `offset`."""
    order = keys.argsort(kind="stable")  # This kind gains from the groups being in order already.
    rising = keys.take(order)
    stops = rising.searchsorted(highs, "right")
    counts = stops - rising.searchsorted(lows)
    total = int(counts.sum())
    if total > _MOST_PAIRS and len(keys) > 1:
        step = max(len(keys) // (total // _MOST_PAIRS + 1), 1)
        for start in range(0, len(keys), step):
            part = keys[start : start + step]
            kept = ((highs >= part.min()) & (lows <= part.max())).nonzero()[0]
            yield from _pairs_in_ranges(part, offset + start, truths[kept], lows[kept], highs[kept])
    elif total:
        places = (stops - counts.cumsum()).repeat(counts)
        places += np.arange(total)
        yield (order + offset).take(places), truths.repeat(counts)
