"""Labels that are text, as numbers that take far less memory than the text does."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy import ndarray

from streammetrics._inputs.convert import MISSING_NAME

_PIECE_BYTES = 1 << 19
"""How much text is looked at in one step, which bounds the temporary arrays."""


def _pieces(texts: Sequence[ndarray], out: ndarray) -> Iterator[Sequence[ndarray]]:
    """Yield matching pieces of `texts` and, last, of `out`, which the caller fills in."""
    with np.nditer(
        [*texts, out],
        ["external_loop", "buffered", "zerosize_ok"],
        [*(["readonly"] for _ in texts), ["writeonly"]],  # type: ignore[list-item]
        buffersize=max(_PIECE_BYTES // max(8, *(x.itemsize for x in texts)), 1),
    ) as pieces:
        yield from pieces


def ids_of(text: ndarray, names: Sequence[str], ignored: Sequence[int]) -> ndarray:
    """The position of each text in `names`.

    An unknown name is no error at weight 0, so it gets an id that is neither allowed nor ignored.
    """
    types = (np.iinfo(f"int{bits}") for bits in (8, 16, 32, 64))
    fitting = next(x for x in types if len(names) <= x.max and x.min not in ignored)
    order = np.argsort(names)
    ascending, ids = np.array(names)[order], np.empty(text.shape, fitting.dtype)
    for piece, out in _pieces([text], ids):
        places = ascending.searchsorted(piece).clip(max=len(names) - 1)
        out[...] = np.where(ascending[places] == piece, order[places], fitting.min)
    return ids


def compared(y: ndarray, p: ndarray) -> tuple[ndarray, ndarray]:
    """Numbers that are equal where the texts are, and NaN where one is missing.

    They are not whole, so that no class id in `ignore_class` can match them.
    """
    same, other, missing = np.array([0.5, 1.5, np.nan], np.float16)
    labels, predictions = np.empty(y.shape, np.float16), np.empty(p.shape, np.float16)
    for piece, out in _pieces([y], labels):
        out[...] = np.where(piece == MISSING_NAME, missing, same)
    for true, predicted, out in _pieces([y, p], predictions):
        out[...] = np.where(
            predicted == MISSING_NAME, missing, np.where(true == predicted, same, other)
        )
    return labels, predictions
