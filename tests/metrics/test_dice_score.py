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


class TestChannels:
    @pytest.fixture
    def masks(self, rng):
        """Overlapping masks of three classes and their sigmoid scores, with channels first."""
        return rng.random((20, 3, 2, 4)) < 0.3, rng.random((20, 3, 2, 4))

    @staticmethod
    def pixels(x):
        return np.moveaxis(x, -3, -1).reshape(-1, 3)

    @pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
    def test_sigmoid_channels_are_each_cut_at_the_threshold(self, masks, dtype):
        (y, p), weights = masks, weights_for(160)
        rows = self.pixels(y), self.pixels(p) > 0.4
        expected = f1_score(*rows, average=None, sample_weight=weights)
        for scores, options in (
            (p, {"num_classes": 3}),
            (p > 0.4, {"num_classes": 3}),
            (np.log(p / (1 - p)), {"multi_label": True, "from_logits": True}),
        ):
            metric = sm.DiceScore(axis=1, threshold=0.4, **options)
            found = streamed(metric, y.astype(dtype), scores, weights.reshape(20, 2, 4))
            assert_close(found, expected.mean())
            assert_close(metric.per_class(), expected)

    @pytest.mark.parametrize("is_compiled", [False, True])
    def test_per_image(self, masks, is_compiled):
        (y, p), weights = masks, weights_for(20)
        scores = [
            f1_score(self.pixels(a), self.pixels(b) > 0.5, average="macro", zero_division=np.nan)
            for a, b in zip(y, p, strict=True)
        ]
        metric = sm.DiceScore(3, True, axis=1)
        if is_compiled:
            pytest.importorskip("numba")
            metric.compile()
        assert_close(streamed(metric, y, p, weights), np.average(scores, weights=weights))

    @pytest.mark.parametrize("per_image", [False, True])
    def test_scores_that_sum_to_one_predict_their_best_class(self, per_image):
        y, p = [[[1, 0, 0], [0, 1, 0]]], [[[0.4, 0.3, 0.3], [0.1, 0.8, 0.1]]]
        assert sm.DiceScore(3, per_image)(y, p) == 1
        assert sm.DiceScore(3, per_image, multi_label=True)(y, p) == 0.5
        assert sm.DiceScore(3, per_image, multi_label=False)(y, np.multiply(p, 9)) == 1

    @pytest.mark.parametrize("per_image", [False, True])
    def test_multi_label_leaves_single_entries_out(self, per_image):
        y, p = [[[1, 255], [1, 1]]], [[[0.9, 0.9], [0.1, 0.9]]]
        metric = fed(sm.DiceScore(2, per_image, multi_label=True, ignore_class=255), y, p)
        assert_close(metric.per_class(), [2 / 3, 1])

    def test_logits_must_say_which_activation_follows(self, masks):
        y, p = masks
        with pytest.raises(ValueError, match="from_logits=True"):
            sm.DiceScore(3, axis=1)(y, p - 0.5)
        with pytest.raises(ValueError, match="multi_label=True"):
            sm.DiceScore(3, axis=1, from_logits=True)(y, p - 0.5)

    @pytest.mark.parametrize("row", [[1, 1], [0, 0]])
    def test_masks_that_must_be_one_hot(self, row):
        with pytest.raises(ValueError, match=r"y_true.*multi_label=True"):
            sm.DiceScore(2, multi_label=False)([row], [[0.9, 0.1]])

    def test_multi_label_refuses_class_ids(self):
        with pytest.raises(ValueError, match="a channel for each class"):
            sm.DiceScore(multi_label=True)([0, 1], [[0.9, 0.1], [0.2, 0.8]])


@pytest.mark.parametrize("per_image", [False, True])
class TestChoiceOfClasses:
    @pytest.mark.parametrize(
        ("zero_division", "expected"), [(np.nan, 1 / 3), (0, 2 / 9), (1, 5 / 9)]
    )
    def test_zero_division_scores_an_absent_class(self, per_image, zero_division, expected):
        metric = sm.DiceScore(3, per_image, zero_division=zero_division, ignore_class=255)
        assert metric.result() == 0
        assert_close(metric([[0, 1], [255, 255]], [[0, 0], [2, 2]]), expected)
        assert_close(metric.per_class(), [2 / 3, 0, zero_division])

    def test_zero_division_scores_an_empty_mask(self, per_image):
        assert sm.DiceScore(None, per_image, zero_division=1)([[0, 0]], [[0.1, 0.2]]) == 1

    def test_targets_keep_their_false_positives(self, per_image):
        metric = sm.DiceScore(2, per_image, target_class_ids=[1])
        assert_close(metric([[0, 0, 0, 1]], [[1, 1, 1, 1]]), 0.4)
        assert_close(metric.per_class(), [0, 0.4])

    def test_targets_must_be_classes(self, per_image):
        metric = sm.DiceScore(None, per_image, target_class_ids=[2])
        with pytest.raises(ValueError, match="below the number of classes, 2"):
            metric([[0]], [[[0.9, 0.1]]])
        with pytest.raises(ValueError, match=r"binary mask.*num_classes"):
            metric([[0, 1]], [[0.9, 0.1]])

    def test_sparse_y_pred_reads_ids_that_look_like_rows(self, per_image):
        metric = sm.DiceScore(3, per_image, sparse_y_pred=True)
        assert_close(metric([[0, 1, 0]], [[0, 0, 1]]), (0.5 + 0) / 2)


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


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_softmax_in_half_precision_predicts_its_best_class_in_any_type(dtype):
    p = np.array([[0.4, 0.33, 0.27], [0.31, 0.42, 0.27], [0.29, 0.3, 0.41]])
    p = np.floor(p * 512) / 512  # As bfloat16 holds them, so that no row sums to 1.
    assert abs(p.sum(1) - 1).min() > 1e-3
    assert sm.DiceScore(3)(np.eye(3), p.astype(dtype)) == 1
