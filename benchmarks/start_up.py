"""The wait for a first gradient in a new process, with empty caches and with warm ones."""

import tempfile
from typing import Any

from benchmarks.peers import Peer
from benchmarks.report import Cell, Column
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Timing

# The last is the CUDA driver's own cache.
CACHE_VARIABLES = ("ADJIT_CACHE_DIR", "WARP_CACHE_PATH", "CUDA_CACHE_PATH")


def cold_then_warm(peer: Peer, device: str) -> list[Any]:
    with tempfile.TemporaryDirectory() as folder:
        caches = {variable: f"{folder}/{variable}" for variable in CACHE_VARIABLES}
        target = "first_gradient.time_first_gradients"
        return [run_as(peer, target, device, **caches) for _ in ("cold", "warm")]


def cell_of(runs: tuple[Any, ...], stage: str) -> Cell:
    if None in runs:
        return Cell()
    timing = Timing.of([stages[stage] for stages, _ in runs])
    return Cell(timing, all(is_right for _, is_right in runs))


def section(settings: Settings) -> dict[str, Column]:
    columns = {}
    for peer in settings.kernel_peers:
        pairs = [cold_then_warm(peer, settings.device) for _ in range(settings.processes)]
        cold, warm = zip(*pairs, strict=True)
        columns[peer.title] = {
            "import and first gradient, empty caches": cell_of(cold, "whole"),
            "the same without the import": cell_of(cold, "first"),
            "a second kernel and its gradient": cell_of(cold, "second"),
            "import and first gradient, warm caches": cell_of(warm, "whole"),
        }
    return columns
