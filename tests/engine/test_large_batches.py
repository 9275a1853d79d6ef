"""Blocks and threads: the same numbers, in bounded memory."""

import multiprocessing
import os
import tracemalloc

import numpy as np
import pytest
from catalog import assert_close, data, fed
from fresh_process import output_of

import streammetrics as sm

MIB = 1 << 20


def test_threads_obey_the_environment_and_do_not_change_a_bit():
    program = """
        import threading
        y, p, weights = np.random.default_rng(0).random((3, 1_500_000), np.float32)
        print(sm.MeanSquaredError()(y, p), sm.R2Score()(y, p, weights), threading.active_count())
    """
    alone, threaded = (output_of(program, OMP_NUM_THREADS=count).split() for count in "14")
    assert alone == [*threaded[:2], "1"]


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_on_one_core_starts_no_thread():
    program = """
        import os, threading
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        print(sm.Sum()(np.ones(2_000_000)), threading.active_count())
    """
    assert output_of(program, OMP_NUM_THREADS="4") == "2000000.0 1"


def large_sum():
    return sm.Sum()(np.ones(2_000_000))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_survive_a_fork():
    assert large_sum() == 2_000_000
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_sum).get(timeout=30) == 2_000_000


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_language_model_logits_need_under_32_mib(dtype, is_weighted, rng):
    row = rng.normal(size=50_000).astype(dtype)
    y, logits = rng.integers(50_000, size=(4, 128)), np.broadcast_to(row, (4, 128, 50_000))
    collection = sm.MetricCollection(
        [
            "accuracy",
            sm.SparseTopKCategoricalAccuracy(ignore_class=0),
            sm.Perplexity(from_logits=True),
            sm.F1Score("macro"),
            sm.Precision(top_k=3),
            sm.CalibrationError(from_logits=True),
        ]
    )
    weights = y % 5 if is_weighted else None
    assert peak_memory(lambda: collection.update_state(y, logits, weights)) < 32 * MIB


@pytest.mark.parametrize(
    "metric",
    [sm.AUC(), sm.AUC(10_000), sm.Precision(list(np.linspace(0, 1, 500))), sm.R2Score()],
    ids=repr,
)
def test_a_long_batch_needs_under_32_mib(metric, rng):
    y, p = rng.random(6_000_000) < 0.5, rng.random(6_000_000)
    for batch in ((y, p, p), (y, p.astype(np.float32))):
        assert peak_memory(lambda batch=batch: metric.clone().update_state(*batch)) < 32 * MIB


def test_a_small_batch_does_not_copy_a_large_state():
    collection = sm.MetricCollection([sm.MeanIoU(1000), sm.Mean()])
    for _ in range(3):
        collection.update_state(np.arange(400_000) % 1000, np.arange(400_000) % 999, mean=1)
    assert peak_memory(lambda: collection.update_state([1, 2], [1, 3], mean=1)) < 100_000


def test_a_refused_batch_undoes_changes_to_a_large_state():
    collection = sm.MetricCollection([sm.MeanIoU(1000), sm.Mean()])
    for rows in (2, 400_000, 2):
        before, ids = collection.state_dict(), np.arange(rows) % 1000
        with pytest.raises(ValueError, match="must be numbers"):
            collection.update_state(ids, ids, mean="high")
        assert collection.state_dict() == before
        collection.update_state(ids, ids, mean=1)


def test_per_class_scores_take_50000_classes():
    ids = np.arange(50_000)
    metric = sm.F1Score("macro", num_classes=50_000)
    assert peak_memory(lambda: metric.update_state(ids, ids - ids % 2)) < 8 * MIB
    assert_close(metric.result(), 1 / 3)


def test_float32_keeps_six_digits_over_a_long_stream():
    y, p = (np.tile(x, 3000).astype(np.float32) for x in data("real", 1000))
    expected = np.mean((p.astype(float) - y) ** 2)
    assert_close(fed(sm.MeanSquaredError(), y, p)(y, p), expected, 1e-6)


@pytest.mark.parametrize("has_run_before", [False, True])
@pytest.mark.parametrize(
    "late",
    [
        "atexit.register(report)",
        "threading.Thread(target=lambda: (threading.main_thread().join(), report())).start()",
    ],
    ids=["atexit", "thread"],
)
def test_a_large_batch_after_the_main_thread_has_ended(late, has_run_before):
    program = f"""
        import atexit, threading
        def report():
            print(sm.Sum()(np.ones(2_000_000)))
        if {has_run_before}:
            report()
        {late}
    """
    assert output_of(program, OMP_NUM_THREADS="4").split() == ["2000000.0"] * (1 + has_run_before)


@pytest.mark.parametrize("classes", [3, 70, 200])
def test_every_block_of_a_large_batch_counts(classes, rng):
    """The blocks' tables are joined all at once, a few at a time, or not at all."""
    y, p = rng.integers(classes, size=(2, 1_500_000))
    expected = np.bincount(y * classes + p).reshape(classes, classes)
    np.testing.assert_array_equal(sm.ConfusionMatrix(classes)(y, p), expected)


def test_small_batches_that_nobody_reads_do_not_pile_up():
    metric, y = sm.MeanAbsoluteError(), np.zeros(4096)
    assert peak_memory(lambda: [metric.update_state(y, y) for _ in range(1000)]) < 16 * MIB
