"""Custom ops: the caller's own work, with its own derivatives."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any, TypeAlias

from adjit._arrays.array import adopt, array, require_array
from adjit._core import native, untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, GradientError
from adjit._core.native import check, lib
from adjit._core.recording import recording

__all__ = ["CustomOp"]

_Handles = ctypes.POINTER(c_void_p)
_Callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.py_object, _Handles, _Handles)
_Rule: TypeAlias = Callable[[list[Any], list[Any], list[Any], list[Any]], Any]

_OPERAND = struct.Struct("=QI4x")
_OUTPUT = 1 << 0
_SAVED = 1 << 1
_CAPTURABLE = 1 << 0
_COLLECTIVE = 1 << 1


class _Description(ctypes.Structure):
    """An aj_custom_op."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("flags", ctypes.c_uint32),
        ("name", ctypes.c_char_p),
        ("forward", _Callback),
        ("vjp", _Callback),
        ("jvp", _Callback),
        ("release", c_void_p),
        ("context", c_void_p),
    )


class _Call:
    """One use of an op. It holds no array, so a tape can tell which ones only it still owns."""

    def __init__(self, op: CustomOp, inputs: Sequence[array], outputs: Sequence[array]) -> None:
        self.op = op
        self.is_differentiated = bool(recording.scopes)
        self._input_count = len(inputs)
        self._kinds = [(each.dtype, each.device) for each in (*inputs, *outputs)]

    def arrays(self, handles: Any) -> tuple[list[Any], list[Any]]:
        """The inputs and the outputs in one of the library's lists."""
        found = [
            adopt(lib.aj_array_retain(handle), *kind) if handle else None
            for handle, kind in zip(handles[: len(self._kinds)], self._kinds, strict=True)
        ]
        return found[: self._input_count], found[self._input_count :]


def _latest_read() -> Any:
    return recording.scopes[-1].latest if recording.scopes else None


def _callback(role: str) -> Any:
    def run(call: _Call, values: Any, derivatives: Any) -> int:
        earlier_read = _latest_read()
        is_watched = role == "forward" and (call.is_differentiated or recording.scopes)
        with untracked.in_callback() if is_watched else contextlib.nullcontext():
            getattr(call.op, role)(
                *call.arrays(values), *(call.arrays(derivatives) if derivatives else ())
            )
        if role == "vjp" and lib.aj_is_forward() and (read := _latest_read()) is not earlier_read:
            raise GradientError(
                f"{read.place}: the vjp of {call.op.name} reads values on the host, so no"
                " derivative can follow it, as a Hessian product needs; make it of launches and"
                " custom ops"
            )
        return native.OK

    return native.immortal(native.callback(_Callback, run))


_FORWARD, _VJP, _JVP = map(_callback, ("forward", "vjp", "jvp"))


class CustomOp:
    """Work that adjit cannot see into, such as SciPy's, as one step of tapes and graphs.

    `forward(inputs, outputs)` writes the outputs. `vjp` and `jvp` take two more lists, with the
    inputs' and the outputs' derivatives: the first writes the inputs' gradients, and the second the
    outputs' tangents. An entry is None if it is not saved, not wanted or zero.

    Each launch of a graph calls the functions, unless they are `capturable`: they only use adjit.
    The derivatives of a `collective` op always run, since other processes wait for them.
    """

    def __init__(
        self,
        forward: Callable[[list[Any], list[Any]], Any],
        vjp: _Rule | None = None,
        jvp: _Rule | None = None,
        *,
        name: str | None = None,
        capturable: bool = False,
        collective: bool = False,
    ) -> None:
        if not callable(forward) or not all(rule is None or callable(rule) for rule in (vjp, jvp)):
            raise ArgumentTypeError("a CustomOp needs functions for `forward`, `vjp` and `jvp`")
        self.forward, self.vjp, self.jvp = forward, vjp, jvp
        self.name: str = name or getattr(forward, "__name__", "forward")
        self._flags = _CAPTURABLE * capturable | _COLLECTIVE * collective

    def __call__(
        self,
        inputs: Sequence[array],
        outputs: Sequence[array],
        saved: Sequence[array] | None = None,
    ) -> None:
        """Run the op. `saved` lists the arrays whose values the vjp needs, by default all."""
        if not all(isinstance(part, (list, tuple)) for part in (inputs, outputs, saved or ())):
            raise ArgumentTypeError("`inputs`, `outputs` and `saved` come as lists, such as [x]")
        operands = [*inputs, *outputs]
        for each in operands:
            require_array(each, f"each input and output of {self.name}")
        kept = set(map(id, operands if saved is None else saved))
        if not kept.issubset(map(id, operands)):
            raise ArgumentError(f"each array that {self.name} saves must be an input or output")
        packed = [
            _OPERAND.pack(
                each._array_handle, _OUTPUT * (i >= len(inputs)) | _SAVED * (id(each) in kept)
            )
            for i, each in enumerate(operands)
        ]

        call = _Call(self, inputs, outputs)
        description = _Description(
            ctypes.sizeof(_Description),
            self._flags,
            self.name.encode(errors="replace"),
            _FORWARD,
            _VJP if self.vjp else _Callback(),
            _JVP if self.jvp else _Callback(),
            ctypes.cast(native.helper.aj_python_release, c_void_p),
            id(native.immortal(call)),  # until the library releases it
        )
        status = lib.aj_custom_run(ctypes.byref(description), b"".join(packed), len(packed))
        if status:
            native.helper.aj_python_release(c_void_p(id(call)))
        check(status)
