"""The wait for a first gradient in a new process, with empty caches and with warm ones."""

import compileall
import importlib.util
import tempfile
from typing import Any

from benchmarks.peers import ADJIT, Peer
from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure

# The last is the CUDA driver's own cache.
CACHE_VARIABLES = ("ADJIT_CACHE_DIR", "WARP_CACHE_PATH", "CUDA_CACHE_PATH")
COLD = "import and first gradient, empty caches"
WARM = "import and first gradient, warm caches"


def cold_then_warm(peer: Peer, target: str, device: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        caches = {variable: f"{folder}/{variable}" for variable in CACHE_VARIABLES}
        return [run_as(peer, target, device, **caches) for _ in ("cold", "warm")]


def runs_of(peer: Peer, target: str, settings: Settings) -> list[tuple[Any, ...]]:
    """All the cold runs, then all the warm ones."""
    pairs = [cold_then_warm(peer, target, settings.device) for _ in range(settings.processes)]
    return list(zip(*pairs, strict=True))


def compile_bytecode(package: str) -> None:
    """pip does this for what it installs, but a checkout may have none, and would import slowly."""
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or []:
        compileall.compile_dir(folder, quiet=2)


def cell_of(runs: tuple[Any, ...], stage: str) -> Cell:
    if None in runs:
        return Cell()
    figure = Figure.of([stages[stage] for stages, _ in runs])
    return Cell(figure, all(is_right for _, is_right in runs))


def section(settings: Settings) -> list[Table]:
    compile_bytecode("benchmarks")
    columns = {}
    for peer in settings.kernel_peers:
        compile_bytecode(peer.package)
        cold, warm = runs_of(peer, "first_gradient.time_first_gradients", settings)
        columns[peer.title] = {
            COLD: cell_of(cold, "whole"),
            "the same without the import": cell_of(cold, "first"),
            "a second kernel and its gradient": cell_of(cold, "second"),
            WARM: cell_of(warm, "whole"),
        }
    if settings.device != "cpu":
        cold, warm = runs_of(ADJIT, "driver_start.time_driver_start", settings)
        columns["the driver alone"] = {COLD: cell_of(cold, "whole"), WARM: cell_of(warm, "whole")}
    return [Table("Start-up", "ms", columns)]
