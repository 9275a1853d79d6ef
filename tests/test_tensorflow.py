import pytest
from catalog import LOSSES, METRICS, assert_close, each

import streammetrics as sm

tf = pytest.importorskip("tensorflow")


@each(METRICS + LOSSES)
def test_eager_tensors_are_evaluated(case, rng):
    inputs = [*case.data(), rng.integers(3, size=48)]
    assert_close(case.make()(*map(tf.constant, inputs)), case.make()(*inputs))


def test_bfloat16_and_variables():
    assert sm.Sum()(tf.ones(2560, tf.bfloat16)) == 2560
    assert sm.MeanAbsoluteError()([0], tf.Variable([2.0])) == 2


def test_three_frameworks_in_one_call():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    y, p = tf.constant([0.0, 0.0]), torch.tensor([1.0, 5.0], requires_grad=True)
    weights = jax.numpy.array([3.0, 1.0])
    assert sm.MeanAbsoluteError()(y, p, weights) == 2
    sm.losses.MeanAbsoluteError("sum")(y, p, weights).backward()
    assert p.grad.tolist() == [3, 1]


@pytest.mark.parametrize("subject", [sm.AUC(), sm.Mean(), sm.losses.Huber()])
def test_a_call_inside_tf_function_says_what_to_do(subject):
    with pytest.raises(ValueError, match=r"tf\.function.*outside it"):
        tf.function(lambda x: subject(x, x))(tf.ones(2))
