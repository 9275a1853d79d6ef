"""Rows of any kind, and further keywords, through collections and `check_metric`."""

import json

import numpy as np
import pytest
from catalog import assert_close

import streammetrics as sm
from streammetrics.metrics.rows import take_rows
from streammetrics.testing import check_metric

RANDOM = np.random.default_rng(0)
TEXTS = (
    ["we ship on friday now", "no", "a b c d", "x y"],
    ["we ship on friday", "no no", "a b", "x"],
)
TAGS = (
    [["B-X", "I-X", "O"], ["B-Y"], ["O", "B-X"], ["B-X"]],
    [["B-X", "O", "O"], ["B-Y"], ["O", "B-X"], ["O"]],
)
IDS = [[1, 2, 3], [4], [5, 6], [7]], [[1, 3], [4], [6, 6, 6], [8]]
LISTS = [[1, 0, 0], [0, 1], [1], [0, 1]], [[0.1, 0.5, 0.3], [0.2, 0.9], [0.4], [0.8, 0.1]]
IMAGES = RANDOM.random((4, 12, 12, 1)), RANDOM.random((4, 12, 12, 1))
SIZED_IMAGES = tuple([RANDOM.random((n, n + 1)) for n in (2, 3, 2, 4)] for _ in range(2))
NUMBERS = np.array([0, 1, 1, 0]), np.array([0.2, 0.9, 0.4, 0.5])
BOXES = (
    [{"boxes": [[0, 0, 10, 10]] * n, "labels": [0] * n} for n in (1, 0, 2, 1)],
    [{"boxes": [[0, 0, 10, h]], "labels": [0], "scores": [h / 11]} for h in (6, 7, 9, 10)],
)
PADDED_BOXES = (
    {"boxes": np.tile([0, 0, 10, 10], (4, 2, 1)), "labels": np.array([[0, -1]] * 4)},
    {key: np.array([image[key] for image in BOXES[1]]) for key in BOXES[1][0]},
)


class Lengths(sm.Metric):
    """The median number of items in a predicted row."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lengths = self.add_list()

    def update_state(self, y_true, y_pred):
        self.lengths.append([len(row) for row in y_pred])

    def result(self):
        return np.median(self.lengths.value) if len(self.lengths) else 0


def longer(y_true, y_pred):
    return [len(p) - len(y) for y, p in zip(y_true, y_pred, strict=True)]


def string(name):
    return lambda: sm.metrics.get(name)


CASES = {
    **{x: (string(x), TEXTS) for x in ("wer", "cer", "bleu", "chrf", "rouge1", "rouge_l")},
    "entities": (string("entity_f1"), TAGS),
    "edits": (string("edit_distance"), IDS),
    "ndcg": (string("ndcg"), LISTS),
    **{x: (string(x), IMAGES) for x in ("psnr", "ssim")},
    "ms_ssim": (lambda: sm.MultiScaleSSIM(filter_size=3, power_factors=(0.5, 0.5)), IMAGES),
    "fid": (string("fid"), (RANDOM.random((4, 2)), RANDOM.random((4, 2)))),
    "spearman": (string("spearman"), NUMBERS),
    "epoch": (lambda: sm.EpochMetric(lambda y, p: np.median(p - y)), NUMBERS),
    "by_query": (lambda: sm.ByQuery("mrr"), NUMBERS),
    "boxes": (lambda: sm.BoxCOCOMetrics("xyxy"), BOXES),
    "padded_boxes": (lambda: sm.BoxCOCOMetrics("xyxy"), PADDED_BOXES),
}
for kind, rows in {"texts": TEXTS, "tags": TAGS, "ids": IDS, "images": SIZED_IMAGES}.items():
    CASES[f"own_{kind}"] = Lengths, rows
    CASES[f"function_{kind}"] = lambda: sm.MeanMetricWrapper(longer), rows
CASES["own_dicts"] = Lengths, BOXES
CASES["function_dicts"] = lambda: sm.MeanMetricWrapper(longer), BOXES


def keywords_of(name, rows):
    return {"groups": np.array([7, 7, 8, 8])[rows]} if name == "by_query" else {}


@pytest.mark.parametrize("loss", [lambda: sm.Mean(), lambda: sm.Windowed(sm.Mean(), 5)])
@pytest.mark.parametrize("name", CASES)
def test_beside_a_loss_in_history_checkpoints_and_synchronize(name, loss):
    make, inputs = CASES[name]
    alone = make()
    alone.name = "it"
    alone.update_state(*inputs, **keywords_of(name, slice(None)))
    expected = alone.scalars() | {"loss": (3 * 1 + 1 * 5) / 4}

    def feed(collection, rows, value):
        batch = [take_rows(x, np.array(rows)) for x in inputs]
        collection.update_state(*batch, loss=value, **keywords_of(name, rows))

    first, history = sm.MetricCollection({"it": make(), "loss": loss()}), sm.History()
    resumed, other = first.clone(), first.clone()
    with first.epoch():
        feed(first, [0, 1, 2], 1.0)
        resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    with resumed.epoch(history):
        feed(resumed, [3], 5.0)
    assert_close({key: series[0] for key, series in history.history.items()}, expected)

    feed(other, [3], 5.0)
    assert_close(sm.synchronize(first, lambda own: [own, other.state_dict()]).scalars(), expected)


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("name", CASES)
def test_check_metric_takes_any_rows(name, count):
    make, inputs = CASES[name]
    rows = np.arange(count)
    # A repeated item takes a second place in its ranking, which a heavier one does not.
    skip = ["weights"] if name == "by_query" else []
    check_metric(make, *(take_rows(x, rows) for x in inputs), skip=skip, **keywords_of(name, rows))


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("name", ["mae", "auc", "f1", "r2"])
def test_check_metric_takes_few_rows(name, count):
    check_metric(string(name), *(x[:count] for x in NUMBERS))


def test_check_metric_finds_a_fault_in_two_ragged_rows():
    class MeanOfBatches(Lengths):
        def update_state(self, y_true, y_pred):
            if len(y_pred):
                self.lengths.append(max(map(len, y_pred)))

    with pytest.raises(AssertionError, match="fails 'batching'"):
        check_metric(MeanOfBatches(), ["a", "b"], ["a", "bcd"])


def test_ragged_lists_for_a_ranking_metric_beside_a_function():
    collection = sm.MetricCollection(["mrr", longer, Lengths(), sm.Mean(name="loss")])
    expected = {"mrr": (1 / 3 + 1 + 1 + 1 / 2) / 4, "longer": 0, "lengths": 2, "loss": 3}
    assert_close(collection(*LISTS, loss=3), expected)


def test_a_function_never_sees_a_ragged_row_of_weight_0():
    collection = sm.MetricCollection([longer])
    assert collection([{"a": 1}, None, {}], [{}, None, {"a": 1}], [1, 0, 3]) == {"longer": 0.5}


@pytest.mark.parametrize("loss", [lambda: sm.Mean(), lambda: sm.Windowed(sm.Mean(), 5)])
def test_a_loss_beside_ragged_tokens_is_weighted_by_those_that_count(loss):
    collection = sm.MetricCollection({"edits": sm.EditDistance(ignore_class=0), "loss": loss()})
    collection.update_state([[1, 2, 0], [3]], [[1], [3]], loss=1.0)
    assert collection([[4, 0]], [[4]], loss=5.0)["loss"] == 2


@pytest.mark.parametrize("rows", [[[1, 2], [3, 4]], [[1, 2], [3]]])
def test_own_code_gets_numpy_whatever_the_lengths(rows):
    torch, seen = pytest.importorskip("torch"), []

    def function(y_true, y_pred):
        seen.append((type(y_true), type(y_true[0]), type(y_pred), type(y_pred[0]["ids"])))
        return [0, 0]

    class Own(Lengths):
        def update_state(self, y_true, y_pred):
            function(y_true, y_pred)

    tensors = [torch.tensor(row) for row in rows]
    collection = sm.MetricCollection([function, Own(), sm.Mean(name="loss")])
    collection.update_state(tensors, [{"ids": x} for x in tensors], loss=1)
    assert seen == [(np.ndarray, np.ndarray, list, np.ndarray)] * 2


class Scaled(sm.Metric):
    def __init__(self):
        super().__init__()
        self.total = self.add_variable()

    def update_state(self, y_true, y_pred, sample_weight=None, scale=1, *, offset):
        self.total.assign_add(np.sum(y_pred * scale + offset))

    def result(self):
        return self.total


class TestKeywords:
    @pytest.mark.parametrize(
        "hold", [lambda x: x, lambda x: sm.Windowed(x, 5), lambda x: sm.MetricCollection([x])]
    )
    def test_a_member_gets_those_that_it_declares(self, hold):
        collection = sm.MetricCollection([hold(Scaled()), "mae"])
        collection.update_state([0], [1], offset=[10])
        collection.update_state([0], [1], offset=[0], scale=[100])
        assert collection.scalars() == {"scaled": 111, "mae": 1}
        with pytest.raises(sm.InputError, match="needs the keyword offset"):
            collection.update_state([0], [1], scale=[1])

    @pytest.mark.parametrize("others", [[], [sm.Mean]])
    @pytest.mark.parametrize(
        ("keyword", "words"),
        [
            ("groups", "no member takes it.*Sliced"),
            ("baseline", "no member takes it.*Compared"),
            ("lr", r"no member takes the keyword lr.*Mean\(name='lr'\)"),
        ],
    )
    def test_one_that_no_member_takes_is_named(self, keyword, words, others):
        with pytest.raises(sm.InputError, match=words):
            sm.MetricCollection(["mae", *others]).update_state([0], [1], **{keyword: [1]})

    def test_wrappers_get_theirs(self):
        collection = sm.MetricCollection(
            {"gain": sm.Compared("wer"), "by": sm.Sliced("wer"), "loss": sm.Mean()}
        )
        truth, baseline = ["a b", "c d e f"], ["x x", "c x x f"]
        result = collection(truth, ["a b", "c d e"], baseline=baseline, groups=[0, 1], loss=2)
        assert result["gain"].difference == pytest.approx(1 / 6 - 4 / 6)
        assert (result["by"], result["loss"]) == ({0: 0, 1: 0.25}, 2)


def test_check_metric_takes_a_comparison():
    check_metric(sm.Compared("wer"), *TEXTS, baseline=TEXTS[1][::-1])
