import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catalog import METRICS, assert_close, data, each, fed
from scipy import stats

import streammetrics as sm

PLAIN = list({case.cls: case for case in METRICS}.values())


class TestSliced:
    @each(PLAIN)
    def test_each_group_equals_the_metric_on_its_rows(self, case, rng):
        inputs, groups = (*case.data(), rng.random(48)), rng.integers(3, size=48)
        expected = {g: case.make()(*(x[groups == g] for x in inputs)) for g in range(3)}
        assert_close(sm.Sliced(case.make())(*inputs, groups=groups), expected)

    @pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical])
    def test_names_and_support(self, form):
        sliced = fed(sm.Sliced("mae"), [0] * 3, [1, 2, 4], [1, 0, 2], groups=form(["b", "c", "b"]))
        assert (sliced.result(), sliced.support()) == ({"b": 3}, {"b": 3})

    def test_a_collection_with_values(self):
        sliced = sm.Sliced(sm.MetricCollection(["mae", sm.Mean(name="loss")]))
        sliced.update_state([0, 0], [1, 2], loss=[5, 7], groups=[3, 4])
        assert sliced.scalars() == {"mae_3": 1, "loss_3": 5, "mae_4": 2, "loss_4": 7}

    @pytest.mark.parametrize(
        ("groups", "message"),
        [
            (None, "groups is missing"),
            ([1], "one entry for each of 2 rows"),
            ([0.5, 1], "integers or strings"),
            ([1, math.nan], "name missing values"),
            (["a", None], "groups must"),
            (["a", 1], "all integers or all strings"),
        ],
    )
    def test_bad_groups(self, groups, message):
        with pytest.raises(ValueError, match=message):
            sm.Sliced("mae").update_state([0, 0], [0, 0], groups=groups)

    def test_a_column_of_ids_is_refused(self):
        sliced, ids = sm.Sliced("mae"), np.arange(100_001)
        with pytest.raises(ValueError, match="at most 100,000 distinct values"):
            sliced.update_state(ids, ids, groups=ids)
        assert sliced.result() == {}

    def test_an_error_has_the_position_in_the_whole_batch(self):
        sliced = sm.Sliced("auc")
        with pytest.raises(ValueError, match="first at index 2"):
            sliced.update_state([0, 1, 5], [0.1] * 3, groups=["a", "a", "b"])
        assert sliced.result() == {}

    @pytest.mark.parametrize("metric", [sm.AUC(), sm.MeanIoU(1000), sm.F1Score(num_classes=50_000)])
    def test_memory_goes_with_what_each_group_has_seen(self, metric):
        sliced, ids = sm.Sliced(metric), np.arange(400)
        tracemalloc.start()
        sliced.update_state(ids % 2, ids % 2, groups=ids // 4)
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert kept < 100 * 20_000


class TestWindowed:
    @each(PLAIN)
    def test_is_exactly_the_last_batches(self, case):
        window, batches = sm.Windowed(case.make(), 3), [case.data(20, seed) for seed in range(6)]
        for step, batch in enumerate(batches):
            recent = map(np.concatenate, zip(*batches[max(step - 2, 0) : step + 1], strict=True))
            assert_close(window(*batch), case.make()(*recent))

    def test_nan_leaves_with_its_batch(self):
        window = sm.Windowed(sm.Mean(), batches=2)
        assert_close([window(x) for x in (math.nan, 1, 3)], [math.nan, math.nan, 2])

    def test_shards_merge_by_their_newest_batches(self):
        ahead, behind = sm.Windowed(sm.Sum(), 2), fed(sm.Windowed(sm.Sum(), 2), 100)
        fed(fed(ahead, 1), 10).merge_state([behind])
        assert [ahead.result(), ahead(1000)] == [111, 1110]

    def test_a_batch_of_another_width_is_refused(self):
        window = fed(sm.Windowed(sm.F1Score(), 2), np.eye(2), np.eye(2))
        with pytest.raises(ValueError, match="number of columns"):
            window.update_state(np.eye(3), np.eye(3))
        assert window.result().tolist() == [1, 1]


class TestWithInterval:
    @each(PLAIN)
    def test_value_is_the_plain_metric(self, case):
        inputs = case.data(200)
        value, low, high = sm.WithInterval(case.make())(*inputs)
        assert_close(value, case.make()(*inputs))
        assert np.all((low <= value) & (value <= high))

    @pytest.mark.parametrize(
        ("metric", "truth"),
        [
            (sm.BinaryAccuracy(threshold=0.5, from_logits=True), stats.norm.cdf(0.5)),
            (sm.AUC(), stats.norm.cdf(1 / math.sqrt(2))),
            (sm.MeanSquaredError(), 1.25),
        ],
    )
    def test_covers_the_truth_95_times_in_100(self, metric, truth, rng):
        covered = []
        for seed in range(500):
            y = rng.integers(2, size=600)
            interval = sm.WithInterval(metric, seed=seed)(y, rng.normal(y - 0.5))
            covered.append(interval.low <= truth <= interval.high)
        assert 0.92 <= np.mean(covered) <= 0.98

    def test_width_follows_students_t(self):
        narrow, wide = (sm.WithInterval("mae", level)(*data("real", 400)) for level in (0.5, 0.99))
        expected = stats.t.ppf(0.995, 19) / stats.t.ppf(0.75, 19)
        assert_close((wide.high - wide.low) / (narrow.high - narrow.low), expected, 1e-5)

    def test_batching_does_not_change_the_bounds(self):
        y, p = data("binary", 300)
        in_two = fed(sm.WithInterval("auc"), y[:77], p[:77])(y[77:], p[77:])
        assert_close(in_two, sm.WithInterval("auc")(y, p))

    def test_wrappers_nest_in_a_collection(self):
        collection = sm.MetricCollection([sm.Sliced(sm.WithInterval("mae"))])
        collection.update_state(np.zeros(99), np.ones(99), groups=["a"] * 99)
        assert collection.scalars() == {"mae_a": 1, "mae_a_low": 1, "mae_a_high": 1}
