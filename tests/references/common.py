import numpy as np


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def one_hot(ids, classes):
    return ids[..., None] == np.arange(classes)


def spread(w, shape):
    return np.broadcast_to(w.reshape(w.shape + (1,) * (len(shape) - w.ndim)), shape)


def divide(a, b, otherwise=0.0):
    return np.where(b != 0, a / np.where(b != 0, b, 1), otherwise)


def mean(values, w, axis=None):
    w = spread(w, values.shape)
    return (values * w).sum(axis) / w.sum(axis)


def mean_of_defined(values, w, otherwise=0.0):
    w = np.where(np.isnan(values), 0, w)
    return divide(np.nansum(values * w), w.sum(), otherwise)


def row_weights(w):
    """The mean weight of the entries that count in each row."""
    return divide(w.sum(-1), (w != 0).sum(-1))


def probabilities(y, p, from_logits):
    """Logits compete beside class ids, and otherwise stand alone."""
    if not from_logits:
        return p
    return softmax(p) if y.ndim < p.ndim else sigmoid(p)


def as_rows(y, p):
    return y if y.shape == p.shape else one_hot(y, p.shape[-1])


def descending(p):
    """Columns from the best to the worst; ties go to the lowest."""
    return np.argsort(-p, axis=-1, kind="stable")
