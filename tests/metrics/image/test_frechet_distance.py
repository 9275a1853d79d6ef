"""`FrechetDistance`, against SciPy's matrix root and NumPy's covariances."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from image_cases import close_to

import streammetrics as sm
from streammetrics.testing import check_metric


def features(rows=60, columns=5, seed=0):
    """Two sets with unlike means and covariances."""
    rng = np.random.default_rng(seed)
    mixings = rng.normal(size=(2, columns, columns))
    return [rng.normal(mean, 1, (rows, columns)) @ mixings[mean] for mean in (0, 1)]


def with_scipy(real, generated, **weights):
    sqrtm = pytest.importorskip("scipy.linalg").sqrtm
    (row_weights,) = weights.values() or [None]
    gap = np.average(real, 0, row_weights) - np.average(generated, 0, row_weights)
    a, b = (np.atleast_2d(np.cov(x.T, **weights)) for x in (real, generated))
    return gap @ gap + np.trace(a + b - 2 * sqrtm(a @ b).real)


def from_rows(real, generated):
    """The same number from the centred rows, which forms no covariance matrix at all."""
    a, b = ((x - x.mean(0)) / np.sqrt(len(x) - 1) for x in (real, generated))
    gap = real.mean(0) - generated.mean(0)
    return gap @ gap + np.sum(a * a) + np.sum(b * b) - 2 * np.linalg.norm(a @ b.T, "nuc")


def in_shards(*arrays, shards=3, batches=4):
    metrics = [sm.FrechetDistance() for _ in range(shards + 1)]
    parts = zip(*(np.array_split(x, shards * batches) for x in arrays), strict=True)
    for index, batch in enumerate(parts):
        metrics[1 + index % shards].update_state(*batch)
    metrics[0].merge_state([*metrics[1:], sm.FrechetDistance()])
    return metrics[0].result()


def test_the_worked_value():
    found = sm.FrechetDistance()([[0, 0], [2, 0], [0, 2], [2, 2]], [[1, 1], [5, 1], [1, 3], [5, 7]])
    assert f"{found:.9f}" == "12.393328536"


@pytest.mark.parametrize("shape", [(20, 1), (60, 5), (300, 64), (9000, 3)])
def test_it_equals_scipy_however_it_is_fed(shape):
    real, generated = features(*shape)
    expected = close_to(with_scipy(real, generated), 1e-9)
    assert sm.FrechetDistance()(real, generated) == expected
    assert in_shards(real, generated) == expected


@pytest.mark.parametrize(("real_rows", "generated_rows"), [(2, 2), (10, 25), (10, 300), (300, 10)])
def test_fewer_rows_than_columns(real_rows, generated_rows):
    real, generated = features(300, 100)
    real, generated = real[:real_rows], generated[:generated_rows]
    assert in_shards(real, generated) == close_to(from_rows(real, generated), 1e-12)


def test_equal_sets_and_constant_features():
    real, _ = features(20, 50)
    assert 0 <= sm.FrechetDistance()(real, real[::-1]) < 1e-10
    assert sm.FrechetDistance()(np.ones((3, 4)), np.full((5, 4), 3)) == close_to(16)


@pytest.mark.parametrize(("dtype", "offset"), [(float, 2**44), (np.float32, 2**14)])
def test_a_large_offset_costs_no_digits(dtype, offset):
    real, generated = (np.round(64 * x) / 64 for x in features())  # So that adding it is exact.
    shifted = [(x + offset).astype(dtype) for x in (real, generated)]
    assert in_shards(*shifted) == close_to(from_rows(real, generated), 1e-12)


def test_a_far_first_row_of_tiny_weight_costs_no_digits():
    real, generated = features()
    metric = sm.FrechetDistance()
    metric.update_state(np.full((1, 5), 1e9), None, 1e-40)
    assert metric(real, generated) == close_to(from_rows(real, generated))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32])
def test_the_type_of_the_features_does_not_matter(dtype):
    real, generated = (np.round(abs(20 * x)).clip(max=255) for x in features())
    found = sm.FrechetDistance()(real.astype(dtype), generated.astype(dtype))
    assert found == close_to(from_rows(real, generated))


def test_whole_weights_are_counts_and_small_ones_have_no_scale(rng):
    real, generated = features()
    counts = rng.integers(4, size=60)
    by_count, by_share = (
        with_scipy(real, generated, **{x: counts}) for x in ("fweights", "aweights")
    )
    real[counts == 0], generated[counts == 0] = np.nan, np.inf
    assert in_shards(real, generated, counts) == close_to(by_count)
    for scale in (1 / counts.sum(), 1e-200):
        assert in_shards(real, generated, counts * scale) == close_to(by_share)


def test_a_masked_entry_removes_its_row():
    real, generated = features()
    real[0, 2] = np.nan
    found = sm.FrechetDistance()(np.ma.masked_invalid(real), generated)
    assert found == close_to(from_rows(real[1:], generated))


def test_the_two_sets_may_arrive_apart_and_in_other_shapes():
    real, generated = features()
    metric, other = sm.FrechetDistance(), sm.FrechetDistance()
    metric.update_state(real[:-1, :, None, None], None)
    metric.update_state(real[-1], [])
    other.update_state(None, generated[:20].tolist())
    metric.merge_state([other])
    assert metric.result() == close_to(from_rows(real, generated[:20]))


def test_it_is_0_without_data_and_nan_without_two_rows_of_each():
    real, generated = features()
    metric = sm.FrechetDistance()
    assert metric(real[:0], generated[:0]) == metric(real, generated, 0) == 0
    assert np.isnan(metric(real, None))
    assert np.isnan(metric(None, generated[:1]))
    assert metric(None, generated[1:2]) == close_to(from_rows(real, generated[:2]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y, p: (None, None), "None for both"),
        (lambda y, p: (y, p[:, :4]), "y_pred must keep the number of columns; received 4 after 5"),
        (lambda y, p: (y, p[:, 0]), r"y_pred must have the shape \(rows, features\)"),
        (lambda y, p: (np.zeros((2, 5, 8, 8)), p), "y_true must have the shape.*not the image"),
        (lambda y, p: (y, p * np.where(np.arange(5) == 3, np.nan, 1)), r"NaN.*index \(0, 3\)"),
        (lambda y, p: (y, p + np.inf), "y_pred must be finite"),
        (lambda y, p: (y, p.astype(str)), "y_pred must hold numbers"),
        (lambda y, p: (y, [[1, 2], [3]]), "y_pred must be a rectangular array"),
        (lambda y, p: (y, p, -np.ones(60)), "sample_weight must be finite and not negative"),
        (lambda y, p: (y, p, np.nan), "sample_weight must be finite"),
        (lambda y, p: (y, p[:30], np.ones(60)), r"sample_weight.*\(30,\)"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(spoil, message):
    metric = sm.FrechetDistance()
    before = metric(*features())
    with pytest.raises(sm.InputError, match=f"^FrechetDistance .*{message}"):
        metric.update_state(*spoil(*features()))
    assert metric.result() == before


def test_the_number_of_columns_holds_across_sets_and_shards_until_a_reset():
    metric, other = sm.FrechetDistance(), sm.FrechetDistance()
    with pytest.raises(sm.InputError, match="received 4 after 5"):
        metric.update_state(np.ones((3, 5)), np.ones((3, 4)))
    with pytest.raises(sm.InputError, match="over the 1 GiB limit"):
        metric.update_state(np.ones((1, 10_000)), None)
    metric.update_state(np.ones((3, 2)), None)
    other.update_state(None, np.ones((3, 4)))
    with pytest.raises(sm.InputError, match=r"one number of columns; received \[2, 4\]"):
        metric.merge_state([other])
    metric.reset_state()
    assert metric(*features()) == close_to(from_rows(*features()))


def test_it_keeps_the_contract_of_every_metric():
    check_metric(sm.FrechetDistance(), *features())


@pytest.mark.parametrize("rows", [0, 30])
def test_a_checkpoint_and_a_pickle_go_on_where_they_stopped(rows):
    real, generated = features()
    first, loaded = sm.FrechetDistance(), sm.metrics.get("frechet_distance")
    first.update_state(real[:rows], None)
    loaded.load_state_dict(json.loads(json.dumps(first.state_dict())))
    for metric in (loaded, pickle.loads(pickle.dumps(first))):
        assert metric(real[rows:], generated) == close_to(from_rows(real, generated))


def test_an_empty_shard_merges_after_pickling():
    fed = sm.FrechetDistance()
    fed.update_state(*features())
    first, last = (pickle.loads(pickle.dumps(sm.FrechetDistance())) for _ in range(2))
    first.merge_state([fed, last])
    assert first.result() == close_to(from_rows(*features()))


def test_synchronize_joins_workers_that_saw_one_set_or_none():
    real, generated = features()
    idle, first, second = (sm.FrechetDistance() for _ in range(3))
    first.update_state(real[:10], None)
    second.update_state(real[10:], generated)
    whole = sm.synchronize(idle, lambda state: [state, first.state_dict(), second.state_dict()])
    assert whole.result() == close_to(from_rows(real, generated))


def test_in_a_collection_and_a_history():
    real, generated = features()
    val, history = sm.MetricCollection(["frechet_distance"]), sm.History()
    for candidate in (generated, real + 0.5, generated):
        with val.epoch(history):
            val.update_state(real, None)
            val.update_state(None, candidate)
    assert history.best("frechet_distance") == (1, close_to(5 * 0.5**2))


def test_in_the_wrappers():
    real, generated = features(400)
    groups = np.arange(400) % 2
    by_group = sm.Sliced(sm.FrechetDistance())(real, generated, groups=groups)
    assert by_group[1] == close_to(from_rows(real[1::2], generated[1::2]))
    interval = sm.WithInterval(sm.FrechetDistance())
    interval.update_state(real, None)
    value, low, high = interval(None, generated)
    assert value == close_to(from_rows(real, generated))
    assert value / 2 < low < value < high < 2 * value


def test_a_long_batch_is_not_copied_whole():
    rows = np.zeros((100_000, 32), np.float32)
    tracemalloc.start()
    sm.FrechetDistance().update_state(rows, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
