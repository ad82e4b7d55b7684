"""What a tangent costs in forward runs, and a Hessian product in gradients, on each workload."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import problems, references
from benchmarks.library import wp
from benchmarks.peers import ADJIT
from benchmarks.peers.kernel_api import Run
from benchmarks.problems import Array
from benchmarks.report import Cell, Column, Table
from benchmarks.settings import Settings, run_as
from benchmarks.timing import Figure, measure
from benchmarks.workloads import SUM_TOLERANCE

STEP = 2e-3  # of the differences of float32 gradients
DIRECTIONS = 4


@wp.kernel
def add_squares(values: wp.array(dtype=float), total: wp.array(dtype=float)):
    wp.atomic_add(total, 0, 0.5 * values[wp.tid()] * values[wp.tid()])


def inner(left: list[Array], right: list[Array]) -> float:
    return sum(float(np.sum(a * b, dtype=np.float64)) for a, b in zip(left, right, strict=True))


class Workload:
    """The loss is the output if that is one number, and otherwise half its sum of squares."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.run = Run(problems.make(name, settings.scale), settings.device)
        self.inputs = self.run.differentiated
        self.total = wp.zeros(1, dtype=float, requires_grad=True)
        self.seconds = settings.seconds

    def output(self, *_inputs: Any) -> Any:
        wp.launch(self.run.kernel, self.run.dim, self.run.arguments)
        return self.run.out

    def loss(self, *_inputs: Any) -> Any:
        output = self.output()
        if output.size == 1:
            return output
        scalars = output.view(float).flatten()
        wp.launch(add_squares, scalars.size, [scalars, self.total])
        return self.total

    def gradient(self) -> None:
        with wp.Tape() as tape:
            loss = self.loss()
        tape.backward(loss)

    def reset(self) -> None:
        for array in (self.run.out, self.total):
            array.zero_()
        for array in (*self.inputs, self.run.out, self.total):
            array.grad.zero_()
        wp.synchronize_device()

    def time(self, work: Callable[[], Any]) -> tuple[Figure, Any]:
        """Also gives what one more run returns."""

        def finish() -> Any:
            result = work()
            wp.synchronize_device()
            return result

        figure = measure(finish, self.reset, self.seconds)
        self.reset()
        return figure, finish()

    def upload(self, parts: list[Array]) -> list[Any]:
        return [wp.array(v, dtype=x.dtype) for v, x in zip(parts, self.inputs, strict=True)]

    def tangent_cells(self) -> tuple[Cell, Cell, Cell]:
        """The tangent along the adjoint's gradient, times the seed, is that gradient's square."""
        self.run.reset_backward()
        self.run.backward()
        self.run.tape = None
        direction = self.run.gradients()
        tangents = self.upload(direction)
        plain, _ = self.time(self.output)
        pushed, (_, tangent) = self.time(
            lambda: wp.autograd.jvp(self.output, self.inputs, tangents)
        )
        several, (_, results) = self.time(
            lambda: wp.autograd.jvps(self.output, self.inputs, [tangents] * DIRECTIONS)
        )

        def is_right(result: Any) -> bool:
            ratio = inner([result.numpy()], [self.run.seed.numpy()]) / inner(direction, direction)
            return abs(ratio - 1) <= SUM_TOLERANCE

        all_right = all(map(is_right, results))
        return Cell(plain, True), Cell(pushed, is_right(tangent)), Cell(several, all_right)

    def gradient_at(self, point: list[Array]) -> list[Array]:
        for array, values in zip(self.inputs, point, strict=True):
            array.assign(values)
        self.reset()
        self.gradient()
        return self.run.gradients()

    def hessian_cells(self) -> tuple[Cell, Cell]:
        point = [np.array(array.numpy()) for array in self.inputs]
        direction = [problems.normal(np.random.default_rng(1), *x.shape) for x in point]
        vectors = self.upload(direction)
        plain, _ = self.time(self.gradient)
        second, products = self.time(lambda: wp.autograd.hvp(self.loss, self.inputs, vectors))
        above, below = (
            self.gradient_at([x + step * v for x, v in zip(point, direction, strict=True)])
            for step in (STEP, -STEP)
        )
        error = max(
            references.relative_error(product.numpy(), (high - low) / (2 * STEP))
            for product, high, low in zip(products, above, below, strict=True)
        )
        return Cell(plain, True), Cell(second, error <= SUM_TOLERANCE)


def time_workloads(settings: Settings) -> dict[str, tuple[Cell, ...]]:
    cells: dict[str, tuple[Cell, ...]] = {}
    with wp.ScopedDevice(settings.device):
        for name in settings.workloads:
            workload = Workload(name, settings)
            cells[name] = (*workload.tangent_cells(), *workload.hessian_cells())
    return cells


def section(settings: Settings) -> list[Table]:
    rows = run_as(ADJIT, "derivatives.time_workloads", settings)

    def columns(first: int, *titles: str) -> dict[str, Column]:
        return {
            f"{ADJIT.title}, {title}": {
                name: rows[name][first + i] if rows else Cell() for name in settings.workloads
            }
            for i, title in enumerate(titles)
        }

    tangents = columns(0, "forward", "with its tangent", f"with {DIRECTIONS} tangents")
    return [
        Table("Tangents", "ms", tangents, with_mean=True),
        Table("Hessian products", "ms", columns(3, "gradient", "product"), with_mean=True),
    ]
