"""Running second moments of two series, centred so that a large offset costs no digits."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy import ndarray

from streammetrics._core.libraries import Array
from streammetrics._core.ops import ratio
from streammetrics._core.sums import dot, row_dot, row_sum
from streammetrics._state.variable import Variable, require_same_width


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
        """From vectors or from matrices of shape (samples, columns). `y` may be `x`."""
        x_centre, dx, wx = _deviations(x, weights)
        x_sum, xx = sample_sum(wx), sample_sum(wx, dx)
        weight = float(len(x)) if weights is None else sample_sum(weights)
        if x.ndim == 2:
            weight = np.full(x.shape[1], weight)
        if y is x:
            return cls(weight, x_centre, x_centre, x_sum, x_sum, xx, xx, xx)
        y_centre, dy, wy = _deviations(y, weights)
        y_sum, yy, xy = sample_sum(wy), sample_sum(wy, dy), sample_sum(wx, dy)
        return cls(weight, x_centre, y_centre, x_sum, y_sum, xx, yy, xy)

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
        """About the centre of the heavier."""
        is_heavier = abs(other.weight) > abs(self.weight)
        if type(is_heavier) is bool:
            a, b = (other, self) if is_heavier else (self, other)
        else:
            a = Moments(*np.where(is_heavier, other, self))
            b = Moments(*np.where(is_heavier, self, other))
        weight, x_centre, y_centre, x, y, xx, yy, xy = b.about(a.x_centre, a.y_centre)
        sums = a.x + x, a.y + y, a.xx + xx, a.yy + yy, a.xy + xy
        return Moments(a.weight + weight, x_centre, y_centre, *sums)


def _deviations(x: ndarray, weights: ndarray | None) -> tuple[Any, ndarray, ndarray]:
    """The first point that counts, and the deviations from it, plain and weighted."""
    deviations = x.astype(np.float64)
    if x.ndim == 1:
        centre = deviations.item(0)
    elif weights is None or weights.ndim == 1:
        centre = deviations[0].copy()
    else:
        centre = deviations[(weights != 0).argmax(0), np.arange(x.shape[1])]
    deviations -= centre
    return centre, deviations, weighted(deviations, weights)


def weighted(x: ndarray, weights: ndarray | None) -> Array:
    return x if weights is None else x * (weights[:, None] if weights.ndim < x.ndim else weights)


def sample_sum(a: ndarray, b: ndarray | None = None) -> Any:
    """Over samples: of `a`, or of `a * b`."""
    if a.ndim == 1:
        return dot(a, b)
    return row_sum(a.T) if b is None else row_dot(a.T, b.T)


class RunningMoments(Variable):
    """As an array it has shape (8, columns): the fields of `Moments`."""

    raw: Moments | None

    def __init__(self, name: str) -> None:
        super().__init__(name, (8, None), None)

    @property
    def shape(self) -> tuple[int, ...]:
        return 8, 0 if self.raw is None else getattr(self.raw.weight, "size", 1)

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
