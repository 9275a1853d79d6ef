"""The catalog on a real NVIDIA GPU, through PyTorch, CuPy and JAX. Run it with `pytest --gpu`."""

import cupy
import jax
import numpy as np
import pytest
import torch
from catalog import LOSSES, METRICS, assert_close, each, fed, weights_for
from frameworks import loss_weights
from scipy import stats
from skimage.metrics import structural_similarity

import streammetrics as sm

STAYING = [case for case in METRICS if case.cls is not sm.MeanMetricWrapper]
IGNORING = [
    case
    for case in METRICS
    if case.takes("ignore_class") and case.kind in ("sparse", "sequences", "ids", "binary")
]


def on_cuda(x):
    return torch.tensor(x, device="cuda")


@pytest.fixture(params=["torch", "cupy", "jax"])
def on_gpu(request):
    with jax.enable_x64(True):
        yield {"torch": on_cuda, "cupy": cupy.asarray, "jax": jax.numpy.asarray}[request.param]


@pytest.fixture
def forbid_waiting():
    yield lambda: torch.cuda.set_sync_debug_mode("error")
    torch.cuda.set_sync_debug_mode("default")


@each(METRICS)
def test_a_metric_equals_its_reference(case, on_gpu):
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    inputs[-1][weights == 0] = np.nan if inputs[-1].dtype == float else 99
    for rows in (slice(0, 16), slice(16, None)):
        metric.update_state(*(on_gpu(x[rows]) for x in (*inputs, weights)))
    assert_close(metric.result(), case.expected(*case.data(), sample_weight=weights), 1e-7)


@each(IGNORING)
@pytest.mark.parametrize("ignored", [-100, 255])
def test_an_ignored_label_counts_nowhere(case, ignored, on_gpu):
    (y, p), is_kept = case.data(), np.arange(48) % 5 > 0
    expected = case.expected(y, p, sample_weight=is_kept)
    y[~is_kept] = ignored
    assert_close(case.make(ignore_class=ignored)(on_gpu(y), on_gpu(p)), expected, 1e-7)


@each([case for case in IGNORING if case.kind != "binary" and case.cls is not sm.Accuracy])
def test_a_wild_label_leaves_its_batch_out_and_the_context_intact(case, on_gpu):
    (y, p), metric = case.data(), case.make()
    metric.update_state(on_gpu(np.where(y == 1, 2**32 + 1, y)), on_gpu(p))
    metric.update_state(on_gpu(y), on_gpu(p))
    with pytest.raises(ValueError, match=r"y_true.*1 batch was left out"):
        metric.result()
    assert_close(metric.result(), case.expected(y, p), 1e-7)


def test_dice_of_each_binary_mask_skips_ignored_pixels(on_gpu):
    y = np.array([[[1, 1], [0, 255]], [[255, 0], [1, 0]]])
    p = np.array([[[0.9, 0.1], [0.1, 0.9]], [[0.9, 0.1], [0.9, 0.1]]])
    found = sm.DiceScore(per_image=True, ignore_class=255)(on_gpu(y), on_gpu(p))
    assert_close(found, (2 / 3 + 1) / 2)


@each(STAYING)
def test_an_update_does_not_wait_for_the_gpu(case, forbid_waiting):
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    tensors = [on_cuda(x) for x in inputs]
    forbid_waiting()
    metric.update_state(*(x[:16] for x in tensors), weights[:16])
    metric.update_state(*(x[16:] for x in (*inputs[:-1], tensors[-1], torch.tensor(weights))))
    torch.cuda.set_sync_debug_mode("default")
    assert_close(metric.result(), case.expected(*inputs, sample_weight=weights), 1e-7)


@each(LOSSES)
def test_a_loss_equals_its_reference(case, on_gpu):
    (y, p), weights = case.data(), loss_weights(case, 48)
    loss = case.make()(y, on_gpu(p), weights)
    assert loss.device == on_gpu(p).device
    assert_close(float(loss), case.expected(y, p, sample_weight=weights), 1e-7)


@each([case for case in LOSSES if case.kind != "ids"])
def test_a_loss_has_the_gradient_that_it_has_on_the_cpu(case):
    gradients = []
    for device in ("cpu", "cuda"):
        y, p = (torch.tensor(x, device=device) for x in case.data())
        p = p.double().requires_grad_()
        gradients += torch.autograd.grad(case.make()(y, p), p)
    assert_close(gradients[1].cpu().numpy(), gradients[0].numpy(), 1e-7)


def test_ssim_equals_that_of_scikit_image(on_gpu, rng):
    y = rng.random((2, 48, 40, 3), np.float32)
    p = (y + rng.normal(0, 0.05, y.shape)).astype(np.float32)
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": -1}
    pairs = zip(y.astype(float), p.astype(float), strict=True)
    expected = np.mean([structural_similarity(a, b, data_range=1, **options) for a, b in pairs])
    assert_close(sm.SSIM()(on_gpu(y), on_gpu(p)), expected, 1e-6)


def test_metrics_of_the_host_fetch_their_input(on_gpu, rng):
    y, p = rng.random((2, 100))
    assert_close(sm.SpearmanCorrelation()(on_gpu(y), on_gpu(p)), stats.spearmanr(y, p).statistic)
    sliced = fed(sm.Sliced("mae"), on_gpu(y), on_gpu(p), groups=on_gpu(np.arange(100) // 50))
    assert_close(list(sliced.result().values()), abs(y - p).reshape(2, 50).mean(1))
    truth = {"boxes": on_gpu(np.array([[0.0, 0, 10, 10]])), "labels": on_gpu(np.array([1]))}
    found = truth | {"boxes": on_gpu(np.array([[0.0, 0, 10, 6]])), "scores": on_gpu(np.ones(1))}
    assert_close(sm.BoxCOCOMetrics("xywh")([truth], [found])["MaP"], 0.3)


def test_a_compiled_step_in_half_precision_counts_every_batch():
    torch.manual_seed(0)
    model, loss_of = torch.nn.Linear(8, 5).cuda(), sm.losses.SparseCategoricalCrossentropy(True)
    metrics = sm.MetricCollection(["accuracy", sm.Mean(name="loss")])

    @torch.compile
    def step(x, y):
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(x)
            loss = loss_of(y, logits)
        metrics.update_state(y, logits, loss=loss)
        return logits

    x, y = torch.randn(4, 32, 8).cuda(), torch.randint(5, (4, 32)).cuda()
    logits = torch.stack([step(*batch) for batch in zip(x, y, strict=True)]).detach().float()
    expected = torch.nn.functional.cross_entropy(logits.flatten(0, 1), y.flatten())
    assert metrics.result()["accuracy"] == (logits.argmax(-1) == y).sum().item() / 128
    assert_close(metrics.result()["loss"], expected.item(), 1e-2)


def test_an_update_is_refused_while_a_cuda_graph_is_captured():
    total, ones = sm.Sum(), torch.ones(4, device="cuda")
    with pytest.raises(ValueError, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        total.update_state(ones * 2)
    assert total(ones) == 4
