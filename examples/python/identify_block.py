"""Find a sliding block's mass and friction from a trajectory of MuJoCo's C engine.

python identify_block.py [--output block.png]

Needs mujoco-warp. A motor pushes the block with a force that varies, so the two can be told apart.
Gauss-Newton steps take the trajectory's derivative by each of them from forward mode.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import adjit.as_warp  # noqa: F401  It must come before what imports Warp.

# isort: split
import mujoco
import mujoco_warp as mjw
import warp as wp

SCENE = """
<mujoco>
  <option timestep="0.005"/>
  <worldbody>
    <geom type="plane" size="9 9 .1" friction="0.01"/>
    <body pos="0 0 .0998">
      <joint name="along" type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <geom type="sphere" size=".1" mass="{0}" friction="{1}"/>
    </body>
  </worldbody>
  <actuator><motor joint="along"/></actuator>
</mujoco>
"""
TRUE = (2.3, 0.35)  # mass in kg, friction
GUESS = (1.0, 0.15)


@wp.kernel
def set_parameters(
    found: wp.array[float],
    mass: wp.array2d[float],
    subtree_mass: wp.array2d[float],
    inverse_weight: wp.array2d[wp.vec2],
    friction: wp.array2d[wp.vec3],
    unit_inverse_weight: float,
):
    """With all that MuJoCo's compiler derives from the mass."""
    mass[0, 1] = found[0]
    subtree_mass[0, 0] = found[0]
    subtree_mass[0, 1] = found[0]
    inverse_weight[0, 1][0] = unit_inverse_weight / found[0]
    friction[0, 1][0] = found[1]


def observe(forces: Any) -> Any:
    """The block's position after each step of the C engine."""
    model = mujoco.MjModel.from_xml_string(SCENE.format(*TRUE))
    data, positions = mujoco.MjData(model), []
    for force in forces:
        data.ctrl = force
        mujoco.mj_step(model, data)
        positions.append(data.qpos[0])
    return np.array(positions)


class Simulation:
    def __init__(self, forces: Any) -> None:
        self.forces = forces
        model = mujoco.MjModel.from_xml_string(SCENE.format(1.0, GUESS[1]))
        self.unit_inverse_weight = float(model.body_invweight0[1, 0])
        self.m, self.d = mjw.put_model(model), mjw.make_data(model)
        with wp.ScopedCapture() as capture:
            mjw.step(self.m, self.d)
        self.step = capture.graph

    def positions(self, found: Any) -> Any:
        m, d = self.m, self.d
        fields = [m.body_mass, m.body_subtreemass, m.body_invweight0, m.geom_friction]
        wp.launch(set_parameters, 1, [found, *fields, self.unit_inverse_weight])
        for part in (d.qpos, d.qvel, d.qacc_warmstart):
            part.zero_()
        path = wp.zeros(len(self.forces))
        for index, force in enumerate(self.forces):
            d.ctrl.fill_(force)
            wp.capture_launch(self.step)
            wp.copy(path, d.qpos, dest_offset=index, count=1)
        return path


def fit(simulation: Simulation, observed: Any, iterations: int) -> tuple[Any, list[Any]]:
    """The mass and friction, and the trajectory before each iteration."""
    found, paths = np.array(GUESS), []
    for iteration in range(iterations):
        slopes = []
        for direction in np.diag(found):  # by the logarithms, which keeps both positive
            point, tangent = (wp.array(values, dtype=float) for values in (found, direction))
            path, slope = wp.autograd.jvp(simulation.positions, [point], [tangent])
            slopes.append(slope.numpy())
        paths.append(path.numpy())
        change, *_ = np.linalg.lstsq(np.transpose(slopes), observed - paths[-1], rcond=None)
        found *= np.exp(np.clip(change, -0.5, 0.5))
        print(f"iteration {iteration}  mass {found[0]:.4f}  friction {found[1]:.4f}")
    return found, paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default="block.png", help="the picture to write")
    add("--steps", type=int, default=100, help="of the trajectory (%(default)s)")
    add("--iterations", type=int, default=8, help="of Gauss-Newton (%(default)s)")
    add("--device", default="cpu", help="cpu or cuda:N (%(default)s)")
    options = parser.parse_args()
    if options.steps < 10 or options.iterations < 1:
        parser.error("--steps must be at least 10, and --iterations 1")

    forces = np.linspace(40, 5, options.steps)
    observed = observe(forces)
    with wp.ScopedDevice(options.device):
        found, paths = fit(Simulation(forces), observed, options.iterations)

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(observed, "k.", label="the C engine")
    axes.plot(paths[0], label="the first guess")
    axes.plot(paths[-1], label=f"mass {found[0]:.3f} kg, friction {found[1]:.3f}")
    axes.set(xlabel="step", ylabel="position in m")
    axes.legend()
    figure.savefig(options.output, dpi=90)
    print(f"The truth is mass {TRUE[0]} and friction {TRUE[1]}. Wrote {options.output}")


if __name__ == "__main__":
    main()
