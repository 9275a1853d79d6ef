"""Errors between real numbers, element by element."""

from streammetrics._core.libraries import Array, Namespace
from streammetrics._core.ops import clip, magnitude, square
from streammetrics._formulas.formula import EPSILON, formula


@formula("elements")
def mean_squared_error(xp: Namespace, y: Array, p: Array) -> Array:
    return square(p - y)


@formula("elements")
def mean_absolute_error(xp: Namespace, y: Array, p: Array) -> Array:
    return magnitude(p - y)


@formula("elements")
def mean_absolute_percentage_error(xp: Namespace, y: Array, p: Array) -> Array:
    return 100 * magnitude(p - y) / clip(abs(y), EPSILON)


@formula("elements")
def mean_squared_logarithmic_error(xp: Namespace, y: Array, p: Array) -> Array:
    y, p = clip(y, EPSILON), clip(p, EPSILON)
    # The logarithm of a ratio: a difference of logarithms would cancel when p is near y.
    return square(xp.log1p(abs(p - y) / (1 + xp.minimum(y, p))))


@formula("elements")
def huber(xp: Namespace, y: Array, p: Array, delta: float = 1.0) -> Array:
    error = p - y
    bounded = clip(error, -delta, delta)
    return bounded * (error - 0.5 * bounded)


@formula("elements")
def log_cosh(xp: Namespace, y: Array, p: Array) -> Array:
    # cosh(x) = 1 + 2 sinh²(x/2) keeps small errors' digits. Beyond 20 the loss is a straight line.
    size = abs(p - y)
    bounded = clip(size, -20.0, 20.0)
    return xp.log1p(2 * square(xp.sinh(0.5 * bounded))) + (size - bounded)


@formula("elements", float64=True)
def poisson(xp: Namespace, y: Array, p: Array) -> Array:
    return p - y * xp.log(p + EPSILON)
