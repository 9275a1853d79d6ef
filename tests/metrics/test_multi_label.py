"""Multi-label data is never scored as single-label, and its metrics equal scikit-learn's."""

from functools import partial

import numpy as np
import pytest
from catalog import CLASSES, assert_close, data, fed, routed, weights_for
from sklearn import metrics as sk

import streammetrics as sm

SCORES = {
    "precision": (sm.Precision, sk.precision_score, "thresholds"),
    "recall": (sm.Recall, sk.recall_score, "thresholds"),
    "f1": (sm.F1Score, sk.f1_score, "threshold"),
    "f2": (partial(sm.FBetaScore, beta=2.0), partial(sk.fbeta_score, beta=2.0), "threshold"),
}
each_score = pytest.mark.parametrize(("ours", "theirs", "cut"), SCORES.values(), ids=SCORES)
ROWS = 200


def streamed(metric, *inputs):
    for rows in np.split(np.arange(len(inputs[0])), [1, 20]):
        metric.update_state(*(x[rows] for x in inputs))
    return metric


class TestPredictedSets:
    @pytest.mark.parametrize("dtype", [bool, int, float])
    def test_worked_examples(self, dtype):
        sets = np.array([[1, 1], [0, 1]], dtype)
        assert sm.F1Score("micro")(sets, sets) == 1
        assert sm.F1Score("micro")([[1, 0]], np.zeros((1, 2), dtype)) == 0

    @each_score
    @pytest.mark.parametrize("average", ["micro", "macro", "weighted", "none", "samples"])
    @pytest.mark.parametrize("dtype", [bool, np.uint8, int, np.float32])
    def test_rows_of_zeros_and_ones(self, ours, theirs, cut, average, dtype):
        (y, p), weights = data("multi_label", ROWS), weights_for(ROWS)
        options = {"average": None if average == "none" else average, "zero_division": 0}
        expected = theirs(y, p > 0.5, sample_weight=weights, **options)
        found = streamed(ours(average=average), y, (p > 0.5).astype(dtype), weights)
        assert_close(found.result(), expected)

    @pytest.mark.both_routes
    @each_score
    def test_each_row_is_read_by_itself(self, ours, theirs, cut):
        (sets, chances), (one_hot, scores) = data("multi_label"), data("dense")
        y, p = np.vstack([sets, one_hot]), np.vstack([chances > 0.5, scores])
        predicted = np.vstack([chances > 0.5, np.eye(CLASSES)[scores.argmax(-1)]])
        assert_close(routed(ours(average="macro"))(y, p), theirs(y, predicted, average="macro"))


class TestScoresWithoutAThreshold:
    def test_a_binary_mask_is_refused(self):
        with pytest.raises(ValueError, match=r"threshold=0\.5"):
            sm.F1Score("micro")([[[1, 1], [0, 0]]], [[[0.9, 0.9], [0.1, 0.1]]])

    @pytest.mark.both_routes
    @each_score
    @pytest.mark.parametrize("row", [[1, 1, 0, 0], [0, 0, 0, 0]])
    def test_a_label_row_must_name_one_class(self, ours, theirs, cut, row):
        y, p = data("dense")
        y[30] = row
        metric = routed(ours(average="macro"))
        with pytest.raises(ValueError, match=rf"y_true.*{cut}=0\.5"):
            metric.update_state(y, p)
        assert metric.result() == 0
        expected = theirs(y, p > 0.5, average="macro", zero_division=0)
        assert_close(ours(average="macro", **{cut: 0.5})(y, p), expected)


@each_score
@pytest.mark.parametrize("zero_division", [0, 1, np.nan])
def test_the_average_over_samples(ours, theirs, cut, zero_division):
    (y, p), weights = data("multi_label", ROWS), weights_for(ROWS)
    y[:30:2], p[:20] = 0, 0.1
    options = {"average": "samples", "zero_division": zero_division}
    found = streamed(ours(**options, **{cut: 0.6}), y, p, weights).result()
    assert_close(found, theirs(y, p > 0.6, sample_weight=weights, **options))


class TestSubsetAccuracy:
    @pytest.mark.parametrize("threshold", [0.5, 0.3])
    def test_equals_scikit_learn(self, threshold):
        (y, p), weights = data("multi_label", ROWS), weights_for(ROWS)
        found = streamed(sm.SubsetAccuracy(threshold), y, p, weights).result()
        assert_close(found, sk.accuracy_score(y, p > threshold, sample_weight=weights))

    def test_a_score_at_the_threshold_is_negative(self):
        assert sm.SubsetAccuracy()([[0, 1], [1, 1]], [[0.5, 0.9], [0.9, 0.5]]) == 0.5

    @pytest.mark.parametrize(
        ("y", "p", "message"),
        [([[2, 0]], [[0.1, 0.2]], "y_true"), ([[1, 0]], [[3.0, -1.0]], "from_logits=True")],
    )
    def test_wrong_input_is_refused(self, y, p, message):
        with pytest.raises(ValueError, match=f"^SubsetAccuracy .*{message}"):
            sm.SubsetAccuracy()(y, p)


@pytest.mark.parametrize(
    ("cls", "theirs"),
    [(sm.AUC, sk.roc_auc_score), (sm.AveragePrecision, sk.average_precision_score)],
)
class TestCurvesPerClass:
    @pytest.mark.parametrize("kind", ["multi_label", "sparse"])
    def test_equal_scikit_learn(self, cls, theirs, kind):
        (y, p), weights = data(kind, ROWS), weights_for(ROWS)
        rows = y if y.ndim == 2 else np.eye(CLASSES)[y]
        found = streamed(cls(multi_label=True), y, p, weights).per_class()
        assert_close(found, theirs(rows, p, average=None, sample_weight=weights))

    def test_on_a_grid_are_those_of_each_column_alone(self, cls, theirs):
        y, p = data("multi_label", ROWS)
        expected = [cls(30)(*column) for column in zip(y.T, p.T, strict=True)]
        assert_close(fed(cls(30, multi_label=True), y, p).per_class(), expected)

    def test_a_label_that_never_occurs_is_nan(self, cls, theirs):
        y, p = data("multi_label", ROWS)
        y[:, 0] = 0
        expected = [np.nan, *theirs(y[:, 1:], p[:, 1:], average=None)]
        assert_close(fed(cls(multi_label=True), y, p).per_class(), expected)
