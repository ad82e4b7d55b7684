"""Heat flow in a plate that is split over MPI ranks, and its gradient across them.

mpirun -n 3 python -m mpi4py heat_on_ranks.py [--output heat.png]

Each rank holds a band of rows, with a halo row on either side that its neighbours fill. The
objective is the variance of the final temperature. Its gradient says where a better conductor would
even the plate out. Rank 0 also does all the work alone, and compares.
"""

import argparse
from pathlib import Path

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import adjit as wp
import adjit.mpi

Values = NDArray[np.float64]
Field = wp.array2d[wp.float64]
Sum = wp.array[wp.float64]

DT = 0.2
HOT_SPOTS = [(0.3, 0.25, 1.0), (0.62, 0.75, 0.7)]  # down, across, temperature


@wp.func
def inflow(heat: Field, conductivity: Field, i: int, j: int, row: int, column: int) -> wp.float64:
    """From one cell into its neighbour (i, j), by the harmonic mean of their conductivities."""
    ours = conductivity[i, j]
    theirs = conductivity[row, column]
    return 2.0 * ours * theirs / (ours + theirs) * (heat[row, column] - heat[i, j])


@wp.kernel
def conduct(heat: Field, conductivity: Field, result: Field):
    """The plate's edges are insulated: no cell lies beside them, and the outer halos conduct 0."""
    row, j = wp.tid()
    i = row + 1
    flow = inflow(heat, conductivity, i, j, i - 1, j) + inflow(heat, conductivity, i, j, i + 1, j)
    flow += inflow(heat, conductivity, i, j, i, wp.max(j - 1, 0))
    flow += inflow(heat, conductivity, i, j, i, wp.min(j + 1, heat.shape[1] - 1))
    result[i, j] = heat[i, j] + DT * flow


@wp.kernel
def add_mean(heat: Field, cells: int, mean: Sum):
    i, j = wp.tid()
    mean[0] += heat[i, j] / wp.float64(cells)


@wp.kernel
def add_variance(heat: Field, mean: Sum, cells: int, variance: Sum):
    i, j = wp.tid()
    variance[0] += (heat[i, j] - mean[0]) ** 2.0 / wp.float64(cells)


def make_plate(side: int) -> tuple[Values, Values]:
    """The first temperature, and the conductivity: a poor conductor divides the plate."""
    down, across = (np.mgrid[:side, :side] + 0.5) / side
    heat = sum(
        peak * np.exp(-((down - y) ** 2 + (across - x) ** 2) / 0.01) for y, x, peak in HOT_SPOTS
    )
    wall = np.exp(-(((across - 0.45 - 0.08 * np.sin(7 * down)) / 0.03) ** 2))
    return heat, 1 - 0.95 * wall


def band_edges(side: int, ranks: int) -> list[int]:
    return [side * rank // ranks for rank in range(ranks + 1)]


def fill_halos(field: wp.array, comm: MPI.Intracomm) -> None:
    above = comm.rank - 1 if comm.rank > 0 else None
    below = comm.rank + 1 if comm.rank + 1 < comm.size else None
    adjit.mpi.sendrecv(field[1], above, field[-1], below, comm)
    adjit.mpi.sendrecv(field[-2], below, field[0], above, comm)


def differentiate(side: int, steps: int, comm: MPI.Intracomm) -> tuple[Values, Values]:
    """The whole plate's final temperature, and the gradient by its conductivity."""
    top, bottom = band_edges(side, comm.size)[comm.rank : comm.rank + 2]
    bands = [np.pad(whole[top:bottom], ((1, 1), (0, 0))) for whole in make_plate(side)]
    heat = wp.array(bands[0])
    conductivity = wp.array(bands[1], requires_grad=True)
    other = wp.zeros_like(heat)
    mean = wp.zeros(1, dtype=wp.float64)
    variance = wp.zeros(1, dtype=wp.float64, requires_grad=True)
    band = (bottom - top, side)

    with wp.Tape() as tape:
        fill_halos(conductivity, comm)
        for _ in range(steps):
            fill_halos(heat, comm)
            wp.launch(conduct, band, [heat, conductivity, other])
            heat, other = other, heat
        wp.launch(add_mean, band, [heat[1:-1], side * side, mean])
        adjit.mpi.allreduce(mean, comm)
        wp.launch(add_variance, band, [heat[1:-1], mean, side * side, variance])
    tape.backward(variance)  # each rank seeds its own part, and the objective is their sum

    def whole(field: wp.array) -> Values:
        return np.concatenate(comm.allgather(field.numpy()[1:-1]))

    return whole(heat), whole(conductivity.grad)


def draw_report(heat: Values, gradient: Values, alone: Values, ranks: int, output: Path) -> None:
    from matplotlib.colors import CenteredNorm
    from matplotlib.figure import Figure

    figure = Figure(figsize=(15, 3.6), layout="constrained")
    panels = [
        ("Conductivity", make_plate(len(heat))[1], {"cmap": "gray"}),
        ("Final temperature", heat, {"cmap": "inferno"}),
        (f"Gradient on {ranks} ranks", gradient, {"cmap": "RdBu_r", "norm": CenteredNorm()}),
        ("Less the gradient on one", gradient - alone, {"cmap": "RdBu_r", "norm": CenteredNorm()}),
    ]
    for axes, (title, values, style) in zip(figure.subplots(1, 4), panels, strict=True):
        figure.colorbar(axes.imshow(values, **style))
        for edge in band_edges(len(heat), ranks)[1:-1]:
            axes.axhline(edge - 0.5, color="tab:green", linestyle="--", linewidth=1)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default="heat.png", help="the picture to write")
    parser.add_argument("--side", type=int, default=96, help="in cells (%(default)s)")
    parser.add_argument("--steps", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    world = MPI.COMM_WORLD
    if options.side < max(world.size, 2) or options.steps < 1:
        parser.error("--side must be at least 2 and the number of ranks, and --steps at least 1")

    with wp.ScopedDevice(options.device):
        heat, gradient = differentiate(options.side, options.steps, world)
        if world.rank > 0:
            return
        _, alone = differentiate(options.side, options.steps, MPI.COMM_SELF)
    difference = np.abs(gradient - alone).max() / np.abs(alone).max()
    draw_report(heat, gradient, alone, world.size, options.output)
    print(f"The gradients on {world.size} ranks and on one differ by {difference:.1e}", end=" ")
    print(f"of the largest entry. Wrote {options.output}")


if __name__ == "__main__":
    main()
