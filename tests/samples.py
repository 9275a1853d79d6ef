"""Seeded input of each kind. Scores are informative, and float32 holds every value exactly."""

import functools

import numpy as np
from references.common import one_hot, sigmoid, softmax

CLASSES = 4
ROWS = 48
DEFAULT_WIDTHS = {"vectors": 3, "lists": 5}


def data(kind, rows=ROWS, seed=0, width=None):
    """The arguments of `update_state`. `width` is the number of classes, outputs or items."""
    return tuple(x.copy() for x in _drawn(kind, rows, seed, width))


def weights_for(rows, seed=0):
    """Zeros and fractions, whose sums are exact in any order."""
    return np.random.default_rng([seed, 1]).choice([0, 0.5, 1, 2.25], rows)


def floats(x):
    return x.astype(np.float32).astype(float)


def logits_of(p, compete):
    """Rows of competing logits are shifted, so that only a softmax gives `p` back."""
    return floats(np.log(p) + 1 + 4 * p[..., :1] if compete else np.log(p / (1 - p)))


@functools.lru_cache(maxsize=24)
def _drawn(kind, rows, seed, width):
    rng = np.random.default_rng(seed)
    classes, width = width or CLASSES, width or DEFAULT_WIDTHS.get(kind, CLASSES)
    # Keeps about half of the rows right, however many classes there are.
    signal = (np.log(classes) / np.log(CLASSES)) ** 0.75

    def binary(*shape):
        y = rng.integers(2, size=(rows, *shape))
        return y, floats(sigmoid(rng.normal(y - 0.5)))

    def sparse(*shape):
        y = rng.integers(classes, size=(rows, *shape))
        return y, floats(softmax(rng.normal(signal * one_hot(y, classes))))

    def real(*shape):
        y = rng.uniform(1, 5, (rows, *shape))
        return floats(y), floats(y * rng.uniform(0.6, 1.5, y.shape))

    def lists():
        y = rng.choice(4, (rows, width), p=[0.65, 0.2, 0.1, 0.05])
        return y, floats(rng.normal(y / 2))

    def transcripts():
        y = rng.integers(1, classes, (rows, 2)) * (np.arange(2) < rng.integers(3, size=(rows, 1)))
        return y, floats(rng.normal(size=(rows, 3, classes)))

    ids, scores = sparse()
    return {
        "values": lambda: real()[:1],
        "binary": binary,
        "multi_label": lambda: binary(width),
        "real": real,
        "vectors": lambda: real(width),
        "ids": lambda: (ids, scores.argmax(-1)),
        "sparse": lambda: (ids, scores),
        "dense": lambda: (one_hot(ids, classes).astype(float), scores),
        "dense_and_ids": lambda: (one_hot(ids, classes).astype(float), scores.argmax(-1)),
        "sorted_ids": lambda: (ids, np.argsort(-scores)),
        "sequences": lambda: sparse(3),
        "lists": lists,
        "transcripts": transcripts,
    }[kind]()
