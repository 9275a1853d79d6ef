"""Input on an accelerator, with three stand-ins for one.

PyTorch's `meta` device has no values, so any read fails. CPU tensors that count as device tensors
give the numbers of that route, and array-api-strict those of a library that has only the standard.
"""

import numpy as np
import pytest
from catalog import LOSSES, METRICS, assert_close, assert_right, data, each, fed, weights_for
from frameworks import loss_weights

import streammetrics as sm

torch = pytest.importorskip("torch")

# A user's function gets NumPy arrays, so it has to wait for the device.
STAYING = [case for case in METRICS if case.cls is not sm.MeanMetricWrapper]
IGNORING = [
    case
    for case in METRICS
    if case.takes("ignore_class") and case.kind in ("sparse", "sequences", "ids", "binary")
]


class Operations(torch.utils._python_dispatch.TorchDispatchMode):
    """What PyTorch is asked to do on the `meta` device, views aside."""

    def __init__(self):
        super().__init__()
        self.launches, self.copies, self.blocking_copies, self.most_bytes = 0, 0, 0, 0
        self.types = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        found = operation(*args, **(kwargs or {}))
        if isinstance(found, torch.Tensor) and found.is_meta and not operation.is_view:
            self.launches += 1
            self.types.add(found.dtype)
            self.most_bytes = max(self.most_bytes, found.nbytes)
            if operation is torch.ops.aten._to_copy.default and args[0].is_cpu:
                self.copies += 1
                self.blocking_copies += not kwargs.get("non_blocking")
        return found


@pytest.fixture(autouse=True)
def meta_stands_for_cuda(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda x: x.is_meta), raising=False)


@pytest.fixture
def meta_stands_for_mps(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", False)
    monkeypatch.setattr(torch.Tensor, "is_mps", property(lambda x: x.is_meta), raising=False)


def on_meta(x):
    x = torch.as_tensor(x)
    return x.to("meta", torch.float32 if x.is_floating_point() else x.dtype)


@pytest.fixture
def transfers(monkeypatch):
    """Makes CPU tensors count as device tensors, and lists the size of each that is read."""
    from streammetrics._backends.torch import Torch

    sizes, to_host = [], Torch.to_host
    monkeypatch.setattr(Torch, "is_on_device", lambda self, x: True)
    monkeypatch.setattr(Torch, "to_host", lambda xp, x: sizes.append(x.numel()) or to_host(xp, x))
    return sizes


@pytest.fixture(params=["torch", "array_api_strict"])
def on_device(request):
    if request.param == "torch":
        request.getfixturevalue("transfers")
        yield torch.tensor
        return
    xp = pytest.importorskip("array_api_strict")
    with np.errstate(all="ignore"):  # The stand-in is NumPy, which warns where a GPU would not.
        yield lambda x: xp.asarray(x, device=xp.Device("device1"))


def classifier_metrics(classes):
    ignoring = {"ignore_class": -100}
    members = [
        "accuracy",
        sm.SparseTopKCategoricalAccuracy(2, **ignoring),
        sm.Perplexity(from_logits=True, **ignoring),
        sm.F1Score("macro", **ignoring),
        sm.ConfusionMatrix(classes, **ignoring),
        sm.CalibrationError(from_logits=True, **ignoring),
        sm.Mean(name="loss"),
    ]
    return sm.MetricCollection(members)


@each(STAYING)
def test_an_update_reads_nothing_and_waits_for_nothing(case):
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    tensors, on_device = [on_meta(x) for x in inputs], on_meta(weights)
    with Operations() as operations:
        metric.update_state(*tensors)
        metric.update_state(*tensors, on_device)
        metric.update_state(*inputs[:-1], tensors[-1], torch.tensor(weights))
        if case in IGNORING:
            case.make(ignore_class=-100).update_state(*tensors, 2.0)
    assert operations.launches > 0
    assert operations.blocking_copies == 0


@each(STAYING + LOSSES)
def test_mps_gets_no_float64_and_no_copy_that_goes_on_after_the_call(case, meta_stands_for_mps):
    *labels, last = case.data()
    call = getattr(made := case.make(), "update_state", made)
    with Operations() as operations:
        call(*labels, on_meta(last), torch.tensor(weights_for(48)))
        call(*map(torch.tensor, labels), on_meta(last), weights_for(48))
    assert torch.float64 not in operations.types
    assert operations.blocking_copies == operations.copies > 0


@pytest.mark.parametrize("loss", [0.5, np.float32(0.5), on_meta(0.5)], ids=type)
def test_a_collection_with_a_loss_reads_nothing_and_copies_no_logits_in_a_wider_type(loss):
    y, logits = on_meta(np.zeros((8, 64), int)), on_meta(np.zeros((8, 64, 1000)))
    collection, weights = classifier_metrics(1000), on_meta(np.ones(8))
    with Operations() as operations:
        collection.update_state(y, logits, loss=loss)
        collection.update_state(y, logits, weights, loss=loss)
    assert operations.blocking_copies == 0
    assert 0 < operations.most_bytes <= logits.nbytes


@each(METRICS)
def test_a_metric_equals_its_reference(case, on_device):
    inputs, weights = case.data(), weights_for(48)
    assert_right(case.make()(*map(on_device, inputs)), case.expected(*inputs))
    inputs[-1][weights == 0] = np.nan if inputs[-1].dtype == float else 99
    metric = case.make()
    for rows in (slice(0, 16), slice(16, 32), slice(32, None)):
        *on_host, last = (x[rows] for x in inputs)
        metric.update_state(*on_host, on_device(last), on_device(weights[rows]))
    assert_right(metric.result(), case.expected(*case.data(), sample_weight=weights))


@each(IGNORING)
def test_an_ignored_label_counts_nowhere(case, on_device):
    (y, p), is_kept = case.data(), np.arange(48) % 5 > 0
    expected = case.expected(y, p, sample_weight=is_kept)
    y[~is_kept] = -100
    assert_right(case.make(ignore_class=-100)(on_device(y), on_device(p)), expected)


@each(STAYING)
def test_bad_batches_are_left_out_and_reported_at_the_next_read(case, on_device):
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    for given in (weights * np.nan, weights, weights + np.inf):
        metric.update_state(*map(on_device, (*inputs, given)))
    with pytest.raises(ValueError, match=rf"^{case.cls.__name__} .*sample_weight.*2 batches were"):
        metric.result()
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


@each([x for x in METRICS if x.kind in ("sparse", "sequences", "ids") and x.cls is not sm.Accuracy])
def test_a_wild_label_leaves_its_batch_out(case, on_device):
    (y, p), metric = case.data(), case.make()
    bad = np.where(y == 1, 2**32 + 1, y)
    metric.update_state(on_device(y), on_device(p))
    metric.update_state(on_device(bad), on_device(p))
    with pytest.raises(ValueError, match=r"y_true.*1 batch was left out"):
        metric.result()
    assert_right(metric.result(), case.expected(y, p))


def test_a_collection_leaves_a_batch_out_of_every_member(on_device):
    (y, p), collection = data("sequences"), classifier_metrics(4)
    y[::3, 1:] = -100
    collection.update_state(on_device(y), on_device(np.log(p)), loss=on_device(np.array(1.0)))
    collection.update_state(on_device(y + 1), on_device(np.log(p)), loss=100.0)
    collection.update_state(on_device(y[1:3]), on_device(np.log(p[1:3])), loss=5.0)
    with pytest.raises(ValueError, match="1 batch was left out"):
        collection.state_dict()
    y, p = np.concatenate([y, y[1:3]]), np.concatenate([p, p[1:3]])
    found = collection.result()
    assert_close(found["accuracy"], np.mean((p.argmax(-1) == y)[y >= 0]))
    assert_close(found["loss"], (112 * 1 + 6 * 5) / 118)


def test_a_collections_bad_batch_does_not_erase_one_that_a_member_was_given(on_device):
    member = sm.BinaryAccuracy()
    collection = sm.MetricCollection([member])
    labels, scores = on_device(np.array([0, 1])), on_device(np.array([0.2, 0.7]))
    member.update_state(on_device(np.array([0, 5])), scores)
    collection.update_state(labels, on_device(np.array([0.2, np.nan])))
    with pytest.raises(ValueError, match=r"y_true.*2 batches were left out"):
        member.result()


def test_an_epoch_of_ignored_labels_has_no_data(on_device):
    collection = sm.MetricCollection([sm.BinaryAccuracy(ignore_class=-1)])
    with pytest.raises(ValueError, match="no data"), collection.epoch():
        collection.update_state(on_device(np.array([-1, -1])), on_device(np.array([0.2, 0.7])))


def test_the_queue_is_bounded_and_drains_in_one_transfer(transfers):
    (y, p), collection = map(torch.tensor, data("binary")), sm.MetricCollection(["auc", "acc"])
    collection(y, p.float())  # The first batch settles the schema, and has a queue of its own.
    transfers.clear()
    for _ in range(100):
        collection.update_state(y, p.float())
    assert not transfers
    collection.result()
    assert len(transfers) == 1
    for _ in range(600):
        collection.update_state(y, p.float())
    assert 2 <= len(transfers) <= 4


def test_only_values_per_sample_reach_the_host(transfers, rng):
    y, logits = rng.integers(200, size=(8, 25)), rng.normal(size=(8, 25, 200))
    classifier_metrics(200)(y, torch.tensor(logits), loss=1.0)
    assert 0 < sum(transfers) < logits.size / 4


@each(METRICS)
def test_the_queue_holds_none_of_the_callers_memory(case, transfers):
    inputs, weights = case.data(), weights_for(48)
    tensors = [torch.tensor(x) for x in (*inputs, weights)]
    metric = fed(case.make(), *tensors)
    for x in tensors:
        x.zero_()
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


@pytest.mark.parametrize("wrap", [lambda x: sm.Windowed(x, 2), sm.WithInterval, lambda x: x])
def test_members_that_stay_on_the_host_work_beside_the_others(wrap, on_device):
    y, p = data("real")
    members = {"mae": "mae", "wrapped": wrap(sm.MeanMetricWrapper(lambda y, p: np.abs(y - p)))}
    found = fed(sm.MetricCollection(members), on_device(y), on_device(p)).scalars()
    assert_close(list(found.values())[:2], [np.abs(y - p).mean()] * 2)


def test_an_error_of_shape_is_raised_at_once():
    with pytest.raises(ValueError, match=r"\(3,\) and \(4,\)"):
        sm.MeanSquaredError().update_state(on_meta(np.ones(3)), on_meta(np.ones(4)))


@each(LOSSES)
def test_a_loss_stays_on_the_device(case, on_device):
    (y, p), weights = case.data(), loss_weights(case, 48)
    loss = case.make()(y, on_device(p), weights)
    assert loss.device == on_device(p).device
    assert_right(float(loss), case.expected(y, p, sample_weight=weights))
    assert case.make()(y, on_meta(p), weights).is_meta
