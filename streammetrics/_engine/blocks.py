"""Cutting a batch into blocks that stay in cache, and spreading them over threads."""

import contextlib
import contextvars
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import EllipsisType
from typing import Any, TypeVar

import numpy as np

from streammetrics._backends import NUMPY, Array, Backend, Shape
from streammetrics._backends.numpy import SHORT_ROW
from streammetrics._inputs.layout import Alignment
from streammetrics._inputs.spec import BatchSpec

T = TypeVar("T")
Index = tuple[int | slice | EllipsisType, ...]

# Together these bound the memory of an update: temporaries per thread, and results per wave.
MAX_THREADS = 4
WAVE = 4


def for_numpy(alignment: Alignment, spec: BatchSpec) -> list[Index]:
    """The blocks of a batch of exactly that spec."""
    return cut(alignment.positions, samples_on_host(alignment, spec))


def samples_on_host(alignment: Alignment, spec: BatchSpec) -> int:
    """The number of samples in one of NumPy's blocks.

    Threads gain more from longer blocks, which fit the cache where no input is copied or widened.
    """
    if alignment.layout.pads_negative:  # Ranking works on several float64 copies of a block.
        return samples_in(NUMPY.block_elements // 2, alignment.width)
    is_light = spec.p.type_name in ("float32", "int32", "int64") and alignment.is_plain(spec)
    is_light &= spec.weights is None and not alignment.layout.ignored
    is_light &= not 1 < alignment.width < SHORT_ROW
    return samples_in(NUMPY.block_elements * (2 if is_light else 1), alignment.width)


def samples_in(elements: int, width: int) -> int:
    """A sample counts as two elements at least: its label and its prediction."""
    return max(elements // max(width, 2), 1)


def cut(shape: Shape, samples: int) -> list[Index]:
    """Indices that split `shape` into even blocks of at most `samples` positions.

    The blocks depend on nothing else, so the number of threads cannot change a result.
    """
    if math.prod(shape) <= samples:
        return [(...,)] if math.prod(shape) else []
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= samples)
    length = shape[axis]
    parts = math.ceil(length / (samples // math.prod(shape[axis + 1 :])))
    slices = [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
    outer = itertools.product(*map(range, shape[:axis]))
    return [(*index, piece, ...) for index in outer for piece in slices]


def each_block(xp: Backend, run: Callable[[Index], T], places: Sequence[Index]) -> Iterator[T]:
    """`run` of each block, in order."""
    threads = thread_count() if xp is NUMPY and len(places) > 1 else 1
    if threads == 1:
        yield from map(run, places)
        return
    for start in range(0, len(places), WAVE):
        results = _in_threads(run, places[start : start + WAVE], threads)[::-1]
        while results:
            yield results.pop()


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(cores or 1, int(asked) if asked.isdigit() else MAX_THREADS, MAX_THREADS))


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child does not inherit the threads of its parent's."""
    return ThreadPoolExecutor(MAX_THREADS - 1, thread_name_prefix="streammetrics")


def _in_threads(run: Callable[[Index], T], places: Sequence[Index], threads: int) -> list[T]:
    results: dict[int, T] = {}
    queue = iter(range(len(places)))

    def work() -> None:
        for number in queue:
            results[number] = run(places[number])

    helpers = []
    with contextlib.suppress(RuntimeError):  # Once Python is shutting down, this thread does all.
        for _ in range(min(threads, len(places)) - 1):
            helpers.append(_pool(os.getpid()).submit(contextvars.Context().run, work))
    try:
        work()
    finally:
        # No thread may still be reading the caller's arrays when the call ends.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[number] for number in range(len(places))]


@np.errstate(all="ignore", over="raise")
def _unless_it_overflows(compute: Callable[..., T], *arguments: Any) -> T:
    return compute(*arguments)


def in_safe_precision(compute: Callable[..., T], xp: Backend, arrays: Sequence[Array]) -> T:
    """`compute(xp, arrays)`, and again in float64 if float32 overflows on the host.

    The first two arrays are the labels and the predictions. `compute` must take the arrays by
    position, since the second call gets them as a list.
    """
    try:
        return _unless_it_overflows(compute, xp, arrays)
    except FloatingPointError:
        wide = [xp.wide(xp.widened(x)) if xp.is_float(x) else x for x in arrays[:2]]
        with np.errstate(all="ignore"):
            return compute(xp, [*wide, *arrays[2:]])
