"""On the CPU, the adjoint of a chain of calls is that of a loop."""

import numpy as np
import pytest

import adjit as wp
from benchmarks.large_kernels import calls
from derivatives import Formula, assert_near

COUNT = 16
RELAX = """
    func relax(F: mat<3, 3, T>, k: T) -> mat<3, 3, T> {
        let B = inverse(F * transpose(F) + diag(vec<3, T>(k)))
        return F * 0.9 + B * F * sin(B[0, 1])
    }
    func energy(F: mat<3, 3, T>, k: T) -> T { return trace(relax(F, k)) }"""
START = "var F = mat<3, 3, T>(*x); var y = x[0]"

# What is repeated, with a constant for K; what follows; and whether that is a chain.
CHAINS = {
    "with results that are not used": ("F = relax(F, K)", "F[0, 0] + F[1, 2]", True),
    "with the caller's arithmetic": ("F = relax(F, K) * 1.01", "ddot(F, F)", True),
    "with a differentiated argument": ("F = relax(F, 1 + x[4] * x[4])", "ddot(F, F)", True),
    "into a sum": ("y += energy(F, K)", "y * y", True),
    "with a load in each": ("F = relax(F, K + points[0, N] ** 2)", "ddot(F, F)", True),
    "with a branch after each": ("F = relax(F, K); if F[0, 0] > 0 { y += sin(y) }", "y", False),
    "whose every result is used": ("F = relax(F, K); kept[N] += F[1, 1]", "kept[n]", False),
}


def formula_of(name):
    step, result, _ = CHAINS[name]
    steps = [step.replace("K", str(1.53 + k / 97)).replace("N", str(k % 9)) for k in range(COUNT)]
    variables = "var kept = zeros(9, T); let n = i32(x[8] * x[8]) % 9"
    return Formula(
        "; ".join([START, variables, *steps, f"{result} + F[2, 0]"]), 9, "float64", RELAX
    )


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_of_calls(device, name):
    formula = formula_of(name)
    point = np.random.default_rng(0).normal(size=9)
    gradient = formula.gradients(point)
    adjoint = formula.kernel.emit("ssa", adjoint=True)
    assert_near(gradient, formula.tangents(point), 1e-10)
    is_rolled = any(f"loop {trips}\n" in adjoint for trips in range(COUNT - 2, COUNT + 1))
    assert is_rolled == (CHAINS[name][2] and device.startswith("cpu"))


def adjoint_of_calls(count):
    case = calls(count, 8)
    matrices = wp.array(case.inputs[0], dtype=wp.mat33, device="cpu", requires_grad=True)
    out = wp.zeros(8, device="cpu", requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(case.kernel, 8, [matrices, out], device="cpu")
    tape.backward(grads={out: wp.ones_like(out)})
    return case.kernel.emit("ssa", adjoint=True)


def test_the_adjoint_of_a_long_chain_is_one_loop_and_hardly_larger():
    """Each call has a length, which is followed through the next few though it never cancels."""
    many = 320
    short, long = adjoint_of_calls(COUNT), adjoint_of_calls(many)
    assert f"loop {COUNT}\n" in short
    assert f"loop {many}\n" in long
    assert long.count("\n") - short.count("\n") < 4 * many


def test_second_derivatives_of_a_chain(device):
    formula = formula_of("with results that are not used")
    point, steps = np.random.default_rng(0).normal(size=9), 1e-6 * np.eye(9)
    expected = (formula.gradients(point + steps) - formula.gradients(point - steps)) / 2e-6
    assert_near(formula.hessians(point)[0], expected, 1e-6)
