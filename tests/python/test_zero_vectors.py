"""Formulas in which a vector's length cancels, at and near zero, however they are written."""

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from scipy.spatial.transform import Rotation

import adjit as wp
from adjit.autograd import hvp, jvp
from derivatives import Formula, assert_near, differences, second_differences

ALONG = np.array([1.0, -2.0, 3.0])
DIRECTION = np.array([2.0, -3.0, 6.0]) / 7
LENGTHS = np.array([0, 1e-30, 1e-10, 1e-7, 1e-5, 1e-3, 0.02, 0.1])
TOLERANCES = {"float16": 4e-3, "float32": 2e-4, "float64": 1e-9}
PREAMBLE = """
func along(v) { return dot(v, vec<3, T>(1, -2, 3)) }
func weigh(m) { return ddot(m, mat<3, 3, T>(0.5, 2, -1, 3, 1, 0.25, -2, 4, 1.5)) }
func at_run_time(value) { return T(value) * T(tid() >= 0) }
func tripled(v: vec<3, T>) -> vec<3, T> { return 3 * v }
grad func tripled(v: vec<3, T>, seed: vec<3, T>) { adjoint[v] += 3 * seed }
func sine(a: T) -> T { return sin(a) }
grad func sine(a: T, seed: T) { adjoint[a] += cos(a) * seed }
func turned(n: vec<3, T>, a: T) -> vec<3, T> { return n * sin(a) }
grad func turned(n: vec<3, T>, a: T, seed: vec<3, T>) {
    adjoint[n] += seed * sin(a)
    adjoint[a] += dot(seed, n) * cos(a)
}"""
PARTS = "let n, t = normalize(x), length(x)"
THRICE = "for k in 0..i32(at_run_time(3))"


def taylor_series(function, radius=0.25, count=32):
    """Of an analytic function, from its values on a circle. Terms that are rounding become zero."""
    terms = (
        np.fft.fft(function(radius * np.exp(2j * np.pi * np.arange(count) / count))).real / count
    )
    return Polynomial(np.where(abs(terms) < 1e-13, 0, terms) / radius ** np.arange(count))


def radial_derivatives(g, t):
    """The gradient and Hessian of g(length(x)). At zero they are those of its even part."""
    radial = np.outer(DIRECTION, DIRECTION)
    slope, curvature = g.deriv()(t), g.deriv(2)(t)
    across = slope / t if t else curvature
    return slope * DIRECTION * (t > 0), curvature * radial + across * (np.eye(3) - radial)


def assert_derivatives(formula, lengths, expected, has_curvature_at_zero=True):
    points = np.outer(lengths, DIRECTION)
    gradients, hessians = (np.array(each) for each in zip(*map(expected, lengths), strict=True))
    tolerance = TOLERANCES[formula.width]
    assert_near(formula.gradients(points), gradients, tolerance)
    assert_near(formula.tangents(points), gradients, tolerance)
    kept = (lengths > 0) | has_curvature_at_zero
    assert_near(formula.hessians(points)[kept], hessians[kept], 10 * tolerance)


def assert_scales_vector(body, factor, width="float32", lengths=LENGTHS):
    """That `body` is along(x) * factor(length(x)), to second order."""
    g = taylor_series(factor)

    def expected(t):
        gradient, hessian = radial_derivatives(g, t)
        size, mixed = ALONG @ DIRECTION * t, np.outer(ALONG, gradient)
        return ALONG * g(t) + size * gradient, mixed + mixed.T + size * hessian

    assert_derivatives(Formula(body, 3, width, PREAMBLE), lengths, expected, g.coef[1] == 0)


def assert_is_radial(body, function, width="float32", lengths=LENGTHS):
    g = taylor_series(function)
    assert_derivatives(
        Formula(body, 3, width, PREAMBLE), lengths, lambda t: radial_derivatives(g, t)
    )


VANISHING = {
    "exp(t) - 1": lambda t: np.exp(t) - 1,
    "1 - exp(-t * at_run_time(2))": lambda t: 1 - np.exp(-2 * t),
    "log(1 + t)": lambda t: np.log(1 + t),
    "log(at_run_time(2) + t) - log(at_run_time(2))": lambda t: np.log(1 + t / 2),
    "sqrt(1 + t) - 1": lambda t: np.sqrt(1 + t) - 1,
    "(1 + t) ** 1.5 - 1": lambda t: (1 + t) ** 1.5 - 1,
    "2 ** t - 1": lambda t: 2**t - 1,
    "1 - 1 / (1 + t)": lambda t: t / (1 + t),
    "2 / (1 + exp(-t)) - 1": lambda t: np.tanh(t / 2),
    "tanh(t) + tan(t) + asin(t) + atan(t)": lambda t: (
        np.tanh(t) + np.tan(t) + np.arcsin(t) + np.arctan(t)
    ),
    "atan2(t, at_run_time(2))": lambda t: np.arctan(t / 2),
    "sin(t + at_run_time(1)) - sin(at_run_time(1))": lambda t: np.sin(t + 1) - np.sin(1),
    "3 * (t - at_run_time(0))": lambda t: 3 * t,
    "min(2 * t, at_run_time(1))": lambda t: 2 * t,
    "max(t, 0)": lambda t: t,
    "where(t < 1, t * (1.5 * t - 2), -0.5 * (2 - t) ** 2)": lambda t: t * (1.5 * t - 2),
    "sin(length(x * at_run_time(-2)))": lambda t: np.sin(2 * t),
}


@pytest.mark.parametrize("code", VANISHING)
def test_a_direction_times_what_vanishes(device, code):
    assert_scales_vector(f"{PARTS}; along(n * ({code}))", lambda t: VANISHING[code](t) / t)


def test_a_direction_times_what_vanishes_in_f64(device):
    body = f"{PARTS}; along(n * (exp(t) - 1))"
    assert_scales_vector(body, lambda t: (np.exp(t) - 1) / t, "float64")


def test_a_spring_of_no_length_has_a_derivative_by_that_length(device):
    formula = Formula("along(normalize(x[:3]) * (length(x[:3]) - x[3]))", 4, preamble=PREAMBLE)
    points = [[*(t * DIRECTION), 0] for t in (1e-30, 1e-5, 1)]
    assert_near(formula.gradients(points), [[*ALONG, -ALONG @ DIRECTION]] * 3, 1e-6)


QUOTIENTS = {
    "(1 - exp(-t)) / t": lambda t: (1 - np.exp(-t)) / t,
    "t / sin(t)": lambda t: t / np.sin(t),
    "(t - sin(t)) / (t * t * t)": lambda t: (t - np.sin(t)) / t**3,
    "(1 - sin(t) / t) / dot(x, x)": lambda t: (1 - np.sin(t) / t) / t**2,
    "(sin(t) - t * cos(t)) / t ** 3": lambda t: (np.sin(t) - t * np.cos(t)) / t**3,
    "1 / (t * t) - (1 + cos(t)) / (2 * t * sin(t))": lambda t: (
        1 / t**2 - (1 + np.cos(t)) / (2 * t * np.sin(t))
    ),
    "min(2 * t, at_run_time(1)) / t": lambda t: 2 + 0 * t,
    "min(1, at_run_time(1) / t)": lambda t: 1 + 0 * t,
}


@pytest.mark.parametrize("code", QUOTIENTS)
def test_a_guarded_quotient(device, code):
    body = f"let t = length(x); var y = vec<3, T>(); if t > 0 {{ y = x * ({code}) }}; along(y)"
    assert_scales_vector(body, QUOTIENTS[code], lengths=np.delete(LENGTHS, 1))


RADIAL = {
    "exp(t) + exp(-t)": lambda t: 2 * np.cosh(t),
    "(1 - exp(-t)) ** 2": lambda t: (1 - np.exp(-t)) ** 2,
    "t - log(1 + t)": lambda t: t - np.log(1 + t),
    "log(cosh(t))": lambda t: np.log(np.cosh(t)),
    "(t - at_run_time(0)) ** 2": lambda t: t * t,
    "where(t > 0, sin(t) / t, 1)": lambda t: np.sin(t) / t,
    "where(t > 0, 3 * t, 0) ** 2": lambda t: 9 * t * t,
    f"var y = T(0); {THRICE} {{ y += cos(T(k) * t) }}; y": lambda t: 1 + np.cos(t) + np.cos(2 * t),
    f"var y = t; {THRICE} {{ y = y / 2 + sin(y) }}; y * y": lambda t: (
        (f := lambda y: y / 2 + np.sin(y))(f(f(t))) ** 2
    ),
}


@pytest.mark.parametrize("steps", ["static for k in 0..12", "for k in 0..i32(at_run_time(12))"])
def test_the_length_of_a_vector_that_a_branch_makes(device, steps):
    body = f"""var t = T(1);
        if tid() >= 0 {{ var v = x; {steps} {{ v = (v + x) / 2 }}; t = length(v) }}; cos(t)"""
    assert_is_radial(body, np.cos)


@pytest.mark.parametrize("code", RADIAL)
def test_a_smooth_function_of_a_length(device, code):
    assert_is_radial(f"let t = length(x); {code}", RADIAL[code])


ZERO = "let t = length(x); var y = vec<3, T>()"
SINES = {
    "a loop carries the length": f"{PARTS}; var a = T(0); {THRICE} {{ a += t / 3 }};"
    " along(n * sin(a))",
    "a loop carries the direction": f"{PARTS}; var m = 8 * n; {THRICE} {{ m /= 2 }};"
    " along(m * sin(t))",
    "a loop carries both": f"{PARTS}; var m = n; var a = t / 8; var y = T(0);"
    f" {THRICE} {{ m = -m; a *= 2; y = along(m) * sin(a) }}; -y",
    "a local array": f"{PARTS}; var a = vec<3, T>(); a[tid() % 3] = t;"
    " along(n * sin(a[tid() % 3]))",
    "a vector from a branch": "var v = -x; var n = normalize(v);"
    " if tid() >= 0 { v = x; n = normalize(v) }; along(n * sin(length(v)))",
    "both from a branch": "var n = x; var t = T(1);"
    " if tid() >= 0 { n = normalize(2 * x); t = length(2 * x) / 2 }; along(n * sin(t))",
    "a loop in the guard": f"{ZERO}; if t > 0 {{ {THRICE} {{ y += x / t * sin(t) / 3 }} }};"
    " along(y)",
    "a while in the guard": f"{ZERO}; if t > 0 {{ y = 8 * x * sin(t) / t; var k = 0;"
    " while k < 3 { y /= 2; k += 1 } }; along(y)",
    "a rule in the guard": f"{ZERO}; if t > 0 {{ y = tripled(x / t * sin(t)) / 3 }}; along(y)",
    "a local array in the guard": f"{ZERO}; if t > 0 {{ var a = vec<3, T>(); a[tid() % 3] = sin(t);"
    " y = x * a[tid() % 3] / t }; along(y)",
    "a guard and a test": f"{ZERO};"
    f" if t > 0 and points[tid(), 0] < 5 {{ y = x * sin(t) / t }}; along(y)",
    "a test and a guard": "var y = vec<3, T>();"
    " if tid() >= 0 and length(x) > 0 { y = x * sin(length(x)) / length(x) }; along(y)",
    "a guard on a multiple": "var y = vec<3, T>(); let t = length(x / 2);"
    " if t / 4 > 0 { y = normalize(x) * sin(2 * t) }; along(y)",
    "two guards": "let t = length(x); var s = T(0); var y = vec<3, T>(); if t > 0 { s = sin(t) };"
    " if t != 0 { y = x * s / t }; along(y)",
    "a guard in a loop": f"{ZERO}; {THRICE} {{ if t == 0 {{ continue }};"
    f" y += x * sin(t) / (3 * t) }};"
    " along(y)",
    "a guarded factor": "let t = length(x); var s = T(1); if t > 0 { s = sin(t) / t };"
    " along(x * s)",
    "a guarded reciprocal": "let t = length(x); along(x * where(t > 0, 1 / t, 0) * sin(t))",
    "a test of each component": "var y = vec<3, T>();"
    " if x != y { y = normalize(x) * sin(length(x)) }; along(y)",
    "powers": "let s = dot(x, x); var y = vec<3, T>();"
    " if s > 0 { y = x * s ** -0.5 * sin(s ** 0.5) }; along(y)",
    "a projection": "let n = normalize(x); along(n * sin(dot(n, x)))",
    "a safe length": "let t = length(x); along(x / where(t > 0, t, 1) * sin(t))",
}


@pytest.mark.parametrize("name", SINES)
def test_the_parts_meet_through_any_flow_of_control(device, name):
    assert_scales_vector(SINES[name], lambda t: np.sin(t) / t)


@pytest.mark.parametrize(
    "body",
    [
        f"{ZERO}; if t > 0 {{ y = x / t * sin(t) }}; along(y)",
        "let t = sqrt(dot(x, x)); along(where(t > 0, x * (sin(t) / t), vec<3, T>()))",
    ],
)
def test_a_guard_in_f16(device, body):
    formula = Formula(body, 3, "float16", PREAMBLE)
    assert_near(formula.gradients([0, 0, 0]), ALONG, TOLERANCES["float16"])
    assert_near(formula.tangents([0, 0, 0]), ALONG, TOLERANCES["float16"])


@pytest.mark.parametrize(
    ("body", "slope"),
    [
        ("let t = hypot(x[0], x[1]); where(t > 0, x[0] * sinh(t) / t, 0)", 1),
        ("sign(x[0]) * min(3 * abs(x[0]), at_run_time(1))", 3),
        ("sign(x[0]) * max(abs(x[0]) - at_run_time(1), 0)", 0),
        ("sign(x[0]) * max(abs(x[0]) - at_run_time(0), 0)", 1),
    ],
)
def test_a_length_in_fewer_dimensions(device, body, slope):
    formula = Formula(body, 2, preamble=PREAMBLE)
    assert_near(formula.gradients([0, 0]), [slope, 0], 1e-6)
    assert_near(formula.tangents([0, 0]), [slope, 0], 1e-6)


def rotation(x):
    weights = [0.5, 2, -1, 3, 1, 0.25, -2, 4, 1.5]
    return Rotation.from_rotvec(x).as_matrix().ravel() @ weights


TURN = "weigh(quat_to_matrix(quat_from_axis_angle(n, t)))"
ROTATIONS = {
    "a fixed axis": f"let t = length(x); var n = vec3(1, 0, 0); if t > 0 {{ n = x / t }}; {TURN}",
    "a fixed axis by where": f"let t = length(x);"
    f" let n = where(t == 0, vec3(0, 0, 1), x / t); {TURN}",
    "a fixed axis in a matrix": "let t = length(x); var n = vec3(0, 1, 0); if t > 0 { n = x / t };"
    " let K = skew(n); weigh(identity(3, T) + sin(t) * K + (1 - cos(t)) * K * K)",
    "along and across": f"{PARTS}; let N = outer(n, n);"
    " weigh(N + (identity(3, T) - N) * cos(t) + skew(n) * sin(t))",
    "halved and squared": f"{PARTS}; var a = t; {THRICE} {{ a /= 2 }};"
    f" var q = quat_from_axis_angle(n, a); {THRICE} {{ q = q * q }}; weigh(quat_to_matrix(q))",
    "a guard in a guard": "let a = length(x); var n = vec3(); var t = T(0); if a > 0 {"
    " let u = x / a * sin(a); let s = length(u); if s > 0 { n = u / s; t = asin(s) } };"
    f" {TURN}",
    "a guard after a guard": "let a = length(x); var u = vec3(); if a > 0 { u = x / a * sin(a) };"
    " let s = length(u); var v = u; if s > 0 { v = u * (asin(s) / s) };"
    f" let n, t = normalize(v), length(v); {TURN}",
    "there and back": "let axis, angle ="
    " quat_to_axis_angle(quat_from_axis_angle(normalize(x), length(x)));"
    f" let v = axis * angle; let n, t = normalize(v), length(v); {TURN}",
}


@pytest.mark.parametrize("name", ROTATIONS)
def test_a_rotation_vector(device, name):
    formula = Formula(ROTATIONS[name], 3, preamble=PREAMBLE)
    points = np.outer([0, 1e-8, 1e-4, 0.05, 1], DIRECTION)
    gradients = [differences(rotation, point) for point in points]
    assert_near(formula.gradients(points), gradients, 1e-4)
    assert_near(formula.tangents(points), gradients, 1e-4)
    assert_near(formula.hessians(points), [second_differences(rotation, x) for x in points], 1e-3)


WRITES = {
    "a store": "if t > 0 { y[i] = p[i] + v[i] * sin(t) / t }",
    "an update": "if t > 0 { y[i] = y[i] + v[i] * sin(t) / t }",
    "a sum": "if t > 0 { atomic_add(y, i, v[i] * sin(t) / t) }",
    "a sum in a loop": "if t > 0 { for k in 0..y.shape[0] + 1 { y[i] += v[i] *"
    " sin(t) / (2 * t) } }",
    "an early return": "if t == 0 { return }; y[i] = p[i] + normalize(v[i]) * sin(t)",
    "a store that is read": "if t > 0 { y[i] = v[i] * sin(t) / t; y[i] = y[i] + p[i] }",
    "both sides": "if t > 0 { y[i] = y[i] + v[i] * sin(t) / t } else if i >= 0 { y[i] = p[i] }",
    "a loop on each side": "if t > 0 { for k in 0..len(y) { y[k] = p[k] + v[i] * sin(t) / t } }"
    " else { for k in 0..len(y) { y[k] = p[k] } }",
    "in place": "y[i] = v[i]; if length(y[i]) > 0 { y[i] = normalize(y[i]) * sin(length(y[i])) };"
    " y[i] += p[i]",
}


@pytest.mark.parametrize("scalar", ["f16", "f32"])
@pytest.mark.parametrize("name", WRITES)
def test_a_guarded_write(device, name, scalar):
    source = f"""kernel k(v: vec<3, {scalar}>[], p: vec<3, {scalar}>[], y: vec<3, {scalar}>[]) {{
        let i = tid(); let t = length(v[i]); {WRITES[name]} }}"""
    kernel = wp.Module("write", source).get_kernel("k")
    vector = wp.vec3h if scalar == "f16" else wp.vec3
    v, p, seed = (
        wp.array([each], dtype=vector, requires_grad=True) for each in ([0, 0, 0], [4, 0, 6], ALONG)
    )

    def moved(v):
        y = wp.clone(p)
        wp.launch(kernel, 1, [v, p, y])
        return y

    with wp.Tape() as tape:
        y = moved(v)
    tape.backward(grads={y: seed})
    assert y.numpy().tolist() == [[4, 0, 6]]
    assert_near(v.grad.numpy(), ALONG, 1e-6)
    assert_near(p.grad.numpy(), ALONG, 1e-6)
    assert_near(jvp(moved, [v], [seed])[1].numpy(), ALONG, 1e-6)


def test_the_curvature_of_a_guarded_sum(device):
    source = """kernel k(v: vec3[], energy: f32[]) {
        let t = length(v[tid()]); if t > 0 { energy[0] += 1 - sin(t) / t } }"""
    kernel = wp.Module("energy", source).get_kernel("k")

    def energy(v):
        total = wp.zeros(1)
        wp.launch(kernel, len(v), [v, total])
        return total

    v = wp.zeros(2, dtype=wp.vec3, requires_grad=True)
    step = wp.array([ALONG, -ALONG], dtype=wp.vec3)
    assert_near(hvp(energy, [v], [step])[0].numpy(), step.numpy() / 3, 1e-6)


def test_a_guard_that_skips_a_point_itself_adds_nothing(device):
    source = """kernel k(x: vec3[], w: f32[], sums: vec3[]) {
        for j in 0..x.shape[0] {
            let r = length(x[tid()] - x[j])
            if r > 0 { sums[tid()] += x[j] + vec3(w[j] * exp(-r)) }
        } }"""
    x = wp.array([[0, 0, 0], [1, 0, 0]], dtype=wp.vec3, requires_grad=True)
    w, sums = wp.zeros(2, requires_grad=True), wp.zeros(2, dtype=wp.vec3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(wp.Module("others", source).get_kernel("k"), 2, [x, w, sums])
    tape.backward(grads={sums: wp.ones_like(sums)})
    assert_near(x.grad.numpy(), np.ones((2, 3)), 1e-6)
    assert_near(w.grad.numpy(), [3 / np.e] * 2, 1e-6)


def test_a_guard_on_the_distance_between_two_points(device):
    body = """let a, b = x[:3], x[3:]; let t = length(a - b); var y = b;
        if t > 0 { y = a * (0.25 * sin(t) / t) + b * 0.75 }; along(y)"""
    gradient = Formula(body, 6, preamble=PREAMBLE).gradients([1, 2, 4] * 2)
    assert_near(gradient, [ALONG / 4, 3 * ALONG / 4], 1e-6)


def test_a_loop_that_only_its_guard_keeps_finite_is_refused(device):
    body = f"{ZERO}; if t > 0 {{ y = x; while length(y) < 1 {{ y *= 2 }} }}; along(y)"
    with pytest.raises(wp.GradientError, match=r"formula:\d+.*small threshold"):
        Formula(body, 3, preamble=PREAMBLE).gradients([0, 0, 0])


@pytest.mark.parametrize(
    ("body", "factor"),
    [
        (f"{PARTS}; along(n * sine(t))", 1),
        (f"{PARTS}; along(tripled(n) * sin(t))", 3),
        (f"{PARTS}; along(turned(n, t))", 1),
        (f"{ZERO}; if t > 0 {{ y = turned(x / t, t) }}; along(y)", 1),
        (f"{ZERO}; if t > 0 {{ y = x * (sine(t) / t) }}; along(y)", 1),
        (f"{ZERO}; if t > 0 {{ y = x * sine(t) / t }}; along(y)", 1),
    ],
)
def test_what_cancels_inside_a_custom_derivative_is_refused_at_zero_only(device, body, factor):
    formula = Formula(body, 3, preamble=PREAMBLE)
    for derivative in (formula.gradients, formula.tangents):
        assert_near(derivative(1e-3 * DIRECTION), factor * ALONG, 1e-3)
        with pytest.raises(wp.GradientError, match=r"formula:\d+.*vector is zero"):
            derivative([0, 0, 0])


NEAREST = f"""var n = vec<3, T>(); var t = T(9); {THRICE} {{
    let v = x + vec<3, T>(T(k))
    if length(v) < t {{ n = normalize(v); t = length(v) }} }}"""


def test_a_direction_and_a_length_from_one_trip_are_refused_at_zero_only(device):
    formula = Formula(f"{NEAREST}; along(n * sin(t))", 3, preamble=PREAMBLE)
    for derivative in (formula.gradients, formula.tangents):
        assert_near(derivative(1e-3 * DIRECTION), ALONG, 1e-3)
        assert not derivative([20, 0, 0]).any()
        with pytest.raises(wp.GradientError, match=r"formula:\d+.*keep the vector itself"):
            derivative([0, 0, 0])


@pytest.mark.parametrize(
    "nearest",
    [NEAREST, f"var t = T(9); {THRICE} {{ t = min(t, length(x + vec<3, T>(T(k)))) }}"],
)
def test_the_curvature_of_a_length_from_one_trip_is_refused_at_zero_only(device, nearest):
    formula = Formula(f"{nearest}; t * t", 3, preamble=PREAMBLE)
    assert not formula.gradients([0, 0, 0]).any()
    assert_near(formula.hessians(1e-3 * DIRECTION), 2 * np.eye(3), 1e-3)
    with pytest.raises(wp.GradientError, match="keep the vector itself"):
        formula.hessians([0, 0, 0])


SUM = "let one = tile_sum(tile_ones(4, f32))[0] / 4"
SINE = "u * sin(t) / t * one"
BESIDE_TILES = {
    "a guard before": f"var r = vec3(); if t > 0 {{ r = u * sin(t) / t }}; {SUM}; y[i] = r * one",
    "a guard after": f"{SUM}; if t > 0 {{ y[i] = {SINE} }}",
    "a vector loaded again": f"{SUM}; if t > 0 {{ y[i] = v[i] * sin(t) / t * one }}",
    "a test before": f"let moves = t > 0; {SUM}; y[i] = where(moves, {SINE}, vec3())",
    "no guard": f"{SUM}; y[i] = normalize(u) * sin(t) * one",
    "a guarded direction": f"var n = vec3(); if t > 0 {{ n = u / t }}; {SUM};"
    " y[i] = n * sin(t) * one",
    "a guard in a loop": f"for k in 0..len(y) {{ {SUM}; if t > 0 {{ y[i] += {SINE} / 6 }} }}",
    "a vector from a loop": "var w = vec3(); for k in 0..len(y) { w += u / 6 }; let s = length(w);"
    f" {SUM}; if s > 0 {{ y[i] = w * sin(s) / s * one }}",
    "a guarded element": "var a = tile_zeros(8, vec3); if t > 0 { a[i] = u * sin(t) / t };"
    " y[i] = a[i]",
    "a vector in a tile": "let a = tile_load(v, 8); let s = length(a[i]);"
    " if s > 0 { y[i] = a[i] * sin(s) / s }",
    "a thread's own element": "let n = tile(normalize(u), true); y[i] = untile(n) * sin(t)",
}
SCALED = "tile_load(v, 6) * (sin(t) / t)"
ACROSS_TILES = {
    "a store": f"if t > 0 {{ {SUM}; y[i] = {SINE} }}",
    "a variable": f"var r = vec3(); if t > 0 {{ {SUM}; r = {SINE} }}; y[i] = r",
    "a stored tile": f"if t > 0 {{ tile_store(y, {SCALED}) }}",
    "both sides": f"if t > 0 {{ tile_store(y, {SCALED}) }}"
    " else { tile_store(y, tile_zeros(6, vec3)) }",
    "a tile": f"var a = tile_zeros(6, vec3); if t > 0 {{ a = {SCALED} }}; tile_store(y, a)",
    "another thread's": "let n, s = tile(normalize(u), true), tile(t);"
    " y[i] = (2 * n[i ^ 1]) * sin(s[i ^ 1] / 2)",
}


def derivatives_in_a_block(code, launch=wp.launch):
    """Each takes the one vector that all threads have. The block is short."""
    source = f"""kernel k(v: vec3[], y: vec3[]) {{
        let i = tid(); let u = v[i]; let t = length(u); {code} }}"""
    kernel = wp.Module("block", source).get_kernel("k")

    def spread(vector):
        return wp.array([vector] * 6, dtype=wp.vec3, requires_grad=True)

    def moved(v):
        y = spread([0, 0, 0])
        launch(kernel, 6, [v, y], block_dim=8)
        return y

    def gradient(vector):
        v = spread(vector)
        with wp.Tape() as tape:
            y = moved(v)
        tape.backward(grads={y: spread(ALONG)})
        return v.grad.numpy()

    return gradient, lambda vector: jvp(moved, [spread(vector)], [spread(ALONG)])[1].numpy()


@pytest.mark.parametrize("name", BESIDE_TILES)
def test_a_length_outlives_a_tile_operation(device, name):
    for derivative in derivatives_in_a_block(BESIDE_TILES[name]):
        for size in (0, 1e-3):
            assert_near(derivative(size * DIRECTION), [ALONG] * 6, 1e-3)


@pytest.mark.parametrize(
    ("name", "launch"),
    [(name, wp.launch) for name in ACROSS_TILES] + [("a store", wp.launch_tiled)],
)
def test_what_cancels_in_tiles_is_refused_at_zero_only(device, name, launch):
    for derivative in derivatives_in_a_block(ACROSS_TILES[name], launch):
        assert_near(derivative(1e-3 * DIRECTION), [ALONG] * 6, 1e-3)
        with pytest.raises(wp.GradientError, match=r"block:\d+.*vector is zero"):
            derivative([0, 0, 0])


def test_a_guard_may_skip_the_tiles_of_padding(device):
    code = "if t > 0 { let a = tile_load(v, 6); tile_store(y, a * a[0].x) }"
    for derivative in derivatives_in_a_block(code):
        assert not derivative([0, 0, 0]).any()


@pytest.mark.parametrize(
    ("code", "slopes"),
    [
        ("y[u8(j)] = u.x; y[j] = 2 * u.y", [1, 2, 0]),
        ("y[u8(j)] = u.x; y[1] = y[j] + u.y", [1, 1, 0]),
        ("y[:5][255 - j] = u.x; y[255 - j] = 2 * u.y", [1, 2, 0]),
    ],
)
def test_a_guard_tells_apart_cells_whose_indices_look_alike(device, code, slopes):
    source = f"""kernel k(v: vec3[], j: i32, y: f32[]) {{
        let t = length(v[0]); if t > 0 {{ let u = v[0] * sin(t) / t; {code} }} }}"""
    v, y = wp.zeros(1, dtype=wp.vec3, requires_grad=True), wp.zeros(300, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(wp.Module("cells", source).get_kernel("k"), 1, [v, 256, y])
    tape.backward(grads={y: wp.ones_like(y)})
    assert_near(v.grad.numpy(), slopes, 1e-6)


def chain(steps):
    return f"static for k in 0..{steps} {{ u = u * at_run_time(1) }}"


OTHERS = [f"x + vec<3, T>({k})" for k in range(1, 9)]
DIRECTIONS = " + ".join(f"along(normalize({each}))" for each in OTHERS)
FACTORS = " * ".join(f"(1 + at_run_time(0) * length({each}))" for each in OTHERS)
GUARDED = "let t = length(x); var y = T(0); if t > 0 {{ {} }}; y".format
FAR_APART = {
    "among other directions": f"{PARTS}; let s = along(n) + {DIRECTIONS};"
    f" (s - ({DIRECTIONS})) * (exp(t) - 1)",
    "among other lengths": GUARDED(f"y = along(x) * sin(t) / (t * {FACTORS})"),
    "a long divisor": GUARDED(f"var u = t; {chain(30)}; y = along(x) * sin(t) / u"),
    "a long difference": GUARDED(f"var u = exp(t) - 1; {chain(30)}; y = along(x) * t / u"),
    "a pole of order 4": GUARDED("y = along(x) * (cos(t) / t ** 4) * sin(t) ** 4"),
    "a pole of order 6": GUARDED("y = along(x) * (1 / (t * t * t * t * t * t)) * sin(t) ** 6"),
    "a power of -8": GUARDED("y = along(x) * t ** -8.0 * sin(t) ** 8"),
    "a direction's own square": f"{PARTS}; along(n) * dot(n, n) * t",
    "a direction's direction": f"{PARTS}; along(normalize(n)) * t",
}


@pytest.mark.parametrize("name", FAR_APART)
def test_parts_that_are_far_apart_still_cancel(device, name):
    formula = Formula(FAR_APART[name], 3, "float64", PREAMBLE)
    assert_near(formula.gradients([0, 0, 0]), ALONG, 1e-9)
    assert_near(formula.tangents([0, 0, 0]), ALONG, 1e-9)


@pytest.mark.parametrize(
    "body",
    [
        f"{PARTS}; var u = along(n); {chain(300)}; u * sin(t)",
        f"{PARTS}; var u = exp(t); {chain(300)}; along(n) * (u - 1)",
        GUARDED(f"var u = t; {chain(300)}; y = along(x) * sin(t) / u"),
        GUARDED(f"var u = along(x) / t; {chain(300)}; y = u * sin(t)"),
    ],
    ids=["direction", "length", "divisor", "quotient"],
)
def test_parts_that_are_hundreds_of_operations_apart_are_refused_at_zero_only(device, body):
    formula = Formula(body, 3, "float64", PREAMBLE)
    for derivative in (formula.gradients, formula.tangents):
        assert_near(derivative(1e-5 * DIRECTION), ALONG, 1e-3)
        with pytest.raises(wp.GradientError, match=r"formula:\d+.*vector is zero"):
            derivative([0, 0, 0])
