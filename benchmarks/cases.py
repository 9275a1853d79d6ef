"""What `updates` races: each case's data, sizes, and metrics in every library that has them."""

from collections.abc import Callable
from typing import NamedTuple

import torchmetrics as tm
from torch.nn import functional
from torcheval import metrics as te
from torchmetrics import classification as tc

from benchmarks import inputs

UNCHECKED = {"validate_args": False}
STREAMS = [(32,), (4096,), (1_000_000,)]
SCORES = [(32, 10), (4096, 10), (100_000, 10), (32, 1000), (4096, 1000), (256, 50_000)]


class Case(NamedTuple):
    """Each maker takes the number of classes. `like_keras` also takes the module to use."""

    name: str
    kind: Callable
    shapes: list
    like_keras: Callable
    torchmetrics: Callable | None = None
    torcheval: Callable | None = None
    is_in_keras: bool = True


class TorchLoss(tm.MeanMetric):
    """What PyTorch users write, since neither library has a cross-entropy metric."""

    def __init__(self, loss):
        super().__init__(nan_strategy="disable")
        self.loss = loss

    def update(self, p, y):
        super().update(self.loss(p, y), len(y))


class TorchevalLoss:
    """The same, with torcheval's `Mean`."""

    def __init__(self, loss):
        self.loss, self.mean = loss, te.Mean()

    def update(self, p, y):
        self.mean.update(self.loss(p, y), weight=len(y))


def binary_loss(p, y):
    return functional.binary_cross_entropy(p, y.float())


def binary_collection(k, _):
    counts = k.BinaryAccuracy(), k.Precision(), k.Recall(), k.TruePositives(), k.FalsePositives()
    return [*counts, k.AUC(200), k.AUC(200, "PR"), k.BinaryCrossentropy()]


CASES = [
    Case(
        "BinaryAccuracy",
        inputs.binary,
        STREAMS,
        lambda k, _: [k.BinaryAccuracy()],
        lambda _: [tc.BinaryAccuracy(**UNCHECKED)],
        lambda _: [te.BinaryAccuracy()],
    ),
    Case(
        "Precision",
        inputs.binary,
        STREAMS,
        lambda k, _: [k.Precision()],
        lambda _: [tc.BinaryPrecision(**UNCHECKED)],
        lambda _: [te.BinaryPrecision()],
    ),
    Case(
        "AUC, 200 thresholds",
        inputs.binary,
        STREAMS,
        lambda k, _: [k.AUC(200)],
        lambda _: [tc.BinaryAUROC(thresholds=200, **UNCHECKED)],
        lambda _: [te.BinaryBinnedPrecisionRecallCurve(threshold=200)],
    ),
    Case(
        "BinaryCrossentropy",
        inputs.binary,
        STREAMS,
        lambda k, _: [k.BinaryCrossentropy()],
        lambda _: [TorchLoss(binary_loss)],
        lambda _: [TorchevalLoss(binary_loss)],
    ),
    Case(
        "Binary collection of 8",
        inputs.binary,
        STREAMS,
        binary_collection,
        lambda _: [
            tc.BinaryAccuracy(**UNCHECKED),
            tc.BinaryPrecision(**UNCHECKED),
            tc.BinaryRecall(**UNCHECKED),
            tc.BinaryStatScores(**UNCHECKED),
            tc.BinaryAUROC(thresholds=200, **UNCHECKED),
            tc.BinaryAveragePrecision(thresholds=200, **UNCHECKED),
            TorchLoss(binary_loss),
        ],
        # All five counting metrics follow from one confusion matrix, and both areas from one curve.
        lambda _: [
            te.BinaryConfusionMatrix(),
            te.BinaryBinnedPrecisionRecallCurve(threshold=200),
            TorchevalLoss(binary_loss),
        ],
    ),
    Case(
        "MeanSquaredError",
        inputs.real,
        STREAMS,
        lambda k, _: [k.MeanSquaredError()],
        lambda _: [tm.MeanSquaredError()],
        lambda _: [te.MeanSquaredError()],
    ),
    Case(
        "R2Score",
        inputs.real,
        [(*shape, 1) for shape in STREAMS],
        lambda k, _: [k.R2Score()],
        lambda _: [tm.R2Score()],
        lambda _: [te.R2Score()],
    ),
    Case(
        "Regression collection of 3",
        inputs.real,
        STREAMS,
        lambda k, _: [k.MeanSquaredError(), k.RootMeanSquaredError(), k.MeanAbsoluteError()],
        lambda _: [tm.MeanSquaredError(), tm.MeanSquaredError(False), tm.MeanAbsoluteError()],
        lambda _: [te.MeanSquaredError(), TorchevalLoss(functional.l1_loss)],
    ),
    Case(
        "SparseCategoricalAccuracy",
        inputs.logits,
        SCORES,
        lambda k, _: [k.SparseCategoricalAccuracy()],
        lambda n: [tc.MulticlassAccuracy(n, average="micro", **UNCHECKED)],
        lambda _: [te.MulticlassAccuracy()],
    ),
    Case(
        "Top-5 accuracy",
        inputs.logits,
        SCORES,
        lambda k, _: [k.SparseTopKCategoricalAccuracy(5)],
        lambda n: [tc.MulticlassAccuracy(n, top_k=5, average="micro", **UNCHECKED)],
        lambda _: [te.MulticlassAccuracy(k=5)],
    ),
    Case(
        "Sparse cross-entropy, logits",
        inputs.logits,
        SCORES,
        lambda k, _: [k.SparseCategoricalCrossentropy(from_logits=True)],
        lambda _: [TorchLoss(functional.cross_entropy)],
        lambda _: [TorchevalLoss(functional.cross_entropy)],
    ),
    Case(
        "Macro F1",
        inputs.logits,
        SCORES[:5],
        lambda k, _: [k.F1Score("macro")],
        lambda n: [tc.MulticlassF1Score(n, **UNCHECKED)],
        lambda n: [te.MulticlassF1Score(num_classes=n, average="macro")],
        is_in_keras=False,
    ),
    Case(
        "Multi-class collection of 3",
        inputs.logits,
        [SCORES[0], SCORES[2], *SCORES[4:]],
        lambda k, _: [
            k.SparseCategoricalAccuracy(),
            k.SparseTopKCategoricalAccuracy(5),
            k.SparseCategoricalCrossentropy(from_logits=True),
        ],
        torcheval=lambda _: [
            te.MulticlassAccuracy(),
            te.MulticlassAccuracy(k=5),
            TorchevalLoss(functional.cross_entropy),
        ],
    ),
    Case(
        "MeanIoU, class ids",
        inputs.ids,
        [(32, 1000), (1, 64, 64, 21), (4, 512, 512, 21)],
        lambda k, n: [k.MeanIoU(n)],
        lambda n: [tc.MulticlassJaccardIndex(n, **UNCHECKED)],
        lambda n: [te.MulticlassConfusionMatrix(n)],
    ),
    Case(
        "BinaryIoU",
        inputs.binary,
        [(1, 64, 64), (4, 512, 512)],
        lambda k, _: [k.BinaryIoU()],
        lambda _: [tc.BinaryJaccardIndex(**UNCHECKED)],
        lambda _: [te.BinaryConfusionMatrix()],
    ),
]
