"""The same metrics in each library, ready to race on that library's own arrays."""

import jax
import numpy as np
import torch
import torchmetrics

import streammetrics as sm
from benchmarks.timing import repeating

ROUTES = ["NumPy", "NumPy, compiled", "Tensors", "Tensors, compiled", "Our jit"]


def as_tensors(batches, device="cpu"):
    return [[torch.tensor(x, device=device) for x in batch] for batch in batches]


def as_jax(batches):
    return [[jax.numpy.asarray(x) for x in batch] for batch in batches]


def as_one(metrics):
    return metrics[0] if len(metrics) == 1 else sm.MetricCollection(metrics)


def our_routes(make, batches, name):
    """A contender for each route, after checking that those very contenders agree."""
    subjects = [as_one(make()), as_one(make()).compile(), as_one(make()), as_one(make()).compile()]
    fed = [batches, batches, *[as_tensors(batches)] * 2]
    runs = [repeating(x.update_state, given) for x, given in zip(subjects, fed, strict=True)]
    for subject in subjects:
        subject.update_state(*batches[0])  # `under_jit` takes in the first batch too.
    jitted, states = under_jit([traced := as_one(make())], batches)
    for run in (*runs, jitted):
        run(len(batches))
    expected, *others = (*(x.result() for x in subjects), traced.stateless_result(*states))
    for route, found in zip(ROUTES[1:], others, strict=True):
        np.testing.assert_allclose(
            jax.tree.leaves(found), jax.tree.leaves(expected), 1e-5, err_msg=f"{name}, {route}"
        )
    return dict(zip(ROUTES, (*runs, jitted), strict=True))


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


def torchmetrics_update(metrics):
    named = {str(number): metric for number, metric in enumerate(metrics)}
    subject = metrics[0] if len(metrics) == 1 else torchmetrics.MetricCollection(named)
    return subject.update


def torcheval_update(metrics):
    def update(p, y):
        for metric in metrics:
            metric.update(p, y)

    return metrics[0].update if len(metrics) == 1 else update


def in_pytorch(case, classes, tensors):
    """The case's PyTorch peers. They take one sample a row, so they flatten what has more axes."""
    y, p = tensors[0]
    is_flat = y.ndim == 1 or y.shape[1:] == (1,)
    found = {}
    for name, make, to_update in (
        ("torchmetrics", case.torchmetrics, torchmetrics_update),
        ("torcheval", case.torcheval, torcheval_update),
    ):
        if make:
            update = to_update(make(classes))
            update = update if is_flat else _flattening(update, p.ndim > y.ndim)
            found[name] = repeating(update, [batch[::-1] for batch in tensors])
    return found


def _flattening(update, has_rows):
    return lambda p, y: update(p.flatten(0, -2 if has_rows else -1), y.flatten())


def require_agreement(ours, theirs, name):
    """A race means nothing unless both sides compute the same number."""
    np.testing.assert_allclose(np.squeeze(ours), np.squeeze(theirs), 2e-3, err_msg=name)
