"""Checkpoints whose checksums hold, but whose contents no metric could have written."""

import json
import tracemalloc
import zlib

import numpy as np
import pytest
from catalog import fed

import streammetrics as sm
from streammetrics._state.storage import encode_array

IDS = np.array([0, 1, 2, 1])
Y = np.eye(3)[IDS]
P = Y / 2 + np.arange(4)[:, None] / 10
SUBJECTS = {
    "mean": lambda: fed(sm.MeanAbsoluteError(), Y, P),
    "outputs": lambda: fed(sm.MeanAbsoluteError(multioutput="raw_values"), Y, P),
    "moments": lambda: fed(sm.R2Score(), Y, P),
    "counts": lambda: fed(sm.F1Score(), Y, P),
    "ids": lambda: fed(sm.F1Score(average="macro"), IDS, IDS),
    "matrix": lambda: fed(sm.ConfusionMatrix(3), IDS, IDS),
    "grid": lambda: fed(sm.AUC(5, multi_label=True), Y, P),
    "sketch": lambda: fed(sm.AUC(multi_label=True), Y, P),
}


def empty(*shape, dtype="float64"):
    return {"dtype": dtype, "shape": list(shape), "base64": "", "crc32": 0}


def array(values, dtype=float):
    return encode_array(np.array(values, dtype))


def cells(shape, places=(), amounts=(), dtype=np.int64):
    return {"shape": shape, "cells": [array(places, dtype), array(amounts)]}


def contents_of(subject):
    (text,) = subject.state_dict()["state"].values()
    return json.loads(text[8:])["dump"]


def checkpoint(subject, dump, version=2):
    if version == 1:
        return subject.state_dict() | {"format_version": 1, "state": dump}
    text = json.dumps({"dump": dump, "is_shared": False})
    return subject.state_dict() | {"state": {"all": f"{zlib.crc32(text.encode()):08x}{text}"}}


def with_variable(subject, name, stored):
    dump = contents_of(subject)
    (entry,) = (entry for entry in dump["variables"] if entry[0] == name)
    entry[1] = stored
    return checkpoint(subject, dump)


def assert_refused(subject, state):
    """With an error of ours, without a change, and without building what the state declares."""
    before = subject.state_dict()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"^{type(subject).__name__} .*(damaged|1 GiB limit)"):
            subject.load_state_dict(state)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert subject.state_dict() == before


@pytest.mark.parametrize("kind", SUBJECTS)
def test_the_same_steps_without_damage_give_a_checkpoint_that_opens(kind):
    subject = SUBJECTS[kind]()
    expected, state = subject.result(), checkpoint(subject, contents_of(subject))
    subject.reset_state()
    subject.load_state_dict(state)
    np.testing.assert_array_equal(subject.result(), expected)


@pytest.mark.parametrize(
    ("kind", "name", "stored"),
    [
        ("mean", "total", empty(0)),
        ("mean", "total", empty(10**30)),
        ("mean", "total", empty(0, 10**12)),
        ("mean", "total", array(1) | {"shape": [10**12]}),
        ("outputs", "total", empty(0)),
        ("outputs", "total", array([1, 2, 3]) | {"shape": [-1]}),
        ("moments", "moments", empty(0, 10**12)),
        ("moments", "moments", array(np.ones((7, 3)))),
        ("counts", "true_positives", cells([10**12])),
        ("counts", "true_positives", cells([10**30], [0], [1])),
        ("counts", "true_positives", cells([-1])),
        ("counts", "true_positives", cells([2.5])),
        ("counts", "true_positives", cells([])),
        ("counts", "true_positives", cells([3], [3], [1])),
        ("counts", "true_positives", cells([3], [0, 1], [1])),
        ("counts", "true_positives", cells([3], [0.5], [1], float)),
        ("counts", "true_positives", cells([10**7])),
        ("outputs", "total", array([1, 2])),
        ("matrix", "total_cm", cells([10**5, 10**5])),
        ("matrix", "total_cm", empty(0, 3)),
        ("grid", "histogram", cells([10**8, 4, 2])),
        ("sketch", "histogram", empty(10**6, 5, 0)),
        ("sketch", "histogram", empty(10**12, 5, 0)),
        ("sketch", "histogram", empty(0, 5, 10**12)),
        ("sketch", "histogram", empty(3, 0, 4)),
    ],
)
def test_a_huge_or_empty_shape_is_refused(kind, name, stored):
    subject = SUBJECTS[kind]()
    assert_refused(subject, with_variable(subject, name, stored))


@pytest.mark.parametrize("position", range(5))
@pytest.mark.parametrize("value", [-1, 0.5, 1e12, 1e30, np.inf, np.nan])
def test_a_reading_holds_small_whole_numbers(position, value):
    subject, reading = SUBJECTS["counts"](), [2, 3, 0, 0, 1]
    reading[position] = value
    assert_refused(subject, with_variable(subject, "reading", array(reading)))


@pytest.mark.parametrize(
    "reading",
    [[5, 3, 0, 0, 1], [2, 3, 2, 0, 1], [2, 3, 0, 5, 1], [2, 3, 0, 0, 2], [], 1, [[1] * 5]],
)
def test_an_unknown_reading_is_refused(reading):
    subject = SUBJECTS["counts"]()
    assert_refused(subject, with_variable(subject, "reading", array(reading)))


def test_damage_to_the_last_member_leaves_the_first_as_it_was():
    collection = fed(sm.MetricCollection(["mae", "mse"]), Y, P)
    dump = contents_of(collection)
    dump["nested"]["mse"]["variables"][-1][1] = array([9, 0, 0, 0, 1])
    assert_refused(fed(collection, Y, 2 * P), checkpoint(collection, dump))


def format_1_counts(width):
    counts = [[name, array([1, 1, 1])] for name in ("true_positives", "false_positives")]
    return [*counts, ["false_negatives", array([0, 0, 0])], ["width", width]]


@pytest.mark.parametrize(
    ("kind", "variables"),
    [
        ("sketch", [["histogram", empty(10**6, 4, 0)]]),
        ("sketch", [["histogram", empty(10**12, 4, 0)]]),
        ("sketch", [["histogram", empty(0)]]),
        ("grid", [["histogram", empty(10**7, 0, 2)]]),
        *(("counts", format_1_counts(array(x))) for x in (-1, 2.5, 1e12, np.inf, np.nan, [])),
    ],
)
def test_format_1_is_checked_too(kind, variables):
    subject = SUBJECTS[kind]()
    assert_refused(subject, checkpoint(subject, {"variables": variables, "nested": {}}, version=1))


def history():
    subject = sm.History()
    for loss in (2, 1):
        subject.record({"loss": loss})
    return subject


@pytest.mark.parametrize(
    ("values", "epochs"),
    [
        (array([2, 1]), array([0, 10**12], np.int64)),
        (array([2, 1]), array([0, 10**7], np.int64)),
        (array([2, 1]), array([-1, 0], np.int64)),
        (array([2, 1]), array([0, 0], np.int64)),
        (array([2, 1]), array([0, np.inf])),
        (array([2, 1]), array([0], np.int64)),
        (array(["2", "1"], str), array([0, 1], np.int64)),
        (array([[2], [1]]), array([0, 1], np.int64)),
        (empty(10**7, 0), empty(10**7, 0, dtype="int64")),
    ],
)
def test_a_damaged_series_is_refused(values, epochs):
    dump = contents_of(subject := history())
    dump["measured"][0][3:] = values, epochs
    assert_refused(subject, checkpoint(subject, dump))


@pytest.mark.parametrize("change", [{"empty": [10**12]}, {"empty": 10**12}, {"order": [[1, 2]]}])
def test_a_damaged_history_is_refused(change):
    subject = history()
    assert_refused(subject, checkpoint(subject, contents_of(subject) | change))


@pytest.mark.parametrize("values", [empty(10**7, 0), empty(10**12, 0), array(1)])
def test_a_damaged_history_of_format_1_is_refused(values):
    subject, dump = history(), {"series": [["loss", "loss", "min", values]]}
    assert_refused(subject, checkpoint(subject, dump, version=1))
