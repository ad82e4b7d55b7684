"""What every section of the benchmark is given."""

import sys
from dataclasses import dataclass
from typing import Any

from benchmarks import worker
from benchmarks.peers import Peer


@dataclass
class Settings:
    device: str
    scale: float
    seconds: float  # for each timing
    processes: int  # for each figure that needs a new process
    workloads: list[str]
    peers: list[Peer]  # adjit first

    @property
    def kernel_peers(self) -> list[Peer]:
        """Those that run our kernels' own source, at their default settings."""
        return [peer for peer in self.peers if peer.key in ("adjit", "warp")]


def run_as(peer: Peer, target: str, *arguments: Any, **environment: str) -> Any:
    """Call `target` in a process set up for the peer. A failure is shown, and gives None."""
    print(f"running {target} for {peer.title}", file=sys.stderr, flush=True)
    try:
        return worker.call(target, arguments, {**peer.environment, **environment})
    except worker.WorkerError as error:
        print(error, file=sys.stderr)
        return None
