"""The structs of aj_solve() and aj_root(), and what comes of those calls."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_double, c_int32, c_int64, c_uint32, c_void_p
from typing import Any

from adjit._arrays.array import adopt, array
from adjit._core import native
from adjit._core.errors import ArgumentError, Error
from adjit._core.native import lib

METHODS = ("cg", "cr", "bicgstab", "gmres")
CAPTURABLE = 1 << 0

VectorCallback = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_void_p)


def borrow(handle: int, dtype: Any, device: Any) -> array:
    return adopt(lib.aj_array_retain(handle), dtype, device)


def vector_callback(function: Callable[[array, array], Any], model: array) -> Any:
    dtype, device = model.dtype, model.device

    def call(_context: int | None, x: int, y: int) -> int:
        try:
            function(borrow(x, dtype, device), borrow(y, dtype, device))
        except Error as error:
            if type(error) is not Error or not lib.aj_is_capturing():
                raise
            raise Error(
                "the function of a solve is captured for a graph or a derivative, so it can only"
                f" launch work; put code for the host in a CustomOp: {error}"
            ) from None
        return native.OK

    return native.callback(VectorCallback, call)


class Operator(ctypes.Structure):
    """An aj_operator."""

    _fields_ = (
        ("sparse", ctypes.c_char_p),
        ("dense", c_void_p),
        ("apply", VectorCallback),
        ("context", c_void_p),
    )

    @classmethod
    def of_matrix(cls, matrix: Any) -> Operator:
        if isinstance(matrix, array):
            return cls(dense=matrix._array_handle)
        return cls(sparse=matrix._packed())

    @classmethod
    def of_function(cls, function: Callable[[array, array], Any], model: array) -> Operator:
        return cls(apply=vector_callback(function, model))

    @property
    def address(self) -> Any:
        return ctypes.byref(self)


class Progress(ctypes.Structure):
    """An aj_solve_progress."""

    _fields_ = (("iterations", c_void_p), ("residuals", c_void_p), ("tolerances", c_void_p))


Monitor = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, ctypes.POINTER(Progress))


class Options(ctypes.Structure):
    """An aj_solve_options."""

    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("method", c_uint32),
        ("restart", c_int32),
        ("max_iterations", c_int32),
        ("monitor_every", c_int32),
        ("tolerance", c_double),
        ("absolute_tolerance", c_double),
        ("preconditioner", Operator),
        ("batch_offsets", c_void_p),
        ("outputs", Progress),
        ("monitor", Monitor),
        ("context", c_void_p),
    )


class Info(ctypes.Structure):
    """An aj_solve_info."""

    _fields_ = (
        ("size", c_uint32),
        ("converged", c_uint32),
        ("iterations", c_int64),
        ("residual", c_double),
        ("tolerance", c_double),
    )


class SolveResult(tuple[int, float, float]):
    """The iterations, the norm of the residual, and the norm that it had to reach."""

    converged: bool

    @classmethod
    def of(cls, info: Info, name: str) -> SolveResult:
        """Warns if it has not converged."""
        made = cls((info.iterations, info.residual, info.tolerance))
        made.converged = bool(info.converged)
        if not made.converged:
            native.warn(f"{name}() did not converge, so its result is only an estimate")
        return made


def tolerance(value: float | None, name: str) -> float:
    """As the library takes one: zero for the default, and negative for none."""
    if value is not None and not value >= 0:
        raise ArgumentError(f"`{name}` cannot be {value}")
    return 0.0 if value is None else float(value) or -1.0


def iteration_limit(value: float | None) -> int:
    if value is not None and not value >= 0:
        raise ArgumentError(f"`maxiter` cannot be {value}")
    return int(-(-min(value or 0, 2**31 - 1) // 1))
