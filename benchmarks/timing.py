"""Timing contenders side by side, and printing the outcome."""

import itertools
import math
import statistics
import time


def seconds(run, calls):
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


def race(contenders, rounds=15, seconds_per_round=0.02, pause=0.012, most_seconds=math.inf):
    """The median time per call of each `run(calls)`, which must finish any deferred work.

    After three rounds, a contender that has used `most_seconds` sits out the rest.
    """
    calls = {}
    for name, run in contenders.items():
        run(2)  # Compiles, and fills caches.
        calls[name] = max(1, int(seconds_per_round / seconds(run, 2)))
    times = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            if len(times[name]) >= 3 and sum(times[name]) * calls[name] > most_seconds:
                continue
            time.sleep(pause)  # Lets the last contender's threads stop spinning.
            times[name].append(seconds(run, calls[name]))
    return {name: statistics.median(found) for name, found in times.items()}


def repeating(function, batches, finish=lambda: None):
    """A contender that calls `function` on each of the batches in turn."""
    endless = itertools.cycle(batches)

    def run(calls):
        for batch in itertools.islice(endless, calls):
            function(*batch)
        finish()

    return run


def duration(time):
    if time is None:
        return ""
    value, unit = (time * 1e6, "µs") if time < 1e-3 else (time * 1e3, "ms")
    return f"{value:.1f} {unit}" if value < 100 else f"{value:.0f} {unit}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    row("---", *["---:"] * (len(cells) - 1))
