"""Images to test on, and the references that papers report."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import streammetrics as sm

POWERS = [0.3, 0.7]
"""Two scales, which images of 21 x 21 pixels can hold."""


def pattern(side, amplitude):
    """The worked example: one grey image and a noisy copy, each of shape (1, side, side, 1)."""
    i, j = np.mgrid[:side, :side]
    y = ((3 * i + 5 * j) % 64 * 3 + 20) / 255
    p = y + amplitude * ((7 * i + 11 * j) % 5 - 2) / 255
    return y[None, ..., None], p[None, ..., None]


def noisy_images(shape=(6, 24, 37, 3), seed=0):
    """Each image has its own amount of noise, so that a mean over images is not a pooled value."""
    rng = np.random.default_rng(seed)
    y = rng.random(shape)
    noise = rng.uniform(0.02, 0.3, (shape[0], *[1] * (len(shape) - 1)))
    return y, np.clip(y + noise * rng.normal(size=shape), 0, 1)


def bright_flat_images(side=48):
    """In float32, the mean square less the squared mean loses most digits on these."""
    y = np.full((2, side, side, 1), 0.98)
    y[:, :, : side // 3] = 0.02
    p = y + 0.02 * np.random.default_rng(0).normal(size=y.shape)
    return y.astype(np.float32), p.astype(np.float32)


def psnr_of(y, p, max_val=1.0):
    score = pytest.importorskip("skimage.metrics").peak_signal_noise_ratio
    pairs = zip(y.astype(float), p.astype(float), strict=True)
    return np.array([score(a, b, data_range=max_val) for a, b in pairs])


def ssim_of(y, p, max_val=1.0):
    score = pytest.importorskip("skimage.metrics").structural_similarity
    paper = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    pairs = zip(y.astype(float), p.astype(float), strict=True)
    return np.array([score(a, b, data_range=max_val, channel_axis=-1, **paper) for a, b in pairs])


def multi_scale_ssim_of(y, p, max_val=1.0, powers=POWERS):
    """From the definition, window by window, since scikit-image lacks it."""
    weights = np.exp(-np.square(np.arange(-5, 6)) / 4.5)
    weights = np.outer(weights, weights) / weights.sum() ** 2

    def mean(windows):
        return (windows * weights).sum((-2, -1), keepdims=True)

    def halved(x):
        x = np.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)], "edge")
        return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).mean((2, 4))

    y, p, product = y.astype(float) / max_val, p.astype(float) / max_val, 1
    for scale, power in enumerate(powers, 1):
        a, b = (sliding_window_view(x, (11, 11), (1, 2)) for x in (y, p))
        a_mean, b_mean = mean(a), mean(b)
        a, b = a - a_mean, b - b_mean
        similarity = (2 * mean(a * b) + 0.03**2) / (mean(a * a) + mean(b * b) + 0.03**2)
        if scale == len(powers):
            similarity *= (2 * a_mean * b_mean + 0.01**2) / (a_mean**2 + b_mean**2 + 0.01**2)
        product = product * similarity.mean((1, 2, 4, 5)).clip(0) ** power
        y, p = halved(y), halved(p)
    return product.mean(-1)


def two_scales(*args, **options):
    return sm.MultiScaleSSIM(*args, power_factors=POWERS, **options)


each_metric = pytest.mark.parametrize(
    ("make", "reference"),
    [(sm.PSNR, psnr_of), (sm.SSIM, ssim_of), (two_scales, multi_scale_ssim_of)],
    ids=["psnr", "ssim", "multi_scale_ssim"],
)


def channels_first(x):
    return np.ascontiguousarray(np.moveaxis(x, -1, 1))


def close_to(expected, rel=1e-10):
    return pytest.approx(expected, rel=rel, abs=0)
