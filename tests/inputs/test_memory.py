"""Input that must be converted or regrouped still takes under 32 MiB, however much there is."""

import tracemalloc

import numpy as np
import pytest
from catalog import assert_close

import streammetrics as sm

NAMES = ["airplane", "automobile", "bird"]


def within_32_mib(metric, *batch):
    tracemalloc.start()
    try:
        result = metric(*batch)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
        return result
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("class_names", [None, NAMES])
def test_two_million_strings(class_names, rng):
    ids = rng.integers(3, size=(2, 2_000_000))
    found = within_32_mib(sm.Accuracy(class_names=class_names), *np.array(NAMES)[ids])
    assert_close(found, np.mean(ids[0] == ids[1]))


def test_per_image_dice_of_many_small_images():
    y, p = np.zeros((2, 4000, 32, 32), np.uint8)
    p[::2] = 20
    assert within_32_mib(sm.DiceScore(21, per_image=True), y, p) == 0.5


def test_long_ranked_lists(rng):
    y = rng.integers(3, size=(16, 100_000))
    assert_close(within_32_mib(sm.NDCG(), y, y + rng.random(y.shape)), 1)
