"""`update_state` on each of our routes, beside Keras on JAX, torchmetrics and torcheval."""

import re

import keras

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.cases import CASES
from benchmarks.targets import Target, summarize
from benchmarks.timing import duration, header, race, row

EAGER = ["Keras", "torchmetrics", "torcheval"]
PEERS = [*EAGER, "Keras jit"]
TARGETS = [
    Target("Plain vs eager", "Plain", EAGER, mean=2, worst=0.5),
    Target("Compiled vs eager", "Compiled", EAGER, mean=6, worst=1),
    Target("Compiled vs all", "Compiled", PEERS, mean=3, worst=1),
    Target("Our jit vs Keras jit", "Our jit", ["Keras jit"], mean=1.5),
]


def entrants(case, shape):
    batches, classes = inputs.batches(case.kind, *shape), shape[-1]
    found = contenders.our_routes(lambda: case.like_keras(sm, classes), batches, case.name)
    if case.is_in_keras:
        pairs = zip(*(case.like_keras(k, classes) for k in (sm, keras.metrics)), strict=True)
        for ours, theirs in pairs:
            contenders.require_agreement(ours(*batches[0]), theirs(*batches[0]), case.name)
        found["Keras"] = contenders.keras_eager(case.like_keras(keras.metrics, classes), batches)
        found["Keras jit"], _ = contenders.under_jit(
            case.like_keras(keras.metrics, classes), batches
        )
    if case.torchmetrics:
        found["torchmetrics"] = contenders.in_torchmetrics(case.torchmetrics(classes), batches)
    if case.torcheval:
        found["torcheval"] = contenders.in_torcheval(case.torcheval(classes), batches)
    return found


def main(only):
    columns, timings = [*contenders.ROUTES, *PEERS], {}
    header("Case", "Shape", *columns, *(target.name for target in TARGETS))
    for case in CASES:
        for shape in case.shapes:
            if not re.search(only, label := f"{case.name} {inputs.size_of(shape)}"):
                continue
            times = timings[label] = race(entrants(case, shape), 9, 0.015, most_seconds=0.4)
            durations = [duration(times.get(name)) for name in columns]
            row(case.name, inputs.size_of(shape), *durations, *(x.cell(times) for x in TARGETS))
    summarize(TARGETS, timings)
