"""A long nonlinear simulation and its gradient, with and without a memory budget.

At scale 1 or more it takes 2,000 steps of 512 x 512 floats, whose history is 2 GiB, in 64 MiB.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.library import wp
from benchmarks.peers import ADJIT
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure

STEPS = 2000
SIDE = 512
FIELDS_IN_BUDGET = 64
REPEATS = 3
DIFFUSION = 0.2
REACTION = 0.002

Field = wp.array2d[float]


@wp.kernel
def step(u: Field, out: Field):
    """The Allen-Cahn equation with fixed edges."""
    i, j = wp.tid()
    here = u[i, j]
    change = 0.0
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
        change = DIFFUSION * (around - 4.0 * here) + REACTION * here * (1.0 - here * here)
    out[i, j] = here + change


@wp.kernel
def add_squares(u: Field, loss: wp.array[float]):
    i, j = wp.tid()
    loss[0] += u[i, j] * u[i, j]


def with_two_buffers(start: Any, steps: int) -> Any:
    u, other = wp.clone(start), wp.empty_like(start)
    for _ in range(steps):
        wp.launch(step, u.shape, [u, other])
        u, other = other, u
    return u


def with_fresh_arrays(u: Any, steps: int) -> Any:
    for _ in range(steps):
        out = wp.empty_like(u, requires_grad=False)
        wp.launch(step, u.shape, [u, out])
        u = out
    return u


LOOPS: dict[str, Callable[[Any, int], Any]] = {
    "two buffers": with_two_buffers,
    "a new array for each step": with_fresh_arrays,
}


def differentiate(loop: str, first: Any, steps: int, budget: int | None) -> tuple[float, int, Any]:
    """The seconds from recording to the gradient, the tape's peak, and the gradient."""
    start = wp.array(first, requires_grad=True)
    loss = wp.zeros(1, requires_grad=True)
    wp.synchronize_device()
    began = time.perf_counter()
    with wp.Tape(memory_budget=budget) as tape:
        wp.launch(add_squares, start.shape, [LOOPS[loop](start, steps), loss])
    tape.backward(loss)
    wp.synchronize_device()
    return time.perf_counter() - began, tape.peak_bytes, start.grad.numpy()


def compare(settings: Settings, loop: str) -> list[tuple[Cell, Cell]]:
    """The time and the peak without a budget, and then with one. The two take turns."""
    wp.set_device(settings.device)
    side = max(8, round(SIDE * min(settings.scale, 1) ** 0.5))
    first = np.random.default_rng(0).uniform(-1, 1, (side, side)).astype(np.float32)
    budgets = [None, FIELDS_IN_BUDGET * first.nbytes]
    for budget in budgets:
        differentiate(loop, first, 2 * FIELDS_IN_BUDGET, budget)  # compiles
    rounds = [
        [differentiate(loop, first, STEPS, budget) for budget in budgets]
        for _ in range(min(REPEATS, settings.processes))
    ]

    expected = rounds[0][0][2]
    cells = []
    for budget, runs in zip(budgets, zip(*rounds, strict=True), strict=True):
        seconds, peaks, gradients = zip(*runs, strict=True)
        error = max(np.abs(found - expected).max() for found in gradients) / np.abs(expected).max()
        is_right = bool(error < 1e-3 and max(peaks) <= (budget or np.inf))
        cells.append((Cell(Figure.of([*seconds]), is_right), Cell(Figure.of([*peaks]), is_right)))
    return cells


def section(settings: Settings) -> list[Table]:
    titles = [ADJIT.title, f"{ADJIT.title}, with a budget"]
    times: dict[str, Column] = {title: {} for title in titles}
    peaks: dict[str, Column] = {title: {} for title in titles}
    for loop in LOOPS:
        cells = run_as(ADJIT, "checkpointing.compare", settings, loop) or [(Cell(), Cell())] * 2
        for title, (seconds, peak) in zip(titles, cells, strict=True):
            times[title][loop], peaks[title][loop] = seconds, peak
    return [
        Table(f"{STEPS:,} steps and their gradient", "ms", times),
        Table("The most that the tape held", "MiB", peaks),
    ]
