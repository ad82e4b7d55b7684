#!/usr/bin/env python3
"""Fit the polynomials of the math functions, and write builtins/common/polynomials.inc.

Each is a weighted least-squares fit on Chebyshev nodes, which comes close to the minimax
polynomial. Coefficients are rounded one at a time, and the later ones make up for the rounding of
the earlier ones. Needs mpmath.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpmath import mp  # type: ignore[import-untyped]

Real = Any  # an mpmath number
Function = Callable[[Real], Real]

OUTPUT = Path(__file__).resolve().parent.parent / "builtins/common/polynomials.inc"
SIGNIFICAND_BITS = {"f32": 24, "f64": 53}
NODE_COUNT = 96
mp.prec = 240


@dataclass(frozen=True)
class Fit:
    """A polynomial p, of which weight(x) * (p(x) - target(x)) should be small on the interval."""

    name: str
    scalar: str
    degree: int
    meaning: str
    interval: tuple[float, float]
    target: Function
    weight: Function


def of_root(function: Function) -> Function:
    """Turn an even function of x into a function of x * x."""
    return lambda square: function(mp.sqrt(square))


def odd_fit(
    name: str, scalar: str, degree: int, limit: float, function: Function, terms: str
) -> Fit:
    """Fit function(x) = x + x^3 p(x^2) for |x| up to the limit."""
    return Fit(
        name,
        scalar,
        degree,
        f"({terms} - r) / r^3 at x = r^2",
        (0, limit**2),
        of_root(lambda x: (function(x) - x) / x**3),
        of_root(lambda x: x**3 / function(x)),
    )


def exponential_fits(scalar: str, degrees: dict[str, int]) -> Iterator[Fit]:
    yield Fit(
        "exp",
        scalar,
        degrees["exp"],
        "(exp(x) - 1 - x) / x^2",
        (-0.347, 0.347),
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
    )
    yield odd_fit("sinh", scalar, degrees["sinh"], 1, mp.sinh, "sinh(r)")
    yield Fit(
        "cbrt",
        scalar,
        degrees["cbrt"],
        "cbrt(x)",
        (0.707, 1.415),
        mp.cbrt,
        lambda x: 1 / mp.cbrt(x),
    )


def logarithm_fits() -> Iterator[Fit]:
    around_one = (-0.293, 0.4143)
    yield Fit(
        "log",
        "f32",
        8,
        "(log(1 + x) - x) / x^2",
        around_one,
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
    )
    yield Fit(
        "log2",
        "f64",
        11,
        "log2(1 + x) / x",
        around_one,
        lambda x: mp.log1p(x) / x / mp.ln2,
        lambda x: x * mp.ln2 / mp.log1p(x),
    )
    yield odd_fit("atanh", "f64", 6, 0.1716, mp.atanh, "atanh(r)")
    yield Fit(
        "atanh_rest",
        "f64",
        6,
        "(atanh(r) - r - r^3 / 3) / r^5 at x = r^2",
        (0, 0.1716**2),
        of_root(lambda x: (mp.atanh(x) - x - x**3 / 3) / x**5),
        of_root(lambda x: x**4),
    )


def trigonometric_fits(scalar: str, degrees: dict[str, int]) -> Iterator[Fit]:
    # A little over pi / 4, as the quadrant of a large angle comes from a rounded product.
    limit = {"f32": 0.8, "f64": 0.7854}[scalar]
    yield odd_fit("sin", scalar, degrees["sin"], limit, mp.sin, "sin(r)")
    yield Fit(
        "cos",
        scalar,
        degrees["cos"],
        "(cos(r) - 1) / r^2 at x = r^2",
        (0, limit**2),
        of_root(lambda x: (mp.cos(x) - 1) / x**2),
        of_root(lambda x: x**2 / mp.cos(x)),
    )
    yield odd_fit("asin", scalar, degrees["asin"], 0.5, mp.asin, "asin(r)")
    yield odd_fit("atan", scalar, degrees["atan"], 1, mp.atan, "atan(r)")


def error_function_fits(scalar: str, degrees: dict[str, int]) -> Iterator[Fit]:
    saturation = {"f32": 4, "f64": 6}[scalar]
    underflow = {"f32": 10.1, "f64": 27.3}[scalar]

    def scaled_erfc(x: Real) -> Real:
        a = 2 * (1 + x) / (1 - x)
        return mp.log((2 * a + 1) * mp.erfc(a)) + a * a

    yield Fit(
        "erf",
        scalar,
        degrees["erf"],
        "erf(r) / r - 1 at x = r^2",
        (0, 1),
        of_root(lambda x: mp.erf(x) / x - 1),
        of_root(lambda x: x / mp.erf(x)),
    )
    yield Fit(
        "erf_tail",
        scalar,
        degrees["erf_tail"],
        "log(erfc(x + 1))",
        (0, saturation - 1),
        lambda x: mp.log(mp.erfc(x + 1)),
        lambda x: mp.erfc(x + 1) / mp.erf(x + 1),
    )
    yield Fit(
        "erfc",
        scalar,
        degrees["erfc"],
        "log((2 a + 1) erfc(a)) + a^2 at x = (a - 2) / (a + 2)",
        (-0.6, (underflow - 2) / (underflow + 2)),
        scaled_erfc,
        lambda x: 1,
    )


def erfinv_ratio(w: Real) -> Real:
    """Return erfinv(y) / y at w = -log(1 - y^2), without forming 1 - y by subtraction."""
    y = mp.sqrt(-mp.expm1(-w))
    log_complement = -w - mp.log1p(y)
    root = mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_complement, mp.sqrt(w))
    return root / y


def inverse_error_function_fits(scalar: str, degrees: dict[str, int]) -> Iterator[Fit]:
    largest_log = {"f32": 4.64, "f64": 6.62}[scalar]

    def tail(name: str, low: float, high: float, center: float) -> Fit:
        return Fit(
            name,
            scalar,
            degrees[name],
            f"erfinv(y) / (y sqrt(w)) - 1 at x = log(w) - {center}",
            (low - center, high - center),
            lambda x: erfinv_ratio(mp.exp(x + center)) / mp.exp((x + center) / 2) - 1,
            lambda x: 1,
        )

    yield Fit(
        "erfinv",
        scalar,
        degrees["erfinv"],
        "erfinv(y) / y at x = w - 2, where w = -log(1 - y^2)",
        (-2, 2),
        lambda x: erfinv_ratio(x + 2),
        lambda x: 1 / erfinv_ratio(x + 2),
    )
    yield tail("erfinv_near", 1.38, 3.5, 2.5)
    yield tail("erfinv_far", 3.5, largest_log, 5)


# The degrees for f32 and f64.
DEGREES = {
    "exp": (4, 9),
    "sinh": (2, 6),
    "cbrt": (2, 6),
    "sin": (2, 5),
    "cos": (3, 6),
    "asin": (4, 11),
    "atan": (7, 19),
    "erf": (6, 11),
    "erf_tail": (6, 17),
    "erfc": (9, 24),
    "erfinv": (10, 21),
    "erfinv_near": (13, 30),
    "erfinv_far": (5, 18),
}


def all_fits() -> Iterator[Fit]:
    yield from logarithm_fits()
    for column, scalar in enumerate(SIGNIFICAND_BITS):
        degrees = {name: row[column] for name, row in DEGREES.items()}
        yield from exponential_fits(scalar, degrees)
        yield from trigonometric_fits(scalar, degrees)
        yield from error_function_fits(scalar, degrees)
        yield from inverse_error_function_fits(scalar, degrees)


def solve(fit: Fit) -> tuple[list[float], float]:
    """Return the coefficients, highest first, and the largest weighted error at a node."""
    low, high = map(mp.mpf, fit.interval)
    angles = (mp.pi * (k + 0.5) / NODE_COUNT for k in range(NODE_COUNT))
    nodes = [low + (high - low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    weights = [fit.weight(x) for x in nodes]
    powers = range(fit.degree, -1, -1)
    design = mp.matrix([[w * x**p for p in powers] for x, w in zip(nodes, weights, strict=True)])
    targets = mp.matrix([w * fit.target(x) for x, w in zip(nodes, weights, strict=True)])

    orthogonal, triangular = mp.qr(design, mode="skinny")
    projected = orthogonal.T * targets
    coefficients = mp.zeros(fit.degree + 1, 1)
    for row in reversed(range(fit.degree + 1)):
        known = (triangular[row, :] * coefficients)[0]
        exact = (projected[row] - known) / triangular[row, row]
        coefficients[row] = mp.fadd(exact, 0, prec=SIGNIFICAND_BITS[fit.scalar])
    error = mp.norm(design * coefficients - targets, mp.inf)
    return [float(coefficient) for coefficient in coefficients], float(error)


def literal(value: float, scalar: str) -> str:
    return f"{value:.8e}f" if scalar == "f32" else f"{value:.16e}"


def section(fit: Fit) -> str:
    """Return the prelude's section that evaluates the polynomial by Horner's rule."""
    coefficients, error = solve(fit)
    name = f"aj_{fit.name}_polynomial_{fit.scalar}"
    vector = f"v{fit.scalar}"
    first, *rest = (literal(coefficient, fit.scalar) for coefficient in coefficients)
    return "\n".join(
        [
            f"//@ {name}",
            f"/* {fit.meaning}. Weighted error: {error:.1e}. */",
            f"AJ_INLINE {vector} {name}({vector} x)",
            "{",
            f"    {vector} sum = {first};",
            *(f"    sum = aj_mad_{fit.scalar}(sum, x, {coefficient});" for coefficient in rest),
            "    return sum;",
            "}",
        ]
    )


def main() -> None:
    header = "/* Written by tools/fit_polynomials.py, which gives each interval. Do not edit. */"
    OUTPUT.write_text("\n\n".join([header, *map(section, all_fits())]) + "\n")


if __name__ == "__main__":
    main()
