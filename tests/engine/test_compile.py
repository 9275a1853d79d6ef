"""`compile()` changes the speed of a metric, and nothing else that a user can see."""

import numpy as np
import pytest
from catalog import assert_close, case_of, data, each, fed, weights_for
from fresh_process import output_of

import streammetrics as sm

CASES = [
    case_of(sm.ConfusionMatrix, "ids"),
    case_of(sm.SparseCategoricalCrossentropy, "sparse", from_logits=True),
    case_of(sm.AUC, "binary", num_thresholds=30),
]


def plain(case):
    return case.cls(**case.options)


def compiled(case):
    pytest.importorskip("numba")
    return plain(case).compile()


def test_compile_returns_the_object():
    pytest.importorskip("numba")
    for subject in (sm.Mean(), sm.MetricCollection(["mae"]), sm.Sliced("mae")):
        assert subject.compile() is subject


def test_nothing_compiles_unasked_and_the_error_names_the_extra():
    program = """
        import sys
        sys.modules["numba"] = None
        print(sm.MeanAbsoluteError()([0], [2]))
        try:
            sm.MeanAbsoluteError().compile()
        except ImportError as error:
            print("streammetrics[fast]" in str(error))
    """
    assert output_of(program).split() == ["2.0", "True"]


@each(CASES)
def test_configs_and_checkpoints_pass_between_the_routes(case):
    first, second = case.data(), case.data(seed=1)
    expected = case.expected(*map(np.concatenate, zip(first, second, strict=True)))
    assert compiled(case).get_config() == plain(case).get_config()
    for source, target in (compiled, plain), (plain, compiled):
        resumed = target(case)
        resumed.load_state_dict(fed(source(case), *first).state_dict())
        assert_close(resumed(*second), expected, 1e-6)


@each(CASES)
@pytest.mark.parametrize("wild", [-1, 4, 2**31, 2**32 + 1, 2**62, -(2**63)])
def test_a_wild_label_gets_the_same_error_and_changes_nothing(case, wild):
    y, p = case.data()
    bad, messages = np.where(np.arange(48) == 40, wild, y), set()
    for metric in (plain(case), compiled(case)):
        metric.update_state(y, p)
        with pytest.raises(ValueError, match="y_true") as caught:
            metric.update_state(bad, p)
        messages.add(str(caught.value))
        assert_close(metric.result(), case.expected(y, p), 1e-6)
    assert len(messages) == 1


def test_the_compiler_has_nothing_to_say_of_loops_that_it_cannot_vectorise():
    pytest.importorskip("numba")
    program = """
        rows = np.eye(16, dtype=np.float32)
        for metric in sm.DCG(), sm.Precision(0.5, top_k=2, class_id=1), sm.AUC(multi_label=True):
            metric.compile().update_state(rows, rows, np.ones(16))
            print(metric.result())
    """
    assert output_of(program).split() == ["1.0"] * 3


def test_a_users_member_runs_beside_the_loops():
    pytest.importorskip("numba")
    (y, p), weights = data("real"), weights_for(48)
    collection = sm.MetricCollection({"mae": "mae", "bias": lambda y, p: p - y}).compile()
    expected = {"mae": abs(p - y), "bias": p - y}
    found = collection(y, p, weights)
    assert_close(found, {k: np.average(x, weights=weights) for k, x in expected.items()}, 1e-6)
