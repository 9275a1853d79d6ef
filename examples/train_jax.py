"""Train with a streammetrics loss inside `jax.jit`, and update the metrics outside it."""

import jax
import jax.numpy as jnp

import streammetrics as sm

loss_fn = sm.losses.BinaryCrossentropy(from_logits=True)


@jax.jit
def step(weights, inputs, labels):
    def objective(weights):
        logits = inputs @ weights
        return loss_fn(labels, logits), logits

    (loss, logits), gradient = jax.value_and_grad(objective, has_aux=True)(weights)
    return weights - 0.1 * gradient, loss, logits


def main():
    inputs = jax.random.normal(jax.random.key(0), (20, 128, 8))
    chances = jax.nn.sigmoid(inputs @ jnp.linspace(-2, 2, 8))
    labels = jax.random.bernoulli(jax.random.key(1), chances)

    weights = jnp.zeros(8)
    train = sm.MetricCollection([sm.Mean(name="loss"), sm.BinaryAccuracy(from_logits=True), "auc"])
    history = sm.History()
    for _ in range(5):
        with train.epoch(history):
            for x, y in zip(inputs, labels, strict=True):
                weights, loss, logits = step(weights, x, y)
                train.update_state(y, logits, loss=loss)
    print(history)
    return history


if __name__ == "__main__":
    main()
