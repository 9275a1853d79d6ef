"""Seeded batches of each kind: int64 labels and float32 predictions, as models give them."""

import numpy as np


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def binary(rng, *shape):
    y = rng.integers(2, size=shape)
    return y, _sigmoid(rng.normal(y - 0.5)).astype(np.float32)


def real(rng, *shape):
    y = rng.uniform(1, 5, shape)
    return y.astype(np.float32), (y * rng.uniform(0.6, 1.5, shape)).astype(np.float32)


def logits(rng, *shape):
    y, p = rng.integers(shape[-1], size=shape[:-1]), rng.standard_normal(shape, np.float32)
    np.put_along_axis(p, y[..., None], rng.normal(3, size=(*y.shape, 1)), -1)
    return y, p


def probabilities(rng, *shape):
    y, p = logits(rng, *shape)
    return y, np.exp(p) / np.exp(p).sum(-1, keepdims=True)


def one_hot(rng, *shape):
    y, p = probabilities(rng, *shape)
    return (y[..., None] == np.arange(shape[-1])).astype(np.float32), p


def ids(rng, *shape):
    """Predicted class ids. The last number is the count of classes."""
    y, guesses = rng.integers(shape[-1], size=(2, *shape[:-1]))
    return y, np.where(rng.random(y.shape) < 0.7, y, guesses)


def lists(rng, *shape):
    """Relevance and scores, with about five relevant items in a list and never none."""
    y = rng.random(shape) < 4 / shape[-1]
    np.put_along_axis(y, rng.integers(shape[-1], size=(*shape[:-1], 1)), True, -1)
    return y.astype(np.int64), np.exp(rng.normal(3.0 * y)).astype(np.float32)


def batches(kind, *shape, count=4):
    rng = np.random.default_rng(0)
    return [kind(rng, *shape) for _ in range(count)]


def size_of(shape):
    return " x ".join(f"{length:,}" for length in shape)
