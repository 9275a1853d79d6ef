import gc
import io
import weakref

import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_close, data, each, fed
from fresh_process import output_of

import streammetrics as sm
from streammetrics import losses
from streammetrics._backends import compilers

torch = pytest.importorskip("torch")
F = torch.nn.functional
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# A percentage of a label of 0 is too large for finite differences.
TRAINABLE = [
    case
    for case in LOSSES
    if case.kind != "ids" and (case.kind == "real" or "Percentage" not in case.cls.__name__)
]


def tensor(x, dtype=torch.float64):
    """Non-contiguous and, if it holds floats, requiring a gradient."""
    made = torch.as_tensor(x, device=DEVICE).repeat_interleave(2, -1)[..., ::2]
    return made.to(dtype).requires_grad_() if made.is_floating_point() else made


def host(x):
    return x.detach().cpu().double().numpy()


@each(METRICS)
def test_a_metric_takes_tensors_as_they_come(case, rng):
    inputs = [*case.data(), rng.integers(3, size=48).astype(float)]
    expected = case.make()(*inputs)
    assert_close(case.make()(*map(tensor, inputs)), expected)
    assert_close(case.make()(*inputs[:-2], tensor(inputs[-2]), inputs[-1].tolist()), expected)


@each([case for case in METRICS if not any(map(case.takes, ("thresholds", "num_thresholds")))])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_tensors_give_the_result_of_their_exact_values(case, dtype):
    tensors = [tensor(x, dtype) for x in case.data()]
    exact = [host(x) if x.is_floating_point() else x.cpu().numpy() for x in tensors]
    if "threshold" in case.options:
        rounded = torch.tensor(case.options["threshold"], dtype=dtype).item()
        assert_close(case.make()(*tensors), case.make(threshold=rounded)(*exact), 1e-6)
    else:
        assert_close(case.make()(*tensors), case.make()(*exact), 1e-6)


def test_bfloat16_loses_nothing():
    assert sm.Sum()(torch.ones(2560, dtype=torch.bfloat16)) == 2560
    scores = torch.eye(300, dtype=torch.bfloat16, device=DEVICE)[[257]]
    assert sm.SparseCategoricalAccuracy()([256], scores) == 0
    assert sm.TruePositives(0.3)([1], tensor([0.3], torch.bfloat16)) == 0


def test_a_cpu_tensor_is_read_in_place():
    class Address(sm.Metric):
        def update_state(self, values):
            found.append(values.ctypes.data)

    values, found = torch.ones(4, requires_grad=True), []
    Address().update_state(values)
    assert found == [values.data_ptr()]


def test_no_graph_and_no_buffer_is_kept():
    y, p = (tensor(x) for x in data("binary"))
    scores = p * 1
    members = ["auc", "mse", sm.Windowed("auc", 2), sm.WithInterval("auc"), sm.Mean(name="loss")]
    collection = fed(sm.MetricCollection(members), y, scores, loss=scores.mean())
    expected, reference = collection.clone()(y, p, loss=p.mean()), weakref.ref(scores)
    scores.detach().zero_()
    del scores
    gc.collect()
    assert reference() is None
    assert_close(collection.result(), expected)


@each(TRAINABLE)
def test_a_loss_equals_numpys_and_its_gradient_finite_differences(case):
    y, p = case.data(rows=8)
    weights = np.array([1, 0, 2, 0.5, 1, 0, 1, 3])
    loss = case.make(**{"gamma": 2.0} if case.cls is losses.Circle else {})
    found = loss(y, tensor(p), weights)
    assert (found.device.type, found.dtype) == (DEVICE, torch.float64)
    assert_close(found.item(), loss(y, p, weights))
    assert torch.autograd.gradcheck(lambda p: loss(y, p, weights), tensor(p))


@each(TRAINABLE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_masked_nan_has_gradient_zero(case, dtype):
    y, p = case.data(rows=8)
    p[1] = np.nan
    scores = tensor(p, dtype)
    loss = case.make()(tensor(y, dtype), scores, tensor(np.arange(8) != 1))
    (gradient,) = torch.autograd.grad(loss, scores)
    assert loss.dtype == torch.float32
    assert gradient.isfinite().all()
    assert not gradient[1].any()


LOGITS = [[0.0, 0.0, 0.0], [1e4, -1e4, 0.0], [-90.0, 90.0, 90.0], [0.5, -2.0, 1.0]]
IDS = [0, 1, 2, 2]
ROWS = np.eye(3)[IDS]


@pytest.mark.parametrize(
    ("ours", "labels", "theirs"),
    [
        (losses.BinaryCrossentropy(True), ROWS, F.binary_cross_entropy_with_logits),
        (
            losses.BinaryFocalCrossentropy(gamma=0, from_logits=True),
            ROWS,
            F.binary_cross_entropy_with_logits,
        ),
        (losses.CategoricalCrossentropy(True), ROWS, F.cross_entropy),
        (losses.SparseCategoricalCrossentropy(True), IDS, F.cross_entropy),
        (losses.SparseCategoricalFocalCrossentropy(1, 0, True), IDS, F.cross_entropy),
        (
            losses.SparseCategoricalCrossentropy(True, -100, label_smoothing=0.1),
            [0, -100, 1, 2],
            lambda p, y: F.cross_entropy(p, y, label_smoothing=0.1),
        ),
        (losses.MeanSquaredError(), ROWS, F.mse_loss),
        (losses.MeanAbsoluteError(), ROWS, F.l1_loss),
        (losses.Huber(0.7), ROWS, lambda p, y: F.huber_loss(p, y, delta=0.7)),
    ],
)
def test_gradients_match_pytorch_at_zero_and_extreme_logits(ours, labels, theirs):
    y, p = tensor(labels, torch.float32).detach(), tensor(LOGITS, torch.float32)
    found, expected = ours(y, p), theirs(p, y)
    assert_close(host(found), host(expected), 1e-6)
    gradients = [host(*torch.autograd.grad(loss, p)) for loss in (found, expected)]
    assert_close(*gradients, 1e-5, atol=1e-7)


def test_ctc_matches_pytorch(rng):
    labels, logits = tensor([[1, 2, 2], [3, 0, 0]]), tensor(rng.normal(size=(2, 7, 4)))
    found = losses.CTC("sum")(labels, logits)
    logs = logits.log_softmax(-1).transpose(0, 1)
    expected = F.ctc_loss(logs, labels, [7, 7], [3, 1], reduction="sum")
    assert_close(*(host(*torch.autograd.grad(loss, logits)) for loss in (found, expected)))


def test_values_are_checked_in_a_training_loss():
    with pytest.raises(ValueError, match="from_logits=True"):
        losses.BinaryCrossentropy()([1], tensor([3.0]))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("value", [lambda x: x, lambda x: 1.0], ids=["tensor", "number"])
def test_an_update_that_torch_jit_trace_would_drop_is_refused(value):
    total = sm.Sum()
    with pytest.raises(ValueError, match=r"update_state\(\) would run only once.*torch\.jit"):
        torch.jit.trace(lambda x: total.update_state(value(x)) or x * 2, torch.ones(2))
    assert total.result() == 0


def test_calls_during_the_capture_of_a_cuda_graph_are_refused(monkeypatch):
    total, is_capturing = sm.Sum(), True
    monkeypatch.setattr(compilers, "_probes", type(compilers._probes)())
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: is_capturing)
    for call in (lambda: total.update_state(torch.ones(2)), total.reset_state):
        with pytest.raises(ValueError, match=r"would run only once.*CUDA graph"):
            call()
    is_capturing = False
    assert total(torch.ones(2)) == 2


def test_a_loss_needs_no_other_package():
    program = """
        import sys
        sys.modules["array_api_compat"] = None
        import torch
        print(sm.losses.MeanSquaredError()([0], torch.tensor([2.0])).item())
    """
    assert output_of(program).split() == ["4.0"]


def test_torch_load_takes_a_state_with_its_defaults():
    members = ["accuracy", "auc", sm.R2Score(), sm.Sliced("mae"), sm.Min()]
    y, p = data("binary")
    collection, file = fed(sm.MetricCollection(members), y, p, min=p, groups=y), io.BytesIO()
    torch.save(collection.state_dict(), file)
    restored = collection.clone()
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert restored.result() == collection.result()
