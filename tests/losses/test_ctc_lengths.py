"""CTC on sequences whose frames are padded, beside PyTorch's."""

import numpy as np
import pytest
from catalog import assert_close

from streammetrics import losses

torch = pytest.importorskip("torch")

LABELS = np.array([[1, 2, 0], [1, 1, 3], [2, 0, 0], [0, 0, 0], [0, 0, 0]])
LENGTHS = np.array([7, 4, 1, 3, 0])
IS_PADDING = np.arange(7) >= LENGTHS[:, None]


def pytorchs(logits):
    lengths = torch.tensor(LENGTHS), torch.tensor((LABELS > 0).sum(1))
    logs = torch.as_tensor(logits).log_softmax(-1).transpose(0, 1)
    return torch.nn.functional.ctc_loss(logs, torch.tensor(LABELS), *lengths, reduction="none")


@pytest.fixture
def logits(rng):
    return rng.normal(size=(5, 7, 4))


def padded(logits):
    return np.where(IS_PADDING[..., None], np.nan, logits)


def test_padded_frames_do_not_count(logits):
    expected = pytorchs(logits).numpy()
    assert_close(losses.ctc(LABELS, padded(logits), logit_length=LENGTHS), expected)
    assert_close(losses.CTC()(LABELS, logits, logit_length=list(LENGTHS)), expected.mean())
    masked = np.ma.masked_invalid(padded(logits))
    assert_close(losses.ctc(LABELS, masked, logit_length=LENGTHS[:, None]), expected)


def test_the_gradient(logits):
    ours, theirs = (torch.tensor(x, requires_grad=True) for x in (padded(logits), logits))
    losses.CTC("sum")(LABELS, ours, logit_length=torch.tensor(LENGTHS)).backward()
    pytorchs(theirs).sum().backward()
    assert_close(ours.grad.numpy(), theirs.grad.numpy())


@pytest.mark.parametrize("library", ["jax", "tensorflow", "torch"])
def test_in_a_compiled_step_a_bad_length_gives_nan(library, logits):
    def step(y, p, lengths):
        return losses.ctc(y, p, logit_length=lengths)

    module, arrays = (
        pytest.importorskip(library),
        (LABELS, logits, LENGTHS + np.eye(5, dtype=int)[0]),
    )
    if library == "torch":
        found = torch.compile(step, backend="eager", fullgraph=True)(*map(torch.tensor, arrays))
    else:
        found = (module.jit if library == "jax" else module.function)(step)(*arrays)
    assert np.isnan(np.asarray(found)[0])
    assert_close(np.asarray(found)[1:], pytorchs(logits).numpy()[1:], 1e-5, 1e-6)


def test_too_few_frames_give_infinity():
    assert losses.CTC()([[1, 1]], np.zeros((1, 5, 3)), logit_length=[2]) == np.inf


@pytest.mark.parametrize("lengths", [[2, 6], [2, -1], [2, 0.5], [2], 2, ["a", "b"]])
def test_lengths_that_do_not_fit_are_refused(lengths):
    with pytest.raises(ValueError, match=r"^CTC .*logit_length must"):
        losses.CTC()([[1], [1]], np.zeros((2, 5, 2)), logit_length=lengths)


def test_unless_their_weight_is_zero():
    found = losses.CTC("sum")([[1], [1]], np.zeros((2, 5, 2)), [1, 0], logit_length=[1, 9])
    assert_close(found, np.log(2))


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="CTC takes no argument 'input_lengths'"):
        losses.CTC()([[1]], np.zeros((1, 5, 2)), input_lengths=[2])
    with pytest.raises(TypeError, match="Huber takes no argument 'logit_length'"):
        losses.Huber()([1], [1], logit_length=[1])
