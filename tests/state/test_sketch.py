"""The sketch behind the default curves and the quantiles: accuracy, memory and checkpoints."""

import gc
import gzip
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from catalog import assert_close, fed, sigmoid
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve
from sklearn.naive_bayes import GaussianNB

import streammetrics as sm
from streammetrics._formulas.curves import Bins, average_precision, roc_area, roc_error_bound
from streammetrics._formulas.quantiles import quantile
from streammetrics._formulas.sketch import EMPTY_HISTOGRAM, with_rows
from streammetrics._state.sketch import ScoredRows, Sketch, capacity
from streammetrics._state.transaction import atomically

MIB = 1 << 20
# Each takes informative logits, and a uniform number that ascends with the row.
SHAPES = {
    "balanced": lambda z, u: sigmoid(z).astype(np.float32),
    "near 0": lambda z, u: sigmoid(z - 14),
    "near 1": lambda z, u: sigmoid(z + 14),
    "saturated": lambda z, u: sigmoid(30 * z),
    "huge logits": lambda z, u: 1e200 * z,
    "drifting": lambda z, u: sigmoid(z + 6 * u),
    "tiers": lambda z, u: 1000 * (u > 0.5) + sigmoid(z),
    "crowd": lambda z, u: np.where(u < 0.1, 10 * u, 0.3 + 1e-7 * z),
    "heavy tie": lambda z, u: np.where(u < 0.7, sigmoid(z), sigmoid(z[0])).astype(np.float32),
}
OPERATING_POINTS = [
    (sm.PrecisionAtRecall, "precision", "recall", 0.5),
    (sm.RecallAtPrecision, "recall", "precision", 0.6),
    (sm.SensitivityAtSpecificity, "recall", "specificity", 0.99),
    (sm.SpecificityAtSensitivity, "specificity", "recall", 0.9),
]


def problem(rng, shape, rate=0.3):
    y = rng.random(shape) < rate
    return y, rng.normal(1.1 * y)


def streamed(metric, *arrays, size=50_000, reading=False):
    for start in range(0, len(arrays[0]), size):
        metric.update_state(*(x[start : start + size] for x in arrays if x is not None))
        if reading:
            (metric["roc"] if isinstance(metric, sm.MetricCollection) else metric).result()
    return metric


def both_areas(**options):
    return sm.MetricCollection({"roc": sm.AUC(**options), "ap": sm.AveragePrecision(**options)})


def all_curves():
    points = {cls.__name__: cls(target) for cls, _, _, target in OPERATING_POINTS}
    return sm.MetricCollection({"roc": sm.AUC(), "ap": sm.AveragePrecision(), **points})


def in_every_order(y, p, weights, rng):
    """Collections of all curves, each fed the same rows in another way."""
    orders = {
        "shuffled": rng.permutation(len(y)),
        "by score": p.argsort(),
        "by label": y.argsort(kind="stable"),
    }
    for name, order in orders.items():
        arrays = [x[order] for x in (y, p, weights) if x is not None]
        yield name, streamed(all_curves(), *arrays)
    arrays = [x for x in (y, p, weights) if x is not None]
    yield "as given", streamed(all_curves(), *arrays)
    merged = all_curves()
    shards = zip(*(np.array_split(x, 8) for x in arrays), strict=True)
    shards = [fed(all_curves(), *shard) for shard in shards]
    for shard in shards:
        shard.result()
        merged.merge_state([shard])
    yield "merged", merged


class Truth:
    """The exact curve, from scikit-learn."""

    def __init__(self, y, p, weights=None):
        order = p.argsort()  # This only makes scikit-learn's own sorts faster.
        y, p, weights = y[order], p[order], None if weights is None else weights[order]
        fpr, tpr, self.cuts = roc_curve(y, p, sample_weight=weights, drop_intermediate=False)
        rate = np.average(y, weights=weights)
        precision = tpr * rate / (tpr * rate + fpr * (1 - rate)).clip(1e-300)
        self.rates = {"recall": tpr, "specificity": 1 - fpr, "precision": precision}
        self.roc = np.trapezoid(tpr, fpr)
        self.ap = average_precision_score(y, p, sample_weight=weights)
        self.dtype = p.dtype

    def above(self, threshold):
        """The rates of `p > threshold`, compared in the type of `p` as NumPy does."""
        index = np.count_nonzero(self.cuts[1:].astype(self.dtype) > threshold)
        return {name: rate[index] for name, rate in self.rates.items()}

    def check(self, curves, case=""):
        error = abs(curves["roc"].result() - self.roc)
        assert error < 1e-5, case
        assert error - 1e-12 <= curves["roc"].error_bound() < 1e-3, case
        assert abs(curves["ap"].result() - self.ap) < 1e-4, case
        for cls, maximised, constrained, target in OPERATING_POINTS:
            metric = curves[cls.__name__]
            best = self.rates[maximised][self.rates[constrained] >= target].max(initial=0)
            assert abs(metric.result() - best) < 1e-3, (case, cls)
            if best:
                reached = self.above(metric.threshold())
                assert abs(reached[maximised] - metric.result()) < 1e-3, (case, cls)
                assert reached[constrained] > target - 1e-3, (case, cls)


@pytest.mark.parametrize("weighted", [False, True])
def test_exact_up_to_131072_distinct_scores(weighted, rng):
    y, z = problem(rng, 400_000)
    p = np.concatenate([z[:131_072], rng.choice(z[:131_072], len(z) - 131_072)])
    weights = rng.random(len(y)) if weighted else None
    expected = {
        "roc": roc_auc_score(y, p, sample_weight=weights),
        "ap": average_precision_score(y, p, sample_weight=weights),
    }
    for reading in (False, True):
        areas = streamed(both_areas(), y, p, weights, size=7000, reading=reading)
        assert_close(areas.result(), expected, rtol=0, atol=1e-12)
        assert areas["roc"].error_bound() == 0


@pytest.mark.parametrize(
    ("shape", "rate", "weighted"),
    [(shape, 0.3, False) for shape in SHAPES]
    + [("balanced", 0.001, False), ("crowd", 0.001, False)]
    + [("crowd", 0.3, True), ("heavy tie", 0.3, True)],
)
def test_close_on_two_million_rows_in_any_order(shape, rate, weighted, rng):
    y, z = problem(rng, 2_000_000, rate)
    p = SHAPES[shape](z, np.linspace(0, 1, len(y)))
    weights = rng.lognormal(size=len(y)) if weighted else None
    truth = Truth(y, p, weights)
    for order, curves in in_every_order(y, p, weights, rng):
        truth.check(curves, order)


def exact_curve(y, p):
    """The ROC AUC and the precision at each positive from the top down, for scores without ties."""
    negatives, positives = np.sort(p[~y]), np.sort(p[y])[::-1]
    tp, fp = np.arange(1, len(positives) + 1), len(negatives) - negatives.searchsorted(positives)
    return 1 - fp.mean() / len(negatives), tp / (tp + fp)


@pytest.mark.parametrize("separation", [3.5, 4.7])
def test_a_hundred_positives_in_twenty_million_rows(separation, rng):
    y, p = np.zeros(20_000_000, bool), rng.standard_normal(20_000_000)
    y[rng.choice(len(y), 100, replace=False)] = True
    p[y] += separation
    roc, precisions = exact_curve(y, p)
    metric = streamed(sm.AUC(), y, p, size=100_000)
    assert abs(metric.result() - roc) < 1e-5
    (histogram,) = metric.histogram.tables()
    assert abs(average_precision(Bins.of_table(histogram)) - precisions.mean()) < 1e-4
    points = metric.points()
    for found in range(1, 101):
        best = points.precision[points.recall > (found - 0.5) / 100].max()
        assert abs(best - precisions[found - 1 :].max()) < 1e-3


@pytest.mark.parametrize("separation", [2, 3, 4])
@pytest.mark.parametrize("size", [500, 5000])
def test_classes_with_fifty_positives_in_the_smallest_sketch(separation, size, rng):
    """Each column is like one of 1,000 classes on 50,000 rows, but 40 of them stand for all."""
    errors = []
    for _ in range(40):
        y = rng.random(50_000) < 0.001
        p, histogram = rng.normal(separation * y), EMPTY_HISTOGRAM
        for labels, scores in zip(y.reshape(-1, size), p.reshape(-1, size), strict=True):
            histogram = with_rows([histogram], scores, labels, None, capacity(1000))
        bins, (roc, precisions) = Bins.of_table(histogram), exact_curve(y, p)
        found = roc_area(bins, "interpolation"), average_precision(bins)
        errors.append(np.subtract(found, (roc, precisions.mean())))
    assert abs(np.mean(errors, axis=0)).max() < 1e-4
    assert np.abs(errors).max() < 1e-3


def test_a_calibrated_naive_bayes_model(rng):
    x, y = make_classification(
        620_000, 100, n_informative=10, n_redundant=85, weights=[0.9], random_state=4
    )
    model = CalibratedClassifierCV(GaussianNB()).fit(x[:20_000], y[:20_000])
    y, p = y[20_000:], np.concatenate([model.predict_proba(x) for x in np.split(x, 310)[10:]])[:, 1]
    truth = Truth(y, p)
    for order, curves in in_every_order(y, p, None, rng):
        truth.check(curves, order)


@pytest.mark.parametrize("shape", ["balanced", "crowd", "heavy tie"])
def test_close_with_a_result_after_every_batch(shape, rng):
    y, z = problem(rng, 2_000_000)
    p, curves = SHAPES[shape](z, np.linspace(0, 1, len(y))), all_curves()
    for batch in zip(np.split(y, 200), np.split(p, 200), strict=True):
        curves(*batch)
    Truth(y, p).check(curves)


@pytest.mark.parametrize("method", ["minoring", "interpolation", "majoring"])
def test_the_bound_holds_when_all_positives_come_late_inside_one_group(method, rng):
    negatives = rng.random(1_000_000)
    for centre in rng.choice(negatives, 5):
        metric = fed(sm.AUC(summation_method=method), np.zeros(len(negatives)), negatives)
        metric.result()
        metric.update_state(np.ones(9), np.full(9, centre))
        below, not_above = (negatives < centre).mean(), (negatives <= centre).mean()
        exact = {"minoring": below, "interpolation": (below + not_above) / 2, "majoring": not_above}
        assert abs(metric.result() - exact[method]) - 1e-12 <= metric.error_bound() < 1e-4


def test_infinite_scores_rank_first_and_last(rng):
    y, z = problem(rng, 500_000)
    p = np.where(abs(z) > 2, np.sign(z) * np.inf, z)
    for reading in (False, True):
        metric = streamed(sm.AUC(), y, p, reading=reading)
        assert abs(metric.result() - roc_auc_score(y, p.clip(-3, 3))) < 1e-5
        assert metric.error_bound() < 1e-4


def test_negative_weights_take_rows_out_again(rng):
    y, p = problem(rng, 400_000)
    metric = fed(fed(sm.AUC(), y, p), y[:100_000], p[:100_000], -np.ones(100_000))
    assert abs(metric.result() - roc_auc_score(y[100_000:], p[100_000:])) < 1e-5


def test_integer_scores_that_float64_cannot_tell_apart_are_refused():
    assert sm.AUC()([0, 1], np.array([2**53 - 1, 2**53])) == 1
    with pytest.raises(ValueError, match="y_pred"):
        sm.AUC()([0, 1], np.array([2**60, 2**60 + 1]))


def test_the_same_calls_give_the_same_state_and_a_checkpoint_keeps_it(rng):
    y, p = problem(rng, 400_000)
    first, second = (streamed(sm.AUC(), y[:300_000], p[:300_000]) for _ in range(2))
    assert first.state_dict() == second.state_dict()
    resumed = sm.AUC()
    resumed.load_state_dict(first.state_dict())
    rest = y[300_000:], p[300_000:]
    assert fed(resumed, *rest).state_dict() == fed(first, *rest).state_dict()


def test_goes_on_from_a_coarse_histogram_of_format_1(rng):
    # Release 0.1.0 wrote this file, from the rows below. Never regenerate it.
    path = Path(__file__).parents[1] / "format_1_coarse.json.gz"
    saved, rows = json.loads(gzip.decompress(path.read_bytes())), np.arange(20_000)
    old_p = rows * 7919 % 20_011 / 20_011
    old_y = rows * 104_729 % 1009 / 1009 < old_p
    metric = sm.AUC()
    metric.load_state_dict(saved["state"])
    assert_close([metric.result(), metric.error_bound()], [saved["result"], saved["error_bound"]])
    assert_close(
        metric.points().tpr, [(old_p[old_y] > t).mean() for t in metric.points().thresholds]
    )
    y, z = problem(rng, 300_000)
    p = 0.3 + 1e-7 * z
    exact = roc_auc_score(np.append(old_y, y), np.append(old_p, p))
    assert abs(streamed(metric, y, p).result() - exact) <= metric.error_bound() < 1e-3


def test_curves_that_share_only_their_latest_rows_stay_apart(rng):
    (y, p), (old_y, old_p) = problem(rng, 300), problem(rng, 200)
    for size, reading in ((5, False), (200, False), (200, True)):
        earlier = old_y[:size], old_p[:size]
        curves = {
            "a": streamed(sm.AUC(), *earlier, reading=reading),
            "b": streamed(sm.AUC(), earlier[0], -earlier[1], reading=reading),
        }
        expected = {
            name: roc_auc_score(np.append(earlier[0], y), np.append(sign * earlier[1], p))
            for name, sign in (("a", 1), ("b", -1))
        }
        assert_close(sm.MetricCollection(curves)(y, p), expected)


def most_memory_kept(metric, batches, reading=False):
    gc.collect()
    tracemalloc.start()
    try:
        feed = metric if reading else metric.update_state
        return max((feed(*batch), tracemalloc.get_traced_memory()[0])[1] for batch in batches)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("rows", "size", "reading"),
    [
        (5000, 1, False),
        (2_000_000, 4096, False),
        (2_000_000, 500_000, False),
        (400_000, 4096, True),
    ],
)
def test_keeps_at_most_8_mib(rows, size, reading, rng):
    arrays = *problem(rng, rows), rng.random(rows)
    batches = [[x[i : i + size] for x in arrays] for i in range(0, rows, size)]
    assert most_memory_kept(sm.AUC(), batches, reading) <= 8 * MIB


def test_a_thousand_labels(rng):
    y, z = problem(rng, (24_000, 1000), rate=0.1)
    p = sigmoid(z).astype(np.float32)
    areas = both_areas(multi_label=True)
    batches = list(zip(np.split(y, 60), np.split(p, 60), strict=True))
    assert most_memory_kept(areas["roc"], batches) <= 128 * MIB
    assert abs(areas["roc"].result() - roc_auc_score(y, p)) < 1e-4
    assert abs(areas["ap"](y, p) - average_precision_score(y, p)) < 1e-4


def sketch_of(values, weights=None, size=50_000):
    sketch = Sketch("values")
    for start in range(0, len(values), size):
        part = slice(start, start + size)
        sketch.add(ScoredRows(values[part], None, None if weights is None else weights[part]))
    return sketch


def test_a_sketch_of_twenty_single_rows_is_small(rng):
    values = rng.random(20)
    tracemalloc.start()
    try:
        sketches = [sketch_of(values, size=1) for _ in range(500)]
        waiting = tracemalloc.get_traced_memory()[0]
        for sketch in sketches:
            sketch.tables()
        assert max(waiting, tracemalloc.get_traced_memory()[0]) / len(sketches) < 1200
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [3, 1000, 500_000])
def test_rows_that_were_rolled_back_are_gone(size, rng):
    values = rng.random(size)
    sketch = sketch_of(values[:100])
    atomically(lambda: sketch.add(ScoredRows(values + 1, None, None)), is_kept=False)
    sketch.add(ScoredRows(values[:100] + 2, None, None))
    assert_close(sketch.tables()[0].scores, np.sort([*values[:100], *values[:100] + 2]))


def test_padding_and_rows_of_weight_zero_vanish():
    sketch = Sketch("values")
    scores = np.array([[1, np.nan], [2, 5], [np.inf, 5]])
    sketch.add(ScoredRows(scores, scores > 1, np.array([[1.0, 0], [2, 3], [0, 4]])))
    padded = np.pad(sketch.value, [(0, 0), (0, 0), (0, 7)], constant_values=np.nan)
    first, second = Sketch("values").assign(padded).tables()
    assert (first.scores.tolist(), first.weights.tolist()) == ([1, 2], [[1, 0], [0, 2]])
    assert (second.scores.tolist(), second.weights.tolist()) == ([5], [[0], [7]])


@pytest.mark.parametrize(("rows", "size"), [(1, 1), (100, 3), (2000, 1), (2000, 700)])
def test_quantiles_are_numpys_with_weights_as_repeats(rows, size, rng):
    values, repeats = rng.normal(size=rows).round(3), rng.integers(4, size=rows)
    repeats[0] = 1
    q = (np.arange(101) / 100).tolist()
    for weights, repeated in ((None, values), (repeats * 1.0, values.repeat(repeats))):
        (histogram,) = sketch_of(values, weights, size).tables()
        assert_close(
            quantile(histogram, q), np.quantile(repeated, q, method="averaged_inverted_cdf")
        )
        assert_close(quantile(histogram, 0.5), np.median(repeated))


def test_a_median_does_not_depend_on_the_scale_of_the_weights():
    for rows in (6, 10, 1000, 100_000):
        (histogram,) = sketch_of(np.arange(float(rows)), np.full(rows, 0.1)).tables()
        assert quantile(histogram, 0.5) == (rows - 1) / 2


def test_no_weight_has_no_quantile():
    assert np.isnan(quantile(sketch_of(np.ones(3), np.zeros(3)).tables()[0], 0.5))


@pytest.mark.parametrize("shape", ["huge logits", "drifting", "tiers", "crowd", "heavy tie"])
def test_quantiles_of_two_million_values_are_close_in_rank(shape, rng):
    values = SHAPES[shape](rng.normal(size=2_000_000), np.linspace(0, 1, 2_000_000))
    ascending, q = np.sort(values), np.linspace(0, 1, 1001)
    for order in (values, ascending):
        found = quantile(sketch_of(order).tables()[0], q.tolist())
        assert (found[0], found[-1]) == (ascending[0], ascending[-1])
        assert (ascending.searchsorted(found, "left") / len(values) < q + 1e-4).all()
        assert (ascending.searchsorted(found, "right") / len(values) > q - 1e-4).all()


@pytest.mark.parametrize("seed", range(30))
def test_a_small_histogram_keeps_its_weight_order_and_bound(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(6000) < rng.choice([0.02, 0.5])
    p = rng.normal(y).round(rng.choice([1, 2, 9])).astype(rng.choice(["float32", "float64"]))
    p[rng.random(len(p)) < 0.2] = rng.choice([p[0], np.inf, -np.inf, np.finfo(p.dtype).max])
    weights = rng.integers(4, size=len(y)) ** 3.0 if seed % 2 else None
    histogram, most = EMPTY_HISTOGRAM, rng.choice([16, 100, 2000])
    for part in np.split(np.arange(len(y)), np.sort(rng.integers(len(y), size=8))):
        some = None if weights is None else weights[part]
        histogram = with_rows([histogram], p[part], y[part], some, most)
        assert histogram.size <= most
        assert (histogram.scores[:-1] < histogram.scores[1:]).all()
    assert_close(histogram.weights.sum(axis=1), np.bincount(y, weights))
    bins, ranks = Bins.of_table(histogram), np.unique(p, return_inverse=True)[1]
    error = abs(roc_area(bins, "interpolation") - roc_auc_score(y, ranks, sample_weight=weights))
    assert error <= roc_error_bound(bins, "interpolation") + 1e-12
