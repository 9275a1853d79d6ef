"""Every exported metric and loss, paired with each kind of data that it accepts."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest

import streammetrics as sm

CLASSES = 4
ROWS = 48


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def data(kind, rows=ROWS, seed=0):
    """The arguments of `update_state`. Scores are informative, and float32 holds them exactly."""
    rng = np.random.default_rng(seed)

    def floats(x):
        return x.astype(np.float32).astype(float)

    def binary(*shape):
        y = rng.integers(2, size=(rows, *shape))
        return y, floats(sigmoid(rng.normal(y - 0.5)))

    def sparse(*shape):
        y = rng.integers(CLASSES, size=(rows, *shape))
        return y, floats(softmax(rng.normal(np.eye(CLASSES)[y])))

    def real(*shape):
        y = rng.uniform(1, 5, (rows, *shape))
        return floats(y), floats(y * rng.uniform(0.6, 1.5, y.shape))

    ids, scores = sparse()
    return {
        "values": lambda: real()[:1],
        "binary": binary,
        "multi_label": lambda: binary(CLASSES),
        "real": real,
        "vectors": lambda: real(3),
        "ids": lambda: (ids, scores.argmax(-1)),
        "sparse": lambda: (ids, scores),
        "dense": lambda: (np.eye(CLASSES)[ids], scores),
        "sequences": lambda: sparse(3),
    }[kind]()


KINDS = "values binary multi_label real vectors ids sparse dense sequences".split()  # noqa: SIM905


def cubed_error(y_true, y_pred):
    return abs(y_pred - y_true) ** 3


# Arguments that a class cannot do without, and options that each select another code path.
NEEDED = {
    "num_classes": CLASSES,
    "target_class_ids": [0, 1],
    "fn": cubed_error,
    **dict.fromkeys(["recall", "precision", "sensitivity", "specificity"], 0.6),
}
OPTIONS = [
    {},
    {"from_logits": True},
    {"thresholds": [0.6, 0.3]},
    {"threshold": 0.3},
    {"top_k": 2},
    {"top_k": 2, "thresholds": [0.2, 0.4], "class_id": 1},
    {"class_id": 1},
    {"average": "macro"},
    {"average": "weighted", "threshold": 0.3},
    {"average": "none", "num_classes": CLASSES},
    {"num_thresholds": 30},
    {"num_thresholds": 300, "multi_label": True},
    {"multi_label": True},
    {"label_weights": [1, 0, 2, 0.5]},
    {"curve": "PR"},
    {"sparse_y_pred": False},
    {"class_aggregation": None},
    {"weights": "quadratic"},
    {"label_smoothing": 0.1},
]


class Case(NamedTuple):
    cls: type
    options: dict
    kind: str

    def make(self, **extra):
        return self.cls(**self.options | extra)

    def data(self, rows=ROWS, seed=0):
        return data(self.kind, rows, seed)

    def takes(self, argument):
        return argument in inspect.signature(self.cls).parameters

    def __str__(self):
        shown = [f"{key}={x}" for key, x in self.options.items() if x is not NEEDED.get(key, ...)]
        return "-".join([self.cls.__name__, *shown, self.kind]).replace(" ", "")


def exported(module, base):
    found = (getattr(module, name) for name in module.__all__)
    return [x for x in found if isinstance(x, type) and issubclass(x, base) and x is not base]


def _cases(cls):
    parameters = inspect.signature(cls).parameters
    needed = {k: NEEDED[k] for k, p in parameters.items() if p.default is p.empty and k in NEEDED}
    needed |= {"k": 2} if "k" in parameters else {}
    for options in (x for x in OPTIONS if x.keys() <= parameters.keys()):
        for kind in KINDS:
            case = Case(cls, needed | options, kind)
            try:
                subject, inputs = case.make(), case.data()
                takes_values = isinstance(subject, sm.Mean | sm.Sum | sm.Min | sm.Max)
                if takes_values == (kind == "values") and inputs[-1].ndim > ("top_k" in options):
                    # A class that reads a vector as one sample refuses a weight per row.
                    subject(*(x.astype(float) for x in inputs), sample_weight=np.ones(ROWS))
                    yield case
            except ValueError:
                continue


METRIC_CLASSES = exported(sm.metrics, sm.Metric)
LOSS_CLASSES = exported(sm.losses, sm.losses.Loss)
METRICS = [case for cls in METRIC_CLASSES for case in _cases(cls)]
LOSSES = [case for cls in LOSS_CLASSES for case in _cases(cls)]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def assert_close(found, expected, rtol=1e-9, atol=1e-12):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], rtol, atol)
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, rtol, atol)


def fed(metric, *inputs, **keywords):
    metric.update_state(*inputs, **keywords)
    return metric
