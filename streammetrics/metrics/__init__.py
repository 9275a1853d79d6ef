"""Every name of `keras.metrics`, and the metrics that Keras lacks."""

from streammetrics._config.serialization import register
from streammetrics.losses.functions import (
    binary_crossentropy,
    binary_focal_crossentropy,
    categorical_crossentropy,
    categorical_focal_crossentropy,
    categorical_hinge,
    hinge,
    huber,
    kl_divergence,
    log_cosh,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_logarithmic_error,
    poisson,
    sparse_categorical_crossentropy,
    squared_hinge,
)
from streammetrics.metrics import detection, epoch, image, text
from streammetrics.metrics.accuracy import (
    Accuracy,
    BinaryAccuracy,
    CategoricalAccuracy,
    SparseCategoricalAccuracy,
    SparseTopKCategoricalAccuracy,
    SubsetAccuracy,
    TopKCategoricalAccuracy,
)
from streammetrics.metrics.base import Metric
from streammetrics.metrics.calibration import BrierScore, CalibrationError, CalibrationRatio
from streammetrics.metrics.confusion import CohenKappa, ConfusionMatrix
from streammetrics.metrics.correlation import (
    ConcordanceCorrelation,
    ExplainedVariance,
    PearsonCorrelation,
    R2Score,
)
from streammetrics.metrics.counts import (
    FalseNegatives,
    FalsePositives,
    TrueNegatives,
    TruePositives,
)
from streammetrics.metrics.crossentropy import (
    BinaryCrossentropy,
    CategoricalCrossentropy,
    KLDivergence,
    Perplexity,
    SparseCategoricalCrossentropy,
)
from streammetrics.metrics.curves import AUC, AveragePrecision
from streammetrics.metrics.detection import *
from streammetrics.metrics.dice import DiceScore
from streammetrics.metrics.epoch import *
from streammetrics.metrics.functions import (
    binary_accuracy,
    categorical_accuracy,
    concordance_correlation,
    pearson_correlation,
    sparse_categorical_accuracy,
    sparse_top_k_categorical_accuracy,
    top_k_categorical_accuracy,
)
from streammetrics.metrics.image import *
from streammetrics.metrics.iou import BinaryIoU, IoU, MeanIoU, OneHotIoU, OneHotMeanIoU
from streammetrics.metrics.lookup import deserialize, get, serialize
from streammetrics.metrics.margins import CategoricalHinge, Hinge, SquaredHinge
from streammetrics.metrics.operating_points import (
    PrecisionAtRecall,
    RecallAtPrecision,
    SensitivityAtSpecificity,
    SpecificityAtSensitivity,
)
from streammetrics.metrics.quantiles import AbsoluteErrorQuantile, Quantile
from streammetrics.metrics.ranking import (
    DCG,
    NDCG,
    HitRate,
    MeanAveragePrecision,
    MeanReciprocalRank,
    PrecisionAtK,
    RecallAtK,
)
from streammetrics.metrics.rates import (
    BalancedAccuracy,
    F1Score,
    FBetaScore,
    MatthewsCorrelation,
    Precision,
    Recall,
    Specificity,
)
from streammetrics.metrics.reductions import Max, Mean, Min, Sum
from streammetrics.metrics.regression import (
    CosineSimilarity,
    LogCoshError,
    MeanAbsoluteError,
    MeanAbsolutePercentageError,
    MeanSquaredError,
    MeanSquaredLogarithmicError,
    Poisson,
    RootMeanSquaredError,
    SymmetricMeanAbsolutePercentageError,
)
from streammetrics.metrics.text import *
from streammetrics.metrics.wrapped import MeanMetricWrapper

__all__ = [
    "AUC",
    "DCG",
    "NDCG",
    "AbsoluteErrorQuantile",
    "Accuracy",
    "AveragePrecision",
    "BalancedAccuracy",
    "BinaryAccuracy",
    "BinaryCrossentropy",
    "BinaryIoU",
    "BrierScore",
    "CalibrationError",
    "CalibrationRatio",
    "CategoricalAccuracy",
    "CategoricalCrossentropy",
    "CategoricalHinge",
    "CohenKappa",
    "ConcordanceCorrelation",
    "ConfusionMatrix",
    "CosineSimilarity",
    "DiceScore",
    "ExplainedVariance",
    "F1Score",
    "FBetaScore",
    "FalseNegatives",
    "FalsePositives",
    "Hinge",
    "HitRate",
    "IoU",
    "KLDivergence",
    "LogCoshError",
    "MatthewsCorrelation",
    "Max",
    "Mean",
    "MeanAbsoluteError",
    "MeanAbsolutePercentageError",
    "MeanAveragePrecision",
    "MeanIoU",
    "MeanMetricWrapper",
    "MeanReciprocalRank",
    "MeanSquaredError",
    "MeanSquaredLogarithmicError",
    "Metric",
    "Min",
    "OneHotIoU",
    "OneHotMeanIoU",
    "PearsonCorrelation",
    "Perplexity",
    "Poisson",
    "Precision",
    "PrecisionAtK",
    "PrecisionAtRecall",
    "Quantile",
    "R2Score",
    "Recall",
    "RecallAtK",
    "RecallAtPrecision",
    "RootMeanSquaredError",
    "SensitivityAtSpecificity",
    "SparseCategoricalAccuracy",
    "SparseCategoricalCrossentropy",
    "SparseTopKCategoricalAccuracy",
    "Specificity",
    "SpecificityAtSensitivity",
    "SquaredHinge",
    "SubsetAccuracy",
    "Sum",
    "SymmetricMeanAbsolutePercentageError",
    "TopKCategoricalAccuracy",
    "TrueNegatives",
    "TruePositives",
    "binary_accuracy",
    "binary_crossentropy",
    "binary_focal_crossentropy",
    "categorical_accuracy",
    "categorical_crossentropy",
    "categorical_focal_crossentropy",
    "categorical_hinge",
    "concordance_correlation",
    "deserialize",
    "get",
    "hinge",
    "huber",
    "kl_divergence",
    "log_cosh",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_squared_error",
    "mean_squared_logarithmic_error",
    "pearson_correlation",
    "poisson",
    "serialize",
    "sparse_categorical_accuracy",
    "sparse_categorical_crossentropy",
    "sparse_top_k_categorical_accuracy",
    "squared_hinge",
    "top_k_categorical_accuracy",
]
__all__ += text.__all__
__all__ += detection.__all__
__all__ += image.__all__
__all__ += epoch.__all__

register("metrics", globals(), __all__)
