"""Random formulas at points across `f32`'s range, where every value and the derivative fit.

An intermediate derivative may not. If it is too large, the result is right, infinite or NaN.
"""

import os

import numpy as np
import pytest

from derivatives import Formula

FORMULAS = int(os.environ.get("ADJIT_TEST_FORMULAS", "12"))
INPUTS = 5
STEPS = 7
POINTS = 20_000
LEAST, MOST = 2.0**-120, 2.0**120

# Each gives the value and the partials. All operands are positive, but for a logarithm's sign.
RULES = {
    "{} * {}": lambda a, b: (a * b, b, a),
    "{} / {}": lambda a, b: (a / b, 1 / b, -a / b / b),
    "{} + {}": lambda a, b: (a + b, a / a, b / b),
    "sqrt({})": lambda a, _: (a**0.5, 0.5 * a**-0.5),
    "pow({}, -1.5)": lambda a, _: (a**-1.5, -1.5 * a**-2.5),
    "abs(log({}))": lambda a, _: (abs(np.log(a)), np.sign(np.log(a)) / a),
    "exp(-{})": lambda a, _: (np.exp(-a), -np.exp(-a)),
    "atan({})": lambda a, _: (np.arctan(a), 1 / (1 + a * a)),
}
ODDS = np.array([8, 4, 3, 1, 1, 1, 1, 1]) / 20


class Sample:
    """A formula with all its values, tangents and cotangents in `f64`."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.points = (2 ** rng.uniform(-70, 70, (POINTS, INPUTS))).astype(np.float32)
        self.values = list(self.points.T.astype(float))
        self.edges = []
        self.body = "".join(f"let v{k} = x[{k}];" for k in range(INPUTS))
        for made in range(INPUTS, INPUTS + STEPS):
            text = rng.choice(list(RULES), p=ODDS)
            operands = rng.permutation([made - 1, rng.integers(made - 1)])
            operands = operands if text.count("{}") == 2 else [made - 1] * 2
            value, *partials = RULES[text](*(self.values[k] for k in operands))
            # Near 1, the rounding of a logarithm's operand is all that is left of it.
            self.values.append(np.where(value < 0.01, np.nan, value) if "log" in text else value)
            self.edges += [(made, *edge) for edge in zip(operands, partials, strict=False)]
            self.body += f"let v{made} = {text.format(*(f'v{k}' for k in operands))};"
        self.body += f"v{made}"

    def sweep(self, start, edges):
        """The derivatives, the sums of their terms' sizes, and the least term."""
        sums, sizes = np.zeros((2, len(self.values), POINTS))
        sums[start] = sizes[start] = 1
        least = np.ones(POINTS)
        for source, target, partial in edges:
            term = sizes[source] * abs(partial)
            least = np.where(sizes[source] > 0, np.minimum(least, term), least)
            sums[target] += sums[source] * partial
            sizes[target] += term
        return sums, sizes, least

    def check(self, found, mode):
        """Counts the entries that came through an overflow, and those finite but wrong."""
        values = np.array(self.values)
        fits = np.all((values > LEAST) & (values < MOST), axis=0)
        exact, scale, least = self.sweep(-1, self.edges[::-1])
        sizes = scale
        # Below a divisor or an arctangent, the gradient must not underflow without its weight.
        values[["atan" in step for step in self.body.split(";")[:-1]]] = 1
        least /= np.maximum(1, (scale * values).max(axis=0))
        overflows = silent = 0
        for k in range(INPUTS):
            if mode == "tangents":
                _, sizes, least = self.sweep(k, [(b, a, p) for a, b, p in self.edges])
            counts = fits & (scale[k] < MOST) & (abs(exact[k]) > LEAST)
            wrong = np.isfinite(found[:, k]) & (abs(found[:, k] - exact[k]) > 1e-2 * scale[k])
            counts &= (least > LEAST) & (sizes.max(axis=0) > 2.0**128)
            overflows += counts.sum()
            silent += (counts & wrong).sum()
        return overflows, silent


@pytest.mark.parametrize("mode", ["gradients", "tangents"])
def test_an_overflow_gives_no_finite_wrong_derivative(device, mode):
    total = 0
    for seed in range(FORMULAS):
        with np.errstate(all="ignore"):
            sample = Sample(seed)
            found = getattr(Formula(sample.body, INPUTS), mode)(sample.points)
            overflows, silent = sample.check(found, mode)
        assert not silent, sample.body
        total += overflows
    assert total > 100
