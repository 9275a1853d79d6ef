"""`as_keras` in `model.fit`. A process has one backend, so this file runs itself on the others."""

import os
import subprocess
import sys

import numpy as np
import pytest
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
        metrics=[as_keras(sm.AUC()), as_keras(both)],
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
    for step, logs in steps.seen:
        so_far = expected(slice(min(16 * (step + 1), 100)))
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
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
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


@pytest.mark.parametrize("metric", [sm.Mean(), sm.Sliced("mae")], ids=["values", "groups"])
def test_a_metric_that_keras_cannot_feed_is_refused(metric):
    with pytest.raises(ValueError, match=r"as_keras.*callback"):
        as_keras(metric)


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
    done = subprocess.run(
        [sys.executable, "-c", ON_BACKEND, __file__, "-k", "not another_backend", "--no-skips"],
        env=os.environ | {"KERAS_BACKEND": backend},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
