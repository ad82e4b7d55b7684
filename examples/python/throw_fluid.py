"""Find how to throw a drop of SPH fluid, so that it passes through the shape of a heart.

python throw_fluid.py [--output fluid.png]

Each step rebuilds one hash grid and moves the particles in place. The tape is recorded once, and
replayed for each new guess at the particles' initial velocities.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import adjit as wp

Values = NDArray[np.float64]
Floats = wp.array[float]
Vectors = wp.array[wp.vec3]

DURATION = 0.5
GRAVITY = wp.vec3(0.0, -9.8, 0.0)
SOUND_SPEED = 3.0
VISCOSITY = 0.15  # in units of the sound speed times the reach of a particle
FLOOR_STIFFNESS = 2e3
DROP_RADIUS = 0.25
DROP_CENTER = np.array([0.0, 0.3, 0.0])
HEART_CENTER = np.array([1.1, 0.6, 0.0])
FIRST_GUESS = wp.vec3(1.2, 2.2, 0.0)


@wp.kernel
def find_density(grid: wp.uint64, x: Vectors, reach: float, mass: float, density: Floats):
    i = wp.hash_grid_point_id(grid, wp.tid())
    total = 0.0
    for j in wp.hash_grid_query(grid, x[i], reach):
        total += wp.max(1.0 - wp.length_sq(x[i] - x[j]) / reach**2, 0.0) ** 3
    density[i] = mass * total * 4.0 / (wp.pi * reach**2)


@wp.func
def pressure_term(density: float):
    """Pressure over density squared. The fluid is at rest at density 1, and does not pull."""
    return SOUND_SPEED**2 * wp.max(density - 1.0, 0.0) / density**2


@wp.kernel
def find_acceleration(
    grid: wp.uint64,
    x: Vectors,
    v: Vectors,
    density: Floats,
    reach: float,
    mass: float,
    acceleration: Vectors,
):
    i = wp.hash_grid_point_id(grid, wp.tid())
    total = GRAVITY + wp.vec3(0.0, FLOOR_STIFFNESS * wp.max(-x[i].y, 0.0), 0.0)
    for j in wp.hash_grid_query(grid, x[i], reach):
        offset = x[i] - x[j]
        gap = 1.0 - wp.length_sq(offset) / reach**2
        if gap > 0.0:
            slope = mass * gap**2 * 24.0 / (wp.pi * reach**4)
            pressure = pressure_term(density[i]) + pressure_term(density[j])
            drag = VISCOSITY * SOUND_SPEED * reach * (v[j] - v[i])
            total += slope * (pressure * offset + drag)
    acceleration[i] = total


@wp.kernel
def move(acceleration: Vectors, dt: float, x: Vectors, v: Vectors):
    i = wp.tid()
    v[i] += dt * acceleration[i]
    x[i] += dt * v[i]


@wp.kernel
def mean_square_distance(x: Vectors, target: Vectors, loss: Floats):
    i = wp.tid()
    loss[0] += wp.length_sq(x[i] - target[i]) / float(len(x))


def disc_and_heart(count: int) -> tuple[Values, Values]:
    """Points spread evenly over a disc, and where a map that keeps areas takes them in a heart."""
    radii = DROP_RADIUS * np.sqrt((np.arange(count) + 0.5) / count)
    turns = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
    disc = -1j * radii * np.exp(2j * np.pi * turns)

    t = np.linspace(np.pi, -np.pi, 1000)
    heights = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    outline = 16 * np.sin(t) ** 3 + 1j * heights
    swept = np.cumsum(np.append(0, (outline[:-1].conj() * outline[1:]).imag / 2))
    heart = radii * np.interp(turns, swept / swept[-1], outline) * np.sqrt(np.pi / swept[-1])

    def in_space(points: NDArray[np.complex128]) -> Values:
        return np.stack([points.real, points.imag, np.zeros(count)], axis=1)

    return DROP_CENTER + in_space(disc), HEART_CENTER + in_space(heart)


class Fluid:
    """A flat drop above a floor."""

    def __init__(self, count: int) -> None:
        start, target = disc_and_heart(count)
        self.start = wp.array(start, dtype=wp.vec3)
        self.target = wp.array(target, dtype=wp.vec3)
        self.throw = wp.full(count, FIRST_GUESS, dtype=wp.vec3, requires_grad=True)
        self.mass = math.pi * DROP_RADIUS**2 / count
        self.reach = 2.5 * math.sqrt(self.mass)
        self.steps = 4 * math.ceil(DURATION * max(SOUND_SPEED / self.reach, 50))
        self.grid = wp.HashGrid(32, 32, 1)
        self.x, self.v, self.acceleration = (wp.zeros_like(self.start) for _ in range(3))
        self.density = wp.zeros(count)

    def restart(self) -> None:
        wp.copy(self.x, self.start)
        wp.copy(self.v, self.throw)

    def advance(self, steps: int) -> None:
        x, v, grid, sizes = self.x, self.v, self.grid.id, (self.reach, self.mass)
        for _ in range(steps):
            self.grid.build(x, self.reach)
            wp.launch(find_density, len(x), [grid, x, *sizes, self.density])
            wp.launch(
                find_acceleration, len(x), [grid, x, v, self.density, *sizes, self.acceleration]
            )
            wp.launch(move, len(x), [self.acceleration, DURATION / self.steps, x, v])

    def frames(self) -> list[Values]:
        """The positions at the start, halfway and at the end."""
        self.restart()
        frames = [self.x.numpy().astype(np.float64)]
        for _ in range(2):
            self.advance(self.steps // 2)
            frames.append(self.x.numpy().astype(np.float64))
        return frames


def optimise(fluid: Fluid, iterations: int) -> list[float]:
    """Improve `fluid.throw`, and return the root mean square distance before each change."""
    loss = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        loss.zero_()
        fluid.restart()
        fluid.advance(fluid.steps)
        wp.launch(mean_square_distance, len(fluid.x), [fluid.x, fluid.target, loss])

    # In free flight, this rate would halve each particle's miss.
    optimiser = wp.optim.SGD([fluid.throw], lr=len(fluid.x) / (4 * DURATION**2), momentum=0.5)
    distances = []
    for iteration in range(iterations):
        distances.append(math.sqrt(loss.numpy()[0]))
        if iteration % 5 == 0:
            print(f"iteration {iteration:3}  distance {distances[-1]:.4f}")
        tape.backward(loss)
        optimiser.step([fluid.throw.grad])
        tape.zero()
        tape.replay()
    return [*distances, math.sqrt(loss.numpy()[0])]


def draw_report(
    target: Values, before: list[Values], after: list[Values], distances: list[float]
) -> Figure:
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    *scenes, curve = figure.subplots(1, 3, width_ratios=[3, 3, 2])
    size = 4000 / len(target)
    for scene, frames, title in zip(
        scenes, (before, after), ("First guess", "Optimised"), strict=True
    ):
        scene.scatter(*target.T[:2], s=4 * size, color="mistyrose", label="target")
        for frame, colour, label in zip(
            frames, ("lightgray", "lightblue", "tab:blue"), ("start", "halfway", "end"), strict=True
        ):
            scene.scatter(*frame.T[:2], s=size, color=colour, label=label)
        scene.axhline(0, color="black", linewidth=1)
        scene.set(title=title, aspect="equal", xlim=(-0.35, 1.6), ylim=(-0.05, 1.15))
    scenes[0].legend(loc="upper center", ncols=4)
    curve.semilogy(distances)
    curve.set(title="Distance from the target", xlabel="iteration", ylabel="root mean square")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default="fluid.png", help="the picture to write")
    parser.add_argument("--particles", type=int, default=600, help="(%(default)s)")
    parser.add_argument("--iterations", type=int, default=25, help="(%(default)s)")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    if options.particles < 1 or options.iterations < 0:
        parser.error("--particles must be positive, and --iterations cannot be negative")

    with wp.ScopedDevice(options.device):
        fluid = Fluid(options.particles)
        before = fluid.frames()
        distances = optimise(fluid, options.iterations)
        target = fluid.target.numpy().astype(np.float64)
        draw_report(target, before, fluid.frames(), distances).savefig(options.output, dpi=100)
    print(f"Distance from {distances[0]:.4f} to {distances[-1]:.4f}. Wrote {options.output}")


if __name__ == "__main__":
    main()
