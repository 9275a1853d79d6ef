"""`add_list`, as a user's metric uses it."""

import copy
import json
import pickle
import sys
import tracemalloc

import numpy as np
import pytest

import streammetrics as sm
from streammetrics._state import variable


class Kept(sm.Metric):
    """Keeps its rows, and refuses a batch after appending it if told to."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.rows = self.add_list(name="rows")

    def update_state(self, values, fail=False):
        self.rows.append(values)
        if fail:
            raise sm.InputError("the batch is bad")

    def result(self):
        return len(self.rows)


class Labels(Kept):
    def update_state(self, y_true, y_pred):
        self.rows.append(y_true)


class Predictions(Kept):
    def update_state(self, y_true, y_pred):
        self.rows.append(y_pred)


class KeptTwice(Kept):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.again = self.add_list()

    def update_state(self, values):
        self.rows.append(values)
        self.again.append(values)


def holding(*batches):
    """Appended directly, since `update_state` would widen narrow integers."""
    metric = Kept()
    for batch in batches:
        metric.rows.append(batch)
    return metric


def assert_rows(metric, expected):
    np.testing.assert_array_equal(metric.rows.value, np.asarray(expected), strict=True)
    assert len(metric.rows) == len(expected)


def through_json(metric):
    twin = holding([[["replaced"]]])
    twin.load_state_dict(json.loads(json.dumps(metric.state_dict())))
    return twin


def test_rows_are_joined_in_their_order():
    assert_rows(holding(1, [2, 3], [], np.array(4), (5,)), [1, 2, 3, 4, 5])
    assert_rows(holding([], [[1, 2]], np.empty((0, 7)), [[3, 4]]), [[1, 2], [3, 4]])
    assert_rows(holding(), np.empty(0))
    assert np.mean(holding([1, 2], [6]).rows) == 3


def test_neither_the_input_nor_the_value_is_the_state():
    batch = np.array([1, 2])
    metric = holding(batch)
    batch[0] = 9
    metric.rows.value[1] = 9
    np.asarray(metric.rows)[1] = 9
    assert_rows(metric, [1, 2])


HASH = np.array([2**63 + 1], np.uint64)
MIXED = [
    ([np.uint8([255]), np.int8([-1])], np.int16([255, -1])),
    ([[True], [2], [0.5]], [1, 2, 0.5]),
    ([np.float16([0.5])], np.float32([0.5])),
    ([["a"], ["longer"], [b"b"]], ["a", "longer", "b"]),
    ([[2**62 + 1], HASH, [3]], np.array([2**62 + 1, 2**63 + 1, 3], np.uint64)),
    ([np.uint64([2**62 + 1]), [-1]], [2**62 + 1, -1]),
]


@pytest.mark.parametrize(("batches", "expected"), MIXED)
def test_mixed_types_are_joined_without_loss(batches, expected):
    assert_rows(holding(*batches), expected)
    merged = Kept()
    merged.merge_state([holding(batch) for batch in batches])
    assert_rows(merged, expected)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ([[1, 2]], [[1, 2, 3]], r"shape \(3,\) after int64 rows of shape \(2,\)"),
        ([1], ["a"], "must be alike"),
        ([-1], HASH, "no type for negative integers"),
        ([1], [[1], [2, 3]], "rectangular"),
        ([1], {"a": 1}, "a dict"),
        ([1], None, "rectangular"),
        ([1], np.array([1j]), "real numbers"),
        ([1], np.ma.masked_equal([1, 2], 2), "cannot keep a mask"),
    ],
)
def test_rows_that_do_not_fit_are_refused(first, second, message):
    metric = holding(first)
    with pytest.raises(sm.InputError, match=f"^Kept 'kept': .*{message}"):
        metric.update_state(second)
    assert_rows(metric, first)


def test_a_reset_forgets_the_rows_and_their_shape():
    metric = holding([[1, 2]])
    metric.reset_state()
    assert metric.result() == 0
    metric.update_state(["a"])
    assert_rows(metric, ["a"])


@pytest.mark.parametrize("earlier", [[], [1]])
def test_a_refused_batch_leaves_no_trace(earlier):
    metric = holding(earlier)
    size = len(pickle.dumps(metric))
    with pytest.raises(sm.InputError):
        metric.update_state(np.zeros(1000), fail=True)
    assert len(pickle.dumps(metric)) < size + 100
    metric.update_state([2])
    assert_rows(metric, [*earlier, 2])


def test_another_members_refusal_takes_the_rows_back():
    both = sm.MetricCollection([Labels(), Predictions()])
    both.update_state([1], [0.9])
    with pytest.raises(sm.InputError, match="alike"):
        both.update_state([2], ["text"])
    both.update_state([0], [0.9])
    assert_rows(both["labels"], [1, 0])


def test_merged_metrics_go_their_own_ways():
    empty, first, second = Kept(), holding([1], [2]), holding([3])
    empty.merge_state([first])
    first.merge_state([Kept(), second, second])
    for number, metric in enumerate([empty, first, second], 7):
        metric.update_state(number)
    assert_rows(empty, [1, 2, 7])
    assert_rows(first, [1, 2, 3, 3, 8])
    assert_rows(second, [3, 9])


def test_a_refused_merge_changes_nothing():
    metric = holding([1])
    with pytest.raises(sm.InputError, match="alike"):
        metric.merge_state([holding([2]), holding([[3, 4]])])
    metric.update_state(5)
    assert_rows(metric, [1, 5])


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
STORED = {
    **{name: np.array([np.iinfo(name).min, np.iinfo(name).max], name) for name in INTEGERS},
    **{name: np.array([np.nan, -np.inf, 1 / 3], name) for name in ("float32", "float64")},
    "bool": np.array([True, False]),
    "text": np.array(["", "naïve", "猫 🐈", "a\0b"]),
    "empty text": np.array([""]),
    "rows of text": np.array([["a", "bc"]]),
    "column-major": np.arange(24).reshape(2, 3, 4).T,
    "rows without values": np.empty((3, 0)),
    "no rows": np.empty(0),
}


@pytest.mark.parametrize("kind", STORED)
@pytest.mark.parametrize(
    "restore", [through_json, copy.deepcopy, lambda metric: pickle.loads(pickle.dumps(metric))]
)
def test_a_restored_list_keeps_its_type_and_goes_on(restore, kind):
    rows = STORED[kind]
    metric = holding(rows, rows)
    twin = restore(metric)
    twin.rows.append(rows)
    assert_rows(twin, np.concatenate([rows] * 3))
    assert_rows(metric, np.concatenate([rows] * 2))


def test_clones_share_no_rows():
    metric = holding([1])
    first, second = metric.clone(), metric.clone()
    first.update_state([2])
    second.update_state([3])
    metric.reset_state()
    assert_rows(first, [2])
    assert_rows(second, [3])
    assert metric.result() == 0


def test_synchronize_joins_the_workers_rows_in_their_order():
    workers = [holding(["a"]), Kept(), holding(["bb"], ["c"])]
    merged = sm.synchronize(workers[2], lambda _: [x.state_dict() for x in workers])
    assert_rows(merged, ["a", "bb", "c"])
    assert_rows(workers[2], ["bb", "c"])


@pytest.fixture
def limit_of_10_000_bytes(monkeypatch):
    monkeypatch.setattr(variable, "MAX_STATE_BYTES", 10_000)


@pytest.mark.usefixtures("limit_of_10_000_bytes")
class TestTheLimit:
    @pytest.mark.parametrize(
        ("first", "second"),
        [
            (np.zeros(700), np.zeros(700)),
            (np.zeros(5000, np.uint8), [0.5]),
            (["a"] * 1000, ["longer"]),
        ],
        ids=["more rows", "a wider type", "longer text"],
    )
    def test_holds_for_updates_and_merges(self, first, second):
        metric = holding(first)
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            metric.update_state(second)
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            metric.merge_state([holding(second)])
        assert_rows(metric, first)

    def test_counts_what_each_append_takes_beside_its_values(self):
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            holding(*range(200))

    def test_is_for_all_lists_of_a_metric_together(self):
        metric, other = KeptTwice(), KeptTwice()
        metric.update_state(np.zeros(400))
        other.update_state(np.zeros(400))
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            metric.update_state(np.zeros(400))
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            metric.merge_state([other])
        assert len(metric.rows) == len(metric.again) == 400

    def test_holds_for_checkpoints(self, monkeypatch):
        state, metric = holding(np.zeros(700)).state_dict(), holding([1])
        monkeypatch.setattr(variable, "MAX_STATE_BYTES", 1000)
        with pytest.raises(sm.InputError, match="1 GiB limit"):
            metric.load_state_dict(state)
        assert_rows(metric, [1])


def cost_of_an_update(metric):
    """The calls that it makes and the memory that it takes, which stand in for its time."""
    calls = []
    tracemalloc.start()
    sys.setprofile(lambda *_: calls.append(None))
    try:
        metric.update_state(np.zeros(1))
    finally:
        sys.setprofile(None)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return len(calls), peak


def test_an_append_costs_the_same_however_long_the_list():
    def cost(appends):
        metric = holding(*np.zeros((appends, 1)))
        # The least of several, since Python sometimes makes room in a list for later items.
        return np.min([cost_of_an_update(metric) for _ in range(3)], axis=0)

    (few_calls, few_bytes), (many_calls, many_bytes) = cost(2), cost(5000)
    assert many_calls == few_calls
    assert many_bytes < few_bytes + 2000
