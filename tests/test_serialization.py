import json
import sys

import pytest
from catalog import LOSSES, METRICS, assert_close, cubed_error, each

import streammetrics as sm
from streammetrics import losses, metrics


@pytest.mark.parametrize(
    ("name", "cls"),
    [
        ("AUC", sm.AUC),
        ("auc", sm.AUC),
        ("f1_score", sm.F1Score),
        ("mse", sm.MeanSquaredError),
        ("MAE", sm.MeanAbsoluteError),
        ("bce", sm.BinaryCrossentropy),
        ("sparse_categorical_accuracy", sm.SparseCategoricalAccuracy),
    ],
)
def test_metrics_by_name(name, cls):
    assert type(metrics.get(name)) is cls


def test_losses_by_name():
    assert losses.get("MSE") is losses.get("mean_squared_error") is losses.mean_squared_error
    assert type(losses.get("MeanSquaredError")) is losses.MeanSquaredError
    assert losses.get(None) is None


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(ValueError, match=r"(?i)did you mean 'precision'"):
        metrics.get("presicion")
    with pytest.raises(ValueError, match=r"(?i)did you mean 'huber'"):
        losses.get("hubert")


@each(METRICS + LOSSES)
def test_round_trip_through_json(case):
    module = losses if case.takes("reduction") else metrics
    stored = json.loads(json.dumps(module.serialize(case.make(name="own"))))
    rebuilt = module.deserialize(stored, {"cubed_error": cubed_error})
    assert (type(rebuilt), rebuilt.name) == (case.cls, "own")
    assert_close(rebuilt(*case.data()), case.make()(*case.data()))


@pytest.mark.parametrize(
    "config",
    [
        {"module": "this", "class_name": "Zen", "config": {}},
        {"module": "this", "class_name": "function", "config": "zen"},
        {"module": "builtins", "class_name": "function", "config": "print"},
        {"module": "this", "class_name": "AUC", "config": {}},
        {"class_name": "__lambda__", "config": {"value": ["4wEAAAA=", None, None]}},
    ],
)
def test_a_config_imports_and_runs_nothing(config):
    for read in (metrics.deserialize, losses.get, lambda x: sm.Sliced.from_config({"metric": x})):
        with pytest.raises(ValueError, match="custom_objects"):
            read(config)
    assert "this" not in sys.modules


def test_a_reassigned_argument_is_checked_and_takes_effect():
    metric = sm.BinaryAccuracy()
    metric.threshold = 0.1
    assert metric([1], [0.2]) == 1
    with pytest.raises(ValueError, match="threshold must be a finite number"):
        metric.threshold = "low"


def test_an_argument_that_shapes_the_state_cannot_change():
    with pytest.raises(AttributeError, match="num_classes cannot change"):
        sm.MeanIoU(2).num_classes = 5
