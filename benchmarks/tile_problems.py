"""The dense problems that tiles are for, with their results in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.problems import Array, normal

WIDTH = 64  # of the network's layers
LAYERS = 3
SYSTEM = 32  # unknowns
ROW = 2048  # of a softmax
TOLERANCE = 1e-4


@dataclass
class Problem:
    inputs: list[Array]
    output: Array
    seed: Array | None = None
    gradient: Array | None = None  # of the first input
    is_symmetric: bool = False  # only the gradient's symmetric part counts


def multiple_of(unit: int, size: float) -> int:
    return unit * max(1, round(size / unit))


def product(scale: float, dtype: type = np.float32) -> Problem:
    size = multiple_of(128, 1024 * scale**0.5)
    a, b = normal(np.random.default_rng(0), 2, size, size).astype(dtype)
    return Problem([a, b], a.astype(np.float32) @ b.astype(np.float32))


def half_product(scale: float) -> Problem:
    return product(scale, np.float16)


def network(scale: float) -> Problem:
    random = np.random.default_rng(0)
    weights = normal(random, LAYERS, WIDTH, WIDTH) / 8
    layers = [normal(random, multiple_of(64, 2**14 * scale**1.25), WIDTH)]
    for matrix in weights:
        layers.append(np.tanh(layers[-1] @ matrix))
    seed = flow = normal(random, *layers[0].shape)
    gradient = np.zeros(weights.shape)
    for k in reversed(range(LAYERS)):
        flow = flow * (1 - layers[k + 1] ** 2)
        gradient[k] = layers[k].T @ flow
        flow = flow @ weights[k].T
    return Problem([weights, layers[0]], layers[-1], seed, gradient)


def cholesky(scale: float) -> Problem:
    random = np.random.default_rng(0)
    count = multiple_of(1, 512 * scale)
    roots = normal(random, count, SYSTEM, SYSTEM)
    matrices = roots @ roots.mT + SYSTEM * np.eye(SYSTEM, dtype=np.float32)
    loads, seed = normal(random, 2, count, SYSTEM)
    x, pulled = (np.linalg.solve(matrices, side[..., None]) for side in (loads, seed))
    return Problem([matrices, loads], x[..., 0], seed, -pulled @ x.mT, is_symmetric=True)


def softmax(scale: float) -> Problem:
    x, seed = normal(np.random.default_rng(0), 2, multiple_of(1, 512 * scale), ROW)
    y = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    return Problem([x], y, seed, y * (seed - np.sum(seed * y, 1, keepdims=True)))


MAKERS: dict[str, Callable[[float], Problem]] = {
    "product": product,
    "half_product": half_product,
    "network": network,
    "cholesky": cholesky,
    "softmax": softmax,
}


def is_near(found: Array, expected: Array) -> bool:
    return bool(np.linalg.norm(found - expected) <= TOLERANCE * np.linalg.norm(expected))


def has_gradient(problem: Problem, found: Array) -> bool:
    assert problem.gradient is not None
    if problem.is_symmetric:
        return is_near(found + found.mT, problem.gradient + problem.gradient.mT)
    return is_near(found, problem.gradient)
