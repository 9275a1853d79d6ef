import copy
import datetime
import itertools
import json
import math
import pickle
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalog import METRICS, assert_close, data, each, fed
from scipy import stats
from sklearn.metrics import roc_auc_score

import streammetrics as sm

PLAIN = list({case.cls: case for case in METRICS}.values())

HASHES = [2**63 + 1, 2**63 + 2]
DAYS = ["2024-01-31", "2024-02-01"]
WRAPPERS = {
    "sliced": sm.Sliced,
    "windowed": lambda metric: sm.Windowed(metric, 3),
    "interval": sm.WithInterval,
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def feed(wrapper, *inputs, groups=None):
    if not isinstance(wrapper, sm.Sliced):
        return fed(wrapper, *inputs)
    return fed(wrapper, *inputs, groups=np.arange(len(inputs[0])) % 2 if groups is None else groups)


def restored(source):
    twin = source.clone()
    twin.load_state_dict(json.loads(json.dumps(source.state_dict())))
    return twin


def merged(shards):
    total = shards[0].clone()
    total.merge_state(shards)
    return total


class OneWidth(sm.Metric):
    """Its reading of the stream is the width of a row."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.width = self.add_variable(aggregation="max")

    def update_state(self, values):
        if int(self.width) not in (0, values.shape[1]):
            raise ValueError("another width")
        self.width.assign(values.shape[1])

    def _adopt_schema(self, other):
        self.width.assign(int(other.width))

    def result(self):
        return self.width


@each_wrapper
class TestEveryWrapper:
    def test_rows_beside_a_class_axis_at_1(self, wrap, rng):
        y, p = rng.integers(3, size=(40, 5)), rng.dirichlet([1] * 3, (40, 5)).transpose(0, 2, 1)
        wrapper = feed(wrap(sm.SparseCategoricalCrossentropy(axis=1)), y, p)
        assert_close(
            wrapper.merged().result(), -np.log(np.take_along_axis(p, y[:, None], 1)).mean()
        )

    @pytest.mark.parametrize("resume", [copy.copy, restored])
    @pytest.mark.parametrize("kind", ["dense", "sparse"])
    def test_a_squeezed_last_row_is_one_sample(self, wrap, kind, resume):
        y, p = data(kind)
        metric = sm.CategoricalAccuracy() if kind == "dense" else sm.SparseCategoricalAccuracy()
        wrapper = feed(resume(feed(wrap(metric), y[:-1], p[:-1])), y[-1], p[-1], groups=1)
        assert_close(wrapper.merged().result(), np.mean(data("sparse")[0] == p.argmax(1)))

    def test_a_numpy_mask_is_weight_0(self, wrap):
        scores = np.ma.array([1.0, 3, 100, 100], mask=[0, 0, 1, 1])
        assert feed(wrap("mae"), np.zeros(4), scores).merged().result() == 2

    def test_a_state_with_a_part_cut_off_is_refused(self, wrap):
        wrapper = feed(feed(wrap("mae"), *data("real")), *data("real"))
        before, cut = wrapper.result(), wrapper._dump()
        held = wrapper._parts.dump()
        held["parts"].pop()
        cut["variables"][0][1] = held
        with pytest.raises(ValueError, match=r"it has \d+ of its \d+ parts"):
            wrapper.clone()._load(cut)
        assert wrapper.result() == before

    @pytest.mark.parametrize("earlier", [0, 1, 3])
    def test_an_interrupt_at_any_line_leaves_the_whole_batch_or_none(self, wrap, earlier):
        start, batch = wrap(sm.Sum()), np.arange(3.0)
        for _ in range(earlier):
            feed(start, np.arange(200.0))
        none, whole = copy.deepcopy(start), feed(copy.deepcopy(start), batch)
        allowed = [x.state_dict() for x in (none, whole)]
        for line in itertools.count():
            wrapper = copy.deepcopy(start)
            if not interrupted(line, lambda wrapper=wrapper: feed(wrapper, batch)):
                break
            assert wrapper.state_dict() in allowed
        assert line > 20

    def test_the_limit_counts_what_curves_hold(self, wrap, rng, monkeypatch):
        wrapper = wrap(sm.AUC())
        before = feed(wrapper, *data("binary")).result()
        monkeypatch.setattr("streammetrics.wrappers.parts.MAX_STATE_BYTES", 1 << 18)
        wrapper = restored(wrapper)
        with pytest.raises(ValueError, match=r"would hold.*over the 1 GiB limit"):
            feed(wrapper, rng.integers(2, size=100_000), rng.random(100_000))
        assert wrapper.result() == before

    def test_a_new_name_reaches_scalars_and_direction(self, wrap):
        wrapper = feed(wrap(sm.Mean()), np.ones(4))
        twin, wrapper.name = wrapper.clone(), "loss"
        assert all(name.startswith("loss") for name in wrapper.scalars())
        assert (wrapper.direction, twin.direction, twin.metric.name) == ("min", None, "mean")

    @pytest.mark.parametrize("inner", [lambda x: x, lambda x: sm.Windowed(x, 2), sm.WithInterval])
    def test_a_new_part_reads_as_the_stream_does(self, wrap, inner):
        metric = inner(OneWidth())
        wrapper = wrap(
            metric.metric if wrap is sm.WithInterval and metric._spans_batch() else metric
        )
        feed(wrapper, np.ones((1, 2)), groups=["a"])
        with pytest.raises(ValueError, match="another width"):
            feed(restored(wrapper), np.ones((1, 3)), groups=["b"])

    def test_an_unsound_part_refuses_the_batch(self, wrap):
        class Unsound(sm.Metric):
            def __init__(self):
                super().__init__()
                self.values = []

            def update_state(self, values):
                self.values.append(values)

            def result(self):
                return len(self.values)

        wrapper = wrap(Unsound())
        with pytest.raises(ValueError, match=r"changes self\.values.*add_list"):
            feed(wrapper, np.ones((4, 2)))
        assert wrapper.state_dict() == wrapper.clone().state_dict()

    def test_parts_are_all_that_it_holds(self, wrap):
        wrapper = feed(wrap(sm.Sum()), np.ones(4))
        template, *others = wrapper._parts.parts()
        assert (template, sum(part.result() for part in others)) == (wrapper.metric, 4)


def interrupted(at_line, action):
    """Whether `action` reached that many lines of the wrappers' code, where it is interrupted."""
    lines, previous = itertools.count(), sys.gettrace()

    def trace(frame, event, _):
        if event == "line" and next(lines) == at_line:
            raise KeyboardInterrupt
        return trace if frame.f_globals.get("__package__") == "streammetrics.wrappers" else None

    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


@pytest.mark.parametrize("wrap", [sm.Sliced, sm.WithInterval])
def test_a_keras_mask_survives_the_split(wrap):
    keras = pytest.importorskip("keras")
    tokens = np.array([[1, 2, 0, 0], [3, 0, 0, 0]] * 10)
    scores = keras.layers.Dense(4)(keras.layers.Embedding(4, 3, mask_zero=True)(tokens))
    best = np.asarray(scores).argmax(-1)
    labels = np.where(tokens > 0, best, (best + 1) % 4)
    assert feed(wrap(sm.SparseCategoricalAccuracy()), labels, scores).merged().result() == 1


class TestGroups:
    @pytest.mark.parametrize(
        ("groups", "keys"),
        [
            (np.array(HASHES, np.uint64), HASHES),
            (pd.Series(HASHES, dtype="UInt64"), HASHES),
            (pl.Series(HASHES, dtype=pl.UInt64), HASHES),
            (np.array([-(2**62) - 1, -(2**62)]), [-(2**62) - 1, -(2**62)]),
            ([-1, 2**63 + 1], [-1, 2**63 + 1]),
            ([2**70, 2**70 + 1], [2**70, 2**70 + 1]),
            ([1.0, 2**53 + 1], [1, 2**53 + 1]),
            (np.array([3, 300], np.float32), [3, 300]),
            ([False, True], [False, True]),
            (np.array([["01"], ["1"]]), ["01", "1"]),
            ([b"\xfe", b"\xff"], ["\udcfe", "\udcff"]),
            (pd.Categorical([7, 9], [9, 8, 7]), [7, 9]),
            (pl.Series(["a", "b"], dtype=pl.Categorical), ["a", "b"]),
            (np.array(DAYS, "M8[D]"), DAYS),
            (np.array(DAYS, "M8[ns]"), DAYS),
            (pd.Series(pd.to_datetime(DAYS)), DAYS),
            (pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Etc/GMT-9"), DAYS),
            (pl.Series(DAYS).str.to_date(), DAYS),
            (list(map(datetime.date.fromisoformat, DAYS)), DAYS),
            (list(pd.to_datetime([1, 2])), [f"1970-01-01T00:00:00.00000000{i}" for i in (1, 2)]),
            (pd.to_datetime(DAYS).to_period("M"), ["2024-01", "2024-02"]),
            (pd.cut([7, 15], [5, 10, 20]), ["(5, 10]", "(10, 20]"]),
        ],
    )
    def test_are_kept_apart_through_checkpoints_and_merges(self, groups, keys):
        sliced = fed(sm.Sliced(sm.Sum()), [1, 10], groups=groups)
        both = merged([restored(sliced), pickle.loads(pickle.dumps(sliced))])
        assert list(both.result().items()) == [(keys[0], 2), (keys[1], 20)]
        inside = fed(sm.WithInterval(sm.Sliced(sm.Sum())), [1, 10], groups=groups)
        assert inside.result().value == {keys[0]: 1, keys[1]: 10}

    def test_tensorflow_strings(self):
        groups = pytest.importorskip("tensorflow").constant(["01", "1", "é"])
        assert sm.Sliced(sm.Sum())([1, 2, 3], groups=groups) == {"01": 1, "1": 2, "é": 3}

    def test_a_list_of_tensors(self):
        groups = list(pytest.importorskip("torch").tensor([4, 5, 4]))
        assert sm.Sliced(sm.Sum())([1, 2, 3], groups=groups) == {4: 4, 5: 2}

    def test_a_date_or_a_bin_finds_its_metric(self):
        sliced = fed(sm.Sliced(sm.Sum()), [1, 2], groups=pd.to_datetime(DAYS))
        fed(sliced, [3], groups=pd.cut([7], [5, 10]))
        assert [sliced[x].result() for x in (datetime.date(2024, 2, 1), pd.Interval(5, 10))] == [
            2,
            3,
        ]

    @pytest.mark.parametrize(
        "groups", [np.array(HASHES, float), [1.0, 2.0**53], np.array([1, 2**24], np.float32)]
    )
    def test_floats_that_may_have_fused_are_refused(self, groups):
        with pytest.raises(ValueError, match="cannot tell integers apart"):
            sm.Sliced(sm.Sum()).update_state([1, 2], groups=groups)

    @pytest.mark.parametrize(
        "groups",
        [
            pd.Series([1, pd.NA], dtype="Int64"),
            pd.Series(["a", pd.NA], dtype="string"),
            pd.to_datetime([DAYS[0], None]),
            [pd.Timestamp(DAYS[0]), pd.NaT],
            pd.cut([1, 9], [0, 5]),
        ],
    )
    def test_a_missing_group_needs_weight_0(self, groups):
        with pytest.raises(ValueError, match="name missing values"):
            sm.Sliced(sm.Sum()).update_state([1, 2], groups=groups)
        assert list(sm.Sliced(sm.Sum())([1, 2], [1, 0], groups=groups).values()) == [1]


class TestSliced:
    def test_a_slice_in_which_nothing_counted_has_no_data(self):
        sliced = sm.Sliced(sm.SparseCategoricalCrossentropy(ignore_class=-1))
        sliced.update_state([0, -1, -1], np.full((3, 2), 0.5), groups=["a", "a", "b"])
        assert_close(sliced.result(), {"a": math.log(2)})
        assert sliced.support() == {"a": 1}

    def test_a_masked_group_leaves_its_row_out(self):
        assert sm.Sliced(sm.Sum())([1, 2], groups=np.ma.array([7, 8], mask=[0, 1])) == {7: 1}

    def test_weights_that_cancel_in_a_row_still_count(self):
        assert sm.Sliced(sm.Sum())([[5, 2]], [[1, -1]], groups=["a"]) == {"a": 3}

    def test_a_vector_of_classes_is_not_cut_into_groups(self):
        with pytest.raises(ValueError, match="one entry for each of 1 rows"):
            sm.Sliced(sm.CategoricalAccuracy())(
                [0, 1, 0, 1], [0.1, 0.9, 0.2, 0.3], groups=[0, 0, 1, 1]
            )

    @pytest.mark.parametrize("weighted", [True, False])
    def test_mean_is_the_auc_per_user(self, weighted, rng):
        (y, p), users = data("binary", 200), rng.integers(50, size=200)
        rows = [users == user for user in range(50) if len(set(y[users == user])) == 2]
        scores = [roc_auc_score(y[own], p[own]) for own in rows]
        expected = np.average(scores, weights=np.sum(rows, 1) if weighted else None)
        assert len(rows) < len(set(users))
        assert_close(fed(sm.Sliced("auc"), y, p, groups=users).mean(weighted), expected)

    def test_mean_has_the_form_of_a_result(self):
        sliced = sm.Sliced(sm.MetricCollection(["auc", sm.Recall([0.3, 0.7])]))
        assert_close(sliced.mean(), {"auc": 0, "recall": [0, 0]})
        sliced.update_state([1, 1], [0.5, 0.9], [3, 1], groups=["a", "b"])
        assert_close(sliced.mean(), {"auc": math.nan, "recall": [1, 0.25]})

    def test_max_groups_is_a_limit_that_a_checkpoint_can_outgrow(self):
        small = fed(sm.Sliced(sm.Sum(), max_groups=2), [1, 2], groups=[1, 2])
        with pytest.raises(ValueError, match=r"at most 2 .*received 3.*max_groups"):
            small.update_state([1, 1], groups=[1, 3])
        with pytest.raises(ValueError, match="max_groups"):
            small.merge_state([fed(small.clone(), [1], groups=[3])])
        larger = sm.Sliced(sm.Sum(), max_groups=None)
        larger.load_state_dict(small.state_dict())
        assert larger([4], groups=[3]) == {1: 1, 2: 2, 3: 4}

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


def counted(items, record):
    record += (items := list(items))
    return items


class TestWindowed:
    @each(PLAIN)
    def test_is_exactly_the_last_batches(self, case):
        window, batches = sm.Windowed(case.make(), 3), [case.data(20, seed) for seed in range(6)]
        for step, batch in enumerate(batches):
            recent = map(np.concatenate, zip(*batches[max(step - 2, 0) : step + 1], strict=True))
            assert_close(window(*batch), case.make()(*recent))

    def test_a_long_window_at_every_step(self, rng):
        window, values = sm.Windowed(sm.Sum(), 37), rng.integers(1000, size=200).tolist()
        for step, value in enumerate(values):
            window = restored(window) if step == 90 else window
            assert window(value) == sum(values[max(step - 36, 0) : step + 1])

    def test_a_result_after_every_batch_does_not_merge_the_whole_window(self, monkeypatch):
        merge, sources = sm.Sum.merge_state, []
        monkeypatch.setattr(sm.Sum, "merge_state", lambda a, b: merge(a, counted(b, sources)))
        window = sm.Windowed(sm.Sum(), 500)
        assert [window(1) for _ in range(1500)][-1] == 500
        assert 1500 < len(sources) < 1500 * 30

    def test_a_result_from_a_batch_that_was_rolled_back_is_forgotten(self):
        class Capped(sm.Metric):
            def __init__(self):
                super().__init__()
                self.window = sm.Windowed(sm.Sum(), 4)

            def update_state(self, values):
                if self.window(values) > 100:
                    raise ValueError("over the cap")

            def result(self):
                return self.window.result()

        capped = Capped()
        assert [capped(x) for x in (1, 2, 3)] == [1, 3, 6]
        with pytest.raises(ValueError, match="over the cap"):
            capped.update_state(1000)
        assert capped(4) == 10

    def test_a_refused_batch_leaves_a_full_window_as_it_was(self):
        window = sm.Windowed(sm.Sum(name="total"), 2)
        both = sm.MetricCollection([window, sm.Sliced("mae")])
        for value in (1, 2, 4, 8):
            both.update_state([0], [0], total=[value], groups=["a"])
            with pytest.raises(ValueError, match="groups must"):
                both.update_state([0], [0], total=[100], groups=[0.5])
        assert [window.result(), window(16), window(32)] == [12, 24, 48]

    def test_a_batch_in_which_nothing_counts_takes_no_place(self):
        window = fed(sm.Windowed("mae", 1), [0], [3])
        assert [window([], []), window([0], [9], [0])] == [3, 3]

    def test_a_long_window_of_curves_is_no_burden(self):
        window, (y, p) = sm.Windowed("auc", 1000), data("binary", 4400)
        for start in range(0, 4400, 4):
            window.update_state(y[start : start + 4], p[start : start + 4])
        assert_close(window.result(), roc_auc_score(y[400:], p[400:]))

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

    def test_is_independent_of_a_generator_with_the_same_seed(self):
        hits = np.random.default_rng(0).random(2000) < 0.8
        _, low, high = sm.WithInterval(sm.Accuracy())(np.ones(2000, bool), hits)
        expected = stats.binomtest(hits.sum(), 2000).proportion_ci(method="wilson")
        assert_close([low, high], list(expected), atol=0.008)

    @pytest.mark.parametrize(("hits", "rows"), [(20, 20), (0, 20), (1, 1), (5000, 5000)])
    @pytest.mark.parametrize("weight", [None, 0.01])
    def test_all_right_or_all_wrong_is_not_a_point(self, hits, rows, weight):
        interval = sm.WithInterval("accuracy")([1] * rows, [int(hits > 0)] * rows, weight)
        expected = stats.binomtest(hits, rows).proportion_ci(method="wilson")
        assert_close(interval[1:], list(expected))

    def test_padding_does_not_narrow_a_rate(self):
        labels, metric = [1] * 20 + [-1] * 500, sm.SparseCategoricalAccuracy(ignore_class=-1)
        interval = sm.WithInterval(metric)(labels, [[0.1, 0.9]] * 520)
        assert_close(interval.low, stats.binomtest(20, 20).proportion_ci(method="wilson").low)

    @pytest.mark.parametrize(
        ("metric", "positives"),
        [(sm.Recall(), 3), (sm.Recall(), 200), (sm.AUC(), 1), (sm.AUC(), 3)],
    )
    def test_a_perfect_rate_rests_on_its_few_positives(self, metric, positives):
        labels = np.arange(5000) < positives
        interval = sm.WithInterval(metric)(labels, labels * 0.9)
        expected = stats.binomtest(positives, positives).proportion_ci(method="wilson")
        assert_close(interval[1:], list(expected), rtol=0.05)

    @pytest.mark.parametrize(("truth", "rows"), [(0.98, 30), (0.9, 50), (0.02, 200), (0.5, 10)])
    def test_covers_a_rate_of_few_rows(self, truth, rows, rng):
        fresh = sm.WithInterval(sm.Accuracy())
        trials = rng.random((300, rows)) < truth
        _, low, high = np.transpose([fresh.clone()(np.ones(rows, bool), x) for x in trials])
        assert np.all((low >= 0) & (low < high) & (high <= 1))
        assert np.mean((low <= truth) & (truth <= high)) >= 0.9

    @pytest.mark.parametrize("draw", [lambda x: x, lambda x: x > 0], ids=["real", "two values"])
    def test_sorted_rows_dealt_to_workers_give_the_width_of_one_process(self, draw, rng):
        ratios = []
        for seed in range(20):
            values = np.sort(draw(rng.normal(size=4000))).astype(float)
            shards = [fed(sm.WithInterval(sm.Mean(), seed=seed), values[i::8]) for i in range(8)]
            value, low, high = merged(shards).result()
            assert_close(value, values.mean())
            ratios.append((high - low) / (2 * stats.t.ppf(0.975, 19) * stats.sem(values)))
        assert 0.85 < np.mean(ratios) < 1.15

    @pytest.mark.parametrize("positives", [0.5, 0.01, 0.0002])
    @pytest.mark.parametrize("name", ["auc", "recall"])
    def test_a_long_stream_gets_the_bounds_of_the_jackknife(self, name, positives, rng):
        y = rng.random(110_000) < positives
        p = np.round(stats.norm.cdf(rng.normal(y - 0.5)), 3)
        alone = sm.WithInterval(name)(y, p)
        # A member that is no rate rules out the short cut.
        beside = sm.WithInterval(sm.MetricCollection([name, "mae"]))(y, p)
        assert_close(alone.high - alone.low, beside.high[name] - beside.low[name], rtol=0.1)

    def test_a_window_of_single_rows_has_an_interval(self, rng):
        window, values = sm.Windowed(sm.WithInterval(sm.Mean()), 300), rng.normal(size=300)
        for value in values:
            window.update_state([value])
        _, low, high = window.result()
        assert 0.6 < (high - low) / (2 * stats.t.ppf(0.975, 19) * stats.sem(values)) < 1.5

    @pytest.mark.parametrize(
        "metric",
        [
            sm.Windowed("mae", 2),
            sm.losses.Dice(),
            sm.losses.Tversky(),
            sm.losses.Circle(),
            sm.MetricCollection(["mae", sm.Sliced(sm.Windowed("mse", 2))]),
        ],
        ids=repr,
    )
    def test_what_is_defined_on_whole_batches_is_refused(self, metric):
        with pytest.raises(ValueError, match="defined on whole batches"):
            sm.WithInterval(metric)

    def test_dice_with_an_axis_is_defined_by_row(self):
        masks = [[1, 1, 0]] * 30, [[1, 0, 1]] * 30
        assert_close(sm.WithInterval(sm.losses.Dice(axis=-1))(*masks).value, 0.5, 1e-6)

    @pytest.mark.parametrize("resume", [lambda x: x, copy.deepcopy, restored])
    def test_small_batches_give_the_bounds_of_one(self, resume, rng):
        (y, p), w = data("binary", 3000), rng.random(3000)
        interval, buffers = sm.WithInterval("auc"), [np.empty(10, x.dtype) for x in (y, p, w)]
        for start in range(0, 3000, 10):
            for buffer, source in zip(buffers, (y, p, w), strict=True):
                buffer[:] = source[start : start + 10]
            interval.update_state(*buffers)
            if start == 500:
                with pytest.raises(ValueError, match="y_true"):
                    interval.update_state(y[:10] + 5, p[:10], w[:10])
                interval = resume(interval)
        assert_close(interval.result(), sm.WithInterval("auc")(y, p, w))

    def test_wrappers_nest_in_a_collection(self):
        collection = sm.MetricCollection([sm.Sliced(sm.WithInterval("mae"))])
        collection.update_state(np.zeros(99), np.ones(99), groups=["a"] * 99)
        assert collection.scalars() == {"mae_a": 1, "mae_a_low": 1, "mae_a_high": 1}
