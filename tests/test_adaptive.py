"""The default histogram: accuracy, memory and independence of order."""

import gc
import tracemalloc

import numpy as np
import pytest
from catalog import assert_close, fed, sigmoid
from sklearn.metrics import average_precision_score, roc_auc_score

import streammetrics as sm
from streammetrics._core import adaptive

MIB = 1 << 20
SHAPES = {
    "balanced": sigmoid,
    "near 0": lambda z: sigmoid(z - 14),
    "near 1": lambda z: sigmoid(z + 14),
    "around 0.3": lambda z: 0.3 + 1e-7 * z,
    "around 0.5": lambda z: 0.5 + 1e-9 * z,
    "saturated": lambda z: sigmoid(30 * z),
    "logits": lambda z: (50 * z).astype(np.float32),
    "huge logits": lambda z: 1e200 * z,
    "drifting": lambda z: sigmoid(z + np.linspace(-15, 15, len(z))),
}


def problem(rng, shape, rate=0.3):
    y = rng.random(shape) < rate
    return y, rng.normal(1.1 * y)


def streamed(metric, *arrays, size=50_000):
    for start in range(0, len(arrays[0]), size):
        metric.update_state(*(x[start : start + size] for x in arrays))
    return metric


def both_areas(**options):
    return sm.MetricCollection({"roc": sm.AUC(**options), "ap": sm.AveragePrecision(**options)})


def test_exact_up_to_65536_distinct_scores(rng):
    y, z = problem(rng, 300_000)
    levels = np.sort(rng.normal(size=65_536))
    p, weights = levels[levels.searchsorted(z).clip(max=65_535)], rng.random(len(y))
    areas = streamed(both_areas(), y, p, weights, size=7000)
    expected = {
        "roc": roc_auc_score(y, p, sample_weight=weights),
        "ap": average_precision_score(y, p, sample_weight=weights),
    }
    assert_close(areas.result(), expected, rtol=0, atol=1e-9)
    assert areas["roc"].error_bound() == 0


@pytest.mark.parametrize("rate", [0.5, 0.001])
@pytest.mark.parametrize("shape", SHAPES)
def test_close_on_two_million_rows(shape, rate, rng):
    y, z = problem(rng, 2_000_000, rate)
    p = SHAPES[shape](z)
    areas = streamed(both_areas(), y, p)
    # Ordering the rows first only makes scikit-learn's own sort faster.
    order = p.argsort()
    error = abs(areas["roc"].result() - roc_auc_score(y[order], p[order]))
    assert error <= min(1e-5, areas["roc"].error_bound() + 1e-12)
    assert abs(areas["ap"].result() - average_precision_score(y[order], p[order])) < 1e-4


def test_the_bound_admits_a_crowd_that_the_buckets_cannot_resolve(rng):
    y, z = problem(rng, 500_000)
    p = np.where(rng.random(len(y)) < 0.5, rng.random(len(y)), 0.3 + 1e-9 * z)
    metric = streamed(sm.AUC(), y, p)
    assert abs(metric.result() - roc_auc_score(y, p)) <= metric.error_bound()


@pytest.mark.parametrize("shape", ["balanced", "drifting", "logits"])
def test_order_split_and_shards_do_not_change_the_state(shape, rng):
    y, z = problem(rng, 400_000)
    p = SHAPES[shape](z)
    expected = fed(sm.AUC(), y, p).state_dict()
    for order in (rng.permutation(len(y)), p.argsort()):
        assert streamed(sm.AUC(), y[order], p[order], size=4099).state_dict() == expected
        merged = sm.AUC()
        merged.merge_state(fed(sm.AUC(), y[i], p[i]) for i in np.split(order, [9, 300_000]))
        assert merged.state_dict() == expected


def test_a_coarse_histogram_resumes_from_a_checkpoint(rng):
    y, p = problem(rng, 400_000)
    resumed = sm.AUC()
    resumed.load_state_dict(fed(sm.AUC(), y[:300_000], p[:300_000]).state_dict())
    assert fed(resumed, y[300_000:], p[300_000:]).state_dict() == fed(sm.AUC(), y, p).state_dict()


def most_memory_kept(metric, batches):
    gc.collect()
    tracemalloc.start()
    try:
        return max(fed(metric, *batch) and tracemalloc.get_traced_memory()[0] for batch in batches)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("rows", "size"), [(20_000, 1), (2_000_000, 4096), (2_000_000, 500_000)])
def test_keeps_at_most_8_mib(rows, size, rng):
    arrays = *problem(rng, rows), rng.random(rows)
    batches = [[x[i : i + size] for x in arrays] for i in range(0, rows, size)]
    assert most_memory_kept(sm.AUC(), batches) <= 8 * MIB


def test_a_thousand_labels(rng):
    y, z = problem(rng, (12_000, 1000), rate=0.1)
    p = sigmoid(z).astype(np.float32)
    metric, batches = (
        sm.AUC(multi_label=True),
        list(zip(np.split(y, 60), np.split(p, 60), strict=True)),
    )
    assert most_memory_kept(metric, batches) <= 128 * MIB
    assert abs(metric.result() - roc_auc_score(y, p)) < 1e-4
    assert abs(sm.AveragePrecision(multi_label=True)(y, p) - average_precision_score(y, p)) < 1e-4


def test_curves_in_a_collection_sort_once(rng, monkeypatch):
    folds, fold = [], adaptive._fold
    monkeypatch.setattr(adaptive, "_fold", lambda *args: folds.append(args) or fold(*args))
    sm.MetricCollection(["auc", "average_precision", sm.PrecisionAtRecall(0.5)])(*problem(rng, 99))
    assert len(folds) == 1
