"""One step of a particle method: build a hash grid, then sum a weight over each point's neighbours.

The points are random, in a cube, and each has about 30 neighbours.
"""

from typing import Any

import numpy as np

from benchmarks.library import wp
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell
from benchmarks.settings import Settings
from benchmarks.timing import measure

POINTS = 200_000  # at scale 1
POINTS_IN_A_CELL = 7.0
RADIUS = 1.0
CHECKED_POINTS = 64
TOLERANCE = 1e-4

Floats = wp.array(dtype=float)
Vectors = wp.array(dtype=wp.vec3)


@wp.func
def weight(offset: wp.vec3, radius: float):
    gap = wp.max(radius * radius - wp.dot(offset, offset), 0.0)
    return gap * gap * gap


@wp.kernel
def sum_with_for(grid: wp.uint64, x: Vectors, radius: float, density: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    center = x[i]
    total = float(0.0)
    for j in wp.hash_grid_query(grid, center, radius):
        total += weight(x[j] - center, radius)
    density[i] = total


@wp.kernel
def sum_with_while(grid: wp.uint64, x: Vectors, radius: float, density: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    center = x[i]
    total = float(0.0)
    query = wp.hash_grid_query(grid, center, radius)
    j = int(0)
    while wp.hash_grid_query_next(query, j):
        total += weight(x[j] - center, radius)
    density[i] = total


class Step:
    def __init__(self, scale: float, kernel: Any) -> None:
        count = round(POINTS * scale)
        side = (count / POINTS_IN_A_CELL) ** (1 / 3) * RADIUS
        dim = 2 ** int(np.ceil(np.log2(side / RADIUS + 2)))
        self.points = np.random.default_rng(1).uniform(0, side, (count, 3)).astype(np.float32)
        self.kernel = kernel
        self.grid = wp.HashGrid(dim, dim, dim)
        self.x = wp.array(self.points, dtype=wp.vec3, requires_grad=True)
        self.density = wp.zeros(count, dtype=float, requires_grad=True)

    def reset(self) -> None:
        self.density.zero_()
        self.density.grad.fill_(1.0)
        self.x.grad.zero_()
        wp.synchronize_device()

    def launch(self) -> None:
        self.grid.build(self.x, RADIUS)
        wp.launch(self.kernel, len(self.points), [self.grid.id, self.x, RADIUS, self.density])

    def run(self) -> None:
        self.launch()
        wp.synchronize_device()

    def differentiate(self) -> None:
        with wp.Tape() as tape:
            self.launch()
        tape.backward()
        wp.synchronize_device()

    def expected(self) -> tuple[Array, Array]:
        """By brute force, the first points' densities, and the gradient of the sum of them all."""
        densities, gradients = [], []
        for center in self.points[:CHECKED_POINTS]:
            near = self.points[np.abs(self.points[:, 0] - center[0]) < RADIUS]
            offsets = near.astype(np.float64) - center
            gaps = np.maximum(RADIUS**2 - (offsets**2).sum(axis=1), 0)
            densities.append((gaps**3).sum())
            gradients.append(12 * gaps**2 @ offsets)
        return np.array(densities), np.array(gradients)


def time_step(settings: Settings, kernel: Any = sum_with_for) -> Cell:
    with wp.ScopedDevice(settings.device):
        step = Step(settings.scale, kernel)
        figure = measure(step.run, step.reset, settings.seconds)
        found = step.density.numpy()[:CHECKED_POINTS]
    return Cell(figure, relative_error(found, step.expected()[0]) <= TOLERANCE)


def time_while_step(settings: Settings) -> Cell:
    return time_step(settings, sum_with_while)


def time_gradient(settings: Settings) -> Cell:
    with wp.ScopedDevice(settings.device):
        step = Step(settings.scale, sum_with_for)
        figure = measure(step.differentiate, step.reset, settings.seconds)
        found = step.x.grad.numpy()[:CHECKED_POINTS]
    return Cell(figure, relative_error(found, step.expected()[1]) <= TOLERANCE)
