import numpy as np
import pytest
from catalog import (
    LOSSES,
    METRICS,
    TYPICAL,
    assert_close,
    assert_right,
    case_of,
    data,
    each,
    weights_for,
)
from frameworks import ONE_OF_EACH_LOSS, Bias, loss_weights
from fresh_process import python

import streammetrics as sm
from streammetrics import losses

tf = pytest.importorskip("tensorflow")

HARD_TO_COMPILE = [
    case_of(losses.SparseCategoricalCrossentropy, "sequences", from_logits=True),
    case_of(losses.BinaryCrossentropy, "binary", class_weight=[0.5, 2]),
    case_of(losses.Dice, "multi_label", axis=1),
    case_of(losses.Circle, "sparse"),
    case_of(losses.CTC, "transcripts"),
]


@pytest.fixture(autouse=True)
def autograph_raises_where_it_would_warn(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")


def of_any_length(x):
    """The batch size is unknown, and so is the length of a sequence."""
    return tf.TensorSpec([None] * max(x.ndim - 1, 1) + list(x.shape[1:][-1:]), x.dtype)


def with_gradient(loss):
    def step(y, p, weights):
        with tf.GradientTape() as tape:
            tape.watch(p)
            value = loss(y, p, weights)
        return value, tf.convert_to_tensor(tape.gradient(value, p))

    return step


def assert_trains(case, step):
    """The value is the reference's, and the gradient that of its finite differences."""
    (y, p), weights = case.data(8), loss_weights(case, 8)
    direction = np.random.default_rng(0).normal(size=p.shape)
    ahead, here, behind = (
        case.expected(y, p + x * direction, sample_weight=weights) for x in (1e-6, 0, -1e-6)
    )
    value, gradient = step(*map(tf.constant, (y, p, weights)))
    assert_right(value.numpy(), here)
    assert_close(np.vdot(gradient, direction), (ahead - behind) / 2e-6, 1e-4, 1e-7)


@each(METRICS)
def test_a_metric_takes_eager_tensors(case):
    inputs, weights = case.data(), weights_for(48)
    found = case.make()(*map(tf.constant, (*inputs, weights)))
    assert_right(found, case.expected(*inputs, sample_weight=weights))


@each(LOSSES)
def test_a_loss_trains_eagerly(case):
    assert_trains(case, with_gradient(case.make()))
    y, p = case.data(8)
    narrow = case.make()(y, tf.Variable(p, dtype=tf.float32))
    assert narrow.dtype == tf.float32
    assert_close(narrow.numpy(), case.expected(y, p), 1e-5)


@each(ONE_OF_EACH_LOSS + HARD_TO_COMPILE[:2])
def test_a_loss_trains_in_a_function_of_unknown_lengths(case):
    signature = [*map(of_any_length, case.data()), tf.TensorSpec([None], tf.float64)]
    if case.kind in ("sequences", "transcripts"):
        signature[0] = tf.TensorSpec([None, None], tf.int64)
    assert_trains(case, tf.function(with_gradient(case.make()), input_signature=signature))


@each(HARD_TO_COMPILE)
def test_a_loss_trains_under_xla(case):
    assert_trains(case, tf.function(with_gradient(case.make()), jit_compile=True))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_bad_sample_raises_eagerly_and_gives_nan_in_a_function(jit_compile):
    loss = losses.SparseCategoricalCrossentropy(from_logits=True, reduction="none")
    y, p = tf.constant([1, -1, 2, 7]), tf.zeros((4, 2))
    with pytest.raises(ValueError, match=r"y_true.*the first at index 1"):
        loss(y, p)
    found = tf.function(lambda y, p: loss(y, p, [1, 1, 1, 0]), jit_compile=jit_compile)(y, p)
    assert_close(found.numpy(), [np.log(2), np.nan, np.nan, 0], 1e-6)


def test_what_only_the_running_step_knows_is_checked_there():
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    signature = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None])
    step = tf.function(lambda y, p: loss(y, p), input_signature=signature)
    assert_close(step([0, 2], tf.zeros((2, 3))).numpy(), np.log(3), 1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="same samples"):
        step([0], tf.zeros((2, 3)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="number of classes"):
        step([0, 3], tf.zeros((2, 3)))


def test_functions_and_users_losses_work_in_a_function():
    class Cubed(losses.Loss):
        def call(self, y_true, y_pred):
            return tf.abs(y_pred - y_true) ** 3

    @tf.function(input_signature=[tf.TensorSpec([None, 2])] * 2)
    def step(y, p):
        return [
            Cubed()(y, p, tf.ones(tf.shape(y)[:1]) * 2),
            losses.mean_squared_error(y, p)[0],
            losses.Huber().call(y, p)[0],
            sm.metrics.categorical_accuracy(y, p)[0],
        ]

    assert [float(x) for x in step([[0.0, 1.0]], [[1.0, 4.0]])] == [28, 5, 1.5, 1]


@each(TYPICAL)
def test_an_update_acts_at_every_step(case):
    inputs, weights, metric = case.data(), weights_for(48), case.make()
    signature = [of_any_length(x) for x in (*inputs, weights)]
    step = tf.function(lambda *batch: metric.update_state(*batch), input_signature=signature)
    for rows in (slice(0, 5), slice(5, 30), slice(30, None)):
        step(*(x[rows] for x in (*inputs, weights)))
    assert_right(metric.result(), case.expected(*inputs, sample_weight=weights))


def test_a_python_number_counts_at_every_step():
    rows = sm.Sum()
    step = tf.function(lambda x: rows.update_state(x.shape[0]))
    for _ in range(5):
        step(tf.ones(3))
    assert rows.result() == 15


def test_calls_keep_their_order():
    total = sm.Sum()

    @tf.function
    def step(x):
        before = total.result()
        total.reset_state()
        for item in x:
            total.update_state(item)
        return before, total(100.0)

    found = [[float(x) for x in step(tf.constant([i, 1.0]))] for i in (1.0, 2.0, 3.0)]
    assert found == [[0, 102], [102, 103], [103, 104]]


@each(METRICS)
def test_a_result_has_its_static_shape_unless_the_data_decides_it(case):
    inputs, metric = case.data(), case.make()
    read = tf.function(metric.result, autograph=False).get_concrete_function()
    metric.update_state(*inputs)
    expected = case.expected(*inputs)
    assert_right(read().numpy(), expected)
    if np.ndim(expected) == 0 and case.options.get("average", "") != "none":
        is_per_class = isinstance(metric, sm.F1Score | sm.FBetaScore) and metric.average is None
        assert is_per_class or read.output_shapes.rank == 0


def test_a_summary_takes_the_results_of_a_collection(tmp_path):
    pytest.importorskip("tensorboard")
    collection = sm.MetricCollection([sm.F1Score(), sm.F1Score("macro", name="macro")], "val_")
    last, recall = sm.Windowed(collection, 1), sm.Recall(thresholds=[0.2, 0.5])
    writer = tf.summary.create_file_writer(str(tmp_path))

    @tf.function
    def step(y, p):
        found = last(y, p)
        assert recall.result().shape == [2]
        with writer.as_default():
            return tf.summary.scalar("macro", found["val_macro"], step=0), found["val_f1_score"]

    is_written, per_class = step(tf.constant([0, 1, 2]), tf.eye(3))
    assert is_written
    assert per_class.numpy().tolist() == [1, 1, 1]


def test_calls_keep_their_order_around_a_loop_or_function_that_uses_variables():
    total, steps = sm.Sum(), tf.Variable(0)

    @tf.function
    def step(x):
        steps.assign_add(1)
        total.update_state(x)

    @tf.function
    def epoch(batches):
        total.reset_state()
        for x in batches:
            step(x)
        return total.result()

    batches = tf.data.Dataset.from_tensor_slices(tf.ones(400)).batch(8)
    assert [float(epoch(batches)) for _ in range(3)] == [400] * 3


STRATEGY_LOOP = """
import tensorflow as tf
import streammetrics as sm

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy, total = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), sm.Sum()
data = tf.data.Dataset.from_tensor_slices(tf.ones(400)).batch(8)

@tf.function
def epoch(data):
    total.reset_state()
    for batch in data:
        strategy.run(lambda x: total.update_state(x), [batch])
    return total.result()

for _ in range(2):
    print(float(epoch(strategy.experimental_distribute_dataset(data))))
"""


def test_a_result_follows_the_steps_of_a_strategy(tmp_path):
    (tmp_path / "loop.py").write_text(STRATEGY_LOOP)  # AutoGraph reads the source.
    assert python(tmp_path / "loop.py").stdout.split() == ["400.0", "400.0"]


def test_in_graph_mode_a_call_outside_any_function_acts_at_once():
    with tf.Graph().as_default():
        assert sm.Sum()([1, 2]) == 3


def test_collections_wrappers_and_users_metrics_act_at_every_step():
    members = ["mae", Bias(), sm.Windowed("mse", 1, name="last"), sm.Mean(name="loss")]
    collection, sliced, bias = sm.MetricCollection(members), sm.Sliced("mae"), Bias()

    @tf.function
    def step(y, p):
        sliced.update_state(y, p, groups=tf.constant(["a", "b"]))
        return collection(y, p, loss=tf.reduce_max(p)), bias(y, p)

    step(tf.zeros(2), tf.constant([1.0, 3.0]))
    found, own = step(tf.zeros(2), tf.constant([-1.0, 5.0]))
    assert {key: float(x) for key, x in found.items()} == collection.result()
    assert collection.result() == {"mae": 2.5, "bias": 8, "last": 13, "loss": 4}
    assert (float(own), sliced.result()) == (8, {"a": 1, "b": 4})


def test_a_keras_mask_reaches_the_metric():
    metric = sm.SparseCategoricalAccuracy()

    @tf.function
    def step(y, p):
        p._keras_mask = y > 0
        metric.update_state(y, p)

    step(tf.constant([[1, 0]]), tf.constant([[[0.0, 1.0], [0.0, 1.0]]]))
    assert metric.result() == 1


def test_bad_batches_are_left_out_and_reported_at_the_next_read():
    (y, p), collection = data("binary"), sm.MetricCollection(["auc", "mae"])
    step = tf.function(lambda y, p: collection.update_state(y, p))
    for labels in (y + 5, y, y - 5):
        step(labels, p)
    with pytest.raises(ValueError, match=r"^AUC .*y_true.*2 batches were left out"):
        collection.result()
    assert_close(collection.result()["mae"], np.abs(y - p).mean())


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        (lambda x: sm.Sum().update_state(x), {"jit_compile": True}, "jit_compile=False"),
        (lambda x: sm.MeanSquaredError().update_state(x, x[1:]), {}, r"\(3,\) and \(2,\)"),
        (lambda x: sm.Sum().state_dict(), {}, "outside the step"),
        (lambda x: sm.Sum().scalars(), {}, r"scalars\(\).*outside the step"),
        (lambda x: sm.Sliced("mae").result(), {}, "outside the step"),
        (lambda x: sm.MetricCollection(["mse", sm.Sliced("mae")]).result(), {}, "outside the step"),
    ],
)
def test_what_cannot_act_at_every_step_raises_while_tracing(call, options, message):
    with pytest.raises(ValueError, match=message):
        tf.function(call, autograph=False, **options)(tf.ones(3))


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
