"""What the shape of a batch of images means, and what its pixels must be."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from streammetrics._backends import Array, Backend, Shape
from streammetrics._backends.base import Bounds
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Layout
from streammetrics._inputs.rules import ROUNDING, Rule
from streammetrics._inputs.spec import BatchSpec, spare_axis

# An axis this short holds channels, as in RGBA, and is not the side of an image.
_FEW_CHANNELS = 4
_SHAPES = (
    "Pass (images, height, width, channels), or (images, channels, height, width) with axis=1."
)


class ImageShape(NamedTuple):
    height: int
    width: int
    channels: int = 1
    is_channels_first: bool = False
    is_one_image: bool = False
    """Whether it lacks the batch axis."""


def image_shape(settings: Mapping[str, Any], spec: BatchSpec) -> ImageShape:
    """`settings` holds the `axis`, and may hold the `channels` that earlier batches had."""
    y, p = spec.y.shape, spec.p.shape
    shorter, longer = sorted((y, p), key=len)
    found = _read(longer, settings["axis"] == 1, settings.get("channels", 0))
    if y != p and (spare_axis(longer, shorter) is None or found.channels != 1):
        raise InputError(
            f"y_true and y_pred must have the same shape; received {y} and {p}",
            "They may differ only by a channel axis of length 1.",
        )
    return found


def _read(shape: Shape, is_channels_first: bool, known_channels: int) -> ImageShape:
    if len(shape) == 2:
        return ImageShape(shape[0], shape[1], is_one_image=True)
    if len(shape) not in (3, 4):
        raise InputError(f"y_true and y_pred must hold images; received shape {shape}", _SHAPES)
    first, middle, last = shape[-3:]
    as_last = ImageShape(first, middle, last, False, len(shape) == 3)
    as_first = ImageShape(middle, last, first, True, len(shape) == 3)
    if len(shape) == 4:
        return as_first if is_channels_first or first <= _FEW_CHANNELS < last else as_last
    if not is_channels_first and (last <= _FEW_CHANNELS or last == known_channels):
        return as_last
    if first == known_channels or (is_channels_first and first == 1):
        return as_first
    if is_channels_first:
        raise InputError(
            f"with axis=1, images need a batch axis and a channel axis; received shape {shape}",
            "Add the axis that is missing. Grey images need no channel axis if axis is left out.",
        )
    return ImageShape(middle, last)


def image_layout(layout: Layout, settings: Mapping[str, Any], spec: BatchSpec) -> Layout:
    """The layout gives a single image the batch axis that it lacks."""
    is_one_image = not spec.is_empty and image_shape(settings, spec).is_one_image
    return layout._replace(is_one_item=is_one_image)


def _true_pixels(xp: Backend, y: Array, p: Array) -> Array:
    """A rule on `y_true` itself would take them for labels, and give advice about labels."""
    return y


def pixel_rules(settings: Mapping[str, Any], spec: BatchSpec) -> list[Rule]:
    """Only true pixels have bounds, since a model's output may overshoot."""
    image_shape(settings, spec)
    high = settings["max_val"]
    bounds = Bounds(-high * (0.5 + ROUNDING), high * (1 + ROUNDING), allows_nan=True)
    expected = "lie in [-max_val / 2, max_val]"  # `torch.compile` cannot format a symbolic number.
    fix = "Set max_val to the width of the pixels' range: 255 for [0, 255], or 2 for [-1, 1]."
    return [Rule("y_true", expected, fix, bounds, _true_pixels)]


def window_rules(settings: Mapping[str, Any], spec: BatchSpec) -> list[Rule]:
    """As `pixel_rules`, for images that must hold a window even at the coarsest scale."""
    image, shape = image_shape(settings, spec), spec.p.shape
    if image.is_channels_first and settings["axis"] != 1:
        problem = f"images must have their channels last; received shape {shape}"
        raise InputError(problem, "If the channels lie along axis 1, pass axis=1.")
    size, halvings = settings["filter_size"], len(settings.get("power_factors", [1])) - 1
    least = (size - 1) * 2**halvings + 1
    if min(image.height, image.width) < least:
        fewer_scales = " or fewer power_factors" if halvings else ""
        raise InputError(
            f"images must be at least {least} x {least} pixels; "
            f"received {image.height} x {image.width}, in shape {shape}",
            f"Check axis, or pass a smaller filter_size{fewer_scales}.",
        )
    return pixel_rules(settings, spec)
