"""Where a value and its derivative fit a type, they are right. The reference is mpmath."""

import mpmath
import numpy as np
import pytest
from scipy import special

import adjit as wp
from derivatives import Formula

WIDTHS = ["float16", "float32", "float64"]
SAMPLES = 150


def erfcinv(x):
    """By Newton's method on the logarithm, from SciPy's."""
    start = special.erfcinv(float(x))
    return mpmath.findroot(lambda y: mpmath.log(mpmath.erfc(y) / x), start) if x > 0 else mpmath.j


def gaussian(x):
    return 2 / mpmath.sqrt(mpmath.pi) * mpmath.exp(-x * x)


def logistic(x):
    return 1 / (1 + mpmath.exp(-x))


# Each has its value, its slope, and the largest argument that is worth trying.
FUNCTIONS = {
    "sqrt(a)": (mpmath.sqrt, lambda a: 1 / (2 * mpmath.sqrt(a)), np.inf),
    "cbrt(abs(a))": (lambda a: mpmath.cbrt(abs(a)), lambda a: mpmath.cbrt(abs(a)) / 3 / a, np.inf),
    "exp(a)": (mpmath.exp, mpmath.exp, 800),
    "log(a)": (mpmath.log, lambda a: 1 / a, np.inf),
    "log2(a)": (lambda a: mpmath.log(a, 2), lambda a: 1 / (a * mpmath.log(2)), np.inf),
    "log10(a)": (mpmath.log10, lambda a: 1 / (a * mpmath.log(10)), np.inf),
    "sin(a)": (mpmath.sin, mpmath.cos, np.inf),
    "cos(a)": (mpmath.cos, lambda a: -mpmath.sin(a), np.inf),
    "tan(a)": (mpmath.tan, lambda a: mpmath.sec(a) ** 2, np.inf),
    "asin(a)": (mpmath.asin, lambda a: 1 / mpmath.sqrt(1 - a * a), 0.999),
    "acos(a)": (mpmath.acos, lambda a: -1 / mpmath.sqrt(1 - a * a), 0.999),
    "atan(a)": (mpmath.atan, lambda a: 1 / (1 + a * a), np.inf),
    "sinh(a)": (mpmath.sinh, mpmath.cosh, 800),
    "cosh(a)": (mpmath.cosh, mpmath.sinh, 800),
    "tanh(a)": (mpmath.tanh, lambda a: mpmath.sech(a) ** 2, 400),
    "erf(a)": (mpmath.erf, gaussian, 30),
    "erfc(a)": (mpmath.erfc, lambda a: -gaussian(a), 30),
    "erfinv(a)": (mpmath.erfinv, lambda a: 1 / gaussian(mpmath.erfinv(a)), 0.999),
    "erfcinv(a)": (erfcinv, lambda a: -1 / gaussian(erfcinv(a)), 0.999),
    "1 / a": (lambda a: 1 / a, lambda a: -1 / a**2, np.inf),
    "a * a": (lambda a: a * a, lambda a: 2 * a, np.inf),
    "pow(a, 0.25)": (lambda a: a**0.25, lambda a: a**-0.75 / 4, np.inf),
    "pow(a, -1.5)": (lambda a: a**-1.5, lambda a: -1.5 * a**-2.5, np.inf),
    "pow(2, a)": (lambda a: 2**a, lambda a: 2**a * mpmath.log(2), 1100),
    "atan2(a, 3)": (lambda a: mpmath.atan2(a, 3), lambda a: 3 / (a * a + 9), np.inf),
    "length(vector(a, a))": (lambda a: abs(a) * 2**0.5, lambda a: mpmath.sign(a) * 2**0.5, np.inf),
}

# In these the slope fits, though that of a step on the way does not.
COMPOSITIONS = {
    "log(1 / (1 + exp(a)))": (lambda a: mpmath.log(logistic(-a)), lambda a: -logistic(a), 700),
    "log(1 / a)": (lambda a: -mpmath.log(a), lambda a: -1 / a, np.inf),
    "log(pow(a, -1.5))": (lambda a: -1.5 * mpmath.log(a), lambda a: -1.5 / a, np.inf),
}
INNER_VALUES = {
    "log(1 / (1 + exp(a)))": lambda a: logistic(-a) / 4,
    "log(1 / a)": lambda a: 1 / a,
    "log(pow(a, -1.5))": lambda a: a**-1.5,
}


def arguments(width, largest):
    """Of both signs: half spread over the exponents, and half evenly up to the largest."""
    random, limits = np.random.default_rng(0), np.finfo(width)
    top = min(largest, float(limits.max) / 2)
    sizes = np.exp2(random.uniform(limits.minexp, np.log2(top), SAMPLES))
    if np.isfinite(largest):
        sizes[::2] = random.uniform(0, top * limits.maxexp / 1024 if top > 1 else top, SAMPLES // 2)
    return (sizes * random.choice([-1, 1], SAMPLES)).astype(width)


def fits(number, width):
    limits = np.finfo(width)
    return not number.imag and 4 * float(limits.tiny) < abs(number) < float(limits.max) / 4


@pytest.mark.parametrize("width", WIDTHS)
def test_functions_across_the_range(device, width):
    table = FUNCTIONS | COMPOSITIONS
    branches = "\n".join(f"if x[1] == {k} {{ y = {code} }}" for k, code in enumerate(table))
    formula = Formula(f"let a = x[0]; var y = T(0); {branches}; y", 2, width)
    for k, (code, (value, slope, largest)) in enumerate(table.items()):
        with mpmath.workdps(50):
            exact = [mpmath.mpf(float(a)) for a in arguments(width, largest)]
            inner = INNER_VALUES.get(code, value)
            rows = [(a, value(a), slope(a), inner(a)) for a in exact if a]
        rows = np.array([row for row in rows if all(fits(n, width) for n in row)], float)
        assert len(rows) >= 10, code

        # An argument's own rounding moves an exponential by this much.
        steepness = np.abs(np.log(np.abs(rows[:, 2]))) if np.isfinite(largest) else 0
        tolerance = (8 + 4 * steepness) * float(np.finfo(width).eps)
        points = np.c_[rows[:, 0], np.full(len(rows), k)]
        scale = np.maximum(np.abs(rows[:, 1]), code in COMPOSITIONS)
        assert np.all(np.abs(formula.values(points) - rows[:, 1]) <= tolerance * scale), code
        assert np.all(np.abs(formula.gradients(points)[:, 0] / rows[:, 2] - 1) <= tolerance), code
        if code in FUNCTIONS:
            slopes = formula.tangents(points)[:, 0]
            assert np.all(np.abs(slopes / rows[:, 2] - 1) <= tolerance), code


# The cotangent of a divisor or the like is out of range in each, though the gradient is not.
DIVISORS = {
    "1 / (1 + exp(x[0]))": (lambda a: -mpmath.exp(a) / (1 + mpmath.exp(a)) ** 2, [55, 80, -55]),
    "1 / (x[0] * x[0])": (lambda a: -2 / a**3, [1e-12, 1e12]),
    "x[0] / (x[0] * x[0] * x[0])": (lambda a: -2 / a**3, [2e-10, 1e12]),
    "1 / (x[0] * 1e-30)": (lambda a: -1e30 / a**2, [1]),
    "1 / cosh(x[0]) ** 2": (lambda a: -2 * mpmath.tanh(a) / mpmath.cosh(a) ** 2, [30]),
    "1 / (1 + 1 / (1 + exp(x[0])))": (lambda a: mpmath.exp(a) / (2 + mpmath.exp(a)) ** 2, [55]),
    "1 / max(x[0] * x[0], 1e-30)": (lambda a: -2 / a**3, [1e-12, 1e12]),
    "pow(x[0] * x[0], -1.5)": (lambda a: -3 / a**4, [1e-9, 1e9]),
    "atan(exp(x[0]))": (lambda a: mpmath.sech(a) / 2, [55]),
    "atan2(1, exp(x[0]))": (lambda a: -mpmath.sech(a) / 2, [55]),
    "let s = x[0] * x[0]; 1 / s + 1 / (s * sqrt(s))": (lambda a: -2 / a**3 - 3 / a**4, [1e-9]),
    "let s = x[0] * x[0]; var y = s; if s > 0 { y = 1 / s }; y": (lambda a: -2 / a**3, [1e-12]),
    "var y = T(0); var k = x[0]; while y == 0 { y = 1 / (k * k); k *= 2 }; y": (
        lambda a: -2 / a**3,
        [1e-12, 1e12],
    ),
}


@pytest.mark.parametrize("code", DIVISORS)
def test_a_divisor_whose_cotangent_is_out_of_range(device, code):
    slope, points = DIVISORS[code]
    expected = [float(slope(mpmath.mpf(a))) for a in points]
    np.testing.assert_allclose(Formula(code, 1).gradients(points)[:, 0], expected, 1e-5)


COULOMB = [
    "let d = length(x); (x / (d * d * d))[0]",
    "let s = dot(x, x); (x * (1 / (s * sqrt(s))))[0]",
    "x[0] * pow(dot(x, x), -1.5)",
    "let s = dot(x, x); var f = x; if s > 0 { f = x / (s * sqrt(s)) }; f[0]",
]


@pytest.mark.parametrize(("width", "scale"), [("float32", 1e-10), ("float64", 1e-90)])
@pytest.mark.parametrize("code", COULOMB)
def test_an_inverse_square_force_at_any_distance(device, code, width, scale):
    formula = Formula(code, 3, width)
    direction = np.array([2, 3, 6]) / 7
    for distance in (scale, 1, 1 / scale):
        expected = (np.eye(3)[0] - 3 * direction[0] * direction) / distance**3
        np.testing.assert_allclose(formula.gradients(distance * direction)[0], expected, 1e-5)


def test_a_zero_within_a_divisor_hides_an_infinite_partial(device):
    assert not Formula("1 / (1 + x[0] * sqrt(x[1]))", 2).gradients([0, 0]).any()
    assert not Formula("1 / where(x[0] > 0, x[0] * log(x[0]), 2)", 1).gradients([0]).any()


SATURATED = ["1 / (1 + exp(-x[0]))", "atan(exp(-x[0]))", "tanh(exp(-x[0]))", "exp(-exp(-x[0]))"]


@pytest.mark.parametrize("code", SATURATED)
def test_an_overflow_on_the_way_to_a_limit_has_no_slope(device, code):
    formula = Formula(f"{code} + x[0]", 1)
    assert formula.gradients([-100]) == formula.tangents([-100]) == 1


def test_a_square_under_a_huge_seed(device):
    assert Formula("x[0] * x[0] * 3e38", 1).gradients([0.25]) == np.float32(1.5e38)


@pytest.mark.parametrize("scale", [1e-14, 4e-8, 1e8, 1e15])
def test_the_inverse_of_a_matrix_with_rows_of_different_sizes(device, scale):
    matrix = np.array([[2, -1, 0.75], [-1, 2, -1], [0.25, -1, 2]]) * [[scale], [1], [scale]]
    inverse = np.linalg.inv(matrix)
    formula = Formula("inverse(mat33(*x))[0, 2]", 9)
    np.testing.assert_allclose(formula.values(matrix), inverse[0, 2], 1e-5)
    for slopes in (formula.gradients(matrix), formula.tangents(matrix)):
        np.testing.assert_allclose(slopes[0], -np.outer(inverse[0], inverse[:, 2]).ravel(), 1e-5)


@pytest.mark.parametrize(
    "code",
    [
        "norm_l1(cross(x[:3], x[3:]))",
        "x[0] * x[0] - x[3] * x[3]",
        "x[0] * x[1] + -x[3] * x[4]",
        "determinant(matrix_from_rows(x[:2], x[3:5]))",
    ],
)
def test_products_of_equal_operands_cancel(device, code):
    vectors = np.random.default_rng(0).normal(size=(64, 3))
    assert not Formula(code, 6).values(np.c_[vectors, vectors]).any()


def test_a_float16_derivative_is_summed_past_2048_in_a_loop(device):
    body = "var sum = f32(0); for k in 0..i32(x[1]) { sum += f32(x[0] * 0.125) }; T(sum)"
    formula = Formula(body, 2, "float16")
    assert formula.gradients([1, 40000])[0, 0] == formula.tangents([1, 40000])[0, 0] == 5000


def test_the_length_of_a_float16_vector(device):
    assert wp.length(wp.vec3h(300, 0, 400)) == 500
    formula = Formula("length(x)", 3, "float16")
    np.testing.assert_allclose(formula.gradients([300, 0, 400]), [[0.6, 0, 0.8]], 1e-3)
