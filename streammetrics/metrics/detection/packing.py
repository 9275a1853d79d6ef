"""Batches as plain rows, which can wait in lists until there are enough to match at once."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics.metrics.detection.batches import Batch, Boxes


class Packed(NamedTuple):
    """A `Batch` without its image ids. Those of several batches can be joined field by field."""

    box_counts: ndarray
    """For each image, its number of true boxes and of detections."""
    truths: ndarray
    """For each true box its label, corners and area, its stated area, and 1 if it is a crowd."""
    detections: ndarray
    """For each detection its label, corners and area."""
    scores: ndarray

    @classmethod
    def of(cls, batch: Batch) -> Self:
        counts = np.empty((batch.size, 2), np.intp)
        counts[:, 0] = np.bincount(batch.truths.images, minlength=batch.size)
        counts[:, 1] = np.bincount(batch.detections.images, minlength=batch.size)
        truths = _rows(batch.truths, batch.stated_areas[None], batch.is_crowd[None])
        return cls(counts, truths, _rows(batch.detections), batch.scores)

    def unpacked(self) -> Batch:
        # A list without rows has lost the shape of its rows.
        counts, truths = self.box_counts.reshape(-1, 2), self.truths.reshape(-1, 8)
        return Batch(
            size=len(counts),
            image_ids=None,
            truths=_boxes(truths, counts[:, 0]),
            is_crowd=truths[:, 7] != 0,
            stated_areas=truths[:, 6],
            detections=_boxes(self.detections.reshape(-1, 6), counts[:, 1]),
            scores=self.scores,
        )


def _rows(boxes: Boxes, *further: ndarray) -> ndarray:
    return np.concatenate([boxes.labels[None], boxes.corners, boxes.areas[None], *further]).T


def _boxes(rows: ndarray, counts: ndarray) -> Boxes:
    columns = np.ascontiguousarray(rows[:, :6].T)
    images = np.arange(len(counts)).repeat(counts.astype(np.intp))
    return Boxes(images, columns[0].astype(np.int64), columns[1:5], columns[5])
