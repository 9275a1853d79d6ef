"""A metric belongs to one collection."""

import copy
import pickle
import threading

import pytest

import streammetrics as sm

USES = {
    "update_state": lambda x: x.update_state([0], [10]),
    "result": lambda x: x.result(),
    "str": str,
    "scalars": lambda x: x.scalars(),
    "reset_state": lambda x: x.reset_state(),
    "epoch": lambda x: x.epoch().__enter__(),
    "evaluate": lambda x: x.evaluate([([0], [10])]),
    "state_dict": lambda x: x.state_dict(),
    "load_state_dict": lambda x: x.load_state_dict(x.clone().state_dict()),
    "merge_state": lambda x: x.merge_state([x.clone()]),
    "merge_source": lambda x: x.clone().merge_state([x]),
    "synchronize": sm.synchronize,
    "pickle": pickle.dumps,
    "stateless": lambda x: x.variables,
}
LOST = r"belongs to a newer collection.*clone\(prefix=\.\.\.\)"


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_older_collection_raises_and_leaves_the_newer_alone(use):
    metrics = [sm.MeanAbsoluteError(name="mae")]
    train = sm.MetricCollection(metrics)
    train.update_state([0], [1])
    val = sm.MetricCollection(metrics, prefix="val_")
    with pytest.raises(sm.InputError, match=LOST):
        use(train)
    assert val([0], [1]) == {"val_mae": 1}


class Holder(sm.Metric):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def update_state(self, y_true, y_pred):
        self.inner.update_state(y_true, y_pred)

    def result(self):
        return self.inner.result()


HOLDERS = {"itself": lambda x: x, "collection": lambda x: sm.MetricCollection([x]), "own": Holder}


@pytest.mark.parametrize("first", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("second", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("make", [sm.MeanAbsoluteError, lambda: sm.Windowed("mae", 3)])
def test_at_any_depth(first, second, make):
    shared = make()
    older = sm.MetricCollection([first(shared)])
    newer = sm.MetricCollection([second(shared)])
    with pytest.raises(sm.InputError, match=LOST):
        older.update_state([0], [10])
    newer.update_state([0], [1])
    assert list(newer.scalars().values()) == [1]


def test_an_instance_beside_a_collection_that_holds_it_is_refused():
    mae = sm.MeanAbsoluteError(name="mae")
    inner = sm.MetricCollection([mae])
    with pytest.raises(sm.InputError, match="one instance twice"):
        sm.MetricCollection([inner, mae])
    assert inner([0], [2]) == {"mae": 2}


def test_wrappers_clones_and_copies_take_nothing():
    mae = sm.MeanAbsoluteError(name="mae")
    train = sm.MetricCollection([mae])
    sm.MetricCollection([sm.Windowed(mae, 2), sm.Windowed(train, 2)])
    for other in train.clone(), copy.deepcopy(train), pickle.loads(pickle.dumps(train)):
        assert other([0], [1]) == {"mae": 1}
    assert train([0], [10]) == {"mae": 10}


@pytest.mark.parametrize("make", [copy.deepcopy, sm.MetricCollection.clone])
def test_a_copy_notices_a_loss_too(make):
    twin = make(sm.MetricCollection(["accuracy"]))
    twin.update_state([1], [0.9])
    sm.MetricCollection([twin["accuracy"]])
    with pytest.raises(sm.InputError, match=LOST):
        twin.result()


@pytest.mark.parametrize("make", [lambda x: x, copy.deepcopy, sm.MetricCollection.clone])
@pytest.mark.parametrize("is_nested", [False, True])
def test_another_thread_never_reads_a_member_in_the_middle_of_an_update(make, is_nested):
    seen = []

    class Refuser(sm.Metric):
        def update_state(self, y_true, y_pred):
            reader.start()
            reader.join(0.05)  # Without the collection's lock, the read would finish here.
            raise ValueError("refused")

        def result(self):
            return 0

    first = sm.MetricCollection(["mae"]) if is_nested else "mae"
    collection = make(sm.MetricCollection({"mae": first, "refuser": Refuser()}))
    member = collection["mae"]["mae"] if is_nested else collection["mae"]
    reader = threading.Thread(target=lambda: seen.append(member.result()))
    with pytest.raises(ValueError, match="refused"):
        collection.update_state([0], [7])
    reader.join()
    assert seen == [0]
