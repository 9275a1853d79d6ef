"""How values are stored never matters."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalog import LOSSES, METRICS, TYPICAL, assert_close, assert_right, data, each, weights_for

import streammetrics as sm
from streammetrics import losses

EVERYTHING = METRICS + LOSSES


def test_a_nan_column_of_a_wide_data_frame_is_refused(rng):
    scores = pd.DataFrame(np.asfortranarray(rng.random((300, 150))))
    scores[70] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        sm.SparseCategoricalAccuracy()(np.full(300, 149), scores)


def stored_as_255(x):
    """Bools as Pillow's 1-bit images give them."""
    return ((x != 0) * np.uint8(255)).view(bool)


class TestBoolsStoredAs255:
    @pytest.mark.parametrize("rows", [48, 3000])
    @each([x for x in EVERYTHING if x.kind in ("binary", "multi_label", "dense")], TYPICAL)
    def test_as_labels(self, case, rows):
        (y, p), weights = case.data(rows), weights_for(rows) + 1
        assert_right(case.make()(stored_as_255(y), p), case.expected(y, p))
        expected = case.expected(y, p, sample_weight=weights)
        assert_right(case.make()(stored_as_255(y), p, weights), expected)

    @pytest.mark.parametrize("rows", [48, 3000])
    @each([case for case in METRICS if case.kind == "ids"], TYPICAL)
    def test_as_class_ids(self, case, rows):
        case = case.at_width(2)
        y, p = case.data(rows)
        for pair in (stored_as_255(y), stored_as_255(p)), (y == 1, stored_as_255(p)):
            assert_right(case.make()(*pair), case.expected(y, p))

    @pytest.mark.parametrize("weights", [None, weights_for(3000)], ids=["plain", "weighted"])
    def test_as_predicted_sets(self, weights):
        y, p = data("multi_label", 3000)
        for metric in (sm.F1Score("macro"), sm.F1Score("macro", 0.5), sm.BinaryAccuracy()):
            expected = metric.clone()(y, 1.0 * (p > 0.5), weights)
            assert_close(metric(stored_as_255(y), stored_as_255(p > 0.5), weights), expected)

    @each(METRICS)
    def test_as_weights(self, case):
        inputs, is_kept = case.data(), weights_for(48) > 0
        expected = case.expected(*inputs, sample_weight=is_kept)
        assert_right(case.make()(*inputs, stored_as_255(is_kept)), expected)

    def test_as_values(self):
        values = stored_as_255(np.arange(3000) % 3)
        assert [cls()(values) for cls in (sm.Sum, sm.Max, sm.Min)] == [2000, 1, 0]


class TestIntegers:
    def test_labels_beyond_int32_beside_jax_predictions(self):
        jnp = pytest.importorskip("jax.numpy")
        y, p = np.array([3_000_000_000]), jnp.array([3e9])
        assert losses.MeanAbsoluteError()(y, p) == 0
        assert sm.MeanAbsoluteError()(y, p) == 0

    @pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
    def test_a_users_code_sees_no_unsigned_type(self, dtype):
        def gap(y_true, y_pred):
            return abs(y_true - y_pred)

        class Gap(sm.Sum):
            def update_state(self, y_true, y_pred, sample_weight=None):
                super().update_state(gap(y_true, y_pred))

        class GapLoss(losses.Loss):
            def call(self, y_true, y_pred):
                return gap(y_true, y_pred)

        y, p = np.array([10], dtype), np.array([20], dtype)
        assert [x(y, p) for x in (sm.MeanMetricWrapper(gap), Gap(), GapLoss())] == [10] * 3
        assert sm.MetricCollection([gap])(y, p) == {"gap": 10}

    @each([case for case in EVERYTHING if case.kind in ("real", "vectors")])
    def test_unsigned_differences_do_not_wrap(self, case):
        y, p = (np.round(10 * x) for x in case.data())
        assert_right(case.make()(y.astype(np.uint32), p.astype(np.uint32)), case.expected(y, p))

    def test_ids_that_float64_cannot_tell_apart(self):
        assert sm.Accuracy()([2**62, 2**62 + 1], [2**62, 2**62]) == 0.5


class TestMissingValuesAtWeightZero:
    def test_in_a_boolean_column(self):
        y = pd.Series([True, pd.NA, False], dtype="boolean")
        assert sm.BinaryAccuracy()(y, [0.9, 0.9, 0.9], [1, 0, 1]) == 0.5
        with pytest.raises(ValueError, match="y_true"):
            sm.BinaryAccuracy()(y, [0.9, 0.9, 0.9])

    def test_in_a_mixed_frame(self):
        frame = pd.DataFrame({"a": pd.array([1, pd.NA], "Int64"), "b": [2.5, 1.0]})
        assert sm.MeanAbsoluteError()(frame, np.zeros((2, 2)), [1, 0]) == 1.75

    @each([case for case in METRICS if case.kind in ("binary", "sparse", "real", "multi_label")])
    def test_in_nullable_labels(self, case):
        (y, p), weights = case.data(), weights_for(48)
        labels = pd.DataFrame(y == 1 if case.kind in ("binary", "multi_label") else y)
        labels = labels.convert_dtypes()
        labels.loc[weights == 0] = pd.NA
        found = case.make()(labels if y.ndim == 2 else labels[0], p, weights)
        assert_right(found, case.expected(y, p, sample_weight=weights))


def test_a_polars_array_column_beside_a_masked_array():
    rows, masked = pl.Series(np.array([[1.0, 2], [3, 4]])), np.ma.masked_equal([[0, 0], [9, 9]], 9)
    assert sm.MeanAbsoluteError()(rows, masked) == sm.MeanAbsoluteError()(masked, rows) == 1.5


@pytest.mark.parametrize("unknown", ["y_true", "y_pred", "both"])
def test_a_dask_array_of_unknown_length(unknown):
    array = pytest.importorskip("dask.array").from_array(np.arange(6.0), chunks=2)
    lazy, known = array[array > 2], np.array([3.0, 4, 5])
    y, p = (lazy if unknown in (side, "both") else known for side in ("y_true", "y_pred"))
    collection = sm.MetricCollection(["mae", sm.Mean(name="loss")])
    collection.update_state(y, p + 1, loss=1)
    assert collection([0], [5], loss=5) == {"mae": 2, "loss": 2}
