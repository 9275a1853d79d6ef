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
        ("ndcg", sm.NDCG),
        ("dcg", sm.DCG),
        ("mean_reciprocal_rank", sm.MeanReciprocalRank),
        ("mean_average_precision", sm.MeanAveragePrecision),
        ("precision_at_k", sm.PrecisionAtK),
        ("recall_at_k", sm.RecallAtK),
        ("hit_rate", sm.HitRate),
        ("absolute_error_quantile", sm.AbsoluteErrorQuantile),
        ("dice_score", sm.DiceScore),
        ("subset_accuracy", sm.SubsetAccuracy),
    ],
)
def test_metrics_by_name(name, cls):
    assert type(metrics.get(name)) is cls


def test_losses_by_name():
    assert losses.get("MSE") is losses.get("mean_squared_error") is losses.mean_squared_error
    assert type(losses.get("MeanSquaredError")) is losses.MeanSquaredError
    assert losses.get("pinball") is losses.pinball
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


@each({case.cls: case for case in METRICS + LOSSES}.values())
def test_configuration_is_fixed_once_built(case):
    subject = case.make()
    config = subject.get_config()
    for argument in filter(case.takes, config.keys() - {"name"}):
        with pytest.raises(AttributeError, match=argument):
            setattr(subject, argument, 1)
    subject.name = "renamed"
    assert subject.get_config() == config | {"name": "renamed"}


def test_a_list_that_was_passed_or_read_is_not_the_configuration():
    thresholds = [0.3, 0.7]
    metric = sm.TruePositives(thresholds)
    thresholds[0] = metric.get_config()["thresholds"][1] = 0.5
    assert metric.get_config()["thresholds"] == [0.3, 0.7]
    assert metric([1], [0.4]).tolist() == [1, 0]


# What Keras 3 writes for a function that is not its own.
OWN_HUBER = {
    "module": None,
    "class_name": "function",
    "config": "huber",
    "registered_name": "huber",
}


@pytest.mark.parametrize("module", [metrics, losses])
def test_a_users_function_does_not_become_ours_of_the_same_name(module):
    with pytest.raises(ValueError, match="custom_objects"):
        module.deserialize(OWN_HUBER)
    assert module.deserialize(OWN_HUBER, {"huber": cubed_error}) is cubed_error


def test_nor_does_it_inside_a_wrapper():
    config = {"name": "own", "dtype": "float32", "fn": OWN_HUBER}
    with pytest.raises(ValueError, match="custom_objects"):
        sm.MeanMetricWrapper.from_config(config)
    assert sm.MeanMetricWrapper.from_config(config, {"huber": cubed_error})([0], [2]) == 8
