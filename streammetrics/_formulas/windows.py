"""The mean and variance of the pixels under a Gaussian window, at each place inside an image."""

import math
from typing import NamedTuple

from streammetrics._backends import Array, Backend

# The rows that one matrix product gives. A larger tile multiplies by more zeros.
_TILE = 12


class LocalMoments(NamedTuple):
    """Each field has an entry for each place of the window. The two sides may be swapped."""

    squared_mean: Array
    variance: Array


class GaussianWindow(NamedTuple):
    size: int
    sigma: float

    def weights(self) -> list[float]:
        """The weights along one side, which sum to 1."""
        squares = [(i - (self.size - 1) / 2) ** 2 for i in range(self.size)]
        heights = [math.exp((min(squares) - x) / (2 * self.sigma**2)) for x in squares]
        return [height / sum(heights) for height in heights]

    def moments(self, xp: Backend, planes: Array) -> LocalMoments:
        """Of floats of shape `(planes, height, width)`.

        The mean square less the squared mean is much the faster way to a variance, but in float32
        it leaves only three digits where an image is bright and flat. Its tiles also need sides
        that are known before the step runs.
        """
        has_known_sides = all(isinstance(xp.length(planes, axis), int) for axis in (1, 2))
        if planes.dtype == xp.float32 or not has_known_sides:
            return self._from_deviations(xp, planes)
        band = xp.constant(_band(self), planes, planes.dtype)
        squared_mean = xp.squared(_blurred(xp, planes, band))
        return LocalMoments(squared_mean, _blurred(xp, xp.square(planes), band) - squared_mean)

    def _from_deviations(self, xp: Backend, planes: Array) -> LocalMoments:
        """By the law of total variance: within the window's columns, and then between them."""

        def average(arrays: list[Array]) -> Array:
            return sum(weight * x for weight, x in zip(self.weights(), arrays, strict=True))

        def mean_and_variance(arrays: list[Array]) -> tuple[Array, Array]:
            mean = average(arrays)
            return mean, average([xp.square(x - mean) for x in arrays])

        shifts = [slice(i, i + 1 - self.size or None) for i in range(self.size)]
        means, variances = mean_and_variance([planes[:, shift, :] for shift in shifts])
        mean, between = mean_and_variance([means[:, :, shift] for shift in shifts])
        within = average([variances[:, :, shift] for shift in shifts])
        return LocalMoments(xp.square(mean), within + between)


def _band(window: GaussianWindow) -> list[list[float]]:
    """A matrix whose rows hold the window's weights, each one place further to the right."""
    weights, rows = window.weights(), max(_TILE, window.size - 1)
    return [[0.0] * row + weights + [0.0] * (rows - 1 - row) for row in range(rows)]


def _blurred(xp: Backend, planes: Array, band: Array) -> Array:
    """The weighted mean under each window, with the two sides swapped."""
    return _blurred_down(xp, xp.moveaxis(_blurred_down(xp, planes, band), 1, 2), band)


def _blurred_down(xp: Backend, planes: Array, band: Array) -> Array:
    """Blur each column by multiplying tiles of rows by the band."""
    tile, overlap = band.shape[0], band.shape[1] - band.shape[0]
    count, height, width = xp.length(planes, 0), planes.shape[1], planes.shape[2]
    tiles, rest = divmod(height - overlap, tile)
    end = tiles * tile

    def tiled(first_row: int) -> Array:
        return xp.reshape(planes[:, first_row : first_row + end, :], (count, tiles, tile, width))

    parts = []
    if tiles:
        # The windows of a tile reach `overlap` rows into the next one.
        following = tiled(overlap)[:, :, tile - overlap :, :]
        blurred = band[:, :tile] @ tiled(0) + band[:, tile:] @ following
        parts.append(xp.reshape(blurred, (count, end, width)))
    if rest:
        parts.append(band[:rest, : rest + overlap] @ planes[:, end:, :])
    return xp.concat(parts, 1)
