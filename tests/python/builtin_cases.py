"""For each numeric builtin: an expression that calls it, and its value by NumPy or SciPy.

An expression is kernel code. Its arguments are a, b, c and d, and T is the float type under test.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special
from scipy.spatial.transform import Rotation, Slerp


@dataclass(frozen=True)
class Kind:
    """How an argument is made from `size` random numbers, in a kernel and in NumPy."""

    size: int
    code: str
    value: Callable = lambda numbers: numbers
    low: float | list = -2
    high: float | list = 2


@dataclass(frozen=True)
class Case:
    code: str  # statements separated by semicolons, of which the last is the result
    kinds: tuple
    reference: Callable


def unit(v):
    return v / np.linalg.norm(v)


def scalar(low, high):
    return Kind(1, "{0}", lambda numbers: numbers[0], low, high)


def vector(size, low=-2, high=2):
    return Kind(size, "wp.vector({all})", low=low, high=high)


def matrix(rows, columns, center=0, spread=2):
    center = np.broadcast_to(center, (rows, columns)).ravel()
    code = f"wp.matrix({{all}}, shape=({rows}, {columns}))"
    return Kind(
        rows * columns, code, lambda n: n.reshape(rows, columns), center - spread, center + spread
    )


def case(code, *kinds_and_reference):
    return Case(code, kinds_and_reference[:-1], kinds_and_reference[-1])


X = scalar(-2, 2)
POSITIVE = scalar(0.3, 3)
INSIDE_ONE = scalar(-0.9, 0.9)
FRACTION = scalar(0.1, 0.9)
V2, V3, V4, V5, V6 = (vector(size) for size in range(2, 7))
M3, M4, M23 = matrix(3, 3), matrix(4, 4), matrix(2, 3)
AXIS = Kind(3, "wp.normalize(wp.vector({all}))", unit)
Q = Kind(4, "wp.quaternion({all})")
TURN = Kind(4, "wp.normalize(wp.quaternion({all}))", unit, [-2, -2, -2, 0.5])
NEGATED_TURN = Kind(4, TURN.code, unit, high=[2, 2, 2, -0.5])
SMALL_TURN = Kind(4, TURN.code, unit, [-0.6, -0.6, -0.6, 1.5], [0.6, 0.6, 0.6, 2])
POSE = Kind(
    7,
    "wp.transformation(wp.vector({0}, {1}, {2}), wp.normalize(wp.quaternion({3}, {4}, {5}, {6})))",
    lambda numbers: np.r_[numbers[:3], unit(numbers[3:])],
    [-2, -2, -2, -2, -2, -2, 0.5],
)


def well_separated(size, last_sign=1):
    """A matrix that is far from singular, and whose singular values are far apart."""
    center = np.diag([*(2.0, 5.0, 3.5)[: size - 1], last_sign * 0.9])
    return matrix(size, size, np.roll(center, 1, axis=0), 0.3)


def of_one(kind, **references):
    return [case(f"wp.{name}(a)", kind, reference) for name, reference in references.items()]


def of_two(first, second, **references):
    return [case(f"wp.{name}(a, b)", first, second, f) for name, f in references.items()]


def smoothstep(a, b, x):
    t = np.clip((x - a) / (b - a), 0, 1)
    return 3 * t**2 - 2 * t**3


def lerp(a, b, t):
    return a + (b - a) * t


ELEMENTARY = [
    *of_one(X, abs=np.abs, floor=np.floor, ceil=np.ceil, trunc=np.trunc, rint=np.rint),
    *of_one(X, round=lambda a: np.trunc(a + np.copysign(0.5, a)), exp=np.exp, atan=np.arctan),
    *of_one(X, sin=np.sin, cos=np.cos, sinh=np.sinh, cosh=np.cosh, tanh=np.tanh),
    *of_one(X, erf=special.erf, erfc=special.erfc),
    *of_one(POSITIVE, sqrt=np.sqrt, cbrt=np.cbrt, log=np.log, log2=np.log2, log10=np.log10),
    *of_one(INSIDE_ONE, tan=np.tan, asin=np.arcsin, acos=np.arccos, erfinv=special.erfinv),
    *of_one(scalar(0.2, 1.8), erfcinv=special.erfcinv),
    *of_one(scalar(1.5, 3), asin=lambda a: np.pi / 2, acos=lambda a: 0.0),
    *of_two(X, X, min=min, max=max, copysign=np.copysign, atan2=np.arctan2),
    *of_two(POSITIVE, X, pow=np.power),
    case("wp.fma(a, b, c)", X, X, X, lambda a, b, c: a * b + c),
]

SCALAR = [
    *of_one(X, sign=np.sign, step=lambda a: a < 0, frac=lambda a: np.modf(a)[0]),
    *of_one(X, degrees=np.degrees, radians=np.radians, neg=np.negative, pos=np.positive),
    *of_two(X, X, add=np.add, sub=np.subtract, mul=np.multiply),
    *of_two(X, POSITIVE, div=np.divide, div_approx=np.divide, mod=np.fmod),
    *of_two(X, POSITIVE, floordiv=np.floor_divide),
    case("wp.nonzero(wp.max(a, T(0.0)))", X, lambda a: a > 0),
    case("wp.unot(wp.max(a, T(0.0))), wp.unot(a < T(0.0))", X, lambda a: (a < 0, a > 0)),
    case("wp.clamp(a, b, c)", X, scalar(-1, 0), scalar(0, 1), np.clip),
    case("wp.smoothstep(a, b, c)", scalar(-1.5, -0.5), scalar(0.5, 1.5), X, smoothstep),
    case("wp.lerp(a, b, c)", X, X, X, lerp),
    case("wp.where(a < b, a * b, c)", X, X, X, lambda a, b, c: a * b if a < b else c),
    case("wp.isnan(wp.sqrt(a)), wp.isfinite(wp.sqrt(a))", X, lambda a: (a < 0, a > 0)),
    case("v = wp.log(wp.max(a, T(0.0))); wp.isinf(v), wp.isfinite(v)", X, lambda a: (a < 0, a > 0)),
    case("wp.isnan(wp.vector(a, wp.sqrt(b), a))", X, X, lambda a, b: b < 0),
    case("wp.isinf(wp.quaternion(a, a, a / wp.step(b), a))", X, X, lambda a, b: b > 0),
    case("wp.isfinite(wp.matrix(a, a, a, wp.log(b), shape=(2, 2)))", X, X, lambda a, b: b > 0),
    case(
        "m = int(a * T(64.0)); n = int(b * T(2.0)); wp.bit_and(m, n), wp.bit_or(m, n),"
        " wp.bit_xor(m, n), wp.invert(m), wp.lshift(m, n), wp.rshift(m, n)",
        X,
        scalar(0, 2),
        lambda a, b: ((m := int(a * 64)) & (n := int(b * 2)), m | n, m ^ n, ~m, m << n, m >> n),
    ),
]


def pseudo_huber(v, delta=1):
    return np.hypot(np.linalg.norm(v), delta)


VECTOR = [
    *of_one(V5, length=np.linalg.norm, length_sq=lambda a: a @ a, normalize=unit, len=len),
    *of_one(V4, min=np.min, max=np.max, argmin=np.argmin, argmax=np.argmax),
    *of_one(V3, abs=np.abs, sign=np.sign, norm_l1=lambda a: np.linalg.norm(a, 1)),
    *of_one(V3, norm_l2=np.linalg.norm, norm_pseudo_huber=pseudo_huber),
    *of_two(V3, V3, dot=np.dot, cross=np.cross, min=np.minimum, max=np.maximum, cw_mul=np.multiply),
    *of_two(V2, vector(2, 0.5), cw_div=np.divide),
    *of_two(V3, POSITIVE, norm_huber=lambda v, delta: special.huber(delta, np.linalg.norm(v))),
    *of_two(V3, POSITIVE, smooth_normalize=lambda v, delta: v / pseudo_huber(v, delta)),
    case("wp.lerp(a, b, c)", V2, V2, X, lerp),
]

MATRIX = [
    *of_one(V3, diag=np.diag, skew=lambda a: np.cross(np.eye(3), a)),
    *of_one(M3, get_diag=np.diag, trace=np.trace),
    *of_one(M23, transpose=np.transpose),
    *of_two(V3, V3, matrix_from_rows=lambda *rows: np.array(rows)),
    *of_two(V3, V3, matrix_from_cols=lambda *columns: np.array(columns).T),
    *of_two(V2, V3, outer=np.outer),
    *of_two(M23, M23, ddot=np.vdot, cw_mul=np.multiply),
    *of_two(M23, matrix(2, 3, 2, 1), cw_div=np.divide),
    *of_two(M23, V3, mul=np.matmul, matmul=np.matmul),
    *of_two(V2, M23, mul=np.matmul, matmul=np.matmul),
    *of_two(M23, matrix(3, 2), mul=np.matmul, matmul=np.matmul),
    *of_one(well_separated(2), determinant=np.linalg.det, inverse_approx=np.linalg.inv),
    *of_one(well_separated(2), inverse=np.linalg.inv),
    *of_one(well_separated(3), determinant=np.linalg.det, inverse=np.linalg.inv),
    *of_one(well_separated(4), determinant=np.linalg.det, inverse=np.linalg.inv),
    case("wp.identity(3, dtype=T) * a", X, lambda a: np.eye(3) * a),
]


def svd_invariants(a, signed):
    """What does not depend on the signs of the singular vectors."""
    u, sigma, vt = np.linalg.svd(a)
    if signed and np.linalg.det(a) < 0:
        u[:, -1] *= -1
        sigma[-1] *= -1
    return sigma, u @ vt, u * u, (vt * vt).T


def eig_invariants(a):
    """What does not depend on the order or the signs of the eigenvectors."""
    symmetric = (a + a.T) / 2
    values = np.linalg.eigvalsh(symmetric)
    return values[0], values[-1], linalg.sinm(symmetric / 4), 1.0


def qr_with_rotation(a):
    q, r = np.linalg.qr(a)
    signs = np.sign(np.diag(r))
    signs[2] = np.linalg.det(q) * signs[0] * signs[1]
    return q * signs, r * signs[:, None]


def polar_with_rotation(a):
    turn = svd_invariants(a, signed=True)[1]
    return turn, turn.T @ a


SVD_INVARIANTS = "s, u * wp.transpose(v), wp.cw_mul(u, u), wp.cw_mul(v, v)"
DECOMPOSITION = [
    case(
        f"u, s, v = wp.svd3(a * b); {SVD_INVARIANTS}",
        well_separated(3),
        Kind(1, "wp.sign({0})", lambda numbers: np.sign(numbers[0])),
        lambda a, b: svd_invariants(a * b, signed=True),
    ),
    case(
        f"u = a; v = a; s = a[0]; wp.svd2(a, u, s, v); {SVD_INVARIANTS}",
        well_separated(2),
        lambda a: svd_invariants(a, signed=False),
    ),
    case(
        "q, e = wp.eig3(a); f = wp.diag(wp.sin(e * T(0.25)));"
        " wp.min(e), wp.max(e), q * f * wp.transpose(q), wp.determinant(q)",
        well_separated(3),
        eig_invariants,
    ),
    *of_one(well_separated(3, last_sign=-1), qr3=qr_with_rotation, polar3=polar_with_rotation),
    *of_one(well_separated(2), polar2=polar_with_rotation),
]


def rotation(q):
    return Rotation.from_quat(q)


def hamilton(a, b):
    size = np.linalg.norm(a) * np.linalg.norm(b)
    return (rotation(a) * rotation(b)).as_quat() * size


def axis_and_angle(q):
    turn = rotation(q).as_rotvec()
    return unit(turn), np.linalg.norm(turn)


def slerp(a, b, t):
    return Slerp([0, 1], rotation([a, b]))(t).as_matrix()


def shortest_turn(a, b):
    axis = np.cross(a, b)
    angle = np.arctan2(np.linalg.norm(axis), a @ b)
    return Rotation.from_rotvec(unit(axis) * angle).as_quat()


def twist(axis, q):
    return unit(np.r_[axis * (axis @ q[:3]), q[3]])


def twist_angle(axis, q):
    return rotation(twist(axis, q)).as_rotvec() @ axis


QUATERNION = [
    *of_one(Q, length=np.linalg.norm, length_sq=lambda a: a @ a, normalize=unit),
    *of_two(Q, Q, dot=np.dot, mul=hamilton),
    *of_one(TURN, quat_inverse=lambda a: a * [-1, -1, -1, 1]),
    *of_one(TURN, quat_to_matrix=lambda a: rotation(a).as_matrix()),
    *of_one(TURN, quat_to_axis_angle=axis_and_angle),
    *of_one(NEGATED_TURN, quat_to_axis_angle=axis_and_angle),
    *of_two(TURN, V3, quat_rotate=lambda a, b: rotation(a).apply(b)),
    *of_two(TURN, V3, quat_rotate_inv=lambda a, b: rotation(a).inv().apply(b)),
    *of_two(AXIS, X, quat_from_axis_angle=lambda a, b: Rotation.from_rotvec(a * b).as_quat()),
    *of_two(AXIS, TURN, quat_twist=twist, quat_twist_angle_signed=twist_angle),
    *of_two(V3, V3, quat_between_vectors=shortest_turn),
    case("a * T(wp.bit_count(wp.int8(-3)) + wp.bit_count(45))", X, lambda a: a * 11),
    *of_two(AXIS, TURN, quat_twist_angle=lambda a, b: abs(twist_angle(a, b))),
    case("wp.quat_identity(dtype=T) * a", X, lambda a: np.array([0, 0, 0, a])),
    case("q = wp.quat_from_matrix(wp.quat_to_matrix(a)); q * wp.sign(q[3])", TURN, lambda a: a),
    case("wp.quat_to_matrix(wp.quat_slerp(a, b, c))", SMALL_TURN, NEGATED_TURN, FRACTION, slerp),
]

EULER = [
    case("wp.quat_rpy(a, b, c)", X, X, X, lambda *e: Rotation.from_euler("xyz", e).as_quat()),
    case(
        "wp.quat_from_euler(a, 1, 0, 2)",
        V3,
        lambda a: Rotation.from_euler("yxz", a[[1, 0, 2]]).as_quat(),
    ),
    case("wp.quat_to_rpy(a)", SMALL_TURN, lambda a: rotation(a).as_euler("xyz")),
    case("wp.quat_to_euler(a, 2, 1, 0)", SMALL_TURN, lambda a: rotation(a).as_euler("zyx")[::-1]),
    case(
        "wp.quat_to_euler(a, 1, 2, 0)", SMALL_TURN, lambda a: rotation(a).as_euler("yzx")[[2, 0, 1]]
    ),
    case("wp.quat_to_euler(a, 2, 0, 2)", TURN, lambda a: rotation(a).as_euler("zxz")),
    case("wp.quat_to_euler(a, 2, 1, 2)", TURN, lambda a: rotation(a).as_euler("zyz")),
]


def homogeneous(pose, scale=1):
    result = np.eye(4)
    result[:3, :3] = rotation(pose[3:]).as_matrix() * scale
    result[:3, 3] = pose[:3]
    return result


def product(a, b):
    return homogeneous(a) @ homogeneous(b)


TRANSFORM = [
    *of_one(POSE, transform_get_translation=lambda a: a[:3], transform_to_matrix=homogeneous),
    *of_one(POSE, transform_get_rotation=lambda a: a[3:]),
    *of_two(POSE, V3, transform_point=lambda a, b: homogeneous(a)[:3] @ np.r_[b, 1]),
    *of_two(POSE, V3, transform_vector=lambda a, b: homogeneous(a)[:3] @ np.r_[b, 0]),
    *of_two(M4, V3, transform_point=lambda a, b: a[:3] @ np.r_[b, 1]),
    *of_two(M4, V3, transform_vector=lambda a, b: a[:3] @ np.r_[b, 0]),
    case("wp.transform_identity(dtype=T) * a", X, lambda a: np.r_[np.zeros(6), a]),
    case("wp.transform_set_translation(a, b); a", POSE, V3, lambda a, b: np.r_[b, a[3:]]),
    case("wp.transform_set_rotation(a, b); a", POSE, Q, lambda a, b: np.r_[a[:3], b]),
    case("wp.transform_to_matrix(wp.transform_multiply(a, b))", POSE, POSE, product),
    case("wp.transform_to_matrix(a * b)", POSE, POSE, product),
    case(
        "wp.transform_to_matrix(wp.transform_inverse(a))",
        POSE,
        lambda a: np.linalg.inv(homogeneous(a)),
    ),
    case(
        "wp.transform_to_matrix(wp.transform_from_matrix(wp.transform_to_matrix(a)))",
        POSE,
        homogeneous,
    ),
    case("wp.transform_compose(a, b, c)", V3, TURN, V3, lambda a, b, c: homogeneous([*a, *b], c)),
    case(
        "wp.transform_decompose(wp.transform_compose(a, b, c))",
        V3,
        SMALL_TURN,
        vector(3, 0.5),
        lambda a, b, c: (a, b, c),
    ),
]


def skew(v):
    return np.cross(np.eye(3), v)


def blocks(diagonal, lower):
    return np.block([[diagonal, np.zeros((3, 3))], [lower, diagonal]])


def motion_cross(a):
    return blocks(skew(a[:3]), skew(a[3:]))


def motion_transform(pose):
    turn = rotation(pose[3:]).as_matrix()
    return blocks(turn, skew(pose[:3]) @ turn)


SPATIAL = [
    *of_one(V6, spatial_top=lambda a: a[:3], spatial_bottom=lambda a: a[3:]),
    *of_two(V6, V6, spatial_dot=np.dot, spatial_cross=lambda a, b: motion_cross(a) @ b),
    *of_two(V6, V6, spatial_cross_dual=lambda a, b: -motion_cross(a).T @ b),
    *of_two(M3, M3, spatial_adjoint=blocks),
    *of_two(V6, V3, velocity_at_point=lambda a, b: a[3:] + np.cross(a[:3], b)),
    *of_two(POSE, V6, transform_twist=lambda a, b: motion_transform(a) @ b),
    *of_two(POSE, V6, transform_wrench=lambda a, b: np.linalg.inv(motion_transform(a)).T @ b),
]


def closest_on_segments(ends):
    p1, q1, p2, q2 = ends
    edges = np.array([q1 - p1, p2 - q2]).T
    fractions = optimize.lsq_linear(edges, p2 - p1, (0, 1), method="bvls").x
    return np.r_[fractions, np.linalg.norm(edges @ fractions + p1 - p2)]


def triangles_meet(a, b):
    """Whether some point is a weighted mean of the rows of a, and also of the rows of b."""
    constraints = np.vstack([np.hstack([a.T, -b.T]), np.kron(np.eye(2), np.ones(3))])
    return optimize.nnls(constraints, [0, 0, 0, 1, 1])[1] < 1e-9


CROSSED_SEGMENTS = matrix(4, 3, [[-1, 0, 1], [1, 0, 1], [0, -1, -1], [0, 1, -1]], 0.6)
GEOMETRY = [
    case("wp.closest_point_edge_edge(*a, T(0.0))", CROSSED_SEGMENTS, closest_on_segments),
    case("wp.intersect_tri_tri(*a, *b)", M3, M3, triangles_meet),
]

# One kernel each.
DEFINITE = matrix(3, 3, 3 * np.eye(3), 0.5)

SPECIAL = [
    *of_one(scalar(-0.7, 3), log1p=np.log1p),
    *of_one(X, expm1=np.expm1, softplus=lambda a: np.logaddexp(0, a)),
    *of_one(scalar(0.2, 14), lgamma=special.gammaln),
    *of_one(scalar(-1.8, -1.2), lgamma=special.gammaln),
    *of_two(X, X, hypot=np.hypot),
    *of_two(well_separated(3), V3, solve=np.linalg.solve),
    *of_two(well_separated(2), M23, solve=np.linalg.solve),
    *of_one(DEFINITE, cholesky=np.linalg.cholesky),
]

GROUPS = {
    "special": SPECIAL,
    "elementary": ELEMENTARY,
    "scalar": SCALAR + VECTOR,
    "matrix": MATRIX + GEOMETRY,
    "decomposition": DECOMPOSITION,
    "quaternion": QUATERNION + EULER,
    "transform": TRANSFORM + SPATIAL,
}
