"""The libraries under test. Each has a module here whose `Run` follows the protocol below."""

import importlib.metadata
import importlib.util
import shutil
from dataclasses import dataclass, field
from typing import Protocol

from benchmarks.problems import Array, Problem


class Run(Protocol):
    """One workload on one device. Every method waits for the device."""

    def __init__(self, problem: Problem, device: str) -> None: ...

    def reset_forward(self) -> None:
        """Zero the output."""

    def forward(self) -> None: ...

    def reset_backward(self) -> None:
        """Zero the inputs' gradients, and seed the output's."""

    def backward(self) -> None: ...

    def output(self) -> Array: ...

    def gradients(self) -> list[Array]: ...


@dataclass(frozen=True)
class Peer:
    key: str  # on the command line
    title: str
    module: str
    devices: tuple[str, ...] = ("cpu", "cuda")
    package: str = ""  # the Python package that it needs
    distribution: str = ""  # and the name under which pip knows that
    program: str = ""  # the compiler that it needs
    environment: dict[str, str] = field(default_factory=dict)

    def is_installed(self) -> bool:
        if self.program:
            return shutil.which(self.program) is not None
        return importlib.util.find_spec(self.package) is not None

    def version(self) -> str:
        return importlib.metadata.version(self.distribution) if self.distribution else ""


ADJIT = Peer("adjit", "adjit", "kernel_api", package="adjit")
WARP = Peer(
    "warp",
    "Warp",
    "kernel_api",
    package="warp",
    distribution="warp-lang",
    environment={"BENCHMARK_LIBRARY": "warp"},
)
PEERS = [
    ADJIT,
    Peer(
        "one-thread",
        "adjit, 1 thread",
        "kernel_api",
        devices=("cpu",),
        package="adjit",
        environment={"ADJIT_NUM_THREADS": "1"},
    ),
    WARP,
    Peer(
        "jax",
        "JAX",
        "with_jax",
        package="jax",
        distribution="jax",
        environment={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    ),
    Peer("taichi", "Taichi", "with_taichi", ("cpu",), package="taichi", distribution="taichi"),
    Peer("drjit", "Dr.Jit", "with_drjit", ("cpu",), package="drjit", distribution="drjit"),
    Peer("by-hand", "C by hand", "by_hand", ("cpu",), program="gcc"),
    Peer("by-hand", "CUDA by hand", "by_hand", ("cuda",), program="nvcc"),
]
