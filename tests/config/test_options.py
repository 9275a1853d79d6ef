"""Options that many classes share: raw values, zero division, class names and class weights."""

import json
import math
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalog import LOSSES, METRICS, assert_close, assert_right, data, each, fed, weights_for
from scipy import stats
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics import losses


class TestRawValues:
    @pytest.mark.parametrize(
        ("cls", "theirs", "scale"),
        [
            (sm.MeanSquaredError, sk.mean_squared_error, 1),
            (sm.RootMeanSquaredError, sk.root_mean_squared_error, 1),
            (sm.MeanAbsoluteError, sk.mean_absolute_error, 1),
            (sm.MeanAbsolutePercentageError, sk.mean_absolute_percentage_error, 100),
            (sm.MeanSquaredLogarithmicError, sk.mean_squared_log_error, 1),
            (sm.R2Score, sk.r2_score, 1),
            (sm.ExplainedVariance, sk.explained_variance_score, 1),
        ],
    )
    @pytest.mark.parametrize("kind", ["real", "vectors"])
    def test_equal_scikit_learn(self, cls, theirs, scale, kind):
        (y, p), weights = data(kind), weights_for(48)
        metric = fed(cls(multioutput="raw_values"), y[:5], p[:5], weights[:5])
        expected = scale * theirs(y, p, sample_weight=weights, multioutput="raw_values")
        assert_close(np.atleast_1d(metric(y[5:], p[5:], weights[5:])), expected)

    def test_of_a_correlation_equal_scipy(self):
        y, p = data("vectors")
        metric = fed(sm.PearsonCorrelation(multioutput="raw_values"), y[:5], p[:5])
        assert_close(metric(y[5:], p[5:]), stats.pearsonr(y, p, axis=0).statistic)

    @each([case for case in METRICS if case.has("multioutput")])
    def test_are_those_of_the_last_axis(self, case):
        y, p = case.data()
        assert_right(case.make()(y.reshape(6, 8, 3), p.reshape(6, 8, 3)), case.expected(y, p))

    @each([case for case in METRICS if case.has("multioutput")])
    def test_each_output_leaves_out_its_own_gaps(self, case, rng):
        y, p = case.data()
        is_kept = rng.random(y.shape) < 0.7
        found = case.make()(np.ma.masked_invalid(np.where(is_kept, y, np.nan)), p)
        assert_right(found, case.expected(y, p, sample_weight=is_kept))

    def test_another_setting_is_refused(self):
        with pytest.raises(ValueError, match=r"multioutput must be.*'raw_values'"):
            sm.MeanSquaredError(multioutput="raw")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sm.Precision, sk.precision_score),
        (sm.Recall, sk.recall_score),
        (sm.F1Score, sk.f1_score),
        (partial(sm.FBetaScore, beta=2.0), partial(sk.fbeta_score, beta=2.0)),
    ],
)
class TestZeroDivision:
    each_setting = pytest.mark.parametrize("setting", [0, 1, math.nan])

    @each_setting
    @pytest.mark.parametrize("y", [[0, 0], [0, 1]])
    @pytest.mark.parametrize("p", [[0.1, 0.2], [0.1, 0.9]])
    def test_of_one_score(self, ours, theirs, setting, y, p):
        expected = theirs(y, np.array(p) > 0.5, zero_division=setting)
        assert_close(ours(zero_division=setting)(y, p), expected)

    # Class 2 is never predicted, class 3 is never a label, and class 4 is neither.
    Y, P = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 1, 3, 0, 1])

    @each_setting
    @pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
    def test_in_an_average_without_the_absent_class(self, ours, theirs, setting, average):
        found = ours(average=average, num_classes=5, zero_division=setting)(self.Y, self.P)
        assert_close(found, theirs(self.Y, self.P, average=average, zero_division=setting))

    @each_setting
    def test_per_class(self, ours, theirs, setting):
        found = ours(average="none", num_classes=5, zero_division=setting)(self.Y, self.P)
        options = {"average": None, "labels": range(5), "zero_division": setting}
        assert_close(found, theirs(self.Y, self.P, **options))

    def test_nan_does_not_stop_a_merge_or_a_checkpoint(self, ours, theirs):
        metric = ours(zero_division=float("nan"))
        other = fed(ours(zero_division=float("nan")), [1], [0.9])
        metric.load_state_dict(json.loads(json.dumps(other.state_dict())))
        metric.merge_state([other])
        assert metric.result() == 1

    @pytest.mark.parametrize("setting", [0.5, "warn"])
    def test_another_setting_is_refused(self, ours, theirs, setting):
        with pytest.raises(ValueError, match="zero_division must be"):
            ours(zero_division=setting)


# Not in alphabetical order, and one is the start of another.
NAMES = ["dog", "cat", "catfish", "ant"]
OF_IDS = [case for case in METRICS if case.kind in ("sparse", "sequences", "ids")]


def named(ids):
    return np.array(NAMES)[ids]


class TestClassNames:
    @each(OF_IDS)
    def test_stand_for_their_ids(self, case):
        (y, p), weights = case.data(), weights_for(48)
        expected = case.expected(y, p, sample_weight=weights)
        pairs = [(y, p), (named(y), p)]
        if case.kind == "ids":
            pairs += [(named(y), named(p)), (y, named(p))]
        for pair in pairs:
            assert_right(case.make(class_names=NAMES)(*pair, weights), expected)

    @each(OF_IDS)
    def test_an_unknown_name_is_quoted_unless_its_weight_is_zero(self, case):
        (y, p), weights = case.data(), np.arange(48.0)
        text, metric = named(y), case.make(class_names=NAMES)
        text[0] = "cats"
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*y_true.*'cats'"):
            metric.update_state(text, p)
        assert_right(metric(text, p, weights), case.expected(y, p, sample_weight=weights))

    @pytest.mark.parametrize("unknown", ["aardvark", "zebra", "Dog", ""])
    def test_an_unknown_prediction_is_quoted(self, unknown):
        with pytest.raises(ValueError, match=f"y_pred.*'{unknown}'"):
            sm.ConfusionMatrix(4, class_names=NAMES)(["dog", "cat"], ["dog", unknown])

    @pytest.mark.parametrize(
        "form",
        [
            np.ndarray.tolist,
            lambda x: x.astype(object),
            lambda x: x.astype(bytes),
            lambda x: x.astype(np.dtypes.StringDType()),
            pd.Series,
            pd.Categorical,
            pl.Series,
        ],
    )
    def test_text_of_any_form_equals_scikit_learn(self, form):
        y, p = map(named, data("ids"))
        found = sm.ConfusionMatrix(4, class_names=NAMES)(form(y), form(p))
        assert_close(found, sk.confusion_matrix(y, p, labels=NAMES))

    def test_beside_ignore_class(self):
        metric = sm.MeanIoU(3, ignore_class=0, class_names=NAMES[:3])
        assert metric(named([0, 1, 1, 2]), named([0, 1, 0, 2])) == 0.75

    def test_each_member_of_a_collection_has_its_own(self):
        orders = {"first": NAMES[:2], "second": NAMES[1::-1]}
        members = {k: sm.SparseCategoricalAccuracy(class_names=x) for k, x in orders.items()}
        assert sm.MetricCollection(members)(["dog"], [[0.9, 0.1]]) == {"first": 1, "second": 0}

    def test_must_name_every_column(self):
        with pytest.raises(ValueError, match="class_names"):
            sm.SparseCategoricalAccuracy(class_names=NAMES[:3])(["dog"], [[0.7, 0.1, 0.1, 0.1]])

    def test_must_differ(self):
        with pytest.raises(ValueError, match="class_names"):
            sm.ConfusionMatrix(2, class_names=["dog", "dog"])


CLASS_WEIGHTED = [case for case in LOSSES if case.has("class_weight")]


def without_class_weight(case):
    return case._replace(options={k: x for k, x in case.options.items() if k != "class_weight"})


class TestClassWeight:
    def test_is_on_every_crossentropy_loss(self):
        expected = {case.cls for case in LOSSES if "crossentropy" in case.cls.__name__.lower()}
        assert {case.cls for case in CLASS_WEIGHTED} == expected

    @each(CLASS_WEIGHTED)
    @pytest.mark.parametrize("reduction", ["mean", "sum", "mean_with_sample_weight", None])
    def test_multiplies_the_sample_weight(self, case, reduction):
        (y, p), weights = case.data(), weights_for(48)
        by_class = np.array(case.options["class_weight"])[
            y.argmax(-1) if case.kind == "dense" else y
        ]
        product = (by_class.T * weights).T
        expected = without_class_weight(case).make(reduction=reduction)(y, p, product)
        assert_close(case.make(reduction=reduction)(y, p, weights), expected)

    @each(CLASS_WEIGHTED)
    def test_a_dict_gives_other_classes_one_and_survives_json(self, case):
        y, p = case.data()
        listed = [1, 3] + [1] * (len(case.options["class_weight"]) - 2)
        expected = case._replace(options=case.options | {"class_weight": listed}).expected(y, p)
        loss = case.make(class_weight={1: 3})
        rebuilt = losses.deserialize(json.loads(json.dumps(losses.serialize(loss))))
        assert_right([loss(y, p), rebuilt(y, p)], [expected] * 2)

    def test_equals_scikit_learns_weighted_log_loss(self):
        (y, p), class_weight = data("sparse"), np.array([1, 0, 2, 0.5])
        p /= p.sum(-1, keepdims=True)
        loss = losses.SparseCategoricalCrossentropy(class_weight=class_weight.tolist())
        expected = sk.log_loss(y, p, sample_weight=class_weight[y], normalize=False) / len(y)
        assert_right(loss(y, p), expected)

    @each([case for case in CLASS_WEIGHTED if case.kind != "binary"])
    @pytest.mark.parametrize("bad", [[1, 2], [1] * 5, {4: 2}, {-1: 2}, [1, 1, 1, math.nan]])
    def test_must_fit_the_classes(self, case, bad):
        with pytest.raises(ValueError, match="class_weight"):
            case.make(class_weight=bad)(*case.data())
