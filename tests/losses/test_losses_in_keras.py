"""Inside Keras, a loss gives Keras' number or raises."""

import numpy as np
import pytest
from fresh_process import output_of

import streammetrics as sm


@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_an_object_is_refused_and_a_function_is_weighted(backend):
    pytest.importorskip("keras")
    pytest.importorskip(backend)
    program = """
        import keras

        class Subclass(sm.losses.MeanSquaredError):
            def __call__(self, *batch):
                return super().__call__(*batch)

        x, y, weights = np.zeros((2, 1)), np.array([[1.0], [3.0]]), np.array([1.0, 0.0])
        for arguments in (
            {"loss": sm.losses.MeanSquaredError()},
            {"loss": Subclass()},
            {"loss": "mse", "weighted_metrics": [sm.losses.MeanSquaredError()]},
            {"loss": sm.losses.mean_squared_error},
        ):
            model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
            try:
                model.compile(**arguments)
                print(model.evaluate(x, y, sample_weight=weights, verbose=0))
            except (ValueError, RuntimeError) as error:
                as_metric = "weighted_metrics" in arguments
                print(("MetricCollection([loss])" if as_metric else "as_keras(loss)") in str(error))
    """
    assert output_of(program, KERAS_BACKEND=backend).split() == ["True", "True", "True", "0.5"]


def test_under_a_strategy_the_replicas_add_up_to_the_whole_batch():
    pytest.importorskip("keras")
    pytest.importorskip("tensorflow")
    program = """
        import tensorflow as tf

        [cpu] = tf.config.list_physical_devices("CPU")
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, two)
        import keras
        from streammetrics.integrations import as_keras

        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        x, y = np.ones((4, 1), "float32"), np.array([[1], [3], [1], [3]], "float32")
        mse = sm.losses.MeanSquaredError

        class Outer(sm.losses.Loss):
            def call(self, y_true, y_pred):
                return mse()(y_true, y_pred)

        for loss in (keras.losses.MeanSquaredError(), mse(), Outer(), mse(reduction="sum")):
            halves = strategy.run(lambda: loss(y[:2], tf.zeros((2, 1))))
            print(float(strategy.reduce("sum", halves, None)))
        for loss in (keras.losses.MeanSquaredError(), as_keras(mse())):
            with strategy.scope():
                layer = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
                model = keras.Sequential([keras.Input((1,)), layer])
                model.compile(keras.optimizers.SGD(1.0), loss, metrics=[as_keras("mae")])
            logs = model.fit(x, y, 4, shuffle=False, verbose=0).history
            print(*logs["loss"], *logs["mae"], model.get_weights()[0].item())
    """
    found = list(map(float, output_of(program, KERAS_BACKEND="tensorflow").split()))
    assert found == [5, 5, 5, 20, *[5, 2, 4] * 2]


def test_the_mask_of_a_layer_applies_under_jax_jit():
    keras, jax = pytest.importorskip("keras"), pytest.importorskip("jax")
    masking, metric = keras.layers.Masking(0.0), sm.MeanSquaredError()

    @jax.jit
    def step(values, x, y):
        p = masking(x)
        return sm.losses.MeanSquaredError()(y, p), metric.stateless_update_state(values, y, p)

    x, y = np.float32([[[1], [0]]]), np.float32([[[2], [10]]])
    loss, values = step(metric.stateless_reset_state(), x, y)
    assert loss == metric.stateless_result(values) == 1
