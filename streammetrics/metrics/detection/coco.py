"""`BoxCOCOMetrics`."""

from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np
from numpy import ndarray

from streammetrics._config.fields import configured, derived, option
from streammetrics._config.options import (
    FRACTION,
    POSITIVE,
    Check,
    Names,
    Numbers,
    integer_from,
    one_of,
    one_or_list,
)
from streammetrics._engine.host_calls import reads_state
from streammetrics._state.array_list import ArrayList
from streammetrics.metrics.base import Metric
from streammetrics.metrics.detection.areas import AREA_RANGES
from streammetrics.metrics.detection.batches import BOX_FORMATS, read_batch
from streammetrics.metrics.detection.curves import Curves
from streammetrics.metrics.detection.matching import Outcomes, Settings, match
from streammetrics.metrics.detection.packing import Packed

_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10).tolist()
"""Written as in pycocotools, since its rounding errors decide for an IoU such as exactly 0.9."""
_NAMED_THRESHOLDS = {"MaP@[IoU=50]": 0.5, "MaP@[IoU=75]": 0.75}
_ALL_AREAS = 0
_SIZES = list(enumerate(AREA_RANGES))[1:]
_MOST_WAITING = 1 << 14
"""How many boxes gather before they are matched. On fewer, most of the time is NumPy's overhead."""


def _rising(check: Check) -> Check:
    """One value or several, which become a sorted list without repeats."""
    values = one_or_list(check)
    return Check(values.expected, lambda x: sorted(set(np.ravel(values.convert(x)).tolist())))


_IOU = Check("a number above 0 and at most 1", lambda x: POSITIVE.convert(FRACTION.convert(x)))


@configured
class BoxCOCOMetrics(Metric):
    """COCO's average precision and recall for the boxes of an object detector.

    The numbers are those of pycocotools. In each image and class, the detections take turns in the
    order of falling score. Each takes the free true box with which it has the highest IoU
    (intersection over union), if that reaches a threshold; otherwise it is a false positive. The
    average precision of a class is the mean, over the 101 recalls r = 0, 0.01, ..., 1, of the
    highest precision at a recall of at least r. `MaP` is its mean over classes and thresholds.

    `y_true` and `y_pred` are each a list with a dict for each image, or one dict of padded arrays
    in which the label -1 marks padding. Both have `boxes`, and `labels` or `classes`. `y_pred` also
    has `scores` or `confidence`. `y_true` may have `iscrowd`, `area` and `image_id`. Tied scores
    are ranked by `image_id` if every image has one, and otherwise in the order of arrival.
    `sample_weight` holds 1 for each image that counts, and 0 for each that is left out.

    Args:
        bounding_box_format: `"xyxy"`, `"yxyx"`, `"xywh"` or `"center_xywh"`, in pixels.
        iou_thresholds: The thresholds to average over. By default 0.5, 0.55, ..., 0.95.
        max_detections: Limits on the detections of each image and class. Each gives a recall, and
            the largest applies to all other results.
        class_names: The name of each class id. With them, labels may also be names.

    Returns:
        A dict with `MaP`, `MaP@[IoU=50]`, `MaP@[IoU=75]`, `MaP@[area=...]` for `small`, `medium`
        and `large`, `Recall@[max_detections=...]` for each limit, and `Recall@[area=...]`. An entry
        is NaN if no true box counts towards it.

    Example:
        >>> truth = [{"boxes": [[0, 0, 10, 10]], "labels": [0]}]
        >>> found = [{"boxes": [[0, 0, 10, 6]], "labels": [0], "scores": [0.9]}]
        >>> result = BoxCOCOMetrics("xywh")(truth, found)
        >>> result["MaP"], result["MaP@[IoU=50]"], result["MaP@[area=large]"]
        (0.3, 1.0, nan)
    """

    direction = "max"
    result_range = (0.0, 1.0)

    bounding_box_format: Literal["xyxy", "yxyx", "xywh", "center_xywh"] = option(
        one_of(*BOX_FORMATS)
    )
    iou_thresholds: Numbers | None = option(_rising(_IOU), default=None, kw_only=True)
    max_detections: Sequence[int] = option(
        _rising(integer_from(1)), default=(1, 10, 100), kw_only=True
    )
    class_names: Names | None = attrs.field(default=None, kw_only=True)
    name: str = attrs.field(default="box_coco_metrics", kw_only=True)
    dtype: str | None = attrs.field(default=None, kw_only=True)

    def _declare(self) -> None:
        self._image_ids = self.add_list("image_ids")
        for name in Outcomes._fields:
            setattr(self, f"_{name}", self.add_list(name))
        for name in Packed._fields:
            setattr(self, f"_waiting_{name}", self.add_list(f"waiting_{name}"))

    @derived
    def _averaged_thresholds(self) -> list[float]:
        return _COCO_THRESHOLDS if self.iou_thresholds is None else list(self.iou_thresholds)

    @derived
    def _thresholds(self) -> list[float]:
        """Those that are averaged, and those that have a result of their own."""
        return sorted({*self._averaged_thresholds, *_NAMED_THRESHOLDS.values()})

    @derived
    def _settings_of_matching(self) -> Settings:
        return Settings(self._thresholds)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Take in a batch of images. A refused batch changes nothing.

        Args:
            y_true: The true `boxes` and `labels`, as a list with a dict for each image, or as one
                dict of padded arrays.
            y_pred: The detected `boxes`, `labels` and `scores`, in either of those forms.
            sample_weight: 1 for each image that counts, and 0 for each that is left out.
        """
        batch = read_batch(
            y_true, y_pred, sample_weight, self.bounding_box_format, self.class_names
        )
        waiting = self._waiting()
        for kept, rows in zip(waiting, Packed.of(batch), strict=True):
            kept.append(rows)
        if batch.image_ids is not None:
            self._image_ids.append(batch.image_ids)
        _, truths, detections, _ = waiting
        if len(truths) + len(detections) >= _MOST_WAITING:
            self._match_waiting()

    def _outcomes_of_waiting(self) -> Outcomes:
        batch = Packed(*(x.value for x in self._waiting())).unpacked()
        return match(batch, self._settings_of_matching, self.max_detections[-1])

    def _match_waiting(self) -> None:
        """Replace the waiting boxes by their outcomes, which take a few bytes each."""
        for kept, rows in zip(self._matched(), self._outcomes_of_waiting(), strict=True):
            kept.append(rows)
        for kept in self._waiting():
            kept.reset()

    def _merge(self, others: list[Any]) -> None:
        for other in others:
            # Tied scores go by arrival, so no matched image may get ahead of a waiting one.
            if len(other._matched()[0]):
                self._match_waiting()
            super()._merge([other])

    def result(self) -> dict[str, float]:
        """COCO's summary. Before any image has counted, every entry is 0."""
        curves, limit = self._curves(), self.max_detections[-1]
        precision = curves.average_precision(_ALL_AREAS)
        summary = {"MaP": self._mean(precision)}
        for key, threshold in _NAMED_THRESHOLDS.items():
            summary[key] = _mean_over_classes(precision[self._thresholds.index(threshold)])
        for area_range, size in _SIZES:
            summary[f"MaP@[area={size}]"] = self._mean(curves.average_precision(area_range))
        for most in self.max_detections:
            summary[f"Recall@[max_detections={most}]"] = self._mean(curves.recall(_ALL_AREAS, most))
        for area_range, size in _SIZES:
            summary[f"Recall@[area={size}]"] = self._mean(curves.recall(area_range, limit))
        has_images = len(self._matched()[0]) or len(self._waiting()[0])
        return summary if has_images else dict.fromkeys(summary, 0.0)

    @reads_state
    def per_class(self) -> ndarray:
        """The `MaP` of each class.

        Returns:
            An array by class id, with an entry for each of `class_names`, or else up to the highest
            id seen. It is NaN for a class without a true box.

        Example:
            >>> truth = {"boxes": [[0, 0, 10, 10]], "labels": [1]}
            >>> coco = BoxCOCOMetrics("xywh")
            >>> coco.update_state([truth], [{**truth, "scores": [0.9]}])
            >>> coco.per_class()
            array([nan,  1.])
        """
        curves = self._curves()
        values = np.full(len(self.class_names or range(curves.highest_id + 1)), np.nan)
        values[curves.classes] = self._mean_over_thresholds(curves.average_precision(_ALL_AREAS))
        return values

    def _matched(self) -> list[ArrayList]:
        """A list for each field of `Outcomes`. The first has a row for each image."""
        return [getattr(self, f"_{name}") for name in Outcomes._fields]

    def _waiting(self) -> list[ArrayList]:
        """A list for each field of `Packed`. The first has a row for each image."""
        return [getattr(self, f"_waiting_{name}") for name in Packed._fields]

    def _curves(self) -> Curves:
        pairs = zip(self._matched(), self._outcomes_of_waiting(), strict=True)
        outcomes = Outcomes(*(_joined(earlier, later) for earlier, later in pairs))
        has_ids = len(self._image_ids) == len(outcomes.detection_counts)
        return Curves(outcomes, self._image_ids.value if has_ids else None, len(self._thresholds))

    def _mean_over_thresholds(self, values: ndarray) -> ndarray:
        means: ndarray = values[np.isin(self._thresholds, self._averaged_thresholds)].mean(axis=0)
        return means

    def _mean(self, values: ndarray) -> float:
        return _mean_over_classes(self._mean_over_thresholds(values))


def _joined(earlier: ArrayList, later: ndarray) -> ndarray:
    """An empty part is left out, since it may not have the type and the shape of the rows."""
    if not len(earlier):
        return later
    return np.concatenate([earlier.value, later]) if len(later) else earlier.value


def _mean_over_classes(values: ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan
