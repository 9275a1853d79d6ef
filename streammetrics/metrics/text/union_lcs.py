"""The union of longest common subsequences (LCS), on which rougeLsum rests.

Two sentences may have several LCS, and the union depends on which are taken. rapidfuzz takes other
ones than rouge-score does, so its alignments cannot be used here.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from streammetrics._inputs.errors import InputError

MAX_SENTENCE_TOKENS = 20_000
"""Aligning two sentences takes a bit for each pair of tokens, which is 50 MB at this length."""


def union_lcs_length(true: Sequence[list[int]], predicted: Sequence[list[int]]) -> int:
    """How many true tokens are in the LCS of their sentence with some predicted sentence."""
    if not (true and predicted):
        return 0
    if (longest := max(map(len, chain(true, predicted)))) > MAX_SENTENCE_TOKENS:
        raise InputError(
            f"with summary_level, a sentence must have at most {MAX_SENTENCE_TOKENS:,} tokens; "
            f"received one of {longest:,}",
            "Put each sentence on a line of its own.",
        )
    # No token may count more often than the prediction has it.
    unused, length = Counter(chain.from_iterable(predicted)), 0
    for sentence in true:
        positions: dict[int, int] = {}
        for index, token in enumerate(sentence):
            positions[token] = positions.get(token, 0) | 1 << index
        union = 0
        for other in predicted:
            union |= _lcs_positions([positions.get(token, 0) for token in other], len(sentence))
        for index, token in enumerate(sentence):
            if union >> index & 1 and unused[token]:
                unused[token] -= 1
                length += 1
    return length


def _lcs_positions(matches: list[int], length: int) -> int:
    """The positions of one LCS in a true sentence of this length, as the bits of an integer.

    `matches` has an integer for each predicted token, with a bit wherever the true token equals it.
    A column of the usual LCS table is an integer too, whose bit is 0 in each row where the column
    grows (Crochemore and others, 2001).
    """
    column = rows_left = (1 << length) - 1
    stops = []
    for match in matches:
        if carried := column & match:
            column = (column + carried | column - carried) & rows_left
        stops.append(match | ~column)

    # Walk back as rouge-score does: up each column to the first match or step, and then left.
    found = 0
    for match, stop in zip(reversed(matches), reversed(stops), strict=True):
        if not (candidates := stop & rows_left):
            break
        row = 1 << candidates.bit_length() - 1
        if match & row:
            found |= row
            rows_left = row - 1
        else:
            rows_left = 2 * row - 1
    return found
