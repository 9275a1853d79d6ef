"""Hinge losses."""

from streammetrics._backends import Array, Backend
from streammetrics._formulas.formula import formula
from streammetrics._inputs.errors import twins


@formula("elements", types="small labels")
def hinge(xp: Backend, y: Array, p: Array) -> Array:
    # A 0 always means -1. Keras converts only when the whole batch is 0 and 1.
    signs = y - xp.cast(y == 0, y.dtype)
    return xp.clip(1 - signs * p, 0.0)


@formula("elements", types="small labels")
def squared_hinge(xp: Backend, y: Array, p: Array) -> Array:
    return xp.square(hinge(xp, y, p))


@formula("class rows", types="small labels", advice=twins(binary="Hinge"))
def categorical_hinge(xp: Backend, y: Array, p: Array) -> Array:
    return xp.clip(xp.row_max((1 - y) * p) - xp.row_dot(y, p) + 1, 0.0)
