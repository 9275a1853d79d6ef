"""Identities that hold for any input, ties and extremes included."""

import numpy as np
import pytest
from catalog import assert_close, fed, sigmoid
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import average_precision_score, roc_auc_score

import streammetrics as sm
from streammetrics import losses

FINITE = st.floats(allow_nan=False, allow_infinity=False)
PROBABILITY = st.floats(0, 1, width=32) | st.sampled_from([0.25, 0.5, 0.75])


@st.composite
def binary(draw, scores=PROBABILITY):
    """Labels of both classes, scores and positive weights."""
    rows = draw(st.integers(2, 30))
    y = draw(arrays(int, rows, elements=st.integers(0, 1)))
    y[:2] = 0, 1
    weights = draw(arrays(float, rows, elements=st.sampled_from([0.5, 1, 3])))
    return y, draw(arrays(float, rows, elements=scores)), weights


@st.composite
def tied_rows(draw):
    """Class ids and small whole logits, repeated so that both memory orders are reached."""
    rows, classes = draw(st.integers(1, 8)), draw(st.integers(3, 40))
    y = draw(arrays(int, rows, elements=st.integers(0, classes - 1)))
    logits = draw(arrays(np.float32, (rows, classes), elements=st.integers(-2, 2)))
    repeats = draw(st.sampled_from([1, 300]))
    return np.tile(y, repeats), np.tile(logits, (repeats, 1))


@given(binary(FINITE))
def test_curves_are_exact_for_any_real_scores(batch):
    y, p, weights = batch
    ranks = np.unique(p, return_inverse=True)[1]
    assert_close(sm.AUC()(*batch), roc_auc_score(y, ranks, sample_weight=weights))
    expected = average_precision_score(y, ranks, sample_weight=weights)
    assert_close(sm.AveragePrecision()(*batch), expected)


@given(binary(), st.integers(2, 50))
def test_error_bound_holds_on_a_grid(batch, num_thresholds):
    y, p, weights = batch
    metric = fed(sm.AUC(num_thresholds), *batch)
    exact = roc_auc_score(y, p, sample_weight=weights)
    assert abs(metric.result() - exact) <= metric.error_bound() + 1e-12


@given(binary(), st.lists(PROBABILITY, min_size=2, max_size=60), st.sampled_from([1, 200]))
def test_counts_follow_their_definition_at_any_thresholds(batch, thresholds, repeats):
    y, p, weights = (np.tile(x, repeats) for x in batch)
    expected = [weights[(y == 1) & (p > threshold)].sum() for threshold in thresholds]
    assert_close(sm.TruePositives(thresholds)(y, p, weights), expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("steps", [10, 199, 1000, 65535])
def test_an_even_grid_is_exact_on_and_beside_its_thresholds(dtype, steps):
    cuts = (np.arange(1, steps) / steps).astype(dtype)
    p = np.tile(np.concatenate([cuts, np.nextafter(cuts, 1), np.nextafter(cuts, 0), [0, 1]]), 10)
    p = np.sort(p.astype(dtype))
    found = fed(sm.AUC(steps + 1), np.ones(len(p), int), p).true_positives
    assert_close(found[1:-1], len(p) - p.searchsorted(cuts, "right"))


@given(binary(st.floats(-15, 15).filter(lambda x: abs(x) > 1e-9)))
def test_logits_equal_their_probabilities(batch):
    y, logits, weights = batch
    for cls in (sm.BinaryAccuracy, sm.Precision, sm.F1Score, sm.BinaryCrossentropy, sm.BrierScore):
        found = cls(from_logits=True)(y, logits, weights)
        assert_close(found, cls()(y, sigmoid(logits), weights), 1e-6)


@given(tied_rows(), st.integers(1, 2))
def test_top_k_is_a_stable_sort(batch, k):
    y, logits = batch
    top = np.argsort(-logits, kind="stable")[:, :k]
    expected = (top == y[:, None]).any(1).mean()
    one_hot = np.eye(logits.shape[1])[y]
    assert_close(sm.SparseTopKCategoricalAccuracy(k)(y, logits), expected)
    assert_close(sm.TopKCategoricalAccuracy(k)(one_hot, logits), expected)
    assert_close(sm.SparseTopKCategoricalAccuracy(k, from_sorted_ids=True)(y, top), expected)
    assert_close(sm.Recall(top_k=k)(one_hot, logits), expected)
    assert_close(sm.SparseCategoricalAccuracy()(y, logits), (top[:, 0] == y).mean())


@given(tied_rows(), st.sampled_from([1, 10, 300]))
def test_cross_entropies_agree_with_log_sum_exp(batch, scale):
    y, logits = batch[0], batch[1] * scale
    one_hot = np.eye(logits.shape[1], dtype=np.float32)[y]
    margins = logits.astype(float) - logits[np.arange(len(y)), y][:, None]
    expected = np.logaddexp.reduce(margins, axis=1)
    for found in (
        losses.sparse_categorical_crossentropy(y, logits, True),
        losses.categorical_crossentropy(one_hot, logits, True),
        losses.categorical_focal_crossentropy(one_hot, logits, 1.0, 0.0, True),
        losses.sparse_categorical_focal_crossentropy(y, logits, 1.0, 0.0, True),
    ):
        assert_close(found, expected, 1e-6, atol=1e-30)


@given(binary())
def test_special_cases_of_losses(batch):
    y, p, _ = batch
    assert_close(losses.binary_focal_crossentropy(y, p, gamma=0), losses.binary_crossentropy(y, p))
    assert_close(losses.huber(y, p, delta=1), losses.mean_squared_error(y, p) / 2)
    assert_close(losses.tversky(y, p, 0.5, 0.5), losses.dice(y, p), atol=1e-6)


@given(arrays(float, st.integers(1, 30), elements=FINITE))
def test_min_and_max(values):
    assert (sm.Min()(values), sm.Max()(values)) == (min(values), max(values))
