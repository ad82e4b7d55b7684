"""Checked timings as Markdown tables."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.timing import Figure

UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "MiB": 2**20}


@dataclass
class Cell:
    """Without a figure, the run failed."""

    figure: Figure | None = None
    is_right: bool = False

    def text(self, unit: str) -> str:
        if self.figure is None:
            return "failed"
        text = f"{rounded(self.figure.median / UNITS[unit])} ±{self.figure.spread:.0%}"
        return text if self.is_right else f"**wrong** ({text})"


Column = dict[str, Cell]  # by row


@dataclass
class Table:
    heading: str
    unit: str
    columns: dict[str, Column]  # ours first
    with_mean: bool = False


def rounded(value: float) -> str:
    """Three significant digits, with no exponent."""
    decimals = 2 - math.floor(math.log10(value)) if value else 0
    return f"{value:.{max(0, decimals)}f}"


def speedups(ours: Column, theirs: Column) -> dict[str, float]:
    """Their time over ours, for the rows in which both are right."""
    ratios = {}
    for row, cell in ours.items():
        other = theirs.get(row, Cell())
        if cell.figure and other.figure and cell.is_right and other.is_right:
            ratios[row] = other.figure.median / cell.figure.median
    return ratios


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, rule, *rows]) + "\n"


def comparison(table: Table) -> str:
    """Each cell after the first column also gives its figure as a multiple of the first."""
    unit = table.unit
    ours, *others = table.columns.values()
    ratios = [speedups(ours, theirs) for theirs in others]
    lines = []
    for row, cell in ours.items():
        line = [row, cell.text(unit)]
        for theirs, ratio in zip(others, ratios, strict=True):
            multiple = f" ({rounded(ratio[row])}x)" if row in ratio else ""
            line.append(theirs[row].text(unit) + multiple if row in theirs else "")
        lines.append(line)
    if table.with_mean and others:
        lines.append(["**geometric mean**", "", *(mean_of(ratio) for ratio in ratios)])
        lines.append(["median (range)", "", *(spread_of(ratio) for ratio in ratios)])
    return f"### {table.heading}\n\n{markdown([unit, *table.columns], lines)}"


def mean_of(ratios: dict[str, float]) -> str:
    if not ratios:
        return ""
    return f"**{rounded(statistics.geometric_mean(ratios.values()))}x** over {len(ratios)}"


def spread_of(ratios: dict[str, float]) -> str:
    if not ratios:
        return ""
    median, least, most = (rounded(of(ratios.values())) for of in (statistics.median, min, max))
    return f"{median}x ({least} to {most})"
