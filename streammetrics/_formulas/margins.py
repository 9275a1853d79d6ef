"""Hinge losses."""

from streammetrics._core.errors import twins
from streammetrics._core.libraries import Array, Namespace
from streammetrics._core.ops import cast, clip, row_max
from streammetrics._core.sums import row_dot
from streammetrics._formulas.formula import formula


def _shortfall(y: Array, p: Array) -> Array:
    # A 0 always means -1. Keras converts only when the whole batch is 0 and 1.
    signs = y - cast(y == 0, y.dtype)
    return clip(1 - signs * p, 0.0)


@formula("elements", small_labels=True)
def hinge(xp: Namespace, y: Array, p: Array) -> Array:
    return _shortfall(y, p)


@formula("elements", small_labels=True)
def squared_hinge(xp: Namespace, y: Array, p: Array) -> Array:
    return xp.square(_shortfall(y, p))


@formula("class rows", small_labels=True, advice=twins(binary="Hinge"))
def categorical_hinge(xp: Namespace, y: Array, p: Array) -> Array:
    return clip(row_max((1 - y) * p) - row_dot(y, p) + 1, 0.0)
