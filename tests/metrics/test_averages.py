"""An average says what it is over: which classes there are, and which of them it takes."""

import json
from functools import partial

import numpy as np
import pytest
from catalog import CLASSES, COUNT_CLASSES, assert_close, case_of, data, fed, routed, weights_for
from sklearn import metrics as sk

import streammetrics as sm

NAMES = ["dog", "cat", "catfish", "ant"]
F2 = partial(sm.FBetaScore, beta=2.0)
AVERAGES = ["micro", "macro", "weighted"]


def sk_specificity(y, p, average, labels=None, sample_weight=None):
    matrices = sk.multilabel_confusion_matrix(y, p, labels=labels, sample_weight=sample_weight)
    tn, fp, fn, tp = matrices.reshape(-1, 4).T
    if average == "micro":
        return tn.sum() / (tn + fp).sum()
    return np.average(tn / (tn + fp), weights=tp + fn if average == "weighted" else None)


RATES = {
    "precision": (sm.Precision, sk.precision_score),
    "recall": (sm.Recall, sk.recall_score),
    "specificity": (sm.Specificity, sk_specificity),
    "f1": (sm.F1Score, sk.f1_score),
    "f2": (F2, partial(sk.fbeta_score, beta=2.0)),
}
each_rate = pytest.mark.parametrize(("ours", "theirs"), RATES.values(), ids=RATES)
OF_IDS = {
    **{
        name: (partial(ours, average="macro"), partial(theirs, average="macro"))
        for name, (ours, theirs) in RATES.items()
    },
    "matrix": (sm.ConfusionMatrix, sk.confusion_matrix),
    "kappa": (sm.CohenKappa, sk.cohen_kappa_score),
    "balanced": (sm.BalancedAccuracy, sk.balanced_accuracy_score),
    "matthews": (sm.MatthewsCorrelation, sk.matthews_corrcoef),
}
each_of_ids = pytest.mark.parametrize(("ours", "theirs"), OF_IDS.values(), ids=OF_IDS)


class TestOneScorePerSample:
    def test_integers_are_class_ids(self):
        assert_close(sm.F1Score("macro")([0, 0, 0, 1], [0, 0, 0, 0]), 3 / 7)

    @pytest.mark.parametrize("cls", [sm.F1Score, F2])
    @pytest.mark.parametrize("average", [*AVERAGES, "none"])
    @pytest.mark.parametrize("from_logits", [False, True])
    @pytest.mark.parametrize("shape", [(4,), (4, 1)])
    def test_floats_are_refused(self, cls, average, from_logits, shape):
        metric = cls(average, from_logits=from_logits)
        with pytest.raises(sm.InputError, match=r"num_classes=2.*drop average"):
            metric.update_state([0, 0, 0, 1], np.zeros(shape))
        assert metric.state_dict() == metric.clone().state_dict()

    @pytest.mark.parametrize(
        ("options", "average"),
        [
            ({"average": "macro", "num_classes": 2}, "macro"),
            ({"average": "macro", "class_names": NAMES[:2]}, "macro"),
            ({"average": "macro", "threshold": 0.5, "target_class_ids": [0, 1]}, "macro"),
            ({"average": "macro", "threshold": 0.5}, "binary"),
            ({"average": "macro", "num_classes": 1}, "binary"),
            ({"class_names": NAMES[:2]}, "binary"),
            ({}, "binary"),
        ],
    )
    def test_the_arguments_say_what_is_meant(self, options, average):
        y, p = data("binary")
        metric = fed(sm.F1Score(**options), y[:9], p[:9])
        assert_close(metric(y[9:], p[9:]), sk.f1_score(y, p > 0.5, average=average))


class TestSparsePredictions:
    def test_worked_example(self):
        metric = sm.F1Score("micro", num_classes=3, sparse_y_pred=True)
        assert_close(metric([[0, 1, 0]], [[0, 0, 1]]), 1 / 3)

    @pytest.mark.both_routes
    @each_of_ids
    @pytest.mark.parametrize("dtype", [int, float])
    def test_sequences_as_long_as_there_are_classes(self, ours, theirs, dtype):
        y, p = data("ids")
        metric = routed(ours(num_classes=CLASSES, sparse_y_pred=True))
        found = metric(y.reshape(-1, CLASSES), p.reshape(-1, CLASSES).astype(dtype))
        assert_close(found, theirs(y, p))

    @each_rate
    def test_need_no_number_of_classes(self, ours, theirs):
        y, p = data("ids")
        metric = fed(ours(average="macro", sparse_y_pred=True), y[None, :6], p[None, :6])
        assert_close(metric(y[None, 6:], 1.0 * p[None, 6:]), theirs(y, p, average="macro"))

    @each_of_ids
    def test_the_error_for_ids_read_as_rows_names_the_argument(self, ours, theirs):
        y, p = (x.reshape(-1, CLASSES) for x in data("ids"))
        with pytest.raises(sm.InputError, match="sparse_y_pred=True"):
            ours(num_classes=CLASSES)(y, p)

    @each_of_ids
    def test_so_does_the_error_for_a_second_length(self, ours, theirs):
        metric = fed(ours(num_classes=3), [[0, 1, 0]], [[0, 0, 1]])
        with pytest.raises(sm.InputError, match="sparse_y_pred=True"):
            metric.update_state([[0, 1]], [[0, 2]])

    @each_of_ids
    @pytest.mark.parametrize("kind", ["binary", "sparse"])
    def test_scores_are_refused(self, ours, theirs, kind):
        with pytest.raises(sm.InputError, match="leave sparse_y_pred out"):
            ours(num_classes=2, sparse_y_pred=True)(*data(kind, width=2))

    @pytest.mark.parametrize(
        "make",
        [
            sm.Precision,
            partial(sm.Recall, average="macro", top_k=2),
            partial(sm.F1Score, "samples"),
            partial(sm.F1Score, threshold=0.5),
            partial(sm.MatthewsCorrelation, 2, from_logits=True),
            partial(sm.ConfusionMatrix, 2, from_logits=True),
        ],
    )
    def test_an_argument_that_needs_scores_is_refused(self, make):
        with pytest.raises(sm.InputError, match="sparse_y_pred"):
            make(sparse_y_pred=True)


class TestTargetClassIds:
    def test_keep_the_false_positives_that_ignore_class_drops(self):
        y, p = [0, 0, 0, 1], [1, 1, 1, 1]
        assert_close(sm.F1Score("macro", target_class_ids=[1])(y, p), 0.4)
        assert sm.F1Score("macro", ignore_class=0)(y, p) == 1

    @each_rate
    @pytest.mark.parametrize("average", AVERAGES)
    @pytest.mark.parametrize("kind", ["ids", "sparse", "dense"])
    def test_are_scikit_learns_labels(self, ours, theirs, average, kind):
        weights = weights_for(48)
        found = ours(average=average, target_class_ids=[3, 1])(*data(kind), weights)
        expected = theirs(*data("ids"), average=average, labels=[3, 1], sample_weight=weights)
        assert_close(found, expected)

    @pytest.mark.parametrize(
        ("ours", "theirs", "kind"),
        [
            (sm.BalancedAccuracy, sk.recall_score, "ids"),
            (sm.MeanIoU, sk.jaccard_score, "ids"),
            (sm.OneHotMeanIoU, sk.jaccard_score, "dense"),
        ],
    )
    def test_in_other_means_over_classes(self, ours, theirs, kind):
        expected = theirs(*data("ids"), average="macro", labels=[3, 1])
        assert_close(ours(CLASSES, target_class_ids=[3, 1])(*data(kind)), expected)

    @pytest.mark.parametrize(
        ("ours", "theirs"),
        [(sm.AUC, sk.roc_auc_score), (sm.AveragePrecision, sk.average_precision_score)],
    )
    @pytest.mark.parametrize("label_weights", [None, [9, 1, 9, 3]])
    def test_of_curves(self, ours, theirs, label_weights):
        metric = ours(multi_label=True, target_class_ids=[3, 1], label_weights=label_weights)
        assert metric.result() == 0
        areas = theirs(*data("dense"), average=None)[[3, 1]]
        assert_close(metric(*data("sparse")), np.average(areas, weights=label_weights and [3, 1]))

    def test_one_that_never_occurs_stays_out(self):
        assert sm.Recall(average="macro", target_class_ids=[1, 7])([0, 1, 1], [0, 1, 0]) == 0.5

    def test_an_interval_counts_only_their_samples(self):
        y = np.r_[np.zeros(2000, int), np.ones(20, int)]
        _, low, _ = sm.WithInterval(sm.Recall(average="micro", target_class_ids=[1]))(y, y)
        assert 0.8 < low < 0.9

    @pytest.mark.parametrize(
        "call",
        [
            lambda: sm.Precision(target_class_ids=[1]),
            lambda: sm.F1Score(target_class_ids=[1]),
            lambda: sm.F1Score("samples", target_class_ids=[1]),
            lambda: sm.AUC(target_class_ids=[1]),
            lambda: sm.F1Score("macro", num_classes=4, target_class_ids=[4]),
            lambda: sm.F1Score("macro", class_names=NAMES, target_class_ids=[4]),
            lambda: sm.BalancedAccuracy(4, target_class_ids=[4]),
            lambda: sm.AUC(multi_label=True, num_labels=4, target_class_ids=[4]),
            lambda: sm.F1Score("macro", target_class_ids=[4])(*data("sparse")),
            lambda: sm.AUC(multi_label=True, target_class_ids=[4])(*data("sparse")),
        ],
    )
    def test_need_an_average_and_must_be_classes(self, call):
        with pytest.raises(sm.InputError, match="target_class_ids"):
            call()


class TestClassNamesGiveTheNumberOfClasses:
    @pytest.mark.parametrize("cls", COUNT_CLASSES)
    def test_where_it_is_required(self, cls):
        case = case_of(cls, "dense" if "OneHot" in cls.__name__ else "ids")
        options = {key: x for key, x in case.options.items() if key != "num_classes"}
        named = cls(class_names=NAMES, **options)
        assert_close(named(*case.data()), case.expected(*case.data()))
        numbered = case.make()
        numbered.load_state_dict(json.loads(json.dumps(named.state_dict())))
        assert_close(numbered.result(), named.result())
        with pytest.raises(sm.InputError, match="num_classes=4, not 3"):
            cls(class_names=NAMES[:3], **options).load_state_dict(named.state_dict())

    @pytest.mark.parametrize("cls", COUNT_CLASSES)
    def test_one_of_the_two_is_needed(self, cls):
        with pytest.raises(sm.InputError, match=f"^{cls.__name__} .*num_classes or class_names"):
            cls()

    @each_of_ids
    @pytest.mark.parametrize(("as_text", "length"), [(False, 6), (True, 6), (True, CLASSES)])
    def test_in_sequences(self, ours, theirs, as_text, length):
        y, p = data("ids")
        rows = ((np.array(NAMES)[x] if as_text else x).reshape(-1, length) for x in (y, p))
        assert_close(ours(class_names=NAMES)(*rows), theirs(y, p))

    def test_for_a_score_per_class(self):
        y, p = data("ids")
        assert_close(sm.F1Score(class_names=NAMES)(y, p), sk.f1_score(y, p, average=None))


class TestSpecificity:
    def test_is_the_recall_of_the_negatives(self):
        (y, p), weights = data("binary"), weights_for(48)
        expected = sk.recall_score(y, p > 0.5, pos_label=0, sample_weight=weights)
        assert_close(sm.Specificity()(y, p, weights), expected)

    @pytest.mark.parametrize("average", AVERAGES)
    def test_of_multi_label_data(self, average):
        y, p = data("multi_label")
        assert_close(
            sm.Specificity(0.4, average=average)(y, p), sk_specificity(y, p > 0.4, average)
        )

    def test_without_negatives_is_zero_division(self):
        assert sm.Specificity(zero_division=1)([1, 1], [0.2, 0.9]) == 1
