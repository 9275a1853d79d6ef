"""Functions as members: only values per sample are averaged."""

import functools

import numpy as np
import pytest
from sklearn import metrics as sk

import streammetrics as sm

REFUSED = r"a value for each sample.*EpochMetric.*MeanMetricWrapper"


def rmse(y_true, y_pred):
    return np.sqrt(np.mean((y_true - y_pred) ** 2))


def test_an_auc_is_refused_and_the_advice_gives_both_meanings():
    with pytest.raises(sm.InputError, match=REFUSED):
        sm.MetricCollection([sk.roc_auc_score]).update_state([0, 1], [0.1, 0.2])
    fn = sk.roc_auc_score
    both = sm.MetricCollection({"true": sm.EpochMetric(fn), "mean": sm.MeanMetricWrapper(fn)})
    both.update_state([0, 1], [0.1, 0.2])
    assert both([0, 1], [0.3, 0.4]) == {"true": 0.75, "mean": 1}


@pytest.mark.parametrize("weights", [None, 2, [1, 1, 1], [1, 2, 3]])
@pytest.mark.parametrize(
    "fn",
    [
        rmse,
        lambda y, p: float(rmse(y, p)),
        lambda y, p: [rmse(y, p)],
        functools.partial(sk.f1_score, average=None),
    ],
)
def test_values_of_a_batch_are_refused(fn, weights):
    collection = sm.MetricCollection(["mae", fn])
    for refuser in collection, collection.clone(), sm.MetricCollection([collection.clone()]):
        with pytest.raises(sm.InputError, match=REFUSED):
            refuser.update_state([0, 1, 1], [0, 1, 0], weights)
    assert collection["mae"].result() == 0


@pytest.mark.parametrize(
    ("fn", "y", "p", "expected"),
    [
        (lambda y, p: np.mean(abs(y - p), axis=-1), [0, 0], [1, 3], 2),
        (lambda y, p: abs(y - p).ravel(), [[0, 0], [0, 0]], [[1, 3], [4, 4]], 3),
        (lambda y, p: abs(y - p).squeeze(), [[0]], [[3]], 3),
        (lambda y, p: p[y], 1, [0.25, 0.75], 0.75),
        (lambda y, p: y == p, ["a", "b"], ["a", "c"], 0.5),
        (lambda y, p: p[0] - y[0], (np.zeros(3), np.zeros(3)), (np.ones(3), np.zeros(3)), 1),
        (lambda y, p: [x.size for x in p], (np.zeros(3), np.zeros(1)), (np.ones(3), np.ones(1)), 2),
    ],
)
def test_values_per_sample_are_averaged(fn, y, p, expected):
    assert sm.MetricCollection({"fn": fn})(y, p) == {"fn": expected}


class TestOtherLibraries:
    def test_a_metric_of_torchmetrics_is_never_a_function(self):
        wer = pytest.importorskip("torchmetrics.text").WordErrorRate
        takers = lambda x: sm.MetricCollection([x]), sm.MeanMetricWrapper
        for take in takers:
            for given in wer(), wer().forward, functools.partial(wer()):
                with pytest.raises(ValueError, match="a metric with a state of its own"):
                    take(given)
        with pytest.raises(ValueError, match="a metric with a state of its own"):
            sm.MetricCollection([wer])
        with pytest.raises(ValueError, match="WordErrorRate"):
            sm.Sliced(wer())

    @pytest.mark.parametrize(
        "methods", [("update_state",), ("update", "compute"), ("reset", "aggregate")]
    )
    def test_nor_is_any_object_that_accumulates(self, methods):
        kind = type("Theirs", (), dict.fromkeys(("__call__", *methods), lambda *_: 0))
        with pytest.raises(ValueError, match="a metric with a state of its own"):
            sm.MetricCollection([kind()])


class TestCodeForTensors:
    @pytest.mark.parametrize(
        "fn",
        [
            lambda y, p: (y == p).float(),
            lambda y, p: p.argmax(dim=-1) == y,
            lambda y, p: p / p.size(0),
            lambda y, p: pytest.importorskip("torch").abs(y - p),
        ],
    )
    def test_the_error_says_that_it_got_numpy(self, fn):
        class Own(sm.Metric):
            def update_state(self, y_true, y_pred):
                fn(y_true, y_pred)

        for member in fn, Own():
            with pytest.raises(sm.InputError, match=r"'mine'.*receives NumPy arrays"):
                sm.MetricCollection({"mine": member}).update_state([0, 1], [0, 1])

    def test_any_other_error_stays_as_it_is(self):
        with pytest.raises(TypeError, match="has no len"):
            sm.MetricCollection([lambda y, p: len(None)]).update_state([0], [0])


WRAPPERS = {
    "interval": (sm.WithInterval, {}),
    "window": (lambda x: sm.Windowed(x, 3), {}),
    "sliced": (sm.Sliced, {"groups": [0, 1]}),
    "compared": (sm.Compared, {"baseline": [1, 1]}),
}


@pytest.mark.parametrize("hold", [lambda fn: fn, lambda fn: sm.MetricCollection({"it": fn})])
@pytest.mark.parametrize(("wrap", "keywords"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_refuses_it_even_if_each_part_has_one_row(wrap, keywords, hold):
    with pytest.raises(sm.InputError, match=REFUSED):
        wrap(hold(rmse))([0, 0], [3, 4], **keywords)
    in_keras_style = wrap(hold(lambda y, p: np.mean(abs(y - p), axis=-1)))
    built_in = wrap(hold("mae"))
    for wrapper in in_keras_style, built_in:
        wrapper.update_state([0, 0], [3, 4], **keywords)
    assert next(iter(in_keras_style.scalars().values())) == next(iter(built_in.scalars().values()))
