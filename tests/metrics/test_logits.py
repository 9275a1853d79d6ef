"""Beside class ids logits mean a softmax, and infinite logits give the limit."""

import math

import numpy as np
import pytest
from catalog import (
    CLASS_ROWS,
    CLASSES,
    LOSSES,
    METRICS,
    TYPICAL,
    assert_close,
    assert_right,
    data,
    each,
    sigmoid,
    softmax,
)
from sklearn.metrics import roc_auc_score

import streammetrics as sm
from streammetrics import losses

inf = math.inf
Y, LOGITS = [0, 1, 0, 1], [[5.0, 4], [0, 1], [3, 2], [-2, -1]]


@pytest.mark.parametrize("dtype", [int, float])
def test_class_ids_say_that_the_classes_compete(dtype):
    logits = np.array(LOGITS, dtype)
    assert sm.AUC(multi_label=True, from_logits=True)(Y, logits) == 1
    assert sm.AUC(class_id=1, from_logits=True)(Y, logits) == 1
    assert sm.Precision(class_id=1, from_logits=True)(Y, logits) == 1


CURVES = sm.AUC, sm.AveragePrecision, sm.PrecisionAtRecall, sm.RecallAtPrecision
CURVES += sm.SensitivityAtSpecificity, sm.SpecificityAtSensitivity
CURVES_OF_IDS = [
    case
    for case in METRICS
    if case.cls in CURVES and case.kind in ("sparse", "sequences") and not case.has("from_logits")
]


class TestLogitsAreNotProbabilities:
    @pytest.mark.parametrize("dtype", [int, float])
    def test_worked_example(self, dtype):
        with pytest.raises(sm.InputError, match=r"^AUC .*y_pred.*from_logits=True"):
            sm.AUC(class_id=1)(Y, np.array(LOGITS, dtype))

    @each(CURVES_OF_IDS, compiled=[case for case in CURVES_OF_IDS if case.cls is sm.AUC])
    @pytest.mark.parametrize("stray", [-0.01, 1.01])
    def test_a_curve_of_class_ids_checks_every_column(self, case, stray):
        y, p = case.data()
        p[7, ..., 3] = stray
        with pytest.raises(sm.InputError, match="from_logits=True"):
            case.make().update_state(y, p)

    def test_other_labels_allow_any_scores(self):
        assert sm.AUC(class_id=1)(np.eye(2)[Y], LOGITS) == 0
        assert sm.AUC()(Y, np.array(LOGITS)[:, 1]) == 0


def test_label_rows_keep_a_sigmoid_per_column():
    assert sm.AUC(multi_label=True, from_logits=True)(np.eye(2)[Y], LOGITS) == 0.5
    assert_close(sm.Precision(class_id=1, from_logits=True)(np.eye(2)[Y], LOGITS), 1 / 3)


def of_probabilities(kinds):
    chosen = (case for case in METRICS if case.kind in kinds and case.takes("from_logits"))
    return [case for case in chosen if not case.has("from_logits")]


@each(of_probabilities(["sparse", "sequences"]))
def test_logits_beside_ids_equal_their_softmax(case, rng):
    y, p = case.data()
    logits = np.log(p) + rng.normal(0, 5, (*y.shape, 1))
    assert_right(case.make(from_logits=True)(y, logits), case.expected(y, softmax(logits)))


@each(of_probabilities(["binary", "multi_label"]))
def test_logits_beside_binary_labels_equal_their_sigmoid(case):
    y, p = case.data()
    logits = np.log(p / (1 - p))
    assert_right(case.make(from_logits=True)(y, logits), case.expected(y, sigmoid(logits)))


@pytest.mark.parametrize("kind", ["sparse", "dense"])
@pytest.mark.parametrize("class_id", range(CLASSES))
def test_auc_of_one_class_against_the_rest(kind, class_id):
    expected = roc_auc_score(data("sparse")[0] == class_id, data(kind)[1][:, class_id])
    assert_close(sm.AUC(class_id=class_id)(*data(kind)), expected)


ENTROPIES = [
    case
    for case in METRICS + LOSSES
    if ("Crossentropy" in case.cls.__name__ or case.cls is sm.Perplexity)
    and case.has("from_logits")
    and not case.has("label_smoothing")
]


def is_true(case, y):
    return y == 1 if case.kind not in ("sparse", "sequences") else np.eye(CLASSES, dtype=bool)[y]


class TestInfiniteLogits:
    def test_worked_examples(self):
        assert_close(losses.BinaryCrossentropy(True)([0, 1], [-inf, 0]), math.log(2) / 2)
        assert losses.CategoricalCrossentropy(True)([[1, 0, 0]], [[-inf, 0, 0]]) == inf

    @each(ENTROPIES, compiled=TYPICAL)
    @pytest.mark.parametrize("dtype", [np.float32, np.float64])
    def test_on_the_right_side_give_the_limit(self, case, dtype, rng):
        y, p = case.data()
        is_certain, signs = rng.random(p.shape) < 0.2, np.where(is_true(case, y), 1, -1)
        expected = case.expected(y, np.where(is_certain, signs * 300, p))
        assert_right(case.make()(y, np.where(is_certain, signs * inf, p).astype(dtype)), expected)

    @each(ENTROPIES, compiled=TYPICAL)
    def test_against_the_true_class_give_infinity(self, case):
        y, p = case.data()
        p.flat[is_true(case, y).argmax()] = -inf
        assert case.make()(y, p) == inf

    @each(ENTROPIES, compiled=TYPICAL)
    def test_for_a_false_class_give_infinity(self, case):
        y, p = case.data()
        p.flat[is_true(case, y).argmin()] = inf
        assert case.make()(y, p) == inf

    @each([case for case in ENTROPIES if case.kind in CLASS_ROWS])
    def test_that_fill_a_row_of_weight_zero_are_left_out(self, case):
        (y, p), weights = case.data(), np.arange(48.0)
        expected = case.expected(y, p, sample_weight=weights)
        p[0] = -inf
        assert_right(case.make()(y, p, weights), expected)
