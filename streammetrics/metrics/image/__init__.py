"""Metrics of image quality."""

from streammetrics.metrics.image.frechet import FrechetDistance
from streammetrics.metrics.image.quality import PSNR, SSIM, MultiScaleSSIM

__all__ = ["PSNR", "SSIM", "FrechetDistance", "MultiScaleSSIM"]
