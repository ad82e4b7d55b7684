"""Two whole programs."""

from benchmarks import cloth
from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as


def section(settings: Settings) -> list[Table]:
    expected = cloth.reference_gradient(cloth.side_at(settings.scale))
    columns = {}
    for peer in settings.kernel_peers:
        gradient = run_as(peer, "cloth.time_gradient", settings, expected)
        picture = run_as(peer, "splat.time_forward", settings)
        columns[peer.title] = {
            f"cloth, {cloth.STEPS} steps and their gradient": gradient or Cell(),
            "splats, forward": picture or Cell(),
        }
    return [Table("Whole programs", "ms", columns)]
