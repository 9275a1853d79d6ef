"""Rows that are not a rectangle, and the metrics that take them, in every wrapper."""

import contextlib
import io
from collections import deque

import numpy as np
import pandas as pd
import pytest
from catalog import assert_close, fed
from scipy import linalg, stats
from sklearn import metrics as sk

import streammetrics as sm

ROWS = 36
WORDS = ["the", "a", "train", "night", "ship", "we", "on", "leave", "late", "early", "north"]


def through(wrapper, *args, **kwargs):
    """Feed any wrapper, with the extra argument that its class needs."""
    if isinstance(wrapper, sm.Sliced):
        kwargs["groups"] = np.arange(ROWS) % 3
    if isinstance(wrapper, sm.Compared):
        kwargs["baseline"] = args[-1]
    return fed(wrapper, *args, **kwargs)


each_wrapper = pytest.mark.parametrize(
    "wrap",
    [sm.Sliced, lambda metric: sm.Windowed(metric, 2), sm.WithInterval, sm.Compared],
    ids=["sliced", "windowed", "interval", "compared"],
)


def spy(calls):
    class Spy(sm.Metric):
        def __init__(self):
            super().__init__()
            self.rows = self.add_variable()

        def update_state(self, y_true, y_pred, lengths=None, sample_weight=None):
            calls.append((y_true, y_pred, lengths, sample_weight))
            self.rows.assign_add(len(y_true))

        def result(self):
            return self.rows

    return Spy()


def tensors(shapes):
    torch = pytest.importorskip("torch")
    return [torch.full(shape, float(i), requires_grad=True) for i, shape in enumerate(shapes)]


# How to make a column, and the types of it and of a row in a user's metric.
COLUMNS = {
    "strings": (lambda: [f"row {i}" for i in range(ROWS)], list, str),
    "a tuple of strings": (lambda: tuple(map(str, range(ROWS))), tuple, str),
    "lists of tags": (lambda: [[str(i)] * (1 + i % 3) for i in range(ROWS)], list, list),
    "unequal lists": (lambda: [[i] * (i % 3) for i in range(ROWS)], np.ndarray, np.ndarray),
    "a series of lists": (
        lambda: pd.Series([[i] * (1 + i % 3) for i in range(ROWS)], index=range(ROWS, 0, -1)),
        np.ndarray,
        np.ndarray,
    ),
    "images": (lambda: tensors((2, 1 + i % 3) for i in range(ROWS)), np.ndarray, np.ndarray),
    "dicts": (lambda: [{"x": x} for x in tensors((1 + i % 3,) for i in range(ROWS))], list, dict),
}


def plain(row):
    if isinstance(row, dict):
        return {key: plain(item) for key, item in row.items()}
    return row.tolist() if hasattr(row, "tolist") else row


@each_wrapper
@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("make", "kind", "row_kind"), COLUMNS.values(), ids=COLUMNS)
def test_a_users_metric_gets_each_row_in_one_type(
    wrap, make, kind, row_kind, is_large, monkeypatch
):
    if is_large:
        monkeypatch.setattr("streammetrics.wrappers.rows._PIECE_BYTES", 1)
    calls, column = [], make()
    spy(calls).update_state(np.arange(ROWS), column)
    through(wrap(spy(calls)), np.arange(ROWS), column)
    alone, expected = calls[0][1], list(map(plain, column))
    assert {i for ids, *_ in calls[1:] for i in ids} == set(range(ROWS))
    for ids, rows, *_ in calls:
        assert (type(rows), {type(row) for row in rows}) == (kind, {row_kind})
        assert getattr(rows, "dtype", None) == getattr(alone, "dtype", None)
        assert list(map(plain, rows)) == [expected[i] for i in ids]
        assert all(type(row["x"]) is np.ndarray for row in rows if row_kind is dict)


@each_wrapper
@pytest.mark.parametrize("by_position", [True, False])
def test_an_extra_argument_is_split_with_its_rows(wrap, by_position):
    calls, ids = [], np.arange(ROWS)
    extras = {"lengths": list(ids * 2), "sample_weight": ids + 1.0}
    wrapper = wrap(spy(calls))
    needed = {sm.Sliced: {"groups": ids % 3}, sm.Compared: {"baseline": ids}}.get(type(wrapper), {})
    if by_position:
        wrapper.update_state(ids, ids, *extras.values(), **needed)
    else:
        wrapper.update_state(y_pred=ids, y_true=ids, **extras, **needed)
    assert wrapper.merged().result() == ROWS
    for own, _, lengths, weights in calls:
        assert_close([lengths, weights], [own * 2, own + 1])


def test_a_keyword_that_is_not_per_row_is_refused():
    with pytest.raises(sm.InputError, match=r"one entry per row.*repeat a setting"):
        sm.WithInterval(spy([])).update_state([1, 2], [1, 2], lengths=7)


def test_unequal_rows_are_refused_where_the_plain_metric_refuses_them():
    with pytest.raises(sm.InputError, match="rectangular"):
        sm.Sliced("mae").update_state([[1], [1, 2]], [[1], [1, 2]], groups=["a", "b"])


def test_any_sequence_of_rows_is_split():
    rows = deque([[1], [1, 2], [3]])
    assert sm.Sliced(spy([]))(rows, rows, groups=["a", "b", "a"]) == {"a": 2, "b": 1}


def test_unequal_lists_are_not_taken_for_one_row_of_the_previous_batch():
    interval = fed(sm.WithInterval(sm.EditDistance(False)), [[1, 2]] * 3, [[1, 2]] * 3)
    assert interval([[1], [1, 2, 3]], [[2], [1]]).value == 3 / 5


def test_an_interval_stays_within_the_stated_range():
    class Bounded(sm.Mean):
        result_range = 0, 10

    assert sm.WithInterval(sm.Mean())([0] * 29 + [10]).low < 0
    assert sm.WithInterval(Bounded())([0] * 29 + [10]).low == 0
    assert sm.WithInterval(Bounded())([10] * 29 + [0]).high == 10


def sentences(rng, rows=ROWS, noise=0.2):
    true = [rng.choice(WORDS, rng.integers(5, 12)).tolist() for _ in range(rows)]
    said = [[rng.choice(WORDS) if rng.random() < noise else x for x in row] for row in true]
    said = [row[: len(row) - rng.integers(2)] for row in said]
    return [" ".join(row) for row in true], [" ".join(row) for row in said]


def several_references(rng):
    true, said = sentences(rng)
    return [[text, text + " again"][: 1 + i % 2] for i, text in enumerate(true)], said


def sacrebleu(name, **options):
    def score(true, said):
        streams = [[[*refs, None][i] for refs in true] for i in range(2)]
        return getattr(pytest.importorskip("sacrebleu"), name)(said, streams, **options).score / 100

    return score


def rouge(name):
    def score(true, said):
        scorer = pytest.importorskip("rouge_score.rouge_scorer").RougeScorer([name])
        means = np.mean([scorer.score(*pair)[name] for pair in zip(true, said, strict=True)], 0)
        return dict(zip(("precision", "recall", "f1_score"), means, strict=True))

    return score


def tokens(rng):
    return [[list(map(WORDS.index, x.split())) for x in side] for side in sentences(rng)]


def mean_edits(true, said):
    spelled = [[" ".join(map(str, row)) for row in side] for side in (true, said)]
    return pytest.importorskip("jiwer").wer(*spelled) * np.mean(list(map(len, true)))


def tags(rng):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    true = [rng.choice(names, rng.integers(3, 9)).tolist() for _ in range(ROWS)]
    return true, [[x if rng.random() < 0.8 else "O" for x in row] for row in true]


def images(side):
    def make(rng):
        y = rng.random((ROWS, side, side, 1))
        return y, np.clip(y + rng.normal(0, 0.1, y.shape), 0, 1)

    return make


def skimage(name, **options):
    def score(y, p):
        fn = getattr(pytest.importorskip("skimage.metrics"), name)
        pairs = zip(y, p, strict=True)
        return np.mean([fn(a[..., 0], b[..., 0], data_range=1, **options) for a, b in pairs])

    return score


SSIM = skimage("structural_similarity", gaussian_weights=True, use_sample_covariance=False)


def features(rng):
    return rng.normal(size=(ROWS, 2)), rng.normal(1, 2, (ROWS, 2))


def frechet(y, p):
    a, b = np.cov(y, rowvar=False), np.cov(p, rowvar=False)
    gap = np.mean(y, 0) - np.mean(p, 0)
    return gap @ gap + np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)


def numbers(rng):
    y = rng.integers(10, size=ROWS)
    return y, y + rng.normal(0, 3, ROWS)


def lists_to_rank(rng):
    lengths = rng.integers(2, 6, ROWS)
    return [[1, *rng.integers(2, size=n - 1)] for n in lengths], [rng.random(n) for n in lengths]


def ndcg(y, p):
    return np.mean([sk.ndcg_score([a], [b]) for a, b in zip(y, p, strict=True)])


def scenes(rng, rows=ROWS, jitter=3):
    truths, found = [], []
    for count in rng.integers(4, size=rows):
        boxes, labels = rng.uniform(10, 120, (count, 4)), rng.integers(2, size=count)
        truths.append({"boxes": boxes, "labels": labels})
        moved = abs(boxes + rng.normal(0, jitter, boxes.shape))
        found.append({"boxes": moved, "labels": labels, "scores": rng.random(count)})
    return truths, found


def padded(rows):
    def pad(x):
        return np.pad(x, [(0, 3 - len(x))] + [(0, 0)] * (x.ndim - 1), constant_values=-1)

    return {key: np.stack([pad(row[key]) for row in rows]) for key in rows[0]}


def coco(truths, found):
    cocoeval = pytest.importorskip("pycocotools.cocoeval")

    def dataset(rows):
        boxes = [
            {"image_id": i, "category_id": int(row["labels"][j]), "bbox": box.tolist()}
            | {"area": box[2] * box[3], "iscrowd": 0, "score": row.get("scores", row["labels"])[j]}
            for i, row in enumerate(rows)
            for j, box in enumerate(row["boxes"])
        ]
        made = pytest.importorskip("pycocotools.coco").COCO()
        made.dataset = {
            "images": [{"id": i} for i in range(len(rows))],
            "categories": [{"id": 0}, {"id": 1}],
            "annotations": [box | {"id": i} for i, box in enumerate(boxes, 1)],
        }
        made.createIndex()
        return made

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = cocoeval.COCOeval(dataset(truths), dataset(found), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {"MaP": evaluation.stats[0], "Recall@[max_detections=100]": evaluation.stats[8]}


FAMILIES = {
    "wer": (sm.WordErrorRate(), sentences, lambda y, p: pytest.importorskip("jiwer").wer(y, p)),
    "cer": (
        sm.CharacterErrorRate(),
        sentences,
        lambda y, p: pytest.importorskip("jiwer").cer(y, p),
    ),
    "edits": (sm.EditDistance(normalize=False), tokens, mean_edits),
    "bleu": (sm.Bleu(), several_references, sacrebleu("corpus_bleu", smooth_method="none")),
    "chrf": (sm.ChrF(), several_references, sacrebleu("corpus_chrf")),
    "rouge_n": (sm.RougeN(), sentences, rouge("rouge2")),
    "rouge_l": (sm.RougeL(), sentences, rouge("rougeL")),
    "entities": (
        sm.EntityF1Score(),
        tags,
        lambda y, p: pytest.importorskip("seqeval.metrics").f1_score(y, p),
    ),
    "psnr": (sm.PSNR(), images(4), skimage("peak_signal_noise_ratio")),
    "ssim": (sm.SSIM(), images(12), SSIM),
    # With a single scale, the multi-scale index is the plain one.
    "ms_ssim": (sm.MultiScaleSSIM(power_factors=[1.0]), images(12), SSIM),
    "frechet": (sm.FrechetDistance(), features, frechet),
    "epoch": (sm.EpochMetric(sk.median_absolute_error), numbers, sk.median_absolute_error),
    "spearman": (sm.SpearmanCorrelation(), numbers, lambda y, p: stats.spearmanr(y, p).statistic),
    "ndcg": (sm.NDCG(), lists_to_rank, ndcg),
    "boxes": (sm.BoxCOCOMetrics("xywh"), scenes, coco),
    "padded boxes": (sm.BoxCOCOMetrics("xywh"), scenes, coco),
}


def assert_matches(found, expected):
    found = {key: found[key] for key in expected} if isinstance(expected, dict) else found
    assert_close(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_wrapper_agrees_with_the_reference(family, rng):
    metric, make, reference = FAMILIES[family]
    (y, p), given = make(rng), padded if family == "padded boxes" else lambda rows: rows
    whole = reference(y, p)

    by_group = sm.Sliced(metric)(given(y), given(p), groups=["a", "b"] * (ROWS // 2))
    assert_matches(by_group["b"], reference(y[1::2], p[1::2]))

    window, interval = sm.Windowed(metric, 2), sm.WithInterval(metric)
    for rows in slice(12), slice(12, 24), slice(24, None):
        window.update_state(given(y[rows]), given(p[rows]))
        interval.update_state(given(y[rows]), given(p[rows]))
    assert_matches(window.result(), reference(y[12:], p[12:]))
    value, low, high = interval.result()
    assert_matches(value, whole)

    old = other_predictions(family, p)
    difference = sm.Compared(metric)(given(y), given(p), baseline=given(old)).difference
    other, lowest, highest = reference(y, old), *metric.result_range
    if isinstance(whole, dict):
        assert_matches(difference, {key: whole[key] - other[key] for key in whole})
        assert all(lowest <= low[key] < value[key] < high[key] <= highest for key in whole)
    else:
        assert_matches(difference, whole - other)
        assert lowest <= low < value < high <= highest


def other_predictions(family, p):
    """Those of another model, in rows of the same lengths where that is needed."""
    if family in ("entities", "ndcg"):
        return [row[::-1] for row in p]
    return p**2 if isinstance(p, np.ndarray) else p[::-1]


def test_the_interval_of_bleu_is_about_that_of_a_bootstrap(rng):
    true, said = sentences(rng, 300)
    bleu = pytest.importorskip("sacrebleu").BLEU(smooth_method="none")
    half_width = bleu.corpus_score(said, [true], n_bootstrap=300)._ci / 100
    widths = []
    for seed in range(8):
        interval = sm.WithInterval(sm.Bleu(), seed=seed)
        for start in range(0, 300, 100):
            interval.update_state(true[start : start + 100], said[start : start + 100])
        _, low, high = interval.result()
        widths.append((high - low) / 2)
    assert 0.8 < np.mean(widths) / half_width < 1.3


def test_a_word_error_rate_by_accent_with_weights_and_intervals(rng):
    (true, said), accents = sentences(rng), pd.Series(["scottish", "irish", None] * 12)
    by_accent = sm.Sliced(sm.WithInterval(sm.WordErrorRate()))
    by_accent.update_state(pd.Series(true), said, [1, 1, 0] * 12, groups=accents)
    value, low, high = by_accent.result()["irish"]
    assert_close(value, pytest.importorskip("jiwer").wer(true[1::3], said[1::3]))
    assert 0 <= low < value < high
    assert by_accent.support() == {"irish": 12, "scottish": 12}


def test_a_sharper_detector_is_told_from_a_blurred_one():
    truths, sharp = scenes(np.random.default_rng(0), 60, jitter=2)
    _, blurred = scenes(np.random.default_rng(0), 60, jitter=5)
    found = sm.Compared(sm.BoxCOCOMetrics("xywh"))(truths, sharp, baseline=blurred)
    assert found.low["MaP"] > 0
    assert found.p_value["MaP"] < 0.001


def test_real_and_generated_features_may_come_apart(rng):
    (real, new), old, groups = features(rng), rng.normal(3, 1, (ROWS, 2)), np.arange(ROWS) % 2
    sliced = fed(sm.Sliced(sm.FrechetDistance()), real, None, groups=groups)
    assert_close(sliced(None, new, groups=groups)[1], frechet(real[1::2], new[1::2]))
    compared = fed(sm.Compared(sm.FrechetDistance()), real, None)
    expected = frechet(real, new) - frechet(real, old)
    assert_close(compared(None, new, baseline=old).difference, expected)


def test_weights_for_the_items_of_unequal_lists_give_the_support():
    y, p, w = [[1, 0], [0, 1, 0], [1]], [[2, 1], [3, 2, 1], [1]], [[1, 1], [2, 2, 2], [0]]
    sliced = fed(sm.Sliced(sm.MeanReciprocalRank()), y, p, w, groups=["a", "b", "c"])
    assert (sliced.result(), sliced.support()) == ({"a": 1, "b": 0.5}, {"a": 2, "b": 6})


def test_flat_queries(rng):
    y, p = lists_to_rank(rng)
    queries = np.repeat(np.arange(ROWS), list(map(len, y)))
    flat = np.concatenate(y), np.concatenate(p)
    by_query = sm.Sliced(sm.ByQuery("ndcg"))(*flat, groups=queries)
    assert_close(by_query, {i: sk.ndcg_score([y[i]], [p[i]]) for i in range(ROWS)})
    window = sm.Windowed(sm.ByQuery("ndcg"), 2)
    for rows in queries < 5, slice(None, None, 2), slice(1, None, 2):
        window.update_state(flat[0][rows], flat[1][rows], groups=queries[rows])
    assert_close(window.result(), ndcg(y, p))
    for wrap in sm.WithInterval, sm.Compared:
        with pytest.raises(sm.InputError, match="a list for each query"):
            wrap(sm.ByQuery("ndcg"))
