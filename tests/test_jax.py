import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_close, each, sigmoid, softmax

import streammetrics as sm
from streammetrics import losses

jax = pytest.importorskip("jax")
jnp = jax.numpy

# Compiling is slow, so each loss and option runs on one kind of data.
TRAINABLE = {(x.cls, str(x.options)): x for x in LOSSES if x.kind not in ("ids", "vectors")}


@each(METRICS)
def test_a_metric_takes_jax_arrays(case, rng):
    inputs = [*case.data(), rng.integers(3, size=48)]
    assert_close(case.make()(*map(jnp.asarray, inputs)), case.make()(*inputs), 1e-5)


def test_bfloat16_loses_nothing():
    assert sm.Sum()(jnp.ones(2560, jnp.bfloat16)) == 2560
    assert sm.SparseCategoricalAccuracy()([256], jnp.eye(300, dtype=jnp.bfloat16)[257:258]) == 0
    assert sm.TruePositives(0.3)([1], jnp.array([0.3], jnp.bfloat16)) == 0


@pytest.mark.parametrize("metric", [sm.AUC(), sm.MetricCollection(["mae"]), sm.WithInterval("mae")])
def test_a_metric_inside_jit_says_what_to_do(metric):
    with pytest.raises(ValueError, match=r"inside jax\.jit.*outside it"):
        jax.jit(metric.update_state)(jnp.ones(2), jnp.ones(2))


@each(TRAINABLE.values())
def test_a_loss_compiles_and_its_gradient_matches_finite_differences(case, rng):
    y, p = case.data(rows=8)
    weights, direction = np.array([1, 0, 2, 0.5, 1, 0, 1, 3]), rng.normal(size=p.shape)
    loss = case.make(**{"gamma": 2.0} if case.cls is losses.Circle else {})
    masked = np.where((weights == 0).reshape(-1, *[1] * (p.ndim - 1)), np.nan, p)
    value, gradient = jax.jit(jax.value_and_grad(loss, 1))(y, masked, weights)
    assert isinstance(value, jax.Array)
    assert_close(value, loss(y, p, weights), 1e-5)
    ahead, behind = (loss(y, p + step * direction, weights) for step in (1e-6, -1e-6))
    assert_close(np.vdot(gradient, direction), (ahead - behind) / 2e-6, 1e-3, atol=1e-5)


LOGITS = np.array([[0, 0, 0], [1e4, -1e4, 0], [-90, 90, 90], [0.5, -2, 1]])
ROWS = np.eye(3)[[0, 1, 2, 2]]


@pytest.mark.parametrize(
    ("loss", "labels", "expected"),
    [
        (losses.BinaryCrossentropy(True), ROWS, (sigmoid(LOGITS.clip(-99)) - ROWS) / 12),
        (losses.CategoricalCrossentropy(True), ROWS, (softmax(LOGITS) - ROWS) / 4),
        (losses.SparseCategoricalCrossentropy(True), ROWS.argmax(1), (softmax(LOGITS) - ROWS) / 4),
        (losses.MeanAbsoluteError(), ROWS, np.sign(LOGITS - ROWS) / 12),
        (losses.LogCosh(), ROWS, np.tanh(LOGITS - ROWS) / 12),
        (losses.Huber(), ROWS, (LOGITS - ROWS).clip(-1, 1) / 12),
    ],
)
def test_gradients_at_zero_and_extreme_logits(loss, labels, expected):
    for gradient in (jax.grad(loss, 1), jax.jit(jax.grad(loss, 1))):
        assert_close(gradient(labels, jnp.asarray(LOGITS)), expected, 1e-5, atol=1e-7)


def test_values_are_checked_outside_jit_and_shapes_inside():
    loss = losses.BinaryCrossentropy()
    with pytest.raises(ValueError, match="from_logits=True"):
        jax.grad(loss, 1)(jnp.ones(2), jnp.full(2, 3.0))
    with pytest.raises(ValueError, match="same shape"):
        jax.jit(loss)(jnp.ones(2), jnp.ones(3))
