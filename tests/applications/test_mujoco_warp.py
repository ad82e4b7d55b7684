"""MuJoCo Warp on adjit, against MuJoCo's C engine. The tests named `small` suit CI."""

import copy
from pathlib import Path

import mujoco
import mujoco_warp as mjw
import numpy as np
import pytest
import warp as wp

MODELS = Path(mjw.__file__).parent / "test_data"
WORLDS = 2
STEPS = 3

BLOCK = """
<mujoco>
  <option timestep="0.005" cone="{cone}" tolerance="1e-10"/>
  <worldbody>
    <geom type="plane" size="5 5 .1" friction="0.1"/>
    <body pos="0 0 .099">
      <freejoint name="free"/><geom pos=".001 0 0" size=".1" friction=".4"/>
    </body>
  </worldbody>
  <actuator><motor joint="free" gear="10 0 0 0 0 0"/></actuator>
  <keyframe><key qpos="0 0 .099 1 0 0 0" qvel="1 .3 -.1 0 0 0" ctrl=".5"/></keyframe>
</mujoco>
"""

ARM = """
<mujoco>
  <worldbody>
    <body>
      <joint name="shoulder" axis="0 1 0" damping=".1"/>
      <geom type="capsule" fromto="0 0 0 .3 0 0" size=".03"/>
      <body pos=".3 0 0">
        <joint name="elbow" axis="0 0 1"/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".03"/>
        <body pos=".3 0 0"><joint type="ball"/><geom pos=".05 .02 0" size=".04"/></body>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="shoulder"/><position joint="elbow" kp="5"/></actuator>
  <keyframe><key qpos=".3 .5 1 0 0 0" qvel="1 -2 .5 .2 1" ctrl=".2 -.4"/></keyframe>
</mujoco>
"""

HULLS = """
<mujoco>
  <option timestep="0.005" tolerance="1e-10" ccd_tolerance="1e-9"/>
  <worldbody>
    <geom type="box" size="1 1 .1" pos="0 0 -.1"/>
    <body pos="0 0 .098"><freejoint/><geom type="ellipsoid" size=".15 .12 .1"/></body>
  </worldbody>
  <keyframe><key qpos="0 0 .098 1 .02 .03 0" qvel=".5 .3 -.1 0 0 1"/></keyframe>
</mujoco>
"""

WRITTEN_HERE = {
    "small arm": ARM,
    "contact": BLOCK.format(cone="pyramidal"),
    "elliptic cone": BLOCK.format(cone="elliptic"),
    "convex": HULLS,
}


def load(name):
    if name in WRITTEN_HERE:
        model = mujoco.MjModel.from_xml_string(WRITTEN_HERE[name])
    else:
        model = mujoco.MjModel.from_xml_path(str(MODELS / name))
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    if name not in WRITTEN_HERE:
        data.qvel += np.random.default_rng(0).uniform(-0.1, 0.1, model.nv)
        data.ctrl += 0.3
    mujoco.mj_forward(model, data)
    return model, data


def stepped_in_c(model, data, steps=STEPS):
    data = copy.copy(data)
    mujoco.mj_step(model, data, steps)
    return data


@pytest.mark.parametrize(
    "name",
    [
        "small arm",
        "humanoid/humanoid.xml",
        "tendon/wrap.xml",
        "actuation/muscle.xml",
        "constraints.xml",
        "hfield/hfield.xml",
        "flex/floppy.xml",
    ],
)
def test_steps_in_a_graph_give_the_c_engines_state(device, name):
    model, data = load(name)
    m, d = mjw.put_model(model), mjw.put_data(model, data, nworld=WORLDS)
    with wp.ScopedCapture() as capture:
        mjw.step(m, d)
    for _ in range(STEPS):
        wp.capture_launch(capture.graph)
    expected = stepped_in_c(model, data)
    for field, tolerance in (("qpos", 1e-4), ("qvel", 2e-3)):
        right = getattr(expected, field)
        for world in getattr(d, field).numpy():
            assert np.abs(world - right).max() <= tolerance * max(1, np.abs(right).max())


class Rollout:
    """A weighted sum of the last velocities, by the first ones, the controls and armatures."""

    def __init__(self, name):
        self.model, self.data = load(name)
        self.m = mjw.put_model(self.model)
        self.d = mjw.put_data(self.model, self.data, nworld=WORLDS)
        rng = np.random.default_rng(1)
        self.weights = rng.uniform(-1, 1, self.model.nv)
        self.inputs = [wp.clone(self.d.qvel), wp.clone(self.d.ctrl), wp.clone(self.m.dof_armature)]
        self.directions = [rng.uniform(-1, 1, each.shape[1]) for each in self.inputs]
        self.directions[2] *= 0.01

    def loss(self, qvel, ctrl, armature):
        for target, source in (
            (self.d.qvel, qvel),
            (self.d.ctrl, ctrl),
            (self.m.dof_armature, armature),
        ):
            wp.copy(target, source)
        for _ in range(STEPS):
            mjw.step(self.m, self.d)
        weights = wp.array(np.tile(self.weights / WORLDS, (WORLDS, 1)), dtype=float)
        return wp.utils.array_inner(self.d.qvel, weights, out=wp.zeros(1))

    def slopes_in_c(self, step=1e-6):
        def moved(index, by):
            model, data = copy.copy(self.model), copy.copy(self.data)
            (data.qvel, data.ctrl, model.dof_armature)[index][:] += by * self.directions[index]
            model.dof_M0 += model.dof_armature - self.model.dof_armature  # which the C engine uses
            return stepped_in_c(model, data).qvel @ self.weights

        return [(moved(index, step) - moved(index, -step)) / (2 * step) for index in range(3)]

    def slopes_by_tape(self, **options):
        for each in self.inputs:
            each.requires_grad = True
        with wp.Tape(force_backward=True, **options) as tape:
            loss = self.loss(*self.inputs)
        tape.backward(loss)
        pairs = zip(self.inputs, self.directions, strict=True)
        return [(each.grad.numpy() @ direction).sum() for each, direction in pairs]


def assert_slopes(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    "name", [*WRITTEN_HERE, "humanoid/humanoid.xml", "tendon/wrap.xml", "actuation/muscle.xml"]
)
def test_gradients_match_differences_of_the_c_engine(device, name):
    rollout = Rollout(name)
    assert_slopes(rollout.slopes_by_tape(), rollout.slopes_in_c())


def test_a_gradient_within_a_memory_budget(device):
    rollout = Rollout("contact")
    assert_slopes(rollout.slopes_by_tape(memory_budget=1 << 20), rollout.slopes_in_c())


def test_a_tangent(device):
    rollout = Rollout("contact")
    pairs = zip(rollout.inputs, rollout.directions, strict=True)
    tangents = [wp.array(np.broadcast_to(way, each.shape), dtype=float) for each, way in pairs]
    _, slope = wp.autograd.jvp(rollout.loss, rollout.inputs, tangents)
    assert_slopes(slope.numpy(), [sum(rollout.slopes_in_c())])
