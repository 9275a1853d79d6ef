"""Inside Keras, a loss gives Keras' number or raises."""

import pytest
from fresh_process import output_of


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
                print("as_keras(loss)" in str(error))
    """
    assert output_of(program, KERAS_BACKEND=backend).split() == ["True", "True", "True", "0.5"]
