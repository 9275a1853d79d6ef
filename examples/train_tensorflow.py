"""A Keras model in a TensorFlow loop written from scratch, with everything in `tf.function`.

Needs Keras, TensorFlow and the `examples` extra. Import `losses` and `metrics` from Keras instead,
and it runs unchanged.
"""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from streammetrics import losses, metrics


def main(epochs=10):
    images, digits = load_digits(return_X_y=True)
    train_x, val_x, train_y, val_y = train_test_split(
        np.float32(images / 16), digits, random_state=0
    )
    training = tf.data.Dataset.from_tensor_slices((train_x, train_y)).batch(32)
    validation = tf.data.Dataset.from_tensor_slices((val_x, val_y)).batch(32)

    keras.utils.set_random_seed(0)
    hidden = keras.layers.Dense(64, "relu", kernel_regularizer=keras.regularizers.L2(1e-4))
    model = keras.Sequential([keras.Input((64,)), hidden, keras.layers.Dense(10)])
    optimizer = keras.optimizers.Adam(3e-3)

    loss_fn = losses.SparseCategoricalCrossentropy(from_logits=True)
    accuracy, mean_loss = metrics.SparseCategoricalAccuracy(), metrics.Mean()
    val_accuracy = metrics.SparseCategoricalAccuracy()

    # The signature leaves the batch size open, so the short last batch needs no second trace.
    @tf.function(input_signature=training.element_spec)
    def train_step(x, y):
        with tf.GradientTape() as tape:
            logits = model(x, training=True)
            loss = loss_fn(y, logits) + sum(model.losses)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        accuracy.update_state(y, logits)
        mean_loss.update_state(loss)

    @tf.function(input_signature=validation.element_spec)
    def val_step(x, y):
        val_accuracy.update_state(y, model(x))

    for epoch in range(1, epochs + 1):
        for metric in (accuracy, mean_loss, val_accuracy):
            metric.reset_state()
        for x, y in training:
            train_step(x, y)
        for x, y in validation:
            val_step(x, y)
        print(
            f"epoch: {epoch} - loss: {mean_loss.result():.4f} - accuracy: {accuracy.result():.4f}"
            f" - val_accuracy: {val_accuracy.result():.4f}"
        )


if __name__ == "__main__":
    main()
