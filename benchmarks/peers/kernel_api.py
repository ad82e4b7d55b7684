"""adjit and Warp, which share their API and the kernels' source."""

from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import kernels
from benchmarks.library import wp
from benchmarks.problems import Array, Problem


def element_type(problem: Problem, values: Array) -> Any:
    if values.dtype.kind == "i":
        return int
    if values.dtype == np.float64:
        return wp.float64
    return {(): float, (3,): wp.vec3, (3, 3): wp.mat33}[problem.element_shape(values)]


class Run:
    def __init__(self, problem: Problem, device: str, source: ModuleType = kernels) -> None:
        def upload(value: Any, requires_grad: bool) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            dtype = element_type(problem, value)
            return wp.array(value, dtype=dtype, device=device, requires_grad=requires_grad)

        inputs = {
            name: upload(value, name in problem.differentiated)
            for name, value in problem.inputs.items()
        }
        self.device = device
        self.kernel = getattr(source, problem.name)
        self.dim = problem.dim
        self.out = upload(np.zeros_like(problem.seed), True)
        self.arguments = [*inputs.values(), self.out]
        self.differentiated = [inputs[name] for name in problem.differentiated]
        self.seed = upload(problem.seed, False)
        self.tape: Any = None

    def reset_forward(self) -> None:
        self.out.zero_()
        wp.synchronize_device(self.device)

    def forward(self) -> None:
        wp.launch(self.kernel, self.dim, self.arguments, device=self.device)
        wp.synchronize_device(self.device)

    def reset_backward(self) -> None:
        if self.tape is None:
            self.reset_forward()
            with wp.Tape() as self.tape:
                self.forward()
        self.tape.zero()
        wp.copy(self.out.grad, self.seed)
        wp.synchronize_device(self.device)

    def backward(self) -> None:
        self.tape.backward()
        wp.synchronize_device(self.device)

    def output(self) -> Array:
        return np.array(self.out.numpy())

    def gradients(self) -> list[Array]:
        return [np.array(array.grad.numpy()) for array in self.differentiated]
