"""`as_torchmetric`, alone and in Lightning. Run as a script, this is one of two DDP processes."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.integrations import as_torchmetric

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
lightning = pytest.importorskip("lightning")

RNG = np.random.default_rng(0)
X = torch.tensor(RNG.normal(size=(100, 3)), dtype=torch.float32)
Y = (X[:, 0] + torch.tensor(RNG.normal(size=100)) > 0).float()
P = torch.sigmoid(X[:, 0])


def test_it_follows_torchmetrics():
    ours, theirs = as_torchmetric(sm.Precision()), torchmetrics.Precision("binary")
    assert isinstance(ours, torchmetrics.Metric)
    assert ours.higher_is_better
    for _ in range(2):
        for p, y in zip(P.split(40), Y.split(40), strict=True):
            assert ours(p, y).item() == pytest.approx(theirs(p, y).item())
            assert ours.compute().item() == pytest.approx(theirs.compute().item())
        ours.reset()
        theirs.reset()


def test_weights_values_keywords_and_several_numbers():
    mae, mean, sliced = map(as_torchmetric, ("mae", sm.Mean(), sm.Sliced("mae")))
    assert mae(preds=P, target=Y, sample_weight=P).item() == pytest.approx(
        sk.mean_absolute_error(Y, P, sample_weight=P)
    )
    assert mean(torch.tensor([1.0, 5.0]), torch.tensor([3, 1])) == 2
    assert sliced([1, 3], [0, 0], groups=["a", "b"]) == {"a": 1, "b": 3}
    matrix = as_torchmetric(sm.ConfusionMatrix(2))(P.round(), Y)
    np.testing.assert_array_equal(matrix, sk.confusion_matrix(Y, P.round()))


def test_copies_and_merging():
    first = as_torchmetric(sm.MetricCollection(["mae"]))
    second = first.clone()
    first.update(P[:30], Y[:30])
    second.update(P[30:], Y[30:])
    first = pickle.loads(pickle.dumps(first))
    first.merge_state(second)
    assert first["mae"].compute().item() == pytest.approx(sk.mean_absolute_error(Y, P))


def test_in_a_collection_of_torchmetrics_and_a_half_precision_model():
    both = torchmetrics.MetricCollection({x: as_torchmetric(x) for x in ("mae", "mse")})
    both.to(torch.bfloat16)
    for p, y in zip(P.split(40), Y.split(40), strict=True):
        both.update(p, y)
    expected = {"mae": sk.mean_absolute_error(Y, P), "mse": sk.mean_squared_error(Y, P)}
    assert {name: x.item() for name, x in both.compute().items()} == pytest.approx(expected)


def test_persistent_state(tmp_path):
    saved, loaded = (torch.nn.ModuleList([as_torchmetric("auc")]) for _ in range(2))
    saved[0].update(P[:50], Y[:50])
    assert not saved.state_dict()
    saved[0].persistent(True)
    torch.save(saved.state_dict(), tmp_path / "state.pt")
    state = torch.load(tmp_path / "state.pt")
    loaded.load_state_dict(state)
    loaded[0].update(P[50:], Y[50:])
    assert loaded[0].compute().item() == pytest.approx(sk.roc_auc_score(Y, P))
    state["0.metric"]["rank"] = 1
    with pytest.raises(ValueError, match="rank 1, and would count again on rank 0"):
        loaded.load_state_dict(state)
    saved[0].reset()
    (state := saved.state_dict())["0.metric"]["rank"] = 1
    loaded.load_state_dict(state)
    assert loaded[0].metric([0, 1], [0.2, 0.7]) == 1


@pytest.mark.parametrize("method", ["update", "forward"])
def test_torch_compile_does_not_compile_again_at_each_step(method):
    torch.compiler.reset()
    mae, graphs = as_torchmetric("mae"), []

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def step(p, y):
        getattr(mae, method)(p / 2, y)

    step(P[:10], Y[:10])
    assert mae.compute().item() == pytest.approx(sk.mean_absolute_error(Y[:10], P[:10] / 2))
    with torch.compiler.set_stance("fail_on_recompile"):
        for p, y in zip(P[10:].split(10), Y[10:].split(10), strict=True):
            step(p.clone(), y.clone())
    assert graphs
    assert mae.compute().item() == pytest.approx(sk.mean_absolute_error(Y, P / 2))


def test_a_member_of_several_numbers_names_the_way_to_log_it():
    metrics = as_torchmetric(sm.MetricCollection([sm.Recall(thresholds=[0.0, 1.0])]))
    metrics.update(P, Y)
    with pytest.raises(ValueError, match=r"synchronized\(\).scalars\(\)"):
        metrics["recall"].compute()
    assert metrics.synchronized().scalars() == {"recall_0": 1, "recall_1": 0}


class Model(lightning.LightningModule):
    """Keeps its predictions, and what Lightning logged, for scikit-learn to judge."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(3, 1)
        self.training_metrics = as_torchmetric(sm.MetricCollection(["mae"], "train_"))
        self.error = as_torchmetric("mse")
        self.auc = as_torchmetric(sm.AUC())
        self.validation = as_torchmetric(sm.MetricCollection(["accuracy", sm.TruePositives()]))
        self.rows = as_torchmetric(sm.Sum())  # It is never logged, so nothing resets it.
        self.steps, self.epochs = [], []
        for metric in (self.training_metrics, self.error, self.auc, self.validation, self.rows):
            metric.persistent(True)

    def forward(self, x):
        return self.layer(x).sigmoid()[:, 0]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        p, y = self(batch[0]), batch[1]
        self.training_metrics(p, y)
        self.error(p, y)
        self.rows.update(len(y))
        self.log_dict(self.training_metrics, on_step=True, on_epoch=True)
        self.log("mse", self.error)
        return {"loss": torch.nn.functional.binary_cross_entropy(p, y), "p": p.detach()}

    def on_train_batch_end(self, outputs, batch, index):
        self.steps.append((batch[1], outputs["p"], self.logged()))

    def validation_step(self, batch):
        p, y = self(batch[0]), batch[1]
        self.auc.update(p, y)
        self.validation.update(p, y)
        self.log("auc", self.auc)
        self.log_dict(self.validation)

    def on_train_epoch_end(self):
        self.epochs.append((self(X).tolist(), self.logged() | {"rows": self.rows.compute().item()}))

    def logged(self):
        return {name: float(x) for name, x in self.trainer.callback_metrics.items()}


def loader(rows=slice(None)):
    return torch.utils.data.DataLoader(list(zip(X[rows], Y[rows], strict=True)), batch_size=16)


def trainer(folder, epochs, after_training=True, **options):
    best = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, monitor="auc", mode="max", save_on_train_epoch_end=after_training
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(
        accelerator="cpu", max_epochs=epochs, callbacks=[best], **quiet, **options
    )


def assert_validation_is_right(epochs):
    for p, logged in epochs:
        guesses = np.greater(p, 0.5)
        assert logged["auc"] == pytest.approx(sk.roc_auc_score(Y, p))
        assert logged["accuracy"] == pytest.approx(sk.accuracy_score(Y, guesses))
        assert logged["true_positives"] == Y.numpy() @ guesses


def test_lightning_logs_steps_and_epochs_and_resumes(tmp_path):
    model, run = Model(), trainer(tmp_path / "unbroken", 3)
    run.fit(model, loader(), loader())
    assert (len(model.steps), len(model.epochs)) == (21, 3)
    assert_validation_is_right(model.epochs)
    for y, p, logged in model.steps:
        assert logged["train_mae_step"] == pytest.approx(sk.mean_absolute_error(y, p))
        assert logged["mse"] == pytest.approx(sk.mean_squared_error(y, p))
    for epoch, (_, logged) in enumerate(model.epochs):
        p = torch.cat([p for _, p, _ in model.steps[7 * epoch : 7 * epoch + 7]])
        assert logged["train_mae_epoch"] == pytest.approx(sk.mean_absolute_error(Y, p))
    best = max(sk.roc_auc_score(Y, p) for p, _ in model.epochs)
    assert run.checkpoint_callback.best_model_score.item() == pytest.approx(best)

    for after_training in (True, False):
        folder, resumed = tmp_path / str(after_training), Model()
        short = trainer(folder, 1, after_training)
        short.fit(Model(), loader(), loader())
        checkpoint = short.checkpoint_callback.best_model_path
        trainer(folder, 3, after_training).fit(resumed, loader(), loader(), ckpt_path=checkpoint)
        for found, expected in zip(resumed.epochs[-2:], model.epochs[1:], strict=True):
            assert found == (expected[0], pytest.approx(expected[1]))


def train_as_one_of_two(folder):
    options = {"devices": 2, "strategy": "ddp", "use_distributed_sampler": False}
    checkpoint = None
    for epochs in (1, 2):
        model, run = Model(), trainer(folder, epochs, **options)
        rank = run.global_rank
        shards = loader(slice(rank, None, 2)), loader(slice(83, None) if rank else slice(83))
        run.fit(model, *shards, ckpt_path=checkpoint)
        checkpoint = run.checkpoint_callback.best_model_path
        errors = [(y - p).abs().sum().item() for y, p, _ in model.steps]
        Path(folder, f"{rank}-{epochs}.json").write_text(json.dumps([model.epochs, sum(errors)]))


def test_two_processes_with_uneven_shards_log_the_whole_and_resume(tmp_path):
    from fresh_process import torchrun

    torchrun(__file__, tmp_path)
    for epoch in (1, 2):
        ranks = [json.loads((tmp_path / f"{rank}-{epoch}.json").read_text()) for rank in (0, 1)]
        for epochs, _ in ranks:
            assert_validation_is_right(epochs)
            [(_, logged)] = epochs
            assert logged["rows"] == 100 * epoch
            assert logged["train_mae_epoch"] == pytest.approx(sum(x for _, x in ranks) / 100)


if __name__ == "__main__":
    train_as_one_of_two(sys.argv[1])
