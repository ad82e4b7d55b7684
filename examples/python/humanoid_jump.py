"""Find controls that make MuJoCo Warp's humanoid rise from a squat, by gradients through contacts.

python humanoid_jump.py [--output humanoid.png]

Needs mujoco-warp. The controls are held for a few steps each, and start at zero, so that the
humanoid first collapses. The loss is the torso's distance from a point above it, over time.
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

HUMANOID = Path(mjw.__file__).parent / "test_data" / "humanoid" / "humanoid.xml"
STEPS_PER_CONTROL = 5
STANDING_HEIGHT = 1.28
POSES = 5


@wp.kernel
def set_controls(plan: wp.array2d[float], index: int, ctrl: wp.array2d[float]):
    motor = wp.tid()
    ctrl[0, motor] = wp.tanh(plan[index, motor])


@wp.kernel
def add_cost(qpos: wp.array2d[float], weight: float, loss: wp.array[float]):
    away = wp.vec3(qpos[0, 0], qpos[0, 1], qpos[0, 2] - STANDING_HEIGHT)
    tilt = wp.vec3(qpos[0, 4], qpos[0, 5], qpos[0, 6])
    loss[0] += weight * (wp.length_sq(away) + 0.5 * wp.length_sq(tilt))


class Jump:
    def __init__(self, controls: int) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(HUMANOID))
        self.start = mujoco.MjData(self.model)
        mujoco.mj_resetDataKeyframe(self.model, self.start, self.model.key("squat").id)
        self.m = mjw.put_model(self.model)
        self.m.opt.warn_overflow &= ~mjw.OverflowType.LS_ITERATIONS
        self.d = mjw.put_data(self.model, self.start, nconmax=32, njmax=96)
        self.state = [self.d.qpos, self.d.qvel, self.d.qacc_warmstart]
        self.first_state = [wp.clone(part) for part in self.state]
        self.plan = wp.zeros((controls, self.model.nu), requires_grad=True)
        with wp.ScopedCapture() as capture:
            mjw.step(self.m, self.d)
        self.step = capture.graph

    def roll_out(self) -> tuple[Any, list[Any]]:
        """The loss, and the pose after each control."""
        for part, first in zip(self.state, self.first_state, strict=True):
            wp.copy(part, first)
        loss, poses = wp.zeros(1, requires_grad=True), []
        for index in range(len(self.plan)):
            wp.launch(set_controls, self.model.nu, [self.plan, index, self.d.ctrl])
            for _ in range(STEPS_PER_CONTROL):
                wp.capture_launch(self.step)
            wp.launch(add_cost, 1, [self.d.qpos, 1 / len(self.plan), loss])
            poses.append(self.d.qpos.numpy()[0].copy())
        return loss, poses

    def optimise(self, iterations: int) -> list[float]:
        optimiser = wp.optim.Adam([self.plan.flatten()], lr=0.08)
        losses = []
        for iteration in range(iterations):
            with wp.Tape(force_backward=True) as tape:
                loss, _ = self.roll_out()
            tape.backward(loss)
            optimiser.step([self.plan.grad.flatten()])
            tape.zero()
            losses.append(float(loss.numpy()[0]))
            print(f"iteration {iteration:3}  loss {losses[-1]:.4f}")
        return losses


def draw_poses(axes: Any, model: Any, poses: list[Any], title: str) -> None:
    """From the side, one after another."""
    data = mujoco.MjData(model)
    for place, index in enumerate(np.linspace(0, len(poses) - 1, POSES).astype(int)):
        data.qpos = poses[index]
        mujoco.mj_kinematics(model, data)
        for geom in np.flatnonzero(model.geom_bodyid):
            radius, half_length, _ = model.geom_size[geom]
            along = data.geom_xmat[geom].reshape(3, 3)[:, 2] * max(half_length, 1e-3)
            x, _, z = np.transpose([data.geom_xpos[geom] - along, data.geom_xpos[geom] + along])
            width = 170 * radius  # in points
            axes.plot(
                x + 0.9 * place, z, "o-", color="tab:orange", linewidth=width, markersize=width
            )
    axes.axhline(0, color="gray")
    axes.set(title=title, aspect="equal", xlim=(-0.6, 0.9 * POSES), ylim=(-0.1, 1.8), xticks=[])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default="humanoid.png", help="the picture to write")
    add(
        "--controls", type=int, default=16, help=f"each for {STEPS_PER_CONTROL} steps (%(default)s)"
    )
    add("--iterations", type=int, default=40, help="of Adam (%(default)s)")
    add("--device", default="cpu", help="cpu or cuda:N (%(default)s)")
    options = parser.parse_args()
    if options.controls < 1 or options.iterations < 1:
        parser.error("--controls and --iterations must be at least 1")

    with wp.ScopedDevice(options.device):
        jump = Jump(options.controls)
        _, before = jump.roll_out()
        losses = jump.optimise(options.iterations)
        _, after = jump.roll_out()

    figure = Figure(figsize=(11, 5.5), layout="constrained")
    panels = figure.subplot_mosaic("BBL;AAL")
    draw_poses(panels["B"], jump.model, before, "With no controls")
    draw_poses(panels["A"], jump.model, after, "With the controls that were found")
    panels["L"].plot(losses, ".-")
    panels["L"].set(title="Loss", xlabel="iteration", ylim=(0, None))
    figure.savefig(options.output, dpi=90)
    heights = f"{after[-1][2]:.2f} m, and at {before[-1][2]:.2f} m with no controls"
    print(f"The torso ends at {heights}. Wrote {options.output}")


if __name__ == "__main__":
    main()
