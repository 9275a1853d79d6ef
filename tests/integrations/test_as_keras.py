"""`as_keras` in `model.fit`. A process has one backend, so this file runs itself on the others."""

import os
import subprocess
import sys

import numpy as np
import pytest
from fresh_process import output_of
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.integrations import as_keras

keras = pytest.importorskip("keras")
BACKEND = keras.backend.backend()

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3)).astype(np.float32)
Y = (X[:, 0] + RNG.normal(size=150) > 0).astype(np.float32)
W = RNG.random(150, np.float32)
TRAIN, VALIDATION = slice(100), slice(100, None)


def close(expected):
    return pytest.approx(expected, rel=1e-5, abs=1e-6)


def classifier(units=1, rate=0.0, **options):
    """At the default rate of 0 it never changes, so an epoch's predictions are known."""
    keras.utils.set_random_seed(0)
    activation, loss = "sigmoid", "binary_crossentropy"
    if units > 1:
        activation, loss = "softmax", "sparse_categorical_crossentropy"
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(units, activation)])
    model.compile(keras.optimizers.SGD(rate), loss, **options)
    return model


def predicted(model, x=X):
    return keras.ops.convert_to_numpy(model(x)).squeeze()


class Steps(keras.callbacks.Callback):
    def on_train_begin(self, logs):
        self.seen = []

    def on_train_batch_end(self, batch, logs):
        self.seen.append((batch, logs))


SETTINGS = [{}, {"steps_per_execution": 3}, {"run_eagerly": True}, {"jit_compile": False}]


@pytest.mark.parametrize("setting", SETTINGS, ids=str)
def test_every_step_and_epoch_has_scikit_learns_figures(setting):
    both = sm.MetricCollection(["accuracy", sm.TruePositives(name="hits")])
    model = classifier(
        metrics=[as_keras(sm.AUC()), *as_keras(both)],
        weighted_metrics=[as_keras(sm.AUC(name="weighted"))],
        **setting,
    )
    p, steps = predicted(model), Steps()

    def expected(rows):
        return {
            "auc": sk.roc_auc_score(Y[rows], p[rows]),
            "accuracy": sk.accuracy_score(Y[rows], p[rows] > 0.5),
            "hits": Y[rows] @ (p[rows] > 0.5),
            "weighted": sk.roc_auc_score(Y[rows], p[rows], sample_weight=W[rows]),
        }

    history = model.fit(
        X[TRAIN],
        Y[TRAIN],
        sample_weight=W[TRAIN],
        validation_data=(X[VALIDATION], Y[VALIDATION], W[VALIDATION]),
        batch_size=16,
        epochs=2,
        shuffle=False,
        callbacks=[steps],
        verbose=0,
    ).history
    for prefix, rows in (("", TRAIN), ("val_", VALIDATION)):
        for name, value in expected(rows).items():
            assert history[prefix + name] == close([value] * 2), prefix + name
    assert len(steps.seen) == (6 if "steps_per_execution" in setting else 14)
    for index, (_, logs) in enumerate(steps.seen):  # Releases differ in how they number the steps.
        calls = index % (len(steps.seen) // 2) + 1
        so_far = expected(slice(min(16 * setting.get("steps_per_execution", 1) * calls, 100)))
        assert {name: logs[name] for name in so_far} == close(so_far)


def test_building_the_model_counts_nothing():
    model = classifier(metrics=[as_keras(sm.TruePositives(thresholds=0.0, name="positives"))])
    assert model.train_on_batch(X, Y, return_dict=True)["positives"] == Y.sum()


def test_early_stopping_knows_each_direction():
    model = classifier(rate=0.05, metrics=as_keras(sm.MetricCollection([sm.AUC(), "mae"])))
    stoppers = [keras.callbacks.EarlyStopping(name) for name in ("val_auc", "val_mae")]
    options = {"epochs": 4, "callbacks": stoppers, "verbose": 0}
    improving = model.fit(X, Y, validation_data=(X, Y), **options).history
    assert len(improving["val_auc"]) == 4
    assert improving["val_auc"][-1] == close(sk.roc_auc_score(Y, predicted(model)))
    for name in ("val_auc", "val_mae"):
        options["callbacks"] = [keras.callbacks.EarlyStopping(name)]
        assert len(model.fit(X, Y, validation_data=(X, 1 - Y), **options).epoch) == 2


def test_a_mask_removes_padding_with_and_without_weights():
    tokens, labels = RNG.integers(4, size=(2, 20, 5))
    weights, is_real = RNG.random((20, 5), np.float32), tokens != 0
    model = keras.Sequential([keras.layers.Embedding(4, 4, mask_zero=True)])
    model.compile(
        # On PyTorch, a mean loss of Keras 3.8 rescales the weights of all metrics in place.
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum"),
        metrics=[as_keras(sm.SparseCategoricalAccuracy(name="plain"))],
        weighted_metrics=[as_keras(sm.SparseCategoricalAccuracy(name="weighted"))],
    )
    found = model.evaluate(tokens, labels, 8, 0, weights, return_dict=True)
    is_right = predicted(model, tokens).argmax(-1) == labels
    assert found["plain"] == close(is_right[is_real].mean())
    assert found["weighted"] == close(np.average(is_right, weights=weights * is_real))


def test_results_of_several_numbers():
    labels, steps = RNG.integers(3, size=150), Steps()
    interval = sm.WithInterval(sm.SparseCategoricalAccuracy(name="right"))
    model = classifier(3, metrics=[as_keras(sm.F1Score()), as_keras(interval)])
    history = model.fit(X, labels, callbacks=[steps], verbose=0).history
    guesses = predicted(model).argmax(1)
    for logs in ({name: values[0] for name, values in history.items()}, steps.seen[-1][1]):
        f1 = keras.ops.convert_to_numpy(logs["f1_score"])
        assert f1 == close(sk.f1_score(labels, guesses, average=None))
        assert logs["right_low"] < logs["right"] == close(sk.accuracy_score(labels, guesses))


def test_a_collection_by_output():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, {name: keras.layers.Dense(1, name=name)(inputs) for name in "ab"})
    metrics = as_keras(sm.MetricCollection.by_output({"a": ["mae"], "b": ["mae", "mse"]}))
    model.compile(loss={"a": "mse", "b": "mse"}, metrics=metrics)
    found = model.evaluate(X, {"a": Y, "b": W}, verbose=0, return_dict=True)
    p = model.predict(X, verbose=0)
    assert found["a_mae"] == close(sk.mean_absolute_error(Y, p["a"]))
    assert found["b_mae"] == close(sk.mean_absolute_error(W, p["b"]))
    assert found["b_mse"] == close(sk.mean_squared_error(W, p["b"]))


def worst(y_true, y_pred):
    return np.abs(y_true.reshape(-1, 1) - y_pred.reshape(-1, 1)).max(-1)


def test_a_saved_model_loads_with_its_metrics(tmp_path):
    members = sm.MetricCollection(["accuracy", sm.AUC(), sm.Windowed("mse", 1000), worst])
    model = classifier(metrics=as_keras(members))
    model.fit(X[TRAIN], Y[TRAIN], verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", custom_objects={"worst": worst})
    found, p = loaded.evaluate(X, Y, verbose=0, return_dict=True), predicted(model)
    assert found["auc"] == close(sk.roc_auc_score(Y, p))
    assert found["accuracy"] == close(sk.accuracy_score(Y, p > 0.5))
    assert found["mse"] == close(sk.mean_squared_error(Y, p))
    assert found["worst"] == close(sk.mean_absolute_error(Y, p))


def test_a_bad_batch_raises_the_usual_error_and_leaves_the_model_usable():
    model = classifier(metrics=[as_keras(sm.AUC())])
    with pytest.raises(ValueError, match=r"(?s)auc.*y_true"):
        model.fit(X, np.where(np.arange(150) == 70, 0.5, Y), verbose=0)
    assert model.evaluate(X, Y, verbose=0)[1] == close(sk.roc_auc_score(Y, predicted(model)))


def test_large_batches():
    x, y = np.tile(X, (2000, 1)), np.tile(Y, 2000)
    model = classifier(metrics=[as_keras("mae")])
    found = model.fit(x, y, batch_size=100_000, verbose=0).history["mae"]
    assert found == close([sk.mean_absolute_error(Y, predicted(model))])


def test_a_metric_that_keras_cannot_feed_is_refused():
    with pytest.raises(ValueError, match=r"as_keras.*callback"):
        as_keras(sm.Sliced("mae"))
    with pytest.raises((ValueError, RuntimeError), match=r"as_keras.*train_step"):
        classifier(metrics=[as_keras(sm.Mean())]).evaluate(X, Y, verbose=0)


def test_a_bad_batch_in_train_on_batch_is_reported(caplog):
    model = classifier(metrics=[as_keras(sm.AUC()), as_keras(sm.Recall())])

    def bad_then_good():
        for labels in (Y / 2, Y):
            model.train_on_batch(X, labels)
        model.reset_metrics()  # In older releases of Keras, `train_on_batch` does not.

    with pytest.raises(ValueError, match=r"(?s)auc.*y_true"):
        bad_then_good()
    if BACKEND != "torch":  # There the step itself has raised.
        assert "left a batch out. Recall" in caplog.text
    model.reset_metrics()
    found = model.train_on_batch(X, Y, return_dict=True)["auc"]
    assert found == close(sk.roc_auc_score(Y, predicted(model)))


class Tracking(keras.Model):
    """Its loss, which Keras differentiates, feeds a tracker."""

    def __init__(self):
        super().__init__()
        self.dense, self.tracker = keras.layers.Dense(1), as_keras(sm.Mean(name="first"))

    def call(self, x):
        return self.dense(x)

    def compute_loss(self, x, y, y_pred, sample_weight=None, training=True):
        self.tracker.update_state(y_pred[:, 0], sample_weight=sample_weight)
        return keras.ops.mean(y_pred**2)


class OwnStep(Tracking):
    def train_step(self, *arguments):
        x, _, weights = arguments[-1]
        if BACKEND != "jax":
            self.tracker.update_state(self(x)[:, 0], weights)
            return {"loss": 0.0, "first": self.tracker.result()}
        trainable, fixed, optimizer, tracked = arguments[0]
        values = self.stateless_call(trainable, fixed, x)[0][:, 0]
        count = len(self.tracker.variables)
        own = self.tracker.stateless_update_state(tracked[-count:], values, weights)
        logs = {"loss": 0.0, "first": self.tracker.stateless_result(own)}
        return logs, (trainable, fixed, optimizer, tracked[:-count] + own)


@pytest.mark.parametrize("kind", [Tracking, OwnStep])
def test_a_mean_tracks_values_in_a_custom_step(kind):
    model, steps = kind(), Steps()
    model.compile(keras.optimizers.SGD(0.0), jit_compile=BACKEND == "jax")
    p, options = predicted(model), {"shuffle": False, "callbacks": [steps], "verbose": 0}
    history = model.fit(X, Y, sample_weight=W, epochs=2, **options).history
    assert history["first"] == close([np.average(p, weights=W)] * 2)
    assert dict(steps.seen)[0]["first"] == close(np.average(p[:32], weights=W[:32]))


def constant_model(loss, *layers, shape=(1,)):
    dense = keras.layers.Dense(1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input(shape), *layers, dense])
    model.compile("sgd", loss)
    return model


def test_a_loss_gets_sample_weights_and_class_weights():
    model = constant_model(as_keras(sm.losses.MeanSquaredError()))
    x, y = np.zeros((2, 1)), np.array([[1.0], [3.0]])
    assert isinstance(model.loss, keras.losses.Loss)
    assert model.evaluate(x, y, sample_weight=np.array([1.0, 0.0]), verbose=0) == 0.5
    assert model.fit(x, y, class_weight={1: 1, 3: 0}, verbose=0).history["loss"] == [0.5]


def test_a_loss_gets_the_mask():
    loss = as_keras(sm.losses.MeanSquaredError())
    model = constant_model(loss, keras.layers.Masking(0.0), shape=(2, 1))
    assert model.evaluate(np.array([[[1.0], [0]]]), np.array([[[2.0], [10]]]), verbose=0) == 1


@pytest.mark.parametrize("reduction", ["sum_over_batch_size", "sum", "mean_with_sample_weight"])
def test_a_loss_trains_as_keras_own_does(reduction):
    rng = np.random.default_rng(1)
    (tokens, labels), weights = rng.integers(4, size=(2, 20, 5)), rng.random((20, 5), np.float32)

    def trained(loss):
        keras.utils.set_random_seed(0)
        layers = keras.layers.Embedding(4, 3, mask_zero=True), keras.layers.Dense(4, "softmax")
        model = keras.Sequential([keras.Input((5,), dtype="int32"), *layers])
        model.compile("sgd", loss)
        logs = model.fit(tokens, labels, 10, 2, 0, sample_weight=weights, shuffle=False).history
        return np.concatenate([logs["loss"], *map(np.ravel, model.get_weights())])

    ours = as_keras(sm.losses.SparseCategoricalCrossentropy(reduction=reduction))
    theirs = keras.losses.SparseCategoricalCrossentropy(reduction=reduction)
    assert trained(ours) == close(trained(theirs))


@pytest.mark.parametrize("run_eagerly", [False, True])
@pytest.mark.parametrize(
    ("name", "activation", "labels"),
    [
        ("BinaryCrossentropy", "sigmoid", [[0, 1]]),
        ("SparseCategoricalCrossentropy", "softmax", [1]),
    ],
)
def test_a_loss_takes_the_logits_behind_an_activation_where_keras_does(
    name, activation, labels, run_eagerly
):
    def trained(loss):
        start = keras.initializers.Constant([[30.0, -30.0]])
        layer = keras.layers.Dense(2, activation, kernel_initializer=start)
        model = keras.Sequential([keras.Input((1,)), layer])
        model.compile(keras.optimizers.SGD(1.0), loss, run_eagerly=run_eagerly)
        value = float(model.train_on_batch(np.ones((1, 1)), np.array(labels)))
        return [value, *model.get_weights()[1]]

    found = trained(as_keras(getattr(sm.losses, name)()))
    assert found == close(trained(getattr(keras.losses, name)()))
    assert (found[2] >= 0.5) == (BACKEND == "tensorflow")


@keras.saving.register_keras_serializable("tests")
class Cubic(sm.losses.Loss):
    def call(self, y_true, y_pred):
        return keras.ops.mean(keras.ops.abs(y_true - y_pred) ** 3, -1)


def test_a_saved_model_loads_with_its_loss(tmp_path):
    constant_model(as_keras(Cubic())).save(tmp_path / "cubic.keras")
    loaded = keras.saving.load_model(tmp_path / "cubic.keras")
    assert loaded.evaluate(np.zeros((1, 1)), np.full((1, 1), 2.0), verbose=0) == close(8)
    constant_model(as_keras(sm.losses.Huber(2.0))).save(tmp_path / "huber.keras")
    program = f"""
        import keras
        import streammetrics.integrations

        model = keras.saving.load_model({str(tmp_path / "huber.keras")!r})
        print(model.evaluate(np.zeros((1, 1)), np.full((1, 1), 5.0), verbose=0))
    """
    assert output_of(program, KERAS_BACKEND=BACKEND) == "8.0"


def test_several_processes_are_refused(monkeypatch):
    library = sys.modules[BACKEND]
    if BACKEND == "jax":
        monkeypatch.setattr(library, "process_count", lambda: 2)
    elif BACKEND == "torch":
        monkeypatch.setattr(library.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(library.distributed, "get_world_size", lambda: 2)
    else:
        cluster = library.train.ClusterSpec({"worker": ["first", "second"]})
        resolver = library.distribute.cluster_resolver.SimpleClusterResolver(cluster)
        monkeypatch.setattr(type(library.distribute.get_strategy()), "cluster_resolver", resolver)
    with pytest.raises(ValueError, match=r"one process of 2.*synchronize"):
        as_keras("auc").update_state(Y, W)


def test_jit_compile_works_or_names_the_setting_that_does():
    model = classifier(metrics=[as_keras(sm.AUC())], jit_compile=True)
    if BACKEND == "tensorflow":
        with pytest.raises(ValueError, match="Pass jit_compile=False"):
            model.evaluate(X, Y, verbose=0)
        return
    if BACKEND == "torch":  # The tracer is what matters here, and generating code takes long.
        sys.modules["torch"].compiler.set_stance(force_backend="eager")
    found = model.evaluate(X, Y, batch_size=50, verbose=0)[1]
    assert found == close(sk.roc_auc_score(Y, predicted(model)))


# Keras is imported ahead of conftest.py, which would choose JAX.
ON_BACKEND = "import sys, keras, pytest; sys.exit(pytest.main(sys.argv[1:]))"


@pytest.mark.parametrize("backend", ["tensorflow", "torch"])
def test_on_another_backend(backend):
    pytest.importorskip(backend)
    chosen = "not another_backend"
    if backend == "torch" and keras.__version__.startswith("3.8."):
        chosen += " and not steps_per_execution and not jit_compile_works"  # Keras itself fails.
    done = subprocess.run(
        [sys.executable, "-c", ON_BACKEND, __file__, "-k", chosen, "--no-skips"],
        env=os.environ | {"KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
