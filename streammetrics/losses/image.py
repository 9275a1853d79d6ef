"""Losses on images."""

from __future__ import annotations

from streammetrics._config.fields import configured, option
from streammetrics._config.options import POSITIVE, Reduction, integer_from
from streammetrics._formulas.image import quality
from streammetrics.losses.base import FormulaLoss


@configured
class SSIM(FormulaLoss):
    """A loss for models that restore or generate images, which rewards matching local structure.

    The loss of an image is `1 - SSIM`, where SSIM is the structural similarity that
    `metrics.SSIM` defines. It is 0 for a perfect image and at most 2. A sample is a whole image,
    so there is one weight for each image.

    Args:
        max_val: The width of the pixels' range: 1 for [0, 1], 255 for [0, 255], 2 for [-1, 1].
        filter_size: The side of the Gaussian window, in pixels.
        filter_sigma: The standard deviation of the window, in pixels.
        k1: Keeps the comparison of means stable where both are near 0.
        k2: Keeps the comparison of variances stable where both images are flat.
        axis: Where the channels are: -1 for last, or 1 for first, as in PyTorch.

    Returns:
        The loss of the batch, combined as `reduction` says.

    Example:
        >>> import numpy as np
        >>> ramp = np.linspace(0, 1, 256).reshape(1, 16, 16, 1)
        >>> print(SSIM()(ramp, ramp / 2))
        0.3479
    """

    formula = quality.ssim_loss

    max_val: float = option(POSITIVE, default=1.0)
    filter_size: int = option(integer_from(2), default=11)
    filter_sigma: float = option(POSITIVE, default=1.5)
    k1: float = option(POSITIVE, default=0.01)
    k2: float = option(POSITIVE, default=0.03)
    reduction: Reduction | None = "sum_over_batch_size"
    name: str = "ssim_loss"
    dtype: str | None = None
    axis: int = option(quality.CHANNEL_AXIS, default=-1, kw_only=True)
