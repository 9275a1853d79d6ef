"""Quantiles in fixed memory, against NumPy, and the pinball loss, against scikit-learn."""

import json

import numpy as np
import pytest
from catalog import assert_close, data, fed, weights_for
from sklearn.metrics import mean_pinball_loss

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
