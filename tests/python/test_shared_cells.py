"""Adds and gradients where threads may or may not meet, which only the launch can tell."""

import numpy as np
import pytest

import adjit as wp

Floats = wp.array(dtype=float)
ROWS, COLUMNS = 300, 70


def differentiable(values):
    return wp.array(values, dtype=float, requires_grad=True)


@wp.kernel
def add_flat(x: Floats, pitch: int, total: Floats):
    i, j = wp.tid()
    total[i * pitch + j] += x[i * pitch + j] * x[i * pitch + j]


@pytest.mark.parametrize("pitch", [COLUMNS + 2, COLUMNS, COLUMNS - 1, 1, 0, -1])
def test_rows_of_a_flat_array_may_overlap(pitch, device):
    values = np.arange(ROWS * (COLUMNS + 2)) % 5
    x, total = differentiable(values), differentiable(0 * values)
    with wp.Tape() as tape:
        wp.launch(add_flat, (ROWS, COLUMNS), [x, pitch, total])
    tape.backward(grads={total: wp.ones_like(total)})

    visits = np.zeros_like(values)
    np.add.at(visits, np.arange(ROWS)[:, None] * pitch + np.arange(COLUMNS), 1)
    np.testing.assert_array_equal(total.numpy(), visits * values**2)
    np.testing.assert_array_equal(x.grad.numpy(), visits * values * 2)


@wp.kernel
def count_divided(width: int, counts: wp.array2d(dtype=int)):
    t = wp.tid()
    counts[t // width, t % width] += 1


@pytest.mark.parametrize("width", [COLUMNS, COLUMNS + 1, -COLUMNS])
def test_a_quotient_and_remainder_may_wrap_onto_others(width, device):
    counts = wp.zeros((ROWS, COLUMNS + 1), dtype=int)
    wp.launch(count_divided, ROWS * COLUMNS, [width, counts])

    threads = np.arange(ROWS * COLUMNS)
    expected = np.zeros(counts.shape, int)
    np.add.at(expected, (threads // width, np.fmod(threads, width)), 1)
    np.testing.assert_array_equal(counts.numpy(), expected)


@wp.kernel
def add_to_both(x: Floats, first: Floats, second: Floats):
    i = wp.tid()
    first[i] += x[i]
    second[i] += 2.0 * x[i]


@pytest.mark.parametrize("shift", [0, 1])
def test_two_arguments_may_coincide_or_merely_overlap(shift, device):
    count = ROWS * COLUMNS
    values = np.arange(count) % 5
    total = wp.zeros(count + 1)
    wp.launch(
        add_to_both, count, [wp.array(values, dtype=float), total[:-1], total[shift:][:count]]
    )

    expected = np.zeros(count + 1)
    expected[:-1] += values
    expected[shift:][:count] += 2 * values
    np.testing.assert_array_equal(total.numpy(), expected)


@wp.kernel
def fit_above(x: Floats, least: float, w: Floats, loss: Floats):
    i = wp.tid()
    error = w[0] * wp.tanh(w[1] * x[i] + w[2]) - 3.0
    wp.atomic_add(loss, 0, error * error)
    if x[i] > least:
        wp.atomic_add(loss, 0, wp.sin(w[3] * x[i] + w[4]) * error)


@pytest.mark.parametrize("threads", [1, 13, 101])
def test_idle_lanes_add_nothing_to_a_weights_gradient(threads, device):
    values, weights = np.linspace(-1, 1, threads), np.array([0.5, 0.75, -0.25, 1.5, 0.5])
    w, loss = differentiable(weights), differentiable([0])
    with wp.Tape() as tape:
        wp.launch(fit_above, threads, [wp.array(values, dtype=float), 0.25, w, loss])
    tape.backward(loss)

    def total(w):
        error = w[0] * np.tanh(w[1] * values + w[2]) - 3
        return np.sum(error**2 + (values > 0.25) * np.sin(w[3] * values + w[4]) * error)

    expected = [total(weights + 1e-20j * step).imag / 1e-20 for step in np.eye(len(weights))]
    np.testing.assert_allclose(w.grad.numpy(), expected, rtol=1e-4, atol=1e-5)
