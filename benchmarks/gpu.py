"""Updates on CUDA tensors beside torchmetrics, which keeps its state on the device."""

import re

import torch
import torchmetrics as tm
from torchmetrics import classification as tc

import streammetrics as sm
from benchmarks.inputs import size_of
from benchmarks.timing import duration, header, race, repeating, row

UNCHECKED = {"validate_args": False}
SCORES = [(256, 1000), (8, 512, 50_000)]
STREAMS = [(4096,), (4, 512, 512)]
CASES = [
    (
        sm.SparseCategoricalAccuracy(),
        lambda n: tc.MulticlassAccuracy(n, average="micro", **UNCHECKED),
        SCORES,
    ),
    (
        sm.SparseTopKCategoricalAccuracy(),
        lambda n: tc.MulticlassAccuracy(n, top_k=5, average="micro", **UNCHECKED),
        SCORES,
    ),
    (sm.Perplexity(from_logits=True), lambda n: tm.text.Perplexity(), SCORES),
    (sm.F1Score("macro"), lambda n: tc.MulticlassF1Score(n, **UNCHECKED), SCORES[:1]),
    (sm.BinaryAccuracy(), lambda n: tc.BinaryAccuracy(**UNCHECKED), STREAMS),
    (sm.AUC(200), lambda n: tc.BinaryAUROC(thresholds=200, **UNCHECKED), STREAMS),
    (sm.MeanSquaredError(), lambda n: tm.MeanSquaredError(), STREAMS),
]


def batch_of(shape):
    if shape in STREAMS:
        return torch.randint(2, shape, device="cuda"), torch.rand(shape, device="cuda")
    y, p = torch.randint(shape[-1], shape[:-1], device="cuda"), torch.randn(shape, device="cuda")
    return y, p.scatter_(-1, y[..., None], 3.5)


def extra_memory(run):
    torch.cuda.reset_peak_memory_stats()
    run(1)
    return f"{(torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) / 2**20:.0f} MiB"


def main(only):
    torch.manual_seed(0)
    header(torch.cuda.get_device_name(), "Shape", "Ours", "torchmetrics", "Our memory", "Theirs")
    for template, make_peer, shapes in CASES:
        name = type(template).__name__
        for shape in shapes if re.search(only, name) else ():
            (y, p), ours, peer = batch_of(shape), template.clone(), make_peer(shape[-1]).cuda()
            if y.shape == p.shape:
                theirs = p, y
            elif isinstance(ours, sm.Perplexity):
                theirs = p.reshape(1, -1, shape[-1]), y.reshape(1, -1)
            else:
                theirs = p.reshape(-1, shape[-1]), y.reshape(-1)
            runs = {
                "ours": repeating(ours.update_state, [(y, p)], torch.cuda.synchronize),
                "peer": repeating(peer.update, [theirs], torch.cuda.synchronize),
            }
            times = map(duration, race(runs, rounds=5).values())
            torch.testing.assert_close(ours.result(), peer.compute().item(), rtol=2e-3, atol=0)
            row(name, size_of(shape), *times, *map(extra_memory, runs.values()))
