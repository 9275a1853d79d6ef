"""The ways in which the standard scorers cut text into tokens, and ids for those tokens."""

import functools
import re
import string
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy import ndarray

from streammetrics._backends.extras import require
from streammetrics._config.options import Check
from streammetrics._inputs.errors import InputError
from streammetrics.metrics.text.inputs import unpacked

Tokens = Sequence[Hashable]


class TokenIds(NamedTuple):
    """The tokens of several texts, end to end, as small integers that are equal where they are."""

    ids: ndarray
    lengths: ndarray
    """The number of tokens in each text."""

    @classmethod
    def of(cls, rows: Sequence[Tokens]) -> Self:
        lengths = lengths_of(rows)
        ids = map(new_vocabulary().__getitem__, chain.from_iterable(rows))
        return cls(np.fromiter(ids, np.int32, lengths.sum()), lengths)

    @classmethod
    def of_characters(cls, texts: Sequence[str]) -> Self:
        code_points = "".join(texts).encode("utf-32-le", "surrogatepass")
        return cls(np.frombuffer(code_points, "<i4"), lengths_of(texts))

    def rows(self) -> list[list[int]]:
        ids, bounds = self.ids.tolist(), accumulate(self.lengths.tolist(), initial=0)
        return [ids[start:end] for start, end in pairwise(bounds)]


class HasTokenize(Protocol):
    def tokenize(self, text: str, /) -> Any: ...


Tokenizer = Callable[[str], Any] | HasTokenize


def _tokenizer(value: Any) -> Any:
    if not callable(getattr(value, "tokenize", value)):
        raise TypeError
    return value


TOKENIZER = Check("a function from a text to its tokens, or an object with tokenize()", _tokenizer)


def custom_tokens(tokenizer: Tokenizer, texts: Iterable[str]) -> list[Tokens]:
    """Tokens from a user's tokenizer. Those of sacrebleu return them joined by spaces."""
    # Calling a Hugging Face tokenizer gives a model's inputs, so the method comes first.
    tokenize: Any = getattr(tokenizer, "tokenize", tokenizer)
    rows: list[Tokens] = []
    for text in texts:
        found = unpacked(tokenize(text))
        found = found.split() if isinstance(found, str) else found
        is_row = isinstance(found, Iterable) and not isinstance(found, Mapping)
        row = list(found) if is_row else [None]
        if not all(
            issubclass(kind, str | bytes | int | np.integer) for kind in set(map(type, row))
        ):
            raise InputError(
                f"tokenizer must return a list of strings or ids; received {found!r:.80}"
            )
        rows.append(row)
    return rows


_XML_ESCAPES = {"&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_SYMBOLS = [symbol for symbol in string.punctuation if symbol not in "',-."]
# Matches do not overlap, which matters in a run of stops. Lookarounds would give other tokens.
_STOP_AFTER_NO_DIGIT = re.compile(r"([^0-9])([.,])")
_STOP_BEFORE_NO_DIGIT = re.compile(r"([.,])([^0-9])")
_HYPHEN_AFTER_DIGIT = re.compile(r"-(?<=[0-9]-)")


def bleu_tokens(texts: Iterable[str]) -> list[Tokens]:
    """The tokens of mteval-v13a: punctuation stands alone, except inside words and numbers."""
    lines = [
        text.rstrip().replace("<skipped>", "").replace("-\n", "").replace("\n", " ")
        for text in texts
    ]
    # Each rule runs once on all texts together, which is much faster than once for each.
    joined = " " + " \n ".join(lines) + " "
    for escape, symbol in _XML_ESCAPES.items():
        joined = joined.replace(escape, symbol)
    for symbol in _SYMBOLS:
        joined = joined.replace(symbol, f" {symbol} ")
    joined = _STOP_AFTER_NO_DIGIT.sub(r"\1 \2 ", joined)
    joined = _STOP_BEFORE_NO_DIGIT.sub(r" \1 \2", joined)
    joined = _HYPHEN_AFTER_DIGIT.sub(" - ", joined)
    return [line.split() for line in joined.split("\n")]


def chrf_words(text: str) -> Tokens:
    """The words of chrF++. One punctuation mark is cut off each: the last, or else the first."""
    words: list[str] = []
    for word in text.split():
        if len(word) > 1 and word[-1] in string.punctuation:
            words += word[:-1], word[-1]
        elif len(word) > 1 and word[0] in string.punctuation:
            words += word[0], word[1:]
        else:
            words.append(word)
    return words


_ALPHANUMERIC_OR_SPACE = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))
_LOW_BYTES = np.array([(1 << 8 * size) - 1 for size in range(8)] + [-1])


def rouge_ids(texts: Iterable[str], use_stemmer: bool) -> TokenIds:
    """The ids of the runs of a-z and digits in each lowered text.

    Making a Python object for each word would take most of ROUGE's time. So a word of up to 8
    letters, as most are, is read as one 64-bit integer straight from the bytes.
    """
    lowered = [text.lower().encode("ascii", "replace") for text in texts]
    joined = b" ".join([b"", *lowered, b" " * 8]).translate(_ALPHANUMERIC_OR_SPACE)
    in_word = np.frombuffer(joined, np.uint8) != ord(" ")
    starts, ends = ((in_word[1:] != in_word[:-1]).nonzero()[0] + 1).reshape(-1, 2).T
    sizes = ends - starts
    eight_bytes = np.ndarray(len(joined) - 7, "<i8", joined, strides=(1,))
    keys = eight_bytes[starts] & _LOW_BYTES.take(sizes, mode="clip")

    # The other words, and all that are stemmed, get negative keys from a dict.
    others = (sizes > (0 if use_stemmer else 8)).nonzero()[0]
    words: Iterable[bytes] = [
        joined[start:end]
        for start, end in zip(starts[others].tolist(), ends[others].tolist(), strict=True)
    ]
    if use_stemmer:
        words = map(_porter_stemmer(), words)
    keys[others] = ~np.fromiter(map(new_vocabulary().__getitem__, words), np.int64, len(others))

    firsts = starts.searchsorted(list(accumulate((len(text) + 1 for text in lowered), initial=0)))
    return TokenIds(np.unique(keys, return_inverse=True)[1], firsts[1:] - firsts[:-1])


def loses_most_letters(text: str) -> bool:
    """Whether `rouge_ids` would drop more letters of this text than it keeps."""
    if text.isascii():
        return False
    letters = "".join(filter(str.isalpha, text.lower()))
    return 2 * len(letters.encode("ascii", "ignore")) < len(letters)


@functools.cache
def _porter_stemmer() -> Callable[[bytes], bytes]:
    stemmer = require("nltk.stem.porter", "stemmer", "use_stemmer=True").PorterStemmer()

    @functools.lru_cache(1 << 15)
    def stem(word: bytes) -> bytes:
        return str(stemmer.stem(word.decode())).encode() if len(word) > 3 else word

    return stem


def new_vocabulary() -> dict[Any, int]:
    """A dict that gives each token the next free id when it is first looked up."""
    return defaultdict(count().__next__)


def lengths_of(rows: Sequence[Sequence[object]]) -> ndarray:
    return np.fromiter(map(len, rows), np.int64, len(rows))
