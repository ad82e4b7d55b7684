"""Linear solves and roots against SciPy's direct solver, in every mode."""

import gc

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import spsolve

import adjit as wp
from adjit import sparse
from adjit.autograd import hvp, jvp
from adjit.optim import root
from adjit.optim.linear import (
    LinearOperator,
    aslinearoperator,
    bicgstab,
    cg,
    cr,
    gmres,
    preconditioner,
)

rng = np.random.default_rng(0)
SOLVERS = [cg, cr, bicgstab, gmres]
N = 40
Vector = wp.array[wp.float64]


def drift_for(solver):
    """The part of the matrix that is not symmetric."""
    return 0.0 if solver in (cg, cr) else 0.3


def chain(k, drift):
    sides = np.ones(len(k) - 1)
    return scipy.sparse.diags_array(
        [-(1 + drift) * sides, 2 + k**2, -sides], offsets=[-1, 0, 1]
    ).tocsc()


@wp.kernel
def square(k: Vector, out: Vector):
    out[wp.tid()] = k[wp.tid()] * k[wp.tid()]


@wp.kernel
def couple(x: Vector, drift: wp.float64, out: Vector):
    i = wp.tid()
    left = x[i - 1] if i > 0 else wp.float64(0)
    right = x[i + 1] if i < len(x) - 1 else wp.float64(0)
    out[i] = 2 * x[i] - (1 + drift) * left - right


@wp.kernel
def add_product(a: Vector, b: Vector, c: Vector, out: Vector):
    out[wp.tid()] = a[wp.tid()] * b[wp.tid()] + c[wp.tid()]


def chain_operator(k, drift, **options):
    """With work that does not depend on x, a temporary, and a buffer that lasts."""
    coupled = wp.zeros_like(k)

    def matvec(x, y, z, alpha, beta):
        squares = wp.empty(len(k), wp.float64)
        wp.launch(square, len(k), [k, squares])
        wp.launch(couple, len(k), [wp.clone(x), drift, coupled])
        wp.launch(add_product, len(k), [squares, x, coupled, z])

    return LinearOperator((len(k), len(k)), wp.float64, k.device, matvec, **options)


def chain_matrix(k, drift):
    return sparse.bsr_from_scipy(chain(np.zeros(len(k)), drift)) + sparse.bsr_diag(k * k)


def solution(solver, form, k, b, **options):
    x = wp.zeros(len(b), wp.float64, requires_grad=True)
    solver(form(k, drift_for(solver)), b, x, tol=1e-13, atol=0, maxiter=400, **options)
    return x


def exact_gradients(k, b, drift):
    """Of half the square of the solution's norm."""
    x = spsolve(chain(k, drift), b)
    multiplier = spsolve(chain(k, drift).T.tocsc(), x)
    return -2 * k * multiplier * x, multiplier


def loss_of(x):
    return (x * x).sum() * 0.5


def problem():
    values = rng.uniform(0.3, 1, N), rng.normal(size=N)
    return values, [wp.array(each, requires_grad=True) for each in values]


def assert_gradients(arrays, expected):
    for array, gradient in zip(arrays, expected, strict=True):
        np.testing.assert_allclose(array.grad.numpy(), gradient, rtol=1e-8, atol=1e-10)


# ------------------------------------------------------------------------------------ solutions


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", ["id", "diag", "block_jacobi_direct", "fsai"])
def test_solutions(device, solver, kind):
    (k, b), _ = problem()
    matrix = chain(k, 0 if kind == "fsai" else drift_for(solver))
    ours = sparse.bsr_from_scipy(matrix.tobsr((2, 2)))
    x = wp.ones(N // 2, wp.vec2d)
    result = solver(ours, wp.array(b, wp.vec2d), x, M=preconditioner(ours, kind), maxiter=200)
    iterations, residual, tolerance = result
    assert result.converged
    assert residual <= tolerance == pytest.approx(1e-12 * np.linalg.norm(b))
    assert 0 < iterations < (25 if kind == "fsai" else 120)
    np.testing.assert_allclose(x.numpy().ravel(), spsolve(matrix, b), atol=1e-10)


@pytest.mark.parametrize("solver", [cg, cr, gmres])
def test_restarts_and_callbacks(device, solver):
    (k, b), (_, right_side) = problem()
    x, seen = wp.zeros_like(right_side), []
    dense = wp.array(chain(k, 0).toarray())
    options = {"restart": 6, "maxiter": 300, "check_every": 3}
    iterations, _, _ = solver(
        dense, right_side, x, callback=lambda *told: seen.append(told), **options
    )
    np.testing.assert_allclose(x.numpy(), spsolve(chain(k, 0), b), atol=1e-10)
    assert [told[0] for told in seen] == [*range(0, iterations + 1, 3)]
    assert seen[0][1] == pytest.approx(np.linalg.norm(b))


def test_an_operator_may_be_numpy_outside_the_modes():
    (k, b), _ = problem()

    def matvec(x, y, z, alpha, beta):
        z.assign(chain(k, 0) @ x.numpy())

    with wp.ScopedDevice("cpu"):
        operator = LinearOperator((N, N), wp.float64, "cpu", matvec)
        x = wp.zeros(N, wp.float64)
        cg(operator, wp.array(b), x)
        np.testing.assert_allclose(x.numpy(), spsolve(chain(k, 0), b), atol=1e-10)
        with wp.Tape(), pytest.raises(wp.Error, match="CustomOp"):
            cg(operator, wp.array(b, requires_grad=True), x)


@pytest.mark.parametrize("solver", SOLVERS)
def test_systems_with_no_solution_say_so(device, solver):
    def solve(diagonal, b):
        x = wp.zeros(len(b), wp.float64)
        return solver(wp.array(diagonal, wp.float64), wp.array(b, wp.float64), x), x.list()

    assert solve([], []) == ((0, 0, 0), [])
    assert solve([1, 0], [0, 0]) == ((0, 0, 0), [0, 0])
    assert solve([2, 0], [4, 0])[1] == [2, 0]
    for diagonal, b in [
        ([0, 0], [1, 1]),
        ([1, 0], [1, 1]),
        ([1, np.nan], [1, 1]),
        ([1, 1], [np.inf, 1]),
        ([1, 1], [1e-170, 0]),
    ]:
        with pytest.warns(wp.AdjitWarning, match="did not converge"):
            result, x = solve(diagonal, b)
        assert not result.converged
        assert np.isfinite(x).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "scale"), [(float, 1e-7), (float, 1e7), (wp.float64, 1e-40)])
@pytest.mark.parametrize("options", [{}, {"tol": 1e-5}])
def test_a_solution_does_not_depend_on_the_units(device, solver, dtype, scale, options):
    diagonal, x = np.arange(1, 6), wp.zeros(5, dtype)
    matrix, b = wp.array(diagonal * scale, dtype), wp.full(5, scale, dtype)
    assert solver(matrix, b, x, maxiter=50, **options).converged
    np.testing.assert_allclose(x.numpy(), 1 / diagonal, rtol=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_right_side_of_zero_gives_zero_from_any_guess(device, solver):
    (k, guess), _ = problem()
    b, x = wp.zeros(N, wp.float64, requires_grad=True), wp.array(guess, requires_grad=True)
    with wp.Tape() as tape:
        assert solver(sparse.bsr_from_scipy(chain(k, 0)), b, x).converged
    assert not x.numpy().any()
    tape.backward(grads={x: wp.array(guess)})
    assert_gradients([b], [spsolve(chain(k, 0), guess)])


# ---------------------------------------------------------------------------------- derivatives


@pytest.mark.parametrize("form", [chain_matrix, chain_operator])
@pytest.mark.parametrize("solver", SOLVERS)
def test_gradients_tangents_and_hessian_products(device, solver, form):
    values, arrays = problem()
    with wp.Tape() as tape:
        loss = loss_of(solution(solver, form, *arrays))
    tape.backward(loss)
    expected = exact_gradients(*values, drift_for(solver))
    assert_gradients(arrays, expected)

    def function(k, b):
        return loss_of(solution(solver, form, k, b))

    moves = rng.normal(size=(2, N))
    directions = [wp.array(move) for move in moves]
    assert jvp(function, arrays, directions)[1].item() == pytest.approx(
        np.sum(moves * expected), rel=1e-9
    )
    ahead, behind = (
        np.array(exact_gradients(*(values + h * moves), drift_for(solver))) for h in (1e-6, -1e-6)
    )
    products = [each.numpy() for each in hvp(function, arrays, directions)]
    np.testing.assert_allclose(products, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_hessian_product_along_a_direction_that_is_not_symmetric(device, solver):
    def function(matrix, b):
        x = wp.zeros_like(b)
        solver(matrix, b, x, maxiter=20)
        return loss_of(x)

    def gradients(matrix, b):
        x = np.linalg.solve(matrix, b)
        multiplier = np.linalg.solve(matrix.T, x)
        return np.r_[-np.outer(multiplier, x).ravel(), multiplier]

    matrix, b, move = np.array([[2.0, 1], [1, 3]]), np.ones(2), np.array([[0.0, 1], [0, 0]])
    arrays = [wp.array(each, requires_grad=True) for each in (matrix, b)]
    products = hvp(function, arrays, [wp.array(move), wp.array(0 * b)])
    ahead, behind = (gradients(matrix + h * move, b) for h in (1e-6, -1e-6))
    got = np.concatenate([each.numpy().ravel() for each in products])
    np.testing.assert_allclose(got, (ahead - behind) / 2e-6, atol=1e-8)


def test_an_operator_may_hold_a_solve_that_does_not_wait(device):
    def function(k, b, check_every=0):
        def divide(x, y, z, alpha, beta):
            quotient = wp.zeros_like(x)
            cg(k, x, quotient, tol=1e-14, maxiter=200, check_every=check_every)
            z.assign(quotient)

        x = wp.zeros_like(b)
        cg(LinearOperator((N, N), wp.float64, k.device, divide), b, x, maxiter=200)
        return loss_of(x)

    (k, b), arrays = problem()
    with wp.Tape() as tape:
        loss = function(*arrays)
    tape.backward(loss)
    assert_gradients(arrays, [k * b * b, k * k * b])
    directions = [wp.ones(N, wp.float64), wp.zeros(N, wp.float64)]
    assert jvp(function, arrays, directions)[1].item() == pytest.approx(np.sum(k * b * b))
    products = [each.numpy() for each in hvp(function, arrays, directions)]
    np.testing.assert_allclose(products, [b * b, 2 * k * b], atol=1e-8)
    with wp.Tape(), pytest.raises(ValueError, match=r"^a solve in a graph.*check_every=0"):
        function(*arrays, check_every=10)


@pytest.mark.parametrize("solver", [cg, gmres])
def test_the_gradient_uses_the_values_of_its_time(device, solver):
    values, arrays = problem()
    with wp.Tape() as tape:
        k = +arrays[0]
        blocks = sparse.bsr_copy(chain_matrix(k, drift_for(solver)), block_shape=(2, 2))
        x = solution(
            solver, chain_operator, k, arrays[1], M=preconditioner(blocks, "block_jacobi_direct")
        )
        loss = loss_of(x)
        k.zero_()
        x.zero_()
    tape.backward(loss)
    assert_gradients(arrays, exact_gradients(*values, drift_for(solver)))

    tape.zero()
    arrays[0].assign(2 * values[0])
    tape.replay()
    tape.backward(loss)
    assert_gradients(arrays, exact_gradients(2 * values[0], values[1], drift_for(solver)))


def test_float32_gradients_are_as_good_as_the_solution(device):
    k, b = np.full(300, 0.02), np.ones(300)
    matrix = sparse.bsr_from_scipy(chain(k, 0), wp.float32)
    right_side, x = wp.array(b, float, requires_grad=True), wp.zeros(300, requires_grad=True)
    with wp.Tape() as tape:
        cg(matrix, right_side, x)
        loss = loss_of(x) * 1e-20  # far below the absolute tolerance
    tape.backward(loss)
    np.testing.assert_allclose(
        right_side.grad.numpy(), 1e-20 * exact_gradients(k, b, 0)[1], rtol=2e-3
    )


@pytest.mark.parametrize("solver", [cg, bicgstab])
@pytest.mark.parametrize("captures_backward", [False, True])
def test_graphs(device, solver, captures_backward):
    values, arrays = problem()
    tape = wp.Tape()

    def forward():
        return loss_of(solution(solver, chain_operator, *arrays, check_every=0))

    with wp.ScopedCapture() as capture:
        if captures_backward:
            with tape:
                loss = forward()
            tape.backward(loss)
        else:
            loss = forward()
    for scale in (1, 3):
        arrays[0].assign(scale * values[0])
        for array in arrays:
            array.grad.zero_()
        if captures_backward:
            wp.capture_launch(capture.graph)
        else:
            with wp.Tape() as tape:
                wp.capture_launch(capture.graph)
            tape.backward(loss)
        assert_gradients(arrays, exact_gradients(scale * values[0], values[1], drift_for(solver)))


def test_a_budget_solves_again_instead_of_keeping_solutions(device):
    size, steps = 2000, 100

    def gradient(budget):
        k = wp.array(np.linspace(0.5, 1, size), requires_grad=True)
        with wp.Tape(memory_budget=budget) as tape:
            x = wp.ones(size, wp.float64)
            for _ in range(steps):
                x = solution(cg, chain_operator, k + x * 0.1, x)
            loss = loss_of(x)
        tape.backward(loss)
        return k.grad.numpy(), tape.peak_bytes

    expected, unbounded = gradient(None)
    got, bounded = gradient(unbounded // 20)
    assert bounded <= unbounded // 20
    np.testing.assert_allclose(got, expected, rtol=1e-9)


def test_the_tape_keeps_no_iterations(device):
    def held(tol):
        _, (k, b) = problem()
        with wp.Tape() as tape:
            x = wp.zeros_like(b)
            iterations = cg(chain_operator(k, 0.0), b, x, tol=tol)[0]
        gc.collect()
        return iterations, tape.held_bytes

    (few, after_few), (many, after_many) = held(0.1), held(1e-11)
    assert many > 5 * few
    assert after_many == after_few


@pytest.mark.parametrize("solver", SOLVERS)
def test_batches_converge_apart_and_leave_the_tail(device, solver):
    blocks = [chain(rng.uniform(0.5, 1, size), drift_for(solver)).toarray() for size in (5, 9, 2)]
    matrix = scipy.linalg.block_diag(*blocks)
    matrix[0, 15] = 1  # the tail acts on the first system
    b, guess = rng.normal(size=(2, 16)) * np.repeat([1e6, 1e-6, 1], [5, 9, 2])
    arrays = [wp.array(each, requires_grad=True) for each in (b, guess)]
    operator = aslinearoperator(wp.array(matrix), wp.array([0, 5, 14], int))
    with wp.Tape() as tape:
        x = +arrays[1]
        solver(operator, arrays[0], x, tol=1e-13, atol=0, maxiter=100)
    seed = rng.normal(size=16)
    tape.backward(grads={x: wp.array(seed)})

    matrix[14:] = np.eye(16)[14:]
    np.testing.assert_allclose(
        x.numpy(), np.linalg.solve(matrix, np.r_[b[:14], guess[14:]]), rtol=1e-9
    )
    pulled, in_tail = np.linalg.solve(matrix.T, seed), np.arange(16) >= 14
    assert_gradients(arrays, [pulled * ~in_tail, pulled * in_tail])


# ------------------------------------------------------------------------------------- refusals


def assert_refused(message, work):
    """And no gradient has changed."""
    _, (k, b) = problem()
    with wp.Tape() as tape:
        loss = loss_of(work(k, b)) + loss_of(k)
    with pytest.raises(wp.GradientError, match=message):
        tape.backward(loss)
    assert not k.grad.numpy().any()


@pytest.mark.filterwarnings("ignore:cg.. did not converge")
def test_a_solve_that_stopped_early_has_no_derivative(device):
    def stop_early(k, b):
        x = wp.zeros_like(b)
        cg(chain_operator(k, 0.0), b, x, maxiter=2)
        return x

    assert_refused("a linear solve did not converge", stop_early)
    arrays = problem()[1]
    with pytest.raises(wp.GradientError, match="did not converge"):
        jvp(stop_early, arrays, arrays)


def test_a_singular_matrix_has_no_derivative(device):
    def solve_singular(k, b):
        mask = wp.array(np.arange(N) > 0, wp.float64)
        x = wp.ones_like(b)
        assert cg(k * mask, b * mask, x).converged
        return x

    assert_refused("for the derivative of a linear solve did not converge", solve_singular)


def test_cg_refuses_where_only_rows_were_fixed(device):
    def solve_with_fixed_row(k, b):
        matrix = chain(np.ones(N), 0).toarray()
        matrix[0] = np.eye(N)[0]
        x = wp.zeros_like(b)
        assert cg(wp.array(matrix), b * wp.array(np.arange(N) > 0, wp.float64), x).converged
        return x

    assert_refused("not symmetric|did not converge", solve_with_fixed_row)


@pytest.mark.parametrize(
    ("product", "message"),
    [
        (lambda k, x, z: wp.launch(add_product, N, [k, x, x, z], record_tape=False), "record_tape"),
        (lambda k, x, z: z.assign(x * wp.Parameter(2.0)), "Parameter"),
        (lambda k, x, z: z.assign(x * (1 + k[0])), "no derivative can follow"),
    ],
)
def test_what_a_gradient_cannot_follow_into_an_operator(device, product, message):
    def solve(k, b):
        operator = LinearOperator(
            (N, N), wp.float64, k.device, lambda x, y, z, *_: product(k, x, z)
        )
        x = wp.zeros_like(b)
        bicgstab(operator, b, x)
        return x

    assert_refused(message, solve)


def test_a_derivative_by_hand_takes_the_place_of_the_solves(device):
    values, (k, b) = problem()
    with wp.Tape() as tape:
        x = solution(cg, chain_operator, k, b)
        with pytest.warns(wp.AdjitWarning, match="takes the place"):
            tape.record_func(lambda: cg(chain_operator(k, 0.0), x.grad, b.grad), [b, x])
        loss = loss_of(x)
    tape.backward(loss)
    assert_gradients([b], exact_gradients(*values, 0)[1:])


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda a, b: cg(a, b, wp.zeros(2)), ValueError, "the solution"),
        (lambda a, b: cg(a[:2], b, +b), ValueError, "cannot take an x"),
        (lambda a, b: cg(a.astype(wp.float64), b, +b), TypeError, "matrix of f64"),
        (lambda a, b: cg(a, b.astype(int), b.astype(int)), TypeError, "floats"),
        (lambda a, b: cg(np.eye(3), b, +b), TypeError, "linear operator needs"),
        (lambda a, b: cg(a, b, +b, tol=np.nan), ValueError, "tol"),
        (lambda a, b: gmres(a, b, +b, restart=0), ValueError, "restart"),
        (lambda a, b: cg(a, b, +b, run=False)(b=b[:2]), ValueError, "as when the solver was made"),
        (
            lambda a, b: cg(aslinearoperator(a, wp.array([0, 4], int)), b, +b),
            wp.KernelFault,
            "rise",
        ),
        (lambda a, b: preconditioner(a, "fsai"), ValueError, "cannot be made from"),
    ],
)
def test_mistakes(device, mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(wp.ones(3), wp.ones(3))


# ---------------------------------------------------------------------------------------- roots


def cubic_residual(x, k, b, out):
    coupled = wp.empty_like(x)
    wp.launch(couple, N, [x, 0.3, coupled])
    out.assign(coupled + k * x**3 - b)


def newton(x, k, b):
    residual, step = wp.empty_like(x), wp.empty_like(x)
    for _ in range(30):
        cubic_residual(x, k, b, residual)
        step.zero_()
        slope = chain_operator(wp.map(wp.sqrt, 3 * k * x**2), 0.3)
        gmres(slope, residual, step, tol=1e-10, atol=0, maxiter=400, check_every=0)
        x -= step


def cubic_loss(k, b, **options):
    x = wp.ones(N, wp.float64, requires_grad=True)
    root(cubic_residual, newton, x, [k, b], maxiter=200, **options)
    return loss_of(x)


def cubic_gradients(k, b):
    x = np.ones(N)
    for _ in range(60):
        x -= spsolve(chain(np.sqrt(3 * k) * x, 0.3), chain(0 * k, 0.3) @ x + k * x**3 - b)
    multiplier = spsolve(chain(np.sqrt(3 * k) * x, 0.3).T.tocsc(), x)
    return np.array([-multiplier * x**3, multiplier])


def test_a_root_in_every_mode(device):
    values, arrays = problem()
    expected = cubic_gradients(*values)
    with wp.Tape() as tape:
        loss = cubic_loss(*arrays)
    tape.backward(loss)
    assert_gradients(arrays, expected)

    moves = rng.normal(size=(2, N))
    directions = [wp.array(move) for move in moves]
    assert jvp(cubic_loss, arrays, directions)[1].item() == pytest.approx(
        np.sum(moves * expected), rel=1e-8
    )
    ahead, behind = (cubic_gradients(*(values + h * moves)) for h in (1e-5, -1e-5))
    products = [each.numpy() for each in hvp(cubic_loss, arrays, directions)]
    np.testing.assert_allclose(products, (ahead - behind) / 2e-5, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("capturable", [False, True])
def test_a_root_in_a_graph(device, capturable):
    values, arrays = problem()
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            loss = cubic_loss(*arrays, capturable=capturable)
        tape.backward(loss)
    arrays[1].assign(2 * values[1])
    wp.capture_launch(capture.graph)
    assert_gradients(arrays, cubic_gradients(values[0], 2 * values[1]))


def test_a_point_that_is_no_root_has_no_derivative(device):
    def do_nothing(k, b):
        x = wp.ones_like(b)
        with pytest.warns(wp.AdjitWarning, match="did not converge"):
            assert not root(cubic_residual, lambda *_: None, x, [k, b]).converged
        return x

    assert_refused("a root did not converge", do_nothing)


@pytest.mark.filterwarnings("ignore:root.. did not converge")
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    ("guess", "found", "is_root"),
    [
        (1, 1, False),
        (1, 1.4, False),
        (1000, 10, False),
        (1, 2**0.5, True),
        (1000, 2**0.5, True),
        (2**0.5, 2**0.5, True),
    ],
)
def test_a_root_does_not_depend_on_the_units(device, scale, guess, found, is_root):
    def residual(x, out):
        out.assign((x * x - 2) * scale)

    assert root(residual, lambda x: x.fill_(found), wp.full(3, guess, float)).converged == is_root


def test_a_stiff_root_may_have_the_residual_of_rounding(device):
    size = 1000
    exact = np.sin(np.pi * np.arange(1, size + 1) / (size + 1))
    matrix = chain(np.zeros(size), 0)
    ours, b = sparse.bsr_from_scipy(matrix, wp.float32), wp.array(matrix @ exact, float)
    x = wp.array(exact, float)
    assert root(lambda x, out: out.assign(ours @ x - b), lambda x: None, x).converged
