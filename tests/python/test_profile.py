"""The profiler, the timings as in Warp, and the code that a launch ran."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import adjit as wp


@wp.kernel
def square(x: wp.array(dtype=float), y: wp.array(dtype=float)):
    y[wp.tid()] = x[wp.tid()] * x[wp.tid()]


def pair():
    return wp.full(1000, 3.0, requires_grad=True), wp.zeros(1000, requires_grad=True)


def launches(profile):
    return Counter((a.name, a.purpose) for a in profile.activities if a.kind == "launch")


def test_kernels_and_adjoints_have_rows(device):
    x, y = pair()
    seed = wp.ones_like(y)
    with wp.Profile() as profile:
        with wp.Tape() as tape:
            wp.launch(square, 1000, [x, y])
        tape.backward(grads={y: seed})
        wp.launch(square, 1000, [x, y])
    assert launches(profile) == {("square", "kernel"): 2, ("square", "adjoint"): 1}
    assert all(a.elapsed >= 0 and a.start >= 0 for a in profile.activities)
    assert {a.device for a in profile.activities if a.kind == "launch"} == {wp.get_device(device)}
    rows = {line.split("  ")[0]: line.split() for line in str(profile).splitlines()}
    assert rows["square"][1:3] == [device, "2"]
    assert rows["square, adjoint"][2:4] == [device, "1"]
    assert "100.0%" in rows["total"]


def test_compiling_is_counted_apart(device):
    @wp.kernel(module="unique")
    def fresh(x: wp.array(dtype=float)):
        x[wp.tid()] = 0.125

    x = wp.zeros(4)
    with wp.Profile() as profile:
        wp.launch(fresh, 4, [x])
        wp.launch(fresh, 4, [x])
    assert [a.kind for a in profile.activities] == ["compile", "launch", "launch"]


def test_a_graph_shows_its_steps_and_capturing_shows_nothing(device):
    x, y = pair()
    with wp.Profile() as capturing, wp.ScopedCapture() as capture:
        wp.launch(square, 1000, [x, y])
        wp.copy(x, y)
    assert {a.kind for a in capturing.activities} <= {"compile"}
    with wp.Profile() as profile:
        wp.capture_launch(capture.graph)
    assert [a.kind for a in profile.activities] == ["launch", "copy", "graph"]
    wp.capture_launch(capture.graph)
    np.testing.assert_array_equal(x.numpy(), 81.0)


def test_kernels_of_one_name_are_told_apart(device):
    @wp.kernel(module="unique", name="twin")
    def first(x: wp.array(dtype=float)):
        x[0] = 1.0

    @wp.kernel(module="unique", name="twin")
    def second(x: wp.array(dtype=float)):
        x[0] = 2.0

    x = wp.zeros(1)
    with wp.Profile() as profile:
        wp.launch(first, 1, [x])
        wp.launch(second, 1, [x])
    rows = [line for line in str(profile).splitlines() if line.startswith("twin")]
    assert len(rows) == 2
    assert all(row.startswith("twin at test_profile.py:") for row in rows)


def test_profiles_nest(device):
    x, y = pair()
    with wp.Profile() as outer:
        wp.launch(square, 1000, [x, y])
        with wp.Profile() as inner:
            wp.launch(square, 1000, [x, y])
        wp.launch(square, 1000, [x, y])
    assert (launches(outer).total(), launches(inner).total()) == (3, 1)


def test_the_trace_is_json_with_a_slice_for_each_activity(device, tmp_path):
    x, y = pair()
    with wp.Profile() as profile:
        wp.launch(square, 1000, [x, y])
        y.zero_()
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["name"] for event in slices[-2:]] == ["square", "(memset)"]
    durations = [1e3 * a.elapsed for a in profile.activities]
    assert [event["dur"] for event in slices] == pytest.approx(durations, abs=1e-3)


def test_timings_follow_their_filter(device, capsys):
    x, y = pair()
    with wp.ScopedTimer("step", cuda_filter=wp.TIMING_KERNEL | wp.TIMING_MEMSET) as timer:
        wp.launch(square, 1000, [x, y])
        wp.copy(x, y)
        y.zero_()
    assert [(r.name, r.filter) for r in timer.timing_results] == [
        ("forward kernel square", wp.TIMING_KERNEL),
        ("memset", wp.TIMING_MEMSET),
    ]
    assert "forward kernel square" in capsys.readouterr().out

    wp.timing_begin(wp.TIMING_KERNEL | wp.TIMING_KERNEL_BUILTIN)
    wp.utils.array_sum(x)
    assert {result.filter for result in wp.timing_end()} == {wp.TIMING_KERNEL_BUILTIN}


def test_misuse_is_explained():
    with pytest.raises(wp.Error, match="needs a timing_begin"):
        wp.timing_end()
    with pytest.raises(wp.Error, match="measured nothing"):
        str(wp.Profile())
    with wp.Profile() as profile, pytest.raises(wp.Error, match="end the profile"):
        str(profile)


def test_emit_shows_the_variant_that_ran(device):
    @wp.kernel(module="unique")
    def shifted(x: wp.array(dtype=float), y: wp.array(dtype=float), n: int):
        y[wp.tid()] = 2.0 * x[wp.tid() - n]

    with pytest.raises(wp.Error, match="has not run"):
        shifted.emit()
    x, y = pair()
    wp.launch(shifted, 1000, [x, y, 1])
    assert "index" in shifted.emit("ssa")
    with wp.Tape() as tape:
        wp.launch(shifted, 1000, [x, y, 0])
    assert "index" not in shifted.emit("ssa")
    tape.backward(grads={y: wp.ones_like(y)})
    if device == "cpu":
        assert "adjit_run" in shifted.emit(adjoint=True)
        assert "memfd:adjoint_shifted" in Path("/proc/self/maps").read_text()
    else:
        assert "adjoint_shifted(" in shifted.emit(adjoint=True)
    with pytest.raises(ValueError, match="'source' or 'ssa'"):
        shifted.emit("fortran")
