"""Every exported metric and loss: its reference, its options, and the kinds of data it accepts.

The tables are written by hand. If cases were found by running the library, a regression would
delete its own tests. `samples.py` draws each kind of data.
"""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
from references import counts, curves, formulas, ranking, statistics
from references.common import mean, sigmoid, softmax
from references.formulas import loss, metric
from samples import CLASSES, ROWS, data, logits_of, weights_for

import streammetrics as sm
from streammetrics import losses

__all__ = ["CLASSES", "ROWS", "data", "sigmoid", "softmax", "weights_for"]

# Set by `pytest --compiled`.
is_compiled = False


def cubed_error(y_true, y_pred):
    return abs(y_pred - y_true) ** 3


# Arguments that a class cannot do without.
NEEDED = {
    "num_classes": CLASSES,
    "target_class_ids": [0, 1],
    "fn": cubed_error,
    **dict.fromkeys(["q", "quantile"], 0.75),
    **dict.fromkeys(["recall", "precision", "sensitivity", "specificity"], 0.6),
}


# These need `num_classes` too, though it has a default because `class_names` can stand in for it.
COUNT_CLASSES = (sm.ConfusionMatrix, sm.CohenKappa, sm.BalancedAccuracy, sm.MatthewsCorrelation)
COUNT_CLASSES += (sm.IoU, sm.MeanIoU, sm.OneHotIoU, sm.OneHotMeanIoU)


def on(kinds, **options):
    return [(options, kind) for kind in kinds.split()]


PER_CLASS = [1, 0, 2, 0.5]
REAL = on("real vectors")
REGRESSION = REAL + on("vectors", multioutput="raw_values")
COUNT = on("binary") + on("multi_label", thresholds=[0.6, 0.3])
RATE = [
    *on("binary multi_label"),
    *on("binary", thresholds=[0.6, 0.3], from_logits=True),
    *on("sparse dense", top_k=2),
    *on("multi_label", top_k=2, thresholds=[0.2, 0.6], class_id=1),
    *on("sparse", class_id=1, thresholds=0.3),
    *on("sparse", class_id=1, thresholds=0.3, from_logits=True),
    *on("multi_label", average="samples", thresholds=0.5, zero_division=np.nan),
    *on("sparse ids", average="macro"),
    *on("multi_label", average="weighted", thresholds=0.3),
    *on("dense", average="none", num_classes=CLASSES),
]
SINGLE_LABEL = on("sparse ids dense") + on("binary", num_classes=2)
POINT = on("binary") + on("multi_label", num_thresholds=30) + on("sparse", class_id=1)
PROBABILISTIC = on("binary sparse dense") + on("binary sequences", from_logits=True)
BINARY_ENTROPY = [
    *on("binary multi_label"),
    *on("binary", from_logits=True),
    *on("multi_label", from_logits=True, label_smoothing=0.1),
]
DENSE_ENTROPY = on("dense") + on("dense", from_logits=True) + on("dense", label_smoothing=0.1)
SPARSE_ENTROPY = on("sparse sequences") + on("sparse", from_logits=True)
CORRELATION = REGRESSION + on("vectors", axis=0)
RANKED = on("lists sparse", k=2) + on("lists") + on("lists", k=[3, 1])
GAINS = RANKED + on("lists", k=2, gain="linear")

METRIC_TABLE = {
    sm.Mean: (mean, on("values")),
    sm.Sum: (statistics.total, on("values")),
    sm.Min: (statistics.smallest, on("values")),
    sm.Max: (statistics.largest, on("values")),
    sm.MeanMetricWrapper: (metric(formulas.applied), REAL),
    sm.Accuracy: (metric(formulas.equal), on("ids")),
    sm.BinaryAccuracy: (
        metric(formulas.right_side),
        on("binary multi_label") + on("binary", threshold=0.4, from_logits=True),
    ),
    sm.CategoricalAccuracy: (metric(formulas.in_top), on("dense")),
    sm.SparseCategoricalAccuracy: (metric(formulas.in_top), on("sparse sequences")),
    sm.TopKCategoricalAccuracy: (metric(formulas.in_top), on("dense", k=2)),
    sm.SparseTopKCategoricalAccuracy: (
        metric(formulas.in_top),
        on("sorted_ids", k=2, from_sorted_ids=True) + on("sparse sequences", k=2),
    ),
    sm.TruePositives: (counts.count("tp"), COUNT + on("binary", from_logits=True)),
    sm.FalsePositives: (counts.count("fp"), COUNT),
    sm.FalseNegatives: (counts.count("fn"), COUNT),
    sm.TrueNegatives: (counts.count("tn"), COUNT),
    sm.Precision: (
        counts.precision,
        on("binary", thresholds=0.3) + on("binary sequences", average="macro") + RATE,
    ),
    sm.Recall: (
        counts.recall,
        RATE + on("sparse", average="micro", top_k=2) + on("dense_and_ids", average="macro"),
    ),
    sm.Specificity: (
        counts.specificity,
        RATE
        + on("ids", average="micro", num_classes=CLASSES)
        + on("dense_and_ids", average="micro")
        + on("multi_label", average="macro", top_k=2),
    ),
    sm.F1Score: (
        counts.f_score,
        [
            *on("binary sparse dense"),
            *on("binary", from_logits=True),
            *on("sequences dense", average="macro"),
            *on("ids", average="weighted", num_classes=CLASSES),
            *on("ids", average="micro", sparse_y_pred=True, num_classes=CLASSES),
            *on("sparse", average="macro", target_class_ids=[1]),
            *on("multi_label", average="micro", threshold=0.4, from_logits=True),
            *on("multi_label", average="samples", threshold=0.5, zero_division=1),
            *on("sparse", average="macro", threshold=0.4, from_logits=True),
            *on("multi_label sparse", average="macro", threshold=0.3),
        ],
    ),
    sm.FBetaScore: (
        counts.f_score,
        on("binary", beta=2.0, threshold=0.3) + on("sparse", beta=0.5, average="weighted"),
    ),
    sm.ConfusionMatrix: (
        counts.confusion_matrix,
        on("binary", num_classes=2, from_logits=True)
        + SINGLE_LABEL
        + on("dense_and_ids sequences"),
    ),
    sm.BalancedAccuracy: (counts.balanced_accuracy, SINGLE_LABEL),
    sm.MatthewsCorrelation: (counts.matthews_correlation, SINGLE_LABEL),
    sm.CohenKappa: (
        counts.cohen_kappa,
        SINGLE_LABEL + on("ids", weights="linear") + on("sparse", weights="quadratic"),
    ),
    sm.IoU: (counts.iou, on("ids") + on("sparse", sparse_y_pred=False)),
    sm.MeanIoU: (
        counts.iou,
        on("ids")
        + on("dense_and_ids", sparse_y_true=False)
        + on("sparse sequences", sparse_y_pred=False),
    ),
    sm.OneHotIoU: (counts.iou, on("dense")),
    sm.OneHotMeanIoU: (counts.iou, on("dense_and_ids", sparse_y_pred=True) + on("dense")),
    sm.BinaryIoU: (
        counts.binary_iou,
        on("binary multi_label")
        + on("binary", target_class_ids=[1], threshold=0.4, from_logits=True),
    ),
    sm.AUC: (
        curves.auc,
        [
            *on("binary multi_label"),
            *on("binary", from_logits=True),
            *on("binary", curve="PR"),
            *on("binary", num_thresholds=30),
            *on("binary", num_thresholds=30, curve="PRGAIN"),
            *on("binary", num_thresholds=30, curve="PR", summation_method="minoring"),
            *on("binary", thresholds=[0.6, 0.3], summation_method="majoring", from_logits=True),
            *on("multi_label", label_weights=PER_CLASS),
            *on("multi_label", multi_label=True, num_labels=CLASSES, label_weights=PER_CLASS),
            *on("multi_label sparse", multi_label=True, num_thresholds=300),
            *on("sparse dense", multi_label=True, from_logits=True),
            *on("sparse", class_id=1),
            *on("sparse", class_id=1, num_thresholds=30, from_logits=True),
            *on("sparse dense", multi_label=True),
            *on("multi_label", multi_label=True, target_class_ids=[1]),
        ],
    ),
    sm.AveragePrecision: (
        curves.average_precision,
        [
            *on("binary"),
            *on("binary", num_thresholds=30, from_logits=True),
            *on("sparse", class_id=1),
            *on("multi_label", label_weights=PER_CLASS, num_thresholds=30),
            *on("multi_label sequences", multi_label=True),
        ],
    ),
    sm.PrecisionAtRecall: (
        curves.operating_point("precision", "recall"),
        POINT
        + on("binary", num_thresholds=30, from_logits=True)
        + on("sparse", class_id=1, from_logits=True),
    ),
    sm.RecallAtPrecision: (curves.operating_point("recall", "precision"), POINT),
    sm.SensitivityAtSpecificity: (curves.operating_point("sensitivity", "specificity"), POINT),
    sm.SpecificityAtSensitivity: (curves.operating_point("specificity", "sensitivity"), POINT),
    sm.BrierScore: (curves.brier_score, PROBABILISTIC),
    sm.CalibrationError: (curves.calibration_error, PROBABILISTIC + on("binary", num_bins=4)),
    sm.CalibrationRatio: (
        curves.calibration_ratio,
        on("binary") + on("multi_label", from_logits=True),
    ),
    sm.BinaryCrossentropy: (metric(formulas.binary_crossentropy), BINARY_ENTROPY),
    sm.CategoricalCrossentropy: (metric(formulas.crossentropy), DENSE_ENTROPY),
    sm.SparseCategoricalCrossentropy: (metric(formulas.crossentropy), SPARSE_ENTROPY),
    sm.Perplexity: (statistics.perplexity, on("sparse") + on("sequences", from_logits=True)),
    sm.KLDivergence: (metric(formulas.kl_divergence), on("dense")),
    sm.Poisson: (metric(formulas.poisson), REGRESSION),
    sm.Hinge: (metric(formulas.hinge), on("binary multi_label")),
    sm.SquaredHinge: (metric(formulas.squared_hinge), on("binary multi_label")),
    sm.CategoricalHinge: (metric(formulas.categorical_hinge), on("dense")),
    sm.MeanSquaredError: (metric(formulas.squared_error), on("binary") + REGRESSION),
    sm.RootMeanSquaredError: (statistics.root_mean_squared_error, REGRESSION),
    sm.MeanAbsoluteError: (metric(formulas.absolute_error), REGRESSION),
    sm.MeanAbsolutePercentageError: (metric(formulas.percentage_error), REGRESSION),
    sm.SymmetricMeanAbsolutePercentageError: (metric(statistics.symmetric_percentage), REGRESSION),
    sm.MeanSquaredLogarithmicError: (metric(formulas.squared_log_error), REGRESSION),
    sm.LogCoshError: (metric(formulas.log_cosh), REGRESSION),
    sm.R2Score: (
        statistics.r2_score,
        REGRESSION
        + on("vectors", class_aggregation=None)
        + on("vectors", class_aggregation="variance_weighted_average"),
    ),
    sm.ExplainedVariance: (
        statistics.explained_variance,
        REGRESSION + on("vectors", class_aggregation="variance_weighted_average"),
    ),
    sm.CosineSimilarity: (metric(formulas.cosine), on("vectors")),
    sm.PearsonCorrelation: (statistics.pearson, CORRELATION),
    sm.ConcordanceCorrelation: (statistics.concordance, CORRELATION),
    sm.Quantile: (statistics.quantile, on("values", q=[0.5, 0.125]) + on("values")),
    sm.AbsoluteErrorQuantile: (
        statistics.absolute_error_quantile,
        on("vectors", q=0.875) + on("real"),
    ),
    sm.SubsetAccuracy: (
        counts.subset_accuracy,
        on("multi_label") + on("multi_label", threshold=0.4, from_logits=True),
    ),
    sm.DiceScore: (
        counts.dice_score,
        [
            *on("binary multi_label"),
            *on("binary", threshold=0.4, from_logits=True),
            *on("multi_label", per_image=True),
            *on("sequences", num_classes=CLASSES, per_image=True),
            *on("ids sparse dense", num_classes=CLASSES),
        ],
    ),
    sm.NDCG: (ranking.ndcg, GAINS + on("lists", k=2, zero_division=np.nan)),
    sm.DCG: (ranking.dcg, GAINS),
    sm.MeanReciprocalRank: (ranking.reciprocal_rank, RANKED + on("sparse")),
    sm.MeanAveragePrecision: (ranking.average_precision, RANKED),
    sm.PrecisionAtK: (ranking.precision, RANKED),
    sm.RecallAtK: (ranking.recall, RANKED),
    sm.HitRate: (ranking.hit_rate, RANKED),
}

LOSS_TABLE = {
    losses.BinaryCrossentropy: (
        loss(formulas.binary_crossentropy),
        on("binary", class_weight=[0.5, 2]) + BINARY_ENTROPY,
    ),
    losses.BinaryFocalCrossentropy: (
        loss(formulas.binary_focal),
        on("binary", class_weight=[0.5, 2])
        + BINARY_ENTROPY
        + on("binary", apply_class_balancing=True, alpha=0.4, gamma=1.5),
    ),
    losses.CategoricalCrossentropy: (
        loss(formulas.crossentropy),
        on("dense", class_weight=PER_CLASS) + DENSE_ENTROPY,
    ),
    losses.CategoricalFocalCrossentropy: (
        loss(formulas.categorical_focal),
        on("dense", class_weight=PER_CLASS)
        + DENSE_ENTROPY
        + on("dense", alpha=[0.1, 0.2, 0.3, 0.4], gamma=1.5),
    ),
    losses.SparseCategoricalCrossentropy: (
        loss(formulas.crossentropy),
        on("sequences", class_weight=PER_CLASS)
        + SPARSE_ENTROPY
        + on("sparse", label_smoothing=0.1),
    ),
    losses.SparseCategoricalFocalCrossentropy: (
        loss(formulas.categorical_focal),
        on("sequences", class_weight=PER_CLASS)
        + SPARSE_ENTROPY
        + on("sparse", alpha=[0.1, 0.2, 0.3, 0.4], gamma=1.5),
    ),
    losses.CategoricalGeneralizedCrossEntropy: (
        loss(formulas.generalized_crossentropy),
        on("sparse", class_weight=PER_CLASS) + on("sparse") + on("sequences", q=0.2),
    ),
    losses.KLDivergence: (loss(formulas.kl_divergence), on("dense")),
    losses.MeanSquaredError: (loss(formulas.squared_error), on("binary") + REAL),
    losses.MeanAbsoluteError: (loss(formulas.absolute_error), REAL),
    losses.MeanAbsolutePercentageError: (loss(formulas.percentage_error), REAL),
    losses.MeanSquaredLogarithmicError: (loss(formulas.squared_log_error), REAL),
    losses.Huber: (loss(formulas.huber), REAL + on("real", delta=0.3)),
    losses.Pinball: (loss(formulas.pinball), REAL),
    losses.LogCosh: (loss(formulas.log_cosh), REAL),
    losses.Poisson: (loss(formulas.poisson), REAL),
    losses.CosineSimilarity: (loss(formulas.negated_cosine), on("vectors")),
    losses.Hinge: (loss(formulas.hinge), on("binary multi_label")),
    losses.SquaredHinge: (loss(formulas.squared_hinge), on("binary multi_label")),
    losses.CategoricalHinge: (loss(formulas.categorical_hinge), on("dense")),
    losses.Dice: (loss(formulas.dice), on("binary multi_label") + on("multi_label", axis=1)),
    losses.Tversky: (
        loss(formulas.tversky),
        on("binary") + on("multi_label", alpha=0.3, beta=0.7, axis=1),
    ),
    losses.Circle: (formulas.circle, on("sparse")),
    losses.CTC: (loss(formulas.ctc), on("transcripts")),
}

RANKING = (sm.NDCG, sm.DCG, sm.MeanReciprocalRank, sm.MeanAveragePrecision)
RANKING += (sm.PrecisionAtK, sm.RecallAtK, sm.HitRate)
# Kinds whose scores have an axis of classes that compete.
CLASS_ROWS = ("sparse", "dense", "sequences")
# Kinds that have no number of classes, outputs or items to vary.
FLAT = ("values", "binary", "real")


class Case(NamedTuple):
    cls: type
    options: dict
    kind: str
    width: int | None = None

    def make(self, **extra):
        return routed(self.cls(**self.options | extra))

    def data(self, rows=ROWS, seed=0):
        inputs = data(self.kind, rows, seed, self.width)
        if self.options.get("from_logits"):
            return inputs[0], logits_of(inputs[1], self.kind in CLASS_ROWS)
        return inputs

    def expected(self, *inputs, sample_weight=None):
        """The value of the reference, for input of this case's kind."""
        weights = np.ones(len(inputs[0])) if sample_weight is None else sample_weight
        reference, _ = METRIC_TABLE.get(self.cls) or LOSS_TABLE[self.cls]
        return reference(*inputs, np.asarray(weights, float), **self.options)

    def takes(self, argument):
        return argument in inspect.signature(self.cls).parameters

    def has(self, *options):
        return any(option in self.options for option in options)

    def at_width(self, width):
        """This case with another number of classes, outputs or items."""
        options = dict(self.options)
        for key, value in self.options.items():
            if key in ("num_classes", "num_labels"):
                options[key] = width
            elif key in ("label_weights", "alpha", "class_weight") and isinstance(value, list):
                options[key] = np.resize(value, width).tolist()
        return self._replace(options=options, width=width)

    def __str__(self):
        shown = [f"{key}={x}" for key, x in self.options.items() if x is not NEEDED.get(key, ...)]
        width = [str(self.width)] if self.width else []
        return "-".join([self.cls.__name__, *shown, self.kind, *width]).replace(" ", "")


def routed(subject):
    """A metric or collection on the route that this run tests."""
    return subject.compile() if is_compiled and not isinstance(subject, losses.Loss) else subject


def exported(module, base):
    found = (getattr(module, name) for name in module.__all__)
    return [x for x in found if isinstance(x, type) and issubclass(x, base) and x is not base]


def case_of(cls, kind, **options):
    parameters = inspect.signature(cls).parameters
    needed = {k: NEEDED[k] for k, p in parameters.items() if p.default is p.empty and k in NEEDED}
    if cls in COUNT_CLASSES:
        needed["num_classes"] = CLASSES
    if cls in (sm.IoU, sm.OneHotIoU):
        needed["target_class_ids"] = NEEDED["target_class_ids"]
    return Case(cls, needed | options, kind)


def _cases(table):
    return [case_of(cls, kind, **x) for cls, (_, rows) in table.items() for x, kind in rows]


# These families take other kinds of data, and their own tests hold them to their references.
FAMILIES = sm.metrics.detection, sm.metrics.epoch, sm.metrics.image, sm.metrics.text
OF_FAMILIES = [cls for family in FAMILIES for cls in exported(family, sm.Metric)]
METRIC_CLASSES = [cls for cls in exported(sm.metrics, sm.Metric) if cls not in OF_FAMILIES]
# These losses have tests of their own, for the same reason.
OUTSIDE_CATALOG = ("SSIM", "SparseCategoricalDice")
LOSS_CLASSES = [cls for cls in exported(losses, losses.Loss) if cls.__name__ not in OUTSIDE_CATALOG]
METRICS = _cases(METRIC_TABLE)
LOSSES = _cases(LOSS_TABLE)

# Each way of reading a batch and of keeping state, for tests too costly to run on every case.
TYPICAL = [
    case_of(sm.Mean, "values"),
    case_of(sm.Max, "values"),
    case_of(sm.MeanSquaredError, "real"),
    case_of(sm.R2Score, "vectors"),
    case_of(sm.PearsonCorrelation, "real"),
    case_of(sm.BinaryCrossentropy, "binary", from_logits=True),
    case_of(sm.SparseCategoricalCrossentropy, "sparse", from_logits=True),
    case_of(sm.CategoricalCrossentropy, "dense"),
    case_of(sm.SparseCategoricalAccuracy, "sparse"),
    case_of(sm.SparseTopKCategoricalAccuracy, "sparse", k=2),
    case_of(sm.Precision, "binary"),
    case_of(sm.TruePositives, "multi_label", thresholds=[0.6, 0.3]),
    case_of(sm.F1Score, "dense", average="macro"),
    case_of(sm.Recall, "multi_label", average="weighted", thresholds=0.3),
    case_of(sm.ConfusionMatrix, "ids"),
    case_of(sm.CalibrationError, "sparse"),
    case_of(sm.AUC, "binary", num_thresholds=30),
    case_of(sm.AUC, "binary"),
    case_of(sm.AveragePrecision, "multi_label", multi_label=True),
    case_of(sm.Quantile, "values"),
    case_of(sm.NDCG, "lists", k=2),
]


def each(cases, compiled=()):
    """Run a test on each case. Those also in `compiled` run on the compiled route too."""
    cases = list(cases)
    assert cases, "a test must have cases"
    both = [pytest.mark.both_routes]
    marked = [pytest.param(case, marks=both * (case in compiled)) for case in cases]
    return pytest.mark.parametrize("case", marked, ids=str)


def tolerance(rtol=1e-9):
    """Compiled loops promise six digits."""
    return max(rtol, 1e-6) if is_compiled else rtol


def assert_close(found, expected, rtol=1e-9, atol=1e-12):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key], rtol, atol)
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(found, expected, tolerance(rtol), atol)


def assert_right(found, expected):
    """Against a reference, which may place its epsilons differently."""
    assert_close(found, expected, 1e-6, 1e-8)


def fed(metric, *inputs, **keywords):
    metric.update_state(*inputs, **keywords)
    return metric
