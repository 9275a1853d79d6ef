"""`SparseCategoricalDice` beside the definition of MONAI's `DiceLoss`."""

import numpy as np
import pytest
from catalog import assert_close, softmax

import streammetrics as sm
from streammetrics.losses import SparseCategoricalDice


def definition(y, p, classes=range(3), smooth=1e-5, weights=1.0):
    """For each item, with the classes on the last axis."""
    found, weights = np.zeros((len(y), len(classes))), np.broadcast_to(weights, y.shape)
    for item in range(len(y)):
        for column, label in enumerate(classes):
            truth, guess, w = y[item] == label, p[item, ..., label], weights[item]
            shared, sizes = (w * truth * guess).sum(), (w * truth).sum() + (w * guess).sum()
            found[item, column] = 1 - (2 * shared + smooth) / (sizes + smooth)
    return found.mean(1)


@pytest.fixture
def batch(rng):
    return rng.integers(0, 3, (4, 5, 6)), rng.normal(size=(4, 5, 6, 3))


@pytest.fixture(params=["numpy", "torch", "jax.numpy", "tensorflow"])
def convert(request):
    library = pytest.importorskip(request.param)
    return library.constant if request.param == "tensorflow" else library.asarray


def assert_near(found, expected):
    assert_close(np.asarray(found), expected, 1e-5)


def test_probabilities_and_logits(batch, convert):
    y, logits = batch
    expected = definition(y, softmax(logits))
    assert_near(SparseCategoricalDice(reduction=None)(y, convert(softmax(logits))), expected)
    assert_near(SparseCategoricalDice(from_logits=True)(y, convert(logits)), expected.mean())


def test_channels_first_without_the_background(batch, convert):
    y, logits = batch
    loss = SparseCategoricalDice(True, axis=1, target_class_ids=[1, 2], smooth=1, reduction=None)
    for labels in y, y[:, None].astype(np.uint8):
        found = loss(convert(labels), convert(np.moveaxis(logits, -1, 1)))
        assert_near(found, definition(y, softmax(logits), [1, 2], 1))


def test_ignored_positions_and_items_leave_no_trace(batch, convert):
    y, logits = batch
    y[0], y[1, :2] = 255, 255
    expected = definition(y, softmax(logits), weights=y != 255)[1:].mean()
    logits[y == 255] = np.nan
    assert_near(SparseCategoricalDice(True, 255)(convert(y), convert(logits)), expected)


def test_an_ignored_class_leaves_the_mean(batch):
    y, p = batch[0], softmax(batch[1])
    expected = definition(y, p, [1, 2], weights=y != 0).mean()
    assert_close(SparseCategoricalDice(ignore_class=0)(y, p), expected)


def test_weights_scale_items_or_enter_the_sums(batch, convert, rng):
    y, p = batch[0], softmax(batch[1])
    loss, of_items, of_pixels = (
        SparseCategoricalDice(reduction=None),
        [2, 0, 1, 3],
        rng.random(y.shape),
    )
    assert_near(loss(y, convert(p), of_pixels), definition(y, p, weights=of_pixels))
    expected = definition(y, p) * of_items
    y[1], p[1] = 7, np.nan
    assert_near(loss(y, convert(p), of_items), expected)


def test_an_absent_class_that_is_not_predicted_costs_nothing():
    assert SparseCategoricalDice(smooth=0)([[0, 0]], [[[1, 0], [1, 0]]]) == 0
    assert SparseCategoricalDice()(np.zeros((0, 2)), np.zeros((0, 2, 3))) == 0


def test_in_a_collection_each_item_counts_once(batch):
    y, p = batch[0], softmax(batch[1])
    metrics = sm.MetricCollection({"loss": SparseCategoricalDice()})
    metrics.update_state(y[:3], p[:3])
    assert_close(metrics(y[3:], p[3:])["loss"], definition(y, p).mean())


def test_its_config_rebuilds_it():
    loss = SparseCategoricalDice(True, 255, 1, [1, 2], 0.5, "sum")
    assert sm.losses.deserialize(sm.losses.serialize(loss)).get_config() == loss.get_config()


def test_the_gradient_matches_finite_differences_and_compiles(batch, rng):
    torch = pytest.importorskip("torch")
    y, logits = batch
    y[0, 0], step = 255, 1e-6 * rng.normal(size=logits.shape)
    ahead, behind = (definition(y, softmax(logits + x), weights=y != 255) for x in (step, -step))
    logits[0, 0], loss = np.nan, SparseCategoricalDice(True, 255)
    for function in loss, torch.compile(loss, backend="eager", fullgraph=True):
        leaf = torch.tensor(logits, requires_grad=True)
        function(torch.tensor(y), leaf).backward()
        assert_close(np.vdot(leaf.grad.numpy(), step), (ahead - behind).mean() / 2, 1e-5, 0)


def test_under_jit_a_bad_label_gives_nan(batch):
    jax = pytest.importorskip("jax")
    y, logits = batch
    y[2, 0, 0] = 3
    found = jax.jit(SparseCategoricalDice(True, reduction=None))(y, logits)
    assert np.isnan(found).tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("options", "y", "p", "message"),
    [
        ({}, [[0, 1]], [[[3, -1], [0, 1]]], "from_logits=True"),
        ({}, [[0, 255]], [[[1, 0], [0, 1]]], r"class ids.*\(0, 1\).*ignore_class"),
        ({}, np.zeros((2, 4, 5)), np.zeros((2, 3, 4, 5)), "axis=1"),
        ({}, np.zeros((1, 4, 3)), np.zeros((1, 4, 3)), "use Dice"),
        ({}, [0, 1], [[1, 0], [0, 1]], "first axis"),
        ({"target_class_ids": [2]}, [[0, 1]], [[[1, 0], [0, 1]]], "target_class_ids"),
    ],
)
def test_input_of_the_wrong_kind_is_refused(options, y, p, message):
    with pytest.raises(ValueError, match=f"^SparseCategoricalDice .*{message}"):
        SparseCategoricalDice(**options)(y, p)
