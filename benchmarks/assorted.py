"""Kernels of other shapes than the eight workloads, forward and backward."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from benchmarks import assorted_kernels
from benchmarks.assorted_problems import ELEMENTS, MAKERS, Case
from benchmarks.peers.kernel_api import Run
from benchmarks.problems import Array, Problem, Random
from benchmarks.references import relative_error
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import measure
from benchmarks.workloads import TOLERANCE

STEP = 1e-6


@dataclass
class Solved:
    problem: Problem
    value: Array
    directions: list[Array]  # a random one for each differentiated input
    slopes: list[float]  # of the seeded value along each, by central differences


def solve(maker: Callable[[Random, int], Case], scale: float) -> Solved:
    rng = np.random.default_rng(0)
    problem, reference = maker(rng, int(scale * ELEMENTS))
    exact = {name: problem.inputs[name].astype(np.float64) for name in problem.differentiated}
    inputs = problem.inputs | exact
    solved = Solved(problem, reference(**inputs), [], [])
    for name, values in exact.items():
        direction = rng.normal(size=values.shape)
        above = reference(**inputs | {name: values + STEP * direction})
        below = reference(**inputs | {name: values - STEP * direction})
        solved.directions.append(direction)
        solved.slopes.append(float(np.sum((above - below) * problem.seed)) / (2 * STEP))
    return solved


def has_right_slopes(gradients: list[Array], solved: Solved) -> bool:
    """Along a random direction, a gradient and its error each give about their own length."""
    return all(
        abs(np.sum(gradient * direction) - slope) <= TOLERANCE * np.linalg.norm(gradient)
        for gradient, direction, slope in zip(
            gradients, solved.directions, solved.slopes, strict=True
        )
    )


def time_all(settings: Settings) -> Column:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        cases = list(pool.map(lambda maker: solve(maker, settings.scale), MAKERS))
    column = {}
    for solved in cases:
        name = solved.problem.name
        run = Run(solved.problem, settings.device, assorted_kernels)
        figure = measure(run.forward, run.reset_forward, settings.seconds)
        error = relative_error(run.output(), solved.value)
        column[f"{name}, forward"] = Cell(figure, error <= TOLERANCE)
        figure = measure(run.backward, run.reset_backward, settings.seconds)
        column[f"{name}, backward"] = Cell(figure, has_right_slopes(run.gradients(), solved))
    return column


def section(settings: Settings) -> list[Table]:
    columns = {
        peer.title: run_as(peer, "assorted.time_all", settings) or {"divergent, forward": Cell()}
        for peer in settings.kernel_peers
    }
    return [Table("Assorted kernels", "ms", columns, with_mean=True)]
