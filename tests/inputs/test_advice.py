"""An error's advice is true: the call that follows it works, and gives the right value."""

import math
import re
from typing import NamedTuple

import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_right, each

import streammetrics as sm
from streammetrics import losses, metrics

IDS, ONE_HOT = [0, 1, 2, 1], np.eye(3)[[0, 1, 2, 1]]
# The last row is wrong. Every other row gives its class 0.5.
ROWS = np.array([[0.5, 0.2, 0.3], [0.2, 0.5, 0.3], [0.2, 0.3, 0.5], [0.5, 0.25, 0.25]])
ENTROPY, IOU = 1.25 * math.log(2), 2 / 3
CHANNELS_FIRST = [IDS], ROWS.T[None]
Y, P, LOGITS = [0, 1, 1, 0], [0.2, 0.8, 0.4, 0.1], [-2.0, 3.0, -0.5, -1.0]
SIGNS = [-1, 1, 1, -1]
SETS, CHANCES = [[1, 1, 0], [0, 0, 1]], [[0.9, 0.8, 0.1], [0.7, 0.2, 0.6]]


class Advice(NamedTuple):
    bad: object
    words: str
    mended: object
    value: object
    never: str = "__init__"


def option(cls, inputs, fix, value, **given):
    """The advice is one more argument."""
    ((key, setting),) = fix.items()
    words = re.escape(f"{key}={setting}") if isinstance(setting, bool) or key == "axis" else key
    return Advice(lambda: cls(**given)(*inputs), words, lambda: cls(**given | fix)(*inputs), value)


def twin(cls, other, inputs, value):
    """The advice is another class."""
    words = rf"(?<=.)\b{other.__name__}\b"
    return Advice(lambda: cls()(*inputs), words, lambda: other()(*inputs), value)


def mapped(subject, p, value):
    """Labels of -1 and 1 are at fault, even where the predictions look like logits too."""
    mended = np.clip(p, 0, 1)
    words, never = "y_true.*0 and 1", "from_logits"
    return Advice(lambda: subject()(SIGNS, p), words, lambda: subject()(Y, mended), value, never)


LOGIT_FIX = {"from_logits": True}
ADVICE = {
    "auc, one class": option(sm.AUC, (IDS, ROWS), {"class_id": 1}, 0.75),
    "auc, each class": option(sm.AUC, (IDS, ROWS), {"multi_label": True}, (5 / 6 + 0.75 + 1) / 3),
    "average precision": option(sm.AveragePrecision, (IDS, ROWS), {"class_id": 2}, 1),
    "operating point": option(sm.PrecisionAtRecall, (IDS, ROWS), {"class_id": 2}, 1, recall=0.5),
    "precision of rows": option(sm.Precision, (IDS, ROWS), {"average": "macro"}, 5 / 6),
    "recall of logits": option(sm.Recall, (Y, LOGITS), LOGIT_FIX, 0.5),
    "grid of logits": option(sm.AUC, (Y, LOGITS), LOGIT_FIX, 1, num_thresholds=200),
    "f1 of logits": option(sm.F1Score, (Y, LOGITS), LOGIT_FIX, 2 / 3),
    "dice of logits": option(sm.DiceScore, (Y, LOGITS), LOGIT_FIX, 2 / 3),
    "entropy of logits": option(
        losses.SparseCategoricalCrossentropy, (IDS, np.log(ROWS)), LOGIT_FIX, ENTROPY
    ),
    "padding": option(sm.SparseCategoricalAccuracy, ([0, 1, 2, -1], ROWS), {"ignore_class": -1}, 1),
    "multi-label f1": option(
        sm.F1Score, (SETS, CHANCES), {"threshold": 0.5}, 6 / 7, average="micro"
    ),
    "multi-label precision": option(
        sm.Precision, (SETS, CHANCES), {"thresholds": 0.5}, 0.75, average="micro"
    ),
    "iou of scores": option(sm.MeanIoU, (IDS, ROWS), {"sparse_y_pred": False}, IOU, num_classes=3),
    "channels first": option(sm.SparseCategoricalAccuracy, CHANNELS_FIRST, {"axis": 1}, 0.75),
    "one-hot channels first": option(
        losses.CategoricalCrossentropy, (ONE_HOT.T[None], ROWS.T[None]), {"axis": 1}, ENTROPY
    ),
    "iou of channels first": option(
        sm.MeanIoU, CHANNELS_FIRST, {"axis": 1}, IOU, num_classes=3, sparse_y_pred=False
    )._replace(never="sparse_y_pred=False"),
    "iou of too few labels": Advice(
        lambda: sm.MeanIoU(3, sparse_y_pred=False)(IDS[:2], ROWS),
        r"\(2,\).*\(4, 3\)",
        lambda: sm.MeanIoU(3, sparse_y_pred=False)(IDS, ROWS),
        IOU,
        never="sparse_y_pred=False",
    ),
    "a curve of logits": option(sm.AUC, (IDS, np.log(ROWS)), LOGIT_FIX, 0.75, class_id=1),
    "an average of one score": option(
        sm.F1Score, (Y, P), {"num_classes": 2}, 11 / 15, average="macro"
    ),
    "sequences of ids": option(
        sm.F1Score, ([IDS], [[0, 1, 2, 0]]), {"sparse_y_pred": True}, 0.75, average="micro"
    ),
    "text": Advice(
        lambda: sm.SparseCategoricalAccuracy()(list("abcb"), ROWS),
        "class_names",
        lambda: sm.SparseCategoricalAccuracy(class_names=list("abc"))(list("abcb"), ROWS),
        0.75,
    ),
    "ids in a dense accuracy": twin(
        sm.CategoricalAccuracy, sm.SparseCategoricalAccuracy, (IDS, ROWS), 0.75
    ),
    "rows in a sparse accuracy": twin(
        sm.SparseCategoricalAccuracy, sm.CategoricalAccuracy, (ONE_HOT, ROWS), 0.75
    ),
    "ids in a binary accuracy": twin(
        sm.BinaryAccuracy, sm.SparseCategoricalAccuracy, (IDS, ROWS), 0.75
    ),
    "ids in a dense entropy": twin(
        losses.CategoricalCrossentropy, losses.SparseCategoricalCrossentropy, (IDS, ROWS), ENTROPY
    ),
    "scores in accuracy": twin(sm.Accuracy, sm.BinaryAccuracy, (Y, P), 0.75),
    "one column": twin(sm.CategoricalAccuracy, sm.BinaryAccuracy, (np.c_[Y], np.c_[P]), 0.75),
    "signs in precision": mapped(sm.Precision, [-1, 1, -1, 1], 0.5),
    "signs in accuracy": mapped(sm.BinaryAccuracy, [-1, 1, -1, -1], 0.75),
    "signs in f1": mapped(sm.F1Score, [-1.0, 1, -1, -1], 2 / 3),
    "signs in an entropy": mapped(losses.BinaryCrossentropy, [0.5] * 4, math.log(2)),
    "a row of padding": Advice(
        lambda: sm.CategoricalAccuracy()(ONE_HOT * [[1], [1], [1], [0]], ROWS),
        "weight 0",
        lambda: sm.CategoricalAccuracy()(ONE_HOT * [[1], [1], [1], [0]], ROWS, [1, 1, 1, 0]),
        1,
    ),
    "nan": Advice(
        lambda: sm.AUC()(Y, [0.2, 0.8, math.nan, 0.1]),
        "weight 0",
        lambda: sm.AUC()(Y, [0.2, 0.8, math.nan, 0.1], [1, 1, 0, 1]),
        1,
    ),
    "ragged": Advice(
        lambda: sm.MeanAbsoluteError()([[1, 2], [3]], [[0, 0], [0]]),
        "(?i)pad",
        lambda: sm.MeanAbsoluteError()([[1, 2], [3, 9]], [[0, 0], [0, 0]], [[1, 1], [1, 0]]),
        2,
    ),
    "a dict in a metric": Advice(
        lambda: sm.BinaryAccuracy()(Y, {"logits": P}),
        "y_pred.*dict",
        lambda: sm.BinaryAccuracy()(Y, P),
        0.75,
        never="ragged",
    ),
    "a dict in a collection": Advice(
        lambda: sm.MetricCollection(["accuracy"])({"click": Y}, {"click": P}),
        "by_output",
        lambda: sm.MetricCollection.by_output({"click": ["accuracy"]})({"click": Y}, {"click": P}),
        {"click_accuracy": 0.75},
        never="ragged",
    ),
    "a misspelt name": Advice(
        lambda: metrics.get("presicion"), "'precision'", lambda: metrics.get("precision")(Y, P), 1
    ),
}


@pytest.mark.parametrize("advice", ADVICE.values(), ids=ADVICE)
def test_following_the_advice_mends_the_call(advice):
    with pytest.raises(ValueError, match=advice.words) as caught:
        advice.bad()
    assert advice.never not in str(caught.value)
    assert_right(advice.mended(), advice.value)


@pytest.mark.parametrize(("module", "name"), [(losses, "ndcg"), (metrics, "wasserstein")])
def test_a_name_that_resembles_none_gets_no_suggestion(module, name):
    with pytest.raises(ValueError, match=name) as caught:
        module.get(name)
    assert "did you mean" not in str(caught.value).lower()


SWAPPED = {
    "precision": (sm.Precision, Y, P),
    "logits": (lambda: sm.Recall(from_logits=True), Y, LOGITS),
    "auc": (sm.AUC, Y, P),
    "accuracy": (sm.Accuracy, Y, P),
    "the string accuracy": (lambda: sm.MetricCollection(["accuracy"]), Y, P),
    "binary accuracy": (sm.BinaryAccuracy, Y, P),
    "binary iou": (sm.BinaryIoU, Y, P),
    "binary matrix": (lambda: sm.ConfusionMatrix(2), Y, P),
    "calibration": (sm.CalibrationError, Y, P),
    "entropy of logits": (lambda: losses.BinaryCrossentropy(from_logits=True), Y, np.log(P)),
    "multi-label": (lambda: sm.F1Score("micro", 0.5), SETS, CHANCES),
    "one-hot rows": (lambda: sm.F1Score("macro"), ONE_HOT, ROWS),
    "rows in recall": (lambda: sm.Recall(average="macro"), IDS, ROWS),
    "rows in a matrix": (lambda: sm.ConfusionMatrix(3), IDS, ROWS),
    "rows of logits": (lambda: sm.CohenKappa(3), IDS, np.log(ROWS)),
    "rows beside class_id": (lambda: sm.AUC(class_id=1), IDS, ROWS),
}


@pytest.mark.parametrize(("make", "y", "p"), SWAPPED.values(), ids=SWAPPED)
def test_swapped_arguments_are_named_as_the_cause(make, y, p):
    with pytest.raises(sm.InputError, match="arguments may be swapped") as caught:
        make()(p, y)
    assert "Map the labels" not in str(caught.value)


@pytest.mark.parametrize(
    "labels", [[0, 2], [0.0, 255.0], [-1.0, 1.0], [0, math.nan], [0, math.inf]]
)
def test_other_bad_labels_are_not_blamed_on_a_swap(labels):
    with pytest.raises(sm.InputError, match="y_true") as caught:
        sm.Precision()(labels, [0, 1])
    assert "swapped" not in str(caught.value)


def test_soft_label_rows_need_ids_beside_them_to_be_declared():
    smoothed = 0.9 * ONE_HOT + 0.1 / 3
    assert sm.BalancedAccuracy(3, sparse_y_pred=True)(smoothed, IDS) == 1


OTHER_CLASS = "|".join(case.cls.__name__ for case in METRICS + LOSSES)
ONE_PER_CLASS = {case.cls: case for case in METRICS + LOSSES if not case.has("fn")}


@each(ONE_PER_CLASS.values())
def test_an_unknown_argument_names_the_public_class(case):
    with pytest.raises((TypeError, ValueError), match=f"^{case.cls.__name__}\\b.*colour"):
        case.make(colour="red")


@each([case for case in METRICS + LOSSES if case.kind != "values" and not case.has("fn")])
@pytest.mark.filterwarnings("ignore:.*cannot fall")
def test_advice_names_only_arguments_that_exist_and_are_not_yet_set(case):
    (y, p), messages = case.data(), []
    for bad in (p[:-1], p[..., None].repeat(2, -1), p - 9, p + 9.5, p * np.nan):
        try:
            case.make()(y, bad)
        except ValueError as error:
            messages.append(str(error))
    assert messages
    for message in messages:
        # An argument that follows another class's name is that class's.
        own = re.split(OTHER_CLASS, message.split(":", 1)[1])[0]
        for argument, setting in re.findall(r'\b([a-z_]+)=(True|False|0\.5|"\w+")', own):
            assert case.takes(argument), message
            assert str(case.options.get(argument)) != setting.strip('"'), message
