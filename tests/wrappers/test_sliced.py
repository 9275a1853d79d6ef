"""How `Sliced` queues small batches, splits large ones, and displays its groups."""

import copy
import tracemalloc

import numpy as np
import pytest
from catalog import assert_close, fed
from scipy.special import log_softmax
from sklearn.metrics import roc_auc_score

import streammetrics as sm


def busy(metric="mae", **options):
    """A `Sliced` in a steady stream, in which batches wait in its queue."""
    sliced = sm.Sliced(metric, **options)
    for error in (1.0, 2.0, 3.0):
        sliced.update_state(np.zeros(2), np.array([error, 10 * error]), groups=np.array([0, 1]))
    return sliced


def loaded(source):
    twin = source.clone()
    twin.load_state_dict(source.state_dict())
    return twin


class TestSmallBatches:
    def test_changing_sizes_in_reused_buffers_give_each_group_its_rows(self, rng):
        y, p, w = rng.integers(2, size=4000), rng.random(4000), rng.integers(3, size=4000)
        groups = rng.choice(["de", "fr", "it", "rare"], 4000, p=[0.5, 0.3, 0.19, 0.01])
        sliced, buffers = sm.Sliced("auc"), [np.empty_like(x) for x in (y, p, w, groups)]
        for rows in np.split(np.arange(4000), np.sort(rng.integers(4000, size=200))):
            for buffer, source in zip(buffers, (y, p, w, groups), strict=True):
                buffer[: len(rows)] = source[rows]
            *inputs, own = (buffer[: len(rows)] for buffer in buffers)
            sliced.update_state(*inputs, groups=own)
        rows = {key: groups == key for key in ("de", "fr", "it", "rare")}
        expected = {key: roc_auc_score(y[x], p[x], sample_weight=w[x]) for key, x in rows.items()}
        assert_close(sliced.result(), expected)
        assert sliced.support() == {key: w[x].sum() for key, x in rows.items()}

    def test_a_group_is_not_updated_for_every_batch(self, monkeypatch):
        update, calls = sm.Sum.update_state, []
        sliced, groups = sm.Sliced(sm.Sum()), np.arange(50)
        monkeypatch.setattr(sm.Sum, "update_state", lambda *x: calls.append(update(*x)))
        for _ in range(100):
            sliced.update_state(np.ones(50), groups=groups)
        assert sliced.result() == dict.fromkeys(range(50), 100)
        assert len(calls) < 300

    @pytest.mark.parametrize("resume", [lambda x: x, copy.copy, copy.deepcopy, loaded])
    def test_every_way_of_reading_sees_them(self, resume):
        assert resume(busy()).result() == {0: 2, 1: 20}
        assert resume(busy()).mean() == resume(busy()).merged().result() == 11
        assert resume(busy())[1].result() == 20

    def test_a_merge_sees_them_on_both_sides(self):
        sliced = busy()
        sliced.merge_state([busy()])
        assert (sliced.result(), sliced.support()) == ({0: 2, 1: 20}, {0: 6, 1: 6})

    def test_a_group_that_was_taken_out_goes_on_getting_rows(self):
        own = (sliced := busy())[0]
        for _ in range(3):
            sliced.update_state(np.zeros(2), np.full(2, 4.0), groups=np.array([0, 1]))
        assert own.result() == 3

    def test_a_bad_batch_is_refused_at_once(self):
        sliced = busy(max_groups=2)
        with pytest.raises(ValueError, match="at most 2"):
            sliced.update_state(np.zeros(2), np.ones(2), groups=np.array([0, 2]))
        assert sliced.result() == {0: 2, 1: 20}
        sliced, groups = sm.Sliced("auc"), [0, 0, 1, 1]
        for _ in range(3):
            sliced.update_state([0, 1, 0, 1], [0.1, 0.9, 0.8, 0.2], groups=groups)
        with pytest.raises(ValueError, match="first at index 3"):
            sliced.update_state([0, 1, 0, 7], [0.9, 0.1, 0.1, 0.2], groups=groups)
        assert (sliced.result(), sliced.support()) == ({0: 1, 1: 0}, {0: 6, 1: 6})

    def test_a_function_of_whole_batches_still_gets_each_batch(self):
        worst = sm.MeanMetricWrapper(lambda y_true, y_pred: abs(y_true - y_pred).max())
        assert busy(worst).result() == {0: 2, 1: 20}


@pytest.mark.parametrize("is_contiguous", [True, False])
@pytest.mark.parametrize("wrap", [sm.Sliced, sm.WithInterval])
def test_large_logits_are_not_copied_whole(wrap, is_contiguous, rng):
    logits, y = rng.random((4001, 3000), np.float32), rng.integers(2999, size=4001)
    logits = logits if is_contiguous else logits[:, 1:]
    groups = np.arange(4001) % 10 == 0
    wrapper = wrap(sm.SparseCategoricalCrossentropy(from_logits=True))
    tracemalloc.start()
    wrapper.update_state(y, logits, **{"groups": groups} if wrap is sm.Sliced else {})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 3
    expected = -log_softmax(logits, 1)[np.arange(4001), y].mean(dtype=float)
    assert_close(wrapper.merged().result(), expected, 1e-5)


class TestDisplay:
    def test_a_table_in_text_and_html(self):
        sliced = fed(sm.Sliced("mae"), [0] * 3, [1, 2, 4], groups=["<b>", "fr", "fr"])
        lines = [line.split() for line in str(sliced).splitlines()]
        assert lines[1:] == [["<b>", "1.0000", "1"], ["fr", "3.0000", "2"]]
        assert lines[0][-2:] == ["mae", "support"]
        assert "&lt;b&gt;" in sliced._repr_html_()
        assert "<b>" not in sliced._repr_html_()

    def test_a_table_without_data(self):
        assert sm.Sliced("mae").report().to_dict() == {}

    @pytest.mark.parametrize("wrap", [sm.WithInterval, sm.Compared])
    def test_a_bar_for_each_group_with_its_interval(self, wrap, rng):
        ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
        errors, zeros = rng.random(80), np.zeros(80)
        baseline = {"baseline": zeros} if wrap is sm.Compared else {}
        sliced = fed(sm.Sliced(wrap("mae")), zeros, errors, groups=["a", "b"] * 40, **baseline)
        assert sliced.plot(ax, names=["mae_difference" if baseline else "mae"]) is ax
        assert_close([bar.get_width() for bar in ax.patches], errors.reshape(40, 2).mean(0))
        drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
        assert_close(np.array(drawn), np.array([x[1:3] for x in sliced.result().values()]))

    def test_a_repr_shows_what_a_wrapper_holds(self):
        wrapper = sm.Windowed(sm.Sliced(sm.Compared(sm.Recall(top_k=2)), max_groups=5), 3)
        assert repr(wrapper) == (
            "Windowed(Sliced(Compared(Recall(top_k=2)), max_groups=5), batches=3)"
        )
