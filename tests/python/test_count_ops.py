"""adjit.instrument.count_ops."""

import inspect

import numpy as np
import pytest

import adjit as wp
from adjit.instrument import count_ops

N = 300


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.func)
    return next(first + offset for offset, line in enumerate(lines) if text in line)


@wp.kernel
def axpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


@wp.kernel
def uneven(x: wp.array(dtype=float), trips: wp.array(dtype=int), total: wp.array(dtype=float)):
    i = wp.tid()
    value = x[i]
    if value > 0.5:
        value = value * 0.25
    for _ in range(trips[i]):
        value = wp.sin(value)
    total[0] += value


def uneven_arguments():
    rng = np.random.default_rng(1)
    x, trips = rng.random(N, np.float32), rng.integers(0, 200, N, np.int32)
    total = wp.zeros(1, requires_grad=True)
    total.grad.fill_(1.0)
    return x, trips, [wp.array(x, requires_grad=True), wp.array(trips), total]


def test_the_launch_runs_and_each_op_is_counted_unfused(device):
    x, y = wp.array(np.arange(N, dtype=np.float32)), wp.ones(N)
    counts = count_ops(axpy, N, [2.0, x], [y])
    assert y.numpy().tolist() == [2 * i + 1 for i in range(N)]
    assert {name: part.count() for name, part in counts.by_op().items()} == {
        ("tid", "i32"): N,
        ("index", "i64"): 2 * N,
        ("load", "f32"): 2 * N,
        ("mul", "f32"): N,
        ("add", "f32"): N,
        ("store", "f32"): N,
    }
    assert (counts.flops, counts.bytes, counts.intensity) == (2 * N, 12 * N, 1 / 6)
    assert sum(row.bytes_written for row in counts.rows) == 4 * N


def test_branches_and_loops_count_what_ran_on_each_line(device):
    x, trips, args = uneven_arguments()
    counts = count_ops(uneven, N, args)
    lines = counts.by_line()
    assert lines[__file__, line_of(uneven, "0.25")].count("mul") == (x > 0.5).sum()
    assert lines[__file__, line_of(uneven, "wp.sin")].flops == trips.sum()
    assert lines[__file__, line_of(uneven, "range")].count("loop") == trips.sum()
    assert lines[__file__, line_of(uneven, "total[0]")].bytes == 8 * N
    assert counts.count("if") == N


@pytest.mark.parametrize("adjoint", [False, True])
def test_counts_are_the_interpreters_for_each_block_size_and_option(device, adjoint, monkeypatch):
    def rows(**more):
        return count_ops(uneven, N, uneven_arguments()[2], adjoint=adjoint, **more).rows

    with monkeypatch.context() as patch, wp.ScopedDevice("cpu"):
        for name, value in {"interpret": True, "fuse_fp": False, "check_bounds": False}.items():
            patch.setattr(wp.config, name, value)
        expected = rows()
    assert len(expected) > 8
    for block_dim in (64, 256, 1024):
        assert rows(block_dim=block_dim) == expected


def test_an_adjoint_is_counted_and_gives_the_gradient(device):
    _, trips, args = uneven_arguments()
    counts = count_ops(uneven, N, args, adjoint=True)
    assert counts.by_line()[__file__, line_of(uneven, "wp.sin")].count("cos") == trips.sum()
    assert counts.count("sin") > trips.sum() - N  # The replay.
    assert args[2].numpy()[0] == 0

    again = uneven_arguments()[2]
    wp.launch(uneven, N, again, adjoint=True)
    np.testing.assert_allclose(args[0].grad.numpy(), again[0].grad.numpy(), rtol=1e-5)


def test_an_adjoint_that_needs_overwritten_values_is_counted_too(device):
    @wp.kernel
    def square(x: wp.array(dtype=float)):
        i = wp.tid()
        x[i] = x[i] * x[i]

    x = wp.array([1.0, 2.0, 3.0], dtype=float, requires_grad=True)
    x.grad.fill_(1.0)
    counts = count_ops(square, 3, [x], adjoint=True)
    assert x.numpy().tolist() == [1, 2, 3]
    assert x.grad.numpy().tolist() == [2, 4, 6]
    assert (counts.count("mul", "f32"), counts.count("store")) == (6, 0)


def test_native_code_runs_and_is_reported_as_not_counted(device):
    @wp.func_native("float *p = &x; return 3.0f * *p * x;")
    def tripled_square(x: float) -> float: ...

    @wp.kernel
    def call(x: wp.array(dtype=float)):
        x[wp.tid()] = tripled_square(x[wp.tid()]) + 1.0

    x = wp.full(5, 2.0)
    counts = count_ops(call, 5, [x])
    assert x.numpy().tolist() == [13] * 5
    assert [(row.op, row.count) for row in counts.not_counted] == [("native", 5)]
    assert (counts.flops, counts.count("native")) == (5, 0)
    assert "not counted: native code at test_count_ops.py:" in str(counts)


def test_the_histogram_shows_ops_lines_and_intensity(device):
    shown = str(count_ops(axpy, 1000, [2.0, wp.ones(1000), wp.ones(1000)])).splitlines()
    assert shown[0] == "kernel 'axpy': 8,000 ops, 2,000 flops, 12,000 bytes, 0.167 flops per byte"
    bars = {" ".join(line.split()[:2]): line.count("#") for line in shown}
    assert (bars["load f32"], bars["mul f32"]) == (32, 16)
    assert shown[-1].startswith(f"test_count_ops.py:{line_of(axpy, 'y[i] =')}")
    assert shown[-1].endswith("y[i] = a * x[i] + y[i]")


def test_no_threads_count_nothing(device):
    counts = count_ops(axpy, 0, [2.0, wp.ones(1), wp.ones(1)])
    assert (counts.rows, counts.intensity) == ((), 0)
    assert "0 ops" in str(counts)


def test_a_tape_keeps_what_a_counted_launch_overwrites(device):
    x, y = wp.array([3.0], dtype=float), wp.zeros(1, requires_grad=True)
    a = wp.Parameter(2.0)
    with wp.Tape() as tape:
        wp.launch(axpy, 1, [a, x, y])
    count_ops(axpy, 1, [1.0, wp.ones(1), x])
    tape.backward(y)
    assert float(a.grad) == 3


def test_mistakes_are_refused(device):
    args = [2.0, wp.ones(4), wp.ones(4)]
    with pytest.raises(wp.KernelFault, match="index 4 is out of range"):
        count_ops(axpy, 5, args)
    with pytest.raises(wp.ArgumentTypeError, match="3 arguments"):
        count_ops(axpy, 4, args[:2])
    with pytest.raises(wp.ArgumentTypeError, match="@kernel"):
        count_ops(print, 4, args)
    with wp.Tape(), pytest.raises(wp.Error, match="while a tape records"):
        count_ops(axpy, 4, args)
    with wp.ScopedCapture(), pytest.raises(wp.Error, match="while a graph is captured"):
        count_ops(axpy, 4, args)
    with pytest.raises(wp.Error, match="cannot count ops in forward mode"):
        wp.autograd.jvp(lambda x: count_ops(axpy, 4, [2.0, x, args[2]]), [args[1]], [args[1]])
