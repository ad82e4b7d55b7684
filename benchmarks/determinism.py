"""What the option `deterministic` costs, on the workloads and the assorted kernels."""

from dataclasses import replace

from benchmarks import assorted, workloads
from benchmarks.peers import ADJIT
from benchmarks.report import Column, Table
from benchmarks.settings import Settings

DETERMINISTIC = replace(
    ADJIT, title="adjit, deterministic", environment={"ADJIT_OPTIONS": "deterministic=1"}
)


def section(settings: Settings) -> list[Table]:
    both = replace(settings, peers=[ADJIT, DETERMINISTIC])
    columns: dict[str, Column] = {peer.title: {} for peer in both.peers}
    for table in (*workloads.section(both), *assorted.section(both)):
        for title, column in table.columns.items():
            columns[title] |= column
    return [Table("Deterministic sums", "ms", columns, with_mean=True)]
