"""Arrays that NumPy cannot read, on array-api-strict's stand-ins for accelerators."""

import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_close, each
from streammetrics._core import driver

import streammetrics as sm

xp = pytest.importorskip("array_api_strict")
DEVICE = xp.Device("device1")


def on_device(x, device=DEVICE):
    return xp.asarray(x, device=device)


@each(METRICS)
@np.errstate(invalid="ignore")  # The stand-in is NumPy, which warns where a GPU would not.
def test_a_metric_gives_the_same_result(case, rng, monkeypatch):
    monkeypatch.setattr(driver, "MOST_SAMPLES_TO_FETCH", 0)
    inputs, weights = case.data(), rng.integers(3, size=48)
    assert_close(case.make()(*map(on_device, inputs)), case.make()(*inputs))
    found = case.make()(*inputs[:-1], on_device(inputs[-1]), sample_weight=on_device(weights))
    assert_close(found, case.make()(*inputs, sample_weight=weights))


@each(LOSSES)
def test_a_loss_stays_on_the_device(case, rng):
    (y, p), weights = case.data(), rng.integers(3, size=48)
    loss = case.make()(y, on_device(p), weights)
    assert loss.device == DEVICE
    assert_close(float(loss), case.make()(y, p, weights), 1e-6)


@pytest.mark.parametrize(
    "metric",
    [
        "accuracy",
        sm.SparseTopKCategoricalAccuracy(ignore_class=3),
        sm.Perplexity(from_logits=True, ignore_class=3),
        sm.F1Score("macro"),
        sm.Precision(top_k=2),
        sm.ConfusionMatrix(200),
        sm.MeanIoU(200, sparse_y_pred=False),
        sm.CalibrationError(from_logits=True),
        sm.BrierScore(from_logits=True),
        sm.AveragePrecision(class_id=1),
        sm.losses.SparseCategoricalCrossentropy(from_logits=True),
        sm.WithInterval(sm.Perplexity(from_logits=True)),
    ],
    ids=repr,
)
def test_only_values_per_sample_reach_the_host(metric, rng, monkeypatch):
    y, logits = rng.integers(200, size=(8, 25)), rng.normal(size=(8, 25, 200))
    expected = sm.MetricCollection([metric]).clone()(y, logits, y % 4)
    array_type, moved = type(on_device(y)), []
    to_device = array_type.to_device

    def watched(array, device):
        moved.append(array.size * (device != DEVICE))
        return to_device(array, device)

    monkeypatch.setattr(array_type, "to_device", watched)
    assert_close(sm.MetricCollection([metric]).clone()(y, on_device(logits), y % 4), expected)
    assert 0 < max(moved) <= 2 * y.size


def test_errors_are_located_on_a_device():
    with pytest.raises(ValueError, match=r"y_true.*\(5\), the first at index 1"):
        sm.SparseCategoricalAccuracy()(on_device([0, 5]), on_device(np.eye(2)))
