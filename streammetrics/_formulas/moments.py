"""Second moments of two series, centred so that a large offset costs no digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._inputs.samples import Samples


class Moments(NamedTuple):
    """Weighted sums of deviations from a centre. Each field is a number, or has one per column.

    The centre need not be the mean. A constant series then has a variance of exactly 0, and
    weights that cancel lose nothing.
    """

    weight: Array
    x_centre: Array
    y_centre: Array
    x: Array
    y: Array
    xx: Array
    yy: Array
    xy: Array

    @classmethod
    def of(cls, samples: Samples, x: Array, y: Array) -> "Moments":
        """Measure two series. Passing the same array twice saves half of the work."""
        xp, total = samples.xp, samples.total
        x_centre = xp.pivot(x, samples.weights)
        dx = xp.deviations(x, x_centre)
        x_sum, xx = total(dx), total(dx, dx)
        if y is x:
            return cls(samples.weight(), x_centre, x_centre, x_sum, x_sum, xx, xx, xx)
        y_centre = xp.pivot(y, samples.weights)
        dy = xp.deviations(y, y_centre)
        sums = x_sum, total(dy), xx, total(dy, dy), total(dx, dy)
        return cls(samples.weight(), x_centre, y_centre, *sums)

    def shift(self, dx: Array, dy: Array) -> "Moments":
        """What each sum gains if the two centres fall by `dx` and `dy`."""
        x_gain, y_gain = self.weight * dx, self.weight * dy
        xx, yy = dx * (2 * self.x + x_gain), dy * (2 * self.y + y_gain)
        return Moments(0, 0, 0, x_gain, y_gain, xx, yy, dx * self.y + dy * (self.x + x_gain))

    def centred(self) -> "Moments":
        """The same moments about the mean, where `xx` is the weight times the variance."""
        dx, dy = (NUMPY.ratio(x, self.weight) for x in (self.x, self.y))
        gains = self.shift(-dx, -dy)._replace(x_centre=dx, y_centre=dy)
        return Moments(*(old + gain for old, gain in zip(self, gains, strict=True)))

    def step(self, xp: Backend, other: "Moments", slack: tuple[Array, Array] = (0, 0)) -> "Moments":
        """The change from adding `other`: the new centres, and an increment for each other field.

        `slack` holds the low digits of this one's centres, which a compiled step keeps apart.
        """
        is_heavier = abs(other.weight) > abs(self.weight)
        weight = self.weight + other.weight
        # Weights that nearly cancel would put the mean far from the data.
        weight = xp.where(2 * abs(weight) > abs(self.weight) + abs(other.weight), weight, 0.0)
        centres, moves = [], []
        for field in (1, 2):
            old, new = self[field], other[field]
            base = xp.where(is_heavier, new, old)
            offset = self.weight * (old - base) + other.weight * (new - base)
            centres.append(
                centre := base + xp.ratio(offset + self[field + 2] + other[field + 2], weight)
            )
            moves.append((old - centre + slack[field - 1], new - centre))
        mine, theirs = (
            part.shift(dx, dy) for part, dx, dy in zip((self, other), *moves, strict=True)
        )
        gains = (a + b + c for a, b, c in zip(mine[3:], other[3:], theirs[3:], strict=True))
        return Moments(other.weight, *centres, *gains)

    @staticmethod
    def stacked(parts: Sequence["Moments"]) -> ndarray:
        """Stack parts that have the same columns into an array of shape (8, parts, columns)."""
        found = np.empty((8, len(parts), np.size(parts[0].x)))
        for index, field in enumerate(zip(*parts, strict=True)):
            found[index] = np.array(field).reshape(len(parts), -1)
        return found

    @staticmethod
    @np.errstate(all="ignore")
    def joined(parts: Sequence["Moments"]) -> "Moments":
        """Add parts up in NumPy, about the heaviest one's centre unless it is far from the mean."""
        stacked = Moments.stacked(parts)
        centres = stacked[1:3, abs(stacked[0]).argmax(0), np.arange(stacked.shape[2])]
        stacked[3:] += Moments(*stacked).shift(*(stacked[1:3] - centres[:, None]))[3:]
        sums = stacked.sum(1)
        # Where older samples weigh less and less, the mean drifts away from the first centre, and
        # the variance would become a small difference of large sums. Only weights that cancel give
        # a share above 1, and their mean may lie far from the data, so the centre then stays.
        offsets = sums[3:5] / sums[0]
        share_of_offset = offsets * sums[3:5] / sums[5:7]
        is_far = (share_of_offset > 0.99) & (share_of_offset < 1.01)
        if is_far.any():
            means = np.where(is_far, centres + offsets, centres)
            sums[3:] += Moments(*sums).shift(*(centres - means))[3:]
            centres = means
        return Moments(sums[0], *centres, *sums[3:])
