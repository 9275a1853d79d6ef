"""`evaluate` and `progress`."""

import functools
import io
import itertools

import numpy as np
import pytest

import streammetrics as sm
from streammetrics.loop import progress


class Trainer:
    def __init__(self, net):
        self.net = net

    def predict(self, x):
        return self.net(x)


MODELS = {
    "module": lambda net: net,
    "method": lambda net: net.forward,
    "lambda": lambda net: lambda x: net(x),
    "global": lambda net: eval("lambda x: [net(x) for _ in 'a'][0]", {"net": net}),
    "partial": lambda net: functools.partial(Trainer.predict, Trainer(net)),
    "trainer": lambda net: Trainer(net).predict,
}


class TestPyTorch:
    @pytest.fixture
    def torch(self):
        return pytest.importorskip("torch")

    @pytest.fixture
    def net(self, torch):
        return torch.nn.Sequential(torch.nn.BatchNorm1d(1), torch.nn.Dropout().eval())

    @pytest.mark.parametrize("as_model", MODELS.values(), ids=MODELS)
    def test_the_model_does_not_change(self, torch, net, as_model):
        has_gradient = []
        net[0].register_forward_hook(lambda _, x, output: has_gradient.append(output.requires_grad))
        batches = [(torch.full((4, 1), 9.0), torch.zeros(4, 1))]
        result = sm.MetricCollection(["mae"]).evaluate(batches, as_model(net))
        assert result["mae"] == pytest.approx(9, rel=1e-4)
        assert net[0].running_mean.item() == 0
        assert has_gradient == [False]
        assert [x.training for x in net.modules()] == [True, True, False]

    def test_the_modes_come_back_after_an_error(self, torch, net):
        with pytest.raises(sm.InputError):
            sm.MetricCollection(["mae"]).evaluate([(torch.ones(4, 1), torch.ones(3))], net)
        assert [x.training for x in net.modules()] == [True, True, False]
        assert torch.is_grad_enabled()

    def test_its_losses_are_not_called_with_swapped_arguments(self, torch):
        for loss in torch.nn.BCELoss(), torch.nn.functional.binary_cross_entropy:
            with pytest.raises(sm.InputError, match=r"criterion\(y_pred, y_true\)"):
                with_loss().evaluate([], loss=loss)


def with_loss():
    return sm.MetricCollection(["mae", sm.Mean(name="loss")])


class TestValues:
    @pytest.mark.parametrize("loss", [sm.losses.MeanSquaredError(), lambda y, p: (y - p) ** 2])
    def test_a_function_feeds_the_mean(self, loss):
        y, p = np.zeros(3), np.array([1, 2, 4])
        assert with_loss().evaluate([(y[:2], p[:2]), (y[2:], p[2:])], loss=loss)["loss"] == 7
        weighted = [(y[:2], p[:2], [3, 0]), (y[2:], p[2:], [1])]
        assert with_loss().evaluate(weighted, loss=loss)["loss"] == (3 * 1 + 16) / 4

    def test_a_single_value_cannot_ignore_the_weights(self):
        with pytest.raises(sm.InputError, match="a value per sample"):
            with_loss().evaluate([([0, 0], [1, 9], [1, 0])], loss=lambda y, p: np.mean(p))

    def test_a_dict_carries_any_keyword(self):
        collection = sm.MetricCollection([sm.Sliced("mae"), sm.Mean(name="loss")])
        batch = {"y_true": [0, 0], "groups": ["a", "b"], "loss": 3}
        expected = {"mae": {"a": 1, "b": 4}, "loss": 3}
        assert collection.evaluate([batch | {"y_pred": [1, 4]}]) == expected
        assert collection.evaluate([batch | {"x": [1, 2]}], np.square) == expected

    def test_a_missing_value_says_how_to_give_it(self):
        with pytest.raises(sm.InputError, match=r"evaluate\(\.\.\., loss=fn\)"):
            with_loss().evaluate([([0], [1])])


class Reads(sm.Sum):
    """Notes its total at each read."""

    log = []

    def result(self):
        self.log.append(super().result())
        return self.log[-1]


class TestProgress:
    @pytest.mark.parametrize(
        ("seconds_per_batch", "reads"), [(0.01, [1, 12]), (0.125, [1, 9, 12]), (60, [1, 6, 11, 12])]
    )
    def test_results_are_read_only_now_and_then(self, monkeypatch, seconds_per_batch, reads):
        now, screen, train = 0, io.StringIO(), sm.MetricCollection([Reads(name="steps")])
        monkeypatch.setattr(Reads, "log", [])
        monkeypatch.setattr(progress, "monotonic", lambda: now)
        for _ in train.progress(range(12), file=screen):
            now += seconds_per_batch
            train.update_state(steps=1)
        assert Reads.log == reads
        assert "12/12" in screen.getvalue()
        assert "steps: 12.0000" in screen.getvalue()

    def test_takes_no_batch_ahead_of_the_loop(self):
        endless = itertools.count()
        bar = sm.MetricCollection(["mae"]).progress(endless, file=io.StringIO())
        assert (next(bar), next(bar), next(endless)) == (0, 1, 2)

    def test_a_result_that_is_still_undefined_does_not_stop_the_loop(self):
        train, screen = sm.MetricCollection([sm.EpochMetric(lambda y, p: p[1])]), io.StringIO()
        for score in train.progress([3, 4], file=screen):
            train.update_state([0], [score])
        assert "no result yet" in screen.getvalue()
        assert "lambda: 4.0000" in screen.getvalue()
