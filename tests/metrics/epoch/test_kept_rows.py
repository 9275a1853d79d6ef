"""What all the metrics that keep their rows must do alike."""

import json
import math
import pickle

import numpy as np
import pytest
from catalog import assert_close, fed
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=60)
P = (RNG.random(60) + Y / 4).round(1)
QUERIES = np.arange(60) % 6
SUBJECTS = {
    "function": (lambda: sm.EpochMetric(sk.roc_auc_score), sk.roc_auc_score(Y, P)),
    "spearman": (sm.SpearmanCorrelation, stats.spearmanr(Y, P).statistic),
    "by_query": (
        lambda: sm.ByQuery(sm.NDCG(3)),
        sk.ndcg_score(Y.reshape(10, 6).T, P.reshape(10, 6).T, k=3),
    ),
}


class Subject:
    def __init__(self, kind):
        self.make, self.expected = SUBJECTS[kind]
        self.has_groups = kind == "by_query"

    def keywords(self, rows=slice(None)):
        return {"groups": QUERIES[rows]} if self.has_groups else {}

    def fed(self, rows=slice(None), metric=None):
        return fed(metric or self.make(), Y[rows], P[rows], **self.keywords(rows))


@pytest.fixture(params=SUBJECTS)
def subject(request):
    return Subject(request.param)


def test_batching_changes_nothing(subject):
    metric = subject.make()
    assert metric.result() == 0
    for rows in slice(0, 7), slice(7, 7), 7, slice(8, None):
        subject.fed(rows, metric)
    assert_close(metric.result(), subject.expected)
    metric.reset_state()
    assert metric.state_dict() == subject.make().state_dict()


def test_columns_are_read_as_vectors(subject):
    assert_close(subject.make()(Y, P[:, None], **subject.keywords()), subject.expected)


def test_input_is_copied(subject):
    y, p = Y.copy(), P.copy()
    metric = fed(subject.make(), y, p, **subject.keywords())
    y[:], p[:] = 0, 0
    assert_close(metric.result(), subject.expected)


def test_rows_of_weight_zero_and_masked_rows_are_left_out(subject):
    metric, rows = subject.fed(), slice(2)
    metric.update_state([7, 7], [math.nan, 1], [0, 0], **subject.keywords(rows))
    metric.update_state([7, 7], np.ma.masked_invalid([math.nan] * 2), **subject.keywords(rows))
    assert_close(metric.result(), subject.expected)


def test_in_a_collection_with_a_history(subject):
    metric, history = subject.make(), sm.History()
    collection = sm.MetricCollection({"own": metric, "mae": "mae"}, prefix="val_")
    for scores in 1 - P, P, 1 - P:
        with collection.epoch(history):
            collection.update_state(Y, scores, **subject.keywords())
    assert_close(history.history["val_own"][1], subject.expected)
    assert history.best("val_own") == (1, history.history["val_own"][1])


def test_a_batch_that_another_member_refuses_is_not_kept(subject):
    collection = sm.MetricCollection(
        {"own": subject.make(), "last": sm.EpochMetric(stats.pearsonr)}
    )
    subject.fed(metric=collection)
    with pytest.raises(ValueError, match="only 0 and 1"):
        collection.update_state(Y, 1 - P, 2.0, **subject.keywords())
    assert_close(collection.result()["own"], subject.expected)


def test_goes_on_from_a_config_and_a_checkpoint(subject):
    first = subject.fed(slice(25))
    config, state = json.loads(json.dumps([sm.metrics.serialize(first), first.state_dict()]))
    twin = sm.metrics.deserialize(config, {"roc_auc_score": sk.roc_auc_score})
    twin.load_state_dict(state)
    assert (twin.name, twin.direction) == (first.name, "max")
    for metric in twin, pickle.loads(pickle.dumps(first)):
        assert_close(subject.fed(slice(25, None), metric).result(), subject.expected)
    assert first.clone().result() == 0


def test_merges_and_synchronizes(subject):
    shards = [subject.fed(rows) for rows in (slice(25), slice(0), slice(25, None))]
    states = [shard.state_dict() for shard in shards]
    assert_close(sm.synchronize(shards[0], lambda _: states).result(), subject.expected)
    shards[0].merge_state(shards[1:])
    assert_close(shards[0].result(), subject.expected)


def test_in_a_window(subject):
    window = sm.Windowed(subject.make(), 2)
    for rows in slice(9), slice(25), slice(25, None):
        subject.fed(rows, window)
    assert_close(window.result(), subject.expected)


def test_takes_tensors_that_need_gradients(subject):
    torch = pytest.importorskip("torch")
    p = torch.tensor(P, dtype=torch.bfloat16, requires_grad=True)
    keywords = {key: torch.tensor(x) for key, x in subject.keywords().items()}
    assert_close(subject.make()(torch.tensor(Y), p, **keywords), subject.expected)


@pytest.mark.parametrize(
    ("y", "p", "weights", "message"),
    [
        ([0, 1], [0.5], None, "same number of rows"),
        ([0, 1], None, None, "y_pred"),
        ([0, 1], [[0.5], [0.1, 0.2]], None, "y_pred"),
        ([0, 1], [[0.5, 0.5], [0.1, 0.2]], None, "y_pred.*shape"),
        (["a", "b"], [0.5, 0.1], None, "y_true"),
        (["a", None], [0.5, 0.1], None, "y_true.*missing"),
        ([0, 1], np.ma.masked_less([[1, 0], [1, 1]], 1), None, "whole rows"),
        ([0, 1], [0.5, 0.1], [1, math.nan], "sample_weight.*index 1"),
        ([0, 1], [0.5, 0.1], [1, 1, 1], "sample_weight.*2 rows"),
        ([0, 1], [0.5, 0.1], [[1, 1]], "sample_weight.*2 rows"),
        ([0, 1], [0.5, 0.1], ["a", "b"], "sample_weight.*text"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(subject, y, p, weights, message):
    metric = subject.fed()
    before = metric.state_dict()
    with pytest.raises(ValueError, match=f"^{type(metric).__name__} .*{message}"):
        metric.update_state(y, p, weights, **subject.keywords(slice(2)))
    assert metric.state_dict() == before


def test_state_over_the_limit_is_refused(subject, monkeypatch):
    metric = subject.fed()
    monkeypatch.setattr("streammetrics._state.variable.MAX_STATE_BYTES", 2500)
    with pytest.raises(ValueError, match="limit"):
        subject.fed(metric=metric)
    assert_close(metric.result(), subject.expected)
