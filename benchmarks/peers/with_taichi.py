"""Taichi on the CPU, with its defaults: fast math, and no bounds checks."""

from typing import Any

import numpy as np
import taichi as ti

from benchmarks.problems import Array, Problem

Field = ti.template()
AD_STACK_SIZE = 256  # its adjoints keep every step of a loop, and the pendulum takes 200


def define_kernels() -> dict[str, Any]:
    """Taichi's kernels end with the runtime that compiled them, so each run defines its own."""

    @ti.kernel
    def axpy(x: Field, y: Field, a: float, out: Field):
        for i in out:
            out[i] = a * x[i] + y[i]

    @ti.kernel
    def activation(x: Field, out: Field):
        for i in out:
            v = x[i]
            out[i] = ti.tanh(v) * ti.exp(-v * v) + ti.sin(v)

    @ti.kernel
    def wave(u: Field, prev: Field, c: float, out: Field):
        for i, j in ti.ndrange((1, u.shape[0] - 1), (1, u.shape[1] - 1)):
            laplacian = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j]
            out[i, j] = 2.0 * u[i, j] - prev[i, j] + c * laplacian

    @ti.kernel
    def nbody(x: Field, n: int, out: Field):
        for i in out:
            for j in range(n):
                d = x[j] - x[i]
                r2 = d.dot(d) + 0.01
                out[i] += d * (1.0 / (r2 * ti.sqrt(r2)))

    @ti.kernel
    def springs(x: Field, ends: Field, k: float, out: Field):
        for s in range(ends.shape[0]):
            d = x[ends[s, 0]] - x[ends[s, 1]]
            f = d * (k * (d.norm() - 0.9) / d.norm())
            out[ends[s, 0]] -= f
            out[ends[s, 1]] += f

    @ti.kernel
    def elastic(strain: Field, mu: float, lam: float, out: Field):
        for i in strain:
            log_j = ti.log(strain[i].determinant())
            stretch = (strain[i].transpose() @ strain[i]).trace()
            out[None] += 0.5 * mu * (stretch - 3.0) - mu * log_j + 0.5 * lam * log_j * log_j

    @ti.kernel
    def fit(x: Field, y: Field, w: Field, out: Field):
        for i in x:
            error = -y[i]
            for h in ti.static(range(8)):
                error += w[h, 2] * ti.tanh(w[h, 0] * x[i] + w[h, 1])
            out[None] += error * error

    @ti.kernel
    def pendulum(start: Field, steps: int, out: Field):
        for i in out:
            angle = start[i]
            speed = 0.0
            for _step in range(steps):
                speed = speed - 0.01 * ti.sin(angle)
                angle = angle + 0.01 * speed
            out[i] = angle

    return locals()


def field_for(problem: Problem, values: Any, needs_grad: bool) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    element = problem.element_shape(values)
    shape = values.shape[: values.ndim - len(element)] if values.size > 1 else ()
    scalar = int if values.dtype.kind == "i" else float
    kind = (ti, ti.Vector, ti.Matrix)[len(element)]
    field = kind.field(*element, dtype=scalar, shape=shape, needs_grad=needs_grad)
    field.from_numpy(values.reshape(shape + element))
    return field


class Run:
    def __init__(self, problem: Problem, device: str) -> None:
        ti.init(arch=ti.cpu, ad_stack_size=AD_STACK_SIZE, offline_cache=False)
        inputs = {
            name: field_for(problem, value, name in problem.differentiated)
            for name, value in problem.inputs.items()
        }
        self.kernel = define_kernels()[problem.name]
        self.out = field_for(problem, problem.seed, True)
        self.seed = field_for(problem, problem.seed, False)
        self.arguments = [*inputs.values(), self.out]
        self.differentiated = [inputs[name] for name in problem.differentiated]

    def reset_forward(self) -> None:
        self.out.fill(0)

    def forward(self) -> None:
        self.kernel(*self.arguments)

    def reset_backward(self) -> None:
        for field in self.differentiated:
            field.grad.fill(0)
        self.out.grad.copy_from(self.seed)

    def backward(self) -> None:
        self.kernel.grad(*self.arguments)

    def output(self) -> Array:
        return np.atleast_1d(self.out.to_numpy())

    def gradients(self) -> list[Array]:
        return [field.grad.to_numpy() for field in self.differentiated]
