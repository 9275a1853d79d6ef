"""Per-image Dice on a device, where an ignored label is not dropped but only masked."""

import numpy as np
import pytest
from catalog import assert_close
from sklearn.metrics import f1_score

import streammetrics as sm


@pytest.fixture(params=["torch", "array_api_strict"])
def on_device(request, monkeypatch):
    """CPU tensors that count as a device's, and arrays on a device of the standard's own."""
    library = pytest.importorskip(request.param)
    if request.param == "array_api_strict":
        return lambda x: library.asarray(x, device=library.Device("device1"))
    monkeypatch.setattr("streammetrics._backends.torch.Torch.is_on_device", lambda self, x: True)
    return library.tensor


@pytest.mark.parametrize("kind", ["ids", "scores", "channels"])
def test_an_ignored_label_counts_in_no_image(kind, on_device, rng):
    y, scores = rng.integers(3, size=(5, 4, 6)), rng.random((5, 3, 4, 6))
    is_kept, p = rng.random(y.shape) < 0.7, scores.argmax(1)
    is_kept[1] = False
    labels = np.where(is_kept, y, 255)
    batch = labels, p if kind == "ids" else scores
    if kind == "channels":
        y, p = np.eye(3)[y], np.moveaxis(scores, 1, -1) > 0.5
        batch = np.moveaxis(np.where(is_kept[..., None], y, 255), -1, 1), scores
    expected = [
        f1_score(a[kept], b[kept], average="macro", zero_division=np.nan)
        for a, b, kept in zip(y, p, is_kept, strict=True)
        if kept.any()
    ]
    metric = sm.DiceScore(3, True, ignore_class=255, axis=-1 if kind == "ids" else 1)
    assert_close(metric(*map(on_device, batch)), np.mean(expected))
