"""Second moments of two series, centred so that a large offset costs no digits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
        """`y` may be `x`."""
        xp, total = samples.xp, samples.total
        x_centre = xp.typical(x, samples.weights)
        dx = xp.deviations(x, x_centre)
        x_sum, xx = total(dx), total(dx, dx)
        if y is x:
            return cls(samples.weight(), x_centre, x_centre, x_sum, x_sum, xx, xx, xx)
        y_centre = xp.typical(y, samples.weights)
        dy = xp.deviations(y, y_centre)
        sums = x_sum, total(dy), xx, total(dy, dy), total(dx, dy)
        return cls(samples.weight(), x_centre, y_centre, *sums)

    def shift(self, dx: Array, dy: Array) -> "Moments":
        """What each sum gains if the centre falls by that much."""
        x_gain, y_gain = self.weight * dx, self.weight * dy
        xx, yy = dx * (2 * self.x + x_gain), dy * (2 * self.y + y_gain)
        return Moments(0, 0, 0, x_gain, y_gain, xx, yy, dx * self.y + dy * (self.x + x_gain))

    def centred(self) -> "Moments":
        """About the mean. `xx` is then the weight times the variance."""
        dx, dy = (NUMPY.ratio(x, self.weight) for x in (self.x, self.y))
        gains = self.shift(-dx, -dy)._replace(x_centre=dx, y_centre=dy)
        return Moments(*(old + gain for old, gain in zip(self, gains, strict=True)))

    def step(self, xp: Backend, other: "Moments", slack: tuple[Array, Array] = (0, 0)) -> "Moments":
        """To take `other` in: the new centres, and what each other field gains.

        `slack` is what this one's centres have beyond their fields.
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
    def joined(parts: Sequence["Moments"]) -> "Moments":
        """About the centre of the heaviest, on the host."""
        if len(parts) == 1:
            return parts[0]
        by_field = (np.reshape(field, (len(parts), -1)) for field in zip(*parts, strict=True))
        stacked = Moments(*np.broadcast_arrays(*by_field))
        heaviest = abs(stacked.weight).argmax(0)[None]
        centres = [np.take_along_axis(x, heaviest, 0)[0] for x in stacked[1:3]]
        gains = stacked.shift(stacked.x_centre - centres[0], stacked.y_centre - centres[1])
        sums = [(old + gain).sum(0) for old, gain in zip(stacked[3:], gains[3:], strict=True)]
        return Moments(stacked.weight.sum(0), *centres, *sums)
