"""How often `WithInterval` covers the truth, and how often `Compared` tells equal models apart."""

import re
from statistics import NormalDist

import numpy as np

import streammetrics as sm
from benchmarks.timing import header, row

TRIALS = 600
# With scores drawn as normal(label - 0.5), these are the values on infinitely many rows.
TRUTHS = {"accuracy": NormalDist().cdf(0.5), "auc": NormalDist().cdf(0.5**0.5), "mse": 1.25}
METRICS = {"accuracy": sm.BinaryAccuracy(from_logits=True), "auc": "auc", "mse": "mse"}


def two_equal_models(rng, rows):
    """Labels, and two models' scores, which have most of their noise in common."""
    labels = rng.integers(2, size=rows)
    shared = rng.normal(labels - 0.5, 0.84**0.5)
    return labels, *(shared + rng.normal(0, 0.4, rows) for _ in range(2))


def main(only):
    header("Metric", "Rows", "The interval covers the truth", "Equal models are told apart")
    rng = np.random.default_rng(0)
    for name, metric in METRICS.items():
        for rows in (30, 600) if re.search(only, name) else ():
            interval, compared = sm.WithInterval(metric), sm.Compared(metric)
            covered = told_apart = 0
            for _ in range(TRIALS):
                labels, new, old = two_equal_models(rng, rows)
                _, low, high = interval.clone()(labels, new)
                covered += low <= TRUTHS[name] <= high
                told_apart += compared.clone()(labels, new, baseline=old).p_value < 0.05
            row(name, rows, f"{covered / TRIALS:.1%}", f"{told_apart / TRIALS:.1%}")
