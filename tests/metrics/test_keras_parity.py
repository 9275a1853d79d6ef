"""Every Keras class and function beside ours, on input where Keras is right."""

import inspect
import json

import numpy as np
import pytest
from catalog import CLASSES, LOSSES, METRICS, NEEDED, assert_close, data, each
from fresh_process import output_of

import streammetrics as sm
from streammetrics import losses, metrics

keras = pytest.importorskip("keras")

GRID = {"num_thresholds": 50}
LOGITS, SMOOTH = {"from_logits": True}, {"label_smoothing": 0.2}
CUTS = [{}, {"thresholds": 0.3}, {"thresholds": [0.7, 0.2, 0.5]}]
RATES = [*CUTS, {"top_k": 2}, {"class_id": 1}, {"top_k": 2, "class_id": 1, "thresholds": 0.6}]
AVERAGES = [
    {"average": average, "threshold": threshold}
    for average in (None, "micro", "macro", "weighted")
    for threshold in (None, 0.4)
]
CURVES = [
    *[
        GRID | {"curve": curve, "summation_method": method}
        for curve in ("ROC", "PR", "PRGAIN")
        for method in ("interpolation", "minoring", "majoring")
    ],
    GRID | LOGITS,
    {"thresholds": [0.8, 0.1, 0.45]},
    GRID | {"multi_label": True},
    GRID | {"multi_label": True, "curve": "PR", "label_weights": [1, 2, 0.5, 3]},
    GRID | {"label_weights": [1, 2, 0.5, 3]},
]
POINTS = [GRID, GRID | {"class_id": 2}, {"num_thresholds": 1}]

# The data and the options of each class. Any other takes real vectors and its defaults.
SETTINGS = {
    "AUC": ("multi_label", CURVES),
    "Accuracy": ("ids", [{}]),
    "BinaryAccuracy": ("multi_label", [{}, {"threshold": 0.3}]),
    "BinaryCrossentropy": ("multi_label", [{}, LOGITS, SMOOTH]),
    "BinaryFocalCrossentropy": (
        "multi_label",
        [{}, LOGITS | SMOOTH, {"apply_class_balancing": True, "alpha": 0.4, "gamma": 1.5}],
    ),
    "BinaryIoU": ("multi_label", [{}, {"target_class_ids": [1], "threshold": 0.3}]),
    "CTC": ("ctc", [{}]),
    "CategoricalAccuracy": ("dense", [{}]),
    "CategoricalCrossentropy": ("dense", [{}, LOGITS, SMOOTH]),
    "CategoricalFocalCrossentropy": (
        "dense",
        [{}, LOGITS, SMOOTH, {"alpha": [0.1, 0.2, 0.3, 0.4], "gamma": 0.5}],
    ),
    "CategoricalGeneralizedCrossEntropy": ("sparse", [{"q": 0.5}, {"q": 0.1}]),
    "CategoricalHinge": ("dense", [{}]),
    "Circle": ("embeddings", [{}, {"gamma": 4.0, "margin": 0.2, "remove_diagonal": False}]),
    "Dice": ("multi_label", [{}, {"axis": 1}]),
    "F1Score": ("multi_label", [options for options in AVERAGES if options["threshold"]]),
    "FBetaScore": ("dense", [options | {"beta": 2.0} for options in AVERAGES]),
    "Hinge": ("multi_label", [{}]),
    "Huber": ("vectors", [{}, {"delta": 0.3}]),
    "KLDivergence": ("dense", [{}]),
    "Precision": ("multi_label", RATES),
    "R2Score": (
        "vectors",
        [
            {},
            {"class_aggregation": None},
            {"class_aggregation": "variance_weighted_average", "num_regressors": 3},
        ],
    ),
    "Recall": ("multi_label", RATES),
    "SparseCategoricalAccuracy": ("sequences", [{}]),
    "SparseCategoricalCrossentropy": ("sequences", [{}, LOGITS]),
    "SparseCategoricalFocalCrossentropy": ("sequences", [{}, LOGITS, {"gamma": 1.0}]),
    "SparseTopKCategoricalAccuracy": ("sequences", [{"k": 2}]),
    "SquaredHinge": ("multi_label", [{}]),
    "TopKCategoricalAccuracy": ("dense", [{"k": 1}, {"k": 3}]),
    "Tversky": ("multi_label", [{}, {"alpha": 0.2, "beta": 0.9, "axis": 1}]),
    "MeanMetricWrapper": ("vectors", [{"fn": lambda y, p: abs(y - p)[:, 0]}]),
    **dict.fromkeys(["IoU", "MeanIoU"], ("ids", [{}])),
    **dict.fromkeys(["OneHotIoU", "OneHotMeanIoU"], ("dense", [{}])),
    **dict.fromkeys(["Mean", "Sum"], ("values", [{}])),
    **dict.fromkeys(
        ["TruePositives", "TrueNegatives", "FalsePositives", "FalseNegatives"],
        ("multi_label", CUTS),
    ),
    **dict.fromkeys(
        [
            "PrecisionAtRecall",
            "RecallAtPrecision",
            "SensitivityAtSpecificity",
            "SpecificityAtSensitivity",
        ],
        ("multi_label", POINTS),
    ),
}
WEIGHTED_BY_POSITION = {
    "AUC",
    "TruePositives",
    "SparseCategoricalCrossentropy",
    "SparseCategoricalFocalCrossentropy",
}


def public(module, is_wanted):
    return [name for name in dir(module) if name[0] != "_" and is_wanted(getattr(module, name))]


def settings(module):
    for name in public(module, inspect.isclass):
        if name not in ("Metric", "Loss"):
            kind, options = SETTINGS.get(name, ("vectors", [{}]))
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            needed = {p.name: NEEDED[p.name] for p in parameters if _is_needed(p)}
            for chosen in options:
                yield pytest.param(name, kind, needed | chosen, id=f"{name}-{list(chosen)}")


def _is_needed(parameter):
    return parameter.default is parameter.empty and parameter.name in NEEDED


def batch(kind, seed=0):
    rng = np.random.default_rng(seed)
    if kind == "ctc":
        labels = rng.integers(1, CLASSES, (48, 3)) * (np.arange(3) <= rng.integers(3, size=(48, 1)))
        return labels, rng.normal(size=(48, 7, CLASSES)).astype(np.float32)
    if kind == "embeddings":
        labels, points = batch("sparse", seed)
        return labels, points / np.linalg.norm(points, axis=1, keepdims=True)
    return [x.astype(np.float32) if x.dtype.kind == "f" else x for x in data(kind, seed=seed)]


def weight_shapes(name, y):
    """Whole numbers, because Keras' IoU drops the fraction of a weight."""
    rng = np.random.default_rng(1)
    by_row = (len(y), 1) if y.ndim == 2 and name in WEIGHTED_BY_POSITION else len(y)
    by_row = y.shape if name == "BinaryIoU" else by_row
    shapes = [(), by_row, *[y.shape] * (name in WEIGHTED_BY_POSITION)]
    return [None, *(rng.integers(1, 4, shape).astype(np.float32) for shape in shapes)]


def assert_same(ours, theirs):
    assert_close(ours, np.asarray(theirs), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(("ours", "theirs"), [(metrics, keras.metrics), (losses, keras.losses)])
def test_every_name_has_keras_arguments_first(ours, theirs):
    for name in public(theirs, callable):
        wanted = list(inspect.signature(getattr(theirs, name)).parameters)
        found = list(inspect.signature(getattr(ours, name)).parameters.values())
        assert [parameter.name for parameter in found[: len(wanted)]] == wanted
        assert all(parameter.kind is parameter.KEYWORD_ONLY for parameter in found[len(wanted) :])


@pytest.mark.parametrize(("name", "kind", "options"), list(settings(keras.metrics)))
def test_metric(name, kind, options):
    for weights in weight_shapes(name, batch(kind)[0]):
        ours, theirs = (getattr(module, name)(**options) for module in (metrics, keras.metrics))
        for seed in range(2):
            ours.update_state(*batch(kind, seed), sample_weight=weights)
            theirs.update_state(*batch(kind, seed), sample_weight=weights)
        assert_same(ours.result(), theirs.result())


@pytest.mark.parametrize(("name", "kind", "options"), list(settings(keras.losses)))
def test_loss(name, kind, options):
    y, p = batch(kind)
    for reduction in ("sum_over_batch_size", "sum", "mean", "mean_with_sample_weight", None):
        ours, theirs = (
            getattr(module, name)(reduction=reduction, **options)
            for module in (losses, keras.losses)
        )
        for weights in weight_shapes(name, y):
            # Keras divides by the weights as given, not as they are spread over the samples.
            is_spread = weights is not None and weights.size < (
                y.size if kind == "sequences" else 2
            )
            if not (is_spread and reduction == "mean_with_sample_weight"):
                assert_same(ours(y, p, weights), theirs(y, p, weights))


@pytest.mark.parametrize(("ours", "theirs"), [(metrics, keras.metrics), (losses, keras.losses)])
def test_functions(ours, theirs):
    by_letters = {name.lower(): setting for name, setting in SETTINGS.items()}
    for name in set(public(theirs, inspect.isfunction)) - {"get", "serialize", "deserialize"}:
        kind, settings = by_letters.get(name.replace("_", ""), ("vectors", [{}]))
        for options in settings:
            found = getattr(ours, name)(*batch(kind), **options)
            assert_same(found, getattr(theirs, name)(*batch(kind), **options))


@pytest.mark.parametrize(("ours", "theirs"), [(metrics, keras.metrics), (losses, keras.losses)])
def test_what_keras_serialized_gives_its_name_and_number(ours, theirs):
    for name, kind, options in (setting.values for setting in settings(theirs)):
        options = {"fn": keras.losses.huber} if "fn" in options else options
        stored = json.loads(json.dumps(theirs.serialize(getattr(theirs, name)(**options))))
        rebuilt, original = ours.deserialize(stored), getattr(theirs, name)(**options)
        assert rebuilt.name == stored["config"]["name"]
        assert_same(rebuilt(*batch(kind)), original(*batch(kind)))


def test_sparse_top_k_has_keras_shape_for_a_column_of_labels():
    y, p = batch("sparse")
    found, expected = (
        x.sparse_top_k_categorical_accuracy(y[:, None], p, 2) for x in (metrics, keras.metrics)
    )
    assert_same(found, expected)


class TestAMaskOnThePredictions:
    def test_from_an_embedding(self):
        tokens = np.array([[1, 0, 0, 0]])
        embedded = keras.layers.Embedding(2, 2, weights=[np.eye(2)], mask_zero=True)(tokens)
        scores = keras.layers.Dense(2, kernel_initializer="identity")(embedded)
        assert metrics.SparseCategoricalAccuracy()([[1, 1, 1, 1]], scores) == 1
        assert sm.MetricCollection(["accuracy"])([[1, 1, 1, 1]], scores) == {"accuracy": 1}

    @each([case for case in METRICS + LOSSES if case.kind == "sequences"])
    def test_is_weight_zero(self, case, rng):
        (y, p), weights = case.data(), rng.random(48)
        is_kept = rng.random(y.shape) < 0.7
        masked = keras.layers.Masking()(np.float32(p * is_kept[..., None]))
        options = {"reduction": "mean_with_sample_weight"} if case.takes("reduction") else {}
        expected = case.make(**options)(y, p, is_kept * weights[:, None])
        assert_same(case.make(**options)(y, masked, weights), expected)


def test_a_users_function_that_keras_saved_does_not_become_ours():
    def huber(y_true, y_pred):
        return y_pred

    stored = json.loads(json.dumps(keras.metrics.serialize(keras.metrics.MeanMetricWrapper(huber))))
    with pytest.raises(ValueError, match="custom_objects"):
        metrics.deserialize(stored)
    assert metrics.deserialize(stored, {"huber": huber})([0], [7]) == 7


def test_class_weight_is_that_of_fit():
    (y, p), class_weight = batch("sparse"), {0: 2.0, 2: 0.5}
    model = keras.Sequential([keras.Input((CLASSES,)), keras.layers.Dense(CLASSES)])
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True))
    fitted = model.fit(p, y, batch_size=len(y), class_weight=class_weight, verbose=0)
    loss = losses.SparseCategoricalCrossentropy(True, class_weight=class_weight)
    assert_same(loss(y, model.predict(p, verbose=0)), fitted.history["loss"][0])


def test_a_metric_straight_in_model_compile_is_refused():
    """PyTorch's backend would call it as a function, and average its running results."""
    pytest.importorskip("torch")
    program = """
        import keras
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, "sigmoid")])
        try:
            model.compile(loss="mse", metrics=[sm.BinaryAccuracy()])
            model.evaluate(np.ones((8, 1)), np.ones((8, 1)), batch_size=4, verbose=0)
        except (TypeError, ValueError) as error:
            print(error)
    """
    assert "as_keras" in output_of(program, KERAS_BACKEND="torch")
