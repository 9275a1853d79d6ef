"""Streams whose shapes change: right results, few plans, few compiled loops and no litter."""

import gc
import weakref

import numpy as np
import pytest
from catalog import METRICS, TYPICAL, assert_close, assert_right, each, fed, weights_for
from fresh_process import output_of

import streammetrics as sm
from streammetrics._engine.plan import Plan


@pytest.fixture
def plans(monkeypatch):
    """Gains an entry for each plan that is made."""
    made, make = [], Plan.__init__
    monkeypatch.setattr(Plan, "__init__", lambda *args: made.append(1) or make(*args))
    return made


@pytest.fixture
def loops(monkeypatch):
    """Gains an entry for each loop that is compiled, starting from a process that has none."""
    pytest.importorskip("numba")
    from streammetrics._backends.loops import kernel

    made, make = [], kernel.Kernel.__init__
    monkeypatch.setattr(kernel, "_kernels", {})
    monkeypatch.setattr(kernel.Kernel, "__init__", lambda *args: made.append(1) or make(*args))
    return made


@each(METRICS, compiled=TYPICAL)
def test_every_batch_has_another_size(case):
    """Some sizes equal the number of classes or of outputs."""
    sizes = [7, 9, 4, 3, 2, 5, 1, 17]
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    for batch in zip(
        *(np.split(x, np.cumsum(sizes)[:-1]) for x in (*inputs, weights)), strict=True
    ):
        metric.update_state(*batch)
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


def test_new_batch_sizes_and_sequence_lengths_need_no_new_plans(plans, rng):
    metrics, hits = sm.MetricCollection(["accuracy", sm.Mean(name="loss")]), []
    for step in range(40):
        y = rng.integers(5, size=(10 + step, 100 - step))
        p = rng.random((*y.shape, 5))
        metrics.update_state(y, p, loss=1.0)
        hits += (p.argmax(-1) == y).ravel().tolist()
    assert_close(metrics.result()["accuracy"], np.mean(hits))
    assert len(plans) <= 2


@pytest.mark.parametrize(
    ("metric", "y", "p"),
    [
        (sm.MeanSquaredError(), (8,), (9,)),
        (sm.MeanSquaredError(), (8, 3), (3, 8)),
        (sm.SparseCategoricalAccuracy(), (8,), (9, 5)),
    ],
)
def test_a_known_plan_does_not_let_unequal_lengths_through(metric, y, p):
    for rows in (6, 7):
        metric.update_state(np.zeros((rows, *y[1:])), np.zeros((rows, *(y[1:] or p[1:]))))
    with pytest.raises(sm.InputError, match="shape"):
        metric.update_state(np.zeros(y), np.zeros(p))


def test_the_plan_of_an_empty_batch_does_not_swallow_the_next_one():
    total = sm.Sum()
    for rows in (3, 4, 0, 5):
        total.update_state(np.ones(rows))
    assert total.result() == 12


def test_a_spare_axis_is_not_taken_for_one_of_any_length():
    metric = sm.SparseCategoricalAccuracy()
    for rows in (6, 7):
        metric.update_state(np.zeros((rows, 1)), np.zeros((rows, 5)))
    with pytest.raises(sm.InputError, match="shape"):
        metric.update_state(np.zeros((8, 3)), np.zeros((8, 5)))


def test_each_epoch_settles_anew_what_a_shape_means():
    metric = sm.F1Score("micro", num_classes=3)
    y, p = np.array([[0, 1, 0], [1, 0, 0]]), np.array([[0, 0, 1], [1, 0, 0]])
    longer = np.zeros((4, 5), int)
    assert fed(metric, longer, longer)(y, p) == 24 / 26  # Both are sequences of class ids.
    metric.reset_state()
    assert metric(y, p) == 0.5  # Now they are one-hot rows.


def test_a_known_plan_does_not_vouch_for_labels_beside_fewer_classes():
    metric = fed(sm.SparseCategoricalAccuracy(), np.full(8, 4), np.ones((8, 5)))
    with pytest.raises(sm.InputError, match="y_true"):
        metric.update_state(np.full(9, 4), np.ones((9, 3)))


@pytest.mark.parametrize(
    "make",
    [sm.NDCG, lambda: sm.NDCG(5), sm.PearsonCorrelation, lambda: sm.DiceScore(per_image=True)],
)
def test_ever_new_lengths_compile_a_bounded_number_of_loops(make, loops, rng):
    plain, compiled = make(), make().compile()
    for length in range(40, 70):
        y, p = rng.integers(2, size=(length - 30, length)), rng.random((length - 30, length))
        for metric in (plain, compiled):
            metric.update_state(y, p)
    assert_close(compiled.result(), plain.result(), 1e-6)
    assert len(loops) <= 3


def test_no_configuration_compiles_more_than_eight_loops(loops):
    metric = sm.SparseCategoricalAccuracy().compile()
    for classes in range(2, 14):  # Each of these short rows would get a loop of its own.
        metric.update_state(np.arange(2), np.eye(classes)[[0, 0]])
    assert metric.result() == 0.5
    assert len(loops) == 8


def test_compile_takes_effect_after_plain_batches_of_the_same_shape(loops):
    metric = sm.MeanAbsoluteError()
    for _ in range(3):
        metric.update_state(np.zeros(4), np.ones(4))
    twin = metric.clone()
    assert not loops
    assert metric.compile()(np.zeros(4), np.full(4, 5.0)) == 2
    assert len(loops) == 1
    assert twin(np.zeros(4), np.ones(4)) == 1


def test_compile_falls_back_to_numpy_if_numba_is_switched_off():
    pytest.importorskip("numba")
    program = "print(sm.MeanAbsoluteError().compile()(np.zeros(2), np.array([1.0, 2.0])))"
    assert output_of(program, NUMBA_DISABLE_JIT="1") == "1.5"


@pytest.mark.parametrize(
    "make",
    [
        lambda: sm.ConfusionMatrix(3),
        lambda: sm.MetricCollection([sm.ConfusionMatrix(3), "accuracy"]),
        lambda: sm.Windowed(sm.ConfusionMatrix(3), 2),
    ],
)
@pytest.mark.parametrize("is_read", [False, True])
def test_a_dropped_metric_is_freed_without_the_cycle_collector(make, is_read):
    gc.disable()
    try:
        metric = fed(fed(make(), [0, 1, 2], [0, 1, 1]), [0, 1, 2], [0, 1, 1])
        if is_read:
            metric.result()
        owners = [metric, *metric._nested().values()]
        references = [weakref.ref(x) for owner in owners for x in (owner, *owner._declared)]
        del metric, owners
        assert [x() for x in references] == [None] * len(references)
    finally:
        gc.enable()
