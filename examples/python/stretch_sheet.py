"""Find the shape of a stretched rubber sheet with holes, by SciPy's Newton-CG.

python stretch_sheet.py [--output sheet.png]

Only the energy is written down. A tape gives its gradient, and `hvp` gives the exact Hessian
products that Newton's method solves with, so no stiffness matrix is ever formed.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.spatial import Delaunay

import adjit as wp

Values = NDArray[np.float64]
Points = wp.array[wp.vec2d]
Numbers = wp.array[wp.float64]

SHEAR_MODULUS = 1.0
BULK_MODULUS = 10.0
HOLES = [(0.30, 0.32, 0.13), (0.68, 0.66, 0.16), (0.72, 0.20, 0.07), (0.27, 0.76, 0.08)]  # x, y, r
PULL = np.array([0.8, 0.2])  # of the right edge; the left one stays
METHODS = {"Newton-CG": {"xtol": 1e-10}, "L-BFGS-B": {"ftol": 0.0, "gtol": 1e-9}}


@wp.func
def edges(points: Points, corners: wp.vec3i):
    first = points[corners[0]]
    return wp.matrix_from_cols(points[corners[1]] - first, points[corners[2]] - first)


@wp.kernel
def strain_energy(
    rest: Points, points: Points, triangles: wp.array[wp.vec3i], density: Numbers, total: Numbers
):
    """A neo-Hookean material, in a form that stays finite when a trial step flips a triangle."""
    t = wp.tid()
    before = edges(rest, triangles[t])
    F = edges(points, triangles[t]) * wp.inverse(before)
    swelling = wp.determinant(F) - 1.0
    shear = 0.5 * (wp.ddot(F, F) - 2.0) - swelling
    density[t] = SHEAR_MODULUS * shear + 0.5 * BULK_MODULUS * swelling * swelling
    total[0] += 0.5 * wp.abs(wp.determinant(before)) * density[t]


def make_mesh(side: int) -> tuple[Values, NDArray[np.int32]]:
    """A unit square with holes: its points and its triangles."""
    spacing = 1 / side
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side + 1)] * 2), -1).reshape(-1, 2)
    rims = []
    for *centre, radius in HOLES:
        on_edge = ((points == 0) | (points == 1)).any(axis=1)
        points = points[on_edge | (np.hypot(*(points - centre).T) > radius + 0.6 * spacing)]
        angles = np.linspace(0, 2 * np.pi, int(8 * radius / spacing) + 4, endpoint=False)
        rims.append(centre + radius * np.stack([np.cos(angles), np.sin(angles)], -1))
    points = np.concatenate([points, *rims])

    triangles = Delaunay(points).simplices
    for *centre, radius in HOLES:
        on_rim = np.hypot(*(points - centre).T) < 1.001 * radius
        triangles = triangles[~on_rim[triangles].all(axis=1)]
    return points, triangles


class Sheet:
    """Its unknowns are the coordinates of the points that are not clamped."""

    def __init__(self, side: int) -> None:
        self.rest, self.triangles = make_mesh(side)
        self.free = (self.rest[:, 0] > 0) & (self.rest[:, 0] < 1)
        self.first_guess = self.rest + self.rest[:, :1] * PULL
        self.mesh = wp.array(self.rest, dtype=wp.vec2d), wp.array(self.triangles, dtype=wp.vec3i)
        self.density = wp.zeros(len(self.triangles), dtype=wp.float64)
        self.products = 0

    def upload(self, unknowns: Values, clamped: Values) -> Points:
        points = clamped.copy()
        points[self.free] = unknowns.reshape(-1, 2)
        return wp.array(points, dtype=wp.vec2d, requires_grad=True)

    def energy(self, points: Points) -> Numbers:
        rest, triangles = self.mesh
        total = wp.zeros(1, dtype=wp.float64, requires_grad=True)
        wp.launch(strain_energy, len(triangles), [rest, points, triangles, self.density, total])
        return total

    def energy_and_gradient(self, unknowns: Values) -> tuple[float, Values]:
        points = self.upload(unknowns, self.first_guess)
        with wp.Tape() as tape:
            total = self.energy(points)
        tape.backward(total)
        return total.numpy()[0], points.grad.numpy()[self.free].ravel()

    def hessian_product(self, unknowns: Values, direction: Values) -> Any:
        self.products += 1
        points = self.upload(unknowns, self.first_guess)
        moves = self.upload(direction, np.zeros_like(self.rest))
        (product,) = wp.autograd.hvp(self.energy, [points], [moves])
        return product.numpy()[self.free].ravel()

    def relax(self, method: str) -> tuple[Values, list[float]]:
        """The unknowns at rest, and the net force on the free points after each iteration."""
        forces: list[float] = []

        def note(unknowns: Values) -> None:
            forces.append(float(np.linalg.norm(self.energy_and_gradient(unknowns)[1])))

        start = self.first_guess[self.free].ravel()
        note(start)
        result = minimize(
            self.energy_and_gradient,
            start,
            method=method,
            jac=True,
            hessp=self.hessian_product if method == "Newton-CG" else None,
            callback=note,
            options=METHODS[method],
        )
        return result.x, forces


def draw_report(sheet: Sheet, unknowns: Values, forces: dict[str, list[float]]) -> Figure:
    points = sheet.upload(unknowns, sheet.first_guess)
    sheet.energy(points)
    figure = Figure(figsize=(14, 4.4), layout="constrained")
    before, after, curves = figure.subplots(1, 3, width_ratios=[1, 1.9, 1.3])

    before.triplot(*sheet.rest.T, sheet.triangles, color="gray", linewidth=0.4)
    before.set(title=f"At rest, {len(sheet.triangles)} triangles", aspect="equal")
    density = sheet.density.numpy()
    colours = after.tripcolor(
        *points.numpy().T, sheet.triangles, facecolors=density, vmax=np.quantile(density, 0.99)
    )
    figure.colorbar(colours, label="strain energy per area")
    after.set(title="Pulled by its right edge", aspect="equal")

    for method, history in forces.items():
        curves.loglog(np.arange(len(history)) + 1, history, label=method)
    curves.set(title="Convergence", xlabel="iteration", ylabel="unbalanced force")
    curves.legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default="sheet.png", help="the picture to write")
    parser.add_argument("--side", type=int, default=48, choices=range(8, 257), metavar="8..256")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()

    with wp.ScopedDevice(options.device):
        sheet = Sheet(options.side)
        shapes, forces = {}, {}
        for method in METHODS:
            shapes[method], forces[method] = sheet.relax(method)
            energy, _ = sheet.energy_and_gradient(shapes[method])
            print(f"{method}: energy {energy:.10f} and force {forces[method][-1]:.1e}", end=" ")
            print(f"after {len(forces[method]) - 1} iterations")
        draw_report(sheet, shapes["Newton-CG"], forces).savefig(options.output, dpi=100)
    print(f"Newton-CG took {sheet.products} Hessian products. Wrote {options.output}")


if __name__ == "__main__":
    main()
