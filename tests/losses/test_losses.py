"""Reductions, and the losses that scikit-learn lacks, against their definitions."""

import itertools
import math

import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_close, assert_right, data, each, softmax

import streammetrics as sm
from streammetrics import losses

Y, P, WEIGHTS = [[0, 0], [0, 0], [0, 0]], [[1, 3], [2, 2], [0, 6]], [1, 0.5, 2]


@pytest.mark.parametrize(
    ("reduction", "expected"),
    [
        (None, [2, 1, 6]),
        ("none", [2, 1, 6]),
        ("sum", 9),
        ("sum_over_batch_size", 3),
        ("mean", 3),
        ("auto", 3),
        ("mean_with_sample_weight", 9 / 3.5),
    ],
)
def test_reductions(reduction, expected):
    assert_close(losses.MeanAbsoluteError(reduction)(Y, P, WEIGHTS), expected)


@each(LOSSES)
def test_reductions_agree_with_the_loss_per_sample(case, rng):
    y, p = case.data()
    weights = rng.random(len(y))
    each_sample = case.make(reduction=None)(y, p, weights)
    assert_close(case.make(reduction="sum")(y, p, weights), each_sample.sum())
    assert_close(case.make()(y, p, weights), each_sample.mean())


@each([case for case in LOSSES if case.cls not in (losses.Circle, losses.Dice, losses.Tversky)])
def test_a_loss_in_a_collection_is_its_mean_per_sample(case, rng):
    y, p = case.data()
    weights = rng.random(len(y))
    collection = sm.MetricCollection({"loss": case.make(reduction="sum")})
    collection.update_state(y[:5], p[:5], weights[:5])
    expected = case.make(reduction="mean_with_sample_weight")(y, p, weights)
    assert_close(collection(y[5:], p[5:], weights[5:])["loss"], expected)


@each([case for case in LOSSES if case.cls is not losses.Dice and case.cls is not losses.Tversky])
def test_an_empty_batch_has_no_loss(case):
    assert case.make()(*(x[:0] for x in case.data())) == 0


@pytest.mark.parametrize(
    ("function", "definition"),
    [
        (losses.huber, lambda y, p: np.where(abs(p - y) < 1, (p - y) ** 2 / 2, abs(p - y) - 0.5)),
        (losses.log_cosh, lambda y, p: np.log(np.cosh(p - y))),
        (losses.poisson, lambda y, p: p - y * np.log(p + 1e-7)),
        (losses.hinge, lambda y, p: np.maximum(0, 1 - y * p / 9)),
        (losses.squared_hinge, lambda y, p: np.maximum(0, 1 - y * p / 9) ** 2),
    ],
)
def test_functions_average_the_last_axis(function, definition):
    y, p = data("vectors")
    scale = 9 if "hinge" in function.__name__ else 1
    assert_close(function(y, p / scale), definition(y, p).mean(-1))
    assert_close(function(y[0], p[0] / scale), definition(y, p)[0].mean())


def test_cosine_similarity():
    y, p = data("vectors")
    expected = (y * p).sum(-1) / np.linalg.norm(y, axis=-1) / np.linalg.norm(p, axis=-1)
    assert_close(losses.cosine_similarity(y, p), -expected)
    assert_close(sm.CosineSimilarity(axis=0)(y.T, p.T), expected.mean())
    assert losses.cosine_similarity([0, 0], [1, 2]) == 0


def test_kl_divergence():
    y, p = data("sparse", seed=1)[1], data("sparse")[1]
    assert_close(losses.kl_divergence(y, p), (y * np.log(y / p)).sum(-1))


def test_a_class_axis_may_be_anywhere():
    y, p = data("sequences")
    expected = -np.log(np.take_along_axis(p, y[..., None], -1)[..., 0])
    found = losses.sparse_categorical_crossentropy(y, p.swapaxes(1, 2), axis=1)
    assert_close(found, expected, 1e-6)


def test_a_class_masked_with_minus_infinity_adds_nothing():
    logits = [[0, 0, -math.inf]]
    assert_close(losses.categorical_crossentropy([[1, 0, 0]], logits, True), [math.log(2)])
    assert_close(losses.sparse_categorical_crossentropy([0], logits, True), [math.log(2)])


def test_log_cosh_keeps_its_digits_at_both_ends():
    found = losses.log_cosh(np.zeros((2, 1), np.float32), np.float32([[2**-20], [2**20]]))
    assert_close(found, [2**-41, 2**20 - math.log(2)], 1e-6, atol=0)


def test_dice_and_tversky_over_an_axis():
    y, p = data("multi_label")
    both, extra, missed = (y * p).sum(1), ((1 - y) * p).sum(1), (y * (1 - p)).sum(1)
    assert_close(losses.dice(y, p, axis=1), 1 - 2 * both / (y + p).sum(1), 1e-6)
    expected = 1 - both / (both + 0.3 * extra + 0.7 * missed)
    assert_close(losses.tversky(y, p, 0.3, 0.7, axis=1), expected, 1e-6)


def test_ctc_sums_every_path_that_spells_the_label(rng):
    logits = rng.normal(size=(4, 5, 3))
    labels = [[1, 2, 0], [1, 1, 0], [2, 1, 2], [0, 0, 0]]
    expected = np.zeros(4)
    for path in itertools.product(range(3), repeat=5):
        spelt = [symbol for symbol, _ in itertools.groupby(path) if symbol]
        matches = [spelt == [symbol for symbol in label if symbol] for label in labels]
        expected += matches * softmax(logits)[:, range(5), path].prod(-1)
    assert_close(losses.ctc(labels, logits), -np.log(expected))


def test_circle_follows_the_paper(rng):
    labels, embeddings = np.array([0, 0, 1, 1, 1]), rng.normal(size=(5, 3))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    expected = []
    for anchor, similarity in enumerate(embeddings @ embeddings.T):
        same = similarity[(labels == labels[anchor]) & (np.arange(5) != anchor)]
        other = similarity[labels != labels[anchor]]
        pull = np.exp(-2 * np.maximum(1.4 - same, 0) * (same - 0.6)).sum()
        push = np.exp(2 * np.maximum(other + 0.4, 0) * (other - 0.4)).sum()
        expected.append(np.log1p(pull * push))
    assert_close(losses.circle(labels, embeddings, gamma=2, margin=0.4), expected)


def test_dtype_sets_the_type_of_the_result():
    assert losses.Huber(dtype="float32")(Y, P).dtype == np.float32
    assert losses.Huber()(np.float32(Y), np.float32(P)).dtype == np.float64


@each([case for case in LOSSES if case.cls in (losses.Dice, losses.Tversky)])
def test_overlap_losses_take_values_between_zero_and_one(case):
    y, p = case.data()
    with pytest.raises(ValueError, match=rf"^{case.cls.__name__} .*y_pred.*\[0, 1\]"):
        case.make()(y, 5 * p - 2)
    with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*y_true.*255"):
        case.make()(255 * y, p)


@pytest.mark.parametrize("loss", [losses.Dice(), losses.dice, losses.tversky])
def test_overlap_of_logits_is_refused(loss):
    with pytest.raises(ValueError, match="y_pred"):
        loss([[1, 0]], [[3, -2]])


class TestCTCLimits:
    def test_a_label_too_long_for_its_frames_is_infinitely_unlikely(self):
        found = losses.ctc([[1, 1], [1, 2]], np.zeros((2, 2, 3)))
        assert_close(found, [math.inf, 2 * math.log(3)])
        assert losses.CTC()([[1, 1]], np.zeros((1, 2, 3))) == math.inf

    def test_unless_its_weight_is_zero(self):
        found = losses.CTC("sum")([[1, 1], [1, 2]], np.zeros((2, 2, 3)), [0, 1])
        assert_close(found, 2 * math.log(3))

    def test_a_class_masked_with_minus_infinity_adds_nothing(self):
        logits = np.tile([0, 0, -math.inf], (1, 2, 1))
        assert_close(losses.ctc([[1]], logits), [-math.log(3 / 4)])

    @pytest.mark.parametrize("labels", [[0, 1, 2], [1, 0, 2]])
    def test_a_blank_before_a_label_is_refused(self, labels):
        with pytest.raises(ValueError, match=r"^CTC .*y_true.*blank"):
            losses.CTC()([labels], np.zeros((1, 5, 3)))


@each(
    [
        x
        for x in LOSSES + METRICS
        if x.cls.__name__.startswith("Binary")
        and x.takes("label_smoothing")
        and not x.has("class_weight")
    ]
)
def test_binary_crossentropies_take_noisy_labels(case):
    y, p = case.data()
    noisy = y + np.where(y, 0.5, -0.5) * (np.arange(y.size).reshape(y.shape) % 3) / 2
    if not case.takes("gamma"):
        assert_right(case.make()(noisy, p), case.expected(noisy, p))
    assert np.isfinite(case.make()(noisy, p))
    for bad in (-0.6, 1.6):
        with pytest.raises(ValueError, match="y_true"):
            case.make()(np.full(y.shape, bad), p)
