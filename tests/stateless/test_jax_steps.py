"""Metrics whose state passes through compiled JAX steps."""

import numpy as np
import pytest
from catalog import FLAT, METRICS, TYPICAL, assert_close, each, fed, sigmoid, weights_for
from sklearn import metrics as sklearn

import streammetrics as sm

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def strict_ranks():
    with jax.numpy_rank_promotion("raise"):
        yield


def stepped(metric, batches, values=None, **options):
    step = jax.jit(metric.stateless_update_state, compiler_options=options)
    values = metric.stateless_reset_state() if values is None else values
    for batch in batches:
        values = step(values, *batch)
    return values


def scanned(metric, *stacks, values=None):
    def body(values, batch):
        return metric.stateless_update_state(values, *batch), None

    values = metric.stateless_reset_state() if values is None else values
    return jax.lax.scan(body, values, stacks)[0]


def halves(*arrays):
    return list(zip(*(np.split(x, 2) for x in arrays), strict=True))


def scored(rng, *shape):
    y = rng.integers(2, size=shape)
    return y, sigmoid(rng.normal(y - 0.5)).astype(np.float32)


@each(METRICS)
def test_a_weighted_stream_matches_its_reference(case):
    inputs, weights = case.data(), weights_for(48)
    # Only values could tell how many classes there are.
    needs_count = case.options.get("average") == "macro" and case.kind in ("binary", "ids")
    metric = case.make(**{"num_classes": inputs[0].max().item() + 1} if needs_count else {})
    *others, p = inputs
    if p.dtype.kind == "f":
        p = np.where((weights == 0).reshape(-1, *[1] * (p.ndim - 1)), np.nan, p)
    batches = halves(*others, p, weights)
    # Compiling takes the time here, and most of it goes to optimising machine code.
    found = metric.stateless_result(stepped(metric, batches, xla_backend_optimization_level=0))
    assert_close(found, case.expected(*inputs, sample_weight=weights), 2e-6, 2e-7)


@each(TYPICAL[1::2] + TYPICAL[12:13])
def test_the_variables_go_on_from_the_host_and_back(case):
    first, second = halves(*case.data())
    metric = fed(case.make(), *first)
    before, step = metric.result(), jax.jit(metric.stateless_update_state)
    values = step([variable.value for variable in metric.variables], *second)
    assert_close(metric.result(), before)
    for variable, value in zip(metric.variables, values, strict=True):
        variable.assign(value)
    assert_close(metric.result(), case.expected(*case.data()), 2e-6)


@each([x if x.kind in FLAT else x.at_width(40) for x in TYPICAL[5:16]])
def test_long_rows_and_many_samples(case):
    metric, inputs = case.make(), case.data(rows=200)
    assert_close(metric.stateless_result(stepped(metric, [inputs])), case.expected(*inputs), 2e-6)


def test_ties_in_a_long_row_go_to_the_lowest_class():
    metric, p = sm.SparseCategoricalAccuracy(), np.zeros((3, 40))
    p[0], p[1, [7, 30]] = -np.inf, 1
    assert metric.stateless_result(stepped(metric, [(np.array([0, 7, 0]), p)])) == 1


@pytest.mark.parametrize("width", [4, 40])
def test_one_nan_among_many_scores_is_noticed(width):
    metric, p = sm.SparseCategoricalAccuracy(), np.zeros((100, width))
    p[-1, -1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*1 batch was"):
        metric.stateless_result(stepped(metric, [(np.zeros(100, int), p)]))


@pytest.mark.parametrize("width", [8, 40])
@pytest.mark.parametrize("make", [sm.SparseCategoricalAccuracy, sm.SparseTopKCategoricalAccuracy])
def test_checks_that_share_a_reduction_name_their_own_rule(make, width):
    metric, y, p = make(), np.zeros(100, int), np.zeros((100, width))
    last = np.arange(100) == 99
    bad_scores, bad_labels = (y, np.where(last[:, None], np.nan, p)), (y + width * last, p)
    for batch, message in [(bad_scores, "y_pred must not hold NaN"), (bad_labels, "class ids")]:
        with pytest.raises(ValueError, match=message):
            metric.stateless_result(stepped(metric, [(*batch, np.ones(100))]))
        assert metric.stateless_result(stepped(metric, [(*batch, 1.0 - last)])) == 1


def test_a_column_of_predictions_under_grad_and_vmap():
    metric, p = sm.MeanAbsoluteError(), np.ones((2, 100, 1))

    def objective(p):
        return p.sum(), metric.stateless_update_state(metric.stateless_reset_state(), 3 * p, p)

    _, values = jax.jit(jax.vmap(jax.grad(objective, has_aux=True)))(p)
    assert metric.stateless_result(metric.stateless_merge(values)) == 2


@each(TYPICAL[::3])
def test_x64(case):
    metric, weights = case.make(), weights_for(48) / 3
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64():
        found = metric.stateless_result(stepped(metric, halves(*case.data(), weights)))
    assert_close(found, case.make()(*case.data(), weights), 1e-12)


class TestWaysToCarryState:
    @pytest.fixture
    def val(self):
        return sm.MetricCollection(["accuracy", sm.AUC(), sm.R2Score(name="r2")])

    def expected(self, y, p):
        found = sklearn.accuracy_score(y, p > 0.5), sklearn.roc_auc_score(y, p)
        return {"accuracy": found[0], "auc": found[1], "r2": sklearn.r2_score(y, p)}

    def test_the_variables_themselves(self, val, rng):
        y, p = scored(rng, 40)
        values = stepped(val, halves(y, p), val.variables)
        assert_close(val.stateless_result(values), self.expected(y, p), 1e-6)
        for variable, value in zip(val.variables, values, strict=True):
            variable.assign(value)
        assert_close(val.result(), self.expected(y, p), 1e-6)

    def test_donated_values_and_no_retrace(self, val, rng):
        (y, p), traces = scored(rng, 6, 8), []

        def update(values, y, p):
            traces.append(1)
            return val.stateless_update_state(values, y, p)

        step = jax.jit(update, donate_argnums=0)
        for _ in range(2):
            values = val.stateless_reset_state()
            for batch in zip(y, p, strict=True):
                values = step(values, *batch)
            assert_close(val.stateless_result(values), self.expected(y.ravel(), p.ravel()), 1e-6)
        assert len(traces) == 1

    def test_a_reset_inside_the_step(self, val, rng):
        y, p = scored(rng, 20)
        step = jax.jit(lambda y, p: val.stateless_update_state(val.stateless_reset_state(), y, p))
        assert_close(val.stateless_result(step(y, p)), self.expected(y, p), 1e-6)

    @pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
    def test_as_the_aux_of_a_gradient(self, val, wrap, rng):
        y, p = scored(rng, 20)

        def objective(p, values):
            return (p**2).sum(), val.stateless_update_state(values, y, p)

        gradient, values = wrap(jax.grad(objective, has_aux=True))(p, val.stateless_reset_state())
        assert_close(gradient, 2 * p)
        assert_close(val.stateless_result(values), self.expected(y, p), 1e-6)

    @pytest.mark.parametrize("from_variables", [False, True])
    def test_scan(self, val, from_variables, rng):
        y, p = scored(rng, 5, 8)
        values = scanned(val, y, p, values=val.variables if from_variables else None)
        assert_close(val.stateless_result(values), self.expected(y.ravel(), p.ravel()), 1e-6)

    @pytest.mark.parametrize(
        ("cls", "options", "argument"),
        [
            (sm.F1Score, {"average": "macro", "threshold": 0.5}, "num_classes"),
            (sm.AUC, {"multi_label": True}, "num_labels"),
            (sm.AUC, {"multi_label": True, "num_thresholds": 20}, "num_labels"),
            (sm.R2Score, {}, "num_outputs"),
            (sm.MeanSquaredError, {"multioutput": "raw_values"}, "num_outputs"),
        ],
    )
    def test_scan_names_the_size_that_it_needs(self, cls, options, argument, rng):
        y, p = scored(rng, 2, 16, 3)
        with pytest.raises(ValueError, match=f"lax.scan.*{argument}=3"):
            scanned(cls(**options), y, p)
        metric = cls(**options, **{argument: 3})
        expected = cls(**options)(y.reshape(-1, 3), p.reshape(-1, 3))
        assert_close(metric.stateless_result(scanned(metric, y, p)), expected, 2e-6)

    def test_vmap_keeps_a_state_for_each_model(self, rng):
        metric, (y, p) = sm.AUC(), scored(rng, 2, 20)
        step = jax.jit(jax.vmap(metric.stateless_update_state, (None, 0, 0)))
        for *values, labels, scores in zip(
            *step(metric.stateless_reset_state(), y, p), y, p, strict=True
        ):
            assert_close(metric.stateless_result(values), sklearn.roc_auc_score(labels, scores))

    def test_class_ids_need_their_number(self):
        with pytest.raises(ValueError, match="num_classes"):
            stepped(sm.F1Score("macro"), [(np.arange(3), np.arange(3))])

    def test_the_values_of_another_metric(self, val):
        batch = np.ones(2), np.ones(2)
        for other in (val, sm.Precision(thresholds=[0.2, 0.4, 0.6])):
            with pytest.raises(ValueError, match="stateless_reset_state"):
                stepped(sm.MeanSquaredError(), [batch], other.stateless_reset_state())


class TestCollections:
    def test_keywords_strings_and_losses(self):
        loss = sm.losses.SparseCategoricalCrossentropy(ignore_class=-1, name="ce")
        val = sm.MetricCollection(["accuracy", loss, sm.Mean(name="loss"), sm.Max(name="norm")])
        step = jax.jit(val.stateless_update_state)
        p = np.array([[0.8, 0.2], [0.4, 0.6], [0.5, 0.5]])
        values = step(val.stateless_reset_state(), np.array([0, 0, 0]), p, loss=1.0, norm=7.0)
        values = step(values, np.array([1, -1, -1]), p, loss=5.0, norm=3.0)
        values = step(values, np.array([-1, -1, -1]), p, loss=np.nan, norm=3.0)
        ce = -np.log([0.8, 0.4, 0.5, 0.2]).mean()
        expected = {"accuracy": 0.5, "ce": ce, "loss": 2, "norm": 7}
        assert_close(val.stateless_result(values), expected, 1e-6)

    def test_by_output(self):
        val = sm.MetricCollection.by_output({"kind": ["accuracy"], "size": ["mae"]})
        y = {"kind": np.array([0, 1]), "size": np.array([1.0, 2.0])}
        p = {"kind": np.array([[0.9, 0.1], [0.7, 0.3]]), "size": np.array([2.0, 5.0])}
        found = val.stateless_result(stepped(val, [(y, p)] * 2))
        assert found == {"kind_accuracy": 0.5, "size_mae": 2}


class TestFewSamplesForALargeTable:
    """A step then touches only their cells."""

    @pytest.fixture
    def ids(self, rng):
        return rng.choice([0, 1, 198, 199], (2, 4, 24))

    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_repeated_cells_between_other_members(self, ids, is_weighted, rng):
        (y, p), weights = ids, rng.integers(4, size=ids[0].shape) / 8 if is_weighted else None
        members = [sm.Accuracy(), sm.ConfusionMatrix(200), sm.MeanIoU(200), "mae"]
        val = sm.MetricCollection(members)
        found = list(val.stateless_result(scanned(val, y, p, weights)).values())
        flat, options = (y.ravel(), p.ravel()), {"sample_weight": weights}
        if is_weighted:
            options["sample_weight"] = weights.ravel()
        expected = [
            sklearn.accuracy_score(*flat, **options),
            sklearn.confusion_matrix(*flat, labels=range(200), **options),
            sklearn.jaccard_score(*flat, average="macro", **options),
            sklearn.mean_absolute_error(*flat, **options),
        ]
        for ours, theirs in zip(found, expected, strict=True):
            assert_close(ours, theirs, 1e-6)

    def test_a_wild_label_leaves_its_batch_out(self, ids):
        metric, (y, p) = sm.ConfusionMatrix(200), ids
        y[0, :2] = -5, 10**6
        values = scanned(metric, y, p)
        with pytest.raises(ValueError, match="1 batch was"):
            metric.stateless_result(values)
        expected = sklearn.confusion_matrix(y[1:].ravel(), p[1:].ravel(), labels=range(200))
        assert_close(metric.stateless_result(values), expected)

    def test_counts_stay_exact_past_2_to_the_24(self):
        metric, ones = sm.ConfusionMatrix(200), np.ones(3, int)
        values = stepped(metric, [(ones, ones, ones * 2.0**24), *[(ones, ones, ones * 1.0)] * 5])
        assert metric.stateless_result(values)[1, 1] == 3 * (2**24 + 5)

    def test_a_size_that_the_rows_tell(self, ids):
        metric, (y, p) = sm.F1Score("macro"), ids
        scores = (p[..., None] == np.arange(20_000)).astype(np.float32)
        found = metric.stateless_result(stepped(metric, zip(y, scores, strict=True)))
        assert_close(found, sklearn.f1_score(y.ravel(), p.ravel(), average="macro"), 1e-6)

    def test_a_measure_that_needs_the_whole_table(self):
        metric = sm.DiceScore(10_000, per_image=True)
        values = stepped(metric, [(np.array([[0, 0], [9_999, 5]]), np.array([[0, 0], [9_999, 6]]))])
        assert_close(metric.stateless_result(values), (1 + 1 / 3) / 2, 1e-6)


class TestPrecision:
    def test_counts_stay_exact_past_2_to_the_24(self):
        metric, one = sm.TruePositives(), np.ones(1)
        values = stepped(metric, [(one, one, one * 2**24), *[(one, one, one)] * 11])
        assert metric.stateless_result(values) == 2**24 + 11

    def test_so_does_one_huge_batch(self):
        metric, ones = sm.TruePositives(), np.ones(2**24 + 1, bool)
        assert metric.stateless_result(stepped(metric, [(ones, ones)])) == 2**24 + 1

    @pytest.mark.parametrize("shape", [(20_000, 8), (1, 1_000_000)], ids=["long", "large"])
    @pytest.mark.parametrize("is_weighted", [False, True])
    def test_regression_far_from_zero(self, shape, is_weighted, rng):
        y = rng.normal(1e4, 1, shape).astype(np.float32)
        p = y + rng.normal(0.1, 0.5, shape).astype(np.float32)
        members = [sm.R2Score(), sm.PearsonCorrelation(), sm.ConcordanceCorrelation(), "mse", "mae"]
        self.check(members, y, p, *[rng.random(shape, np.float32)] * is_weighted)

    @pytest.mark.parametrize("shape", [(20_000, 8), (1, 1_000_000)], ids=["long", "large"])
    def test_weighted_tables(self, shape, rng):
        stacks = *scored(rng, *shape), np.full(shape, 0.1, np.float32)
        self.check([sm.AUC(200), sm.Precision(), sm.ConfusionMatrix(2), "ce"], *stacks)
        self.check([sm.CalibrationError()], *stacks, atol=1e-7)  # A difference of near equals.

    def check(self, members, *stacks, atol=0):
        val = sm.MetricCollection(members)
        found = val.stateless_result(scanned(val, *stacks))
        rtol = 2e-6 if jax.__version__.startswith("0.6.") else 1e-6  # Its long sums are coarser.
        assert_close(found, val(*(x.ravel().astype(float) for x in stacks)), rtol, atol)

    @pytest.mark.parametrize("shape", [(9, 10_000), (30, 10_000), (2, 100_000), (8, 10_000, 3)])
    def test_the_default_auc_past_its_buffer(self, shape, rng):
        y, p = scored(rng, *shape)
        metric = sm.AUC(multi_label=len(shape) == 3)
        found = metric.stateless_result(stepped(metric, zip(y, p, strict=True)))
        expected = sklearn.roc_auc_score(np.concatenate(y), np.concatenate(p))
        assert found == pytest.approx(expected, abs=1e-12 if np.prod(shape[:2]) < 2**17 else 1e-6)

    def test_quantiles_past_the_buffer(self, rng):
        metric, x = sm.Quantile([0.5, 0.99]), rng.normal(size=(10, 9_999)).astype(np.float32)
        found = metric.stateless_result(scanned(metric, x))
        assert_close(found, sm.Quantile([0.5, 0.99])(x.ravel()))
        assert_close(found, np.quantile(x, [0.5, 0.99]), 0, 1e-3)

    def test_large_integers_keep_their_differences(self):
        y = 1_700_000_000 + np.array([0, 10, 20, 30], np.int32)
        val = sm.MetricCollection([sm.R2Score(name="r2"), sm.PearsonCorrelation(name="r")])
        found = val.stateless_result(stepped(val, [(y, y[[1, 0, 2, 3]])]))
        assert_close(found, {"r2": 1 - 200 / 500, "r": 400 / 500}, 1e-5)
        hits, same = sm.HitRate(1), sm.Accuracy()
        assert hits.stateless_result(stepped(hits, [(np.array([[0, 1]]), y[None, ::3])])) == 1
        assert same.stateless_result(stepped(same, [(y, y.astype(np.float32))])) == 0.25

    def test_weights_that_float32_cannot_sum_are_refused(self):
        metric, batch = sm.BinaryAccuracy(), (np.array([1, 1]), np.array([0.9, 0.1]))
        assert metric.stateless_result(stepped(metric, [(*batch, np.full(2, 1e19))])) == 0.5
        with pytest.raises(ValueError, match=r"sample_weight.*1e20.*Scale the weights down"):
            metric.stateless_result(stepped(metric, [(*batch, np.full(2, 3e38))]))

    def test_integer_scores_are_not_rounded_together(self):
        metric = sm.AUC()
        values = stepped(metric, [(np.array([0, 1]), np.array([2**24, 2**24 + 1]))])
        assert metric.stateless_result(values) == 1


GOOD = np.array([1, 0, 1, 0]), np.array([0.9, 0.6, 0.7, 0.2])
BAD = np.array([1, 1, 1, 0]), np.array([0.1, 0.1, 0.1, 3.0])
REPORT = r"Precision 'precision'.*y_pred must lie in \[0, 1\].*from_logits=True.*2 batches were"
OF_THE_GOOD = {"auc": 1, "precision": 2 / 3, "mae": 0.3}


class TestBadBatches:
    @pytest.fixture
    def val(self):
        return sm.MetricCollection([sm.AUC(), sm.Precision(), "mae"])

    def test_they_are_left_out_whole_and_reported_once(self, val):
        values = stepped(val, [GOOD, BAD, GOOD, BAD])
        with pytest.raises(ValueError, match=REPORT):
            val.stateless_result(values)
        assert_close(val.stateless_result(values), OF_THE_GOOD, 1e-6)
        val.assign(values)  # Its variables then go on without the error that was reported.
        values = stepped(val, [GOOD], val.variables)
        assert_close(val.stateless_result(values), OF_THE_GOOD, 1e-6)

    @pytest.mark.parametrize("read", ["result", "state_dict"])
    def test_after_assign(self, val, read):
        for variable, value in zip(val.variables, stepped(val, [BAD, BAD, GOOD]), strict=True):
            variable.assign(value)
        with pytest.raises(ValueError, match=REPORT):
            getattr(val, read)()
        assert_close(val.result(), OF_THE_GOOD, 1e-6)

    def test_a_later_one_is_reported_with_its_own_rule(self, val):
        values = stepped(val, [GOOD, BAD, BAD])
        with pytest.raises(ValueError, match=REPORT):
            val.stateless_result(values)
        values = stepped(val, [(GOOD[0] * 2, GOOD[1])], values)
        with pytest.raises(ValueError, match=r"only 0 and 1.*3 batches were"):
            val.stateless_result(values)
        assert_close(val.stateless_result(values), OF_THE_GOOD, 1e-6)

    def test_two_sets_of_values_both_raise(self):
        metric, with_nan = sm.BinaryAccuracy(), (GOOD[0], GOOD[1] * np.nan)
        start = metric.stateless_reset_state()
        sets = [stepped(metric, x, start) for x in ([GOOD, with_nan], [GOOD, with_nan, GOOD])]
        for values in sets:
            with pytest.raises(ValueError, match=r"NaN.*1 batch was"):
                metric.stateless_result(values)
        assert [metric.stateless_result(values) for values in sets] == [0.75, 0.75]

    def test_each_epoch_reports_its_own(self, val):
        for good in (1, 2, 1):
            with pytest.raises(ValueError, match=REPORT):
                val.stateless_result(stepped(val, [BAD, BAD, *[GOOD] * good]))

    def test_another_number_of_columns(self, rng):
        metric = sm.F1Score("macro", 0.5)
        with pytest.raises(ValueError, match="received 4 after 3"):
            stepped(metric, [scored(rng, 5, 3), scored(rng, 5, 4)])


class TestOnAnAccelerator:
    """CPU arrays stand in, and a read of one is counted."""

    @pytest.fixture
    def reads(self, monkeypatch):
        from streammetrics._backends.jax import Jax

        reads, to_host = [], Jax.to_host
        monkeypatch.setattr(Jax, "is_on_device", lambda self, x: True)
        monkeypatch.setattr(Jax, "to_host", lambda self, x: reads.append(1) or to_host(self, x))
        return reads

    @each(TYPICAL[1::2])
    def test_an_update_reads_nothing(self, case, reads):
        metric, weights = case.make(), weights_for(48)
        for batch in halves(*case.data(), weights):
            metric.update_state(*map(jnp.asarray, batch))
        assert not reads
        assert_close(metric.result(), case.expected(*case.data(), sample_weight=weights), 2e-6)
        assert reads

    def test_bad_batches_and_a_keyword(self, reads):
        val = sm.MetricCollection([sm.AUC(), sm.Precision(), "mae", sm.Mean(name="loss")])
        for loss, batch in enumerate([GOOD, BAD, GOOD, BAD]):
            val.update_state(*map(jnp.asarray, batch), loss=jnp.float32(loss))
        assert not reads
        with pytest.raises(ValueError, match=REPORT):
            val.result()
        assert_close(val.result(), OF_THE_GOOD | {"loss": 1}, 1e-6)


class Hits(sm.Metric):
    def __init__(self):
        super().__init__(name="hits")
        self.hits = self.add_variable(shape=(), initializer="zeros", name="hits")

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.hits.assign_add(np.sum(y_true == (y_pred > 0.5)))

    def result(self):
        return float(self.hits)


class TestNothingRunsOnlyWhenTraced:
    @pytest.mark.parametrize(
        "call",
        [
            lambda metric: metric.update_state([1], [0.9]),
            lambda metric: metric([1], [0.9]),
            lambda metric: metric.reset_state(),
            lambda metric: metric.result(),
            lambda metric: metric.state_dict(),
        ],
    )
    @pytest.mark.parametrize(
        "make", [sm.AUC, Hits, lambda: sm.MetricCollection(["mae"]), lambda: sm.Windowed("mae", 2)]
    )
    def test_a_stateful_call_raises(self, make, call):
        metric = make()
        with pytest.raises(ValueError, match=r"only once.*stateless_.*jax\.debug\.callback"):
            jax.jit(lambda: call(metric))()

    def test_so_does_a_variable(self):
        metric = sm.Sum()
        values = metric.stateless_reset_state()
        with pytest.raises(ValueError, match=r"only once.*stateless_"):
            jax.jit(lambda: metric.variables[0].assign(values[0]) and None)()
        with pytest.raises(ValueError, match=r"only once.*stateless_"):
            jax.jit(lambda: metric.stateless_update_state(metric.variables, 1))()

    @pytest.mark.parametrize(
        ("make", "expected"),
        [
            (Hits, 9),
            (lambda: sm.Windowed(sm.TruePositives(), 2), 4),
            (lambda: sm.MeanMetricWrapper(lambda y, p: np.fabs(y - p)), 0.3),
            (lambda: sm.MetricCollection([Hits(), "mae"]), {"hits": 9, "mae": 0.3}),
        ],
    )
    def test_a_callback_serves_what_stays_on_the_host(self, make, expected):
        metric = make()
        with pytest.raises(ValueError, match=r"jax\.debug\.callback"):
            stepped(metric, [GOOD])
        step = jax.jit(lambda *batch: jax.debug.callback(metric.update_state, *batch))
        for _ in range(3):
            step(*GOOD)
        jax.effects_barrier()
        assert_close(metric.result(), expected, 1e-6)

    def test_constants_count_at_every_step(self):
        metric = sm.Sum()
        step = jax.jit(lambda values, x: metric.stateless_update_state(values, x.shape[0]))
        values = metric.stateless_reset_state()
        for _ in range(5):
            values = step(values, np.ones(3))
        assert metric.stateless_result(values) == 15

    def test_a_result_is_read_outside_the_step_or_in_a_callback(self):
        metric = sm.Sum()
        values = stepped(metric, [(np.ones(3),)])
        with pytest.raises(ValueError, match=r"jax\.pure_callback"):
            jax.jit(metric.stateless_result)(values)

        def on_host(values):
            return np.float32(metric.stateless_result(values))

        assert jax.jit(lambda x: jax.pure_callback(on_host, jnp.float32(0), x))(values) == 3


SCORES = [[0.1, 0.7, 0.2], [0.5, 0.2, 0.3], [0.3, 0.3, 0.4]]


@pytest.mark.parametrize(
    ("name", "y", "p", "options", "expected"),
    [
        ("binary_accuracy", [1, 0, 1], [0.9, 0.6, 0.2], {}, [1, 0, 0]),
        ("categorical_accuracy", np.eye(3)[[1, 2, 1]], SCORES, {}, [1, 0, 0]),
        ("sparse_categorical_accuracy", [1, 2, 1], SCORES, {}, [1, 0, 0]),
        ("sparse_categorical_accuracy", [1, 3, 1], SCORES, {}, [1, np.nan, 0]),
        ("top_k_categorical_accuracy", np.eye(3)[[1, 2, 1]], SCORES, {"k": 2}, [1, 1, 0]),
        ("sparse_top_k_categorical_accuracy", [1, 2, 1], SCORES, {"k": 2}, [1, 1, 0]),
    ],
)
def test_the_accuracy_functions_trace(name, y, p, options, expected):
    function = getattr(sm.metrics, name)
    assert_close(
        jax.jit(lambda y, p: function(y, p, **options))(np.array(y), np.array(p)), expected
    )
