"""The image formulas on devices, in compiled steps and under automatic differentiation."""

import numpy as np
import pytest
from image_cases import (
    bright_flat_images,
    channels_first,
    close_to,
    each_metric,
    multi_scale_ssim_of,
    noisy_images,
    psnr_of,
    ssim_of,
)

import streammetrics as sm
from streammetrics.losses.image import SSIM as SSIMLoss

WEIGHTS = np.array([1, 0, 2.5, 0.5, 0, 3])


@pytest.fixture(params=["torch", "array_api_strict", "torch without float64"])
def on_device(request, monkeypatch):
    """Stands in for an accelerator. The last has only float32, as Apple's GPUs have."""
    if request.param == "array_api_strict":
        xp = pytest.importorskip("array_api_strict")
        with np.errstate(all="ignore"):
            yield lambda x: xp.asarray(x, device=xp.Device("device1"))
        return
    torch = pytest.importorskip("torch")
    from streammetrics._backends.torch import Torch

    monkeypatch.setattr(Torch, "is_on_device", lambda self, x: True)
    if request.param != "torch":
        monkeypatch.setattr(Torch, "widest", lambda self, like: torch.float32)
    yield torch.tensor


def in_float32(arrays):
    return [x.astype(np.float32) for x in arrays]


@each_metric
def test_a_device_gives_the_reference(make, reference, on_device):
    y, p = in_float32(noisy_images())
    expected = close_to(np.average(reference(y, p), weights=WEIGHTS), 1e-6)
    y[1], p[4] = 255, np.nan
    assert make()(on_device(y), on_device(p), WEIGHTS) == expected
    assert make(axis=1)(channels_first(y), on_device(channels_first(p)), WEIGHTS) == expected


@each_metric
def test_a_device_keeps_the_digits_of_narrow_types(make, reference, on_device):
    y, p = bright_flat_images()
    assert make()(on_device(y), on_device(p)) == close_to(reference(y, p).mean(), 1e-6)
    y, p = (np.round(255 * x).astype(np.uint8) for x in noisy_images())
    assert make(255)(on_device(y), on_device(p)) == close_to(reference(y, p, 255).mean(), 1e-6)


def test_a_device_cuts_a_large_image_into_pieces(on_device, monkeypatch):
    from streammetrics._backends import Backend

    monkeypatch.setattr(Backend, "block_elements", 1 << 14)
    y, p = in_float32(noisy_images((2, 100, 130, 2)))
    found = sm.MetricCollection(["psnr", "ssim"])(on_device(y), on_device(p))
    assert found == close_to({"psnr": psnr_of(y, p).mean(), "ssim": ssim_of(y, p).mean()}, 1e-6)


def test_a_device_reports_bad_pixels_at_the_next_read(on_device):
    y, p = in_float32(noisy_images())
    metric = sm.SSIM()
    metric.update_state(on_device(y), on_device(p))
    metric.update_state(on_device(255 * y), on_device(p))
    with pytest.raises(ValueError, match=r"max_val.*1 batch was left out"):
        metric.result()
    assert metric.result() == close_to(ssim_of(y, p).mean(), 1e-6)


@each_metric
def test_an_update_reads_nothing_from_the_device(make, reference):
    torch = pytest.importorskip("torch")
    images = torch.empty(6, 24, 37, 3, device="meta", dtype=torch.float16)  # It has no values.
    make().update_state(images, images, WEIGHTS)
    assert SSIMLoss()(images, images, WEIGHTS).is_meta


@each_metric
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_widened_first(make, reference, dtype):
    torch = pytest.importorskip("torch")
    y, p = (torch.tensor(x).to(getattr(torch, dtype)) for x in noisy_images())
    assert make()(y, p) == close_to(reference(y.double().numpy(), p.double().numpy()).mean(), 1e-6)


def after_jitted_steps(metric, *batches):
    jax = pytest.importorskip("jax")
    step, values = jax.jit(metric.stateless_update_state), metric.stateless_reset_state()
    with jax.numpy_rank_promotion("raise"):
        for batch in batches:
            values = step(values, *batch)
    return metric.stateless_result(values)


@each_metric
def test_jax_jit_gives_the_reference(make, reference):
    y, p = in_float32(noisy_images())
    expected = close_to(np.average(reference(y, p), weights=WEIGHTS), 1e-6)
    y[1], p[4] = 255, np.nan
    halves = zip(*(np.split(x, 2) for x in (y, p, WEIGHTS)), strict=True)
    assert after_jitted_steps(make(), *halves) == expected


@each_metric
def test_jax_jit_keeps_its_digits_where_an_image_is_bright_and_flat(make, reference):
    y, p = bright_flat_images(256 if make is sm.SSIM else 48)
    assert after_jitted_steps(make(), (y, p)) == close_to(reference(y, p).mean(), 1e-6)


def test_jax_jit_with_a_perfect_image_and_with_bad_pixels():
    y, p = in_float32(noisy_images())
    assert after_jitted_steps(sm.PSNR(), (y, y), (y, p)) == np.inf
    with pytest.raises(ValueError, match="max_val"):
        after_jitted_steps(sm.PSNR(), (255 * y, p))


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_tf_image_with_any_options(seed):
    tf = pytest.importorskip("tensorflow")
    rng = np.random.default_rng(seed)
    size, max_val = [4, 7, 15][seed], [1, 2, 255][seed]
    shape = 2, *rng.integers(4 * size, 6 * size, 2), seed + 1
    y, p = in_float32(max_val * x for x in noisy_images(shape, seed))
    options = {"filter_size": size, "filter_sigma": rng.uniform(1, 3), "k1": 0.05, "k2": 0.1}
    scales = options | {"power_factors": [0.2, 0.5, 0.3]}
    for metric, values in [
        (sm.PSNR(max_val), tf.image.psnr(y, p, max_val)),
        (sm.SSIM(max_val, **options), tf.image.ssim(y, p, max_val, **options)),
        (
            sm.MultiScaleSSIM(max_val, **scales),
            tf.image.ssim_multiscale(tf.constant(y), tf.constant(p), max_val, **scales),
        ),
    ]:
        assert metric(y, p) == close_to(np.mean(values), 1e-5)


def test_the_default_scales_equal_tf_image_on_the_smallest_image():
    tf = pytest.importorskip("tensorflow")
    y, p = in_float32(noisy_images((2, 161, 163, 1)))
    found, powers = sm.MultiScaleSSIM()(y, p), [0.0448, 0.2856, 0.3001, 0.2363, 0.1333]
    assert found == close_to(multi_scale_ssim_of(y, p, powers=powers).mean())
    # The coarse scales of noise are flat, so TensorFlow's float32 loses digits there.
    in_tf = tf.image.ssim_multiscale(tf.constant(y), tf.constant(p), 1)
    assert found == close_to(np.mean(in_tf), 1e-4)


def in_torch(loss, compiled=False):
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    loss = torch.compile(loss, backend="aot_eager", fullgraph=True) if compiled else loss

    def value_and_gradient(y, p, weights):
        p = torch.tensor(p, requires_grad=True)
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(torch.tensor(y), p, torch.tensor(weights))
        value.backward()
        return value.item(), p.grad.numpy()

    return value_and_gradient


def in_jax(loss, compiled=False):
    jax = pytest.importorskip("jax")
    return jax.jit(jax.value_and_grad(loss, 1))


def in_tensorflow(loss, compiled=False, shape=(None, 24, 26, 2)):
    tf = pytest.importorskip("tensorflow")

    def value_and_gradient(y, p, weights):
        with tf.GradientTape() as tape:
            tape.watch(p)
            value = loss(y, p, weights)
        return value, tape.gradient(value, p)

    signature = [tf.TensorSpec(shape), tf.TensorSpec(shape), tf.TensorSpec([None])]
    step = tf.function(value_and_gradient, signature) if compiled else value_and_gradient
    return lambda *arrays: [x.numpy() for x in step(*map(tf.constant, arrays))]


FRAMEWORKS = {
    "torch": in_torch,
    "torch.compile": lambda loss: in_torch(loss, True),
    "jax.jit": in_jax,
    "tensorflow": in_tensorflow,
    "tf.function": lambda loss: in_tensorflow(loss, True),
    "tf.function of any size": lambda loss: in_tensorflow(loss, True, [None] * 4),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_loss_has_the_right_gradient_and_trains(framework):
    y, p, weights = in_float32([*noisy_images((3, 24, 26, 2)), np.array([1, 0, 2])])
    step = FRAMEWORKS[framework](SSIMLoss())

    def reference(predicted):
        return np.mean((1 - ssim_of(y, predicted)) * weights)

    direction = np.random.default_rng(1).normal(size=p.shape)
    expected = reference(p)
    slope = (reference(p + 1e-6 * direction) - reference(p - 1e-6 * direction)) / 2e-6
    p[1] = np.nan
    first, gradient = step(y, p, weights)
    assert float(first) == close_to(expected, 1e-6)
    assert np.sum(gradient * direction) == close_to(slope, 1e-4)
    assert not np.any(gradient[1])
    for _ in range(15):
        value, gradient = step(y, p, weights)
        p = p - 20 * np.asarray(gradient)
    assert value < first / 4


def test_under_jax_jit_bad_pixels_make_their_images_loss_nan():
    jax = pytest.importorskip("jax")
    y, p = in_float32(noisy_images((2, 16, 16)))
    y[1] *= 255
    assert np.isnan(jax.jit(SSIMLoss(reduction="none"))(y, p)).tolist() == [False, True]
