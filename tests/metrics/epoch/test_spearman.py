"""`SpearmanCorrelation` against SciPy."""

import math

import numpy as np
import pytest
from catalog import assert_close, fed
from scipy import stats

import streammetrics as sm


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64", "bool"])
@pytest.mark.parametrize("decimals", [0, 9])
def test_equals_scipy(dtype, decimals, rng):
    y = rng.normal(size=3000) * 3
    y, p = (x.round(decimals) for x in (y, y + rng.normal(size=3000)))
    y, p = (x.astype(dtype) if dtype[0] in "fi" else abs(x).round().astype(dtype) for x in (y, p))
    assert_close(sm.SpearmanCorrelation()(y, p), stats.spearmanr(y * 1.0, p * 1.0).statistic)


def test_signed_zeros_tie_and_the_ends_of_float32_keep_their_order(rng):
    values = np.array([-np.inf, -3e38, -1, -1e-45, -0.0, 0.0, 1e-45, 1, np.inf], np.float32)
    y, p = rng.choice(values, (2, 200))
    assert_close(sm.SpearmanCorrelation()(y, p), stats.spearmanr(y, p).statistic)


def test_large_integers_are_told_apart():
    assert sm.SpearmanCorrelation()(np.array([0, 1, 2]) + 2**60, [3, 2, 1]) == -1


@pytest.mark.parametrize("scale", [1, 0.3, 1e-200, 1e30])
def test_weights_act_as_repeats(scale, rng):
    y, p = rng.integers(9, size=(2, 200)).astype(np.float32)
    repeats = rng.integers(4, size=200)
    expected = stats.spearmanr(y.repeat(repeats), p.repeat(repeats)).statistic
    assert_close(sm.SpearmanCorrelation()(y, p, repeats * scale), expected)


def test_a_negative_weight_takes_a_row_back(rng):
    y, p = rng.random((2, 20))
    found = fed(sm.SpearmanCorrelation(), y, p)(y[:5], p[:5], -1)
    assert_close(found, stats.spearmanr(y[5:], p[5:]).statistic)


@pytest.mark.parametrize("weights", [None, [0.1, 0.7, 0.3]])
def test_a_constant_has_no_correlation(weights):
    assert math.isnan(sm.SpearmanCorrelation()([1, 2, 3], [5, 5, 5], weights))


def test_nan_is_refused():
    with pytest.raises(ValueError, match=r"y_pred must not hold NaN.*index 2"):
        sm.SpearmanCorrelation().update_state([1, 2, 3], [math.nan, 1, math.nan], [0, 1, 1])


def test_has_an_interval(rng):
    y = rng.normal(size=400)
    p = y + rng.normal(size=400)
    value, low, high = sm.WithInterval("spearman_correlation")(y, p)
    assert_close(value, stats.spearmanr(y, p).statistic)
    assert value - 0.2 < low < value < high < value + 0.2
