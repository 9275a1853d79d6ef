"""Tensors that real training code hands over work, or their error names the cause."""

import numpy as np
import pytest

import streammetrics as sm
from streammetrics import losses

Y, P = [[0.0, 0.0], [0.0, 0.0]], [[1.0, 2.0], [3.0, 6.0]]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


def assert_works(wrap):
    assert sm.MeanAbsoluteError()(Y, wrap(P)) == 3
    assert sm.MeanAbsoluteError()(wrap(Y), wrap(P), wrap([1.0, 0.0])) == 1.5
    assert sm.SparseCategoricalAccuracy()([1, 0], wrap(P)) == 0.5
    assert float(losses.MeanAbsoluteError()(Y, wrap(P))) == 3
    assert sm.Max()(wrap(P)) == 6
    collection = sm.MetricCollection(["mae", sm.Mean(name="norm")])
    assert collection(Y, wrap(P), norm=wrap(P).sum()) == {"mae": 3, "norm": 12}


def assert_refused(p, cause):
    for subject in (sm.MeanAbsoluteError(), losses.MeanAbsoluteError()):
        with pytest.raises(
            ValueError, match=f"(?is)^MeanAbsoluteError .*y_pred.*{cause}"
        ) as caught:
            subject(Y, p)
        assert cause == "ragged" or "ragged rows" not in str(caught.value)


class TestPyTorch:
    @pytest.fixture
    def mesh(self, torch):
        """One rank, on PyTorch's process group for tests, which opens no connection."""
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", rank=0, world_size=1, store=FakeStore())
        yield torch.distributed.device_mesh.init_device_mesh("cpu", (1,))
        torch.distributed.destroy_process_group()

    @pytest.mark.parametrize("is_sharded", [False, True])
    def test_a_distributed_tensor(self, torch, mesh, is_sharded):
        from torch.distributed.tensor import DTensor, Replicate, Shard

        placements = [Shard(0) if is_sharded else Replicate()]
        assert_works(lambda x: DTensor.from_local(torch.tensor(x), mesh, placements))

    def test_the_result_of_an_asynchronous_collective(self, torch):
        from torch.distributed._functional_collectives import AsyncCollectiveTensor

        assert_works(lambda x: AsyncCollectiveTensor(torch.tensor(x)))

    @pytest.mark.parametrize("layout", ["strided", "jagged"])
    @pytest.mark.filterwarnings("ignore:.*nested tensors")
    def test_a_nested_tensor(self, torch, layout):
        rows = [torch.ones(2), torch.ones(1)]
        assert_refused(torch.nested.nested_tensor(rows, layout=getattr(torch, layout)), "nested")

    def test_a_sparse_tensor(self, torch):
        assert_refused(torch.tensor(P).to_sparse(), "sparse")

    def test_the_pair_from_max(self, torch):
        best = torch.tensor(P).max(-1)
        with pytest.raises(ValueError, match=r"y_pred.*indices"):
            sm.Accuracy()([1, 0], best)
        assert sm.Accuracy()([1, 0], best.indices) == 0.5

    @pytest.mark.parametrize(
        "make", [sm.MeanSquaredError, sm.AUC, lambda: sm.MetricCollection(["auc", lambda y, p: p])]
    )
    def test_the_callers_tensors_can_still_be_resized(self, torch, make):
        inputs = torch.tensor([0, 1]), torch.tensor([0.25, 0.75]), torch.ones(2)
        metric = make()
        metric.update_state(*inputs)
        expected = make()(*(x.tolist() for x in inputs))
        for x in inputs:
            assert x.resize_(1000).zero_().shape == (1000,)
        assert metric.result() == expected


class TestTensorFlow:
    def test_a_ragged_tensor(self, tf):
        assert_refused(tf.ragged.constant([[1.0, 2.0], [3.0]]), "ragged")

    def test_a_sparse_tensor(self, tf):
        assert_refused(tf.sparse.from_dense(P), "sparse")

    def test_strings_are_text_even_when_they_look_like_numbers(self, tf):
        assert sm.Accuracy()(tf.constant(["01", "cat"]), tf.constant(["1", "cat"])) == 0.5
        assert sm.Accuracy()(tf.constant(["01", "2"]), tf.constant(["1", "2"])) == 0.5
        assert sm.Accuracy()(tf.constant(["01", "2"]), ["1", "2"]) == 0.5


def test_a_flax_parameter():
    nnx, jnp = pytest.importorskip("flax.nnx"), pytest.importorskip("jax.numpy")
    assert_works(lambda x: nnx.Param(jnp.array(x)))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_mlx_array(dtype):
    mx = pytest.importorskip("mlx.core")
    assert_works(lambda x: mx.array(x, getattr(mx, dtype)))


def test_a_scipy_sparse_matrix():
    assert_refused(pytest.importorskip("scipy.sparse").csr_array(np.array(P)), "sparse")
