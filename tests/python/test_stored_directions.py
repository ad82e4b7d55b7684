"""A direction and a length that pass through arrays, and cancel in a later launch."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import hvp, jvp
from derivatives import assert_near, differences

AT_REST = [[0.3, -0.2, 0.5], [0, 0, 0]]
MOVING = [[0.3, 0, 0], [0.01, 0.02, -0.03]]
REFUSAL = r"stored:\d+.*store the vector itself"
SOURCE = """
func along(v) {{ return dot(v, vec3(1, -2, 3)) }}
func turn(q) {{ return along(quat_rotate(q, vec3(0.5, 2, -1))) }}
kernel k(v: vec3[], w: vec3[], n: vec3[], t: f32[], both: vec4[], out: f32[]) {{
    let i = tid(); let thrice = 1 + len(v)
    {}
}}"""
SPLIT = "n[i] = normalize(v[i]); t[i] = length(v[i])"
JOIN = "out[i] = along(n[i]) * sin(t[i])"


class Program:
    """Each step is the body of a kernel, or a function of the arrays. `w` starts as zeros that
    have a derivative, but not by `v` at first order."""

    def __init__(self, *steps):
        self.steps = [
            step if callable(step) else wp.Module("stored", SOURCE.format(step)).get_kernel("k")
            for step in steps
        ]

    def __call__(self, v):
        kinds = {"n": wp.vec3, "t": float, "both": wp.vec4, "out": float}
        arrays = {"v": v, "w": v * 0.0} | {k: wp.zeros(len(v), dtype=kinds[k]) for k in kinds}
        for step in self.steps:
            if isinstance(step, wp.Kernel):
                wp.launch(step, len(v), list(arrays.values()))
            else:
                step(arrays)
        return wp.utils.array_sum(arrays["out"], out=wp.zeros(1, requires_grad=True))

    def gradient(self, points):
        v = vectors(points)
        with wp.Tape() as tape:
            loss = self(v)
        tape.backward(loss)
        return v.grad.numpy()

    def tangents(self, points):
        steps = np.eye(np.size(points)).reshape(-1, *np.shape(points))
        slopes = [jvp(self, [vectors(points)], [vectors(step)])[1].list() for step in steps]
        return np.reshape(slopes, np.shape(points))

    def differences(self, points):
        return differences(lambda x: self(vectors(x.reshape(-1, 3))).list()[0], points, 1e-3)


def vectors(points):
    return wp.array(points, dtype=wp.vec3, requires_grad=True)


def cloned(*names):
    return lambda arrays: arrays.update({name: wp.clone(arrays[name]) for name in names})


def through_scalars(arrays):
    arrays["n"] = wp.clone(arrays["n"].view(float)).view(wp.vec3)


GUARD = "let s = length(v[i]); t[i] = s"
CANCELLING = {
    "a rotation": (SPLIT, "out[i] = turn(quat_from_axis_angle(n[i], t[i]))"),
    "a matrix": (
        SPLIT,
        """let K = skew(n[i]); let R = identity(3, f32) + sin(t[i]) * K + (1 - cos(t[i])) * K * K
        out[i] = along(R * vec3(0.5, 2, -1))""",
    ),
    "the length again": ("n[i] = normalize(v[i])", "out[i] = along(n[i]) * length(v[i])"),
    "the direction again": ("t[i] = length(v[i])", "out[i] = along(normalize(v[i])) * t[i]"),
    "two launches": ("n[i] = normalize(v[i])", "t[i] = sqrt(dot(v[i], v[i]))", JOIN),
    "a stored vector": (
        "let u = cross(v[i], vec3(1, 2, 3)); w[i] = u; n[i] = normalize(u)",
        "out[i] = along(n[i]) * length(w[i])",
    ),
    "a copy of the vector": (
        "n[i] = normalize(v[i])",
        cloned("v"),
        "out[i] = along(n[i]) * length(v[i])",
    ),
    "copies": (SPLIT, cloned("n", "t"), JOIN),
    "a view": (SPLIT, through_scalars, JOIN),
    "a launch between": (SPLIT, "n[i] = -2 * n[i]; t[i] = tanh(t[i] / 2)", JOIN),
    "one array": (
        "both[i] = vec4(normalize(v[i]), length(v[i]))",
        "let b = both[i]; out[i] = along(vec3(b.x, b.y, b.z) * b.w)",
    ),
    "a quaternion": (
        "n[i], t[i] = quat_to_axis_angle(normalize(quat(v[i], 1.0)))",
        "out[i] = along(n[i] * t[i])",
    ),
    "a fixed axis": (f"{GUARD}; n[i] = where(s > 0, v[i] / s, vec3(1, 0, 0))", JOIN),
    "a guarded store": (f"{GUARD}; if s != 0 {{ n[i] = v[i] / s }}", JOIN),
    "a safe divisor": (f"{GUARD}; n[i] = v[i] / where(s > 0, s, 1)", JOIN),
    "a sign": ("n[i] = vec3(sign(v[i].x)); t[i] = abs(v[i].x)", JOIN),
    "a difference": (SPLIT, "out[i] = along(n[i] * (exp(t[i]) - 1))"),
    "a sum in a loop": (
        SPLIT,
        "var y = 0.0; for k in 0..thrice { y += along(n[i]) * t[i] }; out[i] = y",
    ),
    "a loop that carries both": (
        SPLIT,
        "var m = n[i]; var a = t[i]; for k in 0..thrice { m = -m; a /= 2 }; out[i] = along(m) * a",
    ),
    "a local array": (SPLIT, "var a = vec3(); a[i] = t[i]; out[i] = along(n[i]) * a[i]"),
    "a guard on the stored length": (
        SPLIT,
        "var y = 0.0; if t[i] > 0 { y = along(n[i]) * t[i] }; out[i] = y",
    ),
    "a guard on the length again": (
        "n[i] = normalize(v[i])",
        "let s = length(v[i]); if s > 0 { out[i] = along(n[i]) * s }",
    ),
    "a guarded write": (SPLIT, f"if t[i] > 0 {{ {JOIN} }}"),
    "a guarded sum": (SPLIT, "if t[i] != 0 { out[0] += along(n[i]) * t[i] }"),
    "an early return": (SPLIT, f"let s = t[i]; if s <= 0 {{ return }}; {JOIN}"),
}


@pytest.mark.parametrize("name", CANCELLING)
def test_what_cancels_is_refused_at_zero_only(device, name):
    program = Program(*CANCELLING[name])
    for derivative in (program.gradient, program.tangents):
        assert_near(derivative(MOVING), program.differences(MOVING), 2e-3)
        with pytest.raises(wp.GradientError, match=REFUSAL):
            derivative(AT_REST)


NOT_CANCELLING = {
    "a direction alone": (SPLIT, "out[i] = along(n[i]) + t[i]"),
    "a factor that is zero": (SPLIT, "out[i] = dot(n[i], w[i]) + n[i].x"),
    "the length of another vector": (SPLIT, "out[i] = along(n[i]) * length(w[i]) + n[i].x"),
    "a square": (SPLIT, "out[i] = along(n[i]) * (t[i] * t[i] + 1 - cos(t[i]))"),
    "two directions": (SPLIT, "out[i] = along(n[i]) * t[i] * n[i].x"),
    "a spring": (SPLIT, "out[i] = along(n[i]) * (t[i] - 0.25)"),
    "a guarded spring": (SPLIT, "out[i] = where(t[i] > 0, along(n[i]) * (t[i] - 0.25), 0)"),
    "a guard on another vector": (
        SPLIT,
        "out[i] = where(length(w[i]) > 0, along(n[i]) * t[i], n[i].x)",
    ),
    "another element's length": (SPLIT, "if i == 0 { out[0] = along(n[0]) * t[1] + n[0].x }"),
    "a constant length": (SPLIT, "out[i] = along(n[i]) * stop_gradient(t[i])"),
    "a threshold": (f"{GUARD}; if s > 1e-6 {{ n[i] = v[i] / s }}", JOIN),
    "a later threshold": (SPLIT, f"if t[i] > 1e-6 {{ {JOIN} }}"),
    "a softened divisor": (f"{GUARD}; n[i] = v[i] / (s + 1e-3)", JOIN),
    "cells that were not written": (f"if i == 0 {{ {SPLIT} }}", JOIN),
    "sums": ("n[0] += normalize(v[i]); t[0] += length(v[i])", JOIN),
    "an array that is used again": (SPLIT, "n[i] = v[i]", JOIN),
}


@pytest.mark.parametrize("name", NOT_CANCELLING)
def test_what_does_not_cancel_gives_zero(device, name):
    program = Program(*NOT_CANCELLING[name])
    gradient = program.gradient(AT_REST)
    assert gradient[0].any()
    assert not gradient[1].any()
    assert_near(program.tangents(AT_REST), gradient, 1e-5)


def split(vector):
    return f"let u = {vector}; n[i] = normalize(u); t[i] = length(u)"


def only_the_first(arrays):
    kernel = wp.Module("stored", SOURCE.format(SPLIT)).get_kernel("k")
    wp.launch(kernel, 1, list(arrays.values()))


IN_BOUNDS = f"if i < len(v) {{ {JOIN} }}"
PADDED = {
    "a masked vector": (split("v[i] * f32(i)"), JOIN),
    "a chosen vector": (split("where(i == 0, v[i], vec3())"), JOIN),
    "a clamped vector": (split("max(v[i] - vec3(0.2), vec3())"), JOIN),
    "a padded array": ("if i == 0 { w[i] = v[i] }", split("w[i]"), JOIN),
    "a point's distance from itself": (split("v[i] - v[0]"), JOIN),
    "a triangle with two corners": (split("cross(v[i], v[0])"), JOIN),
    "a shorter launch": (only_the_first, JOIN),
    "a masked store": (f"if i == 0 {{ {SPLIT} }}", IN_BOUNDS),
    "a cut-off": (f"if length(v[i]) < 0.1 {{ {SPLIT} }}", IN_BOUNDS),
    "a cut-off and a guard": (f"if length(v[i]) < 0.1 {{ {SPLIT} }}", f"if t[i] > 0 {{ {JOIN} }}"),
    "a slot that is not taken": ("n[0] = normalize(v[0]); t[0] = length(v[0])", JOIN),
    "masked parts": ("n[i] = normalize(v[i]) * f32(i); t[i] = length(v[i]) * f32(i)", JOIN),
    "a later mask": (SPLIT, "if i == 0 { n[i] = vec3(); t[i] = 0 }", JOIN),
    "a later fill": (SPLIT, lambda arrays: [arrays[k][:1].zero_() for k in "nt"], JOIN),
    "a soft threshold": ("n[i] = vec3(sign(v[i].x)); t[i] = max(abs(v[i].x) - 0.1, 0)", JOIN),
}


@pytest.mark.parametrize("name", PADDED)
def test_zeros_that_stay_zero_are_not_refused(device, name):
    program = Program(*PADDED[name])
    for derivative in (program.gradient, program.tangents):
        assert_near(derivative(MOVING), program.differences(MOVING), 2e-3)


@pytest.mark.parametrize("join", [JOIN, f"if t[i] > 0 {{ {JOIN} }}"])
def test_a_zero_cotangent_gives_zero(device, join):
    gradient = Program(SPLIT, join, "out[i] *= f32(1 - i)").gradient(AT_REST)
    assert_near(gradient, Program(SPLIT, JOIN).gradient(AT_REST[:1] * 2) * [[1], [0]], 1e-6)


def curvature(code, points):
    program = Program(SPLIT, f"out[i] = {code}")
    return hvp(program, [vectors(points)], [vectors(MOVING)])[0].numpy()


@pytest.mark.parametrize(
    "code",
    [
        "along(n[i]) * t[i]",
        "0.5 * w[i].x + t[i] * t[i]",
        "t[i] ** 2.0",
        "cos(2 * t[i])",
        "(1 - exp(-t[i])) ** 2.0",
        "n[i].x * t[i] * t[i] * n[i].y + n[i].x * n[i].y * (t[i] * t[i])",
    ],
)
def test_a_lost_curvature_is_refused(device, code):
    with pytest.raises(wp.GradientError, match=REFUSAL):
        curvature(code, AT_REST)


def test_other_curvatures_are_not_refused(device):
    assert_near(curvature("t[i] * t[i]", MOVING), 2 * np.array(MOVING), 1e-5)
    assert not curvature("(t[i] - 0.25) ** 2.0 + n[i].x", AT_REST)[1].any()


def test_a_graph_and_a_memory_budget_refuse_too(device):
    program, v = Program(SPLIT, JOIN), vectors(AT_REST)
    with wp.ScopedCapture() as capture:
        loss = program(v)
    with wp.Tape() as tape:
        wp.capture_launch(capture.graph)
    with pytest.raises(wp.GradientError, match=REFUSAL):
        tape.backward(loss)
        wp.synchronize_device()
    with wp.Tape(memory_budget=1 << 20) as tape:
        loss = program(v)
    with pytest.raises(wp.GradientError, match=REFUSAL):
        tape.backward(loss)
        wp.synchronize_device()


def test_what_an_earlier_recording_stored_is_an_input(device):
    kept = {}
    Program(SPLIT, kept.update).gradient(AT_REST)
    kept["n"].requires_grad = kept["t"].requires_grad = True
    Program(lambda arrays: arrays.update(n=kept["n"], t=kept["t"]), JOIN).gradient(AT_REST)
    assert_near(
        kept["t"].grad.numpy(), [kept["n"].numpy()[0] @ [1, -2, 3] * np.cos(0.38**0.5), 0], 1e-5
    )


@wp.kernel
def split_halves(v: wp.array[wp.vec3h], n: wp.array[wp.vec3h], t: wp.array[wp.float16]):
    n[wp.tid()] = wp.normalize(v[wp.tid()])
    t[wp.tid()] = wp.length(v[wp.tid()])


@wp.kernel
def join_in_a_block(n: wp.array[wp.vec3h], t: wp.array[wp.float16], total: wp.array[float]):
    part = float(n[wp.tid()].x * t[wp.tid()])
    wp.tile_store(total, wp.tile_sum(wp.tile(part)))


def test_f16_in_a_kernel_with_tiles(device):
    def gradient(points):
        v = wp.array(points * 16, dtype=wp.vec3h, requires_grad=True)
        n, t, total = wp.zeros_like(v), wp.zeros(32, wp.float16), wp.zeros(1, requires_grad=True)
        with wp.Tape() as tape:
            wp.launch(split_halves, 32, [v, n, t])
            wp.launch(join_in_a_block, 32, [n, t, total], block_dim=32)
        tape.backward(total)
        return v.grad.numpy()

    assert_near(gradient(MOVING), [[1, 0, 0]] * 32, 4e-3)
    with pytest.raises(wp.GradientError, match="store the vector itself"):
        gradient(AT_REST)
