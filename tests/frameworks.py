"""What the tests of PyTorch, TensorFlow and devices have in common."""

import numpy as np
from catalog import LOSSES, weights_for

import streammetrics as sm
from streammetrics import losses

ONE_OF_EACH_LOSS = list({case.cls: case for case in LOSSES}.values())


def loss_weights(case, rows):
    """The reference of a loss that is defined on its batch knows no weights."""
    spans_batch = case.cls in (losses.Circle, losses.Dice, losses.Tversky) and not case.has("axis")
    return np.ones(rows) if spans_batch else weights_for(rows)


class Bias(sm.Metric):
    """A user's metric, written in NumPy."""

    def __init__(self):
        super().__init__()
        self.total = self.add_variable()

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.total.assign_add(np.sum(y_pred - y_true))

    def result(self):
        return self.total
