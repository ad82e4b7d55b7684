"""A solver that is set up once for several right-hand sides, with its figures on the device."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, Literal

import adjit as wp
from adjit._arrays.array import require_array
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._types.annotations import element_type
from adjit.optim import _native, _solvers
from adjit.optim._operators import LinearOperator, MatrixLike, aslinearoperator
from adjit.optim._repeated import Algorithm, MultiRHSOperator, positive_count
from adjit.sparse import BsrMatrix, bsr_assign, bsr_copy

# By the working type: the usual relative tolerance, and the least goal that is reported.
_TOLERANCES = {wp.float32: (1e-6, 1e-18), wp.float64: (1e-12, 1e-36)}
_USUAL_RESTART = 64

_ALL_ITERATIONS, _MOST_ITERATIONS, _FAILURES, _SOLVES, _STATS_SIZE = range(5)


@wp.kernel
def _note_solve(
    steps: wp.array[int],
    residuals: wp.array[Any],
    goals: wp.array[Any],
    lengths: wp.array[wp.float64],
    least_goal: wp.float64,
    iterations: wp.array[int],
    absolute: wp.array[wp.float64],
    relative: wp.array[wp.float64],
    tolerance: wp.array[wp.float64],
    converged: wp.array[int],
    stats: wp.array[wp.int64],
    maxima: wp.array[wp.float64],
) -> None:
    """`residuals`, `goals` and `lengths` are squares of norms."""
    i = wp.tid()
    residual = wp.sqrt(wp.float64(residuals[i]))
    goal = wp.max(wp.sqrt(wp.float64(goals[i])), least_goal)
    is_finite = wp.isfinite(residual)
    share = residual / wp.sqrt(lengths[i])
    if not is_finite:
        residual = wp.float64(wp.inf)
        share = residual
    elif residual == 0.0:
        share = residual
    has_converged = is_finite and residual <= goal
    iterations[i] = steps[0]
    absolute[i] = residual
    relative[i] = share
    tolerance[i] = goal
    converged[i] = int(has_converged)
    stats[_ALL_ITERATIONS] += wp.int64(steps[0])
    stats[_FAILURES] += wp.int64(not has_converged)
    stats[_SOLVES] += wp.int64(1)
    wp.atomic_max(stats, _MOST_ITERATIONS, wp.int64(steps[0]))
    wp.atomic_max(maxima, 0, residual)
    wp.atomic_max(maxima, 1, share)


def _squared_norms(vectors: wp.array, count: int) -> wp.array:
    wide = vectors.astype(wp.float64).reshape(count, vectors.size // count)
    norms: wp.array = (wide * wide).sum(axis=1)
    return norms


class KrylovSolve:
    """Solves `A` for `nrhs` right-hand sides at once, by one `method`, without waiting.

    `M` is for one system, or a MultiRHSOperator. A sparse `A` is iterated on in `working_dtype`.
    `residual="fresh"` judges each result by its true residual. docs/solves.md lists the arrays of
    figures that it has as attributes.
    """

    def __init__(
        self,
        A: MatrixLike,
        nrhs: int = 1,
        *,
        method: Literal["cg", "cr", "bicgstab", "gmres"],
        M: MatrixLike | None = None,
        tol: float | None = None,
        atol: float = 0.0,
        maxiter: int = 1000,
        restart: int | None = None,
        working_dtype: Any = None,
        algorithm: Algorithm = "auto",
        residual: Literal["recurrence", "fresh"] = "recurrence",
    ) -> None:
        if method not in _native.METHODS:
            raise ArgumentError(f"`method` is one of {_native.METHODS}, not {method!r}")
        if residual not in ("recurrence", "fresh"):
            raise ArgumentError(f'`residual` is "recurrence" or "fresh", not {residual!r}')
        if restart is not None and method != "gmres":
            raise ArgumentError(f'`restart` is for "gmres", not for "{method}"')
        self._source = self.operator = MultiRHSOperator(A, nrhs, algorithm)
        self.nrhs, self.device = self._source.nrhs, self._source.device
        self.method, self.residual = method, residual
        self.working_dtype = element_type(working_dtype or self._source.scalar_type)
        if not {self.working_dtype, self._source.scalar_type} <= _TOLERANCES.keys():
            raise ArgumentTypeError("the matrix and `working_dtype` must be of float32 or float64")

        self._update: Any = None
        if self.working_dtype is not self._source.scalar_type:
            if not isinstance(A, BsrMatrix):
                raise ArgumentError("only a sparse matrix can have another `working_dtype`")
            converted = bsr_copy(A, self.working_dtype)
            self._update = partial(bsr_assign, converted, A)
            self.operator = MultiRHSOperator(converted, nrhs, algorithm)

        usual, self._least_goal = _TOLERANCES[self.working_dtype]
        tol = usual if tol is None else tol
        if atol is None:
            raise ArgumentTypeError("`atol` must be a number; 0 leaves only the relative tolerance")
        if not (0 <= tol < math.inf and 0 <= atol < math.inf and tol + atol > 0):
            raise ArgumentError(
                f"`tol` and `atol` are finite, from 0 up, and not both 0, unlike {tol} and {atol}"
            )
        limits: dict[str, Any] = {"tol": tol, "atol": atol}
        limits["maxiter"] = positive_count(maxiter, "maxiter")
        if method == "gmres":
            restart = positive_count(_USUAL_RESTART if restart is None else restart, "restart")
            limits["restart"] = min(restart, max(self._source._unknowns, 1))
        self._solve = partial(
            getattr(_solvers, method), M=self._preconditioner(M), check_every=0, **limits
        )
        self._again = partial(
            KrylovSolve,
            A,
            method=method,
            working_dtype=working_dtype,
            algorithm=algorithm,
            residual=residual,
            **limits,
        )
        self._given_M = M

        zeros = partial(wp.zeros, device=self.device)
        self.iterations = zeros(self.nrhs, int)
        self.absolute_residual = zeros(self.nrhs, wp.float64)
        self.relative_residual = zeros(self.nrhs, wp.float64)
        self.tolerance = zeros(self.nrhs, wp.float64)
        self.converged = zeros(self.nrhs, int)
        self.stats = zeros(_STATS_SIZE, wp.int64)
        self.residual_maxima = zeros(2, wp.float64)

    def _preconditioner(self, given: MatrixLike | None) -> LinearOperator | None:
        if given is None:
            return None
        M = aslinearoperator(given)
        M = MultiRHSOperator(M, self.nrhs) if M.batch_offsets is None else M
        if M.scalar_type is not self.working_dtype:
            raise ArgumentError(f"`M` must have the working dtype, {self.working_dtype.__name__}")
        if (M.shape, M.device) != (self.operator.shape, self.device):
            raise ArgumentError("`M` must have the size and the device of the systems")
        return M

    def _figures(self) -> list[wp.array]:
        return [
            self.iterations,
            self.absolute_residual,
            self.relative_residual,
            self.tolerance,
            self.converged,
            self.stats,
            self.residual_maxima,
        ]

    def with_nrhs(self, nrhs: int, *, M: MatrixLike | None = None) -> KrylovSolve:
        """The same for another number of right-hand sides, with figures of its own."""
        M = self._given_M if M is None else M
        return self._again(nrhs=nrhs, M=M.with_nrhs(nrhs) if isinstance(M, MultiRHSOperator) else M)

    def update(self) -> None:
        """Convert the matrix to `working_dtype` again, as each solve does."""
        if self._update:
            self._update()

    def reset_stats(self) -> None:
        """Set all the figures to zero."""
        for figure in self._figures():
            figure.zero_()

    def _check_vectors(self, given: wp.array, name: str) -> None:
        require_array(given, f"`{name}`")
        shape, scalar = (self.nrhs, self._source._unknowns), self._source.scalar_type
        fits = shape in (given.shape, (1, *given.shape))
        if not fits or given.dtype is not scalar or given.device != self.device:
            raise ArgumentError(
                f"`{name}` needs shape {shape} and {scalar.__name__} on {self.device},"
                f" but is {given!r}"
            )

    def solve(
        self, rhs: wp.array, out: wp.array, x0: wp.array | None = None, *, diagnostics: bool = True
    ) -> tuple[wp.array, wp.array, wp.array]:
        """Solve for each row of `rhs`, from `x0` or from zero. The arrays may overlap.

        It gives arrays of the iterations, and of each system's squared residual and tolerance.
        Without `diagnostics` the attributes keep their figures.
        """
        for name, given in (("rhs", rhs), ("out", out), ("x0", out if x0 is None else x0)):
            self._check_vectors(given, name)
        self.update()
        b = rhs.astype(self.working_dtype).flatten()
        x = wp.zeros_like(b) if x0 is None else x0.astype(self.working_dtype).flatten()
        steps, residuals, goals = self._solve(self.operator, b, x)
        solution = x if x.dtype is out.dtype else x.astype(out.dtype)
        if self.residual == "fresh":
            left = rhs.astype(out.dtype).flatten()
            self._source.matvec(solution, left, left, -1.0, 1.0)
            residuals = _squared_norms(left, self.nrhs)
        if diagnostics:
            found = [steps, residuals, goals, _squared_norms(rhs, self.nrhs), self._least_goal]
            figures = self._figures()
            wp.launch(_note_solve, self.nrhs, found, figures, device=self.device, record_tape=False)
        out.assign(solution.reshape(out.shape))
        return steps, residuals, goals
