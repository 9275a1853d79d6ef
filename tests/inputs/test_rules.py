"""Each semantic rule, on every metric and loss that it can apply to."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalog import (
    FLAT,
    LOSSES,
    METRIC_CLASSES,
    METRICS,
    RANKING,
    ROWS,
    TYPICAL,
    assert_close,
    each,
)

import streammetrics as sm
from streammetrics import losses
from streammetrics._backends.base import Bounds
from streammetrics._inputs.rules import Rule

WHOLE_BATCH = (losses.Circle, losses.Dice, losses.Tversky, losses.CTC)
SAMPLE_LOSSES = [case for case in LOSSES if case.cls not in WHOLE_BATCH]
EVERYTHING = METRICS + LOSSES
IS_KEPT = np.arange(ROWS) % 3 != 1


def by_weight(case, **extra):
    """For a loss, the reduction under which weight 0 equals an absent row."""
    if case.takes("reduction"):
        return case.make(reduction="mean_with_sample_weight", **extra)
    return case.make(**extra)


def spoiled(x, filler):
    x = x.astype(type(filler)) if isinstance(filler, float) else x.copy()
    x[~IS_KEPT] = filler
    return x


@each([case for case in METRICS if not case.has("zero_division")])
def test_no_data_gives_zero(case):
    metric = case.make()
    assert not np.any(metric.result())
    assert not np.any(metric(*[[] for _ in case.data()]))
    assert not np.any(metric(*case.data(), sample_weight=0))


@each(METRICS)
def test_a_result_is_a_float_or_a_float64_array(case):
    result = case.make()(*case.data())
    assert type(result) is float or (result.ndim and result.dtype == np.float64)
    assert_close(case.make(dtype="float32")(*case.data()), np.float32(result), rtol=0)


@each([case for case in EVERYTHING if case.kind in ("binary", "real", "ids", "values")])
def test_a_trailing_one_changes_nothing(case):
    inputs = case.data()
    columns = [x[:, None] for x in inputs]
    expected = case.make()(*inputs)
    assert_close(case.make()(*columns), expected)
    assert_close(case.make()(inputs[0], *columns[1:]), expected)


@each(
    [
        case
        for case in METRICS + SAMPLE_LOSSES
        if case.kind == "sequences" and not case.has("per_image")
    ]
)
def test_each_position_counts_once(case, rng):
    y, p = case.data()
    weights = rng.random(y.shape)
    flat = case.make()(y.ravel(), p.reshape(y.size, -1), weights.ravel())
    assert_close(case.make()(y, p, weights), flat)
    by_row = case.make()(y, p, weights[:, :1].repeat(y.shape[1], 1))
    assert_close(case.make()(y, p, weights[:, 0]), by_row)


@each(METRICS)
def test_a_scalar_weight_equals_that_weight_on_every_row(case):
    found = case.make()(*case.data(), sample_weight=2.5)
    assert_close(found, case.make()(*case.data(), sample_weight=np.full(ROWS, 2.5)))


@each(EVERYTHING, compiled=TYPICAL)
def test_weight_zero_removes_nan_and_bad_labels(case):
    inputs = case.data()
    expected = by_weight(case)(*(x[IS_KEPT] for x in inputs))
    for filler in (np.nan, -7):
        bad = [spoiled(x, filler) for x in inputs]
        assert_close(by_weight(case)(*bad, sample_weight=IS_KEPT), expected)


@each(EVERYTHING, compiled=TYPICAL)
def test_a_mask_is_weight_zero(case):
    *others, last = case.data()
    masked = np.ma.masked_invalid(spoiled(last, np.nan))
    expected = by_weight(case)(*others, last, sample_weight=IS_KEPT)
    assert_close(by_weight(case)(*others, masked), expected)


@each(EVERYTHING, compiled=METRICS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_must_be_finite(case, bad):
    with pytest.raises(ValueError, match="sample_weight must be finite"):
        case.make()(*case.data(), sample_weight=spoiled(np.ones(ROWS), bad))


HAS_IDS = [case for case in EVERYTHING if case.kind in ("sparse", "sequences", "ids", "binary")]


@each([case for case in HAS_IDS if case.takes("ignore_class")], compiled=TYPICAL)
@pytest.mark.parametrize("ignored", [-1, 255])
def test_ignore_class_is_weight_zero(case, ignored):
    y, p = case.data()
    found = case.make(ignore_class=ignored)(spoiled(y, ignored), p)
    assert_close(found, case.make()(y[IS_KEPT], p[IS_KEPT]))


@each([case for case in METRICS if case.kind == "sparse"])
def test_every_metric_of_class_ids_has_ignore_class(case):
    assert case.takes("ignore_class")


@each(
    [case for case in EVERYTHING if case.kind == "sparse" and case.cls is not losses.Circle],
    compiled=TYPICAL,
)
@pytest.mark.parametrize("bad", [-1, 4, 0.5])
def test_a_class_id_must_be_whole_and_in_range(case, bad):
    y, p = case.data()
    bad = 2**40 if bad == -1 and case.cls in RANKING else bad  # There it marks padding.
    with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*y_true.*16 offending.*index 1"):
        case.make()(spoiled(y, bad), p)


# These average values, and so carry a NaN to their result. All others count or rank.
CARRY_NAN = {
    *(sm.MeanSquaredError, sm.RootMeanSquaredError, sm.MeanAbsoluteError, sm.LogCoshError),
    *(sm.MeanAbsolutePercentageError, sm.MeanSquaredLogarithmicError, sm.Poisson, sm.R2Score),
    *(sm.CosineSimilarity, sm.PearsonCorrelation, sm.ConcordanceCorrelation, sm.KLDivergence),
    *(sm.BinaryCrossentropy, sm.CategoricalCrossentropy, sm.SparseCategoricalCrossentropy),
    *(sm.Perplexity, sm.Hinge, sm.SquaredHinge, sm.CategoricalHinge, sm.MeanMetricWrapper),
    *(sm.BrierScore, sm.CalibrationRatio),
    *(sm.ExplainedVariance, sm.SymmetricMeanAbsolutePercentageError),
}


def assert_nan_shows(case, y, p):
    metric = case.make()
    if case.cls in CARRY_NAN:
        assert np.isnan(metric(y, p)).any()
    else:
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*NaN"):
            metric.update_state(y, p)
        assert metric.state_dict() == case.make().state_dict()


@each([case for case in METRICS if case.kind != "values"], compiled=METRICS)
def test_nan_is_refused_or_carried_and_never_hidden(case):
    y, p = case.data()
    assert_nan_shows(case, y, spoiled(p, np.nan))


# With `class_id`, the other columns do not count.
READ_EVERY_SCORE = [
    case
    for case in METRICS
    if case.kind not in (*FLAT, "ids", "dense_and_ids", "sorted_ids") and not case.has("class_id")
]


@each(READ_EVERY_SCORE, compiled=TYPICAL)
@pytest.mark.parametrize(("rows", "width"), [(300, 10), (300, 65), (20, 1025)])
def test_one_nan_in_a_wide_batch_shows(case, rows, width):
    case = case.at_width(min(width, 200) if case.has("num_classes", "multi_label") else width)
    y, p = case.data(max(rows, 20_000 // case.width))
    for column in (0, case.width // 2 // 4 * 4, case.width - 1):
        if case.options.get("label_weights", [1] * case.width)[column]:
            bad = p.copy()
            bad[-1, ..., column] = np.nan
            assert_nan_shows(case, y, bad)
            assert_nan_shows(case, np.asfortranarray(y), np.asfortranarray(bad))


@each(EVERYTHING, compiled=TYPICAL)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_narrow_floats_give_the_result_of_their_exact_values(case, dtype):
    narrow = [x.astype(dtype) if x.dtype.kind == "f" else x.astype(np.uint8) for x in case.data()]
    wide = [x.astype(float) if x.dtype.kind == "f" else x.astype(int) for x in narrow]
    # Thresholds are compared in the scores' type, so float16 may move one across a score.
    compares = any(map(case.takes, ("threshold", "thresholds", "num_thresholds", "num_bins")))
    rtol = 0.05 if dtype is np.float16 and compares else 1e-6
    assert_close(case.make()(*narrow), case.make()(*wide), rtol)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


FORMS = {
    "list": lambda x: x.tolist(),
    "tuple of rows": tuple,
    "reversed strides": lambda x: x[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "objects": lambda x: x.astype(object),
    "pandas": lambda x: (pd.Series, pd.DataFrame, np.array)[x.ndim - 1](x),
    "nullable": lambda x: pd.DataFrame(x).convert_dtypes() if x.ndim == 2 else x,
    "polars": lambda x: pl.Series(x),
}


@each([case for case in EVERYTHING if case.cls is not sm.MeanMetricWrapper], compiled=TYPICAL)
def test_ordinary_input_is_accepted(case, rng):
    inputs = [*case.data(), rng.random(ROWS)]
    expected = case.make()(*inputs)
    for form in FORMS.values():
        assert_close(case.make()(*map(form, inputs)), expected)
    assert_close(case.make()(inputs[0].astype(float), *inputs[1:]), expected)
    if case.kind in ("binary", "multi_label", "dense"):
        assert_close(case.make()(inputs[0].astype(bool), *inputs[1:]), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sm.MeanIoU(20_000), "over the 1 GiB limit"),
        (lambda: sm.MeanIoU(10**9), "over the 1 GiB limit"),
        (lambda: sm.OneHotMeanIoU(10**20), "over the 1 GiB limit"),
        (lambda: sm.AUC(10**9), "over the 1 GiB limit"),
        (lambda: sm.AUC(multi_label=True, num_labels=10**6), "over the 1 GiB limit"),
        (lambda: sm.F1Score(num_classes=10**9), "over the 1 GiB limit"),
        (lambda: sm.CalibrationError(10**9), "over the 1 GiB limit"),
        (lambda: sm.Windowed(sm.MeanIoU(5000), 100), "over the 1 GiB limit"),
        (lambda: sm.WithInterval(sm.MeanIoU(5000)), "over the 1 GiB limit"),
        (lambda: sm.AUC(curve="rock"), "curve must be one of 'ROC'.*'rock'"),
        (lambda: sm.AUC(1), "num_thresholds must be an integer of at least 2"),
        (lambda: sm.TopKCategoricalAccuracy(0), "k must be an integer of at least 1"),
        (lambda: sm.PrecisionAtRecall(1.5), r"recall must be a number in \[0, 1\]"),
        (lambda: sm.Precision(float("nan")), "thresholds must be a finite number"),
        (lambda: sm.IoU(2, [2]), "target_class_ids must be below the number of classes, 2"),
        (lambda: sm.Precision(class_id=0, average="macro"), "average cannot be combined"),
        (lambda: losses.Huber(reduction="max"), "reduction must be one of"),
    ],
)
def test_a_bad_configuration_is_refused_at_once(make, message):
    with pytest.raises(ValueError, match=message):
        make()


class TestMembersShareOnlyTheChecksThatTheyHaveInCommon:
    """A collection skips a member's rule if another member's rule implies it."""

    @pytest.mark.parametrize("order", [1, -1])
    def test_one_that_carries_nan_does_not_excuse_one_that_refuses_it(self, order):
        collection = sm.MetricCollection([sm.CalibrationRatio(), sm.Precision()][::order])
        with pytest.raises(ValueError, match=r"^Precision .*NaN"):
            collection.update_state([0, 1], [0.2, np.nan])

    @pytest.mark.parametrize("order", [1, -1])
    def test_one_that_takes_soft_labels_does_not_excuse_one_that_refuses_them(self, order):
        members = [sm.CohenKappa(2), sm.Recall(0.5, average="macro")]
        with pytest.raises(ValueError, match=r"^Recall .*only 0 and 1"):
            sm.MetricCollection(members[::order]).update_state([[0.9, 0.1]], [[0.7, 0.3]])

    @pytest.mark.parametrize(
        "looser", [{"whole": False}, {"allows_nan": True}, {"low": -1}, {"high": 2}], ids=str
    )
    def test_a_looser_rule_implies_no_stricter_one(self, looser):
        strict = Rule("y_true", "", "", Bounds(0, 1, whole=True))
        loose = strict._replace(bounds=strict.bounds._replace(**looser))
        assert strict.implies(loose)
        assert not loose.implies(strict)


@pytest.mark.parametrize("cls", METRIC_CLASSES)
def test_direction_says_which_way_a_better_model_moves(cls):
    case = next(
        x for x in METRICS if x.cls is cls and x.kind not in ("sorted_ids", "dense_and_ids")
    )
    if case.make().direction is None:
        undirected = sm.Mean, sm.Sum, sm.Min, sm.Max, sm.Quantile, sm.MeanMetricWrapper
        assert cls in (*undirected, sm.ConfusionMatrix, sm.CalibrationRatio)
        return
    y, p = case.data()
    perfect = y if y.shape == p.shape else np.eye(p.shape[-1])[y]
    if "Hinge" in cls.__name__ and y.ndim == 1:
        perfect = 2 * y - 1
    gain = case.make()(y, perfect.astype(p.dtype)) - case.make()(y, p)
    assert np.all(gain > 0 if case.make().direction == "max" else gain < 0)
