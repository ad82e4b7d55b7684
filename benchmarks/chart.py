"""The workloads' table as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.report import Table, speedups

MARKERS = "osD^vP"
PANEL_INCHES = 5.5


def draw(tables: dict[str, Table], path: Path) -> None:
    """One panel for each title. A peer has no mark where its result was wrong."""
    figure = Figure(figsize=(1.5 + PANEL_INCHES * len(tables), 6.5), layout="constrained")
    panels = figure.subplots(1, len(tables), squeeze=False, sharey=True)[0]
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        (_, ours), *others = table.columns.items()
        rows = list(ours)
        for (name, theirs), marker in zip(others, MARKERS, strict=False):
            ratios = speedups(ours, theirs)
            axes.scatter(ratios.values(), [*map(rows.index, ratios)], marker=marker, label=name)
        axes.axvline(1, color="black", label="adjit")
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set(title=title, xlabel="time as a multiple of adjit's (left of the line is faster)")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
