"""Derivatives at points of rest: ties, zero vectors, equal rotations and poles."""

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial.transform import Rotation, Slerp

import adjit as wp
from derivatives import Formula, assert_near, differences, second_differences

WEIGHTS = np.array([[0.5, 2.0, -1.0], [3.0, 1.0, 0.25], [-2.0, 4.0, 1.5]])
PREAMBLE = f"func weigh(m) {{ return ddot(m, mat<3, 3, T>{tuple(WEIGHTS.ravel().tolist())}) }}"
SVD = "let F = mat<3, 3, T>(*x); let U, s, V = svd3(F)"
EIG = "let Q, d = eig3(mat<3, 3, T>(*x))"
TILT = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix()
NOISE = np.random.default_rng(0).normal(size=(3, 3))
TOLERANCES = {"float32": 3e-3, "float64": 1e-6}


def weigh(matrix):
    return np.vdot(matrix, WEIGHTS)


def spectral(function):
    def reference(x):
        left, sizes, right = np.linalg.svd(x.reshape(3, 3))
        return weigh(left * function(sizes) @ right)

    return reference


def hencky(x):
    left, sizes, _ = np.linalg.svd(x.reshape(3, 3))
    return weigh(left * np.log(sizes) @ left.T)


def symmetric(x):
    return (x.reshape(3, 3) + x.reshape(3, 3).T) / 2


def corotated(x):
    sizes = np.linalg.svd(x.reshape(3, 3))[1]
    return np.sum((sizes - 1) ** 2) + 2 * (sizes.prod() - 1) ** 2


def flown(x):
    return spectral(lambda s: np.sqrt(s * np.cbrt(s.prod())))(x)


STRAIN = f"{SVD}; var e = log(s); let m = vec<3, T>(e.x + e.y + e.z) / 3; let h = e - m"
FLOWN = "weigh(U * diag(exp(e)) * transpose(V))"
SMOOTH = {
    "rebuilt": (f"{SVD}; weigh(U * diag(s) * transpose(V))", spectral(lambda s: s)),
    "rotation": (f"{SVD}; weigh(U * transpose(V))", spectral(np.ones_like)),
    "strain": (f"{SVD}; weigh(U * diag(log(s)) * transpose(U))", hencky),
    "clamped": (
        f"{SVD}; weigh(U * diag(min(s, vec<3, T>(1.5))) * transpose(V))",
        spectral(lambda s: np.minimum(s, 1.5)),
    ),
    "in a branch and a loop": (
        f"""{SVD}; var t = s; var m = F
        if s[0] > 0.1 {{ var k = 0
            while k < 2 {{ t = cw_mul(t, s); m = U * diag(t) * transpose(V); k += 1 }} }};
        weigh(m)""",
        spectral(lambda s: s**3),
    ),
    "twice": (
        f"""{SVD}; let A, t, B = svd3(U * diag(sqrt(s)) * transpose(V));
        weigh(A * diag(exp(t)) * transpose(B))""",
        spectral(lambda s: np.exp(np.sqrt(s))),
    ),
    "a return map": (f"{STRAIN}; e = m + normalize(h) * min(length(h) / 2, 9); {FLOWN}", flown),
    "a guarded return map": (
        f"{STRAIN}; let t = length(h); if t > 0 {{ e = m + h / t * min(t / 2, 9) }}; {FLOWN}",
        flown,
    ),
    "root": (
        f"{EIG}; weigh(Q * diag(sqrt(d)) * transpose(Q))",
        lambda x: weigh(linalg.sqrtm(symmetric(x)).real),
    ),
}
TIES = [
    np.eye(3),
    TILT @ np.diag([2, 1, 1]) @ TILT.T,
    TILT @ np.diag([1.2, 1.2, 0.5]) @ TILT.T,
    *(np.eye(3) + gap * NOISE for gap in 10.0 ** -np.arange(1, 13, 0.5)),
]


def assert_slopes(formula, reference, points):
    points = np.reshape(points, (-1, formula.size)).astype(formula.width)
    expected = [differences(reference, point) for point in points]
    assert_near(formula.gradients(points), expected, TOLERANCES[formula.width])
    assert_near(formula.tangents(points), expected, TOLERANCES[formula.width])


def assert_curvatures(formula, reference, points):
    expected = [second_differences(reference, point) for point in points]
    assert_near(formula.hessians(points), expected, 10 * TOLERANCES[formula.width])


@pytest.mark.parametrize("width", TOLERANCES)
@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_function_at_and_near_ties(device, name, width):
    body, reference = SMOOTH[name]
    assert_slopes(Formula(body, 9, width, PREAMBLE), reference, TIES)


SMALL = [size * NOISE for size in (0, 1e-20, *10.0 ** -np.arange(9))]
OF_EIGENVALUES = {
    "exp(d)": np.exp,
    "vec<3, T>(1) + d": lambda d: 1 + d,
    "1000 * exp(d / 1000)": lambda d: 1000 * np.exp(d / 1000),
    "exp(d) - vec<3, T>(1)": np.expm1,
    "log(vec<3, T>(9) + d)": lambda d: np.log(9 + d),
    "vec<3, T>(1) + d + cw_mul(d, d) / 2": lambda d: 1 + d + d * d / 2,
}


@pytest.mark.parametrize("code", OF_EIGENVALUES)
def test_a_function_with_a_scale_of_its_own_near_the_zero_matrix(device, code):
    formula = Formula(f"{EIG}; weigh(Q * diag({code}) * transpose(Q))", 9, preamble=PREAMBLE)
    assert_slopes(formula, of_eigenvalues(OF_EIGENVALUES[code]), SMALL)


EACH = "var e = d; static for k in 0..3"
THRICE = "for trip in 0..i32(points[tid(), 0] * 0 + 3)"
ROUNDABOUT = {
    "a loaded coefficient": (
        "let e = exp(d * (2 + 0 * points[tid(), 4]))",
        lambda d: np.exp(2 * d),
    ),
    "a branch": ("var e = d; if points[tid(), 0] < 100 { e = exp(d) }", np.exp),
    "a branch on a value": (f"{EACH} {{ if d[k] < 100 {{ e[k] = exp(d[k]) }} }}", np.exp),
    "a clamp": ("let e = exp(max(d, vec3(-1e-3)))", lambda d: np.exp(np.maximum(d, -1e-3))),
    "a smooth join": (
        f"{EACH} {{ e[k] = where(d[k] > 0, 1 + d[k], exp(d[k])) }}",
        lambda d: np.where(d > 0, 1 + d, np.exp(d)),
    ),
    "a series": (
        f"""var e = vec3(1); var term = e;
        {THRICE} {{ term = cw_mul(term, d) / T(trip + 1); e += term }}""",
        lambda d: 1 + d + d**2 / 2 + d**3 / 6,
    ),
    "squaring": (
        f"var e = vec3(1) + d / 8; {THRICE} {{ e = cw_mul(e, e) }}",
        lambda d: (1 + d / 8) ** 8,
    ),
    "an index": (f"var e = d; {THRICE} {{ e[trip] = exp(d[trip]) }}", np.exp),
    "another type": ("let e = vec3(exp(vec3d(d)))", np.exp),
}
TINY = [size * NOISE for size in (0, 1e-20, 1e-8, 1e-6, 1e-5, 1e-4, 1e-2, 0.1)]


def of_eigenvalues(function):
    def reference(x):
        values, vectors = np.linalg.eigh(symmetric(x))
        return weigh(vectors * function(values) @ vectors.T)

    return reference


@pytest.mark.parametrize("name", ROUNDABOUT)
def test_a_functions_scale_is_found_however_it_is_computed(device, name):
    code, function = ROUNDABOUT[name]
    formula = Formula(f"{EIG}; {code}; weigh(Q * diag(e) * transpose(Q))", 9, preamble=PREAMBLE)
    assert_slopes(formula, of_eigenvalues(function), TINY)


def test_a_function_with_a_scale_beside_one_without(device):
    body = f"{EIG}; weigh(Q * diag(exp(d)) * transpose(Q) + Q * diag(d) * transpose(Q))"
    assert_slopes(
        Formula(body, 9, preamble=PREAMBLE), of_eigenvalues(lambda d: np.exp(d) + d), TINY
    )


def test_a_function_that_multiplies_a_factor_in_a_loop(device):
    body = f"""{EIG}; var m = mat33();
        {THRICE} {{ m += Q * diag(exp(T(trip + 1) * d / 2)) * transpose(Q) }}; weigh(m)"""
    reference = of_eigenvalues(lambda d: np.exp(d / 2) + np.exp(d) + np.exp(1.5 * d))
    assert_slopes(Formula(body, 9, preamble=PREAMBLE), reference, TINY)


def test_a_kink_among_tiny_values_is_refused_where_rounding_hides_it(device):
    body = f"{EIG}; weigh(Q * diag(exp(max(d, vec3()))) * transpose(Q))"
    formula = Formula(body, 9, preamble=PREAMBLE)
    reference = of_eigenvalues(lambda d: np.exp(np.maximum(d, 0)))
    assert_slopes(formula, reference, [1e-2 * NOISE, NOISE, np.eye(3)])
    for derivative in (formula.gradients, formula.tangents):
        with pytest.raises(wp.GradientError, match=r"formula:\d+.*use f64"):
            derivative(1e-6 * NOISE)


def test_a_function_without_a_scale_is_as_good_near_the_zero_matrix(device):
    formula = Formula(SMOOTH["root"][0], 9, preamble=PREAMBLE)
    for matrix in (np.eye(3), np.diag([1, 2, 3]) + 0.1 * NOISE):
        expected = differences(SMOOTH["root"][1], matrix)
        assert_near(1e-4 * formula.gradients(1e-8 * matrix), expected, TOLERANCES["float32"])


@pytest.mark.parametrize(("size", "factor"), [(2, "U"), (2, "V"), (3, "U"), (3, "V")])
def test_an_exponential_of_small_singular_values(device, size, factor):
    body = f"""let U, s, V = svd{size}(mat<{size}, {size}, T>(*x));
        ({factor} * diag(exp(s)) * transpose({factor}))[0, 1]"""

    def first_order(x):
        left, sizes, right = np.linalg.svd(x.reshape(size, size))
        sizes[-1] *= np.sign(np.linalg.det(left @ right)) if size == 3 else 1
        vectors = left if factor == "U" else right.T
        return (vectors * sizes @ vectors.T)[0, 1]

    formula = Formula(body, size * size)
    for matrix in (NOISE[:size, :size], NOISE[:size, :size][::-1]):
        points = [scale * matrix for scale in (1e-8, 1e-6, 1e-5)]
        expected = [differences(first_order, matrix)] * len(points)
        assert_near(formula.gradients(points), expected, TOLERANCES["float32"])
        assert_near(formula.tangents(points), expected, TOLERANCES["float32"])


def test_a_matrix_is_rebuilt_where_it_mirrors_or_has_lost_rank(device):
    points = [np.diag([1, 1, -1]), np.diag([1, 0, 0]), np.zeros((3, 3)), TILT * [1, 1, 0]]
    assert_slopes(Formula(SMOOTH["rebuilt"][0], 9, preamble=PREAMBLE), weigh, points)


def test_svd2_at_a_tie(device):
    body = "let U, s, V = svd2(mat22(*x)); (U * diag(cw_mul(s, s)) * transpose(U))[0, 1]"
    points = [np.eye(2), [[0, 2], [2, 0]]]
    assert_slopes(Formula(body, 4), lambda x: x[0] * x[2] + x[1] * x[3], points)


def test_no_force_appears_at_rest(device):
    body = f"{SVD}; 1e6 * length_sq(s - vec3(1)) + (U * diag(s) * transpose(V))[0, 0]"
    assert_near(Formula(body, 9).gradients(np.eye(3)), np.eye(9)[0], 1e-3)


ENERGIES = {
    "values": f"{SVD}; length_sq(s - vec<3, T>(1)) + 2 * (s.x * s.y * s.z - 1) ** 2",
    "rotation": f"{SVD}; let D = F - U * transpose(V); ddot(D, D) + 2 * (s.x * s.y * s.z - 1) ** 2",
    "polar": "let F = mat<3, 3, T>(*x); let R, S = polar3(F);"
    " ddot(F - R, F - R) + 2 * (determinant(S) - 1) ** 2",
}
APART = [np.eye(3) + 0.3 * NOISE, np.diag([2, 1.5, 0.5])]


@pytest.mark.parametrize("width", TOLERANCES)
@pytest.mark.parametrize("name", ENERGIES)
def test_the_hessian_of_a_corotated_energy(device, name, width):
    assert_curvatures(Formula(ENERGIES[name], 9, width), corotated, [*APART, *TIES[:3], TIES[12]])


def test_the_hessian_of_a_squared_strain_at_rest(device):
    formula = Formula(f"{SVD}; length(log(s)) ** 2", 9)
    assert_curvatures(
        formula, lambda x: np.sum(np.log(linalg.svdvals(x.reshape(3, 3))) ** 2), TIES[:2]
    )


def test_a_stress_has_a_hessian_apart_and_refuses_one_at_a_tie(device):
    formula = Formula(SMOOTH["strain"][0], 9, "float64", PREAMBLE)
    assert_curvatures(formula, hencky, APART)
    with pytest.raises(wp.GradientError, match="polar3"):
        formula.hessians(np.eye(3))


def test_polar_rotations_at_rest(device):
    formula = Formula("weigh(polar3(mat33d(*x))[0])", 9, "float64", PREAMBLE)
    assert_slopes(formula, spectral(np.ones_like), TIES)
    assert_curvatures(formula, spectral(np.ones_like), TIES[:3])
    formula = Formula("polar2(mat22d(*x))[0][1, 0]", 4, "float64")
    assert_curvatures(formula, lambda x: linalg.polar(x.reshape(2, 2))[0][1, 0], [np.eye(2)])


SPLIT = """
kernel split(F: mat33[], U: mat33[], s: vec3[], V: mat33[]) { svd3(F[0], U[0], s[0], V[0]) }
kernel rebuild(U: mat33[], s: vec3[], V: mat33[], y: f32[]) {
    y[0] = (U[0] * diag(s[0]) * transpose(V[0]))[0, 1]
}
kernel volume(U: mat33[], s: vec3[], V: mat33[], y: f32[]) { y[0] = s[0].x * s[0].y * s[0].z }
"""


def through_arrays(second, matrix):
    module = wp.Module("split", SPLIT)
    x = wp.array([matrix], dtype=wp.mat33, requires_grad=True)
    parts = [wp.zeros(1, dtype=kind) for kind in (wp.mat33, wp.vec3, wp.mat33)]
    y = wp.zeros(1, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(module.get_kernel("split"), 1, [x, *parts])
        wp.launch(module.get_kernel(second), 1, [*parts, y])
    tape.backward(y)
    return x.grad.numpy().ravel()


def test_tied_factors_that_leave_the_kernel_are_refused(device):
    assert_near(through_arrays("rebuild", APART[0]), np.eye(9)[1], 1e-5)
    assert_near(through_arrays("volume", np.eye(3)), np.eye(3), 1e-5)
    with pytest.raises(wp.GradientError, match=r"split:2.*together again in this kernel"):
        through_arrays("rebuild", np.eye(3))


def test_a_normal_is_differentiated_though_the_plane_has_a_tie(device):
    formula = Formula(f"{SVD}; U[0, 2] ** 2", 9)
    assert_slopes(formula, lambda x: np.linalg.svd(x.reshape(3, 3))[0][0, 2] ** 2, [TIES[2]])


def turned(x):
    return weigh(Rotation.from_rotvec(x).as_matrix())


NEAR_REST = np.outer([0, 1e-30, 1e-10, 1e-8, 1e-5, 1e-3, 0.03, 0.1, 0.3, 1], [0.6, -0.4, 0.2])
AXIS_AND_ANGLE = "let n, t = normalize(x), length(x)"
ROTATION_VECTORS = {
    "quaternion": "weigh(quat_to_matrix(quat_from_axis_angle(normalize(x), length(x))))",
    "matrix": f"{AXIS_AND_ANGLE}; let K = skew(n);"
    " weigh(identity(3, T) + sin(t) * K + (1 - cos(t)) * K * K)",
    "outer": f"{AXIS_AND_ANGLE};"
    " weigh(cos(t) * identity(3, T) + skew(n) * sin(t) + outer(n, n) * (1 - cos(t)))",
}


@pytest.mark.parametrize("width", TOLERANCES)
@pytest.mark.parametrize("name", ROTATION_VECTORS)
def test_a_rotation_vector_at_zero(device, name, width):
    formula = Formula(ROTATION_VECTORS[name], 3, width, PREAMBLE)
    assert_slopes(formula, turned, [[0, 0, 0], [1e-30, 0, 0], [1e-5, 2e-5, 0], [0.3, 0.2, 0.1]])
    assert_curvatures(formula, turned, NEAR_REST)


TURN = "var q = quat_identity(T); let t = length(x)"
WEIGH_TURN = "weigh(quat_to_matrix(q))"
SERIES = "let s = dot(x, x); let K = skew(x); var R = identity(3, T)"
BRANCHING = {
    "guard": f"{TURN}; if t > 0 {{ q = quat_from_axis_angle(normalize(x), t) }}; {WEIGH_TURN}",
    "quotient": f"{TURN}; if t != 0 {{ q = quat_from_axis_angle(x / t, t) }}; {WEIGH_TURN}",
    "sine": f"{TURN}; if t > 0 {{ q = quat<T>(x * sin(t / 2) / t, cos(t / 2)) }}; {WEIGH_TURN}",
    "scaled": "var q = quat_identity(T); let v = x / 3; let t = 3 * length(v);"
    f" if t > 0 {{ q = quat_from_axis_angle(normalize(v), t) }}; {WEIGH_TURN}",
    "early return": f"let q = turn(x); {WEIGH_TURN}",
    "where": "let t = length(x); let safe = where(t > 0, t, 1);"
    f" let q = where(t > 0, quat_from_axis_angle(x / safe, t), quat_identity(T)); {WEIGH_TURN}",
    "own series": "let t = length(x); var q = quat<T>(x / 2, 1);"
    f" if t > 0 {{ q = quat_from_axis_angle(x / t, t) }}; {WEIGH_TURN}",
    "Rodrigues": f"{SERIES}; if s > 0 {{ let t = sqrt(s);"
    " R += sin(t) / t * K + (1 - cos(t)) / s * K * K }; weigh(R)",
    "guarded axis": "let t = length(x); var n = vec<3, T>(); if t > 0 { n = x / t };"
    f" let q = quat_from_axis_angle(n, t); {WEIGH_TURN}",
    "axis from a branch": "var n = x; if tid() >= 0 { n = normalize(x) };"
    f" let q = quat_from_axis_angle(n, length(x)); {WEIGH_TURN}",
    "angle from a branch": "let n = normalize(x); var t = T(1); if tid() >= 0 { t = length(x) };"
    f" let q = quat_from_axis_angle(n, t); {WEIGH_TURN}",
}
EARLY_RETURN = """
func turn(v: vec<3, T>) -> quat<T> {
    let t = length(v)
    if t == 0 { return quat_identity(T) }
    return quat_from_axis_angle(v / t, t)
}"""


@pytest.mark.parametrize("name", BRANCHING)
def test_a_rotation_vector_at_zero_with_a_branch(device, name):
    formula = Formula(BRANCHING[name], 3, preamble=PREAMBLE + EARLY_RETURN)
    assert_slopes(formula, turned, [[0, 0, 0], [0.3, 0.2, 0.1]])
    assert_curvatures(formula, turned, NEAR_REST)


@pytest.mark.parametrize(
    "parts",
    [
        "let t = length(x); var n = vec3(1, 0, 0); if t > 0 { n = x / t }",
        "let t = sqrt(dot(x, x)); let n = where(t > 0, x / t, vec3())",
        "var n = x; var t = T(1); if tid() >= 0 { n = normalize(2 * x); t = length(2 * x) / 2 }",
    ],
)
def test_the_slope_of_a_rotation_whose_axis_is_chosen_by_a_branch(device, parts):
    body = f"{parts}; let q = quat_from_axis_angle(n, t); {WEIGH_TURN}"
    assert_slopes(Formula(body, 3, preamble=PREAMBLE), turned, [[0, 0, 0]])


@wp.kernel
def rotate_or_copy(w: wp.array[wp.vec3], p: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    angle = wp.length(w[i])
    if angle > 0.0:
        out[i] = wp.quat_rotate(wp.quat_from_axis_angle(w[i] / angle, angle), p[i])
    else:
        out[i] = p[i]


def test_a_guard_whose_sides_load_and_store(device):
    w, out = (wp.zeros(1, dtype=wp.vec3, requires_grad=True) for _ in range(2))
    p = wp.array([[1, 2, 3]], dtype=wp.vec3, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(rotate_or_copy, 1, [w, p, out])
    tape.backward(grads={out: wp.array([[2, -1, 5]], dtype=wp.vec3)})
    assert_near(w.grad.numpy(), np.cross([1, 2, 3], [2, -1, 5]), 1e-6)
    assert_near(p.grad.numpy(), [2, -1, 5], 1e-6)


@pytest.mark.parametrize(
    ("guarded", "expected"),
    [
        ("sqrt(t)", [0, 0, 0]),
        ("x[0] / (t * t * t)", [0, 0, 0]),
        ("x[0] * (t - 1) / t", [0, 0, 0]),
        ("x[0] * exp(-t) / (t * t)", [0, 0, 0]),
        ("x[0] + 1", [0, 0, 0]),
        ("x[0] + x[2]", [1, 0, 0]),
        ("x[0] * points[tid() + 1, 0]", [0, 0, 0]),
    ],
)
def test_a_guard_adds_only_the_derivative_by_its_vector_where_there_is_one(
    device, guarded, expected
):
    formula = Formula(f"let t = length(x[:2]); var y = T(0); if t > 0 {{ y = {guarded} }}; y", 3)
    assert formula.gradients([0, 0, 0]).tolist() == formula.tangents([0, 0, 0]).tolist()
    assert formula.gradients([0, 0, 0]).tolist() == [expected]


def test_the_rotation_vector_of_the_identity(device):
    body = "let axis, angle = quat_to_axis_angle(quat(*x)); dot(axis * angle, vec3(1, 2, 3))"
    points = [[0, 0, 0, 1], [0, 0, 0, -1]]
    assert_slopes(Formula(body, 4), lambda x: Rotation.from_quat(x).as_rotvec() @ [1, 2, 3], points)


@pytest.mark.parametrize("width", TOLERANCES)
def test_slerp_between_equal_rotations(device, width):
    start = Rotation.from_rotvec([0.3, -0.5, 0.8])
    body = f"""let a = quat<T>{tuple(start.as_quat().tolist())};
        weigh(quat_to_matrix(quat_slerp(a, normalize(quat<T>(*x)), 0.3)))"""

    def reference(x):
        return weigh(Slerp([0, 1], Rotation.from_quat([start.as_quat(), x]))(0.3).as_matrix())

    points = [start.as_quat() + gap * np.array([1, -2, 0, 1]) for gap in (0, 1e-6, 1e-4, 1e-2, 0.1)]
    formula = Formula(body, 4, width, PREAMBLE)
    assert_slopes(formula, reference, points)
    assert_curvatures(formula, reference, points)


@pytest.mark.parametrize("size", [2, 3, 4, 7])
@pytest.mark.parametrize("code", ["length(x) ** 2", "2 - 2 * cos(length(x))"])
def test_the_curvature_of_a_squared_length_at_zero(device, code, size):
    assert_near(Formula(code, size).hessians(np.zeros(size)), 2 * np.eye(size), 1e-6)


@pytest.mark.parametrize(
    "code",
    [
        "hypot(x[0], x[1]) ** 2",
        "sqrt(dot(x, x)) ** 2",
        "2 - 2 * cos(sqrt(dot(x, x)))",
        "abs(x[0]) ** 2 + 2 * cosh(abs(x[1]))",
        "-1 / (1 + abs(x[0]) ** 2 + abs(x[1]) ** 2)",
        "-1 / (1 + sqrt(dot(x, x)) ** 2)",
    ],
)
def test_the_curvature_at_zero_however_a_length_is_written(device, code):
    assert_near(Formula(code, 2).hessians([[0, 0], [1e-10, 0]]), [2 * np.eye(2)] * 2, 1e-6)


def test_the_curvature_of_a_quaternions_length_at_the_identity(device):
    assert_near(Formula("length(x)", 4).hessians([0, 0, 0, 1]), np.diag([1, 1, 1, 0]), 1e-6)
    curvature = Formula("normalize(quat(*x))[3]", 4).hessians([0, 0, 0, 1])
    assert_near(curvature, -np.diag([1, 1, 1, 0]), 1e-6)


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_the_curvature_of_a_length_at_any_scale(device, size):
    direction = np.array([2, 3, 6]) / 7
    curvature = Formula("length(x)", 3).hessians(size * direction)
    assert_near(size * curvature, np.eye(3) - np.outer(direction, direction), 1e-6)


@pytest.mark.parametrize(
    ("code", "point"),
    [
        ("acos(x[0]) + asin(x[1])", [1, -1]),
        ("atan2(x[0], x[1])", [0, 0]),
        ("length(x) + abs(x[0])", [0, 0]),
        ("normalize(x)[0]", [0, 0]),
        ("normalize(x)[0] * (length(x) - 2)", [0, 0]),
    ],
)
def test_zero_where_there_is_no_derivative(device, code, point):
    formula = Formula(code, 2)
    assert not formula.gradients(point).any()
    assert not formula.tangents(point).any()
