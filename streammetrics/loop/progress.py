"""A progress bar with running results."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from time import monotonic
from typing import Any, TypeVar

from streammetrics._backends.extras import require
from streammetrics._inputs.errors import InputError

T = TypeVar("T")

_SECONDS_BETWEEN_READS = 1.0
_BATCHES_BETWEEN_READS = 5
_PAUSE_PER_SECOND_SPENT = 20
"""This keeps slow results, such as those of a metric that keeps its rows, to 5% of the time."""


def with_bar(
    batches: Iterable[T], read: Callable[[], str], options: Mapping[str, object]
) -> Iterator[T]:
    """Iterate over `batches` under a tqdm bar, which now and then shows what `read` returns."""
    tqdm = require("tqdm.auto", "progress", "A progress bar").tqdm
    defaults = {"total": operator.length_hint(batches) or None, "unit": "batch"}
    return _advancing(batches, read, lambda: tqdm(**{**defaults, **options}))


def _advancing(
    batches: Iterable[T], read: Callable[[], str], new_bar: Callable[[], Any]
) -> Iterator[T]:
    with new_bar() as bar:
        next_count, next_time = 1, monotonic()
        for count, batch in enumerate(batches, 1):
            yield batch
            bar.update()
            if count >= next_count and (start := monotonic()) >= next_time:
                _show(bar, read)
                end = monotonic()
                pause = max(_SECONDS_BETWEEN_READS, _PAUSE_PER_SECOND_SPENT * (end - start))
                next_count, next_time = count + _BATCHES_BETWEEN_READS, end + pause
        _show(bar, read)


def _show(bar: Any, read: Callable[[], str]) -> None:
    if bar.disable:
        return
    try:
        text = read()
    except InputError:
        raise  # It reports a batch that was left out, and does so only once.
    except Exception as error:
        # A user's function may be undefined on the first batches, which must not stop training.
        text = f"no result yet ({type(error).__name__})"
    bar.set_postfix_str(text)
