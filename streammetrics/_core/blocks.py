"""Cutting a batch into blocks that stay in cache, and spreading them over threads."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from streammetrics._core.batch import Batch, Block
from streammetrics._core.layout import SHORT_ROW, Layout
from streammetrics._core.libraries import Array
from streammetrics._core.shapes import Shape

T = TypeVar("T")
Index = tuple[Any, ...]

BLOCK_SAMPLES = 1 << 17
DEVICE_BLOCK_ELEMENTS = 1 << 26
# Together these bound the memory of an update: temporaries per thread, and results per wave.
MAX_THREADS = 4
WAVE = 8
# Widths at which a buffer of one row is faster than NumPy's default.
_WIDE_ROWS = 512, 8192


def scan(
    layout: Layout,
    batch: Batch,
    arranged: tuple[Array, Array, Array | None],
    measure: Callable[[Block], T],
    scale: float = 1.0,
) -> Iterator[tuple[Index, T]]:
    """`measure` of each block that is not empty, with the block's place in the batch, in order."""
    y, p, weights = arranged
    if batch.xp is np and 0 < y.size <= BLOCK_SAMPLES >= p.size > 0:
        if (block := layout.block(batch, y, p, weights)).size:
            yield (...,), measure(block)
        return
    width = (p if layout.pred_rows else y).shape[-1] if layout.pred_rows or layout.true_rows else 1
    samples, threads = _block_size_and_threads(layout, batch, weights is not None, width, scale)

    def run(index: Index) -> T | None:
        block = layout.block(batch, y[index], p[index], None if weights is None else weights[index])
        if not block.size:
            return None
        if not _WIDE_ROWS[0] <= width < _WIDE_ROWS[1]:
            return measure(block)
        # To fill its buffer, NumPy would copy several rows for each operation that broadcasts.
        with np.errstate():
            np.setbufsize(width - width % 16)
            return measure(block)

    places = cut(layout.positions(p), max(samples, 1))
    for start in range(0, len(places), WAVE):
        wave = places[start : start + WAVE]
        results = _map(run, wave, threads)[::-1]
        for index in wave:
            if (result := results.pop()) is not None:
                yield index, result


def _block_size_and_threads(
    layout: Layout, batch: Batch, is_weighted: bool, width: int, scale: float
) -> tuple[int, int]:
    if batch.xp is not np:
        return DEVICE_BLOCK_ELEMENTS // width, 1
    # Weights, ignored labels, label rows and any type but float32 each add copies to a block.
    adds_copies = is_weighted or layout.ignore_class is not None or layout.true_rows
    is_lean = not adds_copies and batch.y_pred.dtype == np.float32
    if not is_lean or 1 < width < SHORT_ROW:
        scale = min(scale, 1)
    threads = min(thread_count(), MAX_THREADS if is_lean else MAX_THREADS // 2)
    return int(scale * 2 * BLOCK_SAMPLES / (width + 1)), threads


def cut(shape: Shape, samples: int) -> list[Index]:
    """Indices that split `shape` into even parts of at most `samples` positions.

    The parts depend on nothing else, so the number of threads cannot change a result.
    """
    if math.prod(shape) <= samples:
        return [(...,)] if math.prod(shape) else []
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= samples)
    length = shape[axis]
    parts = math.ceil(length / (samples // math.prod(shape[axis + 1 :])))
    slices = [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
    return list(itertools.product(*map(range, shape[:axis]), slices, [...]))


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores or 1, int(asked) if asked.isdigit() else MAX_THREADS, MAX_THREADS))


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child does not inherit the threads of its parent's."""
    return ThreadPoolExecutor(MAX_THREADS - 1, thread_name_prefix="streammetrics")


def _map(run: Callable[[Index], T], places: Sequence[Index], threads: int) -> list[T]:
    if threads == 1 or len(places) == 1:
        return [run(index) for index in places]
    results: dict[int, T] = {}
    queue = iter(range(len(places)))

    def work() -> None:
        for number in queue:
            results[number] = run(places[number])

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(places)) - 1)]
    try:
        work()
    finally:
        # No thread may still be reading the caller's arrays when the call ends.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[number] for number in range(len(places))]
