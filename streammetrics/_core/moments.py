"""Running second moments of two series, centred so that a large offset costs no digits."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._core.ops import ratio
from streammetrics._core.sums import SHORT, total
from streammetrics._core.variable import Variable, require_same_width


class Moments(NamedTuple):
    """Weighted sums of deviations from a centre. Each field is a float, or has one per column.

    The centre is a point of the data rather than its mean. A constant series then has a variance
    of exactly 0, and weights that cancel lose nothing.
    """

    weight: Any
    x_centre: Any
    y_centre: Any
    x: Any
    y: Any
    xx: Any
    yy: Any
    xy: Any

    @classmethod
    def of(cls, x: ndarray, y: ndarray, weights: ndarray | None) -> Self:
        """From vectors or from matrices of shape (samples, columns)."""
        if x.ndim == 1:
            x_centre, y_centre = float(x[0]), float(y[0])
        elif weights is None or weights.ndim == 1:
            x_centre, y_centre = x[0].astype(float), y[0].astype(float)
        else:
            counted = (weights != 0).argmax(0), np.arange(x.shape[1])
            x_centre, y_centre = x[counted].astype(float), y[counted].astype(float)
        dx, dy = np.subtract(x, x_centre, dtype=float), np.subtract(y, y_centre, dtype=float)
        if weights is None:
            weight = float(len(x)) if x.ndim == 1 else np.full(x.shape[1], float(len(x)))
            wx, wy = dx, dy
        else:
            weights = (
                np.broadcast_to(weights[:, None], x.shape) if weights.ndim < x.ndim else weights
            )
            weight, wx, wy = _sum(weights), weights * dx, weights * dy
        sums = _sum(wx), _sum(wy), _sum(wx, dx), _sum(wy, dy), _sum(wx, dy)
        return cls(weight, x_centre, y_centre, *sums)

    def about(self, x_centre: Any, y_centre: Any) -> "Moments":
        """The same data, with deviations taken from another centre."""
        weight, old_x, old_y, x, y, xx, yy, xy = self
        dx, dy = old_x - x_centre, old_y - y_centre
        new_x, new_y = x + weight * dx, y + weight * dy
        xx, yy, xy = xx + dx * (x + new_x), yy + dy * (y + new_y), xy + dx * y + dy * new_x
        return Moments(weight, x_centre, y_centre, new_x, new_y, xx, yy, xy)

    def centred(self) -> "Moments":
        """About the mean. `xx` is then the weight times the variance."""
        dx, dy = ratio(self.x, self.weight), ratio(self.y, self.weight)
        xx, yy, xy = self.xx - dx * self.x, self.yy - dy * self.y, self.xy - dx * self.y
        return Moments(self.weight, self.x_centre + dx, self.y_centre + dy, 0, 0, xx, yy, xy)

    def merged(self, other: "Moments") -> "Moments":
        is_heavier = abs(other.weight) > abs(self.weight)
        x_centre, y_centre = (
            theirs * is_heavier + mine * (1 - is_heavier)
            for mine, theirs in zip(self[1:3], other[1:3], strict=True)
        )
        a, b = self.about(x_centre, y_centre), other.about(x_centre, y_centre)
        sums = [mine + theirs for mine, theirs in zip(a[3:], b[3:], strict=True)]
        return Moments(a.weight + b.weight, x_centre, y_centre, *sums)


def _sum(a: ndarray, b: ndarray | None = None) -> Any:
    """Over samples: of `a`, or of `a * b`."""
    if a.ndim == 1:
        return total(a, b)
    if b is None:
        return np.add.reduce(a, 0)
    return np.add.reduce(a * b, 0) if a.size < SHORT else np.einsum("ij,ij->j", a, b)


class RunningMoments(Variable):
    """As an array it has shape (8, columns): the fields of `Moments`."""

    raw: Moments | None

    def __init__(self, name: str) -> None:
        super().__init__(name, (8, None), None)

    @property
    def shape(self) -> tuple[int, ...]:
        return 8, 0 if self.raw is None else np.size(self.raw.weight)

    @property
    def value(self) -> ndarray:
        return np.array(self.raw or (), float).reshape(self.shape)

    def assign(self, value: Any) -> Self:
        array = np.array(value, float).reshape(8, -1)
        fields = array[:, 0].tolist() if array.shape[1] == 1 else array
        self.set(Moments(*fields) if array.size else None)
        return self

    def add(self, amount: Moments) -> None:
        self.set(amount if self.raw is None else self.raw.merged(amount))

    def _combine(self, mine: Moments | None, theirs: Moments) -> Moments:
        if mine is None:
            return theirs
        require_same_width(np.size(mine.weight), np.size(theirs.weight))
        return mine.merged(theirs)
