"""The same metrics in each library, ready to race on that library's own arrays."""

import jax
import numpy as np
import torch
import torchmetrics

import streammetrics as sm
from benchmarks.timing import repeating

ROUTES = ["Plain", "Compiled", "Our jit"]


def as_tensors(batches, device="cpu"):
    return [[torch.tensor(x, device=device) for x in batch] for batch in batches]


def as_jax(batches):
    return [[jax.numpy.asarray(x) for x in batch] for batch in batches]


def as_one(metrics):
    return metrics[0] if len(metrics) == 1 else sm.MetricCollection(metrics)


def our_routes(make, batches, name):
    """A contender for each route, after checking that those very contenders agree."""
    plain, compiled, traced = as_one(make()), as_one(make()).compile(), as_one(make())
    jitted, states = under_jit([traced], batches)
    runs = [*(repeating(x.update_state, batches) for x in (plain, compiled)), jitted]
    for run in runs[:2]:
        run(1)  # `under_jit` has taken in the first batch too.
    for run in runs:
        run(len(batches))
    expected = jax.tree.leaves(plain.result())
    for route, found in (
        ("compiled", compiled.result()),
        ("jit", traced.stateless_result(*states)),
    ):
        np.testing.assert_allclose(
            jax.tree.leaves(found), expected, 1e-5, err_msg=f"{name}, {route}"
        )
    return dict(zip(ROUTES, runs, strict=True))


def keras_eager(metrics, batches):
    def update(y, p):
        for metric in metrics:
            metric.update_state(y, p)

    def finish():
        jax.block_until_ready([variable.value for x in metrics for variable in x.variables])

    return repeating(update, as_jax(batches), finish)


def under_jit(metrics, batches):
    """The same step for Keras' metrics and ours, and the states that it keeps up to date."""
    batches = as_jax(batches)
    for metric in metrics:
        metric.update_state(*batches[0])  # Some build their variables on the first batch.
    states = [[variable.value for variable in metric.variables] for metric in metrics]

    @jax.jit
    def step(states, *batch):
        return [x.stateless_update_state(s, *batch) for x, s in zip(metrics, states, strict=True)]

    def update(*batch):
        states[:] = step(states, *batch)

    return repeating(update, batches, lambda: jax.block_until_ready(states)), states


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
