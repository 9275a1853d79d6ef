"""Lining up arrays whose shapes differ harmlessly."""

import math

from streammetrics._core.errors import InputError
from streammetrics._core.libraries import Array, namespace

Shape = tuple[int, ...]


def has_rows(x: Array) -> bool:
    """Whether an array is wider than one value per sample, as `(N,)` and `(N, 1)` are."""
    return bool(x.ndim > 1 and x.shape[-1] != 1)


def drop_trailing_one(y: Array, p: Array) -> tuple[Array, Array] | None:
    """Two arrays in one shape, if they differ by a trailing 1. As in Keras, `(N, 1)` wins."""
    if (*y.shape, 1) == p.shape:
        return (y[..., None], p) if y.ndim == 1 else (y, p[..., 0])
    if y.shape == (*p.shape, 1):
        return (y, p[..., None]) if p.ndim == 1 else (y[..., 0], p)
    return None


def add_trailing_one(y: Array, p: Array) -> tuple[Array, Array]:
    """Two arrays in one shape, if they differ by a trailing 1; otherwise as they are."""
    if (*y.shape, 1) == p.shape:
        return y[..., None], p
    return y, p[..., None] if y.shape == (*p.shape, 1) else p


def align_weights(weights: Array, shape: Shape) -> Array:
    """Spread weights over `shape`, matching their axes with its leading ones."""
    if weights.shape == shape:
        return weights
    if (fitted := fit_weights(weights, shape)) is None:
        raise InputError(
            "sample_weight must be a scalar or match the leading axes of the samples, "
            f"of shape {tuple(shape)}; received shape {tuple(weights.shape)}",
            "Pass one weight per row or per position.",
        )
    return namespace(weights).broadcast_to(fitted, shape)


def fit_weights(weights: Array, shape: Shape) -> Array | None:
    """The weights with as many axes as `shape`, if they broadcast to it."""
    padded = (*weights.shape, *(1,) * (len(shape) - weights.ndim))
    leading, extra = padded[: len(shape)], padded[len(shape) :]
    if math.prod(extra) != 1 or any(n not in (1, m) for n, m in zip(leading, shape, strict=True)):
        return None
    return namespace(weights).reshape(weights, leading)
