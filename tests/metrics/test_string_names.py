"""Strings that stand for metrics."""

import functools
import re

import numpy as np
import pytest
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.metrics.lookup import string_names

RANDOM = np.random.default_rng(0)
BINARY = RANDOM.integers(2, size=51), RANDOM.random(51)
IDS = RANDOM.integers(3, size=51), RANDOM.integers(3, size=51)
SCORES = IDS[0], RANDOM.dirichlet([1, 2, 3], 51)
MULTI_LABEL = RANDOM.integers(2, size=(51, 3)), SCORES[1]
REAL = RANDOM.random(51), RANDOM.random(51)

SKLEARN = [
    ("f1", BINARY, lambda y, p: sk.f1_score(y, p > 0.5)),
    ("precision_score", BINARY, lambda y, p: sk.precision_score(y, p > 0.5)),
    ("recall_score", BINARY, lambda y, p: sk.recall_score(y, p > 0.5)),
    ("roc_auc", BINARY, sk.roc_auc_score),
    ("roc_auc", MULTI_LABEL, sk.roc_auc_score),
    ("roc_auc_ovr", SCORES, lambda y, p: sk.roc_auc_score(y, p, multi_class="ovr")),
    ("average_precision_score", BINARY, sk.average_precision_score),
    ("average_precision_score", MULTI_LABEL, sk.average_precision_score),
    ("log_loss", BINARY, sk.log_loss),
    ("log_loss", SCORES, sk.log_loss),
    ("r2", REAL, sk.r2_score),
    ("accuracy_score", IDS, sk.accuracy_score),
    *[
        (name, REAL, getattr(sk, name))
        for name in ("explained_variance_score", "mean_squared_log_error", "median_absolute_error")
    ],
    *[
        (f"{x}_{mean}", IDS, functools.partial(getattr(sk, f"{x}_score"), average=mean))
        for x in ("f1", "precision", "recall")
        for mean in ("micro", "macro", "weighted")
    ],
]


@pytest.mark.parametrize(("name", "data", "reference"), SKLEARN)
def test_a_name_of_scikit_learn_means_the_same(name, data, reference):
    assert sm.MetricCollection([name])(*data) == {name: pytest.approx(reference(*data), rel=1e-5)}
    assert sm.metrics.get(name)(*data) == pytest.approx(reference(*data), rel=1e-5)


def test_the_table_tells_the_truth():
    table = string_names()
    assert {"acc", "mae", "binary_iou", "chrf", "huber", "wer", "rouge2", "ms_ssim"} <= table.keys()
    assert not {"quantile", "coco", "mcc", "metric"} & table.keys()
    for name, code in table.items():
        member = sm.MetricCollection([name])[name]
        if not code.startswith("the "):
            written = eval(code, vars(sm.metrics).copy())
            assert type(member) is type(written)
            assert member.get_config() == written.get_config() | {"name": name}


@pytest.mark.parametrize("name", ["binary_io_u", "BinaryIoU", "binary_iou", "BINARYIOU"])
def test_case_and_underscores_do_not_matter(name):
    assert type(sm.metrics.get(name)) is sm.BinaryIoU


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("roc-auc", "roc_auc"),
        ("f1_marco", "f1_macro"),
        ("acuracy", "accuracy"),
        ("neg_log_loss", "log_loss"),
        ("neg_mean_squared_error", "mean_squared_error"),
    ],
)
def test_a_near_miss_gets_a_suggestion(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        sm.MetricCollection([typed])


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("quantile", "Quantile(q=...)"),
        ("coco", "BoxCOCOMetrics(bounding_box_format=...)"),
        ("mcc", "MatthewsCorrelation(...) instead"),
        ("miou", "num_classes"),
        ("by_query", "ByQuery(metric=...)"),
        ("epoch_metric", "EpochMetric(fn=...)"),
    ],
)
def test_a_class_that_needs_arguments_says_which(name, call):
    with pytest.raises(ValueError, match=f"needs arguments.*{re.escape(call)}"):
        sm.MetricCollection([name])
