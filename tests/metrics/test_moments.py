"""Variances keep their digits when the first samples are far away and weigh next to nothing."""

import numpy as np
import pytest
from catalog import assert_close

import streammetrics as sm

CLASSES = sm.R2Score, sm.ExplainedVariance, sm.PearsonCorrelation, sm.ConcordanceCorrelation


def expected(cls, y, p, weights):
    def mean(x):
        return np.average(x, weights=weights)

    def covariance(a, b):
        return mean((a - mean(a)) * (b - mean(b)))

    yy, pp, yp = covariance(y, y), covariance(p, p), covariance(y, p)
    return {
        sm.R2Score: 1 - mean((y - p) ** 2) / yy,
        sm.ExplainedVariance: 1 - covariance(y - p, y - p) / yy,
        sm.PearsonCorrelation: yp / np.sqrt(yy * pp),
        sm.ConcordanceCorrelation: 2 * yp / (yy + pp + (mean(y) - mean(p)) ** 2),
    }[cls]


@pytest.fixture(params=["numpy", "compiled", "device"])
def streamed(request):
    """A function that gives a metric's result after batches of a certain size."""
    place = np.asarray
    if request.param == "compiled":
        pytest.importorskip("numba")
    elif request.param == "device":
        xp = pytest.importorskip("array_api_strict")
        place = lambda x: xp.asarray(x, device=xp.Device("device1"))  # noqa: E731

    def result(metric, arrays, size, reads_each=False):
        metric = metric.compile() if request.param == "compiled" else metric
        for start in range(0, len(arrays[0]), size):
            metric.update_state(*(place(x[start : start + size]) for x in arrays))
            if reads_each:
                metric.result()
        return metric.result()

    return result


Y, P = np.array([1e9, 1, 2, 3, 4]), np.array([1e9, 1, 2, 3, 5])
WEIGHTS = np.array([1e-30, 1, 1, 1, 1])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_far_first_row_of_tiny_weight(size, streamed):
    assert_close(streamed(sm.R2Score(), (Y, P, WEIGHTS), size), 0.8, 1e-9)
    for cls in CLASSES[1:]:
        assert_close(streamed(cls(), (Y, P, WEIGHTS), size), expected(cls, Y, P, WEIGHTS), 1e-9)


def test_each_output_has_its_own_light_row(streamed):
    arrays = [np.stack([x, x[::-1]], 1) for x in (Y, P, WEIGHTS)]
    assert_close(streamed(sm.R2Score(None), arrays, 5), [0.8, 0.8], 1e-9)


@pytest.mark.parametrize(("size", "reads_each"), [(4, True), (4, False), (1200, False)])
@pytest.mark.parametrize("cls", [sm.R2Score, sm.PearsonCorrelation])
def test_weights_that_decay_with_age(cls, size, reads_each, streamed, rng):
    """No batch outweighs all the earlier ones, and yet the first ones end up not counting."""
    y = rng.normal(size=1200) + 1e9 * (np.arange(1200) < 8)
    p, weights = y + rng.normal(size=1200), 0.93 ** np.arange(1200)[::-1]
    found = streamed(cls(), (y, p, weights), size, reads_each)
    assert_close(found, expected(cls, y, p, weights), 1e-7)
