"""Derivatives that fit the type, though that of a divisor or another intermediate does not.

Each `f32` program is held against the same in `f64`, in which nothing leaves the range.
"""

import re

import numpy as np
import pytest

import adjit as wp
from derivatives import Formula

COUNT = 5
SIZES = np.array([1.5, 0.7, 1.1, 0.9, 1.3])

# The compiler knows neither the trips nor the cell.
TRIPS = "for k in 0..i32(x[10])"
CELLS = f"var cells = zeros({COUNT}, T)"

# Of x[:5], which are 1e-12 or 1e12. So the divisor is about 1e-24 or 1e24.
DIVISORS = {
    "a sum in a loop": f"var s = T(0); {TRIPS} {{ s += x[k] * x[k] }}; 1 / s",
    "a sum of products": f"var s = T(0); {TRIPS} {{ s += x[k] * x[4 - k] }}; 1 / s",
    "a sum of some terms": f"""var s = T(0)
        {TRIPS} {{ if x[k] > x[1] {{ s += pow(x[k], 2.0) }} }}; 1 / s""",
    "nested sums": f"""var s = T(0)
        {TRIPS} {{ for j in 0..k {{ s += x[k] * x[j] }} }}; 1 / s""",
    "a sum in a wider type": f"var s = f64(0); {TRIPS} {{ s += f64(x[k] * x[k]) }}; T(1 / s)",
    "a sum that a loop divides by": f"""var s = T(0); {TRIPS} {{ s += x[k] * x[k] }}
        var y = T(0); {TRIPS} {{ y += T(k) / s }}; y""",
    "the root of a sum that a loop divides by": f"""var s = T(0); {TRIPS} {{ s += x[k] * x[k] }}
        var y = T(0); {TRIPS} {{ if k > 1 {{ y += T(k) * pow(s, -1.25) }} }}; y""",
    "a maximum": f"var s = T(0); {TRIPS} {{ s = max(s, x[k] * x[k]) }}; 1 / s",
    "a branch": """var s = x[0] * x[1]
        if x[10] > 1 { s = x[2] * x[3] * exp(x[10] - 5) + s } else { s = pow(x[4], 2.0) }; 1 / s""",
    "the other side of a branch": """var s = x[0] * x[1]
        if x[10] < 1 { s = exp(2 * log(x[4])) }; 1 / s""",
    "a value from before a loop": f"""let s = x[0] * x[1]
        var y = T(0); {TRIPS} {{ y += 1 / (s + x[k] * x[k]) }}; y""",
    "a carried product": f"var p = T(1); {TRIPS} {{ p *= pow(x[k], 0.4) }}; 1 / p",
    "a carried product of one input": f"""var p = x[0]; let r = pow(x[1], 0.2)
        {TRIPS} {{ p *= r }}; 1 / p""",
    "a carried product that each trip divides by": f"""var p = x[0] * x[1]; var y = T(0)
        {TRIPS} {{ y += 1 / p; p *= x[k + 5] }}; y""",
    "a loop without a count": """var p = x[0] * x[1]; var k = 0
        while T(k) < x[10] { p = p * x[k + 5] + x[k] * x[k]; k += 1 }; 1 / p""",
    "a local array": f"""{CELLS}; {TRIPS} {{ cells[k] = x[k] * x[4 - k] }}
        var y = T(0); {TRIPS} {{ y += 1 / cells[k] + 1 / (cells[k] + cells[0]) }}; y""",
    "sums in a local array": f"""{CELLS}; {TRIPS} {{ cells[k % 2] += x[k] * x[k] }};
        1 / cells[0] + 2 / cells[1]""",
    "a local array of each trip": f"""var y = T(0)
        for j in 0..i32(x[10]) {{ {CELLS}
        {TRIPS} {{ cells[k] = x[k] * x[j] }}; y += 1 / cells[j] }}; y""",
    "many shared values": """var p = x[0] * x[1]; var y = T(0)
        static for k in 0..12 { p *= x[5 + k % 5]; y += log(p) }; 1 / p + y""",
    "many shared divisors": """var p = x[0] * x[1]; var y = T(0)
        static for k in 0..12 { p *= x[5 + k % 5]; y += 1 / p }; y""",
    "a shared sum of products": "let s = x[0] * x[1] + x[2] * x[3]; 1 / s + log(s)",
}

# Of the weights exp(x[:5]), which are 1e-25 or 1e25, and the values x[5:10], of the other size.
MEANS = {
    "a weighted mean": f"""var s = T(0); var y = T(0)
        {TRIPS} {{ let w = exp(x[k]); s += w; y += w * x[k + 5] }}; y / s""",
    "an unrolled weighted mean": """var s = T(0); var y = T(0)
        static for k in 0..5 { let w = exp(x[k]); s += w; y += w * x[k + 5] }; y / s""",
    "a softmax": f"""var s = T(0); {TRIPS} {{ s += exp(x[k]) }}
        var y = T(0); {TRIPS} {{ y += x[k + 5] * (exp(x[k]) / s) }}; y""",
    "a softmax in place": f"""{CELLS}; var s = T(0)
        {TRIPS} {{ cells[k] = exp(x[k]); s += cells[k] }}; {TRIPS} {{ cells[k] /= s }}
        var y = T(0); {TRIPS} {{ y += x[k + 5] * cells[k] }}; y""",
    "a weighted mean by a reciprocal": f"""var s = T(0); var y = T(0)
        {TRIPS} {{ let w = exp(x[k]); s += w; y += w * x[k + 5] }}; y * (1 / s)""",
    "a softmax by a reciprocal": f"""var s = T(0); {TRIPS} {{ s += exp(x[k]) }}; let r = 1 / s
        var y = T(0); {TRIPS} {{ y += x[k + 5] * (exp(x[k]) * r) }}; y""",
}


def check(body, points, preamble=""):
    narrow, wide = (Formula(body, 11, width, preamble) for width in ("float32", "float64"))
    points = np.array(points, np.float32)
    expected = wide.tangents(points)
    assert np.all(np.abs(expected).max(1) > 2e-38)
    np.testing.assert_allclose(narrow.values(points), wide.values(points), 1e-4)
    np.testing.assert_allclose(narrow.gradients(points), expected, 2e-4, 1e-42)
    np.testing.assert_allclose(narrow.tangents(points), expected, 2e-4, 1e-42)
    return narrow


def points_at(*scales):
    return [[*(scale * SIZES), *SIZES[::-1], COUNT] for scale in scales]


@pytest.mark.parametrize("name", DIVISORS)
def test_a_divisor_that_comes_from(device, name):
    scales = (1e-10, 1, 1e10) if "root" in name else (1e-12, 1, 1e12)
    check(DIVISORS[name], points_at(*scales))


@pytest.mark.parametrize("name", MEANS)
def test_shares_of_a_total(device, name):
    sizes = [(-57, 1e25), (57, 1e-25), (0, 1), (-57, 1), (57, 1), (-35, 1e25), (35, 1e-28)]
    check(MEANS[name], [[*(at + SIZES), *(size * SIZES[::-1]), COUNT] for at, size in sizes])


# Of x[:5] and the seed x[5]. The argument is about 1e-36 or 1e36.
LOGARITHMS = {
    "a product": ("x[5] * log(x[0] * x[1])", 1e18),
    "a sum of products": ("x[5] * log2(x[0] * x[1] + x[2] * x[3])", 1e18),
    "a shared product": ("let p = x[0] * x[1]; x[5] * log10(p) + 0 * p", 1e18),
    "a long product": (f"var p = T(1); {TRIPS} {{ p *= x[k] }}; x[5] * log(p)", 1.5e7),
    "a mixture": (f"var p = T(0); {TRIPS} {{ p += exp(log(x[k])) * x[0] }}; x[5] * log(p)", 1e18),
}


@pytest.mark.parametrize("name", LOGARITHMS)
def test_the_argument_of_a_logarithm(device, name):
    body, size = LOGARITHMS[name]
    cases = [(1 / size, 1e6), (size, 1e-12), (1, 1e6), (1, 1e-12)]
    check(body, [[*(scale * SIZES), *(seed * SIZES), COUNT] for scale, seed in cases])


def test_a_logarithm_in_float64(device):
    formula = Formula(LOGARITHMS["a long product"][0], 11, "float64")
    for scale, seed in (1e-61, 1e30), (1e61, 1e-30):
        gradient = formula.gradients([*(scale * SIZES), *[seed] * 5, COUNT])[0, :5]
        np.testing.assert_allclose(gradient, seed / (scale * SIZES), 1e-12)


def test_a_large_seed_reaches_a_small_summand_of_a_logarithm(device):
    formula = Formula("x[3] * log(x[0] + x[1] * x[2])", 4)
    np.testing.assert_allclose(formula.gradients([1e30, 1, 1e-20, 1e20])[0, 1], 1e-30, 1e-5)


PRODUCTS = {
    "in a row": "x[0] * x[1] * x[2] * x[3] * x[4]",
    "in a sum": "-(x[0] * x[1]) * x[2] * x[3] + x[4] * 1e-30",
    "with quotients": "x[0] * x[1] / (1 / x[2]) * x[3]",
    "in a loop": f"var p = T(1); {TRIPS} {{ p *= x[k] }}; p",
    "after a loop": f"var p = x[0]; {TRIPS} {{ if k < 2 {{ p *= x[k + 1] }} }}; p * x[3]",
    "on some trips": f"var p = x[0]; {TRIPS} {{ if k > 0 {{ p *= x[k] }} }}; p",
    "in nested loops": f"var p = T(1); {TRIPS} {{ for j in k..min(k + 1, 4) {{ p *= x[j] }} }}; p",
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_long_product_of_large_and_small_factors(device, name):
    """The gradient by x[0] * x[1] is 1e-50 or 1e50."""
    scales = np.array([1e15, 1e15, 1e-25, 1e-25, 1])
    formula = check(PRODUCTS[name], [[*(s * SIZES), *SIZES, COUNT] for s in (scales, 1 / scales)])
    point = np.r_[0, SIZES[1:], SIZES, COUNT + 0.5]
    wide = Formula(PRODUCTS[name], 11, "float64")
    np.testing.assert_allclose(formula.hessians(point), wide.hessians(point), 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("body", "is_wide"),
    [
        (PRODUCTS["in a row"], True),
        ("2 * x[0] * x[1] * x[1] * x[2]", False),
        (f"var p = x[0]; {TRIPS} {{ if x[k] > p {{ p = x[k] }} }}; p * x[5]", False),
        (f"var p = T(1); var y = T(0); {TRIPS} {{ y += p; p *= x[k] }}; y + p * x[5]", False),
    ],
)
def test_only_a_long_product_is_widened(device, body, is_wide):
    formula = Formula(body, 11)
    formula.gradients(points_at(1))
    assert ("f64" in formula.kernel.emit("ssa", adjoint=True)) == is_wide


@pytest.mark.parametrize(
    "body",
    [
        "log(1 / (x[0] * x[0]))",
        "log(x[5] / (x[0] * x[1]))",
        "log10(sqrt(abs(-x[5] * pow(x[0], -2.0))))",
        "1 / (x[0] * x[1]) * x[2]",
        "1 / (x[0] * x[1]) * x[2] + x[5]",
        "x[5] / (1 / (x[0] * x[1]))",
        "log(exp(-2 * log(x[0])))",
    ],
)
def test_the_tangent_of_a_quotient(device, body):
    """That of 1 / (x * x) is 1e48 or 1e-48."""
    check(body, points_at(1e-16, 1, 1e16))


LARGE = """
    func square(v: T, c: T) -> T {
        var gain = c
        static for k in 0..40 { gain += 0.01 * tanh(gain - T(k)) }
        return v * v * gain
    }
    func share(s: T, c: T) -> T {
        var gain = c
        static for k in 0..40 { gain += 0.01 * tanh(T(k) - gain) }
        return gain / s
    }"""


@pytest.mark.parametrize(
    ("term", "function"),
    [("1 / square(x[k % 5], x[5] + k)", "square"), ("share(s, x[5] + k)", "share")],
)
def test_a_divisor_that_passes_a_call(device, term, function):
    body = f"let s = x[0] * x[1]; var y = T(0); static for k in 0..16 {{ y += {term} }}; y"
    formula = check(body, points_at(1e-12, 1, 1e12), LARGE)
    assert re.search(rf"noinline.* {function}_\w+\(", formula.kernel.emit(adjoint=True))


@pytest.mark.parametrize("term", ["1 / square(x[k % 5], x[5] + k)", "share(s, x[5] + k)"])
def test_inlining_changes_no_bit_of_the_gradient(device, term):
    """Counting ops inlines every call, and fuses no multiply."""
    body = f"let s = x[0] * x[1]; var y = T(0); static for k in 0..16 {{ y += {term} }}; y"
    formula = Formula(body, 11, preamble=LARGE)
    formula.kernel.options["fuse_fp"] = False
    points = np.random.default_rng(0).uniform(0.5, 2, (64, 11))
    x, out = formula.array(points), wp.zeros(64, requires_grad=True)
    out.grad.fill_(1.0)
    wp.instrument.count_ops(formula.kernel, 64, [x, out], adjoint=True)
    np.testing.assert_array_equal(formula.gradients(points), x.grad.numpy())


LONG = "x[0] * x[1] * x[2] * x[3]"


@pytest.mark.parametrize(
    "body",
    [
        f"twice({LONG})",
        f"var y = T(0); static for k in 0..16 {{ y += share({LONG}, x[5] + k) }}; y",
        f"""var p = T(1); var y = T(0); {TRIPS} {{ y += sin(p); p = {LONG} * x[k] }};
            y + floor(p)""",
    ],
)
def test_a_long_product_enters_a_rule_a_call_or_a_later_trip(device, body):
    rule = """func twice(a: T) -> T { return 2 * a }
        grad func twice(a: T, seed: T) { adjoint[a] += 2 * seed }"""
    check(body, points_at(1), f"{LARGE}\n{rule}")


def test_a_divisor_of_float64(device):
    """The function is homogeneous, so its gradient at one scale gives that at another."""
    for name in ("a sum in a loop", "a value from before a loop", "a local array"):
        formula = Formula(DIVISORS[name], 11, "float64")
        small, plain, large = formula.gradients(points_at(1e-90, 1, 1e90))
        np.testing.assert_allclose([small * 1e-270, large * 1e270], [plain, plain], 1e-12)


@pytest.mark.parametrize("name", ["a local array", "many shared divisors", "a weighted mean"])
def test_second_derivatives_pass_the_scales(device, name):
    formula = Formula((DIVISORS | MEANS)[name], 11, "float64")
    point = np.r_[SIZES, SIZES[::-1], COUNT + 0.5]  # the trips stay the same nearby
    steps = 1e-6 * np.eye(11)
    expected = (formula.gradients(point + steps) - formula.gradients(point - steps)) / 2e-6
    np.testing.assert_allclose(formula.hessians(point)[0], expected, 1e-6, 1e-6)


def test_only_a_value_with_other_uses_gets_a_branch(device):
    """Where the two factors are no extra work, all data takes one path."""
    branches = []
    for name in ("a softmax", "a weighted mean"):
        formula = Formula(MEANS[name], 11)
        formula.gradients(points_at(1))
        branches.append(formula.kernel.emit("ssa", adjoint=True).count(" rarely"))
    assert branches[0] == 0 < branches[1]


def test_verify_fp_passes_a_product_that_is_only_screened(device):
    formula = Formula(MEANS["a weighted mean"], 11)
    formula.kernel.options["verify_fp"] = True
    assert np.isfinite(formula.gradients([[*(SIZES - 57), *(1e25 * SIZES), COUNT]])).all()
