"""Long runs of early exits, and literals that overflow."""

import warnings

import numpy as np
import pytest

import adjit as wp

GUARDS = 300


def load(source, interpret):
    module = wp.Module("limits.aj", source)
    module.options["interpret"] = interpret
    return module.get_kernel("k")


def check_guards(kernel, guards):
    """Guard n gives n * x for an x below n. Past them all, the result is -x."""
    values = np.array([0.5, 31.5, 32.5, 33.5, 64.5, 256.5, 299.5, 400], np.float32)
    x, y = wp.array(values, requires_grad=True), wp.zeros(8, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, 8, [x, y])
    results = y.numpy().tolist()
    tape.backward(grads={y: wp.ones_like(y)})
    slopes = np.where(values < guards, np.ceil(values), -1)
    assert (results, x.grad.numpy().tolist()) == ((slopes * values).tolist(), slopes.tolist())


def check_returns(count, interpret):
    guards = "".join(f"if a < {n} {{ return {n} * a }}\n" for n in range(1, count + 1))
    source = f"func f(a: f32) {{\n{guards} return -a }}\n"
    source += "kernel k(x: f32[], y: f32[]) { y[tid()] = f(x[tid()]) }"
    check_guards(load(source, interpret), count)


def test_hundreds_of_early_returns_in_a_row():
    with wp.ScopedDevice("cpu"):
        check_returns(GUARDS, interpret=True)


def test_a_run_that_is_closed_and_reopened_compiles(device):
    check_returns(36, interpret=False)


@pytest.mark.parametrize("leave", ["continue", "break", "return", "if a > 0 { return }"])
def test_names_outlive_a_run_of_early_exits(leave):
    """Each guard uses what was declared between much earlier ones."""
    names = """let rest = x[tid():]; let pair = (a, 2); let size = i32(3)
        let half = 0.5 if a > 0 else 1; let trips = 0..tid() + 1; var total = a\n"""
    uses = "(rest[0] + pair[0] + total) * half * pair[1] / len(vec<size, f32>())"
    guards = [
        f"let v{n} = {n} * {uses if n > 40 else 'a'}\n"
        f"if a < {n} {{ y[tid()] = v{n}; {leave} }}\n{names if n == 5 else ''}"
        for n in range(1, GUARDS + 1)
    ]
    last = "for j in trips { if j == tid() { y[j] = v1 - v2 } }"
    body = f"for _ in 0..len(x) / 8 {{ let a = x[tid()]\n{''.join(guards)}{last} }}"
    with wp.ScopedDevice("cpu"):
        check_guards(load(f"kernel k(x: f32[], y: f32[]) {{ {body} }}", True), GUARDS)


def warnings_of(statement):
    source = f"kernel k(s: f32, d: f64, h: f16, c: bool) {{\n{statement} }}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        wp.launch(load(source, True), 1, [1.0, 1.0, 1.0, True], device="cpu")
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("statement", "scalar"),
    [
        ("a = s * 1e39", "f32"),
        ("a = -1e39", "f32"),
        ("a = s < 1e20 * 1e20", "f32"),
        ("a = vec2(1e39, 0)", "f32"),
        ("a = clamp(s, 0, 1e39)", "f32"),
        ("a = s * (1e39 if c else 0.0)", "f32"),
        ("a = sqrt(1e60) + 1", "f32"),
        ("static for i in 0..3 { a = s * 1e39 }", "f32"),
        ("a = h * 100000", "f16"),
        ("a = d * 1e309", "f64"),
        ("a = d * (1e300 * 1e300)", "f64"),
    ],
)
def test_a_literal_that_overflows_warns_once(statement, scalar):
    (message,) = warnings_of(statement)
    assert message.startswith("limits.aj:2:")
    assert f"too large for {scalar}, and becomes an infinity" in message


@pytest.mark.parametrize(
    "statement",
    [
        "a = s * 3.4028235e38 + s * (1e39 / 1e9) + s * inf",
        "a = d * 1e39 + f64(1e300) + clamp(d, 0, 1e300)",
        "a = d * (1e300 if c else 0.0)",
        "a = d * (sqrt(1e60) + 1)",
        "a = i32(1e39)",
    ],
)
def test_one_that_fits_where_it_is_used_does_not(statement):
    assert warnings_of(statement) == []


def test_a_python_kernel_warns_at_its_own_line(device):
    @wp.kernel
    def scale(x: wp.array(dtype=float)):
        x[0] = x[0] * 1e39

    x = wp.ones(1)
    with pytest.warns(wp.AdjitWarning, match=r"too large for f32.*\n *x\[0\] = x\[0\] \* 1e39"):
        wp.launch(scale, 1, [x])
    assert x.numpy()[0] == np.inf
