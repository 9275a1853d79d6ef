"""Takes a batch through any number of metrics: measure everything, then commit."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy import ndarray

from streammetrics._core.batch import Batch, Block, host_weights
from streammetrics._core.blocks import scan
from streammetrics._core.errors import InputError
from streammetrics._core.layout import Layout
from streammetrics._core.plans import Plan, outline_of, outline_of_batch, plan_for
from streammetrics._state.transaction import Transaction

_MOST_PLANS = 128
# Copying this many values from an accelerator takes less time than starting a few kernels on it.
MOST_SAMPLES_TO_FETCH = 1 << 15


class Reader(Protocol):
    """A metric, as the driver sees it. Only `_fold` may change state, and it must not fail."""

    _reduces_rows: bool
    _reduces_elements: bool
    _block_scale: float
    _plans: dict[Batch, Plan]

    def _layout_for(self, batch: Batch) -> Layout: ...
    def _measure(self, block: Block) -> Any: ...
    def _fold(self, statistic: Any) -> None: ...
    def _blame(self, error: InputError) -> ValueError: ...


def update(
    readers: Sequence[Reader],
    y_true: Any,
    y_pred: Any,
    weights: Any,
    before_commit: Callable[[], None] | None = None,
) -> None:
    """Input that cannot be converted is an `InputError`. Any other refusal names its reader.

    If `before_commit` raises, no reader has changed.
    """
    outline = None
    if type(y_true) is ndarray is type(y_pred):
        weights = None if weights is None else host_weights(weights)
        weight_shape = None if weights is None else weights.shape
        outline = outline_of(y_true.shape, y_pred.shape, y_true.dtype, y_pred.dtype, weight_shape)
    if outline is None:
        batch = Batch.for_metric(y_true, y_pred, weights)
        if (outline := outline_of_batch(batch)) is None:
            _update_in_blocks(readers, batch, before_commit)
            return
        y_true, y_pred, weights = batch.y_true, batch.y_pred, batch.weights

    blocks: dict[Plan, Block] = {}
    staged = []
    for reader in readers:
        try:
            plan = reader._plans.get(outline) or _make_plan(reader, outline)
            block = blocks.get(plan)
            if block is None:
                block = blocks[plan] = plan.block(y_true, y_pred, weights)
            if block.size:
                staged.append((reader, reader._measure(block)))
        except InputError as error:
            raise _blame(reader, error, Batch(y_true, y_pred, weights, None)) from None
    if before_commit is not None:
        before_commit()
    for reader, statistic in staged:
        reader._fold(statistic)


def _make_plan(reader: Reader, outline: Batch) -> Plan:
    if len(reader._plans) >= _MOST_PLANS:
        reader._plans.clear()
    plan = reader._plans[outline] = plan_for(reader._layout_for(outline), outline)
    return plan


def _update_in_blocks(
    readers: Sequence[Reader], batch: Batch, before_commit: Callable[[], None] | None
) -> None:
    is_long = math.prod(batch.y_pred.shape) > MOST_SAMPLES_TO_FETCH
    groups: dict[tuple[Layout, bool], list[Reader]] = {}
    for reader in () if batch.is_empty else readers:
        try:
            layout = reader._layout_for(batch)
        except InputError as error:
            raise reader._blame(error) from None
        in_place = batch.xp is np or (
            reader._reduces_rows if layout.pred_rows else reader._reduces_elements and is_long
        )
        groups.setdefault((layout, in_place), []).append(reader)
    on_host = batch if all(in_place for _, in_place in groups) else batch.on_host()
    # Holding every block's statistic until the end would take memory by the batch.
    with Transaction():
        for (layout, in_place), group in groups.items():
            _update_group(group, layout, batch if in_place else on_host)
        if before_commit is not None:
            before_commit()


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

    scale = min(reader._block_scale for reader in readers)
    try:
        for _, statistics in scan(layout, batch, layout.arrange(batch), measure, scale):
            for reader in readers:
                reader._fold(statistics.pop(0))
    except InputError as error:
        raise _blame(readers[0], error, batch) from None
    except _Refusal as refusal:
        raise _blame(refusal.args[0], refusal.args[1], batch) from None


def _blame(reader: Reader, error: InputError, batch: Batch) -> ValueError:
    if type(error) is not InputError:
        error = reader._layout_for(batch).explain(error, batch)
    return reader._blame(error)
