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
    Target("Tensors vs eager", "Tensors", EAGER, mean=2, worst=0.5),
    Target("Compiled tensors vs eager", "Tensors, compiled", EAGER, mean=5, worst=0.9),
    Target("Compiled tensors vs all", "Tensors, compiled", PEERS, mean=2.5),
    Target("NumPy vs eager", "NumPy", EAGER, mean=2, worst=0.5),
    Target("Compiled NumPy vs eager", "NumPy, compiled", EAGER, mean=6, worst=1),
    Target("Compiled NumPy vs all", "NumPy, compiled", PEERS, mean=3),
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
    return found | contenders.in_pytorch(case, classes, contenders.as_tensors(batches))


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
