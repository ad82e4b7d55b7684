"""Fit a mesh's vertices to a depth image, by differentiating a ray caster.

python fit_depth.py [--output depth.png]

The image is of a knot that lies on a floor. A flat sheet is pressed into that shape: each ray's
depth passes its gradient to the three vertices of the face that it hits.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

import adjit as wp

Values = NDArray[np.float64]
Indices = NDArray[np.int64]

ABOVE = wp.vec3(0.0, -0.01, 6.0)  # the depth camera, which looks at the origin
ASIDE = wp.vec3(2.4, -4.0, 3.4)  # another, for the picture
HALF_VIEW = 0.25  # the tangent of half a camera's angle
FAR = 100.0
SHEET_SIZE = 1.6  # a little more than the depth camera sees
SOFTNESS = 0.01  # larger errors count linearly, so that outlines do not dominate
BENDING = wp.vec3(40.0, 40.0, 0.2)  # high within the sheet, so that it does not fold
FIRST_RATE, LAST_RATE = 0.03, 0.001


@wp.func
def ray_direction(eye: wp.vec3, row: int, column: int, size: int):
    forward = wp.normalize(-eye)
    right = wp.normalize(wp.cross(forward, wp.vec3(0.0, 0.0, 1.0)))
    x = (2.0 * float(column) + 1.0) / float(size) - 1.0
    y = (2.0 * float(row) + 1.0) / float(size) - 1.0
    return forward + HALF_VIEW * (x * right + y * wp.cross(forward, right))


@wp.kernel
def render(mesh: wp.uint64, eye: wp.vec3, depth: wp.array2d[float], shade: wp.array2d[float]):
    row, column = wp.tid()
    hit = wp.mesh_query_ray(mesh, eye, ray_direction(eye, row, column, len(depth)), FAR)
    depth[row, column] = wp.where(hit.result, hit.t, FAR)
    light = wp.dot(hit.sign * hit.normal, wp.normalize(wp.vec3(-0.3, -0.6, 0.7)))
    shade[row, column] = wp.where(hit.result, 0.45 + 0.45 * light, 1.0)


@wp.kernel
def add_misfit(depth: wp.array2d[float], target: wp.array2d[float], loss: wp.array[float]):
    row, column = wp.tid()
    error = depth[row, column] - target[row, column]
    loss[0] += wp.sqrt(error * error + SOFTNESS * SOFTNESS) / float(depth.size)


@wp.kernel
def add_bending(points: wp.array2d[wp.vec3], loss: wp.array[float]):
    i, j = wp.tid()
    down = points[i, j] - 2.0 * points[i + 1, j] + points[i + 2, j]
    across = points[j, i] - 2.0 * points[j, i + 1] + points[j, i + 2]
    squares = wp.cw_mul(down, down) + wp.cw_mul(across, across)
    loss[0] += wp.dot(BENDING, squares) / float(points.size)


def grid_faces(rows: int, columns: int) -> Indices:
    ids = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = ids[:-1, :-1], ids[1:, :-1], ids[1:, 1:], ids[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=-1).ravel()


def flat_sheet(side: int) -> Values:
    line = np.linspace(-SHEET_SIZE, SHEET_SIZE, side)
    return np.stack([*np.meshgrid(line, line, indexing="ij"), np.zeros((side, side))], axis=-1)


def knot_on_floor(rings: int = 240, ring_size: int = 32) -> wp.Mesh:
    """A tube around a trefoil."""
    t = np.linspace(0, 2 * np.pi, rings)[:, None, None]
    turn = np.linspace(0, 2 * np.pi, ring_size)[None, :, None]
    x, y = np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t)
    dx, dy = np.cos(t) + 4 * np.cos(2 * t), -np.sin(t) + 4 * np.sin(2 * t)
    centre = np.concatenate([0.36 * x, 0.36 * y + 0.15, 0.15 - 0.13 * np.sin(3 * t)], axis=-1)
    sideways = np.concatenate([dy, -dx, 0 * t], axis=-1) / np.hypot(dx, dy)
    tube = centre + 0.17 * (np.cos(turn) * sideways + np.sin(turn) * np.array([0, 0, 1]))

    points = np.concatenate([flat_sheet(2).reshape(-1, 3), tube.reshape(-1, 3)])
    indices = np.concatenate([grid_faces(2, 2), 4 + grid_faces(rings, ring_size)])
    return wp.Mesh(wp.array(points, dtype=wp.vec3), wp.array(indices, dtype=int))


def photograph(mesh: wp.Mesh, eye: wp.vec3, size: int) -> tuple[wp.array, wp.array]:
    """The depth and the brightness of each pixel."""
    depth, shade = (wp.empty((size, size), dtype=float) for _ in range(2))
    wp.launch(render, depth.shape, [mesh.id, eye, depth, shade])
    return depth, shade


def fit(target: wp.array, side: int, steps: int) -> tuple[wp.Mesh, list[float]]:
    """Return the fitted sheet, and the mean error in depth before each step."""
    points = wp.array(flat_sheet(side), dtype=wp.vec3, requires_grad=True)
    sheet = wp.Mesh(points.flatten(), wp.array(grid_faces(side, side), dtype=int))
    optimiser = wp.optim.Adam([sheet.points])
    errors = []
    for rate in np.geomspace(FIRST_RATE, LAST_RATE, steps):
        loss = wp.zeros(1, dtype=float, requires_grad=True)
        with wp.Tape() as tape:
            depth, _ = photograph(sheet, ABOVE, len(target))
            wp.launch(add_misfit, target.shape, [depth, target, loss])
            wp.launch(add_bending, (side - 2, side), [points, loss])
        tape.backward(loss)
        errors.append(float(np.abs(depth.numpy() - target.numpy()).mean()))

        optimiser.lr = float(rate)
        optimiser.step([sheet.points.grad])
        tape.zero()
        sheet.refit()
    return sheet, errors


def draw_report(scene: wp.Mesh, sheet: wp.Mesh, size: int, errors: list[float]) -> Figure:
    figure = Figure(figsize=(11, 7.4), layout="constrained")
    (*depths, difference), (*views, curve) = figure.subplots(2, 3)
    target, fitted = (photograph(mesh, ABOVE, size)[0].numpy() for mesh in (scene, sheet))
    for axes, image, title in zip(depths, (target, fitted), ("Target", "Fit"), strict=True):
        axes.imshow(image, cmap="viridis_r", vmin=target.min(), vmax=target.max())
        axes.set(title=f"{title}: depth", xticks=[], yticks=[])
    figure.colorbar(difference.imshow(fitted - target, cmap="RdBu", vmin=-0.1, vmax=0.1))
    difference.set(title="Fit minus target", xticks=[], yticks=[])

    for axes, mesh, title in zip(views, (scene, sheet), ("Target", "Fit"), strict=True):
        axes.imshow(photograph(mesh, ASIDE, 2 * size)[1].numpy(), cmap="gray", vmin=0, vmax=1)
        axes.set(title=f"{title}: from the side", xticks=[], yticks=[])
    curve.semilogy(errors)
    curve.set(title="Mean error in depth", xlabel="step")
    return figure


def at_least_four(text: str) -> int:
    if not text.isdigit() or int(text) < 4:
        raise argparse.ArgumentTypeError(f"must be a whole number from 4 up, not {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default="depth.png", help="the picture to write (%(default)s)")
    add("--size", type=at_least_four, default=192, help="pixels along a side (%(default)s)")
    add("--side", type=at_least_four, default=80, help="vertices along a side (%(default)s)")
    add("--steps", type=at_least_four, default=120, help="of the optimiser (%(default)s)")
    add("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()
    if not options.output.parent.is_dir():
        parser.error("--output must be in a folder that exists")

    with wp.ScopedDevice(options.device):
        scene = knot_on_floor()
        target, _ = photograph(scene, ABOVE, options.size)
        sheet, errors = fit(target, options.side, options.steps)
        draw_report(scene, sheet, options.size, errors).savefig(options.output, dpi=100)
    print(f"The mean error in depth went from {errors[0]:.4f} to {errors[-1]:.4f}.", end=" ")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
