"""A training step's loss and gradient, beside the framework's own."""

import re

import jax
import keras
import torch
from torch.nn import functional

from benchmarks import contenders, inputs
from benchmarks.timing import duration, header, race, repeating, row
from streammetrics import losses

CASES = [
    ("MeanSquaredError", {}, inputs.real, [(32,), (1_000_000,)], functional.mse_loss),
    (
        "BinaryCrossentropy",
        {"from_logits": True},
        inputs.binary,
        [(32,), (1_000_000,)],
        lambda p, y: functional.binary_cross_entropy_with_logits(p, y.float()),
    ),
    (
        "SparseCategoricalCrossentropy",
        {"from_logits": True},
        inputs.logits,
        [(32, 10), (4096, 1000)],
        functional.cross_entropy,
    ),
]


def in_torch(loss, batches, device="cpu", finish=lambda: None):
    tensors = [(y, p.requires_grad_()) for y, p in contenders.as_tensors(batches, device)]
    return repeating(lambda y, p: torch.autograd.grad(loss(y, p), p), tensors, finish)


def in_jax(loss, batches):
    step = jax.jit(jax.value_and_grad(loss, 1))
    return repeating(lambda y, p: step(y, p)[1].block_until_ready(), contenders.as_jax(batches))


def main(only):
    header("Loss", "Shape", "Ours, PyTorch", "torch.nn.functional", "Ours, jit", "Keras, jit")
    for name, options, kind, shapes, native in CASES:
        for shape in shapes if re.search(only, name) else ():
            batches, ours = inputs.batches(kind, *shape), getattr(losses, name)(**options)
            runs = [
                in_torch(ours, batches),
                in_torch(lambda y, p, native=native: native(p, y), batches),
                in_jax(ours, batches),
                in_jax(getattr(keras.losses, name)(**options), batches),
            ]
            row(name, inputs.size_of(shape), *map(duration, race(dict(enumerate(runs))).values()))
