"""The Krylov methods, as functions and as solvers to call later."""

from __future__ import annotations

import ctypes
import math
from typing import Any, ClassVar

from adjit._arrays.array import allocate, array, require_array
from adjit._core import native
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import UNINITIALIZED, check, lib
from adjit._run.launch import launch
from adjit._types.scalars import int32
from adjit.optim import _native
from adjit.optim._native import SolveResult
from adjit.optim._operators import (
    LinearOperator,
    MatrixLike,
    aslinearoperator,
)
from adjit.optim._repeated import positive_count
from adjit.sparse._matrix import count_of, handle_of


def _layout(A: LinearOperator, b: array, x: array) -> dict[str, Any]:
    return {
        "shape, type and device of A": (A.shape, A.scalar_type, A.device),
        "batch_offsets of A": id(A.batch_offsets),
        "max_batch_length of A": A.max_batch_length,
        "shape, type and device of b": (b.shape, b.dtype, b.device),
        "shape, type and device of x": (x.shape, x.dtype, x.device),
    }


class LinearSolverState:
    """A solve with its arguments, which runs when it is called. cg() describes them."""

    _method: ClassVar[str]
    _restart = 0

    def __init__(
        self,
        A: MatrixLike,
        b: array,
        x: array,
        tol: float | None = None,
        atol: float | None = None,
        maxiter: float | None = 0,
        M: MatrixLike | None = None,
        callback: Any = None,
        check_every: int = 10,
        use_graph: bool | None = None,
        *,
        use_cuda_graph: bool | None = None,
    ) -> None:
        require_array(b, "`b`")
        require_array(x, "`x`")
        if use_graph is not None and use_cuda_graph is not None:
            raise ArgumentTypeError(
                "give `use_graph`, or its older name `use_cuda_graph`, not both"
            )
        self._operands = aslinearoperator(A), b, x, None if M is None else aslinearoperator(M)
        self._atol = _native.tolerance(atol, "atol")
        self._tol = _native.tolerance(tol, "tol")
        self._maxiter = _native.iteration_limit(maxiter)
        self._callback = callback
        self._check_every = count_of(check_every, "check_every")
        self._use_graph = use_cuda_graph if use_graph is None else use_graph

    def __call__(
        self,
        A: MatrixLike | None = None,
        b: array | None = None,
        x: array | None = None,
        M: MatrixLike | None = None,
    ) -> Any:
        """Solve, with any of these in place of one that is like it."""
        own_A, own_b, own_x, own_M = self._operands
        A = own_A if A is None else aslinearoperator(A)
        b, x = own_b if b is None else b, own_x if x is None else x
        require_array(b, "`b`")
        require_array(x, "`x`")
        expected = _layout(own_A, own_b, own_x)
        for what, found in _layout(A, b, x).items():
            if found != expected[what]:
                raise ArgumentError(f"the {what} must be as when the solver was made")
        return self._solve(A, b, x, own_M if M is None else aslinearoperator(M))

    def _solve(self, A: LinearOperator, b: array, x: array, M: LinearOperator | None) -> Any:
        uses_graph = x.device.is_cuda if self._use_graph is None else self._use_graph
        is_capturable = uses_graph or all(each._is_capturable for each in (A, M) if each)
        options = _native.Options(
            size=ctypes.sizeof(_native.Options),
            flags=_native.CAPTURABLE * is_capturable,
            method=_native.METHODS.index(self._method),
            restart=self._restart,
            max_iterations=self._maxiter,
            monitor_every=self._check_every,
            tolerance=self._tol,
            absolute_tolerance=self._atol,
            batch_offsets=handle_of(A.batch_offsets, "`batch_offsets`"),
        )
        if M is not None:
            options.preconditioner = M._describe(b)
        scalar = getattr(b.dtype, "_scalar_", b.dtype)
        kinds = [(int32, 1), (scalar, A.batch_count), (scalar, A.batch_count)]
        if self._callback is not None:
            options.monitor = self._monitor([kind for kind, _ in kinds], x.device)
        info, outputs = _native.Info(ctypes.sizeof(_native.Info)), []
        if not self._check_every:
            outputs = [allocate(kind, (count,), x.device, UNINITIALIZED) for kind, count in kinds]
            options.outputs = _native.Progress(*(each._array_handle for each in outputs))
        arguments = A._describe(b).address, b._array_handle, x._array_handle, ctypes.byref(options)
        check(lib.aj_solve(*arguments, None if outputs else ctypes.byref(info)))
        return tuple(outputs) or SolveResult.of(info, self._method)

    def _monitor(self, dtypes: list[Any], device: Any) -> Any:
        def show(_context: int | None, progress: Any) -> int:
            handles = [getattr(progress[0], name) for name, *_ in _native.Progress._fields_]
            arrays = [_native.borrow(*pair, device) for pair in zip(handles, dtypes, strict=True)]
            if self._check_every:
                steps, residual, goal = (each.numpy().max() for each in arrays)
                self._callback(int(steps), math.sqrt(residual), math.sqrt(goal))
            else:
                launch(self._callback, 1, arrays, device=device)
            return native.OK

        return native.callback(_native.Monitor, show)


class _ConjugateSolverState(LinearSolverState):
    def __init__(
        self,
        A: MatrixLike,
        b: array,
        x: array,
        tol: float | None = None,
        atol: float | None = None,
        maxiter: float | None = 0,
        M: MatrixLike | None = None,
        callback: Any = None,
        check_every: int = 10,
        use_graph: bool | None = None,
        *,
        restart: int | None = None,
        use_cuda_graph: bool | None = None,
    ) -> None:
        super().__init__(
            A,
            b,
            x,
            tol,
            atol,
            maxiter,
            M,
            callback,
            check_every,
            use_graph,
            use_cuda_graph=use_cuda_graph,
        )
        self._restart = 0 if restart is None else positive_count(restart, "restart")


class CG(_ConjugateSolverState):
    """cg(), to call later."""

    _method = "cg"


class CR(_ConjugateSolverState):
    """cr(), to call later."""

    _method = "cr"


class BiCGSTAB(LinearSolverState):
    """bicgstab(), to call later. It has a preconditioner in all its calls, or in none."""

    _method = "bicgstab"

    def __init__(
        self,
        A: MatrixLike,
        b: array,
        x: array,
        tol: float | None = None,
        atol: float | None = None,
        maxiter: float | None = 0,
        M: MatrixLike | None = None,
        callback: Any = None,
        check_every: int = 10,
        use_graph: bool | None = None,
        is_left_preconditioner: bool = False,
        *,
        use_cuda_graph: bool | None = None,
    ) -> None:
        super().__init__(
            A,
            b,
            x,
            tol,
            atol,
            maxiter,
            M,
            callback,
            check_every,
            use_graph,
            use_cuda_graph=use_cuda_graph,
        )

    def _solve(self, A: LinearOperator, b: array, x: array, M: LinearOperator | None) -> Any:
        if M is not None and self._operands[-1] is None:
            raise ArgumentError("this BiCGSTAB was made without a preconditioner")
        return super()._solve(A, b, x, M)


class GMRES(LinearSolverState):
    """gmres(), to call later."""

    _method = "gmres"

    def __init__(
        self,
        A: MatrixLike,
        b: array,
        x: array,
        tol: float | None = None,
        atol: float | None = None,
        restart: int = 31,
        maxiter: float | None = 0,
        M: MatrixLike | None = None,
        callback: Any = None,
        check_every: int = 31,
        use_graph: bool | None = None,
        is_left_preconditioner: bool = False,
        *,
        use_cuda_graph: bool | None = None,
    ) -> None:
        super().__init__(
            A,
            b,
            x,
            tol,
            atol,
            maxiter,
            M,
            callback,
            check_every,
            use_graph,
            use_cuda_graph=use_cuda_graph,
        )
        self._restart = positive_count(restart, "restart")


def cg(
    A: MatrixLike,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: float | None = 0,
    M: MatrixLike | None = None,
    callback: Any = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    run: bool = True,
    *,
    restart: int | None = None,
    use_cuda_graph: bool | None = None,
) -> Any:
    """Solve A x = b by conjugate gradients from the guess `x`, for a positive definite `A`.

    It stops once |b - A x| <= max(tol |b|, atol), or after `maxiter` iterations, by default one for
    each unknown. `atol` is by default 0. `M` is near the inverse of `A`. Every `restart` iterations
    it starts again from the true residual, and then stops only there.

    It gives a SolveResult, and `callback` gets those three numbers every `check_every` iterations.
    With `check_every=0` nothing waits for the device: both get arrays instead, with the norms
    squared, and `callback` is a kernel. Without `run`, it gives a CG to call later.

    The loop is a graph, unless an operator calls Python: then `use_graph` decides, which is by
    default true on a GPU.
    """
    state = CG(
        A,
        b,
        x,
        tol,
        atol,
        maxiter,
        M,
        callback,
        check_every,
        use_graph,
        restart=restart,
        use_cuda_graph=use_cuda_graph,
    )
    return state() if run else state


def cr(
    A: MatrixLike,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: float | None = 0,
    M: MatrixLike | None = None,
    callback: Any = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    run: bool = True,
    *,
    restart: int | None = None,
    use_cuda_graph: bool | None = None,
) -> Any:
    """As cg(), by conjugate residuals, for a symmetric `A` that may be indefinite."""
    state = CR(
        A,
        b,
        x,
        tol,
        atol,
        maxiter,
        M,
        callback,
        check_every,
        use_graph,
        restart=restart,
        use_cuda_graph=use_cuda_graph,
    )
    return state() if run else state


def bicgstab(
    A: MatrixLike,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    maxiter: float | None = 0,
    M: MatrixLike | None = None,
    callback: Any = None,
    check_every: int = 10,
    use_graph: bool | None = None,
    is_left_preconditioner: bool = False,
    run: bool = True,
    *,
    use_cuda_graph: bool | None = None,
) -> Any:
    """As cg(), for any `A`. `M` always applies on the right, so the residual is that of A x = b."""
    state = BiCGSTAB(
        A,
        b,
        x,
        tol,
        atol,
        maxiter,
        M,
        callback,
        check_every,
        use_graph,
        use_cuda_graph=use_cuda_graph,
    )
    return state() if run else state


def gmres(
    A: MatrixLike,
    b: array,
    x: array,
    tol: float | None = None,
    atol: float | None = None,
    restart: int = 31,
    maxiter: float | None = 0,
    M: MatrixLike | None = None,
    callback: Any = None,
    check_every: int = 31,
    use_graph: bool | None = None,
    is_left_preconditioner: bool = False,
    run: bool = True,
    *,
    use_cuda_graph: bool | None = None,
) -> Any:
    """As bicgstab(), but steadier, with `restart` more vectors. Its residual is the true one."""
    state = GMRES(
        A,
        b,
        x,
        tol,
        atol,
        restart,
        maxiter,
        M,
        callback,
        check_every,
        use_graph,
        use_cuda_graph=use_cuda_graph,
    )
    return state() if run else state
