"""Each workload's value and gradient in float64 NumPy, from formulas and not from autodiff.

A reference takes the output's gradient, the inputs, and a slice of rows. It returns those rows of
the output and of each gradient, so that the largest problems can be checked on a sample.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.problems import Array, Problem

Results = list[Array]  # the output, then each gradient

SOFTENING = 0.01
REST_LENGTH = 0.9
TIME_STEP = 0.01


def axpy(seed: Array, rows: slice, x: Array, y: Array, a: float) -> Results:
    return [a * x[rows] + y[rows], a * seed[rows], seed[rows]]


def activation(seed: Array, rows: slice, x: Array) -> Results:
    x = x[rows]
    tanh = np.tanh(x)
    bell = np.exp(-x * x)
    slope = (1 - tanh**2 - 2 * x * tanh) * bell + np.cos(x)
    return [tanh * bell + np.sin(x), seed[rows] * slope]


def wave(seed: Array, rows: slice, u: Array, prev: Array, c: float) -> Results:
    def stencil(padded: Array) -> Array:
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        return (2 - 4 * c) * padded[1:-1, 1:-1] + c * around

    out = np.pad(stencil(u) - prev[1:-1, 1:-1], 1)
    inner_seed = np.pad(seed[1:-1, 1:-1], 1)
    return [out[rows], stencil(np.pad(inner_seed, 1))[rows], -inner_seed[rows]]


def nbody(seed: Array, rows: slice, x: Array, n: int) -> Results:
    forces = []
    gradients = []
    for i in range(n)[rows]:
        d = x - x[i]
        r2 = np.einsum("jk,jk->j", d, d) + SOFTENING
        weight = 1 / (r2 * np.sqrt(r2))
        # The pair's force has a symmetric Jacobian, which body i meets once on each side.
        pull = seed - seed[i]
        forces.append(weight @ d)
        gradients.append(weight @ pull - (3 * weight / r2 * np.einsum("jk,jk->j", d, pull)) @ d)
    return [np.array(forces), np.array(gradients)]


def springs(seed: Array, rows: slice, x: Array, ends: Array, k: float) -> Results:
    a, b = ends.T

    def from_a_to_b(vectors: Array) -> Array:
        sums = [np.bincount(b, v, len(x)) - np.bincount(a, v, len(x)) for v in vectors.T]
        return np.stack(sums, axis=1)[rows]

    d = x[a] - x[b]
    length = np.linalg.norm(d, axis=1, keepdims=True)
    tension = k * (1 - REST_LENGTH / length)
    pull = seed[b] - seed[a]
    along = k * REST_LENGTH / length**3 * (d * pull).sum(axis=1, keepdims=True)
    return [from_a_to_b(tension * d), -from_a_to_b(tension * pull + along * d)]


def elastic(seed: Array, rows: slice, strain: Array, mu: float, lam: float) -> Results:
    log_j = np.log(np.linalg.det(strain))
    stretch = np.einsum("nij,nij->n", strain, strain)
    energy = 0.5 * mu * (stretch - 3) - mu * log_j + 0.5 * lam * log_j**2
    inverse_transpose = np.linalg.inv(strain[rows]).transpose(0, 2, 1)
    stress = mu * strain[rows] + (lam * log_j[rows] - mu)[:, None, None] * inverse_transpose
    return [energy.sum(keepdims=True), seed[0] * stress]


def fit(seed: Array, rows: slice, x: Array, y: Array, w: Array) -> Results:
    hidden = np.tanh(np.outer(x, w[:, 0]) + w[:, 1])
    error = hidden @ w[:, 2] - y
    inner = w[:, 2] * (1 - hidden**2)
    gradient = np.stack([(error * x) @ inner, error @ inner, error @ hidden], axis=1)
    return [np.array([error @ error]), 2 * seed[0] * gradient[rows]]


def pendulum(seed: Array, rows: slice, start: Array, steps: int) -> Results:
    angle, speed = start[rows], 0.0
    d_angle, d_speed = np.ones_like(angle), 0.0  # derivatives by the start
    for _ in range(steps):
        speed = speed - TIME_STEP * np.sin(angle)
        d_speed = d_speed - TIME_STEP * np.cos(angle) * d_angle
        angle = angle + TIME_STEP * speed
        d_angle = d_angle + TIME_STEP * d_speed
    return [angle, seed[rows] * d_angle]


REFERENCES: dict[str, Callable[..., Results]] = {
    reference.__name__: reference
    for reference in (axpy, activation, wave, nbody, springs, elastic, fit, pendulum)
}


def widened(value: Any) -> Any:
    is_float_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return value.astype(np.float64) if is_float_array else value


def solve(problem: Problem, rows: slice = slice(None)) -> Results:
    inputs = {name: widened(value) for name, value in problem.inputs.items()}
    return REFERENCES[problem.name](widened(problem.seed), rows, **inputs)


def relative_error(found: Array, expected: Array) -> float:
    """The worst error, as a part of the largest expected value. Infinite for a NaN."""
    if found.shape != expected.shape or not np.isfinite(found).all():
        return np.inf
    return float(np.abs(found - expected).max() / np.abs(expected).max())
