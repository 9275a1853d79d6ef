import base64
import copy
import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from catalog import METRICS, assert_close, cubed_error, data, each, fed

import streammetrics as sm

Y, P = [0, 1, 1, 1], [0.2, 0.9, 0.4, 0.6]
# Never regenerate these files: every later release must open what these versions wrote.
VERSION_1, VERSION_2 = (
    json.loads(gzip.decompress((Path(__file__).parents[1] / name).read_bytes()))
    for name in ("format_1.json.gz", "format_2.json.gz")
)


def opened(entry):
    state = entry["state"]
    loaded = getattr(sm, state["class_name"]).from_config(
        state["config"], {"cubed_error": cubed_error}
    )
    loaded.load_state_dict(state)
    return loaded


def is_refused_today(entry):
    """0.1.0 scored multi-label rows as single-label ones, and averaged a single score."""
    name, config = entry["state"]["class_name"], entry["state"]["config"]
    if entry["batch"] == "binary":
        return bool(config.get("average")) and config.get("threshold", 0) is None
    takes_best = name.startswith(("OneHot", "TopK", "CategoricalAcc", "CategoricalCross"))
    return entry["batch"] == "multi_label" and (takes_best or config.get("threshold", 0) is None)


def entries(chosen):
    return pytest.mark.parametrize("entry", chosen, ids=lambda x: x["state"]["class_name"])


@entries([entry for entry in VERSION_1["metrics"] if not is_refused_today(entry)])
def test_a_version_1_checkpoint_resumes(entry):
    assert_resumes(entry, VERSION_1["batches"][entry["batch"]])


@entries(VERSION_2["metrics"])
def test_a_version_2_checkpoint_resumes(entry):
    assert_resumes(entry, VERSION_2["batches"][entry["batch"]])


def assert_resumes(entry, inputs):
    loaded, keywords = opened(entry), entry["keywords"]
    replayed = fed(loaded.clone(), *inputs, **keywords)

    def scalars(metric):  # Rows now fall into other parts, which moves an interval's bounds.
        return {k: x for k, x in metric.scalars().items() if not k.endswith(("_low", "_high"))}

    assert_close(scalars(loaded), scalars(replayed))
    for metric in (loaded, replayed):
        metric.update_state(*(x[::-1] for x in inputs), **keywords)
    assert_close(scalars(loaded), scalars(replayed))
    assert_close(scalars(through_state_dict(loaded)), scalars(replayed))


@entries([entry for entry in VERSION_1["metrics"] if is_refused_today(entry)])
def test_a_version_1_checkpoint_keeps_what_is_refused_today(entry):
    loaded = opened(entry)
    for name, stored in entry["state"]["state"]["variables"]:
        if name != "width":
            expected = np.frombuffer(base64.b64decode(stored["base64"])).reshape(stored["shape"])
            assert_close(getattr(loaded, name).numpy(), expected)


def test_a_version_1_history_opens():
    history = sm.History()
    history.load_state_dict(VERSION_1["history"])
    assert (history["loss"], history.best("loss")) == ([0.9, 0.5, 0.6], (1, 0.5))


def test_a_version_2_history_opens():
    history = sm.History()
    history.load_state_dict(VERSION_2["history"])
    assert_close(history["val_loss"], [1.025, np.nan, 0.725])
    assert history.best("loss") == (1, 0.5)


def collection(threshold=0.5):
    return sm.MetricCollection(["accuracy", "auc", sm.Recall(threshold)])


def damaged(node):
    """Copies of a state, each with one part removed or spoiled."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            shorter = copy.copy(node)
            del shorter[key]
            yield shorter
            for part in damaged(node[key]):
                changed = copy.copy(node)
                changed[key] = part
                yield changed
    else:
        yield "AAAAAAAAAAE="


def test_any_damage_is_refused_and_changes_nothing():
    state, target = fed(collection(), Y, P).state_dict(), fed(collection(), *data("binary"))
    before = target.state_dict()
    for part in damaged(state["state"]):
        with pytest.raises(ValueError, match=r"^MetricCollection"):
            target.load_state_dict(state | {"state": part})
        assert target.state_dict() == before


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (collection(0.7).state_dict(), "another configuration"),
        (sm.AUC().state_dict(), "same class; received AUC"),
        (collection().state_dict() | {"format_version": 3}, "version 3.*Upgrade"),
        ({}, "damaged"),
        (None, "damaged"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(ValueError, match=message):
        collection().load_state_dict(state)


def test_another_configuration_names_the_argument():
    with pytest.raises(ValueError, match=r"thresholds=0\.7, not 0\.5"):
        sm.Recall(0.5).load_state_dict(sm.Recall(0.7).state_dict())
    with pytest.raises(ValueError, match=r"thresholds=0\.7, not 0\.5"):
        sm.Recall(0.5).merge_state([sm.Recall(0.7)])


def test_a_refused_merge_changes_nothing():
    metric = fed(sm.F1Score(), np.eye(2), np.eye(2))
    before = metric.state_dict()
    with pytest.raises(ValueError, match="number of columns"):
        metric.merge_state([copy.deepcopy(metric), fed(sm.F1Score(), np.eye(3), np.eye(3))])
    assert metric.state_dict() == before


def through_state_dict(source):
    restored = source.clone()
    restored.load_state_dict(json.loads(json.dumps(source.state_dict())))
    return restored


@pytest.mark.parametrize("restore", [through_state_dict, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_state_from_inside_an_epoch_continues_it_once(restore):
    running, history = sm.MetricCollection(["mae"]), sm.History()
    with running.epoch():
        resumed = restore(fed(running, [0], [1]))
    finished = restore(running)
    for subject in (resumed, resumed, finished):
        with subject.epoch(history):
            subject.update_state([0], [3])
    assert history["mae"] == [2, 3, 3]


def test_synchronize_alone_gives_a_copy():
    local = fed(sm.Sum(), 2)
    assert [sm.synchronize(local)(1), sm.synchronize(local).result(), local.result()] == [3, 2, 2]


def test_synchronize_takes_any_all_gather():
    y, p = data("binary")
    ranks = [fed(collection(), y[:5], p[:5]), collection(), fed(collection(), y[5:], p[5:])]
    states = [rank.state_dict() for rank in ranks]
    for rank in ranks:
        assert_close(sm.synchronize(rank, lambda _: states).result(), collection()(y, p))


def test_an_idle_worker_records_the_merged_epoch():
    busy, idle, history = fed(collection(), Y, P), collection(), sm.History()
    with idle.epoch(history):
        merged = sm.synchronize(idle, lambda state: [state, busy.state_dict()])
        idle.load_state_dict(merged.state_dict())
    assert history.best("accuracy") == (0, 0.75)


@each(METRICS)
def test_an_empty_shard_that_has_travelled_adds_nothing(case):
    metric = fed(case.make(), *case.data())
    expected, empty = metric.result(), case.make()
    metric.merge_state([pickle.loads(pickle.dumps(empty)), through_state_dict(empty)])
    assert_close(metric.result(), expected)
    for shard in (pickle.loads(pickle.dumps(empty)), through_state_dict(empty)):
        shard.merge_state([metric])
        assert_close(shard.result(), expected)


def test_an_unnamed_variable_of_a_subclass_keeps_the_name_that_release_0_2_stored():
    class Extended(sm.MeanAbsoluteError):
        def __init__(self):
            super().__init__()
            self.extra = self.add_variable()

    assert Extended().extra.name == "variable_2"
