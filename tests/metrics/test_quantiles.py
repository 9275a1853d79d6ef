"""Quantiles in fixed memory, against NumPy, and the pinball loss, against scikit-learn."""

import json

import numpy as np
import pytest
from catalog import assert_close, data, fed, weights_for
from sklearn.metrics import mean_pinball_loss, median_absolute_error

import streammetrics as sm
from streammetrics import losses

LEVELS = [0.5, 0, 0.01, 0.25, 0.9, 0.99, 1]


def numpys(values, q=LEVELS):
    return np.quantile(values, q, method="averaged_inverted_cdf")


@pytest.mark.parametrize("size", [1, 2, 7, 8, 100, 10_000, 100_001])
def test_equals_numpy_while_the_sketch_is_exact(size, rng):
    values, metric = rng.normal(size=size), sm.Quantile(LEVELS)
    for batch in np.array_split(values, 3):
        metric.update_state(batch)
    assert_close(metric.result(), numpys(values))


def test_a_level_gives_a_float_and_a_list_an_array():
    assert sm.Quantile(0.5)([4, 1, 2, 9]) == 3
    assert sm.Quantile([0.75, 0.5])([[4, 1], [2, 9]]).tolist() == [6.5, 3]


def test_weights_are_repeats(rng):
    values, repeats = rng.integers(-20, 20, 200), rng.integers(4, size=200)
    assert_close(sm.Quantile(LEVELS)(values, repeats), numpys(values.repeat(repeats)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.normal(size=size),
        lambda rng, size: rng.lognormal(0, 3, size),
        lambda rng, size: 1000 + rng.random(size),
        lambda rng, size: np.sort(rng.exponential(size=size)),
    ],
    ids=["normal", "heavy tail", "far from zero", "rising"],
)
def test_a_full_sketch_is_within_a_ten_thousandth_in_rank(draw, rng):
    values = draw(rng, 1_000_000)
    metric, shard = sm.Quantile(LEVELS), sm.Quantile(LEVELS)
    for index, batch in enumerate(np.split(values, 20)):
        (metric, shard)[index % 2].update_state(batch)
    metric.merge_state([shard])
    ranks = np.sort(values).searchsorted(metric.result()) / len(values)
    assert_close(ranks, LEVELS, rtol=0, atol=1e-4)


def test_the_state_stops_growing(rng):
    metric, sizes = sm.Quantile(0.5), []
    for rows in (300_000, 1_200_000):
        sizes.append(len(json.dumps(fed(metric, rng.normal(size=rows)).state_dict())))
    assert sizes[1] < 2.5 * sizes[0]


def test_a_collection_feeds_it_by_keyword():
    collection = sm.MetricCollection(["mae", sm.Quantile(0.5, name="latency")])
    for latency in (30, 10):
        collection.update_state([0], [1], latency=latency)
    assert collection([0], [1], latency=[11, 90, 12]) == {"mae": 1, "latency": 12}


@pytest.mark.parametrize("kind", ["real", "vectors"])
def test_absolute_errors(kind):
    y, p = data(kind, 200)
    assert_close(sm.AbsoluteErrorQuantile()(y, p), np.median(abs(p - y)))
    assert_close(sm.AbsoluteErrorQuantile(LEVELS)(y, p), numpys(abs(p - y)))


def test_nan_is_refused_and_changes_nothing():
    metric = fed(sm.Quantile(0.5), [1, 3])
    with pytest.raises(ValueError, match=r"^Quantile .*NaN"):
        metric.update_state([9, np.nan])
    assert metric.result() == 2


@pytest.mark.parametrize("cls", [sm.Quantile, sm.AbsoluteErrorQuantile, losses.Pinball])
@pytest.mark.parametrize("level", [-0.1, 50, np.nan, "median"])
def test_a_level_must_be_a_fraction(cls, level):
    with pytest.raises(ValueError, match=r"\b(q|quantile) must"):
        cls(level)


@pytest.mark.parametrize("kind", ["real", "vectors"])
@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_the_pinball_loss_equals_scikit_learn(kind, quantile):
    (y, p), weights = data(kind), weights_for(48)
    expected = mean_pinball_loss(y, p, sample_weight=weights, alpha=quantile)
    loss = losses.Pinball(quantile, reduction="mean_with_sample_weight")
    assert_close(loss(y, p, weights), expected)


def test_the_pinball_function_averages_the_last_axis():
    assert_close(losses.pinball([[4, 0], [0, 0]], [[0, 4], [0, 4]], quantile=0.75), [2, 0.5])


@pytest.mark.parametrize("weight", [5e-324, 1e-300, 1e-30, 0.1, 2.0**53 - 1, 1e17, 1e30, 3e38])
@pytest.mark.parametrize("size", [10, 1000])
def test_the_scale_of_the_weights_does_not_matter(weight, size):
    values, levels = np.arange(1.0, size + 1), [0, 0.1, 0.25, 0.5, 0.9, 1]
    weights, expected = np.full(size, weight), numpys(values, levels)
    assert_close(sm.Quantile(levels)(values, weights), expected)
    assert_close(sm.AbsoluteErrorQuantile(levels)(0 * values, values, weights), expected)


@pytest.mark.parametrize("weight", [0.1, 1e30])
def test_the_rounding_of_many_repeats_does_not_move_a_median(weight):
    values = np.repeat([1, 2, 3], [30_000, 10_000, 20_000])
    metric = sm.Quantile(0.5)
    for batch in np.split(values, 200):
        metric(batch, np.full(len(batch), weight))
    assert metric.result() == 1.5


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1e-30, 1, 1, 1, 1], 6),
        ([1, 1e-30, 0, 0, 1], 2),
        ([1e30, 1, 1, 1, 1e30], 4),
        ([1e30, 1, 1, 0, 1e30], 3),
        ([1e30, 1, 1, 1, 1], 1),
    ],
)
def test_a_median_among_weights_of_very_different_sizes(weights, expected):
    assert sm.Quantile(0.5)([1, 2, 4, 8, 100], weights) == expected


@pytest.mark.parametrize("multioutput", ["raw_values", "uniform_average"])
@pytest.mark.parametrize("kind", ["real", "vectors"])
def test_outputs_equal_scikit_learn(kind, multioutput):
    y, p = data(kind, 200)
    metric, shard = (sm.AbsoluteErrorQuantile(multioutput=multioutput) for _ in range(2))
    shard.load_state_dict(fed(metric.clone(), y[:50], p[:50]).state_dict())
    fed(metric, y[50:], p[50:]).merge_state([shard])
    assert_close(metric.result(), median_absolute_error(y, p, multioutput=multioutput))


def test_outputs_take_levels_and_weights(rng):
    y, p, repeats = rng.normal(size=(30, 3)), rng.normal(size=(30, 3)), rng.integers(4, size=30)
    metric = sm.AbsoluteErrorQuantile(LEVELS, multioutput="raw_values", num_outputs=3)
    assert_close(metric.result(), np.zeros((len(LEVELS), 3)))
    metric.update_state(y[:-1], p[:-1], repeats[:-1])
    metric.update_state(y[-1], p[-1], repeats[-1])  # A last row that has lost its batch axis.
    errors = abs(p - y).repeat(repeats, axis=0)
    assert_close(metric.result(), np.quantile(errors, LEVELS, 0, method="averaged_inverted_cdf"))


def test_an_output_without_weight_stays_out_of_the_average():
    inputs = np.zeros((2, 2)), [[1, 9], [3, 9]], [[1, 0], [1, 0]]
    assert_close(sm.AbsoluteErrorQuantile(multioutput="raw_values")(*inputs), [2, np.nan])
    assert sm.AbsoluteErrorQuantile(multioutput="uniform_average")(*inputs) == 2


def test_the_number_of_outputs_is_checked():
    with pytest.raises(ValueError, match="2 columns that num_outputs states; received 3"):
        sm.AbsoluteErrorQuantile(multioutput="raw_values", num_outputs=2)(np.eye(3), np.eye(3))
    with pytest.raises(ValueError, match="num_outputs needs multioutput"):
        sm.AbsoluteErrorQuantile(num_outputs=2)
    with pytest.raises(ValueError, match="1 GiB"):
        sm.AbsoluteErrorQuantile(multioutput="raw_values", num_outputs=10**6)


def test_outputs_under_jit():
    jax = pytest.importorskip("jax")
    metric = sm.AbsoluteErrorQuantile(multioutput="raw_values", num_outputs=2)
    values = [variable.value for variable in metric.variables]
    errors = np.float32([[1, 10], [3, 30]])
    values = jax.jit(metric.stateless_update_state)(values, 0 * errors, errors)
    assert_close(metric.stateless_result(values), [2, 20])
