"""The inputs of the eight workloads, as plain NumPy, the same for every library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator

ELEMENTS = 1 << 22  # at scale 1, which suits two CPU cores; scale 16 fills a GPU


@dataclass
class Problem:
    name: str
    dim: tuple[int, ...]  # of the launch
    inputs: dict[str, Any]  # arrays and numbers, in the kernel's order; the output comes last
    differentiated: tuple[str, ...]
    seed: Array  # the output's gradient, which also gives its shape

    def element_shape(self, values: Array) -> tuple[int, ...]:
        """Whether one of the problem's arrays holds scalars, vectors or matrices."""
        has_composites = self.name in ("nbody", "springs", "elastic") and values.dtype.kind == "f"
        return values.shape[1:] if has_composites else ()


def normal(rng: Random, *shape: int) -> Array:
    return rng.standard_normal(shape, dtype=np.float32)


def axpy(rng: Random, n: int) -> Problem:
    inputs = {"x": normal(rng, n), "y": normal(rng, n), "a": 1.5}
    return Problem("axpy", (n,), inputs, ("x", "y"), normal(rng, n))


def activation(rng: Random, n: int) -> Problem:
    return Problem("activation", (n,), {"x": normal(rng, n)}, ("x",), normal(rng, n))


def wave(rng: Random, n: int) -> Problem:
    shape = (int(n**0.5),) * 2
    inputs = {"u": normal(rng, *shape), "prev": normal(rng, *shape), "c": 0.2}
    return Problem("wave", shape, inputs, ("u", "prev"), normal(rng, *shape))


def nbody(rng: Random, n: int) -> Problem:
    n //= 2048
    return Problem("nbody", (n,), {"x": normal(rng, n, 3), "n": n}, ("x",), normal(rng, n, 3))


def grid(side: int) -> tuple[Array, Array]:
    """The points of a square grid, and the pairs of neighbours among them."""
    ids = np.arange(side * side, dtype=np.int32).reshape(side, side)
    neighbours = [(ids[:, :-1], ids[:, 1:]), (ids[:-1], ids[1:])]
    ends = np.concatenate([np.stack([a.ravel(), b.ravel()], 1) for a, b in neighbours])
    points = np.stack([ids // side, ids % side, 0 * ids], -1).reshape(-1, 3)
    return points.astype(np.float32), ends


def springs(rng: Random, n: int) -> Problem:
    points, ends = grid(int((n // 8) ** 0.5))
    inputs = {"x": points + 0.1 * normal(rng, *points.shape), "ends": ends, "k": 10.0}
    return Problem("springs", (len(ends),), inputs, ("x",), normal(rng, *points.shape))


def elastic(rng: Random, n: int) -> Problem:
    n //= 8
    strain = np.eye(3, dtype=np.float32) + 0.05 * normal(rng, n, 3, 3)
    inputs = {"strain": strain, "mu": 1.0, "lam": 2.0}
    return Problem("elastic", (n,), inputs, ("strain",), np.float32([0.75]))


def fit(rng: Random, n: int) -> Problem:
    x = normal(rng, n // 16)
    inputs = {"x": x, "y": np.sin(x), "w": normal(rng, 8, 3)}
    return Problem("fit", x.shape, inputs, ("w",), np.float32([0.75]))


def pendulum(rng: Random, n: int) -> Problem:
    n //= 256
    inputs = {"start": rng.uniform(-2, 2, n).astype(np.float32), "steps": 200}
    return Problem("pendulum", (n,), inputs, ("start",), normal(rng, n))


MAKERS: dict[str, Callable[[Random, int], Problem]] = {
    maker.__name__: maker
    for maker in (axpy, activation, wave, nbody, springs, elastic, fit, pendulum)
}


def make(name: str, scale: float) -> Problem:
    return MAKERS[name](np.random.default_rng(0), int(scale * ELEMENTS))
