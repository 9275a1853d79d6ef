import json
import math
import pickle

import numpy as np
import pytest
from catalog import METRICS, assert_close, data, each, fed
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm

PLAIN = list({case.cls: case for case in METRICS}.values())


def two_models(rng, rows, gain=0.0):
    """Labels, and the scores of two models that find the same rows hard."""
    y = rng.integers(2, size=rows)
    shared = rng.normal(y - 0.5)
    new, old = (shared + rng.normal(0, 0.4, rows) + x * (y - 0.5) for x in (gain, 0))
    return y, stats.norm.cdf(new), stats.norm.cdf(old)


def restored(source):
    twin = type(source).from_config(json.loads(json.dumps(source.get_config())))
    twin.load_state_dict(json.loads(json.dumps(source.state_dict())))
    return twin


@each(PLAIN)
def test_the_difference_is_that_of_the_plain_metrics(case):
    *labels, new = case.data(100)
    old = np.roll(new, 1, axis=0)
    difference, low, high, p_value = sm.Compared(case.make())(*labels, new, baseline=old)
    assert_close(difference, case.make()(*labels, new) - case.make()(*labels, old))
    assert np.all((low <= difference) & (difference <= high))
    assert np.all((np.array(p_value) >= 0) & (np.array(p_value) <= 1))


def test_a_weighted_collection_gives_a_dict_in_each_field(rng):
    (y, new, old), w = two_models(rng, 300, 0.5), rng.random(300)
    found = sm.Compared(sm.MetricCollection(["auc", "mae"]))(y, new, w, baseline=old)
    references = {"auc": sk.roc_auc_score, "mae": sk.mean_absolute_error}
    for name, fn in references.items():
        expected = fn(y, new, sample_weight=w) - fn(y, old, sample_weight=w)
        assert_close(found.difference[name], expected)
    assert found.low["auc"] > 0 > found.high["mae"]


def test_equal_models_are_told_apart_5_times_in_100(rng):
    fresh, trials = sm.Compared("accuracy"), (two_models(rng, 300) for _ in range(300))
    p_values = [fresh.clone()(y, new, baseline=old).p_value for y, new, old in trials]
    # A true rate of 5% gives a count in this range 99 times in 100.
    assert 6 <= np.sum(np.array(p_values) < 0.05) <= 25


def test_the_interval_is_about_that_of_a_paired_t_test(rng):
    ratios = []
    for seed in range(30):
        old = rng.normal(size=500)
        new = old + rng.normal(0.01, 0.1, 500)
        found = sm.Compared(sm.Mean(), seed=seed)(new, baseline=old)
        ratios.append((found.high - found.low) / 2 / stats.t.ppf(0.975, 19) / stats.sem(new - old))
    assert 0.9 < np.mean(ratios) < 1.1


@pytest.mark.parametrize("gain", [0, 0.1, 0.3, 3])
def test_the_p_value_belongs_to_the_interval(gain, rng):
    y, new, old = two_models(rng, 400, gain)
    difference, low, high, p_value = sm.Compared("mse", 0.9)(y, new, baseline=old)
    error = (high - low) / 2 / stats.t.ppf(0.95, 19)
    assert_close(p_value, 2 * stats.t.sf(abs(difference) / error, 19), rtol=1e-4, atol=0)


def test_it_is_clear_where_separate_intervals_overlap(rng):
    y, new, old = two_models(rng, 2000, 0.12)
    assert sm.WithInterval("auc")(y, new).low < sm.WithInterval("auc")(y, old).high
    assert sm.Compared("auc")(y, new, baseline=old).p_value < 0.01


def test_swapping_the_models_mirrors_the_result(rng):
    y, new, old = two_models(rng, 200, 0.2)
    difference, low, high, p_value = sm.Compared("auc")(y, new, baseline=old)
    assert_close(sm.Compared("auc")(y, old, baseline=new), (-difference, -high, -low, p_value))


@pytest.mark.parametrize("rows", [1, 3, 200])
def test_rates_that_never_vary_get_no_point(rows):
    right, wrong = [1] * rows, [0] * rows
    unseen = stats.binomtest(0, rows).proportion_ci(method="wilson").high
    assert_close(sm.Compared("accuracy")(right, right, baseline=right), (0, -unseen, unseen, 1))
    mcnemar = stats.chi2.sf(rows, 1)
    found = sm.Compared("accuracy")(right, right, baseline=wrong)
    assert_close(found, (1, 1 - 2 * unseen, 1, mcnemar))


def test_identical_errors_do_not_differ():
    y, p = data("real")
    assert sm.Compared("mae")(y, p, baseline=p) == (0, 0, 0, 1)


def test_no_data_and_undefined_results():
    assert sm.Compared("mae").result() == (0, 0, 0, 1)
    assert sm.Compared("accuracy").result() == (0, -1, 1, 1)
    assert np.isnan(sm.Compared("auc")([1] * 50, [0.6] * 50, baseline=[0.7] * 50)).all()


def test_the_difference_of_rates_stays_within_one():
    found = sm.Compared("accuracy")([1] * 8, [1] * 8, baseline=[0] * 7 + [1])
    assert (found.difference, found.high) == (0.875, 1)


def test_a_class_that_only_the_baseline_predicts_has_an_entry():
    found = sm.Compared(sm.Precision(average="none"))(
        [0, 1] * 20, [0, 1] * 20, baseline=[0, 2] * 20
    )
    assert_close(found.difference, [0, 1, math.nan])


@pytest.mark.parametrize("resume", [restored, lambda x: pickle.loads(pickle.dumps(x))])
def test_batches_and_checkpoints_change_nothing(resume, rng):
    y, new, old = two_models(rng, 600, 0.2)
    compared = sm.Compared("auc", seed=3)
    for rows in np.split(np.arange(600), 30):
        compared.update_state(y[rows], new[rows], baseline=old[rows])
        compared = resume(compared) if rows[0] == 300 else compared
    assert_close(compared.result(), sm.Compared("auc", seed=3)(y, new, baseline=old))


def test_shards_stay_paired_when_they_merge(rng):
    old = rng.normal(0, 100, 900)
    shards = [fed(sm.Compared(sm.Mean()), x + 1, baseline=x) for x in np.split(old, 3)]
    states = [shard.state_dict() for shard in shards]
    assert_close(sm.synchronize(shards[0], all_gather=lambda _: states).result()[:3], (1, 1, 1))


def test_scalars_and_history():
    history = sm.History()
    metrics = sm.MetricCollection(["mae", sm.Compared("mae", name="gap")], prefix="val_")
    for error in (3.0, 1.0, 2.0):
        with metrics.epoch(history):
            metrics.update_state(np.zeros(50), np.full(50, error), baseline=np.full(50, 2.0))
    assert metrics.scalars() == {
        "val_mae": 2,
        "val_gap_difference": 0,
        "val_gap_difference_low": 0,
        "val_gap_difference_high": 0,
        "val_gap_p_value": 1,
    }
    assert history.history["val_gap_difference"] == [1, -1, 0]
    assert not history.is_best("val_gap_difference")
    assert "val_gap" in str(metrics)


def test_in_slices_and_windows():
    y, new, old, groups = np.zeros(60), np.ones(60), np.tile([2.0, 5], 30), ["a", "b"] * 30
    sliced = fed(sm.Sliced(sm.Compared("mae")), y, new, baseline=old, groups=groups)
    assert {key: x.difference for key, x in sliced.result().items()} == {"a": -1, "b": -4}
    assert sliced.mean() == -2.5
    inside = sm.Compared(sm.Sliced("mae"))(y, new, baseline=old, groups=groups)
    assert inside.difference == {"a": -1, "b": -4}
    window = fed(sm.Windowed(sm.Compared("mae"), 1), y, old, baseline=new)
    assert window(y, new, baseline=old).difference == -2.5


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        (None, "baseline is missing"),
        ([0.5], "one entry per row"),
        ([0.5, math.nan], r"'gap'.*index 1.*The error is in baseline="),
    ],
)
def test_a_bad_baseline_changes_nothing(baseline, message):
    compared = fed(sm.Compared("auc", name="gap"), [0, 1], [0.2, 0.7], baseline=[0.4, 0.3])
    before = compared.state_dict()
    with pytest.raises(sm.InputError, match=message):
        compared.update_state([0, 1], [0.2, 0.7], baseline=baseline)
    assert compared.state_dict() == before


def test_values_that_both_models_would_share_are_refused():
    with pytest.raises(sm.InputError, match=r"\['loss'\].*same for both"):
        sm.Compared(sm.MetricCollection(["mae", sm.Mean(name="loss")]))
    with pytest.raises(sm.InputError, match="cannot be a member"):
        sm.MetricCollection([sm.Compared(sm.Mean(name="loss"))])(loss=[1], baseline=[2])


def test_what_is_defined_on_whole_batches_is_refused():
    with pytest.raises(sm.InputError, match=r"Windowed\(Compared"):
        sm.Compared(sm.Windowed("mae", 2))


def test_on_many_rows_the_interval_is_that_of_the_paired_differences(rng):
    y = rng.integers(2, size=200_000)
    new, old = (np.where(rng.random(len(y)) < share, y, 1 - y) for share in (0.81, 0.8))
    gains = (new == y).astype(float) - (old == y)
    difference, low, high, _ = sm.Compared("accuracy")(y, new, baseline=old)
    assert difference == pytest.approx(gains.mean())
    # A variance from 20 parts is itself uncertain, by about a sixth of the standard error.
    assert (high - low) / 2 == pytest.approx(2.093 * gains.std() / len(y) ** 0.5, rel=0.4)
