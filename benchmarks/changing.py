"""`update_state` on streams whose batch size, or sequence length too, changes at every step."""

import math
import re
import statistics

import jax
import numpy as np
import torch

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.cases import CASES
from benchmarks.targets import Target, summarize
from benchmarks.timing import duration, header, race, repeating, row

PEERS = ["torchmetrics", "torcheval"]
TARGETS = [
    Target("Tensors vs eager", "Tensors", PEERS, mean=1.6, worst=0.5),
    Target("Compiled tensors vs eager", "Tensors, compiled", PEERS),
]
LIBRARIES = {"Tensors": torch.from_numpy, "NumPy": np.asarray, "JAX": jax.device_put}
SEQUENCES = {inputs.binary: (16, 100), inputs.real: (16, 100), inputs.logits: (16, 100, 50)}
"""Each kind of data that has such an entry also runs as batches of sequences."""


def streams(kind, shape):
    """Batches of that shape, and batches whose leading lengths vary by a quarter around it."""
    y, _ = kind(np.random.default_rng(0), *shape)
    axes = 2 if y.ndim > 1 and y.shape[1] > 1 else 1
    lengths = np.array(shape[:axes])
    # JAX copies every batch, so the number of different ones is bounded by memory.
    steps = min(max((1 << 24) // math.prod(shape), 8), 2000)
    rng = np.random.default_rng(1)
    varied = np.rint(lengths * rng.uniform(0.75, 1.25, (steps, axes))).astype(int).tolist()
    pools = inputs.batches(kind, max(map(math.prod, [lengths, *varied])), *shape[axes:])

    def cut(step, leading):
        pool = pools[step % len(pools)]
        return [x[: math.prod(leading)].reshape(*leading, *x.shape[1:]) for x in pool]

    return [[cut(step, x) for step, x in enumerate(each)] for each in ([lengths] * steps, varied)]


def entrants(case, shape):
    fixed, changing = streams(case.kind, shape)

    def ours():
        return contenders.as_one(case.like_keras(sm, shape[-1]))

    found = {}
    for name, convert in LIBRARIES.items():
        for label, batches in ((f"{name}, fixed", fixed), (name, changing)):
            found[label] = repeating(ours().update_state, [[*map(convert, x)] for x in batches])
    tensors = [[*map(torch.from_numpy, x)] for x in changing]
    found["Tensors, compiled"] = repeating(ours().compile().update_state, tensors)
    return found | contenders.in_pytorch(case, shape[-1], tensors)


def main(only):
    columns, timings = [*LIBRARIES, "Tensors, compiled", *PEERS], {}
    costs = [f"{name} over fixed" for name in LIBRARIES]
    header("Case", "Mean shape", *columns, *(target.name for target in TARGETS), *costs)
    for case in CASES:
        has_sequences = case.kind in SEQUENCES and case.name not in ("R2Score", "BinaryIoU")
        for shape in [*case.shapes, *[SEQUENCES.get(case.kind)] * has_sequences]:
            if not re.search(only, label := f"{case.name} {inputs.size_of(shape)}"):
                continue
            times = timings[label] = race(entrants(case, shape), 5, 0.02, most_seconds=0.3)
            row(
                case.name,
                inputs.size_of(shape),
                *(duration(times.get(name)) for name in columns),
                *(target.cell(times) for target in TARGETS),
                *(f"{times[x] / times[f'{x}, fixed']:.2f}x" for x in LIBRARIES),
            )
    summarize(TARGETS, timings)
    print()
    header("Cost of a changing shape", "Geometric mean", "Worst")
    for name in LIBRARIES if timings else ():
        ratios = [times[name] / times[f"{name}, fixed"] for times in timings.values()]
        row(name, f"{statistics.geometric_mean(ratios):.2f}x", f"{max(ratios):.2f}x")
