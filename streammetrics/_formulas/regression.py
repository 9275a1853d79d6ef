"""Errors between real numbers, element by element."""

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import EPSILON, formula


@formula("elements")
def mean_squared_error(xp: Backend, y: Array, p: Array) -> Array:
    return xp.squared_gap(p, y)


@formula("elements")
def mean_absolute_error(xp: Backend, y: Array, p: Array) -> Array:
    return xp.magnitude(p - y)


@formula("elements")
def mean_absolute_percentage_error(xp: Backend, y: Array, p: Array) -> Array:
    return 100 * xp.magnitude(p - y) / xp.clip(abs(y), EPSILON)


@formula("elements")
def symmetric_mean_absolute_percentage_error(xp: Backend, y: Array, p: Array) -> Array:
    return 200 * xp.ratio(xp.magnitude(p - y), abs(y) + abs(p))


@formula("elements")
def mean_squared_logarithmic_error(xp: Backend, y: Array, p: Array) -> Array:
    y, p = xp.clip(y, EPSILON), xp.clip(p, EPSILON)
    # The logarithm of a ratio: a difference of logarithms would cancel when p is near y.
    return xp.squared(xp.log1p(abs(p - y) / (1 + xp.minimum(y, p))))


@formula("elements")
def huber(xp: Backend, y: Array, p: Array, delta: float = 1.0) -> Array:
    return xp.huber_gap(p, y, delta)


@formula("elements")
def log_cosh(xp: Backend, y: Array, p: Array) -> Array:
    # cosh(x) - 1 = (e^x - 1)² / 2e^x keeps small errors' digits. Beyond 20 it is a straight line.
    size = abs(p - y)
    bounded = xp.clip(size, -20.0, 20.0)
    growth = xp.expm1(bounded)
    return xp.log1p(growth * growth / (2 + 2 * growth)) + (size - bounded)


@formula("elements", types="float64")
def poisson(xp: Backend, y: Array, p: Array) -> Array:
    return p - y * xp.log(p + EPSILON)
