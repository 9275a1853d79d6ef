"""Small cases whose right value follows from the definition. Keras gets many of them wrong."""

import copy
import math
import pickle
import warnings

import numpy as np
import pytest
from catalog import fed
from pytest import approx  # noqa: PT013

import streammetrics as sm
from streammetrics import losses

nan = math.nan
TOP_K_SCORES = [[0.8, 0.2, 0.1], [0.3, 0.6, 0.1], [0.5, 0.4, 0.1], [0.3, 0.6, 0.1], [0.9, 0, 0.1]]
TOP_K_LABELS = np.eye(3)[[1, 2, 1, 1, 0]]
THREE_CLASSES = [[0.05, 0.95, 0], [0.1, 0.8, 0.1]]


@pytest.mark.parametrize(
    ("subject", "y", "p", "expected"),
    [
        (sm.Accuracy(), [1, 1, 3, 0, 2, 5], [1, 2, 3, 1, 2, 5], 4 / 6),
        (sm.BinaryAccuracy(), [0, 1, 1, 0], [0.3, 0.7, 0.6, 0.9], 0.75),
        (sm.CategoricalAccuracy(), [0, 0, 3, 1], [0.2, 0.1, 0.9, 0.5], 1),
        (sm.SparseCategoricalAccuracy(), 2, [0.1, 0.38, 0.79, 0.5], 1),
        (sm.TopKCategoricalAccuracy(1), TOP_K_LABELS, TOP_K_SCORES, 0.4),
        (sm.TopKCategoricalAccuracy(2), TOP_K_LABELS, TOP_K_SCORES, 0.8),
        (
            sm.SparseTopKCategoricalAccuracy(2),
            [2, 1, 2, 2],
            [[0.2, 0.5, 0.15], [0.5, 0.3, 0.1], [0.3, 0.7, 0.2], [0.9, 0.05, 0.4]],
            0.5,
        ),
        (
            losses.BinaryCrossentropy(reduction="auto"),
            [[0, 1], [0, 0]],
            [[0.6, 0.4], [0.4, 0.6]],
            0.8149,
        ),
        (losses.CategoricalCrossentropy(), [[0, 1, 0], [0, 0, 1]], THREE_CLASSES, 1.1769),
        (losses.SparseCategoricalCrossentropy(), [1, 2], THREE_CLASSES, 1.1769),
    ],
)
def test_accuracies_and_losses(subject, y, p, expected):
    assert subject(y, p) == approx(expected, abs=5e-5)


@pytest.mark.parametrize("k", [3, 5])
def test_k_that_covers_every_class_scores_one_and_warns_once(k):
    metric = sm.TopKCategoricalAccuracy(k)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [metric(TOP_K_LABELS, TOP_K_SCORES) for _ in range(2)] == [1, 1]
    assert ["cannot fall" in str(warning.message) for warning in caught] == [True]


class TestBatching:
    def test_one_dimensional_errors_are_samples(self):
        assert fed(sm.MeanSquaredError(), [0, 0, 0], [0, 0, 0])([0], [4]) == 4

    def test_each_token_counts_once(self):
        metric = fed(sm.SparseCategoricalAccuracy(), [[1] * 4], [[[0.1, 0.9]] * 4])
        assert metric([[0]], [[[0.1, 0.9]]]) == 0.8

    @pytest.mark.parametrize("shape", [(2,), (2, 1)])
    def test_pearson_spans_the_stream(self, shape):
        y, p = np.reshape([1, 2, 3, 4], (2, *shape)), np.reshape([2, 1, 4, 3], (2, *shape))
        assert fed(sm.PearsonCorrelation(), y[0], p[0])(y[1], p[1]) == approx(0.6)


class TestWeights:
    def test_one_dimensional(self):
        assert sm.MeanSquaredError()([0, 0, 0, 0], [0, 0, 0, 4], [1, 1, 1, 0]) == 0

    def test_zero_removes_nan(self):
        assert sm.MeanSquaredError()([[1], [nan]], [[2], [0]], [1, 0]) == 1

    def test_fractions_count(self):
        assert sm.MeanIoU(2)([0, 0, 1, 1], [0, 1, 1, 1], [0.5] * 4) == approx(7 / 12)

    def test_negative_ones_are_allowed(self):
        assert sm.MeanAbsoluteError()([0, 0], [1, 3], [3, -1]) == 0

    def test_ignored_class_leaves_the_divisor(self):
        metric = sm.SparseCategoricalCrossentropy(ignore_class=-1)
        assert metric([[0, 1, -1, -1]], np.full((1, 4, 2), 0.5)) == approx(math.log(2))


class TestNarrowTypes:
    def test_counts_pass_float32(self):
        metric = fed(sm.TruePositives(), [1], np.float32([1]), np.float32([2**24]))
        for _ in range(10):
            metric.update_state([1], np.float32([1]))
        assert metric.result() == 16777226

    def test_unsigned_errors_do_not_wrap(self):
        assert sm.MeanAbsoluteError()(np.uint8([[10]]), np.uint8([[20]])) == 10

    def test_labels_are_not_cast_to_the_scores_type(self):
        scores = np.eye(2050, dtype=np.float16)[[2049]]
        assert sm.SparseCategoricalAccuracy()([2048], scores) == 0

    def test_variance_is_centred(self):
        y = np.arange(10000, 10004, dtype=np.float32)
        assert sm.R2Score()(y, y + np.float32([0.5, -0.5, 0.5, -0.5])) == approx(0.8)

    @pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
    def test_a_score_is_not_above_itself(self, dtype):
        assert sm.TruePositives(0.3)([1], np.array([0.3], dtype)) == 0

    def test_half_precision_is_widened(self):
        assert sm.Sum()(np.ones(4100, np.float16)) == 4100
        assert sm.MeanSquaredError()(np.float16([0]), np.float16([300])) == 90000

    def test_float32_overflow_is_redone_in_float64(self):
        assert sm.MeanSquaredError()(np.float32([0]), np.float32([2.0**80])) == 2.0**160
        assert sm.MeanAbsoluteError()(np.zeros(4, "f4"), np.full(4, 2.0**127, "f4")) == 2.0**127

    def test_dtype_rounds_only_the_result(self):
        metric = fed(sm.Sum(dtype="float16"), 2048)
        assert [metric(1), metric(1)] == [2048, 2050]
        assert sm.MeanIoU(2, dtype="int32")([0, 0, 1, 1], [0, 1, 1, 1]) == approx(7 / 12)


class TestCurves:
    def test_small_scores(self):
        assert sm.AUC()([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004]) == 1

    def test_large_logits(self):
        assert sm.AUC(from_logits=True)([0, 0, 1, 1], [6, 7, 8, 9]) == 1

    def test_a_grid_gives_keras_number(self):
        assert sm.AUC(200)([0, 0, 1, 1], [0.001, 0.002, 0.003, 0.004]) == 0.5

    @pytest.mark.parametrize("num_thresholds", [None, 11])
    def test_of_equally_good_cuts_the_one_that_best_meets_the_target_is_chosen(
        self, num_thresholds
    ):
        y, p = np.array([0, 1, 1, 1]), np.array([0.15, 0.35, 0.55, 0.75])
        metric = fed(sm.PrecisionAtRecall(0.3, num_thresholds), y, p)
        assert metric.result() == 1
        assert (p > metric.threshold()).tolist() == [False, True, True, True]


ROWS = [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6]]


@pytest.mark.parametrize(
    ("subject", "y", "p", "message"),
    [
        (sm.Recall(), [1, 0], [2.0, -1.0], "from_logits=True"),
        (sm.AUC(200), [1, 0], [2.0, -1.0], "from_logits=True"),
        (sm.BinaryCrossentropy(), [1, 0], [2.0, -1.0], "from_logits=True"),
        (losses.BinaryCrossentropy(), [1, 0], [2.0, -1.0], "from_logits=True"),
        (losses.CategoricalCrossentropy(), [[1, 0]], [[2.0, -1.0]], "from_logits=True"),
        (sm.Precision(), [1, 2, -1], [0.9] * 3, r"y_true.*\(-1, 2\)"),
        (losses.SparseCategoricalCrossentropy(), [0, 1, 3], ROWS, r"\(3\).*ignore_class"),
        (sm.SparseCategoricalAccuracy(), [0, 1, 1.5], ROWS, r"whole.*1\.5"),
        (sm.MeanIoU(2), [0, 1], [0.2, 0.9], "BinaryIoU.*sparse_y_pred=False"),
        (sm.CategoricalAccuracy(), [0, 1, 2], ROWS, "use SparseCategoricalAccuracy"),
        (sm.SparseCategoricalAccuracy(), np.eye(3), ROWS, "use CategoricalAccuracy"),
        (sm.CategoricalAccuracy(), [[1], [0]], [[0.1], [0.9]], "use BinaryAccuracy"),
        (losses.CategoricalCrossentropy(), [[1], [0]], [[0.1], [0.9]], "use BinaryCrossentropy"),
        (sm.Accuracy(), [0, 1], [0.1, 0.9], 'BinaryAccuracy.*"accuracy"'),
        (sm.MeanSquaredError(), np.ones((2, 1)), np.ones((2, 3)), r"\(2, 1\) and \(2, 3\)"),
        (sm.AUC(), [0, 1, 1], [0.1, nan, nan], "NaN; received 2 .* first at index 1"),
        (sm.Mean(), [1, 2], [1, math.inf], "sample_weight must be finite"),
        (sm.MeanSquaredError(), [[1, 2], [3]], [[1, 2], [3]], "y_true must be a rectangular"),
        (sm.MeanSquaredError(), ["a"], [1], "y_true must hold numbers"),
    ],
)
def test_wrong_input_names_the_subject_and_the_fix(subject, y, p, message):
    with pytest.raises(ValueError, match=f"^{type(subject).__name__} .*{message}"):
        subject(y, p)


class TestInputThatIsNotWrong:
    @pytest.mark.parametrize(
        "subject", [sm.MeanSquaredError(), sm.BinaryCrossentropy(), losses.BinaryCrossentropy()]
    )
    def test_averages_carry_nan(self, subject):
        assert math.isnan(subject([1, 0], [0.5, nan]))

    def test_soft_labels(self):
        assert sm.BinaryCrossentropy()([0.25], [0.5]) == approx(math.log(2))

    def test_threshold_zero_takes_logits(self):
        assert sm.Recall(thresholds=0)([1, 1], [3.0, -3.0]) == 0.5

    def test_rounding_past_one(self):
        assert sm.Recall()([1], [1 + 1e-7]) == 1

    def test_ties_go_to_the_lowest_class(self):
        assert sm.SparseTopKCategoricalAccuracy(1)([0, 1, 2, 3], np.ones((4, 4))) == 0.25

    @pytest.mark.parametrize("shape", [(4,), (4, 1)])
    def test_f1_of_one_score(self, shape):
        y, p = np.reshape([0, 0, 1, 1], shape), np.reshape([0.1, 0.2, 0.8, 0.9], shape)
        assert sm.F1Score()(y, p) == 1


class TestUndefined:
    def test_absent_classes_stay_out_of_a_macro_average(self):
        assert sm.F1Score("macro")(np.eye(4)[:2], np.eye(4)[:2]) == 1

    def test_ignored_class_stays_out(self):
        assert sm.MeanIoU(3, ignore_class=0)([0, 1, 1, 2], [0, 1, 0, 2]) == 0.75

    @pytest.mark.parametrize("num_thresholds", [None, 200])
    def test_roc_of_one_class(self, num_thresholds):
        assert math.isnan(sm.AUC(num_thresholds)([1, 1], [0.2, 0.8]))
        metric = sm.AUC(num_thresholds, multi_label=True)
        assert metric([[1, 0], [1, 1]], [[0.5, 0.2], [0.5, 0.8]]) == 1

    def test_nothing_to_divide_by(self):
        assert sm.Precision()([1, 0], [0.1, 0.1]) == 0


class TestOrdinaryObject:
    def test_array_results_are_snapshots(self):
        metric = fed(sm.ConfusionMatrix(2), [0], [0])
        metric.result()[...] = 9
        assert metric.result().tolist() == [[1, 0], [0, 0]]

    def test_copies_keep_the_state(self):
        metric = fed(sm.Mean(), [1, 3])
        assert pickle.loads(pickle.dumps(metric)).result() == copy.deepcopy(metric).result() == 2

    def test_default_names_do_not_count_up(self):
        assert [sm.Precision().name, sm.Precision().name] == ["precision", "precision"]

    def test_keras_attributes(self):
        precision = fed(sm.Precision([0.2, 0.6]), [1, 1, 0], [0.3, 0.9, 0.9])
        assert precision.thresholds == [0.2, 0.6]
        assert precision.true_positives.numpy().tolist() == [2, 1]
        mean = fed(sm.Mean(), [1, 3])
        assert (float(mean.total), float(mean.count)) == (4, 2)
        assert np.asarray(fed(sm.MeanIoU(2), [0], [1]).total_cm).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize("shape", [(2,), (2, 1)])
def test_the_sparse_top_k_function_keeps_the_shape_of_the_labels(shape):
    found = sm.metrics.sparse_top_k_categorical_accuracy(np.reshape([1, 2], shape), ROWS[:2], k=2)
    assert np.array_equal(found, np.reshape([1, 0], shape))


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_the_symmetric_percentage_error_is_bounded_at_any_scale(scale):
    y, p = scale * np.array([[0, 0, -1, 1], [0, 5, 1, 3]])
    found = sm.SymmetricMeanAbsolutePercentageError(multioutput="raw_values")([y], [p])
    np.testing.assert_allclose(found, [0, 200, 200, 100])


@pytest.mark.parametrize(("p", "value"), [([5, 5, 5], 1), ([1, 2, 3], 0)])
def test_the_explained_variance_of_a_constant_target(p, value):
    assert sm.ExplainedVariance()([2, 2, 2], p) == value
