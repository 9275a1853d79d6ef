"""Ranking metrics, against keras-rs and scikit-learn, and by brute force where scores are tied."""

import itertools
import math
import tracemalloc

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

    @pytest.mark.parametrize("k", [None, 2])
    def test_of_items_with_weights_of_their_own(self, cls, k, rng):
        y, p = padded_lists(12, 4)[0], rng.integers(2, size=(12, 4))
        weights, orders = rng.random(y.shape), list(itertools.permutations(range(4)))
        untied = (p[:, None] + np.array(orders) / 8).reshape(-1, 4)
        expected = cls(k)(y.repeat(24, 0), untied, weights.repeat(24, 0))
        assert_right(cls(k)(y, p, weights), expected)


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
        ([4], P, r"y_true.*0 to 3.*\(4\)"),
        ([1.5], P, r"y_true.*whole.*\(1.5\)"),
        ([1, 0], [[0.3], [0.6]], "y_true.*ByQuery"),
        ([[1, 0]], P, r"\(1, 2\).*\(1, 4\)"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(cls, y, p, message):
    metric = cls(2)
    with pytest.raises(ValueError, match=f"^{cls.__name__} .*{message}"):
        metric.update_state(y, p)
    assert metric.state_dict() == cls(2).state_dict()


@each_class
@pytest.mark.parametrize("k", [0, -1, 1.5, [], [1, 0], [2, 2]])
def test_k_must_be_a_positive_integer(cls, k):
    with pytest.raises(ValueError, match="k must be"):
        cls(k)


def on_numpy(metric, *batch):
    return metric(*batch)


def compiled(metric, *batch):
    pytest.importorskip("numba")
    return metric.compile()(*batch)


def under_jit(metric, *batch):
    step = pytest.importorskip("jax").jit(metric.stateless_update_state)
    return metric.stateless_result(step(metric.stateless_reset_state(), *map(np.asarray, batch)))


each_route = pytest.mark.parametrize("route", [on_numpy, compiled, under_jit])


def all_metrics(k):
    """One collection compiles faster than its seven members would."""
    return sm.MetricCollection({cls.__name__: cls(k) for cls in RANKING})


def all_expected(k, y, p, weights=None):
    cases = {cls.__name__: case_of(cls, "lists", k=k) for cls in RANKING}
    return {name: case.expected(y, p, sample_weight=weights) for name, case in cases.items()}


@each_route
class TestWhatWasRanked:
    def test_an_item_at_minus_infinity_is_relevant_but_not_retrieved(self, route):
        y, p = [[1, 0, 0, 1]], [[3, 2, 1, -math.inf]]
        expected = {
            "NDCG": 1 / (1 + 1 / math.log2(3)),
            "DCG": 1,
            "MeanReciprocalRank": 1,
            "MeanAveragePrecision": 0.5,
            "PrecisionAtK": 1 / 3,
            "RecallAtK": 0.5,
            "HitRate": 1,
        }
        assert_right(route(all_metrics(10), y, p), expected)

    @pytest.mark.parametrize("has_ids", [False, True])
    def test_minus_infinity_beside_padding_at_several_cutoffs(self, route, has_ids, rng):
        y, p = padded_lists(width=18)
        p = np.where(rng.random(p.shape) < rng.random((48, 1)) + 0.2, -np.inf, p)
        y = rng.integers(18, size=48) if has_ids else y
        assert_right(route(all_metrics([5, 1]), y, p), all_expected([5, 1], y, p))

    def test_a_list_may_hold_one_item(self, route):
        expected = {cls.__name__: 0.5 for cls in RANKING}
        assert_right(route(all_metrics(None), [[1], [0]], [[0.3], [0.6]]), expected)

    def test_items_may_have_weights_of_their_own(self, route):
        y, p = [[1, 0, 1], [0, 1, 0]], [[3.0, 2, 1], [3, 2, 1]]
        weights, second = [[1.0, 1, 9], [7, 2, 7]], 1 / math.log2(3)
        assert_close(route(sm.NDCG(2), y[:1], p[:1], weights[:1]), 1 / (9 + second), 1e-6)
        # The first list weighs the mean of 1 and 9, and the second weighs 2.
        expected = {
            "NDCG": (5 / (9 + second) + 2 * second) / 7,
            "DCG": (1 + 2 * second) / 7,
            "MeanReciprocalRank": (5 + 2 / 2) / 7,
            "MeanAveragePrecision": (5 / 10 + 2 / 2) / 7,
            "PrecisionAtK": 0.5,
            "RecallAtK": (5 / 2 + 2) / 7,
            "HitRate": 1,
        }
        assert_right(route(all_metrics(2), y, p, weights), expected)

    def test_large_integer_scores_are_told_apart(self, route):
        p = np.array([[0, 30, -5], [30, 30, 0]], np.int32) + 1_700_000_000
        assert_right(route(sm.HitRate(1), [1, 0], p), 0.75)


@each_class
class TestItemWeights:
    @pytest.mark.parametrize("k", [None, 3])
    def test_equal_keras_rs(self, cls, k, rng):
        theirs = getattr(pytest.importorskip("keras_rs").metrics, cls.__name__, None)
        y, p = padded_lists()
        weights = (rng.integers(4, size=y.shape) * rng.random(y.shape)).astype(np.float32)
        kept = (y * weights > 0).any(-1)
        y, p, weights = y[kept], p[kept].astype(np.float32), weights[kept]
        if cls is sm.HitRate:  # keras-rs has none, but at the first place it is the precision.
            theirs, k = pytest.importorskip("keras_rs").metrics.PrecisionAtK, 1
        assert_close(cls(k)(y, p, weights), float(theirs(k)(y, p, sample_weight=weights)), 1e-5)

    def test_that_are_equal_within_a_list_are_its_weight(self, cls):
        (y, p), weights = padded_lists(), weights_for(48) * np.resize([1, 1, 1, -0.5], 48)
        expected = case_of(cls, "lists", k=3).expected(y, p, sample_weight=weights)
        assert_right(cls(3)(y, p, weights[:, None].repeat(6, 1)), expected)

    def test_beside_positions_are_those_of_the_relevant_items(self, cls, rng):
        (y, p), weights = data("sparse", 48, width=5), rng.random((48, 5))
        own = weights[np.arange(48), y]
        expected = case_of(cls, "sparse", k=3).expected(y, p, sample_weight=own)
        assert_right(cls(3)(y, p, weights), expected)


class TestLinearGain:
    @each_k
    def test_equals_scikit_learn(self, k):
        (y, p), weights = data("lists", 200, width=40), weights_for(200)
        for cls, theirs in (sm.DCG, sk.dcg_score), (sm.NDCG, sk.ndcg_score):
            expected = theirs(y * 70.5, p.round(), k=k, sample_weight=weights)
            assert_close(cls(k, gain="linear")(y * 70.5, p.round(), weights), expected)

    @each_route
    def test_on_each_route(self, route):
        assert_right(route(sm.DCG(gain="linear"), Y, P), 2 / math.log2(3) + 1 / math.log2(5))

    def test_is_the_advice_for_a_large_relevance(self):
        with pytest.raises(ValueError, match='gain="linear"'):
            sm.NDCG()([[101, 0]], [[1, 2]])
        with pytest.raises(ValueError, match="at most 1e30"):
            sm.NDCG(gain="linear")([[math.inf, 0]], [[1, 2]])


@each_class
class TestListOfK:
    @pytest.mark.parametrize("k", [[3], [9, 1, 3]])
    def test_gives_a_result_for_each(self, cls, k):
        (y, p), weights = padded_lists(), weights_for(48)
        assert_right(
            cls(k)(y, p, weights), case_of(cls, "lists", k=k).expected(y, p, sample_weight=weights)
        )
        assert_close(cls(k)(y, p.round()), np.array([cls(each)(y, p.round()) for each in k]))

    def test_names_its_scalars(self, cls):
        both = fed(sm.MetricCollection({"at": cls([3, 1])}), Y, P)
        assert_close(both.scalars(["a", "b"]), {"at_3": cls(3)(Y, P), "at_1": cls(1)(Y, P)})

    def test_survives_a_config_a_checkpoint_and_a_merge(self, cls):
        (y, p), first = padded_lists(), cls([1, 3], zero_division=math.nan)
        assert first.result().tolist() == [0, 0]
        twin = cls.from_config(first.get_config())
        twin.load_state_dict(fed(first, y[:20], p[:20]).state_dict())
        twin.merge_state([fed(first.clone(), y[20:], p[20:])])
        case = case_of(cls, "lists", k=[1, 3], zero_division=math.nan)
        assert_right(twin.result(), case.expected(y, p))


@each_class
def test_whole_long_lists_need_under_32_mib(cls, rng):
    y, p = rng.integers(3, size=(16, 100_000)), rng.random((16, 100_000), np.float32)
    metric = cls()
    tracemalloc.start()
    try:
        metric.update_state(y, p)
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


@each_class
def test_a_block_that_is_scored_in_pieces(cls, rng):
    y, p = rng.integers(-1, 3, size=(700, 200)), rng.random((700, 200))
    expected = case_of(cls, "lists").expected(y, p, sample_weight=weights_for(700))
    assert_right(cls()(y, p, weights_for(700)), expected)


def as_tensors(rows):
    return [pytest.importorskip("torch").tensor(row) for row in rows]


class TestUnequalLists:
    @pytest.fixture
    def lists(self, rng):
        """Padded labels and scores, and a function that cuts the padding off again."""
        lengths = np.append(rng.integers(1, 7, 46), [0, 6])
        y, p = data("lists", 48, width=6)
        y = np.where(np.arange(6) < lengths[:, None], y, -1)
        return y, p - 9, lambda x: [row[:n] for row, n in zip(x, lengths, strict=True)]

    @pytest.mark.parametrize(
        "form",
        [lambda rows: [x.tolist() for x in rows], list, as_tensors],
        ids=["lists", "arrays", "tensors"],
    )
    def test_alone_and_in_a_collection(self, lists, form):
        (y, p, cut), weights = lists, weights_for(48)
        batch, expected = (form(cut(y)), form(cut(p)), weights), all_expected(3, y, p, weights)
        assert_right(all_metrics(3)(*batch), expected)
        assert_right({cls.__name__: cls(3)(*batch) for cls in RANKING}, expected)

    def test_after_compile(self, lists):
        y, p, cut = lists
        assert_right(compiled(all_metrics(3), cut(y), cut(p)), all_expected(3, y, p))

    @pytest.mark.parametrize("dtype", [bool, np.uint8])
    def test_with_labels_that_have_no_sign(self, lists, dtype):
        y, p, cut = lists
        found = all_metrics(3)(cut((y > 0).astype(dtype)), cut(p))
        assert_right(found, all_expected(3, y.clip(-1, 1), p))

    def test_with_a_weight_for_each_item(self):
        found = sm.NDCG(2)([[1, 0, 1], [1]], [[3, 2, 1], [1]], [[1, 1, 9], [2]])
        assert_close(found, (5 / (9 + 1 / math.log2(3)) + 2) / 7)

    def test_with_the_position_of_the_relevant_item(self):
        assert sm.MeanReciprocalRank()([0, 0], [[-3, -1, -5], [-2]]) == 0.75

    def test_whose_labels_and_scores_differ_in_length_are_refused(self):
        metric = sm.NDCG()
        with pytest.raises(ValueError, match=r"^NDCG "):
            metric.update_state([[1, 0], [1]], [[0.1], [0.2, 0.3]])
        assert metric.state_dict() == sm.NDCG().state_dict()


@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("k", [10, 30])
def test_one_compiled_loop_serves_lists_of_many_lengths(k, has_ids, rng):
    kernel = pytest.importorskip("streammetrics._backends.loops.kernel")
    collection, counts = all_metrics(k).compile(), set()
    for length in 18, 21, 25:
        y = rng.integers(length, size=4) if has_ids else rng.integers(3, size=(4, length))
        p = rng.random((4, length))
        collection.reset_state()
        assert_right(collection(y, p), all_expected(k, y, p))
        counts.add(len(kernel._kernels))
    assert len(counts) == 1
