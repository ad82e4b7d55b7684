"""Hard arguments for each math function, precise references, and the error in ulps.

References are float64 for the narrower types, and long double for float64.
"""

import ctypes
import ctypes.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special  # type: ignore[import-untyped]

Floats = NDArray[np.floating[Any]]


class LongDouble(ctypes.c_longdouble):
    """A subclass, because ctypes would round a c_longdouble result to a Python float."""


def in_full_precision(name: str) -> Callable[[Floats], Floats]:
    """Return scipy.special's function, extended to long double by the C library's."""
    extended = getattr(ctypes.CDLL(ctypes.util.find_library("m")), name + "l")
    extended.restype = LongDouble
    extended.argtypes = [ctypes.c_longdouble]

    def function(x: Floats) -> Floats:
        if x.dtype != np.longdouble:
            return np.asarray(getattr(special, name)(x))
        results = b"".join(bytes(extended(value)) for value in x.astype(float).tolist())
        return np.frombuffer(results, dtype=np.longdouble)

    return function


erf = in_full_precision("erf")
erfc = in_full_precision("erfc")


def invert_erf(y: Floats, complement: Floats, guess: Floats) -> Floats:
    """Refine a float64 guess of erfinv(y) by Newton's method; `complement` is 1 - |y|."""
    size = np.abs(guess).astype(y.dtype)
    residual = np.where(size < 0.5, np.abs(y) - erf(size), erfc(size) - complement)
    step = residual * np.exp(size * size) * np.sqrt(np.pi) / 2
    return np.asarray(np.copysign(np.where(np.isfinite(step), size + step, size), guess))


def erfinv(y: Floats) -> Floats:
    guess = np.copysign(special.erfinv(y.astype(float)), y.astype(float))
    return invert_erf(y, 1 - np.abs(y), guess) if y.dtype == np.longdouble else guess


def erfcinv(q: Floats) -> Floats:
    if q.dtype != np.longdouble:
        return np.asarray(special.erfcinv(q) + 0.0)
    # scipy's erfcinv halves its argument, which loses the last bit of a subnormal.
    from_logarithm = -special.ndtri_exp(np.log(q / 2).astype(float)) / np.sqrt(2)
    guess = np.where(q < 1e-300, from_logarithm, special.erfcinv(q.astype(float)))
    return invert_erf(1 - q, np.minimum(q, 2 - q), guess + 0.0)


@dataclass(frozen=True)
class MathFunction:
    reference: Callable[..., Floats]
    arity: int = 1


FUNCTIONS = {
    "sqrt": MathFunction(np.sqrt),
    "cbrt": MathFunction(np.cbrt),
    "exp": MathFunction(np.exp),
    "log": MathFunction(np.log),
    "log2": MathFunction(np.log2),
    "log10": MathFunction(np.log10),
    "pow": MathFunction(np.power, 2),
    "mod": MathFunction(np.fmod, 2),
    "sin": MathFunction(np.sin),
    "cos": MathFunction(np.cos),
    "tan": MathFunction(np.tan),
    "asin": MathFunction(lambda x: np.arcsin(np.clip(x, -1, 1))),
    "acos": MathFunction(lambda x: np.arccos(np.clip(x, -1, 1))),
    "atan": MathFunction(np.arctan),
    "atan2": MathFunction(np.arctan2, 2),
    "sinh": MathFunction(np.sinh),
    "cosh": MathFunction(np.cosh),
    "tanh": MathFunction(np.tanh),
    "erf": MathFunction(erf),
    "erfc": MathFunction(erfc),
    "erfinv": MathFunction(erfinv),
    "erfcinv": MathFunction(erfcinv),
}


def special_values(dtype: type[np.floating[Any]]) -> Floats:
    limits = np.finfo(dtype)
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        0.5,
        1,
        2,
        3,
        limits.max,
        np.inf,
        np.nan,
    ]
    positive = np.array(sizes, dtype)
    return np.concatenate([positive, -positive])


def any_bits(random: np.random.Generator, dtype: type[np.floating[Any]], count: int) -> Floats:
    """Return values of every size, subnormals included."""
    return np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)


def single_arguments(
    random: np.random.Generator, dtype: type[np.floating[Any]], count: int
) -> Floats:
    """Return about `count` values, from all over the range and where functions are delicate."""
    limits = np.finfo(dtype)
    share = count // 12
    overflow = float(np.log(limits.max))
    tiny_steps = random.uniform(-1, 1, share) * 2.0 ** -random.uniform(0, limits.nmant, share)
    quadrants = np.rint(2.0 ** random.uniform(0, 22, share)) * (np.pi / 2)
    groups = [
        any_bits(random, dtype, 2 * share),
        *(random.uniform(-size, size, share) for size in (1, 2, 8, 30, 1.2 * overflow, 2e6)),
        random.choice([-1, 1, 2], share) + tiny_steps,
        quadrants,
        2.0 ** random.uniform(-30, 0, share),
        random.uniform(0, 1, share) ** 8 * float(limits.tiny),
    ]
    return np.concatenate([group.astype(dtype) for group in groups])


def arguments(name: str, dtype: type[np.floating[Any]], count: int) -> list[Floats]:
    """Return one array per parameter, the same on each call."""
    random = np.random.default_rng(0)
    specials = special_values(dtype)
    with np.errstate(all="ignore"):
        first = single_arguments(random, dtype, count)
        if FUNCTIONS[name].arity == 1:
            return [np.concatenate([specials, first])]

        second = random.permutation(single_arguments(random, dtype, count))
        if name == "pow":
            # Most random pairs overflow, so aim half of them at the whole range of results.
            reach = 1.2 * float(np.log(np.finfo(dtype).max))
            aimed = random.uniform(-reach, reach, len(first)) / np.log(np.abs(first))
            second[::2] = np.where(first < 0, np.rint(aimed), aimed)[::2]
        else:
            second[::2] = (first * 2.0 ** random.uniform(-30, 5, len(first)))[::2]
    return [
        np.concatenate([np.repeat(specials, len(specials)), first]),
        np.concatenate([np.tile(specials, len(specials)), second]),
    ]


def ulp_errors(name: str, inputs: list[Floats], results: Floats) -> Floats:
    """Return each result's error. A wrong NaN, infinity or sign of zero counts as infinite."""
    limits = np.finfo(results.dtype)
    wide = np.longdouble if results.dtype == np.float64 else np.float64
    with np.errstate(all="ignore"):
        # The product makes a signalling NaN quiet, as C defines its functions only for those.
        exact = FUNCTIONS[name].reference(*(values.astype(wide) * 1 for values in inputs))
        # Infinity counts as the value after the largest, so that the edge of overflow has an error.
        beyond = np.ldexp(wide(1), limits.maxexp)
        got = np.clip(results.astype(wide), -beyond, beyond)
        wanted = np.clip(exact, -beyond, beyond)
        _, exponent = np.frexp(np.clip(np.abs(wanted), limits.tiny, limits.max))
        errors = np.abs(got - wanted) / np.ldexp(wide(1), exponent - 1 - limits.nmant)
        wrong_infinity = np.isinf(exact) & (results != exact)
    wrong_zero = (exact == 0) & (results == 0) & (np.signbit(results) != np.signbit(exact))
    errors[wrong_infinity | wrong_zero | np.isnan(errors)] = np.inf
    errors[np.isnan(exact) & np.isnan(results)] = 0
    return np.asarray(errors, dtype=float)
