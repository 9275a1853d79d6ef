"""Metrics of generated, transcribed and tagged text."""

from streammetrics.metrics.text.edits import CharacterErrorRate, EditDistance, WordErrorRate
from streammetrics.metrics.text.entities import EntityF1Score
from streammetrics.metrics.text.rouge import RougeL, RougeN
from streammetrics.metrics.text.translation import Bleu, ChrF

__all__ = [
    "Bleu",
    "CharacterErrorRate",
    "ChrF",
    "EditDistance",
    "EntityF1Score",
    "RougeL",
    "RougeN",
    "WordErrorRate",
]
