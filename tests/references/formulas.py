"""Values per element or per row, and the two ways in which they are averaged."""

import itertools

import numpy as np
from scipy import special

from .common import as_rows, descending, mean, sigmoid, spread

EPSILON = 1e-7
ALMOST_ONE = 1 - 2.0**-23


def metric(formula):
    def reference(y, p, w, multioutput=None, **options):
        return mean(formula(y, p, **options), w, 0 if multioutput == "raw_values" else None)

    return reference


def loss(formula):
    """The default reduction, which divides by the number of samples."""

    def reference(y, p, w, class_weight=None, **options):
        values = formula(y, p, **options)
        if class_weight is not None:
            ids = y.argmax(-1) if y.ndim > values.ndim else y.astype(int)
            values = values * np.array(class_weight)[ids]
        return np.mean(values * spread(w, values.shape)) if values.ndim else values * w.mean()

    return reference


def applied(y, p, fn):
    return fn(y, p)


def equal(y, p):
    return y == p


def right_side(y, p, threshold=0.5, from_logits=False):
    return y == ((sigmoid(p) if from_logits else p) > threshold)


def in_top(y, p, k=1, from_sorted_ids=False):
    ids = y.argmax(-1) if y.shape == p.shape else y
    return ((p if from_sorted_ids else descending(p))[..., :k] == ids[..., None]).any(-1)


def squared_error(y, p):
    return (p - y) ** 2


def absolute_error(y, p):
    return abs(p - y)


def percentage_error(y, p):
    return 100 * abs(p - y) / np.maximum(abs(y), EPSILON)


def squared_log_error(y, p):
    return (np.log1p(np.maximum(p, EPSILON)) - np.log1p(np.maximum(y, EPSILON))) ** 2


def log_cosh(y, p):
    return np.log(np.cosh(p - y))


def huber(y, p, delta=1.0):
    return special.huber(delta, p - y)


def poisson(y, p):
    return p - y * np.log(p + EPSILON)


def pinball(y, p, quantile=0.5):
    if np.ndim(quantile):
        y = y.reshape(*p.shape[:-1], -1)
        return np.where(
            y > p, np.multiply(quantile, y - p), np.subtract(1, quantile) * (p - y)
        ).mean(-1)
    return np.where(y > p, quantile * (y - p), (1 - quantile) * (p - y))


def hinge(y, p):
    return np.maximum(0, 1 - np.where(y == 0, -1, y) * p)


def squared_hinge(y, p):
    return hinge(y, p) ** 2


def categorical_hinge(y, p):
    return np.maximum(0, 1 + ((1 - y) * p).max(-1) - (y * p).sum(-1))


def cosine(y, p):
    return (y * p).sum(-1) / np.linalg.norm(y, axis=-1) / np.linalg.norm(p, axis=-1)


def negated_cosine(y, p):
    return -cosine(y, p)


def kl_divergence(y, p):
    return special.rel_entr(y.clip(EPSILON, 1), p.clip(EPSILON, 1)).sum(-1)


def smoothed(y, label_smoothing, classes):
    return y * (1 - label_smoothing) + label_smoothing / classes


def binary_crossentropy(y, p, from_logits=False, label_smoothing=0.0, pos_weight=1.0):
    y = smoothed(y, label_smoothing, 2)
    logits = p if from_logits else special.logit(p.clip(EPSILON, ALMOST_ONE))
    return -y * np.asarray(pos_weight) * special.log_expit(logits) - (1 - y) * special.log_expit(
        -logits
    )


def binary_focal(
    y, p, apply_class_balancing=False, alpha=0.25, gamma=2.0, from_logits=False, label_smoothing=0.0
):
    y, yes = smoothed(y, label_smoothing, 2), sigmoid(p) if from_logits else p
    balance = y * alpha + (1 - y) * (1 - alpha) if apply_class_balancing else 1
    focus = (1 - y * yes - (1 - y) * (1 - yes)) ** gamma
    return balance * focus * binary_crossentropy(y, p, from_logits)


def categorical_focal(y, p, alpha=0.25, gamma=2.0, from_logits=False, label_smoothing=0.0):
    y = smoothed(as_rows(y, p), label_smoothing, p.shape[-1])
    if from_logits:
        logs = special.log_softmax(p, -1)
    else:
        logs = np.log((p / p.sum(-1, keepdims=True)).clip(EPSILON, ALMOST_ONE))
    return -(y * np.asarray(alpha) * (1 - np.exp(logs)) ** gamma * logs).sum(-1)


def crossentropy(y, p, **options):
    return categorical_focal(y, p, 1.0, 0.0, **options)


def generalized_crossentropy(y, p, q=0.5):
    return (1 - (as_rows(y, p) * p).sum(-1) ** q) / q


def dice(y, p, axis=None):
    return 1 - 2 * (y * p).sum(axis) / ((y + p).sum(axis) + EPSILON)


def tversky(y, p, alpha=0.5, beta=0.5, axis=None):
    both, extra, missed = (x.sum(axis) for x in (y * p, (1 - y) * p, y * (1 - p)))
    return 1 - both / (both + alpha * extra + beta * missed + EPSILON)


def ctc(y, p):
    """Sums the probability of every path through the frames that spells the label."""
    frames, classes = p.shape[1:]
    paths = np.array(list(itertools.product(range(classes), repeat=frames)))
    spelt = np.zeros(paths.shape, int)
    for row, path in zip(spelt, paths, strict=True):
        symbols = [symbol for symbol, _ in itertools.groupby(path) if symbol]
        row[: len(symbols)] = symbols
    matches = (np.pad(y, [(0, 0), (0, frames - y.shape[1])])[:, None] == spelt).all(-1)
    logs = special.log_softmax(p, -1)[:, range(frames), paths].sum(-1)
    return -special.logsumexp(logs, -1, b=matches)


def circle(y, p, w, gamma=80.0, margin=0.4):
    """The mean over the anchors that have both a positive and a negative pair."""
    terms = []
    for anchor, similarity in enumerate(p @ p.T):
        same = similarity[(y == y[anchor]) & (np.arange(len(y)) != anchor)]
        other = similarity[y != y[anchor]]
        if len(same) and len(other):
            pull = -gamma * np.maximum(1 + margin - same, 0) * (same - 1 + margin)
            push = gamma * np.maximum(other + margin, 0) * (other - margin)
            exponent = np.logaddexp.reduce(pull) + np.logaddexp.reduce(push)
            terms.append(w[anchor] * np.logaddexp(0, exponent))
    return np.mean(terms) if terms else 0.0
