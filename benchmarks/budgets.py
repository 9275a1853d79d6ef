"""What sharing saves, and what an update costs in memory, by size, and at import."""

import compileall
import statistics
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np

import streammetrics as sm
from benchmarks import inputs
from benchmarks.cases import binary_collection
from benchmarks.timing import duration, header, race, repeating, row

IMPORT = "import numpy, time; t = time.time(); import streammetrics; print(time.time() - t)"


def update_each(metrics, y, p):
    for metric in metrics:
        metric.update_state(y, p)


def sharing():
    header("Binary collection of 8", "Together", "Each alone", "Share")
    for rows in (32, 4096, 1_000_000):
        batches, alone = inputs.batches(inputs.binary, rows), binary_collection(sm, 2)
        together = sm.MetricCollection(binary_collection(sm, 2))
        times = race(
            {
                "together": repeating(together.update_state, batches),
                "apart": repeating(partial(update_each, alone), batches),
            },
            rounds=41,
        )
        shared, apart = times.values()
        row(f"{rows:,}", duration(shared), duration(apart), f"{shared / apart:.2f}")


def extra_mebibytes(metric, batch):
    tracemalloc.start()
    metric.update_state(*batch)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return (peak - kept) / 2**20


def scaling():
    header("Update", "Shape", "Time", "At 10x the rows", "Extra memory there")
    for metric, kind, shape in (
        (sm.Precision(), inputs.binary, (1_000_000,)),
        (sm.AUC(), inputs.binary, (1_000_000,)),
        (sm.MeanSquaredError(), inputs.real, (1_000_000,)),
        (sm.SparseCategoricalAccuracy(), inputs.logits, (100_000, 10)),
        (sm.SparseTopKCategoricalAccuracy(), inputs.logits, (410, 50_000)),
        (sm.Perplexity(from_logits=True), inputs.logits, (410, 50_000)),
        (sm.MeanIoU(1000), inputs.ids, (32, 1000)),
    ):
        large = inputs.batches(kind, 10 * shape[0], *shape[1:], count=1)
        small = list(zip(*(np.split(x, 10) for x in large[0]), strict=True))
        runs = {x is large: repeating(metric.clone().update_state, x) for x in (small, large)}
        times = race(runs, rounds=5)
        row(
            type(metric).__name__,
            inputs.size_of(shape),
            duration(times[False]),
            f"{times[True] / times[False]:.1f}x",
            f"{extra_mebibytes(metric, large[0]):.1f} MiB",
        )


def main(only):
    sharing()
    print()
    scaling()
    compileall.compile_dir(sm.__path__[0], quiet=1)  # As pip does when it installs.
    times = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(9)]
    print(f"\nImporting streammetrics after NumPy takes {duration(statistics.median(times))}.")
