"""What `compile()` costs in a fresh process, and after how many updates it has paid for itself."""

import math
import pickle
import re
import subprocess
import sys

import streammetrics as sm
from benchmarks import contenders, inputs
from benchmarks.cases import CASES
from benchmarks.timing import duration, header, race, repeating, row

FRESH = """
import pickle, sys, time
subject, batch = pickle.load(sys.stdin.buffer)
start = time.perf_counter()
subject.compile().update_state(*batch)
print(time.perf_counter() - start)
"""


def seconds_to_compile(subject, batch):
    """From before Numba is imported until the first update has returned."""
    given = pickle.dumps((subject, batch))
    return float(subprocess.check_output([sys.executable, "-c", FRESH], input=given))


def main(only):
    header("Case", "Shape", "To compile", "Plain", "Compiled", "Updates to pay for it")
    for case in CASES:
        if not re.search(only or "collection|^Precision|^MeanSquaredError", case.name):
            continue
        cost = None
        for shape in case.shapes:
            batches = inputs.batches(case.kind, *shape)
            subject = contenders.as_one(case.like_keras(sm, shape[-1]))
            cost = cost or seconds_to_compile(subject, batches[0])  # It serves every size.
            routes = {"plain": subject.clone(), "compiled": subject.clone().compile()}
            runs = {name: repeating(x.update_state, batches) for name, x in routes.items()}
            plain, compiled = race(runs).values()
            updates = f"{math.ceil(cost / (plain - compiled)):,}" if compiled < plain else "never"
            times = map(duration, (plain, compiled))
            row(case.name, inputs.size_of(shape), f"{cost:.1f} s", *times, updates)
