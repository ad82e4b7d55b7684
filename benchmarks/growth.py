"""What ten times the work costs adjit, in time and in the host's memory.

Each figure comes from a new process with a warm cache, so no compiler's share is in it.
"""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.library import wp
from benchmarks.peers import ADJIT
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure

GROWTH = 10
KIBIBYTE = 1024
NUDGE = 2.0**-10
SMALL_LAUNCH = 64


def slope_through(statements: int, launches: int, elements: int) -> float:
    """Differentiate `launches` launches of a kernel that takes `statements` steps."""
    steps = f"v -= {NUDGE} * v * v\n" * statements
    source = f"kernel steps(x: f32[], y: f32[]) {{ var v = x[tid()]\n{steps} y[tid()] += v }}"
    kernel = wp.Module("growth", source).get_kernel("steps")
    x = wp.ones(elements, dtype=float, requires_grad=True)
    y = wp.zeros(elements, dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        for _ in range(launches):
            wp.launch(kernel, elements, [x, y])
    y.grad.fill_(1.0)
    tape.backward()
    return float(x.grad[elements - 1 :].numpy()[0]) / launches


def reference_slope(statements: int) -> float:
    value, slope = 1.0, 1.0
    for _ in range(statements):
        slope *= 1 - 2 * NUDGE * value
        value -= NUDGE * value * value
    return slope


# Each row's size at scale 1, and the arguments of slope_through() for a size.
ROWS: dict[str, tuple[int, Callable[[int], tuple[int, int, int]]]] = {
    "elements": (1 << 23, lambda size: (1, 1, size)),
    "launches on a tape": (10_000, lambda size: (1, size, SMALL_LAUNCH)),
    "statements in a kernel": (300, lambda size: (size, 1, SMALL_LAUNCH)),
}


def memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * KIBIBYTE


def cost_of(device: str, arguments: tuple[int, int, int]) -> tuple[float, int, bool]:
    """Seconds, the rise of the peak memory, and whether the gradient was right."""
    with wp.ScopedDevice(device):
        slope_through(1, 1, SMALL_LAUNCH)  # pays for what happens once in a process
        resident = memory("VmRSS")
        start = time.perf_counter()
        slope = slope_through(*arguments)
        seconds = time.perf_counter() - start
    is_right = bool(np.isclose(slope, reference_slope(arguments[0]), rtol=1e-2))
    return seconds, max(memory("VmHWM") - resident, KIBIBYTE), is_right


def cells_for(settings: Settings, arguments: tuple[int, int, int]) -> tuple[Cell, Cell]:
    runs: list[Any] = [
        run_as(ADJIT, "growth.cost_of", settings.device, arguments)
        for _ in range(1 + settings.processes)  # the first fills the cache
    ]
    if None in runs:
        return Cell(), Cell()
    seconds, peaks, rights = zip(*runs[1:], strict=True)
    return Cell(Figure.of(list(seconds)), all(rights)), Cell(Figure.of(list(peaks)), all(rights))


def section(settings: Settings) -> list[Table]:
    titles = {1: ADJIT.title, GROWTH: f"{ADJIT.title}, {GROWTH} times as many"}
    times: dict[str, Column] = {title: {} for title in titles.values()}
    peaks: dict[str, Column] = {title: {} for title in titles.values()}
    for name, (full_size, arguments) in ROWS.items():
        size = max(1, round(full_size * min(settings.scale, 1)))
        row = f"{size:,} {name}"
        for factor, title in titles.items():
            times[title][row], peaks[title][row] = cells_for(settings, arguments(factor * size))
    return [Table("Growth in time", "ms", times), Table("Growth in host memory", "MiB", peaks)]
