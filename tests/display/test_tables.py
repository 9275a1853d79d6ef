import copy
import json
import pickle
from xml.etree import ElementTree

import pytest
from catalog import assert_close, fed
from sklearn.metrics import classification_report

import streammetrics as sm
from streammetrics.display.groups import group_table

AWKWARD = ["<script>x</script>", "$5-$10", "a & b", "two\nlines"]


def html_cells(thing):
    """Parsing fails, or the text differs, if a name is read as markup."""
    table = ElementTree.fromstring(thing._repr_html_())
    return [[cell.text or "" for cell in row] for row in table.iter("tr")]


@pytest.mark.parametrize("weighted", [False, True])
def test_the_report_as_a_dict_is_scikit_learns(weighted, rng):
    (y, p), weights = rng.integers(4, size=(2, 200)), rng.random(200) if weighted else None
    expected = classification_report(
        y, p, target_names=AWKWARD, sample_weight=weights, output_dict=True
    )
    report = fed(sm.ConfusionMatrix(class_names=AWKWARD), y, p, weights).report()
    found = json.loads(json.dumps(report.to_dict()).replace('"f1"', '"f1-score"'))
    assert list(found) == list(expected)
    assert_close(found, expected)


def test_predicting_an_ignored_class_is_an_error():
    report = fed(sm.ConfusionMatrix(3, ignore_class=2), [0, 0, 1, 2], [0, 2, 1, 2]).report()
    assert list(report.to_dict())[:3] == ["0", "1", "accuracy"]
    assert_close(report.to_dict()["accuracy"], 2 / 3)


def test_the_report_is_still_a_string(tmp_path):
    report = fed(sm.ConfusionMatrix(2), [0, 0, 1], [0, 1, 1]).report(["cat", "dog"])
    (tmp_path / "report").write_text(report)
    assert (tmp_path / "report").read_text() == f"{report}" == repr(report) == "" + report
    assert report.splitlines()[3] == "accuracy                         0.6667        3"
    for twin in (pickle.loads(pickle.dumps(report)), copy.deepcopy(report)):
        assert (twin, twin.to_dict()) == (report, report.to_dict())


def test_a_class_called_accuracy_is_not_lost():
    report = sm.ConfusionMatrix(class_names=["accuracy", "speed"]).report()
    assert report.count("accuracy") == 2
    with pytest.raises(ValueError, match="Two rows are called 'accuracy'"):
        report.to_dict()


def test_names_stay_text_in_html():
    history, shown = sm.History(), [*AWKWARD[:3], r"two\nlines"]
    history.record(dict.fromkeys(AWKWARD, 0.5))
    assert html_cells(history) == [["epoch", *shown], ["0", *["0.5000"] * 4]]
    report = sm.ConfusionMatrix(class_names=AWKWARD).report()
    assert [row[0] for row in html_cells(report)[1:5]] == shown


def test_a_long_report_displays_its_ends_and_prints_in_full():
    report = sm.ConfusionMatrix(500).report()
    names = [row[0] for row in html_cells(report)]
    assert names[29:33] == ["28", "29", "...", "471"]
    assert names[-4:] == ["499", "accuracy", "macro avg", "weighted avg"]
    assert repr(report).splitlines()[64:] == ["[503 rows, 5 columns]"]
    assert (len(str(report).splitlines()), len(report.to_dict())) == (504, 503)


def test_a_large_history_displays_within_bounds():
    history = sm.History()
    for epoch in range(100):
        history.record({f"{'long ' * 50}{i}": epoch for i in range(40)})
    cells = html_cells(history)
    assert (len(cells), len(cells[0]), cells[-1][-1]) == (61, 16, "99.0000")
    assert max(map(len, cells[0])) == 60
    assert (len(repr(history).splitlines()), len(str(history).splitlines())) == (62, 101)


def test_a_history_leaves_unmeasured_cells_empty():
    history = sm.History()
    assert repr(history) == "History()"
    history.record({"loss": 2})
    history.record({"loss": 1, "val_loss": 3})
    assert history.report().to_dict() == {0: {"loss": 2}, 1: {"loss": 1, "val_loss": 3}}
    assert repr(history) == "epoch    loss  val_loss\n0      2.0000\n1      1.0000    3.0000"


def test_groups_keep_their_keys_and_wide_names_line_up():
    table = group_table({1: {"mae": 0.5}, "日本": {"mae": 2.0}}, {1: 2.0, "日本": 1.5})
    assert table.to_dict() == {1: {"mae": 0.5, "support": 2}, "日本": {"mae": 2, "support": 1.5}}
    assert table == "group     mae  support\n1      0.5000        2\n日本   2.0000      1.5"
