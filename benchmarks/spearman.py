"""`SpearmanCorrelation` beside SciPy, on a million pairs. Our time includes the update."""

import re

import numpy as np
from scipy import stats

import streammetrics as sm
from benchmarks.targets import against
from benchmarks.timing import duration, header, race, repeating, row

ROWS = 1_000_000
# The type of the values, the decimals that they are rounded to, and the lead that we aim for.
CASES = {
    "float32": (np.float32, None, 3),
    "float32 with many ties": (np.float32, 2, 3),
    "float64": (np.float64, None, None),
}


def ours(y, p):
    return sm.SpearmanCorrelation()(y, p)


def scipy(y, p):
    return stats.spearmanr(y, p).statistic


def main(only):
    header(f"{ROWS:,} pairs", "ours", "SciPy", "Lead", "Aim")
    for name, (dtype, decimals, aim) in CASES.items():
        if re.search(only, name):
            pair = np.random.default_rng(0).normal(size=(2, ROWS)).cumsum(0)
            pair = (pair if decimals is None else pair.round(decimals)).astype(dtype)
            np.testing.assert_allclose(ours(*pair), scipy(*pair), 1e-9, err_msg=name)
            times = race({run: repeating(run, [pair]) for run in (ours, scipy)}, rounds=7)
            lead = against(times[scipy] / times[ours], aim)
            row(name, duration(times[ours]), duration(times[scipy]), *lead)
