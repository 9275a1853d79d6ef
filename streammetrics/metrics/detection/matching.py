"""Matching the detections of a batch to its true boxes, as COCO does.

COCO repeats its matching for each range of area and each IoU threshold. Here each such setting is
one bit of an integer, so that a single pass over the boxes serves them all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics.metrics.detection.areas import AREA_RANGES, IS_IN_RANGE, NO_RANGE, bands_of
from streammetrics.metrics.detection.batches import Batch
from streammetrics.metrics.detection.nearby import nearby_pairs
from streammetrics.metrics.detection.ordering import best_first

_WORD_BITS = 64
_EVERY_BIT = (1 << _WORD_BITS) - 1


class Settings:
    """The bit that stands for each pair of an IoU threshold and a range of area.

    A set of settings is a row of 64-bit words. One word holds up to 16 thresholds.

    Attributes:
        thresholds: The IoU thresholds, in rising order.
        reached: The settings that an IoU passes, by the number of thresholds that it reaches.
        counting: The settings whose range holds a box, by the band of its area.
    """

    def __init__(self, thresholds: Sequence[float]) -> None:
        # Rounding may leave the IoU of equal boxes just below 1, which COCO allows for.
        self.thresholds = np.minimum(thresholds, 1 - 1e-10)
        is_reached = np.tri(len(thresholds) + 1, len(thresholds), -1, bool)
        self.reached = _packed(is_reached.repeat(len(AREA_RANGES), axis=1))
        self.counting = _packed(np.tile(IS_IN_RANGE.T, len(thresholds)))

    @staticmethod
    def has(sets: ndarray, threshold: int, area_range: int) -> ndarray:
        """Whether each set holds the setting of this threshold and range, both given by index."""
        word, bit = divmod(threshold * len(AREA_RANGES) + area_range, _WORD_BITS)
        found: ndarray = sets[:, word] & np.uint64(1 << bit) != 0
        return found


def _packed(flags: ndarray) -> ndarray:
    whole_words = np.pad(flags, ((0, 0), (0, -flags.shape[1] % _WORD_BITS)))
    packed = np.packbits(whole_words, axis=1, bitorder="little")
    return np.ascontiguousarray(packed).view("<u8").astype(np.uint64)


class Outcomes(NamedTuple):
    """All that the metrics need to know of some images. Those of several batches can be joined."""

    # An entry for each image.
    detection_counts: ndarray
    # An entry for each true box. A crowd's band is `NO_RANGE`.
    truth_labels: ndarray
    truth_bands: ndarray
    # An entry for each detection within the limit, image by image.
    labels: ndarray
    scores: ndarray
    bands: ndarray
    """The band of its area, or `MATCHED` if it has a true box in any setting."""
    # An entry for each detection whose band is `MATCHED`. These are few.
    ranks: ndarray
    """How many detections of its image and class come before it."""
    hits: ndarray
    """The settings in which it is a true positive."""
    counted: ndarray
    """The settings in which it is a true or a false positive. The others ignore it."""


MATCHED = NO_RANGE + 1


class _Pairs(NamedTuple):
    """Detections and true boxes, by index, with their IoU."""

    detections: ndarray
    truths: ndarray
    ious: ndarray


def match(batch: Batch, settings: Settings, limit: int) -> Outcomes:
    """Match the `limit` best detections of each image and class."""
    truths, detections = batch.truths, batch.detections
    classes = 1 + int(max(truths.labels.max(initial=0), detections.labels.max(initial=0)))
    groups = detections.images * classes + detections.labels
    order = best_first(groups, batch.scores)
    groups = groups[order]
    if (is_surplus := groups[limit:] == groups[:-limit]).any():
        is_kept = np.concatenate([np.ones(limit, bool), ~is_surplus])
        order, groups = order[is_kept], groups[is_kept]

    truth_bands = bands_of(batch.stated_areas)
    truth_bands[batch.is_crowd] = NO_RANGE
    matcher = _Matcher(settings, truth_bands, batch.is_crowd, len(order))
    truth_groups = truths.images * classes + truths.labels
    corners, lowest_iou = detections.corners, settings.thresholds[0]
    centres = (corners[0] + corners[2]).take(order) / 2
    for ranked, truth in nearby_pairs(groups, centres, truth_groups, truths.corners, lowest_iou):
        matcher.take(_candidates(batch, order, ranked, truth, lowest_iou))

    matched = np.flatnonzero(matcher.taken.any(axis=1))
    taken, hits = matcher.taken.take(matched, axis=0), matcher.hits.take(matched, axis=0)
    bands = bands_of(detections.areas)[order]
    # A detection without a true box is a false positive only in the ranges that hold its own area.
    counted = hits | (settings.counting.take(bands[matched], axis=0) & ~taken)
    bands[matched] = MATCHED
    label_type = np.min_scalar_type(classes - 1)
    return Outcomes(
        detection_counts=np.bincount(detections.images[order], minlength=batch.size),
        truth_labels=truths.labels.astype(label_type),
        truth_bands=truth_bands,
        labels=detections.labels[order].astype(label_type),
        scores=batch.scores[order],
        bands=bands,
        ranks=(matched - groups.searchsorted(groups[matched])).astype(np.min_scalar_type(limit)),
        hits=hits,
        counted=counted,
    )


def _candidates(
    batch: Batch, order: ndarray, ranked: ndarray, truths: ndarray, lowest_iou: float
) -> _Pairs:
    """The pairs that reach the lowest threshold, in the order in which they may claim a match.

    `ranked` holds places in `order`. The best detection comes first, and it prefers the truth with
    the highest IoU, or the later one of two that are equal.
    """
    found, true = batch.detections, batch.truths
    rows = order.take(ranked)
    # In most pairs one box lies above the other, which is cheaper to see than their IoU.
    near = (
        (found.corners[1].take(rows) < true.corners[3].take(truths))
        & (found.corners[3].take(rows) > true.corners[1].take(truths))
    ).nonzero()[0]
    rows, truths = rows.take(near), truths.take(near)

    first, second = found.corners.take(rows, axis=1), true.corners.take(truths, axis=1)
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    shared, areas = np.maximum(sides[0], 0) * sides[1], found.areas[rows]
    # A crowd holds many objects, so only the share of the detection that lies inside it matters.
    unions = np.where(batch.is_crowd[truths], areas, areas + true.areas[truths] - shared)
    ious = shared / np.maximum(unions, 1e-300)

    kept = (ious >= lowest_iou).nonzero()[0][::-1]
    ranked, ious = ranked[near[kept]], ious[kept]
    turns = best_first(ranked, ious)
    return _Pairs(ranked[turns], truths[kept[turns]], ious[turns])


class _Matcher:
    """Gives each detection in turn the best true box that is still free, in every setting.

    Attributes:
        taken: For each detection, the settings in which it has taken a true box.
        hits: Those of them in which that box counts: it is no crowd, and lies in the range of area.
    """

    def __init__(
        self, settings: Settings, truth_bands: ndarray, is_crowd: ndarray, detections: int
    ) -> None:
        self._settings = settings
        self._counting = settings.counting.take(truth_bands, axis=0)
        self._is_crowd = is_crowd
        self._free = np.full(self._counting.shape, _EVERY_BIT, np.uint64)
        self.taken = np.zeros((detections, self._counting.shape[1]), np.uint64)
        self.hits = np.zeros_like(self.taken)

    def take(self, pairs: _Pairs) -> None:
        """Let the detections of these pairs choose. They must not be in any later pairs."""
        detections, truths = pairs.detections, pairs.truths
        levels = self._settings.thresholds.searchsorted(pairs.ious, "right")
        has_choice = np.bincount(detections)[detections] > 1
        if has_choice.any():
            # What a detection with a choice does affects all the candidates of its true boxes.
            is_entangled = np.bincount(truths, has_choice)[truths] > 0
            rows, others = is_entangled.nonzero()[0], (~is_entangled).nonzero()[0]
            self._take_in_turns(detections[rows], truths[rows], levels[rows], has_choice[rows])
            detections, truths, levels = detections[others], truths[others], levels[others]
        if len(truths):
            self._take_at_once(detections, truths, levels)

    def _take_at_once(self, detections: ndarray, truths: ndarray, levels: ndarray) -> None:
        """For detections that have one candidate each. `levels` counts the thresholds reached.

        Such a detection gets its box at the thresholds that no earlier detection reached with it.
        """
        reached = self._settings.reached
        order = truths.argsort(kind="stable")
        detections, truths, levels = detections[order], truths[order], levels[order]
        # Raising each box above the one before it lets one running maximum serve all boxes.
        floors = truths * len(reached)
        highest = np.maximum.accumulate(floors + levels)
        earlier = np.zeros_like(levels)
        np.maximum(highest[:-1] - floors[1:], 0, out=earlier[1:])
        can_be_taken = ~self._is_crowd[truths]
        won = reached.take(levels, axis=0) ^ reached.take(
            np.minimum(earlier * can_be_taken, levels), axis=0
        )
        won &= self._free.take(truths, axis=0)
        self.taken[detections] = won
        self.hits[detections] = won & self._counting.take(truths, axis=0)
        for word in range(won.shape[1]):  # Each bit is won once, so subtracting clears it.
            np.subtract.at(self._free[:, word], truths, won[:, word] * can_be_taken)

    def _take_in_turns(
        self, detections: ndarray, truths: ndarray, levels: ndarray, has_choice: ndarray
    ) -> None:
        wanted = self._settings.reached.take(levels, axis=0)
        # A detection with several candidates goes through them twice: first in the settings in
        # which they count, and then in the others.
        twice = has_choice.nonzero()[0]
        fallbacks = wanted[twice] & ~self._counting[truths[twice]]
        wanted[twice] ^= fallbacks
        rows = np.concatenate([np.arange(len(truths)), twice])
        turns = detections[rows].argsort(kind="stable")
        detections, truths = detections[rows[turns]], truths[rows[turns]]
        wanted = np.concatenate([wanted, fallbacks]).take(turns, axis=0)
        for word in range(wanted.shape[1]):
            won = _claims(detections, truths, wanted[:, word], self._free[:, word], self._is_crowd)
            # A detection wins each bit at most once, so adding is the same as `or`, and faster.
            np.add.at(self.taken[:, word], detections, won)
            np.add.at(self.hits[:, word], detections, won & self._counting[:, word][truths])


def _claims(
    detections: ndarray, truths: ndarray, wanted: ndarray, free: ndarray, is_crowd: ndarray
) -> ndarray:
    """The wanted settings in which each pair finds both of its boxes free. Updates `free`.

    Each choice depends on the earlier ones, so this is a plain loop. Few pairs get this far.
    """
    boxes = truths.tolist()
    left = dict(zip(boxes, free[truths].tolist(), strict=True))
    won, current, unmatched = [], -1, _EVERY_BIT
    for detection, truth, bits, stays_free in zip(
        detections.tolist(), boxes, wanted.tolist(), is_crowd[truths].tolist(), strict=True
    ):
        if detection != current:
            current, unmatched = detection, _EVERY_BIT
        if bits := bits & left[truth] & unmatched:
            unmatched ^= bits
            if not stays_free:
                left[truth] ^= bits
        won.append(bits)
    free[list(left)] = np.fromiter(left.values(), np.uint64, len(left))
    return np.fromiter(won, np.uint64, len(won))
