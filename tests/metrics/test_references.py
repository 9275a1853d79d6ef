"""Every case equals its independent reference, on both sides of each size that changes the code."""

import numpy as np
import pytest
from catalog import (
    FLAT,
    LOSS_CLASSES,
    LOSS_TABLE,
    LOSSES,
    METRIC_CLASSES,
    METRIC_TABLE,
    METRICS,
    TYPICAL,
    assert_close,
    assert_right,
    case_of,
    each,
    fed,
    weights_for,
)

import streammetrics as sm
from streammetrics import losses

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot fall")

BATCH_SIZES = [257, 1, 255, 256, 1023, 1025, 2048, 2049, 8193]
# A number of columns, and the sizes of the batches of that width.
WIDTHS = {width: [20, 280] for width in (2, 10, 32, 33, 64, 65)}
WIDTHS |= {width: [4, 20] for width in (1024, 1025, 2000)}
LAYOUTS = [np.ascontiguousarray, np.asfortranarray]
WHOLE_BATCH = (losses.Circle, losses.Dice, losses.Tversky)


def test_every_exported_class_has_an_entry():
    assert set(METRIC_TABLE) == set(METRIC_CLASSES) == {case.cls for case in METRICS}
    assert set(LOSS_TABLE) == set(LOSS_CLASSES) == {case.cls for case in LOSSES}
    assert all(getattr(sm, cls.__name__) is cls for cls in METRIC_CLASSES)
    assert all(case in METRICS for case in TYPICAL)


def part(inputs, rows, layout=np.asarray):
    return [None if x is None else layout(x[rows]) for x in inputs]


def assert_stream_is_right(case, sizes, is_weighted, layouts=LAYOUTS):
    """A metric must be right after each batch, and a loss on each batch."""
    is_loss, ends = case.takes("reduction"), np.cumsum(sizes)
    # Weight 0 changes the other samples of a loss that is defined on its batch.
    weights = weights_for(ends[-1]) + (case.cls in WHOLE_BATCH) if is_weighted else None
    inputs = *case.data(ends[-1]), weights
    subjects = {layout: case.make() for layout in layouts}
    for start, end in zip(ends - sizes, ends, strict=True):
        *seen, seen_weights = part(inputs, slice(start * is_loss, end))
        expected = case.expected(*seen, sample_weight=seen_weights)
        for layout, subject in subjects.items():
            assert_right(subject(*part(inputs, slice(start, end), layout)), expected)


@each(METRICS + LOSSES, compiled=METRICS)
@pytest.mark.parametrize("is_weighted", [False, True], ids=["plain", "weighted"])
def test_batches_of_each_size(case, is_weighted):
    sizes = BATCH_SIZES[:2] if case.cls is losses.Circle else BATCH_SIZES
    assert_stream_is_right(case, sizes, is_weighted, LAYOUTS[: 1 if case.kind in FLAT else 2])


# The reference of CTC lists every path, which only a few classes allow.
HAS_WIDTH = [case for case in METRICS + LOSSES if case.kind not in (*FLAT, "transcripts")]


def is_costly(case):
    """A matrix of millions of cells, or thousands of curves."""
    return case.width > 1000 and (case.has("multi_label") or case.has("num_classes"))


@pytest.mark.parametrize("width", WIDTHS)
@each(HAS_WIDTH, compiled=TYPICAL)
def test_rows_of_each_width(case, width):
    wide = case.at_width(width)
    if is_costly(wide):
        assert_stream_is_right(wide, [sum(WIDTHS[width])], True, [LAYOUTS[width % 2]])
    else:
        assert_stream_is_right(wide, WIDTHS[width], is_weighted=width not in (10, 1024))


@each([case for case in TYPICAL if case.kind in ("sparse", "dense", "vectors")], compiled=TYPICAL)
@pytest.mark.parametrize("width", [10, 65, 2000])
def test_many_wide_rows_of_float32(case, width):
    case = case.at_width(width)
    y, p = case.data(300)
    narrow = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in (y, p)]
    expected = case.expected(y, p)
    for layout in LAYOUTS:
        assert_right(case.make()(*map(layout, narrow)), expected)


@pytest.mark.both_routes
@each(TYPICAL)
def test_a_batch_of_several_blocks(case):
    rows = 1_200_003 if case.kind in (*FLAT, "ids") else 300_001
    inputs, weights = case.data(rows), weights_for(rows)
    # Beyond its capacity, a summary that adapts to the values has a stated accuracy.
    is_summary = case.cls is sm.Quantile or (
        case.takes("num_thresholds") and not case.has("num_thresholds")
    )
    for sample_weight in (None, weights):
        expected = case.expected(*inputs, sample_weight=sample_weight)
        assert_close(case.make()(*inputs, sample_weight), expected, 2e-4 if is_summary else 1e-6)


@pytest.mark.both_routes
@pytest.mark.parametrize("cls", [sm.ConfusionMatrix, sm.MeanIoU, sm.MatthewsCorrelation])
@pytest.mark.parametrize("classes", [21, 64, 65, 1000])
def test_tables_with_batches_smaller_and_larger_than_they_are(cls, classes, rng):
    case, sizes = case_of(cls, "ids", num_classes=classes), [30, classes**2 + 50, 30, 30]
    y = rng.integers(classes, size=sum(sizes))
    p = np.where(rng.random(len(y)) < 0.6, y, rng.integers(classes, size=len(y)))
    for weights in (None, weights_for(len(y))):
        metric = case.make()
        for rows in np.split(np.arange(len(y)), np.cumsum(sizes)[:-1]):
            metric.update_state(*part((y, p, weights), rows))
        assert_right(metric.result(), case.expected(y, p, sample_weight=weights))


@pytest.mark.both_routes
@pytest.mark.parametrize("num_thresholds", [2000, 2100, 10_000])
def test_grids_with_batches_smaller_and_larger_than_they_are(num_thresholds):
    case = case_of(sm.AUC, "binary", num_thresholds=num_thresholds)
    assert_stream_is_right(case, [30, 25_000, 30], True, LAYOUTS[:1])


def test_adjusted_r2():
    case = case_of(sm.R2Score, "vectors", num_regressors=3)
    assert_stream_is_right(case, [20, 300], is_weighted=False)


def test_a_uniform_guess_has_the_perplexity_of_its_classes():
    for classes in WIDTHS:
        metric = fed(sm.Perplexity(from_logits=True), [0, 1], np.zeros((2, classes), np.float32))
        assert_right(metric.result(), classes)
