"""A loss that has seen a batch's shapes before takes a short cut, which must change nothing."""

import numpy as np
import pytest
from catalog import LOSSES, assert_close, assert_right, each
from frameworks import loss_weights

from streammetrics import losses


@pytest.fixture(params=["numpy", "torch"])
def convert(request):
    return np.array if request.param == "numpy" else pytest.importorskip("torch").tensor


@each(LOSSES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_each_call_equals_the_reference(case, is_weighted, convert):
    loss, weights = case.make(), loss_weights(case, 8) if is_weighted else None
    for seed in (0, 1):
        y, p = case.data(8, seed)
        found = loss(convert(y), convert(p), convert(weights) if is_weighted else None)
        assert_right(float(found), case.expected(y, p, sample_weight=weights))


@pytest.mark.parametrize(
    ("reduction", "plain", "weighted"),
    [
        ("none", [2, 6], [6, 0]),
        ("sum", 8, 6),
        ("mean", 4, 3),
        ("mean_with_sample_weight", 4, 2),
    ],
)
def test_each_reduction(reduction, plain, weighted, convert):
    loss, y = losses.MeanAbsoluteError(reduction), convert(np.zeros((2, 2)))
    for _ in range(2):
        assert_close(np.asarray(loss(y, convert(np.array([[1.0, 3], [5, 7]])))), plain)
        for hidden in (7, np.nan):
            p = convert(np.array([[1.0, 3], [5, hidden]]))
            assert_close(np.asarray(loss(y, p, convert([3, 0]))), weighted)


@pytest.mark.parametrize("loss", [losses.BinaryCrossentropy(), losses.binary_crossentropy])
def test_a_later_batch_is_checked_too(loss, convert):
    loss(convert([0, 1]), convert([0.5, 0.5]))
    with pytest.raises(ValueError, match=r"y_pred.*the first at index 1"):
        loss(convert([0, 1]), convert([0.5, 3.0]))


def test_later_weights_and_options_are_checked_too():
    loss, y, p = losses.Huber(), np.zeros(2), np.full(2, 4.0)
    loss(y, p, np.ones(2))
    with pytest.raises(ValueError, match="sample_weight"):
        loss(y, p, np.array([1, np.inf]))
    assert [losses.huber(y, p, delta) for delta in (1, 2)] == [3.5, 6]
    with pytest.raises(ValueError, match="delta"):
        losses.huber(y, p, True)


@each(LOSSES)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_number_of_rows_may_change(case, is_weighted, convert):
    loss = case.make()
    for rows in (8, 13, 6):
        (y, p), weights = case.data(rows), loss_weights(case, rows) if is_weighted else None
        found = loss(convert(y), convert(p), convert(weights) if is_weighted else None)
        assert_right(float(found), case.expected(y, p, sample_weight=weights))


def test_a_later_batch_must_line_up_too(convert):
    loss, zeros = losses.MeanSquaredError(None), lambda *shape: convert(np.zeros(shape))
    assert loss(zeros(3, 2), zeros(3, 2), zeros(3)).shape == (3,)
    assert loss(zeros(5, 2), zeros(5, 2), zeros(5)).shape == (5,)
    with pytest.raises(ValueError, match=r"\(4, 2\) and \(5, 2\)"):
        loss(zeros(4, 2), zeros(5, 2), zeros(5))
    with pytest.raises(ValueError, match="sample_weight"):
        loss(zeros(5, 2), zeros(5, 2), zeros(3))


@pytest.mark.parametrize(("axis", "samples"), [(-1, ()), (0, (2,))])
def test_a_first_axis_of_classes_is_no_number_of_rows(axis, samples, convert):
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, axis=axis)
    labels = convert(np.full(samples, 3))
    assert_close(float(loss(labels, convert(np.zeros((5, *samples))))), np.log(5))
    with pytest.raises(ValueError, match="from 0 to 2"):
        loss(labels, convert(np.zeros((3, *samples))))
