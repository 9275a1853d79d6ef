"""Reading a batch of images into checked, flat arrays with an entry for each box."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends.numpy_types import widened
from streammetrics._config.options import Names
from streammetrics._inputs.convert import as_numpy
from streammetrics._inputs.errors import InputError

Shape = tuple[int, ...]

BOX_FORMATS = ("xyxy", "yxyx", "xywh", "center_xywh")
_PADDING = -1
_MOST_CLASSES = 1 << 20
_LARGEST_COORDINATE = 1e150  # Areas of such boxes still fit in a float64.
_LAYOUTS = (
    "Pass a list with a dict for each image, or one dict of padded arrays whose first axis counts "
    "the images."
)


class Boxes(NamedTuple):
    """The boxes of all images of a batch, in the order in which they were given."""

    images: ndarray
    """The position of each box's image in the batch."""
    labels: ndarray
    corners: ndarray
    """Four rows: left, top, right and bottom."""
    areas: ndarray


class Batch(NamedTuple):
    """What a call to `update_state` holds, without padding and without the images of weight 0."""

    size: int
    image_ids: ndarray | None
    truths: Boxes
    is_crowd: ndarray
    stated_areas: ndarray
    """The areas that decide whether a truth is small, medium or large."""
    detections: Boxes
    scores: ndarray


def read_batch(
    y_true: Any, y_pred: Any, weights: Any, box_format: str, class_names: Names | None
) -> Batch:
    size = _count_images(y_true, "y_true")
    if (predicted := _count_images(y_pred, "y_pred")) != size:
        raise InputError(
            f"y_true and y_pred must hold as many images; received {size} and {predicted}",
            "An image without boxes needs an entry with empty arrays.",
        )
    kept = range(size) if weights is None else _counted_images(weights, size)
    truth = _Reader(y_true, "y_true", size, kept, class_names)
    prediction = _Reader(y_pred, "y_pred", size, kept, class_names)
    truths, detections = truth.boxes(box_format), prediction.boxes(box_format)
    return Batch(
        size=len(kept),
        image_ids=truth.image_ids(),
        truths=truths,
        is_crowd=truth.is_crowd(),
        stated_areas=truth.stated_areas(truths.areas),
        detections=detections,
        scores=prediction.scores(),
    )


def _count_images(batch: Any, argument: str) -> int:
    if isinstance(batch, Mapping):
        if not _has_items(batch.get("boxes")):
            problem = f"{argument} must have an array of 'boxes'; received keys {list(batch)!r:.80}"
            raise InputError(problem, _LAYOUTS)
        return len(batch["boxes"])
    if not _has_items(batch) or not all(issubclass(x, Mapping) for x in set(map(type, batch))):
        raise InputError(f"{argument} must hold dicts of boxes; received {batch!r:.80}", _LAYOUTS)
    return len(batch)


def _counted_images(sample_weight: Any, size: int) -> Sequence[int]:
    """The positions of the images of weight 1."""
    if hasattr(sample_weight, "filled"):  # A NumPy mask means weight 0.
        sample_weight = sample_weight.filled(0)
    weights = widened(as_numpy(sample_weight, "sample_weight"))
    if weights.shape not in ((), (size,), (size, 1)):
        raise InputError(
            f"sample_weight must hold one weight for each of the {size} images; "
            f"received shape {weights.shape}"
        )
    weights = np.broadcast_to(weights.ravel(), (size,))
    if (is_other := (weights != 0) & (weights != 1)).any():
        raise InputError(
            f"sample_weight must hold only 0 and 1; received {weights[is_other][0].item()!r}",
            "An image either counts or is left out: COCO's metrics define no other weights.",
        )
    return weights.nonzero()[0].tolist()


class _Reader:
    """Reads the entries of `y_true` or of `y_pred`, in either layout, for the kept images."""

    def __init__(
        self,
        batch: Any,
        argument: str,
        size: int,
        kept: Sequence[int],
        class_names: Names | None,
    ) -> None:
        self._batch, self._argument, self._size, self._kept = batch, argument, size, kept
        self._is_one_dict = isinstance(batch, Mapping)
        self._lengths: list[int] = []
        """How many boxes each image has, with its padding."""
        self._is_real: ndarray | None = None
        """Which boxes are not padding; None if all."""

        labels = self._joined(self._required("labels", "classes"), "labels")
        self._images = np.arange(len(kept)).repeat(np.array(self._lengths, np.intp))
        self._labels = self._class_ids(labels, class_names)

    def _class_ids(self, labels: ndarray, class_names: Names | None) -> ndarray:
        if labels.dtype.kind == "U":
            ids = {name: position for position, name in enumerate(class_names or ())}
            found = np.array([ids.get(name, _PADDING) for name in labels.tolist()], np.int64)
            rule, fix = ("be among class_names", "") if class_names else ("be class ids", "text")
            self._require(found != _PADDING, labels, "labels", rule, fix)
            return found
        if labels.dtype.kind == "f":
            self._require(labels == np.floor(labels), labels, "labels", "be whole numbers")
        lowest, limit = labels.min(initial=0), len(class_names or range(_MOST_CLASSES))
        if lowest < _PADDING or labels.max(initial=0) >= limit:
            fix = "Number the classes from 0, and give padding the label -1."
            fix += " class_names needs a name for each id." if class_names else ""
            is_valid = (labels >= _PADDING) & (labels < limit)
            self._require(is_valid, labels, "labels", f"be class ids from 0 to {limit - 1}", fix)
        if lowest == _PADDING:
            self._is_real = labels != _PADDING
            labels, self._images = labels[self._is_real], self._images[self._is_real]
        return labels.astype(np.int64, copy=False)

    def boxes(self, box_format: str) -> Boxes:
        """The arithmetic is that of pycocotools on `xywh` in float64, so that IoUs are equal."""
        given = self._numbers(self._required("boxes"), "boxes", (4,))
        # Swapping x and y changes no area and no overlap, so `yxyx` is read as `xyxy`.
        corners = given.T.astype(np.float64, order="C")
        if not np.abs(corners).max(initial=0) < _LARGEST_COORDINATE:
            is_finite = (np.abs(corners) < _LARGEST_COORDINATE).all(axis=0)
            self._require(is_finite, given, "boxes", "be finite", "Give padding the label -1.")
        starts, sides = corners[:2], corners[2:]
        if box_format in ("xyxy", "yxyx"):
            sides -= starts
        elif box_format == "center_xywh":
            starts -= sides / 2
        if sides.min(initial=0) < 0:
            fix = f"Check that they are in the format {box_format!r}, and padding has the label -1."
            self._require((sides >= 0).all(axis=0), given, "boxes", "have no negative size", fix)
        areas = sides[0] * sides[1]
        sides += starts
        return Boxes(self._images, self._labels, corners, areas)

    def scores(self) -> ndarray:
        scores = self._numbers(self._required("scores", "confidence"), "scores")
        scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
        self._require(scores == scores, scores, "scores", "not be NaN")
        return scores

    def is_crowd(self) -> ndarray:
        flags = self._optional("iscrowd", np.zeros(len(self._labels), bool))
        is_crowd = flags.astype(bool)
        self._require(flags == is_crowd, flags, "iscrowd", "hold only 0 and 1")
        return is_crowd

    def stated_areas(self, box_areas: ndarray) -> ndarray:
        areas = self._optional("area", box_areas)
        self._require(areas >= 0, areas, "area", "be at least 0")
        return areas

    def image_ids(self) -> ndarray | None:
        """None unless every image has one."""
        entries = self._entries("image_id")
        if not len(entries) or _lacks_any(entries):
            return None
        name = f"{self._argument}['image_id']"
        ids = as_numpy(entries, name)
        if ids.size != len(entries):
            raise InputError(f"{name} must hold one id for each image; received shape {ids.shape}")
        return ids.ravel()

    def _entries(self, key: str) -> Any:
        """What each kept image has under this key, or None where it has nothing."""
        if not self._is_one_dict:
            batch = self._batch
            return [batch[image].get(key) for image in self._kept]
        entries = self._batch.get(key)
        if entries is None:
            return [None] * len(self._kept)
        if not isinstance(entries, ndarray | list | tuple):
            entries = widened(as_numpy(entries, f"{self._argument}[{key!r}]"))
        if not _has_items(entries) or len(entries) != self._size:
            raise InputError(
                f"{self._argument}[{key!r}] must have an entry for each of the {self._size} "
                f"images; received {entries!r:.80}",
                _LAYOUTS,
            )
        if len(self._kept) == self._size:
            return entries if _is_rectangular(entries) else list(entries)
        return entries[self._kept] if _is_rectangular(entries) else [entries[i] for i in self._kept]

    def _required(self, *keys: str) -> Any:
        """The entries under the first of these keys that every image has."""
        for key in keys:
            if not _lacks_any(entries := self._entries(key)):
                return entries
        wanted = " or ".join(map(repr, keys))
        raise InputError(
            f"{self._argument} must have {wanted} for every image",
            "The truth comes first. An image without boxes needs empty arrays.",
        )

    def _optional(self, key: str, defaults: ndarray) -> ndarray:
        """A number for each box, which is the default if its image lacks this key."""
        entries = self._entries(key)
        if not _lacks_any(entries):
            return self._numbers(entries, key)
        is_given = [entry is not None for entry in entries]
        if not any(is_given):
            return defaults
        lengths = zip(entries, self._lengths, strict=True)
        values = self._numbers([np.zeros(n) if x is None else x for x, n in lengths], key)
        return np.where(np.take(is_given, self._images), values, defaults)

    def _numbers(self, entries: Any, key: str, row_shape: Shape = ()) -> ndarray:
        """A row of numbers for each box that is not padding."""
        values = self._joined(entries, key, row_shape)
        if values.dtype.kind == "U":
            raise InputError(f"{self._argument}[{key!r}] must hold numbers; received text")
        return values if self._is_real is None else values.compress(self._is_real, axis=0)

    def _joined(self, entries: Any, key: str, row_shape: Shape = ()) -> ndarray:
        """The rows of all images in one array, with their padding."""
        name = f"{self._argument}[{key!r}]"
        if _is_rectangular(entries):
            entries = _plain(entries, name)
            self._require_shapes([entries.shape[1:]] * len(entries), key, row_shape)
            return entries.reshape(-1, *row_shape)  # type: ignore[no-any-return]
        arrays = [x if type(x) is ndarray else _plain(x, name) for x in entries]
        self._require_shapes([array.shape for array in arrays], key, row_shape)
        # Empty arrays are left out, since `[]` has neither the type nor the shape of the others.
        filled = list(itertools.compress(arrays, self._lengths))
        return _plain(np.concatenate(filled), name) if filled else np.empty((0, *row_shape), "f4")

    def _require_shapes(self, shapes: list[Shape], key: str, row_shape: Shape) -> None:
        """The labels say how many boxes each image has, and all other entries must agree."""
        if key == "labels":
            self._lengths = [shape[0] if shape else 0 for shape in shapes]
        wanted = list(zip(self._lengths, *map(itertools.repeat, row_shape), strict=False))
        if shapes == wanted:
            return
        for image, shape, right in zip(self._kept, shapes, wanted, strict=True):
            if shape != right and not right[:1] == shape[:1] == (0,):
                rule = "one axis" if key == "labels" else f"shape {right}, to match its labels"
                raise InputError(
                    f"{self._argument}[{key!r}] of image {image} must have {rule}; "
                    f"received shape {shape}",
                    _LAYOUTS,
                )

    def _require(
        self, is_valid: ndarray | np.bool, values: ndarray, key: str, rule: str, fix: str = ""
    ) -> None:
        if not is_valid.all():
            first = is_valid.argmin()
            raise InputError(
                f"{self._argument}[{key!r}] must {rule}; received {values[first].tolist()!r} "
                f"in image {self._kept[self._images[first]]}",
                fix,
            )


def _has_items(values: Any) -> bool:
    return isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0


def _is_rectangular(entries: Any) -> bool:
    """Whether the entries of all images are one rectangular array."""
    return isinstance(entries, ndarray) and entries.dtype != object


def _lacks_any(entries: Any) -> bool:
    return not _is_rectangular(entries) and type(None) in map(type, entries)


def _plain(values: Any, name: str) -> ndarray:
    if type(values) is not ndarray and isinstance(values, ndarray) and np.ma.is_masked(values):
        raise InputError(f"{name} must not be masked", "Give padding the label -1 instead.")
    return widened(as_numpy(values, name))
