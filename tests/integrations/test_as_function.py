"""`as_function` in scikit-learn, XGBoost and LightGBM, and what all adapters share."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB

import streammetrics as sm
from streammetrics import integrations
from streammetrics.integrations import as_function

X, Y = load_breast_cancer(return_X_y=True)


def test_a_scorer_agrees_with_scikit_learns_own():
    ours = sk.make_scorer(as_function(sm.AUC()), response_method="predict_proba")
    scores = [cross_val_score(GaussianNB(), X[:, :2], Y, scoring=x) for x in (ours, "roc_auc")]
    np.testing.assert_allclose(*scores, rtol=1e-6)
    assert "auc" in repr(ours)


def test_a_weighted_search_agrees_and_can_be_pickled(rng):
    weights, grid = rng.random(len(Y)), {"var_smoothing": [1e-9, 1]}
    ours, theirs = (
        GridSearchCV(GaussianNB(), grid, scoring=x).fit(X, Y, sample_weight=weights)
        for x in (sk.make_scorer(as_function(sm.Recall())), "recall")
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert pickle.loads(pickle.dumps(ours)).score(X, Y) == pytest.approx(theirs.score(X, Y))


def test_xgboost_reports_it_beside_its_own(rng):
    xgboost = pytest.importorskip("xgboost")
    weights = rng.random(169, np.float32)
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1, eval_metric=as_function("mae"))
    model.fit(
        X[:400], Y[:400], eval_set=[(X[400:], Y[400:])], sample_weight_eval_set=[weights], verbose=0
    )
    p = model.predict_proba(X[400:])[:, 1]
    expected = sk.mean_absolute_error(Y[400:], p, sample_weight=weights)
    assert model.evals_result()["validation_0"]["mae"][-1] == pytest.approx(expected, abs=1e-6)


def test_a_scorer_gets_the_column_of_the_named_class_or_raises():
    x, y = np.array([[0], [1], [8], [9]]), np.array(["ok", "ok", "bad", "bad"])
    model, auc = GaussianNB().fit(x, y), as_function(sm.AUC(class_names=["ok", "bad"]))
    with pytest.raises(ValueError, match="Pass pos_label='bad' to make_scorer"):
        sk.make_scorer(auc, response_method="predict_proba")(model, x, y)
    assert sk.make_scorer(auc, response_method="predict_proba", pos_label="bad")(model, x, y) == 1
    with pytest.raises(ValueError, match="pos_label must be the positive class"):
        sk.make_scorer(auc, response_method="predict_proba", pos_label="ok")(model, x, y)
    assert auc(y, [0.1, 0.2, 0.8, 0.9]) == 1
    recall = as_function(sm.Recall(class_names=["ok", "bad"]))
    assert sk.make_scorer(recall)(model, x, y) == 1


def test_a_scorer_needs_several_class_names_sorted():
    x, y = np.array([[0], [1], [8], [9], [20], [21]]), np.repeat(["c", "a", "b"], 2)
    model = GaussianNB().fit(x, y)

    def score(names):
        accuracy = sm.Windowed(sm.SparseCategoricalAccuracy(class_names=names), 9)
        return sk.make_scorer(as_function(accuracy), response_method="predict_proba")(model, x, y)

    assert score(["a", "b", "c"]) == 1
    with pytest.raises(ValueError, match=r"in sorted order.*Sort them"):
        score(["c", "a", "b"])


def test_lightgbm_reports_it_beside_its_own_and_stops_on_it(rng):
    lightgbm = pytest.importorskip("lightgbm")
    ours = sm.MetricCollection([sm.AUC(), sm.BinaryCrossentropy()], "our_")
    validation = {"eval_set": [(X[400:, :2], Y[400:])], "eval_sample_weight": [rng.random(169)]}
    models = [
        lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, metric=own).fit(
            X[:400, :2],
            Y[:400],
            eval_metric=metric,
            callbacks=[lightgbm.early_stopping(3, verbose=False)],
            **validation,
        )
        for own, metric in (("None", as_function(ours)), ("auc,binary_logloss", None))
    ]
    found, expected = (model.evals_result_["valid_0"] for model in models)
    assert found["our_auc"] == pytest.approx(expected["auc"])
    assert found["our_binary_crossentropy"] == pytest.approx(expected["binary_logloss"])
    assert models[0].best_iteration_ == models[1].best_iteration_ > 1


def test_lightgbm_gives_a_ranking_metric_its_queries(rng):
    lightgbm = pytest.importorskip("lightgbm")
    x, y, sizes = rng.random((60, 2)), np.tile([0, 1, 2], 20), [12, 30, 18]

    def fitted(metric):
        model = lightgbm.LGBMRanker(n_estimators=2, n_jobs=1, verbose=-1, min_child_samples=1)
        options = {"eval_set": [(x, y)], "eval_group": [sizes], "eval_at": [10]}
        return model.fit(x, y, group=sizes, eval_metric=as_function(metric), **options)

    [found] = fitted(sm.ByQuery(sm.NDCG(10), "ours")).evals_result_.values()
    assert found["ours"][-1] == pytest.approx(found["ndcg@10"][-1])  # At first many scores tie.
    with pytest.raises(ValueError, match="ByQuery"):
        fitted(sm.NDCG(10))


def test_lightgbm_needs_the_direction_of_a_users_function():
    def gap(y_true, y_pred):
        return y_pred - y_true

    with pytest.raises(ValueError, match="Pass direction="):
        as_function(gap)([0], [2], None, None)
    assert as_function(gap, direction="min")([0], [2], None, None) == [("gap", 2, False)]


def test_calls_share_nothing_with_each_other_or_the_template():
    template = sm.MeanAbsoluteError()
    template.update_state([0], [100])
    mae = as_function(template)
    assert [mae([0], [1]), mae([0, 0], [2, 6], [3, 1]), template.result()] == [1, 3, 100]


def test_collections_and_wrappers():
    assert as_function(sm.MetricCollection(["mae", "mse"]))([0], [2]) == {"mae": 2, "mse": 4}
    assert as_function(sm.Sliced("mae"))([0, 0], [1, 3], groups=["a", "b"]) == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("metric", "fix"), [(sm.Mean(), "MeanMetricWrapper"), (["mae", "mse"], "MetricCollection")]
)
def test_what_cannot_be_a_function_is_refused(metric, fix):
    with pytest.raises(ValueError, match=f"as_function.*{fix}"):
        as_function(metric)


@pytest.mark.parametrize(
    ("adapter", "extra"), [("as_keras", "keras"), ("as_torchmetric", "torchmetrics")]
)
def test_a_missing_library_names_its_extra(adapter, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf"streammetrics\[{extra}\]"):
        getattr(integrations, adapter)("auc")


def test_importing_the_adapters_imports_no_framework():
    code = "import sys, streammetrics.integrations; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"keras", "torch", "torchmetrics", "jax", "tensorflow"} & set(loaded)
