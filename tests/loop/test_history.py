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


RESUMES = [lambda x: x, restored, lambda x: pickle.loads(pickle.dumps(x))]


@pytest.mark.parametrize("resume", RESUMES)
def test_validation_before_training_in_some_epochs(resume):
    train, history = sm.MetricCollection(["mae"]), sm.History()
    val = train.clone(prefix="val_")
    for epoch in range(4):
        if epoch % 2 == 0:
            run_epoch(val, history, 10 + epoch)
        run_epoch(train, history, epoch)
        history = resume(history)
    assert_close(history.history, {"val_mae": [10, NAN, 12, NAN], "mae": [0, 1, 2, 3]})


def test_the_latest_order_of_names_counts():
    history = sm.History()
    for epoch in history.epochs(2):
        for name in ("ab", "ba")[epoch]:
            history.record({name: epoch})
    for name in "ba":
        history.record({name: 2})
    assert history.history == {"a": [0, 1, 2], "b": [0, 1, 2]}


def test_a_loop_records_under_the_index_that_it_yields():
    history = sm.History()
    for epoch in history.epochs(5):
        if epoch == 1:
            history.record({"a": 1})
        if epoch == 3:
            history.record({"b": 3})
    assert_close(history.history, {"a": [NAN, 1, NAN, NAN, NAN], "b": [NAN, NAN, NAN, 3, NAN]})
    assert list(restored(history).epochs(7)) == [5, 6]
    assert list(history.epochs(3)) == []


@pytest.mark.parametrize("resume", RESUMES[1:])
def test_a_loop_resumes_after_the_last_epoch_that_recorded(resume):
    history, saved = sm.History(), {}
    for epoch in history.epochs(3):
        saved["in training"] = resume(history)
        history.record({"loss": epoch})
        saved["before validation"] = resume(history)
        history.record({"val_loss": epoch})
        saved["at the end"] = resume(history)
    saved["before validation"].record({"val_loss": 2})
    for moment, resumed in saved.items():
        assert len(resumed) == (2 if moment == "in training" else 3)
        for epoch in resumed.epochs(4):
            resumed.record({"loss": epoch})
            resumed.record({"val_loss": epoch})
        assert resumed.history == {"loss": [0, 1, 2, 3], "val_loss": [0, 1, 2, 3]}


def test_a_break_ends_the_loop():
    history = sm.History()
    for _ in history.epochs(9):
        history.record({"loss": 0})
        break
    history.record({"loss": 1})
    for _ in history.epochs(9):
        break
    assert history["loss"] == [0, 1]
    assert list(history.epochs(3)) == [2]


def test_closing_an_abandoned_loop_leaves_the_running_one_alone():
    history = sm.History()
    next(abandoned := history.epochs(9))
    for epoch in history.epochs(2):
        if epoch:
            abandoned.close()
            history.record({"loss": 1})
    assert_close(history["loss"], [NAN, 1])


def test_a_name_is_recorded_once_in_an_epoch_of_a_loop():
    history = sm.History()
    for _ in history.epochs(1):
        history.record({"loss": 1})
        with pytest.raises(ValueError, match=r"^History .*epoch 0 has already recorded \['loss'\]"):
            history.record({"rate": 0.1, "loss": 2})
    assert history.history == {"loss": [1]}


@pytest.mark.parametrize("n", [-1, 2.5, "3", None])
def test_the_number_of_epochs_is_checked_at_the_call(n):
    with pytest.raises(ValueError, match=r"^History .*n must"):
        sm.History().epochs(n)


def test_only_a_strict_improvement_in_the_latest_epoch_is_best():
    history, found = sm.History(), []
    losses = [NAN, math.inf, 3, 3, None, 4, 2, NAN, None]
    for epoch in history.epochs(len(losses)):
        assert not history.is_best("loss")
        if losses[epoch] is not None:
            history.record({"loss": losses[epoch]})
        found += [epoch] * history.is_best("loss")
    assert found == [1, 2, 6]
    assert history_of("rate", [1, 2]).is_best("rate", mode="max")
    with pytest.raises(KeyError, match="val_loss"):
        history.is_best("val_loss")


def test_an_answer_follows_a_late_measurement_and_a_load():
    history = history_of("val_loss", [3, 2])
    earlier = history.state_dict()
    for _ in history.epochs(3):
        history.record({"loss": 1})
        assert not history.should_stop("val_loss")
        history.record({"val_loss": 5})
        assert history.should_stop("val_loss")
    history.load_state_dict(earlier)
    assert history.is_best("val_loss")
    history.load_state_dict(history_of("val_loss", [1, 2, 3]).state_dict())
    assert history.best("val_loss") == (0, 1)


def test_an_epoch_reads_only_the_latest_values():
    class Counting(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

        def __iter__(self):
            self.reads += len(self)
            return super().__iter__()

    history = history_of("loss", [0])
    history.history["loss"] = series = Counting([0])
    for epoch in history.epochs(500):
        history.record({"loss": -epoch})
        assert history.is_best("loss")
        assert not history.should_stop("loss", patience=3, min_delta=0.5)
    assert 500 <= series.reads <= 5 * 500


class TestACheckpointInTheMiddleOfAnEpoch:
    @staticmethod
    def resumed(is_in_validation):
        """New objects, loaded from the second epoch. One row with an error of 10 is pending."""

        def objects():
            return sm.MetricCollection(["mae"]), sm.MetricCollection(["mae"], "val_"), sm.History()

        old = *collections, history = objects()
        for _ in history.epochs(2):
            for collection in collections:
                with collection.epoch(history):
                    collection.update_state([0], [10])
                    if collection is collections[is_in_validation]:
                        states = [x.state_dict() for x in old]
                    collection.update_state([0], [20])
        for x, state in zip(new := objects(), states, strict=True):
            x.load_state_dict(state)
        return new

    @staticmethod
    def finish(train, val, history):
        for _ in history.epochs(3):
            for collection in (train, val):
                with collection.epoch(history):
                    collection.update_state([0], [20])

    def test_of_training_goes_on(self):
        *_, history = objects = self.resumed(False)
        self.finish(*objects)
        assert history.history == {"mae": [15, 15, 20], "val_mae": [15, 20, 20]}

    def test_of_validation_goes_on_if_that_is_finished_first(self):
        _, val, history = objects = self.resumed(True)
        with val.epoch(history):
            val.update_state([0], [20])
        self.finish(*objects)
        assert history.history == {"mae": [15, 15, 20], "val_mae": [15, 15, 20]}

    def test_of_validation_does_not_leak_into_the_next_epoch(self):
        _, val, history = objects = self.resumed(True)
        with pytest.raises(sm.InputError, match="finish this collection's epoch"):
            self.finish(*objects)
        val.reset_state()
        with val.epoch(history):
            val.update_state([0], [20])
        assert_close(history["val_mae"], [15, NAN, 20])
