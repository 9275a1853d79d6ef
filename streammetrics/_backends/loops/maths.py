"""Exponentials and logarithms as arithmetic, which vectorises where a library call would not."""

import math
from collections.abc import Sequence

import numpy as np

from streammetrics._backends.loops.graph import INT32, Node, reinterpreted, where

# The first part of ln 2 has so few bits that its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.121944400546905827679e-4


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """From the highest power down."""
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _split_exp(x: Node) -> tuple[Node, Node]:
    """2^k and e^r - 1, where x = k ln 2 + r. Meaningless where e^x underflows."""
    info = np.finfo(x.dtype)
    high = info.maxexp * math.log(2)
    x = where(x > high, high, x)
    # Adding this leaves the nearest integer, plus the exponent's bias, in the lowest bits.
    magic = 1.5 * 2.0**info.nmant + (info.maxexp - 1)
    shifted = x * (1 / math.log(2)) + magic
    k = shifted - magic
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    degree = 7 if info.bits == 32 else 13
    series = _polynomial(r, [1 / math.factorial(n) for n in range(degree, 1, -1)])
    return reinterpreted(reinterpreted(shifted) << info.nmant), series * (r * r) + r


def exp(x: Node) -> Node:
    scale, rest = _split_exp(x)
    return where(x < np.finfo(x.dtype).minexp * math.log(2), 0.0, scale * (rest + 1))


def expm1(x: Node) -> Node:
    scale, rest = _split_exp(x)
    return where(x < np.finfo(x.dtype).minexp * math.log(2), -1.0, scale * rest + (scale - 1))


def _log(x: Node, less_one: Node | None) -> Node:
    """`less_one` is x - 1, if that is known to more digits. A subnormal number gives NaN."""
    info, bits = np.finfo(x.dtype), reinterpreted(x)
    exponent = (bits - int(x.dtype.type(0.5**0.5).view(bits.dtype))) >> info.nmant
    excess = reinterpreted(bits - (exponent << info.nmant)) - 1
    excess = excess if less_one is None else where(exponent == 0, less_one, excess)
    s = excess / (excess + 2)
    terms = 4 if info.bits == 32 else 10
    series = _polynomial(s * s, [2 / (2 * n + 1) for n in range(terms, 0, -1)])
    whole = x.graph.cast(x.graph.cast(exponent, INT32), x.dtype)
    found = whole * math.log(2) + (excess - s * (excess - s * s * series))
    special = where(x == 0, -math.inf, where(x == math.inf, x, math.nan))
    return where((x >= float(info.tiny)) & (x < math.inf), found, special)


def log(x: Node) -> Node:
    return _log(x, None)


def log1p(x: Node) -> Node:
    return _log(x + 1, x)


def power(x: Node, exponent: float) -> Node:
    """Of a positive number."""
    return x * x if exponent == 2 else exp(log(x) * exponent)


def ordered(x: Node) -> Node:
    """Between floats and integers in the same order, whose maximum vectorises."""
    bits = reinterpreted(x) if x.dtype.kind == "f" else x
    size = 8 * x.dtype.itemsize
    flipped = bits ^ ((bits >> (size - 1)) & ((1 << (size - 1)) - 1))
    return flipped if x.dtype.kind == "f" else reinterpreted(flipped)


def from_half(bits: Node, type_name: str) -> Node:
    """float32 from the 16 bits of a narrow float."""
    if type_name == "bfloat16":
        return reinterpreted(bits << 16)
    size = bits & 0x7FFF
    normal = reinterpreted((size << 13) + where(size >= 0x7C00, 224 << 23, 112 << 23))
    value = where(size < 0x400, bits.graph.cast(size, normal.dtype) * 2.0**-24, normal)
    return where(bits >= 0x8000, -value, value)
