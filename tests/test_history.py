import json
import math

import pytest
from catalog import assert_close

import streammetrics as sm


def history_of(name, values):
    history = sm.History()
    for value in values:
        history.record({name: value})
    return history


def test_directions_come_from_the_metrics():
    members = ["accuracy", "mae", sm.Mean(name="loss"), sm.Mean(name="rate")]
    collection, history = sm.MetricCollection(members, "val_"), sm.History()
    for score in (0.2, 0.9, 0.4):
        with collection.epoch(history):
            collection.update_state([1], [score], loss=1 - score, rate=score)
    assert [history.best(f"val_{name}")[0] for name in ("accuracy", "mae", "loss")] == [1, 1, 1]
    with pytest.raises(ValueError, match='mode="max"'):
        history.best("val_rate")
    assert history.best("val_rate", mode="min") == (0, 0.2)


def test_nan_is_never_best():
    assert history_of("loss", [math.nan, 2, 2, math.nan]).best("loss") == (1, 2)
    with pytest.raises(ValueError, match="NaN in every one"):
        history_of("loss", [math.nan]).best("loss")


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([], {"patience": 1}, False),
        ([3, 2, 2.5], {"patience": 2}, False),
        ([3, 2, 2.5, 2], {"patience": 2}, True),
        ([3, 2, 2.5, 1], {"patience": 2}, False),
        ([3, 2.95, 2.92], {"patience": 2, "min_delta": 0.1}, True),
        ([3, math.nan, math.nan], {"patience": 2}, True),
        ([1, 2, 3], {"patience": 1, "mode": "max"}, False),
    ],
)
def test_early_stopping(values, options, expected):
    assert history_of("loss", values).should_stop("loss", **options) is expected


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(KeyError, match=r"\['loss'\]"):
        history_of("loss", [1]).should_stop("val_loss", patience=1)


def test_a_group_that_misses_an_epoch_stays_in_step():
    collection, history = sm.MetricCollection([sm.Sliced("mae")]), sm.History()
    for group in "aba":
        with collection.epoch(history):
            collection.update_state([0], [1], groups=[group])
    assert_close(history.history, {"mae_a": [1, math.nan, 1], "mae_b": [math.nan, 1, math.nan]})


def test_prints_a_table():
    assert str(history_of("loss", [0.5, 0.25])) == "epoch    loss\n0      0.5000\n1      0.2500"


def test_a_checkpoint_keeps_values_and_directions():
    state = history_of("loss", [2, math.nan, 1]).state_dict()
    restored = sm.History()
    restored.load_state_dict(json.loads(json.dumps(state, allow_nan=False)))
    assert_close(restored["loss"], [2, math.nan, 1])
    assert restored.best("loss") == (2, 1)
