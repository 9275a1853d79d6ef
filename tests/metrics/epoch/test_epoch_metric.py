"""`EpochMetric` gives what its function gives on all the rows at once."""

import functools

import numpy as np
import pytest
from catalog import assert_close, fed
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm


def test_is_not_the_mean_of_the_batches():
    assert fed(sm.EpochMetric(sk.roc_auc_score), [0, 1], [0.1, 0.2])([0, 1], [0.3, 0.4]) == 0.75


@pytest.mark.parametrize("weighted_part", [0, 1])
def test_weights_may_come_with_only_some_batches(weighted_part, rng):
    y, p, weights = rng.integers(2, size=(2, 30)), rng.random((2, 30)), np.ones((2, 30))
    weights[weighted_part] = rng.random(30)
    batches = [(y[i], p[i], weights[i] if i == weighted_part else None) for i in (0, 1)]
    expected = sk.roc_auc_score(y.ravel(), p.ravel(), sample_weight=weights.ravel())
    first, second = (fed(sm.EpochMetric(sk.roc_auc_score), *batch) for batch in batches)
    states = [first.state_dict(), second.state_dict()]
    assert_close(sm.synchronize(first, lambda _: states).result(), expected)
    assert_close(first(*batches[1]), expected)


def test_text_labels():
    pandas = pytest.importorskip("pandas")
    y, p = ["cat", "dog", "cat", "giraffe", "dog"], ["cat", "cat", "cat", "giraffe", "dog"]
    metric = fed(sm.EpochMetric(sk.f1_score, average="macro"), y[:3], p[:3])
    metric.load_state_dict(metric.state_dict())
    metric.update_state([], [])
    found = metric(pandas.Series([*y[3:], None], dtype="category"), [*p[3:], "cat"], [2, 3, 0])
    assert_close(found, sk.f1_score(y, p, average="macro", sample_weight=[1, 1, 1, 2, 3]))


def test_rows_of_scores_and_a_squeezed_last_row(rng):
    y, p = np.arange(9) % 3, rng.dirichlet(np.ones(3), 9)
    assert_close(fed(sm.EpochMetric(sk.log_loss), y[:8], p[:8])(y[8], p[8]), sk.log_loss(y, p))


@pytest.mark.parametrize(
    ("given", "kept"),
    [(x, x) for x in ("bool", "uint8", "int32", "uint64", "float32")] + [("float16", "float32")],
)
def test_the_function_is_called_once_with_the_types_that_came(given, kept):
    calls = []

    def record(y_true, y_pred, **keywords):
        calls.append((y_true.dtype, y_pred.shape, keywords))
        return 0

    metric = sm.EpochMetric(record)
    for _ in range(3):
        metric.update_state(np.ones(2, given), np.ones((2, 3)))
    metric.result()
    assert calls == [(kept, (6, 3), {})]


def test_a_scipy_test_gives_its_statistic_and_takes_weights_as_a_mask(rng):
    y, p = rng.random((2, 20))
    found = sm.EpochMetric(stats.kendalltau)(y, p, np.arange(20) < 15)
    assert_close(found, stats.kendalltau(y[:15], p[:15]).statistic)


def test_nan_is_left_to_the_function():
    metric = sm.EpochMetric(stats.spearmanr, nan_policy="omit")
    assert_close(metric([1, 2, np.nan, 4, 5], [1, 3, 0, 2, 4]), 0.8)


def test_an_array_gives_a_scalar_for_each_entry():
    metric = fed(sm.EpochMetric(sk.recall_score, average=None), [0, 1, 1], [0, 1, 0])
    assert metric.scalars(["no", "yes"]) == {"recall_score_no": 1, "recall_score_yes": 0.5}


def test_keywords_survive_a_config():
    config = sm.EpochMetric(sk.fbeta_score, "f2", direction="min", beta=2).get_config()
    twin = sm.EpochMetric.from_config(config, {"fbeta_score": sk.fbeta_score})
    assert (twin.name, twin.direction) == ("f2", "min")
    assert_close(twin([1, 1, 0], [1, 0, 0]), 5 / 9)


def test_each_slice_has_its_own_value():
    sliced = sm.Sliced(sm.EpochMetric(sk.median_absolute_error))
    assert sliced([0, 0, 0, 0], [1, 2, 9, 5], groups=list("aaab")) == {"a": 2, "b": 5}


def my_score(y_true, y_pred):
    return 0


@pytest.mark.parametrize(
    ("fn", "direction"),
    [
        (functools.partial(sk.f1_score, average="macro"), "max"),
        (sk.matthews_corrcoef, "max"),
        (sk.d2_absolute_error_score, "max"),
        (stats.kendalltau, "max"),
        (sk.brier_score_loss, "min"),
        (sk.median_absolute_error, "min"),
        (sk.mean_poisson_deviance, "min"),
        (sk.confusion_matrix, None),
        (my_score, None),
    ],
)
def test_direction(fn, direction):
    assert sm.EpochMetric(fn).direction == direction


@pytest.mark.parametrize(
    ("fn", "keywords", "message"),
    [
        ("auc", {}, "fn must be a function"),
        (sm.AUC, {}, "fn must be a function"),
        (sm.AUC(), {}, "fn must be a function"),
        (sk.fbeta_score, {}, "beta"),
        (sk.f1_score, {"avrage": "macro"}, "avrage"),
        (sk.f1_score, {"sample_weight": [1]}, "update_state"),
        (sk.f1_score, {"direction": "up"}, "direction must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_data(fn, keywords, message):
    with pytest.raises(ValueError, match=f"^EpochMetric.*{message}"):
        sm.EpochMetric(fn, **keywords)
