"""Every exported metric keeps the contract, and each of the contract's checks can fail."""

import numpy as np
import pytest
from catalog import METRICS, data, each, tolerance

import streammetrics as sm
from streammetrics.testing import check_metric


@each(METRICS, compiled=METRICS)
def test_metric_keeps_the_contract(case):
    check_metric(case.make(), *case.data(), rtol=tolerance())


def collection():
    return sm.MetricCollection(["accuracy", "auc", sm.Precision([0.2, 0.6]), sm.losses.Huber()])


@pytest.mark.parametrize("inner", [sm.AUC, sm.Max, sm.F1Score, collection])
class TestWrappers:
    def test_sliced(self, inner, rng):
        check_metric(sm.Sliced(inner()), groups=rng.choice(["a", "b", "c"], 40))

    def test_windowed(self, inner):
        check_metric(sm.Windowed(inner(), batches=10))

    def test_with_interval(self, inner):
        check_metric(sm.WithInterval(inner()))


def test_collection_keeps_the_contract():
    check_metric(collection())
    check_metric(sm.MetricCollection(["accuracy", "crossentropy"]), *data("dense"))


class Sound(sm.Metric):
    def __init__(self, scale=1.0, **kwargs):
        super().__init__(**kwargs)
        self.scale = scale
        self.total = self.add_variable()

    def update_state(self, y_true, y_pred, sample_weight=None):
        weights = 1 if sample_weight is None else sample_weight
        self.total.assign_add(np.sum((y_pred - y_true) * weights))

    def result(self):
        return self.scale * self.total


class ResultResets(Sound):
    def result(self):
        value = float(self.total)
        self.total.assign(0)
        return value


class ResetForgets(Sound):
    def reset_state(self):
        pass


class AveragesBatches(Sound):
    def update_state(self, y_true, y_pred):
        self.total.assign_add(np.sum(y_pred) / max(len(y_pred), 1))


class MergesByMaximum(Sound):
    def __init__(self):
        super().__init__()
        self.total = self.add_variable(aggregation="max")


class IgnoresWeights(Sound):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(y_true, y_pred)


class CountsBeforeChecking(Sound):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def update_state(self, y_true, y_pred):
        self.sizes.append(len(y_true))
        super().update_state(y_true, y_pred)

    def result(self):
        return self.total + sum(self.sizes)


class WritesToInput(Sound):
    def update_state(self, y_true, y_pred):
        y_pred -= y_true
        self.total.assign_add(y_pred.sum())


class ConfigForgets(Sound):
    def get_config(self):
        return {"name": self.name}


class CopyForgets(Sound):
    def __setstate__(self, state):
        super().__setstate__(state)
        self.total.assign(0)


class UndeclaredState(Sound):
    seen = 0

    def update_state(self, y_true, y_pred):
        self.seen += len(y_true)

    def result(self):
        return self.seen


class DependsOnName(Sound):
    def result(self):
        return self.total + len(self.name)


BROKEN = {
    "result": ResultResets,
    "reset": ResetForgets,
    "batching": AveragesBatches,
    "merge": MergesByMaximum,
    "weights": IgnoresWeights,
    "refusal": CountsBeforeChecking,
    "inputs": WritesToInput,
    "config": lambda: ConfigForgets(scale=2.0),
    "copies": CopyForgets,
    "checkpoint": UndeclaredState,
    "collection": DependsOnName,
}


def test_a_sound_custom_metric_passes():
    check_metric(Sound(scale=2.0))


@pytest.mark.parametrize("check", BROKEN)
def test_each_check_catches_its_fault(check):
    with pytest.raises(AssertionError, match=f"fails '{check}'"):
        check_metric(BROKEN[check], skip=BROKEN.keys() - {check})
