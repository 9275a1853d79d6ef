"""Options with an entry for each class, label or quantile, and scores that are no probabilities."""

import math

import numpy as np
import pytest
from catalog import assert_close

import streammetrics as sm
from streammetrics import losses

LOG_2 = math.log(2)


@pytest.mark.parametrize(
    ("subject", "y"),
    [
        (sm.SparseCategoricalCrossentropy, [0]),
        (sm.Perplexity, [0]),
        (sm.CategoricalCrossentropy, [[1, 0, 0]]),
        (losses.SparseCategoricalCrossentropy, [0]),
        (losses.SparseCategoricalFocalCrossentropy, [0]),
        (losses.CategoricalCrossentropy, [[1, 0, 0]]),
        (losses.CategoricalFocalCrossentropy, [[1, 0, 0]]),
        (lambda: losses.sparse_categorical_crossentropy, [0]),
        (lambda: losses.sparse_categorical_focal_crossentropy, [0]),
        (lambda: losses.categorical_crossentropy, [[1, 0, 0]]),
        (lambda: losses.categorical_focal_crossentropy, [[1, 0, 0]]),
    ],
)
def test_positive_logits_are_not_taken_for_probabilities(subject, y):
    with pytest.raises(ValueError, match=r"y_pred must lie in \[0, 1\].*from_logits=True"):
        subject()(y, [[5, 1, 2]])
    assert np.isfinite(subject()(y, [[1 + 1e-6, 0, 0]]))


def test_with_from_logits_they_give_their_loss():
    found = losses.SparseCategoricalCrossentropy(from_logits=True)([0], [[5, 1, 2]])
    assert_close(found, math.log(1 + math.exp(-4) + math.exp(-3)))


class TestSeries:
    @pytest.fixture
    def series(self):
        return pytest.importorskip("pandas").Series

    @pytest.mark.parametrize("ids", [(1, 0), (1.0, 0.0), (True, False), ("1", "0")])
    def test_class_weight_goes_by_the_index(self, series, ids):
        weights = series([1.0, 3.0], ids)
        loss = losses.SparseCategoricalCrossentropy(class_weight=weights)
        assert_close(loss([0], [[0.5, 0.5]]), 3 * LOG_2)
        assert_close(losses.BinaryCrossentropy(class_weight=weights)([0], [0.5]), 3 * LOG_2)

    def test_a_class_that_it_leaves_out_has_weight_one(self, series):
        loss = losses.SparseCategoricalCrossentropy(reduction=None, class_weight=series({2: 3.0}))
        assert_close(loss([0, 2], [[0.5, 0, 0.5]] * 2), [LOG_2, 3 * LOG_2])

    @pytest.mark.parametrize("ids", [("dog", "cat"), (0, 0), (0.5, 1), (-1, 0)])
    def test_an_index_that_holds_no_class_ids_is_refused(self, series, ids):
        with pytest.raises(ValueError, match=r"class_weight.*by class id"):
            losses.SparseCategoricalCrossentropy(class_weight=series([1.0, 3.0], ids))
        with pytest.raises(ValueError, match="alpha"):
            losses.SparseCategoricalFocalCrossentropy(series([1.0, 3.0], ids))

    def test_other_lists_by_class_go_by_the_index_too(self, series):
        given, y, p = series({1: 1.0, 0: 3.0}), [[1, 0]], [[0.5, 0.5]]
        assert_close(losses.CategoricalFocalCrossentropy(given, gamma=0)(y, p), 3 * LOG_2)
        assert_close(losses.categorical_focal_crossentropy(y, p, given, gamma=0), [3 * LOG_2])
        assert_close(losses.BinaryCrossentropy(pos_weight=given)(y, p), 2 * LOG_2)
        assert sm.AUC(label_weights=given).label_weights == [3, 1]
        assert sm.AUC(label_weights={1: 1, 0: 3}).label_weights == [3, 1]

    def test_the_names_of_label_columns_keep_their_order(self, series):
        assert losses.BinaryCrossentropy(pos_weight=series({"b": 3, "a": 1})).pos_weight == [3, 1]


class TestPosWeight:
    PER_LABEL = (3, 0, 0.5, 1)

    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    def pytorchs(self, torch, y, logits, pos_weight):
        y, logits, pos_weight = (torch.as_tensor(x).double() for x in (y, logits, pos_weight))
        function = torch.nn.functional.binary_cross_entropy_with_logits
        return function(logits, y, pos_weight=pos_weight, reduction="none")

    @pytest.mark.parametrize("pos_weight", [2.5, [2.5], PER_LABEL])
    @pytest.mark.parametrize("shape", [(4,), (7, 4), (300, 4), (3, 5, 4), (70_000, 4)])
    def test_it_equals_pytorchs(self, torch, rng, pos_weight, shape):
        y, logits = rng.random(shape).round(1), rng.normal(size=shape)
        expected = self.pytorchs(torch, y, logits, pos_weight).numpy()
        for p, from_logits in (logits, True), (1 / (1 + np.exp(-logits)), False):
            options = {"from_logits": from_logits, "pos_weight": pos_weight}
            assert_close(losses.BinaryCrossentropy(**options)(y, p), expected.mean())
            assert_close(losses.binary_crossentropy(y, p, **options), expected.mean(-1))
            found = losses.binary_focal_crossentropy(y, p, gamma=0, **options)
            assert_close(found, expected.mean(-1))

    def test_so_does_its_gradient_with_the_labels_on_any_axis(self, torch, rng):
        y, logits = rng.integers(0, 2, (2, 4, 3)), rng.normal(size=(2, 4, 3))
        ours, theirs = (torch.tensor(logits, requires_grad=True) for _ in range(2))
        losses.BinaryCrossentropy(True, axis=1, pos_weight=self.PER_LABEL)(y, ours).backward()
        self.pytorchs(torch, y, theirs, np.array(self.PER_LABEL)[:, None]).mean().backward()
        assert_close(ours.grad.numpy(), theirs.grad.numpy())

    @pytest.mark.parametrize("rows", [6, 400])
    def test_each_entry_has_its_own_weight_and_may_be_ignored(self, torch, rng, rows):
        y, logits, weights = rng.integers(-1, 2, (rows, 4)), *rng.random((2, rows, 4))
        terms = self.pytorchs(torch, y, logits, self.PER_LABEL).numpy() * weights * (y >= 0)
        terms *= np.where(y == 1, 2, 1)
        loss = losses.BinaryCrossentropy(
            True, ignore_class=-1, class_weight=[1, 2], pos_weight=self.PER_LABEL
        )
        for convert in np.array, torch.tensor:
            found = loss(*map(convert, (y, np.where(y < 0, np.nan, logits), weights)))
            assert_close(float(found), terms.sum() / (y >= 0).sum())

    def test_infinite_logits_give_the_limit(self):
        loss = losses.BinaryCrossentropy(True, reduction=None, pos_weight=2)
        assert loss([0, 1, 1], [-np.inf, np.inf, -np.inf]).tolist() == [0, 0, np.inf]

    def test_a_list_must_fit_the_columns(self):
        loss = losses.BinaryCrossentropy(pos_weight=[1, 2])
        loss([0, 1], [0.5, 0.5])
        for shape in (3,), (2, 3):
            with pytest.raises(ValueError, match=r"pos_weight must have one entry.*received 2"):
                loss(np.zeros(shape), np.zeros(shape))
        with pytest.raises(ValueError, match="ignore_class"):
            losses.BinaryCrossentropy(ignore_class=2, pos_weight=[1, 2, 3])([[0] * 3], [[0] * 3])
        with pytest.raises(ValueError, match="pos_weight"):
            losses.BinaryCrossentropy(pos_weight=-1)

    @pytest.mark.parametrize("pos_weight", [2.5, PER_LABEL])
    @pytest.mark.parametrize("is_masked", [False, True])
    def test_the_metric_equals_pytorchs(self, torch, rng, pos_weight, is_masked):
        y, logits = rng.integers(-is_masked, 2, (9, 4)), rng.normal(size=(9, 4))
        weights = rng.random((9, 1)) if is_masked else np.ones((9, 1))
        terms, counted = self.pytorchs(torch, y, logits, pos_weight).numpy(), weights * (y >= 0)
        options = {"pos_weight": pos_weight, "ignore_class": -1 if is_masked else None}
        metrics = sm.MetricCollection(
            {
                "metric": sm.BinaryCrossentropy(from_logits=True, **options),
                "loss": losses.BinaryCrossentropy(True, **options),
            }
        )
        for rows in slice(5), slice(5, 8), 8:
            given = weights[rows].squeeze(-1) if is_masked else None
            metrics.update_state(y[rows], logits[rows], given)
        assert_close(list(metrics.result().values()), [np.average(terms, None, counted)] * 2)


class TestSeveralQuantiles:
    QUANTILES = (0.1, 0.5, 0.5, 0.9)

    @pytest.mark.parametrize("form", [lambda y: y[:, 0], lambda y: y, lambda y: y.repeat(4, 1)])
    def test_each_column_has_its_quantile(self, form, rng):
        score = pytest.importorskip("sklearn.metrics").mean_pinball_loss
        y, p = rng.normal(size=(2, 20, 4))
        y, weights = y[:, :1], rng.random(len(y))
        columns = zip(p.T, self.QUANTILES, strict=True)
        expected = np.mean([score(y, x, sample_weight=weights, alpha=q) for x, q in columns])
        loss = losses.Pinball(self.QUANTILES, "mean_with_sample_weight")
        assert_close(loss(form(y), p, weights), expected)
        each_row = losses.pinball(form(y), p, self.QUANTILES)
        assert_close(np.average(each_row, weights=weights), expected)
        assert_close(sm.MeanMetricWrapper(loss)(form(y), p, weights), expected)
        wrapper = sm.MeanMetricWrapper(losses.pinball, quantile=self.QUANTILES)
        assert_close(wrapper(form(y), p, weights), expected)

    def test_each_step_of_a_forecast_is_a_sample(self):
        found = losses.Pinball([0.25, 0.75], None)([[4, 0]], [[[0, 2], [4, 0]]])
        assert_close(found, [[1.25, 1.5]])

    def test_the_gradient(self):
        torch = pytest.importorskip("torch")
        p = torch.tensor([[0.0, 5.0]], requires_grad=True)
        losses.Pinball([0.25, 0.875])([4], p).backward()
        assert p.grad.tolist() == [[-0.125, 0.0625]]

    def test_the_shapes_must_fit(self):
        with pytest.raises(ValueError, match=r"^Pinball .*quantile must have one entry"):
            losses.Pinball([0.1, 0.9])(np.zeros(4), np.zeros((4, 3)))
        with pytest.raises(ValueError, match=r"one target for each row.*\(3,\) and \(4, 2\)"):
            losses.Pinball([0.1, 0.9])(np.zeros(3), np.zeros((4, 2)))
