"""The same metrics in each library, ready to race on that library's own arrays."""

import jax
import numpy as np
import torch
import torchmetrics

import streammetrics as sm
from benchmarks.timing import repeating


def as_tensors(batches, device="cpu"):
    return [[torch.tensor(x, device=device) for x in batch] for batch in batches]


def as_jax(batches):
    return [[jax.numpy.asarray(x) for x in batch] for batch in batches]


def ours(metrics, batches):
    subject = metrics[0] if len(metrics) == 1 else sm.MetricCollection(metrics)
    return repeating(subject.update_state, batches)


def keras_eager(metrics, batches):
    def update(y, p):
        for metric in metrics:
            metric.update_state(y, p)

    def finish():
        jax.block_until_ready([variable.value for x in metrics for variable in x.variables])

    return repeating(update, as_jax(batches), finish)


def keras_jit(metrics, batches):
    batches = as_jax(batches)
    for metric in metrics:
        metric.update_state(*batches[0])  # Some build their variables on the first batch.
    states = [[variable.value for variable in metric.variables] for metric in metrics]

    @jax.jit
    def step(states, y, p):
        return [x.stateless_update_state(s, y, p) for x, s in zip(metrics, states, strict=True)]

    def update(y, p):
        states[:] = step(states, y, p)

    return repeating(update, batches, lambda: jax.block_until_ready(states))


def in_torchmetrics(metrics, batches):
    named = {str(number): metric for number, metric in enumerate(metrics)}
    subject = metrics[0] if len(metrics) == 1 else torchmetrics.MetricCollection(named)
    return repeating(subject.update, [batch[::-1] for batch in as_tensors(batches)])


def in_torcheval(metrics, batches):
    def update(y, p):
        for metric in metrics:
            metric.update(p, y)

    return repeating(update, as_tensors(batches))


def require_agreement(ours, theirs, name):
    """A race means nothing unless both sides compute the same number."""
    np.testing.assert_allclose(np.squeeze(ours), np.squeeze(theirs), 2e-3, err_msg=name)
