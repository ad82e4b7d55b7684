"""MuJoCo Warp's humanoid, in worlds that differ, on adjit and on Warp. Needs mujoco-warp."""

import copy
import importlib
import importlib.util
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.large import cpu_seconds
from benchmarks.peers import ADJIT
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.start_up import CACHE_VARIABLES
from benchmarks.timing import Figure, measure

STEPS = 10  # in each timing
TAPED_STEPS = 100
FEW_WORLDS = 16
MANY_WORLDS = 256
STARTS = {"import and first step, empty caches": False, "the same in a graph": True}


class Worlds:
    """Each starts in a squat, with velocities and controls of its own."""

    def __init__(self, count: int, device: str) -> None:
        if os.environ.get("BENCHMARK_LIBRARY") != "warp":
            importlib.import_module("adjit.as_warp")
        self.wp, self.mujoco, self.mjw = map(
            importlib.import_module, ("warp", "mujoco", "mujoco_warp")
        )
        self.wp.config.log_level = self.wp.LOG_WARNING
        self.wp.set_device(device)
        path = Path(self.mjw.__file__).parent / "test_data" / "humanoid" / "humanoid.xml"
        self.model = self.mujoco.MjModel.from_xml_path(str(path))
        self.data = self.mujoco.MjData(self.model)
        self.mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        self.m = self.mjw.put_model(self.model)
        self.d = self.mjw.put_data(self.model, self.data, nworld=count, nconmax=24, njmax=64)
        rng = np.random.default_rng(0)
        self.velocities = rng.uniform(-0.2, 0.2, self.d.qvel.shape)
        self.controls = rng.uniform(-0.2, 0.2, self.d.ctrl.shape)
        self.d.ctrl.assign(self.controls.astype(np.float32))
        self.reset()

    def reset(self) -> None:
        self.d.qpos.assign(np.tile(self.data.qpos, (self.d.nworld, 1)).astype(np.float32))
        self.d.qvel.assign(self.velocities.astype(np.float32))
        self.d.qacc_warmstart.zero_()
        self.wp.synchronize()

    def capture(self) -> None:
        with self.wp.ScopedCapture() as capture:
            self.mjw.step(self.m, self.d)
        self.graph = capture.graph

    def advance(self, steps: int = STEPS) -> None:
        for _ in range(steps):
            self.wp.capture_launch(self.graph)
        self.wp.synchronize()

    def in_c(self, world: int, steps: int, nudge: Any = 0.0) -> Any:
        data = copy.copy(self.data)
        data.qvel, data.ctrl = self.velocities[world], self.controls[world] + nudge
        self.mujoco.mj_step(self.model, data, steps)
        return data.qpos

    def is_right(self, steps: int) -> bool:
        return bool(np.abs(self.d.qpos.numpy()[-1] - self.in_c(-1, steps)).max() < 1e-3)


def per_thousand(figure: Figure, worlds: int) -> Figure:
    return Figure(figure.median * 1000 / (worlds * STEPS), figure.spread)


def time_steps(count: int, settings: Settings) -> Cell:
    worlds = Worlds(count, settings.device)
    worlds.mjw.step(worlds.m, worlds.d)
    worlds.capture()
    figure = measure(worlds.advance, worlds.reset, settings.seconds)
    return Cell(per_thousand(figure, count), worlds.is_right(STEPS))


def time_c_engine(count: int, settings: Settings) -> Cell:
    worlds = Worlds(count, "cpu")
    data = worlds.mujoco.MjData(worlds.model)

    def work() -> None:
        for world in range(count):
            data.qpos, data.qacc_warmstart = worlds.data.qpos, 0
            data.qvel, data.ctrl = worlds.velocities[world], worlds.controls[world]
            worlds.mujoco.mj_step(worlds.model, data, STEPS)

    return Cell(per_thousand(measure(work, lambda: None, settings.seconds), count), True)


def time_first_step(device: str, in_graph: bool) -> Cell:
    start = time.perf_counter()
    worlds = Worlds(FEW_WORLDS, device)
    if in_graph:
        worlds.capture()
        worlds.advance(1)
    else:
        worlds.mjw.step(worlds.m, worlds.d)
        worlds.wp.synchronize()
    return Cell(Figure(time.perf_counter() - start, 0), worlds.is_right(1))


def time_gradient(count: int, settings: Settings) -> list[Cell]:
    """The steps alone, and with the gradient of the last heights by the controls.

    Then the wall and CPU time of the first gradient. The capture has compiled the steps by then, so
    that is the time to compile their adjoints, if the caches have none.
    """
    worlds = Worlds(count, settings.device)
    wp = worlds.wp
    worlds.capture()
    controls = wp.clone(worlds.d.ctrl, requires_grad=True)

    def differentiate(steps: int) -> None:
        controls.grad.zero_()
        with wp.Tape(force_backward=True) as tape:
            wp.copy(worlds.d.ctrl, controls)
            for _ in range(steps):
                wp.capture_launch(worlds.graph)
            loss = wp.utils.array_sum(worlds.d.qpos[:, 2], out=wp.zeros(1))
        tape.backward(loss)
        wp.synchronize()

    # Over many steps the two engines' contacts part ways, so a short run is checked.
    start, cpu_start = time.perf_counter(), cpu_seconds()
    differentiate(STEPS)
    first = time.perf_counter() - start, cpu_seconds() - cpu_start
    gradient = controls.grad.numpy()[0].astype(np.float64)
    nudge = 1e-6 * gradient / np.linalg.norm(gradient)
    change = worlds.in_c(0, STEPS, nudge)[2] - worlds.in_c(0, STEPS, -nudge)[2]
    is_right = bool(abs(change / (2 * gradient @ nudge) - 1) < 1e-2)

    plain = measure(lambda: worlds.advance(TAPED_STEPS), worlds.reset, 0)
    taped = measure(lambda: differentiate(TAPED_STEPS), worlds.reset, 0)
    compiling = [Cell(Figure(seconds, 0), is_right) for seconds in first]
    return [Cell(plain, True), Cell(taped, is_right), *compiling]


def section(settings: Settings) -> list[Table]:
    if importlib.util.find_spec("mujoco_warp") is None:
        print("leaving out the humanoid: no mujoco_warp", file=sys.stderr)
        return []
    one_thread = {"ADJIT_NUM_THREADS": "1"}
    cases = {"8,192 worlds": (8192, {})}
    if settings.device == "cpu":
        cases = {"256 worlds, one thread": (256, one_thread), "4,096 worlds": (4096, {})}
    steps: dict[str, Column] = {}
    starts: dict[str, Column] = {}
    for peer in settings.kernel_peers:
        with tempfile.TemporaryDirectory() as folder:
            starts[peer.title] = {}
            for row, in_graph in STARTS.items():
                caches = {name: f"{folder}/{name}-{in_graph}" for name in CACHE_VARIABLES}
                first = run_as(
                    peer, "humanoid.time_first_step", settings.device, in_graph, **caches
                )
                starts[peer.title][row] = first or Cell()
            steps[peer.title] = {
                row: run_as(peer, "humanoid.time_steps", count, settings, **caches, **variables)
                or Cell()
                for row, (count, variables) in cases.items()
            }
            if peer is ADJIT:
                gradients = {
                    f"{TAPED_STEPS} steps of {count} worlds": run_as(
                        peer, "humanoid.time_gradient", count, settings, **caches
                    )
                    or [Cell()] * 4
                    for count in (FEW_WORLDS, MANY_WORLDS)
                }
    if settings.device == "cpu":
        in_c = run_as(ADJIT, "humanoid.time_c_engine", 256, settings)
        steps["MuJoCo's C engine"] = {"256 worlds, one thread": in_c or Cell()}
    *_, compiling, compiling_cpu = next(iter(gradients.values()))
    starts[ADJIT.title] |= {
        "then compiling the adjoints": compiling,
        "the same in CPU time": compiling_cpu,
    }
    plain, taped = ({row: cells[i] for row, cells in gradients.items()} for i in range(2))
    return [
        Table("The humanoid: 1,000 steps of a world", "ms", steps),
        Table("The humanoid's start", "s", starts),
        Table("The humanoid's gradient", "ms", {"adjit": plain, "adjit, with the gradient": taped}),
    ]
