"""Streamed results equal scikit-learn's on the whole data."""

from functools import partial

import numpy as np
import pytest
from catalog import CLASSES, assert_close, data, fed
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import streammetrics as sm

ROWS = 600


def cut(score, threshold=0.5, **options):
    return lambda y, p, **weights: score(y, p > threshold, **options, **weights)


def best(score, **options):
    return lambda y, p, **weights: score(y, p.argmax(-1), **options, **weights)


def cell(row, column):
    return lambda y, p, **weights: sk.confusion_matrix(y, p > 0.5, **weights)[row, column]


def one_against_rest(score):
    return lambda y, p, **weights: score(np.eye(CLASSES)[y], p, **weights)


def log_loss(y, p, **weights):
    return sk.log_loss(y, p / p.sum(-1, keepdims=True), **weights)


PAIRS = [
    ("binary", sm.BinaryAccuracy(), cut(sk.accuracy_score)),
    ("binary", sm.BinaryAccuracy(threshold=0.3), cut(sk.accuracy_score, 0.3)),
    ("binary", sm.Precision(), cut(sk.precision_score)),
    ("binary", sm.Recall(0.7), cut(sk.recall_score, 0.7)),
    ("binary", sm.Precision(average="macro"), cut(sk.precision_score, average="macro")),
    ("binary", sm.F1Score(), cut(sk.f1_score)),
    ("binary", sm.FBetaScore(beta=2.0, threshold=0.4), cut(sk.fbeta_score, 0.4, beta=2)),
    ("binary", sm.TrueNegatives(), cell(0, 0)),
    ("binary", sm.FalsePositives(), cell(0, 1)),
    ("binary", sm.FalseNegatives(), cell(1, 0)),
    ("binary", sm.TruePositives(), cell(1, 1)),
    ("binary", sm.AUC(), sk.roc_auc_score),
    ("binary", sm.AveragePrecision(), sk.average_precision_score),
    ("binary", sm.BinaryCrossentropy(), sk.log_loss),
    ("binary", sm.BrierScore(), sk.brier_score_loss),
    ("binary", sm.BinaryIoU([1]), cut(sk.jaccard_score)),
    ("binary", sm.MatthewsCorrelation(2), cut(sk.matthews_corrcoef)),
    ("binary", sm.ConfusionMatrix(2), cut(sk.confusion_matrix)),
    ("binary", sm.Hinge(), sk.hinge_loss),
    ("multi_label", sm.AUC(multi_label=True), sk.roc_auc_score),
    ("multi_label", sm.AUC(), partial(sk.roc_auc_score, average="micro")),
    ("multi_label", sm.AveragePrecision(multi_label=True), sk.average_precision_score),
    ("multi_label", sm.F1Score("macro", 0.5), cut(sk.f1_score, average="macro")),
    ("multi_label", sm.Precision(), cut(sk.precision_score, average="micro")),
    ("multi_label", sm.Recall(0.5, average="none"), cut(sk.recall_score, average=None)),
    ("ids", sm.Accuracy(), sk.accuracy_score),
    ("ids", sm.MeanIoU(CLASSES), partial(sk.jaccard_score, average="macro")),
    ("sparse", sm.SparseCategoricalAccuracy(), best(sk.accuracy_score)),
    ("sparse", sm.SparseTopKCategoricalAccuracy(2), partial(sk.top_k_accuracy_score, k=2)),
    ("sparse", sm.SparseCategoricalCrossentropy(), log_loss),
    ("sparse", sm.Perplexity(), lambda *pair, **weights: np.exp(log_loss(*pair, **weights))),
    ("sparse", sm.BrierScore(), sk.brier_score_loss),
    ("sparse", sm.AUC(multi_label=True), one_against_rest(sk.roc_auc_score)),
    ("dense", sm.CategoricalCrossentropy(), log_loss),
    ("real", sm.MeanSquaredError(), sk.mean_squared_error),
    ("real", sm.RootMeanSquaredError(), sk.root_mean_squared_error),
    ("real", sm.MeanAbsoluteError(), sk.mean_absolute_error),
    ("real", sm.MeanSquaredLogarithmicError(), sk.mean_squared_log_error),
    (
        "real",
        sm.MeanAbsolutePercentageError(),
        lambda *pair, **weights: 100 * sk.mean_absolute_percentage_error(*pair, **weights),
    ),
    ("real", sm.R2Score(), sk.r2_score),
    ("vectors", sm.R2Score(), sk.r2_score),
    ("vectors", sm.R2Score(None), partial(sk.r2_score, multioutput="raw_values")),
    (
        "vectors",
        sm.R2Score("variance_weighted_average"),
        partial(sk.r2_score, multioutput="variance_weighted"),
    ),
]

MULTI_CLASS = [
    (sm.ConfusionMatrix(CLASSES), sk.confusion_matrix),
    (sm.MatthewsCorrelation(CLASSES), sk.matthews_corrcoef),
    (sm.BalancedAccuracy(CLASSES), sk.balanced_accuracy_score),
    *[
        (sm.CohenKappa(CLASSES, weights), partial(sk.cohen_kappa_score, weights=weights))
        for weights in (None, "linear", "quadratic")
    ],
    *[
        (ours(average=average), partial(theirs, average=None if average == "none" else average))
        for average in ("macro", "micro", "weighted", "none")
        for ours, theirs in [
            (sm.Precision, sk.precision_score),
            (sm.Recall, sk.recall_score),
            (sm.F1Score, sk.f1_score),
        ]
    ],
]


@pytest.fixture(params=["plain", "weighted"])
def weights(request, rng):
    return rng.random(ROWS) if request.param == "weighted" else None


def streamed(metric, y, p, weights):
    metric = metric.clone()
    for rows in np.split(np.arange(len(y)), [1, 20, 330]):
        metric.update_state(y[rows], p[rows], None if weights is None else weights[rows])
    return metric.result()


@pytest.mark.parametrize(
    ("kind", "metric", "reference"), PAIRS, ids=lambda x: getattr(x, "name", None)
)
def test_metric_equals_scikit_learn(kind, metric, reference, weights):
    y, p = data(kind, ROWS)
    if isinstance(metric, sm.BrierScore) and p.ndim == 2:
        p = p / p.sum(-1, keepdims=True)
    assert_close(streamed(metric, y, p, weights), reference(y, p, sample_weight=weights))


@pytest.mark.parametrize(
    ("metric", "reference"), MULTI_CLASS, ids=lambda x: getattr(x, "name", None)
)
@pytest.mark.parametrize("labels", ["ids", "one-hot"])
@pytest.mark.parametrize("predictions", ["ids", "scores"])
def test_multi_class_from_any_input(metric, reference, labels, predictions, weights):
    y, p = data("sparse", ROWS)
    expected = reference(y, p.argmax(-1), sample_weight=weights)
    y = y if labels == "ids" else np.eye(CLASSES)[y]
    p = p if predictions == "scores" else p.argmax(-1)
    assert_close(streamed(metric, y, p, weights), expected)


def test_pearson_equals_scipy():
    y, p = data("real", ROWS)
    expected = stats.pearsonr(y, p).statistic
    assert_close(streamed(sm.PearsonCorrelation(), y + 1e8, p - 1e8, None), expected, 1e-7)


def test_concordance_follows_its_definition():
    y, p = data("real", ROWS)
    expected = 2 * np.cov(y, p, bias=True)[0, 1] / (y.var() + p.var() + (y.mean() - p.mean()) ** 2)
    assert_close(streamed(sm.ConcordanceCorrelation(), y, p, None), expected)


@pytest.mark.parametrize("kind", ["binary", "sparse"])
@pytest.mark.parametrize("from_logits", [False, True])
def test_calibration_error_weighs_the_reliability_curve(kind, from_logits):
    y, p = data(kind, ROWS)
    hits, confidence = (y, p) if kind == "binary" else (y == p.argmax(-1), p.max(-1))
    frequency, mean = calibration_curve(hits, confidence, n_bins=10)
    sizes = np.histogram(confidence, 10, (0, 1))[0]
    expected = np.average(abs(frequency - mean), weights=sizes[sizes > 0])
    if from_logits:
        p = np.log(p / (1 - p) if kind == "binary" else p)
    metric = sm.CalibrationError(10, from_logits=from_logits)
    assert_close(streamed(metric, y, p, None), expected, 1e-6)


def test_calibration_ratio(weights):
    y, p = data("binary", ROWS)
    expected = np.average(p, weights=weights) / np.average(y, weights=weights)
    assert_close(streamed(sm.CalibrationRatio(), y, p, weights), expected)


def test_iou_per_class():
    y, p = data("ids", ROWS)
    expected = [*sk.jaccard_score(y, p, average=None), np.nan]
    assert_close(fed(sm.MeanIoU(CLASSES + 1), y, p).per_class(), expected)


def test_report_has_scikit_learns_figures():
    y, p = data("ids", ROWS)
    names = ["ant", "bee", "cat", "dog"]
    expected = sk.classification_report(y, p, target_names=names, output_dict=True)
    _, *lines = fed(sm.ConfusionMatrix(CLASSES), y, p).report(names).splitlines()
    assert lines.pop(CLASSES).split() == ["accuracy", f"{expected['accuracy']:.4f}", str(ROWS)]
    found = {name: cells for name, *cells in (line.rsplit(maxsplit=4) for line in lines)}
    assert list(found) == [*names, "macro avg", "weighted avg"]
    for name, cells in found.items():
        assert_close(list(map(float, cells)), list(expected[name].values()), atol=5e-5)
