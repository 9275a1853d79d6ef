"""Padding counts nowhere."""

import json
import math

import numpy as np
import pytest
from catalog import (
    CLASSES,
    LOSSES,
    METRICS,
    TYPICAL,
    assert_close,
    assert_right,
    case_of,
    data,
    each,
    fed,
    weights_for,
)
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import losses

# A hinge label of -1 is a class, and the overlap losses take no labels of classes.
WITHOUT_IGNORE_CLASS = ("Hinge", "SquaredHinge", "Dice", "Tversky", "MeanSquaredError", "Circle")
LABELLED = [case for case in METRICS + LOSSES if case.cls.__name__ not in WITHOUT_IGNORE_CLASS]
MULTI_LABEL = [case for case in LABELLED if case.kind == "multi_label"]


class TestSingleEntries:
    def test_worked_example(self):
        metric = sm.AveragePrecision(multi_label=True, ignore_class=-1)
        found = metric([[1, -1], [0, 1], [1, 0]], [[0.9, 0.9], [0.5, 0.8], [0.2, 0.1]])
        assert_close(found, (5 / 6 + 1) / 2)

    @each([case for case in MULTI_LABEL if case in METRICS], compiled=TYPICAL)
    @pytest.mark.parametrize("ignored", [-1, 255])
    def test_leave_a_metric(self, case, ignored, rng):
        (y, p), weights = case.data(), weights_for(48)
        is_kept = rng.random(y.shape) < 0.7
        is_kept[5] = False
        padded = np.where(is_kept, y, ignored), np.where(is_kept, p, np.nan)
        expected = case.expected(y, p, sample_weight=is_kept * weights[:, None])
        assert_right(case.make(ignore_class=ignored)(*padded, weights), expected)

    @each([case for case in MULTI_LABEL if case in LOSSES])
    def test_leave_a_loss_and_its_divisor(self, case, rng):
        y, p = case.data()
        is_kept = np.arange(CLASSES) != rng.integers(CLASSES, size=(48, 1))
        padded = np.where(is_kept, y, -100), np.where(is_kept, p, np.nan)
        expected = case.expected(y[is_kept], p[is_kept])
        assert_right(case.make(ignore_class=-100)(*padded), expected)

    def test_leave_each_column_as_scikit_learn_would_see_it(self, rng):
        y, p = data("multi_label", 200)
        y[rng.random(y.shape) < 0.3] = -1
        columns = [(a[a >= 0], b[a >= 0]) for a, b in zip(y.T, p.T, strict=True)]
        found = sm.AUC(multi_label=True, ignore_class=-1)(y, p)
        assert_close(found, np.mean([sk.roc_auc_score(a, b) for a, b in columns]))
        found = sm.F1Score(threshold=0.5, ignore_class=-1)(y, p)
        assert_close(found, [sk.f1_score(a, b > 0.5) for a, b in columns])


class TestSeveralIgnoredClasses:
    @each([x for x in LABELLED if x.kind in ("sparse", "sequences", "ids", "binary")], TYPICAL)
    def test_are_all_weight_zero(self, case):
        y, p = case.data()
        is_kept = np.arange(48) % 4 > 1
        padded = y.copy()
        padded[0::4], padded[1::4] = -100, 255
        found = case.make(ignore_class=[255, -100])(padded, p)
        assert_right(found, case.expected(y[is_kept], p[is_kept]))

    def test_all_stay_out_of_a_macro_average(self):
        y, p = data("ids", 200)
        counted = {"labels": [1, 3], "average": "macro", "sample_weight": y % 2}
        assert_close(sm.MeanIoU(4, ignore_class=[0, 2])(y, p), sk.jaccard_score(y, p, **counted))
        assert_close(sm.F1Score("macro", ignore_class=(0, 2))(y, p), sk.f1_score(y, p, **counted))
        assert_close(sm.DiceScore(4, ignore_class=[0, 2])(y, p), sk.f1_score(y, p, **counted))

    def test_survive_json(self):
        config = json.loads(json.dumps(sm.Accuracy(ignore_class=(0, 2)).get_config()))
        assert sm.Accuracy.from_config(config)([0, 1, 2, 3], [9, 1, 9, 9]) == 0.5

    def test_excuse_no_other_label(self):
        with pytest.raises(ValueError, match=r"y_true.*\(-2\)"):
            sm.MeanIoU(2, ignore_class=[-1, -3])([-1, -2, -3], [0, 0, 0])


def tokens(*labels):
    return [labels], np.tile([0.3, 0.7], (1, len(labels), 1))


class TestInACollection:
    def make(self, *others):
        members = [sm.SparseCategoricalAccuracy(ignore_class=-100), sm.Mean(name="loss")]
        return sm.MetricCollection([*members, *others])

    @pytest.mark.parametrize("others", [[], ["accuracy", sm.Perplexity(ignore_class=-100)]])
    def test_a_scalar_is_weighted_by_the_positions_that_count(self, others):
        collection = fed(self.make(*others), *tokens(1, 0, 1, -100), loss=1)
        collection.update_state(*tokens(1, -100, -100, -100), loss=5)
        assert_close(collection(*tokens(*[-100] * 4), loss=math.nan)["loss"], 2)

    def test_and_by_their_weights(self):
        collection = fed(self.make(), *tokens(1, 0, -100), [[2, 1, 9]], loss=1)
        assert_close(collection(*tokens(1, 1, -100), [0.5], loss=5)["loss"], 2)

    @pytest.mark.parametrize(
        "cls", [sm.SparseCategoricalCrossentropy, losses.SparseCategoricalCrossentropy]
    )
    def test_a_string_member_takes_the_agreed_ignore_class_and_axis(self, cls):
        y, p = data("sequences")
        is_kept = np.arange(y.size).reshape(y.shape) % 5 > 0
        cases = {
            "accuracy": case_of(sm.SparseCategoricalAccuracy, "sparse"),
            "crossentropy": case_of(sm.SparseCategoricalCrossentropy, "sparse"),
            "sparse_categorical_accuracy": case_of(sm.SparseCategoricalAccuracy, "sparse"),
            "perplexity": case_of(sm.Perplexity, "sparse"),
        }
        collection = sm.MetricCollection([*cases, cls(ignore_class=-100, axis=1)])
        for subject in (collection, collection.clone()):
            found = subject(np.where(is_kept, y, -100), p.swapaxes(1, 2))
            for name, case in cases.items():
                assert_right(found[name], case.expected(y[is_kept], p[is_kept]))

    def test_a_string_member_takes_nothing_from_members_that_disagree(self):
        members = [sm.SparseCategoricalAccuracy(ignore_class=ignored) for ignored in (0, 1)]
        assert sm.MetricCollection([*members, "accuracy"])(*tokens(1, 0, 0, 0))["accuracy"] == 0.25

    def test_an_epoch_whose_labels_are_all_ignored_has_no_data(self):
        collection, history = self.make(), sm.History()
        with pytest.raises(ValueError, match="saw no data"), collection.epoch(history):
            collection.update_state(*tokens(-100, -100), loss=0.0)
        assert history.history == {}

    def test_an_epoch_that_is_all_masked_has_no_data(self):
        with pytest.raises(ValueError, match="saw no data"):
            sm.MetricCollection(["mae"]).evaluate([([1.0], np.ma.masked_all(1))])

    def test_one_position_that_counts_is_data(self):
        collection = sm.MetricCollection({"hits": sm.SparseCategoricalAccuracy(ignore_class=-100)})
        assert collection.evaluate([tokens(-100, 1), tokens(-100, -100)]) == {"hits": 1}
