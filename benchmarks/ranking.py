"""The ranking metrics beside keras-rs and torchmetrics, per batch of lists."""

import re

import keras_rs
import torch
from torchmetrics import retrieval

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.targets import Target, summarize
from benchmarks.timing import duration, header, race, repeating, row

SHAPES = [(32, 100), (256, 1000), (16, 100_000)]
# With a cut-off, the two peers divide the average precision by different counts.
CASES = [
    ("NDCG", 10, retrieval.RetrievalNormalizedDCG),
    ("MeanReciprocalRank", 10, retrieval.RetrievalMRR),
    ("MeanAveragePrecision", None, retrieval.RetrievalMAP),
    ("PrecisionAtK", 10, retrieval.RetrievalPrecision),
    ("RecallAtK", 10, retrieval.RetrievalRecall),
    ("HitRate", 10, retrieval.RetrievalHitRate),
]
EAGER = ["keras-rs", "torchmetrics"]
PEERS = [*EAGER, "keras-rs jit"]
TARGETS = [
    Target("Tensors vs eager", "Tensors", EAGER, mean=5),
    Target("Compiled tensors vs all", "Tensors, compiled", PEERS, mean=5),
    Target("Our jit vs keras-rs jit", "Our jit", ["keras-rs jit"]),
]


def in_torchmetrics(metric, batches):
    """Its update only stores the batch, and `compute` does all the work, so both are timed."""
    lists, items = batches[0][0].shape
    indexes = torch.arange(lists)[:, None].repeat(1, items)

    def score(y, p):
        metric.reset()
        metric.update(p, y, indexes)
        return metric.compute()

    tensors = contenders.as_tensors(batches)
    return repeating(score, tensors), score(*tensors[0])


def entrants(name, k, peer, shape):
    batches, make = inputs.batches(inputs.lists, *shape), getattr(sm, name)
    found = contenders.our_routes(lambda: [make(k=k)], batches, name)
    ours = make(k=k)(*batches[0])
    found["torchmetrics"], theirs = in_torchmetrics(peer(top_k=k), batches)
    contenders.require_agreement(ours, theirs, f"{name} in torchmetrics")
    if like_ours := getattr(keras_rs.metrics, name, None):
        # Shuffling ties, its default, would only slow it down.
        checked, eager, traced = (like_ours(k=k, shuffle_ties=False) for _ in range(3))
        contenders.require_agreement(ours, checked(*batches[0]), f"{name} in keras-rs")
        found["keras-rs"] = contenders.keras_eager([eager], batches)
        found["keras-rs jit"], _ = contenders.under_jit([traced], batches)
    return found


def main(only):
    columns, timings = [*contenders.ROUTES, *PEERS], {}
    header("Metric", "Lists x items", *columns, *(target.name for target in TARGETS))
    for name, k, peer in CASES:
        for shape in SHAPES:
            title, size = f"{name}@{k}" if k else name, inputs.size_of(shape)
            if re.search(only, label := f"{title} {size}"):
                times = timings[label] = race(entrants(name, k, peer, shape), 9, most_seconds=0.4)
                durations = [duration(times.get(column)) for column in columns]
                row(title, size, *durations, *(target.cell(times) for target in TARGETS))
    summarize(TARGETS, timings)
