import io
import itertools
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from catalog import assert_close, data, fed
from sklearn import metrics as sk

import streammetrics as sm
from streammetrics.display.groups import group_bars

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


def scored(rng, classes, rows=600):
    y = np.arange(rows) % classes
    p = np.exp(rng.normal(2 * np.eye(classes)[y]))
    return y, p / p.sum(1, keepdims=True)


def ticks(labels):
    return [label.get_text() for label in labels]


def test_roc_curves_share_axes():
    batches = [data("binary", seed=i) for i in range(4)]
    curves = [fed(sm.AUC(name=name), *batch) for name, batch in zip(AWKWARD, batches, strict=True)]
    ax = plt.subplots()[1]
    assert all(curve.plot(ax) is ax for curve in curves)
    areas = [sk.roc_auc_score(*batch) for batch in batches]
    assert legend(drawn(ax)) == [
        f"{x} (AUC = {a:.3f})" for x, a in zip(AWKWARD, areas, strict=True)
    ]
    fpr, tpr, _ = sk.roc_curve(*batches[0], drop_intermediate=False)
    assert_close(ax.get_lines()[0].get_xydata()[::-1], np.c_[fpr, tpr])


@pytest.mark.parametrize(
    "metric", [sm.AveragePrecision(), sm.AUC(50, "PR"), sm.PrecisionAtRecall(0.5)], ids=repr
)
def test_precision_recall_curves(metric):
    ax = drawn(fed(metric, *data("binary")).plot())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Recall", "Precision")
    assert max(ax.get_lines()[0].get_xdata()) == 1


def test_two_models_with_named_classes(rng):
    ax, expected = None, []
    for model in ("old", "new"):
        y, p = scored(rng, 4)
        metric = fed(sm.AveragePrecision(multi_label=True, class_names=AWKWARD), y, p)
        ax = metric.plot(ax, name=model)
        for i, name in enumerate(AWKWARD):
            expected += [
                f"{model}: {name} (AP = {sk.average_precision_score(y == i, p[:, i]):.3f})"
            ]
    assert legend(drawn(ax)) == expected
    old, new = ax.get_lines()[0], ax.get_lines()[4]
    assert old.get_color() == new.get_color()
    assert old.get_linestyle() != new.get_linestyle()


@pytest.mark.parametrize(
    ("cls", "term", "reference"),
    [(sm.AUC, "AUC", sk.roc_auc_score), (sm.AveragePrecision, "AP", sk.average_precision_score)],
)
def test_many_classes_give_a_mean_curve(cls, term, reference, rng):
    (y, p), weights = scored(rng, 30), [0, *range(1, 30)]
    ax = drawn(fed(cls(multi_label=True, label_weights=weights), y, p).plot())
    area = np.average(reference(np.eye(30)[y], p, average=None), weights=weights)
    assert legend(ax) == [f"mean of 29 classes ({term} = {area:.3f})", "10th to 90th percentile"]
    line = ax.get_lines()[0]
    assert abs(np.trapezoid(line.get_ydata(), line.get_xdata()) - area) < 3e-3


def test_a_label_may_be_a_class_name(rng):
    y, p = scored(rng, 4)
    metric = fed(sm.AUC(multi_label=True, class_names=AWKWARD), y, p)
    assert_close(metric.points("plain").fpr, metric.points(3).fpr)
    assert metric.best_threshold(label="_hidden") == metric.best_threshold(label=2)
    entries = [f"{AWKWARD[i]} (AUC = {sk.roc_auc_score(y == i, p[:, i]):.3f})" for i in (3, 1)]
    assert legend(metric.plot(label="plain")) == entries[:1]
    assert legend(metric.plot(label=["plain", 1])) == entries
    assert legend(fed(sm.AUC(class_id=3, class_names=AWKWARD), y, p).plot()) == entries[:1]
    targeted = sm.AUC(multi_label=True, class_names=AWKWARD, target_class_ids=[3, 1])
    assert sorted(legend(fed(targeted, y, p).plot())) == sorted(entries)
    for wrong in ("eel", 4, -1, 1.5, []):
        with pytest.raises(ValueError, match="AUC 'auc': label must"):
            metric.plot(label=wrong)


def test_an_operating_point_is_marked():
    metric = fed(sm.PrecisionAtRecall(1.0), [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    (line,) = drawn(metric.plot()).get_lines()
    assert_close(line.get_xydata()[line.get_markevery()], [[1, 2 / 3]])


def test_a_class_without_positives_has_no_curve():
    ax = fed(sm.AUC(multi_label=True), [[0, 0], [1, 0]], [[0.1, 0.2], [0.9, 0.3]]).plot()
    assert legend(ax) == ["class 0 (AUC = 1.000)", "class 1 (AUC undefined)"]
    assert not len(ax.get_lines()[1].get_xdata())


@pytest.mark.parametrize(
    "empty",
    [
        sm.AUC(),
        sm.AveragePrecision(20, multi_label=True, num_labels=12),
        sm.RecallAtPrecision(0.5),
        sm.PrecisionAtRecall(0.5, 1),
        sm.CalibrationError(),
        sm.ConfusionMatrix(3),
        sm.History(),
    ],
    ids=repr,
)
def test_plots_before_any_data_are_blank(empty):
    ax = drawn(empty.plot())
    assert all(len(line.get_xdata()) <= 2 for line in ax.get_lines())


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_a_normalized_matrix(normalize):
    y, p = [0, 0, 0, 1, 1], [0, 1, 1, 1, 0]
    ax = fed(sm.ConfusionMatrix(3), y, p).plot(normalize=normalize)
    expected = sk.confusion_matrix(y, p, labels=range(3), normalize=normalize)
    assert_close(ax.images[0].get_array(), expected)
    assert_close([float(x) for x in ticks(ax.texts)], expected.ravel(), atol=0.005)


def test_an_unknown_normalization_is_refused():
    with pytest.raises(ValueError, match="normalize"):
        sm.ConfusionMatrix(2).plot(normalize="rows")
    assert not plt.get_fignums()


def test_fifty_classes_are_all_named_without_overlap():
    names = [f"species number {i}" for i in range(50)]
    ax = drawn(sm.ConfusionMatrix(class_names=names).plot())
    for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
        assert ticks(labels) == names
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
        assert all(ax.figure.bbox.contains(box.x0, box.y0) for box in boxes)


def test_confusion_matrix():
    matrix = fed(sm.ConfusionMatrix(4, class_names=AWKWARD), *data("ids"))
    ax = drawn(matrix.plot())
    assert [label.get_text() for label in ax.get_yticklabels()] == AWKWARD
    assert_close(ax.images[0].get_array(), matrix.result())


def test_reliability_diagram():
    ax = drawn(fed(sm.CalibrationError(2), [0, 1, 1], [0.2, 0.4, 0.9]).plot())
    assert_close(ax.get_lines()[0].get_xydata(), [[0.3, 0.5], [0.9, 1]])
    assert ticks(ax.texts) == ["2", "1"]
    assert legend(ax) == ["ECE = 0.167"]


def test_history_on_one_axes():
    history = sm.History()
    for epoch in range(3):
        history.record(dict.fromkeys(AWKWARD, epoch**2))
    ax = drawn(history.plot(plt.subplots()[1]))
    assert legend(ax) == AWKWARD
    assert list(ax.get_lines()[0].get_ydata()) == [0, 1, 4]
    assert [panel.get_ylabel() for panel in drawn(history.plot()).figure.axes] == AWKWARD


def test_history_has_a_panel_for_each_metric_and_marks_the_best_epoch():
    history = sm.History()
    for loss, held_out in ((3, 4), (2, 1), (1, 2)):
        history.record({"train/loss": loss, "rate": 0.1, "val/loss": held_out})
    loss, rate = drawn(history.plot()).figure.axes
    assert legend(loss) == ["train/loss", "val/loss (best: epoch 1)"]
    assert [star.get_offsets().tolist() for star in loss.collections] == [[[1, 1]]]
    assert (legend(rate), len(rate.collections)) == (["rate"], 0)
    given = plt.subplots(1, 2)[1]
    assert history.plot(given) is given[0]
    assert legend(given[1]) == ["rate"]
    with pytest.raises(ValueError, match="axes for each of"):
        history.plot(given[:1])


def test_history_draws_classes_together_and_an_interval_as_a_band():
    history = sm.History()
    metrics = sm.MetricCollection([sm.Recall(average="none"), sm.WithInterval("mae")])
    for _ in history.epochs(2):
        with metrics.epoch(history):
            metrics.update_state([0, 1] * 20, [0, 1, 1, 1] * 10)
    recall, mae = drawn(history.plot()).figure.axes
    assert legend(recall) == ["recall_0", "recall_1"]
    assert len(mae.get_lines()) == 1
    band = mae.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (min(history["mae_low"]), max(history["mae_high"]))


def test_too_many_panels():
    history, scalars = sm.History(), {f"layer {i}": i for i in range(25)}
    history.record(scalars)
    (ax,) = history.plot().figure.axes
    assert len(ax.get_lines()) == 25
    sliced = sm.Sliced(sm.Recall(average="none"))
    sliced.update_state(np.arange(25), np.arange(25), groups=["all"] * 25)
    with pytest.raises(ValueError, match="at most 24 with names="):
        sliced.plot()


def test_bars_with_intervals():
    scalars = {x: {"a": i, "a_low": i - 1, "a_high": i + 2, "b": 7} for i, x in enumerate(AWKWARD)}
    a, b = drawn(group_bars(None, scalars)).figure.axes
    assert ticks(a.get_yticklabels()) == AWKWARD
    assert [bar.get_width() for bar in a.patches] == [0, 1, 2, 3]
    intervals = [segment[:, 0] for segment in a.collections[0].get_segments()]
    assert_close(intervals, [[i - 1, i + 2] for i in range(4)])
    assert (b.get_xlabel(), len(b.collections)) == ("b", 0)
    with pytest.raises(ValueError, match="names must be among"):
        group_bars(None, scalars, ["c"])


def test_bars_of_many_groups_show_both_extremes():
    scalars = {i: {"a": -float(i) if i < 500 else np.nan} for i in range(600)}
    shown = ticks(group_bars(None, scalars).get_yticklabels())
    assert list(map(int, shown)) == [*range(499, 479, -1), *range(19, -1, -1)]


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
