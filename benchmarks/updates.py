"""`update_state` beside Keras on JAX, torchmetrics and torcheval."""

import re
import statistics

import keras

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.cases import CASES
from benchmarks.timing import duration, header, race, row

EAGER = ["Keras", "torchmetrics", "torcheval"]
PEERS = [*EAGER, "Keras jit"]


def entrants(case, shape):
    batches, classes = inputs.batches(case.kind, *shape), shape[-1]
    found = {"ours": contenders.ours(case.like_keras(sm, classes), batches)}
    if case.is_in_keras:
        pairs = zip(*(case.like_keras(k, classes) for k in (sm, keras.metrics)), strict=True)
        for ours, theirs in pairs:
            contenders.require_agreement(ours(*batches[0]), theirs(*batches[0]), case.name)
        found["Keras"] = contenders.keras_eager(case.like_keras(keras.metrics, classes), batches)
        found["Keras jit"] = contenders.keras_jit(case.like_keras(keras.metrics, classes), batches)
    if case.torchmetrics:
        found["torchmetrics"] = contenders.in_torchmetrics(case.torchmetrics(classes), batches)
    if case.torcheval:
        found["torcheval"] = contenders.in_torcheval(case.torcheval(classes), batches)
    return found


def main(only):
    header("Case", "Shape", "Ours", *PEERS, "vs eager", "vs all")
    leads = {"the fastest eager peer": [], "the fastest of all peers": []}
    for case in CASES:
        for shape in case.shapes:
            if not re.search(only, f"{case.name} {inputs.size_of(shape)}"):
                continue
            times = race(entrants(case, shape))
            for found, peers in zip(leads.values(), (EAGER, PEERS), strict=True):
                found.append(min(times[peer] for peer in peers if peer in times) / times["ours"])
            durations = [duration(times.get(name)) for name in ("ours", *PEERS)]
            ratios = [f"{found[-1]:.1f}x" for found in leads.values()]
            row(case.name, inputs.size_of(shape), *durations, *ratios)
    print()
    for peer, found in leads.items():
        print(
            f"Over {peer}: geometric mean {statistics.geometric_mean(found):.2f}x, "
            f"worst {min(found):.2f}x, {sum(x < 1 for x in found)} of {len(found)} cases below 1x."
        )
