"""The leads that we aim for, and how a run stands against them."""

import statistics
from typing import NamedTuple

from benchmarks.timing import header, row


class Target(NamedTuple):
    """One of our routes against the fastest of some peers, with the lead that we aim for."""

    name: str
    route: str
    peers: list[str]
    mean: float | None = None
    worst: float | None = None

    def lead(self, times):
        found = [times[peer] for peer in self.peers if peer in times]
        return min(found) / times[self.route] if found else None

    def cell(self, times):
        return "" if (lead := self.lead(times)) is None else f"{lead:.1f}x"


def against(figure, aim):
    if aim is None:
        return f"{figure:.2f}x", ""
    return f"{figure:.2f}x", f"{aim}x, {'met' if figure >= aim else 'MISSED'}"


def summarize(targets, timings):
    print()
    header("Lead", "Geometric mean", "Aim", "Worst", "Aim", "Below 1x", "Worst cases")
    for target in targets:
        leads = sorted((x, case) for case, times in timings.items() if (x := target.lead(times)))
        if leads:
            row(
                target.name,
                *against(statistics.geometric_mean(x for x, _ in leads), target.mean),
                *against(leads[0][0], target.worst),
                f"{sum(x < 1 for x, _ in leads)} of {len(leads)}",
                "; ".join(f"{case} ({x:.2f}x)" for x, case in leads[:3]),
            )
