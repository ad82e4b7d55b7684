"""Spatial queries. A timing includes building what is queried, unless its row says otherwise."""

from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as

CASES = {
    "neighbour sum": "neighbours.time_step",
    "neighbour sum, as a while loop": "neighbours.time_while_step",
    "neighbour sum and its gradient": "neighbours.time_gradient",
    "mesh ray cast": "ray_cast.time_step",
    "mesh ray cast, scattered rays": "ray_cast.time_scattered_step",
    "mesh ray cast, without the build": "ray_cast.time_cast_alone",
}


def section(settings: Settings) -> list[Table]:
    columns = {
        peer.title: {row: run_as(peer, target, settings) or Cell() for row, target in CASES.items()}
        for peer in settings.kernel_peers
    }
    return [Table("Spatial queries, with the build unless noted", "ms", columns)]
