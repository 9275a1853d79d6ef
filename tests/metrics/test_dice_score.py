"""The Dice score of masks is scikit-learn's F1 of their pixels."""

import numpy as np
import pytest
from catalog import CLASSES, assert_close, data, fed, weights_for
from sklearn.metrics import f1_score

import streammetrics as sm

IMAGES = (20, 2, 3)


def images(kind):
    return [x.reshape(*IMAGES, *x.shape[1:]) for x in data(kind, 120)]


def streamed(metric, *inputs):
    return fed(metric, *(x[:1] for x in inputs))(*(x[1:] for x in inputs))


class TestPooled:
    @pytest.mark.parametrize("threshold", [0.5, 0.3])
    def test_binary_masks_score_the_foreground(self, threshold):
        (y, p), weights = images("binary"), weights_for(120)
        expected = f1_score(y.ravel(), p.ravel() > threshold, sample_weight=weights)
        for masks in (p, p[:, None], p > threshold):
            found = streamed(sm.DiceScore(threshold=threshold), y, masks, weights.reshape(IMAGES))
            assert_close(found, expected)

    @pytest.mark.parametrize("kind", ["ids", "sparse", "dense"])
    def test_classes(self, kind):
        metric, weights = sm.DiceScore(CLASSES), weights_for(120)
        expected = f1_score(*data("ids", 120), average=None, sample_weight=weights)
        assert_close(streamed(metric, *images(kind), weights.reshape(IMAGES)), expected.mean())
        assert_close(metric.per_class(), expected)

    def test_an_absent_class_is_nan_and_stays_out(self):
        metric = fed(sm.DiceScore(3), [0, 0, 2, 2], [0, 2, 2, 2])
        assert_close(metric.per_class(), [2 / 3, np.nan, 4 / 5])
        assert_close(metric.result(), 11 / 15)


class TestPerImage:
    def test_binary_masks_without_foreground_stay_out(self):
        y = [[[1, 1]], [[1, 0]], [[0, 0]], [[0, 0]]]
        p = [[[0.9, 0.9]], [[0.9, 0.9]], [[0.9, 0.1]], [[0.1, 0.1]]]
        assert_close(sm.DiceScore(per_image=True)(y, p), (1 + 2 / 3 + 0) / 3)

    @pytest.mark.parametrize("kind", ["ids", "sparse", "dense"])
    def test_is_the_mean_over_the_classes_that_each_image_has(self, kind):
        pairs, weights = zip(*images("ids"), strict=True), weights_for(20)
        scores = [f1_score(y.ravel(), p.ravel(), average="macro") for y, p in pairs]
        found = streamed(sm.DiceScore(CLASSES, per_image=True), *images(kind), weights)
        assert_close(found, np.average(scores, weights=weights))

    def test_an_image_weighs_the_mean_of_its_counted_pixels(self):
        y, p = [[[1, 1, 255, 1]], [[1, 0, 0, 0]]], [[[0.9, 0.1, 0.9, 0.1]], [[0.9, 0.1, 0.1, 0.1]]]
        weights = [[[3, 1, 9, 0]], [[1, 1, 1, 1]]]
        found = sm.DiceScore(per_image=True, ignore_class=255)(y, p, weights)
        assert_close(found, (2 * 6 / 7 + 1) / 3)

    def test_an_image_that_is_all_ignored_stays_out(self):
        metric = sm.DiceScore(3, True, ignore_class=255)
        assert_close(metric([[[0, 1]], [[255, 255]]], [[[0, 0]], [[2, 2]]]), 1 / 3)

    def test_per_class_is_the_mean_over_the_images_that_have_the_class(self):
        metric = fed(sm.DiceScore(3, True), [[[0, 1]], [[0, 0]]], [[[0, 0]], [[0, 0]]])
        assert_close(metric.per_class(), [5 / 6, 0, np.nan])

    def test_an_image_larger_than_a_block_is_still_one_image(self):
        y, p = np.ones((2, 800, 800), bool), np.full((2, 800, 800), 0.9, np.float32)
        p[0, 200:] = 0.1
        assert_close(sm.DiceScore(per_image=True)(y, p), (0.4 + 1) / 2)

    def test_images_may_differ_in_size(self):
        metric = fed(sm.DiceScore(per_image=True), np.ones((1, 8, 8)), np.ones((1, 8, 8)))
        assert metric(np.ones((1, 2, 3)), np.zeros((1, 2, 3))) == 0.5


@pytest.mark.parametrize("per_image", [False, True])
@pytest.mark.parametrize(
    ("num_classes", "y", "p", "message"),
    [
        (None, [[0, 255]], [[0.1, 0.9]], "y_true.*255"),
        (None, [[0, 1]], [[0.1, np.nan]], "NaN"),
        (3, [[0, 3]], [[0, 1]], "y_true.*3"),
        (3, [[0, 1]], [[0, 3]], "y_pred.*3"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(per_image, num_classes, y, p, message):
    metric = sm.DiceScore(num_classes, per_image)
    with pytest.raises(ValueError, match=f"^DiceScore .*{message}"):
        metric.update_state(y, p)
    assert metric.state_dict() == metric.clone().state_dict()
