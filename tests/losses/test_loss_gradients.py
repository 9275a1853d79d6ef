"""A loss carries a gradient to every differentiable argument, or raises."""

import numpy as np
import pytest
from catalog import LOSSES, assert_close, assert_right, data, each

from streammetrics import losses

torch = pytest.importorskip("torch")
F = torch.nn.functional

WHOLE_BATCH = (losses.Circle, losses.Dice, losses.Tversky)
BY_SAMPLE = [case for case in LOSSES if case.cls not in WHOLE_BATCH]


def leaf(x):
    return torch.tensor(x, dtype=torch.float64, requires_grad=True)


@each(BY_SAMPLE)
@pytest.mark.parametrize("predictions", [leaf, np.asarray], ids=["tensor", "numpy"])
def test_the_gradient_of_a_weight_is_its_samples_loss(case, predictions):
    y, p = case.data(6)
    weights = leaf([1, 0, 2, 0.5, 0, 1])
    case.make()(y, predictions(p), weights).backward()
    assert_right(weights.grad.numpy(), [case.expected(y, p, sample_weight=x) for x in np.eye(6)])


SOFT_LABELLED = [
    case
    for case in LOSSES
    if case.kind in ("real", "vectors", "binary", "multi_label", "dense")
    and not case.has("class_weight")
    and case.cls not in (losses.Hinge, losses.SquaredHinge)
]


@each(SOFT_LABELLED)
@pytest.mark.parametrize("predictions", [leaf, np.asarray], ids=["tensor", "numpy"])
def test_the_gradient_reaches_the_labels(case, predictions, rng):
    y, p = case.data(6)
    y, direction = 0.8 * y + 0.05, rng.normal(size=y.shape)
    labels = leaf(y)
    case.make()(labels, predictions(p)).backward()
    ahead, behind = (case.expected(y + step * direction, p) for step in (1e-6, -1e-6))
    assert_close(np.vdot(labels.grad.numpy(), direction), (ahead - behind) / 2e-6, 1e-5, 1e-7)


@each(LOSSES)
def test_a_list_of_tensors_is_stacked(case):
    y, p = case.data(6)
    whole, rows = leaf(p), [leaf(row) for row in p]
    case.make()(y, whole).backward()
    value = case.make()(y, rows)
    value.backward()
    assert_right(value.item(), case.expected(y, p))
    assert_close(torch.stack([row.grad for row in rows]).numpy(), whole.grad.numpy())


@pytest.mark.parametrize("pack", [lambda *parts: parts, lambda *parts: dict(enumerate(parts))])
def test_a_users_loss_gets_a_tuple_or_dict_of_tensors_as_it_is(pack):
    received = []

    class Gaussian(losses.Loss):
        def call(self, y_true, y_pred):
            received.append(y_pred)
            return (y_true - y_pred[0]) ** 2 / y_pred[1]

    mean, variance = leaf([1, 2]), leaf([1, 4])
    value = Gaussian()(torch.zeros(2), pack(mean, variance), [1, 3])
    value.backward()
    assert type(received[0]) is type(pack())
    assert value.item() == 2
    assert (mean.grad.tolist(), variance.grad.tolist()) == ([1, 1.5], [-0.5, -0.375])


@pytest.mark.parametrize(
    ("loss", "y", "p", "expected"),
    [
        (losses.BinaryCrossentropy(True), [0, 1, 1], [-np.inf, 0, np.inf], [0, -1 / 6, 0]),
        (losses.CategoricalCrossentropy(True), [[1, 0, 0]], [[0, 0, -np.inf]], [[-0.5, 0.5, 0]]),
        (losses.SparseCategoricalCrossentropy(True), [0], [[0, 0, -np.inf]], [[-0.5, 0.5, 0]]),
    ],
)
def test_an_infinite_logit_on_the_right_side_has_no_gradient(loss, y, p, expected):
    logits = leaf(p)
    loss(y, logits).backward()
    assert_close(logits.grad.numpy(), expected)


def test_class_weights_equal_pytorchs():
    (y, p), class_weight = data("sparse"), [1, 0, 2, 0.5]
    y[::5] = -100
    ours, theirs = leaf(np.log(p)), leaf(np.log(p))
    loss = losses.SparseCategoricalCrossentropy(True, -100, "sum", class_weight=class_weight)
    loss(y, ours).backward()
    weight = torch.tensor(class_weight).double()
    F.cross_entropy(theirs, torch.tensor(y), weight, reduction="sum").backward()
    assert_close(ours.grad.numpy(), theirs.grad.numpy())
