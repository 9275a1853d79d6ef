"""Metrics and losses inside `torch.compile` and `torch.func`."""

import numpy as np
import pytest
from catalog import LOSSES, assert_close, assert_right, data, each
from frameworks import ONE_OF_EACH_LOSS, Bias, loss_weights

import streammetrics as sm
from streammetrics import losses

torch = pytest.importorskip("torch")

HAS_FULL_GRAPHS = torch.__version__ >= "2.11"
# At a graph break, an older Dynamo itself looks at `.grad` of tensors that are not leaves.
# Inductor 2.6 warns about a setting of its own.
pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore:The .grad attribute", "ignore:Skipping serialization"
)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def whole(function, backend="aot_eager", **options):
    """As one graph, where PyTorch is new enough for that."""
    return torch.compile(function, backend=backend, fullgraph=HAS_FULL_GRAPHS, **options)


def warmed_up():
    return torch.compiler.set_stance("fail_on_recompile")


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_training_step_updates_at_every_step_without_recompiling(backend):
    collection = sm.MetricCollection(["accuracy", sm.Mean(name="loss"), sm.Max(name="rate")])
    last, loss = sm.Sum(), losses.SparseCategoricalCrossentropy(from_logits=True)
    y, x = map(torch.tensor, data("sparse"))
    weight, seen = torch.eye(4, dtype=torch.float64, requires_grad=True), []

    def forward(rate):
        logits = x @ weight
        value = loss(y, logits)
        collection.update_state(y, logits, loss=value, rate=rate)
        last.reset_state()
        last.update_state(value)
        return value * 2

    def train(rate):
        expected = torch.nn.functional.cross_entropy(x @ weight, y)
        seen.append([expected.item(), ((x @ weight).argmax(-1) == y).double().mean().item()])
        # An older Dynamo compiles again for each float that crosses a graph break.
        given = rate if HAS_FULL_GRAPHS else torch.tensor(rate, dtype=torch.float64)
        (gradient,) = torch.autograd.grad(step(given), weight)
        assert_close(gradient.numpy(), 2 * torch.autograd.grad(expected, weight)[0].numpy())
        weight.data -= rate * gradient

    step = whole(forward, backend)
    train(0.1)
    train(0.2)  # PyTorch takes a number for a constant until it has seen it change.
    with warmed_up():
        train(0.7)
        train(0.3)
    mean_loss, accuracy = np.mean(seen, 0)
    assert_close(collection.result(), {"accuracy": accuracy, "loss": mean_loss, "rate": 0.7})
    assert_close(last.result(), seen[-1][0])


def test_instances_are_never_confused():
    step, x = whole(lambda metric, x: metric.update_state(x)), torch.ones(2)
    first, second = sm.Sum(), sm.Sum()
    for metric in (first, second, first, first):
        step(metric, x)
    assert (first.result(), second.result()) == (6, 2)
    for _ in range(4):  # Each may take the id of the one before.
        metric = sm.Sum()
        step(metric, x)
        assert metric.result() == 2
        del metric


def test_wrappers_users_metrics_and_dicts_of_outputs():
    sliced, last, bias = sm.Sliced("mae"), sm.Windowed("mae", 1), Bias()
    outputs, rows = sm.MetricCollection.by_output({"a": ["mae"], "b": [Bias()]}), sm.Sum()

    @whole
    def step(y, p):
        sliced.update_state(y, p, groups=torch.arange(len(y)) % 2)
        last.update_state(y, p, None)
        bias.update_state(y_true=y, y_pred=p)
        outputs.update_state({"a": y, "b": p}, {"a": p, "b": y}, {"a": 2.0, "b": None})
        rows.update_state(y.shape[0])

    for length in (2, 4):
        step(torch.zeros(length), torch.arange(float(length)))
    with warmed_up():
        step(torch.zeros(3), torch.arange(3.0))
    assert_close(sliced.result(), {0: 4 / 5, 1: 6 / 4})
    assert_close(outputs.result(), {"a_mae": 10 / 9, "b_bias": -10})
    assert (last.result(), bias.result(), rows.result()) == (1, 10, 9)


def test_a_keras_mask_reaches_the_metric():
    metric, y, p = sm.SparseCategoricalAccuracy(), torch.tensor([[1, 0]]), torch.eye(2)[[[1, 1]],]
    p._keras_mask = y > 0
    whole(lambda y, p: metric.update_state(y, p))(y, p)
    assert metric.result() == 1


def test_a_read_breaks_the_graph_and_acts_at_every_step():
    total = sm.Sum()

    def step(x):
        total.update_state([1, 1])
        return x * total(x)

    compiled = torch.compile(step, backend="aot_eager")
    assert [compiled(torch.ones(1)).item() for _ in range(3)] == [3, 6, 9]
    fix = "make this call outside the step" if HAS_FULL_GRAPHS else "needs.torch.2.11"
    with pytest.raises(Exception, match=fix):
        torch.compile(lambda x: x * total.result(), fullgraph=True)(torch.ones(1))


def test_a_whole_epoch_inside_a_compiled_function():
    collection, history = sm.MetricCollection(["auc"]), sm.History()

    @torch.compile(backend="aot_eager")
    def epoch(y, p):
        with collection.epoch(history):
            collection.update_state(y, p)

    for y in ([0, 1], [1, 0], [0, 1]):
        epoch(torch.tensor(y), torch.tensor([0.1, 0.9]))
    assert history["auc"] == [1, 0, 1]


def test_bad_batches_are_left_out_and_reported_at_the_next_read():
    (y, p), collection = map(torch.tensor, data("binary")), sm.MetricCollection(["auc", "mae"])
    step = whole(lambda y, p: collection.update_state(y, p))
    for labels in (y + 5, y, y - 5):
        step(labels, p)
    with pytest.raises(ValueError, match=r"^AUC .*y_true.*2 batches were left out"):
        collection.result()
    assert_close(collection.result()["mae"], (y - p).abs().mean().item())
    with pytest.raises(ValueError, match=r"\(3,\) and \(48,\)"):
        step(y[:3], p)


@each(ONE_OF_EACH_LOSS)
def test_a_loss_is_one_graph_for_any_batch_size(case):
    loss = case.make()
    compiled = whole(lambda *batch: loss(*batch), "eager", dynamic=True)
    for rows, stance in (9, "default"), (12, "fail_on_recompile"):
        (y, p), weights = case.data(rows), loss_weights(case, rows)
        with torch.compiler.set_stance(stance):
            found = compiled(*map(torch.tensor, (y, p, weights)))
        assert_right(found.item(), case.expected(y, p, sample_weight=weights))


FUNCTIONS = {
    "dense": "categorical_crossentropy categorical_focal_crossentropy categorical_hinge "
    "kl_divergence cosine_similarity binary_crossentropy binary_focal_crossentropy hinge "
    "squared_hinge dice tversky",
    "vectors": "mean_squared_error mean_absolute_error mean_absolute_percentage_error "
    "mean_squared_logarithmic_error huber log_cosh poisson",
    "sparse": "sparse_categorical_crossentropy circle",
    "transcripts": "ctc",
}


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, x) for kind, names in FUNCTIONS.items() for x in names.split()]
)
def test_a_loss_function_is_one_graph(kind, name):
    function, batch = getattr(losses, name), data(kind, 9)
    found = whole(lambda y, p: function(y, p), "eager", dynamic=True)(*map(torch.tensor, batch))
    assert_close(found.numpy(), function(*batch))


def test_functions_and_users_losses_are_one_graph():
    class Cubed(losses.Loss):
        def call(self, y_true, y_pred):
            return (y_pred - y_true).abs() ** 3

    cubed = Cubed()

    @whole
    def step(y, p):
        return [
            cubed(y, p, 2.0),
            losses.mean_squared_error(y, p),
            losses.huber(y, p, delta=2.0),
            losses.categorical_crossentropy(y, p * 0, from_logits=True, label_smoothing=0.1),
            sm.metrics.categorical_accuracy(y, p),
        ]

    found = step(torch.tensor([[0.0, 1.0]]), torch.tensor([[1.0, 4.0]]))
    assert_close([x.item() for x in found], [28, 5, 2.25, np.log(2), 1], 1e-6)


@pytest.mark.parametrize("transform", [whole, torch.func.vmap])
def test_a_bad_sample_gives_nan_where_it_cannot_raise(transform):
    loss = losses.SparseCategoricalCrossentropy(True, -100, "none")
    step, batch = (
        transform(lambda y, p: loss(y, p)),
        (torch.tensor([1, -1, 2, -100]), torch.zeros(4, 2)),
    )
    if transform is whole and not HAS_FULL_GRAPHS:
        with pytest.raises(ValueError, match="whole class ids"):
            step(*batch)
    else:
        assert_close(step(*batch).numpy(), [np.log(2), np.nan, np.nan, 0], 1e-6)


@each(LOSSES)
def test_torch_func_gives_the_gradients_of_autograd(case):
    loss, batches = case.make(), [map(torch.tensor, case.data(6, seed)) for seed in (0, 1)]
    y, p = map(torch.stack, zip(*batches, strict=True))
    found = torch.func.vmap(torch.func.grad(loss, argnums=1))(y, p)
    sum(map(loss, y, p.requires_grad_())).backward()
    assert_close(found.numpy(), p.grad.numpy(), 1e-7)


def test_an_update_under_torch_func_says_what_works():
    with pytest.raises(ValueError, match=r"inside torch\.func.*outside"):
        torch.func.vmap(lambda x: sm.Sum().update_state(x) or x)(torch.ones(2))


def test_a_segmentation_loss_compiles_for_a_new_image_size():
    """Inductor crashed in the backward pass of the convolutions."""
    functional = torch.nn.functional
    first, inner, last = (torch.nn.Conv2d(a, 4, 3, padding=1) for a in (3, 4, 8))
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, axis=1, ignore_class=255)

    def u_net(x):
        fine = first(x).relu()
        coarse = functional.interpolate(inner(functional.max_pool2d(fine, 2)), scale_factor=2)
        return last(torch.cat([fine, coarse], 1))

    step = torch.compile(lambda x, y: loss(y, u_net(x)))
    for size in (16, 24):
        x, y = torch.randn(2, 3, size, size), torch.randint(4, (2, size, size))
        y[:, 0] = 255
        values = step(x, y), functional.cross_entropy(u_net(x), y, ignore_index=255)
        found, expected = (torch.autograd.grad(value, first.weight)[0].numpy() for value in values)
        assert_close(found, expected, 1e-3, 1e-6)


def test_weights_of_a_fixed_length_fit_rows_of_a_symbolic_one():
    y, p, weights = torch.zeros(3, 2), torch.ones(3, 2), torch.tensor([1.0, 0, 5])
    for x in (y, p):
        torch._dynamo.maybe_mark_dynamic(x, 0)
    assert whole(losses.MeanAbsoluteError())(y, p, weights).item() == 2


def test_the_ssim_loss_compiles_with_dynamic_shapes():
    y, p, loss = torch.rand(3, 24, 26, 2), torch.rand(3, 24, 26, 2), losses.SSIM()
    assert_close(whole(loss, dynamic=True)(y, p).item(), loss(y.numpy(), p.numpy()), 1e-5)
