"""Each recipe runs as it is printed, and gives the figures of an independent library."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

PAGE = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
RECIPES = dict(re.findall(r"^## (.*?)\n.*?^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))

X, Y = make_classification(150, 5, flip_y=0.3, random_state=0)
X = X.astype(np.float32)
SPLIT = {"x": X[:100], "y": Y[:100], "val_x": X[100:], "val_y": Y[100:]}


@pytest.fixture(autouse=True)
def offline_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def cook(code, **given):
    for module in re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE):
        pytest.importorskip(module)
    exec(code, given)
    return given


def close(expected):
    return pytest.approx(expected, rel=1e-5)


def test_every_recipe_has_a_test_here():
    assert PAGE.count("```python") == len(RECIPES)
    source = Path(__file__).read_text()
    assert [title for title in RECIPES if f'"{title}"' not in source] == []


@pytest.mark.parametrize("title", ["Lightning", "Accelerate"])
def test_a_pytorch_classifier(title, torch):
    model = torch.nn.Sequential(torch.nn.Linear(5, 1), torch.nn.Sigmoid(), torch.nn.Flatten(0))
    p = model(torch.tensor(X)).detach().numpy()
    loader = torch.utils.data.DataLoader(list(zip(X, Y, strict=True)), batch_size=32)
    assert cook(RECIPES[title], model=model, loader=loader)["logs"] == close(
        {
            "val_auc": sk.roc_auc_score(Y, p),
            "val_accuracy": sk.accuracy_score(Y, p > 0.5),
            "val_recall": sk.recall_score(Y, p > 0.5),
        }
    )


@pytest.mark.parametrize("by_batch", [True, False])
def test_hugging_face(by_batch, torch):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 7, "n_embd": 8, "n_layer": 1, "n_head": 1, "initializer_range": 0.5}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    model, ids = transformers.GPT2LMHeadModel(config).eval(), torch.randint(7, (21, 9))
    labels = ids.where(torch.arange(9) < torch.randint(2, 10, (21, 1)), -100)
    whole = model(ids, labels=labels)
    is_right = (whole.logits.argmax(-1)[:, :-1] == ids[:, 1:])[labels[:, 1:] != -100]

    code = RECIPES["Hugging Face Trainer"].replace("metrics=True", f"metrics={by_batch}")
    dataset = [{"input_ids": x, "labels": y} for x, y in zip(ids, labels, strict=True)]
    names = cook(code, model=model, dataset=dataset)
    assert names["arguments"].batch_eval_metrics is by_batch
    assert names["logs"]["eval_perplexity"] == close(whole.loss.exp().item())
    assert names["logs"]["eval_accuracy"] == close(is_right.double().mean().item())
    assert names["trainer"].evaluate(dataset[:3])["eval_perplexity"] == close(
        model(ids[:3], labels=labels[:3]).loss.exp().item()
    )


def test_flax(rng):
    nnx = pytest.importorskip("flax.nnx")
    model, y = nnx.Linear(5, 3, rngs=nnx.Rngs(0)), rng.integers(3, size=150)
    batches = zip(np.split(X, [64, 128]), np.split(y, [64, 128]), strict=True)
    p = np.asarray(nnx.softmax(model(X)))
    assert cook(RECIPES["Flax NNX"], model=model, batches=batches)["logs"] == close(
        {"accuracy": sk.accuracy_score(y, p.argmax(1)), "loss": sk.log_loss(y, p)}
    )


def test_keras():
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Dense(1, "sigmoid")])
    history = cook(RECIPES["Keras"], model=model, **SPLIT)["history"].history
    assert history["val_auc"][-1] == close(sk.roc_auc_score(Y[100:], model.predict(X[100:])))


def test_segmentation(torch):
    logits, masks = (
        torch.randn(2, 3, 6, 7),
        torch.tensor([0, 1, 2, 255])[torch.randint(4, (2, 6, 7))],
    )
    logs = cook(RECIPES["Channels-first segmentation"], logits=logits, masks=masks)["logs"]
    y, guesses = masks[masks != 255], logits.argmax(1)[masks != 255]
    assert logs["iou"] == close(sk.jaccard_score(y, guesses, average="macro"))
    expected = torch.nn.functional.cross_entropy(logits, masks, ignore_index=255)
    assert logs["loss"].item() == close(expected.item())


def test_xgboost():
    model = cook(RECIPES["XGBoost"], **SPLIT)["model"]
    p = model.predict_proba(X[100:])[:, 1]
    assert model.best_score == close(sk.average_precision_score(Y[100:], p))
    assert model.best_score == close(max(model.evals_result()["validation_0"]["average_precision"]))


def test_scikit_learn():
    scores = cook(RECIPES["scikit-learn"], model=LogisticRegression(), x=X, y=Y)["scores"]
    assert scores == close(cross_val_score(LogisticRegression(), X, Y, scoring="neg_brier_score"))


def test_tensorboard(rng):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    epochs = [[(rng.integers(3, size=40), rng.dirichlet([1, 1, 1], 40))] for _ in range(2)]
    cook(RECIPES["TensorBoard"], epochs=epochs)
    written = events.EventAccumulator("runs").Reload().Scalars("val/f1_score_dog")
    expected = [sk.f1_score(y, p.argmax(1), average=None)[1] for [(y, p)] in epochs]
    assert [event.value for event in written] == close(expected)
