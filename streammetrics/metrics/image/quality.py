"""Metrics that compare each image with the true one, and average over images."""

from __future__ import annotations

from streammetrics._config.fields import configured, option
from streammetrics._config.options import NOT_NEGATIVE, POSITIVE, Numbers, integer_from, list_of
from streammetrics._engine.recipe import Recipe
from streammetrics._formulas.image import quality
from streammetrics._formulas.image.inputs import image_shape
from streammetrics._inputs.schema import ROWS, Schema
from streammetrics._inputs.spec import BatchSpec
from streammetrics.metrics.means import MeanOfFormula, mean_recipe


@configured
class _MeanOverImages(MeanOfFormula):
    """It remembers the number of channels, to recognize a last image that lost its batch axis."""

    direction = "max"

    axis: int = option(quality.CHANNEL_AXIS, default=-1, kw_only=True)

    def _recipe(self, spec: BatchSpec, settled: Schema) -> Recipe:
        settings = self._settings | {"channels": settled.width}
        channels = image_shape(settings, spec).channels
        schema = Schema(ROWS, channels) if channels > 1 else Schema()
        return mean_recipe(self.formula.bind(settings, spec), schema)


@configured
class PSNR(_MeanOverImages):
    """The peak signal-to-noise ratio, which tells in decibels how small an image's errors are.

    The PSNR of an image is `10 * log10(max_val ** 2 / mse)`, where `mse` is the mean squared error
    over all its pixels and channels. It is infinite for a perfect image. Images have the shape
    `(images, height, width, channels)`, and grey ones need no channel axis.

    Args:
        max_val: The width of the pixels' range: 1 for [0, 1], 255 for [0, 255], 2 for [-1, 1].
        axis: Where the channels are: -1 for last, or 1 for first, as in PyTorch.

    Returns:
        The mean over images, weighted by one `sample_weight` for each image.

    Example:
        >>> import numpy as np
        >>> PSNR()(np.zeros((2, 8, 8, 3)), np.full((2, 8, 8, 3), 0.1))
        20.0
    """

    formula = quality.psnr

    max_val: float = option(POSITIVE, default=1.0)
    name: str = "psnr"
    dtype: str | None = None


@configured
class SSIM(_MeanOverImages):
    """The structural similarity, which compares images by local brightness, contrast and pattern.

    A Gaussian window gives the means `m`, the variances `v` and the covariance `cov` of the true
    and the predicted pixels. With `c1 = (k1 * max_val) ** 2` and `c2 = (k2 * max_val) ** 2`, the
    similarity under the window is

        (2 * m_true * m_pred + c1) / (m_true ** 2 + m_pred ** 2 + c1)
        * (2 * cov + c2) / (v_true + v_pred + c2)

    The SSIM of an image is the mean over its channels and over all windows that lie inside it.
    Images have the shape `(images, height, width, channels)`, and grey ones need no channel axis.

    Args:
        max_val: The width of the pixels' range: 1 for [0, 1], 255 for [0, 255], 2 for [-1, 1].
        filter_size: The side of the Gaussian window, in pixels.
        filter_sigma: The standard deviation of the window, in pixels.
        k1: Keeps the comparison of means stable where both are near 0.
        k2: Keeps the comparison of variances stable where both images are flat.
        axis: Where the channels are: -1 for last, or 1 for first, as in PyTorch.

    Returns:
        The mean over images, weighted by one `sample_weight` for each image. It lies between -1
        and 1, and is 1 for perfect images.

    Example:
        >>> import numpy as np
        >>> ramp = np.linspace(0, 1, 256).reshape(1, 16, 16, 1)
        >>> SSIM()(ramp, ramp / 2)
        0.6521
    """

    formula = quality.ssim
    result_range = -1, 1

    max_val: float = option(POSITIVE, default=1.0)
    filter_size: int = option(integer_from(2), default=11)
    filter_sigma: float = option(POSITIVE, default=1.5)
    k1: float = option(POSITIVE, default=0.01)
    k2: float = option(POSITIVE, default=0.03)
    name: str = "ssim"
    dtype: str | None = None


@configured
class MultiScaleSSIM(_MeanOverImages):
    """The structural similarity over several scales, which depends less on the viewing distance.

    Each scale halves the sides of the one before it. A channel's value is the product over the
    scales of `max(s, 0) ** power_factor`. At the coarsest scale `s` is the `SSIM`. At the others it
    is the mean over windows of SSIM's second factor, `(2 * cov + c2) / (v_true + v_pred + c2)`. An
    image's value is the mean over its channels. With the defaults, a side needs 161 pixels.

    Args:
        max_val: The width of the pixels' range: 1 for [0, 1], 255 for [0, 255], 2 for [-1, 1].
        filter_size: The side of the Gaussian window, in pixels.
        filter_sigma: The standard deviation of the window, in pixels.
        k1: Keeps the comparison of means stable where both are near 0.
        k2: Keeps the comparison of variances stable where both images are flat.
        power_factors: The exponent of each scale, from the finest. Fewer allow smaller images.
        axis: Where the channels are: -1 for last, or 1 for first, as in PyTorch.

    Returns:
        The mean over images, weighted by one `sample_weight` for each image. It lies between 0
        and 1, and is 1 for perfect images.

    Example:
        >>> import numpy as np
        >>> ramp = np.linspace(0, 1, 1024).reshape(1, 32, 32, 1)
        >>> MultiScaleSSIM(power_factors=[0.5, 0.5])(ramp, ramp / 2)
        0.7443
    """

    formula = quality.multi_scale_ssim
    result_range = 0, 1

    max_val: float = option(POSITIVE, default=1.0)
    filter_size: int = option(integer_from(2), default=11)
    filter_sigma: float = option(POSITIVE, default=1.5)
    k1: float = option(POSITIVE, default=0.01)
    k2: float = option(POSITIVE, default=0.03)
    power_factors: Numbers = option(list_of(NOT_NEGATIVE), default=quality.POWER_FACTORS)
    name: str = "multi_scale_ssim"
    dtype: str | None = None
