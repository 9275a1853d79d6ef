"""Every example runs, and its figures are right."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from catalog import assert_close
from fresh_process import python, torchrun
from sklearn import metrics as sk

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return runpy.run_path(str(EXAMPLES / name))


def printed_figures(output):
    pairs = (item.split(": ") for item in output.splitlines()[-1].split(" - "))
    return {name: float(value) for name, value in pairs}


def test_digits(capsys):
    results, y, p = example("train_digits.py")["main"]()
    expected = {
        "test_loss": sk.log_loss(y, p),
        "test_accuracy": sk.accuracy_score(y, p.argmax(1)),
        "test_top_3": sk.top_k_accuracy_score(y, p, k=3),
        "test_f1": sk.f1_score(y, p.argmax(1), average="macro"),
        "test_auc": sk.roc_auc_score(y, p, multi_class="ovr"),
    }
    assert_close(results, expected, 1e-5)
    assert results["test_accuracy"] > 0.95
    assert 5 < capsys.readouterr().out.count("\nepoch") < 99


def test_rare_events(tmp_path):
    module = example("rare_events.py")
    results = module["main"](tmp_path / "figure.png")
    y, p, channel = map(np.concatenate, zip(*module["batches"](), strict=True))
    assert_close(results["auc"].value, sk.roc_auc_score(y, p), 1e-5)
    by_phone = channel == "phone"
    assert_close(results["by_channel"]["phone"], sk.roc_auc_score(y[by_phone], p[by_phone]))
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


KILL_AT_STEP_68 = """
import os, runpy, signal, sys
from pathlib import Path

main = runpy.run_path(sys.argv[1])["main"]
batch_at = main.__globals__["batch_at"]
main.__globals__["batch_at"] = lambda step: (
    os.kill(os.getpid(), signal.SIGKILL) if step == 68 else batch_at(step)
)
main(Path(sys.argv[2]))
"""


def test_pytorch_resumes_after_a_kill_in_mid_epoch(tmp_path, capsys):
    pytest.importorskip("torch")
    main, checkpoint = example("train_pytorch.py")["main"], tmp_path / "killed.pt"
    unbroken = main(tmp_path / "unbroken.pt")
    assert unbroken["loss"][-1] < 0.6 * unbroken["loss"][0]
    killed = python("-c", KILL_AT_STEP_68, EXAMPLES / "train_pytorch.py", checkpoint, check=False)
    assert killed.returncode == -9
    assert main(checkpoint).history == unbroken.history
    assert "resuming at step 60" in capsys.readouterr().out


OURS_THEN_KERAS = """
import sys
from pathlib import Path

source = Path(sys.argv[1]).read_text()
assert source.count("from streammetrics import") == 1
for package in ("streammetrics", "keras"):
    exec(source.replace("from streammetrics", f"from {package}"), {"__name__": "__main__"})
"""


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_a_loop_from_scratch_reaches_the_figures_of_keras_own_losses_and_metrics(backend):
    pytest.importorskip("keras")
    pytest.importorskip(backend)
    output = python("-c", OURS_THEN_KERAS, EXAMPLES / f"train_{backend}.py").stdout
    epochs = [printed_figures(line) for line in output.splitlines()]
    assert len(epochs) == 20
    for ours, theirs in zip(epochs[:10], epochs[10:], strict=True):
        # Rounding may steer the two runs apart, by one image of the 450 in the validation set.
        assert ours == pytest.approx(theirs, abs=0.0025)
        assert ours["loss"] == pytest.approx(theirs["loss"], abs=0.0005)
    assert epochs[9]["val_accuracy"] > 0.93


def test_recommender():
    module = example("evaluate_recommender.py")
    _, chosen, scores = map(np.concatenate, zip(*module["batches"](), strict=True))
    items = np.arange(scores.shape[1])
    relevance = chosen[:, None] == items
    expected = {
        "ndcg@10": sk.ndcg_score(relevance, scores, k=10),
        "hit_rate@10": sk.top_k_accuracy_score(chosen, scores, k=10, labels=items),
        # With one relevant item in a list, its precision is its reciprocal rank.
        "mrr": sk.label_ranking_average_precision_score(relevance, scores),
        "user_auc": sk.roc_auc_score(relevance, scores, average="samples"),
    }
    assert_close(module["main"](), expected, 1e-5)


def test_torchrun_counts_each_row_once():
    pytest.importorskip("torch")
    y, p = (x.numpy() for x in example("evaluate_torchrun.py")["dataset"]().tensors)
    (tn, _), (_, tp) = sk.confusion_matrix(y, p > 0.5)
    expected = {"accuracy": (tp + tn) / len(y), "auc": sk.roc_auc_score(y, p)}
    expected |= {"true_positives": tp, "true_negatives": tn}
    assert_close(printed_figures(torchrun(EXAMPLES / "evaluate_torchrun.py")), expected, atol=5e-5)


ONE_IDLE_RANK = """
import torch.distributed as dist
import streammetrics as sm

dist.init_process_group("gloo")
local = sm.MetricCollection(["accuracy", "auc", sm.F1Score(), sm.Sum()])
if dist.get_rank() == 1:
    local.update_state([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], sum=3)
before = local.result()
twice = [sm.synchronize(local).result() for _ in range(2)]
assert twice == [{"accuracy": 0.75, "auc": 0.75, "f1_score": 2 / 3, "sum": 3}] * 2, twice
assert local.result() == before
print("agreed", flush=True)
dist.destroy_process_group()
"""


def test_a_rank_without_data_gets_the_same_result_each_time(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "idle.py").write_text(ONE_IDLE_RANK)
    assert torchrun(tmp_path / "idle.py").count("agreed") == 2


def test_dask():
    pytest.importorskip("distributed")
    load = example("evaluate_dask.py")["load_partition"]
    y, p = map(np.concatenate, zip(*map(load, range(4)), strict=True))
    expected = {
        "auc": sk.roc_auc_score(y, p),
        "average_precision": sk.average_precision_score(y, p),
        "recall": sk.recall_score(y, p > 0.5),
    }
    assert_close(printed_figures(python(EXAMPLES / "evaluate_dask.py").stdout), expected, atol=5e-5)
