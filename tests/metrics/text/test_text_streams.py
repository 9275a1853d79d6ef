"""The text metrics take any storage and weights, refuse bad input, and work with our tools."""

import copy
import json
import math
import pickle
import sys
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streammetrics as sm

TRUE = ["we ship it on friday", "no", "the night train is late again", "", "a café by the sea"]
PREDICTED = ["we ship it on monday", "no no", "the night train is late", "oh", "a cafe by the sea"]
TRUE_TAGS = [["B-A", "I-A", "O"], ["B-B"], ["O", "B-A"], [], ["B-C", "B-C", "O", "O"]]
PREDICTED_TAGS = [["B-A", "I-A", "O"], ["B-A"], ["B-D", "B-A"], [], ["B-C", "I-C", "O", "B-C"]]


class Case(NamedTuple):
    template: sm.Metric
    true: list
    predicted: list

    def new(self):
        return self.template.clone()

    def on(self, rows, *weights):
        metric = self.new()
        metric.update_state(
            [self.true[i] for i in rows], [self.predicted[i] for i in rows], *weights
        )
        return metric

    @property
    def whole(self):
        return pytest.approx(self.on(range(5)).result())


OF_TEXTS = [
    Case(metric, TRUE, PREDICTED)
    for metric in (
        sm.WordErrorRate(),
        sm.CharacterErrorRate(),
        sm.Bleu(),
        sm.ChrF(),
        sm.RougeN(),
        sm.RougeL(),
    )
]
OF_ROWS = [
    Case(sm.EditDistance(), [x.split() for x in TRUE], [x.split() for x in PREDICTED]),
    Case(sm.EntityF1Score(average="macro"), TRUE_TAGS, PREDICTED_TAGS),
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.template.name)


every_metric = each(OF_TEXTS + OF_ROWS)


def test_every_metric_has_a_case():
    names = {type(case.template).__name__ for case in OF_TEXTS + OF_ROWS}
    assert names == set(sm.metrics.text.__all__)


@each(OF_TEXTS)
@pytest.mark.parametrize(
    "store",
    [
        tuple,
        np.array,
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, np.dtypes.StringDType()),
        lambda texts: np.array(texts)[:, None],
        lambda texts: np.array([text.encode() for text in texts]),
        lambda texts: [text.encode() for text in texts],
        lambda texts: pd.Series(texts, index=[9, 8, 7, 6, 5]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"text": texts}),
        pl.Series,
    ],
)
def test_storage_of_texts(case, store):
    assert case.new()(store(TRUE), store(PREDICTED)) == case.whole


@each(OF_ROWS)
@pytest.mark.parametrize(
    "store",
    [
        pd.Series,
        pl.Series,
        lambda rows: tuple(map(tuple, rows)),
        lambda rows: list(map(np.array, rows)),
        lambda rows: pd.Series([np.array(row, object) for row in rows]),
        lambda rows: [[token.encode() for token in row] for row in rows],
    ],
)
def test_storage_of_rows(case, store):
    assert case.new()(store(case.true), case.predicted) == case.whole
    assert case.new()(store(case.true), store(case.predicted)) == case.whole


@each(OF_TEXTS[2:])
def test_storage_of_several_references(case):
    ragged = [[TRUE[0], PREDICTED[0]], *([text] for text in TRUE[1:])]
    padded = [[*row, None][:2] for row in ragged]
    expected = pytest.approx(case.new()(ragged, PREDICTED))
    assert expected != case.on(range(5)).result()
    for references in (
        [ragged[0], *TRUE[1:]],
        padded,
        pd.DataFrame(padded),
        pd.Series(ragged),
        pl.Series(ragged),
        np.ma.masked_equal(np.array(padded, str), "None"),
    ):
        assert case.new()(references, PREDICTED) == expected


def test_tensorflow_strings():
    tf = pytest.importorskip("tensorflow")
    for case in OF_TEXTS:
        assert case.new()(tf.constant(TRUE), tf.constant(PREDICTED)) == case.whole
        assert case.new()(tf.constant(TRUE[0]), tf.constant(PREDICTED[0])) == case.on([0]).result()
    for case in OF_ROWS:
        true, predicted = (tf.constant(rows[:1]) for rows in (case.true, case.predicted))
        assert case.new()(true, predicted) == case.on([0]).result()
    metric = sm.WordErrorRate()
    tf.function(metric.update_state)(tf.constant(TRUE), tf.constant(PREDICTED))
    assert metric.result() == OF_TEXTS[0].whole


@every_metric
def test_a_weight_counts_as_that_many_copies(case):
    expected = pytest.approx(case.on([0, 0, 0, 2, 3, 3, 4]).result())
    weights = np.array([3, 0, 1, 2, 1])
    for given in (weights.tolist(), weights[:, None], weights / 8, pd.Series(weights)):
        assert case.on(range(5), given).result() == expected
    assert case.on(range(5), np.ma.array([3, 9, 1, 2, 1], mask=weights == 0)).result() == expected
    assert case.on(range(5), 2.5).result() == case.whole
    assert case.on([0, 1, 2, 3, 4, 2, 2], [1, 1, 1, 1, 1, 2, -2]).result() == case.whole


@every_metric
@pytest.mark.parametrize("store", [list, pd.Series])
def test_a_sample_of_weight_0_may_be_missing(case, store):
    true, predicted = store([*case.true, None]), store([*case.predicted, np.nan])
    assert case.new()(true, predicted, [1, 1, 1, 1, 1, 0]) == case.whole


def test_scores_of_weight_0_may_be_missing():
    metric = sm.EntityF1Score(["O", "B-Job Title"])
    assert metric([[1], None], [np.array([[0.2, 0.8]]), None], [1, 0]) == 1


@each(OF_TEXTS)
def test_a_masked_text_has_weight_0(case):
    predicted = np.ma.array(PREDICTED, mask=[0, 1, 0, 0, 0])
    assert case.new()(TRUE, predicted) == case.on([0, 2, 3, 4]).result()


@every_metric
def test_no_data_gives_0_and_is_no_epoch(case):
    for metric in (case.new(), case.on([]), case.on(range(5), 0)):
        assert set(metric.scalars().values()) == {0}
    collection = sm.MetricCollection([case.new()])
    with pytest.raises(ValueError, match="no data"), collection.epoch(sm.History()):
        collection.update_state(case.true, case.predicted, np.zeros(5))


@every_metric
def test_checkpoints_copies_and_merges(case):
    first, rest = case.on([0, 1]), case.on([2, 3, 4])
    restored = sm.metrics.deserialize(json.loads(json.dumps(sm.metrics.serialize(first))))
    restored.load_state_dict(json.loads(json.dumps(first.state_dict())))
    for twin in (restored, pickle.loads(pickle.dumps(first)), copy.deepcopy(first)):
        assert twin(case.true[2:], case.predicted[2:]) == case.whole
    states = [rest.state_dict(), case.new().state_dict()]
    assert sm.synchronize(first, lambda own: [own, *states]).result() == case.whole
    first.merge_state([rest])
    assert first.result() == case.whole
    first.reset_state()
    assert first(case.true[2:], case.predicted[2:]) == rest.result()


def test_the_state_of_entities_does_not_grow_with_the_stream():
    case, sizes = OF_ROWS[1], []
    metric = case.new()
    for _ in range(400):
        metric.update_state(case.true, case.predicted)
        sizes.append(len(metric.counts))
    assert max(sizes[200:]) <= max(sizes[:200])
    assert metric.result() == case.whole


def test_types_from_before_a_reset_and_from_refused_batches_leave_no_trace():
    used, new = sm.EntityF1Score(average="macro"), sm.EntityF1Score(average="macro")
    used.update_state([["B-LOC", "B-PER"]], [["B-ORG", "O"]])
    used.reset_state()
    for _ in range(2):
        with pytest.raises(ValueError, match="'DATE'"):
            used.update_state([["B-MISC", "DATE"]], [["O", "O"]])
    for metric in used, new:
        assert metric([["B-PER", "B-PER"]], [["B-PER", "O"]]) == pytest.approx(2 / 3)
        assert list(metric.per_class()) == ["PER"]
    assert used.types.value.tolist() == ["PER"]


@pytest.mark.parametrize(
    ("name", "case", "direction"),
    [
        ("word_error_rate", OF_TEXTS[0], "min"),
        ("character_error_rate", OF_TEXTS[1], "min"),
        ("bleu", OF_TEXTS[2], "max"),
        ("chrf", OF_TEXTS[3], "max"),
        ("rouge_n", OF_TEXTS[4], "max"),
        ("rouge_l", OF_TEXTS[5], "max"),
        ("edit_distance", OF_ROWS[0], "min"),
        ("entity_f1_score", OF_ROWS[1], "max"),
    ],
)
def test_history_finds_the_best_epoch_of_a_metric_given_by_name(name, case, direction):
    metric, collection, history = sm.metrics.get(name), sm.MetricCollection([name]), sm.History()
    assert type(metric) is type(case.template)
    assert metric.direction == direction
    assert metric.result_range == (0, math.inf if direction == "min" else 1)
    for predicted in (case.predicted, case.true, case.predicted):
        with collection.epoch(history):
            collection.update_state(case.true, predicted)
    key = f"{name}_f1_score" if name.startswith("rouge") else name
    epoch, _ = history.best(key)
    assert epoch == 1


def test_a_collection_with_weights_and_a_loss():
    weights = [1, 2, 0, 1, 3]
    collection = sm.MetricCollection([*(case.new() for case in OF_TEXTS), sm.Mean(name="loss")])
    results = collection(TRUE, PREDICTED, weights, loss=2.0)
    assert results.pop("loss") == 2
    assert results == {x.template.name: x.on(range(5), weights).result() for x in OF_TEXTS}


@each(OF_TEXTS)
def test_wrappers(case):
    sliced = sm.Sliced(case.new())
    sliced.update_state(TRUE, PREDICTED, groups=["x", "y", "x", "y", "x"])
    assert sliced.result()["x"] == pytest.approx(case.on([0, 2, 4]).result())
    windowed = sm.Windowed(case.new(), 1)
    windowed.update_state(TRUE[:2], PREDICTED[:2])
    assert windowed(TRUE, PREDICTED) == case.whole


def test_bleu_with_an_interval():
    interval = sm.WithInterval(sm.Bleu())(TRUE * 40, PREDICTED * 40)
    assert interval.value == OF_TEXTS[2].whole
    assert 0 < interval.low < interval.value < interval.high < 1


def refused(metric, *batch, match):
    before = metric.state_dict()
    with pytest.raises(sm.InputError, match=f"^{type(metric).__name__} '{metric.name}': .*{match}"):
        metric.update_state(*batch)
    assert metric.state_dict() == before


@every_metric
def test_bad_batches_are_refused(case):
    metric, true, predicted = case.on(range(5)), case.true, case.predicted
    refused(metric, true, predicted[:4], match="same number of samples; received 5 and 4")
    refused(metric, None, predicted, match="y_true must be a list")
    refused(metric, true, iter(predicted), match="y_pred must be a list")
    refused(metric, true, [*predicted[:4], None], match="y_pred must hold .* at index 4")
    refused(metric, pd.Series([*true[:4], None]), predicted, match="y_true must hold .* index 4")
    refused(metric, true, predicted, [1, 1], match="sample_weight must")
    refused(metric, true, predicted, np.full((5, 7), 0.5), match="sample_weight must")
    refused(metric, true, predicted, list("abcde"), match="sample_weight must hold numbers")
    for weight in (np.nan, np.inf):
        refused(metric, true, predicted, [1, 1, weight, 1, 1], match="finite.*index 2")


@each(OF_TEXTS)
def test_what_is_no_text_is_refused(case):
    refused(case.new(), [[5, 6]], ["a"], match="y_true must hold text.*Decode")
    refused(case.new(), ["a"], [[5, 6]], match="y_pred must hold one text.*Decode")
    refused(case.new(), ["a"], [b"\xff"], match="UTF-8")
    refused(case.new(), [[]], ["a"], match="y_true must hold a text")


NAMES = ["O", "B-X"]


@pytest.mark.parametrize(
    ("metric", "batch", "match"),
    [
        (sm.WordErrorRate(), ([["a", "b"]], ["a"]), "one text for each sample"),
        (sm.EditDistance(), (["a b"], ["a c"]), "WordErrorRate"),
        (sm.EditDistance(), (np.array(["a", "b"]), np.array(["a", "c"])), "WordErrorRate"),
        (sm.EditDistance(), ([[1, 2]], [[0.1, 0.9]]), "y_pred must hold tokens or whole ids"),
        (sm.EditDistance(), ([[1, np.nan]], [[1, 2]]), "y_true .* a missing value"),
        (sm.EditDistance(), ([[1, 2]], np.ones((1, 2, 3))), "argmax"),
        (sm.EditDistance(), ([[1, 2]], [["1", "2"]]), "all text or all ids"),
        (sm.RougeN(), (["ok", "Привет, мир 2"], ["ok", "Привет"]), "tokenizer"),
        (sm.RougeL(), (["我们周五发货 ok"], ["ok"]), "tokenizer"),
        (sm.RougeL(summary_level=True), (["a\nb"], ["a " * 20_001]), "line of its own"),
        (sm.Bleu(lambda text: {"input_ids": [1]}), (["a"], ["a"]), "tokenizer must return"),
        (sm.Bleu(lambda text: [[1, 2]]), (["a"], ["a"]), "tokenizer must return"),
        (sm.EntityF1Score(), ([["O", "PER"]], [["O", "O"]]), "y_true must be 'O' or .*'PER'"),
        (sm.EntityF1Score(), (["B-X I-X O"], ["B-X O O"]), "y_true must hold single tags"),
        (sm.EntityF1Score(), ([["O"]], [["U-PER"]]), "y_pred must be 'O' or"),
        (sm.EntityF1Score(strict=True), ([["S-PER"]], [["O"]]), "B-, I-; received"),
        (sm.EntityF1Score(), ([["O"], ["O", "O"]], [["O", "O"], ["O"]]), "as many positions"),
        (sm.EntityF1Score(), ([[0, 1]], [[0, 1]]), "class_names"),
        (sm.EntityF1Score(), ([[0]], [[[0.2, 0.8]]]), "class_names"),
        (sm.EntityF1Score(NAMES), ([[0, -100]], [[0, 1]]), "y_true .* -100.*ignore_class"),
        (sm.EntityF1Score(NAMES), ([[0, 1]], [[0, 2]]), "y_pred .* from 0 to 1; received 2"),
        (sm.EntityF1Score(NAMES), ([[0, 1]], [[0.2, 0.8]]), "y_pred .* received 0.2"),
        (sm.EntityF1Score(NAMES), ([["B-Y"]], [["O"]]), "must hold class_names"),
        (sm.EntityF1Score(NAMES), ([[0]], [[[np.nan, 0.8]]]), "y_pred must not hold NaN"),
        (sm.EntityF1Score(NAMES), ([[0]], [[[0.1, 0.1, 0.8]]]), "a score for each"),
        (sm.EntityF1Score(NAMES), ([[[1, 0]]], [[0]]), "one-hot"),
        (sm.EntityF1Score(NAMES), ([[0, 1]], [[0, 1]], [[1, 0.5]]), "must be 0 or 1"),
    ],
)
def test_refusals(metric, batch, match):
    refused(metric, *batch, match=match)


def test_an_error_in_a_late_block_changes_nothing():
    true = ["a b c " * 1000] * 20
    refused(sm.RougeN(), [*true, "Привет"], [*true, "Привет"], match="tokenizer")


def test_rouge_scores_any_script_with_a_tokenizer():
    assert sm.RougeN(1, tokenizer=str.split)(["привет мир"], ["привет дом"])["f1_score"] == 0.5


@pytest.mark.parametrize(
    ("make", "match"),
    [
        (lambda: sm.Bleu(smooth="floor"), "smooth must be"),
        (lambda: sm.Bleu(max_order=0), "max_order must be"),
        (lambda: sm.Bleu("13a"), "tokenizer must be"),
        (lambda: sm.ChrF(beta=0), "beta must be"),
        (lambda: sm.RougeN(0), "order must be"),
        (lambda: sm.RougeL(True, tokenizer=str.split), "use_stemmer applies only"),
        (lambda: sm.EntityF1Score(["O", "PER"]), "each tag in class_names"),
        (lambda: sm.EntityF1Score(average="samples"), "average must be"),
    ],
)
def test_bad_arguments(make, match):
    with pytest.raises(sm.InputError, match=match):
        make()


def letters(text):
    return list(text)


def test_a_config_names_its_tokenizer():
    config = json.loads(json.dumps(sm.metrics.serialize(sm.Bleu(letters))))
    assert sm.metrics.deserialize(config, {"letters": letters})(["abcd"], ["abcd"]) == 1
    with pytest.raises(sm.InputError, match="another configuration"):
        sm.Bleu().load_state_dict(sm.Bleu(letters).state_dict())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidfuzz.distance", None)
    for metric in (sm.WordErrorRate(), sm.RougeL()):
        with pytest.raises(ImportError, match=r"streammetrics\[text\]"):
            metric.update_state(["a"], ["a"])


def peak_bytes(metric, true, predicted):
    metric.clone().update_state("a", "a")  # Imports are not to be counted.
    tracemalloc.start()
    try:
        metric.update_state(true, predicted)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", [*(x.template for x in OF_TEXTS), sm.RougeL(summary_level=True)])
def test_one_long_text_takes_memory_in_proportion_to_its_length(metric):
    words = np.random.default_rng(0).integers(1000, size=10_000).astype(str)
    true, predicted = " ".join(words), " ".join(words[::-1])
    short = ["a b"] * 500
    found = peak_bytes(metric.clone(), [true, *short], [predicted, *short])
    assert found < 150 * (len(true) + len(predicted))


def test_many_texts_take_no_more_memory_than_a_block():
    texts = ["the night train is late again " * 30] * 1000
    assert peak_bytes(sm.ChrF(), texts, texts) < 8 << 20
