"""The inputs of the kernels in loop_kernels.py, and the same functions for NumPy or JAX."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.problems import Array, Random

CHAIN_LAUNCHES = 10
ODE_STEPS = 500
ODE_STEP = 0.01

# Launches a kernel by name over `dim`, with a new output of `shape` as its last argument.
Launch = Callable[..., Any]


@dataclass
class Program:
    name: str
    variables: list[Array]  # what is differentiated
    with_kernels: Callable[..., Any]  # takes a Launch, the variables and the constants
    with_arrays: Callable[..., Any]  # takes numpy or jax.numpy, and the same
    constants: list[Array] = field(default_factory=list)


def normal(rng: Random, *shape: int) -> Array:
    return rng.normal(size=shape).astype(np.float32)


def count(base: int, scale: float) -> int:
    return max(8, int(base * scale))


def matmul(rng: Random, scale: float) -> Program:
    n = count(512, scale**0.5)
    return Program(
        "matmul",
        [normal(rng, n, n), normal(rng, n, n)],
        lambda launch, a, b: launch("matmul", (n, n), (n, n), a, b),
        lambda xp, a, b: a @ b,
    )


def network(rng: Random, scale: float) -> Program:
    def with_kernels(launch: Launch, *arrays: Any) -> Any:
        *weights, x = arrays
        for w in weights:
            x = launch("tanh_layer", x.shape, x.shape, x, w)
        return x

    def with_arrays(xp: Any, *arrays: Any) -> Any:
        *weights, x = arrays
        for w in weights:
            x = xp.tanh(x @ w)
        return x

    weights = list(normal(rng, 3, 64, 64) / 8)
    return Program(
        "network", weights, with_kernels, with_arrays, [normal(rng, count(1 << 14, scale), 64)]
    )


def cholesky(rng: Random, scale: float) -> Program:
    m = normal(rng, count(512, scale), 32, 32)
    return Program(
        "Cholesky",
        [m @ m.transpose(0, 2, 1) + 32 * np.eye(32, dtype=np.float32)],
        lambda launch, a: launch("cholesky", len(a), a.shape, a),
        lambda xp, a: xp.linalg.cholesky(0.5 * (a + a.transpose(0, 2, 1))),
    )


def softmax(rng: Random, scale: float) -> Program:
    def with_arrays(xp: Any, x: Any) -> Any:
        if xp is not np:
            import jax

            return jax.nn.softmax(x)
        weights = np.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    return Program(
        "softmax",
        [normal(rng, count(512, scale), 2048)],
        lambda launch, x: launch("softmax", len(x), x.shape, x),
        with_arrays,
    )


def chain(rng: Random, scale: float) -> Program:
    def with_kernels(launch: Launch, x: Any) -> Any:
        for _ in range(CHAIN_LAUNCHES):
            x = launch("bend", len(x), x.shape, x)
        return x

    def with_arrays(xp: Any, x: Any) -> Any:
        for _ in range(CHAIN_LAUNCHES):
            x = x + 0.1 * x / (1 + x * x)
        return x

    x = normal(rng, count(1 << 21, scale))
    return Program(f"{CHAIN_LAUNCHES} elementwise launches", [x], with_kernels, with_arrays)


def neural_field(rng: Random, scale: float) -> Program:
    def with_kernels(launch: Launch, *arrays: Any) -> Any:
        *layers, x = arrays
        for first in range(0, len(layers), 2):
            x = launch("relu", x.shape, x.shape, x) if first else x
            shape = (len(x), len(layers[first]))
            x = launch("affine", shape, shape, x, *layers[first : first + 2])
        return x

    def with_arrays(xp: Any, *arrays: Any) -> Any:
        *layers, x = arrays
        for first in range(0, len(layers), 2):
            x = (xp.maximum(x, 0) if first else x) @ layers[first].T + layers[first + 1]
        return x

    layers = []
    for units, inputs in [(64, 32), (64, 64), (1, 64)]:
        layers += [normal(rng, units, inputs) / inputs**0.5, 0.1 * normal(rng, units)]
    features = normal(rng, count(4096, scale), 32)
    return Program("neural field", layers, with_kernels, with_arrays, [features])


def mixture(rng: Random, scale: float) -> Program:
    def with_kernels(launch: Launch, means: Any, factors: Any, x: Any) -> Any:
        shape = (len(means), len(x))
        terms = launch("mixture_terms", shape, shape, x, means, factors)
        return launch("log_sum_exp", len(x), len(x), terms)

    def with_arrays(xp: Any, means: Any, factors: Any, x: Any) -> Any:
        z = (x[None] - means[:, None]) @ factors.transpose(0, 2, 1)
        terms = -0.5 * (z * z).sum(2)
        top = terms.max(0)
        return top + xp.log(xp.exp(terms - top).sum(0))

    variables = [rng.normal(size=(25, 20)), rng.normal(size=(25, 20, 20)) / 8]
    points = rng.normal(size=(count(2000, scale), 20))
    return Program("Gaussian mixture", variables, with_kernels, with_arrays, [points])


def k_means(rng: Random, scale: float) -> Program:
    return Program(
        "k-means",
        [rng.normal(size=(100, 32))],
        lambda launch, centres, x: launch("nearest_centre", len(x), len(x), x, centres),
        lambda xp, centres, x: ((x[:, None] - centres[None]) ** 2).sum(2).min(1),
        [rng.normal(size=(count(4000, scale), 32))],
    )


def ode(rng: Random, scale: float) -> Program:
    def with_arrays(xp: Any, y: Any, rates: Any) -> Any:
        def slope(y: Any) -> Any:
            return xp.stack([rates * y[0] - y[0] * y[1], y[0] * y[1] - y[1]])

        def step(_: int, y: Any) -> Any:
            k1 = slope(y)
            k2 = slope(y + 0.5 * ODE_STEP * k1)
            k3 = slope(y + 0.5 * ODE_STEP * k2)
            return y + ODE_STEP / 6 * (k1 + 2 * (k2 + k3) + slope(y + ODE_STEP * k3))

        if xp is not np:
            import jax

            return jax.lax.fori_loop(0, ODE_STEPS, step, y)[0]
        for number in range(ODE_STEPS):
            y = step(number, y)
        return y[0]

    n = count(1000, scale)
    return Program(
        "RK4",
        [rng.uniform(0.5, 2, (2, n)), rng.uniform(0.5, 2, n)],
        lambda launch, y, rates: launch("runge_kutta", n, n, y, rates, ODE_STEPS, ODE_STEP),
        with_arrays,
    )


def logistic(rng: Random, scale: float) -> Program:
    return Program(
        "logistic regression",
        [rng.normal(size=200) / 14],
        lambda launch, w, x: launch("logistic_losses", len(x), len(x), x, w),
        lambda xp, w, x: xp.log(1 + xp.exp(-(x @ w))),
        [rng.normal(size=(count(10000, scale), 200))],
    )


DENSE = [matmul, network, cholesky, softmax, chain]
TRAINING = [neural_field]
CLASSIC = [mixture, k_means, ode, logistic]
