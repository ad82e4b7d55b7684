"""From a launch's Python arguments to an array of aj_arg. The library checks their types."""

from __future__ import annotations

import copy
import numbers
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from adjit._arrays import protocols
from adjit._arrays.array import array
from adjit._arrays.parameter import Parameter
from adjit._core import untracked
from adjit._core.errors import ArgumentError, ArgumentTypeError, Error
from adjit._core.native import (
    ARG_ARRAY,
    ARG_FLOAT,
    ARG_INT,
    ARG_UINT,
    ARG_UNION_FORMATS,
    ARG_VALUE,
    address_of,
)
from adjit._types.annotations import ArrayType, is_generic, type_of
from adjit._types.composites import Composite
from adjit._types.scalars import FloatValue, ScalarValue, dtype_from_numpy
from adjit._types.structs import StructValue, zero_of
from adjit._types.value import Value

_PACKERS = {kind: struct.Struct(f"=II{code}QQ").pack for kind, code in ARG_UNION_FORMATS.items()}
_NUMBER_KINDS = {int: ARG_INT, float: ARG_FLOAT}
_INT_RANGE = range(-(2**63), 2**63)
_UINT_RANGE = range(2**64)


def usual_kind(declared: Any) -> int | None:
    """How arguments for a parameter usually travel, if its type settles that."""
    if isinstance(declared, ArrayType):
        return ARG_ARRAY
    if not isinstance(declared, type) or is_generic(declared):
        return None
    if issubclass(declared, ScalarValue):
        return ARG_FLOAT if issubclass(declared, FloatValue) else ARG_INT
    return ARG_VALUE


class Signature:
    """Packs the arguments of one kernel."""

    def __init__(self, kernel_name: str, types: dict[str, Any]) -> None:
        self.kernel_name = kernel_name
        self.types = types

    def zeros(self) -> list[Any]:
        """A zero for each parameter. None is an empty array."""
        return [
            None if usual_kind(declared) in (None, ARG_ARRAY) else zero_of(declared)
            for declared in self.types.values()
        ]

    def pack(self, args: Sequence[Any], borrowed: list[Any]) -> bytes:
        """The bytes point into objects that are added to `borrowed`, which must outlive them."""
        self.check_count(args)
        pairs = zip(self.types, args, strict=True)
        return b"".join([self._pack_one(name, value, borrowed) for name, value in pairs])

    def check_count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self.types):
            raise ArgumentTypeError(
                f"kernel '{self.kernel_name}' takes {len(self.types)} arguments"
                f" ({', '.join(self.types)}), but got {len(args)}"
            )

    def snapshot(self, index: int, value: Any) -> Any:
        """An argument to keep for later launches, which a change to `value` will not reach."""
        name = list(self.types)[index]
        self._pack_one(name, value, [])
        if isinstance(value, StructValue):
            return value._map_arrays_(lambda held: held)
        by_value = isinstance(value, Value) or usual_kind(self.types[name]) == ARG_VALUE
        return copy.deepcopy(value) if by_value and not isinstance(value, Parameter) else value

    def pack_generic(self, name: str, value: Any, borrowed: list[Any]) -> bytes:
        """The aj_arg for a parameter whose type is open. The usual values take short cuts."""
        if type(value) is array:
            return value._argument
        if type(value) in _NUMBER_KINDS:
            kind = _NUMBER_KINDS[type(value)]
            return _PACKERS[kind](kind, 0, value, 0, 0)
        if isinstance(value, (Composite, ScalarValue)):
            return _PACKERS[ARG_VALUE](*_describe_value(type(value), value, borrowed), 0)
        return self._pack_one(name, value, borrowed)

    def _pack_one(self, name: str, value: Any, borrowed: list[Any]) -> bytes:
        gradient = 0
        if isinstance(value, Parameter):
            value, gradient = value._use(), value._gradient._array_handle
        if isinstance(value, untracked.MarkedScalar):
            value = untracked.plain(value)
        try:
            kind, size, content, spelling = _describe(self.types[name], value, borrowed)
        except Error as error:
            where = f"parameter '{name}' of kernel '{self.kernel_name}'"
            raise type(error)(f"{where}: {error}") from None
        return _PACKERS[kind](kind, size, content, spelling, gradient)


def _describe(declared: Any, value: Any, borrowed: list[Any]) -> tuple[int, int, Any, int]:
    """The fields of an aj_arg: kind, bytes, the union and the type."""
    usual = usual_kind(declared)
    if isinstance(value, array):
        return ARG_ARRAY, 0, value._array_handle, 0
    if usual == ARG_ARRAY or (usual is None and (value is None or protocols.is_array(value))):
        declared = declared if usual else ArrayType(Any)
        return ARG_ARRAY, 0, _foreign_array(declared, value, borrowed), 0
    if usual == ARG_VALUE:
        return _describe_value(declared, value, borrowed)
    if usual is None and (kind := type_of(value)) and type(value) not in (int, float):
        return _describe_value(kind, value, borrowed)
    if isinstance(value, (numbers.Integral, np.bool_)):
        integer = int(value)
        if integer not in _INT_RANGE and integer not in _UINT_RANGE:
            raise ArgumentError(f"{integer} does not fit in 64 bits")
        return ARG_INT if integer in _INT_RANGE else ARG_UINT, 0, integer, 0
    if isinstance(value, numbers.Real):
        return ARG_FLOAT, 0, float(value), 0
    needed = declared.__name__ if usual else "an array, number, vector, matrix or struct"
    raise ArgumentTypeError(f"expected {needed}, but got {type(value).__name__}")


def _describe_value(
    kind: type[Value], value: Any, borrowed: list[Any]
) -> tuple[int, int, int, int]:
    content = kind._pack_(value)
    spelling = bytearray(kind._spelling_.encode() + b"\0")
    borrowed += (content, spelling)
    return ARG_VALUE, content.nbytes, address_of(content), address_of(spelling)


def _foreign_array(declared: ArrayType, value: Any, borrowed: list[Any]) -> int:
    """None is an empty array, and another library's array is used in place."""
    if value is None:
        return 0
    if not protocols.is_array(value):
        raise ArgumentTypeError(f"expected {declared}, but got {type(value).__name__}")
    if not isinstance(value, np.ndarray):
        loan = protocols.borrow(value, None if is_generic(declared.dtype) else declared.dtype)
        borrowed.append(loan)
        return int(loan.array._array_handle)
    dtype = dtype_from_numpy(value.dtype) if is_generic(declared.dtype) else declared.dtype
    if value.dtype != dtype._numpy_:
        raise ArgumentTypeError(f"expected {declared}, but got a NumPy array of {value.dtype}")
    wrapped = array(value, dtype, device="cpu", copy=False)
    if value.size and wrapped._ptr != value.ctypes.data:
        raise ArgumentError(
            f"the NumPy array's {dtype.__name__} elements are unaligned or have gaps"
        )
    borrowed.append(wrapped)
    return wrapped._array_handle
