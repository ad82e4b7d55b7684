"""Checked timings as Markdown tables."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.timing import Timing

UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}


@dataclass
class Cell:
    """One figure. Without a timing, the run failed."""

    timing: Timing | None = None
    is_right: bool = False

    def text(self, unit: str) -> str:
        if self.timing is None:
            return "failed"
        figure = f"{rounded(self.timing.median / UNITS[unit])} ±{self.timing.spread:.0%}"
        return figure if self.is_right else f"**wrong** ({figure})"


Column = dict[str, Cell]  # by row


def rounded(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def speedups(ours: Column, theirs: Column) -> dict[str, float]:
    """Their time over ours, for the rows in which both are right."""
    ratios = {}
    for row, cell in ours.items():
        other = theirs.get(row, Cell())
        if cell.timing and other.timing and cell.is_right and other.is_right:
            ratios[row] = other.timing.median / cell.timing.median
    return ratios


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows]) + "\n"


def comparison(unit: str, columns: dict[str, Column], with_mean: bool = False) -> str:
    """The first column is ours. Each other cell also gives its time as a multiple of ours."""
    ours, *others = columns.values()
    ratios = [speedups(ours, theirs) for theirs in others]
    lines = []
    for row, cell in ours.items():
        line = [row, cell.text(unit)]
        for theirs, ratio in zip(others, ratios, strict=True):
            multiple = f" ({rounded(ratio[row])}x)" if row in ratio else ""
            line.append(theirs[row].text(unit) + multiple if row in theirs else "")
        lines.append(line)
    if with_mean and others:
        lines.append(["**geometric mean**", "", *(mean_of(ratio) for ratio in ratios)])
    return markdown([unit, *columns], lines)


def mean_of(ratios: dict[str, float]) -> str:
    if not ratios:
        return ""
    return f"**{rounded(statistics.geometric_mean(ratios.values()))}x** over {len(ratios)}"
