"""Train a small NumPy network on scikit-learn's digits, with early stopping.

Needs the `examples` extra.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import streammetrics as sm


class Network:
    """One hidden layer, trained by gradient descent on the cross-entropy."""

    def __init__(self, rng, hidden=64, learning_rate=0.3):
        self.weights = [rng.normal(0, 0.15, (64, hidden)), rng.normal(0, 0.15, (hidden, 10))]
        self.learning_rate = learning_rate

    def __call__(self, images):
        self.hidden = np.maximum(images @ self.weights[0], 0)
        logits = self.hidden @ self.weights[1]
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def step(self, images, labels):
        scores = self(images)
        error = (scores - np.eye(10)[labels]) / len(labels)
        hidden_error = error @ self.weights[1].T * (self.hidden > 0)
        gradients = images.T @ hidden_error, self.hidden.T @ error
        self.weights = [
            w - self.learning_rate * g for w, g in zip(self.weights, gradients, strict=True)
        ]
        return scores


def batches(images, labels, order=None, size=32):
    order = np.arange(len(labels)) if order is None else order
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        yield images[rows], labels[rows]


def main():
    rng = np.random.default_rng(0)
    images, labels = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(images / 16, labels, test_size=0.2, random_state=0)
    x, x_val, y, y_val = train_test_split(x, y, test_size=0.2, random_state=0)

    model = Network(rng)
    loss_fn = sm.losses.SparseCategoricalCrossentropy()
    train = sm.MetricCollection([sm.Mean(name="loss"), "accuracy"])
    val = train.clone(prefix="val_")
    history = sm.History()
    best_weights = model.weights

    for epoch in history.epochs(100):
        with train.epoch(history):
            for inputs, targets in batches(x, y, rng.permutation(len(y))):
                scores = model.step(inputs, targets)
                train.update_state(targets, scores, loss=loss_fn(targets, scores))
        with val.epoch(history):
            for inputs, targets in batches(x_val, y_val):
                scores = model(inputs)
                val.update_state(targets, scores, loss=loss_fn(targets, scores))
        print(f"epoch {epoch:2}: {train} - {val}")
        if history.is_best("val_loss"):
            best_weights = model.weights  # No copy is needed, since each step makes new arrays.
        if history.should_stop("val_loss", patience=5):
            break

    best_epoch, best_loss = history.best("val_loss")
    model.weights = best_weights
    print(f"best epoch {best_epoch}: val_loss {best_loss:.4f}")

    test = sm.MetricCollection(
        {
            "loss": sm.Mean(),
            "accuracy": "accuracy",
            "top_3": sm.SparseTopKCategoricalAccuracy(k=3),
            "f1": sm.F1Score(average="macro"),
            "auc": sm.AUC(multi_label=True),
        },
        prefix="test_",
    )
    results = test.evaluate(batches(x_test, y_test), model, loss=loss_fn)
    print(test)
    return results, y_test, model(x_test)


if __name__ == "__main__":
    main()
