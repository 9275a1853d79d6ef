"""What shapes mean where a metric takes several kinds of input. The first batch settles it."""

from typing import NamedTuple

from streammetrics._inputs.errors import InputError
from streammetrics._inputs.spec import BatchSpec, length_of, spare_axis

# Stored in checkpoints, so the numbers never change.
UNSETTLED, ELEMENTS, ROWS, LABEL_ROWS, COLUMNS = range(5)
CHOICES = ("labels", "binary", "sparse", "dense")
_DESCRIPTIONS = {
    ELEMENTS: "one value per sample",
    ROWS: "a row per sample",
    LABEL_ROWS: "class ids beside label rows",
    COLUMNS: "columns of the whole stream",
}
START_AGAIN = "start_again"
"""The key of the advice for a batch that contradicts the stream."""


class Schema(NamedTuple):
    """What the batches' shapes mean. A field is 0 until one settles it, or if it is not needed."""

    kind: int = UNSETTLED
    width: int = 0
    """The number of classes or outputs."""
    is_sequence: int = 0
    """Whether elements have come several to a row, so that a wide array need not mean rows."""
    choice: int = 0
    """Which metric a string such as "accuracy" stands for: `CHOICES`, counted from 1."""

    def joined(self, later: "Schema") -> "Schema":
        """Combine two schemas, and raise if they contradict each other."""
        if self.kind and later.kind and self.kind != later.kind:
            raise InputError(
                "y_pred must keep its number of columns and their meaning; "
                f"received {_DESCRIPTIONS[later.kind]} after {_DESCRIPTIONS[self.kind]}",
                START_AGAIN,
            )
        require_same_width(self.width, later.width)
        if self.choice and later.choice and self.choice != later.choice:
            raise InputError("the states come from different kinds of data", START_AGAIN)
        return Schema(*map(max, self, later))


def require_same_width(seen: int, received: int) -> None:
    if seen and received and seen != received:
        raise InputError(
            f"y_pred must keep its number of columns; received {received} after {seen}",
            START_AGAIN,
        )


def by_shape(
    spec: BatchSpec,
    settled: Schema,
    axis: int,
    classes: int | None = None,
    sparse_y_pred: bool = False,
) -> Schema:
    """Whether predictions are single values or rows.

    Two arrays of one shape are rows, unless they are vectors, their width is not `classes`, or the
    stream has been read otherwise. Text is never a row, and nor is anything with `sparse_y_pred`.
    """
    y, p = spec.y.shape, spec.p.shape
    width = length_of(p, axis)
    if y == p:
        if len(p) == 1:
            is_rows = settled.kind == ROWS and width == settled.width
        else:
            is_rows = width > 1 and (classes in (None, width) or settled.kind == ROWS)
            is_rows = is_rows and not settled.is_sequence
    elif spare_axis(p, y, axis) is not None or spare_axis(y, p, axis) is not None:
        is_rows = False
    elif len(y) > len(p) or (len(y) == len(p) and width == 1):
        return Schema(LABEL_ROWS, length_of(y, axis))
    else:
        is_rows = len(y) < len(p) or length_of(y, axis) == 1
    if not is_rows or sparse_y_pred or spec.p.is_text:
        return Schema(ELEMENTS, 0, int(any(length > 1 for length in p[1:])))
    if y == p and settled.kind == ROWS:
        require_same_width(settled.width, width)
    return Schema(ROWS, width)
