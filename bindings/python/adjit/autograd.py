"""Forward mode, Hessian products, Jacobians, and checking those against finite differences.

Each function but the three products takes a kernel with `dim`, `inputs` and `outputs`, or a Python
function that takes `inputs`, launches kernels, and returns an array or several. It covers the
arrays among them that have `requires_grad`, and leaves the values and gradients of those it was
given as they were.

`input_output_mask` lists the (input, output) pairs to cover, by position or parameter name.
`max_inputs_per_var` and `max_outputs_per_var` cover only that many scalars of each array; the
rest of a Jacobian is NaN.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from adjit._arrays.array import array
from adjit._core import untracked
from adjit._core.errors import ArgumentError, Error, GradientError
from adjit._devices.device import DeviceLike
from adjit._language.kernel import Kernel
from adjit._run.forward import forward_mode, hvp, jvp, jvps, set_tangent, tangent_of
from adjit._run.launch import launch
from adjit._run.tape import Tape
from adjit._types.layout import ShapeLike

__all__ = ["gradcheck", "hvp", "jacobian", "jacobian_fd", "jvp", "jvps"]

_COLUMNS_PER_RUN = 8

_Host = np.ndarray[Any, Any]
_Pair = tuple[int, int]
_Mask = Sequence[tuple[int | str, int | str]] | None


def _has_gradient(value: Any) -> bool:
    return isinstance(value, array) and value.requires_grad


def _scalars(values: array) -> _Host:
    host = values._read().ravel()
    if host.dtype.kind != "f":
        raise ArgumentError(
            f"a Jacobian needs arrays of floats, vectors or matrices, not {values!r}"
        )
    return host


def _unit_tangent(moved: array, column: int) -> array:
    direction = np.zeros_like(_scalars(moved))
    direction[column] = 1
    return array(direction, moved.dtype, moved.shape, device=moved.device)


def _first(count: int, limit: int) -> range:
    return range(count if limit < 0 else min(count, limit))


def _position(key: int | str, names: list[str]) -> int:
    if not isinstance(key, str):
        return key
    if key not in names:
        raise ArgumentError(f"input_output_mask names '{key}', but the choices are {names}")
    return names.index(key)


class _Problem:
    """A function from input arrays to output arrays, which always starts from the same values."""

    def __init__(
        self,
        function: Kernel | Callable[..., Any],
        dim: ShapeLike | None,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        mask: _Mask,
        device: DeviceLike,
    ) -> None:
        if isinstance(function, Kernel):
            if dim is None or not outputs:
                raise ArgumentError("the Jacobian of a kernel needs `dim` and `outputs`")
            names = list(function._signature.types)
        else:
            names = list(inspect.signature(function).parameters)
        self.function = function
        self.dim = dim
        self.inputs = inputs
        self.outputs = outputs
        self.mask = mask
        self.input_names = names[: len(inputs)]
        self.output_names = names[len(inputs) :] if isinstance(function, Kernel) else []

        arrays = [value for value in (*inputs, *outputs) if isinstance(value, array)]
        self.device = device or (arrays[0].device if arrays else None)
        reads = [untracked.origin_of_read(given._array_handle) for given in arrays]
        self.origin = next(filter(None, reads), None)
        self.values = [(given, given._read()) for given in arrays]
        self.gradients = [
            (given.grad, given.grad._read()) for given in filter(_has_gradient, arrays)
        ]

    def reset(self) -> None:
        for given, values in self.values:
            if not given._read_only:
                given._write(values)

    @contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.reset()
            for gradient, values in self.gradients:
                gradient._write(values)

    def run(self) -> Sequence[Any]:
        if isinstance(self.function, Kernel):
            launch(self.function, self.dim or (), self.inputs, self.outputs, device=self.device)
            return self.outputs
        result = self.function(*self.inputs)
        return result if isinstance(result, (list, tuple)) else [result]

    def pairs(self, results: Sequence[Any]) -> list[_Pair]:
        pairs = [
            (i, o)
            for i, source in enumerate(self.inputs)
            for o, result in enumerate(results)
            if _has_gradient(source) and _has_gradient(result)
        ]
        wanted = [
            (_position(i, self.input_names), _position(o, self.output_names))
            for i, o in self.mask or ()
        ]
        if not pairs or not set(wanted) <= set(pairs):
            raise ArgumentError("each input and output to differentiate needs requires_grad=True")
        return wanted or pairs

    def blank_jacobians(self, results: Sequence[Any]) -> dict[_Pair, _Host]:
        blanks = {}
        for i, o in self.pairs(results):
            columns = _scalars(self.inputs[i])
            blanks[i, o] = np.full((_scalars(results[o]).size, columns.size), np.nan, columns.dtype)
        return blanks

    def by_adjoints(self, max_outputs: int) -> dict[_Pair, _Host]:
        self.reset()
        with Tape() as tape:
            results = self.run()
        jacobians = self.blank_jacobians(results)
        for output in sorted({o for _, o in jacobians}):
            result = results[output]
            seed = np.zeros_like(_scalars(result))
            for row in _first(seed.size, max_outputs):
                tape.zero()
                for gradient, _ in self.gradients:
                    gradient.zero_()
                seed[row] = 1
                seeds = array(seed, result.dtype, result.shape, device=result.device)
                tape.backward(grads={result: seeds})
                seed[row] = 0
                for (i, o), matrix in jacobians.items():
                    if o == output:
                        matrix[row] = _scalars(self.inputs[i].grad)
        return jacobians

    def by_tangents(self, max_inputs: int) -> dict[_Pair, _Host]:
        self.reset()
        jacobians = self.blank_jacobians(self.run())
        for source in sorted({i for i, _ in jacobians}):
            matrices = {o: matrix for (i, o), matrix in jacobians.items() if i == source}
            moved = self.inputs[source]
            columns = _first(_scalars(moved).size, max_inputs)
            try:
                self.fill_columns(matrices, moved, columns, _COLUMNS_PER_RUN)
            except (Error, MemoryError):
                # One tangent may fit the memory and the compiler's limits where several do not.
                self.fill_columns(matrices, moved, columns, 1)
        return jacobians

    def fill_columns(
        self, matrices: dict[int, _Host], moved: array, columns: range, most: int
    ) -> None:
        """Each run has as many directions, so that the kernels compile once."""
        width = max(1, min(most, len(columns)))
        for first in columns[::width]:
            self.reset()
            batch = columns[first : first + width]
            tangents = [_unit_tangent(moved, column) for column in batch]
            with forward_mode(width):
                for direction, tangent in enumerate(tangents):
                    set_tangent(moved, tangent, direction)
                results = self.run()
                for direction, column in enumerate(batch):
                    for o, matrix in matrices.items():
                        matrix[:, column] = _scalars(tangent_of(results[o], direction))

    def run_moved(self, source: array, column: int, by: float) -> tuple[float, list[Any]]:
        """Where that scalar of `source` ends up once rounded, and the outputs there."""
        self.reset()
        moved = _scalars(source)
        moved[column] += by
        source._write(moved)
        outputs = [_scalars(r).astype(np.float64) if _has_gradient(r) else None for r in self.run()]
        return float(moved[column]), outputs

    def by_differences(self, max_inputs: int, eps: float) -> dict[_Pair, _Host]:
        self.reset()
        jacobians = self.blank_jacobians(self.run())
        for source in sorted({i for i, _ in jacobians}):
            for column in _first(_scalars(self.inputs[source]).size, max_inputs):
                high, above = self.run_moved(self.inputs[source], column, eps)
                low, below = self.run_moved(self.inputs[source], column, -eps)
                if high == low:
                    raise ArgumentError(f"eps={eps} is too small to change the value {high}")
                for (i, o), matrix in jacobians.items():
                    if i == source:
                        matrix[:, column] = (above[o] - below[o]) / (high - low)
        return jacobians

    def as_arrays(self, jacobians: dict[_Pair, _Host]) -> dict[_Pair, array]:
        made = {
            (i, o): array(matrix, device=self.inputs[i].device)
            for (i, o), matrix in jacobians.items()
        }
        for matrix in made.values():
            untracked.declare(matrix._array_handle, self.origin)
        return made

    def describe(self, pair: _Pair) -> str:
        i, o = pair
        source = self.input_names[i] if i < len(self.input_names) else f"input {i}"
        result = self.output_names[o] if o < len(self.output_names) else f"output {o}"
        return f"d {result} / d {source}"


def jacobian(
    function: Kernel | Callable[..., Any],
    dim: ShapeLike | None = None,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    input_output_mask: _Mask = None,
    device: DeviceLike = None,
    *,
    max_outputs_per_var: int = -1,
    max_inputs_per_var: int = -1,
    mode: Literal["reverse", "forward"] = "reverse",
) -> dict[_Pair, array]:
    """For each (input, output) position, a matrix with a row for each scalar of the output.

    Reverse mode takes a backward pass for each row, and forward mode a run for every 8 columns.
    """
    if mode not in ("reverse", "forward"):
        raise ArgumentError(f"`mode` is 'reverse' or 'forward', not {mode!r}")
    problem = _Problem(function, dim, inputs, outputs, input_output_mask, device)
    with problem.restored_afterwards():
        if mode == "forward":
            jacobians = problem.by_tangents(max_inputs_per_var)
        else:
            jacobians = problem.by_adjoints(max_outputs_per_var)
    for matrix in jacobians.values():
        rows, columns = matrix.shape
        matrix[len(_first(rows, max_outputs_per_var)) :] = np.nan
        matrix[:, len(_first(columns, max_inputs_per_var)) :] = np.nan
    return problem.as_arrays(jacobians)


def jacobian_fd(
    function: Kernel | Callable[..., Any],
    dim: ShapeLike | None = None,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    input_output_mask: _Mask = None,
    device: DeviceLike = None,
    *,
    max_inputs_per_var: int = -1,
    eps: float = 1e-4,
) -> dict[_Pair, array]:
    """The same as jacobian(), by central differences."""
    problem = _Problem(function, dim, inputs, outputs, input_output_mask, device)
    with problem.restored_afterwards():
        return problem.as_arrays(problem.by_differences(max_inputs_per_var, eps))


def _worst_mismatch(derived: _Host, measured: _Host, atol: float, rtol: float) -> str:
    """Empty if the matrices agree. NaN agrees with nothing."""
    excess = np.abs(derived - measured) - (atol + rtol * np.abs(measured))
    if (excess <= 0).all():
        return ""
    row, column = np.unravel_index(np.argmax(excess), excess.shape)
    return (
        f"the adjoint gives {derived[row, column]:.6g} and differences give "
        f"{measured[row, column]:.6g} for output scalar {row} by input scalar {column}"
    )


def gradcheck(
    function: Kernel | Callable[..., Any],
    dim: ShapeLike | None = None,
    inputs: Sequence[Any] = (),
    outputs: Sequence[Any] = (),
    *,
    eps: float = 1e-4,
    atol: float = 1e-3,
    rtol: float = 1e-2,
    raise_exception: bool = True,
    input_output_mask: _Mask = None,
    device: DeviceLike = None,
    max_inputs_per_var: int = -1,
    max_outputs_per_var: int = -1,
    show_summary: bool = False,
) -> bool:
    """Whether jacobian() agrees with jacobian_fd(). If not, raises GradientError by default."""
    problem = _Problem(function, dim, inputs, outputs, input_output_mask, device)
    with problem.restored_afterwards():
        derived = problem.by_adjoints(max_outputs_per_var)
        measured = problem.by_differences(max_inputs_per_var, eps)

    failures = []
    for pair, matrix in derived.items():
        rows, columns = matrix.shape
        covered = np.ix_(_first(rows, max_outputs_per_var), _first(columns, max_inputs_per_var))
        mismatch = _worst_mismatch(matrix[covered], measured[pair][covered], atol, rtol)
        if show_summary:
            print(f"{problem.describe(pair)}: {mismatch or 'agrees'}")
        if mismatch:
            failures.append(f"{problem.describe(pair)}: {mismatch}")
    if failures and raise_exception:
        raise GradientError("\n".join(failures))
    return not failures
