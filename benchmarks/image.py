"""The image metrics and the SSIM loss beside torchmetrics and scikit-image, per batch."""

import functools
import math
import re

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional import image as torchmetrics

import streammetrics as sm
from benchmarks.timing import duration, header, race, repeating, row

# torchmetrics also scores windows that reach over the border, so its SSIM is only close to ours.
WITH_BORDER, EXACT = 2e-2, 1e-5


def images(shape):
    rng = np.random.default_rng(0)
    y = rng.random(shape, np.float32)
    return y, np.clip(y + 0.1 * rng.standard_normal(shape, np.float32), 0, 1)


def as_tensors(arrays):
    return [torch.tensor(x).permute(0, 3, 1, 2).contiguous() for x in arrays]


def mean_over_images(score, **options):
    return lambda y, p: np.mean(list(map(functools.partial(score, data_range=1, **options), y, p)))


def with_gradient(loss):
    def step(y, p):
        value = loss(y, p.detach().requires_grad_())
        value.backward()
        return value.detach()

    return step


def their_psnr(y, p):
    return torchmetrics.peak_signal_noise_ratio(p, y, 1.0, dim=(1, 2, 3))


def their_ssim(y, p):
    return torchmetrics.structural_similarity_index_measure(p, y, data_range=1.0)


def their_multi_scale_ssim(y, p):
    return torchmetrics.multiscale_structural_similarity_index_measure(p, y, data_range=1.0)


PAPER = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
IN_SCIKIT_IMAGE = {
    "PSNR": mean_over_images(peak_signal_noise_ratio),
    "SSIM": mean_over_images(structural_similarity, **PAPER),
}
CASES = [
    ("PSNR", (16, 256, 256, 3), their_psnr, EXACT),
    ("SSIM", (16, 256, 256, 3), their_ssim, WITH_BORDER),
    ("SSIM", (256, 32, 32, 3), their_ssim, WITH_BORDER),
    ("SSIM", (1, 720, 1280, 3), their_ssim, WITH_BORDER),
    ("MultiScaleSSIM", (16, 256, 256, 3), their_multi_scale_ssim, WITH_BORDER),
    ("SSIM loss and gradient", (8, 128, 128, 3), lambda y, p: 1 - their_ssim(y, p), WITH_BORDER),
]


def entrants(name, shape, peer, tolerance):
    """Ours and torchmetrics take the same tensors. Each contender gives the batch's value."""
    arrays = images(shape)
    tensors = as_tensors(arrays)
    if "loss" in name:
        ours, peer = with_gradient(sm.losses.SSIM(axis=1)), with_gradient(peer)
    else:
        ours = getattr(sm, name)(axis=1)
    calls = {"Ours": (ours, tensors, 0), "torchmetrics": (peer, tensors, tolerance)}
    if name in IN_SCIKIT_IMAGE:
        calls["scikit-image"] = IN_SCIKIT_IMAGE[name], arrays, EXACT
    value = float(ours(*tensors))
    for label, (score, inputs, allowed) in list(calls.items())[1:]:
        if not math.isclose(found := float(score(*inputs)), value, rel_tol=allowed):
            raise AssertionError(f"{name} is {value}, but {found} in {label}")
    return {label: repeating(score, [inputs]) for label, (score, inputs, _) in calls.items()}


def main(only):
    columns = ["Ours", "torchmetrics", "scikit-image"]
    header("Metric", "Images", *columns, "Ours vs torchmetrics")
    for name, shape, peer, tolerance in CASES:
        size = " x ".join(map(str, shape))
        if re.search(only, f"{name} {size}"):
            times = race(entrants(name, shape, peer, tolerance), 9, most_seconds=0.5)
            durations = [duration(times.get(column)) for column in columns]
            row(name, size, *durations, f"{times['torchmetrics'] / times['Ours']:.1f}x")
