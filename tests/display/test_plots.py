import io
import sys

import matplotlib.pyplot as plt
import pytest
from catalog import assert_close, data, fed

import streammetrics as sm

AWKWARD = [r"$\oops{$", "$5-$10", "_hidden", "plain"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(ax):
    """Rendering fails on any name that is set as mathematics."""
    ax.figure.savefig(io.BytesIO())
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_roc_curves_share_axes():
    curves = [fed(sm.AUC(name=name), *data("binary", seed=i)) for i, name in enumerate(AWKWARD)]
    ax = plt.subplots()[1]
    assert all(curve.plot(ax) is ax for curve in curves)
    assert legend(drawn(ax)) == AWKWARD
    assert_close(ax.get_lines()[0].get_ydata(), curves[0].points().tpr)


@pytest.mark.parametrize(
    "metric", [sm.AveragePrecision(), sm.AUC(50, "PR"), sm.PrecisionAtRecall(0.5)], ids=repr
)
def test_precision_recall_curves(metric):
    ax = drawn(fed(metric, *data("binary")).plot())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Recall", "Precision")
    assert max(ax.get_lines()[0].get_xdata()) == 1


def test_a_curve_per_label():
    assert len(legend(fed(sm.AUC(multi_label=True), *data("multi_label")).plot())) == 4


def test_confusion_matrix():
    matrix = fed(sm.ConfusionMatrix(4, class_names=AWKWARD), *data("ids"))
    ax = drawn(matrix.plot())
    assert [label.get_text() for label in ax.get_yticklabels()] == AWKWARD
    assert_close(ax.images[0].get_array(), matrix.result())


def test_reliability_diagram():
    ax = drawn(fed(sm.CalibrationError(2), [0, 1, 1], [0.2, 0.4, 0.9]).plot())
    assert_close(ax.get_lines()[0].get_xydata(), [[0.3, 0.5], [0.9, 1]])


def test_history():
    history = sm.History()
    for epoch in range(3):
        history.record(dict.fromkeys(AWKWARD, epoch**2))
    ax = drawn(history.plot())
    assert legend(ax) == AWKWARD
    assert list(ax.get_lines()[0].get_ydata()) == [0, 1, 4]


@pytest.mark.parametrize("settings", [{"xticks": [0, 2]}, {"xscale": "log"}, {"yscale": "log"}])
def test_history_joins_its_measurements_on_any_axes(settings):
    history, ax = sm.History(), plt.subplots()[1]
    for figures in ({"loss": 3, "val_loss": 4}, {"loss": 2}, {"loss": 1, "val_loss": 2}):
        history.record(figures)
    ax.set(**settings)
    assert drawn(history.plot(ax)).get_lines()[1].get_xydata().tolist() == [[0, 4], [2, 2]]


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"streammetrics\[plot\]"):
        sm.History().plot()
