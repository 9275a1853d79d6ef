"""The mean and variance of the pixels under a Gaussian window, at each place inside an image."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from streammetrics._backends import Array, Backend

# On a CPU, tiles of 8 rows are fastest, but a short side is not worth cutting into tiles.
_TILE_ROWS, _MOST_ROWS_IN_ONE_TILE = 8, 32


class LocalMoments(NamedTuple):
    """Each field has an entry for each plane and each place of the window, in no set order."""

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
        """Of floats of shape `(planes, height, width)`, which may be overwritten.

        The mean square less the squared mean is much the faster way to a variance, but in float32
        it leaves only three digits where an image is bright and flat. Its tiles also need sides
        that are known before the step runs.
        """
        has_known_sides = all(isinstance(xp.length(planes, axis), int) for axis in (1, 2))
        if planes.dtype == xp.float32 or not has_known_sides:
            return self._from_deviations(xp, planes)
        squared_mean = xp.squared(self._blurred(xp, planes))
        variance = self._blurred(xp, xp.squared(planes))
        variance -= squared_mean
        return LocalMoments(squared_mean, variance)

    def _blurred(self, xp: Backend, planes: Array) -> Array:
        """The weighted mean under each window."""
        if isinstance(planes, ndarray):
            return _blurred_down_on_host(self, _blurred_down_on_host(self, planes).mT)
        band = xp.constant(_band(self, self.size - 1), planes, planes.dtype)
        return _blurred_down(xp, xp.moveaxis(_blurred_down(xp, planes, band), 1, 2), band)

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


def _band(window: GaussianWindow, rows: int) -> list[list[float]]:
    """A matrix whose rows hold the window's weights, each one place further to the right."""
    weights = window.weights()
    return [[0.0] * row + weights + [0.0] * (rows - 1 - row) for row in range(rows)]


def _blurred_down(xp: Backend, planes: Array, band: Array) -> Array:
    """Blur each column. The rows of the result are not in their order.

    The band turns a tile of `2 * step` rows into `step` rows, so each tile overlaps the next by
    half. The even tiles lie end to end, as do the odd ones, so a reshape finds them without a copy.
    """
    step, count, (_, height, width) = band.shape[0], xp.length(planes, 0), planes.shape
    parts = []
    for start in (0, step):
        if tiles := (height - start) // (2 * step):
            rows = planes[:, start : start + tiles * 2 * step, :]
            blurred = band @ xp.reshape(rows, (count, tiles, 2 * step, width))
            parts.append(xp.reshape(blurred, (count, tiles * step, width)))
    if rest := height % step:
        parts.append(band[:rest, : rest + step] @ planes[:, height - rest - step :, :])
    return xp.concat(parts, 1)


@functools.lru_cache(maxsize=64)
def _band_on_host(window: GaussianWindow, rows: int) -> ndarray:
    return np.array(_band(window, rows))


def _blurred_down_on_host(window: GaussianWindow, planes: ndarray) -> ndarray:
    """As `_blurred_down`. NumPy can view tiles of any overlap, and write each product in place."""
    count, height, width = planes.shape
    places = height - window.size + 1
    step = places if places <= _MOST_ROWS_IN_ONE_TILE else _TILE_ROWS
    band, (tiles, rest) = _band_on_host(window, step), divmod(places, step)
    by_plane, by_row, by_column = planes.strides
    strides = by_plane, step * by_row, by_row, by_column
    overlapping = as_strided(planes, (count, tiles, band.shape[1], width), strides)
    blurred, end = np.empty((count, places, width)), tiles * step
    np.matmul(band, overlapping, out=blurred[:, :end].reshape(count, tiles, step, width))
    if rest:
        np.matmul(band[:rest, : height - end], planes[:, end:], out=blurred[:, end:])
    return blurred
