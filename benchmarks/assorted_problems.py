"""Inputs for the assorted kernels, each with its value in NumPy."""

import itertools
from collections.abc import Callable

import numpy as np

from benchmarks.problems import Array, Problem, Random, normal

ELEMENTS = 1 << 19  # at scale 1
MOST_TERMS = 32
TABLE_CELLS = 255
ENTRIES_PER_ROW = 8

# The reference takes the problem's inputs by name, with floats as float64.
Case = tuple[Problem, Callable[..., Array]]


def inside_cells(rng: Random, cells: int, *shape: int) -> Array:
    """Places that keep clear of the whole numbers, where the gradient jumps."""
    return (rng.integers(0, cells, shape) + rng.uniform(0.01, 0.99, shape)).astype(np.float32)


def divergent(rng: Random, n: int) -> Case:
    def value(x: Array, terms: Array) -> Array:
        return np.array(np.sin(terms * x / 2) * np.sin((terms - 1) * x / 2) / np.sin(x / 2))

    n //= 4
    x = rng.uniform(0.1, 1, n).astype(np.float32)
    inputs = {"x": x, "terms": rng.integers(0, MOST_TERMS, n, np.int32)}
    return Problem("divergent", (n,), inputs, ("x",), normal(rng, n)), value


def stencil(rng: Random, n: int) -> Case:
    def value(u: Array) -> Array:
        around = sum(np.roll(u, step, axis) for step in (-1, 1) for axis in range(3))
        return np.pad((around - 6 * u)[1:-1, 1:-1, 1:-1], 1)

    shape = (round(n ** (1 / 3)),) * 3
    return Problem("stencil", shape, {"u": normal(rng, *shape)}, ("u",), normal(rng, *shape)), value


def lookup(rng: Random, n: int) -> Case:
    def value(x: Array, table: Array) -> Array:
        return np.array(np.interp(x, np.arange(len(table)), table))

    inputs = {"x": inside_cells(rng, TABLE_CELLS, n), "table": normal(rng, TABLE_CELLS + 1)}
    return Problem("lookup", (n,), inputs, ("x", "table"), normal(rng, n)), value


def scatter(rng: Random, n: int) -> Case:
    n //= 4
    shape = (round(n ** (1 / 3)),) * 3

    def value(x: Array, mass: Array) -> Array:
        total = np.zeros(np.prod(shape))
        for corner in itertools.product((0, 1), repeat=3):
            node = x.astype(int) + corner
            shares = mass * np.prod(1 - np.abs(x - node), axis=1)
            total += np.bincount(np.ravel_multi_index(tuple(node.T), shape), shares, len(total))
        return total.reshape(shape)

    inputs = {"x": inside_cells(rng, shape[0] - 1, n, 3), "mass": normal(rng, n)}
    return Problem("scatter", (n,), inputs, ("x", "mass"), normal(rng, *shape)), value


def float64(rng: Random, n: int) -> Case:
    problem = Problem("float64", (n,), {"x": rng.normal(size=n)}, ("x",), rng.normal(size=n))
    return problem, lambda x: np.exp(x) * np.sin(x)


def flat(rng: Random, n: int) -> Case:
    side = int(n**0.5)
    inputs = {"x": normal(rng, side**2), "pitch": side}
    return Problem("flat", (side, side), inputs, ("x",), normal(rng, side**2)), lambda x, **_: x * x


def matmul(rng: Random, n: int) -> Case:
    shape = (int((n // 8) ** 0.5),) * 2
    inputs = {"a": normal(rng, *shape), "b": normal(rng, *shape)}
    return Problem("matmul", shape, inputs, ("a", "b"), normal(rng, *shape)), lambda a, b: a @ b


def sparse(rng: Random, n: int) -> Case:
    def value(starts: Array, columns: Array, entries: Array, x: Array) -> Array:
        return np.array(np.add.reduceat(entries * x[columns], starts[:-1]))

    rows = n // ENTRIES_PER_ROW
    lengths = rng.integers(1, 2 * ENTRIES_PER_ROW, rows)
    inputs = {
        "starts": np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32),
        "columns": rng.integers(0, rows, lengths.sum(), np.int32),
        "entries": normal(rng, lengths.sum()),
        "x": normal(rng, rows),
    }
    return Problem("sparse", (rows,), inputs, ("entries", "x"), normal(rng, rows)), value


def permute(rng: Random, n: int) -> Case:
    def value(x: Array, places: Array) -> Array:
        return np.bincount(places, x)

    inputs = {"x": normal(rng, n), "places": rng.permutation(n).astype(np.int32)}
    return Problem("permute", (n,), inputs, ("x",), normal(rng, n)), value


MAKERS = (divergent, stencil, lookup, scatter, float64, flat, matmul, sparse, permute)
