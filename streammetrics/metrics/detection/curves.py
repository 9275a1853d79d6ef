"""Average precision and recall of each class, from the outcomes of matching."""

import numpy as np
from numpy import ndarray

from streammetrics.metrics.detection.areas import IS_IN_RANGE
from streammetrics.metrics.detection.matching import MATCHED, Outcomes, Settings
from streammetrics.metrics.detection.ordering import best_first

_RECALL_POINTS = np.linspace(0, 1, 101)
"""Some are a rounding error away from a hundredth, and published numbers depend on that."""


class Curves:
    """The precision-recall curves of all classes that have a true box.

    A curve changes its recall only at a hit, so it is read only there. Of the many detections that
    matched nothing, it is enough to know how many come before each hit.

    Attributes:
        classes: The class ids, in rising order. Each result has a column for each, which is NaN
            if the class has no true box in the range of area.
        highest_id: The highest class id of a true box or a detection, or -1 if there is none.
    """

    def __init__(self, outcomes: Outcomes, image_ids: ndarray | None, thresholds: int) -> None:
        self._thresholds = thresholds
        self.classes, truth_classes = np.unique(outcomes.truth_labels, return_inverse=True)
        self._truths = [
            np.bincount(truth_classes[is_in[outcomes.truth_bands]], minlength=len(self.classes))
            for is_in in IS_IN_RANGE
        ]

        order = _ranking(outcomes, image_ids)
        self._bands = outcomes.bands[order]
        # The places in the ranking of the matched detections, and of each class's first detection.
        self._places = (self._bands == MATCHED).nonzero()[0]
        labels = outcomes.labels[order]
        self._class_starts = labels.searchsorted(self.classes)
        self.highest_id = max([-1, *self.classes[-1:].tolist(), *labels[-1:].tolist()])
        self._class_of = self._class_starts.searchsorted(self._places, "right") - 1

        # Only matched detections have ranks and hits, so the nth of them has the nth of each.
        rows = (outcomes.bands == MATCHED).cumsum(dtype=np.int32)[order[self._places]] - 1
        self._ranks = outcomes.ranks[rows]
        self._hits, self._counted = outcomes.hits[rows], outcomes.counted[rows]

    def recall(self, area_range: int, limit: int) -> ndarray:
        """A row for each threshold, from the `limit` best detections of each image and class."""
        is_kept = self._ranks < limit
        hits, class_of = self._hits[is_kept], self._class_of[is_kept]
        starts = class_of.searchsorted(np.arange(len(self.classes) + 1))
        found = [
            np.diff(Settings.has(hits, threshold, area_range).nonzero()[0].searchsorted(starts))
            for threshold in range(self._thresholds)
        ]
        truths = self._truths[area_range]
        return np.where(truths, np.array(found) / np.maximum(truths, 1), np.nan)

    def average_precision(self, area_range: int) -> ndarray:
        """A row for each threshold."""
        truths = self._truths[area_range]
        first_truths, points = truths.cumsum() - truths, _points_gained(truths)
        misses = self._misses_before(area_range)
        starts = self._places.searchsorted(self._class_starts)
        sums = np.empty((self._thresholds, len(self.classes)))
        for threshold in range(self._thresholds):
            # `counted` and `hits` index the matched detections, and `places` indexes `counted`.
            counted = Settings.has(self._counted, threshold, area_range).nonzero()[0]
            places = Settings.has(self._hits, threshold, area_range)[counted].nonzero()[0]
            hits = counted[places]
            class_of = self._class_of[hits]
            earlier_hits = np.arange(len(hits)) - hits.searchsorted(starts)[class_of]
            earlier = places - counted.searchsorted(starts)[class_of] + misses[hits]
            precisions = _best_from_here_on((earlier_hits + 1) / (earlier + 1), class_of)
            precisions *= points[first_truths[class_of] + earlier_hits]
            sums[threshold] = np.bincount(class_of, precisions, len(self.classes))
        return np.where(truths, sums / len(_RECALL_POINTS), np.nan)

    def _misses_before(self, area_range: int) -> ndarray:
        """For each matched detection, the unmatched ones of its class that count and precede it."""
        bands = IS_IN_RANGE[area_range].nonzero()[0].tolist()
        totals = np.zeros(len(self._bands) + 1, np.int32)
        np.cumsum((self._bands >= bands[0]) & (self._bands <= bands[-1]), out=totals[1:])
        misses: ndarray = totals[self._places] - totals[self._class_starts][self._class_of]
        return misses


def _ranking(outcomes: Outcomes, image_ids: ndarray | None) -> ndarray:
    """The order of the detections by class, then by falling score, then by image."""
    if image_ids is None or (image_ids[:-1] <= image_ids[1:]).all():
        return best_first(outcomes.labels, outcomes.scores)
    # The rows of each image lie together, so whole runs of rows move into the order of the ids.
    images = image_ids.argsort(kind="stable")
    counts = outcomes.detection_counts[images]
    rows: ndarray = (outcomes.detection_counts.cumsum()[images] - counts.cumsum()).repeat(counts)
    rows += np.arange(len(rows))
    order: ndarray = rows[best_first(outcomes.labels[rows], outcomes.scores[rows])]
    return order


def _points_gained(truths: ndarray) -> ndarray:
    """How many recall points a class reaches with its first hit, its second, and so on.

    The classes follow one another, each with as many entries as it has true boxes.
    """
    hits = np.arange(1, truths.sum() + 1) - (truths.cumsum() - truths).repeat(truths)
    reached = _RECALL_POINTS.searchsorted(hits / truths.repeat(truths), "right")
    gained: ndarray = np.where(hits == 1, reached, np.diff(reached, prepend=0))
    return gained


def _best_from_here_on(precisions: ndarray, class_of: ndarray) -> ndarray:
    """Replace each precision by the highest one that its class has at that recall or beyond."""
    # Lowering each class below the one before it lets one running maximum serve all classes.
    best: ndarray = np.maximum.accumulate((precisions - class_of)[::-1])[::-1] + class_of
    return best
