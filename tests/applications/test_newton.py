"""The benchmark's scene for Newton reaches the kernel that it times, and has the right contacts."""

import importlib.util

import pytest

from benchmarks import narrow_phase, worker


@pytest.mark.skipif(importlib.util.find_spec("newton") is None, reason="no newton")
def test_a_cylinder_touches_a_box(device):
    column = worker.call("narrow_phase.time_first_collision", (str(device),), {})
    assert f"`{narrow_phase.KERNEL}`" in column
    assert all(cell.is_right for cell in column.values())
