"""The default `AUC` over an epoch, beside the peers that are exact and beside Keras' grid."""

import re

import jax
import keras
import torcheval.metrics
import torchmetrics

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.timing import duration, header, race, row

BATCH, STEPS = 4096, 489


def epoch(make, batches, update, result, reads_each_step):
    def run(calls):
        for _ in range(calls):
            metric = make()
            for batch in batches:
                getattr(metric, update)(*batch)
                if reads_each_step:
                    float(getattr(metric, result)())
            value = float(getattr(metric, result)())
        return value

    return run


def main(only):
    batches = inputs.batches(inputs.binary, BATCH, count=STEPS)
    tensors = [batch[::-1] for batch in contenders.as_tensors(batches)]
    libraries = {
        "ours": (sm.AUC, batches, "update_state", "result"),
        "torchmetrics": (
            lambda: torchmetrics.AUROC("binary", validate_args=False),
            tensors,
            "update",
            "compute",
        ),
        "torcheval": (torcheval.metrics.BinaryAUROC, tensors, "update", "compute"),
        "Keras": (keras.metrics.AUC, contenders.as_jax(batches), "update_state", "result"),
    }
    jax.block_until_ready(libraries["Keras"][1])
    header(f"{BATCH * STEPS:,} rows in batches of {BATCH:,}", *libraries, "Lead")
    for name, peers in (
        ("One result at the end", ["torchmetrics", "torcheval"]),
        ("A result after every batch", ["Keras"]),
    ):
        if re.search(only, name):
            runs = {x: epoch(*libraries[x], "every" in name) for x in ("ours", *peers)}
            for peer in peers:
                contenders.require_agreement(runs["ours"](1), runs[peer](1), peer)
            times = race(runs, rounds=5)
            lead = min(times[peer] for peer in peers) / times["ours"]
            row(name, *(duration(times.get(x)) for x in libraries), f"{lead:.1f}x")
