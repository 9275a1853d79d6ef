"""`ByQuery` against the ranking references, which get one padded list for each query."""

import math
import tracemalloc

import numpy as np
import pytest
from catalog import RANKING, assert_close, assert_right, case_of, fed

import streammetrics as sm


@pytest.fixture
def lists(rng):
    """Padded labels and scores, and the query and the place of each real item, shuffled."""
    lengths = np.append(rng.integers(1, 40, 30), 1)
    is_real = np.arange(40) < lengths[:, None]
    y = np.where(is_real, rng.choice(3, is_real.shape, p=[0.8, 0.1, 0.1]), -1)
    return y, rng.normal(size=y.shape), tuple(rng.permutation(np.argwhere(is_real)).T)


@pytest.mark.parametrize("cls", RANKING)
@pytest.mark.parametrize("k", [None, [1, 5]])
def test_rows_come_in_any_order_and_batches(cls, k, lists, rng):
    (y, p, items), weights = lists, rng.random(31)
    for is_weighted in False, True:
        metric = sm.ByQuery(cls(k))
        for query, place in zip(*(np.array_split(x, 5) for x in items), strict=True):
            own = weights[query] if is_weighted else None
            metric.update_state(
                y[query, place].astype(np.uint8), p[query, place], own, groups=query
            )
        case = case_of(cls, "lists", k=k)
        expected = case.expected(y, p, sample_weight=weights if is_weighted else None)
        assert_right(metric.result(), expected)


def test_a_row_s_weight_is_its_item_s():
    found = sm.ByQuery(sm.NDCG(2))([1, 0, 1], [3, 2, 1], [1, 1, 9], groups=[7, 7, 7])
    assert_close(found, 1 / (9 + 1 / math.log2(3)))


def test_a_collection_inside_and_outside(lists):
    y, p, items = lists
    inner = sm.MetricCollection([sm.NDCG([1, 5], name="ndcg"), "mrr"])
    outer = sm.MetricCollection([sm.ByQuery(inner), sm.ByQuery(sm.HitRate([2]), "hit")], "val_")
    outer.update_state(y[items], p[items], groups=items[0])
    expected = {
        "val_ndcg_1": case_of(sm.NDCG, "lists", k=1).expected(y, p),
        "val_ndcg_5": case_of(sm.NDCG, "lists", k=5).expected(y, p),
        "val_mrr": case_of(sm.MeanReciprocalRank, "lists").expected(y, p),
        "val_hit_2": case_of(sm.HitRate, "lists", k=2).expected(y, p),
    }
    twin = sm.MetricCollection.from_config(outer.get_config())
    twin.load_state_dict(outer.state_dict())
    assert_right(twin.scalars(), expected)
    assert list(twin["hit"].scalars()) == ["hit_2"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([2**63 + 1, 2**63 + 2], np.array([2**63 + 1, 2**63 + 2], np.uint64)),
        (np.array([2**62, 2**62 + 1]), np.array([2**62, 2**62 + 1], np.uint64)),
        ([-1, 2**64 - 1], [-1, 2**64 - 1]),
        ([2**127, 2**200], [2**127, 2**200]),
        (np.array([3, 4], np.int8), [3.0, 4.0]),
        (["01", "1"], np.array([b"01", b"1"])),
        (["é" * 999 + "a", "é" * 999 + "b"], np.array(["é" * 999 + "a", "é" * 999 + "b"])),
    ],
)
def test_ids_are_kept_apart_and_found_again(first, second):
    metric = fed(sm.ByQuery("mrr"), [0, 0], [4, 1], groups=first)
    metric.load_state_dict(metric.state_dict())
    assert metric([1, 1], [2, 3], groups=second) == 0.75


def test_padding_rows_may_hold_anything():
    metric = sm.ByQuery(sm.NDCG(ignore_class=-1))
    assert metric([1, -1, 500], [1, math.nan, 2], [1, 1, 0], groups=["a", None, None]) == 1


def test_memory_does_not_go_by_the_longest_list(rng):
    groups = np.append(np.arange(20_000), np.zeros(20_000, int))
    metric = fed(sm.ByQuery(sm.HitRate(1)), groups % 2, rng.random(40_000), groups=groups)
    tracemalloc.start()
    try:
        assert_close(metric.result(), 0.5)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


def test_more_queries_than_one_batch_holds(rng):
    y, p = rng.integers(2, size=(3000, 100)), rng.random((3000, 100))
    found = sm.ByQuery(sm.NDCG(5))(y.ravel(), p.ravel(), groups=np.arange(3000).repeat(100))
    assert_right(found, case_of(sm.NDCG, "lists", k=5).expected(y, p))


@pytest.mark.parametrize(
    ("y", "p", "groups", "message"),
    [
        ([1, 0], [1, math.nan], [1, 1], "y_pred must not hold NaN.*index 1"),
        ([math.nan, 0], [1, 2], [1, 1], "y_true must not hold NaN"),
        ([101, 0], [1, 2], [1, 1], "at most 100"),
        ([1, 0], [2**60, 2**60 + 1], [1, 1], r"2\^53"),
        ([1, 0], [1, 2], None, "groups is missing"),
        ([1, 0], [1, 2], [1], "each of 2 rows"),
        ([1, 0], [1, 2], [0.5, 1], "groups must hold integers"),
        ([1, 0], [1, 2], ["1", "1"], "all integers or all strings"),
    ],
)
def test_bad_rows_are_refused_at_the_update(y, p, groups, message):
    metric = fed(sm.ByQuery(sm.MetricCollection(["mrr", "ndcg"])), [1], [1], groups=[1])
    before = metric.state_dict()
    with pytest.raises(ValueError, match=f"^ByQuery .*{message}"):
        metric.update_state(y, p, groups=groups)
    assert metric.state_dict() == before


def test_integer_ids_do_not_merge_with_text():
    first, second = (fed(sm.ByQuery("mrr"), [y], [1], groups=[x]) for y, x in ((1, 1), (0, "1")))
    with pytest.raises(ValueError, match="all integers or all strings"):
        first.merge_state([second])
    assert first.result() == 1


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("auc", "ranking metric"),
        (sm.MetricCollection(["ndcg", "auc"]), "ranking metric"),
        (sm.Sliced(sm.MetricCollection(["ndcg"])), "ranking metric"),
        (sm.NDCG(axis=0), "axis"),
        (sm.NDCG(ignore_class=255), "ignore_class"),
    ],
)
def test_other_metrics_are_refused(metric, message):
    with pytest.raises(ValueError, match=f"^ByQuery .*{message}"):
        sm.ByQuery(metric)


def test_an_interval_over_rows_is_refused():
    with pytest.raises(ValueError, match="row by row"):
        sm.WithInterval(sm.ByQuery("ndcg"))
