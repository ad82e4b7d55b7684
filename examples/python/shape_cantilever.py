"""Find the stiffest cantilever that a given amount of material can make.

python shape_cantilever.py [--output cantilever.png]

Each step assembles a stiffness matrix on the device, solves for the displacements by conjugate
gradients, and takes the compliance's gradient from a tape. No sensitivity is derived by hand.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure
from numpy.typing import NDArray

import adjit as wp
from adjit import sparse
from adjit.optim.linear import cg, preconditioner

Values = NDArray[np.float64]

VOLUME = 0.4  # the share of the box that is filled
POISSON_RATIO = 0.3
VOID_STIFFNESS = 1e-4
PENALTY = 3  # makes half-filled cells a poor use of material
LARGEST_MOVE = 0.2
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])


def element_stiffness() -> Values:
    """Of a square in plane stress, as a 2 by 2 block for each pair of corners."""
    nu = POISSON_RATIO
    elasticity = np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]]) / (1 - nu**2)
    signs = 2 * CORNERS - 1
    blocks = np.zeros((4, 4, 2, 2))
    for point in signs / np.sqrt(3):
        slopes = signs * (1 + signs * point)[:, ::-1] / 2
        strains = np.array([[[dx, 0], [0, dy], [dy, dx]] for dx, dy in slopes])
        blocks += np.einsum("aki,kl,blj->abij", strains, elasticity, strains) / 4
    return blocks.reshape(16, 2, 2)


def blur_matrix(width: int, height: int) -> scipy.sparse.csr_array:
    """Averages each cell with its neighbours, or the design would be a chequerboard."""
    radius = max(1, height // 24)
    offsets = range(-radius, radius + 1)
    weights = [radius + 1.0 - abs(offset) for offset in offsets]
    along = (scipy.sparse.diags(weights, offsets, (side, side)) for side in (width, height))
    blur = scipy.sparse.kron(*along).tocsr()
    return scipy.sparse.csr_array(scipy.sparse.diags(1 / (blur @ np.ones(width * height))) @ blur)


class Cantilever:
    """Its left edge is clamped, and the middle of its right edge is pulled down."""

    def __init__(self, height: int) -> None:
        self.shape = width, height = 2 * height, height
        # Clamped nodes get negative numbers, and assembly leaves their triplets out.
        nodes = np.arange(-height - 1, width * (height + 1)).reshape(width + 1, height + 1)
        cells = np.stack([nodes[i : i + width, j : j + height].ravel() for i, j in CORNERS], 1)
        count = width * (height + 1)

        rows = wp.array(np.repeat(cells, 4), int)
        columns = wp.array(np.tile(cells, 4).ravel(), int)
        self.stiffness = sparse.bsr_zeros(count, count, wp.mat22d)
        self.slots = sparse.bsr_set_from_triplets(
            self.stiffness, rows, columns, prune_numerical_zeros=False, build_mapping=True
        )
        self.stiffness.nnz_sync()
        self.element = wp.array(element_stiffness(), wp.mat22d)
        self.blur = sparse.bsr_from_scipy(blur_matrix(width, height))
        self.load = wp.zeros((count, 2), wp.float64)
        self.load[nodes[-1, height // 2], 1] = -1.0
        self.displacement = wp.zeros_like(self.load)  # each solve starts from the last

    def compliance(self, design: wp.array) -> wp.array:
        moduli = VOID_STIFFNESS + (self.blur @ design) ** PENALTY
        blocks = moduli.reshape(-1, 1) * self.element
        sparse.bsr_set_from_mapped_values(self.stiffness, self.slots, blocks.flatten())
        near_inverse = preconditioner(self.stiffness, "block_jacobi_direct")
        cg(self.stiffness, self.load, self.displacement, tol=1e-6, maxiter=20_000, M=near_inverse)
        return (self.load * self.displacement).sum()


def improve(design: Values, gradient: Values) -> Values:
    """Grow each cell by what it is worth, at the price that keeps the volume."""
    worth = np.sqrt(np.maximum(-gradient, 0))
    low, high = 1e-9, 1e9
    while high > 1.0001 * low:
        price = np.sqrt(low * high)
        moved = np.clip(design * worth / price, design - LARGEST_MOVE, design + LARGEST_MOVE)
        moved = np.clip(moved, 1e-3, 1)
        low, high = (price, high) if moved.mean() > VOLUME else (low, price)
    return moved


def optimise(beam: Cantilever, steps: int) -> tuple[Values, list[float]]:
    values, history = np.full(np.prod(beam.shape), VOLUME), []
    for _ in range(steps):
        design = wp.array(values, requires_grad=True)
        with wp.Tape() as tape:
            compliance = beam.compliance(design)
        tape.backward(compliance)
        history.append(float(compliance))
        values = improve(values, design.grad.numpy())
    return values, history


def draw_report(beam: Cantilever, design: Values, history: list[float]) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    shape, curve = figure.subplots(1, 2, width_ratios=[2, 1])
    density = (beam.blur @ wp.array(design)).numpy().reshape(beam.shape)
    width, height = beam.shape
    shape.imshow(density.T, cmap="gray_r", origin="lower", extent=(0, width, 0, height))
    shape.axvline(0, color="tab:blue", linewidth=8)
    arrow = {"arrowstyle": "<-", "color": "tab:red", "linewidth": 2}
    shape.annotate("load", (width, height / 2), (width, height / 5), ha="center", arrowprops=arrow)
    shape.set(title=f"{width} by {height} cells, {VOLUME:.0%} filled", xticks=[], yticks=[])
    curve.semilogy(history)
    curve.set(title="Compliance", xlabel="step")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--output", type=Path, default="cantilever.png", help="the picture to write"
    )
    parser.add_argument("--height", type=int, default=48, choices=range(4, 513), metavar="4..512")
    parser.add_argument("--steps", type=int, default=50, choices=range(1, 1001), metavar="1..1000")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()

    with wp.ScopedDevice(options.device):
        beam = Cantilever(options.height)
        design, history = optimise(beam, options.steps)
        draw_report(beam, design, history).savefig(options.output, dpi=100)
    print(f"Compliance fell from {history[0]:.2f} to {history[-1]:.2f}. Wrote {options.output}")


if __name__ == "__main__":
    main()
