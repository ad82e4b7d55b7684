"""Fit the stiffness and damping of a rubber beam to its swing, through 100 implicit Euler steps.

python fit_material.py [--output material.png]

Each step is a `root`, found by Newton's method with a sparse Hessian and conjugate gradients. The
tape keeps none of those iterations, and within its memory budget only a few of the steps.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import minimize

import adjit as wp
from adjit import sparse
from adjit.optim import root
from adjit.optim.linear import cg, preconditioner

Values = NDArray[np.float64]
Numbers = wp.array[wp.float64]
Points = wp.array[wp.vec2d]
Triangles = wp.array[wp.vec3i]
Corners = wp.types.vector(6, wp.float64)

TRUE_MATERIAL = (400.0, 1.5)  # the shear modulus, and the rate at which motion dies away
FIRST_GUESS = (700.0, 5.0)
BULK_PER_SHEAR = 4.0
LENGTH, THICKNESS = 1.0, 0.2
GRAVITY = wp.vec2d(0.0, -9.8)
TIME_STEP = 0.01
FORCE_TOLERANCE = 1e-8
MOST_NEWTON_STEPS = 20
BUDGET_IN_STATES = 60  # without one, the tape holds about thirteen for each step


@wp.func
def strain_energy(moved: Corners, edges: wp.mat22d, modulus: wp.float64):
    """Of a neo-Hookean triangle with those edges at rest, whose corners have moved so far."""
    stretch = wp.matrix_from_cols(moved[2:4] - moved[0:2], moved[4:6] - moved[0:2])
    F = wp.identity(2, wp.float64) + stretch * wp.inverse(edges)
    swelling = wp.determinant(F) - 1.0
    shear = 0.5 * (wp.ddot(F, F) - 2.0) - swelling
    return 0.5 * wp.determinant(edges) * modulus * (shear + 0.5 * BULK_PER_SHEAR * swelling**2)


@wp.func
def gather(u: Points, triangle: wp.vec3i):
    """A clamped corner has a negative number."""
    moved = Corners()
    for corner in range(3):
        if triangle[corner] >= 0:
            moved[2 * corner] = u[triangle[corner]].x
            moved[2 * corner + 1] = u[triangle[corner]].y
    return moved


@wp.kernel
def add_elastic_forces(
    u: Points, triangles: Triangles, edges: wp.array[wp.mat22d], material: Numbers, out: Points
):
    t = wp.tid()
    slope, _, _ = wp.grad(strain_energy)(gather(u, triangles[t]), edges[t], material[0])
    for corner in range(3):
        if triangles[t][corner] >= 0:
            out[triangles[t][corner]] += wp.vec2d(slope[2 * corner], slope[2 * corner + 1])


@wp.kernel
def list_stiffness(
    u: Points,
    triangles: Triangles,
    edges: wp.array[wp.mat22d],
    material: Numbers,
    blocks: wp.array3d[wp.mat22d],
):
    t = wp.tid()
    H = wp.hessian(strain_energy)(gather(u, triangles[t]), edges[t], material[0])
    for a in range(3):
        for b in range(3):
            i, j = 2 * a, 2 * b
            blocks[t, a, b] = wp.mat22d(H[i, j], H[i, j + 1], H[i + 1, j], H[i + 1, j + 1])


class Beam:
    """Its left end is clamped. The unknowns are how far its other points have moved."""

    def __init__(self, layers: int) -> None:
        spacing = THICKNESS / layers
        grid = np.indices((round(LENGTH / spacing) + 1, layers + 1))
        self.points = spacing * grid.reshape(2, -1).T
        at = np.arange(len(self.points)).reshape(grid.shape[1:])
        a, b, c, d = (part.ravel() for part in (at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]))
        self.faces = np.concatenate([np.c_[a, b, c], np.c_[a, c, d]])
        self.clamped = layers + 1
        self.count = len(self.points) - self.clamped

        corners = self.points[self.faces]
        edges = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
        numbers = self.faces - self.clamped
        self.mesh = wp.array(numbers, wp.vec3i), wp.array(edges, wp.mat22d)
        self.inertia = spacing**2 / TIME_STEP**2
        self.masses = self.inertia * sparse.bsr_identity(self.count, wp.mat22d)
        self.places = (
            wp.array(np.repeat(numbers, 3), int),
            wp.array(np.tile(numbers, 3).ravel(), int),
        )

    def residual(self, u: Points, coasted: Points, material: Numbers, out: Points) -> None:
        out.assign(self.inertia * (u - coasted))
        wp.launch(add_elastic_forces, len(self.faces), [u, *self.mesh, material, out])

    def newton(self, u: Points, coasted: Points, material: Numbers) -> None:
        force, blocks = wp.empty_like(u), wp.empty((len(self.faces), 3, 3), wp.mat22d)
        for _ in range(MOST_NEWTON_STEPS):
            self.residual(u, coasted, material, force)
            if wp.utils.array_inner(force, force) <= FORCE_TOLERANCE**2:
                return
            wp.launch(list_stiffness, len(self.faces), [u, *self.mesh, material, blocks])
            slope = sparse.bsr_from_triplets(self.count, self.count, *self.places, blocks.flatten())
            slope += self.masses
            step = wp.zeros_like(u)
            cg(slope, force, step, tol=1e-5, atol=0, maxiter=1000, M=preconditioner(slope))
            u -= step

    def swing(self, material: Numbers, steps: int):
        """Yields the displacement after each step."""
        earlier = u = wp.zeros(self.count, wp.vec2d)
        speed_left = wp.map(wp.exp, -TIME_STEP * material[1:])
        for _ in range(steps):
            coasted = u + speed_left * (u - earlier) + TIME_STEP**2 * GRAVITY
            earlier, u = u, wp.clone(coasted)
            root(
                self.residual,
                self.newton,
                u,
                [coasted, material],
                atol=FORCE_TOLERANCE,
                method="cg",
                linear_tol=1e-9,
                maxiter=1000,
            )
            yield u

    def motion(self, material: Values, steps: int) -> Values:
        return np.array([u.numpy() for u in self.swing(wp.array(material, wp.float64), steps)])


def misfit(
    beam: Beam, seen: wp.array, logs: Values, budget: int | None
) -> tuple[float, Values, int]:
    """Its value at those logarithms of the material, its gradient, and the tape's peak."""
    usual_square = float(wp.map(wp.length_sq, seen).mean())
    unknowns = wp.array(logs, requires_grad=True)
    with wp.Tape(memory_budget=budget) as tape:
        total = wp.zeros(1, wp.float64, requires_grad=True)
        for step, u in enumerate(beam.swing(wp.map(wp.exp, unknowns), len(seen))):
            total += wp.map(wp.length_sq, u - seen[step]).mean()
        loss = total / usual_square
    tape.backward(loss)
    return float(loss), unknowns.grad.numpy().copy(), tape.peak_bytes


def draw_report(beam: Beam, motions: dict[str, Values], tried: Values) -> Figure:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    poses, tips, search = figure.subplots(1, 3)
    fitted = motions["fitted"]
    lowest = fitted[:, -1, 1].argmin()
    for step, opacity in zip((0, lowest // 2, lowest), (0.25, 0.5, 1), strict=True):
        moved = beam.points + np.pad(fitted[step], ((beam.clamped, 0), (0, 0)))
        poses.triplot(*moved.T, beam.faces, color="tab:green", linewidth=0.6, alpha=opacity)
    poses.set(title="The fitted beam, falling", aspect="equal")
    for (name, motion), style in zip(motions.items(), ("-", "-", "--"), strict=True):
        tips.plot(TIME_STEP * np.arange(1, len(motion) + 1), motion[:, -1, 1], style, label=name)
    tips.set(title="The height of its tip", xlabel="time")
    tips.legend()
    search.loglog(*tried.T, ".-", color="gray", label="tried")
    search.plot(*TRUE_MATERIAL, "*", markersize=14, label="true")
    search.set(title="The search", xlabel="shear modulus", ylabel="damping")
    search.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default="material.png", help="the picture to write")
    parser.add_argument("--layers", type=int, default=4, choices=range(1, 65), metavar="1..64")
    parser.add_argument("--steps", type=int, default=100, choices=range(2, 201), metavar="2..200")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()

    with wp.ScopedDevice(options.device):
        beam = Beam(options.layers)
        motions = {"observed": beam.motion(np.array(TRUE_MATERIAL), options.steps)}
        seen = wp.array(motions["observed"], wp.vec2d)
        budget = BUDGET_IN_STATES * seen[0].capacity
        tried, peaks = [], []

        def evaluate(logs: Values) -> tuple[float, Values]:
            loss, gradient, peak = misfit(beam, seen, logs, budget)
            tried.append(np.exp(logs))
            peaks.append(peak)
            return loss, gradient

        start, bounds = np.log(FIRST_GUESS), np.log([(200, 2000), (0.2, 20)])
        found = np.exp(minimize(evaluate, start, jac=True, bounds=bounds, tol=1e-6).x)
        unbounded = misfit(beam, seen, start, None)[2]
        motions["first guess"] = beam.motion(np.array(FIRST_GUESS), options.steps)
        motions["fitted"] = beam.motion(found, options.steps)
        draw_report(beam, motions, np.array(tried)).savefig(options.output, dpi=100)
    print(
        f"Modulus {found[0]:.1f} and damping {found[1]:.3f} after {len(tried)} gradients;", end=" "
    )
    print(f"the truth is {TRUE_MATERIAL[0]:.1f} and {TRUE_MATERIAL[1]:.3f}.")
    print(f"The tape held at most {max(peaks)} bytes, and {unbounded} with no budget.")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
