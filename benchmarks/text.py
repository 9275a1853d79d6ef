"""The text metrics in batches of 32, beside their references on the whole corpus in one call."""

import re
import string

import jiwer
import numpy as np
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer
from seqeval.metrics import f1_score

import streammetrics as sm
from benchmarks.timing import duration, header, race, repeating, row

PAIRS, WORDS, BATCH = 1024, 25, 32
TAGS = ["O", *(f"{prefix}-{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for prefix in "BI")]


def sentences(pairs=PAIRS):
    """References of words with Zipf's frequencies, and copies with a fifth of the words changed."""
    rng = np.random.default_rng(0)
    letters = list(string.ascii_lowercase)
    words = np.array(["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(5000)])
    frequencies = 1 / np.arange(1, len(words) + 1)
    true, other = rng.choice(words, (2, pairs, WORDS), p=frequencies / frequencies.sum())
    predicted = np.where(rng.random(true.shape) < 0.2, other, true)
    return [
        [f"{' '.join(x[:10]).capitalize()}, {' '.join(x[10:])}." for x in side]
        for side in (true, predicted)
    ]


def summaries():
    """Texts of four lines."""
    return [["\n".join(side[i : i + 4]) for i in range(0, PAIRS, 4)] for side in sentences()]


def tag_ids():
    rng = np.random.default_rng(0)
    true, other = rng.choice(len(TAGS), (2, PAIRS, WORDS), p=[0.8] + [0.025] * 8)
    return true, np.where(rng.random(true.shape) < 0.1, other, true)


def tags():
    return [[[TAGS[i] for i in ids] for ids in side] for side in tag_ids()]


def in_sacrebleu(scorer):
    # A new scorer for each run, since one remembers the tokens of every text that it has seen.
    return lambda true, predicted: scorer().corpus_score(predicted, [true]).score / 100


def in_rouge_score(kind):
    score = RougeScorer([kind]).score
    return lambda *sides: np.mean([scores[kind].fmeasure for scores in map(score, *sides)])


# The title, our metric, the data, the peer's name, the peer, and the lead that we aim for.
CASES = [
    ("WER", sm.WordErrorRate(), sentences, "jiwer", jiwer.wer, 4),
    ("CER", sm.CharacterErrorRate(), sentences, "jiwer", jiwer.cer, 20),
    ("BLEU", sm.Bleu(), sentences, "sacrebleu", in_sacrebleu(sacrebleu.BLEU), 3),
    ("chrF", sm.ChrF(), sentences, "sacrebleu", in_sacrebleu(sacrebleu.CHRF), 8),
    ("ROUGE-1", sm.RougeN(1), sentences, "rouge-score", in_rouge_score("rouge1"), 6),
    ("ROUGE-2", sm.RougeN(2), sentences, "rouge-score", in_rouge_score("rouge2"), 6),
    ("ROUGE-L", sm.RougeL(), sentences, "rouge-score", in_rouge_score("rougeL"), 6),
    (
        "ROUGE-Lsum",
        sm.RougeL(summary_level=True),
        summaries,
        "rouge-score",
        in_rouge_score("rougeLsum"),
        6,
    ),
    ("Entity F1 of tags", sm.EntityF1Score(), tags, "seqeval", f1_score, 8),
    ("Entity F1 of ids", sm.EntityF1Score(TAGS), tag_ids, "seqeval", f1_score, 8),
]


def in_batches(metric, true, predicted):
    metric.reset_state()
    for start in range(0, len(true), BATCH):
        metric.update_state(true[start : start + BATCH], predicted[start : start + BATCH])
    result = metric.result()
    return result["f1_score"] if isinstance(result, dict) else result


def main(only):
    header("Metric", "Samples", "Ours", "Peer", "Its time", "Lead", "Aim")
    for title, metric, data, name, peer, aim in CASES:
        if not re.search(only, title):
            continue
        ours = data()
        theirs = tags() if data is tag_ids else ours  # seqeval takes only text.
        np.testing.assert_allclose(in_batches(metric, *ours), peer(*theirs), 1e-9, err_msg=title)
        contenders = {
            "ours": repeating(in_batches, [(metric, *ours)]),
            name: repeating(peer, [theirs]),
        }
        times = race(contenders, rounds=7, most_seconds=1)
        lead = times[name] / times["ours"]
        verdict = f"{aim}x, {'met' if lead >= aim else 'MISSED'}"
        ours_time, their_time = duration(times["ours"]), duration(times[name])
        row(title, len(ours[0]), ours_time, name, their_time, f"{lead:.1f}x", verdict)
