"""Large and waiting batches take short cuts, which must hold on the values that they dislike."""

import threading

import numpy as np
import pytest
from catalog import assert_close
from scipy.special import logsumexp

import streammetrics as sm
from streammetrics._backends import NUMPY
from streammetrics._engine import blocks
from streammetrics._state.storage import encode_array
from streammetrics._state.table import Table


@pytest.fixture(params=["plain", "compiled"])
def routed(request):
    if request.param == "plain":
        return lambda metric: metric
    pytest.importorskip("numba")
    return lambda metric: metric.compile()


@pytest.mark.parametrize("shape", [(5, 6), (3000, 6), (40, 100), (300, 600)], ids=str)
def test_tied_scores_go_to_the_lowest_class(shape, routed, rng):
    y, p = rng.integers(6, size=shape[0]), rng.integers(3, size=shape).astype(np.float32)
    order = np.argsort(-p, kind="stable")
    assert_close(routed(sm.SparseCategoricalAccuracy())(y, p), np.mean(order[:, 0] == y))
    expected = np.mean((order[:, :2] == y[:, None]).any(1))
    assert_close(routed(sm.SparseTopKCategoricalAccuracy(2))(y, p), expected)


@pytest.mark.parametrize("rows", [20, 5000])
def test_a_score_on_a_threshold_of_the_grid_is_not_above_it(rows, routed, rng):
    y, steps = np.arange(rows) % 2, rng.integers(1, 32, size=rows)
    # Each score ties with those that lie up to half a step below it.
    p = (steps - 0.5 * rng.integers(2, size=rows)) / 32
    gaps = steps[y == 1][:, None] - steps[y == 0]
    assert_close(routed(sm.AUC(33))(y, p), np.mean((gaps > 0) + (gaps == 0) / 2))


@pytest.mark.parametrize("offset", [-3000, -95, 60, 3000])
@pytest.mark.parametrize("shape", [(4, 5), (300, 600)], ids=str)
def test_logits_far_from_zero(shape, offset, routed, rng):
    y, p = rng.integers(5, size=shape[0]), (rng.normal(size=shape) + offset).astype(np.float32)
    expected = np.mean(logsumexp(p.astype(float), 1) - p[np.arange(len(y)), y])
    assert_close(routed(sm.SparseCategoricalCrossentropy(from_logits=True))(y, p), expected, 1e-6)


@pytest.mark.parametrize("rows", [3, 5000, 1_200_000])
def test_squares_beyond_float32(rows, routed):
    y, p = np.zeros(rows, np.float32), np.full(rows, 2.0**80, np.float32)
    for weights in (None, np.full(rows, 0.5)):
        assert_close(routed(sm.RootMeanSquaredError())(y, p, weights), 2.0**80)


@pytest.mark.parametrize("rows", [2, 5000])
def test_a_reset_drops_batches_that_nobody_has_read(rows, routed):
    metric = routed(sm.MeanAbsoluteError())
    metric.update_state(np.zeros(rows), np.full(rows, 9.0))
    metric.reset_state()
    assert metric(np.zeros(rows), np.ones(rows)) == 1


def test_cells_added_in_place_are_taken_back():
    class Picky(sm.Metric):
        def update_state(self, y_true, y_pred, sample_weight=None):
            if len(y_true) == 2:
                raise ValueError("a pair")

        def result(self):
            return 0.0

    matrix = sm.ConfusionMatrix(100)
    both, ids = sm.MetricCollection([matrix, Picky()]), np.arange(20_000) % 100
    both.update_state(ids, ids)
    with pytest.raises(ValueError, match="a pair"):
        both.update_state([1, 2], [3, 4])
    assert_close(both[matrix.name].result(), 200 * np.eye(100))


def test_an_error_in_a_helping_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(blocks, "thread_count", lambda: 2)
    has_failed = threading.Event()

    def run(index):
        if threading.current_thread() is threading.main_thread():
            return has_failed.wait(30)
        has_failed.set()
        raise ValueError("in the helper")

    with pytest.raises(ValueError, match="in the helper"):
        list(blocks.each_block(NUMPY, run, [(0,), (1,)]))


def test_a_stored_cell_outside_its_table_is_refused():
    cells = [encode_array(np.array([10_000])), encode_array(np.ones(1))]
    with pytest.raises(ValueError, match="outside"):
        Table("counts", (100, 100)).load({"shape": [100, 100], "cells": cells})
