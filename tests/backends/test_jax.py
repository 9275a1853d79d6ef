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


@each(TRAINABLE.values())
def test_a_loss_compiles_and_its_gradient_matches_finite_differences(case, rng):
    y, p = case.data(rows=8)
    weights, direction = np.array([1, 0, 2, 0.5, 1, 0, 1, 3]), rng.normal(size=p.shape)
    loss = case.make(**{"gamma": 2.0} if case.cls is losses.Circle else {})
    masked = np.where((weights == 0).reshape(-1, *[1] * (p.ndim - 1)), np.nan, p)
    with jax.numpy_rank_promotion("raise"):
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


EAGER_OR_JIT = pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
SCORES = [[0.0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("cls", "options", "y", "p"),
    [
        (losses.SparseCategoricalCrossentropy, {"from_logits": True}, [1, -1], SCORES),
        (losses.SparseCategoricalCrossentropy, {"from_logits": True}, [1, 3], SCORES),
        (losses.SparseCategoricalCrossentropy, {"from_logits": True}, [1, 0.5], SCORES),
        (losses.BinaryCrossentropy, {}, [1, 1], [0.5, 3]),
        (losses.BinaryCrossentropy, {}, [1, 255], [0.5, 0.5]),
        (losses.CategoricalCrossentropy, {}, [[1, 0], [1, 1]], [[0.5, 0.5], [0.5, 0.5]]),
        (losses.Dice, {"axis": 1}, [[1, 0], [1, 0]], [[0.5, 0.5], [3, -2]]),
        (losses.CTC, {}, [[1, 2, 0], [0, 1, 2]], np.zeros((2, 4, 3))),
    ],
)
def test_under_jit_a_sample_that_breaks_a_rule_gives_nan(cls, options, y, p):
    loss, y, p = cls(reduction=None, **options), np.array(y), np.array(p)
    assert_close(jax.jit(loss)(y, p), [loss(y[:1], p[:1])[0], np.nan], 1e-6)
    assert np.isnan(jax.jit(jax.grad(lambda p: loss(y, p).sum()))(p)[1]).any()


@pytest.mark.parametrize("weight", [np.nan, np.inf])
def test_under_jit_a_weight_that_is_not_finite_gives_nan(weight):
    loss = jax.jit(losses.MeanSquaredError(reduction=None))
    assert_close(loss(np.zeros(2), np.ones(2), np.array([2, weight])), [2, np.nan])


@EAGER_OR_JIT
def test_gradients_reach_labels_and_weights(wrap):
    y, p, weights = jnp.array([1.0, 2, 3]), np.array([2.0, 4, 6]), jnp.array([1.0, 0, 2])
    loss = losses.MeanSquaredError(reduction="sum")
    of_y, of_weights = wrap(jax.grad(lambda y, w: loss(y, p, w), (0, 1)))(y, weights)
    assert_close(of_y, [-2, 0, -12])
    assert_close(of_weights, [1, 4, 9])
    soft = wrap(jax.grad(losses.CategoricalCrossentropy(True, reduction="sum")))
    assert_close(soft(jnp.array([[1.0, 0]]), np.log([[0.2, 0.8]])), -np.log([[0.2, 0.8]]), 1e-6)


@EAGER_OR_JIT
def test_infinite_logits_give_the_limit(wrap):
    binary = wrap(jax.value_and_grad(losses.BinaryCrossentropy(True), 1))
    value, gradient = binary(jnp.array([0, 1]), jnp.array([-np.inf, 0]))
    assert_close(value, np.log(2) / 2, 1e-6)
    assert_close(gradient, [0, -0.25])
    logits = jnp.array([[-np.inf, 0, 0]] * 2)
    for cls, y in [
        (losses.CategoricalCrossentropy, jnp.eye(3)[:2]),
        (losses.SparseCategoricalCrossentropy, jnp.arange(2)),
    ]:
        assert_close(wrap(cls(True, reduction=None))(y, logits), [np.inf, np.log(2)], 1e-6)
        gradient = wrap(jax.grad(cls(True), 1))(y[1:], logits[1:])
        assert_close(gradient, [[0, -0.5, 0.5]], 1e-6)


@EAGER_OR_JIT
def test_labels_beyond_int32(wrap):
    y, p = np.array([3_000_000_000]), jnp.array([3e9])
    assert wrap(lambda p: losses.MeanAbsoluteError()(y, p))(p) == 0
    metric = sm.MeanAbsoluteError()
    step = wrap(lambda p: metric.stateless_update_state(metric.stateless_reset_state(), y, p))
    assert metric.stateless_result(step(p)) == 0


def test_circle_refuses_labels_that_float32_would_fuse():
    embeddings = jnp.array([[1.0, 0], [0.8, 0.6], [0, 1], [0.6, 0.8]])
    loss, y = losses.Circle(gamma=2.0), np.array([0, 0, 1, 1])
    with pytest.raises(ValueError, match="Number the classes from 0"):
        loss(y + 2**40, embeddings)
    assert_close(loss(y, embeddings), loss(y, np.asarray(embeddings)), 1e-5)
