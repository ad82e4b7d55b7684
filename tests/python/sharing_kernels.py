"""Kernels and functions for the tests of sharing with other libraries."""

import numpy as np

import adjit as wp

STEP = 0.1


@wp.kernel
def increment(x: wp.array[float]):
    x[wp.tid()] += 1.0


@wp.kernel
def square(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = x[i] * x[i]


@wp.kernel
def lengths(points: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.length(points[i])


@wp.kernel
def fill_slowly(x: wp.array[float], value: float, rounds: int):
    """Takes a GPU about a tenth of a second with SLOW rounds, and then stores `value`."""
    wander = value
    for _ in range(rounds):
        wander = wp.sin(wander) + 1.0
    x[wp.tid()] = wp.where(wander > 0.0, value, wander)


SLOW = 2_000_000


@wp.kernel
def attract(points: wp.array[wp.vec3d], strength: wp.array[wp.float64]):
    i = wp.tid()
    points[i] = points[i] - STEP * strength[0] * points[i] / (1.0 + wp.length_sq(points[i]))


@wp.kernel
def summarise(points: wp.array[wp.vec3d], energy: wp.array[wp.float64], sides: wp.array[int]):
    i = wp.tid()
    energy[0] += wp.sin(wp.length_sq(points[i]))
    sides[i] = wp.where(points[i][0] > 0.0, 1, -1)


def simulate(start: wp.array[wp.vec3d], strength: wp.array[wp.float64], steps: int = 3):
    """Steps in place, through arrays that have no gradient of their own."""
    points = wp.clone(start, requires_grad=False)
    for _ in range(steps):
        wp.launch(attract, len(points), [points, strength])
    energy = wp.zeros(1, wp.float64)
    sides = wp.empty(len(points), int)
    wp.launch(summarise, len(points), [points], [energy, sides])
    return points, energy, sides


def simulate_in_numpy(points, strength, steps=3):
    for _ in range(steps):
        points = points - STEP * strength * points / (1 + (points**2).sum(1, keepdims=True))
    return points, np.sin((points**2).sum(1)).sum(keepdims=True), np.where(points[:, 0] > 0, 1, -1)


def squared(x):
    y = wp.empty_like(x)
    wp.launch(square, len(x), [x, y])
    return y


@wp.kernel
def multiply(a: wp.array[wp.float64], b: wp.array[wp.float64], out: wp.array[wp.float64]):
    i = wp.tid()
    out[i] = a[i] * b[i]


def tangled(a, b):
    """Returns an input, one result twice, a view of it, and a constant."""
    product = wp.empty_like(a)
    wp.launch(multiply, len(a), [a, b, product])
    return a, product, product, product[1:], wp.ones(2, wp.float64)
