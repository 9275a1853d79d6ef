"""A block of samples, and the one mask that says which of them count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend
from streammetrics._backends.base import Cells, both, lined_up
from streammetrics._inputs.convert import Masked, unmasked
from streammetrics._inputs.errors import InputError
from streammetrics._inputs.layout import Alignment, Arranged, Layout, product
from streammetrics._inputs.rules import FINITE_WEIGHTS, BrokenRule, Rule


def not_ignored(xp: Backend, layout: Layout, y: Array) -> Array | None:
    """Where the labels count; None if the layout ignores none.

    In a label row, an ignored value that can be a class id stands for that class's one-hot row.
    Any other marks the entries that hold it.
    """
    is_kept = ~(y < 0) if layout.pads_negative else None
    for ignored in layout.ignored:
        if not layout.true_rows:
            keeps = y != ignored
        elif not 0 <= ignored < y.shape[-1]:
            keeps = y != ignored if layout.by_entry else xp.row_count(y == ignored) == 0
        elif layout.by_entry:
            keeps = (xp.column(y, ignored) != 1) | (xp.row_count(y == 1) != 1)
        else:
            keeps = xp.row_argmax(y) != ignored
        is_kept = both(is_kept, keeps)
    return is_kept


class Block(NamedTuple):
    """Some or all samples of a batch. Any class axis is last, and the weights hold every mask."""

    y: Array
    p: Array
    weights: Array | None = None
    items: Array | None = None
    """For each sample, the number of the item that it belongs to, if a measure asks for that."""
    item_count: int = 0

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self[:4]

    def at(self, index: object) -> "Block":
        """The samples at an index into the leading axes."""
        y, p, weights, items = (x if x is None else x[index] for x in self.arrays)
        return Block(y, p, weights, items, self.item_count)

    def flat(self, xp: Backend, layout: Layout) -> "Block":
        """The same block with one sample after another along the first axis."""
        y, p, weights, items, item_count = self
        if y.ndim == 1 == p.ndim and weights is None and items is None and not layout.pred_rows:
            return self if not layout.true_rows else Block(*layout.flat(xp, y, p))
        weights = None if weights is None else xp.flat(weights, layout.by_entry)
        items = None if items is None else xp.flat(items, False)
        return Block(*layout.flat(xp, y, p), weights, items, item_count)


class Samples:
    """What a measure gets. `y` and `p` are `(samples,)` or `(samples, classes)`, or whole items.

    A sample of weight 0 may hold anything, and the sums here leave it out.
    """

    __slots__ = ("item_count", "items", "p", "size", "weights", "xp", "y")

    def __init__(self, xp: Backend, layout: Layout, block: Block) -> None:
        """Take the samples of a flat block, and give weight 0 to those with an ignored label."""
        y, p, weights, items, self.item_count = block
        y, p = xp.widened(y), xp.widened(p)
        if weights is not None and not xp.is_bool(weights):
            weights = xp.widened(weights)
        if layout.ignored or layout.pads_negative:
            weights = product(xp, weights, not_ignored(xp, layout, y))
        if weights is not None and items is not None:
            (y, p, items), weights = xp.counted([y, p, items], weights)
        elif weights is not None:
            (y, p), weights = xp.counted([y, p], weights)
        if weights is not None and weights.ndim == 2 == y.ndim:
            y = xp.where(xp.nonzero(weights), y, xp.zeros_like(y))
        self.xp, self.y, self.p, self.weights = xp, y, p, weights
        self.items: Array = items
        self.size: int = xp.length(p, 0)

    def check(self, rules: Iterable[Rule]) -> tuple[Array, ...]:
        """Raise `BrokenRule` where values can be read. Otherwise give whether each rule holds."""
        verdicts = []
        for rule in rules:
            if (holds := rule.holds(self.xp, self.y, self.p, self.weights)) is False:
                raise BrokenRule(rule)
            if holds is not True:
                verdicts.append(holds)
        return tuple(verdicts)

    def changed(self, y: Array, p: Array, weights: Array | None) -> "Samples":
        """The same samples with other labels, predictions or weights."""
        twin = object.__new__(Samples)
        twin.xp, twin.size, twin.y, twin.p, twin.weights = self.xp, self.size, y, p, weights
        twin.items, twin.item_count = self.items, self.item_count
        return twin

    def total(self, values: Array, factor: Array | None = None) -> Array:
        return self.xp.total(values, self.weights, factor)

    def weight(self) -> Array:
        """The sum of the weights."""
        if self.weights is None:
            return self.xp.count(self.p)
        return self.xp.total(self.weights, None)

    def count(self) -> Array:
        """How many samples count."""
        xp, weights = self.xp, self.weights
        if weights is None:
            return xp.count(self.p)
        is_kept = xp.nonzero(weights)
        return xp.total(is_kept if weights.ndim == 1 else xp.row_count(is_kept) > 0, None)

    def row_weights(self) -> Array | None:
        """One weight per sample: the mean over its entries that count."""
        xp, weights = self.xp, self.weights
        if weights is None or weights.ndim == 1:
            return weights
        entries = xp.row_count(xp.nonzero(weights))
        if xp.is_bool(weights):
            return entries > 0
        return xp.ratio(xp.row_sum(xp.wide(weights)), xp.wide(entries))

    def listed_weights(self) -> Array | None:
        """A weight for each score, in an array that a sketch may keep."""
        if self.weights is None:
            return None
        return self.xp.listed(
            self.xp.spread(lined_up(self.xp.wide(self.weights), self.p)[0], self.p)
        )

    def table(self, places: Array, size: int | None, amounts: Array | None = None) -> Array | Cells:
        """The weight, times `amounts`, at each place of a flat table. `size` may be unknown."""
        xp, weights = self.xp, self.weights
        if weights is not None and amounts is not None and xp.is_float(amounts):
            is_kept, amounts = lined_up(xp.nonzero(weights), amounts)
            amounts = xp.where(is_kept, amounts, 0.0)
        amounts = product(xp, weights, amounts)
        entries = xp.most_samples(self.size) * (places.shape[-1] if places.ndim == 2 else 1)
        if size is not None and xp.is_worth_building(size, entries):
            return xp.scatter_add(places, amounts, size)
        return xp.cells(places, amounts)


def all_weights(xp: Backend, layout: Layout, arranged: Arranged) -> Array | None:
    """The weights and masks of a batch as one, for each sample or entry."""
    weights = product(xp, arranged.weights, arranged.is_real)
    if weights is None:
        return None
    shape = tuple(arranged.p.shape) if layout.by_entry else layout.positions(arranged.p)
    return weights if weights.shape == shape else xp.broadcast_to(weights, shape)


def position_weights(
    xp: Backend, alignment: Alignment, y: Array, p: Array, weights: Array
) -> Array | None:
    """The weight of each position of a whole batch, which is 0 where its label is ignored."""
    layout, arranged = alignment.layout, alignment.arrange(xp, y, p, weights)
    labels = arranged.y if layout.whole_items else xp.flat(arranged.y, layout.true_rows)
    is_kept = not_ignored(xp, layout, xp.widened(labels))
    if is_kept is not None:
        is_kept = xp.reshape(is_kept, (*layout.positions(arranged.p), *is_kept.shape[1:]))
    return product(xp, all_weights(xp, layout, arranged), is_kept)


@np.errstate(all="ignore")
def located(
    rule: Rule, alignment: Alignment, inputs: Sequence[Array | Masked | None]
) -> InputError:
    """Look at a whole batch on the host again, to say where it breaks a rule."""
    xp, layout = NUMPY, alignment.layout
    given = [unmasked(x) for x in inputs]
    if rule is FINITE_WEIGHTS:
        return rule.located(xp.widened(given[2]), xp.broken(xp.widened(given[2]), rule.bounds))
    y, p, *_ = alignment.arrange(xp, *inputs)
    positions = layout.positions(p)
    y, p = map(xp.widened, layout.flat(xp, y, p))
    is_kept = position_weights(xp, alignment, *inputs)
    if is_kept is not None:
        is_kept = xp.flat(xp.widened(is_kept) != 0, is_kept.ndim > len(positions))
        y = np.where(is_kept, y, np.zeros_like(y)) if is_kept.ndim == 2 == y.ndim else y
    values = rule.values(xp, y, p, None)
    if is_kept is not None and is_kept.ndim > values.ndim:
        is_kept = is_kept.any(-1)
    is_broken = both(xp.broken(values, rule.bounds), is_kept)
    text = given[rule.argument == "y_pred"]
    values = text.reshape(-1) if text.dtype.kind == "U" and layout.names else values
    shape = (*positions, *values.shape[1:])
    return rule.located(values.reshape(shape), is_broken.reshape(shape))
