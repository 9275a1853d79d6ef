"""The class axis may be anywhere, and a wrong one is noticed."""

import inspect

import numpy as np
import pytest
from catalog import (
    CLASSES,
    LOSSES,
    METRICS,
    RANKING,
    TYPICAL,
    assert_close,
    assert_right,
    data,
    each,
    weights_for,
)

import streammetrics as sm
from streammetrics import losses

EVERYTHING = [case for case in METRICS + LOSSES if case.cls is not losses.Circle]
BY_COLUMN = ("top_k", "class_id", "average", "multi_label", "label_weights")


def has_class_axis(case):
    if case.kind == "multi_label":
        return case.has(*BY_COLUMN) or case.cls is sm.SubsetAccuracy
    return case.kind in ("sparse", "dense", "dense_and_ids", "sorted_ids", "lists")


WITH_CLASS_AXIS = list(filter(has_class_axis, EVERYTHING))


def as_images(x):
    """48 rows as 2 images of 3 by 8 pixels, with their channels first."""
    images = x.reshape(2, 3, 8, *x.shape[1:])
    return np.ascontiguousarray(np.moveaxis(images, -1, 1)) if x.ndim > 1 else images


class TestAnotherAxis:
    @each(WITH_CLASS_AXIS, compiled=TYPICAL)
    def test_channels_first(self, case):
        inputs, weights = case.data(), weights_for(48)
        found = case.make(axis=1)(*map(as_images, inputs), as_images(weights))
        assert_right(found, case.expected(*inputs, sample_weight=weights))

    @each(WITH_CLASS_AXIS)
    def test_counted_from_the_end_with_a_weight_per_image(self, case):
        inputs, weights = case.data(), np.array([0.5, 2])
        found = case.make(axis=-3)(*map(as_images, inputs), weights)
        assert_right(found, case.expected(*inputs, sample_weight=weights.repeat(24)))

    @each(WITH_CLASS_AXIS)
    def test_the_second_of_two_is_the_last(self, case):
        assert_right(case.make(axis=1)(*case.data()), case.expected(*case.data()))

    @each([case for case in EVERYTHING if case.kind == "sequences"])
    def test_sequences(self, case):
        y, p = case.data()
        assert_right(case.make(axis=1)(y, p.swapaxes(1, 2)), case.expected(y, p))

    @each([case for case in WITH_CLASS_AXIS if case.kind == "sparse"])
    def test_ids_may_keep_a_channel_of_length_one(self, case):
        y, p = case.data()
        assert_right(case.make(axis=1)(as_images(y)[:, None], as_images(p)), case.expected(y, p))

    @each([case for case in WITH_CLASS_AXIS if case.kind == "sparse"])
    def test_with_an_ignored_class(self, case):
        (y, p), is_kept = case.data(), weights_for(48) > 0
        padded = as_images(np.where(is_kept, y, 255))
        found = case.make(axis=1, ignore_class=255)(padded, as_images(p))
        assert_right(found, case.expected(y[is_kept], p[is_kept]))

    @each(WITH_CLASS_AXIS)
    def test_is_kept_in_the_config(self, case):
        rebuilt = case.cls.from_config(case.make(axis=1).get_config())
        assert_right(rebuilt(*map(as_images, case.data())), case.expected(*case.data()))

    @pytest.mark.parametrize(
        ("function", "kind", "options"),
        [
            (sm.metrics.sparse_categorical_accuracy, "sparse", {}),
            (sm.metrics.categorical_accuracy, "dense", {}),
            (sm.metrics.sparse_top_k_categorical_accuracy, "sparse", {"k": 2}),
            (sm.metrics.top_k_categorical_accuracy, "dense", {"k": 2}),
            (losses.categorical_hinge, "dense", {}),
            (losses.categorical_generalized_cross_entropy, "sparse", {"q": 0.5}),
        ],
    )
    def test_in_functions(self, function, kind, options):
        found = function(*map(as_images, data(kind)), axis=1, **options)
        assert_close(found, as_images(function(*data(kind), **options)))
        parameter = inspect.signature(function).parameters["axis"]
        assert parameter.kind is parameter.KEYWORD_ONLY


def stands_for_one_class(case):
    """Beside a threshold, a ranking or a curve, a label row may have any number of 1s."""
    takes_sets = case.has("top_k", "threshold", "thresholds", "multi_label", "class_id")
    is_other = case.cls.__name__ in ("KLDivergence", "CategoricalHinge")
    return case.kind in ("dense", "dense_and_ids") and not (takes_sets or is_other)


ONE_CLASS = list(filter(stands_for_one_class, EVERYTHING))
# The channels of a segmentation mask may overlap, or all be 0.
ONLY_ONE_CLASS = [case for case in ONE_CLASS if case.cls is not sm.DiceScore]


class TestAWrongAxis:
    @each([case for case in WITH_CLASS_AXIS if case.kind == "sparse"])
    def test_beside_class_ids(self, case):
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*axis=1"):
            case.make()(*map(as_images, case.data()))

    @each([case for case in ONE_CLASS if case.kind == "dense" and not case.has("alpha")])
    @pytest.mark.parametrize("shape", [(2, 3, 8), (2, 6, CLASSES)])
    def test_beside_one_hot_rows(self, case, shape):
        case = case._replace(options={k: x for k, x in case.options.items() if k != "class_weight"})
        y, p = (np.moveaxis(x.reshape(*shape, CLASSES), -1, 1) for x in case.data())
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*axis=1"):
            case.make()(y, p)

    @each(WITH_CLASS_AXIS)
    def test_that_does_not_exist(self, case):
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*axis"):
            case.make(axis=4)(*case.data())


class TestALabelRowOfOneClass:
    def test_in_top_k(self):
        with pytest.raises(ValueError, match="y_true"):
            sm.TopKCategoricalAccuracy(1)([[1, 0, 1]], [[0.1, 0.2, 0.9]])

    def test_in_the_string_accuracy(self):
        with pytest.raises(ValueError, match="y_true"):
            sm.MetricCollection(["accuracy"])([[0, 0], [0, 1]], [[0.1, 0.2], [0.1, 0.9]])

    @each(ONLY_ONE_CLASS, compiled=TYPICAL)
    def test_must_not_hold_several_ones(self, case):
        self.assert_refused_unless_its_weight_is_zero(case, [1, 0, 1, 0])

    @each(
        [case for case in ONLY_ONE_CLASS if "Crossentropy" not in case.cls.__name__],
        compiled=TYPICAL,
    )
    def test_must_have_a_positive_entry_where_its_maximum_is_taken(self, case):
        self.assert_refused_unless_its_weight_is_zero(case, 0)

    def assert_refused_unless_its_weight_is_zero(self, case, row):
        (y, p), weights = case.data(), np.arange(48) != 40
        bad = np.where(weights[:, None], y, row)
        with pytest.raises(ValueError, match=f"^{case.cls.__name__} .*y_true"):
            case.make()(bad, p)
        assert_right(case.make()(bad, p, 1.0 * weights), case.expected(y, p, sample_weight=weights))

    @each([case for case in ONE_CLASS if "Crossentropy" in case.cls.__name__])
    def test_may_be_soft_in_a_crossentropy(self, case):
        y, p = case.data()
        assert_right(case.make()(0.8 * y + 0.05, p), case.expected(0.8 * y + 0.05, p))


# These read several columns as classes or outputs, and not as elements.
READ_COLUMNS = (sm.BrierScore, sm.CalibrationError, sm.F1Score, sm.FBetaScore, sm.R2Score)
READ_COLUMNS += (sm.PearsonCorrelation, sm.ConcordanceCorrelation, sm.MeanMetricWrapper, *RANKING)
ELEMENTWISE = [
    case
    for case in EVERYTHING
    if case.kind in ("binary", "real", "ids")
    and case.cls not in READ_COLUMNS
    and not case.has("average")
]


@each(ELEMENTWISE)
@pytest.mark.parametrize("channelled", ["y_true", "y_pred"])
def test_one_channel_makes_no_difference_where_elements_are_compared(case, channelled):
    y, p = map(as_images, case.data())
    pair = (y[:, None], p) if channelled == "y_true" else (y, p[:, None])
    assert_right(case.make()(*pair), case.expected(*case.data()))
