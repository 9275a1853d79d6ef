"""Ranking metrics, against keras-rs and scikit-learn, and by brute force where scores are tied."""

import itertools
import math

import numpy as np
import pytest
from catalog import RANKING, assert_close, assert_right, case_of, data, fed, weights_for
from sklearn import metrics as sk

import streammetrics as sm

each_class = pytest.mark.parametrize("cls", RANKING)
each_k = pytest.mark.parametrize("k", [None, 1, 3, 9])
# The ranking puts the labels in the order 0, 2, 0, 1.
Y, P = [[2, 0, 1, 0]], [[0.7, 0.9, 0.1, 0.4]]


@pytest.mark.parametrize(
    ("cls", "k", "expected"),
    [
        (sm.DCG, None, 3 / math.log2(3) + 1 / math.log2(5)),
        (sm.NDCG, 2, 3 / math.log2(3) / (3 + 1 / math.log2(3))),
        (sm.MeanReciprocalRank, None, 1 / 2),
        (sm.MeanReciprocalRank, 1, 0),
        (sm.MeanAveragePrecision, None, (1 / 2 + 2 / 4) / 2),
        (sm.MeanAveragePrecision, 3, 1 / 2 / 2),
        (sm.PrecisionAtK, 3, 1 / 3),
        (sm.PrecisionAtK, 9, 2 / 4),
        (sm.RecallAtK, 3, 1 / 2),
        (sm.HitRate, 1, 0),
        (sm.HitRate, 2, 1),
    ],
)
def test_worked_examples(cls, k, expected):
    assert_close(cls(k)(Y, P), expected)
    assert_close(cls(k)(Y[0], P[0]), expected)


def padded_lists(rows=48, width=6):
    y, p = data("lists", rows, width=width)
    y[np.random.default_rng(1).random(y.shape) < 0.25] = -1
    y[3] = -1
    return y, p


@pytest.mark.parametrize("cls", [cls for cls in RANKING if cls is not sm.HitRate])
@pytest.mark.parametrize("k", [None, 3])
def test_equals_keras_rs(cls, k):
    theirs = getattr(pytest.importorskip("keras_rs").metrics, cls.__name__)
    case, (y, p) = case_of(cls, "lists", k=k), padded_lists()
    # keras-rs gives a list with nothing relevant its batch's mean weight, whatever its own.
    for weights in (None, (weights_for(48) * (y > 0).any(-1)).astype(np.float32)):
        expected = float(theirs(k)(y, p.astype(np.float32), sample_weight=weights))
        assert_close(case.expected(y, p, sample_weight=weights), expected, 1e-5)
        assert_close(case.make()(y, p, weights), expected, 1e-5)


@each_k
def test_gains_with_ties_equal_scikit_learn(k):
    (y, p), weights = data("lists", 200, width=40), weights_for(200)
    for cls, theirs in (sm.DCG, sk.dcg_score), (sm.NDCG, sk.ndcg_score):
        expected = theirs(2.0**y - 1, p.round(), k=k, sample_weight=weights)
        assert_close(cls(k)(y, p.round(), weights), expected)


@each_k
def test_the_hit_rate_of_ids_is_top_k_accuracy(k):
    y, p = data("sparse", 200, width=10)
    assert_close(sm.HitRate(k)(y, p), sk.top_k_accuracy_score(y, p, k=k) if k else 1)


@each_class
class TestTies:
    def over_all_orders(self, case, y, p, weights):
        orders = list(itertools.permutations(range(p.shape[1])))
        y, p = (x[:, orders].reshape(-1, p.shape[1]) for x in (y, p))
        return case.expected(y, p, sample_weight=weights.repeat(len(orders)))

    @pytest.mark.both_routes
    @each_k
    def test_earn_their_expectation(self, cls, k, rng):
        case, (y, _), weights = case_of(cls, "lists", k=k), padded_lists(), weights_for(48)
        p = rng.integers(3, size=y.shape).astype(float)
        assert_right(case.make()(y, p, weights), self.over_all_orders(case, y, p, weights))

    @each_k
    def test_with_the_one_relevant_item(self, cls, k, rng):
        case, weights = case_of(cls, "sparse", k=k), weights_for(48)
        ids, p = rng.integers(5, size=48), rng.integers(3, size=(48, 5))
        expected = self.over_all_orders(case, np.eye(5)[ids], p, weights)
        assert_right(case.make()(ids, p, weights), expected)

    @pytest.mark.parametrize("width", [5, 2000])
    def test_give_a_constant_model_the_score_of_chance(self, cls, width):
        case, falling = case_of(cls, "sparse", k=3), -np.arange(width, dtype=float)
        expected = case.expected(np.arange(width), np.tile(falling, (width, 1)))
        for y in (np.zeros(2, int), np.eye(1, width).repeat(2, 0)):
            assert_right(case.make()(y, np.ones((2, width))), expected)

    def test_at_minus_infinity_are_not_ties_with_padding(self, cls):
        case, y = case_of(cls, "lists", k=2), np.array([[-1, 0, 1, -1, 0]])
        p = np.array([[9, 1, 0, 0, 0]])
        expected = self.over_all_orders(case, y, p, np.ones(1))
        assert_right(case.make()(y, np.where(p == 0, -np.inf, p)), expected)


@each_class
class TestPadding:
    @each_k
    def test_of_every_form_is_the_same(self, cls, k):
        case, (y, p) = case_of(cls, "lists", k=k), padded_lists()
        is_padding, expected = y < 0, case.expected(y, p)
        labels, scores = np.where(is_padding, 3, y), np.where(is_padding, np.nan, p)
        assert_right(case.make()(y, np.where(is_padding, 99, p)), expected)
        assert_right(case.make()(y, scores), expected)
        assert_right(case.make()(labels, scores, ~is_padding), expected)
        assert_right(case.make()(labels, np.ma.masked_invalid(scores)), expected)
        assert_right(case.make()(np.ma.masked_array(labels, is_padding), p), expected)
        assert_right(case.make(ignore_class=255)(np.where(is_padding, 255, y), p), expected)

    def test_may_differ_between_batches(self, cls):
        case, (y, p) = case_of(cls, "lists", k=3), padded_lists()
        y[:20, 4:] = -1
        metric = fed(case.make(), y[:20, :4], p[:20, :4])
        assert_right(metric(y[20:], p[20:]), case.expected(y, p))


@each_class
def test_a_list_with_nothing_relevant_scores_zero_or_stays_out(cls):
    y, p = [*Y, [0, 0, 0, 0]], P * 2
    alone = case_of(cls, "lists", k=2).expected(np.array(Y), np.array(P))
    assert_right(cls(2)(y, p), alone / 2)
    assert_right(cls(2, zero_division=math.nan)(y, p), alone)


@each_class
def test_a_row_of_100000_items(cls, rng):
    case, p = case_of(cls, "lists", k=10), rng.normal(size=(3, 100_000))
    y = (p > 3.5) * rng.integers(3, size=p.shape)
    assert_right(case.make()(y, p), case.expected(y, p))


@each_class
@pytest.mark.parametrize(
    ("y", "p", "message"),
    [
        (Y, [[0.7, math.nan, 0.1, 0.4]], "y_pred.*NaN"),
        ([[2, math.nan, 1, 0]], P, "y_true"),
        ([4], P, "y_true"),
        ([[1, 0]], P, r"\(1, 2\).*\(1, 4\)"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(cls, y, p, message):
    metric = cls(2)
    with pytest.raises(ValueError, match=f"^{cls.__name__} .*{message}"):
        metric.update_state(y, p)
    assert metric.state_dict() == cls(2).state_dict()


@each_class
@pytest.mark.parametrize("k", [0, -1, 1.5])
def test_k_must_be_a_positive_integer(cls, k):
    with pytest.raises(ValueError, match="k must be"):
        cls(k)
