"""The example that evaluates a translator, run on a stand-in for its model."""

import runpy
from pathlib import Path

import jiwer
import pytest
import sacrebleu

EXAMPLE = Path(__file__).parents[3] / "examples" / "evaluate_text.py"


def test_the_example_gives_the_figures_of_the_references(capsys):
    example = runpy.run_path(str(EXAMPLE))
    references = [german for _, german in example["PAIRS"]]
    hypotheses = [" ".join(german.split()[1:]) for german in references]
    answers = dict(zip(dict(example["PAIRS"]), hypotheses, strict=True))

    results = example["main"](lambda sentences: [answers[english] for english in sentences])

    bleu = sacrebleu.corpus_bleu(hypotheses, [references]).score
    chrf = sacrebleu.corpus_chrf(hypotheses, [references]).score
    expected = {"bleu": bleu / 100, "chrf": chrf / 100, "wer": jiwer.wer(references, hypotheses)}
    assert results == pytest.approx(expected)
    assert f"bleu: {bleu / 100:.4f}" in capsys.readouterr().out
