"""Long streams of small batches, and what a refused batch leaves behind: nothing."""

import numpy as np
import pytest
from catalog import (
    METRICS,
    TYPICAL,
    assert_right,
    case_of,
    data,
    each,
    fed,
    routed,
    weights_for,
)

import streammetrics as sm

BATCHES = 300
PAIRED = [case for case in TYPICAL if case.kind != "values"]
VETO = 7.0


class Veto(sm.Metric):
    """Counts rows, and then refuses a batch whose first weight is `VETO`."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.rows = self.add_variable()

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.rows.assign_add(len(y_true))
        if sample_weight[0] == VETO:
            raise ValueError("vetoed")

    def result(self):
        return self.rows


class VetoAfter(Veto):
    """Refuses only once the metric that it holds has taken the batch."""

    def __init__(self, inner, **kwargs):
        super().__init__(**kwargs)
        self.inner = inner

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.inner.update_state(y_true, y_pred, sample_weight)
        super().update_state(y_true, y_pred, sample_weight)

    def result(self):
        return {"own": self.inner.result(), "rows": float(self.rows)}


@pytest.fixture(params=["beside", "inside"])
def with_veto(request):
    if request.param == "inside":
        return VetoAfter
    return lambda metric: routed(sm.MetricCollection({"own": metric, "rows": Veto()}))


def stream(case, rows=4):
    """All of the input, its weights, and the same in batches."""
    inputs, weights = case.data(BATCHES * rows), weights_for(BATCHES * rows)
    batches = zip(*(np.split(x, BATCHES) for x in (*inputs, weights)), strict=True)
    return inputs, weights, list(batches)


@each(METRICS, compiled=TYPICAL)
def test_many_batches_without_a_read(case):
    inputs, weights, batches = stream(case)
    metric = case.make()
    for batch in batches:
        metric.update_state(*batch)
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


@pytest.mark.both_routes
@each(TYPICAL)
def test_a_read_after_each_batch(case):
    inputs, weights, batches = stream(case)
    metric = case.make()
    results = [metric(*batch) for batch in batches]
    for count in (10, 255, 256, 257, BATCHES):
        *seen, seen_weights = (x[: 4 * count] for x in (*inputs, weights))
        assert_right(results[count - 1], case.expected(*seen, sample_weight=seen_weights))


@pytest.mark.both_routes
@each(TYPICAL)
def test_a_buffer_may_be_refilled_for_each_batch(case):
    inputs, weights, batches = stream(case)
    metric, buffers = case.make(), [x.copy() for x in batches[0]]
    for batch in batches:
        for buffer, x in zip(buffers, batch, strict=True):
            buffer[...] = x
        metric.update_state(*buffers)
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


@pytest.mark.both_routes
@each(TYPICAL)
def test_a_reset_drops_batches_that_were_never_read(case):
    metric = case.make()
    for batch in stream(case)[2][:20]:
        metric.update_state(*batch)
    metric.reset_state()
    assert_right(metric(*case.data(seed=1)), case.expected(*case.data(seed=1)))


def feed_between_refusals(subject, batches, bad, match, **keywords):
    for index, batch in enumerate(batches):
        if index % 50 == 0 or 254 <= index <= 258:
            with pytest.raises(ValueError, match=match):
                subject.update_state(*bad, **dict.fromkeys(keywords, "high"))
        subject.update_state(*batch, **keywords)
    return subject.result()


class TestARefusedBatchInTheMiddle:
    @pytest.mark.both_routes
    @each(TYPICAL)
    def test_alone(self, case):
        inputs, weights, batches = stream(case)
        bad = *case.data(4, seed=1), np.array([1, 1, 1, np.nan])
        found = feed_between_refusals(case.make(), batches, bad, "sample_weight")
        assert_right(found, case.expected(*inputs, sample_weight=weights))

    @pytest.mark.both_routes
    @each(PAIRED)
    def test_in_a_collection(self, case):
        inputs, weights, batches = stream(case)
        collection = routed(sm.MetricCollection({"own": case.make(), "loss": sm.Mean()}))
        bad = *case.data(4, seed=1), np.ones(4)
        found = feed_between_refusals(collection, batches, bad, "numbers", loss=2.0)
        assert_right(found, {"own": case.expected(*inputs, sample_weight=weights), "loss": 2})

    @pytest.mark.both_routes
    @each(PAIRED)
    def test_by_a_users_metric(self, case, with_veto):
        inputs, weights, batches = stream(case)
        collection = with_veto(case.make())
        bad = *case.data(4, seed=1), np.full(4, VETO)
        found = feed_between_refusals(collection, batches, bad, "vetoed")
        expected = case.expected(*inputs, sample_weight=weights)
        assert_right(found, {"own": expected, "rows": len(weights)})

    @pytest.mark.both_routes
    def test_when_only_the_last_member_checks_values(self):
        cases = [case for case in TYPICAL if case.kind == "binary" and not case.has("from_logits")]
        cases = [case_of(sm.MeanSquaredError, "binary"), *cases[::-1]]
        inputs, weights, batches = stream(cases[0])
        collection = routed(sm.MetricCollection({str(case): case.make() for case in cases}))
        bad = np.array([0, 1, 0, 1]), np.array([0.9, 0.1, 0.9, 7]), np.ones(4)
        found = feed_between_refusals(collection, batches, bad, "y_pred")
        assert_right(found, {str(x): x.expected(*inputs, sample_weight=weights) for x in cases})


@pytest.mark.both_routes
@pytest.mark.parametrize("classes", [21, 65, 1000])
@pytest.mark.parametrize("first", ["small", "large"])
def test_a_refusal_undoes_changes_to_a_table(classes, first, with_veto, rng):
    case = case_of(sm.ConfusionMatrix, "ids", num_classes=classes)
    collection = with_veto(case.make())
    sizes, kept = [5, classes**2 + 50][:: 1 if first == "small" else -1], []
    for rows in (*sizes, 5, 5):
        y, p = rng.integers(classes, size=(2, rows))
        with pytest.raises(ValueError, match="vetoed"):
            collection.update_state(p, y, np.full(rows, VETO))
        collection.update_state(y, p, np.ones(rows))
        kept.append((y, p))
    assert_right(collection.result()["own"], case.expected(*np.hstack(kept)))


@pytest.mark.both_routes
@pytest.mark.parametrize("rows", [4, 3000, 100_000])
def test_a_refusal_takes_its_scores_out_of_a_curve(rows, with_veto):
    case = case_of(sm.AUC, "binary")
    collection = with_veto(case.make())
    y, p = data("binary", 3 * 40)
    wrong, scores = data("binary", rows, seed=1)
    for good in np.split(np.arange(len(y)), 3):
        collection.update_state(y[good], p[good], np.ones(40))
        with pytest.raises(ValueError, match="vetoed"):
            collection.update_state(1 - wrong, scores, np.full(rows, VETO))
    assert_right(collection.result(), {"own": case.expected(y, p), "rows": len(y)})


@pytest.mark.both_routes
@each([case for case in PAIRED if case.kind in ("binary", "multi_label", "ids")])
@pytest.mark.parametrize("rows", [48, 20_000])
@pytest.mark.parametrize("is_read", [False, True])
def test_twins_with_different_pasts_share_a_batch_and_nothing_else(case, rows, is_read):
    pasts, shared = [case.data(seed=seed) for seed in (1, 2)], case.data(rows)
    twins = [fed(case.make(), *past) for past in pasts]
    if is_read:
        for twin in twins:
            twin.result()
    routed(sm.MetricCollection(twins)).update_state(*shared)
    for twin, past in zip(twins, pasts, strict=True):
        whole = map(np.concatenate, zip(past, shared, strict=True))
        assert_right(twin.result(), case.expected(*whole))


def test_a_member_may_be_updated_alone_between_the_batches_of_its_collection():
    member = sm.MeanAbsoluteError(name="mae")
    collection = sm.MetricCollection([member])
    for subject, error in [(collection, 1), (member, 2), (collection, 3), (member, 10)]:
        subject.update_state([0], [error])
    assert member.result() == 4
