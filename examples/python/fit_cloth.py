"""Recover a cloth's stiffness and damping from where it ends up, with SciPy's L-BFGS.

python fit_cloth.py [--output cloth.png]

The simulation updates its positions and velocities in place, and reuses one force buffer. The tape
differentiates it as written.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import minimize

import adjit as wp

Values = NDArray[np.float64]
Vectors = wp.array[wp.vec3]

STEPS = 200
DT = 2e-3
SPACING = 0.1
INVERSE_MASS = 100.0
GRAVITY = wp.vec3(0.0, 0.0, -9.8)
TRUE_MATERIAL = np.array([80.0, 0.40])  # stiffness, damping
FIRST_GUESS = np.array([25.0, 0.10])
SAFE_MATERIALS = [(5.0, 300.0), (0.01, 0.7)]  # beyond these, explicit steps blow up


@wp.kernel
def pull(
    x: Vectors,
    v: Vectors,
    ends: wp.array[wp.vec2i],
    rest: wp.array[float],
    stiffness: float,
    damping: float,
    force: Vectors,
):
    spring = wp.tid()
    a = ends[spring][0]
    b = ends[spring][1]
    length = wp.length(x[b] - x[a])
    along = (x[b] - x[a]) / length
    tension = stiffness * (length - rest[spring]) + damping * wp.dot(v[b] - v[a], along)
    force[a] += tension * along
    force[b] -= tension * along


@wp.kernel
def move(force: Vectors, pinned: wp.array[bool], x: Vectors, v: Vectors):
    i = wp.tid()
    if not pinned[i]:
        v[i] += DT * (INVERSE_MASS * force[i] + GRAVITY)
        x[i] += DT * v[i]


@wp.kernel
def distance(x: Vectors, target: Vectors, loss: wp.array[float]):
    i = wp.tid()
    loss[0] += wp.length_sq(x[i] - target[i])


class Cloth:
    """A flat square of springs, pinned at two corners."""

    def __init__(self, side: int) -> None:
        ids = np.arange(side * side).reshape(side, side)
        neighbours = [
            (ids[:-1], ids[1:]),
            (ids[:, :-1], ids[:, 1:]),
            (ids[:-1, :-1], ids[1:, 1:]),
            (ids[:-1, 1:], ids[1:, :-1]),
        ]
        ends = np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in neighbours])
        self.side = side
        self.start = SPACING * np.stack([ids // side, ids % side, 0 * ids], -1).reshape(-1, 3)
        self.ends = wp.array(ends, dtype=wp.vec2i)
        spans = self.start[ends[:, 0]] - self.start[ends[:, 1]]
        self.rest = wp.array(np.linalg.norm(spans, axis=1), dtype=float)
        self.pinned = wp.array(np.isin(ids.ravel(), [0, side - 1]), dtype=bool)

    def drop(self, stiffness: float | wp.Parameter, damping: float | wp.Parameter) -> wp.array:
        """The positions after STEPS steps."""
        x = wp.array(self.start, dtype=wp.vec3)
        v = wp.zeros_like(x)
        force = wp.zeros_like(x)
        for _ in range(STEPS):
            force.zero_()
            wp.launch(pull, len(self.ends), [x, v, self.ends, self.rest, stiffness, damping, force])
            wp.launch(move, len(x), [force, self.pinned, x, v])
        return x

    def grid(self, material: Values) -> Values:
        positions = self.drop(*material.tolist()).numpy()
        return positions.astype(np.float64).reshape(self.side, self.side, 3)


def fit(cloth: Cloth) -> tuple[Values, list[float]]:
    """Return each material that L-BFGS tried, the best last, and its loss."""
    target = cloth.drop(*TRUE_MATERIAL.tolist())
    materials = []
    losses = []

    # Logarithms put the two unknowns on one scale.
    def loss_and_gradient(log_material: Values) -> tuple[float, Values]:
        material = np.exp(log_material)
        stiffness, damping = (wp.Parameter(value) for value in material.tolist())
        loss = wp.zeros(1, dtype=float, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(distance, len(target), [cloth.drop(stiffness, damping), target, loss])
        tape.backward(loss)

        materials.append(material)
        losses.append(float(loss.numpy()[0]))
        print(f"stiffness {material[0]:8.3f}  damping {material[1]:.5f}  loss {losses[-1]:.3e}")
        return losses[-1], material * (stiffness.grad, damping.grad)

    result = minimize(
        loss_and_gradient,
        np.log(FIRST_GUESS),
        jac=True,
        method="L-BFGS-B",
        bounds=np.log(SAFE_MATERIALS),
        options={"ftol": 1e-10, "gtol": 1e-6},
    )
    loss_and_gradient(result.x)
    return np.array(materials), losses


def draw_report(cloth: Cloth, materials: Values, losses: list[float]) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    shapes = figure.add_subplot(1, 3, 1, projection="3d")
    for material, label, colour, width in [
        (FIRST_GUESS, "first guess", "tab:orange", 0.6),
        (TRUE_MATERIAL, "target", "lightgray", 3.0),
        (materials[-1], "fit", "tab:blue", 0.8),
    ]:
        x, y, z = np.moveaxis(cloth.grid(material), -1, 0)
        shapes.plot_wireframe(x, y, z, color=colour, linewidth=width, label=label)
    shapes.set_title(f"After {STEPS} steps")
    shapes.legend()

    path = figure.add_subplot(1, 3, 2)
    path.plot(*materials.T, ".-", label="tried")
    path.plot(*TRUE_MATERIAL, "x", color="black", markersize=12, label="true")
    path.set(title="Material", xlabel="stiffness", ylabel="damping")
    path.legend()

    curve = figure.add_subplot(1, 3, 3)
    curve.semilogy(losses, ".-")
    curve.set(title="Loss", xlabel="evaluation", ylabel="sum of squared distances")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, default="cloth.png", help="the picture to write")
    parser.add_argument("--side", type=int, default=10, choices=range(2, 17), metavar="2..16")
    parser.add_argument("--device", help="cpu or cuda:N; default: a GPU if there is one")
    options = parser.parse_args()

    with wp.ScopedDevice(options.device):
        cloth = Cloth(options.side)
        materials, losses = fit(cloth)
        draw_report(cloth, materials, losses).savefig(options.output, dpi=100)
    stiffness, damping = materials[-1]
    print(f"Recovered stiffness {stiffness:.2f} and damping {damping:.4f}", end=" ")
    print(f"(true: {TRUE_MATERIAL[0]:.2f} and {TRUE_MATERIAL[1]:.4f}). Wrote {options.output}")


if __name__ == "__main__":
    main()
