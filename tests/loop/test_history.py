import io
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from catalog import assert_close

import streammetrics as sm
from streammetrics._state.storage import encode_array

NAN = math.nan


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


def restored(source):
    twin = sm.History()
    twin.load_state_dict(json.loads(json.dumps(source.state_dict(), allow_nan=False)))
    return twin


def run_epoch(collection, history, error=1, **keywords):
    with collection.epoch(history):
        collection.update_state([0], [error], **keywords)


@pytest.mark.parametrize("resume", [lambda x: x, restored, lambda x: pickle.loads(pickle.dumps(x))])
def test_validation_in_some_epochs(resume):
    train, history, stops = sm.MetricCollection(["mae"]), sm.History(), []
    val = train.clone(prefix="val_")
    for epoch in range(8):
        run_epoch(train, history)
        history = resume(history)
        if epoch % 2:
            run_epoch(val, history, {1: 5, 3: 2, 5: 4, 7: 3}[epoch])
        history.record({"rate": 0.1})
        stops.append(epoch > 0 and history.should_stop("val_mae", patience=2))
    assert history.best("val_mae") == (3, 2)
    assert stops == [False] * 7 + [True]
    assert_close(pd.DataFrame(history.history)["val_mae"], [NAN, 5, NAN, 2, NAN, 4, NAN, 3])


def test_a_measured_nan_still_counts_after_a_checkpoint():
    assert restored(history_of("loss", [1, NAN, NAN])).should_stop("loss", patience=2)


def test_a_figure_of_ones_own_may_be_named_like_a_sliced_result():
    collection, history = sm.MetricCollection([sm.Sliced("mae")]), sm.History()
    for _ in range(2):
        run_epoch(collection, history, groups=["a"])
        history.record({"mae": 7})
    assert history.history == {"mae_a": [1, 1], "mae": [7, 7]}


def test_two_collections_that_take_turns_are_refused():
    train, history = sm.MetricCollection(["mae"]), sm.History()
    for collection in (train, train.clone()):
        run_epoch(collection, history)
    with pytest.raises(ValueError, match=r"take turns to record \['mae'\].*prefix"):
        run_epoch(train, history)
    assert history.history == {"mae": [1, 1]}


@pytest.mark.parametrize(
    "renew",
    [
        lambda _: sm.MetricCollection(["mae"]),
        lambda x: x.clone(),
        lambda x: pickle.loads(pickle.dumps(x)),
    ],
)
def test_a_collection_may_be_made_anew_each_epoch(renew):
    collection, history = sm.MetricCollection(["mae"]), sm.History()
    for error in range(30):
        run_epoch(collection := renew(collection), history, error)
    assert history["mae"] == list(range(30))


def test_a_matrix_stays_out():
    history = sm.History()
    run_epoch(sm.MetricCollection(["mae", sm.ConfusionMatrix(2)]), history)
    assert list(history) == ["mae"]


def test_a_ragged_history_of_format_1_goes_on():
    ragged = {"loss": [3.0, 2, 1], "val_loss": [5.0]}
    series = [[name, name, "min", encode_array(np.array(x))] for name, x in ragged.items()]
    history = sm.History()
    history.load_state_dict(
        {"format_version": 1, "class_name": "History", "config": {}, "state": {"series": series}}
    )
    assert not history.should_stop("val_loss", patience=1)
    history.record({"loss": 0.5})
    history.record({"val_loss": 4})
    assert_close(history.history, {"loss": [3, 2, 1, 0.5], "val_loss": [5, NAN, NAN, 4]})


def test_numpy_names_load_in_pytorch():
    torch, file, history = pytest.importorskip("torch"), io.BytesIO(), sm.History()
    history.record({np.str_("loss"): np.float32(1)})
    run_epoch(sm.MetricCollection({np.str_("error"): "mae"}), history)
    torch.save(history.state_dict(), file)
    twin = sm.History()
    twin.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert twin.history == {"loss": [1], "error": [1]}


def test_a_name_that_is_not_text_records_nothing():
    history = sm.History()
    with pytest.raises(ValueError, match="each name must be a string; received 3"):
        history.record({"loss": 1, 3: 1})
    assert not history.history
