"""Metrics and losses that users write in Keras' style."""

import math
import re

import numpy as np
import pytest
from catalog import METRICS, assert_close, assert_right, data, each, fed

import streammetrics as sm
from streammetrics import losses
from streammetrics.testing import check_metric

Y, P = [0, 1, 1, 1], [0.2, 0.9, 0.4, 0.6]


class Hits(sm.Metric):
    def __init__(self, name="hits", **kwargs):
        super().__init__(name=name, **kwargs)
        self.hits = self.add_weight(name="hits", initializer="zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        values = (y_true == 1) & (y_pred > 0.5)
        self.hits.assign_add(np.sum(values if sample_weight is None else values * sample_weight))

    def result(self):
        return self.hits


class Harmonic(sm.Metric):
    def __init__(self, threshold=0.5, **kwargs):
        super().__init__(**kwargs)
        self.parts = [sm.Precision(threshold), sm.Recall(threshold)]

    def update_state(self, y_true, y_pred, sample_weight=None):
        for part in self.parts:
            part.update_state(y_true, y_pred, sample_weight)

    def result(self):
        precision, recall = (part.result() for part in self.parts)
        return {"f1": 2 * precision * recall / (precision + recall + 1e-30), "recall": recall}


class IoUOfScores(sm.MeanIoU):
    def update_state(self, y_true, y_pred, sample_weight=None):
        return super().update_state(y_true, np.argmax(y_pred, axis=-1), sample_weight)


class Gini(sm.AUC):
    def __init__(self, name="gini", **kwargs):
        super().__init__(name=name, **kwargs)

    def result(self):
        return 2 * super().result() - 1


class ShiftedError(sm.MeanMetricWrapper):
    def __init__(self, shift=0.0, name="shifted"):
        super().__init__(lambda y, p: abs(p + shift - y), name=name)


class Scaled(losses.Loss):
    def __init__(self, factor=1.0, name="scaled", **kwargs):
        super().__init__(name=name, **kwargs)
        self.factor = factor

    def call(self, y_true, y_pred):
        return self.factor * np.mean(np.square(y_pred - y_true), axis=-1)


@pytest.mark.parametrize(
    ("metric", "inputs", "expected"),
    [
        (Hits(), (Y, P), 2),
        (Harmonic(), (Y, P), {"f1": 0.8, "recall": 2 / 3}),
        (IoUOfScores(2), ([0, 0, 1, 1], np.eye(2)[[0, 1, 1, 1]]), 7 / 12),
        (Gini(), ([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 0.5),
        (ShiftedError(1.0), ([1, 1, 1, 1], [0, 1, 2, 3]), 1.5),
    ],
    ids=repr,
)
def test_works_alone_and_in_a_collection(metric, inputs, expected):
    assert_close(metric.clone()(*inputs), expected)
    assert_close(sm.MetricCollection({"own": metric.clone()})(*inputs)["own"], expected)
    check_metric(metric, *inputs)


def test_reset_returns_to_the_initializer_which_a_merge_counts_once():
    metric = Hits()
    metric.hits = metric.add_variable((2,), "ones")
    metric.merge_state([fed(metric.clone(), Y, P), fed(metric.clone(), Y, P)])
    assert metric.result().tolist() == [5, 5]
    metric.reset_state()
    assert metric.result().tolist() == [1, 1]


def test_an_update_that_raises_half_way_is_undone():
    class Picky(Harmonic):
        def update_state(self, y_true, y_pred):
            super().update_state(y_true, y_pred)
            raise KeyError

    metric = Picky()
    with pytest.raises(KeyError):
        metric.update_state(Y, P)
    assert metric.result()["recall"] == 0


def test_variables_include_those_of_nested_metrics():
    source, target = fed(Harmonic(), Y, P), Harmonic()
    for variable, twin in zip(source.variables, target.variables, strict=True):
        twin.assign(variable.value)
    assert_close(target.result(), {"f1": 0.8, "recall": 2 / 3})


@each(METRICS)
def test_assigning_the_variables_moves_the_whole_state(case):
    source, target = fed(case.make(), *case.data()), fed(case.make(), *case.data(seed=1))
    for variable, twin in zip(source.variables, target.variables, strict=True):
        twin.assign(variable.value)
    assert_right(target.result(), case.expected(*case.data()))


class Listing(sm.Metric):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.values = []

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.values.append(np.mean(y_pred))

    def result(self):
        return np.mean(self.values)

    def reset_state(self):
        self.values = []


class Rebinding(Hits):
    def update_state(self, y_true, y_pred, sample_weight=None):
        self.hits = self.hits + len(y_true)


class AddingInPlace(Hits):
    def update_state(self, y_true, y_pred, sample_weight=None):
        self.hits += len(y_true)


class Scattering(sm.Metric):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.hits = self.add_variable((2,))

    def update_state(self, y_true, y_pred, sample_weight=None):
        np.add.at(self.hits, y_true, 1)

    def result(self):
        return np.sum(self.hits)


class TestUndeclaredState:
    def test_works_as_long_as_nothing_would_drop_it(self):
        assert fed(Listing(), [0], [1])([0], [3]) == 2

    @pytest.mark.parametrize(
        "travel", [sm.synchronize, Listing.state_dict, lambda x: Listing().merge_state([x])]
    )
    def test_is_an_error_where_it_would_be_lost(self, travel):
        with pytest.raises(ValueError, match=r"values.*add_variable"):
            travel(fed(Listing(), Y, P))

    @pytest.mark.parametrize("cls", [Rebinding, AddingInPlace, Scattering])
    def test_a_variable_changed_without_assign_is_right_or_an_error(self, cls):
        collection = sm.MetricCollection({"rows": cls()})
        try:
            found = [collection.evaluate([(Y, P)])["rows"] for _ in range(3)]
        except (ValueError, TypeError, AttributeError) as error:
            assert re.search("hits|assign", str(error))  # noqa: PT017
        else:
            assert found == [4, 4, 4]


def test_a_subclass_of_a_built_in_may_set_attributes_of_its_own():
    class Counting(sm.Precision):
        def __init__(self, scale=1.0, **kwargs):
            super().__init__(**kwargs)
            self.scale = scale

        def result(self):
            return self.scale * super().result()

    metric = Counting()
    metric.scale = 3.0
    assert metric(Y, P) == 3


def test_a_variable_reads_like_an_array():
    variable = Hits().add_variable((2,), [1, 2])
    assert (variable * 2).tolist() == [2, 4]
    assert (np.sum(variable), variable[1], variable.shape) == (3, 2, (2,))
    with pytest.raises(ValueError, match=r"has shape \(2,\); received shape \(3,\)"):
        variable.assign([1, 2, 3])


@each(METRICS)
def test_stateless_calls_equal_stateful_ones_and_change_nothing(case):
    first, second = case.data(), case.data(seed=1)
    metric = fed(case.make(), *second)
    before = metric.state_dict()
    variables = metric.stateless_reset_state()
    for batch in (first, second):
        variables = metric.stateless_update_state(variables, *batch)
    assert_close(metric.stateless_result(variables), fed(case.make(), *first)(*second))
    assert metric.state_dict() == before


class TestOwnLoss:
    def test_gets_weights_and_reductions(self):
        y, p = [[0, 0], [0, 0]], [[1, 3], [math.nan, 0]]
        assert Scaled(2.0, reduction="sum")(y, p, [3, 0]) == 30

    def test_in_a_collection(self):
        y, p = data("vectors")
        collection = fed(sm.MetricCollection([Scaled(2.0)]), y[:1], p[:1])
        assert_close(collection(y[1:], p[1:]), {"scaled": 2 * np.mean((p - y) ** 2)})

    def test_config_holds_its_arguments(self):
        assert Scaled.from_config(Scaled(2.0).get_config()).factor == 2

    def test_a_subclass_of_a_built_in_is_called(self):
        class Doubled(losses.SparseCategoricalCrossentropy):
            def call(self, y_true, y_pred):
                return 2 * super().call(y_true, y_pred)

        loss, batch = Doubled(ignore_class=-1), ([0, -1], np.full((2, 2), 0.5))
        assert_close(loss(*batch), 2 * math.log(2))
        assert_close(sm.MetricCollection({"loss": loss})(*batch)["loss"], 2 * math.log(2))


def test_a_function_that_gives_one_value_counts_by_the_batch_size():
    metric = sm.MeanMetricWrapper(lambda y, p, scale: scale * np.mean(p - y), scale=2)
    assert fed(metric, [0, 0, 0], [0, 0, 0])([0], [4]) == 2
