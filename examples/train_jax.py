"""A Keras model in a JAX loop written from scratch, with the loss and the metrics under `jax.jit`.

Needs Keras, JAX and the `examples` extra. Import `losses` and `metrics` from Keras instead, and it
runs unchanged.
"""

import os

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from streammetrics import losses, metrics


def batches(images, labels, size=32):
    for start in range(0, len(labels), size):
        yield images[start : start + size], labels[start : start + size]


def values_of(variables):
    return [variable.value for variable in variables]


def main(epochs=10):
    images, digits = load_digits(return_X_y=True)
    train_x, val_x, train_y, val_y = train_test_split(
        np.float32(images / 16), np.eye(10, dtype=np.float32)[digits], random_state=0
    )

    keras.utils.set_random_seed(0)
    hidden = keras.layers.Dense(64, "relu", kernel_regularizer=keras.regularizers.L2(1e-4))
    model = keras.Sequential([keras.Input((64,)), hidden, keras.layers.Dense(10)])
    optimizer = keras.optimizers.Adam(3e-3)
    optimizer.build(model.trainable_variables)

    loss_fn = losses.CategoricalCrossentropy(from_logits=True)
    accuracy, mean_loss = metrics.CategoricalAccuracy(), metrics.Mean()
    val_accuracy = metrics.CategoricalAccuracy()

    def objective(weights, right, x, y):
        logits, _ = model.stateless_call(weights, [], x, training=True)
        loss = loss_fn(y, logits) + hidden.kernel_regularizer(weights[0])
        return loss, accuracy.stateless_update_state(right, y, logits)

    @jax.jit
    def train_step(state, x, y):
        weights, moments, right, total = state
        (loss, right), gradients = jax.value_and_grad(objective, has_aux=True)(weights, right, x, y)
        weights, moments = optimizer.stateless_apply(moments, gradients, weights)
        return weights, moments, right, mean_loss.stateless_update_state(total, loss)

    @jax.jit
    def val_step(weights, right, x, y):
        return val_accuracy.stateless_update_state(
            right, y, model.stateless_call(weights, [], x)[0]
        )

    weights, moments = values_of(model.trainable_variables), values_of(optimizer.variables)
    for epoch in range(1, epochs + 1):
        state = (
            weights,
            moments,
            accuracy.stateless_reset_state(),
            mean_loss.stateless_reset_state(),
        )
        for x, y in batches(train_x, train_y):
            state = train_step(state, x, y)
        weights, moments, right, total = state

        # The other way in and out of a compiled step: through the metric's own variables.
        val_accuracy.reset_state()
        values = values_of(val_accuracy.variables)
        for x, y in batches(val_x, val_y):
            values = val_step(weights, values, x, y)
        for variable, value in zip(val_accuracy.variables, values, strict=True):
            variable.assign(value)

        print(
            f"epoch: {epoch} - loss: {mean_loss.stateless_result(total):.4f}"
            f" - accuracy: {accuracy.stateless_result(right):.4f}"
            f" - val_accuracy: {val_accuracy.result():.4f}"
        )


if __name__ == "__main__":
    main()
