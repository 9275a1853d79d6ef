"""PSNR, SSIM and multi-scale SSIM on NumPy input."""

import json
import tracemalloc

import numpy as np
import pytest
from image_cases import (
    bright_flat_images,
    channels_first,
    close_to,
    each_metric,
    noisy_images,
    pattern,
    ssim_of,
)

import streammetrics as sm
from streammetrics.losses.image import SSIM as SSIMLoss
from streammetrics.testing import check_metric

WEIGHTS = np.array([1, 0, 2.5, 0.5, 0, 3])
TWO = [np.concatenate(x) for x in zip(pattern(16, 1), pattern(16, 8), strict=True)]


@pytest.mark.parametrize(
    ("make", "images", "printed"),
    [
        (sm.PSNR, pattern(16, 4), "33.062372"),
        (sm.SSIM, pattern(16, 4), "0.993104"),
        (sm.PSNR, TWO, "36.0727"),
        (sm.SSIM, TWO, "0.986322"),
        (sm.PSNR, pattern(176, 8), "27.058564"),
        (sm.SSIM, pattern(176, 8), "0.950759"),
        (sm.MultiScaleSSIM, pattern(176, 8), "0.997126"),
        (SSIMLoss, pattern(16, 4), "0.006896"),
    ],
)
def test_worked_values(make, images, printed):
    assert f"{make()(*images):.{len(printed.partition('.')[2])}f}" == printed


@each_metric
@pytest.mark.parametrize("shape", [(1, 21, 22, 1), (3, 34, 23, 2), (2, 45, 70, 3), (2, 22, 35, 7)])
def test_it_equals_its_reference(make, reference, shape):
    y, p = noisy_images(shape)
    expected = close_to(reference(y, p).mean())
    assert make()(y, p) == expected
    assert make(axis=1)(channels_first(y), channels_first(p)) == expected
    assert make()(np.asfortranarray(y), np.asfortranarray(p)) == expected


@pytest.mark.parametrize(
    "shape", [(1, 11, 11, 1), (1, 300, 420, 2), (1, 11, 9000, 1), (700, 12, 13, 3)]
)
def test_ssim_does_not_depend_on_how_the_work_is_cut(shape):
    y, p = noisy_images(shape)
    assert sm.SSIM()(y, p) == close_to(ssim_of(y, p).mean())


def test_psnr_does_not_depend_on_how_the_work_is_cut():
    y, p = noisy_images((3, 301, 421, 3))
    assert sm.PSNR()(y, p) == close_to(np.mean(-10 * np.log10(np.square(y - p).mean((1, 2, 3)))))


@each_metric
def test_it_keeps_the_contract_of_every_metric(make, reference):
    check_metric(make(), *noisy_images())


@each_metric
def test_weight_0_removes_an_image_whatever_it_holds(make, reference):
    y, p = noisy_images()
    expected = np.average(reference(y, p), weights=WEIGHTS)
    y[1], p[1], p[4] = 255, np.inf, np.nan
    assert make()(y, p, WEIGHTS) == close_to(expected)
    assert make()(y, p, WEIGHTS.reshape(6, 1, 1, 1)) == close_to(expected)


@each_metric
@pytest.mark.parametrize("argument", [0, 1])
def test_a_nan_that_counts_reaches_the_result(make, reference, argument):
    images = noisy_images()
    images[argument][2, 0, 0, 0] = np.nan
    assert np.isnan(make()(*images))


@each_metric
def test_grey_images_need_no_channel_axis(make, reference):
    y, p = noisy_images((3, 24, 37, 1))
    expected = close_to(reference(y, p).mean())
    assert make()(y[..., 0], p[..., 0]) == expected
    assert make()(y[..., 0], p) == expected
    assert make()(y, p[..., 0]) == expected
    assert make(axis=1)(y[..., 0], channels_first(p)) == expected


@each_metric
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64, np.float16, np.float32])
def test_the_type_of_the_pixels_does_not_matter(make, reference, dtype):
    y, p = (np.round(255 * x) for x in noisy_images())
    expected = close_to(reference(y, p, 255).mean(), 1e-7)
    assert make(255)(y.astype(dtype), p.astype(dtype)) == expected
    assert make(255)(y.astype(dtype), p) == expected


@each_metric
def test_bools_and_lists_are_images_too(make, reference):
    y, p = (x > 0.5 for x in noisy_images((2, 24, 24, 1)))
    assert make()(y, p.tolist()) == close_to(reference(y, p).mean())


@each_metric
def test_float32_keeps_its_digits_where_an_image_is_bright_and_flat(make, reference):
    y, p = bright_flat_images()
    assert make()(y, p) == close_to(reference(y, p).mean(), 1e-7)


@each_metric
def test_pixels_may_lie_around_0_and_predictions_may_overshoot(make, reference):
    y, p = noisy_images()
    y, p = 2 * y - 1, 3 * p - 1.5
    assert make(max_val=2)(y, p) == close_to(reference(y, p, 2).mean())


def test_perfect_and_opposite_images():
    y, _ = noisy_images((1, 161, 161, 1))
    assert [x()(y, y) for x in (sm.PSNR, sm.SSIM, sm.MultiScaleSSIM, SSIMLoss)] == [np.inf, 1, 1, 0]
    assert sm.SSIM()(y, 1 - y) == close_to(ssim_of(y, 1 - y)[0])
    assert sm.MultiScaleSSIM()(y, 1 - y) == 0


@each_metric
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y, p: (255 * y, 255 * p), r"y_true must lie in .*Set max_val"),
        (lambda y, p: (2 * y - 1, p), r"first at index \(0, 0, 0, \d\).*max_val"),
        (lambda y, p: (y, p[:, :-1]), r"same shape.*\(6, 24, 37, 3\) and \(6, 23, 37, 3\)"),
        (lambda y, p: (y, p[..., :1]), "same shape"),
        (lambda y, p: (y[..., 0], p), "same shape"),
        (lambda y, p: (y[:1], p), "same shape"),
        (lambda y, p: (y[None], p[None]), "must hold images"),
        (lambda y, p: (y.ravel(), p.ravel()), "must hold images"),
        (lambda y, p: (y.astype(str), p), "must hold numbers"),
        (lambda y, p: (y, p, np.ones(y.shape[:3])), "sample_weight"),
        (lambda y, p: (y, p, np.full(6, np.nan)), "sample_weight"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(make, reference, spoil, message):
    metric, images = make(), noisy_images()
    before = metric(*images)
    with pytest.raises(sm.InputError, match=f"^{type(metric).__name__} .*{message}"):
        metric.update_state(*spoil(*images))
    assert metric.result() == before


@pytest.mark.parametrize(
    ("metric", "shape", "message"),
    [
        (sm.SSIM(), (2, 3, 32, 32), "pass axis=1"),
        (SSIMLoss(), (2, 1, 32, 32), "pass axis=1"),
        (sm.SSIM(axis=1), (2, 32, 32, 3), "received 32 x 3.*Check axis"),
        (sm.SSIM(), (2, 10, 32, 3), "at least 11 x 11.*filter_size"),
        (sm.MultiScaleSSIM(), (1, 200, 160, 1), "at least 161 x 161.*power_factors"),
        (sm.PSNR(axis=1), (3, 32, 32), "a batch axis and a channel axis"),
    ],
)
def test_a_shape_that_cannot_be_scored_names_the_fix(metric, shape, message):
    with pytest.raises(sm.InputError, match=message):
        metric(np.zeros(shape), np.zeros(shape))


@each_metric
@pytest.mark.parametrize("shape", [(24, 37, 3), (24, 37, 1), (24, 37)])
def test_one_image_needs_no_batch_axis(make, reference, shape):
    y, p = noisy_images(shape)
    (expected,) = reference(y.reshape(1, 24, 37, -1), p.reshape(1, 24, 37, -1))
    assert make()(y, p) == close_to(expected)
    assert make()(y, p, 2.0) == close_to(expected)


@each_metric
@pytest.mark.parametrize("axis", [-1, 1])
def test_a_squeezed_last_batch_is_one_image(make, reference, axis):
    images = noisy_images((3, 24, 37, 5))
    y, p = (np.moveaxis(x, -1, axis) for x in images)
    metric = make(axis=axis)
    metric.update_state(y[:2], p[:2])
    assert metric(y[2], p[2]) == close_to(reference(*images).mean())


@pytest.mark.parametrize("shape", [(24, 37, 3), (24, 37)])
def test_the_loss_of_one_image_needs_no_batch_axis(shape):
    y, p = noisy_images(shape)
    (similarity,) = ssim_of(y.reshape(1, 24, 37, -1), p.reshape(1, 24, 37, -1))
    assert SSIMLoss()(y, p) == close_to(1 - similarity)


def test_psnr_needs_no_axis_for_a_batch_with_channels_first():
    metric, values = sm.PSNR(), []
    for width in (20, 30):
        y, p = noisy_images((2, 3, 16, width))
        metric.update_state(y, p)
        values += list(-10 * np.log10(np.square(y - p).mean((1, 2, 3))))
    assert metric.result() == close_to(np.mean(values))


@pytest.mark.parametrize(
    "option",
    [{"max_val": 0}, {"filter_size": 1}, {"k2": 0}, {"axis": 2}, {"power_factors": []}],
    ids=str,
)
def test_a_bad_argument_is_named(option):
    with pytest.raises(ValueError, match=f"MultiScaleSSIM: {next(iter(option))} must"):
        sm.MultiScaleSSIM(**option)


@each_metric
def test_an_empty_batch_changes_nothing(make, reference):
    y, p = noisy_images()
    metric = make()
    assert metric(y[:0], p[:0]) == 0
    assert metric(y, p) == metric(y[:0], p[:0]) == metric([], [])


@each_metric
def test_compile_changes_no_result(make, reference):
    pytest.importorskip("numba")
    y, p = noisy_images()
    found = sm.MetricCollection({"image": make(), "mae": "mae"}).compile()(y, p)
    assert found["image"] == close_to(reference(y, p).mean())
    assert found["mae"] == close_to(np.abs(y - p).mean())


def test_names_in_a_collection_and_directions_in_history():
    y, p = noisy_images((2, 161, 161, 1))
    names = ["psnr", "ssim", "multi_scale_ssim"]
    val, history = sm.MetricCollection([*names, SSIMLoss()]), sm.History()
    for predicted in (p, (y + p) / 2, p):
        with val.epoch(history):
            val.update_state(y, predicted)
    for name in (*names, "ssim_loss"):
        assert history.best(name)[0] == 1
    expected = ssim_of(y, p).mean()
    assert history.history["ssim"][0] == close_to(expected)
    assert history.history["ssim_loss"][0] == close_to(1 - expected)


@each_metric
def test_the_wrappers_split_a_batch_by_image(make, reference):
    y, p = noisy_images((30, 21, 21, 2))
    values, groups = reference(y, p), np.arange(30) % 2
    found = sm.Sliced(make())(y, p, groups=groups)
    assert [found[0], found[1]] == close_to([values[::2].mean(), values[1::2].mean()])
    value, low, high = sm.WithInterval(make())(y, p)
    assert value == close_to(values.mean())
    assert value - values.std() < low < value < high < value + values.std()
    window = sm.Windowed(make(), 1)
    window.update_state(y[:10], p[:10])
    assert window(y[10:], p[10:]) == close_to(values[10:].mean())


@each_metric
def test_a_checkpoint_goes_on_where_it_stopped(make, reference):
    y, p = noisy_images()
    first, second = make(), make()
    first.update_state(y[:2], p[:2])
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second(y[2:], p[2:]) == close_to(reference(y, p).mean())


@each_metric
def test_synchronize_joins_the_workers(make, reference):
    y, p = noisy_images()
    mine, theirs = make(), make()
    mine.update_state(y[:1], p[:1])
    theirs.update_state(y[1:], p[1:])
    whole = sm.synchronize(mine, lambda state: [state, theirs.state_dict()])
    assert whole.result() == close_to(reference(y, p).mean())


@pytest.mark.parametrize("make", [sm.PSNR, sm.SSIM, SSIMLoss, sm.MultiScaleSSIM])
@pytest.mark.parametrize("shape", [(1, 1500, 1500, 3), (64, 200, 200, 3)])
def test_it_takes_less_memory_than_the_images_would_in_float64(make, shape, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    y = np.zeros(shape, np.uint8)
    tracemalloc.start()
    make(255)(y, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (12 if make is sm.MultiScaleSSIM else 5) * y.size


def test_the_loss_is_one_less_the_ssim_of_each_image():
    y, p = noisy_images()
    expected = (1 - ssim_of(y, p)) * WEIGHTS
    p[1] = np.nan
    assert SSIMLoss(reduction="none")(y, p, WEIGHTS) == close_to(expected)
    assert SSIMLoss()(y, p, WEIGHTS) == close_to(expected.mean())
    assert SSIMLoss(reduction="sum")(y, p, WEIGHTS) == close_to(expected.sum())
    loss = SSIMLoss(reduction="mean_with_sample_weight", axis=1)
    for _ in range(2):  # The second call reuses what the first found out.
        found = loss(channels_first(y), channels_first(p), WEIGHTS)
        assert found == close_to(expected.sum() / WEIGHTS.sum())
    assert SSIMLoss()(y[:0], p[:0]) == 0
