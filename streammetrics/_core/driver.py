"""Takes a batch through any number of metrics: measure everything, then commit."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streammetrics._core.batch import Batch, Block
from streammetrics._core.blocks import BLOCK_SAMPLES, scan
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout
from streammetrics._core.transaction import Transaction


class Reader(Protocol):
    """A metric, as the driver sees it. Only `_fold` may change state, and it must not fail."""

    _reduces_rows: bool
    _reduces_elements: bool

    def _layout_for(self, batch: Batch) -> Layout: ...
    def _measure(self, block: Block) -> Any: ...
    def _fold(self, statistic: Any) -> None: ...
    def _blame(self, error: InputError) -> ValueError: ...


def update(readers: Sequence[Reader], batch: Batch) -> None:
    if batch.xp is not np or not 0 < batch.y_pred.size <= BLOCK_SAMPLES >= batch.y_true.size > 0:
        _update_in_blocks(readers, batch)
        return
    blocks: dict[Layout, Block] = {}
    staged = []
    for reader in readers:
        try:
            layout = reader._layout_for(batch)
            block = blocks.get(layout)
            if block is None:
                block = blocks[layout] = layout.block(batch, *layout.arrange(batch))
            if block.size:
                staged.append((reader, reader._measure(block)))
        except InputError as error:
            raise _blame(reader, error, batch) from None
    for reader, statistic in staged:
        reader._fold(statistic)


def _update_in_blocks(readers: Sequence[Reader], batch: Batch) -> None:
    if is_empty(batch):
        return
    groups: dict[tuple[Layout, bool], list[Reader]] = {}
    for reader in readers:
        try:
            layout = reader._layout_for(batch)
        except InputError as error:
            raise reader._blame(error) from None
        in_place = batch.xp is np or (
            reader._reduces_rows if layout.pred_rows else reader._reduces_elements
        )
        groups.setdefault((layout, in_place), []).append(reader)
    # Holding every block's statistic until the end would take memory by the batch.
    with Transaction():
        for (layout, in_place), group in groups.items():
            _update_group(group, layout, batch if in_place else batch.on_host())


class _Refusal(Exception):
    """Carries a reader's error out of a worker thread."""


def _update_group(readers: Sequence[Reader], layout: Layout, batch: Batch) -> None:
    def measure(block: Block) -> list[Any]:
        statistics = []
        for reader in readers:
            try:
                statistics.append(reader._measure(block))
            except InputError as error:
                raise _Refusal(reader, error) from None
        return statistics

    try:
        for _, statistics in scan(layout, batch, layout.arrange(batch), measure):
            for reader, statistic in zip(readers, statistics, strict=True):
                reader._fold(statistic)
    except InputError as error:
        raise _blame(readers[0], error, batch) from None
    except _Refusal as refusal:
        raise _blame(refusal.args[0], refusal.args[1], batch) from None


def is_empty(batch: Batch) -> bool:
    return 0 in batch.y_true.shape and 0 in batch.y_pred.shape


def _blame(reader: Reader, error: InputError, batch: Batch) -> ValueError:
    if type(error) is not InputError:
        error = reader._layout_for(batch).explain(error, batch)
    return reader._blame(error)
