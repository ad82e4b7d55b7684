"""Solves for several right-hand sides, and preconditioners that follow their matrix."""

import numpy as np
import pytest
import scipy.sparse

import adjit as wp
from adjit import sparse
from adjit.optim.linear import (
    FSAI,
    KrylovSolve,
    LinearOperator,
    MultiRHSOperator,
    aslinearoperator,
    preconditioner,
)

N = 12
DENSE = np.diag(np.linspace(3, 5, N)) - np.eye(N, k=1) - np.eye(N, k=-1)
SIDES = np.random.default_rng(0).normal(size=(3, N)) * [[1e-3], [0], [1e3]]
SOLUTIONS = np.linalg.solve(DENSE, SIDES.T).T


def in_blocks(dense=DENSE):
    return sparse.bsr_from_scipy(scipy.sparse.bsr_array(dense, blocksize=(2, 2)))


def on_vectors():
    matrix = in_blocks()

    def matvec(x, y, z, alpha, beta):
        assert x.dtype is y.dtype is z.dtype is wp.vec2d
        aslinearoperator(matrix).matvec(x, y, z, alpha, beta)

    return LinearOperator((N, N), wp.mat22d, matrix.device, matvec)


@pytest.mark.parametrize("make", [in_blocks, on_vectors, lambda: wp.array(DENSE)])
def test_an_operator_is_repeated_even_in_place(device, make):
    repeated = MultiRHSOperator(make(), 5).with_nrhs(3)
    assert repeated.batch_offsets.list() == [0, N, 2 * N, 3 * N]
    x, y = wp.array(SIDES.ravel()), wp.ones(3 * N, wp.float64)
    repeated.matvec(x, y, x, 2.0, -1.0)
    np.testing.assert_allclose(x.numpy(), (2 * SIDES @ DENSE - 1).ravel(), rtol=1e-12)


@pytest.mark.parametrize("method", ["cg", "cr", "bicgstab", "gmres"])
def test_each_system_reaches_its_own_goal(device, method):
    matrix = in_blocks()
    solver = KrylovSolve(matrix, 3, method=method, M=preconditioner(matrix), tol=1e-11)
    x = wp.array(SIDES)
    steps, _, _ = solver.solve(x, x)
    np.testing.assert_allclose(x.numpy(), SOLUTIONS, rtol=1e-8)
    lengths = np.linalg.norm(SIDES, axis=1)
    np.testing.assert_allclose(solver.tolerance.numpy(), np.maximum(1e-11 * lengths, 1e-36))
    assert solver.converged.list() == [1, 1, 1]
    [taken] = steps.list()
    assert solver.stats.list() == [3 * taken, taken, 0, 3]


def test_figures_are_true_and_add_up(device):
    solver = KrylovSolve(
        in_blocks(), 3, method="cg", maxiter=2, working_dtype=wp.float32, residual="fresh"
    )
    b, x = wp.array(SIDES), wp.zeros((3, N), wp.float64)
    found = []
    for _ in range(2):
        solver.solve(b, x, x0=x)
        found.append(np.linalg.norm(x.numpy() @ DENSE - SIDES, axis=1))
        np.testing.assert_allclose(solver.absolute_residual.numpy(), found[-1], rtol=1e-10)
    assert found[1][0] < found[0][0] / 2
    lengths = np.maximum(np.linalg.norm(SIDES, axis=1), 1e-300)
    np.testing.assert_allclose(solver.relative_residual.numpy(), found[1] / lengths, rtol=1e-10)
    maxima = [found[0].max(), (found[0] / lengths).max()]
    np.testing.assert_allclose(solver.residual_maxima.numpy(), maxima, rtol=1e-10)
    assert solver.converged.list() == [0, 1, 0]
    solver.solve(b, x, diagnostics=False)
    assert solver.stats.list() == [12, 2, 4, 6]

    solver.reset_stats()
    b.fill_(np.nan)
    solver.solve(b, x)
    assert solver.stats.list()[2:] == [3, 3]
    assert solver.relative_residual.list() == [np.inf] * 3


def test_a_graph_converts_and_solves_the_present_values(device):
    matrix = in_blocks()
    first = KrylovSolve(matrix, 5, method="gmres", working_dtype=wp.float32, tol=1e-5)
    solver = first.with_nrhs(3)
    b, x = wp.array(SIDES), wp.zeros((3, N), wp.float64)
    with wp.ScopedCapture() as capture:
        solver.solve(b, x)
    for doublings in (1, 2):
        sparse.bsr_scale(matrix, 2.0)
        wp.capture_launch(capture.graph)
        errors = np.linalg.norm(2**doublings * x.numpy() - SOLUTIONS, axis=1)
        assert (errors <= 1e-4 * np.linalg.norm(SOLUTIONS, axis=1)).all()
    assert (solver.stats.list()[2:], first.stats.list()[2:]) == ([0, 6], [0, 0])


@pytest.mark.parametrize("residual", ["recurrence", "fresh"])
def test_the_solutions_have_gradients(device, residual):
    matrix, b = wp.array(DENSE, requires_grad=True), wp.array(SIDES, requires_grad=True)
    x = wp.zeros_like(b)
    with wp.Tape() as tape:
        KrylovSolve(matrix, 3, method="cg", residual=residual).solve(b, x)
    tape.backward(grads={x: wp.ones_like(x)})
    adjoint = np.linalg.solve(DENSE, np.ones(N))
    np.testing.assert_allclose(b.grad.numpy(), [adjoint] * 3, rtol=1e-9)
    np.testing.assert_allclose(matrix.grad.numpy(), -np.outer(adjoint, SOLUTIONS.sum(0)), rtol=1e-8)


def test_graphs_update_an_inverse_factor_and_see_it(device):
    matrix = in_blocks()
    near_inverse = FSAI(matrix, 64, reuse_pattern=True)
    x, z = wp.array(SIDES[0]), wp.zeros(N, wp.float64)
    with wp.ScopedCapture() as applying:
        near_inverse.matvec(x, z, z, 1.0, 0.0)
    with wp.ScopedCapture() as updating:
        near_inverse.update()
    wp.capture_launch(applying.graph)
    before = z.numpy().copy()
    sparse.bsr_scale(matrix, 4.0)
    wp.capture_launch(updating.graph)
    wp.capture_launch(applying.graph)
    np.testing.assert_allclose(z.numpy(), before / 4, rtol=1e-12)

    diagonal = in_blocks(2 * np.eye(N))
    assert near_inverse.update(diagonal).source is diagonal
    wp.capture_launch(applying.graph)
    np.testing.assert_allclose(z.numpy(), SIDES[0] / 2, rtol=1e-12)


def solver_with(**options):
    return KrylovSolve(in_blocks(), **{"method": "cg", **options})


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: solver_with(nrhs=0), ValueError, "`nrhs` must be positive"),
        (lambda: solver_with(method="minres"), ValueError, "`method` is one of"),
        (lambda: solver_with(restart=4), ValueError, 'is for "gmres"'),
        (lambda: solver_with(tol=0), ValueError, "not both 0"),
        (lambda: solver_with(working_dtype=wp.float16), TypeError, "float32 or float64"),
        (lambda: solver_with(M=wp.ones(N)), ValueError, "working dtype, float64"),
        (lambda: solver_with(M=wp.ones(5, wp.float64)), ValueError, "the size"),
        (lambda: solver_with().solve(wp.ones(N), wp.ones(N)), ValueError, "`rhs` needs shape"),
        (lambda: MultiRHSOperator(wp.ones((2, 3)), 2), ValueError, "a square operator"),
        (lambda: FSAI(in_blocks()).update(in_blocks(np.eye(2))), ValueError, "the first matrix"),
    ],
)
def test_mistakes(device, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_a_tiny_right_side_is_solved_too(device):
    sides = wp.array([[4e-20, 3e-20]], dtype=float)
    KrylovSolve(wp.array([4.0, 1.0], dtype=float), method="gmres").solve(sides, sides)
    np.testing.assert_allclose(sides.numpy(), [[1e-20, 3e-20]], rtol=1e-5)
