"""Points, thresholds and operating points."""

import numpy as np
import pytest
from catalog import assert_close, data, fed
from sklearn.metrics import f1_score, precision_score, recall_score, roc_auc_score, roc_curve

import streammetrics as sm

RATES = {
    "precision": lambda y, hits: precision_score(y, hits, zero_division=0),
    "recall": recall_score,
    "specificity": lambda y, hits: recall_score(1 - y, ~hits),
}


@pytest.fixture(params=[np.float32, np.float64])
def batch(request):
    y, p = data("binary", 300)
    return y, p.round(2).astype(request.param)


@pytest.fixture(params=[None, 21], ids=["adaptive", "grid"])
def num_thresholds(request):
    return request.param


def test_points_are_scikit_learns_curve(batch):
    fpr, tpr, _ = roc_curve(*batch, drop_intermediate=False)
    points = fed(sm.AUC(), *batch).points()
    assert_close(points.fpr, fpr[::-1])
    assert_close(points.tpr, tpr[::-1])


@pytest.mark.parametrize("from_logits", [False, True])
def test_each_point_is_what_its_threshold_gives(batch, num_thresholds, from_logits):
    y, p = batch[0], (batch[1] - 0.5) * 9 if from_logits else batch[1]
    points = fed(sm.AUC(num_thresholds, from_logits=from_logits), y, p).points()
    assert_close(points.recall, [(p > t)[y == 1].mean() for t in points.thresholds.tolist()])


@pytest.mark.parametrize(
    ("criterion", "merit"),
    [("f1", f1_score), ("youden", lambda y, hits: hits[y == 1].mean() - hits[y == 0].mean())],
)
def test_best_threshold_beats_every_other(batch, criterion, merit):
    y, p = batch[0], batch[1] * 40 - 20
    best = fed(sm.AUC(), y, p).best_threshold(criterion)
    assert_close(merit(y, p > best), max(merit(y, p >= score) for score in np.unique(p)))


@pytest.mark.parametrize(
    ("cls", "maximised", "constrained"),
    [
        (sm.PrecisionAtRecall, "precision", "recall"),
        (sm.RecallAtPrecision, "recall", "precision"),
        (sm.SensitivityAtSpecificity, "recall", "specificity"),
        (sm.SpecificityAtSensitivity, "specificity", "recall"),
    ],
)
def test_operating_point_is_the_best_feasible_one(
    batch, num_thresholds, cls, maximised, constrained
):
    y, p = batch
    metric = fed(cls(0.8, num_thresholds), y, p)
    cuts = np.unique(p) if num_thresholds is None else np.arange(21) / 20
    feasible = [p > t for t in cuts.tolist() if RATES[constrained](y, p > t) >= 0.8]
    assert_close(metric.result(), max(RATES[maximised](y, hits) for hits in feasible))
    assert_close(RATES[maximised](y, p > metric.threshold()), metric.result())
    assert RATES[constrained](y, p > metric.threshold()) >= 0.8


@pytest.mark.parametrize(
    ("cls", "target", "labels", "threshold"),
    [
        # Sensitivity is 1 above 1, 2 and 3, and specificity is best above 3.
        (sm.SensitivityAtSpecificity, 0.25, [0, 0, 0, 1, 0, 1], 3),
        (sm.RecallAtPrecision, 0.3, [0, 0, 0, 1, 0, 1], 3),
        # No negative lies above 3, 4 or 5, and recall is best above 3.
        (sm.SpecificityAtSensitivity, 0.25, [0, 1, 0, 1, 1, 1], 3),
        (sm.PrecisionAtRecall, 0.25, [0, 1, 0, 1, 1, 1], 3),
    ],
)
def test_of_equally_good_points_the_one_best_in_the_other_rate_wins(cls, target, labels, threshold):
    metric = fed(cls(target), labels, [1, 2, 3, 4, 5, 6])
    assert (metric.result(), metric.threshold()) == (1, threshold)


def test_a_target_that_cannot_be_met():
    metric = fed(sm.RecallAtPrecision(0.9), [1, 0], [0.2, 0.8])
    assert (metric.result(), metric.threshold()) == (0, np.inf)


def test_summation_methods_bracket_ties(batch):
    low, high = (sm.AUC(summation_method=method)(*batch) for method in ("minoring", "majoring"))
    y, p = batch
    margins = p[y == 1][:, None] - p[y == 0]
    assert_close([low, high], [(margins > 0).mean(), (margins >= 0).mean()])


def test_label_weights():
    y, p = data("multi_label")
    weights = [1, 0, 2, 0.5]
    expected = np.average(roc_auc_score(y, p, average=None), weights=weights)
    assert_close(sm.AUC(multi_label=True, label_weights=weights)(y, p), expected)
    expected = roc_auc_score(y.ravel(), p.ravel(), sample_weight=np.tile(weights, len(y)))
    assert_close(sm.AUC(label_weights=weights)(y, p), expected)


def test_several_curves_need_a_label():
    y, p = data("multi_label")
    metric = fed(sm.AUC(multi_label=True), y, p)
    assert metric.best_threshold(label=2) == fed(sm.AUC(), y[:, 2], p[:, 2]).best_threshold()
    with pytest.raises(ValueError, match="label must choose one of the 4 curves"):
        metric.points()
