"""The cost of one small launch, from the mean of many in a row."""

import ctypes
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks import native
from benchmarks.library import wp
from benchmarks.peers import ADJIT
from benchmarks.report import Cell, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure, measure

FOLDER = Path(__file__).parent
LAUNCHES = 2000
FROM_PYTHON = "one launch from Python"
FROM_C = "one launch from C"


@wp.kernel
def count(total: wp.array(dtype=int), step: int):
    total[wp.tid()] += step


def time_batches(launch_many: Callable[[int], int], seconds: float) -> Cell:
    """`launch_many` waits for the device, and returns how many launches have run in all."""
    totals: list[int] = []
    batch = measure(lambda: totals.append(launch_many(LAUNCHES)), lambda: None, seconds)
    is_right = totals == [LAUNCHES * (i + 1) for i in range(len(totals))]
    return Cell(Figure(batch.median / LAUNCHES, batch.spread), is_right)


def time_from_python(settings: Settings) -> Cell:
    device = wp.get_device(settings.device)
    total = wp.zeros(1, dtype=int, device=device)

    def launch_many(launches: int) -> int:
        for _ in range(launches):
            wp.launch(count, dim=1, inputs=[total, 1], device=device)
        return int(total.numpy()[0])

    return time_batches(launch_many, settings.seconds)


def time_native(library: ctypes.CDLL, settings: Settings) -> Cell:
    library.prepare.restype = ctypes.c_bool
    if not library.prepare(settings.device.encode()):
        raise RuntimeError(f"cannot prepare a launch on {settings.device}")
    return time_batches(library.launch_many, settings.seconds)


def time_from_c(settings: Settings) -> Cell:
    ctypes.CDLL("libadjit.so.0", ctypes.RTLD_GLOBAL)  # finds the copy that the package loaded
    include = f"-I{FOLDER.parent / 'include'}"
    return time_native(native.build("cc", "-O2", "-fPIC", include, FOLDER / "launch.c"), settings)


def time_bare_cuda(settings: Settings) -> Cell:
    flags = ["-O2", "-arch=native", "-Xcompiler=-fPIC"]
    return time_native(native.build("nvcc", *flags, FOLDER / "launch.cu", "-lcuda"), settings)


def section(settings: Settings) -> list[Table]:
    columns = {
        peer.title: {FROM_PYTHON: run_as(peer, "launch.time_from_python", settings) or Cell()}
        for peer in settings.kernel_peers
    }
    columns[ADJIT.title][FROM_C] = run_as(ADJIT, "launch.time_from_c", settings) or Cell()
    if settings.device != "cpu" and shutil.which("nvcc"):
        bare = run_as(ADJIT, "launch.time_bare_cuda", settings)
        columns["cuLaunchKernel"] = {FROM_C: bare or Cell()}
    return [Table("Launch cost", "µs", columns)]
