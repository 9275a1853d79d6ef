"""The text metrics give worked values, and the numbers of the scorers that papers report."""

import random

import jiwer
import numpy as np
import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a
from sacrebleu.tokenizers.tokenizer_zh import TokenizerZh
from seqeval import metrics as seqeval
from seqeval.scheme import IOB2

import streammetrics as sm
from streammetrics.metrics.text import inputs
from streammetrics.metrics.text.tokens import bleu_tokens

SHIP = ["we ship on friday", "no"], ["we shop friday", "no no no"]
ONE_WRONG = ["a b c d e"], ["a b c x e"]
FOX = ["The red fox crossed the road."], ["the fox crossed a red road today"]
SWAPPED = ["dogs bark\ncats sleep"], ["cats sleep\ndogs bark"]
TAGGED = ["B-PER", "I-PER", "O", "B-LOC"], ["B-PER", "I-LOC", "O", "B-LOC"]
WORKED = [
    (sm.WordErrorRate(), SHIP, 0.8),
    (sm.CharacterErrorRate(), SHIP, 0.526316),
    (sm.WordErrorRate(), (["", "a b"], ["x y", "a b"]), 1),
    (sm.WordErrorRate(), ([""], ["x y"]), 2),
    (sm.WordErrorRate(), (["a\tb\nc\u00a0d"], [" a b  c d"]), 0),
    (sm.EditDistance(), ([[0, 1, 2]], [[1, 2, 0]]), 0.666667),
    (sm.EditDistance(), ([0, 1, 2], [1, 2, 0]), 0.666667),
    # Python gives the two ids of each pair the same hash.
    (sm.EditDistance(), ([[-1, 0]], [[-2, 2**61 - 1]]), 1),
    (sm.Bleu(), ([["a b c d", "a b c d e f g"]], ["a b c d e f"]), 0.846482),
    (sm.Bleu(), ONE_WRONG, 0),
    (sm.Bleu(smooth="exp"), ONE_WRONG, 0.427287),
    (sm.Bleu(smooth=True), ONE_WRONG, 0.537285),
    (sm.Bleu(smooth=True), (["a b"], [""]), 0),
    (sm.ChrF(), (["the night train", "good"], ["the night train", "xyz"]), 0.895195),
    (sm.RougeN(1), FOX, 0.769231),
    (sm.RougeN(2), FOX, 0.181818),
    (sm.RougeN(10**9), FOX, 0),
    (sm.RougeL(), FOX, 0.615385),
    (sm.RougeL(), SWAPPED, 0.5),
    (sm.RougeL(summary_level=True), SWAPPED, 1),
    (sm.EntityF1Score(), TAGGED, 0.4),
    (sm.EntityF1Score(strict=True), TAGGED, 0.5),
]


@pytest.mark.parametrize(("metric", "batch", "expected"), WORKED)
def test_worked_values(metric, batch, expected):
    result = metric.clone()(*batch)
    found = result["f1_score"] if isinstance(result, dict) else result
    assert found == pytest.approx(expected, abs=1e-6)


# Words of 8 and 9 letters that begin alike, forms of one stem, numbers and punctuation.
VOCABULARY = """a b the The cat cats running runs abcdefgh abcdefghi abcdefghj abcdefghijklmnopq
3.5 1,000 2-3 well-known it's (so) end. no, ... &amp; "quoted" naïve İstanbul 😀"""
WORDS = VOCABULARY.split()


def sentence(rng, words=WORDS, gaps=(" ", " ", " ", "  ")):
    chosen = rng.choices(words[: rng.choice([3, len(words)])], k=rng.randrange(12))
    return "".join(word + rng.choice(gaps) for word in chosen)


def corpus(seed, most_references=1, size=40, **options):
    rng = random.Random(seed)
    counts = rng.choices(range(1, most_references + 1), k=size)
    references = [[sentence(rng, **options) for _ in range(count)] for count in counts]
    hypotheses = [rng.choice(x)[: rng.randrange(60)] + sentence(rng, **options) for x in references]
    hypotheses[seed % size] = ""
    return references, hypotheses


def streamed(metric, true, predicted):
    for start, end in [(0, 1), (1, 1), (1, 17), (17, None)]:
        metric.update_state(true[start:end], predicted[start:end])
    return metric.result()


def by_stream(references):
    """sacrebleu takes a list of first references, a list of second ones, and so on."""
    most = max(map(len, references))
    return [[x[i] if i < len(x) else None for x in references] for i in range(most)]


seeds = pytest.mark.parametrize("seed", range(4))


@seeds
def test_error_rates_equal_jiwer(seed):
    references, hypotheses = corpus(seed)
    references = [text for (text,) in references]
    for metric, peer in [(sm.WordErrorRate(), jiwer.wer), (sm.CharacterErrorRate(), jiwer.cer)]:
        expected = peer(references, hypotheses)
        assert streamed(metric, references, hypotheses) == pytest.approx(expected, rel=1e-12)


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


@seeds
def test_edit_distance_of_ragged_padded_and_masked_rows(seed):
    rng = random.Random(seed)
    sides = [[rng.choices(range(4), k=rng.randrange(9)) for _ in range(30)] for _ in range(2)]
    edits = sum(map(levenshtein, *sides))
    expected = pytest.approx(edits / sum(map(len, sides[0])))
    padded = [
        np.array([row + [pad] * (width - len(row)) for row in side])
        for side, pad, width in zip(sides, (-100, -1), (8, 11), strict=True)
    ]
    words = [[[WORDS[i] for i in row] for row in side] for side in sides]
    assert streamed(sm.EditDistance(), *sides) == expected
    assert streamed(sm.EditDistance(), *words) == expected
    assert streamed(sm.EditDistance(ignore_class=[-100, -1]), *padded) == expected
    assert streamed(sm.EditDistance(), *(np.ma.masked_less(x, 0) for x in padded)) == expected
    assert streamed(sm.EditDistance(normalize=False), *sides) == pytest.approx(edits / 30)


def test_bleu_tokens_equal_those_of_sacrebleu():
    rng = random.Random(0)
    pieces = [*"a1 .,.,--\n\t'&;<$/\\é\u2028", "&amp;", "&lt;", "lt;", "&quot;", "<skipped>"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(10))) for _ in range(3000)]
    tokenize = Tokenizer13a()
    assert bleu_tokens(texts) == [tokenize(text.rstrip()).split() for text in texts]


@seeds
@pytest.mark.parametrize("most_references", [1, 4])
@pytest.mark.parametrize(("max_order", "smooth"), [(4, False), (1, False), (30, "exp"), (9, "exp")])
def test_bleu_equals_sacrebleu(seed, most_references, max_order, smooth):
    references, hypotheses = corpus(seed, most_references)
    peer = sacrebleu.BLEU(max_ngram_order=max_order, smooth_method=smooth or "none")
    expected = peer.corpus_score(hypotheses, by_stream(references)).score / 100
    metric = sm.Bleu(max_order=max_order, smooth=smooth)
    assert streamed(metric, references, hypotheses) == pytest.approx(expected, rel=1e-9)
    for true, predicted in zip(references, hypotheses[::-1], strict=True):
        expected = peer.corpus_score([predicted], by_stream([true])).score / 100
        assert metric.clone()([true], [predicted]) == pytest.approx(expected, rel=1e-9)


def test_bleu_takes_a_tokenizer_of_sacrebleu():
    true, predicted = ["我们周五发货, 好吗"], ["我们周五不发货, 好吗"]
    expected = sacrebleu.corpus_bleu(predicted, [true], tokenize="zh").score / 100
    assert sm.Bleu(TokenizerZh())(true, predicted) == pytest.approx(expected)


@seeds
@pytest.mark.parametrize("most_references", [1, 4])
@pytest.mark.parametrize("options", [(6, 0, 2), (6, 2, 2), (2, 1, 1), (12, 0, 3)])
def test_chrf_equals_sacrebleu(seed, most_references, options):
    references, hypotheses = corpus(seed, most_references)
    expected = sacrebleu.CHRF(*options).corpus_score(hypotheses, by_stream(references)).score / 100
    assert streamed(sm.ChrF(*options), references, hypotheses) == pytest.approx(expected, rel=1e-9)


class Words:
    def tokenize(self, text):
        return text.split()


ROUGES = {
    "rouge1": lambda **options: sm.RougeN(1, **options),
    "rouge2": lambda **options: sm.RougeN(2, **options),
    "rouge9": lambda **options: sm.RougeN(9, **options),
    "rougeL": sm.RougeL,
    "rougeLsum": lambda **options: sm.RougeL(summary_level=True, **options),
}


@seeds
@pytest.mark.parametrize("kind", ROUGES)
@pytest.mark.parametrize("options", [{}, {"use_stemmer": True}, {"tokenizer": Words()}])
def test_rouge_equals_rouge_score(seed, kind, options):
    references, hypotheses = corpus(seed, 1 + seed, gaps=(" ", " ", " ", " ", "\n", "\n\n"))
    scores = map(RougeScorer([kind], **options).score_multi, references, hypotheses)
    expected = np.mean([score[kind] for score in scores], 0)
    result = streamed(ROUGES[kind](**options), references, hypotheses)
    assert list(result) == ["precision", "recall", "f1_score"]
    np.testing.assert_allclose(list(result.values()), expected, 1e-12)


def test_summary_level_takes_the_same_of_several_subsequences_as_rouge_score():
    rng = random.Random(0)
    scorer = RougeScorer(["rougeLsum"])
    for size in [8, 20, 150] * 40:
        true, predicted = (" ".join(rng.choices("abcd\n", [9, 9, 5, 5, 1], k=size)) for _ in "12")
        found = sm.RougeL(summary_level=True)(true, predicted)["f1_score"]
        assert found == pytest.approx(scorer.score(true, predicted)["rougeLsum"].fmeasure)


@pytest.mark.parametrize("metric", [sm.Bleu(), sm.ChrF(word_order=2), sm.RougeN(), sm.RougeL()])
def test_blocks_change_nothing(metric, monkeypatch):
    batch = *corpus(0, 3), np.arange(40)
    expected = metric.clone()(*batch)
    monkeypatch.setattr(inputs, "BLOCK_CHARACTERS", 300)
    assert metric.clone()(*batch) == pytest.approx(expected)


TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-WORK-OF-ART", "I-WORK-OF-ART"]


def tag_rows(seed, tags):
    rng = random.Random(seed)
    true = [rng.choices(tags, k=rng.randrange(10)) for _ in range(60)]
    return true, [[rng.choice([tag] * 20 + tags) for tag in row] for row in true]


@seeds
@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
@pytest.mark.parametrize(
    ("tags", "strict"), [(TAGS, False), (TAGS, True), ([*TAGS, "E-PER", "S-PER", "B", "I"], False)]
)
def test_entity_f1_equals_seqeval(seed, average, tags, strict):
    true, predicted = tag_rows(seed, tags)
    mode = {"mode": "strict", "scheme": IOB2} if strict else {}
    metric = sm.EntityF1Score(average=average, strict=strict)
    expected = seqeval.f1_score(true, predicted, average=average, **mode)
    assert streamed(metric, true, predicted) == pytest.approx(expected, rel=1e-12)
    report = seqeval.classification_report(true, predicted, output_dict=True, **mode)
    by_type = {name: row["f1-score"] for name, row in report.items() if "avg" not in name}
    assert metric.per_class() == pytest.approx(by_type)


@seeds
def test_entity_f1_of_ids_and_scores_drops_positions_before_it_finds_spans(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(len(TAGS), size=(40, 12))
    scores = np.eye(len(TAGS))[true] + rng.normal(0, 0.4, (*true.shape, len(TAGS)))
    predicted, is_kept = scores.argmax(-1), rng.random(true.shape) < 0.7

    def ragged(array):
        return [row[kept].tolist() for row, kept in zip(array, is_kept, strict=True)]

    expected = seqeval.f1_score(ragged(np.take(TAGS, true)), ragged(np.take(TAGS, predicted)))
    padded = np.where(is_kept, true, -100)
    scores[~is_kept] = np.nan
    for batch in [
        (padded, predicted),
        (padded.astype(float), predicted.astype(np.uint8)),
        (padded, scores),
        (padded, np.take(TAGS, predicted)),
        (ragged(true), ragged(predicted)),
        (ragged(true), ragged(scores)),
        (np.ma.array(true, mask=~is_kept), predicted),
        (true, np.ma.masked_invalid(scores)),
        (true, predicted, is_kept),
        (np.where(is_kept, true, 99), scores, is_kept.astype(float)),
    ]:
        assert sm.EntityF1Score(TAGS, ignore_class=-100)(*batch) == pytest.approx(expected)
    text = np.where(is_kept, np.take(TAGS, true), "PAD"), np.take(TAGS, predicted)
    assert sm.EntityF1Score(ignore_class="PAD")(*text) == pytest.approx(expected)


@pytest.mark.parametrize("ignore_class", ["PAD", 3])
def test_a_predicted_padding_tag_marks_no_entity(ignore_class):
    metric = sm.EntityF1Score(["O", "B-X", "B-Y", "PAD"], ignore_class=ignore_class)
    assert metric([[1, 1, 3]], [[1, 3, 2]]) == pytest.approx(2 / 3)
    assert metric.per_class() == pytest.approx({"X": 2 / 3, "Y": np.nan}, nan_ok=True)


def test_one_sentence_may_come_without_its_batch_axis():
    metric = sm.EntityF1Score(["O", "B-X"])
    assert metric.clone()([1, 0, 1], [[0, 1], [1, 0], [1, 0]]) == pytest.approx(2 / 3)
    assert metric.clone()([1, 0, 1], [1, 0, 0], [1, 1, 0]) == 1
