"""Adjoints of loops that need no checkpoints or logs: running extrema, and final loads."""

import numpy as np
import pytest

import adjit as wp

Floats = wp.array(dtype=wp.float64)
Grid = wp.array2d(dtype=wp.float64)
Volume = wp.array3d(dtype=wp.float64)


def differentiate(kernel, dim, values, out_shape, seed):
    x = wp.array(values, dtype=wp.float64, requires_grad=True)
    out = wp.ones(out_shape, dtype=wp.float64, requires_grad=True)
    with wp.Tape() as tape:
        wp.launch(kernel, dim, [x, out])
    tape.backward(grads={out: wp.array(seed, dtype=wp.float64)})
    return x.grad.numpy(), tape


# ------------------------------------------------------------------------------- running extrema


@wp.kernel
def largest(x: Grid, out: Floats):
    top = x[wp.tid(), 0]
    for k in range(1, x.shape[1]):
        top = wp.max(top, x[wp.tid(), k])
    out[wp.tid()] = top


@wp.kernel
def half_square_of_largest(x: Grid, out: Floats):
    top = x[wp.tid(), 0]
    for k in range(1, x.shape[1]):
        top = wp.max(x[wp.tid(), k], top)
    out[wp.tid()] = wp.float64(0.5) * top * top


@wp.kernel
def first_largest(x: Grid, out: Floats):
    top = x[wp.tid(), 0]
    for k in range(1, x.shape[1]):
        value = x[wp.tid(), k]
        if value > top:
            top = value
    out[wp.tid()] = top


ROWS = [[0, -1, 1, 0, 0], [1, 0, 0, 0, 0], [0, 1, 0, 1, 1], [1, 0, 1, 0, 0], [0, 0, np.nan, 1, 0]]
HALVED = [
    [0, 0, 1, 0, 0],
    [1, 0, 0, 0, 0],
    [0, 0.25, 0, 0.25, 0.5],
    [0.5, 0, 0.5, 0, 0],
    np.eye(5)[3],
]
FIRST = np.eye(5)[[2, 0, 1, 0, 3]]


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [(largest, HALVED), (half_square_of_largest, HALVED), (first_largest, FIRST)],
    ids=["max", "needed", "branch"],
)
def test_only_the_winners_are_reversed(device, kernel, expected):
    gradient, _ = differentiate(kernel, 5, ROWS, 5, np.ones(5))
    np.testing.assert_array_equal(gradient, expected)
    assert "local" not in kernel.emit("ssa", adjoint=True)


def test_an_extremum_of_no_trips_passes_its_gradient_on(device):
    gradient, _ = differentiate(largest, 2, [[3.0], [4.0]], 2, [5.0, 6.0])
    np.testing.assert_array_equal(gradient, [[5], [6]])


# ----------------------------------------------------------------------------------- final loads


@wp.kernel
def cholesky(a: Volume, lower: Volume):
    n = wp.tid()
    for i in range(a.shape[1]):
        for j in range(i + 1):
            rest = a[n, i, j]
            for k in range(j):
                rest -= lower[n, i, k] * lower[n, j, k]
            if i == j:
                lower[n, i, j] = wp.sqrt(rest)
            else:
                lower[n, i, j] = rest / lower[n, j, j]


@wp.kernel
def recurrence(x: Volume, out: Volume):
    n = wp.tid()
    for t in range(1, x.shape[1]):
        for k in range(x.shape[2]):
            out[n, t, k] = wp.sin(out[n, t - 1, 0]) * x[n, t, k]


@wp.kernel
def backwards(x: Volume, out: Volume):
    n = wp.tid()
    for step in range(x.shape[1] - 1):
        t = x.shape[1] - 2 - step
        out[n, t, 0] = wp.sin(out[n, t + 1, 0]) * x[n, t, 0]


@wp.kernel
def wraps_around(x: Volume, out: Volume):
    n = wp.tid()
    for t in range(x.shape[1]):
        out[n, t, 0] = wp.sin(out[n, t - 1, 0]) * x[n, t, 0]


@wp.kernel
def reads_ahead(x: Volume, out: Volume):
    n = wp.tid()
    for t in range(x.shape[1] - 1):
        out[n, t, 0] = wp.sin(out[n, t + 1, 0]) * x[n, t, 0]


@wp.kernel
def sweeps_again(x: Volume, out: Volume):
    n = wp.tid()
    for sweep in range(x.shape[2]):
        for t in range(1, x.shape[1]):
            out[n, t, 0] = wp.sin(out[n, t - 1, 0]) * x[n, t, sweep]


@wp.kernel
def reads_the_diagonal_first(x: Volume, out: Volume):
    n = wp.tid()
    for i in range(x.shape[1]):
        for j in range(i + 1):
            out[n, i, j] = wp.sin(out[n, j, j]) * x[n, i, j]


def seeded_value(kernel, values, seed):
    out = wp.ones(values.shape, dtype=wp.float64)
    wp.launch(kernel, len(values), [wp.array(values, dtype=wp.float64), out])
    return np.sum(out.numpy() * seed)


@pytest.mark.parametrize(
    ("kernel", "is_final"),
    [
        (cholesky, True),
        (recurrence, True),
        (backwards, True),
        (wraps_around, False),
        (reads_ahead, False),
        (sweeps_again, False),
        (reads_the_diagonal_first, False),
    ],
    ids=lambda each: getattr(each, "key", ""),
)
def test_only_cells_that_change_again_are_logged(device, kernel, is_final):
    values, direction, seed = np.random.default_rng(0).normal(size=(3, 3, 5, 5))
    values += 9 * np.eye(5)
    gradient, tape = differentiate(kernel, 3, values, values.shape, seed)
    above, below = (seeded_value(kernel, values + h * direction, seed) for h in (1e-6, -1e-6))
    assert np.sum(gradient * direction) == pytest.approx((above - below) / 2e-6, rel=1e-6)
    assert (tape.log_bytes == 0) == is_final


def test_final_loads_survive_an_overwrite_and_have_second_derivatives(device):
    values, direction = np.random.default_rng(0).normal(size=(2, 3, 5, 5))

    @wp.kernel(module="unique")
    def total(x: Volume, out: Floats):
        n, t, k = wp.tid()
        out[0] += x[n, t, k]

    def loss(x):
        states = wp.ones(values.shape, dtype=wp.float64, requires_grad=True)
        out = wp.zeros(1, dtype=wp.float64, requires_grad=True)
        wp.launch(recurrence, 3, [x, states])
        wp.launch(total, values.shape, [states, out])
        states.zero_()
        return out

    def gradient_at(point):
        x = wp.array(point, dtype=wp.float64, requires_grad=True)
        with wp.Tape() as tape:
            out = loss(x)
        tape.backward(out)
        return x.grad.numpy()

    ones = np.ones(values.shape)
    np.testing.assert_allclose(
        gradient_at(values), differentiate(recurrence, 3, values, ones.shape, ones)[0]
    )
    x = wp.array(values, dtype=wp.float64, requires_grad=True)
    [product] = wp.autograd.hvp(loss, [x], [wp.array(direction, dtype=wp.float64)])
    expected = (
        gradient_at(values + 1e-6 * direction) - gradient_at(values - 1e-6 * direction)
    ) / 2e-6
    np.testing.assert_allclose(product.numpy(), expected, atol=1e-7)
