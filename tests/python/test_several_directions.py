"""Several tangents in one run give what each gives in a run of its own."""

import numpy as np
import pytest

import adjit as wp
from adjit.autograd import jacobian, jvps
from adjit.optim.linear import cg

SOURCE = """
kernel cube(x: f64[], y: f64[]) { y[tid()] = x[tid()] ** 3 }
kernel product(x: f64[], y: f64[], z: f64[]) { z[tid()] = x[tid()] * y[tid()] }
kernel largest(x: f64[], y: f64[]) { atomic_max(y, 0, x[tid()]) }
kernel add_up(x: f64[], total: f64[]) { total[0] += x[tid()] }
kernel powers(x: f64[], y: f64[]) {
    var power = f64(1)
    for k in 0..tid() + 1 {
        if k % 2 == 0 { power *= x[k] } else { power += x[k] }
    }
    y[tid()] = power
}
"""
MODULE = wp.Module("directions", SOURCE)
X = np.array([0.5, -1.0, 2.0])
MOVES = np.array([[1.0, 0.5, -2.0], [0.0, 3.0, 0.25], [-1.0, 0.0, 4.0], [2.0, 2.0, 2.0]])


def doubles(values, **options):
    return wp.array(np.array(values, np.float64), **options)


def run(name, *inputs, out=None):
    out = wp.zeros_like(inputs[0]) if out is None else out
    wp.launch(MODULE.get_kernel(name), len(inputs[0]), [*inputs, out])
    return out


def check_jacobian(function, matrix, x=X):
    _, tangents = jvps(function, [doubles(x)], [[doubles(move)] for move in MOVES])
    got = [tangent.numpy() for tangent in tangents]
    np.testing.assert_allclose(got, MOVES @ np.transpose(matrix), rtol=1e-9, atol=1e-12)


def test_loops_branches_views_and_fills(device):
    def function(x):
        y = run("powers", x)
        y[:1].fill_(5.0)
        return wp.clone(y[::-1])

    a, b, c = X
    check_jacobian(function, [[c, c, a + b], [1, 1, 0], [0, 0, 0]])


def test_ties_of_an_atomic_maximum_share_each_tangent(device):
    check_jacobian(lambda x: run("largest", x, out=doubles([0])), [[0.5, 0, 0.5]], x=[3, 1, 3])


def test_a_backward_pass_gives_a_hessian_product_for_each(device):
    def gradient(x):
        x.requires_grad = True
        with wp.Tape() as tape:
            total = run("add_up", run("cube", x), out=doubles([0], requires_grad=True))
        tape.backward(total)
        return x.grad

    check_jacobian(gradient, np.diag(6 * X))


def test_a_custom_op_in_place_runs_once_and_its_jvp_once_for_each(device):
    calls = []

    def forward(inputs, outputs):
        calls.append("forward")
        run("product", *inputs, *inputs, out=outputs[0])

    def jvp(inputs, _outputs, given, made):
        calls.append("jvp")
        run("product", 2.0 * inputs[0], given[0], out=made[0])

    def square(x):
        wp.CustomOp(forward, jvp=jvp)([x], [x])
        return x

    check_jacobian(square, np.diag(2 * X))
    assert calls == ["forward", *["jvp"] * len(MOVES)]


def test_a_solve(device):
    matrix = np.array([[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 2.0]])

    def solve(right_side):
        x = wp.zeros_like(right_side)
        cg(doubles(matrix), right_side, x, tol=1e-13)
        return x

    check_jacobian(solve, np.linalg.inv(matrix))


def test_an_input_may_move_in_only_some_directions(device):
    inputs, ones = [doubles(X), doubles(X + 1)], doubles([1, 1, 1])
    directions = [[None, ones], [None, None], [ones, None]]
    _, tangents = jvps(lambda x, y: [run("product", x, y)], inputs, directions)
    np.testing.assert_array_equal([part.numpy() for (part,) in tangents], [X, 0 * X, X + 1])


def test_a_jacobian_runs_its_function_once_for_eight_columns(device):
    x, runs = np.linspace(1, 2, 19), []

    def cubes(x):
        runs.append(1)
        return run("cube", x)

    matrix = jacobian(cubes, inputs=[doubles(x, requires_grad=True)], mode="forward")[0, 0]
    np.testing.assert_allclose(matrix.numpy(), np.diag(3 * x**2), rtol=1e-12)
    assert len(runs) == 1 + 3  # the first finds the outputs


@pytest.mark.parametrize("count", [0, 33])
def test_too_few_or_many_directions_are_refused(device, count):
    with pytest.raises(wp.ArgumentError, match=f"1 to 32 directions at once, not {count}"):
        jvps(wp.clone, [doubles(X)], [[doubles(X)]] * count)
