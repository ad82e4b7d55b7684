"""Dr.Jit's LLVM backend, on flat arrays. It traces at each call, which is part of its times."""

from typing import Any

import drjit as dr
import numpy as np
from drjit.llvm.ad import Array3f, Float, Matrix3f, UInt32

from benchmarks.problems import Array, Problem


def axpy(x: Any, y: Any, a: float) -> Any:
    return a * x + y


def activation(x: Any) -> Any:
    return dr.tanh(x) * dr.exp(-x * x) + dr.sin(x)


def wave(u: Any, prev: Any, c: float) -> Any:
    side = round(len(u) ** 0.5)
    at = dr.arange(UInt32, len(u))
    i, j = at // side, at % side
    inside = (i > 0) & (j > 0) & (i < side - 1) & (j < side - 1)
    around = sum(
        dr.gather(Float, u, cell, inside) for cell in (at - side, at + side, at - 1, at + 1)
    )
    return dr.select(inside, 2 * u - prev + c * (around - 4 * u), 0)


def nbody(x: Any, n: int) -> Any:
    pair = dr.arange(UInt32, n * n)
    d = dr.gather(Array3f, x, pair % n) - dr.gather(Array3f, x, pair // n)
    r2 = dr.squared_norm(d) + 0.01
    return dr.ravel(dr.block_sum(d / (r2 * dr.sqrt(r2)), n))


def springs(x: Any, ends: Any, k: float) -> Any:
    s = dr.arange(UInt32, len(ends) // 2)
    a, b = dr.gather(UInt32, ends, 2 * s), dr.gather(UInt32, ends, 2 * s + 1)
    d = dr.gather(Array3f, x, a) - dr.gather(Array3f, x, b)
    f = d * (k * (dr.norm(d) - 0.9) / dr.norm(d))
    out = dr.zeros(Float, len(x))
    dr.scatter_add(out, -f, a)
    dr.scatter_add(out, f, b)
    return out


def elastic(strain: Any, mu: float, lam: float) -> Any:
    i = dr.arange(UInt32, len(strain) // 9)
    entries = [dr.gather(Float, strain, 9 * i + k, mode=dr.ReduceMode.Permute) for k in range(9)]
    log_j = dr.log(dr.det(Matrix3f(*entries)))
    stretch = sum(entry * entry for entry in entries)
    return dr.sum(0.5 * mu * (stretch - 3) - mu * log_j + 0.5 * lam * log_j * log_j)


def fit(x: Any, y: Any, w: Any) -> Any:
    units = [dr.gather(Array3f, w, UInt32(h)) for h in range(8)]
    error = sum(weight * dr.tanh(slope * x + bias) for slope, bias, weight in units) - y
    return dr.sum(error * error)


def pendulum(start: Any, steps: int) -> Any:
    angle, speed = start, 0.0
    for _ in range(steps):
        speed = speed - 0.01 * dr.sin(angle)
        angle = angle + 0.01 * speed
    return angle


def flat(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return (
        UInt32(value.ravel().astype(np.uint32)) if value.dtype.kind == "i" else Float(value.ravel())
    )


class Run:
    def __init__(self, problem: Problem, device: str) -> None:
        self.problem = problem
        self.function = globals()[problem.name]
        self.inputs = {name: flat(value) for name, value in problem.inputs.items()}
        self.seed = flat(problem.seed)

    def reset_forward(self) -> None:
        self.out = None

    def forward(self) -> None:
        self.out = self.function(**self.inputs)
        dr.eval(self.out)
        dr.sync_thread()

    def reset_backward(self) -> None:
        """Record the graph off the clock, as the others record their tapes."""
        self.grads = []
        self.leaves = {name: Float(self.inputs[name]) for name in self.problem.differentiated}
        dr.enable_grad(self.leaves)
        self.recorded = self.function(**self.inputs | self.leaves)
        dr.sync_thread()

    def backward(self) -> None:
        dr.set_grad(self.recorded, self.seed)
        self.grads = dr.backward_to(list(self.leaves.values()))
        dr.eval(self.grads)
        dr.sync_thread()

    def output(self) -> Array:
        return np.array(self.out).reshape(self.problem.seed.shape)

    def gradients(self) -> list[Array]:
        shapes = [self.problem.inputs[name].shape for name in self.leaves]
        return [np.array(g).reshape(shape) for g, shape in zip(self.grads, shapes, strict=True)]
