"""Compiling Newton's largest kernel, which finds the contacts of convex shapes. Needs newton.

It runs in a new process with empty caches. The figures are CPU time, the compilers' included.
"""

import importlib
import importlib.util
import os
import sys
import tempfile
from typing import Any

import numpy as np

from benchmarks.large import cpu_seconds
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.start_up import CACHE_VARIABLES
from benchmarks.timing import Figure

KERNEL = "narrow_phase_kernel_gjk_mpr"
OVERLAP = 0.01


def time_first_collision(device: str) -> Column:
    """A cylinder sinks a little into the top of a box."""
    if os.environ.get("BENCHMARK_LIBRARY") != "warp":
        importlib.import_module("adjit.as_warp")
    wp: Any = importlib.import_module("warp")
    newton = importlib.import_module("newton")
    wp.config.log_level = wp.LOG_WARNING
    wp.set_device(device)
    builder = newton.ModelBuilder()
    builder.add_shape_box(-1, hx=1.0, hy=1.0, hz=0.5)
    body = builder.add_body(xform=wp.transform((0.0, 0.0, 1.0 - OVERLAP), wp.quat_identity()))
    builder.add_shape_cylinder(body, radius=0.25, half_height=0.5)
    model = builder.finalize()
    state = model.state()

    launch, seconds = wp.launch, []

    def timed_launch(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
        start = cpu_seconds()
        result = launch(kernel, *arguments, **keywords)
        if KERNEL in kernel.key:
            seconds.append(cpu_seconds() - start)
        return result

    wp.launch = timed_launch
    start = cpu_seconds()
    pipeline = newton.CollisionPipeline(model)
    contacts = pipeline.contacts()
    pipeline.collide(state, contacts)
    wp.synchronize()
    whole = cpu_seconds() - start

    # Each point is in its own shape's frame.
    count = contacts.rigid_contact_count.numpy()[0]
    points = contacts.rigid_contact_point0, contacts.rigid_contact_point1
    heights = np.abs([each.numpy()[:count, 2] for each in points])
    normals = np.abs(contacts.rigid_contact_normal.numpy()[:count, 2])
    is_right = bool(
        count >= 3 and np.allclose(heights, 0.5, 1e-3) and np.allclose(normals, 1, 1e-3)
    )
    return {
        f"`{KERNEL}`": Cell(Figure(seconds[0], 0), is_right),
        "the whole first collision": Cell(Figure(whole, 0), is_right),
    }


def section(settings: Settings) -> list[Table]:
    if importlib.util.find_spec("newton") is None:
        print("leaving out the narrow phase: no newton", file=sys.stderr)
        return []
    columns = {}
    for peer in settings.kernel_peers:
        with tempfile.TemporaryDirectory() as folder:
            caches = {variable: f"{folder}/{variable}" for variable in CACHE_VARIABLES}
            column = run_as(peer, "narrow_phase.time_first_collision", settings.device, **caches)
        columns[peer.title] = column or {f"`{KERNEL}`": Cell()}
    return [Table("Compiling Newton's narrow phase", "s", columns)]
