"""Everything that docs/from-torchmetrics.md says of other libraries, checked by running them."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import streammetrics as sm

sk = pytest.importorskip("sklearn.metrics")
torch = pytest.importorskip("torch")
tm = pytest.importorskip("torchmetrics")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:(torchmetrics|sklearn).*")

PAGE = (Path(__file__).parents[2] / "docs/from-torchmetrics.md").read_text()
NAMES, DIFFERENCES = PAGE.split("\n## Names\n")[1].split("\n## Silent differences\n")


def rows_by_heading(text):
    for heading, body in re.findall(r"^### (.*)\n((?:(?!### ).*\n)*)", text, re.MULTILINE):
        for line in re.findall(r"^\|.*", body, re.MULTILINE)[2:]:
            yield heading, *(cell.strip() for cell in line.split("|")[1:-1])


def of_torchmetrics(metric, y_true, y_pred):
    y_true, y_pred = torch.tensor(np.array(y_true)), torch.tensor(np.array(y_pred))
    if isinstance(metric, tm.retrieval.base.RetrievalMetric):
        queries = torch.arange(len(y_true))[:, None].expand(y_true.shape)
        return metric(y_pred, y_true, indexes=queries).numpy()
    return metric(y_pred, y_true).numpy()


def close(expected):
    return pytest.approx(expected, rel=1e-4, nan_ok=True)


def data(task, rng):
    """Labels, scores, and the decisions that most of scikit-learn's functions want instead."""
    scores = rng.random((200, 3))
    if task == "Several classes":
        scores /= scores.sum(1, keepdims=True)
        return (scores + rng.random((200, 3))).argmax(1), scores, scores.argmax(1)
    if task == "Regression":
        return scores[:, 0], scores[:, 0] + scores[:, 1], scores[:, 0] + scores[:, 1]
    if task == "Ranking":
        scores = rng.random((20, 6))
        return (rng.random((20, 6)) < scores / 2).astype(int), scores, scores
    scores = scores[:, 0] if task == "Two classes" else scores
    return (rng.random(scores.shape) < scores**2).astype(int), scores, scores > 0.5


TAKE_SCORES = "roc_auc", "average_precision", "log_loss", "brier", "top_k"


@pytest.mark.parametrize(("task", "ours", "torchmetrics", "sklearn"), [*rows_by_heading(NAMES)])
def test_names_in_a_row_give_one_number(task, ours, torchmetrics, sklearn, rng):
    y, scores, decisions = data(task, rng)
    result = eval(f"sm.{ours.strip('`')}")(y, scores)
    assert torchmetrics or sklearn
    if torchmetrics:
        package = {"Regression": "regression", "Ranking": "retrieval"}.get(task, "classification")
        metric = eval(f"tm.{package}.{torchmetrics.strip('`')}")
        assert result == close(of_torchmetrics(metric, y, scores))
    if sklearn:
        name, options = re.fullmatch(r"`(\w+)\(?(.*?)\)?`", sklearn).groups()
        p = scores if name.startswith(TAKE_SCORES) else decisions
        assert result == close(getattr(sk, name)(y, p, **eval(f"dict({options})")))


def test_the_labels_come_first():
    y, p = [1, 0, 0], [1, 1, 0]
    assert sm.Precision()(y, p) == sk.precision_score(y, p) == 0.5
    assert tm.Precision("binary")(torch.tensor(p), torch.tensor(y)) == 0.5
    assert sm.Precision()(p, y) == sm.Recall()(y, p) == 1


def test_a_call_accumulates():
    ours, theirs = sm.MeanAbsoluteError(), tm.MeanAbsoluteError()
    assert [ours([0], [x]) for x in (1, 3)] == [1, 2]
    assert [of_torchmetrics(theirs, [0], [x]) for x in (1, 3)] == [1, 3]
    assert theirs.compute() == 2


def test_padding_and_the_axis_of_the_classes(rng):
    y, p = rng.choice([-1, 0, 1, 2], (8, 5)), rng.random((8, 3, 5))
    theirs = tm.Accuracy("multiclass", num_classes=3, ignore_index=-1)
    ours = sm.SparseCategoricalAccuracy(ignore_class=-1, axis=1)
    assert ours(y, p) == close(of_torchmetrics(theirs, y, p))


CHECKED = []


def checks(case):
    """Marks the test of one row of the tables of differences."""
    CHECKED.append(case)
    return lambda test: test


def test_every_difference_is_checked():
    assert sorted(CHECKED) == sorted(row[1] for row in rows_by_heading(DIFFERENCES))


@checks("Logits that all lie in [0, 1]")
def test_logits():
    assert sm.Recall(from_logits=True)([1, 1], [0.3, 0.2]) == 1
    assert of_torchmetrics(tm.Recall("binary"), [1, 1], [0.3, 0.2]) == 0
    assert of_torchmetrics(tm.Recall("binary"), [1, 1, 0], [0.3, 0.2, -1]) == 1


@checks("Accuracy of several classes")
def test_accuracy_of_classes():
    batch = [0, 0, 0, 1], [0, 0, 0, 0]
    assert sm.Accuracy()(*batch) == 0.75
    assert of_torchmetrics(tm.Accuracy("multiclass", num_classes=2), *batch) == 0.75
    assert of_torchmetrics(tm.classification.MulticlassAccuracy(2), *batch) == 0.5
    assert sm.BalancedAccuracy(2)(*batch) == 0.5


@checks("Accuracy of several labels")
def test_accuracy_of_labels():
    batch = [[1, 0], [1, 1]], [[1, 0], [1, 0]]
    assert sm.BinaryAccuracy()(*batch) == 0.75
    assert sk.accuracy_score(*batch) == sm.SubsetAccuracy()(*batch) == 0.5


@checks("F1 of several classes")
def test_f1():
    batch = [0, 0, 0, 1], [0, 0, 0, 0]
    assert sm.F1Score(num_classes=2)(*batch) == close([6 / 7, 0])
    assert of_torchmetrics(tm.classification.MulticlassF1Score(2), *batch) == close(3 / 7)
    assert sm.F1Score("macro", num_classes=2)(*batch) == close(3 / 7)
    assert of_torchmetrics(tm.F1Score("multiclass", num_classes=2), *batch) == 0.75
    assert sm.F1Score("micro", num_classes=2)(*batch) == 0.75


@checks("AUC and average precision of 2-D input")
@pytest.mark.parametrize(
    ("ours", "torchmetrics", "sklearn", "pooled"),
    [
        (sm.AUC, tm.AUROC, sk.roc_auc_score, 3 / 4),
        (sm.AveragePrecision, tm.AveragePrecision, sk.average_precision_score, 5 / 6),
    ],
)
def test_pooled_curves(ours, torchmetrics, sklearn, pooled):
    batch = [[0, 0], [1, 1]], [[0.1, 0.6], [0.4, 0.9]]
    assert ours()(*batch) == close(pooled)
    assert of_torchmetrics(torchmetrics("multilabel", num_labels=2), *batch) == 1
    assert sklearn(*batch) == ours(multi_label=True)(*batch) == 1


@checks("Average precision of a label without positives")
def test_label_without_positives():
    batch, ours = (
        ([[0, 0], [1, 0]], [[0.1, 0.6], [0.4, 0.9]]),
        sm.AveragePrecision(multi_label=True),
    )
    assert ours(*batch) == 1
    assert of_torchmetrics(tm.AveragePrecision("multilabel", num_labels=2), *batch) == 0.5
    assert sk.average_precision_score(*batch) == np.nan_to_num(ours.per_class()).mean() == 0.5


@checks("Area under the precision-recall curve")
def test_interpolation():
    batch = [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]
    # The second half of the area is the integral of (1 + x) / (2 + x) from 0 to 1.
    assert sm.AUC(curve="PR")(*batch) == close(1 / 2 + (1 - math.log(3 / 2)) / 2)
    assert of_torchmetrics(tm.AveragePrecision("binary"), *batch) == close(5 / 6)
    assert [sk.average_precision_score(*batch), sm.AveragePrecision()(*batch)] == close([5 / 6] * 2)


@checks("ROC AUC when only one class occurs")
def test_one_class():
    batch = [1, 1], [0.2, 0.8]
    assert math.isnan(sm.AUC()(*batch))
    assert math.isnan(sk.roc_auc_score(*batch))
    assert of_torchmetrics(tm.AUROC("binary"), *batch) == 0


@checks("IoU of two classes")
def test_binary_iou():
    batch = [0, 0, 0, 1], [0, 0, 1, 1]
    assert sm.BinaryIoU()(*batch) == close((2 / 3 + 1 / 2) / 2)
    assert of_torchmetrics(tm.JaccardIndex("binary"), *batch) == 0.5
    assert sk.jaccard_score(*batch) == sm.BinaryIoU([1])(*batch) == 0.5


@checks("Weighted kappa with an absent class")
def test_kappa():
    batch = [0, 1, 3, 3], [0, 3, 1, 3]
    theirs = tm.CohenKappa("multiclass", num_classes=4, weights="linear")
    assert sm.CohenKappa(4, weights="linear")(*batch) == close(3 / 11)
    assert of_torchmetrics(theirs, *batch) == close(3 / 11)
    assert sk.cohen_kappa_score(*batch, weights="linear", labels=range(4)) == close(3 / 11)
    assert sk.cohen_kappa_score(*batch, weights="linear") == close(3 / 7)
    assert sm.CohenKappa(3, weights="linear")([0, 1, 2, 2], [0, 2, 1, 2]) == close(3 / 7)


@checks("Percentage errors (MAPE, SMAPE)")
def test_percent():
    batch = [2.0, 4.0], [3.0, 4.0]
    assert sm.MeanAbsolutePercentageError()(*batch) == 25
    assert sk.mean_absolute_percentage_error(*batch) == 0.25
    assert of_torchmetrics(tm.MeanAbsolutePercentageError(), *batch) == 0.25
    assert sm.SymmetricMeanAbsolutePercentageError()(*batch) == close(20)
    assert of_torchmetrics(tm.SymmetricMeanAbsolutePercentageError(), *batch) == close(0.2)


@checks("RMSE of 2-D input")
def test_rmse():
    batch = np.zeros((2, 2)), [[1.0, 7.0]] * 2
    assert sm.RootMeanSquaredError()(*batch) == 5
    assert of_torchmetrics(tm.MeanSquaredError(squared=False), *batch) == 5
    assert sk.root_mean_squared_error(*batch) == 4
    assert sm.RootMeanSquaredError(multioutput="raw_values")(*batch).mean() == 4


@checks("Pearson's correlation of 2-D input")
def test_pearson():
    batch = np.float32([[1, 2], [2, 3], [3, 4]]), np.float32([[2, 1], [3, 2], [4, 3]])
    assert sm.PearsonCorrelation()(*batch) == close(-1)
    assert of_torchmetrics(tm.PearsonCorrCoef(num_outputs=2), *batch) == close([1, 1])
    assert sm.PearsonCorrelation(multioutput="raw_values")(*batch) == close([1, 1])


@checks("Concordance correlation")
def test_concordance():
    batch = np.float32([1, 3]), np.float32([2, 4])
    assert sm.ConcordanceCorrelation()(*batch) == close(2 * 1 / (1 + 1 + 1))
    assert of_torchmetrics(tm.ConcordanceCorrCoef(), *batch) == close(2 * 2 / (2 + 2 + 1))


@checks("Cosine similarity")
def test_cosine():
    assert sm.CosineSimilarity()(np.eye(3), np.eye(3)) == 1
    assert of_torchmetrics(tm.CosineSimilarity(), np.eye(3), np.eye(3)) == 3


@checks("NaN in a mean")
def test_nan():
    assert math.isnan(sm.Mean()([1, math.nan]))
    with pytest.warns(UserWarning, match="nan"):
        assert tm.MeanMetric()(torch.tensor([1, math.nan])) == 1
    assert sm.Mean()([1, math.nan], sample_weight=[1, 0]) == 1


@checks("NDCG's gain")
def test_gain():
    batch, second = ([[1, 3, 0]], [[0.9, 0.5, 0.1]]), 1 / math.log2(3)
    linear = close((1 + 3 * second) / (3 + second))
    assert sm.NDCG()(*batch) == close((1 + 7 * second) / (7 + second))
    assert of_torchmetrics(tm.retrieval.RetrievalNormalizedDCG(), *batch) == linear
    assert sk.ndcg_score(*batch) == linear
    assert sm.NDCG(gain="linear")(*batch) == linear


ONE_LIST = [[1, 0, 1, 1]], [[0.9, 0.8, 0.7, 0.1]]


@checks("MAP@k")
def test_map():
    assert sm.MeanAveragePrecision(2)(*ONE_LIST) == close(1 / 3)
    assert of_torchmetrics(tm.retrieval.RetrievalMAP(top_k=2), *ONE_LIST) == 1


@checks("Precision@k of a list shorter than `k`")
def test_short_list():
    theirs = tm.retrieval.RetrievalPrecision
    assert sm.PrecisionAtK(10)(*ONE_LIST) == 0.75
    assert of_torchmetrics(theirs(top_k=10, adaptive_k=True), *ONE_LIST) == 0.75
    assert of_torchmetrics(theirs(top_k=10), *ONE_LIST) == close(0.3)
    assert sm.PrecisionAtK(10)(*(np.pad(x, [(0, 0), (0, 6)]) for x in ONE_LIST)) == close(0.3)


@checks("Cross-entropy with `class_weight`")
def test_class_weight():
    y, p, weights = [0, 1], [[0.5, 0.5], [0.75, 0.25]], [1.0, 3.0]
    total, ours = math.log(2) + 3 * math.log(4), sm.losses.SparseCategoricalCrossentropy
    theirs = torch.nn.CrossEntropyLoss(weight=torch.tensor(weights))
    assert ours(class_weight=weights)(y, p) == close(total / 2)
    assert theirs(torch.tensor(p).log(), torch.tensor(y)).item() == close(total / 4)
    assert sk.log_loss(y, p, sample_weight=weights) == close(total / 4)
    assert ours(class_weight=weights, reduction="mean_with_sample_weight")(y, p) == close(total / 4)


@checks("Input of perplexity")
def test_perplexity():
    batch = [[0]], [[[0.9, 0.1]]]
    assert sm.Perplexity()(*batch) == close(1 / 0.9)
    assert of_torchmetrics(tm.text.Perplexity(), *batch) == close(1 + math.exp(-0.8))
    assert sm.Perplexity(from_logits=True)(*batch) == close(1 + math.exp(-0.8))


@checks("Words in chrF")
def test_chrf_words():
    # All characters match, since spaces do not count, and no word does.
    reference, text, theirs = "abc def", "ab cd ef", tm.text.CHRFScore()
    assert sm.ChrF()([reference], [text]) == 1
    assert theirs([text], [[reference]]).item() == close(6 / 8)
    assert sm.ChrF(word_order=2)([reference], [text]) == close(6 / 8)


@checks("The mean in chrF")
def test_chrf_mean():
    def f2(precision):  # The recall is 1.
        return 5 * precision / (4 * precision + 1)

    theirs = tm.text.CHRFScore(n_char_order=2, n_word_order=0)
    assert sm.ChrF(char_order=2)(["ab"], ["abab"]) == close(f2((1 / 2 + 1 / 3) / 2))
    assert theirs(["abab"], [["ab"]]).item() == close((f2(1 / 2) + f2(1 / 3)) / 2)


@checks("PSNR")
def test_psnr():
    clean, theirs = np.zeros((2, 1, 2, 2)), tm.image.PeakSignalNoiseRatio
    batch = clean, clean + np.reshape([0.1, 0.01], (2, 1, 1, 1))
    assert sm.PSNR(1.0)(*batch) == close((20 + 40) / 2)
    assert of_torchmetrics(theirs(1.0, dim=(1, 2, 3)), *batch) == close(30)
    assert of_torchmetrics(theirs(1.0), *batch) == close(-10 * math.log10((1e-2 + 1e-4) / 2))


@checks("Macro F1 with a label that is never true and never predicted")
def test_macro_f1_with_an_absent_label():
    y = [[1, 0, 0], [0, 1, 0]]
    assert sm.F1Score("macro", threshold=0.5)(y, y) == 1
    assert np.mean(sm.F1Score(threshold=0.5)(y, y)) == close(2 / 3)
    assert sk.f1_score(y, y, average="macro") == close(2 / 3)
    assert of_torchmetrics(tm.classification.MultilabelF1Score(3), y, y) == close(2 / 3)


@checks("MAPE with a target of 0")
def test_percentage_error_of_a_target_of_zero():
    assert sm.MeanAbsolutePercentageError()([0.0], [1.0]) == close(100 / 1e-7)
    assert sk.mean_absolute_percentage_error([0.0], [1.0]) == close(1 / 2.2204e-16)
