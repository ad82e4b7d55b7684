"""The gradient of a hanging cloth by its stiffness and damping, through 200 steps."""

from typing import Any

import numpy as np

from benchmarks import problems
from benchmarks.library import wp
from benchmarks.problems import Array
from benchmarks.references import relative_error
from benchmarks.report import Cell
from benchmarks.settings import Settings
from benchmarks.timing import measure

STEPS = 200
DT = 0.005
GRAVITY = 9.8
MATERIAL = np.array([800.0, 4.0])  # stiffness and damping
SIDE = 64  # at scale 1
TOLERANCE = 1e-2  # float32 through 200 steps, against float64 differences

Floats = wp.array(dtype=float)
Vectors = wp.array(dtype=wp.vec3)


@wp.kernel
def pull(x: Vectors, v: Vectors, ends: wp.array2d(dtype=int), material: Floats, force: Vectors):
    a = ends[wp.tid(), 0]
    b = ends[wp.tid(), 1]
    along = wp.normalize(x[b] - x[a])
    stretch = wp.length(x[b] - x[a]) - 1.0
    tension = material[0] * stretch + material[1] * wp.dot(v[b] - v[a], along)
    wp.atomic_add(force, a, tension * along)
    wp.atomic_sub(force, b, tension * along)


@wp.kernel
def move(x: Vectors, v: Vectors, force: Vectors, pinned: int, x_next: Vectors, v_next: Vectors):
    i = wp.tid()
    velocity = wp.vec3(0.0)
    if i >= pinned:
        velocity = v[i] + DT * (force[i] - wp.vec3(0.0, 0.0, GRAVITY))
    x_next[i] = x[i] + DT * velocity
    v_next[i] = velocity


@wp.kernel
def height(x: Vectors, loss: Floats):
    wp.atomic_add(loss, 0, x[wp.tid()][2])


def reference_height(side: int, material: Array) -> float:
    points, ends = problems.grid(side)
    a, b = ends.T
    x = points.T.astype(np.float64)
    v = np.zeros_like(x)
    for _ in range(STEPS):
        d = x[:, b] - x[:, a]
        length = np.sqrt((d * d).sum(axis=0))
        stretching = ((v[:, b] - v[:, a]) * d).sum(axis=0) / length
        pulls = d / length * (material[0] * (length - 1) + material[1] * stretching)
        v += DT * np.array([np.bincount(a, p, side**2) - np.bincount(b, p, side**2) for p in pulls])
        v[2] -= DT * GRAVITY
        v[:, :side] = 0
        x += DT * v
    return float(x[2].sum())


def reference_gradient(side: int) -> Array:
    """By the logarithm of each parameter, which puts the two on one scale."""
    step = 1e-4
    rises = [
        reference_height(side, MATERIAL * (1 + change))
        - reference_height(side, MATERIAL * (1 - change))
        for change in step * np.eye(len(MATERIAL))
    ]
    return np.array(rises) / (2 * step)


def side_at(scale: float) -> int:
    return max(4, round(SIDE * scale**0.5))


class Cloth:
    """adjit steps in place. Warp's gradient needs new arrays for each step, made off the clock."""

    def __init__(self, side: int) -> None:
        points, ends = problems.grid(side)
        self.side = side
        self.start = wp.array(points, dtype=wp.vec3)
        self.ends = wp.array(ends, dtype=int)
        self.material = wp.array(MATERIAL, dtype=float, requires_grad=True)
        self.loss = wp.zeros(1, dtype=float, requires_grad=True)
        self.in_place = wp.__name__ == "adjit"
        if self.in_place:
            self.states = [self.new_state()] * (STEPS + 1)
        else:
            self.states = [self.new_state() for _ in range(STEPS + 1)]
        self.tape = wp.Tape()

    def new_state(self) -> list[Any]:
        """Positions, velocities and forces."""
        return [wp.zeros(self.side**2, dtype=wp.vec3, requires_grad=True) for _ in range(3)]

    def reset(self) -> None:
        self.tape.reset()
        self.loss.zero_()
        for _, v, force in self.states:
            v.zero_()
            force.zero_()
        wp.copy(self.states[0][0], self.start)
        wp.synchronize_device()

    def differentiate(self) -> None:
        points = self.side**2
        with self.tape:
            for step in range(STEPS):
                x, v, force = self.states[step]
                if self.in_place:
                    force.zero_()
                wp.launch(pull, len(self.ends), [x, v, self.ends, self.material, force])
                wp.launch(move, points, [x, v, force, self.side, *self.states[step + 1][:2]])
            wp.launch(height, points, [self.states[-1][0], self.loss])
        self.tape.backward(self.loss)
        wp.synchronize_device()


def time_gradient(settings: Settings, expected: Array) -> Cell:
    with wp.ScopedDevice(settings.device):
        cloth = Cloth(side_at(settings.scale))
        figure = measure(cloth.differentiate, cloth.reset, settings.seconds)
        found = cloth.material.grad.numpy() * MATERIAL
    return Cell(figure, relative_error(found / expected, np.ones_like(expected)) <= TOLERANCE)
