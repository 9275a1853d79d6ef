"""Features that are each right alone, used together."""

import sys
import threading

import numpy as np
import pytest
from catalog import assert_close, fed
from sklearn.metrics import roc_auc_score

import streammetrics as sm

masked = np.ma.array
ROWS = [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]


@pytest.mark.parametrize(
    "metric",
    [sm.F1Score("micro"), sm.Precision(average="macro"), sm.AUC(multi_label=True), sm.NDCG()],
    ids=repr,
)
@pytest.mark.parametrize("rows", [3, 4])
def test_a_masked_class_id_removes_its_row(metric, rows):
    ids = masked([0, 1, 2, 2], mask=[0, 0, 1, 0])[:rows]
    assert metric.clone()(ids, ROWS[:rows]) == 1
    assert metric.clone()(ids, masked(ROWS[:rows], mask=False)) == 1


@pytest.mark.parametrize(
    ("metric", "y", "p", "expected"),
    [
        (sm.PearsonCorrelation(axis=0), [[[1], [11]], [[2], [12]]], [[[2], [12]], [[1], [11]]], -1),
        (sm.CosineSimilarity(), [[1], [-1], [1]], [1, 1, 1], 1 / 3),
        (sm.CategoricalCrossentropy(), [[[1], [0]]], [[0.9, 0.1]], -np.log(0.9)),
        (sm.CategoricalAccuracy(), [[0, 1]] * 2, [[[0.1], [0.9]]] * 2, 1),
        (sm.Precision(axis=1), [[[1, 0], [1, 0]]], np.full((1, 2, 2), 0.9), 0.5),
    ],
)
def test_a_spare_axis_does_not_change_what_a_row_is(metric, y, p, expected):
    assert_close(metric(y, p), expected)


@pytest.mark.parametrize("metric", [sm.Precision(axis=1), sm.DiceScore(axis=1)], ids=repr)
def test_weights_per_pixel_go_beside_channels(metric):
    assert metric([[[1, 0], [1, 0]]], np.full((1, 2, 2), 0.9), [[1, 0]]) == 1


def test_a_squeezed_last_image_is_one_image():
    metric = fed(sm.DiceScore(per_image=True), [[1, 1, 0]], [[1, 1, 0]])
    assert_close(metric([1, 1, 0], [1, 0, 0]), (1 + 2 / 3) / 2)


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (sm.AUC, lambda metric: metric.true_positives[0]),
        (lambda: sm.MetricCollection([sm.AUC()]), lambda both: both["auc"].true_positives[0]),
        (lambda: sm.WithInterval(sm.TruePositives(0)), lambda metric: metric.result().value),
        (lambda: sm.Windowed(sm.TruePositives(0), 999), lambda metric: metric.result()),
    ],
)
def test_another_thread_may_read_meanwhile(make, count, rng, fast_switching):
    metric, is_done, errors = make(), threading.Event(), []

    def read():
        try:
            while not is_done.is_set():
                metric.result()
        except Exception as error:
            errors.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(400):
            metric.update_state(np.arange(64) % 2, rng.random(64) + 0.1)
    finally:
        is_done.set()
        reader.join()
    assert (count(metric), errors) == (400 * 32, [])


@pytest.fixture
def fast_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_class_names_in_another_order_are_refused():
    def made(*names):
        return sm.MetricCollection([sm.Recall(average="none", class_names=names)])

    source = fed(made("cat", "dog"), ["cat", "dog"], ["cat", "cat"])
    with pytest.raises(ValueError, match="another order"):
        made("dog", "cat").merge_state([source])
    with pytest.raises(ValueError, match="another order"):
        made("dog", "cat").load_state_dict(source.state_dict())
    renamed = made("Katze", "Hund")
    renamed.load_state_dict(source.state_dict())
    assert renamed.scalars() == {"recall_Katze": 1, "recall_Hund": 0}


def test_a_collection_calls_the_update_of_a_mixin():
    class Doubling:
        def update_state(self, y_true, y_pred):
            super().update_state(y_true, 2 * y_pred)

    class Doubled(Doubling, sm.MeanAbsoluteError):
        pass

    assert sm.MetricCollection({"own": Doubled()})([0.0], [1.0]) == {"own": 2}


def test_wrappers_know_what_a_metric_takes_for_padding():
    padded = sm.WithInterval(sm.HitRate(1))([0] * 5 + [-1] * 995, [[0.9, 0.1]] * 1000)
    assert padded.low < 0.7
    sliced = sm.Sliced(sm.F1Score("macro", ignore_class=0))
    assert fed(sliced, np.eye(3), np.eye(3), groups=[7] * 3).support() == {7: 2}


@pytest.mark.parametrize("mean", [sm.Mean(), sm.Windowed(sm.Mean(), 5)], ids=repr)
def test_the_weight_of_a_loss(mean):
    def made(other):
        return sm.MetricCollection({"loss": mean.clone(), "other": other})

    collection = fed(made(sm.Accuracy()), masked([[1, 1, 1]], mask=False), [[1, 1, 1]], loss=1.0)
    assert collection([[1, 1, 1]], [[1, 1, 1]], loss=3.0)["loss"] == 2
    collection = fed(made(sm.CategoricalAccuracy()), np.eye(2), np.eye(2), loss=1.0)
    assert collection([0, 1], [0.1, 0.9], loss=4.0)["loss"] == 2


def test_a_sum_counts_beside_labels_that_are_all_ignored():
    collection = sm.MetricCollection([sm.Sum(name="tokens"), sm.Accuracy(ignore_class=-1)])
    assert fed(collection, [-1], [0], tokens=9)([1], [1], tokens=1)["tokens"] == 10


def test_a_string_takes_the_names_of_the_other_members():
    recall = sm.Recall(average="macro", class_names=["a", "b"], ignore_class="pad")
    collection = sm.MetricCollection([recall, "accuracy"])
    assert collection(["a", "b", "pad"], [[0.9, 0.1]] * 3)["accuracy"] == 0.5


def test_a_refused_reset_changes_nothing():
    class Forgetful(sm.Metric):
        calls = 0

        def update_state(self, y_true, y_pred):
            self.calls += 1

    collection = fed(sm.MetricCollection(["mae", Forgetful()]), [0], [2])
    with pytest.raises(ValueError, match=r"self\.calls"):
        collection.reset_state()
    assert collection["mae"].result() == 2


@pytest.mark.parametrize("rows", [30, 3000])
@pytest.mark.parametrize("order", [1, -1])
def test_a_mask_that_hides_nothing_joins_with_one_that_does(rows, order):
    rng = np.random.default_rng(0)
    y, p = rng.integers(2, size=(2, rows, 3)), rng.random((2, rows, 3))
    mask = np.stack([np.ones((rows, 3), bool), rng.random((rows, 3)) < 0.7])
    error, area = sm.MeanSquaredError(multioutput="raw_values"), sm.AUC(multi_label=True)
    for batch in list(zip(y, p, mask, strict=True))[::order]:
        error.update_state(*batch)
        area.update_state(*batch)
    columns = [(y[..., i][mask[..., i]], p[..., i][mask[..., i]]) for i in range(3)]
    assert error.result() == pytest.approx([np.mean((a - b) ** 2) for a, b in columns])
    assert area.per_class() == pytest.approx([roc_auc_score(*column) for column in columns])
