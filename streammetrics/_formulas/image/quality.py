"""How close an image is to the true one: PSNR, SSIM and multi-scale SSIM.

The formulas work on planes, which are arrays of shape `(images * channels, height, width)`.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streammetrics._backends import Array, Backend
from streammetrics._config.options import INTEGER, Check
from streammetrics._formulas.formula import formula
from streammetrics._formulas.image.inputs import image_layout, pixel_rules, window_rules
from streammetrics._formulas.image.windows import GaussianWindow

CHANNEL_AXIS = Check(
    "-1 for channels last, or 1 for channels first",
    lambda axis: {-1: -1, 3: -1, 1: 1, -3: 1}[INTEGER.convert(axis)],
)
# Halving a side that is shorter than this many overlaps would repeat too much work.
_SHORTEST_SIDE_TO_CUT = 8


def _sums_in_pieces(
    xp: Backend, sums: Callable[[Array, Array], Array], y: Array, p: Array, overlap: int = 0
) -> Array:
    """`sums(y, p)` for each plane, in pieces whose temporary arrays stay small.

    Neighbouring pieces share `overlap` pixels, so that each window lies in exactly one of them.
    """
    most = xp.block_elements // (4 if overlap else 1)  # Windows need many more temporary arrays.
    if xp.is_compiling() or math.prod(p.shape) <= most:
        return sums(y, p)

    def of_piece(*index: slice) -> Array:
        return _sums_in_pieces(xp, sums, y[(*index, ...)], p[(*index, ...)], overlap)

    count, height, width = p.shape
    if count > 1:
        return xp.concat([of_piece(slice(count // 2)), of_piece(slice(count // 2, count))], 0)
    side = max(height, width)
    if side < _SHORTEST_SIDE_TO_CUT * overlap:
        return sums(y, p)
    before, middle = [slice(None)] * (1 if side == height else 2), (side - overlap) // 2
    return of_piece(*before, slice(middle + overlap)) + of_piece(*before, slice(middle, side))


def _squared_errors(xp: Backend, y: Array, p: Array) -> Array:
    dtype = xp.float32 if y.dtype == p.dtype == xp.float32 else xp.widest(p)
    y, p = (xp.cast(x[:, 0, :], dtype) for x in (y, p))
    return xp.wide(xp.row_sum(xp.squared_gap(y, p)))


@formula("items", types="any", batch_rules=pixel_rules, layout_for=image_layout)
def psnr(xp: Backend, y: Array, p: Array, max_val: float = 1.0) -> Array:
    pixels = math.prod(p.shape[1:])
    y, p = (xp.reshape(x, (x.shape[0], 1, pixels)) for x in (y, p))
    errors = _sums_in_pieces(xp, functools.partial(_squared_errors, xp), y, p)
    return xp.log(errors / pixels / max_val**2) * (-10 / math.log(10))


class _Comparison(NamedTuple):
    """The window of SSIM, and the two constants that keep its denominators from 0."""

    window: GaussianWindow
    c1: float
    c2: float

    @classmethod
    def of(cls, max_val: float, size: int, sigma: float, k1: float, k2: float) -> "_Comparison":
        # Under `torch.compile(dynamic=True)` the size is a symbol, and `index` makes it a number.
        window = GaussianWindow(operator.index(size), sigma)
        return cls(window, (k1 * max_val) ** 2, (k2 * max_val) ** 2)

    def dissimilarity(self, xp: Backend, y: Array, p: Array, with_luminance: bool = True) -> Array:
        """For each plane, the mean over its windows of 1 - SSIM."""
        overlap = self.window.size - 1
        sums = functools.partial(self._sums, xp, with_luminance)
        found = _sums_in_pieces(xp, sums, y, p, overlap)
        windows = (xp.length(p, 1) - overlap) * (xp.length(p, 2) - overlap)
        return found / (windows if isinstance(windows, int) else xp.cast(windows, found.dtype))

    def _sums(self, xp: Backend, with_luminance: bool, y: Array, p: Array) -> Array:
        # The moments of the sum and the difference take four blurs where the usual ones take five.
        # They also give what each factor lacks of 1 directly, so a small loss keeps its digits.
        both, gap = (self.window.moments(xp, x) for x in _sum_and_difference(xp, y, p))
        lost = _share(gap.variance, both.variance, 2 * self.c2)
        if with_luminance:
            shift = _share(gap.squared_mean, both.squared_mean, 2 * self.c1)
            lost = lost + shift * (1 - 2 * lost)
        return 2 * xp.sum(lost, (1, 2))


def _sum_and_difference(xp: Backend, y: Array, p: Array) -> tuple[Array, Array]:
    y, p = xp.wide(y), xp.wide(p)
    return y + p, y - p


def _share(part: Array, rest: Array, constant: float) -> Array:
    """`part / (part + rest + constant)`. It overwrites `rest`, which saves a pass over memory."""
    rest += part
    rest += constant
    return part / rest


def _planes(xp: Backend, x: Array, axis: int) -> Array:
    if x.ndim == 3:
        return x
    x = x if axis == 1 else xp.moveaxis(x, -1, 1)
    count, channels, height, width = (xp.length(x, i) for i in range(4))
    # Flattening first puts each plane's pixels side by side in memory, as matrix products need.
    return xp.reshape(xp.reshape(x, (-1,)), (count * channels, height, width))


def _mean_over_channels(xp: Backend, of_planes: Array, p: Array, axis: int) -> Array:
    channels = 1 if p.ndim == 3 else xp.length(p, axis)
    return xp.row_mean(xp.reshape(of_planes, (xp.length(p, 0), channels)))


@formula("items", types="any", batch_rules=window_rules, layout_for=image_layout)
def ssim_loss(
    xp: Backend,
    y: Array,
    p: Array,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    axis: int = -1,
) -> Array:
    comparison = _Comparison.of(max_val, filter_size, filter_sigma, k1, k2)
    lost = comparison.dissimilarity(xp, _planes(xp, y, axis), _planes(xp, p, axis))
    return _mean_over_channels(xp, lost, p, axis)


@formula("items", types="any", batch_rules=window_rules, layout_for=image_layout)
def ssim(
    xp: Backend,
    y: Array,
    p: Array,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    axis: int = -1,
) -> Array:
    return 1 - ssim_loss(xp, y, p, max_val, filter_size, filter_sigma, k1, k2, axis)


def _halved(xp: Backend, planes: Array) -> Array:
    """The means of squares of 2 x 2 pixels. An odd side repeats its last row or column."""
    if planes.shape[1] % 2:
        planes = xp.concat([planes, planes[:, -1:, :]], 1)
    if planes.shape[2] % 2:
        planes = xp.concat([planes, planes[:, :, -1:]], 2)
    return sum(xp.wide(planes[:, i::2, j::2]) for i in (0, 1) for j in (0, 1)) / 4


POWER_FACTORS = 0.0448, 0.2856, 0.3001, 0.2363, 0.1333
"""The exponent of each scale, from the finest, as in Wang, Simoncelli and Bovik (2003)."""


@formula("items", types="any", batch_rules=window_rules, layout_for=image_layout)
def multi_scale_ssim(
    xp: Backend,
    y: Array,
    p: Array,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    power_factors: Sequence[float] = POWER_FACTORS,
    axis: int = -1,
) -> Array:
    comparison = _Comparison.of(max_val, filter_size, filter_sigma, k1, k2)
    planes, product = [_planes(xp, y, axis), _planes(xp, p, axis)], 1.0
    for scale, power in enumerate(power_factors):
        planes = [_halved(xp, x) for x in planes] if scale else planes
        is_coarsest = scale == len(power_factors) - 1
        similarity = 1 - comparison.dissimilarity(xp, planes[0], planes[1], is_coarsest)
        # A negative number has no fractional power, so it counts as 0.
        product = product * xp.clip(similarity, 0.0) ** power
    return _mean_over_channels(xp, product, p, axis)
