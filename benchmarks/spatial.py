"""Spatial queries. Each timing includes building the structure that is queried."""

from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as

CASES = {
    "neighbour sum": "neighbours.time_step",
    "neighbour sum, as a while loop": "neighbours.time_while_step",
    "neighbour sum and its gradient": "neighbours.time_gradient",
}


def section(settings: Settings) -> list[Table]:
    columns = {
        peer.title: {row: run_as(peer, target, settings) or Cell() for row, target in CASES.items()}
        for peer in settings.kernel_peers
    }
    return [Table("Spatial queries, with the build", "ms", columns)]
