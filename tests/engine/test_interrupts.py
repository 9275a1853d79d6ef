"""A KeyboardInterrupt at any line of an update leaves the whole batch in the state, or none."""

import contextvars
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
from catalog import case_of, each, fed

import streammetrics as sm

PACKAGE = str(Path(sm.__file__).parent)
# One case for each kind of state.
STATES = [
    case_of(sm.Mean, "values"),
    case_of(sm.Max, "values"),
    case_of(sm.R2Score, "vectors"),
    case_of(sm.F1Score, "dense", average="macro"),
    case_of(sm.ConfusionMatrix, "ids"),
    case_of(sm.ConfusionMatrix, "ids").at_width(100),
    case_of(sm.AUC, "binary"),
]


def lines_run(action, interrupt_at=None):
    """Run `action` and count the library's lines, with an interrupt before one of them."""
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        lines += event == "line"
        if event == "line" and lines == interrupt_at:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        # An interrupt may skip the exit of `np.errstate`, which must not reach other tests.
        contextvars.copy_context().run(action)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(previous)
    return lines


def is_right(found, expected):
    if isinstance(expected, dict):
        return all(is_right(found[key], value) for key, value in expected.items())
    return np.allclose(found, expected, 1e-6, 1e-8)


def assert_survives(make, action, outcomes, batch, outcomes_after_batch, step=1):
    """After each interrupt the result is one of `outcomes`, and the next update builds on it."""
    for line in itertools.count(1, step):
        metric = make()
        if lines_run(lambda metric=metric: action(metric), line) < line:
            break
        found = metric.result()
        matches = [
            after
            for outcome, after in zip(outcomes, outcomes_after_batch, strict=True)
            if is_right(found, outcome)
        ]
        assert matches, f"an interrupt at the update's line {line} tore the state"
        metric.update_state(*batch)
        assert any(is_right(metric.result(), after) for after in matches), f"line {line}"
    assert line > 1


def expected_of(case, *batches):
    if not batches:
        return case.make().result()
    return case.expected(*map(np.concatenate, zip(*batches, strict=True)))


def assert_update_is_whole(make, expected, past, batch, last, step=1):
    def fed_with_the_past():
        metric = make()
        for earlier in past:
            metric.update_state(*earlier)
        return metric

    streams = [past, [*past, batch]]
    outcomes, after = ([expected(*x, *more) for x in streams] for more in ([], [last]))
    assert_survives(
        fed_with_the_past, lambda x: x.update_state(*batch), outcomes, last, after, step
    )


@each(STATES)
@pytest.mark.parametrize("earlier", [0, 1], ids=["first", "second"])
def test_an_update(case, earlier):
    first, second, third = (case.data(12, seed) for seed in range(3))
    past = [first] * earlier
    assert_update_is_whole(case.make, lambda *x: expected_of(case, *x), past, second, third)


@each(STATES)
def test_a_read(case):
    first, second = (case.data(12, seed) for seed in range(2))
    outcome, after = expected_of(case, first, first), expected_of(case, first, first, second)
    assert_survives(
        lambda: fed(fed(case.make(), *first), *first),
        lambda metric: metric.result(),
        [outcome],
        second,
        [after],
    )


class ScoredRows(sm.Metric):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.halves = self.add_variable()
        self.other_halves = self.add_variable()

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.halves.assign_add(len(y_true) / 2)
        self.other_halves.assign_add(len(y_true) / 2)

    def result(self):
        return self.halves + self.other_halves


MEMBERS = {
    "error": case_of(sm.MeanSquaredError, "binary"),
    "hits": case_of(sm.TruePositives, "binary"),
    "grid": case_of(sm.AUC, "binary", num_thresholds=30),
    "curve": case_of(sm.AUC, "binary"),
}
BATCHES = [MEMBERS["hits"].data(12, seed) for seed in range(3)]


def collection(**others):
    return sm.MetricCollection({name: case.make() for name, case in MEMBERS.items()} | others)


def expected_of_members(*batches):
    return {name: expected_of(case, *batches) for name, case in MEMBERS.items()}


def test_a_collection():
    assert_update_is_whole(collection, expected_of_members, BATCHES[:1], *BATCHES[1:])


def test_a_collection_with_a_users_metric():
    def expected(*batches):
        return expected_of_members(*batches) | {"rows": 12 * len(batches)}

    assert_update_is_whole(
        lambda: collection(rows=ScoredRows()), expected, BATCHES[:1], *BATCHES[1:]
    )


def test_a_users_metric():
    assert_update_is_whole(
        ScoredRows, lambda *batches: 12 * len(batches), BATCHES[:1], *BATCHES[1:]
    )


def test_the_busiest_update_of_a_long_stream():
    """Work that is put off and done for many batches at once must be as safe."""
    twin = fed(collection(), *BATCHES[0])
    lengths = [lines_run(lambda: twin.update_state(*BATCHES[0])) for _ in range(300)]
    past = BATCHES[:1] * (1 + int(np.argmax(lengths)))
    step = 1 + max(lengths) // 100
    assert_update_is_whole(collection, expected_of_members, past, *BATCHES[1:], step=step)
