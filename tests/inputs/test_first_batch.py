"""A stream is read one way: its first batch settles what the shapes mean."""

import json
import pickle

import numpy as np
import pytest
from catalog import FLAT, METRICS, TYPICAL, assert_close, assert_right, case_of, data, each, fed
from scipy import stats

import streammetrics as sm

CORRELATIONS = (sm.PearsonCorrelation, sm.ConcordanceCorrelation)
IN_ROWS = [
    case
    for case in METRICS
    if case.kind not in (*FLAT, "ids", "sequences") and not case.has("per_image")
]
OF_IDS = [case for case in METRICS if case.kind == "ids"]


def through_state_dict(metric):
    restored = metric.clone()
    restored.load_state_dict(json.loads(json.dumps(metric.state_dict())))
    return restored


def through_merge(metric):
    empty = metric.clone()
    empty.merge_state([metric])
    return empty


class TestASqueezedLastRow:
    def test_in_a_confusion_matrix(self):
        metric = fed(sm.ConfusionMatrix(2), [[1, 0]], [[0.9, 0.1]])
        assert metric([0, 1], [0.1, 0.9]).tolist() == [[1, 0], [0, 1]]

    @each([case for case in IN_ROWS if case.cls not in CORRELATIONS], compiled=TYPICAL)
    def test_is_one_sample(self, case):
        y, p = case.data()
        assert_right(fed(case.make(), y[:-1], p[:-1])(y[-1], p[-1]), case.expected(y, p))

    @each([case for case in IN_ROWS if case.kind == "dense"])
    @pytest.mark.filterwarnings("ignore:.*cannot fall")
    def test_of_two_classes_is_not_two_binary_samples(self, case):
        case = case.at_width(2)
        y, p = case.data()
        assert_right(fed(case.make(), y[:-1], p[:-1])(y[-1], p[-1]), case.expected(y, p))

    @each([case for case in IN_ROWS if case.cls in CORRELATIONS])
    def test_of_a_correlation_is_one_sample_or_refused(self, case):
        y, p = case.data()
        metric = fed(case.make(), y[:-1], p[:-1])
        try:
            metric.update_state(y[-1], p[-1])
        except ValueError:
            y, p = y[:-1], p[:-1]
        assert_right(metric.result(), case.expected(y, p))

    @pytest.mark.parametrize(
        "restore", [through_state_dict, through_merge, lambda x: pickle.loads(pickle.dumps(x))]
    )
    @pytest.mark.parametrize("cls", [sm.ConfusionMatrix, sm.BrierScore, sm.CalibrationError])
    def test_is_still_one_sample_after_the_state_has_travelled(self, cls, restore):
        case = case_of(cls, "dense").at_width(2)
        y, p = case.data()
        resumed = restore(fed(case.make(), y[:-1], p[:-1]))
        assert_right(resumed(y[-1], p[-1]), case.expected(y, p))

    @pytest.mark.parametrize("member", ["accuracy", sm.CategoricalAccuracy, sm.BrierScore])
    def test_weighs_a_loss_as_one_sample(self, member):
        y, p = data("dense", 4)
        member = member if isinstance(member, str) else member()
        collection = fed(sm.MetricCollection([member, sm.Mean(name="loss")]), y[:3], p[:3], loss=1)
        assert_close(collection(y[3], p[3], loss=5)["loss"], 2)


@pytest.mark.parametrize("cls", [sm.ConfusionMatrix, sm.BrierScore, sm.CalibrationError])
class TestWhatDoesNotSettleTheReading:
    def assert_reads_elements(self, metric):
        y, p = np.array([0, 1]), np.array([0.1, 0.6])
        assert_right(metric(y, p), case_of(type(metric), "binary").at_width(2).expected(y, p))

    def make(self, cls):
        return case_of(cls, "dense").at_width(2).make()

    def test_a_batch_before_a_reset(self, cls):
        metric = fed(self.make(cls), [[1, 0]], [[0.9, 0.1]])
        metric.reset_state()
        self.assert_reads_elements(metric)

    def test_a_refused_batch(self, cls):
        metric = self.make(cls)
        with pytest.raises(ValueError, match="sample_weight"):
            metric.update_state([[1, 0]], [[0.9, 0.1]], [np.nan])
        self.assert_reads_elements(metric)

    def test_a_batch_of_the_original_of_a_clone(self, cls):
        self.assert_reads_elements(fed(self.make(cls), [[1, 0]], [[0.9, 0.1]]).clone())


@each([case for case in IN_ROWS if case.kind in ("dense", "sparse", "vectors")])
def test_an_empty_list_settles_nothing(case):
    assert_right(fed(case.make(), [], [])(*case.data()), case.expected(*case.data()))


KEEP_COLUMNS = [
    case
    for case in IN_ROWS
    if (case.has("multi_label", "multioutput", "axis") or case.cls in (sm.R2Score, sm.F1Score))
    and not case.has("num_classes", "label_weights")
    and case.options.get("average") != "samples"
]


@each(KEEP_COLUMNS)
@pytest.mark.parametrize("width", [2, 6])
def test_another_number_of_columns_is_refused_until_a_reset(case, width):
    metric, other = fed(case.make(), *case.data()), case.at_width(width)
    with pytest.raises(ValueError, match=f"^{case.cls.__name__} "):
        metric.update_state(*other.data())
    assert_right(metric.result(), case.expected(*case.data()))
    metric.reset_state()
    assert_right(metric(*other.data()), other.expected(*other.data()))


@pytest.mark.parametrize("cls", [sm.BrierScore, sm.CalibrationError, sm.F1Score, sm.R2Score])
def test_rows_after_single_values_are_refused_or_read_as_single_values(cls):
    case = case_of(cls, "binary")
    y, p = case.data()
    metric = fed(case.make(), y[:40], p[:40])
    try:
        metric.update_state(y[40:].reshape(4, 2), p[40:].reshape(4, 2))
    except ValueError:
        y, p = y[:40], p[:40]
    assert_right(metric.result(), case.expected(y, p))


@each([case for case in OF_IDS if case.has("num_classes")])
@pytest.mark.parametrize("dtype", [int, float])
def test_sequences_of_ids_stay_ids_when_their_length_equals_the_classes(case, dtype):
    y, p = case.data()
    metric = fed(case.make(), y[:24].reshape(8, 3), p[:24].reshape(8, 3).astype(dtype))
    found = metric(y[24:].reshape(6, 4), p[24:].reshape(6, 4).astype(dtype))
    assert_right(found, case.expected(y, p))


class TestBoolsAreClassIds:
    @pytest.mark.parametrize("dtype", [bool, int])
    def test_in_a_macro_average(self, dtype):
        y, p = np.array([[0] * 8 + [1, 1], [0] * 7 + [1, 1, 0]], dtype)
        assert_close(sm.F1Score("macro")(y, p), 0.6875)

    @each(OF_IDS)
    def test_on_either_side(self, case):
        case = case.at_width(2)
        y, p = case.data()
        for pair in (y == 1, p == 1), (y, p == 1), (y == 1, p):
            assert_right(case.make()(*pair), case.expected(y, p))

    @each([case for case in METRICS if case.kind == "sparse"])
    @pytest.mark.filterwarnings("ignore:.*cannot fall")
    def test_beside_rows_of_scores(self, case):
        case = case.at_width(2)
        y, p = case.data()
        assert_right(case.make()(y == 1, p), case.expected(y, p))


class TestCorrelationDownColumns:
    def test_spans_the_stream(self):
        y, p = [[1, 4], [2, 3], [3, 2], [4, 1]], [[2, 3], [1, 4], [4, 1], [3, 2]]
        assert_close(fed(sm.PearsonCorrelation(axis=0), y[:2], p[:2])(y[2:], p[2:]), 0.6)

    def test_is_the_mean_of_scipys(self):
        y, p = data("vectors")
        metric = fed(sm.PearsonCorrelation(axis=0), y[:1], p[:1])
        assert_close(metric(y[1:], p[1:]), stats.pearsonr(y, p, axis=0).statistic.mean())
