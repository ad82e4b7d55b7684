"""The root of an equation, found by the caller's own iteration."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_double, c_uint32, c_void_p
from typing import Any, Literal

from adjit._arrays.array import array, require_array
from adjit._core import native
from adjit._core.errors import ArgumentError, ArgumentTypeError
from adjit._core.native import check, lib
from adjit.optim import _native
from adjit.optim._native import SolveResult
from adjit.optim._operators import MatrixLike, aslinearoperator

_Handles = ctypes.POINTER(c_void_p)
_Iterate = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, c_void_p, _Handles)


class _Problem(ctypes.Structure):
    """An aj_root_problem."""

    _fields_ = (
        ("size", c_uint32),
        ("flags", c_uint32),
        ("residual", _native.VectorCallback),
        ("iterate", _Iterate),
        ("inputs", _Handles),
        ("input_count", ctypes.c_size_t),
        ("tolerance", c_double),
        ("absolute_tolerance", c_double),
        ("release", c_void_p),
        ("context", c_void_p),
    )


def _call_iteration(iteration: tuple[Any, list[Any]], x: int, inputs: Any) -> int:
    """The context holds no array, so that a tape can tell which ones only it still owns."""
    function, kinds = iteration
    handles = [x, *inputs[: len(kinds) - 1]]
    function(*(_native.borrow(handle, *kind) for handle, kind in zip(handles, kinds, strict=True)))
    return native.OK


_ITERATE = native.immortal(native.callback(_Iterate, _call_iteration))


def root(
    residual: Callable[..., Any],
    iterate: Callable[..., Any],
    x: array,
    inputs: Sequence[array] = (),
    *,
    tol: float | None = None,
    atol: float | None = None,
    method: Literal["cg", "cr", "bicgstab", "gmres"] = "bicgstab",
    linear_tol: float | None = None,
    maxiter: int | None = None,
    M: MatrixLike | None = None,
    capturable: bool = False,
) -> SolveResult | None:
    """Run `iterate(x, *inputs)`, and differentiate `x` as a root of `residual(x, *inputs, out)`.

    `residual` launches kernels that write `out`, which is like `x`. The derivative is by all arrays
    that they read. `iterate` may do anything, and is not recorded. A tape or graph may call it
    again, so `inputs` must have all that it reads and that may change. A graph calls it at each
    launch, unless it is `capturable`.

    `x` is a root if it has covered all but `tol` of the way from the guess, or its residual is at
    most `atol`. `tol` is by default the square root of the type's precision, and `atol` what a
    relative change of `tol` in `x` does to the residual. `method`, `linear_tol`, `maxiter` and `M`
    are for the linear solves of the derivative. In a capture the result is None.
    """
    if not callable(residual) or not callable(iterate) or not isinstance(inputs, (list, tuple)):
        raise ArgumentTypeError("root() needs two functions, an array, and a list of arrays")
    if method not in _native.METHODS:
        raise ArgumentError(f"`method` is one of {_native.METHODS}, not {method!r}")
    for each in (x, *inputs):
        require_array(each, "`x` and each input of a root")
    options = _native.Options(
        size=ctypes.sizeof(_native.Options),
        method=_native.METHODS.index(method),
        max_iterations=_native.iteration_limit(maxiter),
        tolerance=_native.tolerance(linear_tol, "linear_tol"),
    )
    M = None if M is None else aslinearoperator(M)
    if M is not None:
        options.preconditioner = M._describe(x)
    iteration = iterate, [(each.dtype, each.device) for each in (x, *inputs)]
    problem = _Problem(
        ctypes.sizeof(_Problem),
        _native.CAPTURABLE * bool(capturable),
        _native.vector_callback(lambda point, out: residual(point, *inputs, out), x),
        _ITERATE,
        (c_void_p * len(inputs))(*(each._array_handle for each in inputs)),
        len(inputs),
        _native.tolerance(tol, "tol"),
        _native.tolerance(atol, "atol"),
        ctypes.cast(native.helper.aj_python_release, c_void_p),
        id(native.immortal(iteration)),  # until the library releases it
    )
    info = None if lib.aj_is_capturing() else _native.Info(ctypes.sizeof(_native.Info))
    outcome = None if info is None else ctypes.byref(info)
    status = lib.aj_root(ctypes.byref(problem), x._array_handle, ctypes.byref(options), outcome)
    if status:
        native.helper.aj_python_release(c_void_p(id(iteration)))
    check(status)
    return None if info is None else SolveResult.of(info, "root")
