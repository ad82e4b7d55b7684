"""What large kernels and their adjoints cost to compile, and backward costs beside forward.

Each row runs in a new process with empty caches. Compiling is CPU time, the compilers' included.
"""

import resource
import tempfile
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.growth import GROWTH, KIBIBYTE, memory
from benchmarks.peers import ADJIT, Peer
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.start_up import CACHE_VARIABLES
from benchmarks.timing import Figure, measure

THREADS = 256
GPU_THREADS = 16384
LEAST_THREADS = 8
TOLERANCE = 5e-3

# Each row's function in large_kernels, and its size.
ROWS = {
    "32 calls of a function with an inverse": ("calls", 32),
    "the same as a loop": ("calls_in_a_loop", 32),
    "Cholesky, 16 x 16": ("cholesky", 16),
    "Cholesky, 17 x 17": ("cholesky", 17),
    "Cholesky, 32 x 32": ("cholesky", 32),
    "Cholesky, 64 x 64": ("cholesky", 64),
    "Cholesky, 64 x 64 known at run time": ("cholesky_at_run_time", 64),
    "an arm of 7 links": ("arm", 7),
    "an arm of 17 links": ("arm", 17),
    "an arm of 32 links": ("arm", 32),
    "a 64 x 64 matrix times a vector": ("layer", 64),
    "particles to a grid, with an SVD": ("particles", 8),
    "eight nested sums of 3 terms": ("nested_sums", 3),
    "10,000 writes to 1,024 cells": ("delay_line", 10_000),
}
VERIFIED_ROWS = ("32 calls of a function with an inverse", "particles to a grid, with an SVD")

# Compiling does not shrink with the scale, so a very small one runs only these.
LEAST_FULL_SCALE = 0.01
TRIAL_ROWS = ("Cholesky, 17 x 17", "an arm of 17 links", "eight nested sums of 3 terms")

# Each row's function, its size, and the size with ten times as many.
GROWING_ROWS = {
    "32 calls": ("calls", 32, 320),
    "1,600 matrix entries": ("layer", 40, 126),
    "10,000 trips": ("delay_line", 10_000, 100_000),
}


@dataclass
class Costs:
    compiling: Cell
    forward: Cell
    backward: Cell
    peak: Cell


def cpu_seconds() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def gradient_is_right(case: Any, gradient: np.ndarray) -> bool:
    """Along the signs of the gradient, so that no entry's error can hide behind another's."""
    point = case.inputs[0]
    direction = np.where(gradient < 0, -1.0, 1.0) * np.random.default_rng(1).random(point.shape)
    change = case.reference(point + 1e-6 * direction) - case.reference(point - 1e-6 * direction)
    return bool(np.isclose((gradient * direction).sum(), change.sum() / 2e-6, rtol=TOLERANCE))


def costs_of(name: str, size: int, settings: Settings) -> Costs:
    from benchmarks import large_kernels
    from benchmarks.library import wp

    wp.set_device(settings.device)
    full = THREADS if settings.device == "cpu" else GPU_THREADS
    threads = max(LEAST_THREADS, round(full * min(settings.scale, 1)))
    case = getattr(large_kernels, name)(size, threads)
    dtypes = iter(case.dtypes)
    inputs = [
        wp.array(np.ascontiguousarray(x), dtype=next(dtypes), requires_grad=True)
        if isinstance(x, np.ndarray)
        else x
        for x in case.inputs
    ]
    out = wp.zeros(threads, dtype=float, requires_grad=True)

    def forward() -> None:
        wp.launch(case.kernel, threads, [*inputs, out])
        wp.synchronize()

    def seed() -> None:
        tape.zero()
        out.grad.fill_(1.0)
        wp.synchronize()

    def backward() -> None:
        tape.backward()
        wp.synchronize()

    resident, start = memory("VmRSS"), cpu_seconds()
    with wp.Tape() as tape:
        forward()
    seed()
    backward()
    compiling = cpu_seconds() - start
    peak = max(memory("VmHWM") - resident, KIBIBYTE)

    values_agree = np.allclose(out.numpy(), case.reference(case.inputs[0]), TOLERANCE, 1e-4)
    slopes_agree = gradient_is_right(case, inputs[0].grad.numpy())
    backward_time = measure(backward, seed, settings.seconds)
    return Costs(
        Cell(Figure(compiling, 0), values_agree),
        Cell(measure(forward, lambda: None, settings.seconds), values_agree),
        Cell(backward_time, slopes_agree),
        Cell(Figure(peak, 0), values_agree),
    )


def run_cold(peer: Peer, name: str, size: int, settings: Settings, **environment: str) -> Costs:
    with tempfile.TemporaryDirectory() as folder:
        environment |= {variable: f"{folder}/{variable}" for variable in CACHE_VARIABLES}
        costs = run_as(peer, "large.costs_of", name, size, settings, **environment)
    return costs or Costs(Cell(), Cell(), Cell(), Cell())


def column(costs: dict[str, Costs], field: str) -> Column:
    return {row: getattr(each, field) for row, each in costs.items()}


def growth_tables(settings: Settings) -> list[Table]:
    titles = (ADJIT.title, f"{ADJIT.title}, {GROWTH} times as many")
    costs = {
        title: {
            row: run_cold(ADJIT, name, sizes[which], settings)
            for row, (name, *sizes) in GROWING_ROWS.items()
        }
        for which, title in enumerate(titles)
    }
    tables = {
        "compiling": ("Growth in compile time", "s"),
        "forward": ("Growth in a launch's time", "ms"),
        "backward": ("Growth in backward's time", "ms"),
        "peak": ("Growth in the memory of a first gradient", "MiB"),
    }
    return [
        Table(heading, unit, {title: column(rows, field) for title, rows in costs.items()})
        for field, (heading, unit) in tables.items()
    ]


def section(settings: Settings) -> list[Table]:
    is_trial = settings.scale < LEAST_FULL_SCALE
    rows = {row: ROWS[row] for row in (TRIAL_ROWS if is_trial else ROWS)}
    costs = {
        peer.title: {row: run_cold(peer, *how, settings) for row, how in rows.items()}
        for peer in settings.kernel_peers
    }
    compiling = {title: column(each, "compiling") for title, each in costs.items()}
    verified = {
        row: run_cold(ADJIT, *ROWS[row], settings, ADJIT_OPTIONS="verify_fp=true")
        for row in VERIFIED_ROWS
        if row in rows
    }
    compiling[f"{ADJIT.title}, verify_fp"] = column(verified, "compiling")
    running = {
        f"{title}, {field}": column(each, field)
        for title, each in costs.items()
        for field in ("forward", "backward")
    }
    return [
        Table("Compiling a large kernel and its adjoint", "s", compiling),
        Table("Backward beside forward", "ms", running),
        *([] if is_trial else growth_tables(settings)),
    ]
